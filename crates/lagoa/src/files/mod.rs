//! Plain files as a table, by file, folder or glob, and a query's rows as plain files.
//!
//! A file is read as it was meant, or refused with the line and the option that would help.
//! `lagoa-files` knows the formats.

mod binary;
mod casts;
pub(crate) mod export;
mod list;
mod sampling;
mod scan;
mod table;

use std::sync::Arc;

use arrow::array::{ArrayRef, new_null_array};
use arrow::datatypes::{DataType, Field, Fields};
use datafusion::catalog::TableProvider;
use lagoa_files::text::{Expected, Settings, Syntax, TextFiles, plain_column};
use lagoa_spark::Zone;
use lagoa_table::{Entry, Error, Host, Location, Result, find_by_name};

pub(crate) use binary::conform;
pub(crate) use casts::casts;
pub(crate) use lagoa_files::Options;
pub(crate) use list::{data_files, folder_values, list_files};
pub(crate) use sampling::Sampling;
pub(crate) use scan::{FileScan, Layout, PackedFileScan};

use self::binary::BinaryFiles;
use self::scan::Decoder;
use self::table::{Content, FileTable};
use crate::error::from_datafusion;

/// The formats that may come before a path, as in ``csv.`orders.csv` ``, whether they are read or not.
pub(crate) const FORMATS: &[&str] = &["parquet", "csv", "json", "avro", "orc", "text", "xml", "binaryfile"];

/// The hidden columns of a load: a record's line, or its number in a binary file; why it is bad; and its text.
pub(crate) const LINE: &str = "__lagoa_line";
pub(crate) const FAULT: &str = "__lagoa_fault";
pub(crate) const TEXT: &str = "__lagoa_text";

pub(crate) struct Reader<'a> {
    pub host: &'a Host,
    /// For timestamps that name none.
    pub zone: Zone,
    pub threads: usize,
    pub memory: usize,
    pub sampling: &'a Sampling,
}

/// What a load knows of the columns. See [`Expected`].
#[derive(Default)]
pub(crate) struct Load {
    pub known: Fields,
    pub seen: Fields,
    pub keeps_bad: bool,
}

pub(crate) struct Opened {
    pub provider: Arc<dyn TableProvider>,
    /// The last columns, which `*` leaves out.
    pub hidden: Vec<String>,
}

/// The format that a file's name tells.
fn format_of(name: &str) -> Option<&'static str> {
    let name = name.to_lowercase();
    let is_packing = |ending: &&str| ["gz", "gzip", "zst", "zstd"].contains(ending);
    Some(match name.split_once('.')?.1.rsplit('.').find(|ending| !is_packing(ending))? {
        "csv" | "tsv" | "psv" => "csv",
        "json" | "jsonl" | "ndjson" => "json",
        "parquet" | "parq" => "parquet",
        "avro" => "avro",
        "orc" => "orc",
        _ => return None,
    })
}

fn unknown_format(format: &str) -> Error {
    Error::unsupported(format!("the file format {format} is not supported"))
        .hint("the formats are csv, json, parquet, avro and orc")
}

fn parse_columns(text: &str) -> Result<Fields> {
    match lagoa_spark::ddl::parse(text).map_err(from_datafusion)? {
        DataType::Struct(fields) => Ok(fields),
        _ => Err(Error::invalid(format!("'{text}' names no columns"))
            .hint("write a schema as 'id INT, name STRING'")),
    }
}

/// The user's schema or hints outrank what a load knows.
fn expected(options: &Options, load: Load) -> Result<Expected> {
    let Load { known, seen, keeps_bad } = load;
    if let Some(schema) = &options.schema {
        return Ok(Expected {
            known: parse_columns(schema)?,
            is_exact: true,
            keeps_bad,
            ..Expected::default()
        });
    }
    let hints = options.schema_hints.as_deref().map(parse_columns).transpose()?.unwrap_or_default();
    let is_ordered = !known.is_empty() && hints.is_empty();
    let known = known.iter().filter(|field| !has_column(&hints, field.name()));
    Ok(Expected {
        known: hints.iter().chain(known).cloned().collect(),
        is_exact: false,
        is_ordered,
        seen,
        keeps_bad,
    })
}

fn has_column(fields: &Fields, name: &str) -> bool {
    find_by_name(fields, name, |field| field.name()).is_some()
}

impl Reader<'_> {
    pub(crate) async fn open(&self, path: &Location, options: &Options) -> Result<Opened> {
        let (base, files) = list::find(self.host, path, options).await?;
        let opened = self.table(&base, files, options, None).await?;
        if opened.provider.schema().fields().len() == opened.hidden.len() {
            return Err(
                Error::invalid(format!("{path} is empty, so it has no columns")).hint("check the path")
            );
        }
        Ok(opened)
    }

    /// Some of the files that `path` names, with [`LINE`], [`FAULT`] and [`TEXT`].
    pub(crate) async fn open_files(
        &self,
        path: &Location,
        files: Vec<Entry>,
        options: &Options,
        load: Load,
    ) -> Result<Opened> {
        self.table(&list::base(self.host, path).await?, files, options, Some(load)).await
    }

    /// The `key=value` folders below `base` give columns.
    async fn table(
        &self,
        base: &Location,
        files: Vec<Entry>,
        options: &Options,
        load: Option<Load>,
    ) -> Result<Opened> {
        let format = match &options.format {
            Some(format) => format,
            None => self.detect(base, &files).await?,
        };
        options.check(format)?;
        let zone =
            options.time_zone.as_deref().map_or(Ok(self.zone), Zone::parse).map_err(from_datafusion)?;
        let has_notes = load.is_some();
        let mut expected = expected(options, load.unwrap_or_default())?;
        let mut of_files = partitions(base, &files, &expected.known, zone)?;
        if expected.is_exact {
            let is_own =
                |name: &String| !of_files.iter().any(|(column, _)| column.eq_ignore_ascii_case(name));
            expected.known = expected.known.iter().filter(|field| is_own(field.name())).cloned().collect();
        }
        let is_made_here = |name: &String| {
            of_files
                .iter()
                .map(|(column, _)| column)
                .chain(&options.rescue)
                .any(|own| own.eq_ignore_ascii_case(name))
        };
        expected.seen = expected.seen.iter().filter(|field| !is_made_here(field.name())).cloned().collect();
        let content = match format {
            "csv" | "json" => {
                Content::Whole(Decoder::Text(self.text(format, &files, options, expected, zone).await?, zone))
            }
            "parquet" => {
                let columns = |own| binary::columns(own, &expected);
                Content::Parquet(
                    crate::scan::parquet_files(self.host, base.to_string(), &files, &of_files, columns)
                        .await?,
                )
            }
            "avro" | "orc" => {
                let binary = BinaryFiles::open(self.host, format, &files, options, &expected).await?;
                Content::Whole(Decoder::Binary(binary))
            }
            _ => return Err(unknown_format(format)),
        };
        // Every value of a binary file fits its column.
        of_files.extend(
            options
                .rescue
                .iter()
                .map(|name| (name.clone(), new_null_array(&DataType::Utf8View, files.len()))),
        );
        FileTable::open(content, files, of_files, has_notes)
    }

    async fn text(
        &self,
        format: &str,
        files: &[Entry],
        options: &Options,
        expected: Expected,
        zone: Zone,
    ) -> Result<TextFiles> {
        let settings = Settings {
            storage: self.host.storage.clone(),
            syntax: if format == "csv" { Syntax::Csv } else { Syntax::Json },
            options: options.clone(),
            expected,
            casts: casts(zone),
            threads: self.threads,
            longest_record: self.memory / 4,
            may_sample: self.sampling.is_allowed(),
        };
        let text = TextFiles::survey(settings, files.to_vec()).await?;
        self.sampling.note(text.is_sampled());
        Ok(text)
    }

    /// The one format of `files`, by their names or else their first bytes.
    async fn detect(&self, path: &Location, files: &[Entry]) -> Result<&'static str> {
        let hint =
            format!("name the format, as in csv.`{path}`, or choose the files with a pattern such as *.csv");
        let mut found = None;
        for file in files {
            let format = match format_of(file.location.name()) {
                Some(format) => Some(format),
                None => self.format_by_content(file).await?,
            };
            let unknown =
                || Error::invalid(format!("the format of {} is not known", file.location)).hint(&hint);
            let format = format.ok_or_else(unknown)?;
            if let Some(other) = found.replace(format).filter(|other| *other != format) {
                return Err(
                    Error::invalid(format!("{path} holds both {other} and {format} files")).hint(hint)
                );
            }
        }
        found.ok_or_else(|| Error::internal("a listing has no file"))
    }

    async fn format_by_content(&self, file: &Entry) -> Result<Option<&'static str>> {
        let start = std::iter::once(0..file.size.min(4)).collect();
        Ok(match &self.host.storage.read_ranges(&file.location, start).await?.concat()[..] {
            b"PAR1" => Some("parquet"),
            b"Obj\x01" => Some("avro"),
            [b'O', b'R', b'C', next] if !next.is_ascii_alphabetic() => Some("orc"),
            _ => None,
        })
    }
}

/// A column with one value for each file.
pub(crate) type OfFiles = (String, ArrayRef);

fn partitions(base: &Location, files: &[Entry], known: &Fields, zone: Zone) -> Result<Vec<OfFiles>> {
    let (names, rows) = folder_values(base, files)?;
    let column = |(at, name): (usize, String)| {
        let values: Vec<_> = rows.iter().map(|values| values[at].as_deref()).collect();
        let known = find_by_name(known, &name, |field| field.name()).map(|(_, field)| field.as_ref());
        let column = plain_column(&values, known.map(Field::data_type), casts(zone))?;
        match (0..files.len()).find(|file| values[*file].is_some() && column.is_null(*file)) {
            Some(file) => Err(Error::invalid(format!(
                "the folder of {} has a value that does not fit the column `{name}`",
                files[file].location
            ))
            .hint("rename the folder, or give the column another type")),
            None => Ok((name, column)),
        }
    };
    names.into_iter().enumerate().map(column).collect()
}
