//! Internal to Lagoa: the Apache Iceberg codec.
//!
//! A table is a tree of immutable files. A pointer names the current metadata
//! file, which lists snapshots; a snapshot's manifest list names manifests;
//! and a manifest lists data files or delete files. Reading walks down that
//! tree. A commit writes the branches that change and swaps the pointer.

mod avro;
mod branches;
mod changes;
mod deletes;
mod diff;
mod expire;
mod files;
mod history;
mod log;
mod manifest;
mod manifest_list;
mod marks;
mod metrics;
mod order;
mod outline;
mod overlays;
mod paths;
mod pointer;
mod positions;
mod properties;
mod reach;
mod schema;
mod snapshots;
mod spec;
mod table_metadata;
mod values;
mod view;
mod write;

use lagoa_table::lock;
pub use log::IcebergLog;
pub use overlays::detached;
pub use pointer::{Cataloged, Keeper, Listing, Manifests, Register, Service, is_metadata_file, spelled};
pub use reach::own_files;
pub use write::namer;

/// How many metadata or delete files are read or written at a time.
const CONCURRENCY: usize = 16;
