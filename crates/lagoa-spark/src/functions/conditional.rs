//! Conditionals, predicates, and the functions that stand for a cast or an operator.

use arrow::array::{Array, BooleanArray};
use arrow::compute::kernels::zip::zip;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Expr;

use super::{Call, Table};
use crate::cast::{self, Mode};
use crate::ops::{self, BinaryOp, UnaryOp};
use crate::origin::{Entry, Trace};
use crate::types::{self, BOOLEAN, DOUBLE, FLOAT};
use crate::{Result, Typed, order};

#[rustfmt::skip]
pub(super) const FUNCTIONS: Table = &[
    ("coalesce", coalesce), ("ifnull", nvl), ("nvl", nvl), ("nvl2", nvl2), ("if", if_else), ("nanvl", nanvl),
    ("nullif", nullif), ("nullifzero", nullifzero), ("zeroifnull", zeroifnull), ("greatest", extreme), ("least", extreme),
    ("isnan", isnan), ("isnull", |call| unary(call, UnaryOp::IsNull)), ("isnotnull", |call| unary(call, UnaryOp::IsNotNull)),
    ("not", |call| unary(call, UnaryOp::Not)), ("equal_null", |call| binary(call, BinaryOp::NullSafeEq)),
    ("and", |call| binary(call, BinaryOp::And)), ("or", |call| binary(call, BinaryOp::Or)), ("typeof", type_of),
    ("bigint", convert), ("binary", convert), ("boolean", convert), ("date", convert), ("decimal", convert), ("double", convert),
    ("float", convert), ("int", convert), ("smallint", convert), ("string", convert), ("time", convert), ("timestamp", convert),
    ("tinyint", convert),
];

fn unary(mut call: Call, op: UnaryOp) -> Result<Typed> {
    call.arity(1, 1)?;
    ops::unary(op, call.args.remove(0), call.env)
}

fn binary(mut call: Call, op: BinaryOp) -> Result<Typed> {
    call.arity(2, 2)?;
    ops::binary(call.args.remove(0), op, call.args.remove(0), call.env)
}

fn type_of(call: Call) -> Result<Typed> {
    call.arity(1, 1)?;
    Ok(Typed::literal(call.args[0].type_name()))
}

fn convert(mut call: Call) -> Result<Typed> {
    call.arity(1, 1)?;
    let to = match call.name {
        "bigint" => types::BIGINT,
        "binary" => types::BINARY,
        "boolean" => BOOLEAN,
        "date" => types::DATE,
        "decimal" => types::decimal(10, 0),
        "double" => DOUBLE,
        "float" => FLOAT,
        "int" => types::INT,
        "smallint" => types::SMALLINT,
        "time" => types::TIME,
        "timestamp" => types::timestamp(),
        "tinyint" => types::TINYINT,
        _ => types::STRING,
    };
    cast::cast(call.args.remove(0), &to, Mode::Explicit, call.env)
}

/// `value`, or `rest` where that is NULL. Both are computed for every row.
pub(crate) fn first_known(value: Typed, rest: Typed) -> Typed {
    let (_trace, fields) = (Trace::of(|| Entry::FirstKnown, [&value, &rest], None), value.fields);
    let first = crate::kernel::Kernel::new("coalesce", value.ty.clone(), |a| {
        let first = a.array(0)?;
        Ok(if first.logical_null_count() == 0 {
            first
        } else {
            zip(&arrow::compute::is_not_null(&first)?, &first, a.column(1)?)?
        })
    });
    first.call(vec![value, rest]).with_fields(fields)
}

fn coalesce(mut call: Call) -> Result<Typed> {
    call.arity(1, usize::MAX)?;
    call.unify()?;
    let last = call.args.remove(call.args.len() - 1);
    call.args.into_iter().try_rfold(last, |rest, value| {
        // A CASE would evaluate the value twice, which is slow, and wrong if it is volatile.
        if !matches!(value.expr, Expr::Column(_))
            && (value.expr.is_volatile() || matches!(rest.expr, Expr::Column(_) | Expr::Literal(..)))
        {
            return Ok(first_known(value, rest));
        }
        ops::case(
            None,
            vec![(ops::unary(UnaryOp::IsNotNull, value.clone(), call.env)?, value)],
            Some(rest),
            call.env,
        )
    })
}

fn nvl(call: Call) -> Result<Typed> {
    call.arity(2, 2)?;
    coalesce(call)
}

fn zeroifnull(mut call: Call) -> Result<Typed> {
    call.arity(1, 1)?;
    call.args.push(Typed::literal(0));
    coalesce(call)
}

fn nvl2(mut call: Call) -> Result<Typed> {
    call.arity(3, 3)?;
    let known = ops::unary(UnaryOp::IsNotNull, call.args.remove(0), call.env)?;
    call.args.insert(0, known);
    if_else(call)
}

fn if_else(mut call: Call) -> Result<Typed> {
    call.arity(3, 3)?;
    let otherwise = call.args.pop();
    ops::case(None, vec![(call.args.remove(0), call.args.remove(0))], otherwise, call.env)
}

fn nullif(mut call: Call) -> Result<Typed> {
    call.arity(2, 2)?;
    let value = call.args[0].clone();
    let equal = ops::binary(call.args.remove(0), BinaryOp::Eq, call.args.remove(0), call.env)?;
    ops::case(None, vec![(equal, Typed::literal(ScalarValue::Null))], Some(value), call.env)
}

fn nullifzero(mut call: Call) -> Result<Typed> {
    call.arity(1, 1)?;
    call.args.push(Typed::literal(0));
    nullif(call)
}

fn isnan(mut call: Call) -> Result<Typed> {
    call.arity(1, 1)?;
    call.coerce_any(0, &[DOUBLE, FLOAT])?;
    call.kernel(BOOLEAN, |a| {
        let values = a.floating(0)?;
        a.with_nulls().bools(|row| Ok(Some(values.get(row).is_some_and(f64::is_nan))))
    })
}

fn nanvl(mut call: Call) -> Result<Typed> {
    call.arity(2, 2)?;
    if *call.ty(0) != FLOAT || *call.ty(1) != FLOAT && !call.ty(1).is_null() {
        call.takes(&[DOUBLE, DOUBLE])?;
    }
    let value = call.args.remove(0);
    let nan = super::call("isnan", vec![value.clone()], call.env)?;
    ops::case(None, vec![(nan, call.args.remove(0))], Some(value), call.env)
}

/// `greatest` and `least`, which skip NULLs.
fn extreme(mut call: Call) -> Result<Typed> {
    call.arity(2, usize::MAX)?;
    // Unlike CASE, they do not turn a string into another type.
    if call.args.iter().any(|arg| types::is_string(&arg.ty))
        && let Some(other) = call.args.iter().position(|arg| !types::is_string(&arg.ty) && !arg.ty.is_null())
    {
        return Err(call.wrong_type(other, "STRING, like the other arguments"));
    }
    let ty = call.unify()?;
    ops::require_order(&ty, call.name)?;
    let (wanted, fields) = (
        if call.name == "greatest" { std::cmp::Ordering::Greater } else { std::cmp::Ordering::Less },
        call.args[0].fields,
    );
    let best = call.kernel(ty, move |a| {
        (1..a.count()).try_fold(a.array(0)?, |best, arg| {
            let next = a.array(arg)?;
            if next.data_type().is_null() {
                return Ok(next);
            }
            let compare = order::comparator(&next, &best)?;
            let better = |row| next.is_valid(row) && (best.is_null(row) || compare(row, row) == wanted);
            let better = BooleanArray::new(arrow::buffer::BooleanBuffer::collect_bool(a.rows, better), None);
            Ok(zip(&better, &next, &best)?)
        })
    })?;
    Ok(best.with_fields(fields))
}
