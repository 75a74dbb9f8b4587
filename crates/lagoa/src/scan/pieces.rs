//! Splits a scan's files among threads, and reads one thread's pieces in order.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::BatchCoalescer;
use arrow::datatypes::SchemaRef;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::Literal;
use datafusion::physical_expr_common::physical_expr::snapshot_physical_expr;
use datafusion::physical_plan::metrics::{BaselineMetrics, Count, ExecutionPlanMetricsSet, MetricBuilder};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use lagoa_parquet::Selection;
use lagoa_table::{DataFile, Field, Predicate, Result, Verdict};
use serde::{Deserialize, Serialize};

use super::sieve::{Sieve, Test};
use super::{OpenFile, Source, Translator};
use crate::dml::Ours;
use crate::progress::Progress;

/// A second thread pays only for this many bytes of files.
const LEAST_BYTES_PER_THREAD: u64 = 1 << 20;
/// What opening a file costs, in bytes of decoding.
const BYTES_PER_OPEN: u64 = 16 << 10;
const FILES_OPENED_AHEAD: usize = 4;
const GROUPS_FETCHED_AHEAD: usize = 2;
const BATCH_ROWS: usize = 8192;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) enum Output {
    /// With its place among the columns that are decoded.
    Column(Box<Field>, usize),
    File,
    Position,
}

impl Output {
    pub(super) fn field(&self) -> Option<&Field> {
        if let Self::Column(field, _) = self { Some(field) } else { None }
    }
}

#[derive(Debug)]
pub(super) struct Plan {
    pub(super) source: Arc<Source>,
    pub(super) outputs: Vec<Output>,
    pub(super) filter: Predicate,
    /// Each with the number that [`Output::File`] shows.
    pub(super) files: Vec<(i32, DataFile)>,
    /// A task of a cluster has only some of the files that are kept.
    pub(super) kept: usize,
    pub(super) skipped: usize,
    /// Whether it counts as progress. Of tasks that read the same files, one does.
    pub(super) is_counted: bool,
}

/// The row groups of a file whose middles lie in `share`, where the whole file is `0..weight`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Piece {
    pub(super) file: usize,
    share: Range<u64>,
    weight: u64,
}

fn weight(file: &DataFile) -> u64 {
    file.size().min(1 << 40) + BYTES_PER_OPEN
}

impl Plan {
    pub(super) fn new(
        source: Arc<Source>,
        outputs: Vec<Output>,
        filter: Predicate,
        files: Vec<(i32, DataFile)>,
        skipped: usize,
    ) -> Self {
        Self { source, outputs, filter, kept: files.len(), files, skipped, is_counted: true }
    }

    pub(super) fn announce(&self, progress: &Progress) {
        tracing::debug!(table = self.source.name, kept = self.kept, skipped = self.skipped, "files chosen");
        progress.count_files(0, self.skipped);
        progress.add_work(self.files.iter().map(|(_, file)| weight(file)).sum());
    }

    /// Cuts the files, laid end to end, into stretches of equal size. Each keeps the table's order.
    pub(super) fn split(&self, most: usize) -> Vec<Vec<Piece>> {
        let weights: Vec<_> = self.files.iter().map(|(_, file)| weight(file)).collect();
        let total: u64 = weights.iter().sum();
        let count = (total / LEAST_BYTES_PER_THREAD).clamp(1, most.max(1) as u64);
        let each = total.div_ceil(count);
        let mut partitions = vec![Vec::new(); count as usize];
        let mut laid = 0;
        for (file, weight) in weights.into_iter().enumerate() {
            let mut start = 0;
            while start < weight {
                let length = (each - laid % each).min(weight - start);
                partitions[(laid / each) as usize].push(Piece { file, share: start..start + length, weight });
                (start, laid) = (start + length, laid + length);
            }
        }
        partitions
    }
}

impl Piece {
    fn holds(&self, group: &Range<u64>, file_rows: u64) -> bool {
        let middle = u128::from(group.start + (group.end - group.start) / 2);
        !group.is_empty()
            && self.share.contains(&((middle * u128::from(self.weight) / u128::from(file_rows)) as u64))
    }
}

type Batches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

/// What the optimizer has moved into a scan. Filters are over `all`, the columns of the plan's outputs.
#[derive(Debug, Clone)]
pub(super) struct Pushed {
    pub(super) all: SchemaRef,
    /// The columns that the scan yields.
    pub(super) shown: Vec<usize>,
    pub(super) tests: Vec<Test>,
    /// From joins and top-k sorts above. They tighten as the query runs.
    pub(super) runtime_filters: Vec<Arc<dyn PhysicalExpr>>,
}

pub(super) struct Reader {
    plan: Arc<Plan>,
    schema: SchemaRef,
    columns: Vec<Field>,
    pushed: Pushed,
    baseline: BaselineMetrics,
    files_skipped: Count,
    groups_read: Count,
    groups_skipped: Count,
    rows_skipped: Count,
    progress: Progress,
}

impl Reader {
    pub(super) fn new(
        plan: Arc<Plan>,
        schema: SchemaRef,
        pushed: Pushed,
        metrics: &ExecutionPlanMetricsSet,
        partition: usize,
        progress: Progress,
    ) -> Arc<Self> {
        let counter = |name: &'static str| MetricBuilder::new(metrics).counter(name, partition);
        Arc::new(Self {
            columns: plan.outputs.iter().filter_map(Output::field).cloned().collect(),
            baseline: BaselineMetrics::new(metrics, partition),
            files_skipped: counter("files_skipped_at_run_time"),
            groups_read: counter("row_groups_kept"),
            groups_skipped: counter("row_groups_skipped"),
            rows_skipped: counter("rows_skipped_by_page"),
            plan,
            schema,
            pushed,
            progress,
        })
    }

    pub(super) fn read(self: Arc<Self>, pieces: Vec<Piece>) -> BoxStream<'static, Result<RecordBatch>> {
        let groups =
            stream::iter(pieces).map(move |piece| self.clone().open(piece)).buffered(FILES_OPENED_AHEAD);
        groups.try_flatten().map_ok(stream::iter).try_flatten().boxed()
    }

    /// The plan's filter, and all that the runtime filters know by now.
    fn filter(&self) -> Predicate {
        let translator = Translator::new(self.plan.outputs.iter().map(Output::field));
        let runtime = self.pushed.runtime_filters.iter().map(|filter| translator.is(filter, true));
        Predicate::And([self.plan.filter.clone()].into_iter().chain(runtime).collect())
    }

    async fn open(self: Arc<Self>, piece: Piece) -> Result<BoxStream<'static, Result<Batches>>> {
        let (id, file) = self.plan.files[piece.file].clone();
        let filter = self.filter();
        let verdict = file.judge(&self.plan.source.metadata.schema, &filter);
        let (files, work) = (usize::from(piece.share.start == 0), piece.share.end - piece.share.start);
        if verdict == Verdict::None {
            self.files_skipped.add(files);
            self.progress.count_files(0, files);
            self.progress.advance(work);
            return Ok(stream::empty().boxed());
        }
        let page_indexes = verdict == Verdict::Some && !filter.fields().is_empty();
        let open = Arc::new(self.plan.source.open(&file, page_indexes).await?);
        let all = open.parquet.groups();
        let groups: Vec<_> =
            (0..all.len()).filter(|group| piece.holds(&all[*group], open.parquet.rows())).collect();
        let (progress, each) = (self.progress.clone(), work.checked_div(groups.len() as u64).unwrap_or(0));
        progress.count_files(files, 0);
        progress.advance(work - each * groups.len() as u64);
        let fetches = stream::iter(groups).map(move |group| self.clone().fetch(open.clone(), id, group));
        Ok(fetches.buffered(GROUPS_FETCHED_AHEAD).inspect(move |_| progress.advance(each)).boxed())
    }

    async fn fetch(self: Arc<Self>, open: Arc<OpenFile>, id: i32, group: usize) -> Result<Batches> {
        let all = open.parquet.groups()[group].clone();
        let ranges =
            match open.parquet.select(group, &open.file, &self.plan.source.metadata.schema, &self.filter()) {
                Selection::Rows(ranges) if !ranges.is_empty() => ranges,
                _ => {
                    self.groups_skipped.add(1);
                    return Ok(Box::new(std::iter::empty()));
                }
            };
        self.groups_read.add(1);
        self.rows_skipped
            .add((all.end - all.start - ranges.iter().map(|r| r.end - r.start).sum::<u64>()) as usize);
        let span = ranges[0].start..ranges[ranges.len() - 1].end;
        let (live, chunks) = futures::try_join!(
            open.hidden.live(&open.parquet, group),
            open.parquet.fetch_rows(group, &self.columns, span)
        )?;
        let (batches, live) = (chunks.read(&self.columns, &ranges)?, live.map(|live| (live, all.start)));
        let mut sieve = Sieve { batches, file: id, live, tests: self.tests()?, is_tuned: false };
        let mut full = BatchCoalescer::new(self.schema.clone(), BATCH_ROWS)
            .with_biggest_coalesce_batch_size(Some(BATCH_ROWS / 4));
        Ok(Box::new(std::iter::from_fn(move || self.next_batch(&mut sieve, &mut full).transpose())))
    }

    /// The scan's own, and one for each runtime filter that knows something by now.
    fn tests(&self) -> Result<Vec<Test>> {
        let mut tests = self.pushed.tests.clone();
        for filter in &self.pushed.runtime_filters {
            let filter = snapshot_physical_expr(filter.clone()).ours()?;
            if !filter.is::<Literal>() {
                tests.push(Test::new(filter, &self.pushed.all, true)?);
            }
        }
        Ok(tests)
    }

    /// Joins the batches of which the sieve leaves little.
    fn next_batch(&self, sieve: &mut Sieve, full: &mut BatchCoalescer) -> Result<Option<RecordBatch>> {
        let _timer = self.baseline.elapsed_compute().timer();
        let mut next = || sieve.next(&self.plan.outputs, &self.pushed.shown, &self.schema);
        let batch = if self.pushed.tests.is_empty() && self.pushed.runtime_filters.is_empty() {
            next()?
        } else {
            while !full.has_completed_batch() {
                let Some(batch) = next()? else {
                    full.finish_buffered_batch()?;
                    break;
                };
                full.push_batch(batch)?;
            }
            full.next_completed_batch()
        };
        Ok(batch.inspect(|batch| self.baseline.record_output(batch.num_rows())))
    }
}
