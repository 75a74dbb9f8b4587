//! The contract between shared code and a format.

use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::BoxStream;
use serde::{Deserialize, Serialize};

use crate::wire::Blob;
use crate::{
    At, Change, Commit, Contents, DataFile, Diff, Error, Expiry, FileSet, Host, Location, Metadata, Namer,
    Overlay, Predicate, Reach, Result, Retention, Snapshot, Version,
};

/// One table's log. It may cache, but every snapshot of the head looks for new
/// commits, and notices a table that was dropped and made again.
#[async_trait]
pub trait TableLog: Send + Sync {
    /// The name that follows `USING`. For display alone.
    fn format(&self) -> &'static str;

    fn root(&self) -> &Location;

    fn host(&self) -> &Host;

    /// Whether the log names the table's folder, so that a move must be committed as [`crate::OperationKind::RENAME`].
    fn records_its_location(&self) -> bool {
        false
    }

    /// `None` if [`TableLog::history`] and [`TableLog::files`] tell all that there is.
    async fn outline(&self, _snapshot: &Snapshot) -> Result<Option<crate::Outline>> {
        Ok(None)
    }

    fn particulars(&self, snapshot: &Snapshot) -> Result<crate::Particulars>;

    /// The progress marks as of `snapshot`. They outlive the log's upkeep and other engines' commits.
    async fn marks(&self, snapshot: &Snapshot) -> Result<crate::Marks>;

    /// An unknown reader feature is refused here by name. No table at the root is `NotFound`.
    async fn snapshot(&self, at: &At) -> Result<Snapshot>;

    /// The live files, with bounds for the fields of `hint`. Files that `hint`
    /// rules out may be left out: too many is slow, too few is wrong.
    fn files(&self, snapshot: &Snapshot, hint: &Predicate) -> BoxStream<'static, Result<FileSet>>;

    /// The rows of a data file that storage does not hold as one, encoded as Parquet. The codec has merged
    /// them from change records, and gives them the same positions every time. Such a file may have overlays.
    async fn contents(&self, _snapshot: &Snapshot, _file: &DataFile) -> Result<Option<Arc<dyn Contents>>> {
        Ok(None)
    }

    /// `snapshot` without the change records that are not compacted yet.
    fn read_optimized(&self, _snapshot: &Snapshot) -> Result<Snapshot> {
        Err(Error::unsupported(format!(
            "{} is a {} table, which has no read-optimised view",
            self.root(),
            self.format()
        ))
        .hint("read the table itself"))
    }

    async fn overlays(&self, snapshot: &Snapshot, file: &DataFile) -> Result<Vec<Overlay>>;

    /// All that [`TableLog::contents`] and [`TableLog::overlays`] need to know of the log for these `files`.
    async fn detach(&self, snapshot: &Snapshot, files: &[DataFile]) -> Result<Blob>;

    /// Whether the log marks the file as clustered by another engine, so that OPTIMIZE leaves it be.
    fn is_clustered(&self, _snapshot: &Snapshot, _file: &DataFile) -> Result<bool> {
        Ok(false)
    }

    /// Whether the log says that the file's rows are in the snapshot's sort order.
    fn is_sorted(&self, _file: &DataFile) -> bool {
        false
    }

    /// The commits that lead to `snapshot`, newest first.
    async fn history(&self, snapshot: &Snapshot, limit: Option<usize>) -> Result<Vec<Commit>>;

    /// All that was committed after `base`, up to and including `head`.
    async fn diff(&self, base: &Snapshot, head: &Snapshot, hint: &Predicate) -> Result<Diff>;

    /// `None` in a format without branches and tags.
    fn branching(&self) -> Option<&dyn crate::Branching> {
        None
    }

    /// For how long the table keeps its old versions. One whose files must not be deleted refuses.
    fn retention(&self, head: &Snapshot) -> Result<Retention>;

    /// Notes the files of the table as it is now. Those of every version that was current at
    /// `since` or later are retained, and so are those of any other that the log promises.
    async fn reach(&self, since: i64, reach: &mut Reach) -> Result<()>;

    /// Like [`TableLog::reach`], but first withdraws the log's promise of the versions that
    /// `expiry` gives up. It deletes no file.
    async fn expire(&self, expiry: &Expiry, reach: &mut Reach) -> Result<()> {
        self.reach(expiry.before, reach).await
    }

    /// Upkeep of the log, once the files of the versions before `since` are deleted.
    async fn swept(&self, _since: i64) -> Result<()> {
        Ok(())
    }

    /// The files that one of the two has and the other lacks, or has under other overlays.
    async fn compare(&self, first: &Snapshot, second: &Snapshot) -> Result<crate::FileChanges>;

    /// One step for each of `versions`, which follow one another in the history of `head`.
    fn steps(&self, head: &Snapshot, versions: Vec<Version>) -> BoxStream<'static, Result<crate::Step>>;

    /// Starts a write that gives the table the definition of its version `old`. The change removes
    /// and adopts what [`TableLog::compare`] gives for the two.
    async fn begin_restore(&self, head: &Snapshot, old: &Snapshot) -> Result<Box<dyn Writer>>;

    /// Starts a write that defines the table as `wanted`, which is the metadata of `source` with other
    /// properties. That is a table of this format, with its folder. The change removes every file of
    /// `base`, and adopts every file of `source` if it `is_shallow`.
    async fn begin_clone(
        &self,
        base: Option<&Snapshot>,
        source: (&Location, &Snapshot),
        wanted: Metadata,
        is_shallow: bool,
    ) -> Result<Box<dyn Writer>>;

    /// Starts the write that creates the table over data files which are there already.
    ///
    /// In `wanted`, a field's [`crate::Stored`] tells how the files hold it: the one name and the one id
    /// that they give it, if they agree, and the names that it has where it has no id. No file uses an id
    /// above `last_field_id`. `reads_alike` judges whether a definition finds each field where it is.
    async fn begin_conversion(
        &self,
        _wanted: Metadata,
        _with_masks: bool,
        _reads_alike: &(dyn for<'m> Fn(&'m Metadata) -> Result<()> + Sync),
    ) -> Result<Box<dyn Writer>> {
        Err(Error::unsupported(format!("a table cannot be converted to {}", self.format())))
    }

    /// Starts a write on `base`, or creates the table without one.
    ///
    /// `wanted` is the metadata that the table should have afterwards, if it
    /// changes. Its fields are matched to the base's by id, and those above
    /// the base's `last_field_id` are new. With `replace`, none is matched:
    /// the table is defined anew and the change removes every file. What the
    /// format cannot express is refused here, before any file is written.
    async fn begin(
        &self,
        base: Option<&Snapshot>,
        wanted: Option<Metadata>,
        replace: bool,
    ) -> Result<Box<dyn Writer>>;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum FileKind {
    Data,
    Changes,
}

/// One write to one table.
#[async_trait]
pub trait Writer: Namer {
    /// The metadata to write files by, with ids, stored names and layout settled.
    fn metadata(&self) -> &Arc<Metadata>;

    /// The head of the branch that the write goes to.
    fn head(&self) -> At {
        At::Head
    }

    /// All that its [`Namer`] needs to know beside the metadata.
    fn detach(&self) -> Result<Blob>;

    /// Tries once to commit `change` as the successor of `head`, which shared code has
    /// checked for conflicts. It may be called again with the same or a newer head.
    ///
    /// Finding `change.id` already in that slot is `Committed`. An `Err`
    /// promises that this call committed nothing. Upkeep after the commit,
    /// such as a checkpoint, never turns it into a failure.
    async fn attempt(&self, head: Option<&Snapshot>, change: &Change) -> Result<Attempt>;

    /// What the commit did to rows, in a format whose keys can make that differ from the change's counts.
    fn counts(&self) -> Option<crate::Counts> {
        None
    }

    /// Deletes what the attempts staged, once it is certain that none landed.
    async fn abort(&self);
}

#[derive(Debug)]
pub enum Attempt {
    /// With the table's version after the commit.
    Committed(Option<Version>),
    /// Another writer took the slot.
    Lost,
    /// Storage failed while the commit was being put.
    Unknown(Error),
}
