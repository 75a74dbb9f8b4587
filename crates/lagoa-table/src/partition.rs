//! Partition specs and their transforms, as the Iceberg specification defines them.
//!
//! Time and `truncate` floor, before 1970 and below zero too.

use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int32Array, new_null_array};
use chrono::{Datelike, NaiveDate};
use serde::{Deserialize, Serialize};

use crate::{Extent, FieldId, Result, Test, Type, Value, Verdict};

#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
pub struct PartitionSpec {
    pub id: i32,
    pub fields: Vec<PartitionField>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PartitionField {
    pub source: FieldId,
    pub transform: Transform,
    /// Empty in a spec that a statement asks for: the codec names it.
    pub name: String,
    /// The format's id for the partition field, or 0 where it has none yet.
    pub id: i32,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Transform {
    Identity,
    Year,
    Month,
    Day,
    Hour,
    Bucket(u32),
    Truncate(u32),
    Void,
    /// Readable, since it prunes nothing, but not writable.
    Unknown(String),
}

impl PartitionSpec {
    /// The position of the field that holds `source` unchanged.
    pub fn identity_of(&self, source: FieldId) -> Option<usize> {
        self.fields.iter().position(|field| field.source == source && field.transform == Transform::Identity)
    }
}

/// The function's name in `PARTITIONED BY`.
impl fmt::Display for Transform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Identity => "identity",
            Self::Year => "years",
            Self::Month => "months",
            Self::Day => "days",
            Self::Hour => "hours",
            Self::Bucket(_) => "bucket",
            Self::Truncate(_) => "truncate",
            Self::Void => "void",
            Self::Unknown(name) => name,
        })
    }
}

const DAYS_FROM_YEAR_1_TO_1970: i64 = 719_163;

/// How many of a date's or timestamp's units make a day.
fn units_per_day(ty: &Type) -> Option<i64> {
    match ty {
        Type::Date => Some(1),
        Type::Timestamp | Type::TimestampNtz => Some(86_400_000_000),
        Type::TimestampNanos | Type::TimestampNtzNanos => Some(86_400_000_000_000),
        _ => None,
    }
}

impl Transform {
    /// The type of the partition values, or `None` if the transform does not take `source`.
    pub fn result_type(&self, source: &Type) -> Option<Type> {
        let is_time = units_per_day(source).is_some();
        let is_integer = matches!(source, Type::Byte | Type::Short | Type::Int | Type::Long);
        match self {
            _ if !source.is_primitive() => None,
            Self::Identity | Self::Void => Some(source.clone()),
            Self::Year | Self::Month => is_time.then_some(Type::Int),
            Self::Day => is_time.then_some(Type::Date),
            Self::Hour => (is_time && *source != Type::Date).then_some(Type::Int),
            Self::Bucket(count) => {
                (*count > 0 && !source.is_floating() && *source != Type::Boolean).then_some(Type::Int)
            }
            Self::Truncate(width) => {
                let fits = is_integer || matches!(source, Type::Decimal { .. } | Type::String | Type::Binary);
                (*width > 0 && fits).then(|| source.clone())
            }
            Self::Unknown(_) => None,
        }
    }

    /// The partition value of each row of `column`, whose type is `source`.
    pub fn apply(&self, source: &Type, column: &ArrayRef) -> Result<ArrayRef> {
        let result = self.result_type(source).ok_or_else(|| {
            crate::Error::unsupported(format!(
                "the partition transform {self} cannot be applied to the type {source}"
            ))
        })?;
        let values = (0..column.len()).map(|row| {
            let Some(value) = Value::at(column, row) else { return Ok(None) };
            let out_of_range = || {
                crate::Error::invalid(format!("{value:?} is out of range for the partition transform {self}"))
            };
            self.apply_to(source, &value).map(Some).ok_or_else(out_of_range)
        });
        match self {
            Self::Identity => Ok(column.clone()),
            Self::Void => Ok(new_null_array(&result.to_arrow(), column.len())),
            Self::Bucket(_) => {
                let buckets =
                    values.map(|value| Ok(value?.and_then(|v| v.as_int()).map(|bucket| bucket as i32)));
                Ok(Arc::new(buckets.collect::<Result<Int32Array>>()?))
            }
            _ => Value::to_array(&result, &values.collect::<Result<Vec<_>>>()?),
        }
    }

    fn apply_to(&self, source: &Type, value: &Value) -> Option<Value> {
        let date = || {
            let day = value.as_int()?.div_euclid(units_per_day(source)?);
            NaiveDate::from_num_days_from_ce_opt(i32::try_from(day + DAYS_FROM_YEAR_1_TO_1970).ok()?)
        };
        Some(match self {
            Self::Identity => value.clone(),
            Self::Year => Value::Int((date()?.year() - 1970).into()),
            Self::Month => {
                Value::Int(date().map(|date| (date.year() - 1970) * 12 + date.month0() as i32)?.into())
            }
            Self::Day => Value::Int(value.as_int()?.div_euclid(units_per_day(source)?)),
            Self::Hour => Value::Int(value.as_int()?.checked_div_euclid(units_per_day(source)? / 24)?),
            Self::Bucket(count) => {
                Value::Int((hash(source, value)? & 0x7fff_ffff).checked_rem(*count)?.into())
            }
            Self::Truncate(width) => match value {
                // Java's arithmetic wraps just above the minimum, and we must store what it stores.
                Value::Int(int) => {
                    let floor = int.wrapping_sub(int.checked_rem_euclid((*width).into())?);
                    Value::Int(if *source == Type::Long { floor } else { (floor as i32).into() })
                }
                Value::Decimal(unscaled) => {
                    Value::Decimal(unscaled - unscaled.checked_rem_euclid((*width).into())?)
                }
                other => other.shortened_down(*width as usize),
            },
            Self::Void | Self::Unknown(_) => return None,
        })
    }

    /// Judges a test of the source field by the extent of the partition values.
    pub fn judge(&self, source: &Type, partition: &Extent, test: &Test) -> Verdict {
        match (self, test) {
            (Self::Identity, _) => partition.judge(test),
            (Self::Void | Self::Unknown(_), _) => Verdict::Some,
            (Self::Bucket(_), Test::In(values)) => {
                let may_hold = |value| {
                    self.apply_to(source, value)
                        .is_none_or(|bucket| partition.judge(&Test::In([bucket].into())) != Verdict::None)
                };
                if values.iter().any(may_hold) { Verdict::Some } else { Verdict::None }
            }
            _ => {
                let (lower, upper) = self.source_bounds(source, partition);
                Extent { lower, upper, ..*partition }.judge(test)
            }
        }
    }

    /// Bounds of the source values that lie in these partitions.
    fn source_bounds(&self, source: &Type, partition: &Extent) -> (Option<Value>, Option<Value>) {
        let (lower, upper) = (partition.lower.as_ref(), partition.upper.as_ref());
        match (self, upper) {
            (Self::Truncate(width), Some(Value::Int(highest))) => {
                // A partition this near the maximum may hold values that wrapped round from the minimum.
                let max = if *source == Type::Long { i64::MAX } else { i32::MAX.into() };
                match highest.checked_add((*width).into()).filter(|end| *end <= max) {
                    Some(end) => (lower.cloned(), Some(Value::Int(end - 1))),
                    None => (None, None),
                }
            }
            (Self::Truncate(width), Some(Value::Decimal(highest))) => {
                (lower.cloned(), highest.checked_add(i128::from(*width) - 1).map(Value::Decimal))
            }
            (Self::Truncate(_), Some(prefix)) => (lower.cloned(), prefix.above_all_extensions()),
            (Self::Year | Self::Month | Self::Day | Self::Hour, _) => {
                // Early versions of the Java library put times before 1970 one period late.
                let first = lower.and_then(Value::as_int).map(|period| period - i64::from(period <= 0));
                let after =
                    upper.and_then(Value::as_int).and_then(|period| self.start_of(source, period + 1));
                (
                    first.and_then(|period| self.start_of(source, period)).map(Value::Int),
                    after.map(|at| Value::Int(at - 1)),
                )
            }
            _ => (None, None),
        }
    }

    /// The first source value of a year, month, day or hour, counted from 1970.
    fn start_of(&self, source: &Type, period: i64) -> Option<i64> {
        let units = units_per_day(source)?;
        let month = match self {
            Self::Hour => return period.checked_mul(units / 24),
            Self::Day => return period.checked_mul(units),
            Self::Year => period.checked_mul(12)?,
            _ => period,
        };
        let year = i32::try_from(1970 + month.div_euclid(12)).ok()?;
        let date = NaiveDate::from_ymd_opt(year, month.rem_euclid(12) as u32 + 1, 1)?;
        (i64::from(date.num_days_from_ce()) - DAYS_FROM_YEAR_1_TO_1970).checked_mul(units)
    }
}

/// The 32-bit Murmur3 hash of appendix B.
fn hash(source: &Type, value: &Value) -> Option<u32> {
    let of = |mut bytes: &[u8]| murmur3::murmur3_32(&mut bytes, 0).ok();
    match value {
        Value::Int(nanos) if matches!(source, Type::TimestampNanos | Type::TimestampNtzNanos) => {
            of(&nanos.div_euclid(1000).to_le_bytes())
        }
        Value::Int(int) => of(&int.to_le_bytes()),
        Value::Decimal(unscaled) => of(&Value::shortest_big_endian(*unscaled)),
        other => of(other.as_bytes()?),
    }
}
