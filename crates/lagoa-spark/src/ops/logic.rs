//! AND, OR and CASE, with Spark's promise that a part which is not needed does not fail.
//!
//! DataFusion evaluates both sides of AND and OR for a whole batch, and rewrites a boolean CASE into them. Only
//! its CASE on other types is lazy, so whatever may fail is put inside one of those.

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::utils::split_binary;
use datafusion::logical_expr::{BinaryExpr, Case, Expr, Operator, binary_expr, expr_fn};

use super::compare::compare;
use crate::kernel::Kernel;
use crate::origin::{Entry, Trace};
use crate::types::{self, BOOLEAN};
use crate::{Env, Result, Typed, coerce};

/// The starts of the names of the functions that fail on everyday values, and that users therefore guard.
/// Guarding costs speed, so overflow is left out.
const GUARDED: &[&str] = &[
    "cast",
    "div",
    "mod",
    "pmod",
    "element_at",
    "elt",
    "[]",
    "to_date",
    "to_timestamp",
    "to_number",
    "to_binary",
    "to_unix",
    "unix_timestamp",
    "make_",
    "next_day",
    "parse_",
    "variant_get",
    "split_part",
    "url_decode",
    "raise_error",
    "assert_true",
];

fn calls(expr: &Expr, test: &dyn Fn(&ScalarFunction) -> bool) -> bool {
    expr.exists(|expr| Ok(matches!(expr, Expr::ScalarFunction(call) if test(call)))).unwrap_or(true)
}

/// Whether the expression calls a function that fails on everyday values.
pub fn needs_guard(expr: &Expr) -> bool {
    let is_guarded = |name: &str| GUARDED.iter().any(|start| name.starts_with(start));
    calls(expr, &|call| call.name().split('|').any(is_guarded) && !is_safe_division(call))
}

/// Whether the divisor is a constant of at least 1, by which any value can be divided.
fn is_safe_division(call: &ScalarFunction) -> bool {
    matches!(call.name(), "div" | "divide" | "mod" | "pmod")
        && matches!(call.args.as_slice(), [_, Expr::Literal(divisor, _)]
            if matches!(divisor.cast_to(&types::DOUBLE), Ok(ScalarValue::Float64(Some(by))) if by >= 1.0))
}

fn has_subquery(expr: &Expr) -> bool {
    let test = |expr: &Expr| {
        Ok(matches!(
            expr,
            Expr::ScalarSubquery(_) | Expr::InSubquery(_) | Expr::Exists(_) | Expr::SetComparison(_)
        ))
    };
    expr.exists(test).unwrap_or(true)
}

/// An operand of a logical operator, which may be the text of a boolean.
pub(super) fn truth(value: Typed, context: &str, env: &Env) -> Result<Typed> {
    if types::is_string(&value.ty) {
        coerce::to(value, &BOOLEAN, env)
    } else {
        coerce::condition(value, context, env)
    }
}

/// `left AND right` or `left OR right`.
pub(super) fn connect(left: Typed, op: Operator, right: Typed, env: &Env) -> Result<Typed> {
    let context = op.to_string();
    let (left, right) = (truth(left, &context, env)?.expr, truth(right, &context, env)?.expr);
    // DataFusion turns two lists with nothing in common into a constant, forgetting that the value may be NULL.
    let merges = listed(&right)
        .is_some_and(|value| split_binary(&left, op).into_iter().any(|term| listed(term) == Some(value)));
    let right = if merges && (op == Operator::And || !matches!(&right, Expr::InList(list) if !list.negated)) {
        opaque(Typed::new(right, BOOLEAN), BOOLEAN).expr
    } else {
        guard(&left, op, right)
    };
    Ok(Typed::new(binary_expr(left, op, right), BOOLEAN))
}

/// The value that `test` looks for in a list, if the simplifier may see an IN list in it.
fn listed(test: &Expr) -> Option<&Expr> {
    fn subject(test: &Expr) -> Option<&Expr> {
        match test {
            Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right })
                if matches!(**right, Expr::Literal(..)) =>
            {
                Some(left)
            }
            _ => listed(test),
        }
    }
    match test {
        Expr::InList(list) => Some(&list.expr),
        Expr::Not(test) => listed(test),
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Or, right }) => {
            subject(right).filter(|value| subject(left) == Some(value))
        }
        _ => None,
    }
}

/// `right`, made NULL without being evaluated in the rows for which `left` settles the answer.
///
/// Terms that could be join keys neither guard nor are guarded as a whole, so that joins keep their keys.
fn guard(left: &Expr, op: Operator, right: Expr) -> Expr {
    if !needs_guard(&right) || has_subquery(&right) || right.contains_outer() {
        return right;
    }
    let may_join = |term: &Expr| {
        op == Operator::And
            && matches!(term, Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq | Operator::IsNotDistinctFrom, right })
                if left.any_column_refs() && right.any_column_refs())
    };
    let mut terms = split_binary(left, op);
    terms.retain(|term| {
        !may_join(term) && !has_subquery(term) && !term.is_volatile() && !term.contains_outer()
    });
    let undecided = |keep: &dyn Fn(&Expr) -> bool| {
        let settled = terms
            .iter()
            .filter(|term| keep(term))
            .map(|term| (*term).clone())
            .reduce(|a, b| binary_expr(a, op, b))?;
        Some(if op == Operator::And { settled.is_not_false() } else { settled.is_not_true() })
    };
    let joins = may_join(&right);
    match right {
        Expr::BinaryExpr(BinaryExpr { left: first, op: inner, right: second }) if inner == op => {
            binary_expr(guard(left, op, *first), op, guard(left, op, *second))
        }
        Expr::BinaryExpr(BinaryExpr { left: first, op: inner, right: second }) if joins => {
            let side = |side: Expr| {
                let own = side.column_refs();
                let when =
                    undecided(&|term| term.column_refs().is_subset(&own)).filter(|_| needs_guard(&side));
                when.map_or_else(|| side.clone(), |when| searched(vec![(when, side.clone())], None))
            };
            binary_expr(side(*first), inner, side(*second))
        }
        right => match undecided(&|_| true) {
            Some(when) => lazy_boolean(vec![(when, right)], None),
            None => right,
        },
    }
}

/// `test` in the rows for which `when` is true, and NULL, without evaluating it, in the others.
pub fn only_when(when: Expr, test: Expr) -> Expr {
    lazy_boolean(vec![(when, test)], None)
}

fn searched(branches: Vec<(Expr, Expr)>, otherwise: Option<Expr>) -> Expr {
    let branches = branches.into_iter().map(|(when, then)| (Box::new(when), Box::new(then))).collect();
    Expr::Case(Case::new(None, branches, otherwise.map(Box::new)))
}

/// A boolean CASE that is computed in TINYINT, so that it stays a CASE.
fn lazy_boolean(branches: Vec<(Expr, Expr)>, otherwise: Option<Expr>) -> Expr {
    let number = |expr| expr_fn::cast(expr, DataType::Int8);
    let branches = branches.into_iter().map(|(when, then)| (when, number(then))).collect();
    opaque(Typed::new(searched(branches, otherwise.map(number)), DataType::Int8), BOOLEAN).expr
}

/// Converts a value by a function that the simplifier cannot see through.
pub(crate) fn opaque(value: Typed, to: DataType) -> Typed {
    let _trace = Trace::of(|| Entry::Opaque(to.clone()), [&value], None);
    Kernel::new("lazy", to, |a| a.array(0)).call(vec![value])
}

/// `CASE [operand] WHEN .. THEN .. [ELSE otherwise] END`. A branch is evaluated only for the rows that take it.
pub fn case(
    operand: Option<Typed>,
    branches: Vec<(Typed, Typed)>,
    otherwise: Option<Typed>,
    env: &Env,
) -> Result<Typed> {
    let (whens, mut results): (Vec<_>, Vec<_>) = branches.into_iter().unzip();
    let condition = |when| match &operand {
        Some(operand) => Ok(compare(operand.clone(), Operator::Eq, when, env)?.expr),
        None => Ok(coerce::condition(when, "WHEN", env)?.expr),
    };
    let whens: Vec<Expr> = whens.into_iter().map(condition).collect::<Result<_>>()?;
    results.extend(otherwise);
    let results = coerce::unify(results, "CASE", env)?;
    let (ty, fields) =
        results.first().map_or((DataType::Null, None), |first| (first.ty.clone(), first.fields));
    if ty.is_null() && results.iter().all(|result| result.as_literal().is_some()) {
        return Typed::null(&ty);
    }
    let late_condition_may_fail = whens.iter().skip(1).any(|when| calls(when, &|_| true));
    let result_may_fail = results.iter().any(|result| calls(&result.expr, &|_| true));
    let mut results = results.into_iter().map(|result| result.expr);
    let branches = whens.into_iter().zip(results.by_ref()).collect();
    let otherwise = results.next();
    if ty == BOOLEAN && (late_condition_may_fail || result_may_fail) {
        return Ok(Typed::new(lazy_boolean(branches, otherwise), ty));
    }
    // Compared with a literal, a CASE of literals would become a boolean one.
    let case = crate::functions::mask_fields(Typed::new(searched(branches, otherwise), ty.clone()));
    Ok(if late_condition_may_fail { opaque(case, ty) } else { case }.with_fields(fields))
}
