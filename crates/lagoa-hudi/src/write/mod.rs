//! Commits a change.
//!
//! The statement has staged its new and updated rows as plain Parquet files. An attempt takes the table's
//! lock, sends those rows to their file groups (`plan`, `route`), writes base and log files under a new
//! instant (`output`), and completes it (`transaction`). Keys are looked up under the lock, so two upserts
//! of one key never both insert it.

mod append;
mod arrivals;
mod define;
mod edits;
mod lock;
mod output;
mod plan;
mod prepare;
mod rewrite;
mod route;
mod transaction;
pub(crate) mod upkeep;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use lagoa_parquet::Encoder;
use lagoa_table::wire::Blob;
use lagoa_table::{
    Attempt, Change, Counts, Error, FileKind, Host, Location, Metadata, Namer, OperationKind, Result,
    Snapshot, Value, Writer, cores, lock, moved,
};

use self::lock::Lock;
use self::output::{Output, Outputs};
use self::plan::{Job, Plan, Planner};
use self::transaction::{Landing, STAGING, Transaction};
use crate::definition::{Definition, OWN, Own};
use crate::history::{ACCOUNT, Account};
use crate::properties::{self, Properties};
use crate::slices::PARTITION_MARKER;
use crate::table::{PROPERTIES, Table, unless_missing};
use crate::timeline::commit::{CommitMetadata, WriteStat};
use crate::timeline::instant::{self, REPLACE_COMMIT};
use crate::view::View;
use crate::{READS_AT_ONCE, partition};

/// Tells one creation of a table from another.
pub(crate) const TABLE_ID: &str = "lagoa.table.id";

pub(crate) struct HudiWriter {
    table: Arc<Table>,
    definition: Arc<Definition>,
    /// The `hoodie.properties` of a table that this write creates.
    creates: Option<Properties>,
    /// The version that this write restores.
    restores: Option<Arc<View>>,
    counts: Mutex<Option<Counts>>,
    /// A commit that is staged, and of which we do not know yet whether it has landed.
    in_doubt: Mutex<Option<(Arc<Transaction>, Arc<Landing>)>>,
}

impl HudiWriter {
    fn new(table: &Arc<Table>, definition: Arc<Definition>) -> Self {
        let (creates, restores, counts, in_doubt) = Default::default();
        Self { table: table.clone(), definition, creates, restores, counts, in_doubt }
    }

    pub fn begin(
        table: &Arc<Table>,
        base: Option<&View>,
        wanted: Option<Metadata>,
        replace: bool,
    ) -> Result<Self> {
        let root = &table.root;
        base.and_then(|base| base.definition.no_writes(root)).map_or(Ok(()), Err)?;
        let definition = match (base, wanted) {
            (Some(base), None) => base.definition.clone(),
            (Some(base), Some(wanted)) if replace => {
                Arc::new(define::replace(&base.definition, wanted, root)?)
            }
            (Some(base), Some(wanted)) => Arc::new(define::alter(&base.definition, wanted, root)?),
            (None, wanted) => {
                let (definition, mut properties) = define::create(wanted.unwrap_or_default(), root)?;
                properties.insert(TABLE_ID.into(), table.host.ids.next().to_string());
                return Ok(Self { creates: Some(properties), ..Self::new(table, Arc::new(definition)) });
            }
        };
        Ok(Self::new(table, definition))
    }

    /// Hudi has no way to make an old file current again, so the rows that differ are written anew.
    pub fn restoring(head: &View, old: Arc<View>) -> Result<Self> {
        [head, &old]
            .iter()
            .find_map(|view| view.definition.no_writes(&head.table.root))
            .map_or(Ok(()), Err)?;
        Ok(Self { restores: Some(old.clone()), ..Self::new(&head.table, old.definition.clone()) })
    }

    async fn attempt_under(&self, held: &Lock, base: Option<Arc<View>>, change: &Change) -> Result<Attempt> {
        let in_doubt = lock(&self.in_doubt).clone();
        if let Some((transaction, landing)) = in_doubt {
            return Ok(self.land(&transaction, &landing).await);
        }
        let mut own = self.definition.own.clone();
        let Some(base) = base else {
            own.marks = moved(Default::default(), &change.marks);
            return self.create(held, change, own).await;
        };
        let head = self.table.head().await?;
        // A plain append depends on no commit, so it need not queue for the lock again.
        let is_blind = change.operation.kind == OperationKind::Append
            && change.reads.is_none()
            && change.marks.is_empty();
        let (known, now) = (base.committed(), head.committed());
        let is_current = known.known.keys().all(|time| now.has(time))
            && (is_blind || now.known.keys().all(|time| known.has(time)));
        if !is_current || !head.definition.is_same(&base.definition) {
            return Ok(Attempt::Lost);
        }
        own.marks = moved(head.definition.own.marks.clone(), &change.marks);
        let claims = prepare::prepare(&head, own != Own::default()).await?;
        let plan = self.planner(Some(&head), change, &claims).plan().await?;
        let redefines = own != head.definition.own || self.definition.avro != head.definition.avro;
        let is_dml = matches!(
            change.operation.kind,
            OperationKind::Append | OperationKind::Update | OperationKind::Merge
        );
        if is_dml && plan.jobs.is_empty() && !redefines {
            *lock(&self.counts) = Some(plan.counts);
            return Ok(Attempt::Committed(head.version()));
        }
        let attempt = self.commit(held, Some(&head), change, plan, own).await?;
        if matches!(attempt, Attempt::Committed(_))
            && head.commits().len() >= self.definition.options.active_commits.1
        {
            // The next writer tries again.
            let _ = upkeep::archive(&self.table).await;
        }
        Ok(attempt)
    }

    fn planner<'a>(
        &'a self,
        head: Option<&'a Arc<View>>,
        change: &'a Change,
        claims: &'a prepare::Claims,
    ) -> Planner<'a> {
        Planner {
            head,
            definition: &self.definition,
            change,
            restored: self.restores.as_ref(),
            claims,
            table: &self.table,
        }
    }

    /// A table is there once its `hoodie.properties` is, so that file comes after its first commit.
    fn creation(&self, own: &Own) -> Option<Landing> {
        let mut properties = self.creates.clone()?;
        properties.insert(OWN.into(), own.print());
        Some(Landing {
            file: self.table.root.join(PROPERTIES),
            content: properties::print(&properties).into(),
        })
    }

    async fn create(&self, held: &Lock, change: &Change, own: Own) -> Result<Attempt> {
        let (storage, config) = (&self.table.host.storage, &self.definition.config);
        let Landing { file, content } =
            self.creation(&own).ok_or_else(|| Error::internal("a write has no table to go to"))?;
        let is_there = unless_missing(storage.read(&file).await)? == Some(content.clone());
        if !is_there && !prepare::clear(&self.table, config).await? {
            return Ok(Attempt::Lost);
        }
        storage.create_folder(&self.table.root.join(&config.archive)).await?;
        if !change.added.is_empty() {
            let plan = self.planner(None, change, &Default::default()).plan().await?;
            return self.commit(held, None, change, plan, own).await;
        }
        let created = async {
            Ok(storage.create(&file, content.clone()).await? || storage.read(&file).await? == content)
        };
        Ok(created.await.map_or_else(Attempt::Unknown, |is_ours| {
            if is_ours { Attempt::Committed(None) } else { Attempt::Lost }
        }))
    }

    async fn commit(
        &self,
        held: &Lock,
        head: Option<&Arc<View>>,
        change: &Change,
        plan: Plan,
        own: Own,
    ) -> Result<Attempt> {
        let (host, config) = (&self.table.host, &self.definition.config);
        let Plan { action, operation_type, jobs, replaced, counts, keys } = plan;
        let account = Account::new(change, counts, host.user.clone());
        let extra = [
            ("schema", self.definition.avro.to_string()),
            (OWN, own.print()),
            (ACCOUNT, serde_json::json!(account).to_string()),
        ];
        let mut metadata = CommitMetadata {
            partition_to_write_stats: by_partition(jobs.iter().map(Job::stat)),
            compacted: Some(operation_type == "COMPACT"),
            extra_metadata: extra.into_iter().map(|(key, value)| (key.to_owned(), Some(value))).collect(),
            operation_type: operation_type.into(),
            partition_to_replace_file_ids: None,
        };
        let time = instant::next(host.clock.now(), head.and_then(|head| head.timeline.latest()), config)?;
        let (inflight, seen) = (
            metadata.encode(config.has_completion_times())?,
            head.map_or(&[][..], |head| &head.timeline.instants),
        );
        let transaction = Arc::new(Transaction::new(
            self.table.clone(),
            config.clone(),
            (time.clone(), action),
            inflight,
            seen,
        ));
        let outputs = Outputs {
            transaction: transaction.clone(),
            head: head.cloned(),
            definition: self.definition.clone(),
            encoder: Arc::new(Encoder::new(&self.definition.stored)?),
            cores_each: cores().div_ceil(jobs.len().max(1)),
            turns: tokio::sync::Semaphore::new(cores()),
            keys,
        };
        let staged = async {
            held.beat_for(&time).await?;
            if !transaction.announce().await? {
                return Ok(None);
            }
            metadata.partition_to_write_stats =
                by_partition(write(Arc::new(outputs), jobs).await?.into_iter());
            metadata.partition_to_replace_file_ids = (action == REPLACE_COMMIT).then_some(replaced);
            let name = instant::completed_name(&time, action, host.clock.now(), config)?;
            let mut landing = Landing {
                file: transaction.on_timeline(&name),
                content: metadata.encode(config.has_completion_times())?,
            };
            if let Some(creation) = self.creation(&own) {
                let commit = std::mem::replace(&mut landing, creation);
                host.storage.create(&transaction.note(commit.file), commit.content).await?;
            }
            transaction.stage(&landing).await.map(|()| Some(Arc::new(landing)))
        };
        let landing = match staged.await {
            Ok(Some(landing)) => landing,
            Ok(None) => return Ok(Attempt::Lost),
            Err(error) => {
                transaction.give_up().await;
                return Err(error);
            }
        };
        *lock(&self.counts) = Some(counts);
        *lock(&self.in_doubt) = Some((transaction.clone(), landing.clone()));
        Ok(self.land(&transaction, &landing).await)
    }

    async fn land(&self, transaction: &Transaction, landing: &Landing) -> Attempt {
        let outcome = transaction.land(landing).await.inspect(|_| *lock(&self.in_doubt) = None);
        match outcome {
            Ok(true) => Attempt::Committed(Some(instant::version(&transaction.time))),
            Ok(false) => Attempt::Lost,
            Err(error) => Attempt::Unknown(error),
        }
    }
}

fn by_partition(stats: impl Iterator<Item = WriteStat>) -> BTreeMap<String, Vec<WriteStat>> {
    let mut partitions = BTreeMap::<_, Vec<_>>::new();
    stats.for_each(|stat| {
        partitions.entry(stat.partition_path.clone().unwrap_or_default()).or_default().push(stat)
    });
    partitions
}

/// No job is still writing when this returns.
async fn write(all: Arc<Outputs>, jobs: Vec<Job>) -> Result<Vec<WriteStat>> {
    let (transaction, is_new_table) = (&all.transaction, all.head.is_none());
    let new: BTreeSet<_> =
        jobs.iter().filter(|job| job.old.is_none()).map(|job| job.partition.clone()).collect();
    let mark = |partition: Arc<str>| async move {
        let (storage, file) =
            (&transaction.table.host.storage, transaction.table.root.join(&partition).join(PARTITION_MARKER));
        let depth = partition.split('/').filter(|name| !name.is_empty()).count();
        if storage.stat(&file).await?.is_none() {
            // A table that fails to be made leaves its folder empty.
            let file = if is_new_table { transaction.note(file) } else { file };
            storage
                .create(&file, format!("commitTime={}\npartitionDepth={depth}\n", transaction.time).into())
                .await?;
        }
        Result::<_>::Ok(())
    };
    stream::iter(new).map(mark).buffer_unordered(READS_AT_ONCE).boxed().try_collect::<()>().await?;
    let outputs: Vec<_> = jobs
        .into_iter()
        .enumerate()
        .map(|(number, job)| Arc::new(Output { all: all.clone(), job, number }))
        .collect();
    let outcomes: Vec<_> =
        stream::iter(outputs).map(Output::write).buffered(cores() + 1).boxed().collect().await;
    outcomes.into_iter().collect()
}

/// New rows wait in one folder for the commit, which sends them to their file groups.
struct Staging(Host, Location);

pub fn namer(host: Host, root: Location) -> Arc<dyn Namer> {
    Arc::new(Staging(host, root))
}

impl Namer for Staging {
    fn new_file(&self, _: FileKind, _: &[Option<Value>]) -> Result<Location> {
        Ok(self.1.join(&format!("{STAGING}/{}.parquet", self.0.ids.next())))
    }
}

impl Namer for HudiWriter {
    fn new_file(&self, kind: FileKind, partition: &[Option<Value>]) -> Result<Location> {
        // The commit would refuse it too, but only after all the rows are written.
        partition::folder(&self.definition.config, &self.definition.partition_columns(), partition)?;
        Staging(self.table.host.clone(), self.table.root.clone()).new_file(kind, partition)
    }
}

#[async_trait]
impl Writer for HudiWriter {
    fn metadata(&self) -> &Arc<Metadata> {
        &self.definition.metadata
    }

    fn detach(&self) -> Result<Blob> {
        Ok(Blob::new())
    }

    async fn attempt(&self, head: Option<&Snapshot>, change: &Change) -> Result<Attempt> {
        let base = head.map(Snapshot::state).transpose()?;
        let held = Lock::take(&self.table).await?;
        let attempt = Box::pin(self.attempt_under(&held, base, change)).await;
        held.release().await;
        for file in change.added.iter().filter(|_| matches!(attempt, Ok(Attempt::Committed(_)))) {
            // VACUUM deletes one that stays.
            let _ = self.table.host.storage.delete(&file.location).await;
        }
        attempt
    }

    fn counts(&self) -> Option<Counts> {
        *lock(&self.counts)
    }

    /// An attempt that fails clears up after itself.
    async fn abort(&self) {}
}
