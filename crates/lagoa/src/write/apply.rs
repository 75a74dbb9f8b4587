//! The second step of a write: settles each file that has a changed row.
//!
//! Row groups are revised on every core, across files, and collected in order.
//! So memory holds a few row groups, however large the change.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::compute::concat_batches;
use arrow::datatypes::{Int32Type, Int64Type};
use datafusion::common::runtime::SpawnedTask;
use datafusion::physical_plan::SendableRecordBatchStream;
use futures::{StreamExt, TryStreamExt, stream};
use lagoa_parquet::positions_within;
use lagoa_table::{Change, Counts, DataFile, Mask, Result, WriteMode};
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};

use super::append::Appenders;
use super::revise::{Revised, Revision, Rules};
use super::route::{Routed, Router, Touched};
use super::sort::{self, Sorter, Sorting};
use super::{Closing, Draft, RowStream, Sink, Target, lock};
use crate::error::from_datafusion;
use crate::scan::OpenFile;

const FILES_OPENED_AHEAD: usize = 8;
const PART_ROWS: u64 = 64 << 10;
/// Without page indexes, each part of a row group fetches its chunks again.
const MOST_PARTS: u64 = 4;

/// What a write does to the files of its target, by their numbers.
#[derive(Default, Clone, Serialize, Deserialize)]
pub(crate) struct Settled {
    counts: Counts,
    removed: Vec<i32>,
    /// With the rest of each [`Mask`].
    masks: Vec<(i32, u64, RoaringTreemap, RoaringTreemap)>,
}

impl Settled {
    /// Takes what another task did to other files.
    pub(super) fn add(&mut self, other: Self) {
        self.counts += other.counts;
        self.removed.extend(other.removed);
        self.masks.extend(other.masks);
    }

    pub(crate) fn record(self, target: &Target, change: &mut Change) {
        let file = |id: i32| target.files[&id].clone();
        change.operation.counts += self.counts;
        change.removed.extend(self.removed.into_iter().map(file));
        let mask = |(id, file_rows, new, all)| Mask { file: file(id), file_rows, new, all };
        change.masks.extend(self.masks.into_iter().map(mask));
    }
}

/// Runs `rows` against `target`, in this process. New files go to `sink`.
pub(super) async fn apply(sink: &Arc<Sink>, target: &Arc<Target>, rows: &RowStream) -> Result<Settled> {
    let (sorter, sorting) = sort::start(sink)?.unzip();
    Sorting::beside(sorting, route_and_revise(sink, target, rows, sorter)).await
}

async fn route_and_revise(
    sink: &Arc<Sink>,
    target: &Arc<Target>,
    rows: &RowStream,
    sorter: Option<Sorter>,
) -> Result<Settled> {
    let columns = sink.table.schema.fields.len();
    let carrying = (sink.data.metadata.schema.fields.len() > columns).then(|| rows.with_lineage(&sink.table));
    let carrying = carrying.transpose().map_err(from_datafusion)?;
    let rows = carrying.as_ref().unwrap_or(rows);
    let all_bytes: u64 = target.files.values().map(DataFile::size).sum();
    sink.progress.add_work(all_bytes);
    let router = Router::new(sink, target, rows, sorter.clone())?;
    let mut patches = Patches::new(router.patches().map_err(from_datafusion)?).await?;
    let Routed { touched, counts, appenders } = std::mem::take(&mut *lock(&router.routed));
    let mut settled = Settled { counts, ..Settled::default() };
    sink.progress.advance(all_bytes - touched.keys().map(|id| target.files[id].size()).sum::<u64>());
    let mut collector = Collector::new(sink, sorter);
    for others in appenders.into_values() {
        collector.appenders.absorb(others).await?;
    }

    let rules = Arc::new(Rules::new(sink, target.mode, rows.actions.clone(), router.patched.clone()));
    let (masks, lists_changes) = (target.mode == WriteMode::Mask, sink.changes.is_some());
    let target = target.clone();
    let prepare = move |(id, touched): (i32, Touched)| {
        let needs_rows = !masks || lists_changes || touched.has_patches;
        prepare(target.clone(), id, touched, needs_rows)
    };
    let mut files = stream::iter(touched).map(prepare).buffered(FILES_OPENED_AHEAD).boxed();
    while let Some(ChangedFile { id, file, rows, masked, touched, open }) = files.try_next().await? {
        if let Some(open) = open {
            for (group, positions) in stretches(open.parquet.groups(), masks.then_some(&touched.changed)) {
                let deleted = positions_within(&touched.deleted, positions.clone()).collect();
                let patches = patches.take_before(id, positions.end).await?;
                collector
                    .push(Revision { rules: rules.clone(), open: open.clone(), group, deleted, patches })
                    .await?;
            }
        }
        sink.progress.advance(file.size());
        let all = masked | &touched.changed;
        if masks && all.len() < rows {
            settled.masks.push((id, rows, touched.changed, all));
        } else {
            settled.removed.push(id);
        }
    }
    settled.counts.copied += collector.finish().await?;
    Ok(settled)
}

/// The positions that each revision settles, with their row group. A group is rewritten whole. With masks only
/// its `changed` rows matter, and many of them are taken in parts, so that fewer are in memory at once.
fn stretches(groups: &[Range<u64>], changed: Option<&RoaringTreemap>) -> Vec<(usize, Range<u64>)> {
    let mut stretches = Vec::new();
    for (group, all) in groups.iter().enumerate() {
        let parts = changed
            .map_or(1, |changed| changed.range_cardinality(all.clone()).div_ceil(PART_ROWS).min(MOST_PARTS));
        let edge = |part: u64| all.start + (all.end - all.start) * part / parts;
        stretches.extend((0..parts).map(|part| (group, edge(part)..edge(part + 1))));
    }
    stretches.retain(|(_, part)| changed.is_none_or(|changed| changed.range_cardinality(part.clone()) > 0));
    stretches
}

struct ChangedFile {
    id: i32,
    file: DataFile,
    rows: u64,
    masked: RoaringTreemap,
    touched: Touched,
    /// `None` if a mask alone settles the file.
    open: Option<Arc<OpenFile>>,
}

async fn prepare(target: Arc<Target>, id: i32, touched: Touched, needs_rows: bool) -> Result<ChangedFile> {
    let file = target.files[&id].clone();
    if let Some(rows) = file.rows().filter(|_| !needs_rows) {
        let masked = target.source.hidden(&file).await?.mask().clone();
        return Ok(ChangedFile { id, file, rows, masked, touched, open: None });
    }
    let open = target.source.open(&file, true).await?;
    let (rows, masked) = (open.parquet.rows(), open.hidden.mask().clone());
    Ok(ChangedFile { id, file, rows, masked, touched, open: needs_rows.then(|| Arc::new(open)) })
}

/// The sorted patches, taken from the front.
struct Patches {
    rest: SendableRecordBatchStream,
    front: Option<RecordBatch>,
}

impl Patches {
    /// Waits for the first patch, by which time every row has been routed.
    async fn new(mut rest: SendableRecordBatchStream) -> Result<Self> {
        let front = rest.try_next().await.map_err(from_datafusion)?;
        Ok(Self { rest, front })
    }

    /// The patches before `position` of `file` that are not yet taken.
    async fn take_before(&mut self, file: i32, position: u64) -> Result<RecordBatch> {
        let mut taken = Vec::new();
        while let Some(batch) = self.front.take() {
            let files = batch.column(1).as_primitive::<Int32Type>().values();
            let positions = batch.column(2).as_primitive::<Int64Type>().values();
            let of_file = files.partition_point(|other| *other <= file);
            let count = positions[..of_file].partition_point(|other| (*other as u64) < position);
            taken.push(batch.slice(0, count));
            if count < batch.num_rows() {
                self.front = Some(batch.slice(count, batch.num_rows() - count));
                break;
            }
            self.front = self.rest.try_next().await.map_err(from_datafusion)?;
        }
        Ok(concat_batches(&self.rest.schema(), &taken)?)
    }
}

/// Runs revisions side by side, and stores their results in the order in which they were pushed.
struct Collector {
    sink: Arc<Sink>,
    running: VecDeque<(Arc<OpenFile>, SpawnedTask<Result<Revised>>)>,
    /// The file being rewritten, and its replacement.
    rewriting: Option<(Arc<OpenFile>, Draft)>,
    closing: Closing,
    appenders: Appenders,
    copied: u64,
}

impl Collector {
    fn new(sink: &Arc<Sink>, sorter: Option<Sorter>) -> Self {
        let (running, closing) = (VecDeque::new(), Closing::default());
        Self {
            sink: sink.clone(),
            running,
            rewriting: None,
            closing,
            appenders: Appenders::new(sink, 1, sorter),
            copied: 0,
        }
    }

    async fn push(&mut self, revision: Revision) -> Result<()> {
        self.running.push_back((revision.open.clone(), SpawnedTask::spawn(revision.run())));
        self.collect_until(self.sink.threads()).await
    }

    async fn collect_until(&mut self, left: usize) -> Result<()> {
        while self.running.len() > left
            && let Some((open, task)) = self.running.pop_front()
        {
            let Revised { group, appended, changes, copied } = task.await??;
            self.copied += copied;
            if let Some(group) = group {
                if self.rewriting.as_ref().is_some_and(|(current, _)| !Arc::ptr_eq(current, &open)) {
                    self.close_replacement().await?;
                }
                let mut draft = match self.rewriting.take() {
                    Some((_, draft)) => draft,
                    None => self.sink.start(
                        &self.sink.data,
                        open.file.partition(),
                        open.parquet.has_page_indexes(),
                        open.is_sorted,
                    )?,
                };
                draft.file.append(group).await?;
                self.rewriting = Some((open, draft));
            }
            for columns in appended {
                self.appenders.data.push(columns).await?;
            }
            if let Some(feed) = &mut self.appenders.changes {
                for (change_type, columns) in changes {
                    feed.push_changes(columns, change_type).await?;
                }
            }
        }
        Ok(())
    }

    async fn close_replacement(&mut self) -> Result<()> {
        match self.rewriting.take() {
            Some((_, draft)) => self.closing.close(&self.sink, draft).await,
            None => Ok(()),
        }
    }

    /// Returns how many unchanged rows were written again.
    async fn finish(mut self) -> Result<u64> {
        self.collect_until(0).await?;
        self.close_replacement().await?;
        self.appenders.finish().await?;
        self.closing.wait_until(0).await?;
        Ok(self.copied)
    }
}
