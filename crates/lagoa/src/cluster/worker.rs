//! The executor's side of a cluster: unpacks a stage, and runs one partition of it.

use std::collections::VecDeque;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Mutex};

use arrow::datatypes::Schema;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::execution::SessionState;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::physical_expr::PhysicalExprRef;
use futures::{StreamExt, TryStreamExt};
use lagoa_cluster::{Inflow, Runner, Running, Tally, Task};
use lagoa_plan::{Node, Plan};
use lagoa_spark::origin::Remaker;
use lagoa_store::{Access, Guard, Stores};
use lagoa_table::compacted;
use lagoa_table::wire::{self, Blob};
use lagoa_table::{Error, Host, Result, Storage, lock};
use serde::{Deserialize, Serialize};

use super::analysis::{self, Line};
use super::codec::{Codec, Slot};
use super::cut::{Program, text_of};
use super::needs::Reach;
use super::parcel::{Parcel, dressed};
use crate::dml::{self, Identities, Ours, Taken};
use crate::error::{from_datafusion, from_panic};
use crate::load::Rejects;
use crate::progress::Progress;
use crate::scan::to_datafusion;
use crate::session::guarded;
use crate::streams::Batches;
use crate::write::Handed;

/// How many clients' connections to storage are kept.
const MOST_STORES: usize = 16;
/// A task's bad records go to the client in one message.
const MOST_ACCOUNT_BYTES: usize = 256 << 20;

/// What every task of a job is told.
#[derive(Serialize, Deserialize)]
pub(super) struct Briefing {
    pub reach: Reach,
    pub is_analyzed: bool,
    pub keeps_rejects: bool,
}

/// What a task tells the client, beside its rows.
#[derive(Serialize, Deserialize)]
pub(crate) struct Account {
    pub handed: Vec<Handed>,
    pub identities: Taken,
    pub(super) rejects: Option<wire::Rows>,
    pub(super) lines: Vec<Line>,
}

/// What one task has to run on, and where it leaves what it has to tell.
#[derive(Clone)]
pub(crate) struct Site {
    pub host: Host,
    pub state: Arc<SessionState>,
    pub(super) inflow: Inflow,
    codec: Codec,
    handed: Arc<Mutex<Vec<Handed>>>,
    rejects: Arc<Rejects>,
}

impl Site {
    pub(crate) fn threads(&self) -> usize {
        self.state.config().target_partitions()
    }

    pub(crate) fn expr(&self, packed: &[u8], schema: &Schema) -> Result<PhysicalExprRef> {
        self.codec.expr(packed, schema, &self.state.task_ctx())
    }

    pub(super) fn rejects(&self) -> &Arc<Rejects> {
        &self.rejects
    }

    pub(crate) fn hand_over(&self, written: Handed) {
        lock(&self.handed).push(written);
    }

    /// The stage's plan, with each parcel in its slot.
    fn unpack(&self, program: Program, shares: &[Blob], partition: usize) -> Result<Plan> {
        let plan = self.codec.plan(&program.plan, &self.state.task_ctx())?;
        let text = text_of(&plan);
        if text != program.text {
            let sent =
                program.text.lines().zip(text.lines()).find(|(sent, came)| sent != came).unwrap_or_default();
            let message =
                format!("the step `{}` would reach the executors as `{}`", sent.0.trim(), sent.1.trim());
            return Err(Error::unsupported(message).hint("run the statement without a cluster"));
        }
        let mut parcels: Vec<_> = program.parcels.into_iter().map(Some).collect();
        let plan = plan.transform_up(|step| {
            let Some(Slot(at)) = Node::of(&step).map(AsRef::as_ref) else { return Ok(Transformed::no(step)) };
            let twice = || to_datafusion(Error::internal("a parcel has two slots"));
            let Parcel { step: packed, share } = parcels[*at].take().ok_or_else(twice)?;
            let is_counted = share.is_none() || partition == 0;
            let opened = packed.open(&step, share.as_ref().unwrap_or(&shares[*at]), is_counted, self);
            opened.map(Transformed::yes).map_err(to_datafusion)
        });
        lagoa_plan::with_runtime_filters(plan.ours()?.data, self.state.config_options()).ours()
    }
}

pub(super) struct Worker {
    state: Arc<SessionState>,
    host: Host,
    /// The last that were used come first.
    stores: Mutex<VecDeque<(Vec<Access>, Arc<Stores>)>>,
}

impl Worker {
    pub fn new(state: Arc<SessionState>) -> Self {
        Self { state, host: Host::local(), stores: Mutex::default() }
    }

    fn storage(&self, reach: Reach) -> Result<Arc<dyn Storage>> {
        let mut known = lock(&self.stores);
        let found =
            known.iter().position(|(access, _)| *access == reach.access).and_then(|at| known.remove(at));
        let stores =
            found.map_or_else(|| Stores::with(&reach.access).map(Arc::new), |(_, stores)| Ok(stores))?;
        known.truncate(MOST_STORES);
        known.push_front((reach.access, stores.clone()));
        Ok(match &reach.confined {
            Some(warehouse) => Guard::confined(stores, warehouse),
            None => stores,
        })
    }

    fn begin(&self, task: Task<'_>) -> Result<(Batches, Arc<dyn Running>)> {
        let Briefing { reach, is_analyzed, keeps_rejects } = wire::decode(task.shared)?;
        reach.check(task.inflow.executor())?;
        let (program, shares): (Program, Vec<Blob>) = (wire::decode(task.plan)?, wire::decode(task.share)?);
        let (schema, progress, mut state) =
            (program.schema.clone(), Progress::new(), self.state.as_ref().clone());
        progress.attach(state.config_mut());
        // A stage of few tasks leaves each more threads.
        let threads = &mut state.config_mut().options_mut().execution.target_partitions;
        *threads = threads.div_ceil(program.tasks);
        let rejects = Arc::new(if keeps_rejects { Rejects::holding() } else { Rejects::default() });
        let identities = Identities::of_task(task.partition, program.tasks);
        let (own_rejects, own_identities) = (rejects.clone(), identities.clone());
        let remake = move |description: &[u8]| match wire::decode(description) {
            Ok(guard) => Ok(lagoa_plan::Guard::kernel(guard)),
            Err(_) => dml::remake(description, &own_rejects, &own_identities).map_err(to_datafusion),
        };
        let site = Site {
            host: Host { storage: self.storage(reach)?, ..self.host.clone() },
            state: Arc::new(state),
            inflow: task.inflow,
            codec: Codec::new(Remaker::new(task.partition as i64, remake)),
            handed: Arc::default(),
            rejects,
        };
        let plan = site.unpack(program, &shares, task.partition)?;
        let batches = plan.execute(task.partition, site.state.task_ctx()).ours()?.map_err(from_datafusion);
        let batches = batches.map(move |batch| Ok(compacted(&dressed(&batch?, &schema)?)?));
        let batches = AssertUnwindSafe(batches).catch_unwind().map(|batch| batch.map_err(from_panic)?);
        Ok((
            batches.boxed(),
            Arc::new(Started { site, identities, progress, analyzed: is_analyzed.then_some(plan) }),
        ))
    }
}

impl Runner for Worker {
    fn runtime(&self) -> Arc<RuntimeEnv> {
        self.state.runtime_env().clone()
    }

    fn start(&self, task: Task<'_>) -> Result<(Batches, Arc<dyn Running>)> {
        guarded(|| self.begin(task))?
    }
}

struct Started {
    site: Site,
    identities: Identities,
    progress: Progress,
    analyzed: Option<Plan>,
}

impl Running for Started {
    fn tally(&self) -> Tally {
        self.progress.tally()
    }

    fn account(&self) -> Result<Blob> {
        let account = wire::encode(&Account {
            handed: std::mem::take(&mut *lock(&self.site.handed)),
            identities: self.identities.taken(),
            rejects: self.site.rejects.held(),
            lines: self.analyzed.as_ref().map(analysis::lines).unwrap_or_default(),
        })?;
        if account.len() > MOST_ACCOUNT_BYTES {
            return Err(Error::unsupported(
                "one task has more than 256 MiB of bad records or masks to tell the client",
            )
            .hint("load or change fewer files in one statement"));
        }
        Ok(account)
    }
}
