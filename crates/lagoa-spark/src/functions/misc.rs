//! What the session knows, identifiers that differ on each row, and errors on demand.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use arrow::array::NullArray;

use super::{Call, Table};
use crate::kernel::Kernel;
use crate::types::{BIGINT, BOOLEAN, STRING, VOID};
use crate::{Result, Typed, error};

#[rustfmt::skip]
pub(super) const FUNCTIONS: Table = &[
    ("current_catalog", session), ("current_database", session), ("current_path", session),
    ("current_schema", session), ("current_user", session), ("session_user", session), ("user", session),
    ("version", session), ("assert_true", assert_true), ("raise_error", raise_error),
    ("monotonically_increasing_id", monotonically_increasing_id), ("uuid", uuid),
];

fn session(call: Call) -> Result<Typed> {
    call.arity(0, 0)?;
    let env = call.env;
    Ok(Typed::literal(match call.name {
        "current_catalog" => env.catalog.clone(),
        "current_database" | "current_schema" => env.namespace.clone(),
        "current_path" => format!("system.builtin,system.session,{}.{}", env.catalog, env.namespace),
        // Spark gives its release and then a revision. Scripts test the first, so it names the dialect.
        "version" => concat!("4.3.0 lagoa-", env!("CARGO_PKG_VERSION")).into(),
        _ => env.user.clone(),
    }))
}

fn raise_error(mut call: Call) -> Result<Typed> {
    call.takes(&[STRING])?;
    call.args.insert(0, Typed::literal(false));
    assert_true(call)
}

fn assert_true(mut call: Call) -> Result<Typed> {
    call.takes_some(1, &[BOOLEAN, STRING])?;
    call.default(1, "The condition of `assert_true` is not true.");
    let kernel = Kernel::new(call.name, VOID, |a| {
        let (holds, message) = (a.bool(0)?, a.str(1)?);
        match (0..a.rows).find(|row| holds.get(*row) != Some(true)) {
            Some(row) => Err(error::runtime("USER_RAISED_EXCEPTION", message.get(row).unwrap_or("null"))),
            None => Ok(Arc::new(NullArray::new(a.rows))),
        }
    });
    // It must run exactly where it is written: not while planning, and not hoisted out of a CASE.
    Ok(kernel.volatile().call(call.args))
}

fn monotonically_increasing_id(call: Call) -> Result<Typed> {
    call.arity(0, 0)?;
    let next = AtomicI64::new(call.env.task << 33);
    let kernel = Kernel::new(call.name, BIGINT, move |a| {
        let first = next.fetch_add(a.rows as i64, Ordering::Relaxed);
        a.longs(|row| Ok(Some(first + row as i64)))
    });
    Ok(kernel.volatile().call(Vec::new()))
}

fn uuid(call: Call) -> Result<Typed> {
    if call.args.len() == 1 {
        return Err(error::unsupported("A seed for `uuid`"));
    }
    call.arity(0, 0)?;
    let random = || uuid::Builder::from_random_bytes(rand::random()).into_uuid().to_string();
    Ok(Kernel::new(call.name, STRING, move |a| a.strings(|_| Ok(Some(random())))).volatile().call(Vec::new()))
}
