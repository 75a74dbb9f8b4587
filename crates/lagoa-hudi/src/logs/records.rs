//! The committed blocks of a file slice, and their data records as the rows of one Parquet file.
//!
//! Large Parquet blocks are read where they lie, under a common footer. Others are encoded again.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::SchemaRef;
use futures::{StreamExt, TryStreamExt, stream};
use lagoa_parquet::{ParquetFile, common_footer};
use lagoa_table::{Contents, Error, Field, Location, Result, Type, find_by_name};
use roaring::RoaringTreemap;

use super::LogReader;
use super::block::{self, Block, Header, Kind};
use super::deletes;
use super::extent::{Chain, Extent};
use super::transcode::Transcoder;
use crate::definition::Definition;
use crate::keys::{Keys, Rank};
use crate::schema::{IS_DELETED, Meta, OPERATION};
use crate::slices::{File, Slice};
use crate::table::unless_missing;
use crate::{READS_AT_ONCE, rows};

/// A log file up to this size is read at once, as long as the slice's small files come to no more than the next.
const SMALL_FILE: u64 = 1 << 20;
const MOST_HELD: u64 = 16 << 20;

/// One block.
struct Run {
    /// Its rows of the file. A delete block has none.
    rows: Range<u64>,
    count: u64,
    deletes: Option<Block>,
    /// The position of each record in the base file, if the block says.
    positions: Option<RoaringTreemap>,
    keys: Keys,
    /// For a partial update, whether it sets each of the table's columns.
    sets: Option<Vec<bool>>,
}

/// One version of a record.
pub(super) struct Version {
    /// Its row of the file. `None` deletes the record.
    pub row: Option<u64>,
    /// `None` for a delete that holds whatever the ordering values are.
    pub rank: Option<Rank>,
}

/// What tells which record a version is of.
#[derive(Clone, Copy)]
pub(super) enum Identity<'a> {
    Key(&'a str),
    /// In the base file.
    Position(u64),
}

pub(super) struct Records {
    pub contents: Arc<Chain>,
    pub file: Arc<ParquetFile>,
    /// The file's: the table's stored columns, and the operation.
    pub columns: Vec<Field>,
    /// Oldest first.
    runs: Vec<Run>,
}

async fn open_log(reader: &LogReader, log: File, is_small: bool) -> Result<Vec<Block>> {
    let (storage, file) = (&reader.table.host.storage, log.location);
    let content = match is_small {
        true => unless_missing(storage.read(&file).await)?.map(|bytes| Extent::held(file.clone(), bytes)),
        false => {
            storage.stat(&file).await?.map(|entry| Extent::stored(file.clone(), storage.clone(), entry.size))
        }
    };
    let missing = || {
        Error::not_found(format!("the log file {file} is missing"))
            .hint("VACUUM or another program has deleted it; read a later version, or restore the file")
    };
    block::read(&content.ok_or_else(missing)?).await
}

/// Oldest first.
async fn committed_blocks(reader: &LogReader, slice: &Slice) -> Result<Vec<Block>> {
    let mut held = 0;
    let open = move |log: File| {
        let is_small = log.size <= SMALL_FILE.min(MOST_HELD - held);
        held += if is_small { log.size } else { 0 };
        open_log(reader, log, is_small)
    };
    let mut files = stream::iter(slice.logs.clone()).map(open).buffered(READS_AT_ONCE).boxed();
    let (mut blocks, committed) = (Vec::<Block>::new(), &reader.committed);
    while let Some(file) = files.try_next().await? {
        for block in file {
            match block.kind {
                Kind::Command => {
                    blocks.retain(|old| old.header(Header::Instant) != block.header(Header::TargetInstant))
                }
                Kind::Corrupt | Kind::Changes => {}
                // It repeats blocks that are still there.
                _ if block.header(Header::CompactedInstants).is_some() => {}
                _ if block.header(Header::Instant).is_some_and(|time| committed.has(time)) => {
                    blocks.push(block)
                }
                _ => {}
            }
        }
    }
    Ok(blocks)
}

/// With its footer, if it is a Parquet block.
async fn open_block(block: Block) -> Result<(Block, Option<Arc<ParquetFile>>)> {
    let file = match block.kind {
        Kind::Parquet => Some(Arc::new(ParquetFile::of_contents(Arc::new(block.content.clone())).await?)),
        Kind::Avro | Kind::Delete => None,
        _ => {
            return Err(Error::unsupported(format!("{} has an HFile log block", block.content.file))
                .hint("compact the table with the engine that wrote it"));
        }
    };
    Ok((block, file))
}

/// The data blocks and their footer, if they can be read where they lie.
fn in_place(blocks: &[(Block, Option<Arc<ParquetFile>>)], name: &Location) -> Option<Vec<Extent>> {
    let (mut files, mut extents) = (Vec::new(), Vec::new());
    for (block, file) in blocks.iter().filter(|(block, _)| block.kind != Kind::Delete) {
        files.push((file.as_deref().filter(|_| !block.is_partial())?, block.content.size()));
        extents.push(block.content.clone());
    }
    let footer = extents.iter().any(Extent::is_stored).then(|| common_footer(&files))??;
    extents.push(Extent::held(name.clone(), footer));
    Some(extents)
}

impl Records {
    pub async fn read(reader: &LogReader, slice: &Slice) -> Result<Self> {
        let (definition, blocks) = (&reader.definition, committed_blocks(reader, slice).await?);
        let blocks: Vec<_> =
            stream::iter(blocks).map(open_block).buffered(READS_AT_ONCE).boxed().try_collect().await?;
        let name = match &slice.logs[..] {
            [only] => only.location.clone(),
            _ => slice.any().location.parent().join(&format!(".{}_*.log.*", slice.any().group)),
        };
        let mut columns = definition.stored.schema.fields.clone();
        columns.push(Field::new(-1, OPERATION, Type::String));

        let (extents, mut transcoder) = (in_place(&blocks, &name), Transcoder::new(&columns)?);
        let (mut runs, mut first) = (Vec::new(), 0);
        for (block, file) in blocks {
            let (stored, count) = match file {
                Some(file) => {
                    if extents.is_none() {
                        transcoder.push_parquet(&file).await?;
                    }
                    (Arc::new(file.stored_schema().clone()), file.rows())
                }
                None if block.kind == Kind::Avro => {
                    (transcoder.push_avro(&block).await?, transcoder.rows - first)
                }
                None => {
                    (rows::schema(&[]), deletes::each(&block, &definition.ordering.fields, |_, _| ()).await?)
                }
            };
            let positions = slice.base.as_ref().and_then(|base| block.positions(&base.instant));
            let run = Run::new(block, definition, &stored, first..first + count);
            first = run.rows.end;
            runs.push(Run { positions: positions.filter(|positions| positions.len() == count), ..run });
        }
        let extents = extents.map_or_else(|| transcoder.finish(name.clone()).map(|all| vec![all]), Ok)?;
        let contents = Arc::new(Chain::new(name, extents));
        Ok(Self {
            file: Arc::new(ParquetFile::of_contents(contents.clone()).await?),
            contents,
            columns,
            runs,
        })
    }

    /// How many versions there are, deletes included.
    pub fn count(&self) -> u64 {
        self.runs.iter().map(|run| run.count).sum()
    }

    /// Whether every block says where its records lie among the `base_rows` of the base file.
    pub fn have_positions(&self, base_rows: u64) -> bool {
        self.runs.iter().all(|run| run.positions.as_ref().is_some_and(|all| all.max() < Some(base_rows)))
    }

    /// Whether a row sets each of the table's columns. `None` unless it is a partial update.
    pub fn sets(&self, row: u64) -> Option<&[bool]> {
        self.runs[self.runs.partition_point(|run| run.rows.end <= row)].sets.as_deref()
    }

    /// Shows the versions whose identities are `wanted`, oldest first. `by_position` needs [`Records::have_positions`].
    pub async fn visit(
        &self,
        definition: &Definition,
        by_position: bool,
        wanted: impl Fn(Identity) -> bool,
        mut visit: impl FnMut(Identity, Version),
    ) -> Result<()> {
        let mut offer = |key: Option<&str>, position: Option<u64>, version: &mut dyn FnMut() -> Version| {
            let identity = position.map(Identity::Position).or(key.map(Identity::Key))?;
            if wanted(identity) {
                visit(identity, version());
            }
            Some(())
        };
        let keyless = || Error::damaged(self.contents.location(), "one of its records has no key");
        // Neighbouring blocks of rows are read together, since they may share a row group.
        for runs in self.runs.chunk_by(|a, b| {
            a.deletes.is_none() && b.deletes.is_none() && a.keys.are_stored == b.keys.are_stored
        }) {
            let (keys, range) = (&runs[0].keys, runs[0].rows.start..runs[runs.len() - 1].rows.end);
            let mut positions = positions_of(if by_position { runs } else { &[] });
            if let Some(block) = &runs[0].deletes {
                // Keys that are not stored are compared with those that we spell.
                let is_named = !definition.keys.are_stored && keys.without_name().is_some();
                let prefix = if is_named { format!("{}:", keys.names()) } else { String::new() };
                let delete = |key: &str, mut rank: Option<Rank>| {
                    let named = (!key.starts_with(&prefix)).then(|| [&prefix, key].concat());
                    offer(named.as_deref().or(Some(key)), positions.next(), &mut || Version {
                        row: None,
                        rank: rank.take(),
                    });
                };
                deletes::each(block, &definition.ordering.fields, delete).await?;
                continue;
            }
            let flags =
                self.columns.iter().filter(|column| [IS_DELETED, OPERATION].contains(&column.name.as_str()));
            let mut columns: Vec<_> = flags.chain(&definition.ordering.columns).cloned().collect();
            columns.extend(keys.columns().into_iter().filter(|_| !by_position));
            let mut numbers = RoaringTreemap::new();
            numbers.insert_range(range);
            rows::visit((0, &self.file), &columns, Some(&numbers), |batch, numbers| {
                let keys = (!by_position).then(|| keys.of(batch)).transpose()?;
                let (ranks, deletes) = (definition.ordering.ranks(batch)?, deletes_of(batch));
                for (at, row) in numbers.iter().enumerate() {
                    let key = keys.as_ref().filter(|keys| keys.is_valid(at)).map(|keys| keys.value(at));
                    let mut version =
                        || Version { row: (!deletes(at)).then_some(*row), rank: Some(ranks.at(at)) };
                    offer(key, positions.next(), &mut version).ok_or_else(keyless)?;
                }
                Ok(())
            })
            .await?;
        }
        Ok(())
    }
}

fn positions_of(runs: &[Run]) -> Box<dyn Iterator<Item = u64> + Send + '_> {
    Box::new(runs.iter().flat_map(|run| &run.positions).flatten())
}

/// Whether each row marks its record as deleted.
fn deletes_of(batch: &RecordBatch) -> impl Fn(usize) -> bool {
    let operations = batch.column_by_name(OPERATION).and_then(|column| column.as_string_view_opt());
    let flags = batch.column_by_name(IS_DELETED).and_then(|column| column.as_boolean_opt());
    move |row| {
        operations.is_some_and(|all| all.is_valid(row) && matches!(all.value(row), "D" | "-U"))
            || flags.is_some_and(|all| all.is_valid(row) && all.value(row))
    }
}

impl Run {
    /// `stored` is the schema of the block, which has as many records as `rows`.
    fn new(block: Block, definition: &Definition, stored: &SchemaRef, rows: Range<u64>) -> Self {
        let has = |name: &str| find_by_name(stored.fields(), name, |field| field.name()).is_some();
        let sets: Vec<_> = definition.stored.schema.fields.iter().map(|column| has(&column.name)).collect();
        let (keys, is_delete) = (definition.keys.clone(), block.kind == Kind::Delete);
        Self {
            count: rows.end - rows.start,
            rows: if is_delete { rows.start..rows.start } else { rows },
            positions: None,
            keys: Keys { are_stored: keys.are_stored && has(Meta::Key.name()), ..keys },
            sets: (block.is_partial() && sets.contains(&false)).then_some(sets),
            deletes: is_delete.then_some(block),
        }
    }
}
