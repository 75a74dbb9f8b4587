//! Functions that take a lambda.
//!
//! A lambda runs on all the elements of a batch at once. Where one call depends on an earlier one, as in a
//! fold or a sort, all rows advance in step, so the number of runs follows the longest array, not the rows.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray};
use arrow::datatypes::{DataType, Int32Type};
use datafusion::common::HashMap;

use super::arrays::side_by_side;
use super::lambda::{Argument, Binder, Lambda, PlanBody};
use super::lists::{self, Lists, NOWHERE, Shape, pick};
use super::{Widening, compare, maps};
use crate::functions::Call;
use crate::kernel::Args;
use crate::origin::Trace;
use crate::types::{self, BOOLEAN, INT};
use crate::{Env, Result, Typed, error, order};

type Bind = fn(Binder) -> Result<Typed>;

pub(super) const FUNCTIONS: &[(&str, Bind)] = &[
    ("aggregate", aggregate),
    ("array_sort", array_sort),
    ("exists", |binder| quantify(binder, true)),
    ("filter", filter),
    ("forall", |binder| quantify(binder, false)),
    ("map_filter", map_filter),
    ("map_zip_with", map_zip_with),
    ("reduce", aggregate),
    ("transform", transform),
    ("transform_keys", transform_entries),
    ("transform_values", transform_entries),
    ("zip_with", zip_with),
];

/// The call of a higher-order function. `plan` is called once for each lambda, in order.
pub fn higher_order(name: &str, args: Vec<Argument>, env: &Env, plan: PlanBody) -> Result<Typed> {
    let Some((name, bind)) = FUNCTIONS.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)) else {
        crate::functions::kind(name).ok_or_else(|| crate::functions::unknown(name))?;
        return Err(error::analysis(
            "INVALID_LAMBDA_FUNCTION_CALL",
            format!("`{name}` does not take a lambda."),
        ));
    };
    let mut trace = Trace::of_higher_order(name, &args, env);
    let mut plan = |arg, variables: Vec<Typed>| {
        plan(arg, variables.clone()).inspect(|body| trace.note_body(&variables, body))
    };
    bind(Binder::new(Call { name, args: Vec::new(), env }, args, &mut plan))
}

/// Binds the only lambda, which gives a BOOLEAN.
fn predicate(binder: &mut Binder, required: usize, parameters: &[DataType]) -> Result<Lambda> {
    binder.plan(1, required, parameters)?;
    binder.call.expect(1, &BOOLEAN)?;
    binder.close(1)
}

/// Runs a lambda on each element and its index, or on each key and value, of the first argument.
fn run_on_all(a: &Args, lambda: &Lambda) -> Result<(Shape, [ArrayRef; 2], ArrayRef)> {
    let lists = Lists::arg(a, 0)?;
    let shape = Shape::like(a, &lists)?;
    let values = shape.pick(&lists.values)?;
    let parameters = match a.column(0)?.array.data_type() {
        DataType::Map(..) => [lists::child(&values, 0)?, lists::child(&values, 1)?],
        _ => [values, shape.indexes()],
    };
    let results = lambda.run(a, &shape.rows(), &parameters)?;
    Ok((shape, parameters, results))
}

/// The positions in `shape` whose verdict is true.
fn passing(a: &Args, shape: &Shape, verdicts: &ArrayRef) -> Result<Shape> {
    let (lists, verdicts, ranges) =
        (Lists::arg(a, 0)?, verdicts.as_boolean(), shape.ranges().collect::<Vec<_>>());
    Shape::build(&a.with_nulls(), &mut |row, out| {
        out.extend(ranges[row].clone().filter(|at| verdicts.is_valid(*at) && verdicts.value(*at)));
        Ok(lists.get(row).is_some())
    })
}

fn transform(mut binder: Binder) -> Result<Typed> {
    binder.takes(1, 1)?;
    let result = binder.plan(1, 1, &[binder.call.element(0)?, INT])?;
    let lambda = binder.close(1)?;
    binder.kernel(types::array(&result), move |a| {
        let (shape, _, results) = run_on_all(a, &lambda)?;
        shape.list(results)
    })
}

fn filter(mut binder: Binder) -> Result<Typed> {
    binder.takes(1, 1)?;
    let element = binder.call.element(0)?;
    let lambda = predicate(&mut binder, 1, &[element.clone(), INT])?;
    binder.kernel(types::array(&element), move |a| {
        let (shape, [elements, _], verdicts) = run_on_all(a, &lambda)?;
        passing(a, &shape, &verdicts)?.gather(&elements)
    })
}

fn map_filter(mut binder: Binder) -> Result<Typed> {
    binder.takes(1, 1)?;
    let (key, value) = binder.call.key_value(0)?;
    let ty = types::map(&key, &value);
    let lambda = predicate(&mut binder, 2, &[key, value])?;
    binder.kernel(ty, move |a| {
        let (shape, [keys, values], verdicts) = run_on_all(a, &lambda)?;
        let kept = passing(a, &shape, &verdicts)?;
        kept.map(kept.pick(&keys)?, kept.pick(&values)?)
    })
}

fn transform_entries(mut binder: Binder) -> Result<Typed> {
    binder.takes(1, 1)?;
    let (key, value) = binder.call.key_value(0)?;
    let result = binder.plan(1, 2, &[key.clone(), value.clone()])?;
    let (lambda, on_keys) = (binder.close(1)?, binder.call.name == "transform_keys");
    let ty = if on_keys { maps::map_type(&result, &value)? } else { types::map(&key, &result) };
    binder.kernel(ty, move |a| {
        let (shape, [keys, values], results) = run_on_all(a, &lambda)?;
        if on_keys { maps::checked(&shape, &results, values) } else { shape.map(keys, results) }
    })
}

/// `exists` and `forall`: `decisive` if any element gives it, else NULL if any gives NULL.
fn quantify(mut binder: Binder, decisive: bool) -> Result<Typed> {
    binder.takes(1, 1)?;
    let element = binder.call.element(0)?;
    let lambda = predicate(&mut binder, 1, &[element])?;
    binder.kernel(BOOLEAN, move |a| {
        let arrays = Lists::arg(a, 0)?;
        let start: Vec<_> = (0..a.rows).map(|row| arrays.get(row).map(|_| !decisive)).collect();
        let ask = |answers: &mut [Option<bool>], rows: &[usize], positions: &[usize]| -> Result<()> {
            let verdicts = lambda.run(a, rows, &[pick(&arrays.values, positions)?])?;
            for (&row, verdict) in rows.iter().zip(verdicts.as_boolean()) {
                if answers[row] != Some(decisive) && verdict != Some(!decisive) {
                    answers[row] = verdict;
                }
            }
            Ok(())
        };
        let (shape, mut answers) = (Shape::like(a, &arrays)?, start);
        if ask(&mut answers, &shape.rows(), &shape.positions).is_err() {
            // Spark stops at the first decisive element, so only an error before that one counts.
            let mut rows: Vec<_> = (0..a.rows).collect();
            for index in 0.. {
                rows.retain(|&row| answers[row] != Some(decisive) && index < arrays.at(row).len());
                if rows.is_empty() {
                    break;
                }
                ask(
                    &mut answers,
                    &rows,
                    &rows.iter().map(|row| arrays.at(*row).start + index).collect::<Vec<_>>(),
                )?;
            }
        }
        Ok(Arc::new(BooleanArray::from(answers)))
    })
}

fn aggregate(mut binder: Binder) -> Result<Typed> {
    binder.takes(2, 2)?;
    let (element, state) = (binder.call.element(0)?, types::nested(binder.call.ty(1)));
    let merged = binder.plan(2, 2, &[state.clone(), element])?;
    if !same_but_for_names(&merged, &state) {
        let wanted = format!("a lambda that gives {}, the type of the start value", types::sql_name(&state));
        return Err(binder.call.wrong_type(2, &wanted));
    }
    binder.call.cast(2, &state)?;
    let merge = binder.close(2)?;
    let (ty, finish) = match binder.call.args.len() {
        4 => (binder.plan(3, 1, &[state])?, Some(binder.close(3)?)),
        _ => (state, None),
    };
    binder.kernel(ty, move |a| {
        let arrays = Lists::arg(a, 0)?;
        // With the longest arrays first, the rows that are still going are always a prefix.
        let mut rows: Vec<_> = (0..a.rows).filter(|row| arrays.get(*row).is_some()).collect();
        rows.sort_by_key(|row| std::cmp::Reverse(arrays.at(*row).len()));
        let (mut states, mut done) = (lists::nested(pick(&a.array(1)?, &rows)?)?, Vec::new());
        for index in 0.. {
            let going = rows.partition_point(|row| arrays.at(*row).len() > index);
            if going < states.len() || going == 0 {
                done.push(states.slice(going, states.len() - going));
            }
            if going == 0 {
                break;
            }
            let positions: Vec<_> = rows[..going].iter().map(|row| arrays.at(*row).start + index).collect();
            states =
                merge.run(a, &rows[..going], &[states.slice(0, going), pick(&arrays.values, &positions)?])?;
        }
        let mut results = arrow::compute::concat(&done.iter().rev().map(AsRef::as_ref).collect::<Vec<_>>())?;
        if let Some(finish) = &finish {
            results = finish.run(a, &rows, &[results])?;
        }
        let mut positions = vec![NOWHERE; a.rows];
        rows.iter().enumerate().for_each(|(position, row)| positions[*row] = position);
        pick(&results, &positions)
    })
}

fn same_but_for_names(left: &DataType, right: &DataType) -> bool {
    left.equals_datatype(right) && types::is_variant(left) == types::is_variant(right)
}

fn zip_with(mut binder: Binder) -> Result<Typed> {
    binder.takes(2, 1)?;
    let result = binder.plan(2, 2, &[binder.call.element(0)?, binder.call.element(1)?])?;
    let lambda = binder.close(2)?;
    binder.kernel(types::array(&result), move |a| {
        let (shape, columns) = side_by_side(a, &[Lists::arg(a, 0)?, Lists::arg(a, 1)?])?;
        shape.list(lambda.run(a, &shape.rows(), &columns)?)
    })
}

fn map_zip_with(mut binder: Binder) -> Result<Typed> {
    binder.takes(2, 1)?;
    let call = &mut binder.call;
    let ((left_key, left), (right_key, right)) = (call.key_value(0)?, call.key_value(1)?);
    let key = call.meet(&left_key, &right_key, Widening::Decimals)?;
    call.cast(0, &types::map(&key, &left))?;
    call.cast(1, &types::map(&key, &right))?;
    let result = binder.plan(2, 3, &[key.clone(), left, right])?;
    let lambda = binder.close(2)?;
    binder.kernel(types::map(&key, &result), move |a| {
        let (left, right) = (Lists::arg(a, 0)?, Lists::arg(a, 1)?);
        let ((left_keys, left_values), (right_keys, right_values)) = (left.pairs()?, right.pairs()?);
        let keys = arrow::compute::concat(&[&left_keys, &right_keys])?;
        let (bytes, mut slots) = (order::keys(&keys)?, HashMap::new());
        let mut sides = [Vec::new(), Vec::new()];
        let shape = Shape::build(&a.with_nulls(), &mut |row, out| {
            let Some((left, right)) = left.get(row).zip(right.get(row)) else { return Ok(false) };
            slots.clear();
            for (side, base, entries) in [(0, 0, left), (1, left_keys.len(), right)] {
                for at in entries {
                    let slot = *slots.entry(bytes.row(base + at)).or_insert(out.len());
                    if slot == out.len() {
                        out.push(base + at);
                        sides.iter_mut().for_each(|side| side.push(NOWHERE));
                    }
                    sides[side][slot] = at.min(sides[side][slot]);
                }
            }
            Ok(true)
        })?;
        let keys = shape.pick(&keys)?;
        let parameters = [Arc::clone(&keys), pick(&left_values, &sides[0])?, pick(&right_values, &sides[1])?];
        shape.map(keys, lambda.run(a, &shape.rows(), &parameters)?)
    })
}

fn array_sort(mut binder: Binder) -> Result<Typed> {
    binder.call.arity(1, 2)?;
    let element = binder.call.element(0)?;
    if binder.call.args.len() == 1 {
        return compare::sorted(binder.call, true, false);
    }
    binder.takes(1, 1)?;
    if binder.plan(1, 2, &[element.clone(), element.clone()])? != INT {
        return Err(binder.call.wrong_type(1, "a lambda that gives INT"));
    }
    let lambda = binder.close(1)?;
    binder.kernel(types::array(&element), move |a| {
        let arrays = Lists::arg(a, 0)?;
        let mut shape = Shape::like(a, &arrays)?;
        let longest = shape.ranges().map(|range| range.len()).max().unwrap_or(0);
        for width in (0..).map(|level| 1 << level).take_while(|width| *width < longest) {
            shape.positions = merge_runs(a, &lambda, &arrays.values, &shape, width)?;
        }
        shape.gather(&arrays.values)
    })
}

/// One level of a stable merge sort. Every element of a right-hand run finds its place in the run to its left
/// by binary search, and all the searches take each step in one run of the comparator.
fn merge_runs(
    a: &Args,
    compare: &Lambda,
    values: &ArrayRef,
    shape: &Shape,
    width: usize,
) -> Result<Vec<usize>> {
    let (order, rows) = (&shape.positions, shape.rows());
    let pairs = shape.ranges().flat_map(|row| {
        row.clone()
            .step_by(2 * width)
            .map(move |at| [at, at + width, at + 2 * width].map(|at| at.min(row.end)))
    });
    let pairs: Vec<_> = pairs.collect();
    let mut places = vec![0..0; order.len()];
    pairs.iter().for_each(|&[start, middle, end]| places[middle..end].fill(start..middle));
    loop {
        let open: Vec<_> = (0..places.len()).filter(|at| !places[*at].is_empty()).collect();
        if open.is_empty() {
            break;
        }
        let probes: Vec<_> = open.iter().map(|at| places[*at].start.midpoint(places[*at].end)).collect();
        let through = |table: &[usize], all: &[usize]| all.iter().map(|at| table[*at]).collect::<Vec<_>>();
        let parameters = [pick(values, &through(order, &open))?, pick(values, &through(order, &probes))?];
        let signs = compare.run(a, &through(&rows, &open), &parameters)?;
        for ((&at, probe), sign) in open.iter().zip(probes).zip(signs.as_primitive::<Int32Type>()) {
            let message = "The comparator of `array_sort` gave NULL. It must give an integer for every pair.";
            match sign.ok_or_else(|| error::runtime("COMPARATOR_RETURNS_NULL", message))? {
                ..0 => places[at].end = probe,
                _ => places[at].start = probe + 1,
            }
        }
    }
    let mut merged = Vec::with_capacity(order.len());
    for [mut left, middle, end] in pairs {
        for at in middle..end {
            let place = places[at].start.max(left);
            merged.extend(&order[left..place]);
            merged.push(order[at]);
            left = place;
        }
        merged.extend(&order[left..middle]);
    }
    Ok(merged)
}
