//! One table's folder, and what has been read from it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock, Weak};

use lagoa_parquet::ParquetFile;
use lagoa_table::{Error, ErrorKind, Host, Location, Result, lock};
use tokio::sync::{OnceCell, Semaphore};

use crate::config::Config;
use crate::files::Footers;
use crate::logs::{LogReader, Merged, merge};
use crate::properties::{self, Properties};
use crate::slices::{self, File, Slice};
use crate::timeline::{self, CommitCache, Timeline, archive};
use crate::view::View;

pub(crate) const PROPERTIES: &str = ".hoodie/hoodie.properties";
/// Hudi deletes the file to rewrite it, and keeps this copy meanwhile.
pub(crate) const PROPERTIES_BACKUP: &str = ".hoodie/hoodie.properties.backup";

/// How often the timeline is read again when an archiver or a rollback takes a file from under us.
const TRIES: u32 = 8;
/// Merged log records are kept for later statements up to about this size.
const MOST_MERGED_BYTES: u64 = 64 << 20;

/// A slice's records, and the schema that they were read with.
type MergeKey = (Vec<Location>, Option<Location>, Arc<str>);

pub(crate) struct Table {
    pub host: Host,
    pub root: Location,
    pub footers: Footers,
    active: CommitCache,
    archived: CommitCache,
    head: Mutex<Weak<View>>,
    /// With the start of the timeline that it was taken for. Later files are named by their commits.
    listing: Mutex<Option<(String, Arc<Vec<File>>)>>,
    merged: Mutex<HashMap<MergeKey, Arc<OnceCell<Arc<Merged>>>>>,
    /// Each merge under way takes memory, so no more run than there are cores for.
    merging: OnceLock<Semaphore>,
}

pub(crate) fn unless_missing<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

impl Table {
    pub fn new(host: Host, root: Location) -> Self {
        let (footers, active, archived, head, listing, merged, merging) = Default::default();
        Self { host, root, footers, active, archived, head, listing, merged, merging }
    }

    /// `None` if there is no table.
    pub async fn properties(&self) -> Result<Option<Properties>> {
        let mut found = None;
        for name in [PROPERTIES, PROPERTIES_BACKUP] {
            let content = unless_missing(self.host.storage.read(&self.root.join(name)).await)?;
            found = content.map(|content| properties::parse(&content)).or(found);
            if found.as_ref().is_some_and(|found| !found.is_empty()) {
                break;
            }
        }
        Ok(found)
    }

    pub async fn head(self: &Arc<Self>) -> Result<Arc<View>> {
        let missing = || Error::not_found(format!("there is no Hudi table at {}", self.root));
        let mut tries = 0;
        loop {
            let properties = Arc::new(self.properties().await?.ok_or_else(missing)?);
            match self.read_head(properties).await {
                Err(error) if error.kind() == ErrorKind::NotFound && tries < TRIES => tries += 1,
                outcome => return outcome,
            }
            lagoa_table::back_off(&self.host, tries).await;
        }
    }

    async fn read_head(self: &Arc<Self>, properties: Arc<Properties>) -> Result<Arc<View>> {
        let (config, storage) = (Config::parse(&properties, &self.root)?, self.host.storage.as_ref());
        let instants = timeline::list(storage, &self.root.join(&config.timeline)).await?;
        let is_elsewhere =
            instants.is_empty() && config.has_completion_times() && config.timeline != ".hoodie/timeline";
        if is_elsewhere && storage.stat(&self.root.join(&config.timeline)).await?.is_none() {
            return Err(Error::damaged(
                self.root.join(PROPERTIES),
                "the timeline that it names is not there",
            ));
        }
        let identity =
            |instant: &timeline::instant::Instant| (instant.file.location.clone(), instant.file.modified);
        let known = lock(&self.head).upgrade().filter(|known| {
            known.properties == properties
                && known.timeline.instants.iter().map(identity).eq(instants.iter().map(identity))
        });
        if let Some(known) = known {
            return Ok(known);
        }
        // An archiver deletes the oldest first. So while those are there, the listing has no hole.
        let first_write = instants.iter().find(|instant| instant.is_write());
        let first_commit = timeline::completed_writes(&instants).next();
        for file in [first_write, first_commit].into_iter().flatten() {
            if !storage.is_file(&file.file.location).await? {
                return Err(Error::not_found(format!("{} has left the timeline", file.file.location)));
            }
        }
        let timeline = Arc::new(Timeline::read(storage, instants, &self.active).await?);
        let head =
            View::new(self.clone(), properties, config, timeline.clone(), timeline.commits.len()).await?;
        *lock(&self.head) = Arc::downgrade(&head);
        Ok(head)
    }

    /// `timeline` with the commits that were archived before it was read.
    pub async fn whole(&self, timeline: &Arc<Timeline>, config: &Config) -> Result<Arc<Timeline>> {
        if timeline.is_whole {
            return Ok(timeline.clone());
        }
        let folder = self.root.join(&config.archive);
        let read = || archive::commits(self.host.storage.as_ref(), &folder, config, &self.archived);
        let mut archived = match unless_missing(read().await)? {
            Some(archived) => archived,
            None => read().await?,
        };
        archived.retain(|commit| commit.time.as_str() < timeline.start());
        Ok(Arc::new(Timeline { is_whole: true, ..timeline.as_ref().clone() }.with(archived)))
    }

    pub async fn list(&self, config: &Config) -> Result<Vec<File>> {
        slices::list(self.host.storage.as_ref(), &self.root, config.is_partitioned).await
    }

    /// A listing that has every file from before `start`.
    pub async fn listing(&self, start: &str, config: &Config) -> Result<Arc<Vec<File>>> {
        if let Some((_, files)) = lock(&self.listing).clone().filter(|(known, _)| known == start) {
            return Ok(files);
        }
        let files = Arc::new(self.list(config).await?);
        *lock(&self.listing) = Some((start.to_owned(), files.clone()));
        Ok(files)
    }

    pub async fn open(&self, file: &File) -> Result<Arc<ParquetFile>> {
        let opened =
            ParquetFile::open(&self.host.storage, file.location.clone(), Some(file.size), false, true).await;
        opened.map(Arc::new).map_err(|error| match error.kind() {
            ErrorKind::NotFound => Error::not_found(format!("the data file {} is missing", file.location))
                .hint("VACUUM or another program has deleted it; read a later version, or restore the file"),
            _ => error,
        })
    }

    pub async fn merged(&self, reader: LogReader, slice: &Arc<Slice>) -> Result<Arc<Merged>> {
        let files = slice.files().map(|file| file.location.clone()).collect();
        let cell = {
            let mut merged = lock(&self.merged);
            let key = (files, slice.log_location(), reader.definition.avro.clone());
            let weight = |cell: &Arc<OnceCell<Arc<Merged>>>| cell.get().map_or(0, |known| known.weight());
            if !merged.contains_key(&key) && merged.values().map(weight).sum::<u64>() > MOST_MERGED_BYTES {
                merged.retain(|_, cell| Arc::strong_count(cell) > 1);
            }
            merged.entry(key).or_default().clone()
        };
        // On a task of its own it ends even if its reader pauses, and so never keeps the others waiting.
        let (table, slice) = (reader.table.clone(), slice.clone());
        let work = async move {
            let _turn = table.merging.get_or_init(|| Semaphore::new(lagoa_table::cores())).acquire().await;
            merge(&reader, &slice).await.map(Arc::new)
        };
        if let Some(known) = cell.get() {
            return Ok(known.clone());
        }
        tokio::spawn(async move { cell.get_or_try_init(|| work).await.cloned() }).await?
    }

    /// Deletes a file with the checksum that Hadoop keeps beside a local one.
    pub async fn delete(&self, file: &Location) -> Result<()> {
        self.delete_checksum(file).await?;
        self.host.storage.delete(file).await
    }

    /// Puts a file in the place of one that Hadoop may have written, whose checksum would no longer hold.
    pub async fn replace(&self, file: &Location, content: impl Into<bytes::Bytes>) -> Result<()> {
        self.delete_checksum(file).await?;
        self.host.storage.replace(file, content.into()).await?;
        self.host.storage.sync(&file.parent()).await
    }

    async fn delete_checksum(&self, file: &Location) -> Result<()> {
        match file.scheme() {
            None => self.host.storage.delete(&file.parent().join(&format!(".{}.crc", file.name()))).await,
            Some(_) => Ok(()),
        }
    }
}
