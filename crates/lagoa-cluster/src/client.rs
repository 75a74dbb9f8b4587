//! A statement's connection to a cluster.

use std::sync::Arc;
use std::time::Duration;

use lagoa_table::Result;
use uuid::Uuid;

use crate::fetch::Fetcher;
use crate::job::{Outcome, route, tally};
use crate::link::{Line, Peer};
use crate::{Batches, Job, Link, Part, Report, Tally};

const FIRST_ANSWER: Duration = Duration::from_secs(5);
const WATCH_INTERVAL: Duration = Duration::from_millis(200);

#[derive(Clone)]
pub struct Connection {
    scheduler: Peer,
    fetcher: Fetcher,
    threads: usize,
}

/// A job that has ended. The executors keep its result until this is dropped.
pub struct Ended {
    pub parts: Result<Vec<Part>>,
    /// Of every attempt, in the order in which they ended.
    pub reports: Vec<Report>,
    _line: Line,
}

impl Connection {
    pub async fn open(link: &Link, address: &str) -> Result<Self> {
        let scheduler = link.peer(address)?;
        let threads = tokio::time::timeout(FIRST_ANSWER, scheduler.call(route::THREADS, &())).await;
        let threads = threads.map_err(|_| scheduler.silent("it took too long"))??;
        Ok(Self { scheduler, fetcher: Fetcher::new(link.clone(), None), threads })
    }

    pub fn address(&self) -> &Arc<str> {
        &self.scheduler.address
    }

    /// How many the executors had between them when the connection was opened.
    pub fn threads(&self) -> usize {
        self.threads
    }

    /// Runs `job`, and shows `watch` how far it has come. Dropping the future cancels the job.
    pub async fn run(&self, job: Job, mut watch: impl FnMut(Tally)) -> Result<Ended> {
        let (name, scheduler) = (Uuid::new_v4(), &self.scheduler);
        let watching = async {
            loop {
                tokio::time::sleep(WATCH_INTERVAL).await;
                if let Ok(Some(tally)) = scheduler.call(route::WATCH, &name).await {
                    watch(tally);
                }
            }
        };
        let message = (name, job);
        let (Outcome { parts, reports }, _line) = tokio::select! {
            outcome = scheduler.call_and_hold(route::RUN, &message) => outcome?,
            never = watching => never,
        };
        watch(tally(&reports));
        Ok(Ended { parts, reports, _line })
    }

    /// Only these `columns`, which are in rising order, or else all.
    pub fn fetch(&self, part: Part, columns: Option<Vec<usize>>) -> Batches {
        self.fetcher.read(part, columns)
    }
}
