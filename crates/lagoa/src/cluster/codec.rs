//! The plan codec. DataFusion's own steps go as its Protocol Buffers, with Spark's functions in them. Each step of
//! ours leaves a [`Slot`] there, for a parcel that travels beside the plan.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::{internal_datafusion_err, internal_err};
use datafusion::error::Result as Outcome;
use datafusion::execution::TaskContext;
use datafusion::logical_expr::{AggregateUDF, ScalarUDF, WindowUDF};
use datafusion::physical_expr::expressions::Literal;
use datafusion::physical_expr::scalar_subquery::ScalarSubqueryExpr;
use datafusion::physical_expr::{
    AcrossPartitions, ConstExpr, EquivalenceProperties, Partitioning, PhysicalExprRef, PhysicalSortExpr,
};
use datafusion::physical_plan::PlanProperties;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion_proto::bytes::{
    physical_plan_from_bytes_with_proto_converter, physical_plan_to_bytes_with_proto_converter,
};
use datafusion_proto::physical_plan::PhysicalPlanNodeExt;
use datafusion_proto::physical_plan::to_proto::serialize_physical_expr_with_converter;
use datafusion_proto::physical_plan::{
    PhysicalExtensionCodec, PhysicalPlanDecodeContext, PhysicalProtoConverterExtension,
};
use datafusion_proto::protobuf::physical_expr_node::ExprType;
use datafusion_proto::protobuf::{PhysicalExprNode, PhysicalExtensionExprNode, PhysicalPlanNode};
use lagoa_plan::{Node, Operator, Output, Plan};
use lagoa_spark::origin::{self, Remaker};
use lagoa_table::wire::{self, Blob};
use lagoa_table::{Error, Result};
use prost_of_plans::Message;
use serde::{Deserialize, Serialize};

use super::subqueries::{Answers, value_of};
use crate::dml::Ours;
use crate::scan::to_datafusion;

/// The place of the stage's parcel with this number.
pub(super) struct Slot(pub usize);

impl fmt::Display for Slot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Slot {}", self.0)
    }
}

impl Operator for Slot {
    fn execute(self: Arc<Self>, _: &[Plan], _: usize, _: Arc<TaskContext>) -> Output {
        internal_err!("a plan ran before its parcels were opened")
    }
}

/// On the client it only packs.
#[derive(Debug, Clone, Default)]
pub(super) struct Codec {
    remaker: Option<Remaker>,
    answers: Answers,
}

pub(crate) fn pack_expr(expr: &PhysicalExprRef) -> Result<Blob> {
    let codec = Codec::default();
    Ok(codec.physical_expr_to_proto(expr, &codec).ours()?.encode_to_vec().into())
}

pub(super) fn pack_plan(plan: Plan) -> Result<Blob> {
    let codec = Codec::default();
    Ok(physical_plan_to_bytes_with_proto_converter(plan, &codec, &codec).ours()?.to_vec().into())
}

impl Codec {
    pub fn new(remaker: Remaker) -> Self {
        Self { remaker: Some(remaker), answers: Answers::default() }
    }

    pub fn expr(&self, packed: &[u8], schema: &Schema, context: &TaskContext) -> Result<PhysicalExprRef> {
        let expr = Message::decode(packed).map_err(|why| Error::internal(why.to_string()))?;
        self.proto_to_physical_expr(&expr, schema, &PhysicalPlanDecodeContext::new(context, self)).ours()
    }

    pub fn plan(&self, packed: &[u8], context: &TaskContext) -> Result<Plan> {
        physical_plan_from_bytes_with_proto_converter(packed, context, self, self).ours()
    }

    fn remaker(&self) -> Outcome<&Remaker> {
        self.remaker.as_ref().ok_or_else(|| internal_datafusion_err!("a plan was unpacked on the client"))
    }
}

impl PhysicalExtensionCodec for Codec {
    fn try_encode(
        &self,
        node: Plan,
        out: &mut Vec<u8>,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Outcome<()> {
        let Some(slot) = Node::<Slot>::of(&node) else {
            return internal_err!("{} cannot be sent", node.name());
        };
        let packed = Declared::of(node.properties()).and_then(|declared| wire::encode(&(slot.0, declared)));
        *out = packed.map_err(to_datafusion)?.into_vec();
        Ok(())
    }

    fn try_decode(
        &self,
        packed: &[u8],
        inputs: &[Plan],
        context: &TaskContext,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Outcome<Plan> {
        let (number, declared): (usize, Declared) = wire::decode(packed).map_err(to_datafusion)?;
        let properties = declared.open(self, context).map_err(to_datafusion)?;
        Ok(Node::with(Slot(number), inputs.to_vec(), Arc::new(properties)))
    }

    fn try_encode_udf(&self, function: &ScalarUDF, out: &mut Vec<u8>) -> Outcome<()> {
        origin::pack_scalar(function).map(|packed| *out = packed)
    }

    fn try_decode_udf(&self, name: &str, packed: &[u8]) -> Outcome<Arc<ScalarUDF>> {
        self.remaker()?.scalar(name, packed)
    }

    fn try_encode_udaf(&self, function: &AggregateUDF, out: &mut Vec<u8>) -> Outcome<()> {
        origin::pack_aggregate(function).map(|packed| *out = packed)
    }

    fn try_decode_udaf(&self, _: &str, packed: &[u8]) -> Outcome<Arc<AggregateUDF>> {
        self.remaker()?.aggregate(packed)
    }

    fn try_encode_udwf(&self, function: &WindowUDF, out: &mut Vec<u8>) -> Outcome<()> {
        origin::pack_window(function).map(|packed| *out = packed)
    }

    fn try_decode_udwf(&self, name: &str, packed: &[u8]) -> Outcome<Arc<WindowUDF>> {
        self.remaker()?.window(name, packed)
    }
}

/// A scalar subquery goes as an extension with its value for an input.
impl PhysicalProtoConverterExtension for Codec {
    fn execution_plan_to_proto(
        &self,
        plan: &Plan,
        codec: &dyn PhysicalExtensionCodec,
    ) -> Outcome<PhysicalPlanNode> {
        PhysicalPlanNode::try_from_physical_plan_with_converter(plan.clone(), codec, self)
    }

    fn proto_to_execution_plan(
        &self,
        plan: &PhysicalPlanNode,
        context: &PhysicalPlanDecodeContext<'_>,
    ) -> Outcome<Plan> {
        self.default_proto_to_execution_plan(plan, context)
    }

    fn physical_expr_to_proto(
        &self,
        expr: &PhysicalExprRef,
        codec: &dyn PhysicalExtensionCodec,
    ) -> Outcome<PhysicalExprNode> {
        let Some(subquery) = expr.downcast_ref::<ScalarSubqueryExpr>() else {
            return serialize_physical_expr_with_converter(expr, codec, self);
        };
        let (value, is_nullable) = value_of(subquery)?;
        let inputs = vec![self.physical_expr_to_proto(&(Arc::new(Literal::new(value)) as _), codec)?];
        let extension = PhysicalExtensionExprNode { expr: vec![is_nullable.into()], inputs };
        Ok(PhysicalExprNode { expr_id: None, expr_type: Some(ExprType::Extension(extension)) })
    }

    fn proto_to_physical_expr(
        &self,
        expr: &PhysicalExprNode,
        schema: &Schema,
        context: &PhysicalPlanDecodeContext<'_>,
    ) -> Outcome<PhysicalExprRef> {
        if let Some(ExprType::Extension(PhysicalExtensionExprNode { expr, inputs })) = &expr.expr_type
            && let [PhysicalExprNode { expr_type: Some(ExprType::Literal(value)), .. }] = &inputs[..]
        {
            return self.answers.subquery(value.try_into()?, expr[..] == [1]);
        }
        self.default_proto_to_physical_expr(expr, schema, context)
    }
}

/// What the optimizer knew of a slot's rows. The steps above count on it, where they leave out a sort for one.
#[derive(Serialize, Deserialize)]
struct Declared {
    schema: SchemaRef,
    partitions: usize,
    hashed_by: Option<Vec<Blob>>,
    /// Each key with whether it is descending, and has its NULLs first.
    orders: Vec<Vec<(Blob, bool, bool)>>,
    equals: Vec<Vec<Blob>>,
    /// With whether every partition has the same value, and that value as a literal if it is known.
    constants: Vec<(Blob, bool, Option<Blob>)>,
}

fn pack_all<'a>(exprs: impl IntoIterator<Item = &'a PhysicalExprRef>) -> Result<Vec<Blob>> {
    exprs.into_iter().map(pack_expr).collect()
}

impl Declared {
    fn of(properties: &PlanProperties) -> Result<Self> {
        let (known, partitioning) = (&properties.eq_properties, &properties.partitioning);
        let key = |key: &PhysicalSortExpr| {
            Ok((pack_expr(&key.expr)?, key.options.descending, key.options.nulls_first))
        };
        let constant = |constant: ConstExpr| {
            let AcrossPartitions::Uniform(value) = constant.across_partitions else {
                return Ok((pack_expr(&constant.expr)?, false, None));
            };
            let value = value.map(|value| pack_expr(&(Arc::new(Literal::new(value)) as _)));
            Ok((pack_expr(&constant.expr)?, true, value.transpose()?))
        };
        Ok(Self {
            schema: known.schema().clone(),
            partitions: partitioning.partition_count(),
            hashed_by: if let Partitioning::Hash(keys, _) = partitioning {
                Some(pack_all(keys)?)
            } else {
                None
            },
            orders: known
                .oeq_class()
                .iter()
                .map(|order| order.iter().map(key).collect())
                .collect::<Result<_>>()?,
            equals: known.eq_group().iter().map(|class| pack_all(class.iter())).collect::<Result<_>>()?,
            constants: known.constants().into_iter().map(constant).collect::<Result<_>>()?,
        })
    }

    fn open(self, codec: &Codec, context: &TaskContext) -> Result<PlanProperties> {
        let expr = |packed: &Blob| codec.expr(packed, &self.schema, context);
        let all = |packed: &[Blob]| packed.iter().map(expr).collect::<Result<Vec<_>>>();
        let mut known = EquivalenceProperties::new(self.schema.clone());
        for class in &self.equals {
            for pair in all(class)?.windows(2) {
                known.add_equal_conditions(pair[0].clone(), pair[1].clone()).ours()?;
            }
        }
        for (constant, is_uniform, value) in &self.constants {
            let value = value.as_ref().map(expr).transpose()?;
            let value = value.and_then(|value| Some(value.downcast_ref::<Literal>()?.value().clone()));
            let across =
                if *is_uniform { AcrossPartitions::Uniform(value) } else { AcrossPartitions::Heterogeneous };
            known.add_constants([ConstExpr::new(expr(constant)?, across)]).ours()?;
        }
        for order in &self.orders {
            let key = |(key, descending, nulls_first): &(Blob, bool, bool)| {
                Ok(PhysicalSortExpr::new(
                    expr(key)?,
                    arrow::compute::SortOptions::new(*descending, *nulls_first),
                ))
            };
            known.add_ordering(order.iter().map(key).collect::<Result<Vec<_>>>()?);
        }
        let partitioning = match &self.hashed_by {
            Some(keys) => Partitioning::Hash(all(keys)?, self.partitions),
            None => Partitioning::UnknownPartitioning(self.partitions),
        };
        Ok(PlanProperties::new(known, partitioning, EmissionType::Incremental, Boundedness::Bounded))
    }
}
