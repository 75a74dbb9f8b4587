//! Reads rows of a Parquet file by their positions.

use std::sync::Arc;

use arrow::array::{RecordBatch, UInt64Array};
use arrow::compute::{concat_batches, take_record_batch};
use arrow::datatypes::SchemaRef;
use lagoa_parquet::{ParquetFile, position_ranges, positions_within};
use lagoa_table::{Field, Result, Schema, compacted};
use roaring::RoaringTreemap;

pub(crate) fn schema(columns: &[Field]) -> SchemaRef {
    Arc::new(Schema::new(columns.to_vec()).to_arrow())
}

pub(crate) fn all(count: u64) -> RoaringTreemap {
    let mut positions = RoaringTreemap::new();
    positions.insert_range(..count);
    positions
}

/// Shows `columns` of the `wanted` rows, or of all, a batch at a time and with their numbers. Those count
/// from `first`.
pub(crate) async fn visit(
    (first, file): (u64, &Arc<ParquetFile>),
    columns: &[Field],
    wanted: Option<&RoaringTreemap>,
    mut visit: impl FnMut(&RecordBatch, &[u64]) -> Result<()>,
) -> Result<()> {
    let mut numbers = Vec::new();
    for (group, all) in file.groups().iter().enumerate() {
        let range = first + all.start..first + all.end;
        let ranges =
            match wanted.filter(|wanted| wanted.range_cardinality(range.clone()) < all.end - all.start) {
                Some(wanted) => position_ranges(positions_within(wanted, range).map(|number| number - first)),
                None => vec![all.clone()],
            };
        let span = ranges.first().zip(ranges.last()).map(|(first, last)| first.start..last.end);
        let Some(span) = span.filter(|span| !span.is_empty()) else { continue };
        let batches = file.fetch_rows(group, columns, span).await?.read(columns, &ranges)?;
        let mut positions = ranges.into_iter().flatten();
        for batch in batches {
            let batch = batch?;
            numbers.clear();
            numbers.extend(positions.by_ref().take(batch.num_rows()).map(|position| first + position));
            visit(&batch, &numbers)?;
        }
    }
    Ok(())
}

/// `columns` of the rows with these numbers, in this order. Each file comes with the number of its first row.
pub(crate) async fn take(
    files: &[(u64, Arc<ParquetFile>)],
    columns: &[Field],
    numbers: &[u64],
) -> Result<RecordBatch> {
    let mut sorted = numbers.to_vec();
    sorted.sort_unstable();
    sorted.dedup();
    let (wanted, mut batches) = (RoaringTreemap::from_iter(&sorted), Vec::new());
    for (first, file) in files {
        visit((*first, file), columns, Some(&wanted), |batch, _| {
            batches.push(compacted(batch)?);
            Ok(())
        })
        .await?;
    }
    let batch = concat_batches(&schema(columns), &batches)?;
    drop(batches);
    if sorted == numbers {
        return Ok(batch);
    }
    let places = numbers.iter().map(|number| sorted.partition_point(|other| other < number) as u64);
    Ok(take_record_batch(&batch, &UInt64Array::from_iter_values(places))?)
}

/// `columns` of the rows at `positions`, in this order.
pub(crate) async fn at(file: &Arc<ParquetFile>, columns: &[Field], positions: &[u64]) -> Result<RecordBatch> {
    take(&[(0, file.clone())], columns, positions).await
}
