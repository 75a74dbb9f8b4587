//! A view of a text keeps alive, and is sent with, the whole page that it points into.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, RecordBatchOptions};
use arrow::error::ArrowError;

/// `batch` with copies of the texts that use little of their pages.
pub fn compacted(batch: &RecordBatch) -> Result<RecordBatch, ArrowError> {
    let compact = |column: &ArrayRef| {
        let views = column.as_string_view_opt()?;
        let held: usize = views.data_buffers().iter().map(|buffer| buffer.len()).sum();
        (held > 2 * views.total_buffer_bytes_used()).then(|| Arc::new(views.gc()) as ArrayRef)
    };
    let columns = batch.columns().iter().map(|column| compact(column).unwrap_or_else(|| column.clone()));
    let rows = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    RecordBatch::try_new_with_options(batch.schema(), columns.collect(), &rows)
}
