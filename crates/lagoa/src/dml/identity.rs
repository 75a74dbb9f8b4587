//! Hands out the values of identity columns.
//!
//! They continue from the highest that the table records, and the commit
//! records the new highest. They are unique and in step, and may have gaps.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use arrow::array::{ArrayRef, Int64Array};
use arrow::datatypes::DataType;
use lagoa_spark::Typed;
use lagoa_spark::kernel::Kernel;
use lagoa_table::{Error, Field, FieldId, Generation, Schema, lock};
use serde::{Deserialize, Serialize};

use super::kernels::Described;
use crate::scan::to_datafusion;

/// The values that one statement may give to one column. They are numbered from 0.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Numbering {
    field: FieldId,
    name: String,
    first: i128,
    step: i128,
}

impl Numbering {
    fn of(field: &Field) -> Option<Self> {
        let Some(Generation::Identity { start, step, highest, .. }) = field.generation else { return None };
        let (start, step) = (i128::from(start), i128::from(step));
        // The first of start, start + step, … that lies beyond the highest, wherever that is.
        let steps = highest.and_then(|highest| (i128::from(highest) - start).checked_div(step));
        let used = steps
            .filter(|_| highest.is_some_and(|highest| (i128::from(highest) - start) * step.signum() >= 0));
        let first = used.map_or(start, |steps| start + (steps + 1) * step);
        Some(Self { field: field.id, name: field.name.clone(), first, step })
    }

    fn value(&self, number: i64) -> Option<i64> {
        (self.first + self.step * i128::from(number)).try_into().ok()
    }
}

/// For each column, the number of the last value that was given out.
pub(crate) type Taken = HashMap<FieldId, i64>;

/// The identity values that one statement, or one of its tasks, has given out.
#[derive(Clone)]
pub(crate) struct Identities {
    taken: Arc<Mutex<Taken>>,
    /// It takes the numbers `turn`, `turn + tasks` and so on.
    turn: i64,
    tasks: i64,
}

impl Default for Identities {
    fn default() -> Self {
        Self::of_task(0, 1)
    }
}

impl Identities {
    pub(crate) fn of_task(turn: usize, tasks: usize) -> Self {
        Self { taken: Arc::default(), turn: turn as i64, tasks: tasks as i64 }
    }

    /// An expression that gives each row a new value of `column`.
    pub(super) fn next_of(&self, column: &Field) -> Option<Typed> {
        Some(self.kernel(Numbering::of(column)?).call(Vec::new()))
    }

    pub(super) fn kernel(&self, numbering: Numbering) -> Kernel {
        let (Self { taken, turn, tasks }, column) = (self.clone(), numbering.clone());
        let next = Kernel::new("next_identity", DataType::Int64, move |a| {
            let (rows, mut taken) = (a.rows as i64, lock(&taken));
            let first = taken.get(&column.field).map_or(turn, |last| last + tasks);
            taken.insert(column.field, first + (rows - 1) * tasks);
            drop(taken);
            let values: Option<Vec<_>> = (0..rows).map(|row| column.value(first + row * tasks)).collect();
            let exhausted = || {
                Error::invalid(format!("the identity column `{}` has run out of BIGINT values", column.name))
            };
            Ok(Arc::new(Int64Array::from(values.ok_or_else(exhausted).map_err(to_datafusion)?)) as ArrayRef)
        });
        next.key(&numbering.field).volatile().described(&Described::Identity(numbering))
    }

    pub(crate) fn taken(&self) -> Taken {
        lock(&self.taken).clone()
    }

    /// Counts what a task has given out.
    pub(crate) fn add(&self, theirs: &Taken) {
        let mut taken = lock(&self.taken);
        for (field, number) in theirs {
            taken.entry(*field).and_modify(|last| *last = *number.max(last)).or_insert(*number);
        }
    }

    /// Notes the last value that each column gave out. Returns whether any did.
    pub(super) fn record(&self, schema: &mut Schema) -> bool {
        let taken = self.taken();
        for field in &mut schema.fields {
            let last =
                taken.get(&field.id).zip(Numbering::of(field)).map(|(last, column)| column.value(*last));
            if let (Some(Generation::Identity { highest, .. }), Some(last)) = (&mut field.generation, last) {
                *highest = last;
            }
        }
        !taken.is_empty()
    }
}
