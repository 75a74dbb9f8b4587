//! Scalar subqueries. Each runs as a job of its own, and the stages that need its value are sent that.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex};

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use datafusion::common::{ScalarValue, internal_err};
use datafusion::error::Result as Outcome;
use datafusion::execution::TaskContext;
use datafusion::logical_expr::ColumnarValue;
use datafusion::logical_expr::physical_planning_context::{ScalarSubqueryResults, SubqueryIndex};
use datafusion::physical_expr::scalar_subquery::ScalarSubqueryExpr;
use datafusion::physical_expr::{PhysicalExpr, PhysicalExprRef};
use datafusion::physical_plan::collect;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::scalar_subquery::{ScalarSubqueryExec, ScalarSubqueryLink};
use lagoa_plan::{Node, Operator, Output, Plan};
use lagoa_table::{Result, lock};

use crate::dml::Ours;
use crate::scan::to_datafusion;

/// Gives the expressions below `step` the values that they lack.
pub(super) async fn answer(step: &ScalarSubqueryExec, context: &Arc<TaskContext>) -> Result<()> {
    let job = |link: &ScalarSubqueryLink| ScalarSubqueryLink {
        plan: Node::leaf(OwnJob(link.plan.clone()), link.plan.schema(), 1),
        index: link.index,
    };
    let open = step.subqueries().iter().filter(|link| step.results().get(link.index).is_none());
    let nothing = Arc::new(EmptyExec::new(Arc::new(Schema::empty())));
    let alone = ScalarSubqueryExec::new(nothing, open.map(job).collect(), step.results().clone());
    collect(Arc::new(alone), context.clone()).await.ours().map(drop)
}

struct OwnJob(Plan);

impl fmt::Display for OwnJob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Job")
    }
}

impl Operator for OwnJob {
    fn execute(self: Arc<Self>, _: &[Plan], _: usize, context: Arc<TaskContext>) -> Output {
        Ok(Box::pin(super::execute(self.0.clone(), context).map_err(to_datafusion)?))
    }
}

/// The value of a subquery that has run, and whether the plan takes it for one that may be NULL.
pub(super) fn value_of(subquery: &ScalarSubqueryExpr) -> Outcome<(ScalarValue, bool)> {
    let nothing = RecordBatch::new_empty(Arc::new(Schema::empty()));
    let ColumnarValue::Scalar(value) = subquery.evaluate(&nothing)? else {
        return internal_err!("a scalar subquery has many values");
    };
    Ok((value, subquery.return_field(&nothing.schema())?.is_nullable()))
}

/// The values that a task was sent. Steps that have the same one must see that they do, to agree on an order.
#[derive(Debug, Clone, Default)]
pub(super) struct Answers(Arc<Mutex<HashMap<ScalarValue, ScalarSubqueryResults>>>);

impl Answers {
    pub fn subquery(&self, value: ScalarValue, is_nullable: bool) -> Outcome<PhysicalExprRef> {
        let (ty, index, mut known) = (value.data_type(), SubqueryIndex::new(0), lock(&self.0));
        let results = known.entry(value.clone()).or_insert_with(|| ScalarSubqueryResults::new(1));
        if results.get(index).is_none() {
            results.set(index, value)?;
        }
        Ok(Arc::new(ScalarSubqueryExpr::new(ty, is_nullable, index, results.clone())))
    }
}
