//! Filters, in the form that bounds can answer.
//!
//! There is no NOT: negation is pushed into the tests as a filter is
//! translated, since a row for which a test is NULL passes neither it nor its
//! opposite. What cannot be translated is [`Predicate::Opaque`].

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{FieldId, Value};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Predicate {
    /// True of every row when empty.
    And(Vec<Predicate>),
    /// True of no row when empty.
    Or(Vec<Predicate>),
    Field(FieldId, Test),
    /// May or may not hold for any row.
    Opaque,
}

/// A test of one primitive field. Only `IsNull` is true of NULL.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Test {
    IsNull,
    IsNotNull,
    Compare(Comparison, Value),
    /// The values are sorted and distinct.
    In(Arc<[Value]>),
    NotIn(Arc<[Value]>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Comparison {
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

impl Test {
    pub fn one_of(values: Vec<Value>) -> Self {
        Self::In(sorted(values))
    }

    pub fn none_of(values: Vec<Value>) -> Self {
        Self::NotIn(sorted(values))
    }

    /// The test that is true exactly where this one is false.
    pub fn opposite(self) -> Self {
        use Comparison::*;
        match self {
            Self::IsNull => Self::IsNotNull,
            Self::IsNotNull => Self::IsNull,
            Self::In(values) => Self::NotIn(values),
            Self::NotIn(values) => Self::In(values),
            Self::Compare(Less, value) => Self::Compare(GreaterOrEqual, value),
            Self::Compare(LessOrEqual, value) => Self::Compare(Greater, value),
            Self::Compare(Greater, value) => Self::Compare(LessOrEqual, value),
            Self::Compare(GreaterOrEqual, value) => Self::Compare(Less, value),
        }
    }
}

fn sorted(mut values: Vec<Value>) -> Arc<[Value]> {
    values.sort_unstable();
    values.dedup();
    values.into()
}

impl Predicate {
    pub const ALL: Self = Self::And(Vec::new());
    pub const NONE: Self = Self::Or(Vec::new());

    /// The fields whose bounds are worth decoding.
    pub fn fields(&self) -> BTreeSet<FieldId> {
        match self {
            Self::And(parts) | Self::Or(parts) => parts.iter().flat_map(Self::fields).collect(),
            Self::Field(id, _) => BTreeSet::from([*id]),
            Self::Opaque => BTreeSet::new(),
        }
    }
}
