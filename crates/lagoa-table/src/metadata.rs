//! What a table is, apart from its rows: schema, partitioning, rules and file layout.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Field, FieldId, PartitionSpec, Schema, SortKey, Stored, Type};

#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
pub struct Metadata {
    pub schema: Schema,
    /// The highest id that any schema of the table has used. A new field takes the next.
    pub last_field_id: FieldId,
    /// How new files are partitioned.
    pub spec: Arc<PartitionSpec>,
    /// The fields by which OPTIMIZE orders rows, from `CLUSTER BY`.
    pub clustering: Vec<FieldId>,
    /// How the rows of a new file are sorted, from `WRITE ORDERED BY`.
    pub order: Vec<SortKey>,
    pub properties: BTreeMap<String, String>,
    pub comment: Option<String>,
    /// Conditions that must be true of every row that is written.
    pub checks: Vec<Check>,
    /// Decided by the codec, whatever a statement asks for.
    pub layout: Layout,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Check {
    pub name: String,
    pub sql: String,
}

/// How the table's data files are read and written.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Layout {
    /// Match fields by their stored ids in a file that has ids, rather than by their stored names.
    pub match_by_id: bool,
    /// Whether data files hold their identity partition columns. If not, a
    /// reader takes the partition value even from a file that has the column.
    pub stores_partition_columns: bool,
    /// Whether an empty string or binary partition value is NULL.
    pub empty_partition_is_null: bool,
    pub compression: Codec,
    /// A file is closed once it has about this many bytes.
    pub target_file_size: u64,
    pub lineage: Option<Lineage>,
    pub stamps: Vec<Stamp>,
    /// Whether even small decimals are stored as bytes, for readers that go through Avro.
    pub fixed_width_decimals: bool,
}

/// A column that the codec fills in. A query sees it only by its name, and it moves with its row.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Stamp {
    pub field: Field,
    /// If not, an update makes it NULL.
    pub outlives_update: bool,
}

/// The hidden columns in which a row that moves to another file keeps its identity.
///
/// Where one is NULL or absent, the row inherits it from its file: see [`crate::Inherited`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Lineage {
    pub row_id: Stored,
    /// The version that last changed the row.
    pub version: Stored,
}

impl Lineage {
    /// Reserved, as in the Iceberg specification.
    pub const ROW_ID: FieldId = 2_147_483_540;
    pub const VERSION: FieldId = 2_147_483_539;

    pub fn fields(&self) -> [Field; 2] {
        [
            (Self::ROW_ID, "_row_id", &self.row_id),
            (Self::VERSION, "_last_updated_sequence_number", &self.version),
        ]
        .map(|(id, name, stored)| Field { stored: stored.clone(), ..Field::new(id, name, Type::Long) })
    }
}

impl Metadata {
    /// The property that ends a log: the table goes on in the same folder, in the format that it names.
    pub const SUCCESSOR: &str = "lagoa.converted-to";

    pub fn successor(&self) -> Option<&str> {
        self.properties.get(Self::SUCCESSOR).map(String::as_str)
    }

    /// The hidden columns that move with a row: its lineage, and its stamps.
    pub fn carried(&self) -> Vec<Stamp> {
        let stamp = |field: Field| Stamp { outlives_update: field.id == Lineage::ROW_ID, field };
        self.layout
            .lineage
            .iter()
            .flat_map(Lineage::fields)
            .map(stamp)
            .chain(self.layout.stamps.clone())
            .collect()
    }

    /// The table as a write that moves rows sees it: with the columns that they carry last.
    pub fn with_lineage(self: &Arc<Self>) -> Arc<Self> {
        let mut carrying = self.clone();
        for Stamp { field, .. } in self.carried() {
            Arc::make_mut(&mut carrying).schema.fields.push(field);
        }
        carrying
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Codec {
    None,
    Snappy,
    Gzip,
    Lz4,
    Zstd,
}

impl Default for Layout {
    fn default() -> Self {
        Self {
            match_by_id: false,
            stores_partition_columns: true,
            empty_partition_is_null: false,
            compression: Codec::Snappy,
            target_file_size: 128 << 20,
            lineage: None,
            stamps: Vec::new(),
            fixed_width_decimals: false,
        }
    }
}
