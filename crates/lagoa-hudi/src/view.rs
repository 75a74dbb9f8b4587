//! The table at one version: a prefix of its commits, and the definition and file slices that they leave.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use lagoa_table::{At, Error, Location, Result, Snapshot, Version, pick_by_time};
use tokio::sync::OnceCell;

use crate::config::{CREATE_SCHEMA, Config};
use crate::definition::{Definition, OWN, Own};
use crate::logs::LogReader;
use crate::properties::Properties;
use crate::slices::{self, Committed, File, Slice};
use crate::table::Table;
use crate::timeline::commit::{Commit, CommitMetadata};
use crate::timeline::{self, Timeline, instant};

/// A number below this is no instant, and counts the commits from 0.
const LEAST_INSTANT: i64 = 10_i64.pow(13);

pub(crate) struct View {
    pub table: Arc<Table>,
    pub properties: Arc<Properties>,
    pub timeline: Arc<Timeline>,
    /// How many of the timeline's commits count.
    count: usize,
    pub definition: Arc<Definition>,
    /// Whether log files are left out.
    is_read_optimized: bool,
    committed: OnceLock<Arc<Committed>>,
    slices: OnceCell<Slices>,
}

pub(crate) struct Slices {
    pub all: Vec<Arc<Slice>>,
    /// By the location of each of the data files that they are shown as.
    by_location: HashMap<Location, Arc<Slice>>,
}

impl Slices {
    pub fn of(&self, file: &Location) -> Result<&Arc<Slice>> {
        self.by_location.get(file).ok_or_else(|| Error::internal(format!("{file} is in no file slice")))
    }
}

/// The value of `key` in the last of `commits` that has one and `counts`.
fn latest<'a>(
    commits: &'a [Arc<Commit>],
    key: &str,
    counts: fn(&CommitMetadata) -> bool,
) -> Result<Option<&'a str>> {
    for commit in commits.iter().rev() {
        let metadata = commit.metadata()?;
        if let Some(value) =
            metadata.extra(key).filter(|value| !["null", "\"null\""].contains(value) && counts(metadata))
        {
            return Ok(Some(value));
        }
    }
    Ok(None)
}

impl View {
    pub async fn new(
        table: Arc<Table>,
        properties: Arc<Properties>,
        config: Config,
        timeline: Arc<Timeline>,
        count: usize,
    ) -> Result<Arc<Self>> {
        // A compaction records the schema that it started with, which may be an old one by the time it ends.
        let sets_schema = |metadata: &CommitMetadata| !metadata.only_moves_rows();
        let (mut commits, whole) = (&timeline.commits[..count], OnceCell::new());
        let lacks_own = properties.contains_key(OWN) && latest(commits, OWN, |_| true)?.is_none();
        if !timeline.is_whole && (lacks_own || latest(commits, "schema", sets_schema)?.is_none()) {
            commits = &whole.get_or_try_init(|| table.whole(&timeline, &config)).await?.commits;
        }
        let avro = latest(commits, "schema", sets_schema)?.or(latest(commits, "schema", |_| true)?);
        let created = properties.get(CREATE_SCHEMA).map(String::as_str);
        let avro = avro.or(created).ok_or_else(|| {
            Error::not_found(format!("{} has no schema yet", table.root))
                .hint("write to it with the engine that made it")
        })?;
        let own = latest(commits, OWN, |_| true)?.or(properties.get(OWN).map(String::as_str));
        let mut definition =
            Definition::read(config, avro, created, Own::parse(own, &table.root)?, &table.root)?;
        if latest(commits.last_chunk::<1>().map_or(&[], |last| last), "latest_schema", |_| true)?.is_some() {
            check_schema_history(&table).await?;
            definition.unwritable = Some("schema-on-read (hoodie.schema.on.read.enable)".into());
        }
        let (definition, slices) = (Arc::new(definition), OnceCell::new());
        Ok(Arc::new(Self {
            table,
            properties,
            timeline,
            count,
            definition,
            is_read_optimized: false,
            committed: OnceLock::new(),
            slices,
        }))
    }

    pub fn config(&self) -> &Config {
        &self.definition.config
    }

    pub fn commits(&self) -> &[Arc<Commit>] {
        &self.timeline.commits[..self.count]
    }

    pub fn version(&self) -> Option<Version> {
        self.commits().last().map(|commit| instant::version(&commit.time))
    }

    pub fn snapshot(self: Arc<Self>) -> Snapshot {
        let (metadata, can) =
            (self.definition.metadata.clone(), self.definition.capabilities(&self.table.root));
        Snapshot { version: self.version(), metadata, can, state: self }
    }

    pub fn read_optimized(&self) -> Arc<Self> {
        Arc::new(Self { is_read_optimized: true, ..self.on(self.timeline.clone(), self.count) })
    }

    /// The table before its first known commit, with this version's definition.
    pub fn before_all(&self) -> Arc<Self> {
        Arc::new(self.on(self.timeline.clone(), 0))
    }

    fn on(&self, timeline: Arc<Timeline>, count: usize) -> Self {
        let (table, properties, definition) =
            (self.table.clone(), self.properties.clone(), self.definition.clone());
        Self {
            table,
            properties,
            timeline,
            count,
            definition,
            is_read_optimized: false,
            committed: OnceLock::new(),
            slices: OnceCell::new(),
        }
    }

    /// The same version, with the archived commits.
    pub async fn whole(&self) -> Result<Self> {
        let whole = self.table.whole(&self.timeline, self.config()).await?;
        let count = whole.commits.len() - (self.timeline.commits.len() - self.count);
        Ok(self.on(whole, count))
    }

    /// The version that the first `count` commits of a whole view make.
    pub async fn after(&self, count: usize) -> Result<Arc<Self>> {
        Self::new(
            self.table.clone(),
            self.properties.clone(),
            self.config().clone(),
            self.timeline.clone(),
            count,
        )
        .await
    }

    /// Each commit's time in microseconds: that of its instant, or of an earlier commit's if that is later.
    pub fn times(&self) -> Vec<i64> {
        let times = self.commits().iter().map(|commit| instant::micros(&commit.time, self.config()));
        let later = |latest: &mut i64, time: i64| {
            *latest = time.max(*latest);
            Some(*latest)
        };
        times.scan(i64::MIN, later).collect()
    }

    /// Where `at` is among the commits of a whole view.
    pub fn position(&self, at: &At) -> Result<usize> {
        let (commits, root) = (self.commits(), &self.table.root);
        let found = match at {
            At::Head => commits.len().checked_sub(1),
            At::Time(time) => return pick_by_time(root, &self.times(), *time, self.table.host.clock.now()),
            At::Version(Version(count @ 0..LEAST_INSTANT)) => {
                Some(*count as usize).filter(|at| *at < commits.len())
            }
            At::Version(version) => {
                commits.iter().rposition(|commit| instant::version(&commit.time) == *version)
            }
            At::Ref(name) => {
                return Err(Error::unsupported(format!(
                    "{root} is a Hudi table, which has no branch or tag '{name}'"
                ))
                .hint("give an instant that DESCRIBE HISTORY shows"));
            }
        };
        found.ok_or_else(|| match (at, commits.first().zip(commits.last())) {
            (At::Version(version), Some((first, last))) => {
                Error::not_found(format!("{root} has no version {version}")).hint(format!(
                    "its versions run from {} to {}; DESCRIBE HISTORY lists them",
                    first.time, last.time
                ))
            }
            _ => Error::not_found(format!("{root} has no version yet")).hint("write to it first"),
        })
    }

    pub fn committed(&self) -> &Arc<Committed> {
        self.committed.get_or_init(|| {
            let pending = timeline::pending(&self.timeline.instants);
            Arc::new(Committed {
                known: self
                    .commits()
                    .iter()
                    .map(|commit| (commit.time.clone(), commit.end().into()))
                    .collect(),
                start: self.timeline.start().into(),
                pending: pending.iter().map(|instant| instant.time.clone()).collect(),
            })
        })
    }

    pub fn log_reader(&self) -> LogReader {
        let (table, definition) = (self.table.clone(), self.definition.clone());
        LogReader { table, definition, committed: self.committed().clone() }
    }

    pub async fn slices(&self) -> Result<&Slices> {
        self.slices.get_or_try_init(|| self.find_slices()).await
    }

    async fn find_slices(&self) -> Result<Slices> {
        let (committed, config, root) = (self.committed(), self.config(), &self.table.root);
        let mut files = self.archived_files(committed).await?;
        let mut replaced = HashSet::new();
        for commit in self.commits() {
            files.extend(slices::written_by(commit, root)?);
            replaced.extend(commit.metadata()?.replaced());
        }
        files.retain(|file| !replaced.contains(&file.group_key()));
        files.retain(|file| !self.is_read_optimized || file.log_version.is_none());

        // A log file that was begun before a compaction, and completed after, belongs to the new slice.
        let mut ends = HashMap::new();
        let is_old_log = |file: &File| file.log_version.is_some() && committed.is_archived(&file.instant);
        let whole = match config.has_completion_times() && files.iter().any(is_old_log) {
            true => self.table.whole(&self.timeline, config).await?,
            false => self.timeline.clone(),
        };
        if config.has_completion_times() {
            ends.extend(whole.commits.iter().map(|commit| (commit.time.as_str(), commit.end())));
        }
        let all =
            slices::assemble(&files, |log| ends.get(log.instant.as_str()).copied().unwrap_or(&log.instant))?;
        if let Some(custom) =
            config.custom_merge.as_ref().filter(|_| all.iter().any(|slice| !slice.logs.is_empty()))
        {
            return Err(Error::unsupported(format!("{root} merges its log files with {custom}")).hint(
                "compact it with Spark, or read its base files alone with hudi_query(…, 'read_optimized')",
            ));
        }
        let all: Vec<_> = all.into_iter().map(Arc::new).collect();
        let by_location =
            all.iter().flat_map(|slice| slice.locations().map(|location| (location, slice.clone())));
        Ok(Slices { by_location: by_location.collect(), all })
    }

    /// The files of the commits before the timeline. In table version 6, the name of a log file tells its
    /// slice and not its commit, so those that later commits have added to an old slice are taken out.
    async fn archived_files(&self, committed: &Committed) -> Result<Vec<File>> {
        if self.timeline.commits.is_empty() {
            return Ok(Vec::new());
        }
        let listing = match self.config().is_merge_on_read && !self.config().has_completion_times() {
            // It may have a failed write's log files, which a rollback deletes.
            true => Arc::new(self.table.list(self.config()).await?),
            false => self.table.listing(&committed.start, self.config()).await?,
        };
        let mut files: Vec<_> =
            listing.iter().filter(|file| committed.is_archived(&file.instant)).cloned().collect();
        if !self.config().has_completion_times() {
            let mut later = HashSet::new();
            for commit in &self.timeline.commits {
                let created = slices::written_by(commit, &self.table.root)?
                    .into_iter()
                    .filter(|file| file.extended.is_none());
                later.extend(created.map(|file| file.location));
            }
            files.retain(|file| !later.contains(&file.location));
        }
        Ok(files)
    }
}

/// Refuses a table whose files cannot be matched to its columns by name.
async fn check_schema_history(table: &Table) -> Result<()> {
    let storage = &table.host.storage;
    let files = storage.list(&table.root.join(".hoodie/.schema"), "").await?;
    let Some(file) = files.iter().rfind(|file| file.location.name().ends_with(".schemacommit")) else {
        return Ok(());
    };
    let history = serde_json::from_slice(&storage.read(&file.location).await?);
    match crate::schema::renamed_column(&history.map_err(|why| Error::damaged(&file.location, why))?) {
        Some(name) => Err(Error::unsupported(format!(
            "schema-on-read has renamed or replaced `{name}` in {}",
            table.root
        ))
        .hint("copy its rows to a new table with Spark")),
        None => Ok(()),
    }
}
