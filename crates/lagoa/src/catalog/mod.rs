//! Catalogs: what gives names to tables, views and volumes.
//!
//! The warehouse's folders and the catalogs that other programs serve stand side by side behind
//! [`Catalog`]. A statement asks [`crate::session::Run::catalog`] for the one that holds a name.

mod claim;
mod entry;
mod folders;
mod formats;
mod remote;
mod volumes;
mod warehouse;

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
pub(crate) use lagoa_catalog::{About, Staging};
use lagoa_spark::types::quote_if_needed;
use lagoa_table::{Error, Location, Metadata, Refusal, Result, TableLog};

pub(crate) use claim::{Claim, is_litter, is_mark};
pub(crate) use entry::{Entry, View, ViewColumn};
pub(crate) use formats::Format;
pub(crate) use remote::{Attached, Remote};
pub(crate) use warehouse::{Warehouse, is_legal};

use crate::error::suggest;

pub(crate) const DEFAULT_CATALOG: &str = "local";
pub(crate) const DEFAULT_NAMESPACE: &str = "default";

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Namespace {
    pub catalog: String,
    /// In a catalog that nests namespaces, the levels with dots between them.
    pub name: String,
}

impl Default for Namespace {
    fn default() -> Self {
        Self { catalog: DEFAULT_CATALOG.to_owned(), name: DEFAULT_NAMESPACE.to_owned() }
    }
}

impl Namespace {
    pub(crate) fn child(&self, name: &str) -> Name {
        Name { namespace: self.clone(), name: name.to_owned() }
    }
}

impl fmt::Display for Namespace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", quote_if_needed(&self.catalog), quote_if_needed(&self.name))
    }
}

/// The full name of a table, view or volume, spelled as it is stored.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Name {
    pub namespace: Namespace,
    pub name: String,
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.namespace, quote_if_needed(&self.name))
    }
}

/// What a name stands for.
#[derive(Debug, Clone)]
pub(crate) enum Object {
    /// One that is not `external` lives in the warehouse, and goes with its name.
    Table {
        format: Format,
        root: Location,
        external: bool,
    },
    View(Arc<View>),
}

/// How a new table comes by its name.
pub(crate) enum Home {
    /// By being made in this folder.
    Folder(Location),
    /// By [`Catalog::add`], once there is a table at this place.
    Listed(Location),
    /// By the first commit to the log that [`Catalog::stage`] gives.
    Staged(Option<Location>),
}

/// What a catalog asks of those who open one of its tables.
#[derive(Clone, Default)]
pub(crate) struct Access {
    /// The log to use, if commits must go through the catalog.
    pub log: Option<Arc<dyn TableLog>>,
    pub no_writes: Refusal,
}

/// A folder of files, with a name.
pub(crate) struct Volume {
    pub name: Name,
    pub root: Location,
    /// Whether its files stay when it is dropped.
    pub external: bool,
    pub comment: Option<String>,
}

/// A name may come in any case where it is looked up. Everywhere else it is one that a look-up gave.
#[async_trait]
pub(crate) trait Catalog: Send + Sync {
    /// The one format that it holds, if it does not hold all.
    fn format(&self) -> Option<Format> {
        None
    }

    /// The full names of the namespaces one level below `parent`, or of those at the top.
    async fn namespaces(&self, catalog: &str, parent: Option<&str>) -> Result<Vec<String>>;

    async fn namespace(&self, typed: &Namespace) -> Result<Option<Namespace>>;

    async fn about(&self, namespace: &Namespace) -> Result<About>;

    /// Whether it is new.
    async fn create_namespace(&self, typed: &Namespace, comment: Option<&str>) -> Result<bool>;

    async fn drop_namespace(&self, namespace: &Namespace, cascade: bool) -> Result<()>;

    /// The object called `typed`, under its stored name. Without one, the name to give it.
    /// A missing namespace is `NotFound`.
    async fn find(&self, typed: &Name) -> Result<(Name, Option<Object>)>;

    /// The names of the namespace's tables and views, sorted, and whether each is a view.
    async fn list(&self, namespace: &Namespace) -> Result<Vec<(Name, bool)>>;

    /// The namespace's tables and views. One that is damaged or unsupported is listed with the reason.
    async fn objects(&self, namespace: &Namespace) -> Result<Vec<(Name, Result<Object>)>>;

    async fn not_found(&self, name: &Name) -> Error;

    async fn access(&self, _name: &Name) -> Result<Access> {
        Ok(Access::default())
    }

    /// Whether the catalog chose the place of the table at `root`.
    fn manages(&self, name: &Name, root: &Location) -> bool;

    /// Where a table goes that is to have the free `name`, and perhaps a LOCATION.
    async fn home(&self, name: &Name, location: Option<Location>) -> Result<Home>;

    /// The log of a table whose home is [`Home::Staged`].
    async fn stage(
        &self,
        name: &Name,
        _location: Option<&Location>,
        _wanted: &Metadata,
        _staging: Staging,
    ) -> Result<Arc<dyn TableLog>> {
        Err(Error::internal(format!("the catalog of {name} stages no table")))
    }

    /// What keeps rivals from giving `name` to something else than `purpose`, unless the catalog
    /// sees to that itself.
    fn claim(&self, _name: &Name, _purpose: Option<&str>) -> Option<Claim> {
        None
    }

    /// The stored name of what has taken `name` since it was free.
    async fn taker(&self, name: &Name) -> Result<Option<Name>> {
        self.find(name).await.map(|(name, object)| object.map(|_| name))
    }

    /// Gives `name`, which was free, to the table at `root`.
    async fn add(&self, name: &Name, format: Format, root: &Location, metadata: &Metadata) -> Result<()>;

    /// Gives `name` to a view. It was free, unless this `replaces` another view.
    async fn put_view(&self, name: &Name, view: Arc<View>, replaces: bool) -> Result<()>;

    async fn remove(&self, name: &Name, object: &Object, purge: bool) -> Result<()>;

    /// Gives `object` the name `new`, which was free.
    async fn rename(&self, old: &Name, new: &Name, object: &Object) -> Result<()>;

    /// The names of the namespace's volumes, sorted.
    async fn volumes(&self, namespace: &Namespace) -> Result<Vec<String>>;

    async fn volume(&self, name: &Name) -> Result<Option<Volume>>;

    /// Whether it is new.
    async fn create_volume(
        &self,
        name: &Name,
        root: Option<&Location>,
        comment: Option<&str>,
    ) -> Result<bool>;

    async fn drop_volume(&self, volume: &Volume) -> Result<()>;

    async fn existing_namespace(&self, typed: &Namespace) -> Result<Namespace> {
        if let Some(namespace) = self.namespace(typed).await? {
            return Ok(namespace);
        }
        let known = self.namespaces(&typed.catalog, None).await?;
        let otherwise = format!("CREATE NAMESPACE {typed} makes it");
        let hint = suggest(&typed.name, known.iter().map(String::as_str), &otherwise);
        Err(Error::not_found(format!("namespace {typed} does not exist")).hint(hint))
    }
}

fn not_empty(what: &str, inside: &dyn fmt::Display) -> Error {
    Error::invalid(format!("{what} is not empty: it holds {inside}"))
        .hint("add CASCADE to drop all in it too")
}

pub(crate) fn no_such_catalog(name: &str, known: &[String]) -> Error {
    let otherwise = "CREATE CATALOG attaches one, and CREATE NAMESPACE catalog.namespace makes one";
    let hint = suggest(name, known.iter().map(String::as_str), otherwise);
    Error::not_found(format!("catalog {} does not exist", quote_if_needed(name))).hint(hint)
}

/// For a name that is none of `others`.
fn no_such_table(name: &Name, others: &[String], place: &dyn fmt::Display) -> Error {
    let others = others.iter().map(String::as_str).filter(|other| *other != name.name);
    let hint = suggest(&name.name, others, &format!("SHOW TABLES lists those in {place}"));
    Error::not_found(format!("table or view {name} does not exist")).hint(hint)
}
