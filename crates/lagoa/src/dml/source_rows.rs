//! A MERGE's source, run once and kept.
//!
//! Its keys prune the target, and the join must then see the very rows that
//! gave those keys, even if the source is random. It is kept in memory while it
//! takes at most a share of the limit, and otherwise on disk. On a cluster, the executors keep it.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::Statistics;
use datafusion::common::stats::Precision;
use datafusion::common::utils::memory::get_record_batch_memory_size;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::provider_as_source;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryLimit, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, SessionState};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, TableType};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, SpillMetrics};
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use datafusion::physical_plan::{ExecutionPlan, SpillManager, execute_stream};
use futures::{TryStreamExt, stream};
use lagoa_table::{Comparison, FieldId, Predicate, Result, Test, Value};

use super::Ours;
use crate::cluster::Remote;
use crate::error::from_datafusion;
use crate::streams::partition;

/// The join's hash table and the writer need the rest.
const SHARE_OF_MEMORY: usize = 4;
/// Beyond this many keys, only their range prunes.
const MOST_KEYS: usize = 1 << 20;

/// The values that the source gives for one of the target's fields.
pub(crate) struct KeySet {
    field: FieldId,
    /// `None` once it has failed, which the join will report if it comes to that row.
    expr: Option<Arc<dyn PhysicalExpr>>,
    matches_null: bool,
    has_null: bool,
    values: Vec<Value>,
    /// Whether `values` has been cut down to its least and greatest.
    is_range: bool,
}

impl KeySet {
    pub(super) fn new(field: FieldId, expr: Arc<dyn PhysicalExpr>, matches_null: bool) -> Self {
        Self { field, expr: Some(expr), matches_null, has_null: false, values: Vec::new(), is_range: false }
    }

    fn see(&mut self, batch: &RecordBatch) {
        let keys =
            self.expr.as_ref().and_then(|expr| expr.evaluate(batch).ok()?.into_array(batch.num_rows()).ok());
        if keys.and_then(|keys| self.add(&keys)).is_none() {
            self.expr = None;
        }
    }

    fn add(&mut self, keys: &ArrayRef) -> Option<()> {
        self.has_null |= keys.logical_null_count() > 0;
        for row in (0..keys.len()).filter(|row| keys.is_valid(*row)) {
            let key = Value::at(keys, row)?;
            if self.values.last() != Some(&key) {
                self.values.push(key);
            }
        }
        self.is_range |= self.values.len() > MOST_KEYS;
        if self.is_range {
            self.values = vec![self.values.iter().min()?.clone(), self.values.iter().max()?.clone()];
        }
        Some(())
    }

    /// True of every target row that a source row can match.
    pub(super) fn predicate(self) -> Predicate {
        let on = |test| Predicate::Field(self.field, test);
        let values = match self.values.as_slice() {
            _ if self.expr.is_none() => return Predicate::Opaque,
            [least, greatest] if self.is_range => Predicate::And(vec![
                on(Test::Compare(Comparison::GreaterOrEqual, least.clone())),
                on(Test::Compare(Comparison::LessOrEqual, greatest.clone())),
            ]),
            _ => on(Test::one_of(self.values)),
        };
        Predicate::Or(
            [values]
                .into_iter()
                .chain((self.matches_null && self.has_null).then(|| on(Test::IsNull)))
                .collect(),
        )
    }
}

#[derive(Debug)]
pub(crate) struct SourceRows {
    schema: SchemaRef,
    batches: Vec<RecordBatch>,
    spilled: Option<Arc<dyn PartitionStream>>,
    memory: MemoryReservation,
}

/// Runs `plan`, shows its rows to `keys`, and gives a plan that yields them again. `state` is tuned for their join.
pub(super) async fn run_source(
    state: &mut SessionState,
    plan: &LogicalPlan,
    keys: &mut [KeySet],
) -> Result<LogicalPlan> {
    let physical = state.create_physical_plan(plan).await.ours()?;
    let Some(remote) = Remote::of(state.config()) else {
        let rows = SourceRows::keep(state, execute_stream(physical, state.task_ctx()).ours()?, keys).await?;
        rows.tune(state);
        return scan_like(Arc::new(rows), plan);
    };
    let kept = remote.keep(physical, state.task_ctx()).await?;
    let read = keys.iter().flat_map(|keys| &keys.expr).flat_map(collect_columns).map(|column| column.index());
    let read = Vec::from_iter(BTreeSet::from_iter(read));
    if read.is_empty() {
        keys.iter_mut().for_each(|keys| keys.expr = None);
    } else {
        let mut rows = kept.columns(read)?;
        while let Some(batch) = rows.try_next().await? {
            keys.iter_mut().for_each(|keys| keys.see(&batch));
        }
    }
    scan_like(Arc::new(kept), plan)
}

/// A plan with the columns of `like`, which the `rows` came from.
fn scan_like(rows: Arc<dyn TableProvider>, like: &LogicalPlan) -> Result<LogicalPlan> {
    let scan = LogicalPlanBuilder::scan("source", provider_as_source(rows), None).ours()?;
    let columns = scan.schema().columns().into_iter().zip(like.schema().iter());
    let renamed: Vec<_> = columns
        .map(|(column, (table, field))| Expr::Column(column).alias_qualified(table.cloned(), field.name()))
        .collect();
    scan.project(renamed).and_then(LogicalPlanBuilder::build).ours()
}

impl SourceRows {
    pub(crate) async fn keep(
        state: &SessionState,
        mut rows: SendableRecordBatchStream,
        keys: &mut [KeySet],
    ) -> Result<Self> {
        let runtime = state.runtime_env();
        let budget = match runtime.memory_pool.memory_limit() {
            MemoryLimit::Finite(limit) => limit / SHARE_OF_MEMORY,
            MemoryLimit::Infinite | MemoryLimit::Unknown => usize::MAX,
        };
        let memory = MemoryConsumer::new("the source of a MERGE").register(&runtime.memory_pool);
        let schema = rows.schema();
        let manager = SpillManager::new(
            runtime.clone(),
            SpillMetrics::new(&ExecutionPlanMetricsSet::new(), 0),
            schema.clone(),
        );
        let (mut batches, mut file) = (Vec::new(), None);
        while let Some(batch) = rows.try_next().await.ours()? {
            keys.iter_mut().for_each(|keys| keys.see(&batch));
            let size = get_record_batch_memory_size(&batch);
            batches.push(batch);
            if file.is_none() && (memory.size() + size > budget || memory.try_grow(size).is_err()) {
                file = Some(manager.create_in_progress_file("the source of a MERGE").ours()?);
                memory.free();
            }
            if let Some(file) = &mut file {
                batches.drain(..).try_for_each(|batch| file.append_batch(&batch).map(drop)).ours()?;
            }
        }
        let file = file.map(|mut file| file.finish()).transpose().ours()?.flatten();
        let spilled = file.map(|file| {
            partition(&schema, move |_| {
                let rows = stream::iter([manager.read_spill_as_stream(file.clone(), None)]).try_flatten();
                Box::pin(rows.map_err(from_datafusion))
            })
        });
        Ok(Self { schema, batches, spilled, memory })
    }

    /// Chooses the join: a hash join cannot spill, so rows on disk are sorted and merged instead.
    fn tune(&self, state: &mut SessionState) {
        let optimizer = &mut state.config_mut().options_mut().optimizer;
        if self.spilled.is_some() {
            optimizer.prefer_hash_join = false;
        } else {
            // One hash table that all threads probe, so the target's rows need no shuffle.
            optimizer.hash_join_single_partition_threshold =
                optimizer.hash_join_single_partition_threshold.max(self.memory.size() * 4);
        }
    }
}

#[async_trait]
impl TableProvider for SourceRows {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    /// DataFusion's own guess counts a page of texts once for each batch that shows it, and hashes the target instead.
    fn statistics(&self) -> Option<Statistics> {
        let rows = Precision::Inexact(self.batches.iter().map(RecordBatch::num_rows).sum());
        self.spilled.is_none().then(|| Statistics::new_unknown(&self.schema).with_num_rows(rows))
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> datafusion::error::Result<Arc<dyn ExecutionPlan>> {
        let schema = self.schema.clone();
        Ok(match self.spilled.clone() {
            Some(spilled) => {
                Arc::new(StreamingTableExec::try_new(schema, vec![spilled], projection, [], false, None)?)
            }
            None => MemorySourceConfig::try_new_exec(
                std::slice::from_ref(&self.batches),
                schema,
                projection.cloned(),
            )?,
        })
    }
}
