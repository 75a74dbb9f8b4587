//! The codec's face to shared code.

use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use lagoa_table::wire::Blob;
use lagoa_table::{
    At, Commit, Contents, DataFile, Diff, Error, Expiry, FileChanges, FileSet, Host, Location, Marks,
    Metadata, Overlay, Particulars, Predicate, Reach, Result, Retention, Snapshot, Step, TableLog, Version,
    Writer, lock,
};

use crate::definition::RETENTION;
use crate::table::Table;
use crate::view::View;
use crate::write::{HudiWriter, TABLE_ID, upkeep};
use crate::{files, history, logs, reach};

pub struct HudiLog {
    table: Arc<Table>,
    /// Kept alive, so that the next statement finds its file slices if nothing has changed.
    latest: Mutex<Option<Arc<View>>>,
}

impl HudiLog {
    pub fn new(host: Host, root: Location) -> Self {
        Self { table: Arc::new(Table::new(host, root)), latest: Mutex::default() }
    }

    pub async fn detect(host: &Host, root: &Location) -> Result<bool> {
        let is_folder = host.storage.stat(&root.join(".hoodie")).await?.is_some_and(|entry| entry.is_folder);
        Ok(is_folder && Table::new(host.clone(), root.clone()).properties().await?.is_some())
    }
}

#[async_trait]
impl TableLog for HudiLog {
    fn format(&self) -> &'static str {
        "hudi"
    }

    fn root(&self) -> &Location {
        &self.table.root
    }

    fn host(&self) -> &Host {
        &self.table.host
    }

    fn particulars(&self, snapshot: &Snapshot) -> Result<Particulars> {
        let view = snapshot.state::<View>()?;
        let version = Some(view.config().version as i32);
        let id = view.properties.get(TABLE_ID).cloned();
        Ok(Particulars {
            id,
            min_reader_version: version,
            min_writer_version: version,
            ..Particulars::default()
        })
    }

    async fn marks(&self, snapshot: &Snapshot) -> Result<Marks> {
        Ok(snapshot.state::<View>()?.definition.own.marks.clone())
    }

    async fn snapshot(&self, at: &At) -> Result<Snapshot> {
        let head = self.table.head().await?;
        *lock(&self.latest) = Some(head.clone());
        if *at == At::Head || head.version().is_some_and(|version| *at == At::Version(version)) {
            return Ok(head.snapshot());
        }
        let whole = head.whole().await?;
        Ok(whole.after(whole.position(at)? + 1).await?.snapshot())
    }

    fn read_optimized(&self, snapshot: &Snapshot) -> Result<Snapshot> {
        Ok(snapshot.state::<View>()?.read_optimized().snapshot())
    }

    fn files(&self, snapshot: &Snapshot, hint: &Predicate) -> BoxStream<'static, Result<FileSet>> {
        let (view, hint) = (snapshot.state::<View>(), hint.clone());
        let sets = async move {
            let view = view?;
            files::sets(&view, view.slices().await?.all.clone(), Some(&hint)).await
        };
        stream::once(sets).map_ok(|sets| stream::iter(sets).map(Ok)).try_flatten().boxed()
    }

    async fn contents(&self, snapshot: &Snapshot, file: &DataFile) -> Result<Option<Arc<dyn Contents>>> {
        if !file.may_have_overlays() {
            return Ok(None);
        }
        let view = snapshot.state::<View>()?;
        view.log_reader().contents(view.slices().await?.of(&file.location())?, file).await
    }

    async fn overlays(&self, snapshot: &Snapshot, file: &DataFile) -> Result<Vec<Overlay>> {
        if !file.may_have_overlays() {
            return Ok(Vec::new());
        }
        let view = snapshot.state::<View>()?;
        view.log_reader().overlays(view.slices().await?.of(&file.location())?, file).await
    }

    async fn detach(&self, snapshot: &Snapshot, files: &[DataFile]) -> Result<Blob> {
        logs::detach(&*snapshot.state()?, files).await
    }

    async fn history(&self, snapshot: &Snapshot, limit: Option<usize>) -> Result<Vec<Commit>> {
        let (view, limit) = (snapshot.state::<View>()?, limit.unwrap_or(usize::MAX));
        if limit <= view.commits().len() {
            history::commits(&view, limit)
        } else {
            history::commits(&view.whole().await?, limit)
        }
    }

    async fn diff(&self, base: &Snapshot, head: &Snapshot, hint: &Predicate) -> Result<Diff> {
        history::diff(&*base.state()?, &*head.state()?, hint).await
    }

    fn retention(&self, head: &Snapshot) -> Result<Retention> {
        Ok(Retention { period: head.state::<View>()?.definition.options.retention, property: RETENTION })
    }

    async fn reach(&self, since: i64, reach: &mut Reach) -> Result<()> {
        reach::reach(&*self.table.head().await?, since, reach).await.map(drop)
    }

    async fn expire(&self, expiry: &Expiry, reach: &mut Reach) -> Result<()> {
        if !expiry.versions.is_empty() {
            return Err(Error::unsupported("a Hudi table gives up its versions by age alone")
                .hint("use VACUUM … RETAIN n HOURS"));
        }
        let releases = reach::reach(&*self.table.head().await?, expiry.before, reach).await?;
        if releases && !expiry.dry_run { upkeep::before_cleaning(&self.table).await } else { Ok(()) }
    }

    async fn swept(&self, since: i64) -> Result<()> {
        upkeep::after_cleaning(&self.table, since).await
    }

    async fn compare(&self, first: &Snapshot, second: &Snapshot) -> Result<FileChanges> {
        files::compare(&*first.state()?, &*second.state()?).await
    }

    fn steps(&self, head: &Snapshot, versions: Vec<Version>) -> BoxStream<'static, Result<Step>> {
        let head = head.state::<View>();
        let steps = move |whole: View| {
            let whole = Arc::new(whole);
            stream::iter(versions.clone()).then(move |version| history::step(whole.clone(), version))
        };
        stream::once(async move { head?.whole().await }).map_ok(steps).try_flatten().boxed()
    }

    async fn begin_restore(&self, head: &Snapshot, old: &Snapshot) -> Result<Box<dyn Writer>> {
        Ok(Box::new(HudiWriter::restoring(&*head.state()?, old.state()?)?))
    }

    async fn begin_clone(
        &self,
        base: Option<&Snapshot>,
        _: (&Location, &Snapshot),
        wanted: Metadata,
        is_shallow: bool,
    ) -> Result<Box<dyn Writer>> {
        if is_shallow {
            return Err(Error::unsupported(
                "a Hudi table holds only files in its own folder, so it has no SHALLOW CLONE",
            )
            .hint("use DEEP CLONE"));
        }
        self.begin(base, Some(wanted), true).await
    }

    async fn begin(
        &self,
        base: Option<&Snapshot>,
        wanted: Option<Metadata>,
        replace: bool,
    ) -> Result<Box<dyn Writer>> {
        let base = base.map(Snapshot::state::<View>).transpose()?;
        Ok(Box::new(HudiWriter::begin(&self.table, base.as_deref(), wanted, replace)?))
    }
}
