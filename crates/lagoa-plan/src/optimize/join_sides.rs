//! Has DataFusion choose the side of a join to hash by the estimates that ordered the joins.
//!
//! Its own estimates give most conditions one share, and are lost above a join or an aggregation. Ours travel on
//! a fence around each input, and leave the plan once the sides are chosen.

use std::sync::Arc;

use datafusion::common::Statistics;
use datafusion::common::config::ConfigOptions;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::{OptimizerConfig, OptimizerRule};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode};
use lagoa_spark::Result;

use super::fence::expecting;
use super::relay::{Duty, Plan, Relay};
use super::size::Size;

/// As a logical rule it adds the estimates, and as a physical one it removes them.
#[derive(Debug)]
pub(super) struct JoinSides;

impl OptimizerRule for JoinSides {
    fn name(&self) -> &str {
        "join_sides"
    }

    fn rewrite(&self, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        if !config.options().optimizer.prefer_hash_join {
            return Ok(Transformed::no(plan));
        }
        plan.transform_down_with_subqueries(|plan| {
            let LogicalPlan::Join(join) = &plan else { return Ok(Transformed::no(plan)) };
            let sizes = [&join.left, &join.right].map(|input| Size::of(input));
            if join.on.is_empty() || sizes.iter().any(|size| size.is_unfounded) {
                return Ok(Transformed::no(plan));
            }
            let mut rows = sizes.iter().map(|size| size.rows as usize);
            plan.map_children(|input| expecting(input, rows.next()).map(Transformed::yes))
        })
    }
}

impl PhysicalOptimizerRule for JoinSides {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        let bare = plan.transform_up(|plan| {
            let input = plan.downcast_ref::<Relay<Expected>>().map(|relay| Arc::clone(&relay.input));
            Ok(input.map_or(Transformed::no(plan), Transformed::yes))
        })?;
        Ok(bare.data)
    }

    fn name(&self) -> &str {
        "join_sides"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// Shuffles both sides of a join where that moves fewer rows than giving each task all of the table.
#[derive(Debug)]
pub(super) struct ShuffleEvenJoins;

impl PhysicalOptimizerRule for ShuffleEvenJoins {
    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        /// A smaller table is filled sooner than one more stage starts.
        const LEAST_ROWS: usize = 100_000;
        let rows = |input: &Plan| input.downcast_ref::<Relay<Expected>>().map(|relay| relay.duty.0);
        let tasks = config.execution.target_partitions;
        let shuffled = plan.transform_up(|plan| {
            if let Some(join) =
                plan.downcast_ref::<HashJoinExec>().filter(|join| tasks > 1 && !join.null_aware)
                && let Some((table, probe)) = rows(&join.left).zip(rows(&join.right))
                && table > LEAST_ROWS.max(probe / tasks)
            {
                let join = join.builder().with_partition_mode(PartitionMode::Partitioned);
                return join.recompute_properties().build_exec().map(Transformed::yes);
            }
            Ok(Transformed::no(plan))
        })?;
        Ok(shuffled.data)
    }

    fn name(&self) -> &str {
        "shuffle_even_joins"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// How many rows a plan should yield.
#[derive(Clone, Debug)]
pub(super) struct Expected(pub usize);

impl Duty for Expected {
    const NAME: &str = "Expected";

    fn statistics(&self, input: &Plan) -> Statistics {
        const ENTRY_BYTES: usize = 48;
        const GUESSED_WIDTH: usize = 24;
        let schema = input.schema();
        let widths = schema.fields().iter().map(|field| field.data_type().primitive_width());
        let width: usize = widths.map(|width| width.unwrap_or(GUESSED_WIDTH)).sum();

        Statistics::new_unknown(&schema)
            .with_num_rows(Precision::Inexact(self.0))
            .with_total_byte_size(Precision::Inexact(self.0.saturating_mul(ENTRY_BYTES + width)))
    }
}
