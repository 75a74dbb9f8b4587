//! The rows of a file that its overlays hide.
//!
//! Every overlay ends as positions, so scans and rewrites know one kind alone.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

use arrow::array::{ArrayRef, AsArray, BooleanBufferBuilder, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::row::{RowConverter, Rows, SortField};
use lagoa_table::{Field, FieldId, KeyFile, Location, Overlay, Result, Storage, lock};
use roaring::RoaringTreemap;
use tokio::sync::OnceCell;

use super::file::ParquetFile;
use super::positions_within;

/// The keys of one equality delete file, in Arrow's row format.
struct KeySet {
    columns: Vec<Field>,
    keys: HashSet<Box<[u8]>>,
}

/// Key files that were read, since one applies to many data files.
#[derive(Default)]
pub struct KeyCache(Mutex<HashMap<Location, Arc<OnceCell<Arc<KeySet>>>>>);

impl KeyCache {
    async fn get(&self, storage: &Arc<dyn Storage>, file: &KeyFile) -> Result<Arc<KeySet>> {
        let cell = lock(&self.0).entry(file.location.clone()).or_default().clone();
        cell.get_or_try_init(|| read_keys(storage, file)).await.cloned()
    }
}

async fn read_keys(storage: &Arc<dyn Storage>, file: &KeyFile) -> Result<Arc<KeySet>> {
    let parquet = Arc::new(ParquetFile::open_any(storage, file.location.clone(), None, true, false).await?);
    if let Some(column) = file.columns.iter().find(|column| parquet.leaves_of(column).is_none()) {
        return Err(parquet.damaged(format!("it lacks its key column `{}`", column.name)));
    }
    let mut keys = HashSet::new();
    for group in 0..parquet.groups().len() {
        for batch in parquet.fetch(group, &file.columns).await?.read_all(&file.columns)? {
            keys.extend(key_rows(&batch?)?.iter().map(|row| Box::from(row.data())));
        }
    }
    Ok(Arc::new(KeySet { columns: file.columns.clone(), keys }))
}

/// Structs are flattened, so that a NULL struct equals a struct of NULLs.
fn key_rows(batch: &RecordBatch) -> Result<Rows> {
    fn leaves(array: &ArrayRef) -> Vec<ArrayRef> {
        array
            .as_struct_opt()
            .map_or_else(|| vec![array.clone()], |s| s.columns().iter().flat_map(leaves).collect())
    }
    let columns: Vec<_> = batch.columns().iter().flat_map(leaves).collect();
    let converter =
        RowConverter::new(columns.iter().map(|column| SortField::new(column.data_type().clone())).collect())?;
    Ok(converter.convert_columns(&columns)?)
}

#[derive(Default)]
pub struct Hidden {
    mask: Arc<RoaringTreemap>,
    /// Grouped by their key columns, which are then read once.
    keys: HashMap<Vec<FieldId>, Vec<Arc<KeySet>>>,
}

impl Hidden {
    pub async fn load(storage: &Arc<dyn Storage>, overlays: Vec<Overlay>, cache: &KeyCache) -> Result<Self> {
        let mut hidden = Self::default();
        for overlay in overlays {
            match overlay {
                Overlay::Mask(mask) if hidden.mask.is_empty() => hidden.mask = mask,
                Overlay::Mask(mask) => *Arc::make_mut(&mut hidden.mask) |= mask.as_ref(),
                Overlay::Keys(file) => {
                    let mut ids = Vec::new();
                    file.columns.iter().for_each(|column| column.walk(&mut |field| ids.push(field.id)));
                    hidden.keys.entry(ids).or_default().push(cache.get(storage, &file).await?);
                }
            }
        }
        Ok(hidden)
    }

    /// The positions that masks hide, leaving out rows that are deleted by key.
    pub fn mask(&self) -> &RoaringTreemap {
        &self.mask
    }

    /// One bit for each row of the group, set where it is live. `None` if all are.
    pub async fn live(&self, file: &Arc<ParquetFile>, group: usize) -> Result<Option<BooleanBuffer>> {
        let positions = file.groups()[group].clone();
        let mut hidden: Vec<_> =
            positions_within(&self.mask, positions.clone()).map(|p| (p - positions.start) as usize).collect();
        for sets in self.keys.values() {
            let (columns, mut first) = (&sets[0].columns, 0);
            for batch in file.fetch(group, columns).await?.read_all(columns)? {
                let rows = key_rows(&batch?)?;
                let is_deleted =
                    |row: &usize| sets.iter().any(|set| set.keys.contains(rows.row(*row).data()));
                hidden.extend((0..rows.num_rows()).filter(is_deleted).map(|row| first + row));
                first += rows.num_rows();
            }
        }
        if hidden.is_empty() {
            return Ok(None);
        }
        let rows = (positions.end - positions.start) as usize;
        let mut live = BooleanBufferBuilder::new(rows);
        live.append_n(rows, true);
        hidden.into_iter().for_each(|row| live.set_bit(row, false));
        Ok(Some(live.finish()))
    }
}
