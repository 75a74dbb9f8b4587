//! Reads a data file as the table's fields, one row group at a time.

mod batches;
mod binding;
mod conform;
mod content;
mod file;
mod flat;
mod group;
mod hidden;
mod legacy;
mod patch;
mod positions;
mod select;
mod splice;

pub use batches::Batches;
pub use binding::Binding;
pub use file::ParquetFile;
pub use group::Group;
pub use hidden::{Hidden, KeyCache};
pub use patch::Patch;
pub use positions::{Positions, position_ranges, positions_within};
pub use select::Selection;
pub use splice::common_footer;

pub use conform::conform;
pub(crate) use conform::leaf_count;
pub(crate) use group::Chunks;
