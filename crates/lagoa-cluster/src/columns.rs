//! Reads some columns of a job's result. Ballista sends a file whole, and a join's keys are a small part of it.

use std::fs::File;
use std::io::BufReader;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use arrow::ipc::CompressionType;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::{IpcWriteOptions, StreamWriter};
use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::Request;
use axum::response::{IntoResponse, Response};
use ballista_core::client::BlockDataStream;
use ballista_core::execution_plans::create_shuffle_path;
use datafusion::error::DataFusionError;
use futures::stream::{self, StreamExt, TryStreamExt};
use lagoa_table::{Error, Result, wire};
use serde::{Deserialize, Serialize};
use tokio::task::spawn_blocking;
use tonic::Status;
use tonic::transport::Channel;
use tower::ServiceExt;

use crate::Batches;
use crate::job::route;
use crate::link::{cause, message};

/// One partition of a job's last stage, by Ballista's numbers, and what is wanted of it.
#[derive(Serialize, Deserialize)]
pub(crate) struct Wanted {
    pub job: String,
    pub stage: u32,
    pub partition: u32,
    pub file: Option<u64>,
    /// In rising order. `None` for all.
    pub columns: Option<Vec<usize>>,
}

/// Where an executor keeps its rows.
pub(crate) struct Shelf {
    pub executor: String,
    pub folder: String,
    pub is_compressed: bool,
}

/// Whether `name` can be a job's, and so names a folder in the executor's own.
pub(crate) fn is_job(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric())
}

pub(crate) fn failed(why: impl ToString) -> Error {
    Error::invalid(why.to_string())
}

impl Shelf {
    pub async fn read(&self, wanted: Wanted) -> Result<(SchemaRef, Batches)> {
        let Wanted { job, stage, partition, file, columns } = wanted;
        if !is_job(&job) {
            return Err(failed("no job has that name"));
        }
        let path = create_shuffle_path(&self.folder, &job.into(), stage as _, partition as _, file, false);
        let path = path.map_err(failed)?;
        let projection = columns.clone();
        let open = move || StreamReader::try_new(BufReader::new(File::open(path)?), projection);
        let reader = spawn_blocking(open).await??;
        let all = reader.schema();
        let schema = columns.map_or(Ok(all.clone()), |columns| all.project(&columns).map(Arc::new))?;
        let next = |mut reader: StreamReader<_>| async move {
            spawn_blocking(move || reader.next().map(|batch| Ok((batch?, reader))).transpose()).await?
        };
        Ok((schema, stream::try_unfold(reader, next).boxed()))
    }

    /// As one stream of Arrow's format.
    async fn encoded(&self, request: Body) -> Result<Body> {
        let (schema, batches) = self.read(message(request).await?).await?;
        let codec = self.is_compressed.then_some(CompressionType::LZ4_FRAME);
        let options = IpcWriteOptions::default().try_with_compression(codec)?;
        let mut writer = StreamWriter::try_new_with_options(Vec::new(), &schema, options)?;
        let encode = move |batch: Option<Result<RecordBatch>>| {
            match batch {
                Some(batch) => writer.write(&batch?)?,
                None => writer.finish()?,
            }
            Ok::<_, Error>(Bytes::from(std::mem::take(writer.get_mut())))
        };
        Ok(Body::from_stream(batches.map(Some).chain(stream::iter([None])).map(encode)))
    }
}

pub(crate) async fn serve(State(shelf): State<Arc<Shelf>>, request: Body) -> Response {
    match shelf.encoded(request).await {
        Ok(rows) => rows.into_response(),
        Err(error) => Status::not_found(error.to_string()).into_http(),
    }
}

/// From the executor at the other end of `channel`.
pub(crate) async fn ask(channel: Channel, wanted: &Wanted) -> Result<Batches> {
    let request = tonic::body::Body::new(Body::from(wire::encode(wanted)?.into_vec()));
    let request = Request::post(route::COLUMNS).body(request).map_err(failed)?;
    let response = channel.oneshot(request).await.map_err(|why| failed(cause(&why)))?;
    if let Some(refusal) = Status::from_header_map(response.headers()) {
        return Err(failed(refusal.message()));
    }
    let blocks = Body::new(response.into_body()).into_data_stream();
    let batches = BlockDataStream::try_new(blocks.map_err(|why| DataFusionError::External(why.into()))).await;
    Ok(batches.map_err(failed)?.map_err(failed).boxed())
}

#[cfg(test)]
mod tests {
    use arrow::array::{ArrayRef, Int64Array, StringViewArray};
    use tempfile::TempDir;

    use super::*;
    use crate::Link;

    fn rows() -> RecordBatch {
        let notes =
            StringViewArray::from_iter_values((0..5000).map(|n| format!("a note of some length: {n}")));
        let ids = Int64Array::from_iter_values(0..5000);
        RecordBatch::try_from_iter([("note", Arc::new(notes) as ArrayRef), ("id", Arc::new(ids))]).unwrap()
    }

    /// An executor's port. The job `whole` has left two batches there, and the job `cut` most of them.
    async fn executor(folder: &TempDir) -> Channel {
        let mut writer = StreamWriter::try_new(Vec::new(), &rows().schema()).unwrap();
        (0..2).for_each(|_| writer.write(&rows()).unwrap());
        let content = writer.into_inner().unwrap();
        for (job, lost) in [("whole", 0), ("cut", 100)] {
            let path = create_shuffle_path(folder, &job.to_owned().into(), 1, 0, Some(7), false).unwrap();
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, &content[..content.len() - lost]).unwrap();
        }
        let folder = folder.path().to_str().unwrap().into();
        let shelf = Arc::new(Shelf { executor: String::new(), folder, is_compressed: true });
        let routes = axum::Router::new().route(route::COLUMNS, axum::routing::post(serve)).with_state(shelf);
        let link = Link::new("1", None);
        let (listener, address) = link.listen("127.0.0.1:0", false).await.unwrap();
        let channel = link.channel(&address.to_string()).unwrap();
        tokio::spawn(async move { link.serve(listener, routes).await });
        channel
    }

    async fn fetch(from: &Channel, job: &str, columns: &[usize]) -> Result<Vec<RecordBatch>> {
        let wanted =
            Wanted { job: job.into(), stage: 1, partition: 0, file: Some(7), columns: Some(columns.into()) };
        ask(from.clone(), &wanted).await?.try_collect().await
    }

    #[tokio::test]
    async fn only_the_wanted_columns_come() {
        let folder = TempDir::new().unwrap();
        let executor = executor(&folder).await;
        for columns in [&[0][..], &[1], &[]] {
            let expected = rows().project(columns).unwrap();
            assert_eq!(fetch(&executor, "whole", columns).await.unwrap(), [expected.clone(), expected]);
        }
    }

    #[tokio::test]
    async fn rows_that_are_missing_or_cut_short_are_an_error() {
        let folder = TempDir::new().unwrap();
        let executor = executor(&folder).await;
        for job in ["cut", "gone", "cut/../whole"] {
            assert!(fetch(&executor, job, &[1]).await.is_err(), "{job}");
        }
    }
}
