//! Comparisons, IN lists, and the keys of sorts and groups.
//!
//! They come out as DataFusion's own operators. Against a constant, it is the constant that is cast whenever
//! that gives the same answer, because only `column op literal` prunes files and row groups.

use std::cmp::Ordering;

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, Operator, binary_expr, lit};

use super::arithmetic::literal_digits;
use crate::cast::{self, Mode};
use crate::kernel::Kernel;
use crate::origin::{Entry, Trace};
use crate::types::{self, BOOLEAN, DATE, DOUBLE, UUID};
use crate::{Env, Result, Typed, Zone, coerce, decimal, error, order};

/// The type in which two values are compared.
fn comparison_type(left: &Typed, symbol: &str, right: &Typed) -> Result<DataType> {
    let own = |value: &Typed, other: &Typed| match literal_digits(value) {
        Some(digits) if types::is_decimal(&other.ty) => decimal::bounded(digits, 0),
        _ => value.ty.clone(),
    };

    let common = coerce::compared_type(&own(left, right), &own(right, left));
    let common = common.filter(types::is_orderable);
    common
        .map(|ty| if ty.is_null() { BOOLEAN } else { ty })
        .ok_or_else(|| super::mismatch(left, symbol, right))
}

/// Both sides in the one type in which they are compared, as for `IN (subquery)` or a join's USING.
pub fn comparable(left: Typed, right: Typed, env: &Env) -> Result<(Typed, Typed)> {
    let ty = comparison_type(&left, "=", &right)?;
    Ok((canonical(coerce::to(left, &ty, env)?), canonical(coerce::to(right, &ty, env)?)))
}

pub(super) fn compare(left: Typed, op: Operator, right: Typed, env: &Env) -> Result<Typed> {
    let ty = comparison_type(&left, &op.to_string(), &right)?;
    let (left, op, right) = match op.swap() {
        Some(swapped) if left.is_constant() && !right.is_constant() => (right, swapped, left),
        _ => (left, op, right),
    };
    let right = canonical(coerce::to(right, &ty, env)?).folded();
    if let Some(constant) = right.as_literal()
        && let Some((nearest, side)) = narrow(constant, &left.ty, env.zone)
        && let Some(op) = towards(op, side)
    {
        return Ok(Typed::new(against_literal(left, op, nearest), BOOLEAN));
    }
    Ok(Typed::new(binary_expr(canonical(coerce::to(left, &ty, env)?).expr, op, right.expr), BOOLEAN))
}

/// The value of type `own` that is nearest to `constant`, and on which side of the constant it lies.
fn narrow(constant: &ScalarValue, own: &DataType, zone: Zone) -> Option<(ScalarValue, Ordering)> {
    let common = constant.data_type();
    if common == *own {
        return Some((constant.clone(), Ordering::Equal));
    }
    let keeps_order = cast::keeps_every_value(own, &common)
        || common == DOUBLE && types::is_decimal(own) && decimal::digits(own).0 <= 15
        || *own == DATE && types::is_timestamp(&common)
        || matches!((own, zone), (DataType::Timestamp(TimeUnit::Microsecond, None), Zone::Fixed(_)))
            && common == types::timestamp()
        || *own == UUID;
    if !keeps_order {
        return None;
    }
    let nearest = cast::cast_array(&constant.to_array().ok()?, own, Mode::Try, zone).ok()?;
    let back =
        ScalarValue::try_from_array(&cast::cast_array(&nearest, &common, Mode::Try, zone).ok()?, 0).ok()?;
    let side = back.partial_cmp(constant).filter(|side| side.is_eq() || !back.is_null() && *own != UUID)?;
    Some((ScalarValue::try_from_array(&nearest, 0).ok()?, side))
}

/// The operator that gives the same answers once the constant has moved to `side`, past no other value.
fn towards(op: Operator, side: Ordering) -> Option<Operator> {
    match (op, side) {
        (_, Ordering::Equal) => Some(op),
        (Operator::Lt | Operator::LtEq, Ordering::Less) => Some(Operator::LtEq),
        (Operator::Lt | Operator::LtEq, Ordering::Greater) => Some(Operator::Lt),
        (Operator::Gt | Operator::GtEq, Ordering::Less) => Some(Operator::Gt),
        (Operator::Gt | Operator::GtEq, Ordering::Greater) => Some(Operator::GtEq),
        _ => None,
    }
}

/// `value op literal`, where both have one type.
fn against_literal(value: Typed, op: Operator, literal: ScalarValue) -> Expr {
    let (least, nan) = match literal {
        ScalarValue::Float32(Some(number)) => (lit(f32::NEG_INFINITY), number.is_nan()),
        ScalarValue::Float64(Some(number)) => (lit(f64::NEG_INFINITY), number.is_nan()),
        _ => return binary_expr(canonical(value).expr, op, lit(literal)),
    };
    if nan || !matches!(value.expr, Expr::Column(_)) {
        return binary_expr(canonical(value).expr, op, lit(literal));
    }
    // DataFusion equates the zeros, but puts a NaN whose sign bit is set below every number.
    let plain = binary_expr(value.expr.clone(), op, lit(literal));
    match op {
        Operator::Lt | Operator::LtEq => plain.and(value.expr.gt_eq(least)),
        Operator::Gt | Operator::GtEq => plain.or(value.expr.lt(least)),
        _ => plain,
    }
}

/// `value [NOT] BETWEEN low AND high`.
pub fn between(value: Typed, low: Typed, high: Typed, negated: bool, env: &Env) -> Result<Typed> {
    let above = compare(value.clone(), Operator::GtEq, low, env)?.expr;
    let within = above.and(compare(value, Operator::LtEq, high, env)?.expr);
    Ok(Typed::new(if negated { !within } else { within }, BOOLEAN))
}

/// `value [NOT] IN (list)`.
pub fn in_list(value: Typed, list: Vec<Typed>, negated: bool, env: &Env) -> Result<Typed> {
    let all: Vec<_> = std::iter::once(&value).chain(&list).map(|item| item.ty.clone()).collect();
    let ty = Some(coerce::fold_types(&all, "IN", coerce::compared_type)?)
        .filter(|ty| !ty.is_null())
        .unwrap_or(BOOLEAN);
    require_order(&ty, "IN")?;
    let list = list.into_iter().map(|item| Ok(canonical(coerce::to(item, &ty, env)?).folded()));
    let list: Vec<Typed> = list.collect::<Result<_>>()?;
    let exact =
        |item: &Typed| narrow(item.as_literal()?, &value.ty, env.zone).filter(|(_, side)| side.is_eq());
    let (value, list): (Typed, Vec<Expr>) = match list.iter().map(|item| Some(lit(exact(item)?.0))).collect()
    {
        Some(narrowed) => (canonical(value), narrowed),
        None => (canonical(coerce::to(value, &ty, env)?), list.into_iter().map(|item| item.expr).collect()),
    };
    // DataFusion merges lists as if their items were all different and none NULL, so it gets only such items.
    let (plain, others): (Vec<_>, Vec<_>) = list
        .into_iter()
        .partition(|item| matches!(item, Expr::Literal(item, _) if !item.is_null() && !ty.is_nested()));
    let (op, join) = if negated { (Operator::NotEq, Operator::And) } else { (Operator::Eq, Operator::Or) };
    let listed = (!plain.is_empty()).then(|| value.expr.clone().in_list(plain, negated));
    let tests =
        listed.into_iter().chain(others.into_iter().map(|item| binary_expr(value.expr.clone(), op, item)));
    Ok(Typed::new(balanced(tests.collect(), join).unwrap_or(lit(negated)), BOOLEAN))
}

/// The tests joined by `op`, in a tree that stays shallow however many there are.
fn balanced(mut tests: Vec<Expr>, op: Operator) -> Option<Expr> {
    if tests.len() < 2 {
        return tests.pop();
    }
    let later = tests.split_off(tests.len() / 2);
    Some(binary_expr(balanced(tests, op)?, op, balanced(later, op)?))
}

/// The value with one zero and one NaN, if it has floats.
pub(crate) fn canonical(value: Typed) -> Typed {
    let done = matches!(&value.expr, Expr::ScalarFunction(call) if call.name() == "canonical");
    if done || !types::contains(&value.ty, &types::is_float) {
        return value;
    }
    let _trace = Trace::of(|| Entry::Canonical, [&value], None);
    Kernel::new("canonical", value.ty.clone(), |a| order::normalize(&a.array(0)?)).call(vec![value])
}

/// A key for GROUP BY, DISTINCT or PARTITION BY: floats get one zero and one NaN. Other values are unchanged.
pub fn group_key(value: Typed) -> Result<Typed> {
    if types::contains(&value.ty, &types::is_variant) {
        let message =
            format!("Cannot group by {}. Cast it to another type first.", types::sql_name(&value.ty));
        return Err(error::analysis("GROUP_EXPRESSION_TYPE_IS_NOT_ORDERABLE", message));
    }
    Ok(canonical(value))
}

/// A key that sorts as the value does, for ORDER BY. Fails for a type that has no order.
pub fn sort_key(value: Typed) -> Result<Typed> {
    require_order(&value.ty, "ORDER BY")?;
    if value.ty.is_nested() {
        let _trace = Trace::of(|| Entry::SortKey, [&value], None);
        // A NULL inside a value is always the least, whereas Arrow would apply NULLS LAST to it too.
        return Ok(order::key_kernel().call(vec![value]));
    }
    Ok(canonical(value))
}

pub(crate) fn require_order(ty: &DataType, context: &str) -> Result<()> {
    if types::is_orderable(ty) {
        return Ok(());
    }
    let message =
        format!("`{context}` needs values that have an order, and {} has none.", types::sql_name(ty));
    Err(error::analysis("DATATYPE_MISMATCH.INVALID_ORDERING_TYPE", message))
}
