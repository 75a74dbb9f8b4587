//! Corrects Ballista's count of each executor's free threads.
//!
//! When it runs a stage anew, it forgets the threads of that stage's stopped tasks. An executor that had no other
//! would never get a task again.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use ballista_core::JobId;
use ballista_core::serde::protobuf::scheduler_grpc_server::SchedulerGrpc;
use ballista_core::serde::protobuf::{AvailableVcores, UpdateTaskStatusParams};
use ballista_scheduler::cluster::{BallistaCluster, BoundTask, DistributionPolicy};
use ballista_scheduler::config::TaskDistributionPolicy;
use ballista_scheduler::state::task_manager::JobInfoCache;
use lagoa_table::lock;

use crate::scheduler::Server;

const INTERVAL: Duration = Duration::from_millis(500);

/// How many threads of each executor are busy or counted as free. Only a policy is shown those that are free.
#[derive(Debug, Default)]
struct Census(Mutex<HashMap<String, u32>>);

#[async_trait]
impl DistributionPolicy for Census {
    async fn bind_tasks(
        &self,
        free: Vec<&mut AvailableVcores>,
        jobs: Arc<HashMap<JobId, JobInfoCache>>,
    ) -> datafusion::error::Result<Vec<BoundTask>> {
        let mut counts: HashMap<_, _> =
            free.iter().map(|free| (free.executor_id.clone(), free.vcores)).collect();
        for job in jobs.values() {
            for task in job.execution_graph.read().await.running_tasks() {
                *counts.entry(task.executor_id).or_default() += 1;
            }
        }
        *lock(&self.0) = counts;
        Ok(Vec::new())
    }

    fn name(&self) -> &str {
        "census"
    }
}

pub(crate) async fn keep_true<T>(server: &Server, cluster: &BallistaCluster) -> T {
    let (cluster, mut missed_before) = (cluster.cluster_state(), HashMap::new());
    loop {
        tokio::time::sleep(INTERVAL).await;
        let (census, jobs) = (Arc::new(Census::default()), server.state.task_manager.get_running_job_cache());
        let _ =
            cluster.bind_schedulable_tasks(TaskDistributionPolicy::Custom(census.clone()), jobs, None).await;
        let mut missed = HashMap::new();
        for executor in cluster.registered_executor_metadata().await {
            let counted = lock(&census.0).get(&executor.id).copied().unwrap_or(0);
            let missing = executor.specification.vcores.saturating_sub(counted);
            // A thread that is missed only once may be between two tasks.
            let lost = missing.min(missed_before.get(&executor.id).copied().unwrap_or(0));
            if lost > 0 {
                let _ = cluster.unbind_tasks(vec![(executor.id.clone(), lost)]).await;
                // Any news makes Ballista look for tasks to start.
                let news =
                    UpdateTaskStatusParams { executor_id: executor.id.clone(), task_status: Vec::new() };
                let _ = server.update_task_status(tonic::Request::new(news)).await;
            }
            missed.insert(executor.id, missing - lost);
        }
        missed_before = missed;
    }
}
