//! Moves the live rows of each bin to new files, in order if one is asked for.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::common::runtime::SpawnedTask;
use datafusion::datasource::provider_as_source;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlanBuilder, col};
use datafusion::physical_plan::{SendableRecordBatchStream, execute_stream};
use futures::{StreamExt, TryStreamExt, stream};
use lagoa_spark::{Env, Typed, functions, ops};
use lagoa_sql::ast::Direction;
use lagoa_table::{DataFile, Error, FieldId, Predicate, Result};

use super::curve::Curve;
use super::moving::{Moving, PackedMove};
use crate::dml::Ours;
use crate::error::from_datafusion;
use crate::scan::{Listing, Provider, Source, Table};
use crate::session::Run;
use crate::streams::Batches;
use crate::write::Sink;

/// Bins differ in what they cost, so a cluster's threads are given several shares each.
const TASKS_PER_THREAD: usize = 4;
/// The rows of a run wait outside the memory limit, so runs are small and few.
const RUN_BYTES: u64 = 1 << 20;
const RUN_ROWS: u64 = 32 << 10;
const MOST_READERS: usize = 4;

pub(super) struct Mover {
    pub(super) source: Arc<Source>,
    pub(super) sink: Arc<Sink>,
    pub(super) state: SessionState,
    pub(super) env: Env,
    pub(super) order: Vec<FieldId>,
    /// One for each field of `order`, to sort by each in turn. With none, several make a curve.
    pub(super) directions: Vec<Direction>,
}

/// Writes the live rows of the table's `files` to `sink`, which may be another table's, a partition at a time.
pub(crate) async fn copy_rows(
    run: &Run,
    table: &Table,
    files: Vec<DataFile>,
    sink: &Arc<Sink>,
) -> Result<()> {
    let mut bins = BTreeMap::<_, Vec<_>>::new();
    files
        .into_iter()
        .for_each(|file| bins.entry((file.set.spec.id, file.partition())).or_default().push(file));
    if bins.is_empty() {
        return Ok(());
    }
    let (state, env) = (run.datafusion.as_ref().clone(), run.env.clone());
    let mover = Mover {
        source: table.source(),
        sink: sink.clone(),
        state,
        env,
        order: Vec::new(),
        directions: Vec::new(),
    };
    mover.move_all(bins.into_values().collect()).await
}

/// Cuts `files` into runs of neighbours, each with whether it is small enough to be held whole.
fn runs(files: Vec<DataFile>) -> Vec<(Vec<DataFile>, bool)> {
    let (mut runs, mut held) = (Vec::<(Vec<_>, bool)>::new(), (0_u64, 0_u64));
    let fits = |(bytes, rows)| bytes <= RUN_BYTES && rows <= RUN_ROWS;
    for file in files {
        let own = (file.size(), file.rows().unwrap_or(u64::MAX));
        held = (held.0.saturating_add(own.0), held.1.saturating_add(own.1));
        match runs.last_mut() {
            Some((run, is_small)) if fits(held) || !*is_small && !fits(own) => run.push(file),
            _ => {
                runs.push((vec![file], fits(own)));
                held = own;
            }
        }
    }
    runs
}

impl Mover {
    /// A sort takes every core and all the memory that it can get. Compaction reads each bin in
    /// order, to keep neighbouring rows together, and so takes several bins at once.
    pub(super) async fn move_all(mut self, bins: Vec<Vec<DataFile>>) -> Result<()> {
        if let Some(sink) = self.sink.packed() {
            let (sink, shares) = (sink.clone(), self.state.config().target_partitions() * TASKS_PER_THREAD);
            let directions = self.directions.iter().map(|key| (key.ascending, key.nulls_first)).collect();
            let (env, order) = (self.env, self.order);
            let plan = Moving::plan(PackedMove { sink, env, order, directions }, self.source, bins, shares);
            return self.sink.fill(plan.clone(), &plan, &Default::default()).await.map(drop);
        }
        let threads = &mut self.state.config_mut().options_mut().execution.target_partitions;
        let all = *threads;
        let at_once = if self.order.is_empty() { std::mem::replace(threads, 1).min(bins.len()) } else { 1 };
        let readers = if self.order.is_empty() { (all / at_once.max(1)).min(MOST_READERS) } else { 1 };
        let mover = Arc::new(self);
        let start = move |bin| {
            let (sink, rows) = (mover.sink.clone(), mover.clone().read(bin, readers));
            SpawnedTask::spawn(async move { sink.append(rows, at_once).await })
        };
        stream::iter(bins).map(start).buffer_unordered(at_once).map(|outcome| outcome?).try_collect().await
    }

    /// The rows of a bin. With several `readers`, each takes a run of its small files whole, ahead of the writer.
    fn read(self: Arc<Self>, bin: Vec<DataFile>, readers: usize) -> Batches {
        let runs = if readers > 1 { runs(bin) } else { vec![(bin, false)] };
        let start = move |(files, is_small): (_, bool)| {
            let mover = self.clone();
            SpawnedTask::spawn(async move {
                let rows = mover.rows(files).await?.map_err(from_datafusion);
                if !is_small {
                    return Ok(rows.boxed());
                }
                let all: Vec<_> = rows.try_collect().await?;
                Ok::<_, Error>(stream::iter(all).map(Ok).boxed())
            })
        };
        stream::iter(runs).map(start).buffered(readers + 1).map(|run| run?).try_flatten().boxed()
    }

    async fn rows(&self, files: Vec<DataFile>) -> Result<SendableRecordBatchStream> {
        let count = files.iter().map(|file| file.rows().unwrap_or(file.size() / 8)).sum();
        let provider = Provider::new(self.source.clone()).with_listing(Listing {
            files,
            skipped: 0,
            filter: Predicate::ALL,
        });
        let scan = LogicalPlanBuilder::scan("files", provider_as_source(Arc::new(provider)), None).ours()?;
        let columns: Vec<_> = scan.schema().columns().into_iter().map(Expr::Column).collect();
        let mut keys =
            self.order.iter().map(|id| self.value_of(*id, &columns)).collect::<Result<Vec<_>>>()?;
        if keys.len() > 1 && self.directions.is_empty() {
            let sampled = keys.iter().enumerate().map(|(at, key)| key.expr.clone().alias(at.to_string()));
            let curve = Curve::fit(self.run(scan.clone().project(sampled).ours()?).await?, count).await?;
            keys = vec![curve.place(keys)];
        }
        if keys.is_empty() {
            return self.run(scan).await;
        }
        let (mut placed, mut sorts) = (columns.clone(), Vec::new());
        for (at, key) in keys.into_iter().enumerate() {
            let (place, direction) = (format!("__lagoa_place{at}"), self.directions.get(at));
            placed.push(ops::sort_key(key).ours()?.expr.alias(&place));
            sorts.push(
                col(place)
                    .sort(direction.is_none_or(|d| d.ascending), direction.is_none_or(|d| d.nulls_first)),
            );
        }
        self.run(scan.project(placed).and_then(|rows| rows.sort(sorts)?.project(columns)).ours()?).await
    }

    fn value_of(&self, id: FieldId, columns: &[Expr]) -> Result<Typed> {
        let schema = &self.source.metadata.schema;
        let path =
            schema.path_to(id).ok_or_else(|| Error::internal("a clustering column is not in the schema"))?;
        let column = schema.fields.iter().zip(columns).find(|(field, _)| field.id == path[0].id);
        let (field, column) = column.ok_or_else(|| Error::internal("a scan lost a column"))?;
        let column = Typed::of_field(column.clone(), &field.to_arrow_column());
        path[1..]
            .iter()
            .try_fold(column, |parent, child| functions::field(parent, &child.name, &self.env))
            .ours()
    }

    async fn run(&self, plan: LogicalPlanBuilder) -> Result<SendableRecordBatchStream> {
        let plan = self.state.create_physical_plan(&plan.build().ours()?).await.ours()?;
        execute_stream(plan, self.state.task_ctx()).ours()
    }
}
