//! The columns and nested fields that the values of text files have had.

use std::collections::HashMap;

use arrow::datatypes::{DataType, Fields};
use lagoa_table::{Error, Result, find_by_name, is_variant};
use serde::{Deserialize, Serialize};

use super::guess::Guess;

/// An object with more keys than this is a map, whose keys are data.
const MOST_FIELDS: usize = 10_000;

#[derive(Debug, Default, Clone, Serialize, Deserialize)]
pub(super) struct Shape {
    pub scalar: Guess,
    /// What its arrays held, if it ever was one.
    pub item: Option<Box<Shape>>,
    /// What its objects held, in the order first seen.
    pub fields: Vec<(String, Shape)>,
    places: HashMap<String, usize>,
    /// How many objects it has been.
    pub objects: usize,
    /// In which of its parent's objects it was last met.
    pub met_in: usize,
    /// Whether its key was written without an escape.
    pub has_plain_key: bool,
    /// Whether the names of its fields match in any case, as CSV's do.
    pub ignores_case: bool,
    /// Whether it is a CSV column under an empty cell of the header.
    pub is_unnamed: bool,
    /// The type that the caller gave it.
    pub known: Option<DataType>,
    /// Its type in earlier files.
    pub earlier: Option<DataType>,
}

impl Shape {
    /// The place of the field called `name`, which is made if it is new. `likely` is where to look first.
    #[inline]
    pub fn place(&mut self, name: &str, likely: usize) -> usize {
        if self.fields.get(likely).is_some_and(|(found, _)| found == name) {
            return likely;
        }
        let folded = self.ignores_case.then(|| name.to_lowercase());
        let key = folded.as_deref().unwrap_or(name);
        self.places.get(key).copied().unwrap_or_else(|| {
            self.places.insert(key.to_owned(), self.fields.len());
            self.fields.push((name.to_owned(), Self::default()));
            self.fields.len() - 1
        })
    }

    pub fn merge(&mut self, other: Self) {
        self.scalar.merge(other.scalar);
        self.objects += other.objects;
        self.ignores_case |= other.ignores_case;
        self.is_unnamed |= other.is_unnamed;
        if let Some(item) = other.item {
            self.item.get_or_insert_default().merge(*item);
        }
        for (likely, (name, shape)) in other.fields.into_iter().enumerate() {
            let at = self.place(&name, likely);
            self.fields[at].1.merge(shape);
        }
    }

    pub fn add_earlier(&mut self, fields: &Fields) {
        for field in fields {
            let found = find_by_name(&self.fields, field.name(), |(name, _)| name).map(|(at, _)| at);
            let at = found.unwrap_or_else(|| self.place(field.name(), 0));
            self.fields[at].1.add_earlier_type(field.data_type());
        }
    }

    fn add_earlier_type(&mut self, ty: &DataType) {
        match (ty, &mut self.item) {
            (DataType::Struct(fields), _) if self.objects > 0 && !is_variant(fields) => {
                self.add_earlier(fields)
            }
            (DataType::List(item), Some(own)) => own.add_earlier_type(item.data_type()),
            _ => self.earlier = Some(ty.clone()),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.scalar.is_empty() && self.item.is_none() && self.fields.is_empty()
    }

    pub fn check_width(&self, file: &dyn std::fmt::Display) -> Result<()> {
        if self.fields.len() > MOST_FIELDS && !self.ignores_case {
            return Err(Error::invalid(format!("the objects of {file} have over {MOST_FIELDS} different keys"))
                .hint("keys become columns: read such an object as a map, with schemaHints => 'name MAP<STRING, STRING>'"));
        }
        let mut below = self.fields.iter().map(|(_, shape)| shape).chain(self.item.as_deref());
        below.try_for_each(|shape| shape.check_width(file))
    }
}
