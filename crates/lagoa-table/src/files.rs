//! A snapshot's data files, as Arrow columns with one row per file.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Int64Array, RecordBatch, StringArray};
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};

use crate::{Error, Field, FieldId, Location, PartitionSpec, Result, Value};

/// Files of one partition spec. Every array has one row per file.
#[derive(Debug, Clone)]
pub struct FileSet {
    pub spec: Arc<PartitionSpec>,
    /// Each is the text of a [`Location`].
    pub paths: StringArray,
    pub sizes: Int64Array,
    /// Rows in the file, masked ones too. NULL is unknown.
    pub rows: Int64Array,
    /// Rows that overlays hide: 0 promises that the file has no overlay, NULL is unknown.
    pub hidden: Int64Array,
    /// One array for each field of `spec`, in the layout of its result type's `to_arrow`.
    pub partition: Vec<ArrayRef>,
    /// Only for the fields that were asked for. A missing field is unknown.
    pub bounds: HashMap<FieldId, Bounds>,
    /// For a table that keeps row lineage.
    pub inherited: Option<Inherited>,
    /// What the codec needs to find a file's overlays, and to remove or mask it.
    pub own: RecordBatch,
}

/// The lineage of each file's rows that store none of their own. NULL where the file has none yet.
#[derive(Debug, Clone)]
pub struct Inherited {
    /// A row's id is this plus its position.
    pub first_row_id: Int64Array,
    pub version: Int64Array,
}

/// What is known of one field in each file, masked rows included. NULL is always unknown.
///
/// These are bounds, not values: the codec widens whatever its format
/// truncates. `lower` and `upper` have the layout of the field's current
/// type, and say nothing of NULLs and NaNs.
#[derive(Debug, Clone)]
pub struct Bounds {
    pub lower: ArrayRef,
    pub upper: ArrayRef,
    /// Rows in which the field, or a struct above it, is NULL. Exact, or unknown.
    pub nulls: Int64Array,
    pub nans: Int64Array,
}

impl FileSet {
    pub fn len(&self) -> usize {
        self.paths.len()
    }

    pub fn is_empty(&self) -> bool {
        self.paths.is_empty()
    }

    pub fn files(self: &Arc<Self>) -> impl Iterator<Item = DataFile> + use<> {
        let set = self.clone();
        (0..set.len()).map(move |row| DataFile { set: set.clone(), row })
    }
}

/// One row of a [`FileSet`].
#[derive(Debug, Clone)]
pub struct DataFile {
    pub set: Arc<FileSet>,
    pub row: usize,
}

pub(crate) fn count_at(counts: &Int64Array, row: usize) -> Option<u64> {
    counts.is_valid(row).then(|| u64::try_from(counts.value(row)).ok()).flatten()
}

impl DataFile {
    pub fn location(&self) -> Location {
        Location::from_normal(self.set.paths.value(self.row))
    }

    pub fn size(&self) -> u64 {
        count_at(&self.set.sizes, self.row).unwrap_or(0)
    }

    /// Rows in the file, masked ones too.
    pub fn rows(&self) -> Option<u64> {
        count_at(&self.set.rows, self.row)
    }

    /// Rows that a scan yields, if the log alone tells.
    pub fn live_rows(&self) -> Option<u64> {
        self.rows()?.checked_sub(count_at(&self.set.hidden, self.row)?)
    }

    pub fn may_have_overlays(&self) -> bool {
        count_at(&self.set.hidden, self.row) != Some(0)
    }

    /// What a [`crate::Detached`] knows of the file. To know nothing is a fault: hidden rows would show.
    pub fn among<'a, T>(&self, known: &'a HashMap<Location, T>) -> Result<&'a T> {
        let location = self.location();
        known.get(&location).ok_or_else(|| Error::internal(format!("{location} came without its overlays")))
    }

    pub fn partition(&self) -> Vec<Option<Value>> {
        self.set.partition.iter().map(|values| Value::at(values, self.row)).collect()
    }
}

/// Something that hides rows of a data file.
#[derive(Debug, Clone)]
pub enum Overlay {
    /// Row positions: a deletion vector, or position deletes.
    Mask(Arc<RoaringTreemap>),
    /// Equality deletes.
    Keys(Arc<KeyFile>),
}

/// A data file of keys. A row whose key is in it is deleted; NULL matches NULL.
#[derive(Debug, Serialize, Deserialize)]
pub struct KeyFile {
    pub location: Location,
    /// The key's columns, which the table may have dropped since. A struct holds its key fields alone.
    pub columns: Vec<Field>,
}
