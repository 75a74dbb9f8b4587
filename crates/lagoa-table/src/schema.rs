//! Schemas whose fields have ids, and their one Arrow layout.
//!
//! A field is known by its id, never by its name or position, so a rename
//! keeps its data and a dropped column never revives.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::Arc;

use arrow::datatypes::{self as arrow_types, DataType, TimeUnit};
use serde::{Deserialize, Serialize};

use crate::{Error, Result, Value};

/// Unique within a schema, list elements and map keys and values included.
/// A format that stores no ids numbers each schema as it reads it.
pub type FieldId = i32;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Type {
    Boolean,
    Byte,
    Short,
    Int,
    Long,
    Float,
    Double,
    Decimal {
        precision: u8,
        scale: i8,
    },
    Date,
    Time,
    /// An instant in microseconds.
    Timestamp,
    TimestampNtz,
    TimestampNanos,
    TimestampNtzNanos,
    String,
    Binary,
    Fixed(i32),
    Uuid,
    Variant,
    Void,
    Struct(Vec<Field>),
    List(Box<Field>),
    Map(Box<Field>, Box<Field>),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Field {
    pub id: FieldId,
    pub name: String,
    pub ty: Type,
    pub nullable: bool,
    pub comment: Option<String>,
    pub stored: Stored,
    /// What the field holds in a file that is older than it. `None` is NULL.
    pub initial_default: Option<Value>,
    /// The SQL expression for a row that is written without this field.
    pub default: Option<String>,
    /// The value of `default` if that is a literal, for a format that stores no expressions.
    pub default_literal: Option<Value>,
    pub generation: Option<Generation>,
    /// What the codec must keep and the model does not interpret.
    pub extra: BTreeMap<String, serde_json::Value>,
}

/// How a field appears in data files.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
pub struct Stored {
    /// Its name in new files, and the name by which files are matched when not by id.
    /// `None` is the field's own name.
    pub name: Option<String>,
    /// When given, the only names that match in a file without ids (a name mapping).
    pub mapped_names: Option<Vec<String>>,
    /// Its Parquet field id, if the format gives it one.
    pub id: Option<i32>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Generation {
    /// Always equal to this SQL expression over the row's other columns.
    Expression(String),
    Identity {
        start: i64,
        step: i64,
        highest: Option<i64>,
        explicit_allowed: bool,
    },
}

#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
pub struct Schema {
    pub fields: Vec<Field>,
}

/// The item called `name`: the exact spelling if there is one, else any case.
pub fn find_by_name<'a, T>(
    items: &'a [T],
    name: &str,
    name_of: impl Fn(&T) -> &str,
) -> Option<(usize, &'a T)> {
    let at = items.iter().position(|item| name_of(item) == name).or_else(|| {
        let lower = name.to_lowercase();
        items.iter().position(|item| name_of(item).to_lowercase() == lower)
    })?;
    Some((at, &items[at]))
}

/// Whether this struct is the Arrow layout of a variant.
pub fn is_variant(fields: &arrow_types::Fields) -> bool {
    fields.iter().any(|field| field.metadata().contains_key("variant"))
}

impl Field {
    /// A nullable field with nothing else to it.
    pub fn new(id: FieldId, name: impl Into<String>, ty: Type) -> Self {
        Self {
            id,
            name: name.into(),
            ty,
            nullable: true,
            comment: None,
            stored: Stored::default(),
            initial_default: None,
            default: None,
            default_literal: None,
            generation: None,
            extra: BTreeMap::new(),
        }
    }

    /// A new field for values of an Arrow type. It and its children take the ids after `last_id`.
    pub fn from_arrow(name: &str, ty: &DataType, last_id: &mut FieldId) -> Result<Self> {
        *last_id += 1;
        let id = *last_id;
        let ty = match ty {
            DataType::Null => Type::Void,
            DataType::Boolean => Type::Boolean,
            DataType::Int8 => Type::Byte,
            DataType::Int16 | DataType::UInt8 => Type::Short,
            DataType::Int32 | DataType::UInt16 => Type::Int,
            DataType::Int64 | DataType::UInt32 => Type::Long,
            DataType::UInt64 => Type::Decimal { precision: 20, scale: 0 },
            DataType::Float16 | DataType::Float32 => Type::Float,
            DataType::Float64 => Type::Double,
            DataType::Decimal32(precision, scale)
            | DataType::Decimal64(precision, scale)
            | DataType::Decimal128(precision, scale)
            | DataType::Decimal256(precision, scale) => {
                Type::Decimal { precision: *precision, scale: *scale }
            }
            DataType::Date32 | DataType::Date64 => Type::Date,
            DataType::Time32(_) | DataType::Time64(_) => Type::Time,
            DataType::Timestamp(TimeUnit::Nanosecond, Some(_)) => Type::TimestampNanos,
            DataType::Timestamp(TimeUnit::Nanosecond, None) => Type::TimestampNtzNanos,
            DataType::Timestamp(_, Some(_)) => Type::Timestamp,
            DataType::Timestamp(_, None) => Type::TimestampNtz,
            DataType::Utf8 | DataType::Utf8View | DataType::LargeUtf8 => Type::String,
            DataType::Binary | DataType::BinaryView | DataType::LargeBinary => Type::Binary,
            DataType::FixedSizeBinary(16) => Type::Uuid,
            DataType::FixedSizeBinary(width) => Type::Fixed(*width),
            DataType::Dictionary(_, values) => Self::from_arrow(name, values, last_id)?.ty,
            DataType::Struct(fields) if is_variant(fields) => Type::Variant,
            DataType::Struct(fields) => Type::Struct(
                fields
                    .iter()
                    .map(|f| Self::from_arrow(f.name(), f.data_type(), last_id))
                    .collect::<Result<_>>()?,
            ),
            DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
                Type::List(Box::new(Self::from_arrow("element", item.data_type(), last_id)?))
            }
            DataType::Map(entries, _) => match entries.data_type() {
                DataType::Struct(pair) if pair.len() == 2 => Type::Map(
                    Box::new(Self {
                        nullable: false,
                        ..Self::from_arrow("key", pair[0].data_type(), last_id)?
                    }),
                    Box::new(Self::from_arrow("value", pair[1].data_type(), last_id)?),
                ),
                other => return Err(Error::internal(format!("a map's entries are {other}"))),
            },
            other => {
                return Err(Error::unsupported(format!(
                    "column `{name}` has the type {other}, which a table cannot hold"
                ))
                .hint("cast it to a number or a string"));
            }
        };
        Ok(Self::new(id, name, ty))
    }

    pub fn stored_name(&self) -> &str {
        self.stored.name.as_deref().unwrap_or(&self.name)
    }

    /// The field as a top-level column of the engine: always nullable, strings as views.
    pub fn to_arrow_column(&self) -> arrow_types::Field {
        let ty = if self.ty == Type::String { DataType::Utf8View } else { self.ty.to_arrow() };
        arrow_types::Field::new(&self.name, ty, true)
    }

    /// Calls `visit` on this field and then on all below it.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Field)) {
        visit(self);
        self.ty.children().into_iter().for_each(|child| child.walk(visit));
    }
}

impl Type {
    /// The engine's layout. Nested fields are nullable, since writes enforce `NOT NULL`.
    pub fn to_arrow(&self) -> DataType {
        let nullable = |name: &str, ty: DataType| arrow_types::Field::new(name, ty, true);
        match self {
            Self::Boolean => DataType::Boolean,
            Self::Byte => DataType::Int8,
            Self::Short => DataType::Int16,
            Self::Int => DataType::Int32,
            Self::Long => DataType::Int64,
            Self::Float => DataType::Float32,
            Self::Double => DataType::Float64,
            Self::Decimal { precision, scale } if *precision > 38 => DataType::Decimal256(*precision, *scale),
            Self::Decimal { precision, scale } => DataType::Decimal128(*precision, *scale),
            Self::Date => DataType::Date32,
            Self::Time => DataType::Time64(TimeUnit::Microsecond),
            Self::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
            Self::TimestampNtz => DataType::Timestamp(TimeUnit::Microsecond, None),
            Self::TimestampNanos => DataType::Timestamp(TimeUnit::Nanosecond, Some("UTC".into())),
            Self::TimestampNtzNanos => DataType::Timestamp(TimeUnit::Nanosecond, None),
            Self::String => DataType::Utf8,
            Self::Binary | Self::Fixed(_) => DataType::Binary,
            Self::Uuid => DataType::FixedSizeBinary(16),
            Self::Void => DataType::Null,
            Self::Variant => {
                let mark = HashMap::from([("variant".into(), "true".into())]);
                let metadata = nullable("metadata", DataType::Binary).with_metadata(mark);
                DataType::Struct(vec![metadata, nullable("value", DataType::Binary)].into())
            }
            Self::Struct(fields) => {
                DataType::Struct(fields.iter().map(|f| nullable(&f.name, f.ty.to_arrow())).collect())
            }
            Self::List(element) => DataType::List(Arc::new(nullable("item", element.ty.to_arrow()))),
            Self::Map(key, value) => {
                let pair = vec![
                    nullable("key", key.ty.to_arrow()).with_nullable(false),
                    nullable("value", value.ty.to_arrow()),
                ];
                DataType::Map(
                    Arc::new(nullable("entries", DataType::Struct(pair.into())).with_nullable(false)),
                    false,
                )
            }
        }
    }

    pub fn children(&self) -> Vec<&Field> {
        match self {
            Self::Struct(fields) => fields.iter().collect(),
            Self::List(element) => vec![element],
            Self::Map(key, value) => vec![key, value],
            _ => Vec::new(),
        }
    }

    pub fn children_mut(&mut self) -> Vec<&mut Field> {
        match self {
            Self::Struct(fields) => fields.iter_mut().collect(),
            Self::List(element) => vec![element],
            Self::Map(key, value) => vec![key, value],
            _ => Vec::new(),
        }
    }

    /// Whether a [`Value`] can hold it, so that it can have bounds and partition a table.
    pub fn is_primitive(&self) -> bool {
        match self {
            Self::Struct(_) | Self::List(_) | Self::Map(..) | Self::Variant | Self::Void => false,
            Self::Decimal { precision, .. } => *precision <= 38,
            _ => true,
        }
    }

    pub fn is_floating(&self) -> bool {
        matches!(self, Self::Float | Self::Double)
    }
}

/// Spark's spelling, as `DESCRIBE` shows it.
impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Boolean => "boolean",
            Self::Byte => "tinyint",
            Self::Short => "smallint",
            Self::Int => "int",
            Self::Long => "bigint",
            Self::Float => "float",
            Self::Double => "double",
            Self::Date => "date",
            Self::Time => "time",
            Self::Timestamp => "timestamp",
            Self::TimestampNtz => "timestamp_ntz",
            Self::TimestampNanos => "timestamp(9)",
            Self::TimestampNtzNanos => "timestamp_ntz(9)",
            Self::String => "string",
            Self::Binary | Self::Fixed(_) => "binary",
            Self::Uuid => "uuid",
            Self::Variant => "variant",
            Self::Void => "void",
            Self::Decimal { precision, scale } => return write!(f, "decimal({precision},{scale})"),
            Self::List(element) => return write!(f, "array<{}>", element.ty),
            Self::Map(key, value) => return write!(f, "map<{},{}>", key.ty, value.ty),
            Self::Struct(fields) => {
                let fields: Vec<_> =
                    fields.iter().map(|field| format!("{}:{}", field.name, field.ty)).collect();
                return write!(f, "struct<{}>", fields.join(","));
            }
        })
    }
}

impl Schema {
    pub fn new(fields: Vec<Field>) -> Self {
        Self { fields }
    }

    /// The column called `name`, with its position.
    pub fn column(&self, name: &str) -> Option<(usize, &Field)> {
        find_by_name(&self.fields, name, |field| &field.name)
    }

    /// The fields from a column down to `id`, through structs alone: a field
    /// inside a list or a map has no single value in a row.
    pub fn path_to(&self, id: FieldId) -> Option<Vec<&Field>> {
        fn search(fields: &[Field], id: FieldId) -> Option<Vec<&Field>> {
            fields.iter().find_map(|field| match &field.ty {
                _ if field.id == id => Some(vec![field]),
                Type::Struct(children) => search(children, id).map(|below| [vec![field], below].concat()),
                _ => None,
            })
        }
        search(&self.fields, id)
    }

    /// The field at the end of [`Schema::path_to`].
    pub fn field(&self, id: FieldId) -> Option<&Field> {
        self.path_to(id)?.pop()
    }

    pub fn highest_id(&self) -> FieldId {
        let mut highest = 0;
        self.fields.iter().for_each(|field| field.walk(&mut |f| highest = highest.max(f.id)));
        highest
    }

    /// The columns as a scan yields them.
    pub fn to_arrow(&self) -> arrow_types::Schema {
        arrow_types::Schema::new(self.fields.iter().map(Field::to_arrow_column).collect::<Vec<_>>())
    }
}
