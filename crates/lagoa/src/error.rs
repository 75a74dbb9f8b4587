//! The error that callers see, and how the errors of the layers below become it.

use std::fmt;

use arrow::error::ArrowError;
use datafusion::common::DataFusionError;
use datafusion::common::utils::datafusion_strsim::levenshtein;
use lagoa_table as table;

/// The outcome of anything that Lagoa does.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, in the terms that a program can act on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The text is no statement. [`Error::position`] says where.
    Syntax,
    /// The statement, or a value that it reads, computes or stores, is wrong.
    Invalid,
    /// A table, version or file does not exist.
    NotFound,
    /// What the statement would create is already there.
    AlreadyExists,
    /// The statement or the table uses a feature that Lagoa refuses.
    Unsupported,
    /// Other writers kept changing the same rows, through many tries. Nothing was committed.
    Conflict,
    /// A table's log or one of its files is damaged.
    Damaged,
    /// Storage or the cluster failed. Nothing was committed.
    Storage,
    /// Storage failed during a commit, which may or may not have landed.
    UnknownOutcome,
    /// The work does not fit in the memory limit.
    OutOfMemory,
    /// A fault in Lagoa itself.
    Internal,
}

/// Why a statement failed: a kind for programs, a message for people, and perhaps a next step.
#[derive(Debug, Clone)]
pub struct Error {
    kind: ErrorKind,
    position: Option<(usize, usize)>,
    inner: table::Error,
}

impl Error {
    /// The sort of failure.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// What happened, without the hint and the position. Its wording may change between releases.
    pub fn message(&self) -> &str {
        self.inner.message()
    }

    /// What to do about it.
    pub fn hint(&self) -> Option<&str> {
        self.inner.next_step()
    }

    /// The line and the column in the statement's text. Both count from 1, the column in characters.
    pub fn position(&self) -> Option<(usize, usize)> {
        self.position
    }

    pub(crate) fn new(inner: table::Error) -> Self {
        let kind = match inner.kind() {
            table::ErrorKind::Invalid => ErrorKind::Invalid,
            table::ErrorKind::NotFound => ErrorKind::NotFound,
            table::ErrorKind::AlreadyExists => ErrorKind::AlreadyExists,
            table::ErrorKind::Unsupported => ErrorKind::Unsupported,
            table::ErrorKind::Conflict => ErrorKind::Conflict,
            table::ErrorKind::Damaged => ErrorKind::Damaged,
            table::ErrorKind::Storage | table::ErrorKind::Lost => ErrorKind::Storage,
            table::ErrorKind::UnknownOutcome => ErrorKind::UnknownOutcome,
            table::ErrorKind::OutOfMemory => ErrorKind::OutOfMemory,
            _ => ErrorKind::Internal,
        };
        Self { kind, position: None, inner }
    }

    pub(crate) fn into_inner(self) -> table::Error {
        self.inner
    }

    /// The failure of the statement `sql`.
    pub(crate) fn within(inner: table::Error, sql: &str) -> Self {
        Self { position: crate::locate::position(&inner, sql), ..Self::new(inner) }
    }

    pub(crate) fn syntax(error: lagoa_sql::Error) -> Self {
        let kind = if error.unsupported { ErrorKind::Unsupported } else { ErrorKind::Syntax };
        Self { kind, position: Some((error.line, error.column)), inner: table::Error::invalid(error.message) }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.message())?;
        if let Some((line, column)) = self.position {
            write!(f, " (line {line}, column {column})")?;
        }
        self.hint().map_or(Ok(()), |hint| write!(f, "\nhint: {hint}"))
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.inner.source()
    }
}

/// Our own error if one lies inside `error`, else DataFusion's innermost message, without its wrappers.
pub(crate) fn from_datafusion(error: DataFusionError) -> table::Error {
    let outermost: &(dyn std::error::Error + 'static) = &error;
    let mut causes = std::iter::successors(Some(outermost), |cause| cause.source());
    if let Some(ours) = causes.find_map(|cause| cause.downcast_ref::<table::Error>()) {
        return ours.clone();
    }
    let root = error.find_root();
    let message = root.message().into_owned();
    match root {
        DataFusionError::NotImplemented(_) => table::Error::unsupported(message),
        DataFusionError::Internal(message) => bug(message),
        DataFusionError::ExecutionJoin(_) => bug(&message),
        DataFusionError::ResourcesExhausted(_) => {
            let message = format!("the statement needs more memory than the limit allows: {message}");
            table::Error::new(table::ErrorKind::OutOfMemory, message)
                .hint("raise --memory-limit, or lower --threads")
        }
        DataFusionError::ParquetError(_) => table::Error::damaged("a Parquet file", message),
        DataFusionError::IoError(_) | DataFusionError::ObjectStore(_) => {
            table::Error::new(table::ErrorKind::Storage, message)
        }
        DataFusionError::ArrowError(inner, _) => match inner.as_ref() {
            ArrowError::ParquetError(why) => table::Error::damaged("a Parquet file", why),
            ArrowError::ExternalError(why) => table::Error::invalid(why.to_string()),
            _ => table::Error::invalid(message),
        },
        _ => table::Error::invalid(message),
    }
    .caused_by(error)
}

pub(crate) fn from_panic(payload: Box<dyn std::any::Any + Send>) -> table::Error {
    let text = payload.downcast_ref::<String>().map(String::as_str);
    bug(text.or_else(|| payload.downcast_ref::<&str>().copied()).unwrap_or("a panic"))
}

fn bug(what: &str) -> table::Error {
    table::Error::internal(format!("internal error: {what}"))
        .hint("this is a fault in Lagoa: please report it with the statement")
}

/// A hint that names the nearest of `known`, if one is near, and is `otherwise` if none is.
pub(crate) fn suggest<'a>(wanted: &str, known: impl IntoIterator<Item = &'a str>, otherwise: &str) -> String {
    let wanted = wanted.to_lowercase();
    let distances = known.into_iter().map(|name| (levenshtein(&name.to_lowercase(), &wanted), name));
    match distances.min().filter(|(distance, _)| {
        *distance <= wanted.len().div_ceil(4).min(3).min(wanted.len().saturating_sub(1))
    }) {
        Some((_, name)) => format!("did you mean `{name}`?"),
        None => otherwise.to_owned(),
    }
}
