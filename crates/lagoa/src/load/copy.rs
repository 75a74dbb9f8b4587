//! COPY INTO: appends what its source has gained since the table last loaded from it.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, ListBuilder, StringBuilder};
use arrow::datatypes::DataType;
use futures::{StreamExt, TryStreamExt, stream};
use lagoa_plan::{Relation, TableRef, tables_in_query};
use lagoa_spark::Typed;
use lagoa_sql::ast::{CopyInto, Pairing};
use lagoa_table::{Entry, Error, ErrorKind, Location, Result};
use sqlparser::ast::{Expr, GroupByExpr, Ident, Query, SelectItem, SetExpr, TableFactor};

use super::NOTHING_NEW;
use super::intake::{Intake, Wishes, names_in, passed_columns, plain_select};
use super::journal::Journal;
use super::ledger::{self, Ledger};
use super::quarantine::{self, Rejects};
use super::records::{ORIGIN, Records, origin_fields};
use crate::dml::{self, Appended, Ours, Written};
use crate::files::{self, Load, Options};
use crate::rows::Rows;
use crate::scan::Table;
use crate::session::{Mode, Run};

const STATEMENT: &str = "COPY INTO";
/// How many rows VALIDATE shows, as in Databricks.
const PREVIEW_ROWS: usize = 50;
/// How many of the files that have changed are named.
const NAMED_FILES: usize = 100;
const FILES_AT_ONCE: usize = 16;

#[derive(Default)]
struct CopyOptions {
    merges_schema: bool,
    force: bool,
    quarantine: Option<String>,
}

impl CopyOptions {
    fn of(statement: &CopyInto) -> Result<Self> {
        let mut options = Self::default();
        for (name, value) in &statement.copy_options {
            let flag = || {
                value.to_lowercase().parse().map_err(|_| {
                    Error::invalid(format!("the copy option '{name}' cannot be '{value}'"))
                        .hint("it takes true or false")
                })
            };
            match name.to_lowercase().as_str() {
                "mergeschema" => options.merges_schema = flag()?,
                "force" => options.force = flag()?,
                "quarantine" => options.quarantine = Some(value.clone()),
                _ => {
                    return Err(Error::unsupported(format!("the copy option '{name}' is not supported"))
                        .hint("COPY_OPTIONS takes mergeSchema, force and quarantine"));
                }
            }
        }
        Ok(options)
    }
}

pub(crate) async fn copy_into(run: &Run, statement: &CopyInto, mode: Mode) -> Result<Rows> {
    let (table, options) = (run.branch(&statement.table, STATEMENT).await?, CopyOptions::of(statement)?);
    let (journal, writes) =
        (Journal::open(table.clone()).await?, mode == Mode::Run && statement.validate.is_none());
    let mut set_aside = None;
    if writes {
        dml::allowed(&table.snapshot.can.no_writes)?;
        quarantine::deliver(run, &journal).await?;
        if let Some(name) = &options.quarantine {
            set_aside = Some(quarantine::prepare(run, name, &table).await?);
        }
    }
    let rejects = if options.quarantine.is_some() { Rejects::keeping()? } else { Rejects::default() };
    let intake = Intake::new(journal.clone(), wishes(statement, &table), Arc::new(rejects));
    if options.quarantine.is_some() {
        crate::cluster::gather_rejects(run.datafusion.config(), &intake.rejects);
    }
    let ledger = find_files(run, statement, &options, &intake).await?;
    let mut tables = tables_in_query(&statement.source);
    if ledger.as_ref().is_some_and(|ledger| ledger.new.is_empty()) {
        tables.clear();
    }
    let pins = intake.pin(run, tables).await?;
    if !intake.resumes() {
        return Err(Error::invalid("COPY INTO cannot tell what is new in this source").hint(
            "it loads from a path in quotes, read_kafka or table_changes; INSERT INTO takes any query",
        ));
    }
    let mut cx = run.context(&pins, pins.reads(table.log.root()));
    if intake.is_idle() {
        return match mode {
            Mode::Run if writes => report(intake.commit_idle(&cx, STATEMENT).await?, 0, ledger.as_ref()),
            Mode::Run => Ok(Rows::new(
                &table.snapshot.metadata.schema.to_arrow(),
                stream::empty().boxed(),
                run.env.zone,
            )),
            _ => run.plan_rows(NOTHING_NEW.into()),
        };
    }

    let (relation, values, origin) = plan(&mut cx, statement, &table)?;
    let is_blank = table.snapshot.metadata.schema.fields.is_empty();
    let evolves = options.merges_schema || cx.auto_merge || is_blank;
    let rows = Appended { relation, values, evolves, screen: Some((origin, intake.rejects.clone())) };
    let write = dml::append(cx, table, rows).await?.made_by(STATEMENT);
    if mode != Mode::Run {
        return run.finish(write, mode).await;
    } else if !writes {
        return Ok(Rows::of(write.rehearse(PREVIEW_ROWS).await?, run.env.zone));
    }
    let mut rejected = 0;
    let advancing = async {
        if let Some(to) = &set_aside {
            rejected = quarantine::consign(&journal, &intake.rejects, to).await?;
        }
        if let Some(ledger) = &ledger {
            ledger.advance(&journal).await?;
        }
        intake.advance().await
    };
    let written = journal.commit(&write, advancing).await?;
    if rejected > 0 {
        let delivery = async {
            quarantine::deliver(run, &*Journal::open(run.branch(&statement.table, STATEMENT).await?).await?)
                .await
        };
        delivery.await.map_err(|error| {
            let message =
                format!("the good records are loaded, but not yet the bad ones: {}", error.message());
            Error::new(ErrorKind::Storage, message)
                .hint("the table's next COPY INTO brings them to the quarantine")
        })?;
    }
    report(written, rejected, ledger.as_ref())
}

fn report(written: Written, rejected: u64, ledger: Option<&Ledger>) -> Result<Rows> {
    let (new, changed) = ledger.map_or((0, &[][..]), |ledger| (ledger.new.len(), &ledger.changed));
    let mut names = ListBuilder::new(StringBuilder::new());
    names.append_value(changed.iter().take(NAMED_FILES).map(|file| Some(file.location.as_str())));
    let count = |count: u64| Arc::new(Int64Array::from(vec![count as i64])) as ArrayRef;
    let more = vec![
        ("rows_quarantined", count(rejected)),
        ("files_loaded", count(new as u64)),
        ("changed_files", Arc::new(names.finish())),
    ];
    Rows::of_write_with(written.version, written.counts, more)
}

/// The names that a source without names of its own fills, in order.
fn filled_in_order(statement: &CopyInto, table: &Table) -> Option<Vec<String>> {
    let given = table.snapshot.metadata.schema.fields.iter().filter(|field| field.generation.is_none());
    match &statement.pairing {
        Pairing::ByName => None,
        Pairing::ByPosition => Some(given.map(|field| field.name.clone()).collect()),
        Pairing::Listed(names) => Some(names.clone()),
    }
}

fn wishes(statement: &CopyInto, table: &Table) -> Wishes {
    let mut types = passed_columns(Some(&statement.source), table);
    if let Some(names) = filled_in_order(statement, table) {
        let is_headless = |(name, value): &(String, String)| {
            name.eq_ignore_ascii_case("header") && value.eq_ignore_ascii_case("false")
        };
        // A CSV without a header takes them in order. Any other source would take them by name.
        let typed =
            names.iter().map(|name| Some(lagoa_table::find_by_name(&types, name, |ty| ty.name())?.1.clone()));
        let typed: Option<_> = typed.collect();
        types = typed.filter(|_| statement.format_options.iter().any(is_headless)).unwrap_or_default();
    }
    Wishes { types, names: names_in([statement.source.as_ref()]), ..Wishes::default() }
}

/// The first table that `query` reads.
fn leading(query: &Query) -> Option<TableRef> {
    match query.body.as_ref() {
        SetExpr::Query(inner) => leading(inner),
        SetExpr::Select(select) => match &select.from.first()?.relation {
            TableFactor::Derived { subquery, .. } => leading(subquery),
            table => TableRef::of(table),
        },
        _ => None,
    }
}

/// Offers the new files to `intake`, if the source is a path.
async fn find_files(
    run: &Run,
    statement: &CopyInto,
    copy: &CopyOptions,
    intake: &Intake,
) -> Result<Option<Ledger>> {
    let CopyInto { format, files, pattern, format_options, .. } = statement;
    let source = leading(&statement.source).filter(|table| table.args.is_none() && table.version.is_none());
    let (format, path) = match source.as_ref().map(|table| (table.is_path, &table.name[..])) {
        Some((true, [path])) => (format.clone(), path),
        Some((false, [prefix, path])) if files::FORMATS.contains(&prefix.to_lowercase().as_str()) => {
            (format.clone().or(Some(prefix.to_lowercase())), path)
        }
        _ if format.is_some()
            || !files.is_empty()
            || pattern.is_some()
            || !format_options.is_empty()
            || copy.force =>
        {
            return Err(Error::invalid("FILEFORMAT, FILES, PATTERN, FORMAT_OPTIONS and force are for files")
                .hint("give their path in quotes after FROM, or leave these out"));
        }
        _ => return Ok(None),
    };
    let mut options = Options::of_format(None);
    format.iter().try_for_each(|format| options.set("format", format))?;
    format_options.iter().try_for_each(|(name, value)| options.set(name, value))?;
    let (path, mut ledger) = (run.location(path).await?, Ledger::open(&intake.journal).await?);
    let listed = list(run, statement, &path, &options, &ledger).await?;
    ledger.sort_out(listed, copy.force).await?;
    intake.take(ledger::MARK.into(), path.as_str(), !ledger.new.is_empty(), None)?;
    if let Some(source) = source.clone().filter(|_| !ledger.new.is_empty()) {
        let rejects = copy.quarantine.as_ref().map(|_| intake.rejects.clone());
        let load = Load {
            known: intake.wishes.types.clone().into(),
            seen: intake.wishes.recall(&ledger.seen),
            keeps_bad: rejects.is_some(),
        };
        let opened = run.reader().open_files(&path, ledger.new.clone(), &options, load).await?;
        let schema = opened.provider.schema();
        let shown = schema.fields().iter().filter(|field| !opened.hidden.contains(field.name()));
        intake.wishes.remember(shown, &mut ledger.seen);
        let records = Records::new(opened.provider, (opened.hidden[0].clone(), Some("file_path")), rejects);
        intake.offer_files(source, records.into_source(opened.hidden));
    }
    Ok(Some(ledger))
}

async fn list(
    run: &Run,
    statement: &CopyInto,
    path: &Location,
    options: &Options,
    ledger: &Ledger,
) -> Result<Vec<Entry>> {
    let storage = &run.host().storage;
    if !statement.files.is_empty() {
        let find = |file: Location| async move {
            let entry = storage.stat(&file).await?.filter(|entry| !entry.is_folder);
            entry.ok_or_else(|| {
                Error::not_found(format!("there is no file {file}")).hint("check FILES and the path")
            })
        };
        let files: Vec<_> = statement.files.iter().map(|name| find(path.join(name))).collect();
        return stream::iter(files).buffered(FILES_AT_ONCE).boxed().try_collect().await;
    }
    let pattern = statement.pattern.as_ref().map_or_else(|| path.clone(), |pattern| path.join(pattern));
    let found = files::data_files(run.host(), &pattern, options).await?;
    // A folder may be empty, and on an object store it then goes. One that never was is a slip.
    let has_gone = path.scheme().is_some() && !ledger.is_empty();
    let mut folder = path.clone();
    while found.is_empty() && !has_gone && storage.stat(&folder).await?.is_none() {
        if !folder.as_str().contains(['*', '?', '[', '{']) {
            return Err(Error::not_found(format!("{folder} does not exist")).hint("check the path"));
        }
        folder = folder.parent();
    }
    Ok(found)
}

type Named = Vec<(String, Typed)>;

/// The source's rows, their values by the table's names, and where each row comes from.
fn plan(cx: &mut dml::Context, statement: &CopyInto, table: &Table) -> Result<(Relation, Named, Typed)> {
    // A query that joins or groups its records may have no origin for a row, and then does not plan with one.
    let traced = traced(&statement.source).and_then(|query| cx.planner.query(&query).ok());
    let mut relation = traced.map_or_else(|| cx.planner.query(&statement.source), Ok).ours()?;
    let mut values = relation.columns();
    let origin = match values.pop_if(|(name, _)| name == ORIGIN) {
        Some((_, origin)) => origin,
        None => Typed::null(&DataType::Struct(origin_fields())).ours()?,
    };
    if let Some(Some(rows)) = statement.validate {
        let first = datafusion::logical_expr::LogicalPlanBuilder::from(relation.plan().clone());
        relation =
            relation.with_plan(first.limit(0, Some(rows as usize)).and_then(|plan| plan.build()).ours()?);
    }
    if let Some(names) = filled_in_order(statement, table) {
        if names.len() != values.len() {
            return Err(Error::invalid(format!(
                "the source has {} columns for {}",
                values.len(),
                names.join(", ")
            ))
            .hint("list as many columns after the table's name, or choose them in a SELECT"));
        }
        values = names.into_iter().zip(values).map(|(name, (_, value))| (name, value)).collect();
    }
    Ok((relation, values, origin))
}

/// `query` with the origin as its last column, if that leaves its rows as they are.
fn traced(query: &Query) -> Option<Query> {
    let select = plain_select(query)?;
    let is_ungrouped = matches!(&select.group_by, GroupByExpr::Expressions(keys, _) if keys.is_empty());
    let mut traced =
        (select.distinct.is_none() && is_ungrouped && query.order_by.is_none()).then(|| query.clone())?;
    if let SetExpr::Select(select) = traced.body.as_mut() {
        select.projection.push(SelectItem::UnnamedExpr(Expr::Identifier(Ident::new(ORIGIN))));
    }
    Some(traced)
}
