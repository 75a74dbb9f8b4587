//! Building structs.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef};

use super::lists;
use crate::functions::{Call, Table};
use crate::kernel::Kernel;
use crate::origin::{Entry, Trace};
use crate::{Env, Result, Typed, error, types};

pub(in crate::functions) const FUNCTIONS: Table =
    &[("named_struct", named_struct), ("struct", unnamed_struct)];

/// A struct of the given fields.
pub fn make_struct(fields: Vec<(String, Typed)>, _env: &Env) -> Result<Typed> {
    let (names, values): (Vec<_>, Vec<_>) = fields.into_iter().unzip();
    let _trace = Trace::of(|| Entry::Struct(names.clone()), &values, None);
    let ty = types::structure(names.iter().cloned().zip(values.iter().map(|value| value.ty.clone())));
    let kernel = Kernel::new("struct", ty, |a| lists::structure(&a.returns, a.arrays()?, None, a.rows));
    Ok(kernel.key(&names).call(values))
}

fn unnamed_struct(call: Call) -> Result<Typed> {
    make_struct((1..).map(|n| format!("col{n}")).zip(call.args).collect(), call.env)
}

fn named_struct(call: Call) -> Result<Typed> {
    call.in_pairs("a name and a value")?;
    let mut fields = Vec::new();
    for (pair, value) in call.args.iter().skip(1).step_by(2).enumerate() {
        let name = call.constant_str(2 * pair)?.ok_or_else(|| {
            error::analysis("DATATYPE_MISMATCH.UNEXPECTED_NULL", "A field of `named_struct` is named NULL.")
        })?;
        fields.push((name, value.clone()));
    }
    make_struct(fields, call.env)
}

impl Call<'_> {
    pub(super) fn in_pairs(&self, pair: &str) -> Result<()> {
        if self.args.len().is_multiple_of(2) {
            return Ok(());
        }
        let message = format!("`{}` takes pairs of {pair}, but was given {}.", self.name, self.args.len());
        Err(error::analysis("WRONG_NUM_ARGS", message))
    }
}

/// Makes the fields of a struct NULL wherever the struct is, which DataFusion's `get_field` takes for granted.
/// A value of any other type is unchanged.
pub fn mask_fields(value: Typed) -> Typed {
    if types::fields_of(&value.ty).is_none() {
        return value;
    }
    let _trace = Trace::of(|| Entry::MaskFields, [&value], None);
    Kernel::new("mask_fields", value.ty.clone(), |a| masked(&a.array(0)?)).call(vec![value])
}

fn masked(array: &ArrayRef) -> Result<ArrayRef> {
    let Some(fields) = types::fields_of(array.data_type()) else { return Ok(Arc::clone(array)) };
    let columns =
        (0..fields.len()).map(|index| masked(&lists::child(array, index)?)).collect::<Result<_>>()?;
    lists::structure(array.data_type(), columns, array.nulls().cloned(), array.len())
}
