//! The way to all that lies under one prefix: a client that is made on first use, and made again when its
//! keys expire or are refused.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use lagoa_table::{Location, Result};
use object_store::path::Path;

use crate::address::{self, Bucket, Cloud};
use crate::client::Client;
use crate::fault::Fault;
use crate::settings::{ENDPOINT, REGION, Settings};
use crate::tails::Tails;
use crate::transport::{Connector, Facts, Pool};
use crate::upload::Aborts;
use crate::{lock, profile};

/// How long before they expire keys are renewed, in microseconds.
const MARGIN: i64 = 600_000_000;

/// Settings for storage, as a catalog hands them out. It has no `Debug`, since it holds secrets.
#[derive(Clone, Default)]
pub struct Grant {
    /// By Iceberg's names, such as `s3.access-key-id`. Other properties are skipped.
    pub properties: BTreeMap<String, String>,
    /// In microseconds since 1970.
    pub expires: Option<i64>,
}

/// A source of settings. It is asked on first use, near expiry, and after a refusal.
#[async_trait]
pub trait Vended: Send + Sync {
    async fn grant(&self) -> Result<Grant>;
}

/// What the routes of one [`crate::Stores`] share.
#[derive(Default)]
pub(crate) struct Shared {
    pub tails: Tails,
    pub aborts: Aborts,
    pool: Pool,
    /// By endpoint and bucket.
    facts: Mutex<HashMap<String, Arc<Facts>>>,
}

pub(crate) enum Source {
    Given(Arc<Client>),
    /// Each of the `layers` overrides the environment and the one before, and what is vended overrides all.
    Settings {
        bucket: Bucket,
        layers: Vec<Settings>,
        vended: Option<Arc<dyn Vended>>,
    },
}

pub(crate) struct Route {
    pub prefix: Location,
    pub source: Source,
    pub shared: Arc<Shared>,
    /// With the time to renew it.
    client: tokio::sync::Mutex<Option<(Arc<Client>, i64)>>,
}

impl Route {
    pub fn new(prefix: Location, source: Source, shared: Arc<Shared>) -> Self {
        Self { prefix, source, shared, client: Default::default() }
    }

    /// The client to use. If its settings are unchanged, that is the `refused` one.
    pub async fn client(&self, refused: Option<&Arc<Client>>) -> Result<Arc<Client>> {
        let (bucket, layers, vended) = match &self.source {
            Source::Given(client) => return Ok(client.clone()),
            Source::Settings { bucket, layers, vended } => (bucket, layers, vended),
        };
        let mut slot = self.client.lock().await;
        let now = chrono::Utc::now().timestamp_micros();
        if let Some((client, renew_at)) = &*slot
            && now < *renew_at
            && refused.is_none_or(|refused| !Arc::ptr_eq(refused, client))
        {
            return Ok(client.clone());
        }
        let (mut settings, mut expires) = (Settings::of_environment(bucket.cloud), None);
        layers.iter().for_each(|layer| settings.overlay(layer));
        if let Some(vended) = vended {
            let grant = vended.grant().await?;
            settings.overlay(&Settings::vended(bucket, &grant.properties));
            expires = grant.expires;
        }
        if bucket.cloud == Cloud::S3 {
            let complete = move || profile::complete(&mut settings).map(|ends| (settings, ends.or(expires)));
            (settings, expires) = tokio::task::spawn_blocking(complete).await??;
        }
        let place =
            format!("{:?} {:?} {:?} {}", bucket.cloud, settings.get(ENDPOINT), bucket.account, bucket.name);
        let facts = lock(&self.shared.facts).entry(place).or_default().clone();
        if let Some(region) = lock(&facts.region).as_deref() {
            settings.set(REGION, region);
        }
        let connector = Connector { pool: self.shared.pool.clone(), facts };
        let client = match &*slot {
            Some((client, _)) if client.settings == settings => client.clone(),
            _ => Arc::new(Client::connect(bucket, settings, connector).await?),
        };
        let renew_at = expires.map_or(i64::MAX, |end| end.saturating_sub(MARGIN).max(end.midpoint(now)));
        *slot = Some((client.clone(), renew_at));
        Ok(client)
    }

    /// Does `work` on the object `at`, and again if it is refused and the settings have changed.
    pub async fn with<T, F>(
        &self,
        verb: &str,
        at: &Location,
        work: impl Fn(Arc<Client>, Path) -> F,
    ) -> Result<T>
    where
        F: Future<Output = object_store::Result<T>>,
    {
        // One renewal may correct the region, and the next the keys.
        let (mut client, mut renewals) = (self.client(None).await?, 2);
        let key = address::key(at)?;
        loop {
            let fault = match work(client.clone(), key.clone()).await {
                Ok(done) => return Ok(done),
                Err(error) => Fault::of(&error),
            };
            if fault.is_refusal() && renewals > 0 {
                let renewed = self.client(Some(&client)).await?;
                if !Arc::ptr_eq(&renewed, &client) {
                    (client, renewals) = (renewed, renewals - 1);
                    continue;
                }
            }
            return Err(fault.explain(&client, verb, at));
        }
    }
}
