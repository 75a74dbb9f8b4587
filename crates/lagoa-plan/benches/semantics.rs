//! What Spark's semantics cost: the same queries, planned by us and by DataFusion, over DataFusion's own scan.
//!
//! It takes a folder of `TABLE.parquet` and `QUERY.sql` files and a number of runs, and prints
//! a line for each run: the query, then our seconds and DataFusion's. `benches/semantics` drives it.

use std::collections::HashMap;
use std::error::Error;
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use datafusion::catalog::TableProvider;
use datafusion::common::plan_datafusion_err;
use datafusion::execution::SessionState;
use datafusion::physical_plan::collect;
use datafusion::prelude::{ParquetReadOptions, SessionConfig, SessionContext};
use lagoa_plan::{Catalog, Planner, Source, TableRef};
use lagoa_spark::Env;
use lagoa_sql::ast::Statement;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

struct Tables(HashMap<String, Arc<dyn TableProvider>>);

impl Catalog for Tables {
    fn table(&self, table: &TableRef, _: Option<&[String]>) -> datafusion::common::Result<Source> {
        let provider =
            self.0.get(&table.name.concat()).ok_or_else(|| plan_datafusion_err!("no table {table:?}"))?;
        Ok(Source::Table { provider: provider.clone(), qualifier: table.name.clone(), hidden: Vec::new() })
    }
}

/// The seconds that a query takes, and how many rows it gives.
async fn timed(query: impl Future<Output = Result<Vec<arrow::array::RecordBatch>>>) -> Result<(f64, usize)> {
    let start = Instant::now();
    let rows = query.await?.iter().map(|batch| batch.num_rows()).sum();
    Ok((start.elapsed().as_secs_f64(), rows))
}

async fn ours(state: &SessionState, tables: &Tables, sql: &str) -> Result<Vec<arrow::array::RecordBatch>> {
    let Statement::Query(query) = lagoa_sql::parse(sql).map_err(|error| error.to_string())? else {
        return Err("a file holds no query".into());
    };
    let plan = Planner::new(tables, &Env::default()).query(&query)?.finish()?;
    Ok(collect(state.create_physical_plan(&plan).await?, state.task_ctx()).await?)
}

#[tokio::main]
async fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let [folder, runs] = arguments.as_slice() else { return Err("usage: semantics FOLDER RUNS".into()) };
    let mut files: Vec<PathBuf> =
        fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<Result<_>>()?;
    files.sort();
    let named = |extension: &'static str| {
        let files = files.iter().filter(move |file| file.extension().is_some_and(|own| own == extension));
        files.filter_map(|file| Some((file.file_stem()?.to_str()?, file.to_str()?)))
    };

    // Without it, DataFusion reads `0.06` as a double, and filters of decimals give other rows.
    let theirs = SessionContext::new_with_config(
        SessionConfig::new().set_bool("datafusion.sql_parser.parse_float_as_decimal", true),
    );
    let mut tables = Tables(HashMap::new());
    for (name, path) in named("parquet") {
        theirs.register_parquet(name, path, ParquetReadOptions::default()).await?;
        tables.0.insert(name.into(), theirs.table_provider(name).await?);
    }
    let state = lagoa_plan::session_state(
        SessionConfig::new(),
        theirs.runtime_env(),
        lagoa_plan::Threads::InOneProcess,
        &[],
    );
    for (name, path) in named("sql") {
        let sql = fs::read_to_string(path)?;
        for _ in 0..runs.parse()? {
            let (our_time, our_rows) = timed(ours(&state, &tables, &sql)).await?;
            let (their_time, their_rows) =
                timed(async { Ok(theirs.sql(&sql).await?.collect().await?) }).await?;
            if our_rows != their_rows {
                return Err(
                    format!("{name} gives {our_rows} rows here and {their_rows} in DataFusion").into()
                );
            }
            println!("{name} {our_time} {their_time}");
        }
    }
    Ok(())
}
