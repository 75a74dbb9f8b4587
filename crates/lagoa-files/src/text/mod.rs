//! CSV and JSON files as typed rows.
//!
//! A survey looks at the values and chooses types that keep them all. Then the files are cut into chunks of
//! whole records, which every core splits into cells and converts column by column.
//!
//! The survey may stop after a sample, for a caller that can start again. Each later value is then checked
//! against it, and one that would have changed a type fails the read.

mod cells;
mod chunks;
mod convert;
mod csv;
mod encoding;
mod find;
mod guess;
mod json;
mod moment;
pub(crate) mod number;
mod pattern;
mod plan;
mod rows;
mod shape;

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field, Fields};
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use lagoa_table::{Entry, Error, Result, Storage};
use serde::{Deserialize, Serialize};
use tokio::task::spawn_blocking;

pub use convert::plain_column;
pub use json::{JsonMessages, JsonSurvey};
pub use rows::Notes;

use self::chunks::{Chunk, Chunker};
use self::guess::Rules;
use self::plan::Plan;
use self::shape::Shape;
use crate::Options;
use crate::source::{Source, pulled};

const SAMPLE_BYTES: usize = 4 << 20;
const FILES_AT_ONCE: usize = 8;

/// What reading needs of SQL.
pub trait Casts: Send + Sync {
    /// When the clock shows `local` in the `zone` of this name, or in the session's if the name is empty.
    fn instant(&self, local: i64, zone: &str) -> Option<i64>;

    /// For the types that are not read here. A value that does not fit is NULL. A variant is given as JSON.
    fn cast(&self, text: StringArray, to: &DataType) -> Result<ArrayRef>;
}

/// What the caller knows of the columns.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Expected {
    /// A column of one of these names is read as that type.
    pub known: Fields,
    /// Whether the `known` columns are the result, whatever the files have.
    pub is_exact: bool,
    /// Whether a file without a header has the `known` columns, in order.
    pub is_ordered: bool,
    /// Columns that earlier files had. They are NULL where these files lack them.
    pub seen: Fields,
    /// Whether a bad record is a row with a [`Notes::fault`], rather than an error.
    pub keeps_bad: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Syntax {
    Csv,
    Json,
}

/// All that says how files are read.
pub struct Settings {
    pub storage: Arc<dyn Storage>,
    pub syntax: Syntax,
    pub options: Options,
    pub expected: Expected,
    pub casts: Arc<dyn Casts>,
    pub threads: usize,
    /// The size in bytes of the longest record that may be held.
    pub longest_record: usize,
    pub may_sample: bool,
}

/// The rows of a part of a file.
pub struct Part {
    /// The file's place among those that were given to [`TextFiles::read`].
    pub file: usize,
    pub rows: RecordBatch,
    pub notes: Notes,
}

#[derive(Clone)]
pub struct TextFiles {
    settings: Arc<Settings>,
    shape: Arc<Shape>,
    plan: Arc<Plan>,
}

/// What a survey was told and what it found, for another process to read the files by.
#[derive(Serialize, Deserialize)]
pub struct Surveyed {
    syntax: Syntax,
    options: Options,
    expected: Expected,
    longest_record: usize,
    shape: Arc<Shape>,
    is_sample: bool,
}

impl Settings {
    fn tolerates_bad(&self) -> bool {
        self.expected.keeps_bad || self.options.drops_bad || self.options.rescue.is_some()
    }

    /// Does `work` on each chunk of `files`, on every core, and gives the results in order.
    fn each_chunk<T: Send + 'static>(
        self: &Arc<Self>,
        files: Vec<Entry>,
        work: impl Fn(Chunk) -> Result<T> + Send + Sync + 'static,
    ) -> BoxStream<'static, Result<T>> {
        let (settings, work) = (self.clone(), Arc::new(work));
        let open = move |(place, file): (usize, Entry)| {
            let (source, settings) =
                (Source::new(&settings.storage, file.location, file.size), settings.clone());
            async move {
                let (first, rest) = spawn_blocking(move || Chunker::open(source, place, &settings)).await??;
                let rest = rest.map(|mut chunker| pulled(move || chunker.next()));
                Ok::<_, Error>(stream::iter([Ok(first)]).chain(stream::iter(rest).flatten()))
            }
        };
        let chunks =
            stream::iter(files.into_iter().enumerate()).map(open).buffered(FILES_AT_ONCE).try_flatten();
        // An error waits its turn, so that the first one in the files is the one that is told.
        let start = move |chunk: Result<Chunk>| {
            let work = work.clone();
            async move { spawn_blocking(move || work(chunk?)).await? }
        };
        chunks.map(start).buffered(self.threads + 1).boxed()
    }
}

impl TextFiles {
    pub async fn survey(settings: Settings, files: Vec<Entry>) -> Result<Self> {
        let rules = Arc::new(Rules::new(&settings.options, settings.casts.clone())?);
        let (settings, mut shape) = (Arc::new(settings), Shape::default());
        let plan = |shape: &Shape, is_sample| {
            Plan::new(shape, settings.syntax, &settings.expected, rules.clone(), is_sample).map(Arc::new)
        };
        // JSON has no spellings to settle, so there is nothing to learn.
        if settings.expected.is_exact && settings.syntax == Syntax::Json {
            return Ok(Self { plan: plan(&shape, false)?, shape: shape.into(), settings });
        }
        let (shared, seen_by) = (settings.clone(), rules.clone());
        let mut shapes = settings.each_chunk(files, move |chunk| {
            Ok((rows::survey(&chunk, &shared, &seen_by)?, chunk.text.len(), chunk.location))
        });
        let (mut bytes, mut may_sample) = (0, settings.may_sample);
        while let Some((more, length, file)) = shapes.try_next().await? {
            shape.merge(more);
            shape.check_width(&file)?;
            if may_sample && bytes >= SAMPLE_BYTES {
                let plan = plan(&shape, true)?;
                if plan.is_firm() {
                    return Ok(Self { plan, shape: shape.into(), settings });
                }
                may_sample = false;
            }
            bytes += length;
        }
        Ok(Self { plan: plan(&shape, false)?, shape: shape.into(), settings })
    }

    pub fn surveyed(&self) -> Surveyed {
        let Settings { syntax, options, expected, longest_record, .. } = self.settings.as_ref();
        let (syntax, options, expected, longest_record) =
            (*syntax, options.clone(), expected.clone(), *longest_record);
        Surveyed {
            syntax,
            options,
            expected,
            longest_record,
            shape: self.shape.clone(),
            is_sample: self.is_sampled(),
        }
    }

    pub fn of(
        surveyed: Surveyed,
        storage: Arc<dyn Storage>,
        casts: Arc<dyn Casts>,
        threads: usize,
    ) -> Result<Self> {
        let Surveyed { syntax, options, expected, longest_record, shape, is_sample } = surveyed;
        let rules = Arc::new(Rules::new(&options, casts.clone())?);
        let plan = Arc::new(Plan::new(&shape, syntax, &expected, rules, is_sample)?);
        let settings = Settings {
            storage,
            syntax,
            options,
            expected,
            casts,
            threads,
            longest_record,
            may_sample: is_sample,
        };
        Ok(Self { settings: Arc::new(settings), shape, plan })
    }

    /// Whether the types come from a sample. A read that then fails may succeed after a whole survey.
    pub fn is_sampled(&self) -> bool {
        self.plan.is_sample
    }

    /// The columns, and last the one for rescued data if it was asked for.
    pub fn fields(&self) -> Fields {
        let rescued =
            self.settings.options.rescue.iter().map(|name| Field::new(name, DataType::Utf8View, true));
        self.plan.columns.iter().map(plan::Node::field).chain(rescued).collect()
    }

    /// The rows of `files` in order, with the `columns` at these ascending positions.
    pub fn read(
        &self,
        files: Vec<Entry>,
        columns: Vec<usize>,
        wants_notes: bool,
    ) -> BoxStream<'static, Result<Part>> {
        let reader = rows::Reader::new(self, columns, wants_notes);
        match reader {
            Ok(reader) => self.settings.each_chunk(files, move |chunk| reader.read(&chunk)),
            Err(error) => stream::iter([Err(error)]).boxed(),
        }
    }
}
