//! Internal to Lagoa: the Delta Lake codec.
//!
//! It translates a `_delta_log` folder to the table model and back, in the
//! words of Delta's `PROTOCOL.md`. Data files are the shared code's business.
//!
//! Reading goes from `listing` through `commit` and `checkpoint` to a `state`,
//! whose files `replay` reconciles and `files` translates. Writing starts in `write`.

mod actions;
mod changes;
mod checkpoint;
mod cleanup;
mod columns;
mod commit;
mod definition;
mod files;
mod history;
mod lines;
mod listing;
mod log;
mod overlays;
mod reach;
mod replay;
mod state;
mod stats;
mod text;
mod vector;
mod write;

pub use definition::schema::field_json;
use lagoa_table::cores;
pub use log::DeltaLog;
pub use overlays::detached;
pub use write::namer;

/// How many log files are read at once.
const CONCURRENT_READS: usize = 32;
