//! Tests a row group's rows as they are decoded, so that each column is decoded for those that are left.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Int32Array, Int64Array, RecordBatch, RecordBatchOptions,
};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{FilterBuilder, FilterPredicate};
use arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{PhysicalExpr, conjunction, split_conjunction};
use lagoa_parquet::{Batches, Positions};
use lagoa_table::{Error, Result};

use super::pieces::Output;
use crate::dml::Ours;

/// An optional test that passes more of a group's first batch is dropped, and one that passes less goes first.
const USELESS: f32 = 0.6;
const SHARP: f32 = 0.25;
/// With more of a batch left, it is quicker to decode it all and then to filter.
const MOST_ROWS: f32 = 0.8;

/// A filter over some of the scan's columns.
#[derive(Debug, Clone)]
pub(super) struct Test {
    /// Over `schema`, which has the columns at `inputs`.
    filter: Arc<dyn PhysicalExpr>,
    schema: SchemaRef,
    inputs: Vec<usize>,
    /// Whether the plan above drops the same rows anyway.
    is_optional: bool,
    /// The share of the latest batch that passed.
    passed: f32,
}

fn inputs_of(filter: &Arc<dyn PhysicalExpr>) -> BTreeSet<usize> {
    collect_columns(filter).iter().map(|column| column.index()).collect()
}

/// `filter`, with each column's index changed to `index` of it.
pub(crate) fn renumbered(
    filter: Arc<dyn PhysicalExpr>,
    index: impl Fn(usize) -> usize,
) -> datafusion::common::Result<Arc<dyn PhysicalExpr>> {
    let renumbered = filter.transform_up(|node| {
        Ok(match node.downcast_ref::<Column>().filter(|column| index(column.index()) != column.index()) {
            Some(column) => Transformed::yes(Arc::new(Column::new(column.name(), index(column.index())))),
            None => Transformed::no(node),
        })
    });
    Ok(renumbered?.data)
}

impl Test {
    pub(super) fn new(filter: Arc<dyn PhysicalExpr>, all: &Schema, is_optional: bool) -> Result<Self> {
        let inputs = Vec::from_iter(inputs_of(&filter));
        let schema = Arc::new(all.project(&inputs)?);
        let filter = renumbered(filter, |column| inputs.partition_point(|input| *input < column)).ours()?;
        Ok(Self { filter, schema, inputs, is_optional, passed: 1.0 })
    }

    /// One for each run of conjuncts that read the same columns.
    pub(super) fn each_of(filter: &Arc<dyn PhysicalExpr>, all: &Schema) -> Result<Vec<Self>> {
        let conjuncts: Vec<_> =
            split_conjunction(filter).into_iter().map(|part| (inputs_of(part), part)).collect();
        let test = |run: &[(_, &Arc<_>)]| {
            Self::new(conjunction(run.iter().map(|(_, part)| Arc::clone(part))), all, false)
        };
        conjuncts.chunk_by(|a, b| a.0 == b.0).map(test).collect()
    }

    fn run(&self, columns: Vec<ArrayRef>, rows: usize) -> Result<BooleanBuffer> {
        let verdicts = self
            .filter
            .evaluate(&batch(&self.schema, columns, rows)?)
            .and_then(|found| found.into_array(rows))
            .ours()?;
        Ok(match (verdicts.as_boolean_opt(), verdicts.logical_nulls()) {
            (Some(verdicts), None) => verdicts.values().clone(),
            (Some(verdicts), Some(known)) => verdicts.values() & known.inner(),
            (None, Some(known)) if known.null_count() == rows => known.into_inner(),
            (None, _) => return Err(Error::internal("a filter is not boolean")),
        })
    }
}

fn batch(schema: &SchemaRef, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(schema.clone(), columns, &options)?)
}

/// The batches of one row group, without the rows that are masked or fail a test.
pub(super) struct Sieve {
    pub(super) batches: Batches,
    pub(super) file: i32,
    /// One bit for each row of the group, and the position of the first.
    pub(super) live: Option<(BooleanBuffer, u64)>,
    pub(super) tests: Vec<Test>,
    pub(super) is_tuned: bool,
}

/// What is left of one batch.
struct Left {
    /// The rows to decode, and which of those to keep if not all.
    decoded: Positions<'static>,
    most: Option<(BooleanBuffer, FilterPredicate)>,
    /// For each of the scan's columns.
    columns: Vec<Option<ArrayRef>>,
}

impl Left {
    fn rows(&self) -> usize {
        self.most.as_ref().map_or(self.decoded.len(), |(_, filter)| filter.count())
    }

    /// Keeps the rows that are set in `kept`, and of the decoded columns those that are `needed`.
    fn narrow(&mut self, kept: BooleanBuffer, needed: impl Fn(usize) -> bool) -> Result<()> {
        let count = kept.count_set_bits();
        if count == kept.len() {
            return Ok(());
        }
        let filter = FilterBuilder::new(&BooleanArray::new(kept.clone(), None)).build();
        for (at, column) in self.columns.iter_mut().enumerate() {
            *column =
                column.take().filter(|_| needed(at)).map(|values| filter.filter(&values)).transpose()?;
        }
        match self.most.take() {
            None if count as f32 > MOST_ROWS * kept.len() as f32 => self.most = Some((kept, filter)),
            None => self.decoded = self.decoded.filter(&kept),
            Some((most, _)) => self.decoded = self.decoded.filter(&most).filter(&kept),
        }
        Ok(())
    }

    fn column(
        &mut self,
        at: usize,
        outputs: &[Output],
        batches: &mut Batches,
        file: i32,
    ) -> Result<ArrayRef> {
        if let Some(values) = &self.columns[at] {
            return Ok(values.clone());
        }
        let mut values: ArrayRef = match (&outputs[at], &self.decoded) {
            (Output::Column(_, stored), decoded) => batches.column(*stored, decoded)?,
            (Output::File, decoded) => Arc::new(Int32Array::from_value(file, decoded.len())),
            (Output::Position, decoded) => {
                Arc::new(Int64Array::from_iter_values(decoded.iter().map(u64::cast_signed)))
            }
        };
        if let Some((_, filter)) = &self.most {
            values = filter.filter(&values)?;
        }
        Ok(self.columns[at].insert(values).clone())
    }
}

impl Sieve {
    /// The columns `shown` of the next batch that has a row left.
    pub(super) fn next(
        &mut self,
        outputs: &[Output],
        shown: &[usize],
        schema: &SchemaRef,
    ) -> Result<Option<RecordBatch>> {
        while self.batches.advance()? {
            let mut left = self.sift(outputs, shown)?;
            if left.rows() > 0 {
                let columns = shown.iter().map(|at| left.column(*at, outputs, &mut self.batches, self.file));
                return batch(schema, columns.collect::<Result<_>>()?, left.rows()).map(Some);
            }
        }
        Ok(None)
    }

    fn sift(&mut self, outputs: &[Output], shown: &[usize]) -> Result<Left> {
        let decoded = self.batches.positions().clone();
        let mut left = Left { decoded, most: None, columns: vec![None; outputs.len()] };
        // First, since a filter may fail on a row that is gone.
        if let Some((live, first)) = &self.live {
            let kept = match &left.decoded {
                Positions::Run(run) => live.slice((run.start - first) as usize, left.rows()),
                listed => listed.iter().map(|position| live.value((position - first) as usize)).collect(),
            };
            left.narrow(kept, |_| true)?;
        }
        for at in 0..self.tests.len() {
            let (test, rows) = (&self.tests[at], left.rows());
            if rows == 0 {
                return Ok(left);
            }
            let inputs = test.inputs.iter().map(|at| left.column(*at, outputs, &mut self.batches, self.file));
            let kept = match test.run(inputs.collect::<Result<_>>()?, rows) {
                Err(_) if test.is_optional => continue,
                kept => kept?,
            };
            let is_tested = |column| self.tests[at + 1..].iter().any(|later| later.inputs.contains(&column));
            left.narrow(kept, |column| shown.contains(&column) || is_tested(column))?;
            self.tests[at].passed = left.rows() as f32 / rows as f32;
        }
        if !std::mem::replace(&mut self.is_tuned, true) {
            // The others keep their order, since one may guard the next.
            self.tests.retain(|test| !test.is_optional || test.passed < USELESS);
            let rank = |test: &Test| if test.is_optional { test.passed } else { SHARP };
            self.tests.sort_by(|a, b| rank(a).total_cmp(&rank(b)));
        }
        Ok(left)
    }
}
