//! Log files, and what they make of a file slice.

pub(crate) mod block;
pub(crate) mod deletes;
mod extent;
mod merge;
mod reader;
mod records;
mod transcode;

pub(crate) use extent::Extent;
pub(crate) use merge::{Merged, merge};
pub use reader::detached;
pub(crate) use reader::{LogReader, detach};
