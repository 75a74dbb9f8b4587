//! Plans and runs the statements that change rows.
//!
//! INSERT, UPDATE, DELETE and MERGE are lowered, before any optimisation, to
//! ordinary joins and projections over a target that shows each row's file and
//! position. All of them end as the same stream of rows, which `write` consumes.

mod append;
mod assign;
mod evolve;
mod identity;
mod insert;
mod kernels;
mod merge;
mod plan;
mod rows;
mod source_rows;
mod target;
mod update;

use datafusion::execution::SessionState;
use lagoa_plan::Planner;
use lagoa_spark::Env;
use lagoa_table::{Error, Operation, OperationKind, Result};
use sqlparser::ast::With;

pub(crate) use append::{Appended, append, append_nothing};
pub(crate) use assign::{Structs, store};
pub(crate) use evolve::add_missing_fields;
pub(crate) use identity::{Identities, Taken};
pub(crate) use insert::{create_as, insert};
pub(crate) use kernels::remake;
pub(crate) use merge::merge;
pub(crate) use plan::{Write, Written};
pub(crate) use source_rows::SourceRows;
pub(crate) use update::{delete, truncate, update};

/// What a statement is planned with.
pub(crate) struct Context<'a> {
    pub(crate) planner: Planner<'a>,
    pub(crate) state: &'a SessionState,
    pub(crate) env: &'a Env,
    /// Whether INSERT OVERWRITE replaces only the partitions that it writes to.
    pub(crate) dynamic_overwrite: bool,
    /// Whether every write evolves the schema, as if it said `WITH SCHEMA EVOLUTION`.
    pub(crate) auto_merge: bool,
    pub(crate) note: Option<String>,
    /// Whether INSERT replaces the rows that have its keys, if the session says.
    pub(crate) upserts: Option<bool>,
    /// Whether the statement reads its target as a source or in a subquery too.
    pub(crate) reads_target: bool,
}

impl Context<'_> {
    fn define(&mut self, with: Option<&With>) -> Result<()> {
        with.map_or(Ok(()), |with| self.planner.with(with).ours())
    }

    pub(crate) fn operation(&self, kind: OperationKind) -> Operation {
        Operation { note: self.note.clone(), upserts: self.upserts, ..Operation::new(kind) }
    }
}

pub(crate) trait Ours<T> {
    /// DataFusion's result, with our error.
    fn ours(self) -> Result<T>;
}

impl<T> Ours<T> for datafusion::error::Result<T> {
    fn ours(self) -> Result<T> {
        self.map_err(crate::error::from_datafusion)
    }
}

/// Fails with the codec's reason, if it has one.
pub(crate) fn allowed(refusal: &Option<Error>) -> Result<()> {
    refusal.clone().map_or(Ok(()), Err)
}
