//! One write: stages the files of the table's next metadata, and swaps the pointer.
//!
//! Each attempt builds on its own head from the start, so nothing of a lost
//! attempt leaks into the next. An attempt in doubt is put again unchanged.

mod columns;
mod convert;
mod define;
mod entries;
mod manifests;
mod partitioning;
mod places;
mod restore;
mod share;
mod snapshot;
pub(crate) mod summary;
mod vectors;

use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, stream};
use lagoa_table::wire::{self, Blob};
use lagoa_table::{
    At, Attempt, Change, Error, ErrorKind, FileKind, Host, Location, Metadata, Namer, Result, Snapshot,
    Value, Version, Writer,
};
use uuid::Uuid;

pub(crate) use self::define::apply as define;
use self::places::Places;
pub use self::places::namer;
pub(crate) use self::share::forget_source;
use crate::history::version_of;
use crate::paths::Paths;
use crate::pointer::{Pointer, Swap};
use crate::properties::DATA_PATH;
use crate::table_metadata::{MAIN, Ref, TableMetadata};
use crate::view::View;
use crate::{CONCURRENCY, lock};

/// Why a snapshot is made.
pub(crate) enum Purpose {
    /// For the files of a change, if it has any.
    Change,
    /// To start this branch, without a parent.
    Start(String, Ref),
    /// To pack the manifests of these groups into few.
    Repack(Vec<snapshot::Group>),
}

pub(crate) struct IcebergWriter {
    host: Host,
    pointer: Arc<dyn Pointer>,
    /// The snapshot that listed the files which the change removes or masks.
    base: Option<Arc<View>>,
    /// What a table that is being created starts from.
    blank: TableMetadata,
    paths: Paths,
    wanted: Option<Metadata>,
    replace: bool,
    purpose: Purpose,
    metadata: Arc<Metadata>,
    data_folder: Location,
    restoration: Option<restore::Restoration>,
    /// The files of another table that a shallow clone starts with.
    shared: snapshot::Grouped,
    /// The attempt that is in doubt, with the metadata file that it follows.
    pending: Mutex<Option<(Option<Location>, Arc<TableMetadata>)>>,
    staged: Mutex<Vec<Location>>,
}

/// A positive id that follows from the change's, so that the snapshot shows who made it.
/// It is too large to be taken for a count.
pub(crate) fn snapshot_id(change: Uuid) -> i64 {
    let (high, low) = change.as_u64_pair();
    (high.rotate_left(32) ^ low) as i64 & i64::MAX | 1 << 62
}

impl IcebergWriter {
    pub fn new(
        host: Host,
        pointer: Arc<dyn Pointer>,
        root: &Location,
        base: Option<Arc<View>>,
        wanted: Option<Metadata>,
        replace: bool,
    ) -> Result<Self> {
        let blank = pointer.blank(host.ids.next().to_string(), root);
        let mut table = base.as_ref().map_or(&blank, |base| &base.current.table).clone();
        let metadata = match (&wanted, &base) {
            (Some(wanted), _) => Arc::new(define::apply(&mut table, root, wanted, replace)?),
            (None, Some(base)) => base.metadata.clone(),
            (None, None) => return Err(Error::internal("a new table needs a definition")),
        };
        let paths = Paths::new(&table, root.clone());
        let data_folder =
            table.properties.get(DATA_PATH).map_or_else(|| root.join("data"), |at| paths.resolve(at));
        let (pending, staged) = Default::default();
        let writer = Self {
            host,
            pointer,
            base,
            blank,
            paths,
            wanted,
            replace,
            purpose: Purpose::Change,
            metadata,
            data_folder,
            restoration: None,
            shared: Default::default(),
            pending,
            staged,
        };
        if writer.base.as_ref().and_then(|base| base.metadata.properties.get(DATA_PATH))
            != writer.metadata.properties.get(DATA_PATH)
        {
            writer.data_folder()?;
        }
        Ok(writer)
    }

    pub fn with_purpose(self, purpose: Purpose) -> Self {
        Self { purpose, ..self }
    }

    /// The branch that gets the snapshot.
    fn branch(&self) -> &str {
        match &self.purpose {
            Purpose::Start(branch, _) => branch,
            _ => self.base.as_ref().and_then(|base| base.branch.as_deref()).unwrap_or(MAIN),
        }
    }

    fn version(&self, table: &TableMetadata) -> Option<Version> {
        let id = table.refs.get(self.branch()).map(|branch| branch.snapshot_id).or(table.current_snapshot_id);
        table.snapshot(id?).map(|snapshot| version_of(table, snapshot))
    }

    fn data_folder(&self) -> Result<&Location> {
        let (folder, root) = (&self.data_folder, self.paths.root());
        if folder == root || folder.relative_to(root).is_some() {
            return Ok(folder);
        }
        Err(Error::unsupported(format!("the table property '{DATA_PATH}' names {folder}, outside {root}"))
            .hint("Lagoa writes only inside a table's folder: unset the property"))
    }

    /// The metadata that follows `head`, with every file that it names written.
    async fn prepare(&self, head: Option<&View>, change: &Change) -> Result<TableMetadata> {
        let root = self.paths.root();
        if head.is_some_and(|head| head.branch.is_none()) {
            return Err(conflict(root, "the branch became a tag"));
        }
        let mut table = head.map_or(&self.blank, |head| &head.current.table).clone();
        if let Some(wanted) = &self.wanted
            && define::apply(&mut table, root, wanted, self.replace)? != *self.metadata
        {
            return Err(conflict(root, "its definition changed"));
        }
        table.follow(head.map(|head| self.paths.record(&head.current.file)), self.host.clock.now());
        // Version 1 could do without.
        table.table_uuid = table.table_uuid.or_else(|| self.blank.table_uuid.clone());
        let moved = change.operation.kind == lagoa_table::OperationKind::RENAME;
        let adds_snapshot = !matches!(self.purpose, Purpose::Change)
            || change.touches_files()
            || !change.marks.is_empty()
            || ((self.replace || moved) && table.current_snapshot_id.is_some());
        if adds_snapshot || moved || self.restoration.is_some() {
            self.paths.settle(&mut table);
        }
        if let Some(restoration) = &self.restoration {
            restoration.define(&mut table);
            let bare = Change::new(change.id, change.operation.clone());
            self.stage(snapshot::add(self, Some(&restoration.old), &mut table, &bare).await?).await?;
        } else if adds_snapshot {
            let files = snapshot::add(self, head, &mut table, change).await?;
            self.stage(files).await?;
        }
        Ok(table)
    }

    async fn stage(&self, files: Vec<(Location, Bytes)>) -> Result<()> {
        lock(&self.staged).extend(files.iter().map(|(file, _)| file.clone()));
        let write =
            |(file, content): (Location, Bytes)| async move { self.host.storage.write(&file, content).await };
        // All run to their end, so that none appears after an abort.
        let outcomes: Vec<_> = stream::iter(files).map(write).buffer_unordered(CONCURRENCY).collect().await;
        outcomes.into_iter().collect()
    }
}

pub(crate) fn conflict(root: &Location, why: &str) -> Error {
    Error::new(ErrorKind::Conflict, format!("another writer got to {root} first: {why}"))
        .hint("nothing was committed; run the statement again")
}

impl Namer for IcebergWriter {
    fn new_file(&self, kind: FileKind, partition: &[Option<Value>]) -> Result<Location> {
        let (ids, table) = (self.host.ids.clone(), self.metadata.clone());
        Places { ids, table, folder: self.data_folder().cloned() }.new_file(kind, partition)
    }
}

#[async_trait]
impl Writer for IcebergWriter {
    fn metadata(&self) -> &Arc<Metadata> {
        &self.metadata
    }

    fn head(&self) -> At {
        At::Ref(self.branch().into())
    }

    fn detach(&self) -> Result<Blob> {
        wire::encode(&self.data_folder().cloned())
    }

    async fn attempt(&self, head: Option<&Snapshot>, change: &Change) -> Result<Attempt> {
        let head = head.map(Snapshot::state::<View>).transpose()?;
        let current = head.as_ref().map(|head| head.current.as_ref());
        if let Some(table) = current.map(|current| &current.table)
            && let Some(ours) = table.snapshot(snapshot_id(change.id))
        {
            lock(&self.staged).clear();
            return Ok(Attempt::Committed(Some(version_of(table, ours))));
        }
        let follows = current.map(|current| current.file.clone());
        let pending = lock(&self.pending).clone().filter(|(file, _)| *file == follows);
        let next = match pending {
            Some((_, next)) => next,
            None => Arc::new(self.prepare(head.as_deref(), change).await?),
        };
        *lock(&self.pending) = Some((follows, next.clone()));
        Ok(match self.pointer.swap(current, &next).await? {
            Swap::Done => {
                lock(&self.staged).clear();
                Attempt::Committed(self.version(&next))
            }
            Swap::Lost => {
                self.abort().await;
                Attempt::Lost
            }
            Swap::Unknown(error) => Attempt::Unknown(error),
        })
    }

    async fn abort(&self) {
        *lock(&self.pending) = None;
        let staged = std::mem::take(&mut *lock(&self.staged));
        for file in staged {
            // A file that stays is only an orphan.
            let _ = self.host.storage.delete(&file).await;
        }
    }
}
