//! A table as it was at one version, and the ways to name that version.

use std::any::Any;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Error, Metadata, Result};

/// The number that `VERSION AS OF` takes. It is a label: history gives the order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Version(pub i64);

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum At {
    Head,
    Version(Version),
    /// Microseconds since 1970.
    Time(i64),
    /// A branch or a tag.
    Ref(String),
}

#[derive(Clone)]
pub struct Snapshot {
    /// `None` for a table that has been created but, in its format's terms, has no version yet.
    pub version: Option<Version>,
    pub metadata: Arc<Metadata>,
    pub can: Capabilities,
    /// The codec's own view, for it alone to downcast.
    pub state: Arc<dyn Any + Send + Sync>,
}

impl Snapshot {
    pub fn state<T: Any + Send + Sync>(&self) -> Result<Arc<T>> {
        self.state
            .clone()
            .downcast()
            .map_err(|_| Error::internal("a snapshot was given to another format's codec"))
    }
}

/// `None` allows; an error refuses, and gives the reason and the way forward.
pub type Refusal = Option<Error>;

/// What shared code may do to this snapshot. It asks here, never for the format's name.
#[derive(Debug, Clone, Default)]
pub struct Capabilities {
    /// Against any write at all.
    pub no_writes: Refusal,
    /// Against removing rows, by any statement.
    pub no_removals: Refusal,
    /// Against moving a row to another file: an update, or a delete that rewrites.
    pub no_rewrites: Refusal,
    pub delete: WriteMode,
    pub update: WriteMode,
    pub merge: WriteMode,
    /// Whether the codec carries masks out by writing their files again, so that the table is copy-on-write.
    pub rewrites_masked_files: bool,
    /// Whether a write that changes single rows must list them in change files.
    pub change_files: bool,
    /// Whether a write with schema evolution widens a column to its source's type.
    pub widens_on_write: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize)]
pub enum WriteMode {
    /// Copy-on-write: a file with a changed row is replaced.
    #[default]
    Rewrite,
    /// Merge-on-read: changed rows are masked, and their new values go to new files.
    Mask,
}

/// What `DESCRIBE DETAIL` shows of a table beyond the model. A format leaves out what it has no word for.
#[derive(Debug, Clone, Default)]
pub struct Particulars {
    pub id: Option<String>,
    /// Microseconds since 1970.
    pub created: Option<i64>,
    pub min_reader_version: Option<i32>,
    pub min_writer_version: Option<i32>,
    pub features: Vec<String>,
}

/// One entry of a table's history.
#[derive(Debug, Clone)]
pub struct Commit {
    pub version: Version,
    /// Microseconds since 1970.
    pub time: i64,
    pub user: Option<String>,
    pub operation: String,
    pub parameters: BTreeMap<String, String>,
    pub metrics: BTreeMap<String, String>,
    pub note: Option<String>,
    pub engine: Option<String>,
}

/// Microseconds since 1970, as an error message shows them.
pub fn format_time(micros: i64) -> String {
    chrono::DateTime::from_timestamp_micros(micros)
        .map_or_else(|| format!("{micros} µs"), |time| time.format("%Y-%m-%d %H:%M:%S%.f UTC").to_string())
}

/// The position of the last of `times` (commit times, oldest first) that is at or before `wanted`.
pub fn pick_by_time(table: &dyn fmt::Display, times: &[i64], wanted: i64, now: i64) -> Result<usize> {
    let (Some(first), Some(last)) = (times.first(), times.last()) else {
        return Err(Error::not_found(format!("{table} has no version yet")).hint("write to it first"));
    };
    let refuse = |why: &str| {
        Error::not_found(format!("{table} has no version at {}, which is {why}", format_time(wanted)))
            .hint(format!("its versions run from {} to {}", format_time(*first), format_time(*last)))
    };
    if wanted > now.max(*last) {
        return Err(refuse("in the future"));
    }
    times.iter().rposition(|time| *time <= wanted).ok_or_else(|| refuse("before the oldest one"))
}
