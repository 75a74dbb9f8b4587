//! Turns a stream of changed rows into new files and masks.
//!
//! Every write statement is lowered to one [`RowStream`]. It is consumed in two steps:
//!
//! 1. `route` reads it on every core. New rows go straight to new files, and
//!    the positions of changed rows to bitmaps. Updates that need their old
//!    file are sorted by file and position, on disk if memory is short.
//! 2. `apply` walks the changed files a row group at a time, and `revise`
//!    either fetches the rest of the updated rows or rewrites the group.
//!
//! On a cluster, `remote` gives each task some of the files, and the task takes both steps for those.

mod append;
mod apply;
mod remote;
mod revise;
mod route;
mod sort;
mod staged;

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use datafusion::common::ScalarValue;
use datafusion::common::runtime::SpawnedTask;
use datafusion::execution::TaskContext;
use datafusion::physical_expr::expressions::{Column, lit};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::projection::ProjectionExec;
use futures::TryStreamExt;
use lagoa_parquet::{Encoder, FileWriter};
use lagoa_table::{
    Change, DataFile, Field, FileKind, Metadata, Namer, NewFile, Result, Stamp, Storage, TableLog, Type,
    Value, WriteMode, Writer, lock,
};
use serde::{Deserialize, Serialize};

pub(crate) use apply::Settled;
pub(crate) use remote::{Deal, Handed, PackedSink, PackedWrite, Writing, write};

use self::staged::Staged;
use crate::cluster::is_remote;
use crate::progress::Progress;
use crate::scan::Source;
use crate::streams::Batches;

/// What becomes of a row of a [`RowStream`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum Action {
    Insert,
    Delete,
    /// Whether each of the table's columns is assigned. The others keep their old values.
    Update(Vec<bool>),
}

/// Rows of `action`, `file`, `position` and then new values.
///
/// `action` indexes `actions`, and a row without one is ignored. `file`
/// indexes the target's files. Only the columns that some action assigns are
/// carried, so a DELETE is three numbers a row.
pub(crate) struct RowStream {
    pub(crate) plan: Arc<dyn ExecutionPlan>,
    pub(crate) actions: Vec<Action>,
    /// The table's column for each of the new values.
    pub(crate) carried: Vec<usize>,
}

impl RowStream {
    /// The stream with the columns that rows carry after the table's own. They are NULL for the commit to
    /// fill, but for those by which an updated row keeps its identity.
    fn with_lineage(&self, table: &Metadata) -> datafusion::error::Result<Self> {
        let (schema, hidden, columns) = (self.plan.schema(), table.carried(), table.schema.fields.len());
        let own = schema
            .fields()
            .iter()
            .enumerate()
            .map(|(at, f)| (Arc::new(Column::new(f.name(), at)) as _, f.name().clone()));
        let null = |Stamp { field, .. }: &Stamp| {
            Ok((lit(ScalarValue::try_from(field.to_arrow_column().data_type())?), field.name.clone()))
        };
        let nulls = hidden.iter().map(null).collect::<datafusion::error::Result<Vec<_>>>()?;
        let reset: Vec<_> = hidden.iter().map(|stamp| !stamp.outlives_update).collect();
        let action = |action: &Action| match action {
            Action::Update(assigned) => Action::Update([assigned.as_slice(), &reset].concat()),
            other => other.clone(),
        };
        Ok(Self {
            plan: Arc::new(ProjectionExec::try_new(own.chain(nulls), self.plan.clone())?),
            actions: self.actions.iter().map(action).collect(),
            carried: self.carried.iter().copied().chain(columns..columns + hidden.len()).collect(),
        })
    }
}

/// How many columns of a [`RowStream`] come before the new values.
const ADDRESS_COLUMNS: usize = 3;

/// The existing rows that a write may change.
pub(crate) struct Target {
    pub(crate) source: Arc<Source>,
    /// By the number that a row's `file` shows. A task of a cluster has only some.
    pub(crate) files: BTreeMap<i32, DataFile>,
    pub(crate) mode: WriteMode,
    /// Whether one row may be deleted many times. Otherwise a second change of a row is an error.
    pub(crate) repeats_allowed: bool,
    /// The columns that show a row in that error.
    pub(crate) key: Vec<Field>,
}

/// Files of one kind: their columns, and how they are encoded.
struct Shape {
    kind: FileKind,
    metadata: Arc<Metadata>,
    encoder: Arc<Encoder>,
}

impl Shape {
    fn new(kind: FileKind, metadata: Arc<Metadata>) -> Result<Arc<Self>> {
        Ok(Arc::new(Self { kind, encoder: Arc::new(Encoder::new(&metadata)?), metadata }))
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Purpose {
    Insert,
    Change {
        change_files: bool,
    },
    /// Rows go to new files unchanged. Each file is marked with `order`, and closed at `file_size` bytes.
    Move {
        order: Option<String>,
        file_size: u64,
    },
}

/// Where one statement's new files go. It remembers them, to commit or to delete.
pub(crate) struct Sink {
    namer: Arc<dyn Namer>,
    table: Arc<Metadata>,
    /// On a client, what its executors make their own sinks of.
    packed: Option<PackedSink>,
    storage: Arc<dyn Storage>,
    context: Arc<TaskContext>,
    data: Arc<Shape>,
    /// For tables whose change feed needs every changed row listed.
    changes: Option<Arc<Shape>>,
    purpose: Purpose,
    started: AtomicUsize,
    finished: Mutex<Vec<(usize, FileKind, NewFile)>>,
    staged: Staged,
    progress: Progress,
}

/// A file being written.
struct Draft {
    /// Files are committed in the order in which they were started, whichever is synced first.
    order: usize,
    kind: FileKind,
    file: FileWriter,
    is_sorted: bool,
}

impl Sink {
    pub(crate) fn new(
        log: &dyn TableLog,
        writer: Arc<dyn Writer>,
        context: Arc<TaskContext>,
        purpose: Purpose,
    ) -> Result<Arc<Self>> {
        let packed =
            is_remote(context.session_config()).then(|| PackedSink::of(log, writer.as_ref(), &purpose));
        let (packed, table) = (packed.transpose()?, writer.metadata().clone());
        Ok(Arc::new(Self {
            packed,
            ..Self::of(writer, table, log.host().storage.clone(), context, purpose)?
        }))
    }

    fn of(
        namer: Arc<dyn Namer>,
        table: Arc<Metadata>,
        storage: Arc<dyn Storage>,
        context: Arc<TaskContext>,
        purpose: Purpose,
    ) -> Result<Self> {
        let progress = Progress::of(context.session_config());
        progress.unless_cancelled()?;
        let data = match purpose {
            Purpose::Insert => table.clone(),
            Purpose::Change { .. } | Purpose::Move { .. } => table.with_lineage(),
        };
        let changes = matches!(purpose, Purpose::Change { change_files: true }).then(|| {
            let mut metadata = table.as_ref().clone();
            metadata.schema.fields.push(Field::new(metadata.last_field_id + 1, "_change_type", Type::String));
            Shape::new(FileKind::Changes, Arc::new(metadata))
        });
        Ok(Self {
            data: Shape::new(FileKind::Data, data)?,
            changes: changes.transpose()?,
            purpose,
            started: AtomicUsize::new(0),
            finished: Mutex::default(),
            staged: Staged::new(storage.clone(), &progress),
            progress,
            namer,
            table,
            packed: None,
            storage,
            context,
        })
    }

    fn threads(&self) -> usize {
        self.context.session_config().target_partitions()
    }

    /// Whether the rows come in an order that the files must have.
    fn keeps_order(&self) -> bool {
        matches!(self.purpose, Purpose::Move { order: Some(_), .. })
    }

    fn file_size(&self) -> u64 {
        match self.purpose {
            Purpose::Move { file_size, .. } => file_size,
            Purpose::Insert | Purpose::Change { .. } => self.data.metadata.layout.target_file_size,
        }
    }

    /// Appends `rows`, which have all the columns that data files get, in their order.
    pub(crate) async fn append(self: &Arc<Self>, mut rows: Batches, siblings: usize) -> Result<()> {
        let (sorter, sorting) = sort::start(self)?.unzip();
        let mut appender = append::Appender::new(self, &self.data, siblings).through(sorter);
        let work = async move {
            while let Some(batch) = rows.try_next().await? {
                appender.push(batch.columns().to_vec()).await?;
                // Rows that are always ready would keep a cancelled write going for a hundred batches.
                tokio::task::yield_now().await;
            }
            appender.finish().await
        };
        sort::Sorting::beside(sorting, work).await
    }

    fn start(
        &self,
        shape: &Shape,
        partition: Vec<Option<Value>>,
        page_indexes: bool,
        is_sorted: bool,
    ) -> Result<Draft> {
        let location = self.namer.new_file(shape.kind, &partition)?;
        self.staged.add(location.clone());
        let mut file =
            FileWriter::new(shape.encoder.clone(), self.storage.clone(), location, partition, page_indexes)?;
        if let Purpose::Move { order: Some(order), .. } = &self.purpose {
            file.mark_order(order.clone());
        }
        Ok(Draft { order: self.started.fetch_add(1, Ordering::Relaxed), kind: shape.kind, file, is_sorted })
    }

    /// The partitions that have a finished file.
    pub(crate) fn partitions(&self) -> HashSet<Vec<Option<Value>>> {
        lock(&self.finished).iter().map(|(.., file)| file.partition.clone()).collect()
    }

    fn take_finished(&self) -> Vec<(FileKind, NewFile)> {
        let mut files = std::mem::take(&mut *lock(&self.finished));
        files.sort_unstable_by_key(|(order, ..)| *order);
        files.into_iter().map(|(_, kind, file)| (kind, file)).collect()
    }

    /// Moves the finished files into `change` if `outcome` is good, and otherwise deletes them.
    pub(crate) async fn settle<T>(&self, outcome: Result<T>, change: &mut Change) -> Result<T> {
        for (kind, file) in self.take_finished() {
            match kind {
                // A file that stays is only an orphan.
                _ if outcome.is_err() => drop(self.storage.delete(&file.location).await),
                FileKind::Data => change.added.push(file),
                FileKind::Changes => change.change_files.push(file),
            }
        }
        if outcome.is_ok() {
            self.staged.hand_over();
        }
        outcome
    }
}

/// Files that are being synced while the next ones are encoded.
#[derive(Default)]
struct Closing(VecDeque<SpawnedTask<Result<()>>>);

impl Closing {
    const AT_ONCE: usize = 16;

    async fn close(&mut self, sink: &Arc<Sink>, draft: Draft) -> Result<()> {
        let sink = sink.clone();
        self.0.push_back(SpawnedTask::spawn(async move {
            let file = NewFile { is_sorted: draft.is_sorted, ..draft.file.finish().await? };
            lock(&sink.finished).push((draft.order, draft.kind, file));
            Ok(())
        }));
        self.wait_until(Self::AT_ONCE).await
    }

    async fn wait_until(&mut self, left: usize) -> Result<()> {
        while self.0.len() > left
            && let Some(task) = self.0.pop_front()
        {
            task.await??;
        }
        Ok(())
    }
}
