//! Sends each call to the file system, or to the store whose prefix is the longest of the URL's.
//!
//! No variable or file is read, and no client made, until a URL is used.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use bytes::Bytes;
use lagoa_table::{Entry, Error, LocalStorage, Location, Lock, NameTest, Result, Storage, Upload};
use object_store::ObjectStore;
use serde::{Deserialize, Serialize};

use crate::address::{Bucket, Cloud};
use crate::client::Client;
use crate::lock;
use crate::objects::Objects;
use crate::route::{Route, Shared, Source, Vended};
use crate::settings::Settings;

#[derive(Default)]
pub struct Stores {
    /// For a whole cloud or for a canonical prefix, the most general first.
    settings: Vec<(Cloud, Option<Location>, Settings)>,
    /// By canonical prefix.
    routes: Mutex<HashMap<Location, Arc<Route>>>,
    shared: Arc<Shared>,
}

/// `at`, and each folder above it up to its bucket.
fn ancestors(at: Location) -> impl Iterator<Item = Location> {
    std::iter::successors(Some(at), |at| Some(at.parent()).filter(|parent| parent != at))
}

fn url(text: &str) -> Result<Location> {
    let url = Location::absolute(text).filter(|url| url.scheme().is_some() && url.as_str().contains("://"));
    url.map(|url| url.canonical()).ok_or_else(|| {
        Error::invalid(format!("{text:?} names no object store"))
            .hint("write a URL such as s3://bucket/prefix")
    })
}

/// The settings by which a session reaches all under one prefix. It has no `Debug`, since it holds secrets.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Access {
    prefix: Location,
    settings: Settings,
}

impl Stores {
    /// What another process needs in order to reach `places` as this one does.
    pub async fn access_to(&self, places: &[Location]) -> Result<Vec<Access>> {
        let mut routes = BTreeMap::new();
        for place in places.iter().filter(|place| place.scheme().is_some()) {
            let route = self.route(place)?;
            routes.insert(route.prefix.clone(), route);
        }
        let mut all = Vec::new();
        for (prefix, route) in routes {
            if matches!(route.source, Source::Given(_)) {
                let message =
                    format!("the executors cannot see {prefix}, which is a store of this program's own");
                return Err(Error::unsupported(message).hint("use a session without a cluster for it"));
            }
            all.push(Access { prefix, settings: route.client(None).await?.settings.clone() });
        }
        Ok(all)
    }

    /// The stores of that other process. Its own environment gives what the settings leave out.
    pub fn with(access: &[Access]) -> Result<Self> {
        let stores = Self::default();
        for Access { prefix, settings } in access.iter().cloned() {
            let source =
                Source::Settings { bucket: Bucket::of(&prefix)?, layers: vec![settings], vended: None };
            lock(&stores.routes)
                .insert(prefix.clone(), Arc::new(Route::new(prefix, source, stores.shared.clone())));
        }
        Ok(stores)
    }

    /// Sets `pairs` for all under `place`: a URL, or a scheme alone.
    pub fn configure(&mut self, place: &str, pairs: &BTreeMap<String, String>) -> Result<()> {
        let scheme = Some(place.trim_end_matches([':', '/'])).filter(|scheme| !scheme.contains([':', '/']));
        let prefix = url(&scheme.map_or_else(|| place.to_owned(), |scheme| format!("{scheme}://any")))?;
        let cloud = Bucket::of(&prefix)?.cloud;
        let settings = Settings::written(cloud, place, pairs)?;
        self.settings.push((cloud, scheme.is_none().then_some(prefix), settings));
        self.settings.sort_by_key(|(_, prefix, _)| prefix.as_ref().map(|prefix| prefix.as_str().len()));
        Ok(())
    }

    /// Makes `store` hold all under the URL `prefix`, of any scheme. A key is a URL's whole path.
    pub fn register(&mut self, prefix: &str, store: Arc<dyn ObjectStore>) -> Result<()> {
        let prefix = url(prefix)?;
        let route =
            Route::new(prefix.clone(), Source::Given(Arc::new(Client::given(store))), self.shared.clone());
        lock(&self.routes).insert(prefix, Arc::new(route));
        Ok(())
    }

    /// Makes all under `prefix` use the settings that `source` gives, unless it is local or registered.
    pub fn vend(&self, prefix: Location, source: Arc<dyn Vended>) {
        let (prefix, mut routes) = (prefix.canonical(), lock(&self.routes));
        let is_given = |at| routes.get(&at).is_some_and(|route| matches!(route.source, Source::Given(_)));
        // A URL that leads nowhere is reported when it is used.
        if !ancestors(prefix.clone()).any(is_given)
            && let Ok(route) = self.new_route(prefix.clone(), Some(source))
        {
            routes.insert(prefix, route);
        }
    }

    fn new_route(&self, prefix: Location, vended: Option<Arc<dyn Vended>>) -> Result<Arc<Route>> {
        let bucket = Bucket::of(&prefix)?;
        let applying = self.settings.iter().filter(|(cloud, under, _)| {
            *cloud == bucket.cloud && under.as_ref().is_none_or(|under| under.holds(&prefix))
        });
        let layers = applying.map(|(.., settings)| settings.clone()).collect();
        Ok(Arc::new(Route::new(prefix, Source::Settings { bucket, layers, vended }, self.shared.clone())))
    }

    fn route(&self, at: &Location) -> Result<Arc<Route>> {
        let (mut routes, mut top) = (lock(&self.routes), at.clone());
        for prefix in ancestors(at.canonical()) {
            if let Some(route) = routes.get(&prefix) {
                return Ok(route.clone());
            }
            top = prefix;
            if self.settings.iter().any(|(_, under, _)| under.as_ref() == Some(&top)) {
                break;
            }
        }
        let route = self.new_route(top.clone(), None)?;
        routes.insert(top, route.clone());
        Ok(route)
    }

    fn of(&self, at: &Location) -> Result<Box<dyn Storage>> {
        Ok(if at.scheme().is_none() { Box::new(LocalStorage) } else { Box::new(Objects(self.route(at)?)) })
    }
}

#[async_trait]
impl Storage for Stores {
    async fn read(&self, file: &Location) -> Result<Bytes> {
        self.of(file)?.read(file).await
    }

    async fn read_ranges(&self, file: &Location, ranges: Vec<Range<u64>>) -> Result<Vec<Bytes>> {
        self.of(file)?.read_ranges(file, ranges).await
    }

    async fn stat(&self, at: &Location) -> Result<Option<Entry>> {
        self.of(at)?.stat(at).await
    }

    async fn is_file(&self, at: &Location) -> Result<bool> {
        self.of(at)?.is_file(at).await
    }

    async fn list(&self, folder: &Location, after: &str) -> Result<Vec<Entry>> {
        self.of(folder)?.list(folder, after).await
    }

    async fn list_named(&self, folder: &Location, wanted: NameTest) -> Result<Vec<Location>> {
        self.of(folder)?.list_named(folder, wanted).await
    }

    async fn create(&self, file: &Location, content: Bytes) -> Result<bool> {
        self.of(file)?.create(file, content).await
    }

    async fn prepare_create(&self, file: &Location) {
        if let Ok(storage) = self.of(file) {
            storage.prepare_create(file).await;
        }
    }

    async fn replace(&self, file: &Location, content: Bytes) -> Result<()> {
        self.of(file)?.replace(file, content).await
    }

    async fn upload(&self, file: &Location) -> Result<Box<dyn Upload>> {
        self.of(file)?.upload(file).await
    }

    async fn write(&self, file: &Location, content: Bytes) -> Result<()> {
        self.of(file)?.write(file, content).await
    }

    async fn delete(&self, file: &Location) -> Result<()> {
        self.of(file)?.delete(file).await
    }

    async fn create_folder(&self, folder: &Location) -> Result<()> {
        self.of(folder)?.create_folder(folder).await
    }

    async fn delete_folder(&self, folder: &Location) -> Result<()> {
        self.of(folder)?.delete_folder(folder).await
    }

    async fn sync(&self, folder: &Location) -> Result<()> {
        self.of(folder)?.sync(folder).await
    }

    async fn try_lock(&self, folder: &Location) -> Lock {
        let Ok(storage) = self.of(folder) else { return Lock::Unavailable };
        storage.try_lock(folder).await
    }

    async fn rename(&self, from: &Location, to: &Location) -> Result<()> {
        let store = |at: &Location| ancestors(at.canonical()).last();
        if store(from) != store(to) {
            return Err(Error::unsupported(format!("cannot move {from} to another store, as {to}")));
        }
        self.of(from)?.rename(from, to).await
    }
}
