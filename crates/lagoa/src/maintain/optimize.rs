//! OPTIMIZE and REORG: read the chosen files' live rows, order them if asked, and write them again.
//!
//! The commit depends on no row, only on the files that it replaces, so appends never make it run twice.

use std::sync::Arc;

use lagoa_sql::ast::{Direction, Optimize, OptimizeGoal};
use lagoa_table::{
    Change, DataFile, Error, Field, FieldId, Operation, OperationKind, Result, Version, Writer,
};
use serde_json::json;

use super::bins::{self, Goal};
use super::mover::Mover;
use super::partitions::in_partitions;
use crate::ddl::order_fields;
use crate::dml::allowed;
use crate::history::{bytes, report};
use crate::rows::Rows;
use crate::scan::Table;
use crate::session::{Mode, Run};
use crate::write::{Purpose, Sink};

/// What `rewrite_data_files` can ask for, and OPTIMIZE has no words for.
#[derive(Default)]
pub(super) struct Tuning {
    pub file_size: Option<u64>,
    /// Rewrite even the files that need nothing.
    pub all: bool,
    /// A partition with fewer files to rewrite is left, unless one has deleted rows.
    pub fewest_files: usize,
    /// The filter chooses the files that may have a matching row, rather than partitions.
    pub filters_any_column: bool,
    /// Sort by one column after the other, rather than along a curve.
    pub directions: Vec<Direction>,
}

#[derive(Default)]
pub(super) struct Done {
    pub version: Option<Version>,
    pub files_removed: usize,
    pub files_added: usize,
    pub bytes_removed: u64,
}

pub(crate) async fn optimize(run: &Run, statement: &Optimize, mode: Mode) -> Result<Rows> {
    Ok(optimize_with(run, statement, mode, &Tuning::default()).await?.0)
}

pub(super) async fn optimize_with(
    run: &Run,
    statement: &Optimize,
    mode: Mode,
    tuning: &Tuning,
) -> Result<(Rows, Done)> {
    let Optimize { table, filter, goal } = statement;
    let kind = if *goal == OptimizeGoal::Purge { OperationKind::Reorganize } else { OperationKind::Optimize };
    if mode == Mode::Analyze {
        return Err(Error::unsupported(format!("EXPLAIN ANALYZE does not take {}", kind.name()))
            .hint("its result counts what it did"));
    }
    let table = run.branch(table, kind.name()).await?;
    allowed(&table.snapshot.can.no_writes)?;
    allowed(&table.snapshot.can.no_rewrites)?;
    let job = Job::new(run, &table, goal, tuning)?;
    let files = in_partitions(run, &table, filter.as_ref(), tuning.filters_any_column).await?;
    let considered = files.len();
    let bins = job.choose(goal, files).await?;
    if mode == Mode::Explain {
        let chosen: usize = bins.iter().map(Vec::len).sum();
        let (verb, name, skipped) = (kind.name(), &table.name, considered - chosen);
        let plan = format!("Write: {verb} to {name}, files kept: {chosen}, files skipped: {skipped}");
        return Ok((run.plan_rows(plan)?, Done::default()));
    }

    let mut change = job.change(kind, &bins);
    change
        .operation
        .parameters
        .extend(filter.iter().map(|filter| ("predicate".to_owned(), filter.to_string())));
    let version =
        if bins.is_empty() { table.snapshot.version } else { job.rewrite(bins, &mut change).await? };
    let (files_removed, files_added) = (change.removed.len(), change.added.len());
    let done = Done { version, files_removed, files_added, bytes_removed: bytes(&change.removed) };
    let counts = [
        ("files_removed", files_removed as u64),
        ("files_added", files_added as u64),
        ("bytes_removed", done.bytes_removed),
        ("bytes_added", change.added.iter().map(|file| file.size).sum()),
    ];
    Ok((report(run, version, &counts)?, done))
}

/// One run on one table.
struct Job<'a> {
    run: &'a Run,
    table: &'a Table,
    tuning: &'a Tuning,
    order: Vec<FieldId>,
    file_size: u64,
}

impl<'a> Job<'a> {
    fn new(run: &'a Run, table: &'a Table, goal: &OptimizeGoal, tuning: &'a Tuning) -> Result<Self> {
        let usual = table.snapshot.metadata.layout.target_file_size;
        let file_size = tuning.file_size.or(run.state.optimized_file_size()).unwrap_or(usual);
        Ok(Self { run, table, tuning, order: order_of(table, goal)?, file_size })
    }

    /// The fields of the order, as a JSON list.
    fn spelled(&self, name: fn(&Field) -> &str) -> String {
        let schema = &self.table.snapshot.metadata.schema;
        let dotted =
            |id: &FieldId| Some(schema.path_to(*id)?.into_iter().map(name).collect::<Vec<_>>().join("."));
        json!(self.order.iter().filter_map(dotted).collect::<Vec<_>>()).to_string()
    }

    /// The order as the files' footers record it.
    fn columns(&self) -> String {
        let mut columns = self.spelled(Field::stored_name);
        for direction in &self.tuning.directions {
            columns += if direction.ascending { " asc" } else { " desc" };
            columns += if direction.nulls_first { "-nulls-first" } else { "-nulls-last" };
        }
        columns
    }

    async fn choose(&self, goal: &OptimizeGoal, files: Vec<DataFile>) -> Result<Vec<Vec<DataFile>>> {
        let Tuning { all, fewest_files, .. } = *self.tuning;
        let goal = match goal {
            _ if all => Goal::All,
            OptimizeGoal::Purge => Goal::Purge,
            OptimizeGoal::Full => Goal::All,
            OptimizeGoal::ZOrder(_) => Goal::Order { columns: self.columns() },
            OptimizeGoal::Compact if self.order.is_empty() => Goal::Compact { file_size: self.file_size },
            OptimizeGoal::Compact => Goal::Cluster { columns: self.columns() },
        };
        let mut bins = bins::choose(self.table, files, &goal).await?;
        bins.retain(|bin| all || bin.len() >= fewest_files || bin.iter().any(DataFile::may_have_overlays));
        Ok(bins)
    }

    /// The change that removes `bins`, and adds nothing yet.
    fn change(&self, kind: OperationKind, bins: &[Vec<DataFile>]) -> Change {
        let clustered = !self.order.is_empty() && !self.table.snapshot.metadata.clustering.is_empty();
        let (key, value) = match kind {
            OperationKind::Reorganize => ("applyPurge", "true".into()),
            _ => (if clustered { "clusterBy" } else { "zOrderBy" }, self.spelled(|field| &field.name)),
        };
        let (note, parameters) = (self.run.state.note(), [(key.to_owned(), value)].into());
        let operation = Operation { note, parameters, ..Operation::new(kind) };
        Change { clustered, removed: bins.concat(), ..Change::new(self.run.host().ids.next(), operation) }
    }

    async fn rewrite(&self, bins: Vec<Vec<DataFile>>, change: &mut Change) -> Result<Option<Version>> {
        let (run, Table { name, log, snapshot }) = (self.run, self.table);
        let writer: Arc<dyn Writer> = log.begin(Some(snapshot), None, false).await?.into();
        let order = (!self.order.is_empty()).then(|| bins::order_mark(&self.columns(), &change.id));
        let purpose = Purpose::Move { order, file_size: self.file_size };
        let sink = Sink::new(log.as_ref(), writer.clone(), run.datafusion.task_ctx(), purpose)?;
        let mover = Mover {
            source: self.table.source_as(snapshot.metadata.with_lineage()),
            sink: sink.clone(),
            state: run.datafusion.as_ref().clone(),
            env: run.env.clone(),
            order: self.order.clone(),
            directions: self.tuning.directions.clone(),
        };
        sink.settle(mover.move_all(bins).await, change).await?;
        change.operation.counts.copied = change.added.iter().map(|file| file.rows).sum();
        run.progress().land(Some(name), log.as_ref(), writer.as_ref(), Some(snapshot), change).await
    }
}

/// The fields to order rows by.
fn order_of(table: &Table, goal: &OptimizeGoal) -> Result<Vec<FieldId>> {
    let (metadata, name) = (&table.snapshot.metadata, &table.name);
    match (goal, metadata.clustering.is_empty()) {
        (OptimizeGoal::Purge, _) => Ok(Vec::new()),
        (OptimizeGoal::Full, true) => {
            Err(Error::invalid(format!("{name} has no CLUSTER BY columns for OPTIMIZE FULL"))
                .hint("leave FULL out, or use ALTER TABLE … CLUSTER BY"))
        }
        (OptimizeGoal::Compact | OptimizeGoal::Full, _) => Ok(metadata.clustering.clone()),
        (OptimizeGoal::ZOrder(_), false) => {
            Err(Error::invalid(format!("{name} is ordered by its CLUSTER BY columns"))
                .hint("leave ZORDER BY out"))
        }
        (OptimizeGoal::ZOrder(paths), true) => order_fields(metadata, paths),
    }
}
