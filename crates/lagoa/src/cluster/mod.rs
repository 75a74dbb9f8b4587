//! Runs a statement's plans on a cluster.
//!
//! The client plans as it would for one machine with all the executors' threads. `cut` then divides the plan where
//! it exchanges rows, and packs each stage. `lagoa-cluster` has Ballista run them, and in each executor `worker`
//! unpacks a stage and runs one partition of it.

mod analysis;
mod codec;
mod cut;
mod joins;
mod kept;
mod needs;
mod parcel;
mod remote;
mod roles;
mod shares;
mod sieves;
mod subqueries;
mod worker;

use std::sync::Arc;

use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::display::DisplayableExecutionPlan;
use datafusion::physical_plan::execute_stream;
use datafusion::prelude::SessionConfig;
use lagoa_cluster::Link;
use lagoa_plan::Plan;
use lagoa_table::Result;

pub(crate) use self::codec::pack_expr;
pub(crate) use self::joins::SplitJoins;
pub(crate) use self::needs::Needs;
pub(crate) use self::remote::{Cluster, Remote};
pub use self::roles::{Executor, Role, Scheduler};
pub(crate) use self::shares::{keys_of_partitions, share_out};
pub(crate) use self::worker::Site;
use crate::dml::Ours;
use crate::load::Rejects;

/// Without a `token`, the environment's holds.
pub(crate) fn link(token: Option<String>) -> Link {
    let token =
        token.or_else(|| std::env::var_os("LAGOA_CLUSTER_TOKEN").map(|token| token.to_string_lossy().into()));
    let version = concat!(env!("CARGO_PKG_VERSION"), "+", env!("LAGOA_FINGERPRINT"));
    Link::new(version, token.as_deref().filter(|token| !token.is_empty()))
}

pub(crate) fn is_remote(config: &SessionConfig) -> bool {
    Remote::of(config).is_some()
}

/// The rows of `plan`, from this process or from the statement's cluster.
pub(crate) fn execute(plan: Plan, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
    match Remote::of(context.session_config()) {
        Some(remote) => Ok(remote.rows(plan, context)),
        None => execute_stream(plan, context).ours(),
    }
}

/// Has the executors set a load's bad records aside, and send them to `rejects`.
pub(crate) fn gather_rejects(config: &SessionConfig, rejects: &Arc<Rejects>) {
    if let Some(remote) = Remote::of(config) {
        remote.notes().rejects = Some(rejects.clone());
    }
}

/// Has the executors tell what each step did.
pub(crate) fn analyze(config: &SessionConfig) {
    if let Some(remote) = Remote::of(config) {
        remote.notes().is_analyzed = true;
    }
}

/// What EXPLAIN shows of `plan`. One that `has_run` shows what each step did.
pub(crate) fn show(plan: &Plan, has_run: bool, config: &SessionConfig) -> String {
    let shown = if has_run { DisplayableExecutionPlan::with_metrics } else { DisplayableExecutionPlan::new };
    let own = || shown(plan.as_ref()).indent(false).to_string();
    Remote::of(config)
        .map_or_else(own, |remote| remote.analysis_of(plan).unwrap_or_else(own) + &remote.footnote(plan))
}
