//! A step of a physical plan that passes its input's rows on as they are.

use std::fmt;
use std::sync::Arc;

use datafusion::common::Statistics;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, StatisticsArgs,
};
use lagoa_spark::{Result, error};

pub(super) use crate::Plan;

/// What a [`Relay`] is there for.
pub(super) trait Duty: Clone + fmt::Debug + Send + Sync + 'static {
    const NAME: &str;

    fn execute(
        &self,
        input: &Plan,
        partition: usize,
        cx: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        input.execute(partition, cx)
    }

    fn statistics(&self, input: &Plan) -> Statistics {
        Statistics::new_unknown(&input.schema())
    }
}

#[derive(Debug)]
pub(super) struct Relay<D> {
    pub input: Plan,
    pub duty: D,
}

impl<D: Duty> DisplayAs for Relay<D> {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(D::NAME)
    }
}

impl<D: Duty> ExecutionPlan for Relay<D> {
    fn name(&self) -> &str {
        D::NAME
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.input.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    fn maintains_input_order(&self) -> Vec<bool> {
        vec![true]
    }

    fn with_new_children(self: Arc<Self>, mut inputs: Vec<Plan>) -> Result<Plan> {
        let input = inputs.pop().ok_or_else(|| error::internal("a relay has an input"))?;
        Ok(Arc::new(Self { input, duty: self.duty.clone() }))
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    /// What holds for one run need not hold for the next, so the steps of a recursion do without.
    fn reset_state(self: Arc<Self>) -> Result<Plan> {
        Ok(Arc::clone(&self.input))
    }

    fn statistics_from_inputs(&self, _: &[Arc<Statistics>], _: &StatisticsArgs) -> Result<Arc<Statistics>> {
        Ok(Arc::new(self.duty.statistics(&self.input)))
    }

    fn execute(&self, partition: usize, cx: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        self.duty.execute(&self.input, partition, cx)
    }
}
