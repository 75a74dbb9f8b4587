//! The rows of one chunk, and what becomes of its bad records.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Int64Array, StringViewArray};
use arrow::compute::filter;
use arrow::datatypes::{Schema, SchemaRef};
use lagoa_table::{Error, Result};
use serde_json::{Map, Value};

use super::cells::{Flaw, Records};
use super::chunks::{Chunk, Context, mended};
use super::guess::Rules;
use super::plan::Plan;
use super::shape::Shape;
use super::{Part, Settings, TextFiles, json};
use crate::layout::batch;

/// Where each row came from. The arrays are empty unless they were asked for.
pub struct Notes {
    /// On which the record starts, from 1.
    pub line: ArrayRef,
    /// Why the record is bad, or NULL. What could not be read of a bad one is NULL.
    pub fault: ArrayRef,
    /// The record as it is in the file.
    pub text: ArrayRef,
}

/// What a reader of one syntax is asked for.
#[derive(Clone, Copy)]
pub(super) struct Request<'a> {
    pub plan: &'a Plan,
    /// Ascending positions in the plan.
    pub columns: &'a [usize],
    /// Whether the plan's columns are all that is wanted, so that any other is no surprise.
    pub is_exact: bool,
    /// Whether the values of such others are kept, as flaws.
    pub rescues: bool,
}

fn first_fault(flaws: &[Flaw]) -> Option<&Flaw> {
    flaws.iter().filter(|flaw| !flaw.cause.is_empty()).min_by_key(|flaw| flaw.at)
}

pub(super) fn survey(chunk: &Chunk, settings: &Settings, rules: &Rules) -> Result<Shape> {
    let (text, flaws) = mended(&chunk.text);
    let mut records = Records { flaws, ..Records::default() };
    let shape = match &chunk.context {
        Context::Csv(csv) => csv.survey(&text, settings, rules, &mut records),
        Context::Json { .. } => json::survey(chunk, &text, settings, rules, &mut records)?,
    };
    match first_fault(&records.flaws).filter(|_| !settings.tolerates_bad()) {
        Some(flaw) => Err(chunk.error(flaw)),
        None => Ok(shape),
    }
}

pub(super) struct Reader {
    files: TextFiles,
    schema: SchemaRef,
    /// The positions that are asked for, and those that are read: a fault in any column makes a record bad.
    columns: Vec<usize>,
    read: Vec<usize>,
    wants_notes: bool,
}

impl Reader {
    pub fn new(files: &TextFiles, columns: Vec<usize>, wants_notes: bool) -> Result<Self> {
        let schema = Arc::new(Schema::new(files.fields()).project(&columns)?);
        let own = files.plan.columns.iter().enumerate();
        let read =
            own.filter(|(at, node)| columns.contains(at) || node.is_known && files.settings.tolerates_bad());
        Ok(Self {
            read: read.map(|(at, _)| at).collect(),
            files: files.clone(),
            schema,
            columns,
            wants_notes,
        })
    }

    pub fn read(&self, chunk: &Chunk) -> Result<Part> {
        let TextFiles { settings, plan, .. } = &self.files;
        let (text, flaws) = mended(&chunk.text);
        let mut records = Records { flaws, ..Records::default() };
        let (is_exact, rescues) = (settings.expected.is_exact, settings.options.rescue.is_some());
        let request = Request { plan, columns: &self.read, is_exact, rescues };
        let read = match &chunk.context {
            Context::Csv(csv) => csv.read(&text, request, &mut records)?,
            Context::Json { .. } => json::read(chunk, &text, request, &mut records)?,
        };
        if let Some(flaw) = first_fault(&records.flaws).filter(|_| !settings.tolerates_bad()) {
            return Err(chunk.error(flaw));
        }
        if records.is_outgrown {
            return Err(Error::invalid(format!(
                "{} has changed since its types were chosen",
                chunk.location
            ))
            .hint("run the statement again when the file is complete"));
        }
        let flaws = records.by_row();
        let column = |at| match self.read.binary_search(at) {
            Ok(at) => read[at].clone(),
            Err(_) => Arc::new(rescued(chunk, &text, &records, &flaws)),
        };
        let mut columns: Vec<_> = self.columns.iter().map(column).collect();
        let mut notes = self.notes(chunk, &text, &records, &flaws);
        let mut rows = records.extents.len();
        if settings.options.drops_bad && !records.flaws.is_empty() {
            let good: BooleanArray = flaws.iter().map(|flaws| Some(first_fault(flaws).is_none())).collect();
            let noted =
                [&mut notes.line, &mut notes.fault, &mut notes.text].into_iter().filter(|_| self.wants_notes);
            for column in columns.iter_mut().chain(noted) {
                *column = filter(column, &good)?;
            }
            rows = good.true_count();
        }
        Ok(Part { file: chunk.file, rows: batch(self.schema.clone(), columns, rows)?, notes })
    }

    fn notes(&self, chunk: &Chunk, text: &str, records: &Records, flaws: &[Vec<Flaw>]) -> Notes {
        let extents = if self.wants_notes { records.extents.as_slice() } else { &[] };
        let lines = extents.iter().scan((0, chunk.first_line), |(at, line), extent| {
            (*line, *at) = (*line + chunk.lines(*at..extent.start), extent.start);
            Some(*line as i64)
        });
        // What has been rescued is no longer a fault.
        let is_rescued = self.files.settings.options.rescue.is_some();
        let fault = |row: usize| Some(first_fault(flaws.get(row).filter(|_| !is_rescued)?)?.cause.as_str());
        Notes {
            line: Arc::new(Int64Array::from_iter_values(lines)),
            fault: Arc::new((0..extents.len()).map(fault).collect::<StringViewArray>()),
            text: Arc::new(
                extents.iter().map(|extent| text.get(extent.clone())).collect::<StringViewArray>(),
            ),
        }
    }
}

impl Records {
    /// The flaws of each row, or nothing if there are none at all.
    pub fn by_row(&self) -> Vec<Vec<Flaw>> {
        let mut rows = vec![Vec::new(); if self.flaws.is_empty() { 0 } else { self.extents.len() }];
        for flaw in &self.flaws {
            let row = self.extents.partition_point(|extent| extent.start <= flaw.at).checked_sub(1);
            // A flaw after a record's end is in a comment.
            if let Some(row) = row.filter(|row| flaw.at <= self.extents[*row].end) {
                rows[row].push(flaw.clone());
            }
        }
        rows
    }
}

/// For each row, what did not fit as a JSON object, as Databricks has it.
fn rescued(chunk: &Chunk, text: &str, records: &Records, flaws: &[Vec<Flaw>]) -> StringViewArray {
    let of_row = |(row, extent): (usize, &std::ops::Range<usize>)| {
        let mut object = Map::new();
        for flaw in flaws.get(row).filter(|flaws| !flaws.is_empty())? {
            let whole =
                || ("_corrupt_record".to_owned(), text.get(extent.clone()).unwrap_or_default().to_owned());
            let (column, value) = flaw.value.clone().unwrap_or_else(whole);
            // Several items of one array have the same name.
            match object.get_mut(&column).filter(|_| flaw.value.is_some()) {
                Some(Value::Array(values)) => values.push(value.into()),
                Some(first) => *first = vec![first.take(), value.into()].into(),
                None => drop(object.insert(column, value.into())),
            }
        }
        object.insert("_file_path".into(), chunk.location.to_uri().into());
        Some(Value::Object(object).to_string())
    };
    records.extents.iter().enumerate().map(of_row).collect()
}
