//! One primitive value, for bounds, partition values and filters.
//!
//! A value does not know its type: the field that it belongs to does. Values
//! order as Spark orders them, so NaN is the greatest and -0.0 equals 0.0.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::*;
use arrow::datatypes::*;
use serde::{Deserialize, Serialize};

use crate::{Error, Result, Type};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Value {
    Boolean(bool),
    /// Any integer; days for a date; micro- or nanoseconds for a time or a timestamp.
    Int(i64),
    Float(f64),
    /// Unscaled.
    Decimal(i128),
    Text(String),
    /// Binary, fixed or UUID.
    Bytes(Vec<u8>),
}

impl Value {
    /// The value at `row`. `None` for NULL, and for a type that is not primitive.
    pub fn at(array: &dyn Array, row: usize) -> Option<Self> {
        fn int<T: ArrowPrimitiveType<Native: Into<i64>>>(array: &dyn Array, row: usize) -> Value {
            Value::Int(array.as_primitive::<T>().value(row).into())
        }
        if array.is_null(row) {
            return None;
        }
        Some(match array.data_type() {
            DataType::Boolean => Self::Boolean(array.as_boolean().value(row)),
            DataType::Int8 => int::<Int8Type>(array, row),
            DataType::Int16 => int::<Int16Type>(array, row),
            DataType::Int32 => int::<Int32Type>(array, row),
            DataType::Int64 => int::<Int64Type>(array, row),
            DataType::Date32 => int::<Date32Type>(array, row),
            DataType::Time64(TimeUnit::Microsecond) => int::<Time64MicrosecondType>(array, row),
            DataType::Timestamp(TimeUnit::Microsecond, _) => int::<TimestampMicrosecondType>(array, row),
            DataType::Timestamp(TimeUnit::Nanosecond, _) => int::<TimestampNanosecondType>(array, row),
            DataType::Float32 => Self::Float(array.as_primitive::<Float32Type>().value(row).into()),
            DataType::Float64 => Self::Float(array.as_primitive::<Float64Type>().value(row)),
            DataType::Decimal128(..) => Self::Decimal(array.as_primitive::<Decimal128Type>().value(row)),
            DataType::Utf8 => Self::Text(array.as_string::<i32>().value(row).into()),
            DataType::Utf8View => Self::Text(array.as_string_view().value(row).into()),
            DataType::LargeUtf8 => Self::Text(array.as_string::<i64>().value(row).into()),
            DataType::Binary => Self::Bytes(array.as_binary::<i32>().value(row).into()),
            DataType::BinaryView => Self::Bytes(array.as_binary_view().value(row).into()),
            DataType::FixedSizeBinary(_) => Self::Bytes(array.as_fixed_size_binary().value(row).into()),
            _ => return None,
        })
    }

    /// An array in the layout of `ty.to_arrow()`. A value that does not fit the type is an error.
    pub fn to_array(ty: &Type, values: &[Option<Self>]) -> Result<ArrayRef> {
        fn each<'a, T>(
            ty: &Type,
            values: &'a [Option<Value>],
            read: impl Fn(&'a Value) -> Option<T>,
        ) -> Result<Vec<Option<T>>> {
            let fit = |value: &'a Value| {
                read(value)
                    .ok_or_else(|| Error::invalid(format!("{value:?} is not a value of the type {ty}")))
            };
            values.iter().map(|value| value.as_ref().map(fit).transpose()).collect()
        }
        fn ints<T: ArrowPrimitiveType<Native: TryFrom<i64>>>(
            ty: &Type,
            values: &[Option<Value>],
        ) -> Result<ArrayRef> {
            let array: PrimitiveArray<T> =
                each(ty, values, |v| T::Native::try_from(v.as_int()?).ok())?.into_iter().collect();
            Ok(Arc::new(array.with_data_type(ty.to_arrow())))
        }
        let float = |value: &Self| if let Self::Float(float) = value { Some(*float) } else { None };
        Ok(match ty {
            Type::Byte => ints::<Int8Type>(ty, values)?,
            Type::Short => ints::<Int16Type>(ty, values)?,
            Type::Int => ints::<Int32Type>(ty, values)?,
            Type::Long => ints::<Int64Type>(ty, values)?,
            Type::Date => ints::<Date32Type>(ty, values)?,
            Type::Time => ints::<Time64MicrosecondType>(ty, values)?,
            Type::Timestamp | Type::TimestampNtz => ints::<TimestampMicrosecondType>(ty, values)?,
            Type::TimestampNanos | Type::TimestampNtzNanos => ints::<TimestampNanosecondType>(ty, values)?,
            Type::Float => Arc::new(Float32Array::from(each(ty, values, |v| Some(float(v)? as f32))?)),
            Type::Double => Arc::new(Float64Array::from(each(ty, values, float)?)),
            Type::Boolean => {
                let read = |v: &Self| if let Self::Boolean(flag) = v { Some(*flag) } else { None };
                Arc::new(BooleanArray::from(each(ty, values, read)?))
            }
            Type::Decimal { .. } if ty.is_primitive() => {
                let read = |v: &Self| if let Self::Decimal(unscaled) = v { Some(*unscaled) } else { None };
                Arc::new(Decimal128Array::from(each(ty, values, read)?).with_data_type(ty.to_arrow()))
            }
            Type::String => Arc::new(StringArray::from(each(ty, values, Self::as_text)?)),
            Type::Binary | Type::Fixed(_) => Arc::new(BinaryArray::from(each(ty, values, Self::as_bytes)?)),
            Type::Uuid => {
                let uuids = each(ty, values, |v| v.as_bytes().filter(|bytes| bytes.len() == 16))?;
                Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(uuids.into_iter(), 16)?)
            }
            _ => new_null_array(&ty.to_arrow(), each(ty, values, |_| None::<()>)?.len()),
        })
    }

    pub fn as_int(&self) -> Option<i64> {
        if let Self::Int(int) = self { Some(*int) } else { None }
    }

    pub fn as_text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    /// The bytes of a text or a binary value.
    pub fn as_bytes(&self) -> Option<&[u8]> {
        match self {
            Self::Text(text) => Some(text.as_bytes()),
            Self::Bytes(bytes) => Some(bytes),
            _ => None,
        }
    }

    /// An unscaled decimal in two's complement, big-endian, in as few bytes as hold it.
    pub fn shortest_big_endian(unscaled: i128) -> Vec<u8> {
        let sign_bits = if unscaled < 0 { unscaled.leading_ones() } else { unscaled.leading_zeros() };
        unscaled.to_be_bytes()[(sign_bits as usize - 1) / 8..].to_vec()
    }

    pub fn is_nan(&self) -> bool {
        matches!(self, Self::Float(float) if float.is_nan())
    }

    /// A lower bound of this value with at most `length` characters or bytes.
    pub fn shortened_down(&self, length: usize) -> Self {
        match self {
            Self::Text(text) => Self::Text(text.chars().take(length).collect()),
            Self::Bytes(bytes) => Self::Bytes(bytes.iter().take(length).copied().collect()),
            other => other.clone(),
        }
    }

    /// An upper bound of this value with at most `length` characters or bytes, if there is one.
    pub fn shortened_up(&self, length: usize) -> Option<Self> {
        let prefix = self.shortened_down(length);
        if prefix == *self { Some(prefix) } else { prefix.above_all_extensions() }
    }

    /// A value greater than every one that starts with this text or these bytes, if there is one.
    pub fn above_all_extensions(&self) -> Option<Self> {
        match self.clone() {
            Self::Text(mut text) => loop {
                if let Some(next) = (text.pop()?..=char::MAX).nth(1) {
                    text.push(next);
                    return Some(Self::Text(text));
                }
            },
            Self::Bytes(mut bytes) => loop {
                if let Some(next) = bytes.pop()?.checked_add(1) {
                    bytes.push(next);
                    return Some(Self::Bytes(bytes));
                }
            },
            _ => None,
        }
    }

    /// Whether both are of one kind, so that their order means something.
    pub fn is_comparable_with(&self, other: &Self) -> bool {
        self.rank() == other.rank()
    }

    fn rank(&self) -> u8 {
        match self {
            Self::Boolean(_) => 0,
            Self::Int(_) => 1,
            Self::Float(_) => 2,
            Self::Decimal(_) => 3,
            Self::Text(_) => 4,
            Self::Bytes(_) => 5,
        }
    }
}

/// One NaN and one zero, so that the total order is Spark's.
fn canonical(float: f64) -> f64 {
    if float.is_nan() { f64::NAN } else { float + 0.0 }
}

impl Ord for Value {
    fn cmp(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Boolean(a), Self::Boolean(b)) => a.cmp(b),
            (Self::Int(a), Self::Int(b)) => a.cmp(b),
            (Self::Float(a), Self::Float(b)) => canonical(*a).total_cmp(&canonical(*b)),
            (Self::Decimal(a), Self::Decimal(b)) => a.cmp(b),
            (Self::Text(a), Self::Text(b)) => a.cmp(b),
            (Self::Bytes(a), Self::Bytes(b)) => a.cmp(b),
            _ => self.rank().cmp(&other.rank()),
        }
    }
}

impl PartialOrd for Value {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Value {}

impl Hash for Value {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self {
            Self::Boolean(flag) => flag.hash(state),
            Self::Int(int) => int.hash(state),
            Self::Float(float) => canonical(*float).to_bits().hash(state),
            Self::Decimal(unscaled) => unscaled.hash(state),
            Self::Text(text) => text.hash(state),
            Self::Bytes(bytes) => bytes.hash(state),
        }
    }
}
