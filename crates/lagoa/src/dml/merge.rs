//! MERGE: one join of the source with the target's keys, and a CASE that picks each row's clause.
//!
//! The source runs first, and its keys choose the target's files, row groups
//! and pages. Of the target, the join reads only what the conditions and the
//! assigned values mention.

use arrow::datatypes::DataType;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{BinaryExpr, Expr, JoinType, Operator};
use lagoa_plan::{Relation, Scope};
use lagoa_spark::{Typed, functions};
use lagoa_sql::ast::{Merge, MergeAction, MergeClause, MergeKind};
use lagoa_table::{
    Error, Generation, Metadata, Operation, OperationKind, Predicate, Result, Snapshot, Type, find_by_name,
};
use sqlparser::ast;

use super::assign::{NewRow, Structs, place, without_qualifier};
use super::evolve::Evolution;
use super::plan::Write;
use super::rows::{Clause, Effect, RowPlanner, Values};
use super::source_rows::{KeySet, run_source};
use super::target::{Destination, Scanned, condition, expression, qualifier_of};
use super::update::{Assigner, with_predicate};
use super::{Context, Ours};
use crate::scan::{Table, Translator};
use crate::write::Target;

pub(crate) async fn merge(mut cx: Context<'_>, table: Table, statement: &Merge) -> Result<Write> {
    let Merge { with, schema_evolution, target, source, on, clauses } = statement;
    cx.define(with.as_ref())?;
    let has = |kind| clauses.iter().any(|clause| clause.kind == kind);
    let source = cx.planner.table_factor(source).ours()?;
    let (source, in_source) = cx.planner.append(source, "in_source", Typed::literal(true)).ours()?;
    let qualifier = qualifier_of(&cx, target)?;
    let evolves = *schema_evolution || cx.auto_merge;
    let evolved =
        evolves.then(|| evolved(&mut cx, &table.snapshot, &qualifier, &source, clauses)).transpose()?;
    let mode = table.snapshot.can.merge;
    let destination = Destination::open(table, qualifier, evolved).await?;
    if has(MergeKind::Matched) || has(MergeKind::NotMatchedBySource) {
        let updates = clauses
            .iter()
            .any(|clause| matches!(clause.action, MergeAction::Update(_) | MergeAction::UpdateAll));
        destination.may_change(mode, updates)?;
    }

    let mut matching = Matching::of(&mut cx, &destination, &source, on)?;
    let mut state = cx.state.clone();
    let plan = run_source(&mut state, source.plan(), &mut matching.keys).await?;
    let source = source.with_plan(plan);
    // A target row that matches nothing still matters to a NOT MATCHED BY SOURCE clause.
    let keys = matching.keys.into_iter().map(KeySet::predicate).chain([matching.own]);
    let filter =
        if has(MergeKind::NotMatchedBySource) { Predicate::ALL } else { Predicate::And(keys.collect()) };
    let listing = destination.table.list(filter).await?;

    let scanned = destination.scan(&mut cx, listing.clone())?;
    let join = match (has(MergeKind::NotMatched), has(MergeKind::NotMatchedBySource)) {
        (false, false) => JoinType::Inner,
        (true, false) => JoinType::Left,
        (false, true) => JoinType::Right,
        (true, true) => JoinType::Full,
    };
    let mut joined = cx.planner.join(source.clone(), scanned.relation.clone(), join, on).ours()?;
    let rows = destination.rows(&mut cx)?;
    let both = joined.scope();
    let lowering = Lowering {
        destination: &destination,
        rows: &rows,
        source: &source,
        scanned: &scanned,
        in_source,
        both,
        evolves,
    };
    let mut lowered = Vec::new();
    for clause in clauses {
        let (extended, clause) = lowering.clause(&mut cx, joined, clause)?;
        joined = extended;
        lowered.push(clause);
    }
    let stream = rows.plan(&mut cx, &state, joined.into_plan(), Some(&scanned), lowered).await?;

    let matched: Vec<_> = clauses.iter().filter(|clause| clause.kind == MergeKind::Matched).collect();
    let repeats_allowed =
        matches!(matched[..], [MergeClause { condition: None, action: MergeAction::Delete, .. }]);
    let reads = destination.reads(&cx, Some(&listing)).await?;
    let target = Target { repeats_allowed, key: matching.shown, ..destination.target(listing, mode) };
    let operation = described(cx.operation(OperationKind::Merge), on, clauses);
    Ok(Write { streams: vec![stream], ..destination.write(&cx, operation, reads, target) })
}

/// What the ON condition tells of the target rows that can match.
struct Matching {
    /// From the parts that read the target alone.
    own: Predicate,
    /// From the parts that equate a field of the target with a value of the source.
    keys: Vec<KeySet>,
    /// The target's columns that it reads, by which an error shows a row.
    shown: Vec<lagoa_table::Field>,
}

impl Matching {
    fn of(cx: &mut Context, destination: &Destination, source: &Relation, on: &ast::Expr) -> Result<Self> {
        let (outline, table) = (destination.outline(cx)?, destination.metadata());
        let always = ast::Expr::value(ast::Value::Boolean(true));
        let pairs =
            cx.planner.join(source.clone(), outline.relation.clone(), JoinType::Inner, &always).ours()?;
        let (_, on) = condition(cx, pairs, on)?;
        let translator = outline.translator(table);
        let key = |target: &Expr, value: &Expr, op| {
            let field = translator.field(&Translator::physical(target, outline.schema())?)?;
            let value =
                Translator::physical(value, source.plan().schema()).filter(|_| !value.is_volatile())?;
            Some(KeySet::new(field, value, op == Operator::IsNotDistinctFrom))
        };
        let keys = split_conjunction(&on).into_iter().filter_map(|part| match part {
            Expr::BinaryExpr(BinaryExpr {
                left,
                op: op @ (Operator::Eq | Operator::IsNotDistinctFrom),
                right,
            }) => key(left, right, *op).or_else(|| key(right, left, *op)),
            _ => None,
        });
        let read = on.column_refs();
        let is_read = |column: &Typed| column.expr.try_as_col().is_some_and(|column| read.contains(column));
        let columns = table.schema.fields.iter().zip(&outline.columns);
        let shown: Vec<_> =
            columns.filter(|(_, column)| is_read(column)).map(|(field, _)| field.clone()).collect();
        let shown = if shown.is_empty() { table.schema.fields.clone() } else { shown };
        Ok(Self { own: outline.predicate(table, &on), keys: keys.collect(), shown })
    }
}

/// The table with the columns and fields that the clauses take from the source.
fn evolved(
    cx: &mut Context,
    snapshot: &Snapshot,
    qualifier: &[String],
    source: &Relation,
    clauses: &[MergeClause],
) -> Result<Metadata> {
    let (mut table, evolution) = (snapshot.metadata.as_ref().clone(), Evolution::of(snapshot, false));
    let columns = source.columns();
    for clause in clauses {
        match &clause.action {
            MergeAction::UpdateAll | MergeAction::InsertAll => {
                columns.iter().try_for_each(|(name, column)| evolution.add(&mut table, name, &column.ty))?;
            }
            MergeAction::Update(assignments) | MergeAction::Insert(assignments) => {
                for (path, _) in assignments {
                    // As in Spark, only a column or field that the source has under that name is added.
                    let path = without_qualifier(qualifier, path).unwrap_or(path);
                    let name = ast::Expr::CompoundIdentifier(
                        path.iter().map(|part| ast::Ident::with_quote('`', part)).collect(),
                    );
                    if let (Ok((_, given)), Some((column, below))) =
                        (expression(cx, source.clone(), &name), path.split_first())
                    {
                        let wrap = |ty, name: &String| {
                            DataType::Struct(vec![arrow::datatypes::Field::new(name, ty, true)].into())
                        };
                        evolution.add(&mut table, column, &below.iter().rev().fold(given.ty, wrap))?;
                    }
                }
            }
            MergeAction::Delete => {}
        }
    }
    Ok(table)
}

struct Lowering<'a> {
    destination: &'a Destination,
    rows: &'a RowPlanner,
    source: &'a Relation,
    scanned: &'a Scanned,
    /// NULL where the join found no source row.
    in_source: Typed,
    both: Scope,
    evolves: bool,
}

impl Lowering<'_> {
    fn clause(&self, cx: &mut Context, joined: Relation, clause: &MergeClause) -> Result<(Relation, Clause)> {
        let (in_source, in_target) = (self.in_source.expr.clone(), self.scanned.file.expr.clone());
        let (scope, mut applies) = match clause.kind {
            MergeKind::Matched => (self.both.clone(), in_source.is_not_null().and(in_target.is_not_null())),
            MergeKind::NotMatched => (self.source.scope(), in_target.is_null()),
            MergeKind::NotMatchedBySource => (self.scanned.relation.scope(), in_source.is_null()),
        };
        let mut joined = joined.with_scope(scope);
        if let Some(written) = &clause.condition {
            let (extended, holds) = condition(cx, joined, written)?;
            joined = extended;
            // Not AND, which may evaluate the condition, and fail in it, on rows of another kind.
            applies = datafusion::logical_expr::when(applies, holds).end().ours()?;
        }
        let structs = if self.evolves { Structs::ByNameOrNull } else { Structs::ByName };
        let assigner = |old| Assigner { destination: self.destination, rows: self.rows, old, structs };
        let effect = match &clause.action {
            MergeAction::Delete => Effect::Delete,
            MergeAction::UpdateAll => Effect::Update(self.all(cx, Some(&self.scanned.columns), structs)?),
            MergeAction::InsertAll => Effect::Insert(self.all(cx, None, structs)?),
            MergeAction::Update(assignments) => {
                let (extended, values) = assigner(Some(self.scanned)).assign(cx, joined, assignments)?;
                joined = extended;
                Effect::Update(values)
            }
            MergeAction::Insert(assignments) => {
                let (extended, values) = assigner(None).assign(cx, joined, assignments)?;
                joined = extended;
                Effect::Insert(values)
            }
        };
        Ok((joined, Clause { condition: Some(applies), effect }))
    }

    /// `SET *` or `INSERT *`: each column takes the source's of the same name.
    fn all(&self, cx: &Context, old: Option<&[Typed]>, structs: Structs) -> Result<Values> {
        let (schema, table) = (&self.destination.metadata().schema, &self.destination.table.name);
        let columns = self.source.columns();
        let mut row = NewRow::new(schema);
        let mut pending = Vec::new();
        for field in &schema.fields {
            match find_by_name(&columns, &field.name, |(name, _)| name) {
                Some(_) if old.is_some() && matches!(field.generation, Some(Generation::Identity { .. })) => {
                }
                Some((_, (found, _))) if columns.iter().filter(|(name, _)| name == found).count() > 1 => {
                    return Err(Error::invalid(format!("the source has more than one column `{found}`"))
                        .hint("rename or drop one"));
                }
                Some((_, (_, value))) => pending.push((vec![field.name.clone()], value.clone())),
                None if self.evolves || field.generation.is_some() => {}
                None => {
                    return Err(Error::invalid(format!(
                        "the source has no column `{}` for {table}",
                        field.name
                    ))
                    .hint("add it to the source, or list the columns instead of *"));
                }
            }
        }
        while let Some((path, value)) = pending.pop() {
            let place = place(schema, table, &[], &path)?;
            match (&place.field.ty, &value.ty) {
                // An update keeps the fields that the source's struct lacks.
                (Type::Struct(wanted), DataType::Struct(given))
                    if self.evolves && old.is_some() && lacks_fields(wanted, &value.ty) =>
                {
                    for child in given {
                        let value = functions::field(value.clone(), child.name(), cx.env).ours()?;
                        pending.push(([path.as_slice(), std::slice::from_ref(child.name())].concat(), value));
                    }
                }
                _ => row.assign(&place, value, old, schema, structs, cx.env)?,
            }
        }
        Ok(row.values)
    }
}

fn lacks_fields(wanted: &[lagoa_table::Field], given: &DataType) -> bool {
    let DataType::Struct(given) = given else { return false };
    wanted.iter().any(|field| match (find_by_name(given, &field.name, |child| child.name()), &field.ty) {
        (None, _) => true,
        (Some((_, child)), Type::Struct(below)) => lacks_fields(below, child.data_type()),
        (Some(_), _) => false,
    })
}

/// The operation with its condition and clauses, under the names that Delta's history gives them.
fn described(operation: Operation, on: &ast::Expr, clauses: &[MergeClause]) -> Operation {
    let mut operation = with_predicate(operation, Some(on));
    let kinds = [
        ("matchedPredicates", MergeKind::Matched),
        ("notMatchedPredicates", MergeKind::NotMatched),
        ("notMatchedBySourcePredicates", MergeKind::NotMatchedBySource),
    ];
    for (name, kind) in kinds {
        let describe = |clause: &MergeClause| {
            let action = match clause.action {
                MergeAction::Delete => "delete",
                MergeAction::Update(_) | MergeAction::UpdateAll => "update",
                MergeAction::Insert(_) | MergeAction::InsertAll => "insert",
            };
            let predicate = clause
                .condition
                .as_ref()
                .map(|condition| ("predicate".to_owned(), condition.to_string().into()));
            serde_json::Value::Object(
                predicate.into_iter().chain([("actionType".to_owned(), action.into())]).collect(),
            )
        };
        let listed: serde_json::Value =
            clauses.iter().filter(|clause| clause.kind == kind).map(describe).collect();
        operation.parameters.insert(name.into(), listed.to_string());
    }
    operation
}
