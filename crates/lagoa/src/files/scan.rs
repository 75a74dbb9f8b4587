//! Reads plain files, and gives their rows the columns that tell where they come from.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{AsArray, Int64Array, RecordBatch, UInt64Array, new_null_array};
use arrow::compute::{cast, take};
use arrow::datatypes::{DataType, Field, Int32Type, Int64Type, SchemaRef};
use datafusion::execution::TaskContext;
use futures::stream::{BoxStream, StreamExt, TryStreamExt};
use lagoa_files::batch;
use lagoa_files::text::{Notes, Surveyed, TextFiles};
use lagoa_plan::{Node, Operator, Output, Plan};
use lagoa_spark::Zone;
use lagoa_table::wire::{self, Blob};
use lagoa_table::{Entry, Result};
use serde::{Deserialize, Serialize};

use super::binary::{BinaryFiles, Reading};
use super::casts;
use crate::cluster::{Needs, Site};
use crate::progress::Progress;
use crate::scan::to_datafusion;

/// A second partition pays only for this many bytes of files.
const LEAST_BYTES: u64 = 1 << 20;

/// For a format whose files are read from start to end.
#[derive(Clone)]
pub(super) enum Decoder {
    /// With the zone of the times that name none.
    Text(TextFiles, Zone),
    Binary(BinaryFiles),
}

/// How the columns that a scan gives are put together. As an operator, it does that for a scan of Parquet.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Layout {
    pub(super) schema: SchemaRef,
    pub(super) projection: Vec<usize>,
    /// The positions that are read from the files, ascending.
    pub(super) read: Vec<usize>,
    pub(super) own: usize,
    #[serde(with = "wire::batch")]
    pub(super) of_files: RecordBatch,
}

/// The place of the rows' file, the columns that are read, and the notes.
type Piece = (usize, RecordBatch, Notes);

/// The notes of rows that have no text and are never bad.
fn numbered(numbers: Int64Array) -> Notes {
    let none = new_null_array(&DataType::Utf8View, numbers.len());
    Notes { line: Arc::new(numbers), fault: none.clone(), text: none }
}

impl Layout {
    fn assemble(&self, (file, read, notes): Piece) -> Result<RecordBatch> {
        let rows = read.num_rows();
        let column = |(at, field): (&usize, &Arc<Field>)| match at.checked_sub(self.own) {
            None => Ok(read.column(self.read.partition_point(|read| read < at)).clone()),
            Some(at) => match at.checked_sub(self.of_files.num_columns()) {
                None => take(self.of_files.column(at), &UInt64Array::from_value(file as u64, rows), None),
                Some(note) => cast([&notes.line, &notes.fault, &notes.text][note], field.data_type()),
            },
        };
        let columns = self.projection.iter().zip(self.schema.fields()).map(column);
        batch(self.schema.clone(), columns.collect::<Result<_, _>>()?, rows)
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("AddFileColumns")
    }
}

impl Operator for Layout {
    fn execute(self: Arc<Self>, inputs: &[Plan], partition: usize, context: Arc<TaskContext>) -> Output {
        let piece = |rows: RecordBatch| {
            let [.., file, position] = rows.columns() else { return None };
            let file = *file.as_primitive::<Int32Type>().values().first()? as usize;
            let notes = numbered(position.as_primitive::<Int64Type>().unary(|position| position + 1));
            Some((file, rows, notes))
        };
        let assemble =
            move |rows| piece(rows).map(|piece| self.assemble(piece)).transpose().map_err(to_datafusion);
        Ok(inputs[0]
            .execute(partition, context)?
            .try_filter_map(move |rows| std::future::ready(assemble(rows)))
            .boxed())
    }
}

/// For each partition its files, each with its place in the table.
type Shares = BTreeMap<usize, Vec<(usize, Entry)>>;

pub(crate) struct FileScan {
    decoder: Decoder,
    layout: Layout,
    kept: usize,
    shares: Shares,
}

/// What all partitions of a [`FileScan`] have in common.
#[derive(Serialize, Deserialize)]
pub(crate) struct PackedFileScan {
    decoder: PackedDecoder,
    layout: Layout,
    kept: usize,
}

#[derive(Serialize, Deserialize)]
enum PackedDecoder {
    Text(Box<Surveyed>, Zone),
    Binary(Reading),
}

impl FileScan {
    /// Each of at `most` so many partitions has a run of whole files.
    pub(super) fn plan(decoder: Decoder, layout: Layout, files: Vec<(usize, Entry)>, most: usize) -> Plan {
        let total: u64 = files.iter().map(|(_, file)| file.size).sum();
        let each = total.div_ceil((total / LEAST_BYTES).clamp(1, most as u64)).max(1);
        let (kept, mut laid, mut runs) = (files.len(), 0, Shares::new());
        for (place, file) in files {
            let middle = (laid + file.size / 2).min(total.saturating_sub(1));
            laid += file.size;
            runs.entry((middle / each) as usize).or_default().push((place, file));
        }
        let (schema, partitions) = (layout.schema.clone(), runs.len().max(1));
        Node::leaf(
            Self { decoder, layout, kept, shares: runs.into_values().enumerate().collect() },
            schema,
            partitions,
        )
    }

    pub(crate) fn packed(&self) -> PackedFileScan {
        let decoder = match &self.decoder {
            Decoder::Text(text, zone) => PackedDecoder::Text(text.surveyed().into(), *zone),
            Decoder::Binary(binary) => PackedDecoder::Binary(binary.reading.clone()),
        };
        PackedFileScan { decoder, layout: self.layout.clone(), kept: self.kept }
    }

    pub(crate) fn share(&self, partitions: Range<usize>, needs: &mut Needs) -> Result<Blob> {
        let shares: BTreeMap<_, _> = self.shares.range(partitions).collect();
        let files = || shares.values().copied().flatten().map(|(_, file)| file.location.clone());
        needs.files(files());
        needs.sight_of(files().next());
        wire::encode(&shares)
    }

    fn pieces(&self, files: Vec<Entry>) -> BoxStream<'static, Result<Piece>> {
        let Layout { projection, read, own, of_files, .. } = &self.layout;
        match &self.decoder {
            Decoder::Text(text, _) => {
                let wants_notes = projection.iter().any(|at| *at >= own + of_files.num_columns());
                text.read(files, read.clone(), wants_notes)
                    .map_ok(|part| (part.file, part.rows, part.notes))
                    .boxed()
            }
            Decoder::Binary(binary) => {
                let piece = |(file, before, rows): (_, usize, RecordBatch)| {
                    let notes = numbered((1..=rows.num_rows()).map(|row| (before + row) as i64).collect());
                    (file, rows, notes)
                };
                binary.read(files, read).map_ok(piece).boxed()
            }
        }
    }
}

impl PackedFileScan {
    pub(crate) fn open(self, share: &[u8], site: &Site) -> Result<FileScan> {
        let storage = site.host.storage.clone();
        let decoder = match self.decoder {
            PackedDecoder::Text(surveyed, zone) => {
                Decoder::Text(TextFiles::of(*surveyed, storage, casts(zone), site.threads())?, zone)
            }
            PackedDecoder::Binary(reading) => Decoder::Binary(BinaryFiles::of(storage, reading)?),
        };
        Ok(FileScan { decoder, layout: self.layout, kept: self.kept, shares: wire::decode(share)? })
    }
}

impl fmt::Display for FileScan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let columns: Vec<_> = self.layout.schema.fields().iter().map(|field| field.name().as_str()).collect();
        write!(f, "FileScan: files kept: {}, columns: [{}]", self.kept, columns.join(", "))
    }
}

impl Operator for FileScan {
    fn execute(self: Arc<Self>, _: &[Plan], partition: usize, context: Arc<TaskContext>) -> Output {
        let (places, files): (Vec<_>, Vec<_>) =
            self.shares.get(&partition).into_iter().flatten().cloned().unzip();
        let (progress, sizes) =
            (Progress::of(context.session_config()), Vec::from_iter(files.iter().map(|file| file.size)));
        progress.add_work(sizes.iter().sum());
        let (pieces, mut begun) = (self.pieces(files), 0);
        let assemble = move |piece: Result<Piece>| {
            let (file, rows, notes) = piece?;
            for begins in begun..=file {
                progress.count_files(1, 0);
                progress.advance(begins.checked_sub(1).map_or(0, |done| sizes[done]));
            }
            begun = file + 1;
            self.layout.assemble((places[file], rows, notes))
        };
        Ok(pieces.map(assemble).map_err(to_datafusion).boxed())
    }
}
