//! A catalog's database in a SQLite file, which the first write makes.

use std::path::PathBuf;
use std::time::Duration;

use async_trait::async_trait;
use lagoa_table::{Error, ErrorKind, Location, Result};
use rusqlite::{Connection, ErrorCode, OpenFlags, params_from_iter};

use super::{Database, Rows};
use crate::options::Options;

/// For how long to wait for another process's lock.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub(super) struct Sqlite {
    catalog: String,
    file: PathBuf,
}

impl Sqlite {
    /// `uri` is SQLAlchemy's `sqlite:///relative` or `sqlite:////absolute`, or JDBC's `sqlite:path`.
    pub fn new(options: &Options, uri: &str) -> Result<Self> {
        let rest = uri.split_once(':').map_or("", |(_, rest)| rest);
        let is_jdbc = options.uri()?.starts_with("jdbc:");
        let path = rest.strip_prefix("///").filter(|_| !is_jdbc).unwrap_or(rest);
        let path = path.split('?').next().unwrap_or_default();
        if path.trim_matches('/').is_empty() || path.contains(":memory:") {
            return Err(
                options.bad("uri", "a file, as in sqlite:///catalog.db or sqlite:////data/catalog.db")
            );
        }
        let file = Location::parse(path.strip_prefix("file:").unwrap_or(path))?.as_str().into();
        Ok(Self { catalog: options.name.clone(), file })
    }

    fn query(&self, sql: &str, parameters: &[String], writes: bool) -> rusqlite::Result<Rows> {
        let create = if writes { OpenFlags::SQLITE_OPEN_CREATE } else { OpenFlags::empty() };
        let connection = Connection::open_with_flags(&self.file, OpenFlags::SQLITE_OPEN_READ_WRITE | create)?;
        connection.busy_timeout(PATIENCE)?;
        let mut statement = connection.prepare(&sql.replace('$', "?"))?;
        let columns = statement.column_count();
        let rows = statement
            .query_map(params_from_iter(parameters), |row| (0..columns).map(|at| row.get(at)).collect())?;
        // A write commits at the step after its last row.
        rows.collect()
    }

    fn explain(&self, error: &rusqlite::Error, writes: bool, was_there: bool) -> Error {
        let text = error.to_string();
        let is_new = !was_there && self.file.parent().is_some_and(|folder| folder.is_dir());
        let kind = match error.sqlite_error_code() {
            _ if text.contains("no such table") || text.contains("no such column") => ErrorKind::NotFound,
            Some(ErrorCode::CannotOpen) if is_new && !writes => ErrorKind::NotFound,
            Some(ErrorCode::ConstraintViolation) => ErrorKind::AlreadyExists,
            Some(ErrorCode::SystemIoFailure | ErrorCode::DiskFull) if writes => ErrorKind::UnknownOutcome,
            _ => ErrorKind::Storage,
        };
        Error::new(
            kind,
            format!("catalog {} cannot use the database {}: {text}", self.catalog, self.file.display()),
        )
        .hint("check the path in its `uri`, and the file's permissions")
    }
}

#[async_trait]
impl Database for Sqlite {
    async fn run(&self, sql: &str, parameters: &[&str], writes: bool) -> Result<Rows> {
        let (database, sql) = (self.clone(), sql.to_owned());
        let parameters: Vec<_> = parameters.iter().map(|text| (*text).to_owned()).collect();
        let work = move || {
            // A rival may make the file right after it failed to open.
            let was_there = database.file.exists();
            database
                .query(&sql, &parameters, writes)
                .map_err(|error| database.explain(&error, writes, was_there))
        };
        tokio::task::spawn_blocking(work).await?
    }
}
