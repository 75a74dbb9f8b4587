//! One try at a statement: hands it to the code that carries it out.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::ExecutionPlan;
use futures::future::{BoxFuture, FutureExt};
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use lagoa_plan::{Planner, TableRef, tables_in_expr, tables_in_factor, tables_in_query};
use lagoa_sql::ast::{Assignment, MergeAction, Statement};
use lagoa_table::{Error, ErrorKind, Result};
use sqlparser::ast::{Expr, ObjectName, Query, SelectItem, SetExpr, TableFactor, With};

use super::{Pins, Run, Session};
use crate::error::from_datafusion;
use crate::files::{Sampling, export};
use crate::inspect::text_rows;
use crate::rows::Rows;
use crate::{cluster, ddl, dml, load, maintain};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    Run,
    /// Show the plan, and do nothing.
    Explain,
    /// Run, and show the plan with what each step did.
    Analyze,
}

/// Whether the statement changes what is stored. For some that depends on what they name.
fn stores(statement: &Statement) -> bool {
    match statement {
        Statement::CreateView(view) => !view.temporary,
        Statement::Vacuum(vacuum) => !vacuum.dry_run,
        Statement::CopyInto(copy) => copy.validate.is_none(),
        Statement::Query(_)
        | Statement::Call(_)
        | Statement::Refresh(_)
        | Statement::CreateCatalog(_)
        | Statement::DropCatalog { .. }
        | Statement::DropView { .. }
        | Statement::Rename { .. }
        | Statement::Use(_)
        | Statement::Set(_)
        | Statement::Inspect(_)
        | Statement::Explain { .. } => false,
        _ => true,
    }
}

impl Session {
    pub(super) fn execute<'a>(
        &'a self,
        run: &'a Run,
        statement: &'a Statement,
        mode: Mode,
    ) -> BoxFuture<'a, Result<Rows>> {
        async move {
            if mode != Mode::Explain && stores(statement) {
                run.check_writable()?;
                // A view keeps its types without reading the rows that would check them.
                if matches!(run.sampling, Sampling::Undecided)
                    && !matches!(statement, Statement::CreateView(_))
                {
                    return run
                        .with_samples(|run| async move { self.execute(&run, statement, mode).await })
                        .await;
                }
            }
            match statement {
                Statement::Explain { analyze, statement } => {
                    if *analyze {
                        cluster::analyze(run.datafusion.config());
                    }
                    return self
                        .execute(run, statement, if *analyze { Mode::Analyze } else { Mode::Explain })
                        .await;
                }
                Statement::Query(query) => return run.query(query, mode).await,
                Statement::CopyTo(copy) => return export::copy_to(run, copy, mode).boxed().await,
                Statement::Insert(insert) => {
                    return match export::plain_folder(run, insert).boxed().await? {
                        Some(folder) => export::insert(run, insert, folder, mode).boxed().await,
                        None => run.write(statement, mode).boxed().await,
                    };
                }
                Statement::Update(_)
                | Statement::Delete(_)
                | Statement::Merge(_)
                | Statement::Truncate(_) => return run.write(statement, mode).boxed().await,
                Statement::CopyInto(_) | Statement::ApplyChanges(_) if mode == Mode::Analyze => {
                    return Err(nothing_to_analyze());
                }
                Statement::CopyInto(copy) => return load::copy_into(run, copy, mode).boxed().await,
                Statement::ApplyChanges(apply) => return load::apply_changes(run, apply, mode).boxed().await,
                Statement::Optimize(optimize) => {
                    return maintain::optimize(run, optimize, mode).boxed().await;
                }
                Statement::CreateTable(create) if create.query.is_some() || mode == Mode::Run => {
                    return ddl::create_table(run, create, mode).boxed().await;
                }
                _ if mode == Mode::Explain => {
                    return run.plan_rows("No plan: the statement reads and writes no rows.".into());
                }
                Statement::Inspect(inspect) if mode == Mode::Run => {
                    return Ok(Rows::of(run.inspect(inspect).await?, run.env.zone));
                }
                Statement::CreateTable(_) | Statement::Inspect(_) => return Err(nothing_to_analyze()),
                _ if mode == Mode::Analyze => return Err(nothing_to_analyze()),
                Statement::Vacuum(vacuum) => return maintain::vacuum(run, vacuum).boxed().await,
                Statement::Call(call) => return maintain::call(run, call).boxed().await,
                Statement::AlterRef(change) => maintain::alter_ref(run, change).boxed().await?,
                Statement::Restore { table, version } => {
                    return crate::history::restore(run, table, version).boxed().await;
                }
                Statement::Convert(convert) => return crate::convert::convert(run, convert).boxed().await,
                Statement::Set(set) => return self.set(run, set),
                Statement::Use(to) => self.go_to(run, to).await?,
                Statement::CreateCatalog(create) => ddl::create_catalog(self, run, create).boxed().await?,
                Statement::CreateNamespace { name, if_not_exists, comment } => {
                    ddl::create_namespace(run, name, *if_not_exists, comment.as_deref()).boxed().await?
                }
                Statement::CreateVolume(create) => ddl::create_volume(run, create).boxed().await?,
                Statement::DropCatalog { name, if_exists, cascade } => {
                    if let Some(catalog) = optional(run.existing_catalog(name).await, *if_exists)? {
                        ddl::drop_catalog(self, run, &catalog, *cascade).boxed().await?;
                    }
                }
                Statement::DropNamespace { name, if_exists, cascade } => {
                    if let Some(namespace) = optional(run.namespace(name).await, *if_exists)? {
                        run.catalog(&namespace.catalog).drop_namespace(&namespace, *cascade).await?;
                    }
                }
                Statement::DropVolume { name, if_exists } => {
                    if let Some(volume) = optional(run.volume(name).await, *if_exists)? {
                        run.catalog_of(&volume.name).drop_volume(&volume).await?;
                    }
                }
                Statement::AlterTable { table, change } => {
                    ddl::alter_table(run, table, change).boxed().await?
                }
                Statement::Rename { from, to, is_view } => {
                    ddl::rename(self, run, from, to, *is_view).boxed().await?
                }
                Statement::CreateView(create) => ddl::create_view(self, run, create).boxed().await?,
                Statement::DropTable { table, if_exists, purge } => {
                    optional(ddl::drop(self, run, table, false, *purge).await, *if_exists)?;
                }
                Statement::DropView { view, if_exists } => {
                    optional(ddl::drop(self, run, view, true, false).await, *if_exists)?;
                }
                // Every statement looks for new commits, so all that is left to do is to find the table.
                Statement::Refresh(table) => {
                    let (parts, is_path) = super::parts(table);
                    run.find(&parts, is_path).await?;
                }
            }
            Ok(Rows::none())
        }
        .boxed()
    }
}

fn nothing_to_analyze() -> Error {
    Error::unsupported("EXPLAIN ANALYZE takes a query, or a statement that writes rows and is no load")
        .hint("run the statement without it")
}

/// `None` for something that does not exist, if it `may_lack`.
fn optional<T>(found: Result<T>, may_lack: bool) -> Result<Option<T>> {
    match found {
        Err(error) if may_lack && error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// `WITH with SELECT value`.
fn select(with: Option<&With>, value: Option<&Expr>) -> Result<Box<Query>> {
    let Ok(Statement::Query(mut query)) = lagoa_sql::parse("SELECT 1") else {
        return Err(Error::internal("SELECT 1 is no query"));
    };
    if let (SetExpr::Select(select), Some(value)) = (query.body.as_mut(), value) {
        select.projection = vec![SelectItem::UnnamedExpr(value.clone())];
    }
    query.with = with.cloned();
    Ok(query)
}

/// A write's keyword, the table that it changes, and what else it reads.
fn parts_of_write(statement: &Statement) -> Result<(&'static str, &ObjectName, Vec<TableRef>)> {
    fn name(target: &TableFactor) -> Result<&ObjectName> {
        if let TableFactor::Table { name, .. } = target {
            Ok(name)
        } else {
            Err(Error::internal("a target is no table"))
        }
    }
    fn values(assignments: &[Assignment]) -> impl Iterator<Item = &Expr> {
        assignments.iter().map(|(_, value)| value)
    }
    let (mut tables, mut exprs): (_, Vec<&Expr>) = (Vec::new(), Vec::new());
    let (verb, target, with) = match statement {
        Statement::Insert(insert) => {
            tables = tables_in_query(&insert.source);
            exprs.extend(
                insert.partition.iter().filter_map(|(_, value)| value.as_ref()).chain(&insert.replace_where),
            );
            ("INSERT", &insert.table, &insert.with)
        }
        Statement::Update(update) => {
            exprs.extend(values(&update.assignments).chain(&update.filter));
            ("UPDATE", name(&update.target)?, &update.with)
        }
        Statement::Delete(delete) => {
            exprs.extend(&delete.filter);
            ("DELETE", name(&delete.target)?, &delete.with)
        }
        Statement::Merge(merge) => {
            tables = tables_in_factor(&merge.source);
            exprs.push(&merge.on);
            for clause in &merge.clauses {
                exprs.extend(&clause.condition);
                if let MergeAction::Update(assignments) | MergeAction::Insert(assignments) = &clause.action {
                    exprs.extend(values(assignments));
                }
            }
            ("MERGE", name(&merge.target)?, &merge.with)
        }
        Statement::Truncate(table) => ("TRUNCATE", table, &None),
        _ => return Err(Error::internal("the statement is no write")),
    };
    let in_exprs: Vec<_> = exprs.into_iter().flat_map(tables_in_expr).collect();
    load::refuse_secrets(&in_exprs, "the statement's condition")?;
    tables.extend(in_exprs);
    if let Some(with) = with {
        let defined = |name: &str| {
            with.cte_tables.iter().any(|cte| cte.alias.name.value.to_lowercase() == name.to_lowercase())
        };
        tables.retain(|table| {
            table.is_path || table.args.is_some() || !matches!(&table.name[..], [name] if defined(name))
        });
        tables.extend(tables_in_query(&*select(Some(with), None)?));
    }
    Ok((verb, target, tables))
}

impl Run {
    pub(crate) fn check_writable(&self) -> Result<()> {
        if self.engine.read_only {
            return Err(Error::unsupported("the session is read-only, and this statement would write")
                .hint("start Lagoa without --read-only"));
        }
        Ok(())
    }

    /// Refuses `what` in a confined session. It is for all that reaches out other than through storage.
    pub(crate) fn unless_confined(&self, what: &str) -> Result<()> {
        if self.engine.confined {
            return Err(Error::unsupported(format!(
                "the session is confined to its warehouse, so it refuses {what}"
            )));
        }
        Ok(())
    }

    /// Refuses a place that a confined session may not reach, for a statement that only records it.
    pub(crate) async fn check_reachable(&self, place: &lagoa_table::Location) -> Result<()> {
        if self.engine.confined {
            self.host().storage.stat(place).await?;
        }
        Ok(())
    }

    pub(crate) async fn plan(&self, query: &Query) -> Result<(LogicalPlan, Pins)> {
        let pins = Pins::of(self, tables_in_query(query)).await?;
        let plan = Planner::new(&pins, &self.env).query(query).and_then(|rows| rows.finish());
        Ok((plan.map_err(from_datafusion)?, pins))
    }

    pub(crate) async fn physical(&self, plan: &LogicalPlan) -> Result<Arc<dyn ExecutionPlan>> {
        self.datafusion.create_physical_plan(plan).await.map_err(from_datafusion)
    }

    pub(crate) fn stream(
        &self,
        plan: Arc<dyn ExecutionPlan>,
    ) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let batches = cluster::execute(plan, self.datafusion.task_ctx())?;
        Ok(batches
            .map_err(from_datafusion)
            .try_filter(|batch| std::future::ready(batch.num_rows() > 0))
            .boxed())
    }

    /// The first row of `plan`, if it has one.
    pub(crate) async fn first_row(&self, plan: &LogicalPlan) -> Result<Option<RecordBatch>> {
        Ok(self.stream(self.physical(plan).await?)?.try_next().await?.map(|batch| batch.slice(0, 1)))
    }

    /// The value of an expression that reads no row, but may have subqueries.
    pub(crate) async fn value(&self, expr: &Expr) -> Result<ScalarValue> {
        if let Ok(value) = lagoa_plan::constant(expr, &self.env) {
            return Ok(value);
        }
        let row = self.first_row(&self.plan(&*select(None, Some(expr))?).await?.0).await?;
        let column = row.as_ref().and_then(|row| row.columns().first());
        column
            .map_or(Ok(ScalarValue::Null), |column| ScalarValue::try_from_array(column, 0))
            .map_err(from_datafusion)
    }

    async fn query(&self, query: &Query, mode: Mode) -> Result<Rows> {
        let (logical, _) = self.plan(query).await?;
        let plan = self.physical(&logical).await?;
        match mode {
            Mode::Run => {
                // An early failure is the statement's own, so it can be run again another way.
                let mut batches = self.stream(plan)?.fuse();
                let first = batches.try_next().await?;
                let batches = stream::iter(first.map(Ok)).chain(batches).boxed();
                return Ok(Rows::new(logical.schema().as_arrow(), batches, self.env.zone));
            }
            Mode::Explain => {}
            Mode::Analyze => self.stream(plan.clone())?.try_for_each(|_| std::future::ready(Ok(()))).await?,
        }
        self.plan_rows(cluster::show(&plan, mode == Mode::Analyze, self.datafusion.config()))
    }

    pub(crate) fn plan_rows(&self, plan: String) -> Result<Rows> {
        Ok(Rows::of(text_rows(["plan"], vec![[Some(plan.trim_end().to_owned())]])?, self.env.zone))
    }

    async fn write(&self, statement: &Statement, mode: Mode) -> Result<Rows> {
        let (verb, name, tables) = parts_of_write(statement)?;
        let pins = Pins::of(self, tables).await?;
        let (target, reads_target) = pins.target(self, name, verb).await?;
        let cx = self.context(&pins, reads_target);
        let write = match statement {
            Statement::Insert(insert) => dml::insert(cx, target, insert).await,
            Statement::Update(update) => dml::update(cx, target, update).await,
            Statement::Delete(delete) => dml::delete(cx, target, delete).await,
            Statement::Merge(merge) => dml::merge(cx, target, merge).await,
            _ => dml::truncate(cx, target).await,
        };
        self.finish(write?, mode).await
    }

    pub(crate) fn context<'a>(&'a self, pins: &'a Pins, reads_target: bool) -> dml::Context<'a> {
        dml::Context {
            planner: Planner::new(pins, &self.env),
            state: &self.datafusion,
            env: &self.env,
            dynamic_overwrite: self.state.dynamic_overwrite(),
            auto_merge: self.state.evolves_schemas(),
            note: self.state.note(),
            upserts: self.state.upserts(),
            reads_target,
        }
    }

    pub(crate) async fn finish(&self, write: dml::Write, mode: Mode) -> Result<Rows> {
        if mode != Mode::Run {
            return self.plan_rows(write.explain(mode == Mode::Analyze).await?);
        }
        let written = write.run().await?;
        Rows::of_write(written.version, written.counts)
    }
}
