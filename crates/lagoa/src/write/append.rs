//! Writes new rows: split by partition, gathered into row groups, encoded on other threads.
//!
//! Rows wait under the memory pool. When it is short the fullest partitions
//! are written early, which makes smaller row groups. Rows that are scattered
//! over many partitions would make a file each time, so those are sorted first.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::task::Poll;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, StringArray, UInt32Array};
use arrow::compute::{cast, concat, nullif, partition, take_arrays};
use arrow::datatypes::DataType;
use arrow::row::{RowConverter, SortField};
use datafusion::common::runtime::SpawnedTask;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use lagoa_parquet::{EncodedGroup, require_not_null};
use lagoa_table::{Error, ErrorKind, FieldId, Metadata, PartitionField, Result, Transform, Value};

use super::sort::{self, Sorter, Sorting};
use super::{Closing, Draft, Shape, Sink};

/// Small enough that a later update copies most of a file, large enough to compress and scan well.
const GROUP_ROWS: usize = 128 << 10;
const GROUP_BYTES: usize = 32 << 20;
const MOST_OPEN_FILES: usize = 64;
/// With a batch's rows in more partitions than this, a sort is better than writing early.
const MOST_PARTITIONS: usize = 16;
/// With them in more than can be open, it is also quicker than splitting, once so many bytes wait.
const MOST_SCATTERED_BYTES: usize = 16 << 20;
/// Many tiny batches cost more in overhead than in values, so they are joined.
const SMALL_BATCH_ROWS: usize = 256;
const MOST_SMALL_BATCHES: usize = 32;

/// One value for each of the table's columns in each row.
pub(super) type Columns = Vec<ArrayRef>;

/// The transform of one field, in each row. `column` gives the table's columns.
pub(super) fn partition_values(
    table: &Metadata,
    source: FieldId,
    transform: &Transform,
    column: &mut dyn FnMut(usize) -> Result<ArrayRef>,
) -> Result<ArrayRef> {
    let unknown =
        || Error::unsupported(format!("the table has lost the source column of a {transform} transform"));
    let path = table.schema.path_to(source).ok_or_else(unknown)?;
    let position =
        table.schema.fields.iter().position(|column| column.id == path[0].id).ok_or_else(unknown)?;
    let mut values = column(position)?;
    for step in path.windows(2) {
        let child =
            step[0].ty.children().iter().position(|child| child.id == step[1].id).ok_or_else(unknown)?;
        values = values.as_struct().flatten().1.swap_remove(child);
    }
    let source = path[path.len() - 1];
    let values = transform.apply(&source.ty, &without_views(&values)?)?;
    if !table.layout.empty_partition_is_null {
        return Ok(values);
    }
    let empty = match values.data_type() {
        DataType::Utf8 => BooleanArray::from_unary(values.as_string::<i32>(), str::is_empty),
        DataType::Binary => BooleanArray::from_unary(values.as_binary::<i32>(), <[u8]>::is_empty),
        _ => return Ok(values),
    };
    let values = nullif(&values, &empty)?;
    require_not_null(path[0], &values)?;
    Ok(values)
}

/// A view keeps alive the whole page that it came from, so rows that wait hold their own bytes.
fn without_views(array: &ArrayRef) -> Result<ArrayRef> {
    Ok(if *array.data_type() == DataType::Utf8View { cast(array, &DataType::Utf8)? } else { array.clone() })
}

fn size_of(columns: &Columns) -> usize {
    const OVERHEAD: usize = 128;
    let size = |array: &ArrayRef| {
        array.to_data().get_slice_memory_size().unwrap_or_else(|_| array.get_array_memory_size())
    };
    columns.iter().map(|array| size(array) + OVERHEAD).sum()
}

fn joined(batches: &[Columns]) -> Result<Columns> {
    let column = |at: usize| concat(&batches.iter().map(|batch| batch[at].as_ref()).collect::<Vec<_>>());
    Ok((0..batches.first().map_or(0, Vec::len)).map(column).collect::<Result<_, _>>()?)
}

fn rows_of(columns: &Columns) -> usize {
    columns.first().map_or(0, |array| array.len())
}

/// Lets another thread go on with this task, while this thread runs the one that it has just spawned.
///
/// Tokio keeps a new task for the thread that spawned it, and a task that calls `yield_now` waits for that thread
/// too. So the two would take turns, beside idle cores. One that wakes itself goes to a queue that others take from.
async fn step_aside() {
    std::future::poll_fn(|context| {
        context.waker().wake_by_ref();
        Poll::Ready(())
    })
    .await;
    futures::pending!();
}

#[derive(Default)]
struct Partition {
    values: Vec<Option<Value>>,
    waiting: Vec<Columns>,
    rows: usize,
    bytes: usize,
    /// Whether a row group of it was sent off.
    begun: bool,
    draft: Option<Draft>,
}

pub(super) struct Appender {
    sink: Arc<Sink>,
    shape: Arc<Shape>,
    by_key: HashMap<Box<[u8]>, usize>,
    partitions: Vec<Partition>,
    /// Row groups being encoded, oldest first, with their partitions and sizes.
    encoding: VecDeque<(usize, usize, SpawnedTask<Result<EncodedGroup>>)>,
    most_encoding: usize,
    open_files: usize,
    closing: Closing,
    /// The size of the rows that wait or are being encoded.
    held: usize,
    memory: MemoryReservation,
    /// Takes the rows instead, if they must be sorted.
    sorter: Option<Sorter>,
    /// Its sort, if this appender started it.
    sorting: Option<Sorting>,
    /// Whether the rows come by partition, and in the table's sort order.
    is_sorted: bool,
}

impl Appender {
    /// `siblings` appenders, this one included, share the cores.
    pub(super) fn new(sink: &Arc<Sink>, shape: &Arc<Shape>, siblings: usize) -> Self {
        Self {
            sink: sink.clone(),
            shape: shape.clone(),
            by_key: HashMap::new(),
            partitions: Vec::new(),
            encoding: VecDeque::new(),
            most_encoding: sink.threads().div_ceil(siblings),
            open_files: 0,
            closing: Closing::default(),
            held: 0,
            memory: MemoryConsumer::new("rows to write")
                .with_can_spill(true)
                .register(sink.context.memory_pool()),
            sorter: None,
            sorting: None,
            is_sorted: false,
        }
    }

    pub(super) fn through(self, sorter: Option<Sorter>) -> Self {
        Self { sorter, ..self }
    }

    pub(super) fn of_sorted_rows(self) -> Self {
        Self { is_sorted: true, ..self }
    }

    /// Pushes rows to a change file, as `change_type`.
    pub(super) async fn push_changes(&mut self, mut columns: Columns, change_type: &str) -> Result<()> {
        // Change files hold no lineage.
        columns.truncate(self.shape.metadata.schema.fields.len() - 1);
        columns.push(Arc::new(StringArray::new_repeated(change_type, rows_of(&columns))));
        self.push(columns).await
    }

    pub(super) async fn push(&mut self, columns: Columns) -> Result<()> {
        if rows_of(&columns) == 0 {
            return Ok(());
        }
        if self.sorter.is_some() {
            return self.push_to_sort(columns).await;
        }
        // A file is closed only between row groups, so small files need smaller groups.
        let group_bytes = GROUP_BYTES.min(self.sink.file_size() as usize).max(1);
        let pieces = self.split(columns)?;
        let spread = pieces.len();
        for (at, columns) in pieces {
            let rows = rows_of(&columns);
            let step = rows.div_ceil(size_of(&columns).div_ceil(group_bytes).max(1));
            for start in (0..rows).step_by(step) {
                self.hold(
                    at,
                    columns.iter().map(|values| values.slice(start, step.min(rows - start))).collect(),
                )?;
                let partition = &self.partitions[at];
                if partition.rows >= GROUP_ROWS || partition.bytes >= group_bytes {
                    self.encode(at).await?;
                }
            }
        }
        let is_scattered = spread > MOST_OPEN_FILES && self.held > MOST_SCATTERED_BYTES
            || spread > MOST_PARTITIONS && self.memory.try_resize(self.held).is_err();
        if is_scattered && !self.is_sorted && !self.sink.keeps_order() {
            return self.start_sort().await;
        }
        self.fit_in_memory().await
    }

    /// Sends the waiting rows, and all that follow, through a sort.
    async fn start_sort(&mut self) -> Result<()> {
        self.close_all().await?;
        (self.sorter, self.sorting) = Some(sort::start_for(&self.sink, &self.shape)?).unzip();
        self.by_key.clear();
        self.held = 0;
        self.memory.free();
        let (mut gathered, mut rows) = (Vec::new(), 0);
        let waiting: Vec<_> = self.partitions.drain(..).flat_map(|partition| partition.waiting).collect();
        let mut waiting = waiting.into_iter().peekable();
        while let Some(columns) = waiting.next() {
            rows += rows_of(&columns);
            gathered.push(columns);
            if rows >= SMALL_BATCH_ROWS * MOST_SMALL_BATCHES || waiting.peek().is_none() {
                rows = 0;
                self.push_to_sort(joined(&std::mem::take(&mut gathered))?).await?;
            }
        }
        Ok(())
    }

    async fn push_to_sort(&mut self, columns: Columns) -> Result<()> {
        let Some(sorter) = &self.sorter else { return Err(Error::internal("no sort takes the rows")) };
        match sorter.push(columns).await {
            // If the sort has failed, it knows why.
            Err(error) if error.kind() == ErrorKind::Internal => self.end_sort().await.and(Err(error)),
            outcome => outcome,
        }
    }

    async fn end_sort(&mut self) -> Result<()> {
        let Some(sorting) = self.sorting.take() else { return Ok(()) };
        self.sorter = None;
        sorting.finish().await
    }

    fn split(&mut self, columns: Columns) -> Result<Vec<(usize, Columns)>> {
        let table = self.shape.metadata.clone();
        table
            .schema
            .fields
            .iter()
            .zip(&columns)
            .try_for_each(|(field, values)| require_not_null(field, values))?;
        let columns: Columns = columns.iter().map(without_views).collect::<Result<_>>()?;
        let values = |field: &PartitionField| {
            partition_values(&table, field.source, &field.transform, &mut |position| {
                Ok(columns[position].clone())
            })
        };
        let keys: Columns = table.spec.fields.iter().map(values).collect::<Result<_>>()?;
        if keys.is_empty() {
            return Ok(vec![(self.partition_of(&[], &keys, 0), columns)]);
        }
        let converter =
            RowConverter::new(keys.iter().map(|key| SortField::new(key.data_type().clone())).collect())?;
        let runs = partition(&keys)?.ranges();
        let firsts = take_arrays(
            &keys,
            &UInt32Array::from_iter_values(runs.iter().map(|run| run.start as u32)),
            None,
        )?;
        let mut rows: std::collections::BTreeMap<usize, Vec<u32>> = Default::default();
        for (run, key) in runs.iter().zip(&converter.convert_columns(&firsts)?) {
            let at = self.partition_of(key.data(), &keys, run.start);
            if runs.len() == 1 {
                return Ok(vec![(at, columns)]);
            }
            rows.entry(at).or_default().extend(run.start as u32..run.end as u32);
        }
        rows.into_iter()
            .map(|(at, rows)| Ok((at, take_arrays(&columns, &UInt32Array::from(rows), None)?)))
            .collect()
    }

    fn partition_of(&mut self, key: &[u8], keys: &Columns, row: usize) -> usize {
        if let Some(at) = self.by_key.get(key) {
            return *at;
        }
        self.add_partition(key.into(), keys.iter().map(|values| Value::at(values, row)).collect())
    }

    fn add_partition(&mut self, key: Box<[u8]>, values: Vec<Option<Value>>) -> usize {
        *self.by_key.entry(key).or_insert_with(|| {
            self.partitions.push(Partition { values, ..Partition::default() });
            self.partitions.len() - 1
        })
    }

    fn hold(&mut self, at: usize, mut columns: Columns) -> Result<()> {
        let partition = &mut self.partitions[at];
        partition.rows += rows_of(&columns);
        let small =
            partition.waiting.iter().rev().take_while(|batch| rows_of(batch) < SMALL_BATCH_ROWS).count();
        if small >= MOST_SMALL_BATCHES {
            let mut batches = partition.waiting.split_off(partition.waiting.len() - small);
            let freed: usize = batches.iter().map(size_of).sum();
            (partition.bytes, self.held) = (partition.bytes - freed, self.held - freed);
            batches.push(columns);
            columns = joined(&batches)?;
        }
        let bytes = size_of(&columns);
        (partition.bytes, self.held) = (partition.bytes + bytes, self.held + bytes);
        partition.waiting.push(columns);
        Ok(())
    }

    async fn fit_in_memory(&mut self) -> Result<()> {
        if self.memory.try_resize(self.held).is_ok() {
            return Ok(());
        }
        let mut fullest: Vec<_> = (0..self.partitions.len()).collect();
        fullest.sort_unstable_by_key(|at| std::cmp::Reverse(self.partitions[*at].bytes));
        let enough = self.memory.size() / 2;
        for at in fullest {
            self.collect_until(0).await?;
            if self.held <= enough {
                break;
            }
            self.encode(at).await?;
        }
        self.collect_until(0).await?;
        self.memory.resize(self.held);
        Ok(())
    }

    /// Sends the partition's waiting rows off as one row group.
    async fn encode(&mut self, at: usize) -> Result<()> {
        let partition = &mut self.partitions[at];
        let (batches, bytes) = (std::mem::take(&mut partition.waiting), std::mem::take(&mut partition.bytes));
        if std::mem::take(&mut partition.rows) == 0 {
            return Ok(());
        }
        partition.begun = true;
        let encoder = self.shape.encoder.clone();
        let task = SpawnedTask::spawn(async move {
            let mut group = encoder.start_group()?;
            for column in encoder.stored_columns() {
                group.write_all(
                    column,
                    &batches.iter().map(|batch| batch[column].clone()).collect::<Vec<_>>(),
                )?;
            }
            drop(batches);
            group.finish()
        });
        self.encoding.push_back((at, bytes, task));
        step_aside().await;
        self.collect_until(self.most_encoding).await
    }

    /// Appends encoded row groups to their files until `left` are under way.
    async fn collect_until(&mut self, left: usize) -> Result<()> {
        while self.encoding.len() > left
            && let Some((at, bytes, task)) = self.encoding.pop_front()
        {
            let group = task.await??;
            self.held -= bytes;
            let partition = &mut self.partitions[at];
            let mut draft = match partition.draft.take() {
                Some(draft) => draft,
                None => {
                    self.open_files += 1;
                    self.sink.start(&self.shape, partition.values.clone(), true, self.is_sorted)?
                }
            };
            draft.file.append(group).await?;
            if draft.file.size() < self.sink.file_size() && self.open_files <= MOST_OPEN_FILES {
                partition.draft = Some(draft);
            } else {
                self.open_files -= 1;
                self.closing.close(&self.sink, draft).await?;
            }
        }
        Ok(())
    }

    /// Writes out the partitions that have filled a row group. The rest can join another appender's.
    pub(super) async fn finish_begun(&mut self) -> Result<()> {
        for at in 0..self.partitions.len() {
            if self.partitions[at].begun {
                self.encode(at).await?;
            }
        }
        self.close_all().await
    }

    /// Takes the rows that `other` has left, so that a small write is one file a partition.
    pub(super) async fn absorb(&mut self, mut other: Self) -> Result<()> {
        other.memory.free();
        let mut keys: Vec<_> = std::mem::take(&mut other.by_key).into_iter().collect();
        keys.sort_unstable_by_key(|(_, theirs)| *theirs);
        for (key, theirs) in keys {
            let Partition { values, waiting, .. } = std::mem::take(&mut other.partitions[theirs]);
            let at = self.add_partition(key, values);
            waiting.into_iter().try_for_each(|columns| self.hold(at, columns))?;
            if self.partitions[at].rows >= GROUP_ROWS {
                self.encode(at).await?;
            }
        }
        self.fit_in_memory().await
    }

    pub(super) async fn finish(mut self) -> Result<()> {
        for at in 0..self.partitions.len() {
            self.encode(at).await?;
        }
        self.close_all().await
    }

    async fn close_all(&mut self) -> Result<()> {
        self.end_sort().await?;
        self.collect_until(0).await?;
        for at in 0..self.partitions.len() {
            if let Some(draft) = self.partitions[at].draft.take() {
                self.closing.close(&self.sink, draft).await?;
            }
        }
        self.open_files = 0;
        self.closing.wait_until(0).await
    }
}

/// The appenders of one thread: for the table's rows, and for its change feed if it needs one.
pub(super) struct Appenders {
    pub(super) data: Appender,
    pub(super) changes: Option<Appender>,
}

impl Appenders {
    pub(super) fn new(sink: &Arc<Sink>, siblings: usize, sorter: Option<Sorter>) -> Self {
        let changes = sink.changes.as_ref().map(|shape| Appender::new(sink, shape, siblings));
        Self { data: Appender::new(sink, &sink.data, siblings).through(sorter), changes }
    }

    pub(super) async fn finish_begun(&mut self) -> Result<()> {
        for appender in self.changes.iter_mut().chain([&mut self.data]) {
            appender.finish_begun().await?;
        }
        Ok(())
    }

    pub(super) async fn absorb(&mut self, other: Self) -> Result<()> {
        if let Some((ours, theirs)) = self.changes.as_mut().zip(other.changes) {
            ours.absorb(theirs).await?;
        }
        self.data.absorb(other.data).await
    }

    pub(super) async fn finish(self) -> Result<()> {
        if let Some(changes) = self.changes {
            changes.finish().await?;
        }
        self.data.finish().await
    }
}
