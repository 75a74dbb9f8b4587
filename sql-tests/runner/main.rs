//! The one test binary that links the engine. It finds its cases when it runs, so a new script needs
//! no build. docs/testing.md says how to write them.

mod answers;
mod corpus;
mod safety;
mod scripts;

use std::env;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use lagoa_slt::Engine;
use libtest_mimic::{Arguments, Failed};

/// More than one, so that plans are partitioned, and the same on every machine.
const THREADS: usize = 3;

type Outcome<T = ()> = Result<T, Failed>;

fn main() -> Outcome<ExitCode> {
    let root = root()?;
    let mut trials = scripts::trials(&root)?;
    trials.extend(answers::trials(&root)?);
    trials.extend(corpus::trials()?);
    trials.extend(safety::trials());
    Ok(libtest_mimic::run(&Arguments::from_args(), trials).exit_code())
}

/// The checkout that holds the working directory.
fn root() -> Outcome<PathBuf> {
    let here = env::current_dir()?;
    let root = here.ancestors().find(|folder| folder.join("sql-tests/scripts").is_dir());
    Ok(root.ok_or("run this inside a checkout of Lagoa")?.to_owned())
}

fn settings(warehouse: &Path) -> lagoa::Builder {
    let builder = lagoa::Session::builder().warehouse(warehouse).threads(THREADS);
    env::var("LAGOA_TEST_CLUSTER").into_iter().fold(builder, lagoa::Builder::cluster)
}

fn open(warehouse: &Path) -> lagoa::Result<Engine> {
    Engine::open(settings(warehouse))
}

/// A test is named for its file: `scripts/dml/merge`.
fn name(root: &Path, file: &Path) -> Outcome<String> {
    Ok(file.strip_prefix(root.join("sql-tests"))?.with_extension("").display().to_string())
}

/// Fails with every miss, so that one run shows all that is wrong.
fn verdict(misses: &[String]) -> Outcome {
    match misses {
        [] => Ok(()),
        [miss] => Err(miss.into()),
        _ => Err(format!("{}\n{} misses", misses.join("\n"), misses.len()).into()),
    }
}
