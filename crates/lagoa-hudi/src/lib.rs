//! Internal to Lagoa: the Apache Hudi codec, for table versions 6, 8 and 9.
//!
//! Hudi keeps rows in file groups, and changes them by key. The model keeps them in files, and changes
//! them by position. So a file slice is shown as two data files: its base file, in which the rows that
//! log files supersede are masked, and its log records, in which those that do not survive are. A write comes back as masks and
//! new rows, which `write` sends to the file groups that hold their keys.

mod config;
mod definition;
mod files;
mod history;
mod key_set;
mod keys;
mod log;
mod logs;
mod partition;
mod properties;
mod reach;
mod rows;
mod schema;
mod slices;
mod table;
mod timeline;
mod view;
mod write;

pub use log::HudiLog;
pub use logs::detached;
pub use write::namer;

/// How many small files are read side by side.
const READS_AT_ONCE: usize = 16;

type FastMap<K, V> = std::collections::HashMap<K, V, ahash::RandomState>;
