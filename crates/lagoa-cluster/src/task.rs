//! Hands one partition of a stage to the runner, and keeps what it has to report.

use std::sync::{Arc, Mutex};

use arrow::array::RecordBatch;
use ballista_core::error::BallistaError;
use ballista_core::serde::protobuf::FailedTask;
use datafusion::common::internal_datafusion_err;
use datafusion::error::DataFusionError;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use lagoa_table::wire::Blob;
use lagoa_table::{Error, ErrorKind, Result, lock};
use tokio::sync::watch;
use uuid::Uuid;

use crate::fetch::Fetcher;
use crate::fragment::{Common, Feed, Fragment, Plan};
use crate::scheduler::fault;
use crate::{Part, Report, Tally, senders};

pub type Batches = BoxStream<'static, Result<RecordBatch>>;

/// Reads the bytes of stages, and does their work.
pub trait Runner: Send + Sync {
    /// With the memory that shuffles share with the runner's own work.
    fn runtime(&self) -> Arc<RuntimeEnv>;

    fn start(&self, task: Task<'_>) -> Result<(Batches, Arc<dyn Running>)>;
}

/// A runner's view of a task that it has started.
pub trait Running: Send + Sync {
    fn tally(&self) -> Tally;

    /// What the client is to know of a task that has ended well.
    fn account(&self) -> Result<Blob>;
}

pub struct Task<'a> {
    pub shared: &'a [u8],
    pub plan: &'a [u8],
    pub partition: usize,
    pub share: &'a [u8],
    pub inflow: Inflow,
}

/// The rows that come to a task from other tasks.
#[derive(Clone)]
pub struct Inflow {
    /// Each with whether it has all its partitions, or else only the task's.
    inputs: Vec<(Plan, bool)>,
    context: Arc<TaskContext>,
    scope: Arc<Scope>,
}

impl Inflow {
    /// One partition of the stage's input at `input`.
    pub fn read(&self, input: usize, partition: usize) -> Batches {
        let ((plan, is_whole), scope) = (&self.inputs[input], self.scope.clone());
        let batches = plan.execute(if *is_whole { partition } else { 0 }, self.context.clone());
        let failed = move |error: DataFusionError| {
            let told = Error::new(
                ErrorKind::Storage,
                format!("the rows of an earlier stage cannot be read: {error}"),
            );
            let failure = FailedTask::from(BallistaError::from(error));
            lock(&scope.unread).get_or_insert(failure);
            told
        };
        stream::iter([batches]).try_flatten().map_err(failed).boxed()
    }

    /// A partition of an earlier job's result, as [`crate::Connection::fetch`] gives it.
    pub fn fetch(&self, part: Part, columns: Option<Vec<usize>>) -> Batches {
        self.scope.fetcher.read(part, columns)
    }

    /// The address of the executor that runs the task.
    pub fn executor(&self) -> &str {
        &self.scope.executor
    }
}

/// With its job's name. It is not running if it failed to start.
type Started = (Uuid, Report, Option<Arc<dyn Running>>);

/// One task of Ballista's. Below a union, it runs a partition of more than one stage.
pub(crate) struct Scope {
    pub runner: Arc<dyn Runner>,
    pub fetcher: Fetcher,
    pub executor: Arc<str>,
    /// Ballista's writers run on tasks of their own, which only an error from their input stops.
    pub is_cancelled: watch::Sender<bool>,
    pub started: Mutex<Vec<Started>>,
    /// The runner's error.
    pub failure: Mutex<Option<Error>>,
    /// Why an input could not be read, as Ballista must hear it to run the earlier stage again.
    pub unread: Mutex<Option<FailedTask>>,
}

impl Scope {
    /// With their jobs' names. `end` makes the last word of each.
    pub fn reports(&self, end: impl Fn(Option<&dyn Running>) -> Option<Result<Blob>>) -> Vec<(Uuid, Report)> {
        let report = |(job, report, running): &Started| {
            let tally = running.as_ref().map(|running| running.tally()).unwrap_or_default();
            (*job, Report { tally, end: end(running.as_deref()), ..report.clone() })
        };
        lock(&self.started).iter().map(report).collect()
    }

    fn start(
        &self,
        common: &Common,
        (partition, share): (usize, Blob),
        inflow: Result<Inflow>,
    ) -> Result<Batches> {
        let task =
            |inflow| Task { shared: &common.shared, plan: &common.plan, partition, share: &share, inflow };
        let started = inflow.and_then(|inflow| self.runner.start(task(inflow)));
        let (stage, executor) = (common.stage, self.executor.clone());
        let report = Report { stage, partition, attempt: Uuid::new_v4(), executor, tally: [0; 4], end: None };
        let running = started.as_ref().ok().map(|(_, running)| running.clone());
        lock(&self.started).push((common.job, report, running));
        Ok(started?.0)
    }
}

pub(crate) fn execute(
    fragment: &Fragment,
    partition: usize,
    context: Arc<TaskContext>,
) -> datafusion::error::Result<SendableRecordBatchStream> {
    let scope = context.session_config().get_extension::<Scope>();
    let scope = scope.ok_or_else(|| internal_datafusion_err!("a stage is run outside an executor"))?;
    let (own, starting) = (fragment.clone(), scope.clone());
    let started = stream::once(async move {
        let share = own.share(partition, context.clone()).await.map_err(fault)?;
        let input = |(input, feed): (&Plan, &Feed)| {
            let partitions = input.downcast_ref().map_or(input, CoalescePartitionsExec::input);
            Ok((senders::once_each(partitions, feed.senders)?, feed.is_whole))
        };
        let inputs = own.children[1..].iter().zip(&own.common.inputs).map(input).collect::<Result<_>>();
        starting.start(
            &own.common,
            share,
            inputs.map(|inputs| Inflow { inputs, context, scope: starting.clone() }),
        )
    });
    let mut is_cancelled = scope.is_cancelled.subscribe();
    let cancellation = async move { drop(is_cancelled.wait_for(|is_cancelled| *is_cancelled).await) };
    let (ending, failing) = (scope.clone(), scope);
    let end =
        stream::once(async move { ending.is_cancelled.borrow().then(|| Err(Error::invalid("cancelled"))) });
    let batches = started.try_flatten().take_until(cancellation).chain(end.filter_map(std::future::ready));
    let batches = batches.map_err(move |error| {
        lock(&failing.failure).get_or_insert(error.clone());
        DataFusionError::External(Box::new(error))
    });
    Ok(Box::pin(RecordBatchStreamAdapter::new(fragment.common.schema.clone(), batches)))
}
