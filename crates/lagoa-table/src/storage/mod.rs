//! Durable storage: when a write returns, it survives a crash.

mod disk;
mod local;

use std::ops::Range;

use async_trait::async_trait;
use bytes::Bytes;
use serde::{Deserialize, Serialize};

pub use disk::{Disk, LocalStorage};

use crate::{Location, Result};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Entry {
    pub location: Location,
    pub is_folder: bool,
    pub size: u64,
    /// Microseconds since 1970.
    pub modified: i64,
    /// In a listing, where a symbolic link leads. The other fields describe what is there.
    pub link: Option<Location>,
}

/// Picks the children of a folder by their names.
pub type NameTest = fn(&str) -> bool;

fn named(entries: Vec<Entry>, wanted: NameTest) -> Vec<Location> {
    entries.into_iter().map(|entry| entry.location).filter(|child| wanted(child.name())).collect()
}

/// What came of asking for a lock that binds only those who ask.
pub enum Lock {
    /// Until the value is dropped.
    Held(Box<dyn Send + Sync>),
    Busy,
    Unavailable,
}

/// Reading a missing file is an error of kind `NotFound`. Writes make the folders that they need.
#[async_trait]
pub trait Storage: Send + Sync {
    async fn read(&self, file: &Location) -> Result<Bytes>;

    /// A range past the end of the file is an error of kind `Damaged`.
    async fn read_ranges(&self, file: &Location, ranges: Vec<Range<u64>>) -> Result<Vec<Bytes>>;

    async fn stat(&self, at: &Location) -> Result<Option<Entry>>;

    /// Cheaper than [`Storage::stat`] on a store that must list to find a folder.
    async fn is_file(&self, at: &Location) -> Result<bool> {
        Ok(self.stat(at).await?.is_some_and(|entry| !entry.is_folder))
    }

    /// The folder's children whose names sort after `after`, by name. A missing folder has none.
    async fn list(&self, folder: &Location, after: &str) -> Result<Vec<Entry>>;

    /// The folder's children whose names are `wanted`, in order. On a disk it is far cheaper than
    /// [`Storage::list`], which looks at each child.
    async fn list_named(&self, folder: &Location, wanted: NameTest) -> Result<Vec<Location>> {
        Ok(named(self.list(folder, "").await?, wanted))
    }

    /// Makes the whole file appear at once, unless it exists: then `false`.
    /// After an error the file may or may not be there.
    async fn create(&self, file: &Location, content: Bytes) -> Result<bool>;

    /// Makes the checks that [`Storage::create`] of `file` would start with, so that they can overlap other
    /// work. If one fails, that call makes it again and reports it.
    async fn prepare_create(&self, _file: &Location) {}

    /// Makes the whole file appear at once, in place of any other. A crash may bring back the
    /// old content, until [`Storage::sync`].
    async fn replace(&self, file: &Location, content: Bytes) -> Result<()>;

    /// Starts a file with a unique name that nothing refers to yet.
    async fn upload(&self, file: &Location) -> Result<Box<dyn Upload>>;

    /// Deleting a missing file succeeds. A crash may bring the file back, until [`Storage::sync`].
    async fn delete(&self, file: &Location) -> Result<()>;

    async fn create_folder(&self, folder: &Location) -> Result<()>;

    /// Deletes a folder and all in it, following no symbolic link.
    async fn delete_folder(&self, folder: &Location) -> Result<()>;

    /// Moves a file or a folder at once. Only an empty folder is replaced.
    async fn rename(&self, from: &Location, _to: &Location) -> Result<()> {
        Err(crate::Error::unsupported(format!("the storage of {from} cannot move it")))
    }

    /// Makes durable what was replaced or deleted in `folder`.
    async fn sync(&self, _folder: &Location) -> Result<()> {
        Ok(())
    }

    /// It does not wait, and stores nothing.
    async fn try_lock(&self, _folder: &Location) -> Lock {
        Lock::Unavailable
    }

    /// Writes a whole file with a unique name that nothing refers to yet.
    async fn write(&self, file: &Location, content: Bytes) -> Result<()> {
        let mut upload = self.upload(file).await?;
        upload.write(content).await?;
        upload.finish().await
    }
}

/// A file being written. Dropped before [`Upload::finish`], it leaves nothing behind.
#[async_trait]
pub trait Upload: Send {
    async fn write(&mut self, part: Bytes) -> Result<()>;

    async fn finish(self: Box<Self>) -> Result<()>;
}
