//! Builds the row stream of a write from its clauses, and enforces the table's rules on it.
//!
//! Each row takes the first clause whose condition is true. Generated columns
//! and checks are computed from the new values in later projections, so they
//! see exactly what is stored, even a random number.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, ScalarValue};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Case, Expr, LogicalPlan, Projection, lit};
use lagoa_spark::Typed;
use lagoa_spark::ops::{self, BinaryOp};
use lagoa_table::{Error, Field, Generation, Result};

use super::append::{EVIDENCE, Screen};
use super::assign::{Structs, store};
use super::identity::Identities;
use super::kernels::Enforcing;
use super::target::{Scanned, expression, scan};
use super::{Context, Ours};
use crate::scan::{Listing, Source};
use crate::write::{Action, RowStream};

/// A value for each of the table's columns; `None` where the statement gives none.
pub(super) type Values = Vec<Option<Typed>>;

pub(super) enum Effect {
    Insert(Values),
    Update(Values),
    Delete,
}

pub(super) struct Clause {
    /// `None` takes every row that is left.
    pub(super) condition: Option<Expr>,
    pub(super) effect: Effect,
}

/// An expression over the table's columns that must be true of each new row.
struct Rule {
    /// Completes "a row breaks …".
    description: String,
    holds: Typed,
    /// The clauses whose rows it binds.
    clauses: Vec<usize>,
}

/// Plans the rows that a statement writes to one table.
pub(super) struct RowPlanner {
    source: Arc<Source>,
    /// The table's columns, over which its rules are planned.
    outline: Scanned,
    extra_rule: Option<(String, Expr)>,
    identities: Identities,
    /// For a load, which deals with the rows that break a rule itself.
    pub(super) screen: Option<Screen>,
}

pub(super) fn named(name: &str) -> Expr {
    Expr::Column(Column::new_unqualified(name))
}

pub(super) const ACTION: &str = "action";

impl RowPlanner {
    pub(super) fn new(
        cx: &mut Context,
        source: Arc<Source>,
        qualifier: &[String],
        identities: Identities,
    ) -> Result<Self> {
        Ok(Self {
            outline: scan(cx, source.clone(), Listing::empty(), qualifier)?,
            source,
            extra_rule: None,
            screen: None,
            identities,
        })
    }

    /// Requires `condition` of every new row, beside the table's checks.
    pub(super) fn require(
        &mut self,
        cx: &mut Context,
        description: String,
        condition: &sqlparser::ast::Expr,
    ) -> Result<()> {
        self.extra_rule = Some((description, self.over_columns(cx, condition)?.expr));
        Ok(())
    }

    fn fields(&self) -> &[Field] {
        &self.source.metadata.schema.fields
    }

    fn over_columns(&self, cx: &mut Context, expr: &sqlparser::ast::Expr) -> Result<Typed> {
        let (relation, typed) = expression(cx, self.outline.relation.clone(), expr)?;
        if relation.plan().schema().as_ref() != self.outline.schema() {
            return Err(Error::unsupported(format!("`{expr}` must not hold a subquery")));
        }
        Ok(typed)
    }

    /// Plans SQL text that the table stores.
    fn stored(&self, cx: &mut Context, what: &str, sql: &str) -> Result<Typed> {
        let refuse = |why: &dyn std::fmt::Display| {
            Error::unsupported(format!(
                "{what} of {} is `{sql}`, which cannot be evaluated: {why}",
                self.source.name
            ))
            .hint("write to this table with the engine that defined it")
        };
        let parsed = lagoa_sql::parse_expression(sql).map_err(|error| refuse(&error))?;
        self.over_columns(cx, &parsed).map_err(|error| refuse(&error.message()))
    }

    /// What the keyword DEFAULT means for a field, and what a column holds when an INSERT leaves it out.
    pub(super) fn default_of(&self, cx: &mut Context, field: &Field) -> Result<Typed> {
        let layout = field.to_arrow_column().data_type().clone();
        match &field.default {
            Some(sql) => {
                let value = self.stored(cx, &format!("the default of column `{}`", field.name), sql)?;
                store(value, &field.name, &layout, Structs::InOrder, cx.env)
            }
            None => Typed::null(&layout).ours(),
        }
    }

    /// `input` has all that the clauses refer to, and the columns of `target` unless they only insert.
    pub(super) async fn plan(
        &self,
        cx: &mut Context<'_>,
        state: &SessionState,
        input: LogicalPlan,
        target: Option<&Scanned>,
        mut clauses: Vec<Clause>,
    ) -> Result<RowStream> {
        let generated = self.generated(cx)?;
        let mut rules = self.rules(cx, &clauses, &generated)?;
        let is_generated = |column: usize| generated.iter().any(|(other, _)| *other == column);
        let mut read_by_rules = BTreeSet::new();
        for expr in rules.iter().map(|rule| &rule.holds).chain(generated.iter().map(|(_, value)| value)) {
            read_by_rules.extend(self.columns_of(&expr.expr));
        }

        let mut actions = Vec::new();
        let mut computing = HashMap::<usize, Vec<usize>>::new();
        for (number, clause) in clauses.iter_mut().enumerate() {
            let (Effect::Insert(values) | Effect::Update(values)) = &clause.effect else {
                actions.push(Action::Delete);
                continue;
            };
            for (column, _) in generated.iter().filter(|(column, _)| values[*column].is_none()) {
                computing.entry(*column).or_default().push(number);
            }
            match (&mut clause.effect, target) {
                (Effect::Update(values), Some(target)) => {
                    let assigned = values
                        .iter()
                        .enumerate()
                        .map(|(column, value)| value.is_some() || is_generated(column));
                    actions.push(Action::Update(assigned.collect()));
                    for column in
                        read_by_rules.iter().copied().chain(generated.iter().map(|(column, _)| *column))
                    {
                        values[column].get_or_insert_with(|| target.columns[column].clone());
                    }
                }
                (Effect::Insert(values), _) => {
                    actions.push(Action::Insert);
                    self.complete(cx, values)?;
                }
                _ => return Err(Error::internal("an update has no target")),
            }
        }

        let (mut plan, carried) = self.choose(input, target, &clauses)?;
        let with_new_values = |expr: Expr| self.substitute(expr);
        if !computing.is_empty() {
            let mut exprs: Vec<_> = plan.schema().columns().into_iter().map(Expr::Column).collect();
            let values = exprs.len() - carried.len();
            for (column, value) in &generated {
                if let (Some(clauses), Ok(at)) = (computing.get(column), carried.binary_search(column)) {
                    let computed = for_clauses(
                        clauses,
                        with_new_values(value.expr.clone())?,
                        named(&self.new_name(*column)),
                    );
                    exprs[values + at] = computed.alias(self.new_name(*column));
                }
            }
            plan = project(plan, exprs)?;
        }
        if let Some(screen) = &self.screen {
            let required = self.fields().iter().enumerate().filter(|(_, field)| !field.nullable);
            let required = required.map(|(column, field)| {
                Ok((format!("the NOT NULL of `{}`", field.name), named(&self.new_name(column)).is_not_null()))
            });
            let others =
                rules.drain(..).map(|rule| Ok((rule.description, with_new_values(rule.holds.expr)?)));
            plan = screen.apply(plan, required.chain(others).collect::<Result<_>>()?, cx.env)?;
        }
        for rule in rules {
            // In the place of the action, which is always read, so that no optimisation can drop or move it.
            let mut exprs: Vec<_> = plan.schema().columns().into_iter().map(Expr::Column).collect();
            exprs[0] =
                for_clauses(&rule.clauses.clone(), with_new_values(self.enforcing(rule))?, named(ACTION))
                    .alias(ACTION);
            plan = project(plan, exprs)?;
        }
        Ok(RowStream { plan: state.create_physical_plan(&plan).await.ours()?, actions, carried })
    }

    /// Gives an inserted row the columns that its statement leaves out.
    fn complete(&self, cx: &mut Context, values: &mut Values) -> Result<()> {
        for (field, value) in self.fields().iter().zip(values) {
            match (&field.generation, &value) {
                (Some(Generation::Identity { explicit_allowed: false, .. }), Some(_)) => {
                    return Err(Error::invalid(format!(
                        "column `{}` is GENERATED ALWAYS AS IDENTITY, so it takes no value",
                        field.name
                    ))
                    .hint("list the other columns, or write DEFAULT for it"));
                }
                (Some(Generation::Identity { .. }), None) => *value = self.identities.next_of(field),
                (_, None) => *value = Some(self.default_of(cx, field)?),
                (_, Some(_)) => {}
            }
        }
        Ok(())
    }

    fn generated(&self, cx: &mut Context) -> Result<Vec<(usize, Typed)>> {
        let mut generated = Vec::new();
        for (column, field) in self.fields().iter().enumerate() {
            if let Some(Generation::Expression(sql)) = &field.generation {
                let value = self.stored(cx, &format!("the generated column `{}`", field.name), sql)?;
                let layout = &self.outline.columns[column].ty;
                generated.push((column, store(value, &field.name, layout, Structs::InOrder, cx.env)?));
            }
        }
        Ok(generated)
    }

    fn rules(&self, cx: &mut Context, clauses: &[Clause], generated: &[(usize, Typed)]) -> Result<Vec<Rule>> {
        let giving = |wanted: &dyn Fn(&Values) -> bool| -> Vec<usize> {
            let gives = |clause: &Clause| matches!(&clause.effect, Effect::Insert(v) | Effect::Update(v) if wanted(v));
            (0..clauses.len()).filter(|number| gives(&clauses[*number])).collect()
        };
        let writing = giving(&|_| true);
        if writing.is_empty() {
            return Ok(Vec::new());
        }
        let mut rules = Vec::new();
        for check in &self.source.metadata.checks {
            let holds = self.stored(cx, &format!("the constraint `{}`", check.name), &check.sql)?;
            let description = format!("the CHECK constraint `{}` ({})", check.name, check.sql);
            rules.push(Rule { description, holds, clauses: writing.clone() });
        }
        if let Some((description, holds)) = self.extra_rule.clone() {
            rules.push(Rule { description, holds: Typed::new(holds, DataType::Boolean), clauses: writing });
        }
        for (column, value) in generated {
            let holds = ops::binary(
                self.outline.columns[*column].clone(),
                BinaryOp::NullSafeEq,
                value.clone(),
                cx.env,
            )
            .ours()?;
            let description =
                format!("the definition of the generated column `{}`", self.fields()[*column].name);
            rules.push(Rule { description, holds, clauses: giving(&|values| values[*column].is_some()) });
        }
        rules.retain(|rule| !rule.clauses.is_empty());
        Ok(rules)
    }

    /// The table's columns that an expression over the outline reads.
    fn columns_of(&self, expr: &Expr) -> Vec<usize> {
        let read = expr.column_refs();
        let is_read = |column: &usize| {
            self.outline.columns[*column].expr.try_as_col().is_some_and(|c| read.contains(c))
        };
        (0..self.fields().len()).filter(is_read).collect()
    }

    fn new_name(&self, column: usize) -> String {
        format!("new {}", self.fields()[column].name)
    }

    /// An expression over the outline as one over the new values.
    fn substitute(&self, expr: Expr) -> Result<Expr> {
        let new = expr.transform_up(|node| {
            let column = node
                .try_as_col()
                .and_then(|_| self.outline.columns.iter().position(|column| column.expr == node));
            Ok(column.map_or(Transformed::no(node), |column| Transformed::yes(named(&self.new_name(column)))))
        });
        Ok(new.ours()?.data)
    }

    /// The row's action if the rule holds. Otherwise, and if it is NULL, an error that shows the row.
    fn enforcing(&self, Rule { description, holds, .. }: Rule) -> Expr {
        let columns = self.columns_of(&holds.expr);
        let names: Vec<_> = columns.iter().map(|column| self.fields()[*column].name.clone()).collect();
        let enforce = Enforcing { table: self.source.name.clone(), description, names }.kernel();
        let shown = columns.into_iter().map(|column| self.outline.columns[column].clone());
        enforce
            .call([Typed::new(named(ACTION), DataType::Int32), holds].into_iter().chain(shown).collect())
            .expr
    }

    /// Gives each row its action, its address and the new values of its clause.
    fn choose(
        &self,
        input: LogicalPlan,
        target: Option<&Scanned>,
        clauses: &[Clause],
    ) -> Result<(LogicalPlan, Vec<usize>)> {
        let number = |clause: usize| lit(clause as i32);
        let only = matches!(clauses, [Clause { condition: None, .. }]);
        let (input, action) = if only {
            (input, number(0))
        } else {
            let conditions = clauses.iter().map(|clause| clause.condition.clone().unwrap_or(lit(true)));
            let action = case(
                None,
                conditions.enumerate().map(|(clause, condition)| (condition, number(clause))),
                None,
            );
            let columns = input.schema().columns().into_iter().map(Expr::Column);
            (project(input.clone(), columns.chain([action.alias(ACTION)]).collect())?, named(ACTION))
        };
        let nowhere = (lit(ScalarValue::Int32(None)), lit(ScalarValue::Int64(None)));
        let (file, position) =
            target.map_or(nowhere, |target| (target.file.expr.clone(), target.position.expr.clone()));
        let mut exprs = vec![action.clone().alias(ACTION), file.alias("file"), position.alias("position")];
        exprs.extend(self.screen.as_ref().map(|screen| screen.evidence.expr.clone().alias(EVIDENCE)));
        let mut carried = Vec::new();
        for column in 0..self.fields().len() {
            let given =
                clauses.iter().enumerate().filter_map(|(clause, Clause { effect, .. })| match effect {
                    Effect::Insert(values) | Effect::Update(values) => {
                        Some((number(clause), values[column].clone()?.expr))
                    }
                    Effect::Delete => None,
                });
            let given: Vec<_> = given.collect();
            let Some((_, first)) = given.first() else { continue };
            // Any other expression may fail on a row that its clause does not take.
            let is_plain = matches!(first, Expr::Column(_) | Expr::Literal(..))
                && given.iter().all(|(_, value)| value == first);
            let value =
                if only || is_plain { first.clone() } else { case(Some(action.clone()), given, None) };
            exprs.push(value.alias(self.new_name(column)));
            carried.push(column);
        }
        Ok((project(input, exprs)?, carried))
    }
}

pub(super) fn case(
    operand: Option<Expr>,
    branches: impl IntoIterator<Item = (Expr, Expr)>,
    otherwise: Option<Expr>,
) -> Expr {
    let branches = branches.into_iter().map(|(when, then)| (Box::new(when), Box::new(then))).collect();
    Expr::Case(Case::new(operand.map(Box::new), branches, otherwise.map(Box::new)))
}

/// `value` for the rows of `clauses`, and `otherwise` for the rest.
fn for_clauses(clauses: &[usize], value: Expr, otherwise: Expr) -> Expr {
    let taken = named(ACTION).in_list(clauses.iter().map(|clause| lit(*clause as i32)).collect(), false);
    case(None, [(taken, value)], Some(otherwise))
}

pub(super) fn project(input: LogicalPlan, exprs: Vec<Expr>) -> Result<LogicalPlan> {
    Projection::try_new(exprs, Arc::new(input)).map(LogicalPlan::Projection).ours()
}
