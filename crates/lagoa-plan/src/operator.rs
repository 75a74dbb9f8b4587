//! A step of a physical plan that the optimizer leaves as it is.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExprRef};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning, PlanProperties,
};
use futures::stream::BoxStream;
use lagoa_spark::Result;

pub type Plan = Arc<dyn ExecutionPlan>;
pub type Output = Result<BoxStream<'static, Result<RecordBatch>>>;

/// What a [`Node`] does. Its `Display` is its line in a plan.
pub trait Operator: fmt::Display + Send + Sync + 'static {
    fn execute(self: Arc<Self>, inputs: &[Plan], partition: usize, context: Arc<TaskContext>) -> Output;
}

pub struct Node<O> {
    pub operator: Arc<O>,
    inputs: Vec<Plan>,
    properties: Arc<PlanProperties>,
}

fn unordered(schema: SchemaRef, partitions: usize) -> Arc<PlanProperties> {
    let (nothing, partitions) =
        (EquivalenceProperties::new(schema), Partitioning::UnknownPartitioning(partitions));
    Arc::new(PlanProperties::new(nothing, partitions, EmissionType::Incremental, Boundedness::Bounded))
}

impl<O: Operator> Node<O> {
    pub fn leaf(operator: O, schema: SchemaRef, partitions: usize) -> Plan {
        Self::with(operator, Vec::new(), unordered(schema, partitions))
    }

    /// It has the partitions of `input`.
    pub fn over(operator: O, schema: SchemaRef, input: Plan) -> Plan {
        let partitions = input.output_partitioning().partition_count();
        Self::with(operator, vec![input], unordered(schema, partitions))
    }

    pub fn with(operator: O, inputs: Vec<Plan>, properties: Arc<PlanProperties>) -> Plan {
        Arc::new(Self { operator: Arc::new(operator), inputs, properties })
    }

    /// The operator of `plan`, if it has one of this type.
    pub fn of(plan: &Plan) -> Option<&Arc<O>> {
        plan.downcast_ref::<Self>().map(|node| &node.operator)
    }
}

impl<O: Operator> fmt::Debug for Node<O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.operator.fmt(f)
    }
}

impl<O: Operator> DisplayAs for Node<O> {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        self.operator.fmt(f)
    }
}

impl<O: Operator> ExecutionPlan for Node<O> {
    fn name(&self) -> &str {
        std::any::type_name::<O>()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        self.inputs.iter().collect()
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false; self.inputs.len()]
    }

    fn with_new_children(self: Arc<Self>, inputs: Vec<Plan>) -> Result<Plan> {
        let count =
            |inputs: &[Plan]| inputs.first().map(|input| input.output_partitioning().partition_count());
        let properties = match count(&inputs) {
            Some(partitions) if count(&self.inputs) != Some(partitions) => {
                unordered(self.schema(), partitions)
            }
            _ => Arc::clone(&self.properties),
        };
        Ok(Arc::new(Self { operator: Arc::clone(&self.operator), inputs, properties }))
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let batches = Arc::clone(&self.operator).execute(&self.inputs, partition, context)?;
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}
