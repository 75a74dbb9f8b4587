//! The `TableProvider`: chooses the files that a scan has to read.
//!
//! Filters only prune here. DataFusion still applies each to the rows, so a
//! filter that we misjudge as too wide costs time and nothing else. Writes are
//! planned in `dml`, never through this trait, whose filters may be incomplete.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{DFSchema, Result, Statistics};
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use lagoa_table::{Error, Predicate, Verdict};

use super::exec::ScanExec;
use super::pieces::{Output, Plan};
use super::{Listing, Source, Translator, statistics, to_datafusion};
use crate::progress::Progress;

/// The position of a row's file in the listing of a write's target.
pub(crate) const FILE_COLUMN: &str = "__lagoa_file";
/// The position of a row in its file, masked rows counted.
pub(crate) const POSITION_COLUMN: &str = "__lagoa_position";

#[derive(Debug)]
pub(crate) struct Provider {
    source: Arc<Source>,
    schema: SchemaRef,
    /// The files to choose from, where they are not the snapshot's.
    listing: Option<Listing>,
    statistics: Option<Statistics>,
    opens_every_file: bool,
}

impl Provider {
    pub(crate) fn new(source: Arc<Source>) -> Self {
        Self {
            schema: Arc::new(source.metadata.schema.to_arrow()),
            source,
            listing: None,
            statistics: None,
            opens_every_file: false,
        }
    }

    /// The target of a write: the rows of `listing`, with [`FILE_COLUMN`] and [`POSITION_COLUMN`] last.
    pub(crate) fn with_positions(source: Arc<Source>, listing: Listing) -> Self {
        let columns = source.metadata.schema.fields.iter().map(lagoa_table::Field::to_arrow_column);
        let address = [
            Field::new(FILE_COLUMN, DataType::Int32, true),
            Field::new(POSITION_COLUMN, DataType::Int64, true),
        ];
        let schema = Arc::new(Schema::new(columns.chain(address).collect::<Vec<_>>()));
        let fields = source.metadata.schema.fields.iter().map(Some).chain([None, None]);
        let statistics = Some(statistics::estimate(&listing.files, fields, false));
        Self { source, schema, listing: Some(listing), statistics, opens_every_file: false }
    }

    pub(crate) fn with_listing(self, listing: Listing) -> Self {
        Self { listing: Some(listing), ..self }
    }

    pub(super) fn with_statistics(self, statistics: Statistics) -> Self {
        Self { statistics: Some(statistics), ..self }
    }

    /// With `opens`, not even a count is answered from the log, whose old versions outlive their files.
    pub(crate) fn opening_every_file(self, opens: bool) -> Self {
        Self { opens_every_file: opens, ..self }
    }

    fn outputs(&self, columns: &[usize]) -> Vec<Output> {
        let (fields, mut decoded) = (&self.source.metadata.schema.fields, 0..);
        let output = |column: &usize| match fields.get(*column) {
            Some(field) => Output::Column(Box::new(field.clone()), decoded.next().unwrap_or_default()),
            None if *column == fields.len() => Output::File,
            None => Output::Position,
        };
        columns.iter().map(output).collect()
    }

    async fn plan(&self, outputs: Vec<Output>, filter: Predicate) -> lagoa_table::Result<Plan> {
        let source = self.source.clone();
        let Some(listing) = &self.listing else {
            let table =
                source.table.as_ref().ok_or_else(|| Error::internal("a scan has neither a log nor files"))?;
            let Listing { files, skipped, filter } = table.list(filter).await?;
            return Ok(Plan::new(source, outputs, filter, (0..).zip(files).collect(), skipped));
        };
        let may_match = |(_, file): &(_, &lagoa_table::DataFile)| {
            file.judge(&source.metadata.schema, &filter) != Verdict::None
        };
        let files: Vec<_> =
            (0..).zip(&listing.files).filter(may_match).map(|(id, file)| (id, file.clone())).collect();
        let skipped = listing.skipped + listing.files.len() - files.len();
        Ok(Plan::new(source, outputs, Predicate::And(vec![listing.filter.clone(), filter]), files, skipped))
    }
}

#[async_trait]
impl TableProvider for Provider {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn statistics(&self) -> Option<Statistics> {
        self.statistics.clone()
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        _limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let columns = projection.cloned().unwrap_or_else(|| (0..self.schema.fields().len()).collect());
        let filters: Vec<_> = filters.iter().cloned().map(unnormalize_col).collect();
        let filter = Translator::new(self.source.metadata.schema.fields.iter().map(Some))
            .logical(&filters, &DFSchema::try_from(self.schema.clone())?);
        let filter =
            if self.opens_every_file { Predicate::And(vec![filter, Predicate::Opaque]) } else { filter };
        let filter = if crate::session::prunes(state.config()) { filter } else { Predicate::Opaque };
        let plan = self.plan(self.outputs(&columns), filter).await.map_err(to_datafusion)?;
        plan.announce(&Progress::of(state.config()));
        let schema = Arc::new(self.schema.project(&columns)?);
        Ok(Arc::new(ScanExec::new(plan, schema, state.config().target_partitions())))
    }
}
