//! An INSERT for loads: it takes columns by name, and shows each row that breaks a rule to its caller.

use std::sync::Arc;

use arrow::array::{RecordBatch, new_null_array};
use arrow::compute::{concat_batches, filter_record_batch, is_not_null};
use arrow::datatypes::DataType;
use datafusion::logical_expr::{Expr, LogicalPlan, lit};
use futures::TryStreamExt;
use lagoa_plan::Relation;
use lagoa_spark::cast::{Mode, cast};
use lagoa_spark::kernel::Kernel;
use lagoa_spark::{Env, Typed, functions, types};
use lagoa_table::{Error, OperationKind, Result, WriteMode};

use super::assign::{Structs, store};
use super::evolve::Evolution;
use super::insert::inserting;
use super::kernels::Described;
use super::plan::Write;
use super::rows::{ACTION, case, named, project};
use super::target::Destination;
use super::{Context, Ours};
use crate::cluster;
use crate::error::suggest;
use crate::load::Rejects;
use crate::scan::{Listing, Table, to_datafusion};

/// The column in which a row's [`Screen::evidence`] travels.
pub(super) const EVIDENCE: &str = "evidence";

pub(crate) struct Appended {
    pub relation: Relation,
    /// The table's name for each value.
    pub values: Vec<(String, Typed)>,
    pub evolves: bool,
    /// Where each row comes from, and what becomes of a bad one. Without it, a bad row fails as in an INSERT.
    pub screen: Option<(Typed, Arc<Rejects>)>,
}

pub(super) struct Screen {
    /// A struct of the row's origin, the row as the source gave it, and why its values do not fit, if so.
    pub(super) evidence: Typed,
    may_misfit: bool,
    rejects: Arc<Rejects>,
}

pub(crate) async fn append(mut cx: Context<'_>, table: Table, rows: Appended) -> Result<Write> {
    let mut metadata = table.snapshot.metadata.as_ref().clone();
    let evolution = Evolution::of(&table.snapshot, false);
    for (name, value) in rows.values.iter().filter(|_| rows.evolves) {
        evolution.add(&mut metadata, name, &value.ty)?;
    }
    let destination = Destination::open(table, Vec::new(), Some(metadata)).await?;
    let schema = &destination.metadata().schema;
    let (mut values, mut misfits) = (vec![None; schema.fields.len()], Vec::new());
    for (name, value) in &rows.values {
        let (at, field) = schema.column(name).ok_or_else(|| {
            let otherwise =
                "add it with COPY_OPTIONS ('mergeSchema' = 'true'), or choose the columns in a SELECT";
            Error::invalid(format!("{} has no column `{name}`", destination.table.name)).hint(suggest(
                name,
                schema.fields.iter().map(|field| field.name.as_str()),
                otherwise,
            ))
        })?;
        let column = field.to_arrow_column();
        let (from, to) = (&value.ty, column.data_type());
        let mut stored = store(value.clone(), &field.name, to, Structs::ByNameOrNull, cx.env)?;
        let always_fits = from == to || from.is_null() || types::is_string(from) && types::is_string(to);
        if rows.screen.is_some() && !always_fits && !to.is_nested() {
            stored = cast(value.clone(), to, Mode::Try, cx.env).ours()?;
            let reason = format!("the value for `{}` is no {}", field.name, types::sql_name(to));
            misfits.push((value.expr.clone().is_not_null().and(stored.expr.clone().is_null()), lit(reason)));
        }
        if values[at].replace(stored).is_some() {
            return Err(Error::invalid(format!("column `{}` is given more than once", field.name))
                .hint("keep one value for it"));
        }
    }
    let mut planner = destination.rows(&mut cx)?;
    if let Some((origin, rejects)) = rows.screen {
        let may_misfit = !misfits.is_empty();
        let misfit = if may_misfit {
            Typed::new(case(None, misfits, None), DataType::Utf8)
        } else {
            Typed::literal("")
        };
        let parts = [("origin", origin), ("row", structure(rows.values, cx.env)?), ("misfit", misfit)];
        let evidence = structure(parts.map(|(name, part)| (name.to_owned(), part)), cx.env)?;
        planner.screen = Some(Screen { evidence, may_misfit, rejects });
    }
    let stream = inserting(&mut cx, &planner, rows.relation, values).await?;
    let mut write = appending(&cx, destination).await?;
    write.streams.push(stream);
    Ok(write)
}

/// A write of no row, with which marks can be committed.
pub(crate) async fn append_nothing(cx: &Context<'_>, table: Table) -> Result<Write> {
    appending(cx, Destination::open(table, Vec::new(), None).await?).await
}

async fn appending(cx: &Context<'_>, destination: Destination) -> Result<Write> {
    let mut operation = cx.operation(OperationKind::Append);
    operation.parameters.insert("mode".into(), "Append".into());
    let (reads, target) =
        (destination.reads(cx, None).await?, destination.target(Listing::empty(), WriteMode::Rewrite));
    Ok(destination.write(cx, operation, reads, target))
}

fn structure(fields: impl IntoIterator<Item = (String, Typed)>, env: &Env) -> Result<Typed> {
    let args = fields.into_iter().flat_map(|(name, value)| [Typed::literal(name), value]);
    functions::call("named_struct", args.collect(), env).ours()
}

impl Write {
    /// Names in the history the statement for which this write stands.
    pub(crate) fn made_by(mut self, statement: &str) -> Self {
        self.operation.parameters.insert("statement".into(), statement.into());
        self
    }

    /// Computes and checks every row of an append, writes none, and gives the first `count`.
    pub(crate) async fn rehearse(&self, count: usize) -> Result<RecordBatch> {
        let (schema, mut first) = (Arc::new(self.writer.metadata().schema.to_arrow()), Vec::new());
        for stream in &self.streams {
            let mut batches = cluster::execute(stream.plan.clone(), self.context.clone())?;
            while let Some(batch) = batches.try_next().await.ours()? {
                let batch = filter_record_batch(&batch, &is_not_null(batch.column(0))?)?;
                let room = count - first.iter().map(RecordBatch::num_rows).sum::<usize>();
                let values = &batch.columns()[batch.num_columns() - stream.carried.len()..];
                let rows = RecordBatch::try_new(schema.clone(), values.to_vec())?;
                first.extend((room > 0).then(|| rows.slice(0, room.min(rows.num_rows()))));
            }
        }
        Ok(concat_batches(&schema, &first)?)
    }
}

/// Takes the origin, the reason and the JSON of rows that cannot be stored. Unless it fails, they get no action.
pub(super) fn rejecting(rejects: Arc<Rejects>) -> Kernel {
    let kernel = Kernel::new("reject", DataType::Int32, move |a| {
        rejects.take(&a.array(0)?, &a.array(1)?, &a.array(2)?).map_err(to_datafusion)?;
        Ok(new_null_array(&DataType::Int32, a.rows))
    });
    kernel.volatile().described(&Described::Reject)
}

impl Screen {
    /// `plan` without its evidence, and with no action for a row that misfits or of which a rule is not true.
    pub(super) fn apply(
        &self,
        plan: LogicalPlan,
        rules: Vec<(String, Expr)>,
        env: &Env,
    ) -> Result<LogicalPlan> {
        let part =
            |name| functions::field(Typed::new(named(EVIDENCE), self.evidence.ty.clone()), name, env).ours();
        let misfit = part("misfit")?.expr;
        let mut reasons = Vec::from_iter(self.may_misfit.then(|| (misfit.clone().is_not_null(), misfit)));
        reasons.extend(
            rules
                .into_iter()
                .map(|(rule, holds)| (holds.is_not_true(), lit(format!("the row breaks {rule}")))),
        );
        let columns = plan.schema().columns().into_iter().filter(|column| column.name != EVIDENCE);
        let mut exprs: Vec<_> = columns.map(Expr::Column).collect();
        if !reasons.is_empty() {
            let reason = Typed::new(case(None, reasons, None), DataType::Utf8);
            let row = part("row")?;
            let text = functions::call("to_json", vec![row.clone()], env);
            let text = text.or_else(|_| cast(row, &DataType::Utf8, Mode::Explicit, env)).ours()?;
            let rejected =
                rejecting(self.rejects.clone()).call(vec![part("origin")?, reason.clone(), text]).expr;
            exprs[0] = case(None, [(reason.expr.is_null(), named(ACTION))], Some(rejected)).alias(ACTION);
        }
        project(plan, exprs)
    }
}
