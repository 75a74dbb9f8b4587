//! Loads that take each input exactly once: COPY INTO and APPLY CHANGES.
//!
//! Files, a Kafka topic and a change feed are sources that resume. As one is pinned, it asks the target's
//! `journal` how far the last load came, offers what is new, and tells the `intake` where that ends. The rows
//! go through an ordinary INSERT or MERGE, whose commit also moves the progress marks. So a load that dies
//! has consumed nothing, and of two that race, one finds its mark moved and starts again.

mod apply;
mod copy;
mod events;
mod feed;
mod intake;
mod journal;
#[cfg(feature = "kafka")]
mod kafka;
mod ledger;
mod quarantine;
mod records;
mod runs;
mod timeline;

use std::sync::{Mutex, MutexGuard, PoisonError};

use lagoa_plan::{Source, TableRef};
use lagoa_table::{Error, Result};
use sqlparser::ast::FunctionArg;

pub(crate) use apply::apply_changes;
pub(crate) use copy::copy_into;
pub(crate) use feed::resumed_at;
pub(crate) use intake::Intake;
pub(crate) use quarantine::Rejects;
pub(crate) use records::Sift;

use crate::session::Run;

const NOTHING_NEW: &str = "No plan: the source has nothing new.";

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn kafka_arguments(table: &TableRef) -> Option<&[FunctionArg]> {
    let is_kafka = matches!(&table.name[..], [name] if name.eq_ignore_ascii_case("read_kafka"));
    table.args.as_deref().filter(|_| is_kafka && table.version.is_none())
}

/// What `table` stands for, if it is a Kafka topic or the files of a COPY INTO.
pub(crate) async fn source(run: &Run, table: &TableRef) -> Result<Option<Source>> {
    let Some(_args) = kafka_arguments(table) else {
        return Ok(run
            .intake
            .as_ref()
            .filter(|_| run.within.is_empty())
            .and_then(|intake| intake.files(table)));
    };
    run.unless_confined("read_kafka")?;
    #[cfg(feature = "kafka")]
    return Box::pin(kafka::read(run, _args)).await.map(Some);
    #[cfg(not(feature = "kafka"))]
    Err(Error::unsupported("read_kafka is not part of this build")
        .hint("build the crate lagoa with its feature `kafka`"))
}

/// Refuses a secret among the arguments of `tables`, which are in text that will be stored as `what`.
pub(crate) fn refuse_secrets(tables: &[TableRef], what: &str) -> Result<()> {
    for arg in tables.iter().filter_map(kafka_arguments).flatten() {
        let FunctionArg::Named { name, arg, .. } = arg else { continue };
        let option = name.value.to_lowercase().replace('.', "_");
        let is_secret = option.ends_with("password") || option.ends_with("key_pem");
        if is_secret || option == "schema_registry" && arg.to_string().contains('@') {
            return Err(Error::invalid(format!(
                "{what} is stored, and would give away the secret in `{}`",
                name.value
            ))
            .hint("name an environment variable instead, as in sasl_password_env => 'KAFKA_PASSWORD'"));
        }
    }
    Ok(())
}
