//! Runs a plan once for several readers.
//!
//! A plan that is read twice is normally run twice. If it draws random values, the readers would then
//! disagree, so its rows are kept in memory instead, under the memory limit.

use std::fmt;
use std::sync::{Arc, OnceLock};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::DataFusionError;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::logical_expr::{Expr, LogicalPlan, TableType};
use datafusion::physical_plan::execute_stream;
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, TryFutureExt, TryStreamExt};
use lagoa_spark::Result;

use crate::{Node, Operator, Output, Plan, Planner, nodes, subquery};

type Kept = Arc<(Vec<RecordBatch>, MemoryReservation)>;
type Run = Shared<BoxFuture<'static, std::result::Result<Kept, Arc<DataFusionError>>>>;

impl Planner<'_> {
    /// Whether two runs of `plan` could differ, and one run could be kept for both.
    pub(crate) fn is_unrepeatable(&self, plan: &LogicalPlan) -> bool {
        draws_at_random(plan) && subquery::outer_references(plan).is_empty() && !self.is_in_recursion()
    }

    /// A plan with the columns of `plan`, of which every copy yields the same rows.
    pub(crate) fn repeatable(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        if !self.is_unrepeatable(&plan) {
            return Ok(plan);
        }
        let ids = plan.schema().columns();
        let fields = plan.schema().fields().iter().map(|field| field.as_ref().clone().with_nullable(true));
        let schema = Arc::new(arrow::datatypes::Schema::new(fields.collect::<Vec<_>>()));
        let kept =
            self.scan(Arc::new(Once { plan, schema, run: Arc::default() }), &["kept".to_owned()], &[])?;
        let exprs = kept.columns.iter().zip(ids).map(|(column, id)| column.expr().alias(id.name)).collect();
        nodes::project(kept.plan, exprs)
    }
}

fn draws_at_random(plan: &LogicalPlan) -> bool {
    let stop_if = |found| Ok(if found { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue });
    let search = |node: &LogicalPlan| {
        Ok(node.apply_expressions(|e| stop_if(e.is_volatile()))? == TreeNodeRecursion::Stop)
    };
    plan.exists(search).unwrap_or(true)
}

#[derive(Debug)]
struct Once {
    plan: LogicalPlan,
    schema: SchemaRef,
    run: Arc<OnceLock<Run>>,
}

#[async_trait]
impl TableProvider for Once {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Plan> {
        let plan = session.create_physical_plan(&self.plan).await?;
        let columns = projection.cloned().unwrap_or_else(|| (0..self.schema.fields().len()).collect());
        let shown = Arc::new(self.schema.project(&columns)?);
        Ok(Node::leaf(
            SharedRows { plan, columns, schema: self.schema(), run: Arc::clone(&self.run) },
            shown,
            1,
        ))
    }
}

/// Some `columns` of the rows of `plan`. The first of its readers to be run runs it for all.
pub struct SharedRows {
    pub plan: Plan,
    pub columns: Vec<usize>,
    schema: SchemaRef,
    run: Arc<OnceLock<Run>>,
}

impl SharedRows {
    /// The same for all readers of one plan, while they exist.
    pub fn identity(&self) -> usize {
        Arc::as_ptr(&self.run).addr()
    }
}

impl fmt::Display for SharedRows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("SharedRows")
    }
}

impl Operator for SharedRows {
    fn execute(self: Arc<Self>, _: &[Plan], _: usize, context: Arc<TaskContext>) -> Output {
        let start = || {
            keep(Arc::clone(&self.plan), Arc::clone(&self.schema), context).map_err(Arc::new).boxed().shared()
        };
        let kept = self.run.get_or_init(start).clone().map_err(DataFusionError::Shared);
        let shown = move |batch: RecordBatch| Ok(batch.project(&self.columns)?);
        let batches = kept.map_ok(|kept| futures::stream::iter(kept.0.clone().into_iter().map(shown)));
        Ok(Box::pin(batches.try_flatten_stream()))
    }
}

async fn keep(plan: Plan, schema: SchemaRef, context: Arc<TaskContext>) -> Result<Kept> {
    let memory = MemoryConsumer::new("rows that are read twice").register(context.memory_pool());
    let (mut stream, mut batches) = (execute_stream(plan, context)?, Vec::new());
    while let Some(batch) = stream.try_next().await? {
        memory.try_grow(batch.get_array_memory_size())?;
        let rows = arrow::array::RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        batches.push(RecordBatch::try_new_with_options(
            Arc::clone(&schema),
            batch.columns().to_vec(),
            &rows,
        )?);
    }
    Ok(Arc::new((batches, memory)))
}
