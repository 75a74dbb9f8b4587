//! A write on a cluster. Tasks write files and tell of them, and the client commits.
//!
//! Changed rows are sent to the one task that settles their file. So each file gets one mask or one replacement, and
//! a row that would change twice is noticed. Of a task that ran twice, the client takes the files of one attempt.

use std::collections::HashMap;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{AsArray, Int32Array, RecordBatch};
use arrow::datatypes::{DataType, Int32Type, Schema};
use datafusion::execution::TaskContext;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::{ExecutionPlanProperties, Partitioning};
use futures::{StreamExt, TryStreamExt, stream};
use lagoa_plan::{Node, Operator, Output, Plan};
use lagoa_store::Guard;
use lagoa_table::wire::{self, Blob};
use lagoa_table::{
    DataFile, Error, ErrorKind, Field, FileKind, Location, Metadata, NewFile, Result, TableLog, WriteMode,
    Writer, lock,
};
use serde::{Deserialize, Serialize};

use super::apply::apply;
use super::{Action, Purpose, RowStream, Settled, Sink, Target};
use crate::catalog::Format;
use crate::cluster::{Needs, Remote, Site, keys_of_partitions, share_out};
use crate::dml::{Identities, Ours};
use crate::scan::{PackedFiles, to_datafusion};

const FILES_CHECKED_AT_ONCE: usize = 16;

/// Runs `rows` against `target`, here or on the cluster. New files go to `sink`.
pub(crate) async fn write(
    sink: &Arc<Sink>,
    target: &Arc<Target>,
    rows: &RowStream,
    identities: &Identities,
) -> Result<Settled> {
    let Some(packed) = sink.packed.clone() else { return apply(sink, target, rows).await };
    let (mut input, mut shares) = (rows.plan.clone(), vec![Vec::from_iter(target.files.keys().copied())]);
    if rows.actions.iter().all(|action| *action == Action::Insert) {
        shares.clear();
    } else if input.output_partitioning().partition_count() > 1 {
        let files = target.files.iter().map(|(id, file)| (*id, file.size()));
        shares = share_out(files.collect(), sink.threads());
        input = Deal::plan(input, &shares)?;
    }
    let Target { mode, repeats_allowed, key, .. } = target.as_ref();
    let (actions, carried) = (rows.actions.clone(), rows.carried.clone());
    let packed = PackedWrite {
        sink: packed,
        actions,
        carried,
        mode: *mode,
        repeats_allowed: *repeats_allowed,
        key: key.clone(),
    };
    let writing = Writing { packed, target: target.clone(), shares, site: None };
    sink.fill(Node::over(writing, Arc::new(Schema::empty()), input), &rows.plan, identities).await
}

/// What one task has written.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Handed {
    files: Vec<(FileKind, NewFile)>,
    settled: Settled,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct PackedSink {
    format: Format,
    root: Location,
    table: Arc<Metadata>,
    namer: Blob,
    purpose: Purpose,
}

impl PackedSink {
    pub(super) fn of(log: &dyn TableLog, writer: &dyn Writer, purpose: &Purpose) -> Result<Self> {
        let (format, root, table) =
            (Format::named(log.format())?, log.root().clone(), writer.metadata().clone());
        Ok(Self { format, root, table, namer: writer.detach()?, purpose: purpose.clone() })
    }

    pub(crate) fn note(&self, needs: &mut Needs) {
        needs.sight_of(Some(self.root.clone()));
    }

    /// Does `work` with a sink of the task's own, and leaves the files for the client. It yields no row.
    pub(crate) fn run<F: Future<Output = Result<Settled>> + Send>(
        self,
        site: Site,
        work: impl FnOnce(Arc<Sink>) -> F + Send + 'static,
    ) -> Output {
        let Self { format, root, table, namer, purpose } = self;
        let done = async move {
            let storage = Guard::of_table(site.host.storage.clone(), &root);
            let namer = format.namer(site.host.clone(), root, table.clone(), &namer)?;
            let sink = Arc::new(Sink::of(namer, table, storage, site.state.task_ctx(), purpose)?);
            let settled = work(sink.clone()).await?;
            site.hand_over(Handed { files: sink.take_finished(), settled });
            sink.staged.hand_over();
            Ok(stream::empty())
        };
        Ok(stream::once(done).map_err(to_datafusion).try_flatten().boxed())
    }
}

impl Sink {
    /// On the client of a cluster.
    pub(crate) fn packed(&self) -> Option<&PackedSink> {
        self.packed.as_ref()
    }

    /// Runs `plan`, whose tasks write, and takes their files as its own. EXPLAIN knows it as `shown`.
    pub(crate) async fn fill(&self, plan: Plan, shown: &Plan, identities: &Identities) -> Result<Settled> {
        let remote = Remote::of(self.context.session_config())
            .ok_or_else(|| Error::internal("there is no cluster"))?;
        let done = remote.run(plan, shown, &self.context).await?;
        let mut settled = Settled::default();
        for account in done.accounts {
            identities.add(&account.identities);
            for Handed { files, settled: theirs } in account.handed {
                settled.add(theirs);
                for (kind, file) in files {
                    self.staged.add(file.location.clone());
                    let order = self.started.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
                    lock(&self.finished).push((order, kind, file));
                }
            }
        }
        // After a failure the files are deleted, as those of a local write are.
        done.result?;
        self.require_files().await.map(|()| settled)
    }

    /// An executor may have a folder or a bucket of the same name as the client's, and not the same.
    async fn require_files(&self) -> Result<()> {
        let files: Vec<_> =
            lock(&self.finished).iter().map(|(.., file)| (file.location.clone(), file.size)).collect();
        let require = |(location, size): (Location, u64)| async move {
            if self.storage.stat(&location).await?.is_some_and(|entry| entry.size == size) {
                return Ok(());
            }
            Err(Error::new(
                ErrorKind::Storage,
                format!("an executor wrote {location}, and the client cannot see it"),
            )
            .hint("keep the table on an object store, or in a folder that every machine mounts at that path"))
        };
        stream::iter(files).map(require).buffer_unordered(FILES_CHECKED_AT_ONCE).boxed().try_collect().await
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct PackedWrite {
    sink: PackedSink,
    actions: Vec<Action>,
    carried: Vec<usize>,
    mode: WriteMode,
    repeats_allowed: bool,
    key: Vec<Field>,
}

/// Writes its input, which is a [`RowStream`].
pub(crate) struct Writing {
    pub(crate) packed: PackedWrite,
    target: Arc<Target>,
    /// On the client, the numbers of the files that each partition settles.
    shares: Vec<Vec<i32>>,
    /// On an executor.
    site: Option<Site>,
}

impl Writing {
    pub(crate) async fn share(&self, partitions: Range<usize>, needs: &mut Needs) -> Result<Blob> {
        self.packed.sink.note(needs);
        let mut ids = self.shares.get(partitions).unwrap_or_default().concat();
        ids.sort_unstable();
        let files: Vec<DataFile> = ids.iter().map(|id| self.target.files[id].clone()).collect();
        wire::encode(&(ids, PackedFiles::of(&self.target.source, &files, needs).await?))
    }
}

impl PackedWrite {
    pub(crate) fn open(self, share: &[u8], site: &Site) -> Result<Writing> {
        let (ids, files): (Vec<i32>, PackedFiles) = wire::decode(share)?;
        let (source, files) = files.open(&site.host)?;
        let (files, key) = (ids.into_iter().zip(files).collect(), self.key.clone());
        let target =
            Arc::new(Target { source, files, mode: self.mode, repeats_allowed: self.repeats_allowed, key });
        Ok(Writing { packed: self, target, shares: Vec::new(), site: Some(site.clone()) })
    }
}

impl fmt::Display for Writing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("WriteFiles")
    }
}

impl Operator for Writing {
    fn execute(self: Arc<Self>, inputs: &[Plan], partition: usize, _: Arc<TaskContext>) -> Output {
        let site = self
            .site
            .clone()
            .ok_or_else(|| to_datafusion(Error::internal("a task's write ran on the client")))?;
        let PackedWrite { sink, actions, carried, .. } = self.packed.clone();
        let columns: Vec<_> = (0..super::ADDRESS_COLUMNS + carried.len()).collect();
        let schema = Arc::new(inputs[0].schema().project(&columns)?);
        let plan = Node::leaf(OnePartition { input: inputs[0].clone(), partition, columns }, schema, 1);
        sink.run(site, |sink| async move {
            apply(&sink, &self.target, &RowStream { plan, actions, carried }).await
        })
    }
}

struct OnePartition {
    input: Plan,
    partition: usize,
    columns: Vec<usize>,
}

impl fmt::Display for OnePartition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Partition {}", self.partition)
    }
}

impl Operator for OnePartition {
    fn execute(self: Arc<Self>, _: &[Plan], _: usize, context: Arc<TaskContext>) -> Output {
        let batches = self.input.execute(self.partition, context)?;
        Ok(batches.map(move |batch| Ok(batch?.project(&self.columns)?)).boxed())
    }
}

/// Drops the rows that have no action, and gives the others a last column that hashes to their task.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Deal {
    of_files: HashMap<i32, i32>,
    /// For new rows. They must go the same way on every attempt, so they go by their partition.
    of_partitions: Vec<i32>,
}

impl Deal {
    fn plan(input: Plan, shares: &[Vec<i32>]) -> Result<Plan> {
        let (keys, width) = (keys_of_partitions(shares.len())?, input.schema().fields().len());
        let of_files = shares
            .iter()
            .zip(&keys)
            .flat_map(|(files, key)| files.iter().map(|file| (*file, *key)))
            .collect();
        let dealt = Node::over(Self { of_files, of_partitions: keys }, Self::schema(&input.schema()), input);
        let by = Partitioning::Hash(vec![Arc::new(Column::new("task", width))], shares.len());
        Ok(Arc::new(RepartitionExec::try_new(dealt, by).ours()?))
    }

    fn schema(rows: &Schema) -> Arc<Schema> {
        let task = Arc::new(arrow::datatypes::Field::new("task", DataType::Int32, true));
        let columns = rows.fields().iter().map(|field| Arc::new(field.as_ref().clone().with_nullable(true)));
        Arc::new(Schema::new(columns.chain([task]).collect::<Vec<_>>()))
    }
}

impl fmt::Display for Deal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("DealByFile")
    }
}

impl Operator for Deal {
    fn execute(self: Arc<Self>, inputs: &[Plan], partition: usize, context: Arc<TaskContext>) -> Output {
        let (schema, own) =
            (Self::schema(&inputs[0].schema()), self.of_partitions[partition % self.of_partitions.len()]);
        let deal = move |batch: RecordBatch| {
            let batch =
                arrow::compute::filter_record_batch(&batch, &arrow::compute::is_not_null(batch.column(0))?)?;
            let mut last = (None, own);
            let keys = batch.column(1).as_primitive::<Int32Type>().iter().map(|file| {
                if file != last.0 {
                    last = (file, file.and_then(|file| self.of_files.get(&file).copied()).unwrap_or(own));
                }
                last.1
            });
            let keys = Arc::new(Int32Array::from_iter_values(keys)) as _;
            Ok(RecordBatch::try_new(schema.clone(), [batch.columns(), &[keys]].concat())?)
        };
        Ok(inputs[0].execute(partition, context)?.map(move |batch| deal(batch?)).boxed())
    }
}
