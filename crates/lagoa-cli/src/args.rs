//! The flags. Bad usage ends the process with status 2 before anything runs.

use std::path::PathBuf;

use clap::error::ErrorKind;
use clap::parser::ValueSource;
use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser};

use crate::completions::Completions;
use crate::output::Format;
use crate::test::Test;

/// Spark SQL on Delta Lake, Iceberg and Hudi tables.
///
/// With no -c or -f, it shows a prompt on a terminal, and otherwise runs standard input.
#[derive(Debug, Parser)]
#[command(name = "lagoa", version, args_override_self = true)]
#[command(override_usage = "lagoa [OPTIONS]\n       lagoa <COMMAND>")]
#[command(after_help = "Exit status: 0 done, 1 a statement failed, 2 bad usage.")]
pub struct Args {
    #[command(subcommand)]
    pub subcommand: Option<Command>,

    /// The folder or URL that holds the tables; it is made on the first write [default: warehouse]
    #[arg(long, value_name = "DIR|URL", env = "LAGOA_WAREHOUSE")]
    warehouse: Option<PathBuf>,

    /// The settings to read [default: ./lagoa.toml, or else ~/.config/lagoa/lagoa.toml]
    #[arg(long, value_name = "FILE", env = "LAGOA_CONFIG", global = true)]
    config: Option<PathBuf>,

    /// Run these statements; -c and -f may repeat, and run in the order given
    #[arg(short, long, value_name = "SQL", allow_hyphen_values = true)]
    command: Vec<String>,

    /// Run this script; - is standard input
    #[arg(short, long, value_name = "FILE")]
    file: Vec<PathBuf>,

    /// Give :NAME this value in every statement. It is bound as a string, and never read as SQL
    #[arg(long = "var", value_name = "NAME=VALUE", value_parser = variable, global = true)]
    pub variables: Vec<(String, String)>,

    /// How to print results
    #[arg(long, value_enum, default_value_t = Format::Table)]
    pub format: Format,

    /// The memory that joins, sorts and writes may hold, such as 512MB or 2GB
    #[arg(long, value_name = "SIZE", value_parser = lagoa::parse_size, global = true)]
    pub memory_limit: Option<usize>,

    /// The number of threads that run statements [default: one for each core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024), global = true)]
    pub threads: Option<u16>,

    /// Refuse every statement that writes
    #[arg(long)]
    pub read_only: bool,

    /// Run the scripts again at this interval, such as 10s, until a signal comes
    #[arg(long, value_name = "TIME", value_parser = crate::watch::interval)]
    pub watch: Option<std::time::Duration>,

    /// Run statements on the cluster whose scheduler is at this address
    #[arg(long, value_name = "HOST:PORT", global = true)]
    pub cluster: Option<String>,

    /// Taken, so that they are refused with a better word than clap's.
    #[arg(hide = true, trailing_var_arg = true)]
    words: Vec<String>,

    #[arg(skip)]
    pub inputs: Vec<Input>,
}

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Play sqllogictest scripts, each in a scratch warehouse
    Test(Test),
    /// Work with Avro schemas
    #[command(subcommand)]
    Avro(crate::avro::Avro),
    /// Run a cluster's scheduler, or one of its executors
    #[command(subcommand)]
    Cluster(crate::cluster::Server),
    /// Print the script that makes a shell complete lagoa's flags
    Completions(Completions),
}

/// Where statements come from.
#[derive(Debug)]
pub enum Input {
    Command(String),
    File(PathBuf),
    Stdin,
}

impl Args {
    /// The arguments of this process.
    pub fn read() -> Self {
        let matches = Self::command().get_matches();
        let mut args = Self::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
        if let Some(word) = args.words.first() {
            let reason = format!("unexpected argument {word:?}: give a script with -f, or SQL with -c");
            Self::command().error(ErrorKind::UnknownArgument, reason).exit();
        }
        let commands = positions(&matches, "command").zip(args.command.drain(..).map(Input::Command));
        let file = |path: PathBuf| if path.as_os_str() == "-" { Input::Stdin } else { Input::File(path) };
        let files = positions(&matches, "file").zip(args.file.drain(..).map(file));
        let mut inputs: Vec<_> = commands.chain(files).collect();
        inputs.sort_by_key(|(position, _)| *position);
        args.inputs = inputs.into_iter().map(|(_, input)| input).collect();
        if args.subcommand.is_some() && !args.inputs.is_empty() {
            let reason =
                format!("`lagoa {}` takes no -c or -f", matches.subcommand_name().unwrap_or_default());
            Self::command().error(ErrorKind::ArgumentConflict, reason).exit();
        }
        if args.cluster.is_some() && matches!(args.subcommand, Some(Command::Cluster(_))) {
            let reason = "`lagoa cluster` takes no --cluster: an executor is given --scheduler";
            Self::command().error(ErrorKind::ArgumentConflict, reason).exit();
        }
        let is_stdin = |input: &Input| matches!(input, Input::Stdin);
        if args.watch.is_some() && (args.inputs.is_empty() || args.inputs.iter().any(is_stdin)) {
            let reason = "--watch repeats the scripts of -c and -f, and cannot repeat standard input";
            Self::command().error(ErrorKind::ArgumentConflict, reason).exit();
        }
        let names_warehouse = matches.value_source("warehouse") == Some(ValueSource::CommandLine);
        if names_warehouse && matches!(args.subcommand, Some(Command::Test(_))) {
            let reason = "`lagoa test` takes no --warehouse: each script gets a scratch one";
            Self::command().error(ErrorKind::ArgumentConflict, reason).exit();
        }
        args
    }

    /// The engine's settings, as the flags give them.
    pub fn builder(&self) -> lagoa::Builder {
        let mut builder = lagoa::Session::builder().read_only(self.read_only);
        // A test must not reach real catalogs just because it runs beside their settings.
        let is_test = matches!(self.subcommand, Some(Command::Test(_)));
        if let Some(file) = self.config.clone().or_else(|| crate::config::usual_file().filter(|_| !is_test)) {
            builder = builder.config(file);
        }
        if let Some(warehouse) = &self.warehouse {
            builder = builder.warehouse(warehouse);
        }
        if let Some(address) = &self.cluster {
            builder = builder.cluster(address);
        }
        if let Some(threads) = self.threads {
            builder = builder.threads(threads.into());
        }
        if let Some(bytes) = self.memory_limit {
            builder = builder.memory_limit(bytes);
        }
        builder
    }
}

fn variable(text: &str) -> Result<(String, String), String> {
    let is_name = |name: &str| {
        name.starts_with(|c: char| !c.is_ascii_digit())
            && name.chars().all(|c| c.is_alphanumeric() || c == '_')
    };
    match text.split_once('=') {
        Some((name, value)) if is_name(name) => Ok((name.to_owned(), value.to_owned())),
        _ => {
            Err("write a name of letters, digits and _, then = and its value, such as day=2026-01-31".into())
        }
    }
}

fn positions<'a>(matches: &'a ArgMatches, flag: &str) -> impl Iterator<Item = usize> + use<'a> {
    matches.indices_of(flag).into_iter().flatten()
}
