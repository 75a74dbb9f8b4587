//! Reads the delete files of a data file as its overlays, with the snapshot at hand or without.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use futures::TryStreamExt;
use lagoa_table::wire::{self, Blob};
use lagoa_table::{DataFile, Detached, Error, Host, KeyFile, Location, Overlay, Result, Storage};
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;

use crate::deletes::DeleteFile;
use crate::files::entry_of;
use crate::manifest::{PARQUET, PUFFIN};
use crate::paths::Paths;
use crate::positions::{self, Positions};
use crate::view::{View, missing_is_damage};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Delete {
    Keys(Arc<KeyFile>),
    Positions(Arc<PositionFile>),
}

/// A position delete file or a deletion vector, as its manifest describes it.
#[derive(Serialize, Deserialize)]
pub(crate) struct PositionFile {
    pub location: Location,
    pub format: String,
    /// The recorded path of its data file, if it has only one.
    pub target: Option<String>,
    pub blob: Option<Range<u64>>,
    pub rows: i64,
    #[serde(skip)]
    pub masks: OnceCell<HashMap<Location, Arc<RoaringTreemap>>>,
}

impl PositionFile {
    pub async fn read(&self, storage: &Arc<dyn Storage>) -> Result<Positions> {
        let (location, target) = (self.location.clone(), self.target.clone());
        if self.format == PARQUET {
            let content =
                storage.read(&location).await.map_err(|error| missing_is_damage(&location, error))?;
            let decoded =
                tokio::task::spawn_blocking(move || positions::read_parquet(content, target.as_deref()))
                    .await;
            return decoded
                .unwrap_or_else(|panic| Err(panic.into()))
                .map_err(|why| Error::damaged(location, why));
        }
        if self.format != PUFFIN {
            let opened = lagoa_files::avro_or_orc(storage, &location).await?;
            let (_, mut batches) = opened.ok_or_else(|| {
                Error::damaged(&location, format!("it is missing, or no {} file", self.format))
            })?;
            let mut found = Positions::new();
            while let Some(batch) = batches.try_next().await? {
                positions::gather(&mut found, &batch, None).map_err(|why| Error::damaged(&location, why))?;
            }
            return Ok(found);
        }
        let (Some(target), Some(range)) = (target, self.blob.clone()) else {
            return Err(Error::damaged(
                location,
                "its manifest does not say where its deletion vector applies",
            ));
        };
        let blobs = storage.read_ranges(&location, vec![range]).await;
        let blob = blobs.map_err(|error| missing_is_damage(&location, error))?.pop().unwrap_or_default();
        let mask = positions::read_vector(&blob).map_err(|why| Error::damaged(&location, why))?;
        if mask.len() != self.rows as u64 {
            let why = format!(
                "a deletion vector has {} positions, but its manifest says {}",
                mask.len(),
                self.rows
            );
            return Err(Error::damaged(location, why));
        }
        Ok(Positions::from([(target, mask)]))
    }

    async fn mask(
        &self,
        storage: &Arc<dyn Storage>,
        paths: &Paths,
        data: &Location,
    ) -> Result<Option<&Arc<RoaringTreemap>>> {
        let load = || async {
            let mut masks = HashMap::<_, Arc<RoaringTreemap>>::new();
            for (path, mask) in self.read(storage).await? {
                *Arc::make_mut(masks.entry(paths.resolve(&path)).or_default()) |= mask;
            }
            Ok::<_, Error>(masks)
        };
        Ok(self.masks.get_or_try_init(load).await?.get(data))
    }
}

/// All that `deletes` hide of the file at `data`, which has so many `rows`, with its positions in one mask.
async fn read(
    storage: &Arc<dyn Storage>,
    paths: &Paths,
    (data, rows): (Location, i64),
    deletes: Vec<&Delete>,
) -> Result<Vec<Overlay>> {
    let (mut overlays, mut hidden) = (Vec::new(), None::<Arc<RoaringTreemap>>);
    for delete in deletes {
        let file = match delete {
            Delete::Positions(file) => file,
            Delete::Keys(keys) => {
                overlays.push(Overlay::Keys(keys.clone()));
                continue;
            }
        };
        let Some(mask) = file.mask(storage, paths, &data).await? else { continue };
        if let Some(last) = mask.max().filter(|last| *last >= rows as u64) {
            let why = format!("it deletes position {last} of {data}, which has {rows} rows");
            return Err(Error::damaged(&file.location, why));
        }
        match &mut hidden {
            Some(hidden) => *Arc::make_mut(hidden) |= mask.as_ref(),
            None => hidden = Some(mask.clone()),
        }
    }
    overlays.extend(hidden.map(Overlay::Mask));
    Ok(overlays)
}

/// The file's number of rows, and its delete files.
async fn applying<'a>(view: &'a View, file: &DataFile) -> Result<(i64, Vec<&'a DeleteFile>)> {
    let (manifest, entry) = entry_of(view, file).await?;
    Ok((entry.rows, view.deletes().await?.applying(file.location().as_str(), manifest.spec.id, &entry)))
}

pub(crate) async fn of(view: &View, file: &DataFile) -> Result<Vec<Overlay>> {
    let ((rows, files), mut deletes) = (applying(view, file).await?, Vec::new());
    for file in files {
        deletes.push(file.describe(view).await?);
    }
    read(&view.host.storage, &view.current.paths, (file.location(), rows), deletes).await
}

#[derive(Serialize, Deserialize)]
struct Index {
    paths: Paths,
    deletes: Vec<Delete>,
    /// Each data file's number of rows, and the places of its deletes.
    by_file: HashMap<Location, (i64, Vec<usize>)>,
}

pub(crate) async fn detach(view: &View, files: &[DataFile]) -> Result<Blob> {
    let mut index = Index { paths: view.current.paths.clone(), deletes: Vec::new(), by_file: HashMap::new() };
    let mut places = HashMap::new();
    for file in files {
        let ((rows, deletes), mut own) = (applying(view, file).await?, Vec::new());
        for delete in deletes {
            let described = delete.describe(view).await?;
            own.push(*places.entry(std::ptr::from_ref(delete).addr()).or_insert_with(|| {
                index.deletes.push(described.clone());
                index.deletes.len() - 1
            }));
        }
        index.by_file.insert(file.location(), (rows, own));
    }
    wire::encode(&index)
}

pub fn detached(host: Host, bytes: &[u8]) -> Result<Arc<dyn Detached>> {
    Ok(Arc::new(Indexed(host.storage, wire::decode(bytes)?)))
}

struct Indexed(Arc<dyn Storage>, Index);

#[async_trait]
impl Detached for Indexed {
    async fn overlays(&self, file: &DataFile) -> Result<Vec<Overlay>> {
        let Self(storage, Index { paths, deletes, by_file }) = self;
        let (rows, places) = file.among(by_file)?;
        read(storage, paths, (file.location(), *rows), places.iter().map(|at| &deletes[*at]).collect()).await
    }
}
