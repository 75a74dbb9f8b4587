//! The `lagoa` binary: flags, scripts, the prompt, and results as text.
//!
//! The main thread only listens for Ctrl-C, so a busy engine cannot keep it from being heard.

mod advice;
mod allocator;
mod args;
mod avro;
mod bar;
mod cluster;
mod commands;
mod completions;
mod config;
mod failure;
mod feed;
mod interrupt;
mod manual;
mod output;
mod repl;
mod runner;
mod script;
mod secrets;
mod shell;
mod status;
mod terminal;
mod test;
mod watch;

use std::io::{self, IsTerminal};
use std::{env, panic, process};

use tokio::runtime::Builder;

use crate::args::{Args, Command, Input};
use crate::failure::{Failure, Result};
use crate::interrupt::Interrupt;
use crate::script::Script;
use crate::shell::Shell;

fn main() {
    // A panic is reported as the failure of its statement.
    if env::var_os("RUST_BACKTRACE").is_none() {
        panic::set_hook(Box::new(|_| {}));
    }
    let args = Args::read();
    let signals = Builder::new_current_thread().enable_all().thread_stack_size(lagoa::STACK_SIZE).build();
    let outcome = match &signals {
        Ok(signals) => signals.block_on(supervise(args)),
        Err(error) => Err(Failure::Failed(format!("cannot start: {error}"))),
    };
    if let Err(failure) = outcome {
        failure.report();
        process::exit(failure.status());
    }
}

async fn supervise(args: Args) -> Result {
    if let Some(Command::Cluster(server)) = &args.subcommand {
        return server.run(&args).await;
    }
    let interactive = args.subcommand.is_none() && args.inputs.is_empty() && io::stdin().is_terminal();
    let interrupt = Interrupt::default();
    let for_shell = interrupt.clone();
    let is_watch = args.watch.is_some();
    let signals = async {
        if is_watch { watch::listen(&interrupt).await } else { interrupt.listen(interactive).await }
    };
    let work = async { tokio::task::spawn_blocking(move || run(args, interactive, for_shell)).await };
    tokio::select! {
        // Listen first: the line editor puts back whichever signal handler it found.
        biased;
        () = signals => {
            terminal::notice("cancelled; a write commits whole or not at all, and DESCRIBE HISTORY shows which");
            Err(Failure::Cancelled)
        }
        done = work => done.map_err(|panic| Failure::Failed(format!("internal error: {panic}")))?,
    }
}

fn run(args: Args, interactive: bool, interrupt: Interrupt) -> Result {
    match &args.subcommand {
        Some(Command::Test(test)) => test.run(&args),
        Some(Command::Avro(avro)) => avro.run(),
        Some(Command::Completions(completions)) => completions.print(),
        Some(Command::Cluster(_)) => Ok(()),
        None if interactive => repl::run(&mut Shell::open(&args, interrupt)?),
        None => run_scripts(&args, interrupt),
    }
}

fn run_scripts(args: &Args, interrupt: Interrupt) -> Result {
    // Every file is read before anything runs, so that a mistyped name leaves no job half done.
    let inputs = if args.inputs.is_empty() { &[Input::Stdin] } else { args.inputs.as_slice() };
    let load = |input: &Input| match input {
        Input::Command(sql) => Ok(Some(Script::typed(sql))),
        Input::File(path) => Script::read(path).map(Some),
        Input::Stdin => Ok(None),
    };
    let scripts = inputs.iter().map(load).collect::<Result<Vec<_>>>()?;
    let mut shell = Shell::open(args, interrupt)?;
    if let Some(interval) = args.watch {
        return watch::run(&mut shell, &Vec::from_iter(scripts.into_iter().flatten()), interval);
    }
    scripts.iter().try_for_each(|script| match script {
        Some(script) => shell.play(script),
        None => script::from_stdin(|script| shell.play(script)),
    })
}
