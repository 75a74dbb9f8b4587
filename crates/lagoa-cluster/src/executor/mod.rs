//! An executor's life: it joins a scheduler, stays in touch with it, and leaves.
//!
//! Ballista's own executor process has a port that no token can guard, stacks too small for a deep plan, and tasks
//! that go on when they are cancelled. So this one is put together from its parts.

mod work;

use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::sync::Arc;
use std::time::Duration;

use arrow_flight::flight_service_server::FlightServiceServer;
use ballista_core::BALLISTA_PROTOCOL_VERSION;
use ballista_core::serde::protobuf::executor_grpc_server::ExecutorGrpcServer;
use ballista_core::serde::protobuf::executor_resource::Resource;
use ballista_core::serde::protobuf::scheduler_grpc_client::SchedulerGrpcClient;
use ballista_core::serde::protobuf::{
    ExecutorRegistration, ExecutorResource, ExecutorSpecification, ExecutorStatus, ExecutorStoppedParams,
    HeartBeatParams, executor_status,
};
use ballista_executor::flight_service::BallistaFlightService;
use datafusion::common::runtime::SpawnedTask;
use lagoa_table::{Error, ErrorKind, Result};
use tokio::runtime::Handle;
use tonic::Code;
use tonic::service::Routes;

use self::work::Work;
use crate::job::route;
use crate::link::{MOST_BYTES, Peer};
use crate::{Link, Runner, columns};

const BEAT: Duration = Duration::from_millis(250);
/// For how many beats an executor waits for a scheduler that may be starting too.
const FIRST_BEATS: u32 = 12;
/// After so many beats without an answer, the scheduler has given up the executor's tasks or is gone.
const LOST_BEATS: u32 = 24;
/// For how long an executor that leaves waits for the scheduler, and for its tasks to delete their files.
const FAREWELL: Duration = Duration::from_secs(2);

pub struct Executor {
    work: Arc<Work>,
    registration: ExecutorRegistration,
    server: SpawnedTask<Result<()>>,
}

/// How an executor is to run.
pub struct Post<'a> {
    pub scheduler: &'a str,
    pub listen: &'a str,
    /// The host by which the others reach it, if that is not the one that it listens on.
    pub advertise: Option<&'a str>,
    pub is_trusted: bool,
    pub threads: usize,
    /// Where tasks run. The caller's own runtime stays free to answer the scheduler.
    pub workers: Handle,
}

/// The address from which this machine would call `scheduler`. No packet is sent.
fn facing(scheduler: &str, own: SocketAddr) -> std::io::Result<IpAddr> {
    let socket = UdpSocket::bind((own.ip(), 0))?;
    socket.connect(scheduler)?;
    Ok(socket.local_addr()?.ip())
}

impl Executor {
    pub async fn join(link: Link, post: Post<'_>, runner: Arc<dyn Runner>) -> Result<Self> {
        let scheduler = link.peer(post.scheduler)?;
        let (listener, own) = link.listen(post.listen, post.is_trusted).await?;
        let ip = if own.ip().is_unspecified() { facing(post.scheduler, own) } else { Ok(own.ip()) };
        let host = match (post.advertise, ip) {
            (Some(host), _) => host.to_owned(),
            (None, Ok(IpAddr::V6(ip))) => format!("[{ip}]"),
            (None, ip) => ip.map_err(|why| scheduler.silent(why))?.to_string(),
        };
        let threads = ExecutorResource { resource: Some(Resource::Vcores(post.threads as u32)) };
        let registration = ExecutorRegistration {
            id: uuid::Uuid::new_v4().to_string(),
            host: Some(host.clone()),
            port: own.port().into(),
            grpc_port: own.port().into(),
            specification: Some(ExecutorSpecification { resources: vec![threads] }),
            os_info: Some(Default::default()),
            ballista_protocol_version: BALLISTA_PROTOCOL_VERSION,
        };
        let names = (registration.id.clone(), format!("{host}:{}", own.port()));
        let work =
            Arc::new(Work::new(&link, scheduler, names, own.ip().is_loopback(), runner, post.workers)?);
        let shuffles = FlightServiceServer::new(BallistaFlightService::new(work.shelf.folder.clone()));
        let tasks =
            ExecutorGrpcServer::new(work::Service(work.clone())).max_decoding_message_size(MOST_BYTES);
        let own = axum::Router::new().route(route::COLUMNS, axum::routing::post(columns::serve));
        let ballistas = Routes::new(shuffles).add_service(tasks).into_axum_router();
        let routes = ballistas.merge(own.with_state(work.shelf.clone()));
        let server = SpawnedTask::spawn(async move { link.serve(listener, routes).await });
        let executor = Self { work, registration, server };
        for _ in 0..FIRST_BEATS {
            match executor.beat().await {
                Err(error) if error.kind() == ErrorKind::Storage => tokio::time::sleep(BEAT).await,
                outcome => return outcome.map(|()| executor),
            }
        }
        executor.beat().await.map(|()| executor)
    }

    /// As the others reach it.
    pub fn address(&self) -> &str {
        &self.work.address
    }

    fn scheduler(&self) -> &Peer {
        &self.work.scheduler
    }

    /// A scheduler that does not know the executor takes it on.
    async fn beat(&self) -> Result<()> {
        let beat = HeartBeatParams {
            executor_id: self.registration.id.clone(),
            metrics: Vec::new(),
            status: Some(ExecutorStatus { status: Some(executor_status::Status::Active(String::new())) }),
            metadata: Some(self.registration.clone()),
        };
        let mut client = SchedulerGrpcClient::new(self.scheduler().channel.clone());
        match client.heart_beat_from_executor(beat).await {
            Ok(_) => Ok(()),
            Err(status)
                if status.code() == Code::Internal && status.message().contains("could not connect") =>
            {
                Err(Error::invalid(format!("the scheduler cannot reach this executor at {}", self.address()))
                    .hint("give --listen an address that it can reach, and --advertise if it knows another"))
            }
            Err(status) => Err(self.scheduler().refused(&status)),
        }
    }

    /// Works until `end`, and outlasts a scheduler's restart. `notice` is told when that goes and comes back.
    pub async fn serve(mut self, end: impl Future<Output = ()>, notice: impl Fn(String)) -> Result<()> {
        let server = std::mem::replace(&mut self.server, SpawnedTask::spawn(async { Ok(()) }));
        let outcome = tokio::select! {
            () = end => Ok(()),
            served = server => served?,
            refusal = self.stay_in_touch(notice) => Err(refusal),
        };
        // The scheduler hears first, or it would give the stopped tasks to this executor again.
        let stopped =
            ExecutorStoppedParams { executor_id: self.registration.id.clone(), reason: String::new() };
        let mut client = SchedulerGrpcClient::new(self.scheduler().channel.clone());
        let _ = tokio::time::timeout(FAREWELL, client.executor_stopped(stopped)).await;
        let _ = tokio::time::timeout(FAREWELL, self.work.give_up()).await;
        outcome
    }

    /// Ends only if a scheduler refuses the executor.
    async fn stay_in_touch(&self, notice: impl Fn(String)) -> Error {
        let mut missed = 0_u32;
        loop {
            tokio::time::sleep(BEAT).await;
            match self.beat().await {
                Ok(()) if std::mem::take(&mut missed) > 0 => notice("the scheduler answers again".into()),
                Ok(()) => {}
                Err(error) if error.kind() != ErrorKind::Storage => return error,
                Err(error) => {
                    missed = missed.saturating_add(1);
                    if missed == 1 {
                        notice(error.message().into());
                    } else if missed == LOST_BEATS {
                        self.work.give_up().await;
                    }
                    continue;
                }
            }
            let reports = self.work.reports();
            if !reports.is_empty() {
                let _ = self.scheduler().call::<()>(route::REPORT, &reports).await;
            }
        }
    }
}
