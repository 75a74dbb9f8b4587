//! A set of rows that outgrows memory, kept as a few sorted files: the loaded files, or each key's events.
//!
//! A commit adds one run, and merges the newest ones whenever they rival the run before them. So there are
//! about log n runs, and a row is rewritten about log n times. A run's last row group holds the first row of
//! each other group, so a lookup reads only the groups that may have its keys.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::compute::{concat_batches, take_record_batch};
use arrow::datatypes::{DataType, SchemaRef};
use arrow::row::{RowConverter, Rows, SortField};
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use lagoa_parquet::ParquetFile;
use lagoa_table::{Error, Field, Result, Schema, compacted};

use super::journal::{Draft, GROUP_ROWS, Journal, Part};

const GROUPS_AT_ONCE: usize = 16;

/// The columns of a part.
#[derive(Clone)]
pub(super) struct Columns {
    fields: Vec<Field>,
    pub schema: SchemaRef,
}

impl Columns {
    pub fn new<N: AsRef<str>>(columns: impl IntoIterator<Item = (N, DataType)>) -> Result<Self> {
        let mut last_id = 0;
        let fields =
            columns.into_iter().map(|(name, ty)| Field::from_arrow(name.as_ref(), &ty, &mut last_id));
        let schema = Schema::new(fields.collect::<Result<_>>()?);
        Ok(Self { schema: Arc::new(schema.to_arrow()), fields: schema.fields })
    }

    pub fn batch(&self, columns: Vec<ArrayRef>) -> Result<RecordBatch> {
        Ok(RecordBatch::try_new(self.schema.clone(), columns)?)
    }

    pub async fn read(&self, file: &Arc<ParquetFile>, group: usize) -> Result<RecordBatch> {
        let batches = file.fetch(group, &self.fields).await?.read_all(&self.fields)?;
        let batches =
            batches.map(|batch| self.batch(batch?.columns().to_vec())).collect::<Result<Vec<_>>>()?;
        Ok(concat_batches(&self.schema, &batches)?)
    }
}

/// Gives some columns of rows as bytes that compare as the rows sort.
pub(super) struct Order {
    columns: Range<usize>,
    converter: RowConverter,
}

impl Order {
    pub fn new(schema: &SchemaRef, columns: Range<usize>) -> Result<Self> {
        let fields = schema.fields()[columns.clone()].iter();
        let converter =
            RowConverter::new(fields.map(|field| SortField::new(field.data_type().clone())).collect())?;
        Ok(Self { columns, converter })
    }

    pub fn of(&self, rows: &RecordBatch) -> Result<Rows> {
        Ok(self.converter.convert_columns(&rows.columns()[self.columns.clone()])?)
    }
}

/// The first of `range` of which `is_before` is false.
fn boundary(mut range: Range<usize>, is_before: impl Fn(usize) -> bool) -> usize {
    while !range.is_empty() {
        let middle = range.start.midpoint(range.end);
        range = if is_before(middle) { middle + 1..range.end } else { range.start..middle };
    }
    range.start
}

pub(super) fn take_rows(batch: &RecordBatch, rows: impl IntoIterator<Item = usize>) -> Result<RecordBatch> {
    Ok(take_record_batch(batch, &UInt32Array::from_iter_values(rows.into_iter().map(|row| row as u32)))?)
}

/// A new run. Its rows come in order, and no two have the same identity.
pub(super) struct NewRun {
    draft: Draft,
    fences: Vec<RecordBatch>,
}

impl NewRun {
    pub fn push(&mut self, rows: &RecordBatch) -> Result<()> {
        let first = (GROUP_ROWS - self.draft.rows as usize % GROUP_ROWS) % GROUP_ROWS;
        for row in (first..rows.num_rows()).step_by(GROUP_ROWS) {
            // A slice would keep the whole batch alive, and so would a view.
            self.fences.push(compacted(&take_rows(rows, [row])?)?);
        }
        self.draft.push(rows)
    }

    pub fn is_empty(&self) -> bool {
        self.draft.rows == 0
    }

    async fn store(mut self, journal: &Journal) -> Result<Part> {
        let rows = self.draft.rows;
        self.draft.end_group()?;
        self.fences.iter().try_for_each(|fence| self.draft.push(fence))?;
        Ok(Part { rows, ..journal.store(self.draft).await? })
    }
}

struct Run {
    part: Part,
    file: Arc<ParquetFile>,
    /// The first row of each group.
    fences: RecordBatch,
}

pub(super) struct Runs {
    pub columns: Columns,
    /// How many of the first columns tell rows apart. Of two such rows, the newer run's counts.
    identity: usize,
    /// Oldest first.
    runs: Vec<Run>,
}

impl Runs {
    pub async fn open(journal: &Journal, parts: &[Part], columns: Columns, identity: usize) -> Result<Self> {
        let runs = try_join_all(parts.iter().map(|part| Self::run(journal, part.clone(), &columns))).await?;
        Ok(Self { columns, identity, runs })
    }

    async fn run(journal: &Journal, part: Part, columns: &Columns) -> Result<Run> {
        let (file, groups) = (journal.open_part(&part).await?, part.rows.div_ceil(GROUP_ROWS as u64));
        if file.rows() != part.rows + groups {
            return Err(Error::damaged(&part.file, "it has another number of rows than was committed"));
        }
        let fences = (groups as usize..file.groups().len()).map(|group| columns.read(&file, group));
        let fences = concat_batches(&columns.schema, &try_join_all(fences).await?)?;
        Ok(Run { part, file, fences })
    }

    pub fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    pub fn start(&self) -> Result<NewRun> {
        Ok(NewRun { draft: Draft::new(self.columns.schema.clone())?, fences: Vec::new() })
    }

    /// The rows whose first `width` columns equal those of one of `keys`, which are in order and distinct.
    /// Each comes with the position of its key, and those of older runs come first.
    pub async fn find(&self, keys: &RecordBatch, width: usize) -> Result<(Vec<usize>, RecordBatch)> {
        let order = Order::new(&self.columns.schema, 0..width)?;
        let (keys, mut reads) = (order.of(keys)?, Vec::new());
        for run in &self.runs {
            let (fences, all) = (order.of(&run.fences)?, 0..keys.num_rows());
            for group in 0..fences.num_rows() {
                let is_last = group + 1 == fences.num_rows();
                let start = boundary(all.clone(), |key| keys.row(key) < fences.row(group));
                let end = boundary(all.clone(), |key| is_last || keys.row(key) <= fences.row(group + 1));
                if start < end {
                    reads.push(async move {
                        Ok::<_, Error>((start..end, self.columns.read(&run.file, group).await?))
                    });
                }
            }
        }
        let (mut positions, mut found) = (Vec::new(), Vec::new());
        let mut groups = stream::iter(reads).buffered(GROUPS_AT_ONCE).boxed();
        while let Some((wanted, group)) = groups.try_next().await? {
            let (rows, mut row, mut hits) = (order.of(&group)?, 0, Vec::new());
            let is_before = |row, key| row < rows.num_rows() && rows.row(row) < keys.row(key);
            for key in wanted {
                if is_before(row, key) {
                    row = boundary(row..rows.num_rows(), |row| is_before(row, key));
                }
                while row < rows.num_rows() && rows.row(row) == keys.row(key) {
                    positions.push(key);
                    hits.push(row);
                    row += 1;
                }
            }
            found.push(compacted(&take_rows(&group, hits)?)?);
        }
        Ok((positions, concat_batches(&self.columns.schema, &found)?))
    }

    /// Stores `new`, and returns the parts of the set that has it too.
    pub async fn extended(&self, journal: &Journal, new: NewRun) -> Result<Vec<Part>> {
        let mut parts: Vec<_> = self.runs.iter().map(|run| run.part.clone()).collect();
        if new.is_empty() {
            return Ok(parts);
        }
        let mut newest = new.store(journal).await?;
        let mut rows = newest.rows;
        // Below a group, a run costs less to rewrite than to open.
        while let Some(older) = parts.pop_if(|older| older.rows <= (2 * rows).max(GROUP_ROWS as u64)) {
            rows += older.rows;
        }
        if parts.len() < self.runs.len() {
            let last = Self::run(journal, newest, &self.columns).await?;
            let merged = self.merge(self.runs[parts.len()..].iter().chain([&last]).collect()).await?;
            journal.withdraw(&last.part).await;
            newest = merged.store(journal).await?;
        }
        parts.push(newest);
        Ok(parts)
    }

    /// Holds one group of each run at a time.
    async fn merge(&self, runs: Vec<&Run>) -> Result<NewRun> {
        let (order, mut merged) = (Order::new(&self.columns.schema, 0..self.identity)?, self.start()?);
        let none = RecordBatch::new_empty(self.columns.schema.clone());
        let mut cursors: Vec<_> = runs.into_iter().map(|run| (run, 0, none.clone())).collect();
        loop {
            for (run, group, rest) in &mut cursors {
                if rest.num_rows() == 0 && *group < run.fences.num_rows() {
                    *rest = self.columns.read(&run.file, *group).await?;
                    *group += 1;
                }
            }
            cursors.retain(|(.., rest)| rest.num_rows() > 0);
            let keys = cursors.iter().map(|(.., rest)| order.of(rest)).collect::<Result<Vec<_>>>()?;
            // No row that is still unread comes before this one.
            let Some(bound) = keys.iter().map(|keys| keys.row(keys.num_rows() - 1)).min() else {
                return Ok(merged);
            };
            let (mut taken, mut rows) = (Vec::new(), Vec::new());
            for ((.., rest), keys) in cursors.iter_mut().zip(&keys).rev() {
                let count = boundary(0..keys.num_rows(), |row| keys.row(row) <= bound);
                rows.extend(keys.iter().take(count).zip(rows.len()..));
                taken.push(rest.slice(0, count));
                *rest = rest.slice(count, rest.num_rows() - count);
            }
            rows.sort();
            rows.dedup_by_key(|(key, _)| *key);
            let taken = concat_batches(&self.columns.schema, &taken)?;
            merged.push(&take_rows(&taken, rows.into_iter().map(|(_, row)| row))?)?;
        }
    }
}
