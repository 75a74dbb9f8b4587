//! The client's side of a cluster: runs a plan as a job, and sees that what comes back is one whole result.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard};

use datafusion::common::tree_node::TreeNode;
use datafusion::execution::{SendableRecordBatchStream, SessionState, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::prelude::SessionConfig;
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use lagoa_cluster::{Connection, Ended, Job, Link, Part, Report};
use lagoa_plan::Plan;
use lagoa_store::Stores;
use lagoa_table::{Error, ErrorKind, Location, Result, lock, wire};

use super::analysis;
use super::cut::{Cutter, Sketch, is_clients};
use super::kept::Kept;
use super::parcel::dressed;
use super::worker::{Account, Briefing};
use crate::load::Rejects;
use crate::progress::Progress;
use crate::scan::to_datafusion;

/// Every task builds its own table of a join that is not shuffled. This is what they may take between them.
const BROADCAST_BYTES: usize = 512 << 20;
const LEAST_BROADCAST_BYTES: usize = 8 << 20;

/// A session's way to its cluster.
#[derive(Clone)]
pub(crate) struct Cluster {
    pub address: String,
    pub link: Link,
    pub stores: Arc<Stores>,
    /// The warehouse, if the session is confined to it.
    pub confined: Option<Location>,
}

impl Cluster {
    /// What holds of every plan for a cluster. The executors add the runtime filters.
    pub(crate) fn configure(config: &mut SessionConfig) {
        lagoa_spark::origin::record();
        let optimizer = &mut config.options_mut().optimizer;
        optimizer.enable_round_robin_repartition = false;
        optimizer.enable_dynamic_filter_pushdown = false;
        optimizer.enable_topk_dynamic_filter_pushdown = false;
        optimizer.enable_aggregate_dynamic_filter_pushdown = false;
    }

    /// Makes `state` plan for the executors that there are now, and run its plans on them.
    pub(crate) async fn attach(&self, state: &mut SessionState) -> Result<()> {
        let connection = Connection::open(&self.link, &self.address).await?;
        let (threads, config) = (connection.threads().max(1), state.config_mut());
        let options = config.options_mut();
        options.execution.target_partitions = threads;
        options.optimizer.hash_join_single_partition_threshold =
            LEAST_BROADCAST_BYTES.max(BROADCAST_BYTES / threads);
        config.set_extension(Arc::new(Remote { cluster: self.clone(), connection, notes: Mutex::default() }));
        Ok(())
    }
}

/// One try at a statement on a cluster. It travels in DataFusion's configuration.
pub(crate) struct Remote {
    cluster: Cluster,
    connection: Connection,
    notes: Mutex<Notes>,
}

#[derive(Default)]
pub(super) struct Notes {
    pub rejects: Option<Arc<Rejects>>,
    pub is_analyzed: bool,
    /// Each job's, with the plan by which EXPLAIN asks for it.
    analyses: Vec<(Plan, String)>,
    /// The rows that a plan reads twice, with the step that marks them.
    kept: HashMap<usize, (Plan, Kept)>,
}

/// A job that has ended.
pub(crate) struct Done {
    /// One for each task. After a failure, those of the attempts that ended well.
    pub accounts: Vec<Account>,
    pub result: Result<(Vec<Part>, Ended)>,
}

impl Remote {
    pub(crate) fn of(config: &SessionConfig) -> Option<Arc<Self>> {
        config.get_extension()
    }

    pub(super) fn notes(&self) -> MutexGuard<'_, Notes> {
        lock(&self.notes)
    }

    /// Runs `plan`, which EXPLAIN knows as `shown`.
    pub(crate) async fn run(&self, plan: Plan, shown: &Plan, context: &Arc<TaskContext>) -> Result<Done> {
        let mut cutter = Cutter::new(self, context);
        let last = cutter.stage(&plan, plan.schema()).await?;
        let reach = cutter.needs.reach(&self.cluster.stores, self.cluster.confined.clone()).await?;
        let (rejects, is_analyzed) = {
            let notes = self.notes();
            (notes.rejects.clone(), notes.is_analyzed)
        };
        let shared = wire::encode(&Briefing { reach, is_analyzed, keeps_rejects: rejects.is_some() })?;
        let (progress, mut seen) = (Progress::of(context.session_config()), Default::default());
        let ended =
            self.connection.run(Job { shared, last }, |tally| progress.catch_up(&mut seen, tally)).await?;
        let (parts, attempts) = match chosen(&ended, &cutter.sketches) {
            Ok(chosen) => chosen,
            Err(error) => {
                let accounts = ended.reports.iter().filter_map(|report| account_of(report).ok()).collect();
                return Ok(Done { accounts, result: Err(cutter.needs.explain(error).await) });
            }
        };
        let accounts: Vec<_> = attempts.iter().map(|report| account_of(report)).collect::<Result<_>>()?;
        if is_analyzed {
            let text = analysis::text(&cutter.sketches, &attempts, &accounts);
            self.notes().analyses.push((shown.clone(), text));
        }
        let mut bad = accounts.iter().flat_map(|account| &account.rejects).flat_map(|rows| rows.1.clone());
        let rejects = rejects.unwrap_or_default();
        let result = bad.try_for_each(|batch| rejects.add(batch)).map(|()| (parts, ended));
        Ok(Done { accounts, result })
    }

    /// Runs `plan`, and leaves its rows where they are.
    pub(crate) async fn keep(&self, plan: Plan, context: Arc<TaskContext>) -> Result<Kept> {
        let (parts, job) = self.run(plan.clone(), &plan, &context).await?.result?;
        Ok(Kept::new(plan.schema(), parts, job, self.connection.clone()))
    }

    pub(super) fn kept(&self, identity: usize) -> Option<Kept> {
        self.notes().kept.get(&identity).map(|(_, kept)| kept.clone())
    }

    /// The `identity` is an address within `mark`.
    pub(super) fn keep_once<'a>(
        &'a self,
        identity: usize,
        mark: &'a Plan,
        plan: &'a Plan,
        context: &'a Arc<TaskContext>,
    ) -> BoxFuture<'a, Result<Kept>> {
        async move {
            if let Some(kept) = self.kept(identity) {
                return Ok(kept);
            }
            let kept = self.keep(plan.clone(), context.clone()).await?;
            self.notes().kept.insert(identity, (mark.clone(), kept.clone()));
            Ok(kept)
        }
        .boxed()
    }

    /// The rows of each partition of `plan`, one partition after another.
    pub(super) fn rows(self: Arc<Self>, plan: Plan, context: Arc<TaskContext>) -> SendableRecordBatchStream {
        let schema = plan.schema();
        let batches = stream::once(async move {
            let (parts, job) = self.run(plan.clone(), &plan, &context).await?.result?;
            let (connection, schema) = (self.connection.clone(), plan.schema());
            let batches = stream::iter(parts).flat_map(move |part| {
                let _kept_meanwhile = &job;
                connection.fetch(part, None)
            });
            Ok::<_, Error>(batches.map(move |batch| dressed(&batch?, &schema)))
        });
        Box::pin(RecordBatchStreamAdapter::new(schema, batches.try_flatten().map_err(to_datafusion)))
    }

    /// What the job of `plan` did, and then those whose rows it read.
    pub(super) fn analysis_of(&self, plan: &Plan) -> Option<String> {
        let analyses = &mut self.notes().analyses;
        let at = analyses.iter().position(|(shown, _)| Arc::ptr_eq(shown, plan))?;
        Some(analyses.drain(..=at).rev().map(|(_, text)| text).collect())
    }

    pub(super) fn footnote(&self, plan: &Plan) -> String {
        let (address, threads) = (self.connection.address(), self.connection.threads());
        let is_mixed = plan.exists(|step| Ok(is_clients(step))).unwrap_or_default();
        let client = if is_mixed { ", and the client reads the rows of each StreamingTableExec" } else { "" };
        format!("Cluster: {address}, threads: {threads}{client}\n")
    }
}

fn account_of(report: &Report) -> Result<Account> {
    wire::decode(
        report
            .end
            .as_ref()
            .ok_or_else(|| Error::internal("a task has not ended"))?
            .as_ref()
            .map_err(Error::clone)?,
    )
}

/// The job's result, and of each task the attempt that ended last.
///
/// Some readers of a task that ran twice may have read its first rows, and others its second. That is the same
/// only if its stage is steady. If not, even their errors mean nothing.
fn chosen<'a>(job: &'a Ended, stages: &[Sketch]) -> Result<(Vec<Part>, Vec<&'a Report>)> {
    let mut latest = BTreeMap::new();
    for report in job.reports.iter().filter(|report| matches!(report.end, Some(Ok(_)))) {
        let is_repeated = latest.insert((report.stage, report.partition), report).is_some();
        if is_repeated && report.stage + 1 < stages.len() && !stages[report.stage].is_steady {
            return Err(Error::new(
                ErrorKind::Lost,
                "an executor was lost with rows that cannot be computed the same again",
            )
            .hint("run the statement again"));
        }
    }
    let parts = job.parts.clone()?;
    // A step that has all the rows that it wants may never start a part of a union.
    let last = stages.len() - 1;
    if latest.range((last, 0)..).count() != stages[last].tasks {
        return Err(Error::internal("a job ended without word from one of its tasks"));
    }
    Ok((parts, latest.into_values().collect()))
}
