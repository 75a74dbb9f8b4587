//! Upkeep: statements that change a table's files and none of its rows.

mod arguments;
mod bins;
mod curve;
mod mover;
mod moving;
mod optimize;
mod partitions;
mod procedures;
mod refs;
mod vacuum;

pub(crate) use mover::copy_rows;
pub(crate) use moving::{Moving, PackedMove};
pub(crate) use optimize::optimize;
pub(crate) use procedures::call;
pub(crate) use refs::alter_ref;
pub(crate) use vacuum::vacuum;
