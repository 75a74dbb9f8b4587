//! What a statement did to a table, in terms that every format can commit.

use std::collections::{BTreeMap, HashSet};

use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{DataFile, FieldId, FileSet, Location, Predicate, Value};

#[derive(Debug, Clone)]
pub struct Change {
    /// Stored in the commit, so that a writer whose reply was lost can recognise it.
    pub id: Uuid,
    pub operation: Operation,
    /// `None` for a blind append, which depends on no row of the table.
    pub reads: Option<Reads>,
    /// Partitioned by the spec of the writer's metadata.
    pub added: Vec<NewFile>,
    pub removed: Vec<DataFile>,
    /// Files of the snapshot that a restore or a clone began with, to be committed as they are.
    pub adopted: Vec<DataFile>,
    /// At most one for a file. A file with no row left is removed instead.
    pub masks: Vec<Mask>,
    /// The changed rows with a `_change_type` column, where the capabilities ask for them.
    pub change_files: Vec<NewFile>,
    /// Whether the added files are ordered by the table's clustering fields.
    pub clustered: bool,
    /// The progress marks that it moves. They are committed even if no file is.
    pub marks: crate::MarkMoves,
}

impl Change {
    /// A change of no files.
    pub fn new(id: Uuid, operation: Operation) -> Self {
        Self {
            id,
            operation,
            reads: None,
            added: vec![],
            removed: vec![],
            adopted: vec![],
            masks: vec![],
            change_files: vec![],
            clustered: false,
            marks: BTreeMap::new(),
        }
    }

    pub fn touches_files(&self) -> bool {
        !(self.added.is_empty()
            && self.removed.is_empty()
            && self.masks.is_empty()
            && self.adopted.is_empty())
    }
}

#[derive(Debug, Clone)]
pub struct Operation {
    pub kind: OperationKind,
    /// For the history, such as `predicate`.
    pub parameters: BTreeMap<String, String>,
    pub counts: Counts,
    /// The user's own note on the commit.
    pub note: Option<String>,
    /// Whether a new row takes the place of one with its key, where rows have keys. `None` leaves it to the table.
    pub upserts: Option<bool>,
}

impl Operation {
    pub fn new(kind: OperationKind) -> Self {
        Self { kind, parameters: BTreeMap::new(), counts: Counts::default(), note: None, upserts: None }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OperationKind {
    Create,
    CreateAsSelect,
    Replace,
    ReplaceAsSelect,
    Append,
    Overwrite,
    Truncate,
    Update,
    Delete,
    Merge,
    /// A change of metadata alone, under Delta's name for it, such as `ADD COLUMNS`.
    Alter(&'static str),
    /// Moves rows between files and changes none.
    Optimize,
    /// Like `Optimize`, to be rid of deleted rows and dropped columns.
    Reorganize,
    Restore,
    Clone,
    /// Its added files were there before the table, so a failure leaves them be.
    Convert,
}

impl OperationKind {
    /// The table's folder has moved.
    pub const RENAME: Self = Self::Alter("RENAME TABLE");

    /// The name that `DESCRIBE HISTORY` shows, which is Delta's on every format.
    pub fn name(self) -> &'static str {
        match self {
            Self::Create => "CREATE TABLE",
            Self::CreateAsSelect => "CREATE TABLE AS SELECT",
            Self::Replace => "CREATE OR REPLACE TABLE",
            Self::ReplaceAsSelect => "CREATE OR REPLACE TABLE AS SELECT",
            Self::Append | Self::Overwrite => "WRITE",
            Self::Truncate => "TRUNCATE",
            Self::Update => "UPDATE",
            Self::Delete => "DELETE",
            Self::Merge => "MERGE",
            Self::Alter(name) => name,
            Self::Optimize => "OPTIMIZE",
            Self::Reorganize => "REORG",
            Self::Restore => "RESTORE",
            Self::Clone => "CLONE",
            Self::Convert => "CONVERT",
        }
    }

    /// Whether the table has the same rows afterwards, in other files.
    pub fn only_moves_rows(self) -> bool {
        matches!(self, Self::Optimize | Self::Reorganize)
    }
}

/// Rows, as the user sees them. Those that a rewrite only moves are `copied`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    pub inserted: u64,
    pub updated: u64,
    pub deleted: u64,
    pub copied: u64,
}

impl std::ops::AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.inserted += other.inserted;
        self.updated += other.updated;
        self.deleted += other.deleted;
        self.copied += other.copied;
    }
}

/// The rows of the table that the change depends on.
#[derive(Debug, Clone)]
pub struct Reads {
    /// No row outside this filter mattered.
    pub filter: Predicate,
    /// The files that the filter kept.
    pub files: HashSet<Location>,
}

/// A Parquet file that is written and synced, and that no commit names yet.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct NewFile {
    pub location: Location,
    pub size: u64,
    pub rows: u64,
    pub partition: Vec<Option<Value>>,
    /// For the primitive fields that the file stores outside lists and maps, in schema order.
    pub columns: Vec<ColumnStats>,
    /// Where each row group starts.
    pub split_offsets: Vec<u64>,
    /// Whether its rows are in the table's sort order.
    pub is_sorted: bool,
    /// Positions that are masked from the start, in a file that a conversion takes over.
    pub hidden: RoaringTreemap,
}

impl NewFile {
    /// One of no partition, of whose rows nothing is known but their number.
    pub fn new(location: Location, size: u64, rows: u64) -> Self {
        let (partition, columns, split_offsets, is_sorted, hidden) = Default::default();
        Self { location, size, rows, partition, columns, split_offsets, is_sorted, hidden }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ColumnStats {
    pub field: FieldId,
    /// Bounds of the values that are neither NULL nor NaN. Long text is already shortened.
    pub lower: Option<Value>,
    pub upper: Option<Value>,
    /// Rows in which the field, or a struct above it, is NULL.
    pub nulls: Option<u64>,
    /// Known for floating-point fields alone.
    pub nans: Option<u64>,
    pub bytes: u64,
}

#[derive(Debug, Clone)]
pub struct Mask {
    pub file: DataFile,
    /// The rows in the file, masked ones too.
    pub file_rows: u64,
    /// The positions that this change hides.
    pub new: RoaringTreemap,
    /// `new` and every position that a mask hid before.
    pub all: RoaringTreemap,
}

/// What other writers committed between two snapshots.
#[derive(Debug, Default)]
pub struct Diff {
    /// The older snapshot is no ancestor of the newer, or the commits between them are gone.
    pub forked: bool,
    /// The schema, partitioning, properties or protocol changed.
    pub metadata_changed: bool,
    /// Rows were deleted by a means that names no data file, such as equality deletes.
    pub unnamed_deletes: bool,
    /// Data files that were removed or masked, compacted ones too.
    pub touched: Vec<Location>,
    /// Files that were added with new or changed rows, with bounds for the filter's fields.
    pub added: Vec<FileSet>,
}
