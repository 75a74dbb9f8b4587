//! Internal to Lagoa: S3, Azure and Google Cloud Storage, as the storage of tables.
//!
//! [`Stores`] sends each call to the file system or to a bucket. [`Guard`] refuses the calls that a
//! session or a table must not make.

mod address;
mod client;
mod fault;
mod guard;
mod objects;
mod profile;
mod route;
mod settings;
mod stores;
mod tails;
mod transport;
mod upload;

pub use guard::Guard;
use lagoa_table::lock;
pub use route::{Grant, Vended};
pub use stores::{Access, Stores};
