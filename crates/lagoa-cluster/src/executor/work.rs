//! Runs the tasks that the scheduler sends, and keeps their rows in a temporary folder.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use ballista_core::config::BALLISTA_SHUFFLE_COMPRESSION_CODEC;
use ballista_core::error::BallistaError;
use ballista_core::serde::protobuf::executor_grpc_server::ExecutorGrpc;
use ballista_core::serde::protobuf::scheduler_grpc_client::SchedulerGrpcClient;
use ballista_core::serde::protobuf::{
    self, FailedTask, MultiTaskDefinition, ShuffleWritePartition, SuccessfulTask, TaskId, TaskStatus,
    task_status,
};
use ballista_executor::execution_engine::{DefaultExecutionEngine, ExecutionEngine};
use datafusion::execution::TaskContext;
use datafusion::prelude::SessionConfig;
use datafusion_proto::bytes::physical_plan_from_bytes_with_extension_codec;
use lagoa_table::{Error, ErrorKind, Result, lock};
use tempfile::TempDir;
use tokio::runtime::Handle;
use tonic::{Request, Response, Status};
use uuid::Uuid;

use crate::columns::{Shelf, is_job};
use crate::fetch::Fetcher;
use crate::fragment::{Codec, Fragment};
use crate::job::route;
use crate::link::Peer;
use crate::task::Scope;
use crate::{Link, Report, Runner, senders};

/// How often a task's end is told to a scheduler that does not answer, and how long apart.
const TELLINGS: (u32, Duration) = (20, Duration::from_millis(500));

/// A job, a stage and a task, by Ballista's numbers.
type Key = (String, u32, u32);

pub(super) struct Work {
    pub scheduler: Peer,
    pub address: Arc<str>,
    pub shelf: Arc<Shelf>,
    runner: Arc<dyn Runner>,
    fetcher: Fetcher,
    config: SessionConfig,
    workers: Handle,
    folder: TempDir,
    running: Mutex<HashMap<Uuid, (Key, Arc<Scope>)>>,
}

impl Work {
    pub fn new(
        link: &Link,
        scheduler: Peer,
        (id, address): (String, String),
        is_on_loopback: bool,
        runner: Arc<dyn Runner>,
        workers: Handle,
    ) -> Result<Self> {
        let mut folder = tempfile::Builder::new();
        #[cfg(unix)]
        folder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let folder = folder.prefix("lagoa-executor-").tempdir();
        let folder = folder.and_then(|folder| match folder.path().to_str() {
            Some(_) => Ok(folder),
            None => Err(std::io::Error::other("its path is not UTF-8")),
        });
        let folder = folder.map_err(|why| {
            Error::new(ErrorKind::Storage, format!("the folder for shuffled rows cannot be made: {why}"))
                .hint("set TMPDIR to a folder with room")
        })?;
        // Compression pays only where there is a network to spare.
        let path = folder.path().to_string_lossy().into();
        let shelf = Arc::new(Shelf { executor: id, folder: path, is_compressed: !is_on_loopback });
        let codec = if shelf.is_compressed { "lz4" } else { "none" };
        let config = link.config().set_str(BALLISTA_SHUFFLE_COMPRESSION_CODEC, codec);
        let (address, fetcher) = (address.into(), Fetcher::new(link.clone(), Some(shelf.clone())));
        Ok(Self {
            scheduler,
            address,
            shelf,
            runner,
            fetcher,
            config,
            workers,
            folder,
            running: Mutex::default(),
        })
    }

    pub fn reports(&self) -> Vec<(Uuid, Report)> {
        lock(&self.running).values().flat_map(|(_, scope)| scope.reports(|_| None)).collect()
    }

    fn cancel(&self, is_chosen: impl Fn(&Key) -> bool) {
        for (_, scope) in lock(&self.running).values().filter(|(key, _)| is_chosen(key)) {
            scope.is_cancelled.send_replace(true);
        }
    }

    /// Stops the tasks that are chosen, and waits until they have stopped.
    async fn stop(&self, is_chosen: impl Fn(&Key) -> bool) {
        while lock(&self.running).values().any(|(key, _)| is_chosen(key)) {
            self.cancel(&is_chosen);
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }

    /// Stops every task, and deletes every job's rows.
    pub async fn give_up(&self) {
        self.stop(|_| true).await;
        for job in std::fs::read_dir(self.folder.path()).into_iter().flatten().flatten() {
            let _ = tokio::fs::remove_dir_all(job.path()).await;
        }
    }

    fn launch(self: &Arc<Self>, stage: Arc<MultiTaskDefinition>, task: TaskId) {
        let scope = Arc::new(Scope {
            runner: self.runner.clone(),
            fetcher: self.fetcher.clone(),
            executor: self.address.clone(),
            is_cancelled: Default::default(),
            started: Mutex::default(),
            failure: Mutex::default(),
            unread: Mutex::default(),
        });
        let (work, name) = (self.clone(), Uuid::new_v4());
        lock(&self.running)
            .insert(name, ((stage.job_id.clone(), stage.stage_id, task.task_id), scope.clone()));
        let ran = self.workers.spawn(self.clone().run(stage.clone(), task.clone(), scope.clone()));
        tokio::spawn(async move {
            let outcome = ran.await.unwrap_or_else(|why| Err(why.into()));
            let (reports, status) = work.conclude(&scope, outcome);
            lock(&work.running).remove(&name);
            let status = TaskStatus {
                task_id: task.task_id,
                job_id: stage.job_id.clone(),
                stage_id: stage.stage_id,
                stage_attempt_num: stage.stage_attempt_num,
                status: Some(status),
                ..TaskStatus::default()
            };
            work.tell(&reports, status).await;
        });
    }

    async fn run(
        self: Arc<Self>,
        stage: Arc<MultiTaskDefinition>,
        task: TaskId,
        scope: Arc<Scope>,
    ) -> Result<Vec<ShuffleWritePartition>, BallistaError> {
        let context = TaskContext::default().with_session_config(self.config.clone().with_extension(scope));
        let context = Arc::new(context.with_runtime(self.runner.runtime()));
        let plan = physical_plan_from_bytes_with_extension_codec(&stage.plan, &context, &Codec::default())?;
        let top = plan.children().pop().and_then(|top| top.downcast_ref::<Fragment>());
        let top = top.ok_or_else(|| BallistaError::Internal("a task has no stage".into()))?;
        let (partition, _) = top.share(0, context.clone()).await?;
        let file = senders::file_number(stage.stage_attempt_num, task.task_id, partition);
        let writer = DefaultExecutionEngine::with_client_pool(Arc::new(self.fetcher.clone()))
            .create_query_stage_exec(
                stage.job_id.clone().into(),
                stage.stage_id as usize,
                file as usize,
                task.global_output_partition_ids.iter().map(|id| *id as usize).collect(),
                plan.clone(),
                &self.shelf.folder,
                &self.config,
            )?;
        Ok(senders::with_empty(&plan, file, writer.execute_query_stage(file as usize, context).await?))
    }

    /// What the client and the scheduler are to hear of a task that has ended.
    fn conclude(
        &self,
        scope: &Scope,
        outcome: Result<Vec<ShuffleWritePartition>, BallistaError>,
    ) -> (Vec<(Uuid, Report)>, task_status::Status) {
        let (failure, unread) = (lock(&scope.failure).take(), lock(&scope.unread).take());
        let failed = |error: BallistaError| task_status::Status::Failed(FailedTask::from(error));
        let is_cancelled = *scope.is_cancelled.borrow();
        let ended = match (outcome, unread) {
            (Ok(partitions), _) => {
                let reports = scope.reports(|running| running.map(|running| running.account()));
                let done = SuccessfulTask {
                    executor_id: self.shelf.executor.clone(),
                    partitions,
                    ..SuccessfulTask::default()
                };
                (reports, task_status::Status::Successful(done))
            }
            (Err(_), _) if is_cancelled => (Vec::new(), failed(BallistaError::Cancelled)),
            (Err(_), Some(unread)) if is_lost(&unread) => (Vec::new(), task_status::Status::Failed(unread)),
            (Err(error), _) => {
                let failure = failure.unwrap_or_else(|| {
                    Error::new(
                        ErrorKind::Storage,
                        format!("the executor at {} failed: {error}", self.address),
                    )
                    .hint("see that its temporary folder has room")
                });
                (
                    scope.reports(|_| Some(Err(failure.clone()))),
                    failed(BallistaError::General(failure.to_string())),
                )
            }
        };
        // A started stage holds the scope through its inputs, and may hold much to free.
        let started = std::mem::take(&mut *lock(&scope.started));
        self.workers.spawn(async move { drop(started) });
        ended
    }

    /// The reports go first, so that the scheduler has them all when the job ends.
    async fn tell(&self, reports: &[(Uuid, Report)], status: TaskStatus) {
        let news = protobuf::UpdateTaskStatusParams {
            executor_id: self.shelf.executor.clone(),
            task_status: vec![status],
        };
        for _ in 0..TELLINGS.0 {
            let mut client = SchedulerGrpcClient::new(self.scheduler.channel.clone());
            if self.scheduler.call::<()>(route::REPORT, &reports).await.is_ok()
                && client.update_task_status(news.clone()).await.is_ok()
            {
                return;
            }
            tokio::time::sleep(TELLINGS.1).await;
        }
    }
}

/// Whether the rows were on an executor that is gone, so that their stage can be run again.
fn is_lost(failure: &FailedTask) -> bool {
    matches!(failure.failed_reason, Some(protobuf::failed_task::FailedReason::FetchPartitionError(_)))
}

pub(super) struct Service(pub Arc<Work>);

type Answer<T> = Result<Response<T>, Status>;

#[async_trait]
impl ExecutorGrpc for Service {
    async fn launch_multi_task(
        &self,
        request: Request<protobuf::LaunchMultiTaskParams>,
    ) -> Answer<protobuf::LaunchMultiTaskResult> {
        for stage in request.into_inner().multi_tasks.into_iter().map(Arc::new) {
            stage.task_ids.iter().for_each(|task| self.0.launch(stage.clone(), task.clone()));
        }
        Ok(Response::new(Default::default()))
    }

    async fn cancel_tasks(
        &self,
        request: Request<protobuf::CancelTasksParams>,
    ) -> Answer<protobuf::CancelTasksResult> {
        for task in request.into_inner().task_infos {
            let chosen = (task.job_id, task.stage_id, task.task_id);
            self.0.cancel(|key| *key == chosen);
        }
        Ok(Response::new(protobuf::CancelTasksResult { cancelled: true }))
    }

    async fn remove_job_data(
        &self,
        request: Request<protobuf::RemoveJobDataParams>,
    ) -> Answer<protobuf::RemoveJobDataResult> {
        let protobuf::RemoveJobDataParams { job_id, remove_stage_ids } = request.into_inner();
        if !is_job(&job_id) {
            return Err(Status::invalid_argument("no job has that name"));
        }
        self.0.stop(|(job, ..)| *job == job_id).await;
        let job = self.0.folder.path().join(job_id);
        let stages = remove_stage_ids.iter().map(|stage| job.join(stage.to_string()));
        for folder in stages.chain(remove_stage_ids.is_empty().then(|| job.clone())) {
            // It is missing if this executor had no part in the job.
            let _ = tokio::fs::remove_dir_all(folder).await;
        }
        Ok(Response::new(Default::default()))
    }

    async fn launch_task(
        &self,
        _: Request<protobuf::LaunchTaskParams>,
    ) -> Answer<protobuf::LaunchTaskResult> {
        Err(Status::unimplemented("the scheduler sends tasks by their stage"))
    }

    /// The scheduler has taken the executor for dead. Its next heartbeat joins it again.
    async fn stop_executor(
        &self,
        _: Request<protobuf::StopExecutorParams>,
    ) -> Answer<protobuf::StopExecutorResult> {
        self.0.cancel(|_| true);
        Ok(Response::new(Default::default()))
    }
}
