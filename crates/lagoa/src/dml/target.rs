//! The table that a statement changes, as a relation that shows where each row lies.
//!
//! The files are chosen before the plan is optimised, from the statement's own
//! condition. That one list is what the scan reads and what the commit depends on.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::logical_expr::{Expr, LogicalPlan};
use lagoa_plan::Relation;
use lagoa_spark::Typed;
use lagoa_table::{Error, Field, Metadata, Operation, Predicate, Reads, Result, WriteMode, Writer};
use sqlparser::ast::{self, ObjectName, TableFactor};

use super::identity::Identities;
use super::plan::{Dropped, Write};
use super::rows::RowPlanner;
use super::{Context, Ours, allowed};
use crate::scan::{FILE_COLUMN, Listing, POSITION_COLUMN, Provider, Source, Table, Translator};
use crate::write::Target;

/// A table that is open for one write.
pub(super) struct Destination {
    pub(super) table: Table,
    pub(super) writer: Arc<dyn Writer>,
    /// The names that qualify its columns: an alias, or catalog, namespace and table.
    pub(super) qualifier: Vec<String>,
    pub(super) identities: Identities,
}

/// A relation with the table's columns, and their expressions in it.
#[derive(Clone)]
pub(super) struct Scanned {
    pub(super) relation: Relation,
    pub(super) columns: Vec<Typed>,
    pub(super) file: Typed,
    pub(super) position: Typed,
    schema: Arc<DFSchema>,
}

impl Scanned {
    pub(super) fn schema(&self) -> &DFSchema {
        &self.schema
    }

    pub(super) fn translator<'a>(&self, table: &'a Metadata) -> Translator<'a> {
        Translator::new(table.schema.fields.iter().map(Some))
    }

    /// What `condition` says of the table's own columns.
    pub(super) fn predicate(&self, table: &Metadata, condition: &Expr) -> Predicate {
        self.translator(table).logical([condition], &self.schema)
    }
}

/// Scans `listing` of `source` under `qualifier`.
pub(super) fn scan(
    cx: &mut Context,
    source: Arc<Source>,
    listing: Listing,
    qualifier: &[String],
) -> Result<Scanned> {
    let provider = Arc::new(Provider::with_positions(source, listing));
    let relation =
        cx.planner.scan(provider, qualifier, &[FILE_COLUMN.into(), POSITION_COLUMN.into()]).ours()?;
    let hidden = |name| {
        relation.hidden(name).ok_or_else(|| Error::internal("a write's target lost its row positions"))
    };
    Ok(Scanned {
        columns: relation.columns().into_iter().map(|(_, column)| column).collect(),
        file: hidden(FILE_COLUMN)?,
        position: hidden(POSITION_COLUMN)?,
        schema: LogicalPlan::schema(relation.plan()).clone(),
        relation,
    })
}

/// `condition` as a boolean over `relation`, which gains whatever its subqueries need.
pub(super) fn condition(
    cx: &mut Context,
    relation: Relation,
    condition: &ast::Expr,
) -> Result<(Relation, Expr)> {
    let (relation, typed) = expression(cx, relation, condition)?;
    match typed.ty {
        DataType::Boolean => Ok((relation, typed.expr)),
        DataType::Null => Ok((relation, datafusion::logical_expr::lit(false))),
        _ => {
            Err(Error::invalid(format!("the condition `{condition}` is {}, not boolean", typed.type_name()))
                .hint("compare it with a value"))
        }
    }
}

pub(super) fn expression(
    cx: &mut Context,
    relation: Relation,
    expr: &ast::Expr,
) -> Result<(Relation, Typed)> {
    let (relation, mut typed) = cx.planner.exprs(relation, std::slice::from_ref(expr)).ours()?;
    Ok((relation, typed.pop().ok_or_else(|| Error::internal("an expression was planned as none"))?))
}

impl Destination {
    /// `evolved` is the table's metadata afterwards, if the statement changes it.
    pub(super) async fn open(
        table: Table,
        qualifier: Vec<String>,
        evolved: Option<Metadata>,
    ) -> Result<Self> {
        allowed(&table.snapshot.can.no_writes)?;
        let evolved = evolved.filter(|evolved| evolved != table.snapshot.metadata.as_ref());
        let writer: Arc<dyn Writer> = table.log.begin(Some(&table.snapshot), evolved, false).await?.into();
        Ok(Self { identities: Identities::default(), table, writer, qualifier })
    }

    /// The table's metadata after the statement.
    pub(super) fn metadata(&self) -> &Arc<Metadata> {
        self.writer.metadata()
    }

    /// Reads the old files with the new schema.
    pub(super) fn source(&self) -> Arc<Source> {
        self.table.source_as(self.metadata().clone())
    }

    pub(super) fn scan(&self, cx: &mut Context, listing: Listing) -> Result<Scanned> {
        scan(cx, self.source(), listing, &self.qualifier)
    }

    /// The table's columns without rows, to plan a condition before the files are chosen.
    pub(super) fn outline(&self, cx: &mut Context) -> Result<Scanned> {
        self.scan(cx, Listing::empty())
    }

    pub(super) fn rows(&self, cx: &mut Context) -> Result<RowPlanner> {
        RowPlanner::new(cx, self.source(), &self.qualifier, self.identities.clone())
    }

    /// Refuses to update or delete rows where the table forbids it.
    pub(super) fn may_change(&self, mode: WriteMode, updates: bool) -> Result<()> {
        let can = &self.table.snapshot.can;
        allowed(&can.no_removals)?;
        if updates || mode == WriteMode::Rewrite { allowed(&can.no_rewrites) } else { Ok(()) }
    }

    /// What the statement depends on, if it looked at `listing`, or at no row.
    pub(super) async fn reads(&self, cx: &Context<'_>, listing: Option<&Listing>) -> Result<Option<Reads>> {
        let whole = if cx.reads_target { Some(self.table.list(Predicate::ALL).await?) } else { None };
        Ok(whole.as_ref().or(listing).map(reads_of))
    }

    /// The rows of `listing`, to be changed by `mode`.
    pub(super) fn target(&self, listing: Listing, mode: WriteMode) -> Target {
        Target {
            source: self.source(),
            files: (0..).zip(listing.files).collect(),
            mode,
            repeats_allowed: false,
            key: Vec::<Field>::new(),
        }
    }

    /// A write that does nothing yet.
    pub(super) fn write(
        self,
        cx: &Context,
        operation: Operation,
        reads: Option<Reads>,
        target: Target,
    ) -> Write {
        Write {
            log: self.table.log,
            base: Some(self.table.snapshot),
            writer: self.writer,
            context: cx.state.task_ctx(),
            operation,
            reads,
            target: Arc::new(target),
            dropped: Dropped::Files(Vec::new()),
            streams: Vec::new(),
            identities: self.identities,
        }
    }
}

pub(super) fn reads_of(listing: &Listing) -> Reads {
    Reads {
        filter: listing.filter.clone(),
        files: listing.files.iter().map(|file| file.location()).collect(),
    }
}

/// The qualifier of a statement's target: its alias, or else its name.
pub(super) fn qualifier_of(cx: &Context, target: &TableFactor) -> Result<Vec<String>> {
    match target {
        TableFactor::Table { alias: Some(alias), .. } => Ok(vec![alias.name.value.clone()]),
        TableFactor::Table { name, .. } => Ok(full_name(cx, name)),
        other => Err(Error::invalid(format!("{other} is not a table, so it cannot be written to"))),
    }
}

pub(super) fn full_name(cx: &Context, name: &ObjectName) -> Vec<String> {
    let parts: Vec<_> = name.0.iter().filter_map(|part| Some(part.as_ident()?.value.clone())).collect();
    let home = [cx.env.catalog.clone(), cx.env.namespace.clone()];
    [&home[..3_usize.saturating_sub(parts.len()).min(2)], &parts].concat()
}
