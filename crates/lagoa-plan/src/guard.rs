//! The functions by which a plan checks its own rows.

use arrow::datatypes::DataType;
use lagoa_spark::kernel::Kernel;
use lagoa_spark::{error, types};
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
pub enum Guard {
    /// Takes a subquery's first value and its number of rows, and gives the value.
    SingleRow(DataType),
    /// Takes the number of a recursion's step.
    RecursionLimit { name: String, max_steps: i64 },
}

impl Guard {
    pub fn kernel(self) -> Kernel {
        let kernel = match self.clone() {
            Self::SingleRow(ty) => Kernel::new("single_row", ty, |args| {
                let rows = args.long(1)?;
                let Some(rows) = (0..args.rows).filter_map(|row| rows.get(row)).find(|rows| *rows > 1) else {
                    return args.array(0);
                };
                let message = format!(
                    "A subquery used as a value gave more than one row: {rows}. Aggregate them, or add LIMIT 1."
                );
                Err(error::runtime("SCALAR_SUBQUERY_TOO_MANY_ROWS", message))
            }),
            Self::RecursionLimit { name, max_steps } => {
                let message = format!(
                    "`{name}` still yields rows after {max_steps} steps. End it with WHERE, or raise MAX RECURSION LEVEL."
                );
                Kernel::new("within_recursion_limit", types::BOOLEAN, move |args| {
                    let step = args.long(0)?;
                    args.with_nulls().bools(|row| match step.at(row) {
                        step if step < max_steps => Ok(Some(true)),
                        _ => Err(error::runtime("RECURSION_LEVEL_LIMIT_EXCEEDED", &message)),
                    })
                })
            }
        };
        kernel.described(&self)
    }
}
