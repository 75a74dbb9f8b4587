//! The scan as a node of a physical plan.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, Statistics};
use datafusion::execution::TaskContext;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_expr_common::physical_expr::fmt_sql;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::filter_pushdown::{
    ChildPushdownResult, FilterPushdownPhase, FilterPushdownPropagation, PushedDown,
};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::projection::{ProjectionExec, ProjectionExpr};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties, SendableRecordBatchStream,
    StatisticsArgs,
};
use futures::TryStreamExt;
use lagoa_table::{Verdict, judge};

use super::pieces::{Output, Piece, Plan, Pushed, Reader};
use super::sieve::{Test, renumbered};
use super::{statistics, to_datafusion};
use crate::progress::Progress;

/// Whether a filter over these columns may prune.
type Trusts = fn(&Arc<dyn PhysicalExpr>, &Schema) -> bool;

#[derive(Debug, Clone)]
pub(crate) struct ScanExec {
    pub(super) plan: Arc<Plan>,
    pub(super) partitions: Arc<[Vec<Piece>]>,
    pub(super) pushed: Pushed,
    /// What `pushed` tests, to be shown.
    pub(super) filters: Vec<Arc<dyn PhysicalExpr>>,
    trusts: Trusts,
    statistics: Arc<Statistics>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl ScanExec {
    pub(super) fn new(plan: Plan, schema: SchemaRef, most_partitions: usize) -> Self {
        let partitions = plan.split(most_partitions);
        let files: Vec<_> = plan.files.iter().map(|(_, file)| file.clone()).collect();
        let unfiltered = judge(&plan.filter, &|_, _| Verdict::Some) == Verdict::All;
        let statistics = statistics::estimate(&files, plan.outputs.iter().map(Output::field), unfiltered);
        let shown = (0..schema.fields().len()).collect();
        let pushed = Pushed { all: schema.clone(), shown, tests: Vec::new(), runtime_filters: Vec::new() };
        let properties = PlanProperties::new(
            EquivalenceProperties::new(schema),
            Partitioning::UnknownPartitioning(partitions.len()),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        Self {
            plan: Arc::new(plan),
            partitions: partitions.into(),
            pushed,
            filters: Vec::new(),
            trusts: |_, _| true,
            statistics: Arc::new(statistics),
            properties: Arc::new(properties),
            metrics: ExecutionPlanMetricsSet::new(),
        }
    }

    /// A scan that was planned elsewhere. Its `pushed` has no tests yet.
    pub(super) fn planned(
        plan: Plan,
        partitions: Vec<Vec<Piece>>,
        mut pushed: Pushed,
        filters: Vec<Arc<dyn PhysicalExpr>>,
        properties: Arc<PlanProperties>,
    ) -> lagoa_table::Result<Self> {
        for filter in &filters {
            pushed.tests.extend(Test::each_of(filter, &pushed.all)?);
        }
        Ok(Self {
            plan: Arc::new(plan),
            partitions: partitions.into(),
            pushed,
            filters,
            trusts: |_, _| true,
            statistics: Arc::new(Statistics::new_unknown(properties.eq_properties.schema())),
            properties,
            metrics: ExecutionPlanMetricsSet::new(),
        })
    }

    /// The scan, with only those runtime filters that it `trusts`.
    pub(super) fn pruning_only_by(self, trusts: Trusts) -> Self {
        Self { trusts, ..self }
    }

    /// The scan that does the work of `filter`, which is directly above this one.
    pub(super) fn filtered_by(&self, filter: &FilterExec) -> Result<Self> {
        let mut scan = self.clone();
        let predicate = renumbered(filter.predicate().clone(), |column| self.pushed.shown[column])?;
        scan.pushed.tests.extend(Test::each_of(&predicate, &self.pushed.all).map_err(to_datafusion)?);
        scan.filters.push(predicate);
        scan.in_place_of(filter, filter.projection().as_deref())
    }

    /// The scan that stands for `node`, which shows some of its `columns` or all.
    fn in_place_of(mut self, node: &dyn ExecutionPlan, columns: Option<&[usize]>) -> Result<Self> {
        if let Some(columns) = columns {
            self.pushed.shown = columns.iter().map(|column| self.pushed.shown[*column]).collect();
        }
        let statistics = node.statistics_from_inputs(&[self.statistics], &StatisticsArgs::new())?;
        // Bounds are estimates, so no count that is derived from them is exact.
        let statistics = Arc::new(Arc::unwrap_or_clone(statistics).to_inexact());
        Ok(Self { statistics, properties: node.properties().clone(), ..self })
    }
}

impl DisplayAs for ScanExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let schema = self.schema();
        let columns: Vec<_> = schema.fields().iter().map(|field| field.name().as_str()).collect();
        let Plan { source, kept, skipped, .. } = self.plan.as_ref();
        let (name, columns) = (&source.name, columns.join(", "));
        write!(f, "Scan: {name}, files kept: {kept}, files skipped: {skipped}, columns: [{columns}]")?;
        self.filters.iter().try_for_each(|filter| write!(f, ", filter: {}", fmt_sql(filter.as_ref())))
    }
}

impl ExecutionPlan for ScanExec {
    fn name(&self) -> &str {
        "Scan"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        for filter in self.filters.iter().chain(&self.pushed.runtime_filters) {
            if visit(filter)? == TreeNodeRecursion::Stop {
                return Ok(TreeNodeRecursion::Stop);
            }
        }
        Ok(TreeNodeRecursion::Continue)
    }

    fn statistics_from_inputs(
        &self,
        _: &[Arc<Statistics>],
        args: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        if args.partition().is_none() || self.partitions.len() == 1 {
            return Ok(self.statistics.clone());
        }
        let mut share = self.statistics.as_ref().clone().to_inexact();
        share.num_rows = share.num_rows.map(|rows| rows / self.partitions.len());
        share.total_byte_size = share.total_byte_size.map(|bytes| bytes / self.partitions.len());
        Ok(Arc::new(share))
    }

    fn try_swapping_with_projection(&self, above: &ProjectionExec) -> Result<Option<Arc<dyn ExecutionPlan>>> {
        let same_column = |shown: &ProjectionExpr| {
            shown
                .expr
                .downcast_ref::<Column>()
                .filter(|column| column.name() == shown.alias)
                .map(Column::index)
        };
        let columns: Option<Vec<_>> = above.expr().iter().map(same_column).collect();
        let columns =
            columns.filter(|columns| columns.is_sorted_by(|a, b| a < b) && !self.filters.is_empty());
        columns.map(|columns| Ok(Arc::new(self.clone().in_place_of(above, Some(&columns))?) as _)).transpose()
    }

    fn handle_child_pushdown_result(
        &self,
        phase: FilterPushdownPhase,
        offered: ChildPushdownResult,
        _: &ConfigOptions,
    ) -> Result<FilterPushdownPropagation<Arc<dyn ExecutionPlan>>> {
        // We may pass over any of them, so the plan above must keep them all.
        let kept_above =
            FilterPushdownPropagation::with_parent_pushdown_result(vec![
                PushedDown::No;
                offered.parent_filters.len()
            ]);
        if phase != FilterPushdownPhase::Post || offered.parent_filters.is_empty() {
            return Ok(kept_above);
        }
        let mut scan = self.clone();
        let filters = offered.parent_filters.into_iter().map(|offer| offer.filter);
        for filter in filters.filter(|filter| (self.trusts)(filter, &self.schema())) {
            scan.pushed.runtime_filters.push(renumbered(filter, |column| self.pushed.shown[column])?);
        }
        scan.statistics = Arc::new(scan.statistics.as_ref().clone().to_inexact());
        Ok(kept_above.with_updated_node(Arc::new(scan)))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let pieces = self.partitions.get(partition).cloned().unwrap_or_default();
        let reader = Reader::new(
            self.plan.clone(),
            self.schema(),
            self.pushed.clone(),
            &self.metrics,
            partition,
            if self.plan.is_counted { Progress::of(context.session_config()) } else { Progress::new() },
        );
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), reader.read(pieces).map_err(to_datafusion))))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }
}
