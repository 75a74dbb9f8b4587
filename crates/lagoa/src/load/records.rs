//! The records of files or of a topic, as the table that a load's query reads.
//!
//! Unreadable records are set aside here, below the query, so that no WHERE or join can lose them.

use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, RecordBatchOptions, StructArray, new_null_array};
use arrow::compute::{cast, filter_record_batch, is_null};
use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::execution::TaskContext;
use datafusion::logical_expr::{Expr, TableType};
use futures::StreamExt;
use lagoa_plan::{Node, Operator, Output, Plan, Source};
use lagoa_table::{Error, Result};
use serde::{Deserialize, Serialize};

use super::quarantine::Rejects;
use crate::files::{FAULT, LINE, TEXT};
use crate::scan::to_datafusion;

/// A hidden column that tells where each row comes from.
pub(super) const ORIGIN: &str = "__origin";

pub(super) fn origin_fields() -> Fields {
    let fields = [("source", DataType::Utf8), ("line", DataType::Int64), ("record", DataType::Utf8)];
    fields.into_iter().map(|(name, ty)| Field::new(name, ty, true)).collect()
}

pub(super) struct Records {
    /// It has the hidden columns of a file.
    inner: Arc<dyn TableProvider>,
    /// The hidden column, or its field, that names a record's file or partition.
    source: (String, Option<String>),
    /// `None` if `inner` has no bad record, but fails.
    rejects: Option<Arc<Rejects>>,
    schema: SchemaRef,
}

impl Records {
    pub fn new(
        inner: Arc<dyn TableProvider>,
        (column, field): (String, Option<&str>),
        rejects: Option<Arc<Rejects>>,
    ) -> Self {
        let origin = Arc::new(Field::new(ORIGIN, DataType::Struct(origin_fields()), true));
        let fields: Fields = inner.schema().fields().iter().cloned().chain([origin]).collect();
        Self {
            schema: Arc::new(Schema::new(fields)),
            inner,
            source: (column, field.map(Into::into)),
            rejects,
        }
    }

    pub fn into_source(self, mut hidden: Vec<String>) -> Source {
        hidden.push(ORIGIN.into());
        Source::Table { provider: Arc::new(self), qualifier: Vec::new(), hidden }
    }
}

/// Takes the bad records out of its input, and gives the others their origin if `wanted` has it.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Sift {
    source: (String, Option<String>),
    wanted: SchemaRef,
    sets_aside: bool,
    #[serde(skip)]
    rejects: Arc<Rejects>,
}

impl Sift {
    /// On an executor.
    pub(crate) fn giving_to(self, rejects: Arc<Rejects>) -> Self {
        Self { rejects, ..self }
    }

    fn origin(&self, batch: &RecordBatch) -> Result<ArrayRef> {
        let column =
            |name: &str| batch.column_by_name(name).ok_or_else(|| Error::internal("a record has no origin"));
        let whole = column(self.source.0.as_str())?;
        let source = self
            .source
            .1
            .as_ref()
            .and_then(|field| whole.as_struct_opt()?.column_by_name(field))
            .unwrap_or(whole);
        let text = batch
            .column_by_name(TEXT)
            .cloned()
            .unwrap_or_else(|| new_null_array(&DataType::Utf8, batch.num_rows()));
        let parts =
            vec![cast(source, &DataType::Utf8)?, column(LINE)?.clone(), cast(&text, &DataType::Utf8)?];
        Ok(Arc::new(StructArray::try_new(origin_fields(), parts, None)?))
    }

    fn good_rows(&self, mut batch: RecordBatch) -> Result<RecordBatch> {
        let Self { wanted, rejects, .. } = self;
        if let Some(faults) = batch.column_by_name(FAULT).filter(|_| self.sets_aside).cloned()
            && faults.logical_null_count() < faults.len()
        {
            rejects.take(&self.origin(&batch)?, &faults, &new_null_array(&DataType::Utf8, faults.len()))?;
            batch = filter_record_batch(&batch, &is_null(&faults)?)?;
        }
        let column = |field: &Arc<Field>| match batch.column_by_name(field.name()) {
            Some(column) => Ok(column.clone()),
            None => self.origin(&batch),
        };
        let columns = wanted.fields().iter().map(column).collect::<Result<_>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        Ok(RecordBatch::try_new_with_options(wanted.clone(), columns, &options)?)
    }
}

impl fmt::Display for Sift {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("SiftRecords")
    }
}

impl Operator for Sift {
    fn execute(self: Arc<Self>, inputs: &[Plan], partition: usize, context: Arc<TaskContext>) -> Output {
        let sift = move |batch: datafusion::error::Result<_>| self.good_rows(batch?).map_err(to_datafusion);
        Ok(inputs[0].execute(partition, context)?.map(sift).boxed())
    }
}

impl fmt::Debug for Records {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Records")
    }
}

#[async_trait]
impl TableProvider for Records {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> datafusion::error::Result<Plan> {
        let wanted =
            projection.map_or(Ok(self.schema()), |columns| self.schema.project(columns).map(Arc::new))?;
        let (sifts, traces) = (self.rejects.is_some(), wanted.column_with_name(ORIGIN).is_some());
        let is_needed = |name: &str| {
            wanted.column_with_name(name).is_some()
                || (sifts || traces) && [self.source.0.as_str(), LINE].contains(&name)
                || sifts && [FAULT, TEXT].contains(&name)
        };
        let inner = self.inner.schema();
        let needed: Vec<_> =
            (0..inner.fields().len()).filter(|at| is_needed(inner.field(*at).name())).collect();
        let plan = self.inner.scan(state, Some(&needed), &[], None).await?;
        if !sifts && plan.schema().fields() == wanted.fields() {
            return Ok(plan);
        }
        let rejects = self.rejects.clone().unwrap_or_default();
        let sift = Sift { source: self.source.clone(), wanted: wanted.clone(), sets_aside: sifts, rejects };
        Ok(Node::over(sift, wanted, plan))
    }
}
