//! Internal to Lagoa: a table's Parquet data files, read by field and written by column chunk.
//!
//! One reader serves scans and rewrites, so both see the same rows at the same
//! positions. One encoder serves new files and rewritten ones, which may mix
//! fresh column chunks with chunks copied from the file that they replace.

mod bounds;
mod read;
#[cfg(test)]
mod tests;
mod words;
mod write;

/// The key, in a footer, of the order that OPTIMIZE gave the file's rows.
const ORDER_KEY: &str = "lagoa.order";

pub use read::{
    Batches, Binding, Group, Hidden, KeyCache, ParquetFile, Patch, Positions, Selection, common_footer,
    conform, position_ranges, positions_within,
};
pub use write::{EncodedGroup, Encoder, FileWriter, GroupEncoder, decimal_width, require_not_null};
