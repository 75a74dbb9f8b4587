//! Shows a file slice as data files with overlays, with the timeline at hand or without.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use lagoa_table::wire::{self, Blob};
use lagoa_table::{Contents, DataFile, Detached, Host, Location, Overlay, Result};
use serde::{Deserialize, Serialize};

use crate::config::{CREATE_SCHEMA, Config};
use crate::definition::{Definition, Own};
use crate::properties::Properties;
use crate::slices::{Committed, Slice};
use crate::table::Table;
use crate::view::View;

/// All that the log files of one version are read by.
#[derive(Clone)]
pub(crate) struct LogReader {
    pub table: Arc<Table>,
    pub definition: Arc<Definition>,
    pub committed: Arc<Committed>,
}

impl LogReader {
    /// The log records of `slice`, if `file` stands for them.
    pub async fn contents(&self, slice: &Arc<Slice>, file: &DataFile) -> Result<Option<Arc<dyn Contents>>> {
        if slice.log_location() != Some(file.location()) {
            return Ok(None);
        }
        Ok(Some(self.table.merged(self.clone(), slice).await?.records.clone()))
    }

    pub async fn overlays(&self, slice: &Arc<Slice>, file: &DataFile) -> Result<Vec<Overlay>> {
        let merged = self.table.merged(self.clone(), slice).await?;
        let are_records = slice.log_location() == Some(file.location());
        Ok(vec![Overlay::Mask(if are_records { &merged.lost } else { &merged.superseded }.clone())])
    }
}

#[derive(Serialize, Deserialize)]
struct Described {
    properties: Arc<Properties>,
    avro: Arc<str>,
    own: Own,
    committed: Arc<Committed>,
    slices: HashMap<Location, Arc<Slice>>,
}

pub(crate) async fn detach(view: &View, files: &[DataFile]) -> Result<Blob> {
    let all = view.slices().await?;
    let slices = files.iter().map(|file| Ok((file.location(), all.of(&file.location())?.clone())));
    wire::encode(&Described {
        properties: view.properties.clone(),
        avro: view.definition.avro.clone(),
        own: view.definition.own.clone(),
        committed: view.committed().clone(),
        slices: slices.collect::<Result<_>>()?,
    })
}

pub fn detached(host: Host, root: Location, bytes: &[u8]) -> Result<Arc<dyn Detached>> {
    let Described { properties, avro, own, committed, slices } = wire::decode(bytes)?;
    let created = properties.get(CREATE_SCHEMA).map(String::as_str);
    let definition =
        Arc::new(Definition::read(Config::parse(&properties, &root)?, &avro, created, own, &root)?);
    Ok(Arc::new(Slices(LogReader { table: Arc::new(Table::new(host, root)), definition, committed }, slices)))
}

struct Slices(LogReader, HashMap<Location, Arc<Slice>>);

#[async_trait]
impl Detached for Slices {
    async fn contents(&self, file: &DataFile) -> Result<Option<Arc<dyn Contents>>> {
        self.0.contents(file.among(&self.1)?, file).await
    }

    async fn overlays(&self, file: &DataFile) -> Result<Vec<Overlay>> {
        self.0.overlays(file.among(&self.1)?, file).await
    }
}
