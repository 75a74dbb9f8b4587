//! Tells the scans below a hash join which keys its table holds.
//!
//! Each key gets a filter that passes every row until the table's input has ended. Nothing waits for it, and a
//! scan may ignore it: the rows that it refuses would find no partner anyway.
//!
//! DataFusion's own filters cost a lookup in the hash table for each row, reach only one side of a join below,
//! and make each partition wait for all the others, of which some may never start.

use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::{Array, ArrayRef, RecordBatch};
use arrow::datatypes::DataType;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{JoinSide, JoinType, NullEquality};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::{CastExpr, Column, DynamicFilterPhysicalExpr, lit};
use datafusion::physical_expr::{PhysicalExpr, PhysicalExprRef};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::filter_pushdown::{
    ChildFilterPushdownResult, ChildPushdownResult, FilterPushdownPhase,
};
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::joins::utils::build_join_schema;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::union::{InterleaveExec, UnionExec};
use datafusion::physical_plan::{ExecutionPlanProperties, replace_children_if_necessary};
use futures::{StreamExt, TryStreamExt, stream};
use lagoa_spark::Result;

use super::key_set;
use super::relay::{Duty, Plan, Relay};

#[derive(Debug)]
pub(super) struct RuntimeFilters;

impl PhysicalOptimizerRule for RuntimeFilters {
    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        if !config.optimizer.enable_dynamic_filter_pushdown {
            return Ok(plan);
        }
        Ok(plan.transform_up(|plan| with_filters(plan, config))?.data)
    }

    fn name(&self) -> &str {
        "runtime_filters"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

fn with_filters(plan: Plan, config: &ConfigOptions) -> Result<Transformed<Plan>> {
    // Some kinds of join yield the probing rows that have no partner.
    let Some(join) = plan.downcast_ref::<HashJoinExec>().filter(|join| join.join_type.on_lr_is_preserved().1)
    else {
        return Ok(Transformed::no(plan));
    };
    let (mut probe, mut keys) = (Arc::clone(&join.right), Vec::new());
    for (hashed, probing) in &join.on {
        let filter = Arc::new(DynamicFilterPhysicalExpr::new(vec![key_set::key()], lit(true)));
        let key = Key { value: Arc::clone(hashed), ty: hashed.data_type(&join.left.schema())?, filter };
        if key_set::is_supported(&key.ty)
            && key.ty == probing.data_type(&probe.schema())?
            && let Some(column) = column_of(probing, &probe)
            && let Some(filtered) = key.offer(&probe, column, config)?
        {
            probe = filtered;
            keys.push(key);
        }
    }
    if keys.is_empty() {
        return Ok(Transformed::no(plan));
    }
    let running = join.left.output_partitioning().partition_count();
    let duty = Collector {
        seen: Arc::new(Mutex::new(Seen { arrays: vec![Vec::new(); keys.len()], running })),
        keys: keys.into(),
        nulls: join.null_equality,
        starts_late: false,
    };
    let hashed: Plan = Arc::new(Relay { input: Arc::clone(&join.left), duty });
    replace_children_if_necessary(plan, vec![hashed, probe]).map(Transformed::yes)
}

/// The column of `input` whose values `expr` yields, perhaps in a wider type.
fn column_of(expr: &PhysicalExprRef, input: &Plan) -> Option<usize> {
    let Some(cast) = expr.downcast_ref::<CastExpr>() else {
        return expr.downcast_ref::<Column>().map(Column::index);
    };
    let from = cast.expr().data_type(&input.schema()).ok()?;
    column_of(cast.expr(), input).filter(|_| holds_all(cast.cast_type(), &from))
}

fn holds_all(wide: &DataType, narrow: &DataType) -> bool {
    let are_integers = wide.is_signed_integer() && narrow.is_signed_integer();
    wide == narrow
        || wide.is_string() && narrow.is_string()
        || are_integers && wide.primitive_width() > narrow.primitive_width()
}

/// One key of a join's table.
#[derive(Debug)]
struct Key {
    value: PhysicalExprRef,
    ty: DataType,
    filter: Arc<DynamicFilterPhysicalExpr>,
}

impl Key {
    fn filter_on(&self, plan: &Plan, column: usize) -> Result<PhysicalExprRef> {
        let schema = plan.schema();
        let mut value: PhysicalExprRef = Arc::new(Column::new(schema.field(column).name(), column));
        if *schema.field(column).data_type() != self.ty {
            value = Arc::new(CastExpr::new(value, self.ty.clone(), None));
        }
        Arc::clone(&self.filter).with_new_children(vec![value])
    }

    /// `plan` with the filter on the scans that its `column` comes from, if any takes it.
    #[recursive::recursive]
    fn offer(&self, plan: &Plan, column: usize, config: &ConfigOptions) -> Result<Option<Plan>> {
        if plan.fetch().is_some() || !holds_all(&self.ty, plan.schema().field(column).data_type()) {
            return Ok(None);
        }
        let mut inputs: Vec<Plan> = plan.children().into_iter().cloned().collect();
        if inputs.is_empty() {
            let filter =
                ChildFilterPushdownResult { filter: self.filter_on(plan, column)?, child_results: vec![] };
            let offered = ChildPushdownResult { parent_filters: vec![filter], self_filters: vec![] };
            return Ok(plan
                .handle_child_pushdown_result(FilterPushdownPhase::Post, offered, config)?
                .updated_node);
        }
        let mut is_taken = false;
        for (input, origin) in inputs.iter_mut().zip(origins(plan, column)) {
            if let Some(origin) = origin
                && let Some(filtered) = self.offer(input, origin, config)?
            {
                (*input, is_taken) = (filtered, true);
            }
        }
        if !is_taken {
            return Ok(None);
        }
        if let Some(Relay { duty, .. }) = plan.downcast_ref::<Relay<Collector>>() {
            let duty = Collector { starts_late: true, ..duty.clone() };
            return Ok(Some(Arc::new(Relay { input: inputs.remove(0), duty })));
        }
        let plan = replace_children_if_necessary(Arc::clone(plan), inputs)?;
        if plan.downcast_ref::<AggregateExec>().is_some_and(|step| *step.mode() != AggregateMode::Partial) {
            // A group that the filter refuses may have lost only some of its rows. Nothing must compute with it.
            return Ok(Some(Arc::new(FilterExec::try_new(self.filter_on(&plan, column)?, plan)?)));
        }
        Ok(Some(plan))
    }
}

/// For each input, its column by which rows can be left out as if by `column` of the result.
pub fn origins(plan: &Plan, column: usize) -> Vec<Option<usize>> {
    let picked = |columns: &Option<Arc<[usize]>>| columns.as_ref().map_or(column, |columns| columns[column]);
    if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
        // What a seeded `rand` draws for a row depends on the rows before it.
        let is_steady = !projection.expr().iter().any(|output| is_volatile(&output.expr));
        vec![column_of(&projection.expr()[column].expr, projection.input()).filter(|_| is_steady)]
    } else if let Some(filter) = plan.downcast_ref::<FilterExec>() {
        vec![Some(picked(filter.projection()))]
    } else if let Some(aggregate) = plan.downcast_ref::<AggregateExec>() {
        let keys = aggregate.group_expr();
        let key = keys.expr().get(column).filter(|_| keys.is_single() && aggregate.limit_options().is_none());
        vec![key.and_then(|(key, _)| column_of(key, aggregate.input()))]
    } else if let Some(join) = plan.downcast_ref::<HashJoinExec>() {
        origins_in_join(join, picked(&join.projection)).into()
    } else if plan.is::<RepartitionExec>()
        || plan.is::<CoalescePartitionsExec>()
        || plan.is::<CooperativeExec>()
        || plan.is::<UnionExec>()
        || plan.is::<InterleaveExec>()
        || plan.is::<Relay<Collector>>()
    {
        vec![Some(column); plan.children().len()]
    } else {
        Vec::new()
    }
}

fn origins_in_join(join: &HashJoinExec, column: usize) -> [Option<usize>; 2] {
    use JoinType::{Inner, Left, LeftAnti, LeftMark, LeftSemi, Right, RightAnti, RightMark, RightSemi};
    let (_, columns) = build_join_schema(&join.left.schema(), &join.right.schema(), &join.join_type);
    let index = Some(columns[column].index);
    let mut keys =
        join.on.iter().map(|(left, right)| [column_of(left, &join.left), column_of(right, &join.right)]);
    match (columns[column].side, join.join_type) {
        (JoinSide::Left, Inner | LeftSemi) => keys.find(|key| key[0] == index).unwrap_or([index, None]),
        (JoinSide::Right, Inner | RightSemi) => keys.find(|key| key[1] == index).unwrap_or([None, index]),
        (JoinSide::Left, Left | LeftAnti | LeftMark) => [index, None],
        (JoinSide::Right, Right | RightAnti | RightMark) => [None, index],
        _ => [None, None],
    }
}

/// Notes the keys of the rows on their way into a join's table, and sets the filters after the last.
#[derive(Clone, Debug)]
struct Collector {
    keys: Arc<[Key]>,
    nulls: NullEquality,
    seen: Arc<Mutex<Seen>>,
    /// Whether the input starts only when it is read, by when the joins above have set their filters on it.
    starts_late: bool,
}

#[derive(Debug)]
struct Seen {
    /// For each key.
    arrays: Vec<Vec<ArrayRef>>,
    /// The partitions that have not ended.
    running: usize,
}

impl Collector {
    /// Takes in a partition's next batch, or its end.
    fn note(&self, batch: Option<&RecordBatch>) -> Result<()> {
        let mut seen = self.seen.lock().unwrap_or_else(PoisonError::into_inner);
        seen.running -= usize::from(batch.is_none());
        let is_complete = seen.running == 0;
        for (key, arrays) in self.keys.iter().zip(&mut seen.arrays) {
            if let Some(batch) = batch {
                arrays.push(key.value.evaluate(batch)?.into_array(batch.num_rows())?);
            } else if is_complete {
                let arrays = std::mem::take(arrays);
                if self.nulls == NullEquality::NullEqualsNothing || arrays.iter().all(|a| a.null_count() == 0)
                {
                    key.filter.update(key_set::condition(&arrays)?)?;
                }
                key.filter.mark_complete();
            }
        }
        Ok(())
    }
}

impl Duty for Collector {
    const NAME: &str = "CollectJoinKeys";

    fn execute(
        &self,
        input: &Plan,
        partition: usize,
        cx: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let batches = if self.starts_late {
            let input = Arc::clone(input);
            stream::once(async move { input.execute(partition, cx) }).try_flatten().boxed()
        } else {
            input.execute(partition, cx)?.boxed()
        };
        let noted = stream::try_unfold((batches, self.clone()), |(mut batches, collector)| async move {
            let batch = batches.try_next().await?;
            collector.note(batch.as_ref()).map(|()| batch.map(|batch| (batch, (batches, collector))))
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(input.schema(), noted)))
    }
}
