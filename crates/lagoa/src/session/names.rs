//! What a name in a statement stands for: a temporary view, an object of a catalog, or a path.

use std::sync::Arc;

use futures::future::{BoxFuture, FutureExt};
use lagoa_table::{At, Error, ErrorKind, Location, Result, Version};
use sqlparser::ast::ObjectName;

use super::Run;
use crate::catalog::{Access, Format, Name, Object, View, is_legal};
use crate::files::{self, Options};
use crate::inspect::MetadataTable;
use crate::scan::Table;

const TABLE_FORMATS: &[&str] = &["delta", "iceberg", "hudi"];

/// Where a name leads, whether or not anything is there.
pub(crate) enum Place {
    /// With the format that came before it, in lower case.
    Path(Option<String>, Location),
    Named(Name, Option<Object>),
}

#[derive(Clone)]
pub(crate) enum Found {
    /// `name` is `None` for a table by path. `at` is a version that the name itself picks.
    Table {
        name: Option<Name>,
        format: Format,
        root: Location,
        at: At,
    },
    /// `name` is `None` for a temporary view.
    View {
        name: Option<Name>,
        view: Arc<View>,
    },
    Files(Location, Box<Options>),
    Metadata(MetadataTable, Option<Name>, Format, Location),
    /// A table of the information schema of one catalog, or of all.
    Information(Option<String>, String),
}

/// The parts of `name`, and whether it is a path in quotes.
pub(crate) fn parts(name: &ObjectName) -> (Vec<String>, bool) {
    let idents = || name.0.iter().filter_map(|part| part.as_ident());
    (idents().map(|part| part.value.clone()).collect(), idents().any(|part| part.quote_style == Some('\'')))
}

/// The version that Iceberg's suffixes name, as in `orders.branch_audit`.
fn version_in(suffix: &str) -> Option<At> {
    let number = |prefix| suffix.strip_prefix(prefix)?.parse::<i64>().ok();
    let by_ref = suffix.strip_prefix("branch_").or_else(|| suffix.strip_prefix("tag_"));
    (by_ref.map(|name| At::Ref(name.to_owned())))
        .or_else(|| number("snapshot_id_").map(|id| At::Version(Version(id))))
        .or_else(|| number("at_timestamp_")?.checked_mul(1000).map(At::Time))
}

impl Run {
    /// Does `work`, which gives `name` to something, while no rival can give it away in any case.
    /// Rivals with the same `purpose` are let in, since `work` itself chooses among them.
    pub(crate) async fn naming<T: Send>(
        &self,
        name: &Name,
        purpose: Option<&str>,
        work: BoxFuture<'_, Result<T>>,
    ) -> Result<T> {
        let catalog = self.catalog_of(name);
        let Some(claim) = catalog.claim(name, purpose) else { return work.await };
        let checked = async move {
            if let Some(other) = catalog.taker(name).await? {
                return Err(Error::new(ErrorKind::Conflict, format!("another writer created {other} first")));
            }
            work.await
        };
        claim.during(checked.boxed()).await
    }

    /// Knows no temporary view. A missing namespace is `NotFound`.
    pub(crate) async fn place(&self, parts: &[String], is_path: bool) -> Result<Place> {
        let Some((last, namespace)) = parts.split_last() else {
            return Err(Error::internal("a name has no part"));
        };
        if is_path {
            return Ok(Place::Path(None, self.location(last).await?));
        }
        if let [first] = namespace {
            let format = first.to_lowercase();
            // A namespace that is called like a format keeps its tables.
            if TABLE_FORMATS.iter().chain(files::FORMATS).any(|known| *known == format)
                && (!is_legal(last) || !self.has_namespace(first).await?)
            {
                return Ok(Place::Path(Some(format), self.location(last).await?));
            }
        }
        let typed = self.typed_namespace(namespace).await?.child(last);
        let (name, object) =
            self.catalog_of(&typed).find(&typed).await.map_err(|error| self.explain(namespace, error))?;
        Ok(Place::Named(name, object))
    }

    pub(crate) fn temporary_view(&self, parts: &[String], is_path: bool) -> Option<&Arc<View>> {
        let [name] = parts else { return None };
        self.state.views.get(&name.to_lowercase()).filter(|_| !is_path).map(|(_, view)| view)
    }

    pub(crate) async fn find(&self, parts: &[String], is_path: bool) -> Result<Found> {
        if let Some(view) = self.temporary_view(parts, is_path) {
            return Ok(Found::View { name: None, view: view.clone() });
        }
        let error = match self.find_stored(parts, is_path).await {
            Ok(found) => return Ok(found),
            Err(error) => crate::locate::seeking(error, parts),
        };
        let Some((suffix, table @ [above @ .., before])) = parts.split_last() else { return Err(error) };
        if before.eq_ignore_ascii_case("information_schema") && above.len() < 2 {
            return Ok(Found::Information(above.first().cloned(), suffix.clone()));
        }
        let meaning = (MetadataTable::named(suffix), version_in(suffix));
        if matches!(meaning, (None, None)) {
            return Err(error);
        }
        let (name, format, root) = match self.find_stored(table, false).await {
            Ok(Found::Table { name, format, root, .. }) => (name, format, root),
            Err(refusal) if refusal.kind() == ErrorKind::Storage => return Err(refusal),
            _ => return Err(error),
        };
        match meaning {
            (Some(kind), _) => Ok(Found::Metadata(kind, name, format, root)),
            (_, Some(at)) => Ok(Found::Table { name, format, root, at }),
            _ => Err(error),
        }
    }

    async fn find_stored(&self, parts: &[String], is_path: bool) -> Result<Found> {
        Ok(match self.place(parts, is_path).await? {
            Place::Named(name, None) => return Err(self.catalog_of(&name).not_found(&name).await),
            Place::Named(name, Some(Object::View(view))) => Found::View { name: Some(name), view },
            Place::Named(name, Some(Object::Table { format, root, external })) => {
                if !external {
                    self.remember(parts, &name, format, &root);
                }
                Found::Table { name: Some(name), format, root, at: At::Head }
            }
            Place::Path(Some(format), path) if files::FORMATS.contains(&format.as_str()) => {
                Found::Files(path, Options::of_format(Some(format)).into())
            }
            Place::Path(format, path) => {
                self.at_path(format.as_deref().map(Format::named).transpose()?, path).await?
            }
        })
    }

    async fn at_path(&self, wanted: Option<Format>, path: Location) -> Result<Found> {
        let mut places = vec![(path.clone(), At::Head)];
        if let Some((name, version)) = path.name().rsplit_once("@v")
            && let Ok(version) = version.parse()
        {
            places.push((path.parent().join(name), At::Version(Version(version))));
        }
        for (root, at) in places {
            let format = match wanted {
                Some(format) => format.is_at(self.host(), &root).await?.then_some(format),
                None => Format::detect(self.host(), &root).await?,
            };
            if let Some(format) = format {
                return Ok(Found::Table { name: None, format, root, at });
            }
        }
        let Some(wanted) = wanted else { return Ok(Found::Files(path, Options::of_format(None).into())) };
        let hint = match Format::detect(self.host(), &path).await? {
            Some(other) => format!("the table there is {}.`{path}`", other.name()),
            None => {
                "check the path; plain files are read as parquet.`path`, csv.`path` or json.`path`".to_owned()
            }
        };
        Err(Error::not_found(format!("there is no {} table at {path}", wanted.name())).hint(hint))
    }

    /// The table that `found` is, at the version `at`. Without its `name`, a catalog would hear of no commit.
    pub(crate) async fn load(
        &self,
        name: Option<&Name>,
        format: Format,
        root: &Location,
        at: &At,
    ) -> Result<Table> {
        let access = match name {
            Some(name) => self.catalog_of(name).access(name).await?,
            None => Access::default(),
        };
        let is_folder = access.log.is_none();
        let mut log = access.log.unwrap_or_else(|| self.warehouse().log(format, root));
        let mut head = log.snapshot(&At::Head).await;
        // A converted table's old log stays, and names the format that took over.
        if let Some(next) = head.as_ref().ok().and_then(|head| Format::named(head.metadata.successor()?).ok())
            && is_folder
        {
            if next.is_at(self.host(), root).await? {
                log = self.warehouse().log(next, root);
                head = log.snapshot(&At::Head).await;
            } else if let Ok(head) = &mut head {
                let format = next.name().to_uppercase();
                let refusal = Error::unsupported(format!("{root} is read-only until its conversion ends"));
                let hint =
                    format!("try again; if that conversion was interrupted, run CONVERT TO {format} again");
                head.can.no_writes = Some(refusal.hint(hint));
            }
        }
        let name = name.map_or_else(|| format!("{}.`{root}`", log.format()), Name::to_string);
        let mut snapshot = if *at == At::Head { head? } else { log.snapshot(at).await? };
        snapshot.can.no_writes = access.no_writes.or(snapshot.can.no_writes);
        Ok(Table { name, log, snapshot })
    }

    /// The latest version of a table, for a statement that takes nothing else. `verb` names the statement.
    pub(crate) async fn table(&self, name: &ObjectName, verb: &str) -> Result<Table> {
        let (name, format, root) = self.only_table(name, verb).await?;
        self.load(name.as_ref(), format, &root, &At::Head).await
    }

    /// Like [`Run::table`], for a statement that takes `t.branch_x` too.
    pub(crate) async fn branch(&self, name: &ObjectName, verb: &str) -> Result<Table> {
        let (name, format, root, at) = self.only_branch(name, verb).await?;
        self.load(name.as_ref(), format, &root, &at).await
    }

    pub(super) async fn only_branch(
        &self,
        name: &ObjectName,
        verb: &str,
    ) -> Result<(Option<Name>, Format, Location, At)> {
        let (parts, is_path) = parts(name);
        if parts.last().is_some_and(|last| last.starts_with("branch_"))
            && let Found::Table { name, format, root, at } = self.find(&parts, is_path).await?
        {
            return Ok((name, format, root, at));
        }
        let (name, format, root) = self.only_table(name, verb).await?;
        Ok((name, format, root, At::Head))
    }

    pub(super) async fn only_table(
        &self,
        name: &ObjectName,
        verb: &str,
    ) -> Result<(Option<Name>, Format, Location)> {
        let (parts, is_path) = parts(name);
        let (what, hint) = match self.find(&parts, is_path).await? {
            Found::Table { name, format, root, at: At::Head } => return Ok((name, format, root)),
            Found::Table { .. } => ("a branch, a tag or an old version", "name the table alone"),
            Found::Metadata(..) | Found::Information(..) => {
                ("metadata, which can only be queried", "use SELECT")
            }
            Found::View { .. } => ("a view", "name a table that the view reads"),
            Found::Files(path, _) if self.host().storage.stat(&path).await?.is_none() => {
                return Err(Error::not_found(format!("there is no table at {path}")).hint("check the path"));
            }
            Found::Files(..) => ("plain files", "load them first, with CREATE TABLE t AS SELECT"),
        };
        Err(Error::new(ErrorKind::Unsupported, format!("{verb} needs a table, and {name} names {what}"))
            .hint(hint))
    }
}
