//! One write to a Delta table: where its files go, and one attempt at its commit.
//!
//! The commit is the creation of the next version's file, which only one writer can win.

mod adopt;
mod compose;
mod convert;
mod info;
mod places;

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use async_trait::async_trait;
use lagoa_table::wire::{self, Blob};
use lagoa_table::{
    Attempt, Change, Error, ErrorKind, FileKind, Location, Metadata, Namer, Result, Snapshot, Value, Version,
    Writer,
};
use tokio::sync::OnceCell;

pub use self::places::namer;
use self::places::{Places, spell_partition};
use crate::actions::Pairs;
use crate::commit::find_info;
use crate::definition::{Definition, Evolution, property};
use crate::listing::commit_file;
use crate::log::Log;
use crate::state::State;
use crate::vector::VectorFile;
use crate::{checkpoint, cleanup};

/// A commit of this many files is checkpointed at once: columns are read many times faster than JSON.
const FILES_WORTH_A_CHECKPOINT: usize = 5000;

pub(crate) struct DeltaWriter {
    log: Arc<Log>,
    /// The table as the commit leaves it.
    definition: Arc<Definition>,
    /// Whether the write asks for other metadata than its base has.
    redefines: bool,
    replace: bool,
    /// Whether it asks for other clustering columns.
    reclusters: bool,
    /// The folder of the table whose files a clone adopts.
    origin: Option<Location>,
    /// Written by the first attempt, and named by every one.
    vectors: OnceCell<VectorFile>,
    /// The version whose put may have landed unseen, or -1.
    doubted: AtomicI64,
}

impl DeltaWriter {
    pub fn begin(
        log: Arc<Log>,
        base: Option<&State>,
        wanted: Option<Metadata>,
        replace: bool,
    ) -> Result<Self> {
        if let Some(refusal) = base.and_then(|base| base.definition.can.no_writes.clone()) {
            return Err(refusal);
        }
        let redefines = wanted.is_some();
        let definition = match (base, wanted) {
            (_, Some(wanted)) => {
                let base = base.map(|base| base.definition.as_ref());
                let evolution = Evolution { host: &log.host, root: &log.root, base, replace, adopts: false };
                Arc::new(evolution.settle(wanted)?)
            }
            (Some(base), None) => base.definition.clone(),
            (None, None) => return Err(Error::internal("a new table was given no metadata")),
        };
        Ok(Self::new(log, base, definition, redefines, replace))
    }

    fn new(
        log: Arc<Log>,
        base: Option<&State>,
        definition: Arc<Definition>,
        redefines: bool,
        replace: bool,
    ) -> Self {
        Self {
            reclusters: definition.clustering()
                != base.map(|base| base.definition.clustering()).unwrap_or_default(),
            log,
            definition,
            redefines,
            replace,
            origin: None,
            vectors: OnceCell::new(),
            doubted: AtomicI64::new(-1),
        }
    }

    fn places(&self) -> Places {
        let settings = self.definition.settings();
        let length = || settings.number(&property::PREFIX_LENGTH).unwrap_or(2).max(1) as usize;
        Places {
            ids: self.log.host.ids.clone(),
            root: self.log.root.clone(),
            table: self.definition.model.clone(),
            random_prefix: settings.flag(&property::RANDOM_PREFIXES).then(length),
        }
    }

    fn partition_values(&self, partition: &[Option<Value>]) -> Result<Pairs> {
        let spelled = spell_partition(&self.definition.model, partition)?;
        Ok(spelled.into_iter().map(|(name, text)| (name.into(), text)).collect())
    }

    /// Whether the slot after `head` is still the table's next version, as far as can be told before the put.
    async fn slot_is_sound(&self, head: Option<&State>) -> Result<bool> {
        match head {
            Some(head) => head.anchor.stands(&self.log.host).await,
            // A table whose log was cleaned has no version 0 either.
            None => Ok(self.log.list(0).await?.latest.is_none()),
        }
    }

    async fn put(
        &self,
        head: Option<&State>,
        version: i64,
        content: Vec<u8>,
        change: &Change,
    ) -> Result<Attempt> {
        let (host, file) = (&self.log.host, commit_file(&self.log.folder, version));
        // A store that retries a put by itself may have lost the race to its own first try.
        if !host.storage.create(&file, content.into()).await? && !self.holds(&file, change).await? {
            return Ok(Attempt::Lost);
        }
        match head {
            Some(head) if !head.anchor.stands(host).await? => {
                self.settle_after_cleanup(version, &file, change).await
            }
            _ => Ok(Attempt::Committed(Some(Version(version)))),
        }
    }

    /// Whether the commit `file` is that of `change`.
    async fn holds(&self, file: &Location, change: &Change) -> Result<bool> {
        let info = find_info(&self.log.host.storage.read(file).await?).ok().flatten().unwrap_or_default();
        Ok(info["txnId"] == change.id.to_string())
    }

    /// Our head is gone, so the slot that we won may be one that cleanup freed, or that of a dropped table.
    async fn settle_after_cleanup(&self, version: i64, file: &Location, change: &Change) -> Result<Attempt> {
        let listing = self.log.list(0).await?;
        let put_at = listing.commits.get(&version).map(|ours| ours.modified);
        let is_certain = self.doubted.load(Ordering::Relaxed) != version;
        // Cleanup starts at version 0 and leaves a checkpoint. Any other log is a new table's, or none at all.
        let was_dropped = listing.has_start() || listing.checkpoints.is_empty();
        let is_stray = was_dropped && listing.latest == Some(version) && self.holds(file, change).await?;
        // A checkpoint of this version or a later one that is older than our file cannot hold our change.
        let later = listing.checkpoints.iter().filter(|files| files.version >= version);
        let was_freed = later.flat_map(|files| &files.parts).any(|part| Some(part.modified) < put_at);
        if is_stray || (is_certain && was_freed) {
            self.log.host.storage.delete(file).await?;
            if is_certain {
                return Ok(Attempt::Lost);
            }
        }
        Err(Error::new(
            ErrorKind::Storage,
            format!("the log was cleaned or removed while {file} was being written"),
        ))
    }

    async fn keep_up(&self, version: i64, change: &Change) -> Result<()> {
        let interval =
            self.definition.settings().number(&property::CHECKPOINT_INTERVAL).filter(|every| *every > 0);
        let is_due = version > 0 && version % interval.unwrap_or(10) == 0;
        if !is_due
            && change.added.len() + change.adopted.len() + change.removed.len() + change.masks.len()
                < FILES_WORTH_A_CHECKPOINT
        {
            return Ok(());
        }
        let mut state = self.log.head().await?;
        if state.version != version {
            state = self.log.at_version(version).await?;
        }
        checkpoint::write(&self.log, &state).await?;
        cleanup::clean(&self.log, &state).await
    }
}

impl Namer for DeltaWriter {
    fn new_file(&self, kind: FileKind, partition: &[Option<Value>]) -> Result<Location> {
        self.places().new_file(kind, partition)
    }
}

#[async_trait]
impl Writer for DeltaWriter {
    fn metadata(&self) -> &Arc<Metadata> {
        &self.definition.model
    }

    fn detach(&self) -> Result<Blob> {
        wire::encode(&self.places().random_prefix)
    }

    async fn attempt(&self, head: Option<&Snapshot>, change: &Change) -> Result<Attempt> {
        let head = head.map(Snapshot::state::<State>).transpose()?;
        let head = head.as_deref();
        let version = head.map_or(0, |head| head.version + 1);
        let content = async {
            // In doubt, only the slot's content can tell, so the put is made whatever became of the head.
            if self.doubted.load(Ordering::Relaxed) != version && !self.slot_is_sound(head).await? {
                return Ok(None);
            }
            self.compose(head, version, change).await.map(Some)
        };
        let file = commit_file(&self.log.folder, version);
        let (content, ()) = futures::join!(content, self.log.host.storage.prepare_create(&file));
        let Some(content) = content? else { return Ok(Attempt::Lost) };
        let attempt = self.put(head, version, content, change).await.unwrap_or_else(Attempt::Unknown);
        match attempt {
            // The next commit that is due makes up for upkeep that failed.
            Attempt::Committed(_) => drop(self.keep_up(version, change).await),
            Attempt::Unknown(_) => self.doubted.store(version, Ordering::Relaxed),
            Attempt::Lost => {}
        }
        Ok(attempt)
    }

    async fn abort(&self) {
        if let Some(vectors) = self.vectors.get() {
            // A file that stays is only an orphan.
            let _ = self.log.host.storage.delete(&vectors.location).await;
        }
    }
}
