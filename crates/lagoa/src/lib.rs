//! Spark SQL on Delta Lake, Iceberg and Hudi tables, in your own process.
//!
//! Open a [`Session`] on a warehouse, give it a statement, and take Arrow batches from its [`Rows`].
//! It runs on the caller's Tokio runtime.
//!
//! ```no_run
#![doc = include_str!("../examples/embed.rs")]
//! ```
#![warn(missing_docs)]

mod catalog;
#[doc(hidden)]
pub mod cluster;
mod config;
mod convert;
mod ddl;
mod dml;
mod error;
mod files;
mod history;
mod inspect;
mod load;
mod locate;
mod maintain;
mod parameter;
mod print;
mod progress;
mod rows;
mod scan;
mod session;
mod source;
mod streams;
mod write;

pub use arrow;
pub use config::parse_size;
pub use datafusion;
pub use error::{Error, ErrorKind, Result};
#[doc(hidden)]
pub use files::export::TextEncoder;
pub use object_store;
pub use parameter::Parameter;
pub use print::{Printer, type_name};
pub use progress::{Commit, Outcome, Progress};
pub use rows::{Rows, Written};
pub use session::{Builder, Piece, STACK_SIZE, Session, Statement, split};
pub use source::Source;
