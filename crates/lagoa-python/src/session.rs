//! Opens a session, and runs its statements.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use lagoa::{Outcome, Progress, Statement};
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyDict};

use crate::rows::Rows;
use crate::threads::{Stop, Threads, check_signals};
use crate::{exception, failure, stream, values};

type Tables = BTreeMap<String, BTreeMap<String, String>>;

/// The arguments of `lagoa.connect`.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Settings {
    warehouse: Option<PathBuf>,
    config: Option<PathBuf>,
    /// Bytes, or a size such as `2GB`.
    memory_limit: Option<String>,
    threads: Option<usize>,
    read_only: bool,
    confined: bool,
    cluster: Option<String>,
    cluster_token: Option<String>,
    storage: Tables,
    catalogs: Tables,
}

impl Settings {
    fn builder(self) -> Result<lagoa::Builder, &'static str> {
        let bytes = self.memory_limit.as_deref().map(lagoa::parse_size).transpose()?;
        let mut builder = lagoa::Session::builder().read_only(self.read_only).confined(self.confined);
        builder = self.config.into_iter().fold(builder, lagoa::Builder::config);
        builder = self.warehouse.into_iter().fold(builder, lagoa::Builder::warehouse);
        builder = bytes.into_iter().fold(builder, lagoa::Builder::memory_limit);
        builder = self.threads.into_iter().fold(builder, lagoa::Builder::threads);
        builder = self.cluster.into_iter().fold(builder, lagoa::Builder::cluster);
        builder = self.cluster_token.into_iter().fold(builder, lagoa::Builder::cluster_token);
        builder = self.storage.into_iter().fold(builder, |builder, (at, pairs)| builder.storage(at, pairs));
        Ok(self.catalogs.into_iter().fold(builder, |builder, (name, pairs)| builder.catalog(name, pairs)))
    }
}

#[pyclass(frozen, module = "lagoa._lagoa")]
pub(crate) struct Session {
    session: lagoa::Session,
    threads: Arc<Threads>,
}

#[pymethods]
impl Session {
    #[new]
    #[pyo3(signature = (**settings))]
    fn new(py: Python<'_>, settings: Option<Bound<'_, PyDict>>) -> PyResult<Self> {
        let settings: Settings = settings.unwrap_or_else(|| PyDict::new(py)).extract()?;
        let count = settings.threads;
        let builder = settings
            .builder()
            .map_err(|why| exception(py, "ProgrammingError", (format!("memory_limit: {why}"),)))?;
        let session = builder.open().map_err(|error| failure(py, &error))?;
        Ok(Self { session, threads: Arc::new(Threads::start(count)?) })
    }

    fn execute<'py>(
        &self,
        py: Python<'py>,
        sql: String,
        positional: Vec<Bound<'py, PyAny>>,
        named: BTreeMap<String, Bound<'py, PyAny>>,
        sources: BTreeMap<String, Bound<'py, PyCapsule>>,
    ) -> PyResult<Rows> {
        let mut statement = self.session.statement(sql);
        for value in positional {
            statement = statement.bind(values::parameter(&value)?);
        }
        for (name, value) in named {
            statement = statement.bind_named(&name, values::parameter(&value)?);
        }
        for (name, rows) in sources {
            statement = statement.source(&name, stream::import(&rows)?);
        }
        self.run(py, statement)
    }

    fn append(&self, table: &str, rows: &Bound<'_, PyCapsule>) -> PyResult<Rows> {
        self.run(rows.py(), self.session.append(table, stream::import(rows)?))
    }

    fn merge(&self, table: &str, rows: &Bound<'_, PyCapsule>, keys: Vec<String>) -> PyResult<Rows> {
        let keys: Vec<_> = keys.iter().map(String::as_str).collect();
        self.run(rows.py(), self.session.merge(table, stream::import(rows)?, &keys))
    }
}

impl Session {
    fn run(&self, py: Python<'_>, statement: Statement) -> PyResult<Rows> {
        let (progress, threads) = (statement.progress(), self.threads.clone());
        let outcome = self.threads.run(py, async { Rows::start(statement.await?, threads).await });
        // A signal of the last moment would otherwise be raised on our return, with no word of the commit.
        match outcome.and_then(|rows| check_signals().map(|()| rows)) {
            Ok(rows) => rows.map_err(|error| failure(py, &error)),
            Err(Stop::Signal(signal)) => Err(self.with_outcome(py, signal, progress)),
            Err(stop) => Err(stop.raised(py)),
        }
    }

    /// Waits for the cancelled statement to let go, and notes on `signal` whether it committed.
    fn with_outcome(&self, py: Python<'_>, signal: PyErr, progress: Progress) -> PyErr {
        let commit = match self.threads.run(py, async move { progress.settled().await }) {
            Ok(commit) => commit,
            Err(again) => return again.raised(py),
        };
        let (landed, version) = match commit.as_ref().map(|commit| commit.outcome) {
            Some(Outcome::Landed(version)) => (Some(true), version),
            Some(Outcome::Pending | Outcome::Unknown) => (None, None),
            Some(Outcome::Failed) | None => (Some(false), None),
        };
        exception(
            py,
            "interrupted",
            (signal.into_value(py), commit.map(|commit| commit.table), landed, version),
        )
    }
}
