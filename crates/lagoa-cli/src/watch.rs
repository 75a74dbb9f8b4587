//! `--watch`: plays scripts again and again, with a line for each commit.
//!
//! A load consumes nothing unless it commits, so a round may fail, or be stopped, at any point.

use std::collections::HashSet;
use std::future::pending;
use std::time::{Duration, Instant};

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::Int64Type;
use futures::TryStreamExt;
use lagoa::{Commit, ErrorKind, Outcome};
use tokio::signal::unix::{SignalKind, signal};

use crate::failure::{Failure, Result};
use crate::interrupt::Interrupt;
use crate::script::{self, Script};
use crate::shell::Shell;
use crate::terminal::log;
use crate::{commands, terminal};

/// How many rounds in a row may fail for another reason than storage, as they do on a half-written file.
const MOST_FAILURES: u32 = 5;
const LONGEST_DELAY: Duration = Duration::from_secs(60);

/// The columns of a write's row that its line shows, unless they are 0.
const COUNTS: [(&str, &str); 4] = [
    ("rows_inserted", "inserted"),
    ("rows_updated", "updated"),
    ("rows_deleted", "deleted"),
    ("rows_quarantined", "quarantined"),
];

/// Reads the value of the flag.
pub fn interval(text: &str) -> std::result::Result<Duration, String> {
    let interval = humantime::parse_duration(text).ok().filter(|interval| !interval.is_zero());
    interval.ok_or_else(|| "write a length of time, such as 500ms, 10s or 5m".into())
}

/// Passes the first SIGINT or SIGTERM on, and returns at the second.
pub async fn listen(interrupt: &Interrupt) {
    let (Ok(mut int), Ok(mut term)) = (signal(SignalKind::interrupt()), signal(SignalKind::terminate()))
    else {
        return pending().await;
    };
    for _ in 0..2 {
        tokio::select! {
            _ = int.recv() => interrupt.press(),
            _ = term.recv() => interrupt.press(),
        }
    }
}

pub fn run(shell: &mut Shell, scripts: &[Script], interval: Duration) -> Result {
    let mut watch = Watch { shell, reported: HashSet::new() };
    // The rounds that have failed in a row, and of those the ones whose fault is not known to pass.
    let (mut failures, mut doubtful, mut has_worked) = (0_u32, 0, false);
    loop {
        let start = Instant::now();
        match watch.round(scripts) {
            Ok(()) => (failures, doubtful, has_worked) = (0, 0, true),
            Err((Failure::Failed(report), Some(kind))) => {
                let passes =
                    matches!(kind, ErrorKind::Storage | ErrorKind::Conflict | ErrorKind::UnknownOutcome);
                (failures, doubtful) = (failures + 1, doubtful + u32::from(!passes));
                if !passes && (!has_worked || doubtful == MOST_FAILURES) {
                    return Err(Failure::Failed(report));
                }
                log(&format!("the round failed, and will be tried again: {report}"));
            }
            Err((Failure::Cancelled, _)) => break,
            Err((failure, _)) => return Err(failure),
        }
        let delay = interval.saturating_mul(1 << failures.min(16)).min(LONGEST_DELAY.max(interval));
        let wait = watch.shell.interrupt.guard(async {
            tokio::time::sleep(delay.saturating_sub(start.elapsed())).await;
            Ok(())
        });
        if watch.shell.runner.handle().block_on(wait).is_err() {
            break;
        }
    }
    log("stopped");
    Ok(())
}

struct Watch<'a> {
    shell: &'a mut Shell,
    /// The files that changed after they were loaded, each of which is told once.
    reported: HashSet<String>,
}

impl Watch<'_> {
    /// Runs as in a new session. A failure comes with its kind, if it is the engine's.
    fn round(&mut self, scripts: &[Script]) -> std::result::Result<(), (Failure, Option<ErrorKind>)> {
        self.shell.runner.session = self.shell.runner.session.fork();
        for script in scripts {
            for step in script::steps(&script.text) {
                let outcome = if step.is_command() {
                    commands::run(self.shell, step.text)
                } else {
                    self.statement(step.text)
                };
                outcome.map_err(|failure| match failure {
                    Failure::Engine(error) => {
                        (Failure::Failed(script.explain(&error, &step)), Some(error.kind()))
                    }
                    other => (other, None),
                })?;
            }
        }
        Ok(())
    }

    /// Prints a query's rows, and logs a write.
    fn statement(&mut self, sql: &str) -> Result {
        let (start, Shell { runner, output, .. }) = (Instant::now(), &mut *self.shell);
        let (row, progress) = runner.run(sql, async |mut rows, bar| match rows.written() {
            Some(_) => Ok(rows.try_next().await?),
            None => output.print(rows, false, bar).await.map(|_| None),
        })?;
        for file in row.iter().flat_map(changed_files) {
            if self.reported.insert(file.clone()) {
                log(&format!("warning: {file} has changed since it was loaded, and is not loaded again"));
            }
        }
        if let Some(Commit { table, outcome: Outcome::Landed(Some(version)), .. }) = progress.commit() {
            let count = |column: &str| {
                Some(row.as_ref()?.column_by_name(column)?.as_primitive_opt::<Int64Type>()?.value(0))
            };
            let counts =
                COUNTS.iter().filter_map(|(column, words)| Some((count(column).filter(|n| *n > 0)?, words)));
            let counts: String = counts.map(|(count, words)| format!(", {count} {words}")).collect();
            let files = count("files_loaded").filter(|files| *files > 0);
            let files =
                files.map_or(String::new(), |files| format!(", {}", terminal::counted(files, "file")));
            log(&format!(
                "{table}: version {version}{files}{counts}, in {}",
                terminal::time(start.elapsed())
            ));
        }
        Ok(())
    }
}

fn changed_files(row: &RecordBatch) -> Vec<String> {
    let names = row
        .column_by_name("changed_files")
        .and_then(|list| list.as_list_opt::<i32>()?.values().as_string_opt::<i32>());
    names.into_iter().flatten().flatten().map(str::to_owned).collect()
}
