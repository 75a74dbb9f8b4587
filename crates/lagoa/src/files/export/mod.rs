//! `COPY … TO`, and `INSERT` into a plain folder.

mod csv;
mod format;
mod insert;
mod json;
mod parquet;
mod publish;
mod text;
mod write;

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use datafusion::logical_expr::LogicalPlan;
use lagoa_sql::ast::CopyTo;
use lagoa_table::{Entry, Error, Location, Result};

pub(crate) use insert::{insert, plain_folder};
pub use text::TextEncoder;

use self::format::Output;
use self::publish::Staging;
use self::write::{Layout, Writer};
use super::{format_of, list};
use crate::catalog::Format;
use crate::rows::Rows;
use crate::session::{Mode, Run};

/// Rows on their way to files.
struct Export {
    plan: LogicalPlan,
    output: Output,
    path: Location,
    /// `None` for a single file. For a folder, the columns that name the folders below it.
    partition_by: Option<Vec<String>>,
    /// The files that the new ones take the place of.
    replaced: Vec<Entry>,
    /// Whether those stay that lie in a partition which gets no new file.
    is_dynamic: bool,
}

impl Export {
    /// `report` makes the result of the numbers of rows and of files.
    async fn run(
        self,
        run: &Run,
        mode: Mode,
        report: impl FnOnce(u64, usize) -> Result<Rows>,
    ) -> Result<Rows> {
        refuse_in_table(run, &self.path, self.partition_by.is_some()).await?;
        let (layout, plan) = Layout::of(self.plan, self.partition_by.as_deref().unwrap_or_default())?;
        // A type that the format lacks is refused before any row is computed.
        self.output.encoder(run, &layout.schema)?;
        let plan = run.physical(&plan).await?;
        let shown = |has_run| {
            let text = crate::cluster::show(&plan, has_run, run.datafusion.config());
            let lines: String = text.lines().map(|line| format!("\n  {line}")).collect();
            run.plan_rows(format!("Export: {} as {}{lines}", self.path, self.output.format))
        };
        if mode == Mode::Explain {
            return shown(false);
        }
        let batches = run.stream(plan.clone())?;
        let mut staging = Staging::start(run, &self.path, self.partition_by.is_some()).await?;
        let rows = Writer { run, output: &self.output, layout, staging: &mut staging }.write(batches).await;
        if rows.is_err() {
            staging.discard().await;
        }
        let rows = rows?;
        let mut replaced: Vec<_> = self.replaced.into_iter().map(|file| file.location).collect();
        replaced.retain(|file| !self.is_dynamic || staging.adds_to(&file.parent()));
        let files = staging.publish(replaced).await?;
        if mode == Mode::Analyze { shown(true) } else { report(rows, files) }
    }
}

/// A table takes a stray file for garbage, and an overwrite would delete its own.
async fn refuse_in_table(run: &Run, path: &Location, is_folder: bool) -> Result<()> {
    let mut folder = if is_folder { path.clone() } else { path.parent() };
    while folder != folder.parent() {
        match Format::detect(run.host(), &folder).await {
            Ok(Some(format)) => {
                let format = format.name();
                return Err(Error::invalid(format!("{path} lies in the {format} table {folder}")).hint(
                    format!("choose a path outside it, or write to the table as {format}.`{folder}`"),
                ));
            }
            Ok(None) => folder = folder.parent(),
            // The folders above may not be ours to read.
            Err(_) if folder != *path => break,
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// The data files under `folder`, which must all be of `format`.
async fn files_in(run: &Run, folder: &Location, format: &str) -> Result<Vec<Entry>> {
    let entry = run.host().storage.stat(folder).await?;
    let files = list::under(run.host(), entry.into_iter().collect()).await?;
    for file in &files {
        let is_linked = file.link.is_some();
        if is_linked || run.reader().detect(folder, std::slice::from_ref(file)).await.ok() != Some(format) {
            let what =
                if is_linked { "is reached by a link".to_owned() } else { format!("is no {format} file") };
            return Err(Error::invalid(format!("{} {what}, so {folder} is not written to", file.location))
                .hint("choose a folder of its own for the rows"));
        }
    }
    Ok(files)
}

pub(crate) async fn copy_to(run: &Run, copy: &CopyTo, mode: Mode) -> Result<Rows> {
    let path = run.location(&copy.path).await?;
    let existing = run.host().storage.stat(&path).await?;
    let is_folder = copy.path.ends_with('/')
        || !copy.partition_by.is_empty()
        || existing.as_ref().is_some_and(|at| at.is_folder);
    let implied = format_of(path.name()).or(is_folder.then_some("parquet"));
    let output = Output::new(implied, if is_folder { "" } else { path.name() }, &copy.options)?;
    let mut replaced = match existing {
        Some(file) if !file.is_folder && is_folder => return Err(not_a_folder(&path)),
        Some(file) if !file.is_folder => vec![file],
        _ if is_folder => files_in(run, &path, &output.format).await?,
        _ if output.appends => return Err(not_a_folder(&path)),
        _ => Vec::new(),
    };
    if output.appends && is_folder {
        let (keys, _) = list::folder_values(&path, &replaced)?;
        if !replaced.is_empty() && keys.join("/").to_lowercase() != copy.partition_by.join("/").to_lowercase()
        {
            return Err(Error::invalid(format!("{path} is partitioned otherwise"))
                .hint(format!("its folders are by ({})", keys.join(", "))));
        }
        replaced.clear();
    } else if !replaced.is_empty() && !output.overwrites {
        let hint = if is_folder {
            "add the option OVERWRITE or APPEND"
        } else {
            "add the option OVERWRITE to replace it"
        };
        return Err(Error::already_exists(format!("{path} already exists")).hint(hint));
    }
    let (plan, _) = run.plan(&copy.query).await?;
    let partition_by = is_folder.then(|| copy.partition_by.clone());
    let report = |rows: u64, files: usize| {
        let cell = |count| Arc::new(Int64Array::from(vec![count])) as ArrayRef;
        let counts = RecordBatch::try_from_iter([
            ("rows_written", cell(rows as i64)),
            ("files_written", cell(files as i64)),
        ])?;
        Ok(Rows::of(counts, run.env.zone))
    };
    Export { plan, output, path, partition_by, replaced, is_dynamic: false }.run(run, mode, report).await
}

fn not_a_folder(path: &Location) -> Error {
    Error::invalid(format!("{path} is no folder"))
        .hint("name a folder, with a / at its end, or replace one file with COPY … TO and OVERWRITE")
}
