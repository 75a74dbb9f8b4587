//! Array functions that choose elements by position alone.

use std::iter::repeat_n;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::concat;

use super::access::index_of_zero;
use super::lists::{self, Lists, NOWHERE, Shape, is_valid, reserve};
use super::{Widening, sequence, shuffle};
use crate::functions::{Call, Table};
use crate::kernel::Args;
use crate::origin::{Entry, Trace};
use crate::types::{self, INT, STRING};
use crate::{Env, Result, Typed, coerce, error};

pub(in crate::functions) const FUNCTIONS: Table = &[
    ("array", array),
    ("array_append", append),
    ("array_compact", compact),
    ("array_insert", insert),
    ("array_join", join),
    ("array_prepend", append),
    ("array_repeat", repeat),
    ("arrays_zip", |call| zip_arrays((0..).map(|n: u32| n.to_string()).zip(call.args).collect(), call.env)),
    ("flatten", flatten),
    ("sequence", sequence::sequence),
    ("shuffle", shuffle::shuffle),
    ("slice", slice),
];

/// `array(values)`.
pub(in crate::functions) fn make_array(values: Vec<Typed>, env: &Env) -> Result<Typed> {
    array(Call { name: "array", args: values, env })
}

fn array(mut call: Call) -> Result<Typed> {
    let element = if call.args.is_empty() { types::VOID } else { call.unify()? };
    call.kernel(types::array(&element), |a| {
        let columns = a.columns.iter().map(|column| lists::nested(column.array.clone()));
        let columns = columns.collect::<Result<Vec<_>>>()?;
        let shape = Shape::build(&a.with_nulls(), &mut |row, out| {
            let mut base = 0;
            for column in &a.columns {
                out.push(base + column.index(row));
                base += column.array.len();
            }
            Ok(true)
        })?;
        if columns.is_empty() {
            return shape.list(arrow::array::new_empty_array(&types::VOID));
        }
        shape.gather(&concat(&columns.iter().map(AsRef::as_ref).collect::<Vec<_>>())?)
    })
}

/// `concat` of arrays.
pub fn concat_arrays(mut call: Call) -> Result<Typed> {
    (0..call.args.len()).try_for_each(|arg| call.element(arg).map(drop))?;
    let ty = call.unify()?;
    call.kernel(ty, |a| {
        let (shape, values) = end_to_end(a)?;
        shape.gather(&values)
    })
}

/// The elements or entries of all arguments, one argument after another.
pub(super) fn end_to_end(a: &Args) -> Result<(Shape, ArrayRef)> {
    let mut all = Lists::all(a)?;
    let values = Lists::pool(&mut all)?;
    let shape = Shape::build(a, &mut |row, out| {
        all.iter().for_each(|lists| out.extend(lists.at(row)));
        Ok(true)
    })?;
    Ok((shape, values))
}

fn append(mut call: Call) -> Result<Typed> {
    call.arity(2, 2)?;
    call.meet_value(1, Widening::Tight)?;
    let value = make_array(call.args.split_off(1), call.env)?;
    call.args.insert(usize::from(call.name == "array_append"), value);
    concat_arrays(call)
}

fn insert(mut call: Call) -> Result<Typed> {
    call.arity(3, 3)?;
    call.position(1)?;
    let element = call.meet_value(2, Widening::Tight)?;
    let value = make_array(call.args.split_off(2), call.env)?;
    call.args.push(value);
    call.kernel(types::array(&element), |a| {
        let (mut both, positions) = ([Lists::arg(a, 0)?, Lists::arg(a, 2)?], a.int(1)?);
        let values = Lists::pool(&mut both)?;
        let shape = Shape::build(a, &mut |row, out| {
            let (old, new, position) = (both[0].at(row), both[1].at(row), positions.at(row));
            let skipped = position.unsigned_abs().checked_sub(1).ok_or_else(index_of_zero)? as usize;
            let (within, gap) = (skipped.min(old.len()), skipped.saturating_sub(old.len()));
            let (cut, before, after) =
                if position > 0 { (old.start + within, gap, 0) } else { (old.end - within, 0, gap) };
            reserve(out, (old.len() + gap + 1) as u128)?;
            out.extend((old.start..cut).chain(repeat_n(NOWHERE, before)).chain(new));
            out.extend(repeat_n(NOWHERE, after).chain(cut..old.end));
            Ok(true)
        })?;
        shape.gather(&values)
    })
}

fn compact(mut call: Call) -> Result<Typed> {
    call.arity(1, 1)?;
    let ty = types::array(&call.element_or_void(0)?);
    call.kernel(ty, |a| {
        let arrays = Lists::arg(a, 0)?;
        let nulls = arrays.values.logical_nulls();
        select(a, &arrays, &mut |row, out| out.extend(arrays.at(row).filter(|at| is_valid(&nulls, *at))))
    })
}

/// Arrays of the elements of `arrays` that `choose` appends for each row.
pub(super) fn select(
    a: &Args,
    arrays: &Lists,
    choose: &mut dyn FnMut(usize, &mut Vec<usize>),
) -> Result<ArrayRef> {
    let shape = Shape::build(a, &mut |row, out| {
        choose(row, out);
        Ok(true)
    })?;
    shape.gather(&arrays.values)
}

/// `reverse` of an array.
pub fn reverse_array(call: Call) -> Result<Typed> {
    call.arity(1, 1)?;
    let ty = types::array(&call.element(0)?);
    call.kernel(ty, |a| {
        let arrays = Lists::arg(a, 0)?;
        select(a, &arrays, &mut |row, out| out.extend(arrays.at(row).rev()))
    })
}

fn repeat(mut call: Call) -> Result<Typed> {
    call.arity(2, 2)?;
    call.expect(1, &INT)?;
    let ty = types::array(call.ty(0));
    call.kernel(ty, |a| {
        let (values, counts) = (a.column(0)?, a.int(1)?);
        let shape = Shape::build(&a.with_nulls(), &mut |row, out| {
            let Some(count) = counts.get(row).map(|count| count.max(0) as usize) else { return Ok(false) };
            reserve(out, count as u128)?;
            out.extend(repeat_n(values.index(row), count));
            Ok(true)
        })?;
        shape.gather(&values.array)
    })
}

fn slice(mut call: Call) -> Result<Typed> {
    call.arity(3, 3)?;
    let ty = types::array(&call.element_or_void(0)?);
    call.coerce(1, &INT)?;
    call.coerce(2, &INT)?;
    call.kernel(ty, |a| {
        let (arrays, starts, lengths) = (Lists::arg(a, 0)?, a.int(1)?, a.int(2)?);
        let shape = Shape::build(a, &mut |row, out| {
            let (all, start, length) = (arrays.at(row), starts.at(row), lengths.at(row));
            let skipped = match start {
                0 => return Err(index_of_zero()),
                1.. => Some(start as usize - 1),
                _ => all.len().checked_sub(start.unsigned_abs() as usize),
            };
            let length = usize::try_from(length).map_err(|_| {
                let message = format!("The length of a `slice` cannot be negative, but it is {length}.");
                error::runtime("INVALID_PARAMETER_VALUE.LENGTH", message)
            })?;
            out.extend(all.skip(skipped.unwrap_or(usize::MAX)).take(length));
            Ok(true)
        })?;
        shape.gather(&arrays.values)
    })
}

fn flatten(call: Call) -> Result<Typed> {
    call.arity(1, 1)?;
    let inner = call.element(0).ok().filter(|inner| types::element_of(inner).is_some());
    let inner = inner.ok_or_else(|| call.wrong_type(0, "an ARRAY of arrays"))?;
    call.kernel(inner, |a| {
        let outer = Lists::arg(a, 0)?;
        let inner = Lists::of(&outer.values)?;
        let shape = Shape::build(a, &mut |row, out| {
            Ok(outer.at(row).all(|at| inner.get(at).map(|elements| out.extend(elements)).is_some()))
        })?;
        shape.gather(&inner.values)
    })
}

/// `arrays_zip`, with the name that each array gives to its field.
pub fn zip_arrays(arrays: Vec<(String, Typed)>, env: &Env) -> Result<Typed> {
    let (names, args): (Vec<_>, Vec<_>) = arrays.into_iter().unzip();
    let _trace = Trace::of(|| Entry::Zip(names.clone()), &args, env);
    let mut call = Call { name: "arrays_zip", args, env };
    let elements = (0..names.len()).map(|arg| call.element_or_void(arg)).collect::<Result<Vec<_>>>()?;
    let row = types::structure(names.iter().cloned().zip(elements));
    call.kernel_keyed(&names, types::array(&row), move |a| {
        let (shape, columns) = side_by_side(a, &Lists::all(a)?)?;
        shape.list(lists::structure(&row, columns, None, shape.positions.len())?)
    })
}

/// The elements of several arrays, padded with NULLs to the length of the longest in each row.
pub(super) fn side_by_side(a: &Args, all: &[Lists]) -> Result<(Shape, Vec<ArrayRef>)> {
    let shape = Shape::build(&a.with_nulls(), &mut |row, out| {
        let longest = all.iter().try_fold(0, |longest, lists| Some(lists.get(row)?.len().max(longest)));
        Ok(longest.map(|longest| out.extend(0..longest)).is_some())
    })?;
    let columns =
        all.iter().map(|lists| lists::pick(&lists.values, &shape.beside(lists))).collect::<Result<_>>()?;
    Ok((shape, columns))
}

fn join(mut call: Call) -> Result<Typed> {
    call.arity(2, 3)?;
    let element = call.element_or_void(0)?;
    if element != STRING && !coerce::can_coerce(&element, &STRING) {
        return Err(call.wrong_type(0, "ARRAY<STRING>"));
    }
    call.cast(0, &types::array(&STRING))?;
    (1..call.args.len()).try_for_each(|arg| call.expect(arg, &STRING))?;
    call.kernel(STRING, |a| {
        let (arrays, separator) = (Lists::arg(a, 0)?, a.str(1)?);
        let (texts, for_null) =
            (arrays.values.as_string::<i32>(), (a.count() > 2).then(|| a.str(2)).transpose()?);
        a.write_strings(&mut |row, out| {
            let text = |at| match texts.is_valid(at) {
                true => Some(texts.value(at)),
                false => for_null.as_ref().map(|for_null| for_null.at(row)),
            };
            for (index, text) in arrays.at(row).filter_map(text).enumerate() {
                out.push_str(if index > 0 { separator.at(row) } else { "" });
                out.push_str(text);
            }
            Ok(true)
        })
    })
}
