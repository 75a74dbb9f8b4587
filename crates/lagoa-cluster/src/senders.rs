//! Sees that a task reads the rows of each task of an earlier stage exactly once.
//!
//! When Ballista starts a stage over, it keeps the files of the first attempt beside those of the second, and gives
//! their tasks the same numbers. So each file's number here tells its attempt and its sender apart.

use std::collections::BTreeMap;
use std::sync::Arc;

use ballista_core::execution_plans::{ShuffleReaderExec, SortShuffleWriterExec};
use ballista_core::serde::protobuf::{self, ShuffleWritePartition};
use ballista_core::serde::scheduler::PartitionLocation;
use lagoa_table::{Error, ErrorKind, Result};

use crate::fragment::Plan;

const BITS: u32 = 24;

/// It is higher for a later attempt at the same `partition`.
pub(crate) fn file_number(stage_attempt: u32, task: u32, partition: usize) -> u64 {
    (u64::from(stage_attempt) << BITS | u64::from(task)) << BITS | partition as u64
}

fn sender(file: &PartitionLocation) -> u64 {
    file.file_id.unwrap_or_default() & ((1 << BITS) - 1)
}

/// What a `writer` has `sent`, with the partitions that got no rows. Their readers can then count the senders.
pub(crate) fn with_empty(
    writer: &Plan,
    file: u64,
    sent: Vec<ShuffleWritePartition>,
) -> Vec<ShuffleWritePartition> {
    let Some(writer) = writer.downcast_ref::<SortShuffleWriterExec>() else { return sent };
    let empty = |partition_id| ShuffleWritePartition {
        partition_id,
        file_id: Some(file),
        is_sort_shuffle: true,
        ..Default::default()
    };
    let count = writer.shuffle_output_partitioning().partition_count() as u64;
    let all = (0..count).map(empty).chain(sent).map(|part| (part.partition_id, part));
    BTreeMap::from_iter(all).into_values().collect()
}

/// `input` with only the last file of each sender, if it is a shuffle. Each partition must have so many `senders`.
pub(crate) fn once_each(input: &Plan, senders: usize) -> Result<Plan> {
    let Some(mut reader) = input.downcast_ref::<ShuffleReaderExec>().cloned() else {
        return Ok(input.clone());
    };
    for files in &mut reader.partition {
        files.sort_by_key(|file| (sender(file), std::cmp::Reverse(file.file_id)));
        files.dedup_by_key(|file| sender(file));
        if files.len() != senders {
            return Err(Error::new(ErrorKind::Lost, "the cluster has lost the rows of an earlier stage")
                .hint("see that the executors run, and run the statement again"));
        }
        files.retain(|file| Into::<protobuf::PartitionStats>::into(file.partition_stats).num_rows != 0);
    }
    Ok(Arc::new(reader))
}

#[cfg(test)]
mod tests {
    use arrow::datatypes::Schema;
    use ballista_core::serde::scheduler::{ExecutorMetadata, PartitionId, PartitionStats};
    use datafusion::physical_plan::Partitioning;

    use super::*;

    fn read(files: &[(u64, u64)], senders: usize) -> Result<Vec<u64>> {
        let location = |(file, rows): &(u64, u64)| PartitionLocation {
            map_partition_id: 0,
            partition_id: PartitionId { job_id: "job".to_owned().into(), stage_id: 1, partition_id: 0 },
            executor_meta: ExecutorMetadata {
                id: String::new(),
                host: String::new(),
                port: 0,
                grpc_port: 0,
                specification: Default::default(),
                os_info: Default::default(),
            },
            partition_stats: PartitionStats::new(Some(*rows), None, None),
            file_id: Some(*file),
            is_sort_shuffle: true,
        };
        let (files, one) = (files.iter().map(location).collect(), Partitioning::UnknownPartitioning(1));
        let reader = ShuffleReaderExec::try_new(1, vec![files], Schema::empty().into(), one).unwrap();
        let reader = once_each(&(Arc::new(reader) as Plan), senders)?;
        let files = &reader.downcast_ref::<ShuffleReaderExec>().unwrap().partition[0];
        Ok(files.iter().flat_map(|file| file.file_id).collect())
    }

    #[test]
    fn of_a_stage_that_was_started_over_each_sender_is_read_once() {
        let (stale, first, second) = (file_number(0, 1, 1), file_number(1, 1, 0), file_number(1, 0, 1));
        assert_eq!(read(&[(stale, 5), (second, 5), (first, 7)], 2).unwrap(), [first, second]);
        assert_eq!(read(&[(first, 0), (second, 5)], 2).unwrap(), [second]);
        assert_eq!(read(&[(stale, 5), (second, 5)], 2).unwrap_err().kind(), ErrorKind::Lost);
    }
}
