//! Applies a statement's changes to one row group.
//!
//! With masks, the updated rows get their unassigned columns from the file and
//! are appended. Without, the group is written again, and a column chunk in
//! which no value changes is copied byte for byte.

use std::slice::from_ref;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, BooleanBufferBuilder, RecordBatch, new_empty_array,
};
use arrow::buffer::BooleanBuffer;
use arrow::compute::kernels::cmp::distinct;
use arrow::compute::kernels::zip::zip;
use arrow::compute::{concat, filter};
use arrow::datatypes::{Int32Type, Int64Type};
use lagoa_parquet::{EncodedGroup, Group, Patch, position_ranges};
use lagoa_table::{Field, Result, WriteMode};

use super::append::{Columns, partition_values};
use super::{ADDRESS_COLUMNS, Action, Shape, Sink};
use crate::scan::OpenFile;

/// What all revisions of a statement share.
pub(super) struct Rules {
    shape: Arc<Shape>,
    mode: WriteMode,
    lists_changes: bool,
    actions: Vec<Action>,
    /// The table's column for each new value of a patch, in order.
    patched: Vec<usize>,
}

impl Rules {
    pub(super) fn new(sink: &Sink, mode: WriteMode, actions: Vec<Action>, patched: Vec<usize>) -> Self {
        Self { shape: sink.data.clone(), mode, lists_changes: sink.changes.is_some(), actions, patched }
    }

    fn fields(&self) -> &[Field] {
        &self.shape.metadata.schema.fields
    }
}

pub(super) struct Revision {
    pub(super) rules: Arc<Rules>,
    pub(super) open: Arc<OpenFile>,
    pub(super) group: usize,
    /// Sorted positions in the file.
    pub(super) deleted: Vec<u64>,
    pub(super) patches: RecordBatch,
}

#[derive(Default)]
pub(super) struct Revised {
    /// What takes the group's place in the file's replacement.
    pub(super) group: Option<EncodedGroup>,
    /// Rows for new files.
    pub(super) appended: Vec<Columns>,
    /// Rows for the change feed.
    pub(super) changes: Vec<(&'static str, Columns)>,
    pub(super) copied: u64,
}

impl Revision {
    pub(super) async fn run(self) -> Result<Revised> {
        let OpenFile { parquet, hidden, .. } = self.open.as_ref();
        let updated: Vec<_> =
            self.patches.column(2).as_primitive::<Int64Type>().values().iter().map(|at| *at as u64).collect();
        let (group, live) = if self.rules.mode == WriteMode::Rewrite {
            (parquet.fetch_all(self.group).await?, hidden.live(parquet, self.group).await?)
        } else {
            let is_needed =
                |column: usize| self.rules.lists_changes || self.assigned(column).false_count() > 0;
            let fields = self.rules.fields().iter().enumerate();
            let needed: Vec<_> =
                fields.filter(|(column, _)| is_needed(*column)).map(|(_, field)| field.clone()).collect();
            let edges = || {
                [&updated, &self.deleted].into_iter().flat_map(|rows| [rows.first(), rows.last()]).flatten()
            };
            let rows = edges().min().zip(edges().max()).map(|(first, last)| *first..last + 1);
            let needed = if rows.is_some() { needed.as_slice() } else { &[] };
            (parquet.fetch_rows(self.group, needed, rows.unwrap_or_default()).await?, None)
        };
        Reviser { revision: &self, group, updated }.revise(live)
    }

    /// Which patches assign the column.
    fn assigned(&self, column: usize) -> BooleanArray {
        let assigns =
            |action: i32| matches!(&self.rules.actions[action as usize], Action::Update(set) if set[column]);
        BooleanArray::from_unary(self.patches.column(0).as_primitive::<Int32Type>(), assigns)
    }

    /// The column's value in each patch, which means something only where it is assigned.
    fn patch_values(&self, column: usize) -> Option<&ArrayRef> {
        self.rules.patched.binary_search(&column).ok().map(|at| self.patches.column(ADDRESS_COLUMNS + at))
    }
}

struct Reviser<'a> {
    revision: &'a Revision,
    group: Group,
    /// The position of each patch.
    updated: Vec<u64>,
}

impl Reviser<'_> {
    fn revise(&self, live: Option<BooleanBuffer>) -> Result<Revised> {
        let Revision { rules, open, deleted, .. } = self.revision;
        let mut revised = Revised::default();
        if rules.lists_changes {
            revised.changes = vec![
                ("delete", self.each_column(|column| self.old_values(column, deleted))?),
                ("update_preimage", self.each_column(|column| self.old_values(column, &self.updated))?),
                ("update_postimage", self.each_column(|column| self.new_values(column))?),
            ];
        }
        if rules.mode == WriteMode::Mask {
            revised.appended.push(self.each_column(|column| self.new_values(column))?);
            return Ok(revised);
        }

        // A file of an older partition spec cannot be replaced by one file, so all of its rows move.
        let same_spec = open.file.set.spec.fields == rules.shape.metadata.spec.fields;
        let moving =
            if same_spec { self.leaving()? } else { BooleanArray::from(vec![true; self.updated.len()]) };
        if moving.true_count() > 0 {
            revised
                .appended
                .push(self.each_column(|column| Ok(filter(&self.new_values(column)?, &moving)?))?);
        }
        let moved = moving.values().set_indices().map(|patch| self.updated[patch]);
        let staying = self.staying(live, deleted.iter().copied().chain(moved));
        revised.copied = (staying.true_count() - moving.false_count()) as u64;
        if staying.true_count() == 0 {
            return Ok(revised);
        }
        if same_spec {
            revised.group = Some(self.rewritten(&staying)?);
        } else {
            revised.appended.extend(self.unchanged_rows(&staying)?);
        }
        Ok(revised)
    }

    fn each_column(&self, values: impl Fn(usize) -> Result<ArrayRef>) -> Result<Columns> {
        (0..self.revision.rules.fields().len()).map(values).collect()
    }

    fn old_values(&self, column: usize, positions: &[u64]) -> Result<ArrayRef> {
        let field = &self.revision.rules.fields()[column];
        if positions.is_empty() {
            return Ok(new_empty_array(field.to_arrow_column().data_type()));
        }
        let batches = self.group.read(from_ref(field), &position_ranges(positions.iter().copied()))?;
        let batches = batches.collect::<Result<Vec<_>>>()?;
        Ok(concat(&batches.iter().map(|batch| batch.column(0).as_ref()).collect::<Vec<_>>())?)
    }

    /// The column of the updated rows, after the update.
    fn new_values(&self, column: usize) -> Result<ArrayRef> {
        let assigned = self.revision.assigned(column);
        match self.revision.patch_values(column).filter(|_| assigned.true_count() > 0) {
            None => self.old_values(column, &self.updated),
            Some(values) if assigned.false_count() == 0 => Ok(values.clone()),
            Some(values) => Ok(zip(&assigned, values, &self.old_values(column, &self.updated)?)?),
        }
    }

    /// Which updated rows no longer belong to the file's partition, or to their place in its order.
    fn leaving(&self) -> Result<BooleanArray> {
        let Revision { rules, open, .. } = self.revision;
        let table = &rules.shape.metadata;
        let may_change = |source| {
            let column = table.schema.path_to(source).map(|path| path[0].id);
            !self.updated.is_empty() && rules.patched.iter().any(|at| Some(rules.fields()[*at].id) == column)
        };
        let new =
            |source, transform| partition_values(table, source, transform, &mut |at| self.new_values(at));
        let mut leaving = BooleanBuffer::new_unset(self.updated.len());
        for (field, of_files) in table.spec.fields.iter().zip(&open.file.set.partition) {
            if may_change(field.source) {
                let of_file = arrow::array::Scalar::new(of_files.slice(open.file.row, 1));
                leaving = &leaving | distinct(&new(field.source, &field.transform)?, &of_file)?.values();
            }
        }
        for key in table.sort_keys().iter().filter(|key| may_change(key.source)) {
            let old = partition_values(table, key.source, &key.transform, &mut |at| {
                self.old_values(at, &self.updated)
            })?;
            leaving = &leaving | distinct(&new(key.source, &key.transform)?, &old)?.values();
        }
        Ok(BooleanArray::new(leaving, None))
    }

    /// One bit for each row of the group: whether it is live and not `gone`.
    fn staying(&self, live: Option<BooleanBuffer>, gone: impl Iterator<Item = u64>) -> BooleanArray {
        let all = self.group.positions();
        let mut bits = BooleanBufferBuilder::new(0);
        bits.append_buffer(&live.unwrap_or_else(|| BooleanBuffer::new_set((all.end - all.start) as usize)));
        gone.for_each(|position| bits.set_bit((position - all.start) as usize, false));
        BooleanArray::new(bits.finish(), None)
    }

    fn unchanged_rows(&self, staying: &BooleanArray) -> Result<Vec<Columns>> {
        let mut first = 0;
        let kept = self.group.read_all(self.revision.rules.fields())?.map(|batch| {
            let batch = batch?;
            let staying = staying.slice(first, batch.num_rows());
            first += batch.num_rows();
            batch.columns().iter().map(|values| Ok(filter(values, &staying)?)).collect()
        });
        kept.collect()
    }

    fn rewritten(&self, staying: &BooleanArray) -> Result<EncodedGroup> {
        let encoder = &self.revision.rules.shape.encoder;
        encoder.learn_from(&self.group);
        let mut group = encoder.start_group()?;
        for column in encoder.stored_columns() {
            let assigned = self.revision.assigned(column);
            let positions: Vec<_> =
                assigned.values().set_indices().map(|patch| self.updated[patch]).collect();
            let values =
                self.revision.patch_values(column).map(|values| filter(values, &assigned)).transpose()?;
            let values = values.as_ref().filter(|values| !values.is_empty());
            let patch = values.map(|values| Patch { positions: &positions, values });
            let field = &self.revision.rules.fields()[column];
            let is_same = staying.false_count() == 0
                && patch.map_or(Ok(true), |patch| self.group.holds(field, patch))?;
            if !(is_same && group.copy(column, &self.group)?) {
                self.group.patched(field, staying, patch, |values| group.write(column, values))?;
            }
        }
        group.finish()
    }
}
