//! Where a table's new data files go.

use std::sync::Arc;

use lagoa_table::{Error, FileKind, Host, Ids, Location, Metadata, Namer, Result, Value, wire};

use super::partitioning;

pub(super) struct Places {
    pub ids: Arc<dyn Ids>,
    pub table: Arc<Metadata>,
    /// Or why the table takes no file.
    pub folder: Result<Location>,
}

pub fn namer(host: Host, table: Arc<Metadata>, bytes: &[u8]) -> Result<Arc<dyn Namer>> {
    Ok(Arc::new(Places { ids: host.ids, table, folder: wire::decode(bytes)? }))
}

impl Namer for Places {
    fn new_file(&self, kind: FileKind, partition: &[Option<Value>]) -> Result<Location> {
        if kind != FileKind::Data {
            return Err(Error::internal("Iceberg has no change files"));
        }
        let folders = partitioning::folders(&self.table.spec, &self.table.schema, partition);
        Ok(self.folder.clone()?.join(&format!("{folders}{}.parquet", self.ids.next())))
    }
}
