//! The parts of a table that the executors of a cluster use. They never read its log.

use std::sync::Arc;

use async_trait::async_trait;

use crate::{Contents, DataFile, FileKind, Location, Overlay, Result, Value};

/// Does for some files of one snapshot what the [`crate::TableLog`] does. A codec makes it of what
/// [`crate::TableLog::detach`] gave.
#[async_trait]
pub trait Detached: Send + Sync {
    async fn contents(&self, _file: &DataFile) -> Result<Option<Arc<dyn Contents>>> {
        Ok(None)
    }

    async fn overlays(&self, file: &DataFile) -> Result<Vec<Overlay>>;
}

/// Places new files. A codec makes one of what [`crate::Writer::detach`] gave.
pub trait Namer: Send + Sync {
    /// A fresh location inside the table for a Parquet file of this partition.
    fn new_file(&self, kind: FileKind, partition: &[Option<Value>]) -> Result<Location>;
}
