//! The log's actions, as they are spelled in JSON.
//!
//! `Add` and `Remove` are only written from here: they are read as Arrow columns.

use std::collections::BTreeMap;

use lagoa_table::{Error, Result};
use serde::{Deserialize, Deserializer, Serialize};

use crate::definition::Protocol;

/// Partition values and tags.
pub(crate) type Pairs = BTreeMap<String, Option<String>>;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Action<'a> {
    CommitInfo(&'a serde_json::Value),
    Protocol(&'a Protocol),
    MetaData(&'a MetaData),
    Txn(&'a Txn),
    DomainMetadata(&'a Domain),
    Add(&'a Add),
    Remove(&'a Remove),
    Cdc(&'a Cdc),
    CheckpointMetadata { version: i64 },
}

/// One line for each action.
pub(crate) fn to_lines<'a>(actions: impl IntoIterator<Item = &'a Action<'a>>) -> Result<Vec<u8>> {
    let mut lines = Vec::new();
    for action in actions {
        serde_json::to_writer(&mut lines, action)
            .map_err(|error| Error::internal(format!("an action cannot be written as JSON: {error}")))?;
        lines.push(b'\n');
    }
    Ok(lines)
}

#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct MetaData {
    pub id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    pub format: Format,
    pub schema_string: Option<String>,
    pub partition_columns: Vec<String>,
    #[serde(deserialize_with = "without_nulls")]
    pub configuration: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub created_time: Option<i64>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Format {
    pub provider: String,
    #[serde(deserialize_with = "without_nulls")]
    pub options: BTreeMap<String, String>,
}

impl Default for Format {
    fn default() -> Self {
        Self { provider: "parquet".into(), options: BTreeMap::new() }
    }
}

fn without_nulls<'de, D: Deserializer<'de>>(from: D) -> Result<BTreeMap<String, String>, D::Error> {
    let pairs = Option::<Pairs>::deserialize(from)?.unwrap_or_default();
    Ok(pairs.into_iter().filter_map(|(key, value)| Some((key, value?))).collect())
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Txn {
    pub app_id: String,
    pub version: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_updated: Option<i64>,
}

impl Txn {
    /// How the application ids of our progress marks start.
    const MARK: &str = "lagoa.";
    /// No action takes a transaction away, so this version stands for none.
    const CLEARED: i64 = -1;
    /// The end of the year 9999. `delta.setTransactionRetentionDuration` drops what was updated long
    /// ago, and in Spark also what has no such time.
    const NEVER_STALE: i64 = 253_402_300_799_000;

    pub fn of_mark((name, to): (&String, &Option<i64>)) -> Self {
        let (app_id, version) = (format!("{}{name}", Self::MARK), to.unwrap_or(Self::CLEARED));
        Self { app_id, version, last_updated: Some(Self::NEVER_STALE) }
    }

    pub fn to_mark(&self) -> Option<(String, i64)> {
        Some((self.app_id.strip_prefix(Self::MARK).filter(|_| self.version >= 0)?.into(), self.version))
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Domain {
    pub domain: String,
    pub configuration: Option<String>,
    #[serde(default)]
    pub removed: bool,
}

impl Domain {
    pub const CLUSTERING: &str = "delta.clustering";
    pub const ROW_TRACKING: &str = "delta.rowTracking";

    pub fn new(domain: &str, configuration: &serde_json::Value) -> Self {
        Self { domain: domain.into(), configuration: Some(configuration.to_string()), removed: false }
    }

    /// One member of the configuration, which system domains keep as a JSON object.
    pub fn member(&self, key: &str) -> Option<serde_json::Value> {
        serde_json::from_str::<serde_json::Value>(self.configuration.as_ref()?).ok()?.get(key).cloned()
    }
}

#[derive(Debug, Deserialize)]
pub(crate) struct Sidecar {
    pub path: String,
}

/// Where a deletion vector is kept.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Descriptor {
    pub storage_type: String,
    pub path_or_inline_dv: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offset: Option<i32>,
    pub size_in_bytes: i32,
    pub cardinality: i64,
}

/// What an `add` and the `remove` that cancels it have in common.
#[derive(Debug, Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct LogicalFile {
    pub path: String,
    pub partition_values: Pairs,
    pub size: i64,
    #[serde(skip_serializing_if = "Pairs::is_empty")]
    pub tags: Pairs,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deletion_vector: Option<Descriptor>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base_row_id: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default_row_commit_version: Option<i64>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Add {
    #[serde(flatten)]
    pub file: LogicalFile,
    pub modification_time: i64,
    pub data_change: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stats: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clustering_provider: Option<String>,
}

impl Add {
    /// The clustering provider of Spark's files and of ours, so that each may cluster the other's again.
    pub const LIQUID: &str = "liquid";
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Remove {
    #[serde(flatten)]
    pub file: LogicalFile,
    pub deletion_timestamp: i64,
    pub data_change: bool,
    pub extended_file_metadata: bool,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Cdc {
    #[serde(flatten)]
    pub file: LogicalFile,
    pub data_change: bool,
}
