//! The warehouse: `<catalog>/<namespace>/<table>/` under one folder, with no server and no index.
//!
//! The folders are the truth, so a table that another engine puts there is found. A name becomes a
//! path only through [`is_legal`], so none can lead out of the warehouse.

use std::sync::Arc;

use async_trait::async_trait;
use futures::future::{Either, ready, select};
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use lagoa_table::{Error, ErrorKind, Host, Location, Metadata, Result, TableLog, find_by_name};

use super::folders::is_default;
use super::formats::OpenLogs;
use super::{
    About, Catalog, Claim, DEFAULT_NAMESPACE, Entry, Format, Home, Name, Namespace, Object, View, Volume,
    entry, no_such_table,
};

/// A file system takes 255 bytes, and an entry and its draft need some of them.
const LONGEST_NAME: usize = 180;

pub(crate) struct Warehouse {
    pub host: Host,
    pub(super) root: Location,
    pub(super) logs: OpenLogs,
}

/// Whether `name` is one visible segment of a path, and no entry's file.
pub(crate) fn is_legal(name: &str) -> bool {
    (1..=LONGEST_NAME).contains(&name.len())
        && !name.starts_with('.')
        && !name.contains(|ch: char| ch == '/' || ch == '\\' || ch.is_control())
        && !name.to_lowercase().ends_with(entry::SUFFIX)
}

pub(super) fn legal(name: &str) -> Result<&str> {
    if is_legal(name) {
        return Ok(name);
    }
    Err(Error::invalid(format!("`{}` cannot be a name in the warehouse", name.escape_debug())).hint(format!(
        "a name has 1 to {LONGEST_NAME} bytes, no slash or control character, and no leading dot; \
         write a path as delta.`/path` or '/path'"
    )))
}

pub(super) fn in_doubt(name: impl std::fmt::Display) -> impl FnOnce(Error) -> Error {
    move |error| error.in_doubt(format!("the change to {name}"))
}

impl Warehouse {
    pub(crate) fn new(host: Host, root: Location) -> Self {
        Self { host, root, logs: OpenLogs::default() }
    }

    pub(crate) fn log(&self, format: Format, root: &Location) -> Arc<dyn TableLog> {
        self.logs.get(&self.host, format, root)
    }

    /// Where the table lives if it has no LOCATION.
    pub(crate) fn table_folder(&self, name: &Name) -> Location {
        self.folder(&name.namespace).join(&name.name)
    }

    pub(super) fn entry_file(&self, name: &Name) -> Location {
        self.folder(&name.namespace).join(&format!("{}{}", name.name, entry::SUFFIX))
    }

    async fn read(&self, name: &Name) -> Result<Option<Object>> {
        let (file, folder) = (self.entry_file(name), self.table_folder(name));
        // Most names have no entry, so the folder is looked at meanwhile.
        let looks =
            select(Entry::read(&self.host, &file).boxed(), Format::detect(&self.host, &folder).boxed());
        let (entry, format) = match looks.await {
            Either::Left((entry, format)) => (entry, format),
            Either::Right((format, entry)) => (entry.await, ready(format).boxed()),
        };
        Ok(match entry? {
            Some(Entry::View(view)) => Some(Object::View(view)),
            Some(Entry::Table { format, location }) => {
                let root = Location::absolute(&location)
                    .ok_or_else(|| Error::damaged(file, "its location is relative"))?;
                Some(Object::Table { format, root, external: true })
            }
            Some(_) => return Err(Error::damaged(file, "it describes no table or view")),
            None => {
                format.await?.map(|format| Object::Table { format, root: folder.clone(), external: false })
            }
        })
    }

    /// The names of the namespace's folders and entries, sorted. Not every folder is a table.
    async fn names(&self, namespace: &Namespace) -> Result<Vec<String>> {
        let children = self.host.storage.list(&self.folder(namespace), "").await?;
        let mut names: Vec<_> = (children.iter())
            .filter_map(|child| {
                let name = child.location.name();
                if child.is_folder { Some(name) } else { name.strip_suffix(entry::SUFFIX) }
            })
            .filter(|name| is_legal(name))
            .collect();
        names.sort_unstable();
        names.dedup();
        Ok(names.into_iter().map(str::to_owned).collect())
    }

    /// What the namespace's listing has under `name`, however that is spelled.
    async fn in_any_case(&self, name: &Name) -> Result<Option<(Name, Object)>> {
        let lower = name.name.to_lowercase();
        for other in self.names(&name.namespace).await? {
            if other.to_lowercase() == lower
                && let Some(object) = self.read(&name.namespace.child(&other)).await?
            {
                return Ok(Some((name.namespace.child(&other), object)));
            }
        }
        Ok(None)
    }

    async fn add_entry(&self, name: &Name, entry: &Entry) -> Result<()> {
        let created = self.host.storage.create(&self.entry_file(name), entry.to_bytes()?).await;
        if created.map_err(in_doubt(name))? {
            return Ok(());
        }
        Err(Error::new(ErrorKind::Conflict, format!("another writer created {name} first")))
    }

    /// Refuses a LOCATION for something new whose files a DROP of something else would delete.
    pub(crate) async fn check_location(&self, location: &Location) -> Result<()> {
        let (place, root) = (location.canonical(), self.root.canonical());
        let within: Vec<_> = place.relative_to(&root).map_or(Vec::new(), |path| path.split('/').collect());
        let taken = match within.as_slice() {
            [catalog, name, ..] => {
                let typed = Namespace { catalog: (*catalog).to_owned(), name: (*name).to_owned() };
                self.namespace(&typed).await?.is_some()
            }
            [catalog] => self.catalog(catalog).await?.is_some(),
            [] => place.holds(&root),
        };
        if !taken {
            return Ok(());
        }
        Err(Error::invalid(format!("the LOCATION {location} overlaps the warehouse's own folders"))
            .hint("choose a folder outside the warehouse, or leave LOCATION out"))
    }

    /// The legal names of the folders in `parent`, sorted.
    pub(super) async fn folders(&self, parent: &Location) -> Result<Vec<String>> {
        let children = self.host.storage.list(parent, "").await?;
        let names = children.iter().filter(|child| child.is_folder).map(|child| child.location.name());
        Ok(names.filter(|name| is_legal(name)).map(str::to_owned).collect())
    }

    /// How the folder in `parent` that is called `name`, in any case, is spelled.
    pub(super) async fn spelling(&self, parent: &Location, name: &str) -> Result<Option<String>> {
        let folder = parent.join(legal(name)?);
        let among = |all: Vec<String>| find_by_name(&all, name, String::as_str).map(|(_, name)| name.clone());
        // An object store takes two requests to find one folder, and one to list them all, if the keys may.
        if parent.scheme().is_some()
            && let Ok(all) = self.folders(parent).await
        {
            return Ok(among(all));
        }
        if self.host.storage.stat(&folder).await?.is_some_and(|entry| entry.is_folder) {
            return Ok(Some(name.to_owned()));
        }
        self.folders(parent).await.map(among)
    }
}

#[async_trait]
impl Catalog for Warehouse {
    async fn namespaces(&self, catalog: &str, parent: Option<&str>) -> Result<Vec<String>> {
        let catalog = self.existing_catalog(catalog).await?;
        if parent.is_some() { Ok(Vec::new()) } else { self.namespaces_of(&catalog).await }
    }

    async fn namespace(&self, typed: &Namespace) -> Result<Option<Namespace>> {
        let Some(catalog) = self.catalog(&typed.catalog).await? else { return Ok(None) };
        let implied = is_default(&catalog) && typed.name.eq_ignore_ascii_case(DEFAULT_NAMESPACE);
        let stored = self.spelling(&self.root.join(&catalog), &typed.name).await?;
        Ok(stored
            .or_else(|| implied.then(|| DEFAULT_NAMESPACE.to_owned()))
            .map(|name| Namespace { catalog, name }))
    }

    async fn about(&self, namespace: &Namespace) -> Result<About> {
        let folder = self.folder(namespace);
        let comment = match Entry::read(&self.host, &folder.join(entry::SUFFIX)).await? {
            Some(Entry::Namespace { comment }) => comment,
            _ => None,
        };
        Ok(About { comment, location: Some(folder.to_string()) })
    }

    /// Makes the catalog too.
    async fn create_namespace(&self, typed: &Namespace, comment: Option<&str>) -> Result<bool> {
        legal(&typed.name)?;
        self.create_catalog(&typed.catalog).await?;
        let parent = self.root.join(&self.existing_catalog(&typed.catalog).await?);
        let is_new = self.create_folder(&parent, &typed.name).await?;
        if is_new && comment.is_some() {
            let entry = Entry::Namespace { comment: comment.map(str::to_owned) };
            self.host
                .storage
                .create(&parent.join(&typed.name).join(entry::SUFFIX), entry.to_bytes()?)
                .await?;
        }
        Ok(is_new)
    }

    async fn drop_namespace(&self, namespace: &Namespace, cascade: bool) -> Result<()> {
        if is_default(&namespace.catalog) && namespace.name.eq_ignore_ascii_case(DEFAULT_NAMESPACE) {
            return Err(
                Error::invalid("the default namespace cannot be dropped").hint("drop its tables one by one")
            );
        }
        let (what, inside) = (format!("namespace {namespace}"), std::slice::from_ref(namespace));
        self.drop_folder(&what, self.folder(namespace), inside, cascade).await
    }

    async fn find(&self, typed: &Name) -> Result<(Name, Option<Object>)> {
        // What lies under the very spelling proves its folders, which cost requests to look for.
        let is_path =
            [&typed.namespace.catalog, &typed.namespace.name, &typed.name].map(|part| is_legal(part));
        let exact = if is_path == [true; 3] { self.read(typed).await } else { Ok(None) };
        if let Ok(Some(object)) = exact {
            return Ok((typed.clone(), Some(object)));
        }
        let namespace = self.existing_namespace(&typed.namespace).await?;
        let wanted = namespace.child(legal(&typed.name)?);
        if let Some(object) = if wanted == *typed { exact? } else { self.read(&wanted).await? } {
            return Ok((wanted, Some(object)));
        }
        Ok(self.in_any_case(&wanted).await?.map_or((wanted, None), |(name, object)| (name, Some(object))))
    }

    async fn taker(&self, name: &Name) -> Result<Option<Name>> {
        Ok(self.in_any_case(name).await?.map(|(name, _)| name))
    }

    async fn list(&self, namespace: &Namespace) -> Result<Vec<(Name, bool)>> {
        let objects = self.objects(namespace).await?.into_iter();
        Ok(objects.map(|(name, object)| (name, matches!(object, Ok(Object::View(_))))).collect())
    }

    async fn objects(&self, namespace: &Namespace) -> Result<Vec<(Name, Result<Object>)>> {
        let reads = stream::iter(self.names(namespace).await?).map(|name| async move {
            let name = namespace.child(&name);
            match self.read(&name).await.transpose() {
                Some(Err(error)) if error.kind() == ErrorKind::Storage => Err(error),
                object => Ok(object.map(|object| (name, object))),
            }
        });
        let found: Vec<_> = reads.buffered(16).try_collect().await?;
        Ok(found.into_iter().flatten().collect())
    }

    async fn not_found(&self, name: &Name) -> Error {
        let others = self.names(&name.namespace).await.unwrap_or_default();
        no_such_table(name, &others, &self.folder(&name.namespace))
    }

    fn manages(&self, name: &Name, root: &Location) -> bool {
        self.table_folder(name) == *root
    }

    async fn home(&self, name: &Name, location: Option<Location>) -> Result<Home> {
        Ok(location.map_or_else(|| Home::Folder(self.table_folder(name)), Home::Listed))
    }

    fn claim(&self, name: &Name, purpose: Option<&str>) -> Option<Claim> {
        let folder = self.folder(&name.namespace);
        Some(Claim::new(&self.host, name.to_string(), &folder, &name.name.to_lowercase(), purpose))
    }

    async fn add(&self, name: &Name, format: Format, root: &Location, _: &Metadata) -> Result<()> {
        self.add_entry(name, &Entry::Table { format, location: root.to_string() }).await
    }

    async fn put_view(&self, name: &Name, view: Arc<View>, replaces: bool) -> Result<()> {
        if replaces {
            let content = Entry::View(view).to_bytes()?;
            self.host.storage.replace(&self.entry_file(name), content).await.map_err(in_doubt(name))?;
            self.host.storage.sync(&self.folder(&name.namespace)).await.map_err(in_doubt(name))
        } else {
            self.add_entry(name, &Entry::View(view)).await
        }
    }

    /// Deletes a table's files only if it lives in the warehouse, where there is no bin for PURGE to skip.
    async fn remove(&self, name: &Name, object: &Object, _purge: bool) -> Result<()> {
        match object {
            Object::Table { root, external: false, .. } => {
                self.logs.forget(root);
                self.host.storage.delete_folder(root).await.map_err(in_doubt(name))
            }
            _ => {
                self.host.storage.delete(&self.entry_file(name)).await.map_err(in_doubt(name))?;
                self.host.storage.sync(&self.folder(&name.namespace)).await.map_err(in_doubt(name))
            }
        }
    }

    async fn rename(&self, old: &Name, new: &Name, object: &Object) -> Result<()> {
        let (from, to) = match object {
            Object::Table { root, external: false, .. } => (root.clone(), self.table_folder(new)),
            _ => (self.entry_file(old), self.entry_file(new)),
        };
        self.logs.forget(&from);
        self.host.storage.rename(&from, &to).await.map_err(in_doubt(old))
    }

    async fn volumes(&self, namespace: &Namespace) -> Result<Vec<String>> {
        Ok(self.shelf(namespace).all().await?.into_iter().map(|volume| volume.name.name).collect())
    }

    async fn volume(&self, name: &Name) -> Result<Option<Volume>> {
        self.shelf(&name.namespace).get(&name.name).await
    }

    async fn create_volume(
        &self,
        name: &Name,
        root: Option<&Location>,
        comment: Option<&str>,
    ) -> Result<bool> {
        self.shelf(&name.namespace).put(&name.name, root, comment).await
    }

    async fn drop_volume(&self, volume: &Volume) -> Result<()> {
        self.shelf(&volume.name.namespace).remove(volume).await
    }
}
