//! INSERT in all its forms, and the rows of CREATE TABLE AS.

use std::sync::Arc;

use arrow::datatypes::DataType;
use lagoa_plan::Relation;
use lagoa_spark::Typed;
use lagoa_sql::ast::Insert;
use lagoa_table::{Error, Field, Metadata, OperationKind, Predicate, Result, Snapshot, TableLog, WriteMode};
use sqlparser::ast::{self, Ident, SetExpr};

use super::assign::{Structs, place, store};
use super::evolve::Evolution;
use super::identity::Identities;
use super::plan::{Dropped, Write};
use super::rows::{Clause, Effect, RowPlanner, Values};
use super::target::{Destination, expression, full_name, reads_of};
use super::update::{removing, with_predicate};
use super::{Context, Ours, allowed};
use crate::scan::{Listing, Source, Table};
use crate::write::{RowStream, Target};

pub(crate) async fn insert(mut cx: Context<'_>, table: Table, statement: &Insert) -> Result<Write> {
    let Insert {
        with,
        table: name,
        columns,
        by_name,
        overwrite,
        partition,
        replace_where,
        schema_evolution,
        source,
    } = statement;
    cx.define(with.as_ref())?;
    let mut metadata = table.snapshot.metadata.as_ref().clone();
    let fixed = static_partition(&table, partition)?;
    let shape = Shape { table: &table.name, names: columns, by_name: *by_name, fixed: &fixed };
    let evolves = *schema_evolution || cx.auto_merge;
    let evolution = evolves.then(|| Evolution::of(&table.snapshot, columns.is_empty() && !by_name));
    let (mut relation, positions, structs) =
        match bare_values(source).filter(|values| !by_name && (!evolves || has_default(values))) {
            Some(values) => shape.values(&mut cx, &metadata, values)?,
            None => shape.query(&mut cx, &mut metadata, source, evolution)?,
        };
    let destination = Destination::open(table.clone(), full_name(&cx, name), Some(metadata)).await?;
    let fields = &destination.metadata().schema.fields;
    let mut given: Vec<_> =
        positions.into_iter().zip(relation.columns()).map(|(at, (_, value))| (at, value)).collect();
    let mut same_partition: Option<ast::Expr> = None;
    for (column, value) in &fixed {
        let (extended, typed) = expression(&mut cx, relation, value)?;
        relation = extended;
        given.push((*column, typed));
        let is_same = equals(&fields[*column], value);
        same_partition = Some(same_partition.map_or(is_same.clone(), |others| and(others, is_same)));
    }
    let values = fit(&cx, fields, given, structs)?;

    let mut rows = destination.rows(&mut cx)?;
    if let Some(condition) = replace_where {
        rows.require(&mut cx, format!("the REPLACE WHERE condition ({condition})"), condition)?;
    }
    let stream = inserting(&mut cx, &rows, relation, values).await?;
    let replaces = *overwrite || replace_where.is_some();
    let mut operation = cx.operation(if replaces { OperationKind::Overwrite } else { OperationKind::Append });
    operation.parameters.insert("mode".into(), if replaces { "Overwrite" } else { "Append" }.into());
    let is_dynamic =
        *overwrite && cx.dynamic_overwrite && fixed.len() < destination.metadata().spec.fields.len();
    let mut write = if replaces && !is_dynamic {
        let filter = replace_where.as_ref().or(same_partition.as_ref());
        removing(&mut cx, destination, filter, with_predicate(operation, filter)).await?
    } else {
        let listing = if is_dynamic { Some(table.list(Predicate::ALL).await?) } else { None };
        let reads = destination.reads(&cx, listing.as_ref()).await?;
        let target = destination.target(Listing::empty(), WriteMode::Rewrite);
        let mut write = destination.write(&cx, operation, reads, target);
        if let Some(listing) = listing {
            allowed(&table.snapshot.can.no_removals)?;
            write.dropped = Dropped::Overwritten(listing.files);
        }
        write
    };
    write.streams.push(stream);
    Ok(write)
}

/// Creates the table `wanted` with `rows`, which has its columns in order. Given a `base`, it replaces that.
pub(crate) async fn create_as(
    mut cx: Context<'_>,
    name: String,
    log: Arc<dyn TableLog>,
    base: Option<Snapshot>,
    wanted: Metadata,
    rows: Option<Relation>,
) -> Result<Write> {
    let replaced = base.clone().map(|snapshot| Table { name: name.clone(), log: log.clone(), snapshot });
    let listing = match &replaced {
        Some(table) => {
            allowed(&table.snapshot.can.no_writes)?;
            allowed(&table.snapshot.can.no_removals)?;
            Some(table.list(Predicate::ALL).await?)
        }
        None => None,
    };
    let names: Vec<_> = wanted.schema.fields.iter().map(|field| field.name.clone()).collect();
    let writer: Arc<dyn lagoa_table::Writer> =
        log.begin(base.as_ref(), Some(wanted), base.is_some()).await?.into();
    let created = Arc::new(Source::new(name, log.host().clone(), writer.metadata().clone(), None));
    let kind = match (base.is_some(), rows.is_some()) {
        (false, false) => OperationKind::Create,
        (false, true) => OperationKind::CreateAsSelect,
        (true, false) => OperationKind::Replace,
        (true, true) => OperationKind::ReplaceAsSelect,
    };
    let mut streams = Vec::new();
    if let Some(relation) = rows {
        let schema = &writer.metadata().schema;
        let positions = names.iter().filter_map(|name| Some(schema.column(name)?.0));
        let given = positions.zip(relation.columns()).map(|(at, (_, value))| (at, value)).collect();
        let values = fit(&cx, &schema.fields, given, Structs::InOrder)?;
        let rows = RowPlanner::new(&mut cx, created.clone(), &[], Identities::default())?;
        streams.push(inserting(&mut cx, &rows, relation, values).await?);
    }
    let source = replaced.map_or(created, |table| table.source());
    Ok(Write {
        context: cx.state.task_ctx(),
        operation: cx.operation(kind),
        reads: listing.as_ref().map(reads_of),
        target: Arc::new(Target {
            source,
            files: Default::default(),
            mode: WriteMode::Rewrite,
            repeats_allowed: false,
            key: vec![],
        }),
        dropped: Dropped::Files(listing.map(|listing| listing.files).unwrap_or_default()),
        log,
        base,
        writer,
        streams,
        identities: Identities::default(),
    })
}

pub(super) async fn inserting(
    cx: &mut Context<'_>,
    rows: &RowPlanner,
    relation: Relation,
    values: Values,
) -> Result<RowStream> {
    // Dealing batches out would scatter neighbouring rows over files, and encoding uses every core anyway.
    let mut state = cx.state.clone();
    state.config_mut().options_mut().optimizer.enable_round_robin_repartition = false;
    rows.plan(
        cx,
        &state,
        relation.into_plan(),
        None,
        vec![Clause { condition: None, effect: Effect::Insert(values) }],
    )
    .await
}

/// Casts each value to the column at its position.
fn fit(cx: &Context, fields: &[Field], given: Vec<(usize, Typed)>, structs: Structs) -> Result<Values> {
    let mut values = vec![None; fields.len()];
    for (column, value) in given {
        let field = &fields[column];
        if values[column].is_some() {
            return Err(Error::invalid(format!("column `{}` is given more than once", field.name))
                .hint("keep one value for it"));
        }
        values[column] =
            Some(store(value, &field.name, field.to_arrow_column().data_type(), structs, cx.env)?);
    }
    Ok(values)
}

/// The columns to which `PARTITION (…)` gives a value.
fn static_partition(
    table: &Table,
    partition: &[(String, Option<ast::Expr>)],
) -> Result<Vec<(usize, ast::Expr)>> {
    let metadata = &table.snapshot.metadata;
    let mut fixed = Vec::new();
    for (name, value) in partition {
        let column =
            metadata.schema.column(name).filter(|(_, field)| metadata.spec.identity_of(field.id).is_some());
        let (position, _) = column.ok_or_else(|| {
            Error::invalid(format!("`{name}` is not a partition column of {}", table.name))
                .hint("leave it out of PARTITION (…), or name the rows to replace with REPLACE WHERE")
        })?;
        fixed.extend(value.clone().map(|value| (position, value)));
    }
    Ok(fixed)
}

/// `column <=> CAST(value AS its type)`, where the cast is the one that storing the value makes.
fn equals(column: &Field, value: &ast::Expr) -> ast::Expr {
    let stored =
        lagoa_sql::parse_expression(&format!("CAST(NULL AS {})", column.ty)).ok().and_then(|mut cast| {
            let ast::Expr::Cast { expr, .. } = &mut cast else { return None };
            **expr = value.clone();
            Some(cast)
        });
    let column = ast::Expr::Identifier(Ident::with_quote('`', &column.name));
    ast::Expr::IsNotDistinctFrom(Box::new(column), Box::new(stored.unwrap_or_else(|| value.clone())))
}

fn and(left: ast::Expr, right: ast::Expr) -> ast::Expr {
    let nested = |expr| Box::new(ast::Expr::Nested(Box::new(expr)));
    ast::Expr::BinaryOp { left: nested(left), op: ast::BinaryOperator::And, right: nested(right) }
}

/// The rows of a query that is VALUES and nothing more. Only there may a cell be DEFAULT.
fn bare_values(query: &ast::Query) -> Option<&ast::Values> {
    let is_bare = query.with.is_none()
        && query.order_by.is_none()
        && query.limit_clause.is_none()
        && query.pipe_operators.is_empty();
    match query.body.as_ref() {
        SetExpr::Values(values) if is_bare => Some(values),
        SetExpr::Query(inner) if is_bare => bare_values(inner),
        _ => None,
    }
}

fn has_default(values: &ast::Values) -> bool {
    values.rows.iter().any(|row| row.iter().any(lagoa_sql::ast::is_default))
}

/// How an INSERT pairs its source's columns with the table's.
struct Shape<'a> {
    table: &'a str,
    names: &'a [String],
    by_name: bool,
    fixed: &'a [(usize, ast::Expr)],
}

/// The source, the table's column for each of its columns, and how their structs are paired.
type Paired = (Relation, Vec<usize>, Structs);

impl Shape<'_> {
    fn values(&self, cx: &mut Context, metadata: &Metadata, values: &ast::Values) -> Result<Paired> {
        let mut positions =
            self.positions(metadata, self.names, values.rows.first().map_or(0, |row| row.len()))?;
        // A generated column that is DEFAULT in every row is computed, as if it were left out.
        let all_default =
            |at: usize| values.rows.iter().all(|row| row.get(at).is_some_and(lagoa_sql::ast::is_default));
        let is_kept = |(at, column): (usize, &usize)| {
            metadata.schema.fields[*column].generation.is_none() || !all_default(at)
        };
        let kept: Vec<bool> = positions.iter().enumerate().map(is_kept).collect();
        for (at, column) in positions.iter().enumerate().filter(|(at, _)| kept[*at]) {
            let field = &metadata.schema.fields[*column];
            let is_default = |row: &[ast::Expr]| row.get(at).is_some_and(lagoa_sql::ast::is_default);
            if field.generation.is_some() && values.rows.iter().any(|row| is_default(row)) {
                return Err(Error::unsupported(format!(
                    "the generated column `{}` is DEFAULT in only some rows",
                    field.name
                ))
                .hint("insert those rows in a statement of their own"));
            }
        }
        let mut values = std::borrow::Cow::Borrowed(values);
        if kept.contains(&false) {
            for row in &mut values.to_mut().rows {
                keep(row, &kept);
            }
            keep(&mut positions, &kept);
        }
        let target = |column: &usize| {
            let field = &metadata.schema.fields[*column];
            let default = field.default.as_deref().map(lagoa_sql::parse_expression).transpose();
            let default = default.map_err(|error| {
                Error::unsupported(format!("the default of column `{}`: {error}", field.name))
            })?;
            Ok(lagoa_plan::Target { name: field.name.clone(), ty: field.ty.to_arrow(), default })
        };
        let targets = positions.iter().map(target).collect::<Result<Vec<_>>>()?;
        Ok((cx.planner.insert_values(&values, &targets).ours()?, positions, Structs::InOrder))
    }

    fn query(
        &self,
        cx: &mut Context,
        metadata: &mut Metadata,
        query: &ast::Query,
        evolution: Option<Evolution>,
    ) -> Result<Paired> {
        let relation = cx.planner.query(query).ours()?;
        let (own_names, types): (Vec<String>, Vec<DataType>) =
            relation.columns().into_iter().map(|(name, v)| (name, v.ty)).unzip();
        let names = if self.by_name { &own_names } else { self.names };
        if let Some(evolution) = evolution {
            let open = self
                .open_columns(metadata)
                .into_iter()
                .map(|column| metadata.schema.fields[column].name.clone());
            let paired = if names.is_empty() { open.collect() } else { names.to_vec() };
            // A column beyond the table's is new, under its own name.
            let extra = own_names.iter().skip(paired.len()).filter(|_| names.is_empty());
            paired
                .iter()
                .chain(extra)
                .zip(&types)
                .try_for_each(|(name, ty)| evolution.add(metadata, name, ty))?;
        }
        let structs = match (self.by_name, evolution.is_some()) {
            (false, false) => Structs::InOrder,
            (false, true) if names.is_empty() => Structs::InOrder,
            (true, false) => Structs::ByName,
            (_, true) => Structs::ByNameOrNull,
        };
        Ok((relation, self.positions(metadata, names, types.len())?, structs))
    }

    /// The columns that a source without names fills, in order.
    fn open_columns(&self, metadata: &Metadata) -> Vec<usize> {
        (0..metadata.schema.fields.len())
            .filter(|column| self.fixed.iter().all(|(fixed, _)| fixed != column))
            .collect()
    }

    fn positions(&self, metadata: &Metadata, names: &[String], count: usize) -> Result<Vec<usize>> {
        let by_name =
            |name| Ok(place(&metadata.schema, self.table, &[], std::slice::from_ref(name))?.positions[0]);
        let positions = if names.is_empty() {
            self.open_columns(metadata)
        } else {
            names.iter().map(by_name).collect::<Result<_>>()?
        };
        if positions.len() == count {
            return Ok(positions);
        }
        let expected: Vec<_> =
            positions.iter().map(|column| format!("`{}`", metadata.schema.fields[*column].name)).collect();
        let (problem, hint) = if count > positions.len() {
            ("too many", "drop the extra columns, or add them to the table with ALTER TABLE … ADD COLUMN")
        } else {
            ("not enough", "list the columns that you give, as in INSERT INTO t (a, b)")
        };
        let message = format!(
            "{problem} columns for {}: the statement gives {count} for {}",
            self.table,
            expected.join(", ")
        );
        Err(Error::invalid(message).hint(hint))
    }
}

fn keep<T>(items: &mut Vec<T>, kept: &[bool]) {
    let mut kept = kept.iter();
    items.retain(|_| kept.next().copied().unwrap_or(true));
}
