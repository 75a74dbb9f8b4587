//! A Delta table's log, as the table model sees it.

use std::pin::pin;
use std::sync::{Arc, Mutex};

use arrow::array::{Array, BooleanArray, StringArray, StructArray};
use async_trait::async_trait;
use futures::future::{self, Either};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use lagoa_table::wire::Blob;
use lagoa_table::{
    At, Commit, DataFile, Diff, Error, ErrorKind, FileChanges, FileSet, Host, Location, Metadata, Overlay,
    Predicate, Result, Snapshot, Step, TableLog, Version, Writer, lock,
};

use crate::columns::{coalesce, column, select};
use crate::files::Translator;
use crate::history::Timeline;
use crate::listing::{LAST_CHECKPOINT, LOG_FOLDER, Listing, commit_file, last_checkpoint};
use crate::state::State;
use crate::write::DeltaWriter;
use crate::{changes, commit, overlays};

/// A cached state that is further behind a checkpoint than this starts again from the checkpoint.
const MOST_COMMITS_TO_CATCH_UP: i64 = 100;

/// The Delta table at one location. It keeps the newest version that it has read.
pub struct DeltaLog(Arc<Log>);

impl DeltaLog {
    pub fn new(host: Host, root: Location) -> Self {
        let folder = root.join(LOG_FOLDER);
        Self(Arc::new(Log { host, root, folder, newest: Mutex::default(), oldest_commit: Mutex::default() }))
    }

    /// Whether there is a Delta table at `root`, sound or not.
    pub async fn detect(host: &Host, root: &Location) -> Result<bool> {
        Ok(Self::has_first_commit(host, root).await? || Self::has_later_commit(host, root).await?)
    }

    /// The first look of [`DeltaLog::detect`], which takes one request and finds most tables.
    pub async fn has_first_commit(host: &Host, root: &Location) -> Result<bool> {
        host.storage.is_file(&commit_file(&root.join(LOG_FOLDER), 0)).await
    }

    /// The rest of [`DeltaLog::detect`].
    pub async fn has_later_commit(host: &Host, root: &Location) -> Result<bool> {
        let folder = root.join(LOG_FOLDER);
        Ok(host.storage.is_file(&folder.join(LAST_CHECKPOINT)).await?
            || Listing::read(host, &folder, 0).await?.latest.is_some())
    }

    /// Whether there is no trace of a Delta table at `root`. Where there is none, it takes one request.
    pub async fn is_absent(host: &Host, root: &Location) -> Result<bool> {
        Ok(host.storage.list(&root.join(LOG_FOLDER), "").await?.is_empty())
    }
}

/// What a log shares with its writers.
pub(crate) struct Log {
    pub host: Host,
    pub root: Location,
    pub folder: Location,
    newest: Mutex<Option<Arc<State>>>,
    /// Until this file expires, cleanup has nothing to do.
    pub oldest_commit: Mutex<Option<Location>>,
}

impl Log {
    pub async fn list(&self, from: i64) -> Result<Listing> {
        Listing::read(&self.host, &self.folder, from).await
    }

    fn cached(&self) -> Option<Arc<State>> {
        lock(&self.newest).clone()
    }

    pub async fn head(&self) -> Result<Arc<State>> {
        let head = match self.catch_up().await? {
            Some(head) => head,
            None => Arc::new(self.load_head().await?),
        };
        *lock(&self.newest) = Some(head.clone());
        Ok(head)
    }

    /// The head, if the cached state leads to it.
    async fn catch_up(&self) -> Result<Option<Arc<State>>> {
        let Some(cached) = self.cached() else { return Ok(None) };
        let (listing, stands) =
            futures::try_join!(self.list(cached.version), cached.anchor.stands(&self.host))?;
        let anchor = &cached.anchor.file;
        let was_edited = listing.commits.get(&cached.version).is_some_and(|now| now.size != anchor.size);
        let is_far_behind = listing
            .checkpoints
            .last()
            .is_some_and(|last| last.version - cached.version > MOST_COMMITS_TO_CATCH_UP);
        Ok(match listing.latest.filter(|_| stands && !was_edited && !is_far_behind) {
            Some(latest) if latest == cached.version => Some(cached),
            // A checkpoint may lead past what stopped us. If none does, loading reports the fault.
            Some(latest) => cached.advanced(&self.host, &listing, latest).await.ok().map(Arc::new),
            None => None,
        })
    }

    /// What `_last_checkpoint` points at, and the whole log if a store lists it in about the same time.
    async fn pointer_and_listing(&self) -> (Option<i64>, Option<Listing>) {
        let pointer = pin!(last_checkpoint(&self.host, &self.folder));
        if self.folder.scheme().is_none() {
            return (pointer.await, None);
        }
        let (pointer, listing) = match future::select(pointer, pin!(self.list(0))).await {
            Either::Left((Some(version), _)) => return (Some(version), None),
            Either::Left((None, listing)) => (None, listing.await),
            Either::Right((listing, pointer)) => (pointer.await, listing),
        };
        // Only a listing that is made after the pointer was read proves that the log ends too early.
        (pointer, listing.ok().filter(|listing| listing.latest >= pointer))
    }

    async fn load_head(&self) -> Result<State> {
        let (pointer, whole) = self.pointer_and_listing().await;
        if let Some(from) = pointer.filter(|_| whole.is_none()) {
            let listing = self.list(from).await?;
            if let Some(latest) = listing.latest.filter(|_| !listing.checkpoints.is_empty())
                && let Ok(head) = State::load(&self.host, &listing, latest).await
            {
                return Ok(head);
            }
        }
        let listing = match whole {
            Some(listing) => listing,
            None => self.list(0).await?,
        };
        if let Some(version) = pointer.filter(|_| pointer > listing.latest) {
            let (pointer, commit) = (self.folder.join(LAST_CHECKPOINT), commit_file(&self.folder, version));
            let why = format!("{pointer} points at version {version}, but the log ends before {commit}");
            return Err(Error::new(ErrorKind::Damaged, why)
                .hint("restore the missing commits; if they were removed on purpose, delete the pointer"));
        }
        let latest = listing.latest.ok_or_else(|| self.no_table())?;
        State::load(&self.host, &listing, latest).await
    }

    pub async fn at_version(&self, version: i64) -> Result<Arc<State>> {
        if let Some(cached) = self.cached().filter(|cached| cached.version == version)
            && cached.anchor.stands(&self.host).await?
        {
            return Ok(cached);
        }
        let listing = self.list(0).await?;
        let (oldest, latest) = (listing.oldest(), listing.latest.ok_or_else(|| self.no_table())?);
        let root = &self.root;
        if !(0..=latest).contains(&version) {
            return Err(Error::not_found(format!("{root} has no version {version}"))
                .hint(format!("its versions run from {oldest} to {latest}")));
        }
        if version < oldest {
            return Err(Error::not_found(format!("version {version} of {root} has expired from the log"))
                .hint(format!("the oldest version still readable is {oldest}")));
        }
        State::load(&self.host, &listing, version).await.map(Arc::new)
    }

    fn no_table(&self) -> Error {
        Error::not_found(format!("there is no Delta table at {}", self.root))
            .hint(format!("a table's folder holds a {LOG_FOLDER} folder with its commits"))
    }

    /// A catalog ratifies commits before they reach the log, so the log's last may not be the table's.
    async fn refuse_unpublished(&self, head: &State) -> Result<()> {
        let Some(feature) = head.definition.protocol.catalog_feature() else { return Ok(()) };
        for folder in ["_staged_commits", "_commits"] {
            let after = format!("{:020}", head.version + 1);
            if !self.host.storage.list(&self.folder.join(folder), &after).await?.is_empty() {
                let (root, version) = (&self.root, head.version);
                let why = format!(
                    "{root} uses the feature {feature}, and only its catalog knows its newest commits"
                );
                return Err(Error::unsupported(why)
                    .hint(format!("read VERSION AS OF {version}, the newest that has been published")));
            }
        }
        Ok(())
    }
}

#[async_trait]
impl TableLog for DeltaLog {
    fn format(&self) -> &'static str {
        "delta"
    }

    fn root(&self) -> &Location {
        &self.0.root
    }

    fn host(&self) -> &Host {
        &self.0.host
    }

    async fn snapshot(&self, at: &At) -> Result<Snapshot> {
        let log = &self.0;
        let state = match at {
            At::Head => log.head().await?,
            At::Version(Version(version)) => return Ok(log.at_version(*version).await?.into_snapshot()),
            At::Time(time) => {
                let head = log.head().await?;
                let version = Timeline::of(log, &log.list(0).await?, &head).await?.version_at(*time).await?;
                if version < head.version {
                    return Ok(log.at_version(version).await?.into_snapshot());
                }
                head
            }
            At::Ref(name) => {
                let why =
                    format!("`{name}` is no version of {}: a Delta table has no branches or tags", log.root);
                return Err(Error::unsupported(why).hint("give a version number from DESCRIBE HISTORY"));
            }
        };
        log.refuse_unpublished(&state).await?;
        Ok(state.into_snapshot())
    }

    fn files(&self, snapshot: &Snapshot, hint: &Predicate) -> BoxStream<'static, Result<FileSet>> {
        let (state, root, fields) = (snapshot.state::<State>(), self.0.root.clone(), hint.fields());
        let sets = async move {
            let state = state?;
            let batches = state.files.reconciled(&root).await?.adds.clone();
            let translator = Arc::new(Translator::new(root, state.definition.model.clone(), &fields));
            let sets = stream::iter(batches).map(move |adds| translate(translator.clone(), adds));
            Ok::<_, Error>(sets.buffered(crate::cores()))
        };
        stream::once(sets).try_flatten().boxed()
    }

    async fn overlays(&self, _: &Snapshot, file: &DataFile) -> Result<Vec<Overlay>> {
        overlays::read(&self.0.host, &self.0.root, file, overlays::vector_of(file)?.as_ref()).await
    }

    async fn detach(&self, _: &Snapshot, files: &[DataFile]) -> Result<Blob> {
        overlays::detach(files)
    }

    fn particulars(&self, snapshot: &Snapshot) -> Result<lagoa_table::Particulars> {
        let definition = &snapshot.state::<State>()?.definition;
        Ok(lagoa_table::Particulars {
            id: Some(definition.action.id.clone()),
            created: definition.action.created_time.map(|millis| millis.saturating_mul(1000)),
            min_reader_version: Some(definition.protocol.min_reader_version),
            min_writer_version: Some(definition.protocol.min_writer_version),
            features: definition.protocol.feature_names(),
        })
    }

    async fn marks(&self, snapshot: &Snapshot) -> Result<lagoa_table::Marks> {
        Ok(snapshot.state::<State>()?.txns.values().filter_map(crate::actions::Txn::to_mark).collect())
    }

    fn is_clustered(&self, snapshot: &Snapshot, file: &DataFile) -> Result<bool> {
        let add = crate::columns::add_at(&file.set.own.clone().into(), file.row)?;
        let columns = snapshot.state::<State>()?.definition.clustering();
        let is_by_columns = |listed: &str| {
            let listed = serde_json::from_str::<Vec<String>>(listed).unwrap_or_default();
            listed.iter().map(|name| name.replace('`', "")).eq(columns.iter().map(|path| path.join(".")))
        };
        // The protocol leaves another provider's files to that provider.
        Ok(add.clustering_provider.is_some_and(|provider| {
            let cube = add.file.tags.get("ZCUBE_ZORDER_BY").and_then(Option::as_deref);
            provider != crate::actions::Add::LIQUID
                || (!file.may_have_overlays() && cube.is_some_and(is_by_columns))
        }))
    }

    async fn history(&self, snapshot: &Snapshot, limit: Option<usize>) -> Result<Vec<Commit>> {
        let (log, state) = (&self.0, snapshot.state::<State>()?);
        Timeline::of(log, &log.list(0).await?, &state).await?.history(limit).await
    }

    async fn diff(&self, base: &Snapshot, head: &Snapshot, hint: &Predicate) -> Result<Diff> {
        let (log, base, head) = (&self.0, base.state::<State>()?, head.state::<State>()?);
        let forked = Diff { forked: true, ..Diff::default() };
        if head.version < base.version || !base.anchor.stands(&log.host).await? {
            return Ok(forked);
        }
        let folder = log.folder.clone();
        let commits =
            (base.version + 1..=head.version).map(move |version| (commit_file(&folder, version), 0));
        let actions = match commit::read_all(&log.host, commits).await {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(forked),
            other => other?,
        };
        let reclustered =
            actions.domains.iter().any(|domain| domain.domain == crate::actions::Domain::CLUSTERING);
        let metadata_changed = actions.protocol.is_some() || actions.metadata.is_some() || reclustered;
        let (mut touched, mut added) = (Vec::new(), Vec::new());
        for lines in &actions.files {
            let files = lines.actions()?;
            // An add alone can give a file that we hold new statistics or row ids, so adds count too.
            for batch in [&files.add, &files.remove] {
                let paths = column::<StringArray>(batch, "path")?;
                for row in (0..batch.len()).filter(|row| batch.is_valid(*row)) {
                    touched.push(log.root.resolve_uri(paths.value(row))?);
                }
            }
            let changes = column::<BooleanArray>(&files.add, "dataChange")?.iter().enumerate();
            let changes: Vec<_> =
                changes.map(|(row, flag)| files.add.is_valid(row) && flag != Some(false)).collect();
            added.push(select(&files.add, &changes.into())?);
        }
        // Files of another schema cannot be translated by this one, and the change conflicts anyway.
        let added = if metadata_changed { Vec::new() } else { coalesce(added)? };
        let translator = Translator::new(log.root.clone(), base.definition.model.clone(), &hint.fields());
        let added = added.iter().map(|adds| translator.file_set(adds)).collect::<Result<_>>()?;
        Ok(Diff { metadata_changed, touched, added, ..Diff::default() })
    }

    fn retention(&self, head: &Snapshot) -> Result<lagoa_table::Retention> {
        crate::reach::retention(&self.0, &*head.state()?)
    }

    async fn reach(&self, since: i64, reach: &mut lagoa_table::Reach) -> Result<()> {
        crate::reach::reach(&self.0, since, reach).await
    }

    async fn compare(&self, first: &Snapshot, second: &Snapshot) -> Result<FileChanges> {
        changes::compare(&self.0.root, &*first.state()?, &*second.state()?).await
    }

    fn steps(&self, _: &Snapshot, versions: Vec<Version>) -> BoxStream<'static, Result<Step>> {
        changes::steps(self.0.clone(), versions)
    }

    async fn begin_restore(&self, head: &Snapshot, old: &Snapshot) -> Result<Box<dyn Writer>> {
        Ok(Box::new(DeltaWriter::restoring(self.0.clone(), &*head.state()?, &*old.state()?)?))
    }

    async fn begin_clone(
        &self,
        base: Option<&Snapshot>,
        (origin, source): (&Location, &Snapshot),
        wanted: Metadata,
        _is_shallow: bool,
    ) -> Result<Box<dyn Writer>> {
        let (base, source) = (base.map(Snapshot::state::<State>).transpose()?, source.state::<State>()?);
        Ok(Box::new(DeltaWriter::cloning(self.0.clone(), base.as_deref(), (origin, &source), wanted)?))
    }

    async fn begin_conversion(
        &self,
        wanted: Metadata,
        with_masks: bool,
        reads_alike: &(dyn for<'m> Fn(&'m Metadata) -> Result<()> + Sync),
    ) -> Result<Box<dyn Writer>> {
        Ok(Box::new(DeltaWriter::converting(self.0.clone(), wanted, with_masks, reads_alike)?))
    }

    async fn begin(
        &self,
        base: Option<&Snapshot>,
        wanted: Option<Metadata>,
        replace: bool,
    ) -> Result<Box<dyn Writer>> {
        let base = base.map(Snapshot::state::<State>).transpose()?;
        Ok(Box::new(DeltaWriter::begin(self.0.clone(), base.as_deref(), wanted, replace)?))
    }
}

async fn translate(translator: Arc<Translator>, adds: StructArray) -> Result<FileSet> {
    const WORTH_A_THREAD: usize = 256;
    if adds.len() < WORTH_A_THREAD {
        return translator.file_set(&adds);
    }
    tokio::task::spawn_blocking(move || translator.file_set(&adds)).await?
}
