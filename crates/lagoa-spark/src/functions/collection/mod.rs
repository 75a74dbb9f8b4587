//! Arrays, maps and structs: building them, reaching into them, and turning them into rows.
//!
//! Almost every function here only chooses elements. It works out their positions from the offsets, and one
//! `take` then moves the values, so no code depends on the element type.

mod access;
pub(super) mod arrays;
pub(super) mod compare;
mod generators;
mod higher_order;
mod lambda;
pub(super) mod lists;
pub(super) mod maps;
mod sequence;
mod shuffle;
pub(super) mod structs;
mod time_windows;

pub(crate) use access::computed_field;
pub use access::{field, subscript};
pub use arrays::{concat_arrays, reverse_array, zip_arrays};
pub use generators::{Generator, generator};
pub use higher_order::higher_order;
pub(crate) use lambda::comes_from_outside;
pub use lambda::{Argument, PlanBody};
pub use structs::{make_struct, mask_fields};
pub use time_windows::time_windows;

use arrow::datatypes::DataType;

use super::{Call, Kind, Table};
use crate::types::{self, VOID};
use crate::{Result, coerce, error};

pub(super) const ACCESS: Table = access::FUNCTIONS;
pub(super) const TIME_WINDOWS: Table =
    &[("window", time_windows::misplaced), ("window_time", time_windows::window_time)];

/// The functions that are not planned as scalars.
pub(super) fn entries() -> impl Iterator<Item = (&'static str, Kind)> {
    let lambdas = higher_order::FUNCTIONS.iter().map(|(name, _)| (*name, Kind::HigherOrder));
    lambdas.chain(generators::FUNCTIONS.iter().map(|(name, _)| (*name, Kind::Generator)))
}

/// How far two types may widen to meet. Neither rule turns a string into another type.
#[derive(Clone, Copy, PartialEq)]
enum Widening {
    /// No decimal changes its precision or scale.
    Tight,
    Decimals,
}

impl Widening {
    fn allows(self, left: &DataType, right: &DataType) -> bool {
        let holds = |decimal: &DataType, other: &DataType| {
            let whole = |ty| types::digits_of(ty).map(|(precision, scale)| precision as i8 - scale);
            !types::is_decimal(decimal) || (types::is_integral(other) && whole(decimal) >= whole(other))
        };
        match (left, right) {
            _ if left == right || left.is_null() || right.is_null() => true,
            (DataType::List(l), DataType::List(r)) | (DataType::Map(l, _), DataType::Map(r, _)) => {
                self.allows(l.data_type(), r.data_type())
            }
            (DataType::Struct(l), DataType::Struct(r)) => l.iter().zip(r).all(|(l, r)| {
                l.name().to_lowercase() == r.name().to_lowercase()
                    && self.allows(l.data_type(), r.data_type())
            }),
            _ if types::is_string(left) != types::is_string(right) => false,
            _ => self == Self::Decimals || (holds(left, right) && holds(right, left)),
        }
    }
}

impl Call<'_> {
    /// The element type of an argument that must be an array.
    pub(super) fn element(&self, arg: usize) -> Result<DataType> {
        types::element_of(self.ty(arg)).cloned().ok_or_else(|| self.wrong_type(arg, "an ARRAY"))
    }

    /// Like [`Call::element`], taking an untyped NULL for an array.
    fn element_or_void(&mut self, arg: usize) -> Result<DataType> {
        if self.ty(arg).is_null() {
            self.cast(arg, &types::array(&VOID))?;
        }
        self.element(arg)
    }

    /// The key and value types of an argument that must be a map.
    fn key_value(&self, arg: usize) -> Result<(DataType, DataType)> {
        let (key, value) = types::key_value_of(self.ty(arg)).ok_or_else(|| self.wrong_type(arg, "a MAP"))?;
        Ok((key.clone(), value.clone()))
    }

    /// Checks an argument that Spark does not cast implicitly: it must have the type, or be an untyped NULL.
    pub(super) fn expect(&mut self, arg: usize, ty: &DataType) -> Result<()> {
        match self.ty(arg) {
            DataType::Null => self.cast(arg, ty),
            given if types::nested(given) == *ty => Ok(()),
            _ => Err(self.wrong_type(arg, &types::sql_name(ty))),
        }
    }

    /// Checks a position that counts from 1, and widens it to INT.
    fn position(&mut self, arg: usize) -> Result<()> {
        match self.ty(arg) {
            DataType::Int8 | DataType::Int16 | DataType::Int32 => self.cast(arg, &types::INT),
            _ => Err(self.wrong_type(arg, "INT")),
        }
    }

    /// The type in which elements of two types meet.
    fn meet(&self, left: &DataType, right: &DataType, widening: Widening) -> Result<DataType> {
        let common = coerce::common_type(left, right).filter(|_| widening.allows(left, right));
        common.map(|ty| types::nested(&ty)).ok_or_else(|| {
            let (name, left, right) = (self.name, types::sql_name(left), types::sql_name(right));
            let message = format!("`{name}` cannot mix {left} and {right}. Cast one to the other's type.");
            error::analysis("DATATYPE_MISMATCH.DATA_DIFF_TYPES", message)
        })
    }

    /// Brings an array in the first argument and a value in `arg` to one element type.
    fn meet_value(&mut self, arg: usize, widening: Widening) -> Result<DataType> {
        let element = self.meet(&self.element(0)?, self.ty(arg), widening)?;
        self.cast(0, &types::array(&element))?;
        self.cast(arg, &element)?;
        Ok(element)
    }

    fn orderable(&self, ty: &DataType) -> Result<()> {
        if types::is_orderable(ty) {
            return Ok(());
        }
        let message = format!("`{}` cannot compare values of type {}.", self.name, types::sql_name(ty));
        Err(error::analysis("DATATYPE_MISMATCH.INVALID_ORDERING_TYPE", message))
    }
}
