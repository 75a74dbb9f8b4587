//! The DataFusion session that plans run in, and the rules that optimise them.
//!
//! The rules run once, in the order given. DataFusion's rules for subqueries are absent because the planner
//! lowers those itself, and its rules for join keys and join order are replaced: they let a join's NULL-safe
//! keys and its ordinary keys take on each other's treatment of NULL.

mod conditions;
mod fence;
mod join_keys;
mod join_order;
mod join_sides;
mod key_set;
mod relay;
mod runtime_filters;
mod size;
mod totals;
mod window_strings;

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::optimizer::analyzer::type_coercion::TypeCoercion;
use datafusion::optimizer::common_subexpr_eliminate::CommonSubexprEliminate;
use datafusion::optimizer::eliminate_filter::EliminateFilter;
use datafusion::optimizer::eliminate_limit::EliminateLimit;
use datafusion::optimizer::eliminate_outer_join::EliminateOuterJoin;

use datafusion::optimizer::optimize_projections::OptimizeProjections;
use datafusion::optimizer::propagate_empty_relation::PropagateEmptyRelation;
use datafusion::optimizer::push_down_filter::PushDownFilter;
use datafusion::optimizer::push_down_limit::PushDownLimit;
use datafusion::optimizer::simplify_expressions::SimplifyExpressions;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::filter_pushdown::FilterPushdown;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use datafusion::prelude::SessionConfig;

use self::conditions::Conditions;
pub(crate) use self::conditions::factored;
use self::fence::{FencePlanner, KeepOrder};
pub(crate) use self::fence::{fence, fence_again};
use self::join_keys::JoinKeys;
use self::join_order::JoinOrder;
use self::join_sides::{JoinSides, ShuffleEvenJoins};
use self::runtime_filters::RuntimeFilters;
pub use self::runtime_filters::origins;
use self::totals::ShieldTotals;
use self::window_strings::WindowStrings;
use crate::Plan;

/// For a part of a plan that was made without them, since they cannot reach from one process to another.
pub fn with_runtime_filters(plan: Plan, config: &ConfigOptions) -> lagoa_spark::Result<Plan> {
    RuntimeFilters.optimize(FilterPushdown::new_post_optimization().optimize(plan, config)?, config)
}

/// Where the partitions of a plan will run.
#[derive(Clone, Copy, PartialEq)]
pub enum Threads {
    InOneProcess,
    /// They share no memory, so each fills its own table of a join that is not shuffled.
    Apart,
}

/// A session that can optimise and run the planner's plans. It has no functions or tables of its own.
///
/// The `own` rules see a plan whose joins are settled, and that has no exchanges yet.
pub fn session_state(
    mut config: SessionConfig,
    runtime: Arc<RuntimeEnv>,
    threads: Threads,
    own: &[Arc<dyn PhysicalOptimizerRule + Send + Sync>],
) -> SessionState {
    let options = config.options_mut();
    options.catalog.create_default_catalog_and_schema = false;
    options.optimizer.max_passes = 1;
    // This fails a DISTINCT under a LIMIT if its input turns out to be sorted.
    options.optimizer.enable_distinct_aggregation_soft_limit = false;
    // The check refuses a plan in which a column turns out to be nullable, which changes no result.
    options.execution.skip_physical_aggregate_schema_check = true;
    options.optimizer.enable_join_dynamic_filter_pushdown = false;
    // One thread fills a table that all share, which spares both sides a shuffle. It pays less the more
    // threads wait.
    options.optimizer.hash_join_single_partition_threshold = (1 << 30) / options.execution.target_partitions;
    let mut physical_rules: Vec<Arc<dyn PhysicalOptimizerRule + Send + Sync>> = Vec::new();
    for rule in PhysicalOptimizer::new().rules {
        match rule.name() {
            "join_selection" if threads == Threads::Apart => {
                physical_rules.extend([rule, Arc::new(ShuffleEvenJoins), Arc::new(JoinSides)])
            }
            "join_selection" => physical_rules.extend([rule, Arc::new(JoinSides)]),
            "EnsureRequirements" => {
                physical_rules.extend(own.iter().cloned().chain([rule, Arc::new(KeepOrder)]))
            }
            _ => physical_rules.push(rule),
        }
    }
    physical_rules.push(Arc::new(RuntimeFilters));
    SessionStateBuilder::new()
        .with_query_planner(Arc::new(FencePlanner))
        .with_physical_optimizer_rules(physical_rules)
        .with_config(config)
        .with_runtime_env(runtime)
        .with_analyzer_rules(vec![Arc::new(TypeCoercion::new())])
        .with_optimizer_rules(vec![
            Arc::new(SimplifyExpressions::new()),
            Arc::new(Conditions::Factor),
            Arc::new(ShieldTotals),
            Arc::new(PushDownFilter::new()),
            Arc::new(EliminateOuterJoin::new()),
            Arc::new(JoinKeys::Equal),
            Arc::new(PushDownFilter::new()),
            Arc::new(OptimizeProjections::new()),
            Arc::new(JoinOrder),
            Arc::new(JoinKeys::Equal),
            Arc::new(SimplifyExpressions::new()),
            Arc::new(EliminateFilter::new()),
            Arc::new(EliminateLimit::new()),
            Arc::new(PropagateEmptyRelation::new()),
            Arc::new(PushDownLimit::new()),
            Arc::new(JoinKeys::NullSafe),
            Arc::new(Conditions::Guard),
            Arc::new(CommonSubexprEliminate::new()),
            Arc::new(OptimizeProjections::new()),
            Arc::new(WindowStrings),
            Arc::new(JoinSides),
        ])
        .build()
}
