//! Divides work among tasks.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use arrow::array::{AsArray, Int32Array, RecordBatch};
use arrow::datatypes::Int32Type;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::Partitioning;
use datafusion::physical_plan::metrics::Time;
use datafusion::physical_plan::repartition::BatchPartitioner;
use lagoa_table::Result;

use crate::dml::Ours;

/// So many shares of about equal weight.
pub(crate) fn share_out<T>(mut items: Vec<(T, u64)>, count: usize) -> Vec<Vec<T>> {
    let mut shares: Vec<_> = (0..count).map(|_| Vec::new()).collect();
    let mut lightest: BinaryHeap<_> = (0..count).map(|share| Reverse((0, share))).collect();
    items.sort_by_key(|(_, weight)| Reverse(*weight));
    for (item, weight) in items {
        if let Some(mut next) = lightest.peek_mut() {
            let Reverse((load, share)) = &mut *next;
            *load += weight.max(1);
            shares[*share].push(item);
        }
    }
    shares
}

/// For each of so many partitions, a number that a shuffle sends there.
pub(crate) fn keys_of_partitions(count: usize) -> Result<Vec<i32>> {
    let by = Partitioning::Hash(vec![Arc::new(Column::new("key", 0))], count);
    let mut partitioner = BatchPartitioner::try_new(by, Time::new(), 0, 1).ours()?;
    let (mut keys, mut tried) = (vec![None; count], 0..);
    while keys.contains(&None) {
        let more = Arc::new(Int32Array::from_iter_values(tried.by_ref().take(8 * count)));
        let note = |partition: usize, sent: RecordBatch| {
            keys[partition] =
                sent.column(0).as_primitive::<Int32Type>().values().first().copied().or(keys[partition]);
            Ok(())
        };
        partitioner.partition(RecordBatch::try_from_iter([("key", more as _)])?, note).ours()?;
    }
    Ok(keys.into_iter().flatten().collect())
}
