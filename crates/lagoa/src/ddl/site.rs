//! Where a new table goes, and how it takes that place and its name from all rivals.

use std::sync::Arc;

use futures::future::{BoxFuture, FutureExt};
use lagoa_sql::ast::{CreateTable, IfExists};
use lagoa_table::{At, Error, ErrorKind, Location, Metadata, Result, Snapshot, TableLog};

use crate::catalog::{Claim, Format, Home, Name, Object, Staging, is_litter, is_mark};
use crate::rows::Rows;
use crate::session::{Mode, Pins, Place, Run, parts};

/// Where a table is to be.
pub(super) struct Site {
    pub name: Option<Name>,
    /// Where the catalog chooses it, this only stands in for it until [`Site::open`].
    pub root: Location,
    /// The format of the table that is there.
    pub present: Option<Format>,
    /// The format that the name, its catalog or the path's prefix gives.
    pub implied: Option<Format>,
    /// For a name that is free.
    home: Option<Home>,
    has_rows: bool,
}

impl Site {
    pub(super) async fn of(run: &Run, create: &CreateTable) -> Result<Self> {
        let (parts, is_path) = parts(&create.table);
        let location = match &create.location {
            Some(text) => Some(run.location(text).await?),
            None => None,
        };
        let is_bare = |part: &sqlparser::ast::ObjectNamePart| {
            part.as_ident().is_some_and(|part| part.quote_style.is_none())
        };
        let (name, root, mut implied, home) = match run.place(&parts, is_path).await? {
            // Without this, a forgotten CREATE NAMESPACE would make a table in the working directory.
            Place::Path(Some(format), _) if create.table.0.iter().all(is_bare) => {
                return Err(Error::not_found(format!("namespace {format} does not exist"))
                    .hint(format!("CREATE NAMESPACE {format} makes it; a path goes in backticks")));
            }
            Place::Path(format, root) => {
                (None, root, format.as_deref().map(Format::named).transpose()?, None)
            }
            Place::Named(name, Some(Object::View(_))) => {
                return Err(Error::already_exists(format!("{name} already exists, as a view"))
                    .hint("drop the view first"));
            }
            Place::Named(name, Some(Object::Table { format, root, .. })) => {
                (Some(name), root, Some(format), None)
            }
            Place::Named(name, None) => {
                if let Some(location) = &location {
                    run.warehouse().check_location(location).await?;
                }
                let catalog = run.catalog_of(&name);
                let home = catalog.home(&name, location.clone()).await?;
                let root = match &home {
                    Home::Folder(root) | Home::Listed(root) | Home::Staged(Some(root)) => root.clone(),
                    Home::Staged(None) => Location::parse(&format!("catalog:/{name}"))?,
                };
                (Some(name), root, catalog.format(), Some(home))
            }
        };
        let present = match (&name, &home) {
            // The name was free, so its own folder has no table.
            (_, Some(Home::Staged(_) | Home::Folder(_))) => None,
            // The catalog's word counts, whatever the folder holds.
            (Some(name), None) if run.catalog_of(name).access(name).await?.log.is_some() => implied,
            _ => crate::convert::format_now(run, &root).await?,
        };
        if name.is_some() && home.is_none() {
            implied = present.or(implied);
        }
        let leaves_it = present.is_some() && matches!(create.if_exists, IfExists::Keep | IfExists::Fail);
        if location.is_some_and(|location| location != root) && !leaves_it {
            let message = format!("{} is at {root}, and cannot take another LOCATION", create.table);
            return Err(Error::invalid(message).hint("leave LOCATION out, or drop the table first"));
        }
        Ok(Self {
            name,
            root,
            present,
            implied,
            home,
            has_rows: create.query.is_some() || create.clone_of.is_some(),
        })
    }

    pub(super) fn label(&self) -> String {
        self.name.as_ref().map_or_else(|| self.root.to_string(), Name::to_string)
    }

    /// Whether the name is new, and is to be given to whatever table is at the root.
    pub(super) fn registers(&self) -> bool {
        matches!(self.home, Some(Home::Listed(_)))
    }

    /// The log to write `wanted` to, and the table that it replaces.
    pub(super) async fn open(
        &mut self,
        run: &Run,
        pins: &Pins,
        format: Format,
        wanted: &Metadata,
        mode: Mode,
    ) -> Result<(Arc<dyn TableLog>, Option<Snapshot>)> {
        if self.present.is_some() {
            let name = self.name.as_ref().filter(|_| self.home.is_none());
            let table = pins.load(run, name, format, self.root.clone(), At::Head).await?;
            return Ok((table.log, Some(table.snapshot)));
        }
        let (Some(name), Some(Home::Staged(location))) = (&self.name, &self.home) else {
            self.check_vacant(run).await?;
            return Ok((run.warehouse().log(format, &self.root), None));
        };
        let staging = match mode {
            Mode::Explain => Staging::Trial,
            _ if self.has_rows => Staging::Rows,
            _ => Staging::Definition,
        };
        let log = run.catalog_of(name).stage(name, location.as_ref(), wanted, staging).await?;
        self.root = log.root().clone();
        if location.is_some() && mode != Mode::Explain {
            self.check_vacant(run).await?;
        }
        Ok((log, None))
    }

    /// Does `work`, which leaves a table of `format` here, and gives that table its name.
    pub(super) async fn occupy<'a>(
        &'a self,
        run: &'a Run,
        format: Format,
        mode: Mode,
        mut work: BoxFuture<'a, Result<Rows>>,
    ) -> Result<Rows> {
        if mode == Mode::Explain || matches!(self.home, Some(Home::Staged(None))) {
            return work.await;
        }
        if self.present.is_none() {
            let claim = Claim::new(run.host(), self.label(), &self.root, "", Some(format.name()));
            let checked =
                async move { if self.was_taken(run).await? { Err(self.overtaken()) } else { work.await } };
            work = claim.during(checked.boxed()).boxed();
        }
        match (&self.name, &self.home) {
            (Some(name), Some(Home::Listed(root))) => {
                let listed = async move {
                    let rows = work.await?;
                    let metadata = run.load(None, format, root, &At::Head).await?.snapshot.metadata;
                    run.catalog_of(name).add(name, format, root, &metadata).await.map(|()| rows)
                };
                run.naming(name, None, listed.boxed()).await
            }
            // Those who spell it alike meet in one folder.
            (Some(name), Some(Home::Folder(_))) => run.naming(name, Some(&name.name), work).await,
            _ => work.await,
        }
    }

    /// Whether a rival has made the table since the statement looked.
    async fn was_taken(&self, run: &Run) -> Result<bool> {
        Ok(match (&self.name, &self.home) {
            (Some(name), Some(Home::Staged(_))) => run.catalog_of(name).find(name).await?.1.is_some(),
            _ => Format::detect(run.host(), &self.root).await?.is_some(),
        })
    }

    fn overtaken(&self) -> Error {
        Error::new(ErrorKind::Conflict, format!("another writer created a table at {} first", self.root))
    }

    /// Refuses a folder that holds a user's files, which would look like the new table's own to whatever
    /// cleans up or drops it.
    async fn check_vacant(&self, run: &Run) -> Result<()> {
        let (storage, root) = (&run.host().storage, &self.root);
        let mut unseen = Vec::from_iter(storage.stat(root).await?);
        while let Some(entry) = unseen.pop() {
            // A creator marks the folder before its first file, and takes the mark away only once it has
            // committed or deleted them all. So these looks, in this order, excuse every file of a rival.
            if entry.is_folder {
                unseen.extend(storage.list(&entry.location, "").await?);
            } else if is_litter(&entry.location) {
                continue;
            } else if storage.list(root, "").await?.iter().any(|file| is_mark(&file.location)) {
                break;
            } else if self.was_taken(run).await? {
                return Err(self.overtaken());
            } else if storage.stat(&entry.location).await?.is_some() {
                let what =
                    if matches!(self.home, Some(Home::Staged(_))) { "" } else { " holds no table, and" };
                let message = format!("{root}{what} is not empty: it has {}", entry.location);
                return Err(
                    Error::already_exists(message).hint("choose another place, or move those files away")
                );
            }
        }
        Ok(())
    }
}
