//! Aggregates whose answer is one of their values: the least, the greatest, the first or the last.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BinaryArray, ListArray, UInt32Array, new_empty_array};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::take;
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::functions_aggregate::{first_last, min_max};
use datafusion::functions_window::nth_value;

use super::fold::{Fold, Recipe, Rows};
use super::gather::{self, Keep};
use super::{Modifiers, compact, unwanted};
use crate::functions::Call;
use crate::kernel::Kernel;
use crate::types::{self, BIGINT};
use crate::{Result, Typed, error, ops, order};

/// `min` and `max`.
pub(super) fn extreme(mut call: Call, modifiers: Modifiers) -> Result<Typed> {
    call.arity(1, 1)?;
    modifiers.refuse_rest(call.name)?;
    ops::require_order(call.ty(0), call.name)?;
    let modifiers = Modifiers { distinct: false, ..modifiers };
    let function = if call.name == "max" { min_max::max_udaf() } else { min_max::min_udaf() };
    let value = call.args.remove(0);
    let (ty, fields) = (value.ty.clone(), value.fields);
    if ty.is_nested() || ty.is_null() || ty == types::UUID {
        return Ok(by_key(call.name == "max", value.clone(), value, &modifiers));
    }
    if !types::is_float(&ty) {
        return Ok(modifiers.apply(function, vec![value], ty).with_fields(fields));
    }
    // DataFusion's floats mislay NaN and the infinities. With its other bits flipped when it is negative, a
    // float sorts as an integer does.
    let flip = |bits: i64| if bits < 0 { bits ^ i64::MAX } else { bits };
    let rank = Kernel::new("float_rank", BIGINT, move |a| {
        let rank = |value: &f64| flip(if value.is_nan() { f64::NAN } else { *value }.to_bits() as i64);
        a.finish::<arrow::datatypes::Int64Type>(a.floating(0)?.values.iter().map(rank).collect())
    });
    let float = Kernel::new("ranked_float", ty, move |a| {
        let ranks = a.long(0)?;
        a.floats(&mut |row| Ok(Some(f64::from_bits(flip(ranks.at(row)) as u64))))
    });
    Ok(float.call(vec![modifiers.apply(function, vec![rank.call(vec![value])], BIGINT)]))
}

/// `min_by` and `max_by`, which give an array of the best values if they are told how many.
pub(super) fn extreme_by(mut call: Call, modifiers: Modifiers) -> Result<Typed> {
    call.arity(2, 3)?;
    modifiers.refuse_rest(call.name)?;
    ops::require_order(call.ty(1), call.name)?;
    let greatest = call.name == "max_by";
    let (value, key) = (compact(call.args[0].clone(), call.env)?, compact(call.args[1].clone(), call.env)?);
    if call.args.len() == 2 {
        return Ok(by_key(greatest, value, key, &modifiers));
    }
    call.coerce(2, &types::INT)?;
    let count = call.constant_int(2)?.filter(|count| (1..=100_000).contains(count)).ok_or_else(|| {
        error::analysis(
            "DATATYPE_MISMATCH.VALUE_OUT_OF_RANGE",
            format!("The count of `{}` must be between 1 and 100000.", call.name),
        )
    })?;
    let (item, args) = (types::item_field(&value.ty), vec![key, value]);
    let (name, keep) = (format!("{}[{count}]", call.name), Keep { nulls: false, distinct: false });
    let recipe = gather::recipe(&name, &args, keep, DataType::List(Arc::clone(&item)), move |all| {
        let compare = order::comparator(&all.columns[0], &all.columns[0])?;
        let best = all.groups().flat_map(|rows| {
            let mut rows: Vec<usize> = rows.collect();
            rows.sort_by(|a, b| if greatest { compare(*b, *a) } else { compare(*a, *b) });
            rows.into_iter().take(count as usize).map(|row| row as u32)
        });
        let values = take(&all.columns[1], &UInt32Array::from_iter_values(best.collect::<Vec<_>>()), None)?;
        let offsets = OffsetBuffer::from_lengths(all.groups().map(|rows| rows.len().min(count as usize)));
        let nulls: NullBuffer = all.groups().map(|rows| !rows.is_empty()).collect();
        Ok(Arc::new(ListArray::try_new(Arc::clone(&item), offsets, values, Some(nulls))?))
    });
    Ok(modifiers.fold(recipe, args))
}

fn by_key(greatest: bool, value: Typed, key: Typed, modifiers: &Modifiers) -> Typed {
    let (ty, fields) = (value.ty.clone(), value.fields);
    let recipe = Recipe::new(if greatest { "max_by" } else { "min_by" }, ty.clone(), move || {
        Box::new(Best { greatest, ty: ty.clone(), groups: vec![], bytes: 0 })
    });
    modifiers.fold(recipe, vec![value, key]).with_fields(fields)
}

/// `first`, `last` and their aliases.
pub(super) fn end(mut call: Call, mut modifiers: Modifiers) -> Result<Typed> {
    call.arity(1, 2)?;
    if !modifiers.within_group.is_empty() {
        return Err(unwanted(call.name, "WITHIN GROUP"));
    }
    if call.args.len() == 2 && call.constant_bool(1)? == Some(true) {
        modifiers.ignore_nulls = Some(true);
    }
    let (last, value) = (call.name.starts_with("last"), call.args.swap_remove(0));
    let (ty, fields, args) = (value.ty.clone(), value.fields, vec![value]);
    let result = match &modifiers.over {
        _ if modifiers.distinct || modifiers.over.is_some() && modifiers.filter.is_some() => {
            let keep = Keep { nulls: modifiers.ignore_nulls != Some(true), distinct: false };
            let recipe = gather::recipe(call.name, &args, keep, ty, move |all| {
                let ends = all
                    .groups()
                    .map(|mut rows| if last { rows.next_back() } else { rows.next() }.map(|row| row as u32));
                Ok(take(&all.columns[0], &ends.collect::<UInt32Array>(), None)?)
            });
            modifiers.fold(recipe, args)
        }
        Some(over) => {
            let function = if last { nth_value::last_value_udwf() } else { nth_value::first_value_udwf() };
            Typed::new(modifiers.pick(function, args, over), ty)
        }
        None => modifiers.apply(
            if last { first_last::last_value_udaf() } else { first_last::first_value_udaf() },
            args,
            ty,
        ),
    };
    Ok(result.with_fields(fields))
}

/// For each group, the best key so far and the value that came with it. Of equal keys the later wins.
struct Best {
    greatest: bool,
    ty: DataType,
    groups: Vec<Option<(Box<[u8]>, ScalarValue)>>,
    bytes: usize,
}

fn weight(entry: Option<&(Box<[u8]>, ScalarValue)>) -> usize {
    entry.map_or(0, |(key, value)| key.len() + value.size())
}

impl Best {
    fn offer<'a>(&mut self, values: &ArrayRef, key: &dyn Fn(usize) -> &'a [u8], rows: &Rows) -> Result<()> {
        // Only a batch's winners are copied out of it.
        let mut winners: HashMap<usize, usize> = HashMap::new();
        let beats = |new: &[u8], old: &[u8]| if self.greatest { new >= old } else { new <= old };
        rows.each(|row, group| {
            if self.groups[group].as_ref().is_none_or(|(old, _)| beats(key(row), old)) {
                let winner = winners.entry(group).or_insert(row);
                if beats(key(row), key(*winner)) {
                    *winner = row;
                }
            }
        });
        for (group, row) in winners {
            let entry = (key(row).into(), ScalarValue::try_from_array(values, row)?.compacted());
            self.bytes += weight(Some(&entry));
            self.bytes -= weight(self.groups[group].replace(entry).as_ref());
        }
        Ok(())
    }
}

impl Fold for Best {
    fn grow(&mut self, groups: usize) {
        self.groups.resize(groups, None);
    }

    fn update(&mut self, values: &[ArrayRef], rows: Rows) -> Result<()> {
        let keys = order::keys(&values[1])?;
        self.offer(&values[0], &|row| keys.row(row).data(), &rows.not_null(&values[1]))
    }

    fn merge(&mut self, states: &[ArrayRef], rows: Rows) -> Result<()> {
        self.offer(&states[0], &|row| states[1].as_binary::<i32>().value(row), &rows.not_null(&states[1]))
    }

    fn state(&self, groups: usize) -> Result<Vec<ArrayRef>> {
        let keys: BinaryArray =
            self.groups[..groups].iter().map(|best| best.as_ref().map(|(key, _)| key)).collect();
        Ok(vec![self.result(groups)?, Arc::new(keys)])
    }

    fn result(&self, groups: usize) -> Result<ArrayRef> {
        if groups == 0 {
            return Ok(new_empty_array(&self.ty));
        }
        let null = ScalarValue::try_new_null(&self.ty)?;
        ScalarValue::iter_to_array(
            self.groups[..groups].iter().map(|best| best.as_ref().map_or(&null, |(_, value)| value).clone()),
        )
    }

    fn forget(&mut self, groups: usize) -> Result<()> {
        self.bytes -= self.groups.drain(..groups).map(|best| weight(best.as_ref())).sum::<usize>();
        Ok(())
    }

    fn size(&self) -> usize {
        self.bytes + self.groups.capacity() * size_of::<Option<(Box<[u8]>, ScalarValue)>>()
    }
}
