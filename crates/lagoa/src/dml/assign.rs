//! Fits a value to the column, or the field in a column, that it is stored in.
//!
//! The cast is Spark's ANSI store assignment: a value that does not fit fails the statement.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, ListArray, MapArray, StructArray, new_empty_array, new_null_array,
};
use arrow::datatypes::{DataType, FieldRef, Fields};
use datafusion::error::DataFusionError;
use lagoa_spark::cast::{Mode, cast};
use lagoa_spark::kernel::{Args, Kernel};
use lagoa_spark::{Env, Typed, functions};
use lagoa_table::{Error, Field, Result, Schema, Type, find_by_name, is_variant};
use serde::{Deserialize, Serialize};

use super::Ours;
use super::kernels::Described;
use crate::scan::to_datafusion;

/// How the fields of a struct value find the fields of a struct column.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Structs {
    InOrder,
    /// Each side must have all of the other's names.
    ByName,
    /// A field that the value lacks is NULL.
    ByNameOrNull,
}

/// `value` in the layout `to` of the field that `path` names.
pub(crate) fn store(value: Typed, path: &str, to: &DataType, structs: Structs, env: &Env) -> Result<Typed> {
    let value = if structs == Structs::InOrder { value } else { by_name(value, path, to, structs)? };
    cast(value, to, Mode::Store(path), env).ours()
}

/// `value` with its struct fields in the order of `to`'s.
fn by_name(value: Typed, path: &str, to: &DataType, structs: Structs) -> Result<Typed> {
    let ty = aligned(&new_empty_array(&value.ty), path, to, structs)?.data_type().clone();
    if ty == value.ty {
        return Ok(value);
    }
    Ok(Aligning { column: path.into(), ty, to: to.clone(), structs }.kernel().call(vec![value]))
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Aligning {
    column: String,
    ty: DataType,
    to: DataType,
    structs: Structs,
}

impl Aligning {
    pub(super) fn kernel(self) -> Kernel {
        let Self { column, ty, to, structs } = self.clone();
        let align = move |a: &Args| aligned(&a.array(0)?, &column, &to, structs).map_err(to_datafusion);
        Kernel::new("by_name", ty, align).described(&Described::ByName(self))
    }
}

fn aligned(array: &ArrayRef, path: &str, to: &DataType, structs: Structs) -> Result<ArrayRef> {
    let like = |field: &FieldRef, values: &ArrayRef| {
        Arc::new(field.as_ref().clone().with_data_type(values.data_type().clone()))
    };
    Ok(match (array.data_type(), to) {
        (DataType::Struct(given), DataType::Struct(wanted)) if !is_variant(given) && !is_variant(wanted) => {
            if let Some(extra) =
                given.iter().find(|field| find_by_name(wanted, field.name(), |f| f.name()).is_none())
            {
                return Err(Error::invalid(format!("column `{path}` has no field `{}`", extra.name())).hint(
                    "name the struct's fields as the column does, or write WITH SCHEMA EVOLUTION to add it",
                ));
            }
            let child = |field: &FieldRef| match find_by_name(given, field.name(), |f| f.name()) {
                Some((at, _)) => aligned(
                    array.as_struct().column(at),
                    &format!("{path}.{}", field.name()),
                    field.data_type(),
                    structs,
                ),
                None if structs == Structs::ByNameOrNull => {
                    Ok(new_null_array(field.data_type(), array.len()))
                }
                None => Err(Error::invalid(format!(
                    "the value for column `{path}` lacks the field `{}`",
                    field.name()
                ))
                .hint("give every field, or assign the fields one by one")),
            };
            let children: Vec<_> = wanted.iter().map(child).collect::<Result<_>>()?;
            let fields: Fields =
                wanted.iter().zip(&children).map(|(field, values)| like(field, values)).collect();
            Arc::new(StructArray::try_new_with_length(fields, children, array.nulls().cloned(), array.len())?)
        }
        (DataType::List(item), DataType::List(wanted)) => {
            let list = array.as_list::<i32>();
            let values = aligned(list.values(), path, wanted.data_type(), structs)?;
            Arc::new(ListArray::try_new(
                like(item, &values),
                list.offsets().clone(),
                values,
                list.nulls().cloned(),
            )?)
        }
        (DataType::Map(entries, sorted), DataType::Map(wanted, _)) => {
            let map = array.as_map();
            let pairs =
                aligned(&(Arc::new(map.entries().clone()) as ArrayRef), path, wanted.data_type(), structs)?;
            let (offsets, nulls) = (map.offsets().clone(), map.nulls().cloned());
            Arc::new(MapArray::try_new(
                like(entries, &pairs),
                offsets,
                pairs.as_struct().clone(),
                nulls,
                *sorted,
            )?)
        }
        _ => array.clone(),
    })
}

/// A column or a field inside one, as positions from the schema down.
pub(super) struct Place<'a> {
    pub(super) positions: Vec<usize>,
    pub(super) field: &'a Field,
    pub(super) name: String,
}

/// Finds the place that `path` names in `table`. It may start with the end of `qualifier`.
pub(super) fn place<'a>(
    schema: &'a Schema,
    table: &str,
    qualifier: &[String],
    path: &[String],
) -> Result<Place<'a>> {
    let unqualified = without_qualifier(qualifier, path).and_then(|rest| descend(schema, rest));
    unqualified.or_else(|| descend(schema, path)).ok_or_else(|| {
        let columns: Vec<_> =
            schema.fields.iter().take(20).map(|field| format!("`{}`", field.name)).collect();
        let known = schema.fields.iter().map(|field| field.name.as_str());
        let otherwise = format!("its columns are {}; ALTER TABLE … ADD COLUMN adds one", columns.join(", "));
        Error::invalid(format!("{table} has no column `{}`", path.join(".")))
            .hint(crate::error::suggest(path.last().map_or("", String::as_str), known, &otherwise))
            .caused_by(crate::locate::Unknown(path.to_vec()))
    })
}

pub(super) fn without_qualifier<'p>(qualifier: &[String], path: &'p [String]) -> Option<&'p [String]> {
    let same = |(a, b): (&String, &String)| a.to_lowercase() == b.to_lowercase();
    let is_qualified_by = |parts: &usize| qualifier[qualifier.len() - parts..].iter().zip(path).all(same);
    let parts = (1..=qualifier.len().min(path.len().saturating_sub(1))).rev().find(is_qualified_by)?;
    Some(&path[parts..])
}

fn descend<'a>(schema: &'a Schema, path: &[String]) -> Option<Place<'a>> {
    let (at, field) = schema.column(path.first()?)?;
    let mut place = Place { positions: vec![at], field, name: field.name.clone() };
    for name in &path[1..] {
        let Type::Struct(children) = &place.field.ty else { return None };
        let (at, field) = find_by_name(children, name, |field| &field.name)?;
        place.positions.push(at);
        place = Place { positions: place.positions, field, name: format!("{}.{}", place.name, field.name) };
    }
    Some(place)
}

/// The new values of a row's columns, as a statement's assignments build them up.
pub(super) struct NewRow {
    /// `None` for a column that is not assigned.
    pub(super) values: Vec<Option<Typed>>,
    assigned: Vec<Vec<usize>>,
}

impl NewRow {
    pub(super) fn new(schema: &Schema) -> Self {
        Self { values: vec![None; schema.fields.len()], assigned: Vec::new() }
    }

    /// `old` are the row's columns before the statement. An inserted row has none.
    pub(super) fn assign(
        &mut self,
        place: &Place,
        value: Typed,
        old: Option<&[Typed]>,
        schema: &Schema,
        structs: Structs,
        env: &Env,
    ) -> Result<()> {
        let (column, below) = (place.positions[0], &place.positions[1..]);
        let overlaps =
            |other: &Vec<usize>| other.starts_with(&place.positions) || place.positions.starts_with(other);
        if self.values[column].is_some() && self.assigned.iter().any(overlaps) {
            return Err(Error::invalid(format!("column `{}` is assigned more than once", place.name))
                .hint("keep one assignment"));
        }
        self.assigned.push(place.positions.clone());
        let layout = schema.fields[column].to_arrow_column().data_type().clone();
        let value = if below.is_empty() {
            store(value, &place.name, &layout, structs, env)?
        } else {
            let before = self.values[column].take().or_else(|| Some(old?[column].clone()));
            let value = store(value, &place.name, &place.field.ty.to_arrow(), structs, env)?;
            with_field(before.map_or_else(|| Typed::null(&layout), Ok).ours()?, below, value, env)?
        };
        self.values[column] = Some(value);
        Ok(())
    }
}

/// `parent` with `value` in the field at `positions`. As in Spark, a NULL struct becomes one of NULLs first.
fn with_field(parent: Typed, positions: &[usize], value: Typed, env: &Env) -> Result<Typed> {
    let (Some((&at, below)), DataType::Struct(fields)) = (positions.split_first(), parent.ty.clone()) else {
        return Ok(value);
    };
    let child =
        with_field(functions::field(parent.clone(), fields[at].name(), env).ours()?, below, value, env)?;
    Ok(replacing(fields, at).call(vec![parent, child]))
}

/// Takes a struct of `fields`, and a new value for the one `at` that place.
pub(super) fn replacing(fields: Fields, at: usize) -> Kernel {
    let described = Described::WithField(fields.clone(), at);
    let replace = Kernel::new("with_field", DataType::Struct(fields.clone()), move |a| {
        let (_, mut children) = a.array(0)?.as_struct().flatten();
        children[at] = a.array(1)?;
        Ok::<_, DataFusionError>(Arc::new(StructArray::try_new(fields.clone(), children, None)?) as ArrayRef)
    });
    replace.key(&at).described(&described)
}
