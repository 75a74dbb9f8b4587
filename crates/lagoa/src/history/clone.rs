//! CLONE: a new table with the definition and the rows of another, and a history of its own.
//!
//! A shallow clone names its source's files, and a deep one writes the rows again. Neither ever
//! writes or deletes in its source's folder.

use std::sync::Arc;

use lagoa_sql::ast::CloneSource;
use lagoa_table::{
    At, Change, Error, Marks, Metadata, Operation, OperationKind, Predicate, Result, Snapshot, TableLog,
    Writer, carry_marks, moves_between,
};

use super::missing::{explain_missing, require_files};
use super::{bytes, report};
use crate::catalog::Format;
use crate::dml::allowed;
use crate::maintain::copy_rows;
use crate::rows::Rows;
use crate::scan::Table;
use crate::session::{Found, Run, parts};
use crate::write::{Purpose, Sink};

/// The table to clone, at the version that the statement names.
pub(crate) async fn clone_source(run: &Run, source: &CloneSource) -> Result<(Format, Table)> {
    let (parts, is_path) = parts(&source.table);
    let Found::Table { name, format, root, at } = run.find(&parts, is_path).await? else {
        return Err(Error::unsupported(format!("CLONE needs a table, and {} is none", source.table))
            .hint("copy its rows with CREATE TABLE t AS SELECT"));
    };
    let at = match &source.version {
        Some(_) if at != At::Head => {
            return Err(
                Error::invalid(format!("{} already names a version", source.table)).hint("leave AS OF out")
            );
        }
        Some(version) => run.version(version).await?,
        None => at,
    };
    let table = run.load(name.as_ref(), format, &root, &at).await?;
    Ok((Format::named(table.log.format())?, table))
}

/// Makes the table of `log`, which is at `base` if it exists, a clone that is defined as `wanted`.
pub(crate) async fn clone_table(
    run: &Run,
    (log, base): (Arc<dyn TableLog>, Option<Snapshot>),
    source: &Table,
    wanted: Metadata,
    is_shallow: bool,
) -> Result<Rows> {
    let (root, origin) = (log.root(), source.log.root());
    if root.holds(origin) || origin.holds(root) {
        return Err(Error::invalid(format!(
            "a clone at {root} would share a folder with its source, {origin}"
        ))
        .hint("choose another place; RESTORE takes a table back to one of its own versions"));
    }
    let mut operation = Operation { note: run.state.note(), ..Operation::new(OperationKind::Clone) };
    operation
        .parameters
        .extend([("source".into(), source.name.clone()), ("isShallow".into(), is_shallow.to_string())]);
    operation
        .parameters
        .extend(source.snapshot.version.map(|number| ("sourceVersion".into(), number.to_string())));
    let mut change = Change::new(run.host().ids.next(), operation);
    let mut replaced_marks = Marks::new();
    if let Some(snapshot) = base.clone() {
        replaced_marks = log.marks(&snapshot).await?;
        allowed(&snapshot.can.no_removals)?;
        let replaced = Table { name: root.to_string(), log: log.clone(), snapshot };
        change.removed = replaced.list(Predicate::ALL).await?.files;
    }
    let files = source.list(Predicate::ALL).await?.files;
    let (count, size) = (files.len() as u64, bytes(&files));
    let writer: Arc<dyn Writer> =
        log.begin_clone(base.as_ref(), (origin, &source.snapshot), wanted, is_shallow).await?.into();
    // The clone has the rows that were loaded, so it must not load them again.
    let marks = carry_marks(source.log.as_ref(), &source.snapshot, log.as_ref()).await?;
    change.marks = moves_between(&replaced_marks, &marks);
    if is_shallow {
        if let Err(error) = require_files(source, &files).await {
            return Err(explain_missing(source, error).await);
        }
        change.adopted = files;
    } else {
        let sink = Sink::new(log.as_ref(), writer.clone(), run.datafusion.task_ctx(), Purpose::Insert)?;
        sink.settle(copy_rows(run, source, files, &sink).await, &mut change).await?;
        change.operation.counts.inserted = change.added.iter().map(|file| file.rows).sum();
    }
    let version = run.progress().land(None, log.as_ref(), writer.as_ref(), base.as_ref(), &change).await?;
    let counts = [
        ("source_table_size", size),
        ("source_num_of_files", count),
        ("num_removed_files", change.removed.len() as u64),
        ("num_copied_files", change.added.len() as u64),
        ("removed_files_size", bytes(&change.removed)),
        ("copied_files_size", change.added.iter().map(|file| file.size).sum()),
    ];
    report(run, version, &counts)
}
