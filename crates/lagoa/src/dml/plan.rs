//! A write that is planned and has written nothing: it can be explained, or run and committed.

use std::collections::HashSet;
use std::fmt::Write as _;
use std::sync::Arc;

use datafusion::execution::TaskContext;
use futures::{StreamExt, TryStreamExt, stream};
use lagoa_table::{
    Change, Counts, DataFile, Error, MarkMoves, Marks, Metadata, Operation, OperationKind, Reads, Result,
    Snapshot, TableLog, Version, WriteMode, Writer, moves_between,
};

use super::identity::Identities;
use crate::cluster;
use crate::progress::Progress;
use crate::write::{Action, Purpose, RowStream, Sink, Target, write};

const FILES_COUNTED_AT_ONCE: usize = 16;

/// What a committed write did.
pub(crate) struct Written {
    pub(crate) version: Option<Version>,
    pub(crate) counts: Counts,
}

/// Files that a write removes whole, without reading their rows.
pub(super) enum Dropped {
    Files(Vec<DataFile>),
    /// Those of these files whose partitions get a new file.
    Overwritten(Vec<DataFile>),
}

pub(crate) struct Write {
    pub(super) log: Arc<dyn TableLog>,
    pub(super) base: Option<Snapshot>,
    pub(super) writer: Arc<dyn Writer>,
    pub(super) context: Arc<TaskContext>,
    pub(super) operation: Operation,
    pub(super) reads: Option<Reads>,
    pub(super) target: Arc<Target>,
    pub(super) dropped: Dropped,
    pub(super) streams: Vec<RowStream>,
    pub(super) identities: Identities,
}

impl Write {
    pub(crate) async fn run(&self) -> Result<Written> {
        self.run_marking(async { Ok(MarkMoves::new()) }).await
    }

    /// Commits with the rows the progress marks that `marks` gives, once the rows are written.
    pub(crate) async fn run_marking(
        &self,
        marks: impl Future<Output = Result<MarkMoves>>,
    ) -> Result<Written> {
        let host = self.log.host();
        let changes_rows =
            self.streams.iter().flat_map(|rows| &rows.actions).any(|action| *action != Action::Insert);
        let change_files = self.base.as_ref().is_some_and(|base| base.can.change_files);
        let purpose = if changes_rows { Purpose::Change { change_files } } else { Purpose::Insert };
        let sink = Sink::new(self.log.as_ref(), self.writer.clone(), self.context.clone(), purpose)?;
        let mut change =
            Change { reads: self.reads.clone(), ..Change::new(host.ids.next(), self.operation.clone()) };
        if let Some(base) = self.base.as_ref().filter(|_| self.replaces()) {
            change.marks = moves_between(&self.log.marks(base).await?, &Marks::new());
        }
        let written = async {
            self.write_files(&sink, &mut change).await?;
            change.marks.extend(marks.await?);
            self.recording_identities().await
        };
        let written = written.await;
        let writer = sink.settle(written, &mut change).await?;
        let counts = change.operation.counts;
        let version = match &self.base {
            Some(base)
                if !change.touches_files() && change.marks.is_empty() && !self.redefines(&base.metadata) =>
            {
                base.version
            }
            base => {
                let (progress, name) =
                    (Progress::of(self.context.session_config()), &self.target.source.name);
                progress.land(Some(name), self.log.as_ref(), writer.as_ref(), base.as_ref(), &change).await?
            }
        };
        Ok(Written { version, counts: writer.counts().unwrap_or(counts) })
    }

    /// The writer to commit with. It records the last identity values, so a rival that took the same ones runs again.
    async fn recording_identities(&self) -> Result<Arc<dyn Writer>> {
        let mut metadata = self.writer.metadata().as_ref().clone();
        if !self.identities.record(&mut metadata.schema) {
            return Ok(self.writer.clone());
        }
        Ok(self.log.begin(self.base.as_ref(), Some(metadata), false).await?.into())
    }

    fn redefines(&self, before: &Metadata) -> bool {
        self.writer.metadata().schema != before.schema || self.replaces()
    }

    fn replaces(&self) -> bool {
        matches!(self.operation.kind, OperationKind::Replace | OperationKind::ReplaceAsSelect)
    }

    async fn write_files(&self, sink: &Arc<Sink>, change: &mut Change) -> Result<()> {
        for rows in &self.streams {
            write(sink, &self.target, rows, &self.identities).await?.record(&self.target, change);
        }
        let dropped = match &self.dropped {
            Dropped::Files(files) => files.clone(),
            Dropped::Overwritten(files) => self.overwritten(files, &sink.partitions())?,
        };
        let source = &self.target.source;
        let counted = stream::iter(dropped.clone()).map(|file| async move { source.live_rows(&file).await });
        let counted: Vec<u64> = counted.buffer_unordered(FILES_COUNTED_AT_ONCE).boxed().try_collect().await?;
        change.operation.counts.deleted += counted.iter().sum::<u64>();
        change.removed.extend(dropped);
        Ok(())
    }

    fn overwritten(
        &self,
        files: &[DataFile],
        written: &HashSet<Vec<Option<lagoa_table::Value>>>,
    ) -> Result<Vec<DataFile>> {
        if !written.is_empty()
            && files.iter().any(|file| file.set.spec.fields != self.writer.metadata().spec.fields)
        {
            let name = &self.target.source.name;
            return Err(Error::unsupported(format!(
                "{name} has files of an older partitioning, which a dynamic overwrite cannot replace"
            ))
            .hint("name the rows to replace with INSERT INTO … REPLACE WHERE"));
        }
        Ok(files.iter().filter(|file| written.contains(&file.partition())).cloned().collect())
    }

    /// With `analyze`, the write is run and committed first.
    pub(crate) async fn explain(&self, analyze: bool) -> Result<String> {
        let mut text = format!("Write: {} to {}", self.operation.kind.name(), self.target.source.name);
        if !self.target.files.is_empty() {
            let rewrites = self.base.as_ref().is_some_and(|base| base.can.rewrites_masked_files);
            text += if self.target.mode == WriteMode::Mask && !rewrites {
                ", merge-on-read"
            } else {
                ", copy-on-write"
            };
        }
        if let Dropped::Files(files) = &self.dropped
            && !files.is_empty()
        {
            let _ = write!(text, ", files dropped unread: {}", files.len());
        }
        if analyze {
            let Counts { inserted, updated, deleted, copied } = self.run().await?.counts;
            let _ = write!(
                text,
                ", rows inserted: {inserted}, updated: {updated}, deleted: {deleted}, copied: {copied}"
            );
        }
        for rows in &self.streams {
            for line in cluster::show(&rows.plan, analyze, self.context.session_config()).lines() {
                let _ = write!(text, "\n  {line}");
            }
        }
        Ok(text)
    }
}
