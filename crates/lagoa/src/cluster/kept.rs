//! The result of a job, which stays on the executors for later jobs of the statement to read.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, NullArray, RecordBatch};
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::common::{Statistics, internal_err};
use datafusion::execution::TaskContext;
use datafusion::logical_expr::{Expr, TableType};
use futures::StreamExt;
use lagoa_cluster::{Ended, Part};
use lagoa_plan::{Node, Operator, Output, Plan};
use lagoa_table::Result;

use super::execute;
use crate::dml::Ours;
use crate::streams::Batches;

#[derive(Clone)]
pub(crate) struct Kept {
    schema: SchemaRef,
    parts: Arc<[Part]>,
    _job: Arc<Ended>,
}

impl Kept {
    pub(super) fn new(schema: SchemaRef, parts: Vec<Part>, job: Ended) -> Self {
        Self { schema, parts: parts.into(), _job: Arc::new(job) }
    }

    pub(super) fn rows(&self) -> u64 {
        self.parts.iter().map(|part| part.rows).sum()
    }

    fn plan(&self, columns: Vec<usize>) -> Result<Plan> {
        let schema = Arc::new(self.schema.project(&columns)?);
        Ok(Node::leaf(KeptRows { kept: self.clone(), columns }, schema, self.parts.len()))
    }

    /// For each of these `partitions`, the parts that it reads where there are `count` in all.
    pub(super) fn share(&self, partitions: Range<usize>, count: usize) -> Vec<(usize, Part)> {
        let all = self.parts.iter().enumerate().map(|(at, part)| (at % count, part));
        all.filter(|(partition, _)| partitions.contains(partition))
            .map(|(at, part)| (at, part.clone()))
            .collect()
    }

    /// Brings the columns at `wanted` to the client. The others are there, and hold nothing.
    pub(crate) fn columns(&self, wanted: Vec<usize>, context: Arc<TaskContext>) -> Result<Batches> {
        let (rows, width) = (execute(self.plan(wanted.clone())?, context)?, self.schema.fields().len());
        let spread = move |batch: datafusion::error::Result<RecordBatch>| {
            let batch = batch.ours()?;
            let mut columns = vec![Arc::new(NullArray::new(batch.num_rows())) as ArrayRef; width];
            wanted.iter().zip(batch.columns()).for_each(|(at, column)| columns[*at] = column.clone());
            Ok(RecordBatch::try_from_iter(columns.into_iter().map(|column| ("", column)))?)
        };
        Ok(rows.map(spread).boxed())
    }
}

impl fmt::Debug for Kept {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "KeptRows: {}", self.rows())
    }
}

#[async_trait]
impl TableProvider for Kept {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    fn statistics(&self) -> Option<Statistics> {
        Some(Statistics::new_unknown(&self.schema).with_num_rows(Precision::Inexact(self.rows() as usize)))
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> datafusion::error::Result<Plan> {
        let columns = projection.cloned().unwrap_or_else(|| (0..self.schema.fields().len()).collect());
        self.plan(columns).map_err(crate::scan::to_datafusion)
    }
}

pub(super) struct KeptRows {
    pub kept: Kept,
    pub columns: Vec<usize>,
}

impl fmt::Display for KeptRows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.kept)
    }
}

impl Operator for KeptRows {
    fn execute(self: Arc<Self>, _: &[Plan], _: usize, _: Arc<TaskContext>) -> Output {
        internal_err!("rows that the executors keep were read on the client")
    }
}
