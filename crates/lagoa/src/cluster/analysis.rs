//! EXPLAIN ANALYZE of a job: each stage's steps with the sums of its tasks' metrics, joined where stages meet.

use std::collections::BTreeSet;
use std::fmt::Write;

use datafusion::physical_plan::displayable;
use datafusion::physical_plan::metrics::MetricsSet;
use lagoa_cluster::{Report, metrics};
use lagoa_plan::{Node, Plan};
use lagoa_table::wire::Blob;
use serde::{Deserialize, Serialize};

use super::cut::Sketch;
use super::parcel::Arriving;
use super::worker::Account;

/// One step of one task.
#[derive(Serialize, Deserialize)]
pub(super) struct Line {
    depth: usize,
    text: String,
    metrics: Blob,
    /// The number of the stage's input that it reads.
    input: Option<usize>,
}

pub(super) fn lines(plan: &Plan) -> Vec<Line> {
    let (mut lines, mut left) = (Vec::new(), vec![(0, plan)]);
    while let Some((depth, step)) = left.pop() {
        lines.push(Line {
            depth,
            text: displayable(step.as_ref()).one_line().to_string().trim_end().to_owned(),
            metrics: metrics::pack(&step.metrics().unwrap_or_default()),
            input: Node::<Arriving>::of(step).and_then(|rows| rows.input),
        });
        left.extend(step.children().into_iter().rev().map(|input| (depth + 1, input)));
    }
    lines
}

/// `accounts` are those of `attempts`.
pub(super) fn text(stages: &[Sketch], attempts: &[&Report], accounts: &[Account]) -> String {
    let mut text = String::new();
    add_stage(&mut text, (stages, attempts, accounts), stages.len() - 1, 0);
    text
}

fn add_stage(text: &mut String, job: (&[Sketch], &[&Report], &[Account]), stage: usize, depth: usize) {
    let (stages, attempts, accounts) = job;
    let tasks: Vec<_> = attempts.iter().zip(accounts).filter(|(report, _)| report.stage == stage).collect();
    let executors =
        Vec::from_iter(BTreeSet::from_iter(tasks.iter().map(|(report, _)| &*report.executor))).join(", ");
    let _ = writeln!(text, "{}Stage: tasks: {}, executors: [{executors}]", "  ".repeat(depth), tasks.len());
    for (at, line) in tasks.first().into_iter().flat_map(|(_, account)| account.lines.iter().enumerate()) {
        let (depth, indent) = (depth + line.depth + 1, "  ".repeat(depth + line.depth + 1));
        if let Some((how, from)) = line.input.map(|input| &stages[stage].inputs[input]) {
            let _ = writeln!(text, "{indent}{}: {how}", line.text);
            from.iter().for_each(|stage| add_stage(text, job, *stage, depth + 1));
            continue;
        }
        let mut all = MetricsSet::new();
        tasks
            .iter()
            .filter_map(|(_, account)| account.lines.get(at))
            .for_each(|own| metrics::add(&own.metrics, &mut all));
        let all = all.aggregate_by_name().sorted_for_display().timestamps_removed();
        let _ = writeln!(text, "{indent}{}, metrics=[{all}]", line.text);
    }
}
