//! Avro and ORC files under one schema, merged by name.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, StructArray};
use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef};
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use lagoa_files::avro::{self, AvroFile};
use lagoa_files::orc::OrcFile;
use lagoa_files::text::Expected;
use lagoa_files::{batch, in_file, merge_fields};
use lagoa_table::{Entry, Error, Host, Result, Storage};
use serde::{Deserialize, Serialize};

use super::{Options, has_column};

const FILES_AT_ONCE: usize = 8;

#[derive(Clone)]
pub(super) struct BinaryFiles {
    storage: Arc<dyn Storage>,
    pub reading: Reading,
    /// That of `reading`, parsed.
    avro_schema: Option<avro::Schema>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Reading {
    is_avro: bool,
    avro_schema: Option<String>,
    pub fields: Fields,
}

enum File {
    Avro(AvroFile),
    Orc(OrcFile),
}

impl File {
    fn schema(&self) -> SchemaRef {
        match self {
            Self::Avro(file) => file.schema(),
            Self::Orc(file) => file.schema(),
        }
    }

    fn batches(&self, wanted: &Fields) -> BoxStream<'static, Result<RecordBatch>> {
        let schema = self.schema();
        let columns: Vec<_> =
            (0..schema.fields().len()).filter(|at| has_column(wanted, schema.field(*at).name())).collect();
        match self {
            Self::Avro(file) => file.batches(&columns),
            Self::Orc(file) => file.batches(&columns),
        }
    }
}

/// The columns of files that together have their `own`.
pub(super) fn columns(own: Fields, expected: &Expected) -> Result<Fields> {
    let fields = if expected.is_exact { expected.known.clone() } else { merge_fields(&own, &expected.seen)? };
    let column = |field: &Arc<Field>| {
        Ok(lagoa_table::Field::from_arrow(field.name(), field.data_type(), &mut 0)?.to_arrow_column())
    };
    fields.iter().map(column).collect()
}

/// `rows` with the columns of `schema`, by name. One that they lack is NULL, and a value is only ever widened.
pub(crate) fn conform(rows: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let (stored, layout): (ArrayRef, _) =
        (Arc::new(StructArray::from(rows.clone())), DataType::Struct(schema.fields().clone()));
    let ty = lagoa_table::Field::from_arrow("", &layout, &mut 0)?.ty;
    let columns = lagoa_parquet::conform(&stored, &ty, &layout, false)
        .map_err(|error| Error::invalid(error.to_string()))?;
    batch(schema.clone(), columns.as_struct().columns().to_vec(), rows.num_rows())
}

impl BinaryFiles {
    pub(super) fn of(storage: Arc<dyn Storage>, reading: Reading) -> Result<Self> {
        let avro_schema = reading.avro_schema.as_deref().map(avro::Schema::parse).transpose()?;
        Ok(Self { storage, reading, avro_schema })
    }

    pub(super) async fn open(
        host: &Host,
        format: &str,
        files: &[Entry],
        options: &Options,
        expected: &Expected,
    ) -> Result<Self> {
        let (is_avro, avro_schema) = (format == "avro", options.avro_schema.clone());
        let mut all =
            Self::of(host.storage.clone(), Reading { is_avro, avro_schema, fields: Fields::empty() })?;
        let (mut opened, mut fields) = (all.each(files.to_vec()), Fields::empty());
        while let Some((at, file)) = opened.try_next().await? {
            fields = merge_fields(&fields, file.schema().fields())
                .map_err(|error| in_file(&files[at].location, &error))?;
        }
        all.reading.fields = columns(fields, expected)?;
        Ok(all)
    }

    fn each(&self, files: Vec<Entry>) -> BoxStream<'static, Result<(usize, File)>> {
        let all = self.clone();
        let open = move |(at, Entry { location, size, .. })| {
            let Self { storage, reading: Reading { is_avro, .. }, avro_schema } = all.clone();
            async move {
                Ok(match is_avro {
                    true => (
                        at,
                        File::Avro(AvroFile::open(&storage, location, size, avro_schema.as_ref()).await?),
                    ),
                    false => (at, File::Orc(OrcFile::open(&storage, location, size).await?)),
                })
            }
        };
        stream::iter(files.into_iter().enumerate()).map(open).buffered(FILES_AT_ONCE).boxed()
    }

    /// Each batch with its file's place in `files`, and the number of rows before it there.
    pub(super) fn read(
        &self,
        files: Vec<Entry>,
        columns: &[usize],
    ) -> BoxStream<'static, Result<(usize, usize, RecordBatch)>> {
        let schema = Arc::new(Schema::new(
            columns.iter().map(|at| self.reading.fields[*at].clone()).collect::<Fields>(),
        ));
        let opened = self.each(files.clone());
        let read = move |(at, file): (usize, File)| {
            let (schema, location, mut before) = (schema.clone(), files[at].location.clone(), 0);
            file.batches(schema.fields()).map(move |rows| {
                let rows = conform(&rows?, &schema).map_err(|error| in_file(&location, &error))?;
                before += rows.num_rows();
                Ok((at, before - rows.num_rows(), rows))
            })
        };
        opened.map_ok(read).try_flatten().boxed()
    }
}
