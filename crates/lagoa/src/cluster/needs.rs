//! The storage that a job's tasks must reach.

use std::collections::BTreeSet;

use lagoa_store::{Access, Stores};
use lagoa_table::{Error, ErrorKind, Location, Result};
use serde::{Deserialize, Serialize};

use crate::scan::Table;

/// Gathered while a plan is packed.
#[derive(Default)]
pub(crate) struct Needs {
    /// Places on object stores.
    urls: BTreeSet<Location>,
    paths: BTreeSet<Location>,
    tables: Vec<Table>,
}

impl Needs {
    pub(crate) fn files(&mut self, files: impl Iterator<Item = Location>) {
        self.urls.extend(files.filter(|file| file.scheme().is_some()).map(|file| file.parent()));
    }

    /// A place that stands for all that a task reads or writes below or beside it.
    pub(crate) fn sight_of(&mut self, place: Option<Location>) {
        if let Some(place) = place {
            if place.scheme().is_some() { &mut self.urls } else { &mut self.paths }.insert(place);
        }
    }

    pub(crate) fn table(&mut self, table: &Table) {
        self.sight_of(Some(table.log.root().clone()));
        let is_same =
            |known: &Table| known.name == table.name && known.snapshot.version == table.snapshot.version;
        if !self.tables.iter().any(is_same) {
            self.tables.push(table.clone());
        }
    }

    pub(super) async fn reach(&self, stores: &Stores, confined: Option<Location>) -> Result<Reach> {
        let access = stores.access_to(&Vec::from_iter(self.urls.iter().cloned())).await?;
        // A new table has no folder yet.
        let existing = |path: &Location| {
            let upwards =
                std::iter::successors(Some(path.clone()), |at| Some(at.parent()).filter(|above| above != at));
            upwards.into_iter().find(exists)
        };
        Ok(Reach { access, paths: self.paths.iter().filter_map(existing).collect(), confined })
    }

    /// `error`, or what the table's history has to say of the file that it misses.
    pub(super) async fn explain(&self, error: Error) -> Error {
        let is_named = |table: &&Table| error.message().contains(table.log.root().as_str());
        match self.tables.iter().filter(is_named).max_by_key(|table| table.log.root().as_str().len()) {
            Some(table) => crate::history::explain_missing(table, error).await,
            None => error,
        }
    }
}

fn exists(path: &Location) -> bool {
    std::path::Path::new(path.as_str()).exists()
}

/// How a task reaches storage. It has no `Debug`, since it holds secrets.
#[derive(Serialize, Deserialize)]
pub(super) struct Reach {
    pub access: Vec<Access>,
    /// They exist on the client.
    paths: Vec<Location>,
    /// The warehouse, if the session is confined to it.
    pub confined: Option<Location>,
}

impl Reach {
    /// Without this, a write would make the missing folder on the executor's own disk.
    pub fn check(&self, executor: &str) -> Result<()> {
        let Some(unseen) = self.paths.iter().find(|path| !exists(path)) else { return Ok(()) };
        Err(Error::new(ErrorKind::Storage, format!("the executor at {executor} cannot see {unseen}"))
            .hint("keep it on an object store, or in a folder that every machine mounts at that path"))
    }
}
