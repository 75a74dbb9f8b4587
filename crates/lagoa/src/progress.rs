//! What a running statement tells its caller: files, work, and the fate of its commit.
//!
//! It travels in DataFusion's configuration, so every plan node and task of the statement finds it.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use datafusion::prelude::SessionConfig;
use lagoa_cluster::Tally;
use lagoa_spark::types::quote_if_needed;
use lagoa_table::{At, Change, Error, ErrorKind, MAIN, Result, Snapshot, TableLog, Version, Writer};
use tokio::sync::watch;
use tracing::Instrument;

/// A view of one statement, which any thread may read while it runs and after it has ended or been dropped.
///
/// The counts start again when a conflict makes the statement run again.
#[derive(Clone)]
pub struct Progress(Arc<Shared>);

#[derive(Default)]
struct Shared {
    files_read: AtomicU64,
    files_skipped: AtomicU64,
    done: AtomicU64,
    total: AtomicU64,
    cancelled: AtomicBool,
    status: watch::Sender<Status>,
}

#[derive(Default)]
struct Status {
    commit: Option<Commit>,
    /// How many [`Hold`]s there are.
    holds: usize,
}

/// A statement's commit of a new version of a table.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Commit {
    /// The table, as SQL names it.
    pub table: String,
    /// The version that the statement started from, or `None` if the table had none. Other writers'
    /// commits may lie between it and this one.
    pub before: Option<i64>,
    /// How far the commit has come.
    pub outcome: Outcome,
}

/// The fate of a [`Commit`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    /// It is under way.
    Pending,
    /// It landed, and the table has this version. An Iceberg table has none until its first rows.
    Landed(Option<i64>),
    /// It did not land, and never will.
    Failed,
    /// Storage failed, or the runtime stopped, while it was under way. `DESCRIBE HISTORY` tells.
    Unknown,
}

impl Progress {
    /// How many of the tables' data files the statement has opened.
    pub fn files_read(&self) -> u64 {
        self.0.files_read.load(Relaxed)
    }

    /// How many data files its filters have ruled out unread.
    pub fn files_skipped(&self) -> u64 {
        self.0.files_skipped.load(Relaxed)
    }

    /// The work done, and all the work known so far, in bytes of files. It is for a progress bar: the
    /// total may grow, and a statement may end before reaching it.
    pub fn work(&self) -> (u64, u64) {
        let (done, total) = (self.0.done.load(Relaxed), self.0.total.load(Relaxed));
        (done.min(total), total)
    }

    /// The statement's commit, or `None` if it has begun none. Of several, it is the last that has not failed.
    ///
    /// Dropping a table, moving a branch, `VACUUM`, and changes to views and namespaces are no commits.
    pub fn commit(&self) -> Option<Commit> {
        self.0.status.borrow().commit.clone()
    }

    /// Waits until the statement has ended or been dropped, a commit that it had begun is decided, and
    /// the files that it staged in vain are deleted. Then gives [`Progress::commit`].
    pub async fn settled(&self) -> Option<Commit> {
        // The sender is our own, so the wait cannot fail.
        let _ = self.0.status.subscribe().wait_for(|status| status.holds == 0).await;
        self.commit()
    }

    pub(crate) fn new() -> Self {
        Self(Arc::default())
    }

    /// The progress of the statement that runs under `config`. Nobody reads that of a caller's own plan.
    pub(crate) fn of(config: &SessionConfig) -> Self {
        Self(config.get_extension().unwrap_or_default())
    }

    pub(crate) fn attach(&self, config: &mut SessionConfig) {
        config.set_extension(self.0.clone());
    }

    /// Starts a try at the statement.
    pub(crate) fn restart(&self) -> Result<()> {
        for count in self.counts() {
            count.store(0, Relaxed);
        }
        self.unless_cancelled()
    }

    pub(crate) fn count_files(&self, read: usize, skipped: usize) {
        self.0.files_read.fetch_add(read as u64, Relaxed);
        self.0.files_skipped.fetch_add(skipped as u64, Relaxed);
    }

    /// Adds work that [`Progress::advance`] will report as done.
    pub(crate) fn add_work(&self, bytes: u64) {
        self.0.total.fetch_add(bytes, Relaxed);
    }

    pub(crate) fn advance(&self, bytes: u64) {
        self.0.done.fetch_add(bytes, Relaxed);
    }

    fn counts(&self) -> [&AtomicU64; 4] {
        [&self.0.files_read, &self.0.files_skipped, &self.0.done, &self.0.total]
    }

    pub(crate) fn tally(&self) -> Tally {
        self.counts().map(|count| count.load(Relaxed))
    }

    /// Adds what a job's tasks have counted since it was last `seen`.
    pub(crate) fn catch_up(&self, seen: &mut Tally, now: Tally) {
        for ((count, seen), now) in self.counts().into_iter().zip(seen).zip(now) {
            count.fetch_add(now.saturating_sub(*seen), Relaxed);
            *seen = now.max(*seen);
        }
    }

    /// Keeps [`Progress::settled`] waiting.
    pub(crate) fn hold(&self) -> Hold {
        self.0.status.send_modify(|status| status.holds += 1);
        Hold(self.clone())
    }

    /// Notes that the caller has gone, and tells whether a commit is under way.
    pub(crate) fn cancel(&self) -> bool {
        self.0.cancelled.store(true, Relaxed);
        self.0.status.borrow().commit.as_ref().is_some_and(|commit| commit.outcome == Outcome::Pending)
    }

    /// Stops a statement that went on only to finish its commit, before it starts on more.
    pub(crate) fn unless_cancelled(&self) -> Result<()> {
        if self.0.cancelled.load(Relaxed) {
            Err(Error::invalid("the statement was cancelled"))
        } else {
            Ok(())
        }
    }

    /// [`lagoa_table::commit`], in the caller's sight. Without a `name`, the table goes by its path.
    pub(crate) async fn land(
        &self,
        name: Option<&str>,
        log: &dyn TableLog,
        writer: &dyn Writer,
        base: Option<&Snapshot>,
        change: &Change,
    ) -> Result<Option<Version>> {
        let by_path = || format!("{}.{}", log.format(), quote_if_needed(log.root().as_str()));
        let mut table = name.map_or_else(by_path, str::to_owned);
        if let At::Ref(branch) = writer.head()
            && branch != MAIN
        {
            table = format!("{table}.{}", quote_if_needed(&format!("branch_{branch}")));
        }
        let span = tracing::info_span!("commit", table, operation = change.operation.kind.name());
        let before = base.and_then(|base| base.version).map(|version| version.0);
        let commit = Commit { table, before, outcome: Outcome::Pending };
        let earlier = self.commit().filter(|commit| matches!(commit.outcome, Outcome::Landed(_)));
        self.0.status.send_modify(|status| status.commit = Some(commit));

        let mut verdict = Verdict { progress: self, outcome: Outcome::Unknown, earlier };
        let landed = lagoa_table::commit(log, writer, base, change).instrument(span.clone()).await;
        verdict.outcome = match &landed {
            Ok(version) => Outcome::Landed(version.map(|version| version.0)),
            Err(error) if error.kind() == ErrorKind::UnknownOutcome => Outcome::Unknown,
            Err(_) => Outcome::Failed,
        };
        tracing::debug!(parent: &span, outcome = ?verdict.outcome, "commit ended");
        landed
    }
}

/// Publishes a commit's outcome however the commit ends.
struct Verdict<'a> {
    progress: &'a Progress,
    outcome: Outcome,
    /// A commit of the same statement that has landed, which a failure must not hide.
    earlier: Option<Commit>,
}

impl Drop for Verdict<'_> {
    fn drop(&mut self) {
        self.progress.0.status.send_modify(|status| match (self.outcome, self.earlier.take()) {
            (Outcome::Failed, earlier @ Some(_)) => status.commit = earlier,
            (outcome, _) => status.commit.iter_mut().for_each(|commit| commit.outcome = outcome),
        });
    }
}

/// Work of a statement that is not over.
pub(crate) struct Hold(Progress);

impl Drop for Hold {
    fn drop(&mut self) {
        self.0.0.status.send_modify(|status| status.holds -= 1);
    }
}

impl fmt::Debug for Progress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Progress")
            .field("files_read", &self.files_read())
            .field("files_skipped", &self.files_skipped())
            .field("work", &self.work())
            .field("commit", &self.commit())
            .finish()
    }
}
