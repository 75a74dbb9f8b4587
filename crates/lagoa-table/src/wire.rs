//! The encoding of what the processes of a cluster tell each other. They have one version, and store none of it.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::{Schema, SchemaRef};
use arrow::error::ArrowError;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
pub use serde_bytes::ByteBuf as Blob;

use crate::compacted;
use crate::{Bounds, DataFile, Error, FieldId, FileSet, Inherited, PartitionSpec, Result};

pub fn encode(value: &impl Serialize) -> Result<Blob> {
    let encoded = rmp_serde::to_vec_named(value);
    encoded.map(Blob::from).map_err(|why| Error::internal(format!("a message cannot be encoded: {why}")))
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    rmp_serde::from_slice(bytes).map_err(|why| {
        Error::internal(format!("a message within the cluster cannot be read: {why}"))
            .hint("run the same build of Lagoa on the client, the scheduler and the executors")
    })
}

/// Arrow batches of one schema.
pub struct Rows(pub SchemaRef, pub Vec<RecordBatch>);

impl Serialize for Rows {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let write = || {
            let mut writer = StreamWriter::try_new(Vec::new(), &self.0)?;
            self.1.iter().try_for_each(|batch| writer.write(&compacted(batch)?))?;
            writer.into_inner()
        };
        serializer.serialize_bytes(&write().map_err(serde::ser::Error::custom)?)
    }
}

impl<'de> Deserialize<'de> for Rows {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = Blob::deserialize(deserializer)?;
        let read = || {
            let reader = StreamReader::try_new(bytes.as_slice(), None)?;
            Ok::<_, ArrowError>(Self(reader.schema(), reader.collect::<Result<_, _>>()?))
        };
        read().map_err(serde::de::Error::custom)
    }
}

/// For `#[serde(with)]` on a field that is one batch.
pub mod batch {
    use super::*;

    pub fn serialize<S: Serializer>(batch: &RecordBatch, to: S) -> Result<S::Ok, S::Error> {
        Rows(batch.schema(), vec![batch.clone()]).serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<RecordBatch, D::Error> {
        Rows::deserialize(from)?.1.pop().ok_or_else(|| serde::de::Error::custom("a batch is missing"))
    }
}

/// Data files in their order, without what only their codec reads.
#[derive(Serialize, Deserialize)]
pub struct Files(Vec<Run>);

/// Neighbours from one [`FileSet`].
#[derive(Serialize, Deserialize)]
struct Run {
    spec: Arc<PartitionSpec>,
    bounded: Vec<FieldId>,
    has_lineage: bool,
    #[serde(with = "batch")]
    columns: RecordBatch,
}

impl Files {
    pub fn of(files: &[DataFile]) -> Result<Self> {
        files.chunk_by(|a, b| Arc::ptr_eq(&a.set, &b.set)).map(Run::of).collect::<Result<_>>().map(Self)
    }

    pub fn into_files(self) -> Result<Vec<DataFile>> {
        let sets: Option<Vec<_>> = self.0.into_iter().map(Run::into_set).collect();
        let sets = sets.ok_or_else(|| Error::internal("a list of files has lost a column"))?;
        Ok(sets.into_iter().flat_map(|set| Arc::new(set).files()).collect())
    }
}

impl Run {
    fn of(files: &[DataFile]) -> Result<Self> {
        let FileSet { spec, paths, sizes, rows, hidden, partition, bounds, inherited, own: _ } =
            &*files[0].set;
        let mut columns: Vec<&dyn arrow::array::Array> = vec![paths, sizes, rows, hidden];
        columns.extend(partition.iter().map(AsRef::as_ref));
        for Bounds { lower, upper, nulls, nans } in bounds.values() {
            columns.extend([lower.as_ref(), upper.as_ref(), nulls, nans]);
        }
        if let Some(Inherited { first_row_id, version }) = inherited {
            columns.push(first_row_id);
            columns.push(version);
        }
        let wanted = UInt32Array::from_iter_values(files.iter().map(|file| file.row as u32));
        let taken = columns.into_iter().map(|column| Ok(("", take(column, &wanted, None)?, true)));
        let batch = RecordBatch::try_from_iter_with_nullable(taken.collect::<Result<Vec<_>>>()?)?;
        Ok(Self {
            spec: spec.clone(),
            bounded: bounds.keys().copied().collect(),
            has_lineage: inherited.is_some(),
            columns: batch,
        })
    }

    fn into_set(self) -> Option<FileSet> {
        let mut columns = self.columns.columns().iter();
        let longs = |column: Option<&ArrayRef>| -> Option<Int64Array> { column?.as_primitive_opt().cloned() };
        let paths = columns.next()?.as_string_opt()?.clone();
        let (sizes, rows, hidden) = (longs(columns.next())?, longs(columns.next())?, longs(columns.next())?);
        let partition = columns.by_ref().take(self.spec.fields.len()).cloned().collect();
        let bounds = self.bounded.into_iter().map(|field| {
            let (lower, upper) = (columns.next()?.clone(), columns.next()?.clone());
            Some((
                field,
                Bounds { lower, upper, nulls: longs(columns.next())?, nans: longs(columns.next())? },
            ))
        });
        let bounds = bounds.collect::<Option<_>>()?;
        let inherited = match self.has_lineage {
            true => Some(Inherited { first_row_id: longs(columns.next())?, version: longs(columns.next())? }),
            false => None,
        };
        let own = RecordBatch::new_empty(Arc::new(Schema::empty()));
        Some(FileSet { spec: self.spec, paths, sizes, rows, hidden, partition, bounds, inherited, own })
    }
}
