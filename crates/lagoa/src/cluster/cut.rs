//! Cuts a physical plan into stages where its partitions exchange rows, and packs each.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::source::DataSourceExec;
use datafusion::execution::TaskContext;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{Distribution, Partitioning, PhysicalExprRef};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::limit::GlobalLimitExec;
use datafusion::physical_plan::placeholder_row::PlaceholderRowExec;
use datafusion::physical_plan::projection::{ProjectionExec, ProjectionExpr};
use datafusion::physical_plan::recursive_query::RecursiveQueryExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::scalar_subquery::ScalarSubqueryExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use datafusion::physical_plan::work_table::WorkTableExec;
use datafusion::physical_plan::{ExecutionPlanProperties, displayable, replace_children_if_necessary};
use futures::future::BoxFuture;
use futures::{FutureExt, TryStreamExt};
use lagoa_cluster::{Input, Stage};
use lagoa_plan::{Node, Plan, SharedRows};
use lagoa_table::wire::{self, Blob};
use lagoa_table::{Error, Result};
use serde::{Deserialize, Serialize};

use super::codec::{Slot, pack_plan};
use super::joins::needs_one_task;
use super::kept::{Kept, KeptRows};
use super::parcel::{Parcel, Step, dressed, loose};
use super::sieves::{self, Again, Twice};
use super::{Needs, Remote, subqueries};
use crate::dml::Ours;
use crate::files::{FileScan, Layout};
use crate::load::Sift;
use crate::maintain::Moving;
use crate::scan::{ScanExec, renumbered};
use crate::write::{Deal, Writing};

/// What all tasks of a stage are sent. Each is also sent its own share of each parcel.
#[derive(Serialize, Deserialize)]
pub(super) struct Program {
    pub plan: Blob,
    /// The plan as text. DataFusion's encoding drops what it does not know, and then this comes out otherwise.
    pub text: String,
    pub parcels: Vec<Parcel>,
    pub schema: SchemaRef,
    pub tasks: usize,
}

pub(super) fn text_of(plan: &Plan) -> String {
    displayable(plan.as_ref()).indent(false).to_string()
}

/// What the client remembers of a stage.
pub(super) struct Sketch {
    pub tasks: usize,
    /// Whether every attempt at a task gives the same rows to the same partitions.
    pub is_steady: bool,
    /// For each input, how its rows are exchanged and the stages that they come from.
    pub inputs: Vec<(String, Vec<usize>)>,
}

/// A stage that is being packed.
struct Draft {
    sketch: Sketch,
    parcels: Vec<Parcel>,
    /// For each task, one for each parcel.
    shares: Vec<Vec<Blob>>,
    inputs: Vec<Input>,
}

/// Which partitions of a step a task runs.
#[derive(Clone, Copy, PartialEq)]
enum Takes {
    Own,
    All,
}

pub(super) struct Cutter<'a> {
    remote: &'a Remote,
    context: &'a Arc<TaskContext>,
    pub needs: Needs,
    /// By the stages' ids. The last is the job's last.
    pub sketches: Vec<Sketch>,
    /// The columns of each recursion, by its name.
    recursions: HashMap<String, SchemaRef>,
}

fn partitions(plan: &Plan) -> usize {
    plan.output_partitioning().partition_count()
}

/// Whether the step gives the same rows, in whichever order its input comes.
fn is_steady(step: &Plan) -> bool {
    let stop_if = |found| Ok(if found { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue });
    let draws = step.apply_expressions(&mut |expr| stop_if(is_volatile(expr)));
    // The parts of a partial aggregate differ, and what they come to in each group does not.
    let picks = step.downcast_ref::<AggregateExec>().is_some_and(|step| {
        step.limit_options().is_some()
            || *step.mode() != AggregateMode::Partial && !step.aggr_expr().is_empty()
    });
    let counts =
        step.is::<GlobalLimitExec>() || step.is::<WindowAggExec>() || step.is::<BoundedWindowAggExec>();
    matches!(draws, Ok(TreeNodeRecursion::Continue)) && !picks && !counts && step.fetch().is_none()
}

/// Whether it is quicker to run `plan` wherever its rows are needed than to shuffle them, and as right.
pub(super) fn is_light(plan: &Plan) -> bool {
    let is_kept = Node::<KeptRows>::of(plan).is_some()
        || Node::<Twice>::of(plan).is_some()
        || Node::<Again>::of(plan).is_some();
    let is_small = plan.is::<ScanExec>() || plan.is::<DataSourceExec>() || plan.is::<HashJoinExec>();
    let is_plain = plan.is::<ProjectionExec>() || plan.is::<FilterExec>() || plan.is::<CooperativeExec>();
    is_kept
        || (is_plain || is_small && partitions(plan) == 1)
            && is_steady(plan)
            && plan.children().into_iter().all(is_light)
}

/// Whether `step` is a leaf whose rows only the client can come by, such as Kafka's.
pub(super) fn is_clients(step: &Plan) -> bool {
    let is_sent = step.is::<ScanExec>() || step.is::<WorkTableExec>() || Node::<FileScan>::of(step).is_some();
    let is_kept = Node::<KeptRows>::of(step).is_some()
        || Node::<SharedRows>::of(step).is_some()
        || Node::<Again>::of(step).is_some();
    let is_given = step.is::<DataSourceExec>() || step.is::<EmptyExec>() || step.is::<PlaceholderRowExec>();
    step.children().is_empty() && !(is_sent || is_kept || is_given || Node::<Moving>::of(step).is_some())
}

/// `input` with a column for each of `keys`, and those columns.
fn keyed(input: &Plan, keys: &[PhysicalExprRef]) -> Result<(Plan, Vec<usize>)> {
    let schema = input.schema();
    let own = schema.fields().iter().enumerate();
    let mut columns: Vec<(PhysicalExprRef, _)> =
        own.map(|(at, field)| (Arc::new(Column::new(field.name(), at)) as _, field.name().clone())).collect();
    let place = |key: &PhysicalExprRef| {
        key.downcast_ref().map(Column::index).unwrap_or_else(|| {
            columns.push((key.clone(), format!("key {}", columns.len())));
            columns.len() - 1
        })
    };
    let places = keys.iter().map(place).collect();
    if columns.len() == schema.fields().len() {
        return Ok((input.clone(), places));
    }
    Ok((Arc::new(ProjectionExec::try_new(columns, input.clone()).ours()?), places))
}

impl Draft {
    /// `shares` has one for each task, one for all, or none.
    fn slot(
        &mut self,
        like: &Plan,
        inputs: Vec<Plan>,
        step: Step,
        mut shares: Vec<Blob>,
        takes: Takes,
    ) -> Plan {
        let share = shares.pop_if(|_| takes == Takes::All);
        shares.resize(self.shares.len(), Blob::new());
        self.shares.iter_mut().zip(shares).for_each(|(task, share)| task.push(share));
        self.parcels.push(Parcel { step, share });
        Node::with(Slot(self.parcels.len() - 1), inputs, like.properties().clone())
    }

    /// A slot for rows like those of `plan`, which come from other stages.
    fn input(&mut self, like: &Plan, how: String, input: Input) -> Plan {
        let from = match &input {
            Input::Hashed { from, .. } | Input::Whole(from) => vec![from.id],
            Input::Union(all) => all.iter().map(|one| one.id).collect(),
        };
        self.sketch.inputs.push((how, from));
        self.inputs.push(input);
        self.slot(like, Vec::new(), Step::Input(self.inputs.len() - 1), Vec::new(), Takes::Own)
    }
}

impl<'a> Cutter<'a> {
    pub fn new(remote: &'a Remote, context: &'a Arc<TaskContext>) -> Self {
        let (needs, sketches, recursions) = Default::default();
        Self { remote, context, needs, sketches, recursions }
    }

    /// The stage that yields the rows of `plan` under `schema`.
    pub async fn stage(&mut self, plan: &Plan, schema: SchemaRef) -> Result<Stage> {
        let (tasks, schema) = (partitions(plan), loose(&schema));
        let sketch = Sketch { tasks, is_steady: true, inputs: Vec::new() };
        let mut draft =
            Draft { sketch, parcels: Vec::new(), shares: vec![Vec::new(); tasks], inputs: Vec::new() };
        let plan = self.visit(plan, Takes::Own, &mut draft).await?;
        let Draft { sketch, parcels, shares, inputs } = draft;
        let program =
            Program { text: text_of(&plan), plan: pack_plan(plan)?, parcels, schema: schema.clone(), tasks };
        self.sketches.push(sketch);
        let shares = shares.iter().map(wire::encode).collect::<Result<_>>()?;
        Ok(Stage { id: self.sketches.len() - 1, schema, plan: wire::encode(&program)?, shares, inputs })
    }

    /// `plan` with slots for all that cannot be encoded, or is another stage's.
    fn visit<'b>(
        &'b mut self,
        plan: &'b Plan,
        takes: Takes,
        draft: &'b mut Draft,
    ) -> BoxFuture<'b, Result<Plan>> {
        async move {
            if let Some(step) = plan.downcast_ref::<ScalarSubqueryExec>() {
                subqueries::answer(step, self.context).await?;
                return self.visit(step.input(), takes, draft).await;
            }
            let rows_of = |mark: &Twice| Some(self.remote.kept(mark.identity())?.rows());
            if let Some(input) = sieves::bypass(plan, rows_of).ours()? {
                return self.visit(&input, takes, draft).await;
            }
            if let Some(narrowed) = self.narrowed(plan).await? {
                return self.visit(&narrowed, takes, draft).await;
            }
            draft.sketch.is_steady &= is_steady(plan);
            if takes == Takes::Own
                && let Some(slot) = self.exchange(plan, draft).await?
            {
                return Ok(slot);
            }
            let mut inputs = Vec::new();
            if Node::<Twice>::of(plan).is_none() {
                let recursion = plan.downcast_ref::<RecursiveQueryExec>();
                self.recursions.extend(recursion.map(|recursion| (recursion.name().into(), plan.schema())));
                let required = plan.input_distribution_requirements();
                let required: Vec<_> = required.per_child_distributions().cloned().collect();
                for (input, required) in plan.children().into_iter().zip(required) {
                    let is_shared = matches!(required, Distribution::SinglePartition) && partitions(plan) > 1;
                    inputs.push(if takes == Takes::All || recursion.is_some() {
                        self.visit(input, Takes::All, draft).await?
                    } else if is_shared || partitions(input) != partitions(plan) {
                        self.all_of(input, is_shared, draft).await?
                    } else {
                        self.visit(input, Takes::Own, draft).await?
                    });
                }
            }
            let shares: Vec<_> = match takes {
                Takes::Own => (0..partitions(plan)).map(|partition| partition..partition + 1).collect(),
                Takes::All => std::iter::once(0..partitions(plan)).collect(),
            };
            match self.pack(plan, shares).await? {
                Some((step, shares)) => Ok(draft.slot(plan, inputs, step, shares, takes)),
                None => replace_children_if_necessary(plan.clone(), inputs).ours(),
            }
        }
        .boxed()
    }

    /// The slot for `plan`, if its partitions take rows of other partitions of its inputs.
    async fn exchange(&mut self, plan: &Plan, draft: &mut Draft) -> Result<Option<Plan>> {
        if let Some(exchange) = plan.downcast_ref::<RepartitionExec>() {
            let Partitioning::Hash(keys, _) = exchange.partitioning() else {
                return Err(Error::internal("a plan for a cluster deals rows out in turn"));
            };
            let (keyed, keys) = keyed(exchange.input(), keys)?;
            let input = Input::Hashed { from: self.stage(&keyed, keyed.schema()).await?, keys };
            let how = exchange.partitioning().to_string();
            // A shuffle keeps the order of one task's rows, and does not merge those of many.
            let Some(order) = plan.output_ordering().filter(|_| partitions(&keyed) > 1) else {
                return Ok(Some(draft.input(plan, how, input)));
            };
            let like =
                RepartitionExec::try_new(exchange.input().clone(), exchange.partitioning().clone()).ours()?;
            let unsorted = draft.input(&(Arc::new(like) as Plan), how, input);
            return Ok(Some(Arc::new(
                SortExec::new(order.clone(), unsorted).with_preserve_partitioning(true),
            )));
        }
        if plan.is::<UnionExec>() {
            let mut all = Vec::new();
            for input in plan.children() {
                all.push(self.stage(input, plan.schema()).await?);
            }
            return Ok(Some(draft.input(plan, "Union".into(), Input::Union(all))));
        }
        if needs_one_task(plan) && partitions(plan) > 1 {
            return Err(Error::internal("a join that needs one task was given many"));
        }
        Ok(None)
    }

    /// For a step that reads all of `plan`: to gather it, or in each of many tasks that it `is_shared` by.
    async fn all_of(&mut self, plan: &Plan, is_shared: bool, draft: &mut Draft) -> Result<Plan> {
        let gathers = plan.is::<CoalescePartitionsExec>() || plan.is::<SortPreservingMergeExec>();
        if gathers && plan.fetch().is_none() {
            let input = Box::pin(self.all_of(plan.children()[0], is_shared, draft)).await?;
            return replace_children_if_necessary(plan.clone(), vec![input]).ours();
        }
        if is_light(plan) {
            return self.visit(plan, Takes::All, draft).await;
        }
        let input = Input::Whole(self.stage(plan, plan.schema()).await?);
        Ok(draft.input(plan, if is_shared { "Broadcast" } else { "Gather" }.into(), input))
    }

    /// `None` for a step of DataFusion's. A step with work to share out has a share for each range of partitions.
    async fn pack(&mut self, plan: &Plan, ranges: Vec<Range<usize>>) -> Result<Option<(Step, Vec<Blob>)>> {
        macro_rules! shared {
            ($step:expr, |$range:ident| $share:expr) => {{
                let mut shares = Vec::new();
                for $range in ranges {
                    shares.push($share);
                }
                return Ok(Some(($step, shares)));
            }};
        }
        if let Some(scan) = plan.downcast_ref::<ScanExec>() {
            shared!(Step::Scan(scan.packed()?.into()), |range| scan.share(range, &mut self.needs).await?)
        } else if let Some(scan) = Node::<FileScan>::of(plan) {
            shared!(Step::Files(scan.packed().into()), |range| scan.share(range, &mut self.needs)?)
        } else if let Some(write) = Node::<Writing>::of(plan) {
            shared!(Step::Write(write.packed.clone().into()), |range| write
                .share(range, &mut self.needs)
                .await?)
        } else if let Some(moving) = Node::<Moving>::of(plan) {
            shared!(Step::Move(moving.packed.clone().into()), |range| moving
                .share(range, &mut self.needs)
                .await?)
        } else if let Some((kept, columns)) = self.kept(plan).await? {
            shared!(kept.step(&columns), |range| wire::encode(&kept.share(range, partitions(plan)))?)
        } else if let Some(step) = self.whole_step(plan)? {
            Ok(Some((step, Vec::new())))
        } else if plan.children().is_empty() {
            let line = displayable(plan.as_ref()).one_line().to_string().trim_end().to_owned();
            shared!(Step::Rows(line), |range| self.rows(plan, range).await?)
        } else {
            Ok(None)
        }
    }

    /// A step that is the same for every partition.
    fn whole_step(&self, plan: &Plan) -> Result<Option<Step>> {
        if let Some(last) = plan.downcast_ref::<WorkTableExec>() {
            let all =
                self.recursions.get(last.name()).ok_or_else(|| Error::internal("a step has no recursion"))?;
            let shown = plan.schema();
            let columns =
                shown.fields().iter().map(|field| all.index_of(field.name())).collect::<Result<_, _>>()?;
            return Ok(Some(Step::WorkTable { name: last.name().into(), all: all.clone(), columns }));
        }
        let range = plan.downcast_ref::<DataSourceExec>().and_then(|plan| plan.data_source().downcast_ref());
        let recursion = |plan: &RecursiveQueryExec| Step::Recursion {
            name: plan.name().into(),
            is_distinct: plan.is_distinct(),
        };
        Ok((range.cloned().map(Step::Range))
            .or_else(|| plan.downcast_ref().map(recursion))
            .or_else(|| Node::<Layout>::of(plan).map(|layout| Step::FileColumns(Layout::clone(layout))))
            .or_else(|| Node::<Sift>::of(plan).map(|sift| Step::Sift(Sift::clone(sift))))
            .or_else(|| Node::<Deal>::of(plan).map(|deal| Step::Deal(Deal::clone(deal)))))
    }

    /// The rows of `plan` and its columns among theirs, if they are an earlier job's. That is run if it has not been.
    async fn kept(&mut self, plan: &Plan) -> Result<Option<(Kept, Vec<usize>)>> {
        let all = (0..plan.schema().fields().len()).collect();
        let (identity, rows, columns) = if let Some(rows) = Node::<KeptRows>::of(plan) {
            return Ok(Some((rows.kept.clone(), rows.columns.clone())));
        } else if let Some(shared) = Node::<SharedRows>::of(plan) {
            (shared.identity(), &shared.plan, shared.columns.clone())
        } else if let Some(twice) = Node::<Twice>::of(plan) {
            (twice.identity(), plan.children()[0], all)
        } else if let Some(again) = Node::<Again>::of(plan) {
            let kept = self.remote.kept(again.of.identity());
            return Ok(Some((kept.ok_or_else(|| Error::internal("a sieve comes before its keys"))?, all)));
        } else {
            return Ok(None);
        };
        Ok(Some((self.remote.keep_once(identity, plan, rows, self.context).await?, columns)))
    }

    /// `plan` over only the columns that it reads, if it is a projection that leaves some of an earlier job's out.
    async fn narrowed(&mut self, plan: &Plan) -> Result<Option<Plan>> {
        let Some(projection) = plan.downcast_ref::<ProjectionExec>() else { return Ok(None) };
        let input = projection.input();
        let input = input.downcast_ref().map_or(input, CooperativeExec::input);
        let read = projection.expr().iter().flat_map(|shown| collect_columns(&shown.expr));
        let read = Vec::from_iter(BTreeSet::from_iter(read.map(|column| column.index())));
        if read.len() == input.schema().fields().len() {
            return Ok(None);
        }
        let Some((kept, columns)) = self.kept(input).await? else { return Ok(None) };
        let rows = KeptRows { kept, columns: read.iter().map(|at| columns[*at]).collect() };
        let input = Node::leaf(rows, Arc::new(input.schema().project(&read)?), partitions(input));
        let over_fewer = |shown: &ProjectionExpr| {
            let expr = renumbered(shown.expr.clone(), |column| read.partition_point(|other| *other < column));
            Ok((expr.ours()?, shown.alias.clone()))
        };
        let shown = projection.expr().iter().map(over_fewer).collect::<Result<Vec<_>>>()?;
        Ok(Some(Arc::new(ProjectionExec::try_new(shown, input).ours()?)))
    }

    /// Runs a leaf on the client.
    async fn rows(&self, plan: &Plan, partitions: Range<usize>) -> Result<Blob> {
        let (schema, mut all) = (loose(&plan.schema()), Vec::new());
        for partition in partitions {
            let batches: Vec<_> =
                plan.execute(partition, self.context.clone()).ours()?.try_collect().await.ours()?;
            let batches = batches.iter().map(|batch| dressed(batch, &schema)).collect::<Result<_>>()?;
            all.push((partition, wire::Rows(schema.clone(), batches)));
        }
        wire::encode(&all)
    }
}
