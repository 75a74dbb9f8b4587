//! The result of a job, which stays on the executors for later jobs of the statement to read.

use std::collections::BTreeSet;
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
use futures::{StreamExt, stream};
use lagoa_cluster::{Connection, Ended, Part};
use lagoa_plan::{Node, Operator, Output, Plan};
use lagoa_table::Result;

use super::parcel::{Step, dressed};
use crate::streams::Batches;

#[derive(Clone)]
pub(crate) struct Kept {
    schema: SchemaRef,
    parts: Arc<[Part]>,
    _job: Arc<Ended>,
    connection: Connection,
}

impl Kept {
    pub(super) fn new(schema: SchemaRef, parts: Vec<Part>, job: Ended, connection: Connection) -> Self {
        Self { schema, parts: parts.into(), _job: Arc::new(job), connection }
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

    /// What gives a task these `columns`, in any order.
    pub(super) fn step(&self, columns: &[usize]) -> Step {
        let fetched = Vec::from_iter(BTreeSet::from_iter(columns.iter().copied()));
        let shown = columns.iter().map(|column| fetched.partition_point(|other| other < column)).collect();
        Step::Kept { fetched: (fetched.len() < self.schema.fields().len()).then_some(fetched), shown }
    }

    /// Brings the columns at `wanted`, which rise, to the client. The others are there, and hold nothing.
    pub(crate) fn columns(&self, wanted: Vec<usize>) -> Result<Batches> {
        let (schema, width) = (Arc::new(self.schema.project(&wanted)?), self.schema.fields().len());
        let (kept, fetched) = (self.clone(), wanted.clone());
        let rows = stream::iter(self.parts.to_vec())
            .flat_map(move |part| kept.connection.fetch(part, Some(fetched.clone())));
        let spread = move |batch: Result<RecordBatch>| {
            let batch = dressed(&batch?, &schema)?;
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
