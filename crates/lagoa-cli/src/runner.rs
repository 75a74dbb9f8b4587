//! Runs one statement in the user's sight: with a progress bar, and open to Ctrl-C.

use std::time::Duration;

use arrow::array::RecordBatch;
use futures::{Stream, TryStreamExt};
use lagoa::{Outcome, Printer, Progress, Session, Statement};
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use crate::args::Args;
use crate::bar::Bar;
use crate::failure::{Failure, Result};
use crate::feed::Feed;
use crate::interrupt::Interrupt;
use crate::{script, status, terminal};

/// How long a cancelled statement may take to tidy up before the prompt returns.
const TIDYING: Duration = Duration::from_millis(500);

pub struct Runner {
    pub session: Session,
    variables: Vec<(String, String)>,
    interrupt: Interrupt,
    /// The runtime that hears Ctrl-C. Its timers keep time however busy the engine's threads are.
    listener: Handle,
    engine: Handle,
    runtime: Option<Runtime>,
}

/// The session that the flags describe, and the threads for it to run on.
pub fn open_engine(args: &Args) -> Result<(lagoa::Session, Runtime)> {
    if args.cluster.is_some() {
        // The client of a cluster holds too little to gain by them.
        crate::allocator::end_huge_pages();
    }
    let session = args.builder().open().map_err(|error| Failure::Usage(error.to_string()))?;
    crate::allocator::fit_to(session.memory_limit());
    let mut runtime = Builder::new_multi_thread();
    runtime.worker_threads(session.threads());
    let runtime = runtime.enable_all().thread_stack_size(lagoa::STACK_SIZE).build();
    let runtime = runtime.map_err(|error| Failure::Failed(format!("cannot start: {error}")))?;
    Ok((session, runtime))
}

impl Runner {
    pub fn open(args: &Args, interrupt: Interrupt) -> Result<Self> {
        let (session, runtime) = open_engine(args)?;
        Ok(Self {
            session,
            variables: args.variables.clone(),
            interrupt,
            listener: Handle::current(),
            engine: runtime.handle().clone(),
            runtime: Some(runtime),
        })
    }

    pub fn handle(&self) -> Handle {
        self.engine.clone()
    }

    fn statement(&self, sql: &str) -> Statement {
        let statement = self.session.statement(sql).allow_unused();
        self.variables
            .iter()
            .fold(statement, |statement, (name, value)| statement.bind_named(name, value.as_str()))
    }

    /// Runs `sql`, and hands its rows to `take`.
    pub fn run<T>(&self, sql: &str, take: impl AsyncFnOnce(Feed, Bar) -> Result<T>) -> Result<(T, Progress)> {
        crate::allocator::count_statement();
        let statement = self.statement(sql);
        let progress = statement.progress();
        let bar = Bar::start(progress.clone());
        let mut thread = None;
        let work =
            async { take(Feed::start(statement, self.handle(), &mut thread).await?, bar.clone()).await };
        let outcome = self.listener.block_on(self.interrupt.guard(work));
        bar.hide();
        if let Err(Failure::Cancelled) = outcome {
            terminal::clear_line();
            let has_stopped =
                script::only_reads(sql) || self.listener.block_on(self.settle(thread, &progress));
            terminal::notice(&status::cancelled(sql, progress.commit(), has_stopped));
        }
        Ok((outcome?, progress))
    }

    /// The rows of a query that the shell asks for itself.
    pub fn fetch(&self, sql: &str) -> Result<Vec<Vec<String>>> {
        Ok(self.run(sql, async |rows, _| Ok(texts(rows.printer(), rows).await?))?.0)
    }

    /// Waits until a cancelled write can commit no more, or else for another Ctrl-C, which gives false.
    async fn settle(&self, thread: Option<JoinHandle<()>>, progress: &Progress) -> bool {
        let Some(thread) = thread else { return true };
        let is_committing = || progress.commit().is_some_and(|commit| commit.outcome == Outcome::Pending);
        let is_slow = timeout(TIDYING, progress.settled()).await.is_err();
        if !is_slow || (thread.is_finished() && !is_committing()) {
            return true;
        }
        let what = if is_committing() { "the commit is already under way" } else { "the write is stopping" };
        terminal::notice(&format!("{what}; Ctrl-C again stops waiting for it"));
        self.interrupt.clear();
        let end = async {
            let _ = thread.await;
            if is_committing() {
                progress.settled().await;
            }
            Ok(())
        };
        self.interrupt.guard(end).await.is_ok()
    }
}

impl Drop for Runner {
    /// What is left of a cancelled query must not hold up the exit.
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_timeout(TIDYING);
        }
    }
}

/// Each value as text, and NULL as none.
pub async fn texts(
    printer: Printer,
    mut batches: impl Stream<Item = lagoa::Result<RecordBatch>> + Unpin,
) -> lagoa::Result<Vec<Vec<String>>> {
    let mut all = Vec::new();
    while let Some(batch) = batches.try_next().await? {
        for row in crate::output::rows_of(printer, &batch)? {
            all.push(row.into_iter().map(Option::unwrap_or_default).collect());
        }
    }
    Ok(all)
}
