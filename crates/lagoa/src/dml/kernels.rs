//! The functions that only writes use, in terms from which an executor can make them again.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{DataType, Fields};
use arrow::util::display::array_value_to_string;
use lagoa_spark::kernel::Kernel;
use lagoa_table::{Error, Result, wire};
use serde::{Deserialize, Serialize};

use super::append::rejecting;
use super::assign::{Aligning, replacing};
use super::identity::{Identities, Numbering};
use crate::load::Rejects;
use crate::scan::to_datafusion;

#[derive(Serialize, Deserialize)]
pub(super) enum Described {
    Reject,
    Identity(Numbering),
    ByName(Aligning),
    WithField(Fields, usize),
    Enforce(Enforcing),
}

/// The kernel that `description` stands for in one task, which has its own `rejects` and `identities`.
pub(crate) fn remake(description: &[u8], rejects: &Arc<Rejects>, identities: &Identities) -> Result<Kernel> {
    Ok(match wire::decode(description)? {
        Described::Reject => rejecting(rejects.clone()),
        Described::Identity(numbering) => identities.kernel(numbering),
        Described::ByName(aligning) => aligning.kernel(),
        Described::WithField(fields, at) => replacing(fields, at),
        Described::Enforce(enforcing) => enforcing.kernel(),
    })
}

/// Takes a row's action, whether a rule holds of the row, and the columns that the rule reads.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Enforcing {
    pub table: String,
    /// Completes "a row breaks …".
    pub description: String,
    pub names: Vec<String>,
}

impl Enforcing {
    pub fn kernel(self) -> Kernel {
        let Self { table, description, names } = self.clone();
        let enforce = Kernel::new("enforce", DataType::Int32, move |a| {
            let arrays = a.arrays()?;
            let verdicts = arrays[1].as_boolean_opt();
            let Some(row) =
                (0..a.rows).find(|row| !verdicts.is_some_and(|v| v.is_valid(*row) && v.value(*row)))
            else {
                return Ok(arrays[0].clone());
            };
            let show = |values: &ArrayRef| {
                if values.is_null(row) { Ok("NULL".into()) } else { array_value_to_string(values, row) }
            };
            let shown = names
                .iter()
                .zip(&arrays[2..])
                .map(|(name, values)| Ok(format!("{name} = {}", show(values)?)));
            let shown = shown.collect::<datafusion::error::Result<Vec<_>>>()?.join(", ");
            let error = Error::invalid(format!("a row for {table} breaks {description}: {shown}"));
            Err(to_datafusion(error.hint("correct the row, or leave it out")))
        });
        enforce.key(&self.description).described(&Described::Enforce(self))
    }
}
