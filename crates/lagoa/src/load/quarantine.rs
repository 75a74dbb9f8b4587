//! Records that cannot be loaded: they fail the load, or go to a table of their own.
//!
//! Two tables have no common commit. So the bad records commit with the good ones, as the state of a mark,
//! and are then delivered by a second commit that records their number. Every COPY INTO first delivers what
//! is outstanding, so a crash between the two delays them, and neither loses nor repeats them.

use std::sync::{Arc, Mutex};

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::compute::kernels::zip::zip;
use arrow::compute::{cast, filter_record_batch, is_not_null};
use arrow::datatypes::{DataType, Int64Type};
use futures::{StreamExt, stream};
use lagoa_spark::{Typed, functions};
use lagoa_sql::ast::Statement;
use lagoa_table::compacted;
use lagoa_table::{Error, ErrorKind, MAX_TRIES, Result, back_off, wire};
use serde::{Deserialize, Serialize};

use super::journal::{Draft, Journal, Part};
use super::lock;
use super::runs::Columns;
use crate::dml::{self, Appended, Ours};
use crate::scan::Table;
use crate::session::{Mode, Pins, Run};
use crate::streams::once;

/// In the table that is loaded.
const MARK: &str = "rejects";
const DEFINITION: &str =
    "(target STRING, source STRING, line BIGINT, reason STRING, record STRING, rejected_at TIMESTAMP)";
/// How much of a record an error shows, in characters.
const SHOWN: usize = 200;

fn columns() -> Result<Columns> {
    use DataType::{Int64, Utf8};
    Columns::new([("source", Utf8), ("line", Int64), ("reason", Utf8), ("record", Utf8)])
}

/// The bad records of one try at a load.
#[derive(Default)]
pub(crate) struct Rejects(Mutex<Fate>);

#[derive(Default)]
enum Fate {
    /// The first one fails the load.
    #[default]
    Fatal,
    Kept(Box<Draft>),
    /// On an executor, until the client is told.
    Held(Vec<RecordBatch>),
}

impl Rejects {
    pub(super) fn keeping() -> Result<Self> {
        Ok(Self(Mutex::new(Fate::Kept(Draft::new(columns()?.schema)?.into()))))
    }

    pub fn holding() -> Self {
        Self(Mutex::new(Fate::Held(Vec::new())))
    }

    pub fn held(&self) -> Option<wire::Rows> {
        let Fate::Held(held) = &*lock(&self.0) else { return None };
        Some(wire::Rows(held.first()?.schema(), held.clone()))
    }

    /// Takes the rows that have a reason. `rows` stands in where the origin lacks the record's text.
    pub fn take(&self, origins: &ArrayRef, reasons: &ArrayRef, rows: &ArrayRef) -> Result<()> {
        let (origins, text) = (origins.as_struct(), |column: &ArrayRef| cast(column, &DataType::Utf8View));
        let record = zip(&is_not_null(origins.column(2))?, &text(origins.column(2))?, &text(rows)?)?;
        let all = columns()?.batch(vec![
            text(origins.column(0))?,
            origins.column(1).clone(),
            text(reasons)?,
            record,
        ])?;
        self.add(filter_record_batch(&all, &is_not_null(reasons)?)?)
    }

    /// Takes records that others have [`Rejects::held`].
    pub fn add(&self, bad: RecordBatch) -> Result<()> {
        match &mut *lock(&self.0) {
            _ if bad.num_rows() == 0 => {}
            Fate::Fatal => return Err(failure(&bad)),
            Fate::Kept(draft) => draft.push(&bad)?,
            Fate::Held(held) => held.push(compacted(&bad)?),
        }
        Ok(())
    }
}

/// The error for the first of `bad`.
fn failure(bad: &RecordBatch) -> Error {
    let text = |column: usize| bad.column(column).as_string_view().iter().next().flatten();
    let (lines, mut message) = (bad.column(1).as_primitive::<Int64Type>(), String::new());
    if let Some(source) = text(0).filter(|_| lines.is_valid(0)) {
        let unit = if source.starts_with("kafka:") { "offset" } else { "line" };
        message = format!("{source}, {unit} {}: ", lines.value(0));
    }
    message += text(2).unwrap_or_default();
    if let Some(record) = text(3) {
        let end = record.char_indices().nth(SHOWN).map(|(end, _)| end);
        message += &format!(": {}{}", &record[..end.unwrap_or(record.len())], end.map_or("", |_| "…"));
    }
    Error::invalid(message).hint(
        "correct the record, or let COPY INTO set bad ones aside: COPY_OPTIONS ('quarantine' = 'a_table')",
    )
}

/// The mark's state: the bad records of the last load that had any.
#[derive(Serialize, Deserialize)]
struct Consignment {
    /// The quarantine table's full name, and its id.
    to: String,
    to_id: Option<String>,
    /// The name and the folder of the table that was loaded, which a clone of it keeps.
    from: String,
    from_root: String,
    /// It rises, also across a RESTORE. It is the load's time in microseconds, unless the clock went back.
    number: i64,
    records: Part,
}

/// The state of the quarantine table's mark for one loaded table.
#[derive(Default, Serialize, Deserialize)]
struct Delivered {
    number: i64,
}

fn delivery_mark(from_root: &str) -> String {
    format!("rejects.{from_root}")
}

fn id_of(table: &Table) -> Result<Option<String>> {
    Ok(table.log.particulars(&table.snapshot)?.id)
}

async fn find(run: &Run, name: &str) -> Result<Table> {
    let name = lagoa_sql::parse_table_name(name).map_err(|_| {
        Error::invalid(format!("the quarantine '{name}' is no table's name"))
            .hint("write it as in a FROM clause")
    })?;
    run.table(&name, "A quarantine").await
}

/// The table called `name`. It is made in the format of `target` if it is missing.
pub(super) async fn prepare(run: &Run, name: &str, target: &Table) -> Result<Table> {
    let table = match find(run, name).await {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            let sql =
                format!("CREATE TABLE IF NOT EXISTS {name}\n{DEFINITION} USING {}", target.log.format());
            let Ok(Statement::CreateTable(create)) = lagoa_sql::parse(&sql) else { return Err(error) };
            Box::pin(crate::ddl::create_table(run, &create, Mode::Run)).await?;
            find(run, name).await?
        }
        other => other?,
    };
    if table.log.root() == target.log.root() {
        return Err(
            Error::invalid(format!("{} cannot be its own quarantine", table.name)).hint("name another table")
        );
    }
    // A table that could not take the records must fail the load now, and not their delivery.
    let nothing = once(columns()?.schema, stream::empty().boxed())?;
    let trial = delivery(run, table.clone(), nothing, &target.name, 0).await;
    trial.map(|_| table).map_err(|error| error.hint(format!("a quarantine has the columns {DEFINITION}")))
}

/// Adds the records that `rejects` has kept to what `journal` commits, and tells how many they are.
pub(super) async fn consign(journal: &Journal, rejects: &Rejects, to: &Table) -> Result<u64> {
    let draft = match std::mem::take(&mut *lock(&rejects.0)) {
        Fate::Kept(draft) if draft.rows > 0 => *draft,
        _ => return Ok(0),
    };
    let (from, from_root) = (&journal.table, journal.table.log.root().to_string());
    let delivered = Journal::open(to.clone()).await?.read::<Delivered>(&delivery_mark(&from_root)).await?;
    let before = journal.read::<Consignment>(MARK).await?.map_or(0, |last| last.number);
    let consignment = Consignment {
        to: to.name.clone(),
        to_id: id_of(to)?,
        from: from.name.clone(),
        from_root,
        number: from.log.host().clock.now().max(before.max(delivered.unwrap_or_default().number) + 1),
        records: journal.store(draft).await?,
    };
    journal.advance(MARK, &consignment, std::slice::from_ref(&consignment.records)).await?;
    Ok(consignment.records.rows)
}

/// Brings the last bad records of the table of `journal` to their quarantine, unless they are there.
pub(super) async fn deliver(run: &Run, journal: &Journal) -> Result<()> {
    let Some(consignment) = journal.read::<Consignment>(MARK).await? else { return Ok(()) };
    let mut tries = 0;
    loop {
        tries += 1;
        match try_to_deliver(run, journal, &consignment).await {
            Err(error) if error.kind() == ErrorKind::Conflict && tries < MAX_TRIES => {
                back_off(run.host(), tries).await
            }
            outcome => return outcome,
        }
    }
}

async fn try_to_deliver(run: &Run, from: &Journal, consignment: &Consignment) -> Result<()> {
    // Whoever drops a quarantine gives up its records.
    let table = match find(run, &consignment.to).await {
        Ok(table) if id_of(&table)? == consignment.to_id => table,
        Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
        _ => return Ok(()),
    };
    let (to, mark) = (Journal::open(table.clone()).await?, delivery_mark(&consignment.from_root));
    if to.read::<Delivered>(&mark).await?.unwrap_or_default().number >= consignment.number {
        return Ok(());
    }
    let (file, columns) = (from.open_part(&consignment.records).await?, columns()?);
    let schema = columns.schema.clone();
    let groups = stream::iter(0..file.groups().len()).then(move |group| {
        let (file, columns) = (file.clone(), columns.clone());
        async move { columns.read(&file, group).await }
    });
    let write =
        delivery(run, table, once(schema, groups.boxed())?, &consignment.from, consignment.number).await?;
    to.commit(&write, to.advance(&mark, &Delivered { number: consignment.number }, &[])).await.map(drop)
}

async fn delivery(
    run: &Run,
    table: Table,
    records: Arc<dyn datafusion::catalog::TableProvider>,
    target: &str,
    time: i64,
) -> Result<dml::Write> {
    let pins = Pins::default();
    let cx = run.context(&pins, false);
    let relation = cx.planner.scan(records, &[], &[]).ours()?;
    let time = functions::call("timestamp_micros", vec![Typed::literal(time)], cx.env).ours()?;
    let mut values = relation.columns();
    values.insert(0, ("target".into(), Typed::literal(target)));
    values.push(("rejected_at".into(), time));
    let evolves = table.snapshot.metadata.schema.fields.is_empty();
    Ok(dml::append(cx, table, Appended { relation, values, evolves, screen: None })
        .await?
        .made_by("COPY INTO"))
}
