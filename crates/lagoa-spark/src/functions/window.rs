//! Ranking and offset functions.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::functions_window::{cume_dist, lead_lag, nth_value, ntile, rank, row_number};
use datafusion::logical_expr::expr_fn;

use super::aggregate::unwanted;
use super::{Call, Modifiers, Over};
use crate::kernel::Kernel;
use crate::ops::{self, BinaryOp, UnaryOp};
use crate::origin::Trace;
use crate::types::{self, DOUBLE, INT};
use crate::{Env, Result, Typed, coerce, error};

const NAMES: [&str; 10] = [
    "counter_diff",
    "cume_dist",
    "dense_rank",
    "lag",
    "lead",
    "nth_value",
    "ntile",
    "percent_rank",
    "rank",
    "row_number",
];

pub(super) fn names() -> impl Iterator<Item = &'static str> {
    NAMES.into_iter()
}

/// The call of a window function, or of an aggregate function with OVER. The result may be a scalar
/// expression around `Expr::WindowFunction` nodes.
pub fn window(name: &str, args: Vec<Typed>, modifiers: Modifiers, env: &Env) -> Result<Typed> {
    let Some(name) = names().find(|known| known.eq_ignore_ascii_case(name)) else {
        return super::aggregate(name, args, modifiers, env);
    };
    let _trace = Trace::of_aggregate(name, &args, &modifiers, env);
    let Some(over) = &modifiers.over else {
        return Err(error::analysis(
            "WINDOW_FUNCTION_WITHOUT_OVER_CLAUSE",
            format!("`{name}` needs an OVER clause."),
        ));
    };
    if over.order_by.is_empty() {
        return Err(error::analysis(
            "WINDOW_FUNCTION_FRAME_NOT_ORDERED",
            format!("`{name}` needs an ORDER BY in its window."),
        ));
    }
    if modifiers.distinct || modifiers.filter.is_some() || !modifiers.within_group.is_empty() {
        return Err(unwanted(name, "DISTINCT, FILTER or WITHIN GROUP"));
    }
    let mut call = Call { name, args, env };
    let function = match name {
        "lag" | "lead" => return offset(call, &modifiers, over),
        "counter_diff" => return counter_diff(call, &modifiers, over),
        "nth_value" => {
            call.arity(2, 2)?;
            call.args[1] = positive(&mut call, 1)?;
            let (ty, fields) = (call.ty(0).clone(), call.args[0].fields);
            return Ok(Typed::new(modifiers.pick(nth_value::nth_value_udwf(), call.args, over), ty)
                .with_fields(fields));
        }
        "ntile" => {
            call.default(0, 1);
            call.arity(1, 1)?;
            call.args[0] = positive(&mut call, 0)?;
            ntile::ntile_udwf()
        }
        "cume_dist" => cume_dist::cume_dist_udwf(),
        "percent_rank" => rank::percent_rank_udwf(),
        "dense_rank" => rank::dense_rank_udwf(),
        "rank" => rank::rank_udwf(),
        _ => row_number::row_number_udwf(),
    };
    modifiers.refuse_rest(name)?;
    if name != "ntile" {
        call.arity(0, 0)?;
    }
    let ranked = Typed::new(modifiers.window(function.into(), call.args, over), DOUBLE);
    Ok(if matches!(name, "cume_dist" | "percent_rank") {
        ranked
    } else {
        Typed::new(expr_fn::cast(ranked.expr, INT), INT)
    })
}

/// An argument that must be a constant above zero.
fn positive(call: &mut Call, arg: usize) -> Result<Typed> {
    call.constant_int(arg)?.filter(|value| *value > 0).map(Typed::literal).ok_or_else(|| {
        error::analysis(
            "DATATYPE_MISMATCH.VALUE_OUT_OF_RANGE",
            format!("Argument {} of `{}` must be above zero.", arg + 1, call.name),
        )
    })
}

/// `lag` and `lead`.
fn offset(mut call: Call, modifiers: &Modifiers, over: &Over) -> Result<Typed> {
    call.arity(1, 3)?;
    call.default(1, 1);
    call.default(2, datafusion::common::ScalarValue::Null);
    call.coerce(1, &INT)?;
    let distance = call.constant_int(1)?.ok_or_else(|| call.wrong_type(1, "an INT that is not NULL"))?;
    if call.ty(0).is_null() {
        call.cast(0, &types::nested(call.ty(2)))?;
    }
    let (env, ty, fields) = (call.env, call.ty(0).clone(), call.args[0].fields);
    call.coerce(2, &ty)?;
    let (default, value) = (coerce::to(call.args.remove(2), &ty, env)?.folded(), call.args.remove(0));
    if distance == 0 {
        return Ok(value);
    }
    let function = if call.name == "lag" { lead_lag::lag_udwf() } else { lead_lag::lead_udwf() };
    let shifted = |value: Typed, default: Option<Typed>| {
        let (ty, args) =
            (value.ty.clone(), [value, Typed::literal(distance)].into_iter().chain(default).collect());
        Typed::new(modifiers.pick(Arc::clone(&function), args, over), ty)
    };
    if default.as_literal().is_some_and(|default| default.is_null() || !ty.is_nested())
        || ty == DataType::Null
    {
        let default =
            Some(default).filter(|default| default.as_literal().is_some_and(|value| !value.is_null()));
        return Ok(shifted(value, default).with_fields(fields));
    }
    // DataFusion takes only a constant default. A second shift tells a missing row from a NULL in one.
    let marker = if modifiers.ignore_nulls == Some(true) {
        value.clone()
    } else {
        ops::unary(UnaryOp::IsNull, value.clone(), env)?
    };
    let missing = ops::unary(UnaryOp::IsNull, shifted(marker, None), env)?;
    Ok(ops::case(None, vec![(missing, default)], Some(shifted(value, None)), env)?.with_fields(fields))
}

/// How far a counter has risen since its last value. NULL after a reset: a fall, or a later start time.
fn counter_diff(mut call: Call, modifiers: &Modifiers, over: &Over) -> Result<Typed> {
    call.arity(1, 2)?;
    modifiers.refuse_rest(call.name)?;
    if !types::is_numeric(call.ty(0)) {
        return Err(call.wrong_type(0, "a number"));
    }
    call.default(1, datafusion::common::ScalarValue::Null);
    call.coerce_any(1, &[types::timestamp(), types::TIMESTAMP_NTZ])?;
    let (env, start, value) = (call.env, call.args.remove(1), call.args.remove(0));
    // The value and its start time travel together, so that a row without a value is skipped whole.
    let known = ops::unary(UnaryOp::IsNotNull, value.clone(), env)?;
    let reading =
        super::make_struct(vec![("value".into(), value.clone()), ("start".into(), start.clone())], env)?;
    let readings = Call { name: "lag", args: vec![ops::case(None, vec![(known, reading)], None, env)?], env };
    let before = offset(readings, &Modifiers { ignore_nulls: Some(true), ..modifiers.clone() }, over)?;
    let (previous, previous_start) =
        (super::field(before.clone(), "value", env)?, super::field(before, "start", env)?);
    let less = |left: &Typed, right: &Typed| ops::binary(left.clone(), BinaryOp::Lt, right.clone(), env);
    let tests = vec![
        less(&value, &Typed::literal(0))?,
        less(&start, &previous_start)?,
        less(&value, &previous)?,
        less(&previous_start, &start)?,
    ];
    let rises = Kernel::new("counter_rises", types::BOOLEAN, |a| {
        let tests = [a.bool(0)?, a.bool(1)?, a.bool(2)?, a.bool(3)?];
        a.with_nulls().bools(|row| match tests.each_ref().map(|test| test.get(row)) {
            [Some(true), ..] => {
                Err(error::runtime("COUNTER_DIFF_NEGATIVE_COUNTER_VALUE", "A counter cannot be negative."))
            }
            [Some(false), Some(true), ..] => Err(error::runtime(
                "COUNTER_DIFF_START_TIME_DECREASED",
                "A counter's start time cannot decrease.",
            )),
            [.., fell, restarted] => Ok(Some(fell == Some(false) && restarted != Some(true))),
        })
    });
    let ty = value.ty.clone();
    let rise = coerce::to(ops::binary(value, BinaryOp::Subtract, previous, env)?, &ty, env)?;
    ops::case(None, vec![(rises.call(tests), rise)], None, env)
}
