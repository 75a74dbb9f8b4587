//! A data file's deletion vector as its overlay, with the log at hand or without.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::StructArray;
use async_trait::async_trait;
use lagoa_table::wire::{self, Blob};
use lagoa_table::{DataFile, Detached, Host, Location, Overlay, Result};

use crate::actions::Descriptor;
use crate::columns::Identities;
use crate::vector;

pub(crate) fn vector_of(file: &DataFile) -> Result<Option<Descriptor>> {
    Ok(Identities::of(&StructArray::from(file.set.own.clone()))?.vector(file.row))
}

pub(crate) async fn read(
    host: &Host,
    root: &Location,
    file: &DataFile,
    vector: Option<&Descriptor>,
) -> Result<Vec<Overlay>> {
    let Some(descriptor) = vector else { return Ok(Vec::new()) };
    Ok(vec![Overlay::Mask(Arc::new(vector::read(host, root, &file.location(), descriptor).await?))])
}

pub(crate) fn detach(files: &[DataFile]) -> Result<Blob> {
    let vectors = files.iter().map(|file| Ok((file.location(), vector_of(file)?)));
    wire::encode(&vectors.collect::<Result<HashMap<_, _>>>()?)
}

pub fn detached(host: Host, root: Location, bytes: &[u8]) -> Result<Arc<dyn Detached>> {
    Ok(Arc::new(Vectors { host, root, by_file: wire::decode(bytes)? }))
}

struct Vectors {
    host: Host,
    root: Location,
    by_file: HashMap<Location, Option<Descriptor>>,
}

#[async_trait]
impl Detached for Vectors {
    async fn overlays(&self, file: &DataFile) -> Result<Vec<Overlay>> {
        read(&self.host, &self.root, file, file.among(&self.by_file)?.as_ref()).await
    }
}
