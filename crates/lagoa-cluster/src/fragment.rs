//! A stage as a node of the plan that Ballista is given.
//!
//! Its first child is a table with a partition for each share. Ballista cuts such a table down to a task's own
//! partition, so each executor is sent only the shares that it works on. The other children are its inputs.

use std::fmt;
use std::sync::Arc;

use arrow::array::{AsArray, LargeBinaryArray, RecordBatch, UInt64Array};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef, UInt64Type};
use ballista_core::serde::BallistaPhysicalExtensionCodec;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::error::DataFusionError;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{Distribution, EquivalenceProperties, PhysicalExprRef};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning, PlanProperties,
};
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};
use futures::TryStreamExt;
use lagoa_table::wire::{self, Blob};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{Input, Stage};

pub(crate) type Plan = Arc<dyn ExecutionPlan>;

/// What the tasks of a stage have in common.
#[derive(Serialize, Deserialize)]
pub(crate) struct Common {
    pub job: Uuid,
    pub shared: Arc<Blob>,
    pub stage: usize,
    pub schema: SchemaRef,
    pub plan: Blob,
    pub inputs: Vec<Feed>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Feed {
    /// Whether a task has all the input's partitions, or else only its own.
    pub is_whole: bool,
    /// How many tasks send rows to each partition.
    pub senders: usize,
}

impl Feed {
    fn of(input: &Input) -> Self {
        let senders = if let Input::Hashed { from, .. } = input { from.shares.len() } else { 1 };
        Self { is_whole: matches!(input, Input::Whole(_)), senders }
    }
}

#[derive(Clone)]
pub(crate) struct Fragment {
    pub common: Arc<Common>,
    pub children: Vec<Plan>,
    properties: Arc<PlanProperties>,
}

impl Fragment {
    fn plan(common: Arc<Common>, children: Vec<Plan>) -> Plan {
        let partitions = children.first().map_or(0, |shares| shares.output_partitioning().partition_count());
        let properties = PlanProperties::new(
            EquivalenceProperties::new(common.schema.clone()),
            Partitioning::UnknownPartitioning(partitions),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        Arc::new(Self { common, children, properties: Arc::new(properties) })
    }

    /// The number that one of its partitions has in the whole stage, and that partition's share.
    pub async fn share(&self, partition: usize, context: Arc<TaskContext>) -> Result<(usize, Blob)> {
        let row = self.children[0].execute(partition, context)?.try_next().await?;
        let row = row.ok_or_else(|| internal_datafusion_err!("a task has no share"))?;
        let number = row.column(0).as_primitive::<UInt64Type>().value(0) as usize;
        Ok((number, row.column(1).as_binary::<i64>().value(0).to_vec().into()))
    }

    /// The plan of `stage` and all below it, which Ballista cuts where the stages meet.
    pub fn of(job: Uuid, shared: &Arc<Blob>, stage: Stage) -> Result<Plan> {
        let Stage { id, schema, plan, shares, inputs } = stage;
        let feeds = inputs.iter().map(Feed::of).collect();
        let (partitions, mut children) = (shares.len(), vec![table_of(shares)?]);
        for input in inputs {
            children.push(match input {
                Input::Hashed { from, keys } => {
                    let key = |at: usize| Arc::new(Column::new(from.schema.field(at).name(), at)) as _;
                    let by = Partitioning::Hash(keys.into_iter().map(key).collect(), partitions);
                    Arc::new(RepartitionExec::try_new(Self::of(job, shared, from)?, by)?)
                }
                Input::Whole(from) => Arc::new(CoalescePartitionsExec::new(Self::of(job, shared, from)?)),
                Input::Union(all) => UnionExec::try_new(
                    all.into_iter().map(|one| Self::of(job, shared, one)).collect::<Result<_>>()?,
                )?,
            });
        }
        Ok(Self::plan(
            Arc::new(Common { job, shared: shared.clone(), stage: id, schema, plan, inputs: feeds }),
            children,
        ))
    }
}

/// Each partition has one row: its number and its share.
fn table_of(shares: Vec<Blob>) -> Result<Plan> {
    let fields = [("partition", DataType::UInt64), ("share", DataType::LargeBinary)];
    let schema = Arc::new(Schema::new(Vec::from(fields.map(|(name, ty)| Field::new(name, ty, false)))));
    let partition = |(number, share): (u64, Blob)| {
        let (number, share) = (UInt64Array::from(vec![number]), LargeBinaryArray::from_vec(vec![&share]));
        Ok(vec![RecordBatch::try_new(schema.clone(), vec![Arc::new(number), Arc::new(share)])?])
    };
    let partitions = (0..).zip(shares).map(partition).collect::<Result<Vec<_>>>()?;
    Ok(MemorySourceConfig::try_new_exec(&partitions, schema, None)?)
}

impl fmt::Debug for Fragment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Stage {}", self.common.stage)
    }
}

impl DisplayAs for Fragment {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{self:?}")
    }
}

impl ExecutionPlan for Fragment {
    fn name(&self) -> &str {
        "Stage"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        self.children.iter().collect()
    }

    /// Ballista leaves a task all of an input that must be a single partition.
    fn required_input_distribution(&self) -> Vec<Distribution> {
        let required = |is_whole| {
            if is_whole { Distribution::SinglePartition } else { Distribution::UnspecifiedDistribution }
        };
        [false].into_iter().chain(self.common.inputs.iter().map(|feed| feed.is_whole)).map(required).collect()
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false; self.children.len()]
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        Ok(Self::plan(self.common.clone(), children))
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        crate::task::execute(self, partition, context)
    }
}

/// Carries fragments and Ballista's own nodes from the scheduler to the executors.
#[derive(Debug, Default)]
pub(crate) struct Codec(BallistaPhysicalExtensionCodec);

/// How a fragment starts. No message of Protocol Buffers does.
const MARK: u8 = 0;

fn external(error: lagoa_table::Error) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}

impl PhysicalExtensionCodec for Codec {
    fn try_encode(
        &self,
        node: Plan,
        out: &mut Vec<u8>,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        let Some(fragment) = node.downcast_ref::<Fragment>() else {
            return self.0.try_encode(node, out, converter);
        };
        out.push(MARK);
        out.extend_from_slice(&wire::encode(&fragment.common).map_err(external)?);
        Ok(())
    }

    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[Plan],
        context: &TaskContext,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Plan> {
        match bytes {
            [MARK, common @ ..] => {
                Ok(Fragment::plan(wire::decode(common).map_err(external)?, inputs.to_vec()))
            }
            _ => self.0.try_decode(bytes, inputs, context, converter),
        }
    }
}
