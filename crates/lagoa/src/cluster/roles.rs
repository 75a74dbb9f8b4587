//! The two servers of a cluster, for the command line. They are no part of the public API.

use std::sync::Arc;

use lagoa_cluster::Post;
use tokio::runtime::Handle;

use super::link;
use super::worker::Worker;
use crate::{Error, Result, Session};

/// Where a server listens.
#[doc(hidden)]
pub struct Role<'a> {
    pub listen: &'a str,
    /// Whether it may listen beyond loopback without a token.
    pub is_trusted: bool,
}

#[doc(hidden)]
pub struct Scheduler(lagoa_cluster::Scheduler);

impl Scheduler {
    pub async fn bind(role: Role<'_>) -> Result<Self> {
        lagoa_cluster::Scheduler::bind(link(None), role.listen, role.is_trusted)
            .await
            .map(Self)
            .map_err(Error::new)
    }

    pub fn address(&self) -> String {
        self.0.address().to_string()
    }

    pub async fn serve(self) -> Result<()> {
        self.0.serve().await.map_err(Error::new)
    }
}

#[doc(hidden)]
pub struct Executor(lagoa_cluster::Executor);

impl Executor {
    /// Its tasks run on `workers`, with the threads and the memory limit of `session`.
    pub async fn join(
        role: Role<'_>,
        scheduler: &str,
        advertise: Option<&str>,
        session: &Session,
        workers: Handle,
    ) -> Result<Self> {
        let Role { listen, is_trusted } = role;
        let post = Post { scheduler, listen, advertise, is_trusted, threads: session.threads(), workers };
        let worker = Arc::new(Worker::new(session.datafusion().clone()));
        lagoa_cluster::Executor::join(link(None), post, worker).await.map(Self).map_err(Error::new)
    }

    pub fn address(&self) -> &str {
        self.0.address()
    }

    /// Works until `end`. `notice` is told when the scheduler goes and comes back.
    pub async fn serve(self, end: impl Future<Output = ()>, notice: impl Fn(String)) -> Result<()> {
        self.0.serve(end, notice).await.map_err(Error::new)
    }
}
