//! Reads what the executors keep of a job, over connections that are used again.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use ballista_core::client::BallistaClient;
use ballista_core::client_pool::{BallistaClientPool, PooledClient};
use ballista_core::extension::BallistaConfigGrpcEndpoint;
use ballista_core::serde::protobuf::PartitionLocation;
use ballista_core::utils::GrpcClientConfig;
use futures::stream::{self, StreamExt, TryStreamExt};
use lagoa_table::wire::Blob;
use lagoa_table::{Error, ErrorKind, lock};
use prost_of_plans::Message;
use serde::{Deserialize, Serialize};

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
}

impl Fetcher {
    pub fn new(link: Link) -> Self {
        Self { link, idle: Arc::default() }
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

    pub fn read(&self, part: Part) -> Batches {
        if part.rows == 0 {
            return stream::empty().boxed();
        }
        let fetcher = self.clone();
        let open = async move {
            let location = PartitionLocation::decode(part.location.as_slice()).unwrap_or_default();
            let (layout, file) = (location.layout(), location.file_id);
            let (Some(executor), Some(id)) = (location.executor_meta, location.partition_id) else {
                return Err(Error::internal("a job's result has no place"));
            };
            let address = format!("{}:{}", executor.host, executor.port);
            let lost = move |why: &dyn fmt::Display| {
                Error::new(
                    ErrorKind::Lost,
                    format!("the executor at {address} does not give the rows that it holds"),
                )
                .caused_by(Error::invalid(why.to_string()))
                .hint("see that it runs and that this machine can reach it, and run the statement again")
            };
            let mut client =
                fetcher.client(&executor.host, executor.port as u16).await.map_err(|why| lost(&why))?;
            let batches = client.fetch_partition(&executor.id, &id.into(), file, layout, false).await;
            let (batches, mut left) = (batches.map_err(|why| lost(&why))?, part.rows);
            // A stream that is cut short must not pass for a shorter result.
            let counted = batches.map(Some).chain(stream::iter([None])).filter_map(move |batch| {
                std::future::ready(match batch {
                    Some(Ok(batch)) => {
                        left = left.wrapping_sub(batch.num_rows() as u64);
                        Some(Ok(batch))
                    }
                    Some(Err(why)) => Some(Err(lost(&why))),
                    None => (left != 0).then(|| Err(lost(&"some are missing"))),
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
