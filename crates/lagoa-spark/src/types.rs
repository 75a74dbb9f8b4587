//! Spark's types in Arrow's terms.
//!
//! Each Spark type has one Arrow layout, except STRING: at the top level it is `Utf8` or `Utf8View`, and
//! inside a nested type always `Utf8`. Nested fields are nullable and carry no metadata.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields, IntervalUnit, TimeUnit};
use serde::{Deserialize, Serialize};

pub const VOID: DataType = DataType::Null;
pub const BOOLEAN: DataType = DataType::Boolean;
pub const TINYINT: DataType = DataType::Int8;
pub const SMALLINT: DataType = DataType::Int16;
pub const INT: DataType = DataType::Int32;
pub const BIGINT: DataType = DataType::Int64;
pub const FLOAT: DataType = DataType::Float32;
pub const DOUBLE: DataType = DataType::Float64;
pub const STRING: DataType = DataType::Utf8;
pub const BINARY: DataType = DataType::Binary;
pub const UUID: DataType = DataType::FixedSizeBinary(16);
pub const DATE: DataType = DataType::Date32;
pub const TIME: DataType = DataType::Time64(TimeUnit::Microsecond);
pub const TIMESTAMP_NTZ: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);
pub const YEAR_MONTH: DataType = DataType::Interval(IntervalUnit::YearMonth);
pub const DAY_TIME: DataType = DataType::Duration(TimeUnit::Microsecond);
pub const CALENDAR_INTERVAL: DataType = DataType::Interval(IntervalUnit::MonthDayNano);

pub const MICROS_PER_SECOND: i64 = 1_000_000;
pub const MICROS_PER_MINUTE: i64 = 60 * MICROS_PER_SECOND;
pub const MICROS_PER_HOUR: i64 = 60 * MICROS_PER_MINUTE;
pub const MICROS_PER_DAY: i64 = 24 * MICROS_PER_HOUR;

/// The most digits that a decimal has in Spark.
pub const MAX_PRECISION: u8 = 38;

/// TIMESTAMP: an instant, labelled UTC whatever the session's zone.
pub fn timestamp() -> DataType {
    DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))
}

/// DECIMAL(precision, scale).
pub fn decimal(precision: u8, scale: i8) -> DataType {
    if precision > MAX_PRECISION {
        DataType::Decimal256(precision, scale)
    } else {
        DataType::Decimal128(precision, scale)
    }
}

/// The layout that `ty` has inside a nested type.
pub fn nested(ty: &DataType) -> DataType {
    if is_string(ty) { STRING } else { ty.clone() }
}

/// The field of an array's elements.
pub fn item_field(element: &DataType) -> FieldRef {
    Arc::new(Field::new("item", nested(element), true))
}

/// ARRAY<element>.
pub fn array(element: &DataType) -> DataType {
    DataType::List(item_field(element))
}

/// The key and value fields of a map.
pub fn entry_fields(key: &DataType, value: &DataType) -> Fields {
    vec![Field::new("key", nested(key), false), Field::new("value", nested(value), true)].into()
}

/// The field of a map's entries.
pub fn entries_field(key: &DataType, value: &DataType) -> FieldRef {
    Arc::new(Field::new("entries", DataType::Struct(entry_fields(key, value)), false))
}

/// MAP<key, value>.
pub fn map(key: &DataType, value: &DataType) -> DataType {
    DataType::Map(entries_field(key, value), false)
}

/// STRUCT<name: type, ...>.
pub fn structure(fields: impl IntoIterator<Item = (String, DataType)>) -> DataType {
    DataType::Struct(fields.into_iter().map(|(name, ty)| Field::new(name, nested(&ty), true)).collect())
}

/// The two fields of a variant.
pub fn variant_fields() -> Fields {
    let mark = HashMap::from([("variant".to_owned(), "true".to_owned())]);
    vec![Field::new("metadata", BINARY, true).with_metadata(mark), Field::new("value", BINARY, true)].into()
}

/// VARIANT.
pub fn variant() -> DataType {
    DataType::Struct(variant_fields())
}

pub fn is_string(ty: &DataType) -> bool {
    matches!(ty, DataType::Utf8 | DataType::Utf8View | DataType::LargeUtf8)
}

pub fn is_integral(ty: &DataType) -> bool {
    ty.is_signed_integer()
}

pub fn is_float(ty: &DataType) -> bool {
    matches!(ty, DataType::Float32 | DataType::Float64)
}

pub fn is_decimal(ty: &DataType) -> bool {
    matches!(ty, DataType::Decimal128(..) | DataType::Decimal256(..))
}

pub fn is_numeric(ty: &DataType) -> bool {
    is_integral(ty) || is_float(ty) || is_decimal(ty)
}

/// TIMESTAMP or TIMESTAMP_NTZ.
pub fn is_timestamp(ty: &DataType) -> bool {
    matches!(ty, DataType::Timestamp(..))
}

/// DATE, TIMESTAMP or TIMESTAMP_NTZ.
pub fn is_datetime(ty: &DataType) -> bool {
    *ty == DATE || is_timestamp(ty)
}

/// A year-month or a day-time interval.
pub fn is_ansi_interval(ty: &DataType) -> bool {
    *ty == YEAR_MONTH || *ty == DAY_TIME
}

pub fn is_variant(ty: &DataType) -> bool {
    matches!(ty, DataType::Struct(fields)
        if fields.len() == 2 && fields.iter().any(|field| field.metadata().contains_key("variant")))
}

/// Not VOID, a calendar interval, or a nested type.
pub fn is_atomic(ty: &DataType) -> bool {
    !ty.is_nested() && *ty != VOID && *ty != CALENDAR_INTERVAL
}

/// The element type of an array.
pub fn element_of(ty: &DataType) -> Option<&DataType> {
    match ty {
        DataType::List(item) => Some(item.data_type()),
        _ => None,
    }
}

/// The key and value types of a map.
pub fn key_value_of(ty: &DataType) -> Option<(&DataType, &DataType)> {
    let DataType::Map(entries, _) = ty else { return None };
    let DataType::Struct(fields) = entries.data_type() else { return None };
    Some((fields.first()?.data_type(), fields.get(1)?.data_type()))
}

/// The fields of a struct. A variant has none.
pub fn fields_of(ty: &DataType) -> Option<&Fields> {
    match ty {
        DataType::Struct(fields) if !is_variant(ty) => Some(fields),
        _ => None,
    }
}

/// The precision and scale of a decimal, or of the decimal that holds an integral type.
pub fn digits_of(ty: &DataType) -> Option<(u8, i8)> {
    match ty {
        DataType::Int8 => Some((3, 0)),
        DataType::Int16 => Some((5, 0)),
        DataType::Int32 => Some((10, 0)),
        DataType::Int64 => Some((20, 0)),
        DataType::Decimal128(precision, scale) | DataType::Decimal256(precision, scale) => {
            Some((*precision, *scale))
        }
        _ => None,
    }
}

/// The values that an integral type holds, or a type that is stored as one.
pub fn range_of(ty: &DataType) -> std::ops::RangeInclusive<i64> {
    let unused = 64 - 8 * ty.primitive_width().unwrap_or(8).min(8);
    i64::MIN >> unused..=i64::MAX >> unused
}

/// Whether `test` holds for `ty` or for any type inside it.
pub fn contains(ty: &DataType, test: &dyn Fn(&DataType) -> bool) -> bool {
    test(ty)
        || element_of(ty).is_some_and(|element| contains(element, test))
        || key_value_of(ty).is_some_and(|(key, value)| contains(key, test) || contains(value, test))
        || fields_of(ty).is_some_and(|fields| fields.iter().any(|field| contains(field.data_type(), test)))
}

/// Whether values can be sorted and compared: maps, variants and calendar intervals cannot.
pub fn is_orderable(ty: &DataType) -> bool {
    !contains(ty, &|ty| matches!(ty, DataType::Map(..)) || is_variant(ty) || *ty == CALENDAR_INTERVAL)
}

/// The type as `typeof` and DESCRIBE spell it: `array<decimal(10,2)>`.
pub fn name(ty: &DataType) -> String {
    spell(ty, false)
}

/// The type as DDL and error messages spell it: `MAP<STRING, INT>`.
pub fn sql_name(ty: &DataType) -> String {
    spell(ty, true)
}

fn spell(ty: &DataType, sql: bool) -> String {
    let case = |word: &str| if sql { word.to_uppercase() } else { word.to_owned() };
    let gap = if sql { " " } else { "" };
    if let Some(element) = element_of(ty) {
        return format!("{}<{}>", case("array"), spell(element, sql));
    }
    if let Some((key, value)) = key_value_of(ty) {
        return format!("{}<{},{gap}{}>", case("map"), spell(key, sql), spell(value, sql));
    }
    if let Some(fields) = fields_of(ty) {
        let field = |field: &FieldRef| {
            let name = if sql { quote_if_needed(field.name()) } else { field.name().clone() };
            format!("{name}:{gap}{}", spell(field.data_type(), sql))
        };
        let fields: Vec<_> = fields.iter().map(field).collect();
        return format!("{}<{}>", case("struct"), fields.join(&format!(",{gap}")));
    }
    case(match ty {
        DataType::Null => "void",
        DataType::Boolean => "boolean",
        DataType::Int8 => "tinyint",
        DataType::Int16 => "smallint",
        DataType::Int32 => "int",
        DataType::Int64 => "bigint",
        DataType::Float32 => "float",
        DataType::Float64 => "double",
        DataType::Decimal128(p, s) | DataType::Decimal256(p, s) => return case(&format!("decimal({p},{s})")),
        DataType::Utf8 | DataType::Utf8View | DataType::LargeUtf8 => "string",
        DataType::FixedSizeBinary(16) => "uuid",
        DataType::Binary | DataType::BinaryView | DataType::LargeBinary | DataType::FixedSizeBinary(_) => {
            "binary"
        }
        DataType::Date32 => "date",
        DataType::Time64(_) => "time(6)",
        DataType::Timestamp(TimeUnit::Nanosecond, Some(_)) => "timestamp_ltz(9)",
        DataType::Timestamp(TimeUnit::Nanosecond, None) => "timestamp_ntz(9)",
        DataType::Timestamp(_, Some(_)) => "timestamp",
        DataType::Timestamp(_, None) => "timestamp_ntz",
        DataType::Interval(IntervalUnit::YearMonth) => "interval year to month",
        DataType::Duration(_) => "interval day to second",
        DataType::Interval(_) => "interval",
        DataType::Struct(_) => "variant",
        other => return other.to_string(),
    })
}

/// A name in backticks, unless it is a plain word.
pub fn quote_if_needed(name: &str) -> String {
    let plain = name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_')
        && name.bytes().next().is_some_and(|b| !b.is_ascii_digit());
    if plain { name.to_owned() } else { format!("`{}`", name.replace('`', "``")) }
}

/// A unit of an interval type, largest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Unit {
    Year,
    Month,
    Day,
    Hour,
    Minute,
    Second,
}

impl Unit {
    pub const ALL: [Self; 6] = [Self::Year, Self::Month, Self::Day, Self::Hour, Self::Minute, Self::Second];

    pub fn name(self) -> &'static str {
        ["year", "month", "day", "hour", "minute", "second"][self as usize]
    }

    /// The unit's length: in months for YEAR and MONTH, and in microseconds for the rest.
    pub fn size(self) -> i64 {
        [12, 1, MICROS_PER_DAY, MICROS_PER_HOUR, MICROS_PER_MINUTE, MICROS_PER_SECOND][self as usize]
    }
}

/// The units of `INTERVAL start TO end`, which Arrow's types do not record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct IntervalFields {
    pub start: Unit,
    pub end: Unit,
}

impl IntervalFields {
    /// The key of the field metadata that holds a result column's units, as `to_string` spells them.
    pub const METADATA_KEY: &str = "lagoa.interval";

    pub const fn new(start: Unit, end: Unit) -> Self {
        Self { start, end }
    }

    /// YEAR TO MONTH or DAY TO SECOND, for the two types that have units.
    pub fn widest(ty: &DataType) -> Option<Self> {
        match ty {
            DataType::Interval(IntervalUnit::YearMonth) => Some(Self::new(Unit::Year, Unit::Month)),
            DataType::Duration(_) => Some(Self::new(Unit::Day, Unit::Second)),
            _ => None,
        }
    }

    /// The units that a field's metadata records.
    pub fn of_field(field: &Field) -> Option<Self> {
        let text = field.metadata().get(Self::METADATA_KEY)?;
        let mut units = Unit::ALL.into_iter().filter(|unit| text.contains(unit.name()));
        let start = units.next()?;
        Some(Self::new(start, units.next().unwrap_or(start)))
    }

    pub fn data_type(self) -> DataType {
        if self.start <= Unit::Month { YEAR_MONTH } else { DAY_TIME }
    }

    /// The narrowest units that cover both.
    #[must_use]
    pub fn union(self, other: Self) -> Self {
        Self::new(self.start.min(other.start), self.end.max(other.end))
    }
}

impl fmt::Display for IntervalFields {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "interval {}", self.start.name())?;
        if self.start == self.end { Ok(()) } else { write!(f, " to {}", self.end.name()) }
    }
}
