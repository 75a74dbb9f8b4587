//! The first step of a write: sends each row of the stream where it belongs.
//!
//! What comes out are the patches, sorted by file and position: the updates
//! that cannot be written without their old file.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use arrow::array::{Array, AsArray, BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::{Int32Type, Int64Type, SchemaRef};
use arrow::util::display::array_value_to_string;
use datafusion::common::tree_node::TreeNode;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, SendableRecordBatchStream};
use futures::StreamExt;
use futures::{TryStreamExt, stream};
use lagoa_parquet::position_ranges;
use lagoa_table::{Counts, Error, Result, WriteMode};
use roaring::RoaringTreemap;
use tokio::sync::Semaphore;

use super::append::Appenders;
use super::sort::{Sorter, sorted};
use super::{ADDRESS_COLUMNS, Action, RowStream, Sink, Target, lock};
use crate::error::from_datafusion;
use crate::streams::{Batches, partition};

/// The changed rows of one file.
#[derive(Default)]
pub(super) struct Touched {
    pub(super) changed: RoaringTreemap,
    pub(super) deleted: RoaringTreemap,
    pub(super) has_patches: bool,
}

/// All that routing has found, once the first patch is out or there is none.
#[derive(Default)]
pub(super) struct Routed {
    pub(super) touched: BTreeMap<i32, Touched>,
    pub(super) counts: Counts,
    /// By the plan's partition.
    pub(super) appenders: BTreeMap<usize, Appenders>,
}

#[derive(Clone, Copy, PartialEq)]
enum Way {
    Insert,
    Delete,
    /// An update that assigns every column, to a file that stays: mask the old row and append the new.
    Replace,
    Patch,
}

pub(super) struct Router {
    sink: Arc<Sink>,
    target: Arc<Target>,
    plan: Arc<dyn ExecutionPlan>,
    sorter: Option<Sorter>,
    ways: Vec<Way>,
    /// The columns of the stream that patches keep.
    patch_columns: Vec<usize>,
    patch_schema: SchemaRef,
    /// The table's column for each new value of a patch.
    pub(super) patched: Vec<usize>,
    pub(super) routed: Mutex<Routed>,
}

impl Router {
    pub(super) fn new(
        sink: &Arc<Sink>,
        target: &Arc<Target>,
        rows: &RowStream,
        sorter: Option<Sorter>,
    ) -> Result<Arc<Self>> {
        let may_replace = target.mode == WriteMode::Mask && sink.changes.is_none();
        let way = |action: &Action| match action {
            Action::Insert => Way::Insert,
            Action::Delete => Way::Delete,
            Action::Update(assigned) if may_replace && !assigned.contains(&false) => Way::Replace,
            Action::Update(_) => Way::Patch,
        };
        let is_assigned =
            |column: usize| rows.actions.iter().any(|a| matches!(a, Action::Update(set) if set[column]));
        let (values, patched): (Vec<_>, Vec<_>) = (ADDRESS_COLUMNS..)
            .zip(rows.carried.iter().copied())
            .filter(|(_, column)| is_assigned(*column))
            .unzip();
        let patch_columns: Vec<_> = (0..ADDRESS_COLUMNS).chain(values).collect();
        Ok(Arc::new(Self {
            sink: sink.clone(),
            target: target.clone(),
            plan: rows.plan.clone(),
            sorter,
            ways: rows.actions.iter().map(way).collect(),
            patch_schema: Arc::new(rows.plan.schema().project(&patch_columns)?),
            patch_columns,
            patched,
            routed: Mutex::default(),
        }))
    }

    /// Runs the plan, and gives the patches in order.
    pub(super) fn patches(self: &Arc<Self>) -> datafusion::error::Result<SendableRecordBatchStream> {
        let count = self.plan.output_partitioning().partition_count();
        // A union has the partitions of all its inputs, and each that runs holds pages and open files. Those of an
        // exchange must run together, or it would keep the rows of the ones that wait.
        let has_exchange = self.plan.exists(|step| Ok(step.is::<RepartitionExec>()))?;
        let at_once = if has_exchange { count } else { count.min(self.sink.threads()) };
        let turns = Arc::new(Semaphore::new(at_once));
        let route = |number| {
            let (router, turns) = (self.clone(), turns.clone());
            partition(&self.patch_schema, move |context| {
                let router = router.clone();
                let run = move |turn| {
                    router.clone().run(number, at_once, context.clone()).inspect(move |_| {
                        let _held_to_the_end = &turn;
                    })
                };
                stream::once(turns.clone().acquire_owned()).flat_map(run).boxed()
            })
        };
        let routes = (0..count).map(route).collect();
        let by_file_and_position = [1, 2].map(|at| (at, Default::default()));
        sorted(&self.patch_schema, routes, by_file_and_position, self.sink.context.clone())
    }

    /// Routes one partition of the plan, and gives its patches.
    fn run(self: Arc<Self>, number: usize, siblings: usize, context: Arc<TaskContext>) -> Batches {
        let appenders = Appenders::new(&self.sink, siblings, self.sorter.clone());
        let rows = Box::pin(stream::iter([self.plan.execute(number, context)]).try_flatten());
        let patches = stream::try_unfold(
            (self, rows, appenders),
            move |(router, mut rows, mut appenders)| async move {
                while let Some(batch) = rows.try_next().await.map_err(from_datafusion)? {
                    // As in `Sink::append`, a cancelled write stops here.
                    tokio::task::yield_now().await;
                    let patches = router.route(batch, &mut appenders).await?;
                    if patches.num_rows() > 0 {
                        return Ok(Some((patches, (router, rows, appenders))));
                    }
                }
                appenders.finish_begun().await?;
                lock(&router.routed).appenders.insert(number, appenders);
                Ok(None)
            },
        );
        Box::pin(patches)
    }

    /// Routes one batch, and returns its patches.
    async fn route(&self, batch: RecordBatch, appenders: &mut Appenders) -> Result<RecordBatch> {
        let actions = batch.column(0).as_primitive::<Int32Type>();
        let ways: Vec<_> = actions.iter().map(|action| self.ways.get(action? as usize).copied()).collect();
        if let Some((file, position)) = self.record(&batch, &ways) {
            return Err(self.changed_twice(file, position).await?);
        }
        let rows_going = |wanted: &[Way]| {
            let chosen: Vec<_> =
                ways.iter().map(|way| way.is_some_and(|way| wanted.contains(&way))).collect();
            filter_record_batch(&batch, &BooleanArray::from(chosen))
        };
        if self.ways.iter().any(|way| matches!(way, Way::Insert | Way::Replace)) {
            let new = rows_going(&[Way::Insert, Way::Replace])?.columns()[ADDRESS_COLUMNS..].to_vec();
            if let Some(changes) = &mut appenders.changes {
                changes.push_changes(new.clone(), "insert").await?;
            }
            appenders.data.push(new).await?;
        }
        Ok(rows_going(&[Way::Patch])?.project(&self.patch_columns)?)
    }

    /// Counts the rows and notes their positions. Returns a row that may not change again, if one does.
    fn record(&self, batch: &RecordBatch, ways: &[Option<Way>]) -> Option<(i32, u64)> {
        let (files, positions) =
            (batch.column(1).as_primitive::<Int32Type>(), batch.column(2).as_primitive::<Int64Type>());
        let inserted = ways.iter().filter(|way| **way == Some(Way::Insert)).count();
        let Routed { touched, counts, .. } = &mut *lock(&self.routed);
        counts.inserted += inserted as u64;
        for (row, way) in ways.iter().enumerate() {
            let Some(way) = way.filter(|way| *way != Way::Insert) else { continue };
            let (file, position) = (files.value(row), positions.value(row) as u64);
            let rows = touched.entry(file).or_default();
            if !rows.changed.insert(position) {
                if self.target.repeats_allowed && way == Way::Delete {
                    continue;
                }
                return Some((file, position));
            }
            if way == Way::Delete {
                rows.deleted.insert(position);
                counts.deleted += 1;
            } else {
                rows.has_patches |= way == Way::Patch;
                counts.updated += 1;
            }
        }
        None
    }

    /// The error for a target row that two source rows would change. The stream lacks its key, so we read it.
    async fn changed_twice(&self, file: i32, position: u64) -> Result<Error> {
        let Target { source, files, key, .. } = self.target.as_ref();
        let parquet = source.open(&files[&file], false).await?.parquet;
        let group = parquet.groups().partition_point(|rows| rows.end <= position);
        let mut shown = Vec::new();
        for row in parquet.fetch(group, key).await?.read(key, &position_ranges([position]))? {
            for (field, values) in key.iter().zip(row?.columns()) {
                let value = if values.is_null(0) { "NULL".into() } else { array_value_to_string(values, 0)? };
                shown.push(format!("{} = {value}", field.name));
            }
        }
        let message =
            format!("multiple source rows would change the row of {} with {}", source.name, shown.join(", "));
        Ok(Error::invalid(message)
            .hint("keep one source row for each key, for example with QUALIFY row_number() OVER (…) = 1"))
    }
}
