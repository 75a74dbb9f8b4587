//! The body of a lambda, which is part of the function that takes it.

use std::sync::Arc;

use arrow::datatypes::{DataType, SchemaRef};
use datafusion::catalog::TableProvider;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, TableReference};
use datafusion::execution::TaskContext;
use datafusion::logical_expr::{Expr, Extension, LogicalPlan, ScalarUDF};
use datafusion_proto::logical_plan::{LogicalExtensionCodec, from_proto, to_proto};
use prost_of_plans::Message;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::{Remaker, pack_scalar};
use crate::functions::comes_from_outside;
use crate::types::IntervalFields;
use crate::{Result, Typed, error};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Body {
    /// Its parameters are the columns `0`, `1` and so on, and what it captures are other columns.
    expr: Result<ByteBuf, String>,
    ty: DataType,
    fields: Option<IntervalFields>,
}

impl Body {
    pub(super) fn of(variables: &[Typed], body: &Typed, captured: &mut Vec<Expr>) -> Self {
        let plain = body.expr.clone().transform_down(|expr| {
            let name = match variables.iter().position(|variable| variable.expr == expr) {
                Some(position) => position.to_string(),
                None if comes_from_outside(&expr) => {
                    let known = captured.iter().position(|other| *other == expr);
                    let name = format!("captured {}", known.unwrap_or(captured.len()));
                    captured.extend(known.is_none().then_some(expr));
                    name
                }
                None => return Ok(Transformed::no(expr)),
            };
            Ok(Transformed::new(Expr::Column(Column::new_unqualified(name)), true, TreeNodeRecursion::Jump))
        });
        let encoded = plain.and_then(|plain| Ok(to_proto::serialize_expr(&plain.data, &Functions(None))?));
        let expr = encoded.map(|expr| expr.encode_to_vec().into()).map_err(|why| why.to_string());
        Self { expr, ty: body.ty.clone(), fields: body.fields }
    }

    pub(super) fn over(self, variables: &[Typed], remaker: &Remaker) -> Result<Typed> {
        let encoded =
            Message::decode(self.expr.map_err(error::internal)?.as_slice()).map_err(error::internal)?;
        let plain =
            from_proto::parse_expr(&encoded, &TaskContext::default(), &Functions(Some(remaker.clone())))?;
        let body = plain.transform_up(|expr| {
            let variable =
                expr.try_as_col().and_then(|column| variables.get(column.name.parse::<usize>().ok()?));
            Ok(variable.map_or(Transformed::no(expr), |variable| Transformed::yes(variable.expr.clone())))
        });
        Ok(Typed::new(body?.data, self.ty).with_fields(self.fields))
    }
}

/// Carries the functions of an expression, which has no plan or table in it.
#[derive(Debug)]
struct Functions(Option<Remaker>);

fn misplaced<T>() -> Result<T> {
    Err(error::internal("a lambda holds more than an expression"))
}

impl LogicalExtensionCodec for Functions {
    fn try_encode_udf(&self, function: &ScalarUDF, out: &mut Vec<u8>) -> Result<()> {
        pack_scalar(function).map(|packed| *out = packed)
    }

    fn try_decode_udf(&self, name: &str, packed: &[u8]) -> Result<Arc<ScalarUDF>> {
        self.0.as_ref().map_or_else(misplaced, |remaker| remaker.scalar(name, packed))
    }

    fn try_encode(&self, _: &Extension, _: &mut Vec<u8>) -> Result<()> {
        misplaced()
    }

    fn try_decode(&self, _: &[u8], _: &[LogicalPlan], _: &TaskContext) -> Result<Extension> {
        misplaced()
    }

    fn try_encode_table_provider(
        &self,
        _: &TableReference,
        _: Arc<dyn TableProvider>,
        _: &mut Vec<u8>,
    ) -> Result<()> {
        misplaced()
    }

    fn try_decode_table_provider(
        &self,
        _: &[u8],
        _: &TableReference,
        _: SchemaRef,
        _: &TaskContext,
    ) -> Result<Arc<dyn TableProvider>> {
        misplaced()
    }
}
