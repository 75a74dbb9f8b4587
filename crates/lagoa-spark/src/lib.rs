//! Internal to Lagoa: Spark's types, casts, operators and functions on DataFusion.
//!
//! Every expression is typed and coerced here as it is built, so DataFusion's own coercion never has a
//! choice to make. A [`Typed`] goes in, and a [`Typed`] comes out.

pub mod cast;
pub mod coerce;
pub mod ddl;
pub mod decimal;
mod env;
pub mod error;
pub mod functions;
pub mod kernel;
pub mod ops;
pub mod order;
pub mod origin;
mod typed;
pub mod types;

pub use datafusion::common::Result;
pub use env::{Env, Zone};
pub use typed::Typed;
