//! The one error type: a kind for programs, a message for people, and a next step.

use std::fmt;

use serde::{Deserialize, Serialize};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, in the terms that a program can act on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The statement, or a value that it computes or stores, is wrong.
    Invalid,
    /// A table, version or file does not exist.
    NotFound,
    /// What the statement would create is already there.
    AlreadyExists,
    /// The statement or the table uses a feature that Lagoa refuses.
    Unsupported,
    /// Another writer changed the same rows. Nothing was committed.
    Conflict,
    /// A table's log or one of its files is damaged.
    Damaged,
    /// Storage failed. Nothing was committed.
    Storage,
    /// Storage failed during a commit, which may or may not have landed.
    UnknownOutcome,
    /// The work does not fit in the memory limit.
    OutOfMemory,
    /// A cluster has lost rows that the statement needs. Nothing was committed, and another try may succeed.
    Lost,
    /// A fault in Lagoa itself.
    Internal,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    hint: Option<String>,
    #[serde(skip)]
    cause: Option<std::sync::Arc<dyn std::error::Error + Send + Sync>>,
    was_tried: bool,
}

impl Error {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), hint: None, cause: None, was_tried: true }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub fn not_found(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::NotFound, message)
    }

    pub fn already_exists(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::AlreadyExists, message)
    }

    pub fn unsupported(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Unsupported, message)
    }

    pub fn internal(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Internal, message)
    }

    /// `file` cannot be what it should be, for the reason `why`.
    pub fn damaged(file: impl fmt::Display, why: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Damaged, format!("{file} is damaged: {why}"))
            .hint("restore the file from a backup, or read a version that does not need it")
    }

    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }

    /// Keeps `cause` for [`std::error::Error::source`]. The message should already say enough.
    pub fn caused_by(mut self, cause: impl std::error::Error + Send + Sync + 'static) -> Self {
        self.cause = Some(std::sync::Arc::new(cause));
        self
    }

    /// Marks a write that storage refused without trying it, which leaves no commit in doubt.
    pub fn before_trying(self) -> Self {
        Self { was_tried: false, ..self }
    }

    /// For a failure of the very call that makes `change`, which storage may have carried out all the same.
    pub fn in_doubt(self, change: impl fmt::Display) -> Self {
        if self.kind != ErrorKind::Storage || !self.was_tried {
            return self;
        }
        Self::new(ErrorKind::UnknownOutcome, format!("{change} may or may not have landed: {}", self.message))
            .hint("see whether it has before running the statement again")
            .caused_by(self)
    }

    pub(crate) fn was_tried(&self) -> bool {
        self.was_tried
    }

    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub fn message(&self) -> &str {
        &self.message
    }

    pub fn next_step(&self) -> Option<&str> {
        self.hint.as_deref()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        self.hint.as_ref().map_or(Ok(()), |hint| write!(f, "\nhint: {hint}"))
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.cause.as_ref().map(|cause| cause.as_ref() as _)
    }
}

/// For kernels on arrays that we built. An error from decoding a file is [`Error::damaged`].
impl From<arrow::error::ArrowError> for Error {
    fn from(error: arrow::error::ArrowError) -> Self {
        Self::internal(error.to_string()).caused_by(error)
    }
}

impl From<tokio::task::JoinError> for Error {
    fn from(error: tokio::task::JoinError) -> Self {
        Self::internal(format!("a background task failed: {error}"))
    }
}
