//! Which delete files apply to a data file, by the specification's "Scan Planning".
//!
//! Position deletes apply to data of the same sequence number or older, and
//! equality deletes to strictly older data. Both stay within their partition,
//! except equality deletes of an unpartitioned spec. A deletion vector holds all
//! the position deletes of its data file.

use std::collections::HashMap;
use std::sync::Arc;

use lagoa_table::{Error, Field, FieldId, KeyFile, Location, Result, Type, Value};
use tokio::sync::OnceCell;

use crate::manifest::{Content, Entry, PUFFIN};
use crate::overlays::{Delete, PositionFile};
use crate::paths::Paths;
use crate::positions::{self, Positions};
use crate::spec::is_unpartitioned;
use crate::view::{Entries, Manifest, View, encrypted};

pub(crate) struct DeleteFile {
    entries: Entries,
    at: usize,
    described: OnceCell<Delete>,
}

type ByPartition = HashMap<Vec<Option<Value>>, Vec<DeleteFile>>;

/// The delete files of a snapshot.
#[derive(Default)]
pub(crate) struct Deletes {
    /// By the text of the data file's location.
    by_file: HashMap<String, Vec<DeleteFile>>,
    by_spec: HashMap<i32, ByPartition>,
    global: Vec<DeleteFile>,
}

impl Deletes {
    pub fn new(paths: &Paths, manifests: Vec<(Arc<Manifest>, Entries)>) -> Self {
        let mut deletes = Self::default();
        for (manifest, entries) in manifests {
            for (at, entry) in entries.iter().enumerate() {
                let group = if let Some(target) = entry.only_target() {
                    deletes.by_file.entry(paths.resolve(target).to_string()).or_default()
                } else if entry.content == Content::EqualityDeletes && is_unpartitioned(&manifest.spec) {
                    &mut deletes.global
                } else {
                    deletes
                        .by_spec
                        .entry(manifest.spec.id)
                        .or_default()
                        .entry(entry.partition.clone())
                        .or_default()
                };
                group.push(DeleteFile { entries: entries.clone(), at, described: OnceCell::new() });
            }
        }
        deletes
    }

    /// Whether some delete file may serve several data files.
    pub fn has_shared(&self) -> bool {
        !(self.by_spec.is_empty() && self.global.is_empty())
    }

    /// The delete files for the data file `data`, which lies at `location`.
    pub fn applying(&self, location: &str, spec_id: i32, data: &Entry) -> Vec<&DeleteFile> {
        let in_partition = self.by_spec.get(&spec_id).and_then(|partitions| partitions.get(&data.partition));
        let in_scope =
            self.by_file.get(location).into_iter().chain(in_partition).flatten().chain(&self.global);
        let is_newer = |file: &&DeleteFile| match file.entry() {
            Entry { content: Content::EqualityDeletes, sequence, .. } => *sequence > data.sequence,
            Entry { sequence, .. } => *sequence >= data.sequence,
        };
        let mut files: Vec<_> = in_scope.filter(is_newer).collect();
        if files.iter().any(|file| file.entry().format == PUFFIN) {
            files.retain(|file| {
                file.entry().format == PUFFIN || file.entry().content == Content::EqualityDeletes
            });
        }
        files
    }

    /// How many rows of a data file are deleted, if the manifests alone tell.
    pub fn hidden_rows(&self, location: &str, spec_id: i32, data: &Entry) -> Option<i64> {
        match self.applying(location, spec_id, data).as_slice() {
            [] => Some(0),
            [only] => {
                let entry = only.entry();
                let is_exact = entry.format == PUFFIN || entry.path.ends_with(positions::OWN_ENDING);
                (is_exact && entry.only_target().is_some() && entry.rows > 0).then_some(entry.rows)
            }
            _ => None,
        }
    }
}

impl DeleteFile {
    pub fn entry(&self) -> &Entry {
        &self.entries[self.at]
    }

    /// As recorded.
    pub fn path(&self) -> &str {
        &self.entry().path
    }

    /// It is made once, so that a file which serves many data files is read once.
    pub async fn describe(&self, view: &View) -> Result<&Delete> {
        let describe = || async {
            Ok(match self.entry().content {
                Content::EqualityDeletes => Delete::Keys(Arc::new(key_file(view, self.entry())?)),
                _ => Delete::Positions(Arc::new(position_file(view, self.entry())?)),
            })
        };
        self.described.get_or_try_init(describe).await
    }
}

/// The location of a file that we can read.
pub(crate) fn readable(paths: &Paths, entry: &Entry) -> Result<Location> {
    let location = paths.resolve(&entry.path);
    if entry.encrypted {
        Err(encrypted(location))
    } else if entry.format == PUFFIN && entry.content != Content::PositionDeletes {
        Err(Error::damaged(location, "its manifest lists a Puffin file as one of rows"))
    } else {
        Ok(location)
    }
}

fn position_file(view: &View, entry: &Entry) -> Result<PositionFile> {
    Ok(PositionFile {
        location: readable(&view.current.paths, entry)?,
        format: entry.format.into(),
        target: entry.only_target().map(String::from),
        blob: entry.blob(),
        rows: entry.rows,
        masks: OnceCell::new(),
    })
}

/// The content of a position delete file or a deletion vector.
pub(crate) async fn read_positions(view: &View, entry: &Entry) -> Result<Positions> {
    position_file(view, entry)?.read(&view.host.storage).await
}

fn key_file(view: &View, entry: &Entry) -> Result<KeyFile> {
    let location = readable(&view.current.paths, entry)?;
    let ids = entry.deletion.as_ref().and_then(|deletion| deletion.equality_ids.as_ref());
    let ids = ids.ok_or_else(|| Error::damaged(&location, "its manifest names no key columns"))?;
    let mut schemas =
        view.current.table.schemas_from(&view.current.file, view.schema_id).map(|(_, schema)| schema);
    let (mut columns, mut lacking) = (Vec::new(), ids.clone());
    while let Some(id) = lacking.first() {
        let unknown =
            || Error::damaged(&location, format!("no schema of the table has its key column, {id}"));
        let schema = schemas.next().ok_or_else(unknown)?;
        lacking.retain(|id| schema.path_to(*id).map(|path| graft(&mut columns, &path, *id)).is_none());
    }
    Ok(KeyFile { location, columns })
}

/// Adds the field `id`, at the end of `path`, to a schema of key fields.
fn graft(fields: &mut Vec<Field>, path: &[&Field], id: FieldId) {
    let Some((first, below)) = path.split_first() else { return };
    if fields.iter().all(|field| field.id != first.id) {
        let ty = if first.id == id { first.ty.clone() } else { Type::Struct(Vec::new()) };
        fields.push(Field { ty, ..(*first).clone() });
    }
    if let Some(Field { ty: Type::Struct(children), .. }) =
        fields.iter_mut().find(|field| field.id == first.id)
    {
        graft(children, below, id);
    }
}
