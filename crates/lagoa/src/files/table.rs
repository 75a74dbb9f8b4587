//! The `TableProvider` of plain files: their own columns, those that their folders give, and the hidden ones.

use std::fmt;
use std::sync::Arc;

use arrow::array::*;
use arrow::compute::and;
use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{ColumnStatistics, DFSchema, Statistics};
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use lagoa_plan::Node;
use lagoa_table::{Entry, Result};

use super::scan::{Decoder, FileScan, Layout};
use super::{FAULT, LINE, OfFiles, Opened, TEXT, has_column};
use crate::cluster::is_remote;
use crate::progress::Progress;

pub(super) enum Content {
    Whole(Decoder),
    /// With the folders' columns, and last each row's file and position.
    Parquet(Arc<dyn TableProvider>),
}

pub(super) struct FileTable {
    content: Content,
    files: Vec<Entry>,
    /// The content's columns, then those of `of_files`, then the notes.
    schema: SchemaRef,
    own: usize,
    /// A row for each file.
    of_files: RecordBatch,
}

/// Spark's fields.
fn metadata(files: &[Entry]) -> Result<ArrayRef> {
    let text =
        |of: fn(&Entry) -> String| Arc::new(StringArray::from_iter_values(files.iter().map(of))) as ArrayRef;
    let number =
        |of: fn(&Entry) -> i64| Arc::new(Int64Array::from_iter_values(files.iter().map(of))) as ArrayRef;
    let modified = TimestampMicrosecondArray::from_iter_values(files.iter().map(|file| file.modified));
    let (fields, columns): (Vec<_>, _) = [
        ("file_path", text(|file| file.location.to_uri())),
        ("file_name", text(|file| file.location.name().to_owned())),
        ("file_size", number(|file| file.size as i64)),
        ("file_block_start", number(|_| 0)),
        ("file_block_length", number(|file| file.size as i64)),
        ("file_modification_time", Arc::new(modified.with_timezone("UTC")) as ArrayRef),
    ]
    .into_iter()
    .map(|(name, values)| (Field::new(name, values.data_type().clone(), true), values))
    .unzip();
    Ok(Arc::new(StructArray::try_new(fields.into(), columns, None)?))
}

impl FileTable {
    /// A column that the files have themselves outranks one of `of_files`.
    pub(super) fn open(
        content: Content,
        files: Vec<Entry>,
        mut of_files: Vec<OfFiles>,
        has_notes: bool,
    ) -> Result<Opened> {
        let own: Fields = match &content {
            Content::Whole(Decoder::Text(text, _)) => text.fields(),
            Content::Whole(Decoder::Binary(binary)) => binary.reading.fields.clone(),
            Content::Parquet(parquet) => {
                parquet.schema().fields().iter().rev().skip(2).rev().cloned().collect()
            }
        };
        of_files.retain(|(name, _)| !has_column(&own, name));
        // As in Spark, it makes way for a column of its name.
        let mut hidden = String::from("_metadata");
        while has_column(&own, &hidden) || of_files.iter().any(|(name, _)| *name == hidden) {
            hidden.insert(0, '_');
        }
        of_files.push((hidden.clone(), metadata(&files)?));
        let of_files = RecordBatch::try_from_iter_with_nullable(
            of_files.into_iter().map(|(name, values)| (name, values, true)),
        )?;
        let notes = [(LINE, DataType::Int64), (FAULT, DataType::Utf8View), (TEXT, DataType::Utf8View)];
        let notes: Fields =
            notes.into_iter().filter(|_| has_notes).map(|(name, ty)| Field::new(name, ty, true)).collect();
        let hidden = std::iter::once(hidden).chain(notes.iter().map(|note| note.name().clone())).collect();
        let schema = Schema::new(
            own.iter().chain(of_files.schema_ref().fields()).chain(&notes).cloned().collect::<Fields>(),
        );
        let table = Self { content, files, schema: schema.into(), own: own.len(), of_files };
        Ok(Opened { provider: Arc::new(table), hidden })
    }

    fn is_about_files(&self, filter: &Expr) -> bool {
        let columns = filter.column_refs();
        let is_of_file = |name| self.of_files.column_by_name(name).is_some();
        !filter.is_volatile() && !columns.is_empty() && columns.iter().all(|column| is_of_file(&column.name))
    }

    /// The places of the files that may pass. A filter that cannot be judged here keeps them all.
    fn kept(&self, state: &dyn Session, filters: &[Expr]) -> Vec<usize> {
        let judge = |filter: &Expr| -> datafusion::common::Result<ArrayRef> {
            let schema = DFSchema::try_from(self.of_files.schema())?;
            let filter = state.create_physical_expr(unnormalize_col(filter.clone()), &schema)?;
            filter.evaluate(&self.of_files)?.into_array(self.files.len())
        };
        let verdicts = filters
            .iter()
            .filter(|filter| self.is_about_files(filter))
            .filter_map(|filter| judge(filter).ok());
        let all = BooleanArray::from(vec![true; self.files.len()]);
        let passes = verdicts.fold(all, |passes, verdict| {
            verdict.as_boolean_opt().and_then(|verdict| and(&passes, verdict).ok()).unwrap_or(passes)
        });
        (0..self.files.len()).filter(|at| passes.is_valid(*at) && passes.value(*at)).collect()
    }
}

impl fmt::Debug for FileTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "FileTable({} files)", self.files.len())
    }
}

#[async_trait]
impl TableProvider for FileTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn statistics(&self) -> Option<Statistics> {
        let Content::Parquet(parquet) = &self.content else { return None };
        let mut statistics = parquet.statistics()?;
        statistics.column_statistics.resize(self.schema.fields().len(), ColumnStatistics::new_unknown());
        Some(statistics)
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> datafusion::common::Result<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> datafusion::common::Result<Arc<dyn ExecutionPlan>> {
        let projection = projection.cloned().unwrap_or_else(|| (0..self.schema.fields().len()).collect());
        let mut read: Vec<_> = (0..self.own).filter(|at| projection.contains(at)).collect();
        let schema = Arc::new(self.schema.project(&projection)?);
        let layout = |read| Layout {
            schema: schema.clone(),
            projection: projection.clone(),
            read,
            own: self.own,
            of_files: self.of_files.clone(),
        };
        let parquet = match &self.content {
            Content::Parquet(parquet) => parquet,
            Content::Whole(decoder) => {
                let kept = self.kept(state, filters);
                Progress::of(state.config()).count_files(0, self.files.len() - kept.len());
                let kept = kept.into_iter().map(|at| (at, self.files[at].clone())).collect();
                // One partition uses every core of its machine, but only that machine.
                let most = if is_remote(state.config()) { state.config().target_partitions() } else { 1 };
                return Ok(FileScan::plan(decoder.clone(), layout(read), kept, most));
            }
        };
        let is_own = |filter: &&Expr| {
            filter.column_refs().iter().all(|column| parquet.schema().index_of(&column.name).is_ok())
        };
        let filters: Vec<_> = filters.iter().filter(is_own).cloned().collect();
        if projection.iter().all(|at| *at < self.own) {
            return parquet.scan(state, Some(&projection), &filters, limit).await;
        }
        read.extend([self.own, self.own + 1]);
        let plan = parquet.scan(state, Some(&read), &filters, limit).await?;
        Ok(Node::over(layout(read), schema, plan))
    }
}
