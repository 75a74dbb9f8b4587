//! Makes joins fit for tasks that share no memory.
//!
//! Where threads share a join's table, the last of them yields the table's rows that matched, or that did not.
//! Tasks each have their own copy of it, and none knows what the others have matched.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{JoinType, Result};
use datafusion::physical_expr::Distribution;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::output_requirements::OutputRequirementExec;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::joins::{HashJoinExec, NestedLoopJoinExec, PartitionMode};
use datafusion::physical_plan::recursive_query::RecursiveQueryExec;
use datafusion::physical_plan::{ExecutionPlanProperties, replace_children_if_necessary};
use lagoa_plan::Plan;

use super::sieves::sieved;

#[derive(Debug)]
pub(crate) struct SplitJoins;

/// Whether `plan` is a join that is right only if one task runs all of it.
pub(super) fn needs_one_task(plan: &Plan) -> bool {
    use JoinType::{Inner, Right, RightAnti, RightMark, RightSemi};
    let kind = match (plan.downcast_ref::<HashJoinExec>(), plan.downcast_ref::<NestedLoopJoinExec>()) {
        (Some(join), _) if join.null_aware => return true,
        (Some(join), _) if join.mode != PartitionMode::Partitioned => join.join_type,
        (_, Some(join)) => *join.join_type(),
        _ => return false,
    };
    !matches!(kind, Inner | Right | RightSemi | RightAnti | RightMark)
}

/// Whether `plan` is a join that is shuffled for the size of a table, which is only a guess.
fn is_shuffled_by_guess(plan: &Plan) -> Result<bool> {
    let join = plan.downcast_ref::<HashJoinExec>();
    let join =
        join.filter(|join| join.mode == PartitionMode::Partitioned && join.join_type.on_lr_is_preserved().1);
    let is_guessed = |step: &Plan| Ok(step.is::<HashJoinExec>() || step.is::<AggregateExec>());
    join.map_or(Ok(false), |join| join.left.exists(is_guessed))
}

fn split(plan: Plan, config: &ConfigOptions) -> Result<Plan> {
    let [table, probe] = [0, 1].map(|side| plan.children()[side].clone());
    let is_spread = probe.output_partitioning().partition_count() > 1 || !needs_one_task(&plan);
    let Some(join) = plan.downcast_ref::<HashJoinExec>().filter(|join| is_spread && !join.null_aware) else {
        let single = Arc::new(OutputRequirementExec::new(probe, None, Distribution::SinglePartition, None));
        return replace_children_if_necessary(plan, vec![table, single]);
    };
    let inputs = if join.join_type == JoinType::Full { vec![table, probe] } else { sieved(join, config)? };
    join.builder()
        .with_partition_mode(PartitionMode::Partitioned)
        .with_new_children(inputs)?
        .recompute_properties()
        .build_exec()
}

impl PhysicalOptimizerRule for SplitJoins {
    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        // One task runs all of a recursion.
        if config.execution.target_partitions == 1 || plan.is::<RecursiveQueryExec>() {
            return Ok(plan);
        }
        let plan = plan.map_children(|input| self.optimize(input, config).map(Transformed::yes))?.data;
        if needs_one_task(&plan) || is_shuffled_by_guess(&plan)? { split(plan, config) } else { Ok(plan) }
    }

    fn name(&self) -> &str {
        "split_joins"
    }

    fn schema_check(&self) -> bool {
        true
    }
}
