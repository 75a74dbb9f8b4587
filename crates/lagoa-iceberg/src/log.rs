//! The codec's face: [`TableLog`] for an Iceberg table.

use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt};
use lagoa_table::wire::Blob;
use lagoa_table::{
    At, Attempt, Capabilities, Commit, DataFile, Diff, Error, Expiry, FileSet, Host, Location, Metadata,
    Overlay, Predicate, Reach, Refusal, Result, Retention, Snapshot, TableLog, Transform, Writer, settle,
};

use crate::pointer::{Folder, Pinned, Pointer, Swap, is_metadata_file};
use crate::properties::{format_version, write_mode};
use crate::schema::has_unread_default;
use crate::table_metadata::TableMetadata;
use crate::view::{Cache, View};
use crate::write::IcebergWriter;
use crate::{diff, files, history, overlays};

/// One Iceberg table.
pub struct IcebergLog {
    host: Host,
    root: Location,
    pointer: Arc<dyn Pointer>,
    cache: Arc<Cache>,
}

impl IcebergLog {
    /// `at` is a table's folder, or one of its metadata files, which is read-only.
    pub fn new(host: Host, at: Location) -> Self {
        let (root, pointer): (_, Arc<dyn Pointer>) = if is_metadata_file(&at) {
            (at.parent().parent(), Arc::new(Pinned { host: host.clone(), file: at }))
        } else {
            (at.clone(), Arc::new(Folder::new(host.clone(), at)))
        };
        Self { host, root, pointer, cache: Arc::default() }
    }

    pub(crate) fn with_pointer(
        host: Host,
        root: Location,
        pointer: Arc<dyn Pointer>,
        cache: Arc<Cache>,
    ) -> Self {
        Self { host, root, pointer, cache }
    }

    /// Whether `at` is the folder or a metadata file of an Iceberg table.
    pub async fn detect(host: &Host, at: &Location) -> Result<bool> {
        if is_metadata_file(at) {
            return Ok(host.storage.stat(at).await?.is_some_and(|entry| !entry.is_folder));
        }
        Folder::new(host.clone(), at.clone()).exists().await
    }

    /// Commits `next`, which adds no snapshot, unless a rival has followed `head` first: then `false`.
    /// `edit` sees it with the time of the commit.
    pub(crate) async fn amend(
        &self,
        head: &View,
        mut next: TableMetadata,
        edit: impl FnOnce(&mut TableMetadata) + Send,
    ) -> Result<bool> {
        let current = head.current.as_ref();
        next.follow(Some(current.paths.record(&current.file)), self.host.clock.now());
        edit(&mut next);
        let next = &next;
        let attempt = || {
            let outcome = |swap| match swap {
                Swap::Done => Attempt::Committed(None),
                Swap::Lost => Attempt::Lost,
                Swap::Unknown(error) => Attempt::Unknown(error),
            };
            async move { self.pointer.swap(Some(current), next).await.map(outcome) }.boxed()
        };
        Ok(settle(self, &attempt).await?.is_some())
    }

    pub(crate) fn writer(
        &self,
        base: Option<&Snapshot>,
        wanted: Option<Metadata>,
        replace: bool,
    ) -> Result<IcebergWriter> {
        let base = base.map(Snapshot::state::<View>).transpose()?;
        if let Some(base) = &base
            && let Some(refusal) = self.no_writes(base, format_version(&base.current.table, wanted.as_ref()))
        {
            return Err(refusal);
        }
        let (host, pointer) = (self.host.clone(), self.pointer.clone());
        IcebergWriter::new(host, pointer, &self.root, base, wanted, replace)
    }

    /// Against writing `view` in the format version `version`.
    fn no_writes(&self, view: &View, version: u32) -> Refusal {
        let unknown = view.metadata.spec.fields.iter().find(|f| matches!(f.transform, Transform::Unknown(_)));
        let (what, hint) = if view.current.fixed.is_some() {
            return view.current.fixed.clone();
        } else if view.branch.is_none() {
            ("a tag or an old version".into(), "write to the table itself, or to a branch")
        } else if let Some(format) = view.metadata.successor() {
            (format!("a table that was converted to {format}"), "write to it in that format")
        } else if version == 1 {
            let hint = "upgrade the table with ALTER TABLE … SET TBLPROPERTIES ('format-version' = '2')";
            ("Iceberg format version 1".into(), hint)
        } else if let Some(column) =
            view.metadata.schema.fields.iter().find(|column| has_unread_default(column))
        {
            (format!("the default of `{}`", column.name), "drop that default with the engine that set it")
        } else {
            let what = format!("the partition transform {}", unknown?.transform);
            (what, "drop that partition field with an engine that knows it")
        };
        let message = format!("{} cannot be written: writing {what} is not supported", self.root);
        Some(Error::unsupported(message).hint(hint))
    }
}

#[async_trait]
impl TableLog for IcebergLog {
    fn format(&self) -> &'static str {
        "iceberg"
    }

    fn root(&self) -> &Location {
        &self.root
    }

    fn records_its_location(&self) -> bool {
        true
    }

    async fn outline(&self, snapshot: &Snapshot) -> Result<Option<lagoa_table::Outline>> {
        crate::outline::outline(&*snapshot.state()?).await.map(Some)
    }

    fn particulars(&self, snapshot: &Snapshot) -> Result<lagoa_table::Particulars> {
        let id = snapshot.state::<View>()?.current.table.table_uuid.clone();
        Ok(lagoa_table::Particulars { id, ..Default::default() })
    }

    async fn marks(&self, snapshot: &Snapshot) -> Result<lagoa_table::Marks> {
        let view = snapshot.state::<View>()?;
        crate::marks::of(&view.current.table, view.snapshot_id(), view.branch.as_deref())
    }

    fn host(&self) -> &Host {
        &self.host
    }

    async fn snapshot(&self, at: &At) -> Result<Snapshot> {
        let current = self.pointer.current().await?;
        let view = View::new(self.host.clone(), self.cache.clone(), current.clone(), at)?;
        let table = &current.table;
        let version = view.version();
        let can = Capabilities {
            no_writes: self.no_writes(&view, table.format_version),
            delete: write_mode(&table.properties, "delete"),
            update: write_mode(&table.properties, "update"),
            merge: write_mode(&table.properties, "merge"),
            ..Capabilities::default()
        };
        Ok(Snapshot { version, metadata: view.metadata.clone(), can, state: Arc::new(view) })
    }

    fn files(&self, snapshot: &Snapshot, hint: &Predicate) -> BoxStream<'static, Result<FileSet>> {
        match snapshot.state() {
            Ok(view) => files::list(view, hint.clone()),
            Err(error) => stream::iter([Err(error)]).boxed(),
        }
    }

    async fn overlays(&self, snapshot: &Snapshot, file: &DataFile) -> Result<Vec<Overlay>> {
        if !file.may_have_overlays() {
            return Ok(Vec::new());
        }
        overlays::of(&*snapshot.state()?, file).await
    }

    async fn detach(&self, snapshot: &Snapshot, files: &[DataFile]) -> Result<Blob> {
        overlays::detach(&*snapshot.state()?, files).await
    }

    fn is_sorted(&self, file: &DataFile) -> bool {
        files::is_sorted(file)
    }

    async fn history(&self, snapshot: &Snapshot, limit: Option<usize>) -> Result<Vec<Commit>> {
        Ok(history::commits(&*snapshot.state()?, limit))
    }

    async fn diff(&self, base: &Snapshot, head: &Snapshot, hint: &Predicate) -> Result<Diff> {
        diff::diff(&*base.state()?, &*head.state()?, hint).await
    }

    fn branching(&self) -> Option<&dyn lagoa_table::Branching> {
        Some(self)
    }

    fn retention(&self, head: &Snapshot) -> Result<Retention> {
        crate::expire::retention(&head.state::<View>()?.current)
    }

    async fn reach(&self, _: i64, reach: &mut Reach) -> Result<()> {
        let head = self.snapshot(&At::Head).await?.state::<View>()?;
        crate::reach::reach(&head, reach).await
    }

    async fn expire(&self, expiry: &Expiry, reach: &mut Reach) -> Result<()> {
        crate::reach::expire(self, expiry, reach).await
    }

    async fn compare(&self, first: &Snapshot, second: &Snapshot) -> Result<lagoa_table::FileChanges> {
        crate::changes::compare(&*first.state()?, &*second.state()?).await
    }

    fn steps(
        &self,
        head: &Snapshot,
        versions: Vec<lagoa_table::Version>,
    ) -> BoxStream<'static, Result<lagoa_table::Step>> {
        crate::changes::steps(head.clone(), versions)
    }

    async fn begin_restore(&self, head: &Snapshot, old: &Snapshot) -> Result<Box<dyn Writer>> {
        let writer = self.writer(Some(head), None, false)?;
        Ok(Box::new(writer.restoring(&*head.state()?, old.state()?).await?))
    }

    async fn begin_clone(
        &self,
        base: Option<&Snapshot>,
        (_, source): (&Location, &Snapshot),
        mut wanted: Metadata,
        is_shallow: bool,
    ) -> Result<Box<dyn Writer>> {
        crate::write::forget_source(&mut wanted, &source.metadata);
        if !is_shallow {
            return self.begin(base, Some(wanted), base.is_some()).await;
        }
        if base.is_some() {
            let why = format!(
                "{} cannot be replaced by a shallow clone, whose field ids are its source's",
                self.root
            );
            return Err(Error::unsupported(why).hint("drop the table first, or use DEEP CLONE"));
        }
        let (host, pointer) = (self.host.clone(), self.pointer.clone());
        Ok(Box::new(IcebergWriter::sharing(host, pointer, &self.root, source.state()?, wanted).await?))
    }

    async fn begin_conversion(
        &self,
        wanted: Metadata,
        with_masks: bool,
        reads_alike: &(dyn for<'m> Fn(&'m Metadata) -> Result<()> + Sync),
    ) -> Result<Box<dyn Writer>> {
        let (host, pointer) = (self.host.clone(), self.pointer.clone());
        let writer = IcebergWriter::converting(host, pointer, &self.root, wanted, with_masks)?;
        reads_alike(writer.metadata())?;
        Ok(Box::new(writer))
    }

    async fn begin(
        &self,
        base: Option<&Snapshot>,
        wanted: Option<Metadata>,
        replace: bool,
    ) -> Result<Box<dyn Writer>> {
        Ok(Box::new(self.writer(base, wanted, replace)?))
    }
}
