//! Reads what the executors keep of a job, over connections that are used again.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use ballista_core::client::BallistaClient;
use ballista_core::client_pool::{BallistaClientPool, PooledClient};
use ballista_core::extension::BallistaConfigGrpcEndpoint;
use ballista_core::serde::protobuf::{ExecutorMetadata, PartitionLocation};
use ballista_core::serde::scheduler::{PartitionId, ShuffleLayout};
use ballista_core::utils::GrpcClientConfig;
use futures::stream::{self, StreamExt, TryStreamExt};
use lagoa_table::wire::Blob;
use lagoa_table::{Error, ErrorKind, Result, lock};
use prost_of_plans::Message;
use serde::{Deserialize, Serialize};
use tonic::transport::Channel;

use crate::columns::{self, Shelf, Wanted, failed};
use crate::link::MOST_BYTES;
use crate::{Batches, Link};

const STREAM_WINDOW: u32 = 4 << 20;
const CONNECTION_WINDOW: u32 = 64 << 20;

/// One partition of a job's result, on the executor that made it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Part {
    pub rows: u64,
    location: Blob,
}

impl Part {
    pub(crate) fn at(location: &PartitionLocation) -> Self {
        let rows =
            location.partition_stats.as_ref().map_or(u64::MAX, |counts| counts.num_rows.cast_unsigned());
        Self { rows, location: location.encode_to_vec().into() }
    }
}

type Idle = HashMap<(String, u16), Vec<BallistaClient>>;

#[derive(Clone)]
pub(crate) struct Fetcher {
    link: Link,
    idle: Arc<Mutex<Idle>>,
    channels: Arc<Mutex<HashMap<String, Channel>>>,
    /// On an executor.
    own: Option<Arc<Shelf>>,
}

impl Fetcher {
    pub fn new(link: Link, own: Option<Arc<Shelf>>) -> Self {
        Self { link, idle: Arc::default(), channels: Arc::default(), own }
    }

    async fn client(&self, host: &str, port: u16) -> ballista_core::error::Result<PooledClient> {
        let (key, idle) = ((host.to_owned(), port), self.idle.clone());
        let known = lock(&idle).get_mut(&key).and_then(Vec::pop);
        let client = match known {
            Some(client) => client,
            None => {
                let dresser = Some(Arc::new(BallistaConfigGrpcEndpoint::new(self.link.dresser())));
                BallistaClient::try_new(
                    host,
                    port,
                    MOST_BYTES,
                    false,
                    dresser,
                    1,
                    0,
                    CONNECTION_WINDOW,
                    STREAM_WINDOW,
                )
                .await?
            }
        };
        Ok(PooledClient::new(
            client,
            Box::new(move |client| lock(&idle).entry(key).or_default().push(client)),
        ))
    }

    fn channel(&self, address: &str) -> Result<Channel> {
        let mut channels = lock(&self.channels);
        if !channels.contains_key(address) {
            channels.insert(address.into(), self.link.channel(address)?);
        }
        Ok(channels[address].clone())
    }

    async fn open(&self, from: &ExecutorMetadata, address: &str, wanted: Wanted) -> Result<Batches> {
        if let Some(shelf) = self.own.as_ref().filter(|own| own.executor == from.id) {
            return Ok(shelf.read(wanted).await?.1);
        } else if wanted.columns.is_some() {
            return columns::ask(self.channel(address)?, &wanted).await;
        }
        let Wanted { job, stage, partition, file, .. } = wanted;
        let id = PartitionId { job_id: job.into(), stage_id: stage as _, partition_id: partition as _ };
        let mut client = self.client(&from.host, from.port as u16).await.map_err(failed)?;
        let batches = client.fetch_partition(&from.id, &id, file, ShuffleLayout::Passthrough, false).await;
        Ok(batches.map_err(failed)?.map_err(failed).boxed())
    }

    /// Only these `columns`, which are in rising order, or else all.
    pub fn read(&self, part: Part, columns: Option<Vec<usize>>) -> Batches {
        if part.rows == 0 {
            return stream::empty().boxed();
        }
        let fetcher = self.clone();
        let open = async move {
            let location = PartitionLocation::decode(part.location.as_slice()).unwrap_or_default();
            let (Some(executor), Some(id)) = (location.executor_meta, location.partition_id) else {
                return Err(Error::internal("a job's result has no place"));
            };
            let (job, stage, partition) = (id.job_id, id.stage_id, id.partition_id);
            let wanted = Wanted { job, stage, partition, file: location.file_id, columns };
            let address = format!("{}:{}", executor.host, executor.port);
            let batches = fetcher.open(&executor, &address, wanted).await;
            let lost = move |why: Error| {
                Error::new(
                    ErrorKind::Lost,
                    format!("the executor at {address} does not give the rows that it holds"),
                )
                .caused_by(why)
                .hint("see that it runs and that this machine can reach it, and run the statement again")
            };
            let (batches, mut left) = (batches.map_err(&lost)?, part.rows);
            // A stream that is cut short must not pass for a shorter result.
            let counted = batches.map(Some).chain(stream::iter([None])).filter_map(move |batch| {
                std::future::ready(match batch {
                    Some(Ok(batch)) => {
                        left = left.wrapping_sub(batch.num_rows() as u64);
                        Some(Ok(batch))
                    }
                    Some(Err(why)) => Some(Err(lost(why))),
                    None => (left != 0).then(|| Err(lost(failed("some are missing")))),
                })
            });
            Ok(counted)
        };
        stream::once(open).try_flatten().boxed()
    }
}

impl fmt::Debug for Fetcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Fetcher")
    }
}

#[async_trait]
impl BallistaClientPool for Fetcher {
    async fn acquire(
        &self,
        host: &str,
        port: u16,
        _: &GrpcClientConfig,
        _: Option<Arc<BallistaConfigGrpcEndpoint>>,
    ) -> ballista_core::error::Result<PooledClient> {
        self.client(host, port).await
    }

    async fn evict_idle(&self) {
        lock(&self.idle).clear();
    }
}
