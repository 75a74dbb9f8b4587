//! Ballista's scheduler, and the calls by which clients give it jobs. It keeps nothing on disk.

use std::collections::{BTreeMap, HashMap};
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::Body;
use axum::extract;
use ballista_core::JobId;
use ballista_core::config::TaskSchedulingPolicy;
use ballista_core::serde::protobuf::job_status::Status;
use ballista_core::serde::protobuf::scheduler_grpc_server::SchedulerGrpcServer;
use ballista_core::serde::protobuf::{JobStatus, PartitionLocation};
use ballista_scheduler::cluster::BallistaCluster;
use ballista_scheduler::config::{SchedulerConfig, TaskDistributionPolicy};
use ballista_scheduler::scheduler_process::create_scheduler;
use ballista_scheduler::scheduler_server::SchedulerServer;
use datafusion::execution::SessionStateBuilder;
use datafusion::prelude::SessionContext;
use datafusion_proto::protobuf::{LogicalPlanNode, PhysicalPlanNode};
use lagoa_table::{Error, ErrorKind, Result, lock};
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tonic::service::Routes;
use uuid::Uuid;

use crate::fragment::{Codec, Fragment};
use crate::job::{Outcome, route, tally};
use crate::link::{MOST_BYTES, answer, answering, message};
use crate::{Job, Link, Part, Report, Tally, slots};

/// An executor that has been silent for so long is taken for dead.
const SILENT_SECONDS: u64 = 6;
const CHECK_INTERVAL: Duration = Duration::from_millis(250);

pub(crate) type Server = SchedulerServer<LogicalPlanNode, PhysicalPlanNode>;

pub struct Scheduler {
    listener: TcpListener,
    address: SocketAddr,
    state: Arc<State>,
}

struct State {
    link: Link,
    server: Server,
    cluster: BallistaCluster,
    /// For each job whose client waits, in the order of their last news.
    reports: Mutex<HashMap<Uuid, Vec<Report>>>,
}

pub(crate) fn fault(why: impl std::fmt::Display) -> Error {
    Error::internal(format!("Ballista failed: {why}"))
        .hint("this is a fault in Lagoa: please report it with the statement")
}

impl Scheduler {
    pub async fn bind(link: Link, address: &str, is_trusted: bool) -> Result<Self> {
        let (listener, address) = link.listen(address, is_trusted).await?;
        let settings = link.config();
        let config = SchedulerConfig {
            scheduling_policy: TaskSchedulingPolicy::PushStaged,
            task_distribution: TaskDistributionPolicy::RoundRobin,
            executor_timeout_seconds: SILENT_SECONDS,
            expire_dead_executor_interval_seconds: 1,
            // Never: a result is kept until its client hangs up.
            finished_job_data_clean_up_interval_seconds: 0,
            // A job's plan holds rows and secrets.
            finished_job_state_clean_up_interval_seconds: 1,
            override_physical_codec: Some(Arc::new(Codec::default())),
            override_create_grpc_client_endpoint: Some(link.dresser()),
            grpc_client_max_message_size: MOST_BYTES as u32,
            ..SchedulerConfig::default()
        };
        let session = Arc::new(|config| Ok(SessionStateBuilder::new().with_config(config).build()));
        let cluster = BallistaCluster::new_memory("lagoa", session, Arc::new(move || settings.clone()));
        let server = create_scheduler(cluster.clone(), Arc::new(config)).await.map_err(fault)?;
        Ok(Self {
            listener,
            address,
            state: Arc::new(State { link, server, cluster, reports: Mutex::default() }),
        })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub async fn serve(self) -> Result<()> {
        let Self { listener, state, .. } = self;
        let own = axum::Router::new()
            .route(route::RUN, axum::routing::post(run))
            .route(route::WATCH, answering(State::watch))
            .route(route::THREADS, answering(State::threads))
            .route(route::REPORT, answering(State::take_reports));
        let ballistas = SchedulerGrpcServer::new(state.server.clone()).max_decoding_message_size(MOST_BYTES);
        let routes = Routes::new(ballistas).into_axum_router().merge(own.with_state(state.clone()));
        tokio::select! {
            served = state.link.serve(listener, routes) => served,
            never = slots::keep_true(&state.server, &state.cluster) => never,
        }
    }
}

/// A job, for as long as its client stays on the line.
struct Held {
    state: Arc<State>,
    name: Uuid,
    id: Option<JobId>,
    /// It ends when the job has.
    news: Option<mpsc::Receiver<JobStatus>>,
}

impl Drop for Held {
    fn drop(&mut self) {
        lock(&self.state.reports).remove(&self.name);
        let (Some(id), news, server) = (self.id.take(), self.news.take(), self.state.server.clone()) else {
            return;
        };
        tokio::spawn(async move {
            if let Some(mut news) = news {
                // Ballista passes over the cancellation of a job that it is still planning.
                while server.cancel_job(id.clone()).await.is_ok()
                    && !matches!(tokio::time::timeout(CHECK_INTERVAL, news.recv()).await, Ok(None))
                {
                }
            }
            server.state.executor_manager.clean_up_job_data(id);
        });
    }
}

async fn run(extract::State(state): extract::State<Arc<State>>, body: Body) -> Body {
    let (name, job) = match message(body).await {
        Ok(message) => message,
        Err(error) => return answer(Err::<(), _>(error), None),
    };
    let mut held = Held { state: state.clone(), name, id: None, news: None };
    answer(state.run(job, &mut held).await, Some(Box::new(held)))
}

impl State {
    async fn threads(self: Arc<Self>, (): ()) -> Result<usize> {
        let executors = self.cluster.cluster_state().registered_executor_metadata().await;
        Ok(executors.iter().map(|executor| executor.specification.vcores as usize).sum())
    }

    async fn watch(self: Arc<Self>, name: Uuid) -> Result<Option<Tally>> {
        Ok(lock(&self.reports).get(&name).map(tally))
    }

    async fn take_reports(self: Arc<Self>, news: Vec<(Uuid, Report)>) -> Result<()> {
        let mut jobs = lock(&self.reports);
        for (job, report) in news {
            let Some(reports) = jobs.get_mut(&job) else { continue };
            match reports.iter().rposition(|known| known.attempt == report.attempt) {
                Some(at) if reports[at].end.is_some() => continue,
                Some(at) => drop(reports.remove(at)),
                None => {}
            }
            reports.push(report);
        }
        Ok(())
    }

    async fn require_executor(self: &Arc<Self>) -> Result<()> {
        if self.clone().threads(()).await? == 0 {
            return Err(Error::new(ErrorKind::Storage, "the cluster has no executor")
                .hint("start one with `lagoa cluster executor --scheduler HOST:PORT`"));
        }
        Ok(())
    }

    async fn run(self: Arc<Self>, Job { shared, last }: Job, held: &mut Held) -> Result<Outcome> {
        self.require_executor().await?;
        let name = held.name;
        let (partitions, plan) =
            (last.shares.len(), Fragment::of(name, &Arc::new(shared), last).map_err(fault)?);
        let session = SessionContext::new_with_state(
            SessionStateBuilder::new().with_config(self.link.config()).build(),
        );
        // Ballista drops the news that does not fit.
        let (subscriber, news) = mpsc::channel(1 << 16);
        lock(&self.reports).insert(name, Vec::new());
        let id = self
            .server
            .submit_physical_plan("", Arc::new(session), plan, Some(subscriber))
            .await
            .map_err(fault)?;
        held.id = Some(id);
        let news = held.news.insert(news);
        let located = loop {
            match tokio::time::timeout(CHECK_INTERVAL, news.recv())
                .await
                .map(|news| news.map(|news| news.status))
            {
                Ok(Some(Some(Status::Successful(job)))) => break Ok(job.partition_location),
                Ok(Some(Some(Status::Failed(job)))) => break Err(job.error),
                Ok(Some(_)) => {}
                Ok(None) => return Err(fault("it has lost a job")),
                Err(_) => self.require_executor().await?,
            }
        };
        held.news = None;
        let reports = lock(&self.reports).remove(&name).unwrap_or_default();
        let parts = located.map_err(|why| failure(&reports, &why)).and_then(|all| parts(&all, partitions));
        Ok(Outcome { parts, reports })
    }
}

/// Ballista lists the result of a lost attempt beside that of the one which took its place.
fn parts(locations: &[PartitionLocation], partitions: usize) -> Result<Vec<Part>> {
    let number = |location: &PartitionLocation| location.partition_id.as_ref().map(|id| id.partition_id);
    let latest: BTreeMap<_, _> = locations.iter().map(|location| (number(location), location)).collect();
    if latest.len() != partitions {
        return Err(fault(format!("a result of {partitions} partitions came with {}", latest.len())));
    }
    Ok(latest.into_values().map(Part::at).collect())
}

/// The first task's own error. If none has one, Ballista has given up on running them again.
fn failure(reports: &[Report], why: &str) -> Error {
    reports.iter().find_map(|report| report.end.clone()?.err()).unwrap_or_else(|| {
        Error::new(ErrorKind::Storage, format!("the cluster could not finish the job: {}", why.trim())).hint(
            "see that the executors run, can reach each other, and have room in their temporary folders",
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Connection;

    #[tokio::test]
    async fn another_version_is_refused_by_both_names() {
        let scheduler = Scheduler::bind(Link::new("1.0.0", None), "127.0.0.1:0", false).await.unwrap();
        let address = scheduler.address().to_string();
        tokio::spawn(scheduler.serve());
        let refusal = Connection::open(&Link::new("1.1.0", None), &address).await.err().unwrap();
        assert!(refusal.message().ends_with("runs Lagoa 1.0.0, and this is Lagoa 1.1.0"), "{refusal}");
    }
}
