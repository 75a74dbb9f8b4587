//! `range(start, end, step)`: a table of evenly spaced numbers, made as it is read.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use arrow::array::{ArrayRef, Int64Array, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::Statistics;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::source::{DataSource, DataSourceExec};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayFormatType, ExecutionPlan, Partitioning};
use lagoa_spark::Result;
use serde::{Deserialize, Serialize};

/// The column `id`. It has one partition, so a plain SELECT gives the numbers in order.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Range {
    start: i64,
    step: i64,
    rows: usize,
    schema: SchemaRef,
    /// If present, each run of the scan starts one higher than the last.
    runs: Option<Arc<AtomicI64>>,
}

impl Range {
    /// `step` is not zero.
    pub(crate) fn new(start: i64, end: i64, step: i64) -> Self {
        let distance = if (end > start) == (step > 0) { end.abs_diff(start) } else { 0 };
        let rows = usize::try_from(distance.div_ceil(step.unsigned_abs().max(1))).unwrap_or(usize::MAX);
        let schema = Arc::new(Schema::new(vec![Field::new("id", DataType::Int64, false)]));
        Self { start, step, rows, schema, runs: None }
    }

    /// One row that says how many times it has been read, this time included.
    pub(crate) fn counting_runs() -> Self {
        Self { runs: Some(Arc::default()), ..Self::new(1, 2, 1) }
    }

    fn batch(&self, from: usize, rows: usize) -> Result<RecordBatch> {
        // Each value lies between the start and the end, so wrapping on the way cancels out.
        let value = |row: usize| self.start.wrapping_add(self.step.wrapping_mul(row as i64));
        let ids = || Arc::new(Int64Array::from_iter_values((from..from + rows).map(value))) as ArrayRef;
        let columns = self.schema.fields().iter().map(|_| ids()).collect();
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        Ok(RecordBatch::try_new_with_options(Arc::clone(&self.schema), columns, &options)?)
    }

    fn size(&self) -> Statistics {
        // DataFusion multiplies sizes without checking, so one that is absurd stays unknown.
        let known =
            |size: usize| if self.rows < 1 << 48 { Precision::Exact(size) } else { Precision::Absent };
        Statistics::new_unknown(&self.schema)
            .with_num_rows(known(self.rows))
            .with_total_byte_size(known(self.rows.saturating_mul(8)))
    }
}

#[async_trait]
impl TableProvider for Range {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    fn statistics(&self) -> Option<Statistics> {
        Some(self.size())
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(DataSourceExec::from_data_source(Self {
            schema: datafusion::common::project_schema(&self.schema, projection)?,
            rows: self.rows.min(limit.unwrap_or(usize::MAX)),
            runs: self.runs.as_ref().map(|_| Arc::default()),
            ..*self
        }))
    }
}

impl DataSource for Range {
    fn open(&self, _: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let mut range = self.clone();
        range.start += self.runs.as_ref().map_or(0, |runs| runs.fetch_add(1, Ordering::Relaxed));
        let size = context.session_config().batch_size().max(1);
        let batches =
            (0..range.rows).step_by(size).map(move |from| range.batch(from, size.min(range.rows - from)));
        Ok(Box::pin(RecordBatchStreamAdapter::new(Arc::clone(&self.schema), futures::stream::iter(batches))))
    }

    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "range: start={}, step={}, rows={}", self.start, self.step, self.rows)
    }

    fn output_partitioning(&self) -> Partitioning {
        Partitioning::UnknownPartitioning(1)
    }

    fn eq_properties(&self) -> EquivalenceProperties {
        EquivalenceProperties::new(Arc::clone(&self.schema))
    }

    fn partition_statistics(&self, _: Option<usize>) -> Result<Arc<Statistics>> {
        Ok(Arc::new(self.size()))
    }

    fn with_fetch(&self, _: Option<usize>) -> Option<Arc<dyn DataSource>> {
        None
    }

    fn fetch(&self) -> Option<usize> {
        None
    }

    fn try_swapping_with_projection(&self, _: &ProjectionExprs) -> Result<Option<Arc<dyn DataSource>>> {
        Ok(None)
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }
}
