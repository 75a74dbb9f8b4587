//! A column of a row group as a rewrite leaves it: some rows dropped, and some with new values.

use std::slice::from_ref;

use arrow::array::{ArrayRef, BooleanArray};
use arrow::compute::{filter, interleave};
use lagoa_table::{Field, Result};

use super::{Group, position_ranges};

/// New values of one column.
#[derive(Clone, Copy)]
pub struct Patch<'a> {
    /// Of their rows in the file, sorted.
    pub positions: &'a [u64],
    pub values: &'a ArrayRef,
}

impl Group {
    /// Whether `column` has the values of `patch` already. The first settles it for most columns that change.
    pub fn holds(&self, column: &Field, Patch { positions, values }: Patch<'_>) -> Result<bool> {
        for positions in [&positions[..positions.len().min(1)], positions] {
            let mut first = 0;
            for old in self.read(from_ref(column), &position_ranges(positions.iter().copied()))? {
                let old = old?;
                if **old.column(0) != *values.slice(first, old.num_rows()) {
                    return Ok(false);
                }
                first += old.num_rows();
            }
        }
        Ok(true)
    }

    /// Shows `write` the `column` of the rows that are `staying`, a batch at a time.
    pub fn patched(
        &self,
        column: &Field,
        staying: &BooleanArray,
        patch: Option<Patch<'_>>,
        mut write: impl FnMut(&ArrayRef) -> Result<()>,
    ) -> Result<()> {
        let (first, mut row) = (self.positions().start, 0);
        for old in self.read_all(from_ref(column))? {
            let old = old?.column(0).clone();
            let (start, staying) = (first + row as u64, staying.slice(row, old.len()));
            row += old.len();
            let new = patch.map_or(Ok(None), |patch| patch.over(&old, start))?;
            write(&filter(&new.unwrap_or(old), &staying)?)?;
        }
        Ok(())
    }
}

impl Patch<'_> {
    /// The values `old`, which begin at the position `start`, with the new ones. `None` if it has none for them.
    fn over(self, old: &ArrayRef, start: u64) -> Result<Option<ArrayRef>> {
        let before = |end: u64| self.positions.partition_point(|position| *position < end);
        let own = before(start)..before(start + old.len() as u64);
        if own.is_empty() {
            return Ok(None);
        }
        let mut sources: Vec<_> = (0..old.len()).map(|row| (0, row)).collect();
        own.for_each(|patch| sources[(self.positions[patch] - start) as usize] = (1, patch));
        Ok(Some(interleave(&[old.as_ref(), self.values.as_ref()], &sources)?))
    }
}
