//! Internal to Lagoa: the table model that every format shares.
//!
//! Scans, pruning, writes and commits are written once, against this model.
//! A format is a codec: it implements [`TableLog`], which translates its
//! metadata, and [`Writer`], which makes one commit attempt.

mod branching;
mod change;
mod commit;
mod conflict;
mod contents;
mod detached;
mod error;
mod files;
mod host;
mod location;
mod log;
mod marks;
mod metadata;
mod order;
mod outline;
pub mod parquet_guard;
mod partition;
mod past;
mod predicate;
mod prune;
mod reach;
mod schema;
mod snapshot;
mod storage;
mod sweep;
mod turn;
mod value;
mod views;
pub mod wire;

pub use branching::{Branching, MAIN};
pub use change::{Change, ColumnStats, Counts, Diff, Mask, NewFile, Operation, OperationKind, Reads};
pub use commit::{MAX_TRIES, back_off, commit, settle};
pub use contents::Contents;
pub use detached::{Detached, Namer};
pub use error::{Error, ErrorKind, Result};
pub use files::{Bounds, DataFile, FileSet, Inherited, KeyFile, Overlay};
pub use host::{Clock, Host, Ids};
pub use location::{Location, partition_folder};
pub use log::{Attempt, FileKind, TableLog, Writer};
pub use marks::{MarkMoves, MarkState, Marks, carry_marks, moved, moves_between};
pub use metadata::{Check, Codec, Layout, Lineage, Metadata, Stamp};
pub use order::SortKey;
pub use outline::{KeptSnapshot, ListedFile, ManifestSummary, NamedRef, Outline};
pub use partition::{PartitionField, PartitionSpec, Transform};
pub use past::{FileChanges, Step};
pub use predicate::{Comparison, Predicate, Test};
pub use prune::{Extent, Verdict, judge};
pub use reach::{Expiry, HOUR, LONGEST_WRITE, Reach, Retention, Role};
pub use schema::{Field, FieldId, Generation, Schema, Stored, Type, find_by_name, is_variant};
pub use snapshot::{
    At, Capabilities, Commit, Particulars, Refusal, Snapshot, Version, WriteMode, format_time, pick_by_time,
};
pub use storage::{Disk, Entry, LocalStorage, Lock, NameTest, Storage, Upload};
pub use sweep::{Garbage, Limits, Sweep};
pub use turn::Turn;
pub use value::Value;
pub use views::compacted;

/// Locks what stays sound even if a holder panicked, such as a cache.
pub fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// How many pieces of metadata are decoded at once.
pub fn cores() -> usize {
    tokio::runtime::Handle::current().metrics().num_workers()
}
