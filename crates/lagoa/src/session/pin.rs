//! Loads all that a statement reads before it is planned.
//!
//! Each version of each table is loaded once, by whatever names and through whatever views it is
//! reached, so a statement never sees two states of one table.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

use arrow::array::RecordBatch;
use arrow::datatypes::DataType;
use datafusion::catalog::{MemTable, TableProvider};
use datafusion::common::ScalarValue;
use futures::future::{BoxFuture, FutureExt, join_all};
use lagoa_plan::{Catalog, Source, TableRef, tables_in_query};
use lagoa_spark::cast::{self, Mode};
use lagoa_spark::{Zone, types};
use lagoa_sql::ast::Statement;
use lagoa_sql::grammar::STATEMENT_TABLE;
use lagoa_sql::tokens::quote_name;
use lagoa_table::{At, Error, Location, Result, Version, lock};
use sqlparser::ast::{Expr, FunctionArg, FunctionArgExpr, ObjectName, Query, TableVersion};
use tokio::sync::OnceCell;

use super::{Found, Run};
use crate::catalog::{Format, Name, Namespace, View};
use crate::error::from_datafusion;
use crate::files::{Opened, Options, Reader};
use crate::inspect::information;
use crate::scan::{Table, to_datafusion};

/// As in Spark.
const DEEPEST_VIEW: usize = 100;

/// A table has its name here only in a remote catalog, where it is not the same as by its path.
type Key = (Format, Location, At, Option<Name>);
type Loading = Arc<OnceCell<Result<Table>>>;

#[derive(Default)]
pub(crate) struct Pins {
    /// By the view whose query has the reference, if any, and the reference.
    sources: HashMap<(Option<String>, TableRef), Source>,
    tables: Mutex<HashMap<Key, Loading>>,
    views: HashSet<String>,
    /// How many references have been met.
    mentions: usize,
    /// One of the temporary views that are read.
    pub temporary: Option<String>,
}

/// A source, and for a view the run in which its own references are read.
type Resolved = (Source, Option<Run>);

impl Catalog for Pins {
    fn table(&self, table: &TableRef, home: Option<&[String]>) -> datafusion::common::Result<Source> {
        let key = (home.and_then(<[String]>::first).cloned(), table.clone());
        let missing = || to_datafusion(Error::internal(format!("{} was not pinned", table.name.join("."))));
        self.sources.get(&key).cloned().ok_or_else(missing)
    }
}

impl Pins {
    pub(crate) async fn of(run: &Run, tables: Vec<TableRef>) -> Result<Self> {
        let mut pins = Self::default();
        pins.add(run, None, tables).await?;
        Ok(pins)
    }

    /// The table that a statement changes, and whether it is read as a source too.
    pub(crate) async fn target(&self, run: &Run, name: &ObjectName, verb: &str) -> Result<(Table, bool)> {
        let (name, format, root, at) = run.only_branch(name, verb).await?;
        let is_read = self.reads(&root);
        Ok((self.load(run, name.as_ref(), format, root, at).await?, is_read))
    }

    pub(crate) fn reads(&self, root: &Location) -> bool {
        lock(&self.tables).keys().any(|(_, read, ..)| read == root)
    }

    pub(crate) async fn load(
        &self,
        run: &Run,
        name: Option<&Name>,
        format: Format,
        root: Location,
        at: At,
    ) -> Result<Table> {
        let remote = name.filter(|name| run.remote(&name.namespace.catalog).is_some());
        let key = (format, root.clone(), at.clone(), remote.cloned());
        let loading = lock(&self.tables).entry(key).or_default().clone();
        let table = loading.get_or_init(|| run.load(name, format, &root, &at)).await.clone()?;
        // It may have been loaded under another of its names.
        Ok(Table { name: name.map_or(table.name, Name::to_string), ..table })
    }

    fn add<'a>(
        &'a mut self,
        run: &'a Run,
        home: Option<String>,
        mut tables: Vec<TableRef>,
    ) -> BoxFuture<'a, Result<()>> {
        async move {
            let mut seen = HashSet::new();
            tables.retain(|table| seen.insert(table.clone()));
            self.mentions += tables.len();
            let resolved = join_all(tables.iter().map(|table| self.resolve(run, table))).await;
            for (table, resolved) in tables.into_iter().zip(resolved) {
                let (source, inside) =
                    resolved.map_err(|error| crate::locate::seeking(error, &table.name))?;
                if run.temporary_view(&table.name, table.is_path).is_some() && table.args.is_none() {
                    self.temporary = table.name.first().cloned();
                }
                if let (Source::View { query, .. }, Some(inside)) = (&source, inside)
                    && let Some(view) = inside.within.last().filter(|view| !self.views.contains(*view))
                {
                    self.add(&inside, Some(view.clone()), tables_in_query(query)).await?;
                    self.views.insert(view.clone());
                }
                self.sources.insert((home.clone(), table), source);
            }
            Ok(())
        }
        .boxed()
    }

    /// Spark's way to choose between a table and its read-optimised view.
    async fn hudi_query(&self, run: &Run, args: &[FunctionArg]) -> Result<Table> {
        let misuse = || {
            Error::invalid("hudi_query takes a table's name or path, and 'snapshot' or 'read_optimized'")
                .hint("write hudi_query('orders', 'read_optimized')")
        };
        let (texts, named) = run.text_arguments(args).await?;
        let ([name, view], []) = (&texts[..], &named[..]) else { return Err(misuse()) };
        let path = || ObjectName::from(vec![sqlparser::ast::Ident::with_quote('\'', name)]);
        let name = lagoa_sql::parse_table_name(name).unwrap_or_else(|_| path());
        let (table, _) = self.target(run, &name, "hudi_query").await?;
        match view.to_lowercase().as_str() {
            "snapshot" => Ok(table),
            "read_optimized" => Ok(Table { snapshot: table.log.read_optimized(&table.snapshot)?, ..table }),
            _ => Err(misuse()),
        }
    }

    async fn resolve(&self, run: &Run, table: &TableRef) -> Result<Resolved> {
        let plain = |provider, qualifier| (Source::Table { provider, qualifier, hidden: Vec::new() }, None);
        let files =
            |Opened { provider, hidden }, qualifier| (Source::Table { provider, qualifier, hidden }, None);
        if let ([name], false, None, None) = (&table.name[..], table.is_path, &table.args, &table.version)
            && run.within.is_empty()
            && let Some(provider) = run.sources.find(name, &run.datafusion).await?
        {
            return Ok(plain(provider, table.name.clone()));
        }
        if let Some(source) = crate::load::source(run, table).await? {
            return Ok((source, None));
        }
        let found = match &table.args {
            Some(args) if table.version.is_none() && crate::history::is_change_feed(&table.name) => {
                let feed = crate::history::table_changes(run, self, &table.name, args).await?;
                return Ok(plain(feed, Vec::new()));
            }
            Some(args)
                if table.version.is_none() && table.name.join(".").eq_ignore_ascii_case("hudi_query") =>
            {
                let (provider, hidden) = self.hudi_query(run, args).await?.queried(false).await?;
                return Ok((
                    Source::Table { provider: Arc::new(provider), qualifier: Vec::new(), hidden },
                    None,
                ));
            }
            Some(args)
                if table.version.is_none() && table.name.join(".").eq_ignore_ascii_case("read_files") =>
            {
                let (path, options) = run.file_arguments(args).await?;
                return Ok(files(run.reader().open(&path, &options).await?, Vec::new()));
            }
            Some(args) if table.version.is_none() => {
                return run
                    .table_function(&table.name.join("."), args)
                    .await
                    .map(|provider| plain(provider, Vec::new()));
            }
            Some(_) => None,
            None if table.version.is_none() => {
                Some(run.recall_or_find(self, &table.name, table.is_path).await?)
            }
            None => Some(run.find(&table.name, table.is_path).await?),
        };
        let full = |name: &Option<Name>| match name {
            Some(Name { namespace, name }) => {
                vec![namespace.catalog.clone(), namespace.name.clone(), name.clone()]
            }
            None => table.name.clone(),
        };
        match (found, &table.version) {
            (Some(Found::Table { name, format, root, at }), version)
                if version.is_none() || at == At::Head =>
            {
                let at = if let Some(version) = version { run.version(version).await? } else { at };
                let is_past = matches!(at, At::Version(_) | At::Time(_));
                let table = self.load(run, name.as_ref(), format, root, at).await?;
                // Sizes cost a listing of the files, which pays only where there are joins to order.
                let (provider, hidden) = table.queried(self.mentions > 1).await?;
                let provider = Arc::new(provider.opening_every_file(is_past));
                Ok((Source::Table { provider, qualifier: full(&name), hidden }, None))
            }
            (Some(Found::Metadata(kind, name, format, root)), version) => {
                let at = if let Some(version) = version { run.version(version).await? } else { At::Head };
                let provider =
                    in_memory(kind.of(&self.load(run, name.as_ref(), format, root, at).await?).await?)?;
                Ok(plain(provider, full(&None)))
            }
            (Some(Found::Information(catalog, name)), None) => {
                let provider = in_memory(information(run, catalog.as_deref(), &name).await?)?;
                Ok(plain(provider, full(&None)))
            }
            (Some(Found::Files(path, options)), None) => {
                Ok(files(run.reader().open(&path, &options).await?, full(&None)))
            }
            (Some(Found::View { name, view }), None) => {
                let label = name.as_ref().map_or_else(|| table.name.concat().to_lowercase(), Name::to_string);
                let inside = run.inside(label.clone(), &view, name.is_none())?;
                let source = Source::View {
                    query: view_query(&label, &view)?.into(),
                    qualifier: full(&name),
                    home: Some(vec![label]),
                    columns: view.columns.iter().map(|column| column.name.clone()).collect(),
                    zone: Some(inside.env.zone),
                };
                Ok((source, Some(inside)))
            }
            _ => Err(Error::invalid(format!("{} has no versions to choose from", table.name.join(".")))
                .hint("AS OF follows the name of a Delta, Iceberg or Hudi table")),
        }
    }
}

fn in_memory(batch: RecordBatch) -> Result<Arc<dyn TableProvider>> {
    Ok(Arc::new(MemTable::try_new(batch.schema(), vec![vec![batch]]).map_err(from_datafusion)?))
}

/// The view's query, cut to the columns that it had when it was made: `*` may give others by now.
fn view_query(name: &str, view: &View) -> Result<Box<Query>> {
    let sources: Vec<_> = view.columns.iter().map(|column| quote_name(&column.source)).collect();
    let distinct: HashSet<_> = sources.iter().map(|source| source.to_lowercase()).collect();
    let by_name = distinct.len() == sources.len();
    let sql = if by_name {
        format!("SELECT {} FROM ({}\n)", sources.join(", "), view.sql)
    } else {
        view.sql.clone()
    };
    match lagoa_sql::parse(&sql) {
        Ok(Statement::Query(query)) => Ok(query),
        Ok(_) => Err(Error::invalid(format!("the view {name} holds no query"))),
        Err(error) => {
            Err(Error::invalid(format!("the query of the view {name} cannot be read: {}", error.message)))
        }
    }
}

impl Run {
    /// This run, with the view `label` added to those being read.
    pub(crate) fn entering(&self, label: String) -> Result<Self> {
        if self.within.contains(&label) || self.within.len() >= DEEPEST_VIEW {
            let why = if self.within.contains(&label) { "reads itself" } else { "lies too deep" };
            return Err(Error::invalid(format!(
                "the view {label} {why}: {} -> {label}",
                self.within.join(" -> ")
            ))
            .hint("define the view on tables, or on views that do not read it"));
        }
        let mut run = self.clone();
        run.within.push(label);
        Ok(run)
    }

    /// The run in which a view's query is read: with its own namespace and time zone.
    fn inside(&self, label: String, view: &View, temporary: bool) -> Result<Self> {
        let mut run = self.entering(label)?;
        let state = Arc::make_mut(&mut run.state);
        state.namespace = Namespace { catalog: view.catalog.clone(), name: view.namespace.clone() };
        if !temporary {
            state.views.clear();
        }
        run.env.zone = Zone::parse(&view.time_zone).map_err(from_datafusion)?;
        Ok(run)
    }

    pub(crate) fn reader(&self) -> Reader<'_> {
        let threads = self.datafusion.config().target_partitions();
        Reader {
            host: self.host(),
            zone: self.env.zone,
            threads,
            memory: self.engine.memory_limit,
            sampling: &self.sampling,
        }
    }

    pub(crate) async fn version(&self, version: &TableVersion) -> Result<At> {
        let (TableVersion::VersionAsOf(expr) | TableVersion::TimestampAsOf(expr)) = version else {
            return Err(Error::internal("the parser gave an unknown kind of time travel"));
        };
        let value = self.value(expr).await?;
        let ty = value.data_type();
        let read_as = |to: &DataType| -> Result<Option<i64>> {
            let array =
                value.to_array().and_then(|array| cast::cast_array(&array, to, Mode::Try, self.env.zone));
            Ok(lagoa_table::Value::at(&array.map_err(from_datafusion)?, 0).and_then(|value| value.as_int()))
        };
        if let TableVersion::TimestampAsOf(_) = version {
            // Spark takes one of Hudi's instants for a time.
            let is_instant = |text: &&str| matches!(text.len(), 14 | 17);
            if let Some(Ok(instant)) = value.try_as_str().flatten().filter(is_instant).map(str::parse) {
                return Ok(At::Version(Version(instant)));
            }
            let time = if types::is_string(&ty) || types::is_datetime(&ty) {
                read_as(&types::timestamp())?
            } else {
                None
            };
            return time.map(At::Time).ok_or_else(|| {
                Error::invalid(format!("TIMESTAMP AS OF {expr} names no time"))
                    .hint("write one as '2024-01-31 12:00:00'")
            });
        }
        let at = match value.try_as_str().flatten() {
            Some(text) => {
                Some(text.parse().map_or_else(|_| At::Ref(text.to_owned()), |n| At::Version(Version(n))))
            }
            None if types::is_integral(&ty) => {
                read_as(&DataType::Int64)?.map(|number| At::Version(Version(number)))
            }
            None => None,
        };
        at.ok_or_else(|| {
            Error::invalid(format!("VERSION AS OF {expr} names no version"))
                .hint("give a number that DESCRIBE HISTORY shows, or a branch or tag in quotes")
        })
    }

    async fn table_function(&self, name: &str, args: &[FunctionArg]) -> Result<Arc<dyn TableProvider>> {
        match name.to_lowercase().as_str() {
            STATEMENT_TABLE => {
                let (text, _) = self.text_arguments(args).await?;
                let statement =
                    lagoa_sql::parse(&text.concat()).map_err(|error| Error::invalid(error.message))?;
                let Statement::Inspect(inspect) = statement else {
                    return Err(Error::invalid("only SHOW and DESCRIBE can stand in a FROM clause"));
                };
                in_memory(self.inspect(&inspect).await?)
            }
            _ => Err(Error::unsupported(format!("the table function {name} is not supported")).hint(
                "FROM takes range, read_files, read_kafka, table_changes, and generators such as explode",
            )),
        }
    }

    async fn file_arguments(&self, args: &[FunctionArg]) -> Result<(Location, Options)> {
        let (mut paths, named) = self.text_arguments(args).await?;
        let mut options = Options::of_format(None);
        for (name, value) in named {
            if name.eq_ignore_ascii_case("path") { paths.push(value) } else { options.set(&name, &value)? }
        }
        match paths.as_slice() {
            [path] => Ok((self.location(path).await?, options)),
            _ => Err(Error::invalid("read_files takes one path")
                .hint("write read_files('orders.csv', sep => ';')")),
        }
    }

    /// The values of the arguments without a name, and of those with one.
    pub(crate) async fn text_arguments(
        &self,
        args: &[FunctionArg],
    ) -> Result<(Vec<String>, Vec<(String, String)>)> {
        let (mut unnamed, mut named) = (Vec::new(), Vec::new());
        for arg in args {
            match arg {
                FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => unnamed.push(self.text(value).await?),
                FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), .. } => {
                    named.push((name.value.clone(), self.text(value).await?));
                }
                _ => return Err(Error::invalid(format!("{arg} cannot be an argument of a table function"))),
            }
        }
        Ok((unnamed, named))
    }

    async fn text(&self, expr: &Expr) -> Result<String> {
        match self.value(expr).await? {
            value if value.is_null() => Err(Error::invalid("an argument of a table function is NULL")),
            value => Ok(ScalarValue::to_string(&value)),
        }
    }
}
