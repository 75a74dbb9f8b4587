//! CAST, TRY_CAST and store assignment.
//!
//! DataFusion's simplifier moves its own casts across comparisons, which is sound only if they keep every
//! value distinct and in order. So only those casts use its `Cast`; all others are kernels.

mod array;
pub mod calendar;
mod float;
mod number;
pub mod parse;
pub mod print;

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Date32Type, Int64Type, TimeUnit};
use datafusion::common::{DataFusionError, ScalarValue};
use datafusion::logical_expr::{Expr, expr_fn};

use self::array::Cast;
use crate::kernel::{Args, Kernel};
use crate::origin::{Entry, Trace};
use crate::types::{
    self, BINARY, BOOLEAN, CALENDAR_INTERVAL, DATE, DOUBLE, FLOAT, IntervalFields, MICROS_PER_DAY,
    MICROS_PER_HOUR, TIME, UUID,
};
use crate::{Env, Result, Typed, Zone, decimal, error};

/// Which casts are allowed, and what becomes of a value that does not fit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode<'a> {
    /// CAST: it is an error.
    Explicit,
    /// TRY_CAST: it becomes NULL.
    Try,
    /// Storing into the named column: fewer casts are allowed, and errors name the column.
    Store(&'a str),
}

/// Casts to exactly the layout `to`. A constant is cast at once, unless that fails.
pub fn cast(value: Typed, to: &DataType, mode: Mode, env: &Env) -> Result<Typed> {
    cast_with_fields(value, to, None, mode, env)
}

/// Like [`cast`], with the units of `to` if it is an interval type.
pub fn cast_with_fields(
    value: Typed,
    to: &DataType,
    fields: Option<IntervalFields>,
    mode: Mode,
    env: &Env,
) -> Result<Typed> {
    if !can_cast(&value.ty, to, mode) {
        return Err(refusal(&value, to, mode));
    }
    let result = convert(dated(value, to, env), to, fields, mode, env.zone)?;
    // Next to a decimal, a bare integer has only the digits that it needs. A cast one has all of its type's.
    if types::is_integral(to) && result.as_literal().is_some() && !matches!(mode, Mode::Store(_)) {
        return Ok(Typed::new(expr_fn::cast(result.expr, to.clone()), result.ty));
    }
    Ok(result)
}

/// The wall clock time that a value on its way to a date or timestamp stands for, if that depends on when the
/// statement runs: a TIME, or a constant such as 'today'.
pub(crate) fn dated(value: Typed, to: &DataType, env: &Env) -> Typed {
    let now = env.zone.to_local(env.now);
    let today = now - now.rem_euclid(MICROS_PER_DAY);
    if !types::is_datetime(to) {
        return value;
    }
    if value.ty == TIME {
        let _trace = Trace::of(|| Entry::Dated(to.clone()), [&value], env);
        let on_today = move |a: &Args| {
            a.finish::<Int64Type>(a.long(0)?.values.iter().map(|time| today.wrapping_add(*time)).collect())
        };
        return Kernel::new("on_today", types::TIMESTAMP_NTZ, on_today).call(vec![value]);
    }
    let word = value.fold().ok().flatten().and_then(|text| Some(text.try_as_str()??.trim().to_lowercase()));
    let instant = matches!(to, DataType::Timestamp(_, Some(_)));
    let (micros, label) = match word.as_deref() {
        Some("epoch") => (0, instant),
        Some("now") => (env.now, true),
        Some("yesterday") => (today - MICROS_PER_DAY, false),
        Some("today") => (today, false),
        Some("tomorrow") => (today + MICROS_PER_DAY, false),
        _ => return value,
    };
    Typed::literal(ScalarValue::TimestampMicrosecond(Some(micros), label.then(|| "UTC".into())))
}

/// Casts without asking whether Spark allows it.
pub(crate) fn convert(
    value: Typed,
    to: &DataType,
    fields: Option<IntervalFields>,
    mode: Mode,
    zone: Zone,
) -> Result<Typed> {
    let (from_fields, to_fields) =
        (value.interval_fields(), IntervalFields::widest(to).map(|widest| fields.unwrap_or(widest)));
    if value.ty == *to && from_fields.map(|f| f.end) <= to_fields.map(|f| f.end) {
        return Ok(value.with_fields(fields));
    }
    let column = if let Mode::Store(column) = mode { Some(column.to_owned()) } else { None };
    let is_lenient = mode == Mode::Try;
    let entry = || Entry::Convert { to: to.clone(), fields, is_lenient, column: column.clone(), zone };
    let _trace = Trace::of(entry, [&value], None);
    let constant = matches!(value.expr, Expr::Literal(..) | Expr::Cast(_));
    let result = if value.ty.is_null() && value.as_literal().is_some() {
        Typed::null(to)?
    } else if keeps_every_value(&value.ty, to)
        && (!types::is_decimal(to) || types::is_integral(&value.ty) || constant)
    {
        Typed::new(expr_fn::cast(value.expr, to.clone()), to.clone())
    } else if let (DataType::Timestamp(TimeUnit::Microsecond, label), DataType::Date32) = (&value.ty, to) {
        let (label, zone) = (label.clone(), if label.is_some() { zone } else { Zone::UTC });
        date_of(label, zone).call(vec![value])
    } else {
        let cast = Cast { lenient: is_lenient, column, zone, from_fields, to_fields };
        let name = match mode {
            _ if keeps_every_value(&value.ty, to) || types::is_float(to) && types::is_numeric(&value.ty) => {
                "widen".to_owned()
            }
            Mode::Explicit if types::is_string(to) => "print".to_owned(),
            Mode::Explicit => "cast".to_owned(),
            Mode::Try => "try_cast".to_owned(),
            Mode::Store(column) => format!("store_in_{column}"),
        };
        let units: String =
            [from_fields, to_fields].iter().flatten().map(|fields| format!(", {fields}")).collect();
        let kernel = Kernel::new(&name, to.clone(), move |a| cast.run(&a.array(0)?, &a.returns));
        kernel.key(&format_args!("{}{units}", types::name(to))).call(vec![value])
    };
    Ok(if constant { result.folded() } else { result }.with_fields(fields))
}

/// The date of a timestamp. A filter on it becomes a filter on the timestamp itself.
fn date_of(label: Option<Arc<str>>, zone: Zone) -> Kernel {
    let kernel = Kernel::new("date_of", DATE, move |a| {
        let day = |instant: &i64| zone.to_local(*instant).div_euclid(MICROS_PER_DAY) as i32;
        a.finish::<Date32Type>(a.long(0)?.values.iter().map(day).collect())
    });
    kernel.preimage(move |date| {
        let ScalarValue::Date32(Some(date)) = date else { return None };
        let midnight = |date: i64| {
            let instant = zone.to_instant(date.checked_mul(MICROS_PER_DAY)?);
            // Where clocks go back across midnight, a date is not one range of instants.
            let steady = zone.offset_at(instant.checked_sub(1)?)
                == zone.offset_at(instant.checked_add(MICROS_PER_HOUR)?);
            steady.then(|| ScalarValue::TimestampMicrosecond(Some(instant), label.clone()))
        };
        Some(midnight(i64::from(*date))?..midnight(i64::from(*date) + 1)?)
    })
}

/// Whether the cast never fails, keeps distinct values distinct and in order, and means the same to Arrow.
pub(crate) fn keeps_every_value(from: &DataType, to: &DataType) -> bool {
    let ((from_precision, from_scale), (to_precision, to_scale)) =
        (decimal::digits(from), decimal::digits(to));
    if from_precision > 0 && (types::is_decimal(to) || types::is_integral(from) && types::is_integral(to)) {
        return to_scale >= from_scale && to_precision - to_scale >= from_precision - from_scale;
    }
    types::is_string(from) && types::is_string(to)
        || *to == DOUBLE && matches!(from, DataType::Int8 | DataType::Int16 | DataType::Int32 | &FLOAT)
}

/// Whether `mode` allows the cast at all.
pub fn can_cast(from: &DataType, to: &DataType, mode: Mode) -> bool {
    use types::{is_ansi_interval, is_datetime, is_numeric, is_string, is_variant};
    if from == to || from.is_null() {
        return true;
    }
    if let (Some(from), Some(to)) = (types::element_of(from), types::element_of(to)) {
        return can_cast(from, to, mode);
    }
    if let (Some(from), Some(to)) = (types::key_value_of(from), types::key_value_of(to)) {
        let never_null = from.0 == to.0
            || keeps_every_value(from.0, to.0)
            || is_string(to.0)
            || types::is_float(to.0) && is_numeric(from.0);
        return can_cast(from.0, to.0, mode)
            && can_cast(from.1, to.1, mode)
            && (mode != Mode::Try || never_null);
    }
    if let (Some(from), Some(to)) = (types::fields_of(from), types::fields_of(to)) {
        return from.len() == to.len()
            && from.iter().zip(to).all(|(from, to)| can_cast(from.data_type(), to.data_type(), mode));
    }
    let assignable = is_numeric(from) && is_numeric(to)
        || is_string(to) && (!from.is_nested() || is_variant(from))
        || is_datetime(from) && is_datetime(to)
        // As on Spark's Delta tables, text that spells a value of the column is stored, and other text fails.
        || is_string(from) && !to.is_nested() && !to.is_null()
        || *to == UUID && *from == BINARY
        || *from == UUID && *to == BINARY;
    if assignable || matches!(mode, Mode::Store(_)) {
        return assignable;
    }
    let exact = |ty| types::digits_of(ty).is_some();
    let number_like = |ty: &DataType| *ty == BOOLEAN || matches!(ty, DataType::Timestamp(_, Some(_)));
    let beyond_variant = |ty: &DataType| {
        ty.is_null()
            || is_ansi_interval(ty)
            || *ty == CALENDAR_INTERVAL
            || types::key_value_of(ty).is_some_and(|(key, _)| !is_string(key))
    };
    let has_names = |ty: &DataType| types::fields_of(ty).is_some() || types::key_value_of(ty).is_some();
    is_string(to)
        || types::is_timestamp(from) && *to == TIME
        || *from == TIME && types::is_timestamp(to)
        || is_numeric(from) && number_like(to)
        || number_like(from) && is_numeric(to)
        || exact(from) && is_ansi_interval(to)
        || (is_ansi_interval(from) || *from == TIME) && exact(to)
        || is_variant(from) && !types::contains(to, &beyond_variant)
        || is_variant(to) && !types::contains(from, &|ty| has_names(ty) || beyond_variant(ty))
}

fn refusal(value: &Typed, to: &DataType, mode: Mode) -> DataFusionError {
    let (from_name, to_name) = (types::sql_name(&value.ty), types::sql_name(to));
    let Mode::Store(column) = mode else {
        return error::analysis(
            "DATATYPE_MISMATCH.CAST_WITHOUT_SUGGESTION",
            format!("Cannot cast {from_name} to {to_name}."),
        );
    };
    let hint = if can_cast(&value.ty, to, Mode::Explicit) {
        format!(" Write CAST(... AS {to_name}).")
    } else {
        String::new()
    };
    let message = format!("Cannot store {from_name} in the {to_name} column `{column}`.{hint}");
    error::analysis("INCOMPATIBLE_DATA_FOR_TABLE.CANNOT_SAFELY_CAST", message)
}

/// Casts a column, for use inside a kernel. It does not check [`can_cast`].
pub fn cast_array(array: &ArrayRef, to: &DataType, mode: Mode, zone: Zone) -> Result<ArrayRef> {
    let column = if let Mode::Store(column) = mode { Some(column.to_owned()) } else { None };
    Cast { lenient: mode == Mode::Try, column, zone, from_fields: None, to_fields: None }.run(array, to)
}
