//! Carries out one job of a plan: a base file or a log file, with its meta columns.

use std::fmt::Write;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, RecordBatch, StringViewArray, StringViewBuilder, UInt32Array, new_null_array,
};
use arrow::compute::take;
use arrow::datatypes::DataType;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use lagoa_parquet::{Encoder, FileWriter, positions_within};
use lagoa_table::{Error, Field, Location, Result};
use tokio::sync::Semaphore;

use super::edits::{EditedSlice, Edits, Part};
use super::plan::{Job, Rows, claimed};
use super::transaction::Transaction;
use super::{append, rewrite};
use crate::definition::Definition;
use crate::keys::{Keys, coalesce, meta};
use crate::rows;
use crate::schema::{IS_DELETED, Meta};
use crate::timeline::commit::WriteStat;
use crate::view::View;

const VALUES_AT_ONCE: usize = 256 << 10;

/// What the jobs of one commit share.
pub(super) struct Outputs {
    pub transaction: Arc<Transaction>,
    pub head: Option<Arc<View>>,
    pub definition: Arc<Definition>,
    pub keys: Keys,
    pub encoder: Arc<Encoder>,
    /// How many row groups one job encodes at once.
    pub cores_each: usize,
    /// One for each core. A row group with many replaced rows takes much memory, and so needs one.
    pub turns: Semaphore,
}

pub(super) struct Output {
    pub all: Arc<Outputs>,
    pub job: Job,
    /// Among the commit's jobs.
    pub number: usize,
}

pub(super) fn repeated(text: &str, rows: usize) -> Result<ArrayRef> {
    Ok(take(&StringViewArray::from(vec![text]), &UInt32Array::from(vec![0; rows]), None)?)
}

impl Job {
    /// What is known of it before it has run.
    pub fn stat(&self) -> WriteStat {
        let base = self.old.as_ref().and_then(|old| old.base.as_ref());
        WriteStat {
            file_id: Some(self.group.clone()),
            partition_path: Some(self.partition.to_string()),
            prev_commit: Some(self.old.as_ref().map_or("null", |old| &old.any().instant).into()),
            prev_base_file: base.map(|base| base.location.name().into()),
            total_write_errors: Some(0),
            ..WriteStat::default()
        }
    }
}

impl Output {
    pub async fn write(self: Arc<Self>) -> Result<WriteStat> {
        let staged = |file: usize, edits| {
            Arc::new(Part {
                file: self.job.arrivals.files[file].1.clone(),
                hidden: Arc::default(),
                merged: None,
                edits,
            })
        };
        let parts = match &self.job.rows {
            Rows::Edited { slice, may_log } => {
                let head =
                    self.all.head.as_ref().ok_or_else(|| Error::internal("a new table has a file slice"))?;
                let parts: Vec<_> = slice.open(head).await?.into_iter().map(Arc::new).collect();
                if *may_log && let Some(stat) = append::append(&self, &parts).await? {
                    return Ok(stat);
                } else if let Some(compaction) = &self.job.compaction {
                    return Err(claimed(compaction, &self.job.group));
                }
                parts
            }
            Rows::New { file, settled } => {
                let (first, opened) = &self.job.arrivals.files[*file];
                let inside = positions_within(settled, *first..first + opened.rows());
                vec![staged(
                    *file,
                    Edits { gone: inside.map(|number| number - first).collect(), ..Edits::default() },
                )]
            }
            Rows::Moved { file } => Vec::from_iter(file.map(|file| staged(file, Edits::default()))),
            Rows::Restored { view, slice } => {
                EditedSlice::new(slice.clone()).open(view).await?.into_iter().map(Arc::new).collect()
            }
        };
        rewrite::rewrite(self, parts).await
    }

    pub fn columns(&self) -> &[Field] {
        &self.all.definition.stored.schema.fields
    }

    /// A place in the job's partition, to be cleared if the commit fails.
    pub fn location(&self, name: &str) -> Location {
        self.all.transaction.note(self.all.transaction.table.root.join(&self.job.partition).join(name))
    }

    pub fn parquet(&self, location: Location, page_indexes: bool) -> Result<FileWriter> {
        let storage = self.all.transaction.table.host.storage.clone();
        FileWriter::new(self.all.encoder.clone(), storage, location, Vec::new(), page_indexes)
    }

    pub fn stat(&self, file: &Location, size: u64) -> WriteStat {
        let (path, size) =
            (file.relative_to(&self.all.transaction.table.root).map(str::to_owned), Some(size as i64));
        WriteStat { path, total_write_bytes: size, file_size_in_bytes: size, ..self.job.stat() }
    }

    /// The columns that [`Output::stamp`] needs.
    pub fn stamp_columns(&self) -> Vec<Field> {
        let flag = self.columns().iter().filter(|column| column.name == IS_DELETED);
        [Meta::Key.field()]
            .into_iter()
            .chain(self.all.keys.parts.columns.iter().chain(flag).cloned())
            .collect()
    }

    /// The meta columns of rows that this commit writes to `file`. No two rows of the job have one of `numbers`.
    pub fn stamp(
        &self,
        rows: &RecordBatch,
        numbers: impl Iterator<Item = u64>,
        file: &str,
    ) -> Result<Vec<ArrayRef>> {
        let (keys, time, count) = (&self.all.keys, &self.all.transaction.time, rows.num_rows());
        let root = &self.all.transaction.table.root;
        if rows
            .column_by_name(IS_DELETED)
            .and_then(|flags| flags.as_boolean_opt())
            .is_some_and(|flags| flags.true_count() > 0)
        {
            return Err(Error::unsupported(format!("a row for {root} has {IS_DELETED} set"))
                .hint("delete it with DELETE or MERGE"));
        }
        let (mut sequences, mut text) =
            (StringViewBuilder::with_capacity(count), format!("{time}_{}_", self.number));
        let prefix = text.len();
        for number in numbers {
            text.truncate(prefix);
            let _ = write!(text, "{number}");
            sequences.append_value(&text);
        }
        let sequences = sequences.finish();
        // As in Spark, a table without a primary key takes each row's first sequence number for its key.
        let key = coalesce(
            meta(rows, Meta::Key)?,
            if keys.parts.is_empty() { sequences.clone() } else { keys.spell(rows)? },
        )?;
        if key.null_count() > 0 {
            return Err(Error::invalid(format!(
                "a row for {root} has a record key ({}) that is NULL or empty",
                keys.names()
            ))
            .hint("give every row a key, or leave those rows out"));
        }
        if !keys.are_stored {
            return Ok(vec![new_null_array(&DataType::Utf8View, count); Meta::ALL.len()]);
        }
        Ok(vec![
            repeated(time, count)?,
            Arc::new(sequences),
            key,
            repeated(&self.job.partition, count)?,
            repeated(file, count)?,
        ])
    }

    /// The stored columns of the arrivals with these numbers, each row stamped with one of `numbers`.
    /// They are read a few at a time if the rows are many.
    pub async fn replacements(
        &self,
        arrivals: Vec<u64>,
        numbers: impl Iterator<Item = u64>,
        file: &str,
    ) -> Result<BoxStream<'_, Result<ArrayRef>>> {
        if arrivals.is_empty() {
            return Ok(stream::empty().boxed());
        }
        let (files, width) = (&self.job.arrivals.files, VALUES_AT_ONCE.div_ceil(arrivals.len()));
        let stamps =
            self.stamp(&rows::take(files, &self.stamp_columns(), &arrivals).await?, numbers, file)?;
        let rest = stream::try_unfold((arrivals, Meta::ALL.len()), move |(arrivals, first)| async move {
            let Some(columns) = self.columns()[first..].chunks(width).next() else {
                return Result::<_>::Ok(None);
            };
            let (_, values, _) = rows::take(files, columns, &arrivals).await?.into_parts();
            Ok(Some((stream::iter(values).map(Ok), (arrivals, first + columns.len()))))
        });
        Ok(stream::iter(stamps).map(Ok).chain(rest.try_flatten()).boxed())
    }
}
