//! Scalar, IN and EXISTS subqueries.
//!
//! While its clause is being planned, a subquery is an expression that holds its plan, and reads the query
//! around it through outer references. When the node that uses it is built, it is lowered: joined to that
//! node's input, and replaced by a column. Only a scalar subquery with no outer reference stays an
//! expression, which DataFusion runs once.

mod correlated;
mod domain;

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, ExprSchema, Spans};
use datafusion::functions_aggregate::expr_fn::{bool_or, count, first_value};
use datafusion::logical_expr::expr::{Exists, InSubquery};
use datafusion::logical_expr::utils::split_conjunction_owned;
use datafusion::logical_expr::{Expr, ExprSchemable, JoinType, LogicalPlan, Operator, Subquery, lit, when};
use lagoa_spark::kernel::Kernel;
use lagoa_spark::ops::{self, BinaryOp};
use lagoa_spark::{Result, Typed, error, types};
use sqlparser::ast;

use crate::Guard;
use crate::expr::Context;
use crate::scope::Relation;
use crate::syntax::{refuse, unbracketed};
use crate::{Planner, nodes};

pub(crate) fn is_outer(expr: &Expr) -> bool {
    matches!(expr, Expr::OuterReferenceColumn(..))
}

pub(crate) fn subquery_of(expr: &Expr) -> Option<&Subquery> {
    match expr {
        Expr::ScalarSubquery(subquery)
        | Expr::Exists(Exists { subquery, negated: _ })
        | Expr::InSubquery(InSubquery { subquery, .. }) => Some(subquery),
        _ => None,
    }
}

/// Whether `expr` itself reads a table or a row of the query around.
pub(crate) fn reads_rows(expr: &Expr) -> bool {
    is_outer(expr) || subquery_of(expr).is_some()
}

fn needs_lowering(expr: &Expr) -> bool {
    match expr {
        Expr::ScalarSubquery(subquery) => !subquery.outer_ref_columns.is_empty(),
        _ => subquery_of(expr).is_some(),
    }
}

/// The columns of other queries that `expr` reads, if it is a subquery.
pub(crate) fn outer_columns_of(expr: &Expr) -> Vec<Column> {
    let references = subquery_of(expr).into_iter().flat_map(|subquery| &subquery.outer_ref_columns);
    references.filter_map(outer_column).cloned().collect()
}

fn outer_column(expr: &Expr) -> Option<&Column> {
    match expr {
        Expr::OuterReferenceColumn(_, column) => Some(column),
        _ => None,
    }
}

/// Each outer reference in `plan`, once. Its own subqueries, being lowered already, hide none.
pub(crate) fn outer_references(plan: &LogicalPlan) -> Vec<Expr> {
    let (mut found, mut seen) = (Vec::new(), HashSet::new());
    let mut note = |expr: &Expr| {
        if outer_column(expr).is_some_and(|column| seen.insert(column.clone())) {
            found.push(expr.clone());
        }
        Ok(TreeNodeRecursion::Continue)
    };
    _ = plan.apply(|node| node.apply_expressions(|expr| expr.apply(&mut note)));
    found
}

fn subquery(plan: LogicalPlan) -> Subquery {
    Subquery { outer_ref_columns: outer_references(&plan), subquery: Arc::new(plan), spans: Spans::new() }
}

/// Whether `plan` yields one row whatever its input.
fn is_one_row(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Projection(projection) => is_one_row(&projection.input),
        LogicalPlan::Aggregate(aggregate) => aggregate.group_expr.is_empty(),
        LogicalPlan::EmptyRelation(empty) => empty.produce_one_row,
        _ => false,
    }
}

/// `expr`, over `input`, as a subquery of `input` would read it.
fn seen_from_inside(expr: Expr, input: &LogicalPlan) -> Result<Expr> {
    nodes::replace(expr, &mut |expr| {
        let Expr::Column(column) = expr else { return Ok(None) };
        let field = input.schema().field_from_column(column)?.as_ref().clone().with_nullable(true);
        Ok(Some(Expr::OuterReferenceColumn(Arc::new(field), column.clone())))
    })
}

/// Moves a NOT one step towards the IN subqueries beneath it, to become their NOT IN.
fn negation_inward(expr: Expr) -> Result<Transformed<Expr>> {
    let Expr::Not(operand) = expr else { return Ok(Transformed::no(expr)) };
    let has_in = nodes::contains(&operand, &|expr| matches!(expr, Expr::InSubquery(_)));
    let not = |operand| Expr::Not(operand);
    Ok(Transformed::yes(match *operand {
        Expr::InSubquery(test) => Expr::InSubquery(InSubquery { negated: !test.negated, ..test }),
        Expr::Not(inner) => return negation_inward(*inner),
        Expr::BinaryExpr(both) if has_in && both.op == Operator::And => not(both.left).or(not(both.right)),
        Expr::BinaryExpr(both) if has_in && both.op == Operator::Or => not(both.left).and(not(both.right)),
        other => not(Box::new(other)),
    }))
}

impl Planner<'_> {
    fn inner_query(&mut self, query: &ast::Query, cx: &Context) -> Result<Relation> {
        // The variable of a time window is a column, and is only out of the subquery's reach.
        let variables = std::mem::take(&mut self.around.lambda_variables);
        refuse(&[(
            variables.iter().any(|(_, value)| value.expr.try_as_col().is_none()),
            "A subquery inside a lambda",
        )])?;
        self.around.scopes.push(cx.columns.to_vec());
        let was_in_having = std::mem::replace(&mut self.around.in_having, cx.clause == "HAVING");
        let rows = self.query(query);
        self.around.in_having = was_in_having;
        self.around.scopes.pop();
        self.around.lambda_variables = variables;
        rows
    }

    /// An aggregate of outer columns alone belongs to the outer query, and the subquery reads its result.
    pub(crate) fn outer_aggregate(&mut self, value: Typed) -> Result<Typed> {
        refuse(&[(
            !self.around.in_having,
            "An aggregate of the outer query's columns in a subquery outside HAVING",
        )])?;
        let expr = nodes::replace(value.expr, &mut |expr| {
            if !matches!(expr, Expr::AggregateFunction(_)) {
                return Ok(None);
            }
            let result = Typed::new(Expr::default(), expr.get_type(&DFSchema::empty())?);
            let column = crate::scope::Column::new("aggregate", &result, &self.ids);
            let call = nodes::replace(expr.clone(), &mut |e| Ok(outer_column(e).cloned().map(Expr::Column)))?;
            if let Expr::AggregateFunction(call) = call {
                self.around.outer_aggregates.push((call, column.id.clone()));
            }
            Ok(Some(column.outer().expr))
        })?;
        Ok(Typed { expr, ..value })
    }

    pub(crate) fn scalar_subquery(&mut self, query: &ast::Query, cx: &Context) -> Result<Typed> {
        let rows = self.inner_query(query, cx)?;
        let Ok([(_, value)]) = <[_; 1]>::try_from(rows.columns()) else {
            let message =
                format!("A subquery used as a value must have one column, but has {}.", rows.shown().count());
            return Err(error::analysis("INVALID_SUBQUERY_EXPRESSION", message));
        };
        if is_one_row(&rows.plan) {
            return Ok(Typed { expr: self.value_of(rows.plan, value.expr.clone())?, ..value });
        }
        let (first, first_column) = self.ids.name("first", first_value(value.expr.clone(), Vec::new()));
        let (total, total_column) = self.ids.name("rows", count(lit(1)));
        let single = Guard::SingleRow(value.ty.clone())
            .kernel()
            .call(vec![Typed::new(first_column, value.ty.clone()), Typed::new(total_column, types::BIGINT)]);
        let plan = nodes::aggregate(rows.plan, Vec::new(), vec![first, total])?;
        Ok(Typed { expr: self.value_of(plan, single.expr)?, ..value })
    }

    /// `value` in the one row of `plan`.
    fn value_of(&self, plan: LogicalPlan, value: Expr) -> Result<Expr> {
        let plan = nodes::project(plan, vec![value.alias(self.ids.fresh("subquery"))])?;
        Ok(Expr::ScalarSubquery(subquery(plan)))
    }

    pub(crate) fn exists(&mut self, query: &ast::Query, cx: &Context) -> Result<Typed> {
        let plan = self.inner_query(query, cx)?.plan;
        Ok(Typed::new(self.any_row(plan)?, types::BOOLEAN))
    }

    fn any_row(&self, plan: LogicalPlan) -> Result<Expr> {
        if !outer_references(&plan).is_empty() {
            return Ok(Expr::Exists(Exists::new(subquery(plan), false)));
        }
        let (total, rows) = self.ids.name("rows", count(lit(1)));
        self.value_of(
            nodes::aggregate(nodes::limit(plan, None, Some(1)), Vec::new(), vec![total])?,
            rows.gt(lit(0_i64)),
        )
    }

    /// The tested values are the arguments of a placeholder call, and the plan has a column for each, of
    /// the same type.
    pub(crate) fn in_subquery(
        &mut self,
        tested: &ast::Expr,
        query: &ast::Query,
        cx: &Context,
    ) -> Result<Typed> {
        let rows = self.inner_query(query, cx)?;
        let columns = rows.columns();
        let tested = match unbracketed(tested) {
            ast::Expr::Tuple(cells) if columns.len() > 1 => cells.as_slice(),
            single => std::slice::from_ref(single),
        };
        if tested.len() != columns.len() {
            let message = format!(
                "IN has {} values on its left, but its subquery has {} columns.",
                tested.len(),
                columns.len()
            );
            return Err(error::analysis("DATATYPE_MISMATCH.IN_SUBQUERY_LENGTH_MISMATCH", message));
        }
        let (mut values, mut members) = (Vec::new(), Vec::new());
        for (value, (name, member)) in tested.iter().zip(columns) {
            let (value, member) = ops::comparable(self.expr(value, cx)?, member, self.env)?;
            values.push(value);
            members.push(member.expr.alias(self.ids.fresh(&name)));
        }
        let row =
            Kernel::new("row", types::BOOLEAN, |_| Err(error::internal("IN was not lowered"))).call(values);
        let test = InSubquery::new(Box::new(row.expr), subquery(nodes::project(rows.plan, members)?), false);
        Ok(Typed::new(Expr::InSubquery(test), types::BOOLEAN))
    }

    /// Rewrites `expr` to need no subquery, and returns `input` with the columns that it then reads.
    pub(crate) fn lower(&self, mut input: LogicalPlan, expr: &mut Expr) -> Result<LogicalPlan> {
        if !nodes::contains(expr, &needs_lowering) {
            return Ok(input);
        }
        let lowered =
            std::mem::take(expr).transform_down(negation_inward)?.data.transform_up(|mut expr| {
                if !needs_lowering(&expr) {
                    return Ok(Transformed::no(expr));
                }
                input = self.lower_one(std::mem::take(&mut input), &mut expr)?;
                Ok(Transformed::yes(expr))
            })?;
        *expr = lowered.data;
        Ok(input)
    }

    fn lower_one(&self, input: LogicalPlan, expr: &mut Expr) -> Result<LogicalPlan> {
        match std::mem::take(expr) {
            Expr::ScalarSubquery(Subquery { subquery, .. }) => {
                // The same subquery may be lowered twice, as BETWEEN reads its operand twice.
                let (value, column) =
                    self.ids.name("subquery", nodes::columns_of(&subquery).pop().unwrap_or_default());
                let kept = nodes::columns_of(&input).into_iter().chain([value]).collect();
                *expr = column;
                nodes::project(self.for_each_row(input, Arc::unwrap_or_clone(subquery))?, kept)
            }
            Expr::Exists(Exists { subquery, negated }) => {
                let (mark, column) = self.ids.name("exists", nodes::column("mark"));
                let kept = nodes::columns_of(&input).into_iter().chain([mark]).collect();
                *expr = if negated { !column } else { column };
                let rows = Arc::unwrap_or_clone(subquery.subquery);
                nodes::project(self.join_correlated(input, rows, JoinType::LeftMark, Vec::new())?, kept)
            }
            Expr::InSubquery(test) => {
                let (matches, unknown) = self.membership(&test, &input)?;
                let is_member = self.any_row(matches)?;
                // Spark's IN over a subquery is never NULL: where it is unknown, both it and NOT IN are false.
                *expr = if test.negated { (!is_member).and(!unknown) } else { is_member };
                self.lower(input, expr)
            }
            _ => Err(error::internal("a subquery was expected")),
        }
    }

    /// For an IN over `input`: the subquery's rows that equal the tested values, and a condition that is
    /// true where, none being equal, a NULL leaves the answer unknown.
    fn membership(&self, test: &InSubquery, input: &LogicalPlan) -> Result<(LogicalPlan, Expr)> {
        let Expr::ScalarFunction(row) = test.expr.as_ref() else {
            return Err(error::internal("IN tests a row"));
        };
        let rows = test.subquery.subquery.as_ref();
        let members = nodes::columns_of(rows);
        let mut equal = Vec::new();
        for (value, member) in row.args.iter().zip(&members) {
            let ty = member.get_type(rows.schema())?;
            let value = Typed::new(seen_from_inside(value.clone(), input)?, ty.clone());
            equal.push(ops::binary(Typed::new(member.clone(), ty), BinaryOp::Eq, value, self.env)?.expr);
        }
        let equal = nodes::all(equal).unwrap_or(lit(true));
        let unknown = if let ([value], [member]) = (row.args.as_slice(), members.as_slice()) {
            // This is NULL for a subquery without rows, in which no value is, not even NULL.
            let (any_null, column) = self.ids.name("any_null", bool_or(member.clone().is_null()));
            let verdict = when(column.clone().is_null(), lit(0)).when(column, lit(2)).otherwise(lit(1))?;
            let verdict =
                self.value_of(nodes::aggregate(rows.clone(), Vec::new(), vec![any_null])?, verdict)?;
            verdict.gt(when(value.clone().is_null(), lit(0)).otherwise(lit(1))?)
        } else {
            self.any_row(nodes::filter(rows.clone(), equal.clone().is_null())?)?
        };
        Ok((nodes::filter(rows.clone(), equal)?, unknown))
    }

    /// `input` with `exprs` as further columns.
    pub(crate) fn extend_with_subqueries(
        &self,
        mut input: LogicalPlan,
        mut exprs: Vec<Expr>,
    ) -> Result<LogicalPlan> {
        for expr in &mut exprs {
            input = self.lower(input, expr)?;
        }
        nodes::extend(input, exprs)
    }

    /// The rows of `input` for which `condition` is true. IN and EXISTS become semi and anti joins.
    pub(crate) fn filter_with_subqueries(&self, input: LogicalPlan, condition: Expr) -> Result<LogicalPlan> {
        let is_special = |expr: &Expr| needs_lowering(expr) || expr.is_volatile_node();
        if !nodes::contains(&condition, &is_special) {
            return nodes::filter(input, condition);
        }
        let (joined, plain) =
            split_conjunction_owned(condition).into_iter().partition(|c| nodes::contains(c, &is_special));
        let mut plan = nodes::filter_all(input, plain)?;
        for mut condition in joined {
            let is_random = condition.is_volatile();
            let (test, wanted) = match &mut condition {
                Expr::Not(test) => (test.as_mut(), false),
                test => (test, true),
            };
            let kind =
                |negated: bool| if wanted != negated { JoinType::LeftSemi } else { JoinType::LeftAnti };
            plan = match test {
                Expr::Exists(Exists { subquery, negated }) => self.join_correlated(
                    plan,
                    subquery.subquery.as_ref().clone(),
                    kind(*negated),
                    Vec::new(),
                )?,
                Expr::InSubquery(test) => {
                    let plan = self.lower(plan, &mut test.expr)?;
                    let (matches, unknown) = self.membership(test, &plan)?;
                    let plan = self.join_correlated(plan, matches, kind(test.negated), Vec::new())?;
                    if wanted != test.negated { plan } else { self.filter_with_subqueries(plan, !unknown)? }
                }
                // DataFusion would push a random condition below a join or a generator, but leaves a column in place.
                _ if is_random => {
                    let (draw, kept) = self.ids.name("draw", condition);
                    nodes::filter(self.extend_with_subqueries(plan, vec![draw])?, kept)?
                }
                _ => nodes::filter(self.lower(plan, &mut condition)?, condition)?,
            };
        }
        Ok(plan)
    }

    /// A join whose condition may hold subqueries. Unless the join is inner, each may read only one side.
    pub(crate) fn join_with_subqueries(
        &self,
        mut left: LogicalPlan,
        mut right: LogicalPlan,
        kind: JoinType,
        on: Option<Expr>,
    ) -> Result<LogicalPlan> {
        let conditions = on.map(split_conjunction_owned).unwrap_or_default();
        let (joined, mut plain): (Vec<_>, Vec<_>) =
            conditions.into_iter().partition(|c| nodes::contains(c, &needs_lowering) || c.is_volatile());
        if kind == JoinType::Inner {
            let plan = nodes::join(left, right, kind, plain)?;
            return joined
                .into_iter()
                .try_fold(plan, |plan, condition| self.filter_with_subqueries(plan, condition));
        }
        for condition in joined {
            plain.push(nodes::replace(condition, &mut |expr| {
                if !needs_lowering(expr) {
                    return Ok(None);
                }
                let reads = |side: &LogicalPlan| {
                    let is_of_side = |column: &Column| nodes::has_column(side, column);
                    nodes::contains(expr, &|e| {
                        e.try_as_col().is_some_and(is_of_side) || outer_columns_of(e).iter().any(is_of_side)
                    })
                };
                refuse(&[(
                    reads(&left) && reads(&right),
                    "A subquery that reads both sides of an outer, semi or anti join",
                )])?;
                let (side, mut expr) = (if reads(&right) { &mut right } else { &mut left }, expr.clone());
                *side = self.lower(std::mem::take(side), &mut expr)?;
                Ok(Some(expr))
            })?);
        }
        nodes::join(left, right, kind, plain)
    }
}
