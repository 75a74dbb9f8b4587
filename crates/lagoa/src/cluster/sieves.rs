//! Thins the probing side of a join before it is shuffled.
//!
//! A runtime filter cannot cross a shuffle. So the join's table is computed first and kept, and a semi join with its
//! keys is put below the shuffle. If the keys turn out to be many, that sieve is taken out again.

use std::fmt;
use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::{JoinType, Result, internal_err};
use datafusion::execution::TaskContext;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::joins::{HashJoinExec, HashJoinExecBuilder, PartitionMode};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::statistics::StatisticsContext;
use datafusion::physical_plan::{ExecutionPlan, StatisticsArgs, replace_children_if_necessary};
use lagoa_plan::{Node, Operator, Output, Plan, origins};

use super::cut::is_light;

/// What a key takes in a hash table.
const KEY_BYTES: usize = 64;

/// The inputs of `join`, which must yield no probing row that has no partner.
pub(super) fn sieved(join: &HashJoinExec, config: &ConfigOptions) -> Result<Vec<Plan>> {
    let (mut table, mut again, probe) = (join.left.clone(), join.left.clone(), &join.right);
    if !is_light(&table) {
        let (mark, tasks) = (Twice(Arc::default()), config.execution.target_partitions);
        let most_rows = (config.optimizer.hash_join_single_partition_threshold / KEY_BYTES)
            .min(most_read(probe)? / tasks);
        again = Node::leaf(Again { of: mark.clone(), most_rows }, table.schema(), 1);
        table = Node::over(mark, table.schema(), table);
    }
    let name = |at: usize| format!("key {at}");
    let keys = join.on.iter().enumerate().map(|(at, (key, _))| (key.clone(), name(at)));
    let keys: Plan = Arc::new(ProjectionExec::try_new(keys, again)?);
    let sieve = |input: Plan, probing: Vec<PhysicalExprRef>| {
        let on = (0..).map(|at| Arc::new(Column::new(&name(at), at)) as _).zip(probing).collect();
        HashJoinExecBuilder::new(keys.clone(), input, on, JoinType::RightSemi)
            .with_partition_mode(PartitionMode::CollectLeft)
            .with_null_equality(join.null_equality)
            .build_exec()
    };
    let probing: Vec<_> = join.on.iter().map(|(_, key)| key.clone()).collect();
    let sooner = before_grouping(probe, &probing, &sieve)?;
    Ok(vec![table, sooner.map_or_else(|| sieve(probe.clone(), probing), Ok)?])
}

/// The rows of the largest table that `plan` reads.
fn most_read(plan: &Plan) -> Result<usize> {
    if plan.children().is_empty() && Node::<Again>::of(plan).is_none() {
        let statistics = StatisticsContext::new().compute(plan.as_ref(), &StatisticsArgs::new())?;
        return Ok(statistics.num_rows.get_value().copied().unwrap_or(usize::MAX));
    }
    plan.children().into_iter().try_fold(0, |most, input| Ok(most_read(input)?.max(most)))
}

/// `plan` with the `sieve` before its lowest grouping, if its `keys` are that one's.
fn before_grouping(
    plan: &Plan,
    keys: &[PhysicalExprRef],
    sieve: &impl Fn(Plan, Vec<PhysicalExprRef>) -> Result<Plan>,
) -> Result<Option<Plan>> {
    let [input] = plan.children()[..] else { return Ok(None) };
    let (before, after) = (input.schema(), plan.schema());
    let origin = |key: &PhysicalExprRef| {
        let column = key.downcast_ref::<Column>()?.index();
        let origin = origins(plan, column).pop()??;
        (before.field(origin).data_type() == after.field(column).data_type())
            .then(|| Arc::new(Column::new(before.field(origin).name(), origin)) as PhysicalExprRef)
    };
    let Some(keys) = keys.iter().map(origin).collect::<Option<Vec<_>>>().filter(|_| plan.fetch().is_none())
    else {
        return Ok(None);
    };
    let input = match before_grouping(input, &keys, sieve)? {
        Some(input) => input,
        None if plan.is::<AggregateExec>() => sieve(input.clone(), keys)?,
        None => return Ok(None),
    };
    replace_children_if_necessary(plan.clone(), vec![input]).map(Some)
}

/// The input of `plan`, if that is a sieve whose keys are too many. `rows_of` counts those that are kept.
pub(super) fn bypass(plan: &Plan, rows_of: impl Fn(&Twice) -> Option<u64>) -> Result<Option<Plan>> {
    let Some(sieve) = plan.downcast_ref::<HashJoinExec>().filter(|sieve| sieve.fetch().is_none()) else {
        return Ok(None);
    };
    let below = |step: &&'_ Plan| step.children().pop().filter(|_| step.children().len() == 1).cloned();
    let keys = std::iter::successors(Some(sieve.left.clone()), |step| below(&step)).last();
    let again = keys.as_ref().and_then(Node::<Again>::of);
    let pays = |again: &Arc<Again>| rows_of(&again.of).is_none_or(|rows| rows <= again.most_rows as u64);
    if again.is_none_or(pays) {
        return Ok(None);
    }
    let Some(columns) = &sieve.projection else { return Ok(Some(sieve.right.clone())) };
    let schema = sieve.right.schema();
    let column = |at: &usize| {
        let name = schema.field(*at).name();
        (Arc::new(Column::new(name, *at)) as PhysicalExprRef, name.clone())
    };
    Ok(Some(Arc::new(ProjectionExec::try_new(columns.iter().map(column), sieve.right.clone())?)))
}

/// Marks rows that the plan reads again later. They are computed once, and kept.
#[derive(Clone)]
pub(super) struct Twice(Arc<()>);

impl Twice {
    pub fn identity(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }
}

impl fmt::Display for Twice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("KeepRows")
    }
}

impl Operator for Twice {
    fn execute(self: Arc<Self>, inputs: &[Plan], partition: usize, context: Arc<TaskContext>) -> Output {
        Ok(Box::pin(inputs[0].execute(partition, context)?))
    }
}

/// The rows that were kept, for a sieve that pays with up to `most_rows`.
pub(super) struct Again {
    pub of: Twice,
    most_rows: usize,
}

impl fmt::Display for Again {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("KeptRows")
    }
}

impl Operator for Again {
    fn execute(self: Arc<Self>, _: &[Plan], _: usize, _: Arc<TaskContext>) -> Output {
        internal_err!("rows that the executors keep were read on the client")
    }
}
