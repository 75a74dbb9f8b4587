//! Tumbling and sliding windows of time. They are counted from the epoch in UTC, whatever the session's zone.

use super::{Generator, field};
use crate::cast::parse;
use crate::functions::Call;
use crate::functions::document::Sink;
use crate::kernel::Kernel;
use crate::origin::{Entry, Trace};
use crate::types::{self, MICROS_PER_DAY, TIMESTAMP_NTZ};
use crate::{Env, Result, Typed, error};

/// The most windows that one time may lie in.
const MAX_OVERLAP: i64 = 100_000;

/// The windows of `window(time, length [, slide [, start]])`, as structs of `start` and `end`.
pub fn time_windows(args: Vec<Typed>, env: &Env) -> Result<Generator> {
    let _trace = Trace::of(|| Entry::TimeWindows, &args, env);
    let mut call = Call { name: "window", args, env };
    call.arity(2, 4)?;
    call.coerce_any(0, &[types::timestamp(), TIMESTAMP_NTZ])?;
    let length = duration(&call, 1, 0)?;
    let (slide, origin) = (duration(&call, 2, length)?, duration(&call, 3, 0)?);
    if !(1..=length).contains(&slide) || origin.unsigned_abs() >= slide as u64 || length / slide > MAX_OVERLAP
    {
        let message = format!(
            "A window must be from 1 to {MAX_OVERLAP} times as long as its slide, and its start less than one slide."
        );
        return Err(error::analysis("DATATYPE_MISMATCH.PARAMETER_CONSTRAINT_VIOLATION", message));
    }
    let window = types::structure(["start", "end"].map(|name| (name.to_owned(), call.ty(0).clone())));
    let rows = call.kernel(types::array(&window), move |a| {
        let (times, mut sink) = (a.long(0)?, Sink::new(&a.returns));
        let (length, slide, origin) = (i128::from(length), i128::from(slide), i128::from(origin));
        for row in 0..a.rows {
            if let Some(time) = times.get(row).map(i128::from) {
                let (last, windows) = (time - (time - origin).rem_euclid(slide), &mut sink.children[0]);
                for start in (0..).map(|n| last - n * slide).take_while(|start| start + length > time) {
                    for (side, time) in [start, start + length].into_iter().enumerate() {
                        let time = i64::try_from(time)
                            .map_err(|_| error::overflow(format!("The window of {}", a.show(0, row))))?;
                        windows.field(side).push_int(time);
                    }
                    windows.end_struct();
                }
            }
            sink.end_list();
        }
        sink.finish()
    })?;
    Ok(Generator::of_items(rows, "window"))
}

/// A constant span in microseconds, written as text such as '10 minutes'.
fn duration(call: &Call, arg: usize, default: i64) -> Result<i64> {
    if arg >= call.args.len() {
        return Ok(default);
    }
    let span = match types::is_integral(call.ty(arg)) {
        true => call.constant_int(arg)?,
        false => call.constant_str(arg)?.and_then(|text| {
            let span = parse::calendar_interval(&text).filter(|span| span.months == 0)?;
            i64::from(span.days).checked_mul(MICROS_PER_DAY)?.checked_add(span.nanoseconds / 1000)
        }),
    };
    span.ok_or_else(|| call.wrong_type(arg, "a span such as '10 minutes', in units no larger than weeks"))
}

/// `window` where the planner has not made the rows of a time window.
pub(super) fn misplaced(_: Call) -> Result<Typed> {
    Err(error::unsupported("A time window outside a select list and its GROUP BY"))
}

/// The last instant of a window.
pub(super) fn window_time(mut call: Call) -> Result<Typed> {
    call.arity(1, 1)?;
    let refusal = call.wrong_type(0, "the result of `window`");
    let end = field(call.args.remove(0), "end", call.env).ok().filter(|end| types::is_timestamp(&end.ty));
    let end = end.ok_or(refusal)?;
    let kernel = Kernel::new(call.name, end.ty.clone(), |a| {
        a.long(0).and_then(|ends| a.longs(|row| Ok(ends.at(row).checked_sub(1))))
    });
    Ok(kernel.call(vec![end]))
}
