//! Each kind of step that DataFusion's encoding does not carry, and what it becomes on an executor.

use std::fmt;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::compute::cast;
use arrow::datatypes::{Schema, SchemaRef};
use datafusion::datasource::source::DataSourceExec;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::recursive_query::RecursiveQueryExec;
use datafusion::physical_plan::work_table::WorkTableExec;
use futures::{StreamExt, TryStreamExt, stream};
use lagoa_cluster::Part;
use lagoa_plan::{Node, Operator, Output, Plan, Range};
use lagoa_table::wire::{self, Blob};
use lagoa_table::{Error, Result};
use serde::{Deserialize, Serialize};

use super::Site;
use crate::dml::Ours;
use crate::files::{Layout, PackedFileScan};
use crate::load::Sift;
use crate::maintain::PackedMove;
use crate::scan::{PackedScan, to_datafusion};
use crate::streams::Batches;
use crate::write::{Deal, PackedWrite};

#[derive(Serialize, Deserialize)]
pub(super) struct Parcel {
    pub step: Step,
    /// What it needs for all its partitions, if every task runs them all. Otherwise each task is sent its own.
    pub share: Option<Blob>,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Step {
    /// The stage's input with this number.
    Input(usize),
    /// An earlier job's result. Its share is parts, each with its partition.
    Kept {
        /// The columns that it reads, if not all.
        fetched: Option<Vec<usize>>,
        /// Those that it yields, among them.
        shown: Vec<usize>,
    },
    /// Rows that the client has, with the line of the step that gave them. Its share is those, by partition.
    Rows(String),
    Range(Range),
    Scan(Box<PackedScan>),
    Files(Box<PackedFileScan>),
    FileColumns(Layout),
    Sift(Sift),
    Deal(Deal),
    Write(Box<PackedWrite>),
    Move(Box<PackedMove>),
    Recursion {
        name: String,
        is_distinct: bool,
    },
    /// These columns of a recursion's last step.
    WorkTable {
        name: String,
        all: SchemaRef,
        columns: Vec<usize>,
    },
}

impl Step {
    /// What takes the place of `slot`. Files that every task reads are `is_counted` by one of them.
    pub fn open(self, slot: &Plan, share: &[u8], is_counted: bool, site: &Site) -> Result<Plan> {
        fn node(operator: impl Operator, slot: &Plan) -> Plan {
            Node::with(operator, slot.children().into_iter().cloned().collect(), slot.properties().clone())
        }
        let arriving =
            |line, input, read: Box<Read>| node(Arriving { line, input, read, schema: slot.schema() }, slot);
        let inflow = site.inflow.clone();
        Ok(match self {
            Self::Input(input) => arriving(
                "Shuffle".into(),
                Some(input),
                Box::new(move |partition| inflow.read(input, partition)),
            ),
            Self::Kept { fetched, shown } => {
                let (parts, columns): (Vec<(usize, Part)>, Arc<[usize]>) =
                    (wire::decode(share)?, shown.into());
                let read = move |partition| {
                    let parts = parts
                        .iter()
                        .filter(|(of, _)| *of == partition)
                        .map(|(_, part)| inflow.fetch(part.clone(), fetched.clone()));
                    let (batches, columns) =
                        (stream::iter(parts.collect::<Vec<_>>()).flatten(), columns.clone());
                    batches.map(move |batch| Ok(batch?.project(&columns)?)).boxed()
                };
                arriving("KeptRows".into(), None, Box::new(read))
            }
            Self::Rows(line) => {
                let all: Vec<(usize, wire::Rows)> = wire::decode(share)?;
                let read = move |partition| {
                    let own =
                        all.iter().filter(|(of, _)| *of == partition).flat_map(|(_, rows)| rows.1.clone());
                    stream::iter(own.map(Ok).collect::<Vec<_>>()).boxed()
                };
                arriving(line, None, Box::new(read))
            }
            Self::Range(range) => DataSourceExec::from_data_source(range),
            Self::Scan(scan) => Arc::new(scan.open(share, slot.properties().clone(), is_counted, site)?),
            Self::Files(scan) => node(scan.open(share, site)?, slot),
            Self::FileColumns(layout) => node(layout, slot),
            Self::Sift(sift) => node(sift.giving_to(site.rejects().clone()), slot),
            Self::Deal(deal) => node(deal, slot),
            Self::Write(write) => node(write.open(share, site)?, slot),
            Self::Move(moving) => node(moving.open(share, site)?, slot),
            Self::Recursion { name, is_distinct } => {
                let [first, next] = slot.children()[..] else {
                    return Err(Error::internal("a recursion lacks a term"));
                };
                Arc::new(
                    RecursiveQueryExec::try_new(
                        name,
                        slot.schema(),
                        first.clone(),
                        next.clone(),
                        is_distinct,
                    )
                    .ours()?,
                )
            }
            Self::WorkTable { name, all, columns } => {
                Arc::new(WorkTableExec::new(name, all, Some(columns)).ours()?)
            }
        })
    }
}

type Read = dyn Fn(usize) -> Batches + Send + Sync;

/// Rows that come from another process.
pub(super) struct Arriving {
    line: String,
    /// The number of the stage's input that they are, if they are one.
    pub input: Option<usize>,
    read: Box<Read>,
    schema: SchemaRef,
}

impl fmt::Display for Arriving {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.line)
    }
}

impl Operator for Arriving {
    fn execute(self: Arc<Self>, _: &[Plan], partition: usize, _: Arc<TaskContext>) -> Output {
        let batches = (self.read)(partition).map(move |batch| dressed(&batch?, &self.schema));
        Ok(batches.map_err(to_datafusion).boxed())
    }
}

/// The schema in which rows travel. A plan may have NULLs in a column that it takes for one without.
pub(super) fn loose(schema: &Schema) -> SchemaRef {
    let fields = schema.fields().iter().map(|field| field.as_ref().clone().with_nullable(true));
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}

/// The first columns of `batch`, under `schema`.
pub(super) fn dressed(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let columns =
        batch.columns().iter().zip(schema.fields()).map(|(column, field)| cast(column, field.data_type()));
    let columns = columns.collect::<Result<Vec<_>, _>>()?;
    let rows = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    let dress = |schema| RecordBatch::try_new_with_options(schema, columns.clone(), &rows);
    Ok(dress(schema.clone()).or_else(|_| dress(loose(schema)))?)
}
