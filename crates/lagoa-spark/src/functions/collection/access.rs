//! Reaching into a value: `s.f`, `a[0]`, `m['k']`, `element_at` and `size`.

use arrow::datatypes::{DataType, Fields};
use datafusion::functions::core::{get_field, getfield::GetFieldFunc};
use datafusion::logical_expr::Expr;

use super::Widening;
use super::lists::{self, Lists, pick_one};
use crate::functions::{Call, Table};
use crate::kernel::{self, Args, Kernel};
use crate::origin::{Entry, Trace};
use crate::types::{self, BIGINT, INT};
use crate::{Env, Result, Typed, error, order};

pub(super) const FUNCTIONS: Table = &[
    ("array_size", size),
    ("cardinality", size),
    ("element_at", element_at),
    ("get", get),
    ("size", size),
    ("try_element_at", element_at),
];

/// `base.name`: a field of a struct, that field of each struct in an array, or the value of a key in a map.
pub fn field(base: Typed, name: &str, env: &Env) -> Result<Typed> {
    subscript(base, Typed::literal(name), env)
}

/// `base[index]`: an element of an array, counting from 0, or whatever [`field`] gives.
pub fn subscript(base: Typed, index: Typed, env: &Env) -> Result<Typed> {
    let _trace = Trace::of(|| Entry::Subscript, [&base, &index], env);
    let name = index.as_literal().and_then(|literal| literal.try_as_str().flatten());
    let element = types::element_of(&base.ty);
    if let Some(fields) = types::fields_of(&base.ty) {
        let name = name.ok_or_else(|| {
            error::analysis("INVALID_EXTRACT_FIELD_TYPE", "A field of a struct is named by a string literal.")
        })?;
        let (fields, position) = (fields.clone(), find_field(fields, name)?);
        return Ok(field_at(base, &fields, position));
    }
    if let Some((fields, name)) = element.and_then(types::fields_of).zip(name) {
        let position = find_field(fields, name)?;
        let kernel = Kernel::new("fields", types::array(fields[position].data_type()), move |a| {
            let structs = Lists::of(&a.array(0)?)?;
            structs.around(lists::child(&structs.values, position)?)
        });
        return Ok(kernel.key(&position).call(vec![base]));
    }
    let mut call = Call { name: "[]", args: vec![base, index], env };
    if let Ok((key, _)) = call.key_value(0) {
        call.coerce(1, &key).or_else(|refusal| match types::is_atomic(call.ty(1)) {
            true if types::is_string(&key) => call.cast(1, &key),
            _ => Err(refusal),
        })?;
        return value_of_key(call);
    }
    if call.element(0).is_err() {
        let (given, variant) = (types::sql_name(call.ty(0)), types::is_variant(call.ty(0)));
        let hint = if variant { " Use `value:path` or `variant_get`." } else { "" };
        let message =
            format!("Only a STRUCT, an ARRAY or a MAP has parts to extract, but this is {given}.{hint}");
        return Err(error::analysis("INVALID_EXTRACT_BASE_FIELD_TYPE", message));
    }
    if !types::is_integral(call.ty(1)) && !call.ty(1).is_null() {
        return Err(call.wrong_type(1, "an integer"));
    }
    from_zero(call, true)
}

fn find_field(fields: &Fields, name: &str) -> Result<usize> {
    let lower = name.to_lowercase();
    let mut found = (0..fields.len()).filter(|at| fields[*at].name().to_lowercase() == lower);
    match (found.next(), found.next()) {
        (Some(position), None) => Ok(position),
        (Some(_), Some(_)) => Err(error::analysis(
            "AMBIGUOUS_REFERENCE_TO_FIELDS",
            format!("More than one field is named `{name}`. Cast the struct to give them other names."),
        )),
        (None, _) => {
            let names: Vec<_> = fields.iter().map(|field| format!("`{}`", field.name())).collect();
            let message = format!("The struct has no field `{name}`. Its fields are {}.", names.join(", "));
            Err(error::analysis("FIELD_NOT_FOUND", message))
        }
    }
}

/// A field of a column is DataFusion's `get_field`, which lets a scan read that field alone.
fn field_at(base: Typed, fields: &Fields, position: usize) -> Typed {
    let (name, ty) = (fields[position].name(), fields[position].data_type().clone());
    if is_column_path(&base.expr) && !name.is_empty() {
        return kernel::udf(get_field(), vec![base, Typed::literal(name.as_str())], ty);
    }
    computed_field(base, position, ty)
}

/// A field of any struct, by position.
pub(crate) fn computed_field(base: Typed, position: usize, ty: DataType) -> Typed {
    let _trace = Trace::of(|| Entry::Field(position, ty.clone()), [&base], None);
    Kernel::new("field", ty, move |a| lists::child(&a.array(0)?, position)).key(&position).call(vec![base])
}

/// Whether an expression is a column, or a field of one at any depth.
pub(super) fn is_column_path(expr: &Expr) -> bool {
    match expr {
        Expr::Column(_) => true,
        Expr::ScalarFunction(call) => {
            call.func.inner().is::<GetFieldFunc>() && call.args.first().is_some_and(is_column_path)
        }
        _ => false,
    }
}

fn get(mut call: Call) -> Result<Typed> {
    call.arity(2, 2)?;
    call.coerce_any(1, &[INT, BIGINT])?;
    from_zero(call, false)
}

fn from_zero(mut call: Call, strict: bool) -> Result<Typed> {
    let element = call.element(0)?;
    call.cast(1, &BIGINT)?;
    call.kernel(element, move |a| {
        let (arrays, indexes) = (Lists::arg(a, 0)?, a.long(1)?);
        pick_one(a, &arrays.values, &mut |row| {
            // Spark reads the low 32 bits of a BIGINT index.
            let (index, size) = (indexes.at(row) as i32, arrays.at(row).len());
            match usize::try_from(index).ok().and_then(|index| arrays.at(row).nth(index)) {
                None if strict => Err(out_of_bounds("INVALID_ARRAY_INDEX", index, size, "get")),
                found => Ok(found),
            }
        })
    })
}

fn out_of_bounds(
    condition: &str,
    index: i32,
    size: usize,
    try_form: &str,
) -> datafusion::common::DataFusionError {
    error::with_try(
        condition,
        format!("The index {index} is out of bounds: the array has {size} elements."),
        try_form,
    )
}

pub(super) fn index_of_zero() -> datafusion::common::DataFusionError {
    let message = "The index 0 is invalid: the first element has index 1, and the last has index -1.";
    error::runtime("INVALID_INDEX_OF_ZERO", message)
}

fn element_at(mut call: Call) -> Result<Typed> {
    call.arity(2, 2)?;
    if let Ok((key, value)) = call.key_value(0) {
        let key = call.meet(&key, call.ty(1), Widening::Tight)?;
        call.cast(0, &types::map(&key, &value))?;
        return value_of_key(call);
    }
    let element = call.element(0).map_err(|_| call.wrong_type(0, "an ARRAY or a MAP"))?;
    call.position(1)?;
    let strict = call.name == "element_at";
    call.kernel(element, move |a| {
        let (arrays, indexes) = (Lists::arg(a, 0)?, a.int(1)?);
        pick_one(a, &arrays.values, &mut |row| {
            let (index, mut all) = (indexes.at(row), arrays.at(row));
            let (size, skipped) = (all.len(), index.unsigned_abs().checked_sub(1).ok_or_else(index_of_zero)?);
            match if index > 0 { all.nth(skipped as usize) } else { all.nth_back(skipped as usize) } {
                None if strict => {
                    Err(out_of_bounds("INVALID_ARRAY_INDEX_IN_ELEMENT_AT", index, size, "try_element_at"))
                }
                found => Ok(found),
            }
        })
    })
}

fn value_of_key(mut call: Call) -> Result<Typed> {
    let (key, value) = call.key_value(0)?;
    call.orderable(&key)?;
    call.cast(1, &key)?;
    call.kernel(value, |a: &Args| {
        let (maps, wanted) = (Lists::arg(a, 0)?, a.column(1)?);
        let (keys, values) = maps.pairs()?;
        let compare = order::comparator(&keys, &wanted.array)?;
        pick_one(a, &values, &mut |row| Ok(maps.at(row).find(|at| compare(*at, wanted.index(row)).is_eq())))
    })
}

fn size(mut call: Call) -> Result<Typed> {
    call.arity(1, 1)?;
    if call.name == "array_size" || call.key_value(0).is_err() {
        call.element_or_void(0)?;
    }
    call.kernel(INT, |a| {
        let lists = Lists::arg(a, 0)?;
        a.ints(|row| Ok(Some(lists.at(row).len() as i32)))
    })
}
