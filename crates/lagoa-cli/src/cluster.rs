//! `lagoa cluster`: a scheduler or an executor, which runs until SIGINT or SIGTERM.

use lagoa::ErrorKind;
use lagoa::cluster::{Executor, Role, Scheduler};
use tokio::signal::unix::{SignalKind, signal};

use crate::args::Args;
use crate::failure::{Failure, Result};
use crate::runner::open_engine;
use crate::terminal::{self, counted};

#[derive(Debug, clap::Subcommand)]
pub enum Server {
    /// Take statements' jobs, and hand their tasks to the executors
    Scheduler {
        /// Where clients and executors reach it
        #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:50050")]
        listen: String,
        #[command(flatten)]
        network: Network,
    },
    /// Read, join and write files for a scheduler
    Executor {
        /// The scheduler to work for
        #[arg(long, value_name = "HOST:PORT")]
        scheduler: String,
        /// Where the scheduler, the other executors and clients reach it; port 0 is any free one
        #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:0")]
        listen: String,
        /// The name or address by which the others know this machine [default: the one that it listens on]
        #[arg(long, value_name = "HOST")]
        advertise: Option<String>,
        #[command(flatten)]
        network: Network,
    },
}

#[derive(Debug, clap::Args)]
pub struct Network {
    /// Listen beyond loopback without LAGOA_CLUSTER_TOKEN: whoever reaches the port may read and write every table
    #[arg(long)]
    trusted_network: bool,
}

/// It listens from now on, so that a signal right after the server's first word ends it in good order.
fn end() -> Result<impl Future<Output = ()>> {
    let listen = |kind| signal(kind).map_err(|error| Failure::Failed(format!("cannot start: {error}")));
    let (mut int, mut term) = (listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = int.recv() => {}
            _ = term.recv() => {}
        }
    })
}

fn refused(error: lagoa::Error) -> Failure {
    if error.kind() == ErrorKind::Invalid { Failure::Usage(error.to_string()) } else { error.into() }
}

impl Server {
    pub async fn run(&self, args: &Args) -> Result {
        let end = end()?;
        match self {
            Self::Scheduler { listen, network } => {
                crate::allocator::end_huge_pages();
                let scheduler = Scheduler::bind(Role { listen, is_trusted: network.trusted_network }).await;
                let scheduler = scheduler.map_err(refused)?;
                terminal::log(&format!("the scheduler listens on {}", scheduler.address()));
                tokio::select! {
                    served = scheduler.serve() => Ok(served?),
                    () = end => Ok(()),
                }
            }
            Self::Executor { scheduler, listen, advertise, network } => {
                crate::allocator::expect_tasks();
                let (session, workers) = open_engine(args)?;
                let served = async {
                    let role = Role { listen, is_trusted: network.trusted_network };
                    let joined = Executor::join(
                        role,
                        scheduler,
                        advertise.as_deref(),
                        &session,
                        workers.handle().clone(),
                    );
                    let executor = joined.await.map_err(refused)?;
                    let (address, threads) = (executor.address(), counted(session.threads(), "thread"));
                    terminal::log(&format!(
                        "the executor listens on {address}, and has joined with {threads}"
                    ));
                    Ok(executor.serve(end, |notice| terminal::log(&notice)).await?)
                };
                let served = served.await;
                workers.shutdown_background();
                served
            }
        }
    }
}
