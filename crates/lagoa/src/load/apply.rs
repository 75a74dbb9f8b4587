//! APPLY CHANGES: sorts the events by key, keeps those that are news, and merges them into the table.
//!
//! What is news is judged by the sequences that earlier batches recorded, those of deletes too. They
//! commit with the rows, so applying an event again changes nothing.

use std::sync::{Arc, Mutex};

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::physical_plan::SendableRecordBatchStream;
use futures::{StreamExt, TryStreamExt, stream};
use lagoa_plan::{Catalog, Planner, Source, TableRef, tables_in_expr, tables_in_factor};
use lagoa_spark::types;
use lagoa_sql::ast::{ApplyChanges, Statement};
use lagoa_sql::tokens::quote_name;
use lagoa_table::{Error, FieldId, Predicate, Result};
use serde::{Deserialize, Serialize};

use super::events::{END, Events, START};
use super::intake::{Intake, Wishes};
use super::journal::{Journal, Part};
use super::runs::{Columns, NewRun, Order, Runs};
use super::timeline::{Effect, reconcile};
use super::{NOTHING_NEW, lock};
use crate::cluster;
use crate::dml::{self, Ours};
use crate::rows::Rows;
use crate::scan::Table;
use crate::session::{Mode, Run};
use crate::streams::{Batches, once};

const STATEMENT: &str = "APPLY CHANGES";
const MARK: &str = "keys";
const EFFECT: &str = "__effect";

/// The mark's state: the key, sequence and rank of each event that still matters.
#[derive(Serialize, Deserialize)]
struct Applied {
    keys: Vec<Key>,
    /// The type of the sequences.
    sequence: String,
    history: bool,
    runs: Vec<Part>,
}

#[derive(Serialize, Deserialize)]
struct Key {
    name: String,
    /// By which a renamed column is known.
    id: Option<FieldId>,
}

impl Applied {
    /// Refuses a statement to which the recorded events would mean something else.
    fn admit(&self, now: &Self, table: &str) -> Result<()> {
        let is_same = |(a, b): (&Key, &Key)| {
            a.name.to_lowercase() == b.name.to_lowercase() || a.id.is_some() && a.id == b.id
        };
        let before = if self.keys.len() != now.keys.len() || !self.keys.iter().zip(&now.keys).all(is_same) {
            format!("KEYS ({})", self.keys.iter().map(|key| key.name.as_str()).collect::<Vec<_>>().join(", "))
        } else if self.history != now.history {
            format!("STORED AS SCD TYPE {}", 1 + u8::from(self.history))
        } else if self.sequence != now.sequence {
            format!("a sequence of the type {}, not {}", self.sequence, now.sequence)
        } else {
            return Ok(());
        };
        Err(Error::invalid(format!("the changes to {table} have so far been applied with {before}"))
            .hint("keep to that, or start again with CREATE OR REPLACE TABLE"))
    }
}

pub(crate) async fn apply_changes(run: &Run, statement: &ApplyChanges, mode: Mode) -> Result<Rows> {
    let table = run.branch(&statement.table, STATEMENT).await?;
    let intake = Intake::new(
        Journal::open(table.clone()).await?,
        Wishes::of_changes(statement, &table),
        Arc::default(),
    );
    let mut tables = tables_in_factor(&statement.source);
    tables.extend(statement.delete_when.iter().chain([&statement.sequence]).flat_map(tables_in_expr));
    let pins = intake.pin(run, tables).await?;
    let mut cx = run.context(&pins, pins.reads(table.log.root()));
    if intake.is_idle() {
        if mode != Mode::Run {
            return run.plan_rows(NOTHING_NEW.into());
        }
        let written = intake.commit_idle(&cx, STATEMENT).await?;
        return Rows::of_write(written.version, written.counts);
    }
    let is_blank = table.snapshot.metadata.schema.fields.is_empty();
    let evolves = statement.schema_evolution || cx.auto_merge || is_blank;
    let events = Events::plan(&mut cx, statement, &table, evolves)?;
    let (mut applied, runs) = recorded(&intake.journal, statement, &events).await?;

    let sorted =
        cluster::execute(cx.state.create_physical_plan(&events.plan).await.ours()?, cx.state.task_ctx());
    let (runs, schema) = (Arc::new(runs), changes_schema(&events));
    let news = Arc::new(Mutex::new(Some(runs.start()?)));
    let changes = Sifter {
        runs: runs.clone(),
        news: news.clone(),
        schema: schema.clone(),
        statement: statement.clone(),
    };
    let changes = Changes(Source::Table {
        provider: once(schema, changes.sift(sorted?)?)?,
        qualifier: Vec::new(),
        hidden: Vec::new(),
    });
    let Ok(Statement::Merge(merge)) = lagoa_sql::parse(&merge_text(statement, &events, &table, evolves))
    else {
        return Err(Error::internal("the MERGE of an APPLY CHANGES does not parse"));
    };
    let cx =
        dml::Context { planner: Planner::new(&changes, &run.env), ..run.context(&pins, cx.reads_target) };
    let write = dml::merge(cx, table, &merge).await?.made_by(STATEMENT);
    if mode != Mode::Run {
        return run.finish(write, mode).await;
    }
    let advancing = async {
        let news = lock(&news).take().filter(|news| !news.is_empty());
        if let Some(news) = news {
            applied.runs = runs.extended(&intake.journal, news).await?;
            intake.journal.advance(MARK, &applied, &applied.runs).await?;
        }
        intake.advance().await
    };
    let written = intake.journal.commit(&write, advancing).await?;
    Rows::of_write(written.version, written.counts)
}

/// The state as this statement will describe it, and the events that are in it so far.
async fn recorded(journal: &Journal, statement: &ApplyChanges, events: &Events) -> Result<(Applied, Runs)> {
    let (table, history) = (&journal.table, statement.keeps_history);
    let id_of = |name| table.snapshot.metadata.schema.column(name)?.1.stored.id;
    let keys = statement.keys.iter().map(|name| Key { name: name.clone(), id: id_of(name) }).collect();
    let width = statement.keys.len();
    let columns = events.plan.schema().fields()[..width + 2].iter();
    let columns = Columns::new(columns.map(|field| (field.name(), field.data_type().clone())))?;
    let sequence = types::name(columns.schema.field(width).data_type());
    let mut applied = Applied { keys, sequence, history, runs: Vec::new() };
    if let Some(before) = journal.read::<Applied>(MARK).await? {
        before.admit(&applied, &table.name)?;
        applied.runs = before.runs;
    } else if history && !table.list(Predicate::ALL).await?.files.is_empty() {
        return Err(Error::invalid(format!(
            "{} has rows whose history APPLY CHANGES does not know",
            table.name
        ))
        .hint("start SCD TYPE 2 on an empty table, and give it those rows as its first events"));
    }
    let runs = Runs::open(journal, &applied.runs, columns, width + usize::from(history)).await?;
    Ok((applied, runs))
}

fn changes_schema(events: &Events) -> SchemaRef {
    let sequence = &events.sequence;
    let own = [(EFFECT, &DataType::Int32), (START, sequence), (END, sequence)];
    let columns = own.into_iter().chain(events.columns.iter().map(|(name, ty)| (name.as_str(), ty)));
    Arc::new(Schema::new(columns.map(|(name, ty)| Field::new(name, ty.clone(), true)).collect::<Vec<_>>()))
}

/// Turns sorted events into changes of rows, and notes those that are news.
struct Sifter {
    runs: Arc<Runs>,
    news: Arc<Mutex<Option<NewRun>>>,
    schema: SchemaRef,
    statement: ApplyChanges,
}

impl Sifter {
    fn sift(self, sorted: SendableRecordBatchStream) -> Result<Batches> {
        let order = Order::new(&self.runs.columns.schema, 0..self.statement.keys.len())?;
        let sifter = Arc::new(self);
        Ok(whole_keys(sorted, order).and_then(move |events| sifter.clone().changes(events)).boxed())
    }

    async fn changes(self: Arc<Self>, events: RecordBatch) -> Result<RecordBatch> {
        let ApplyChanges { keys, keeps_history, .. } = &self.statement;
        super::events::check_nulls(&self.statement, &events)?;
        let mut outcome = reconcile(&self.runs, &events, keys.len(), *keeps_history).await?;
        lock(&self.news).as_mut().map(|news| news.push(&outcome.news)).transpose()?;
        for (column, field) in outcome.changes.iter_mut().zip(self.schema.fields()).take(3) {
            *column = super::events::restored(column, field.data_type())?;
        }
        Ok(RecordBatch::try_new(self.schema.clone(), outcome.changes)?)
    }
}

/// The same rows, cut so that no key is in two batches.
fn whole_keys(sorted: SendableRecordBatchStream, order: Order) -> Batches {
    let schema = sorted.schema();
    let cut = stream::try_unfold((sorted.fuse(), order, Vec::new()), move |(mut sorted, order, mut held)| {
        let schema = schema.clone();
        async move {
            let mut rest = Vec::new();
            while rest.is_empty()
                && let Some(batch) = sorted.try_next().await.ours()?
            {
                let (keys, rows) = (order.of(&batch)?, batch.num_rows());
                match (1..rows).rfind(|row| keys.row(row - 1) != keys.row(*row)) {
                    Some(last_key) => {
                        held.push(batch.slice(0, last_key));
                        rest.push(batch.slice(last_key, rows - last_key));
                    }
                    None => held.push(batch),
                }
            }
            let whole = concat_batches(&schema, &held)?;
            Ok((whole.num_rows() > 0).then_some((whole, (sorted, order, rest))))
        }
    });
    cut.boxed()
}

/// The one table that the MERGE reads.
struct Changes(Source);

impl Catalog for Changes {
    fn table(&self, _: &TableRef, _: Option<&[String]>) -> datafusion::common::Result<Source> {
        Ok(self.0.clone())
    }
}

fn merge_text(statement: &ApplyChanges, events: &Events, table: &Table, evolves: bool) -> String {
    let history: &[&str] = if statement.keeps_history { &[START, END] } else { &[] };
    let columns = events.columns.iter().map(|(name, _)| name.as_str()).chain(history.iter().copied());
    let columns: Vec<_> = columns.map(quote_name).collect();
    let list = |spell: &dyn Fn(&String) -> String| columns.iter().map(spell).collect::<Vec<_>>().join(", ");
    let keys = statement.keys.iter().map(String::as_str).chain(history.first().copied()).map(quote_name);
    let on = keys.map(|key| format!("t.{key} = s.{key}")).collect::<Vec<_>>().join(" AND ");
    let does = |effect: Effect| format!("s.{EFFECT} = {}", effect as i32);
    // A row that was in the table before its key's first event may be newer than that event.
    let is_newer = events.sequence_column(statement, table).map_or(String::new(), |name| {
        format!(" AND (t.{name} > s.{START}) IS NOT TRUE", name = quote_name(&name))
    });
    let ends = format!("WHEN MATCHED AND {} THEN UPDATE SET t.{END} = s.{END}", does(Effect::End));
    format!(
        "MERGE {} INTO target t USING changes s ON {on}
         WHEN MATCHED AND {remove}{is_newer} THEN DELETE
         WHEN MATCHED AND {put}{is_newer} THEN UPDATE SET {} {}
         WHEN NOT MATCHED AND {put} THEN INSERT ({}) VALUES ({})",
        if evolves { "WITH SCHEMA EVOLUTION" } else { "" },
        list(&|name| format!("t.{name} = s.{name}")),
        if statement.keeps_history { &ends } else { "" },
        list(&|name| format!("t.{name}")),
        list(&|name| format!("s.{name}")),
        remove = does(Effect::Remove),
        put = does(Effect::Put),
    )
}
