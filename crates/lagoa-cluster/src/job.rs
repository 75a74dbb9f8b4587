//! What a client asks of a cluster, and what it is told.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use lagoa_table::Error;
use lagoa_table::wire::Blob;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::Part;

#[derive(Serialize, Deserialize)]
pub struct Job {
    /// What every task is given.
    pub shared: Blob,
    /// Its partitions are the job's result.
    pub last: Stage,
}

/// Work that needs no exchange of rows, with one task for each partition.
#[derive(Serialize, Deserialize)]
pub struct Stage {
    pub id: usize,
    pub schema: SchemaRef,
    pub plan: Blob,
    /// What only one partition's task is given.
    pub shares: Vec<Blob>,
    pub inputs: Vec<Input>,
}

#[derive(Serialize, Deserialize)]
pub enum Input {
    /// Each task reads the rows whose columns at `keys` hash to its partition.
    Hashed { from: Stage, keys: Vec<usize> },
    /// Each task may read every partition.
    Whole(Stage),
    /// The partitions of these, one after another. Each task reads its own.
    Union(Vec<Stage>),
}

/// Counts that rise as a task runs.
pub type Tally = [u64; 4];

/// The state of one attempt at one partition of a stage.
#[derive(Clone, Serialize, Deserialize)]
pub struct Report {
    pub stage: usize,
    pub partition: usize,
    pub attempt: Uuid,
    /// The executor's address.
    pub executor: Arc<str>,
    pub tally: Tally,
    /// What the runner has to say, once the attempt has ended. One that was stopped never tells.
    pub end: Option<Result<Blob, Error>>,
}

/// How a job ended.
#[derive(Serialize, Deserialize)]
pub(crate) struct Outcome {
    pub parts: Result<Vec<Part>, Error>,
    pub reports: Vec<Report>,
}

/// The servers' calls beside Ballista's own.
pub(crate) mod route {
    /// From a name and a job to its outcome. Hanging up cancels the job, or releases its result.
    pub const RUN: &str = "/lagoa/run";
    /// From a running job's name to its tally.
    pub const WATCH: &str = "/lagoa/watch";
    /// From nothing to the number of threads that the executors have.
    pub const THREADS: &str = "/lagoa/threads";
    /// From reports, each with its job's name, to nothing.
    pub const REPORT: &str = "/lagoa/report";
    /// An executor's: from a part of a result and some of its columns to their rows.
    pub const COLUMNS: &str = "/lagoa/columns";
}

/// Of each partition, the attempt that has come furthest counts.
pub(crate) fn tally<'a>(reports: impl IntoIterator<Item = &'a Report>) -> Tally {
    let mut furthest = std::collections::HashMap::<_, Tally>::new();
    for report in reports {
        let known = furthest.entry((report.stage, report.partition)).or_default();
        *known = std::array::from_fn(|at| known[at].max(report.tally[at]));
    }
    std::array::from_fn(|at| furthest.values().map(|tally| tally[at]).sum())
}
