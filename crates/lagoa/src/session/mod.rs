//! A session, and the way of one statement through it: parse, pin, plan, run, and again after a conflict.

mod builder;
mod catalogs;
mod execute;
mod names;
mod pin;
mod pool;
mod provider;
mod recall;
mod settings;
mod simulated;
mod spill;
mod statement;
mod volumes;

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, MutexGuard};

use datafusion::execution::SessionState;
use lagoa_spark::Env;
use lagoa_sql::ast;
use lagoa_table::{self as table, ErrorKind, Host, MAX_TRIES, Turn, lock};

pub use builder::Builder;
use catalogs::ByName;
pub(crate) use execute::Mode;
pub(crate) use names::{Found, Place, parts};
pub(crate) use pin::Pins;
pub(crate) use settings::{RETENTION_CHECK, State};
pub(crate) use simulated::prunes;
pub use statement::Statement;

use crate::catalog::{Remote, Warehouse};
use crate::error::{Result, from_panic};
use crate::progress::Progress;
use crate::rows::Rows;
use crate::source::Sources;

/// The stack, in bytes, that the deepest statement may need. Only the part in use takes memory.
///
/// Lagoa makes such a stack for the work that it does while it is polled. The tasks that it spawns run on
/// the runtime's threads, so a program that takes SQL from others gives this to `thread_stack_size`.
pub const STACK_SIZE: usize = 64 << 20;

/// How often a statement runs again because its cluster has lost rows.
const MOST_LOSSES: u32 = 3;

/// A connection to a warehouse, with its own current namespace, settings and temporary views.
///
/// Any number of statements may run on it at once. Each sees one version of each table, and commits
/// wholly or not at all. A clone is the same session, and a [`fork`](Session::fork) is another.
#[derive(Clone)]
pub struct Session {
    engine: Arc<builder::Engine>,
    state: Arc<Mutex<Arc<State>>>,
}

/// What one try at a statement knows. Nothing in it changes while the statement runs.
#[derive(Clone)]
pub(crate) struct Run {
    engine: Arc<builder::Engine>,
    pub state: Arc<State>,
    pub env: Env,
    pub datafusion: Arc<SessionState>,
    /// The views whose queries are being read, outermost first.
    pub within: Vec<String>,
    remotes: Arc<ByName<Remote>>,
    pub sampling: crate::files::Sampling,
    /// The load for which sources are being pinned.
    pub intake: Option<Arc<crate::load::Intake>>,
    sources: Arc<Sources>,
}

impl Run {
    pub(crate) fn warehouse(&self) -> &Warehouse {
        &self.engine.warehouse
    }

    pub(crate) fn host(&self) -> &Host {
        &self.engine.warehouse.host
    }

    pub(crate) fn progress(&self) -> Progress {
        Progress::of(self.datafusion.config())
    }
}

impl Session {
    /// The default settings, to change and then [`open`](Builder::open).
    pub fn builder() -> Builder {
        Builder::new()
    }

    /// A new session in the default state, which shares this one's warehouse, memory limit and caches.
    pub fn fork(&self) -> Self {
        Self { engine: self.engine.clone(), state: Arc::default() }
    }

    /// Runs one statement. [`Session::statement`] takes parameters, and [`split`] cuts up a script.
    ///
    /// A write has committed when this returns. If it conflicts with another writer's, it is run again
    /// on the new version. Dropping the future cancels the statement, unless its commit has begun.
    pub async fn sql(&self, sql: &str) -> Result<Rows> {
        self.statement(sql).await
    }

    async fn until_settled(
        &self,
        statement: &ast::Statement,
        mut datafusion: Arc<SessionState>,
        sources: &Arc<Sources>,
    ) -> table::Result<Rows> {
        let (mut tries, mut losses) = (0, 0);
        loop {
            if let Some(cluster) = &self.engine.cluster {
                cluster.attach(Arc::make_mut(&mut datafusion)).await?;
            }
            let run = self.start(datafusion.clone(), sources.clone());
            run.progress().restart()?;
            tries += 1;
            let error = match self.execute(&run, statement, Mode::Run).await {
                Ok(rows) => return Ok(rows),
                Err(error) => error,
            };
            let hashes = datafusion.config_options().optimizer.prefer_hash_join;
            match error.kind() {
                ErrorKind::Conflict if tries < MAX_TRIES => Turn::await_retry(run.host(), tries).await,
                ErrorKind::Lost if losses < MOST_LOSSES => losses += 1,
                // A hash join cannot spill, and a sort-merge join can.
                ErrorKind::OutOfMemory if hashes && error.message().contains("HashJoin") => {
                    Arc::make_mut(&mut datafusion).config_mut().options_mut().optimizer.prefer_hash_join =
                        false;
                }
                _ => return Err(error),
            }
        }
    }

    fn start(&self, datafusion: Arc<SessionState>, sources: Arc<Sources>) -> Run {
        let (state, host) = (self.state().clone(), &self.engine.warehouse.host);
        let env = Env {
            zone: state.zone,
            now: host.clock.now(),
            catalog: state.namespace.catalog.clone(),
            namespace: state.namespace.name.clone(),
            user: host.user.clone().unwrap_or_default(),
            task: 0,
        };
        let attached = self.engine.catalogs.iter().chain(&state.catalogs);
        let remotes =
            Arc::new(attached.map(|(key, each)| (key.clone(), Remote::new(each.clone()))).collect());
        Run {
            engine: self.engine.clone(),
            state,
            env,
            datafusion,
            within: Vec::new(),
            remotes,
            sampling: Default::default(),
            intake: None,
            sources,
        }
    }

    fn state(&self) -> MutexGuard<'_, Arc<State>> {
        lock(&self.state)
    }

    /// Statements that are running keep the state that they started with.
    pub(crate) fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        change(Arc::make_mut(&mut self.state()))
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").field("namespace", &self.state().namespace).finish_non_exhaustive()
    }
}

/// Does `work` on a deep stack, and turns its panic into an error.
pub(crate) fn guarded<T>(work: impl FnOnce() -> T) -> table::Result<T> {
    catch_unwind(AssertUnwindSafe(|| stacker::maybe_grow(STACK_SIZE / 2, STACK_SIZE, work)))
        .map_err(from_panic)
}

/// One statement of a script.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Piece<'a> {
    /// The statement, without its semicolon and the comments around it.
    pub text: &'a str,
    /// Where `text` starts in the script, in bytes.
    pub offset: usize,
    /// Whether a semicolon ends it. Only the last statement can lack one.
    pub terminated: bool,
}

/// Cuts `script` at each semicolon that is in no string, quoted name or comment.
pub fn split(script: &str) -> impl Iterator<Item = Piece<'_>> {
    lagoa_sql::split(script).map(|piece| Piece {
        offset: piece.range.start,
        text: script.get(piece.range).unwrap_or_default(),
        terminated: piece.terminated,
    })
}
