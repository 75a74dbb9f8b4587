//! Data files by their names, and the file slices that they make at one version.
//!
//! A commit that is on the timeline names its files, so one that is missing is noticed, and the leftovers
//! of a retried task are ignored. Only the files of older commits are taken from a listing.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use lagoa_table::{Entry, Error, Location, Result, Storage};
use serde::{Deserialize, Serialize};

use crate::READS_AT_ONCE;
use crate::timeline::commit::Commit;
use crate::timeline::instant::is_time;

/// Marks a folder as a partition.
pub(crate) const PARTITION_MARKER: &str = ".hoodie_partition_metadata";

/// `<group>_<token>_<instant>.parquet`, or `.<group>_<instant>.log.<version>_<token>`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct File {
    pub location: Location,
    pub size: u64,
    pub partition: Arc<str>,
    pub group: String,
    /// For a log file of table version 6, the instant of its slice rather than of its writer.
    pub instant: String,
    /// `None` for a base file.
    pub log_version: Option<u32>,
    /// The last commit that added blocks to a log file which was there before.
    pub extended: Option<String>,
}

impl File {
    pub fn parse(partition: &Arc<str>, location: Location, size: u64) -> Option<Self> {
        let name = location.name();
        let (group, instant, log_version) = match name.strip_prefix('.') {
            Some(log) => {
                let (slice, rest) = log.rsplit_once(".log.").filter(|(_, rest)| !rest.contains('.'))?;
                let (group, instant) = slice.rsplit_once('_')?;
                (group, instant, Some(rest.split('_').next()?.parse().ok()?))
            }
            None => {
                let (rest, instant) = name.rsplit_once('.')?.0.rsplit_once('_')?;
                (rest.split_once('_')?.0, instant, None)
            }
        };
        let (partition, group, instant) = (partition.clone(), group.to_owned(), instant.to_owned());
        is_time(&instant).then_some(Self {
            location,
            size,
            partition,
            group,
            instant,
            log_version,
            extended: None,
        })
    }

    pub fn group_key(&self) -> (&str, &str) {
        (&self.partition, &self.group)
    }
}

/// Every data file in the table's partitions.
pub(crate) async fn list(storage: &dyn Storage, root: &Location, is_partitioned: bool) -> Result<Vec<File>> {
    let (mut files, mut folders) = (Vec::new(), vec![root.clone()]);
    while !folders.is_empty() {
        let list = |folder: Location| async move {
            storage.list(&folder, "").await.map(|children| (folder, children))
        };
        let mut listings =
            stream::iter(std::mem::take(&mut folders)).map(list).buffered(READS_AT_ONCE).boxed();
        while let Some((folder, children)) = listings.try_next().await? {
            let has = |start: &str| children.iter().any(|child| child.location.name().starts_with(start));
            let is_other_table =
                folder != *root && children.iter().any(|child| child.location.name() == ".hoodie");
            if is_other_table {
                continue;
            }
            if has(PARTITION_MARKER) || folder == *root {
                let partition = folder.relative_to(root).unwrap_or_default().into();
                let plain = children.iter().filter(|child| !child.is_folder);
                files.extend(
                    plain.filter_map(|file| File::parse(&partition, file.location.clone(), file.size)),
                );
            }
            let may_be_partition = |child: &&Entry| {
                let leads_up =
                    child.link.as_ref().is_some_and(|to| *to == folder || folder.relative_to(to).is_some());
                child.is_folder
                    && !leads_up
                    && ![".hoodie", "_lagoa", "_delta_log"].contains(&child.location.name())
            };
            let below = children.iter().filter(may_be_partition).filter(|_| is_partitioned);
            folders.extend(below.map(|child| child.location.clone()));
        }
    }
    Ok(files)
}

/// The files that `commit` wrote.
pub(crate) fn written_by(commit: &Commit, root: &Location) -> Result<Vec<File>> {
    let mut files = Vec::new();
    for (partition, stats) in &commit.metadata()?.partition_to_write_stats {
        let (folder, partition) = (root.join(partition), Arc::from(partition.as_str()));
        for stat in stats {
            let Some(path) = stat.path.as_deref().filter(|path| !path.is_empty()) else { continue };
            let location = folder.join(path.rsplit('/').next().unwrap_or(path));
            let size = stat.file_size_in_bytes.max(stat.total_write_bytes).unwrap_or(0).max(0) as u64;
            let file = File::parse(&partition, location, size)
                .filter(|file| file.location.relative_to(root).is_some());
            let file = file.ok_or_else(|| {
                Error::unsupported(format!(
                    "the commit {} of {root} names {path}, which is no file of Hudi's own",
                    commit.time
                ))
                .hint("read the table in the format that wrote the file")
            })?;
            let extended = (stat.log_offset > Some(0)).then(|| commit.time.clone());
            // A task that had no record to append leaves no file.
            if file.log_version.is_none() || size > 0 {
                files.push(File { extended, ..file });
            }
        }
    }
    Ok(files)
}

/// The instants whose files and log blocks count at one version.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Committed {
    /// With the time at which each completed.
    pub known: HashMap<String, String>,
    /// The instants before this are archived, unless they are pending.
    pub start: String,
    pub pending: HashSet<String>,
}

impl Committed {
    pub fn is_archived(&self, time: &str) -> bool {
        time < self.start.as_str() && !self.pending.contains(time) && !self.known.contains_key(time)
    }

    pub fn has(&self, time: &str) -> bool {
        self.known.contains_key(time) || self.is_archived(time)
    }
}

/// A file group at one version.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Slice {
    pub base: Option<File>,
    /// In the order in which they apply. A slice has a base file or a log file.
    pub logs: Vec<File>,
}

impl Slice {
    /// One of its files, for what they have in common.
    pub fn any(&self) -> &File {
        self.base.as_ref().unwrap_or_else(|| &self.logs[0])
    }

    pub fn files(&self) -> impl Iterator<Item = &File> {
        self.base.iter().chain(&self.logs)
    }

    /// Of the data files that it is shown as.
    pub fn locations(&self) -> impl Iterator<Item = Location> + use<> {
        self.base.as_ref().map(|base| base.location.clone()).into_iter().chain(self.log_location())
    }

    /// Stands for the surviving log records, and for no other set of them.
    pub fn log_location(&self) -> Option<Location> {
        let last = self.logs.last()?;
        Some(match self.logs.iter().filter_map(|log| log.extended.as_ref()).max() {
            Some(time) => last.location.parent().join(&format!("{}#{time}", last.location.name())),
            None => last.location.clone(),
        })
    }
}

/// Groups committed `files`. `completion` gives the time by which a log file is assigned to a slice.
pub(crate) fn assemble<'a>(
    files: &'a [File],
    completion: impl Fn(&'a File) -> &'a str,
) -> Result<Vec<Slice>> {
    let mut groups = BTreeMap::<_, BTreeMap<&Location, &File>>::new();
    for file in files {
        groups.entry(file.group_key()).or_default().insert(&file.location, file);
    }
    let slice = |files: BTreeMap<&Location, &'a File>| {
        let (mut logs, bases): (Vec<_>, Vec<_>) =
            files.into_values().partition(|file| file.log_version.is_some());
        let base = bases.into_iter().max_by_key(|base| &base.instant);
        if let Some(base) = base.filter(|base| !base.location.name().ends_with(".parquet")) {
            let format = base.location.name().rsplit('.').next().unwrap_or_default().to_uppercase();
            return Err(Error::unsupported(format!(
                "{} is a base file in the format {format}",
                base.location
            ))
            .hint("only Parquet base files are supported: copy the rows to a new table with Spark"));
        }
        logs.retain(|log| base.is_none_or(|base| completion(log) >= base.instant.as_str()));
        logs.sort_by_key(|log| (&log.instant, log.log_version));
        Ok(Slice { base: base.cloned(), logs: logs.into_iter().cloned().collect() })
    };
    groups.into_values().map(slice).collect()
}
