//! Lets another process make the same function.
//!
//! A function is a closure, which cannot be sent. So each one remembers the innermost [`Entry`] that was running
//! when it was made, with all that the entry could see of its arguments. The other process runs that entry
//! again, and takes the function that it makes at the same point. One that comes out otherwise is refused.

mod entry;
mod lambda;
mod pack;

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use datafusion::logical_expr::{Expr, ScalarUDF};
use serde::Serialize;

pub(crate) use self::entry::Entry;
use self::entry::{Origin, Outline};
pub use self::pack::{Remaker, pack_aggregate, pack_scalar, pack_window};
use crate::functions::{Argument, Modifiers, Recipe};
use crate::kernel::Kernel;
use crate::{Env, Typed};

static IS_RECORDED: AtomicBool = AtomicBool::new(false);
static SERIAL: AtomicU64 = AtomicU64::new(0);

thread_local! {
    /// The entries that are running, outermost first.
    static FRAMES: RefCell<Vec<Frame>> = const { RefCell::new(Vec::new()) };
}

/// Makes the functions of all later plans remember their origins, which slows planning a little.
pub fn record() {
    IS_RECORDED.store(true, Ordering::Relaxed);
}

fn is_recorded() -> bool {
    IS_RECORDED.load(Ordering::Relaxed)
}

/// How a function can be made again.
#[derive(Clone)]
pub(crate) enum Source {
    /// It is the `nth` of its kind that `origin` makes. Its `serial` tells it from one that has a state of its own.
    Made {
        origin: Arc<Origin>,
        nth: usize,
        serial: u64,
    },
    /// See [`Kernel::after`].
    Chain(Box<Kernel>, Arc<ScalarUDF>, usize),
    Described(Arc<[u8]>),
}

pub(crate) enum Made {
    Scalar(Kernel),
    Aggregate(Recipe),
}

impl Made {
    /// The name without its key, which may be drawn at random, and the result's type.
    fn kind(&self) -> (&str, &arrow::datatypes::DataType) {
        match self {
            Self::Scalar(kernel) => (stem(&kernel.name), &kernel.returns),
            Self::Aggregate(recipe) => (stem(&recipe.name), &recipe.returns),
        }
    }
}

fn stem(name: &str) -> &str {
    name.split('[').next().unwrap_or(name)
}

#[derive(Default)]
struct Frame {
    origin: Option<Origin>,
    made: Vec<Made>,
    /// What the last entry that ran within this one made.
    made_within: Vec<Made>,
}

/// Notes a new function with the entry that is running.
pub(crate) fn note(made: impl FnOnce() -> Made) -> Option<Source> {
    FRAMES.with_borrow_mut(|frames| {
        let (frame, made) = frames.last_mut().map(|frame| (frame, made()))?;
        let nth = frame.made.iter().filter(|other| other.kind() == made.kind()).count();
        frame.made.push(made);
        let origin = Arc::new(frame.origin.clone()?);
        Some(Source::Made { origin, nth, serial: SERIAL.fetch_add(1, Ordering::Relaxed) })
    })
}

pub(crate) fn described(description: &impl Serialize) -> Option<Source> {
    let bytes = is_recorded().then(|| rmp_serde::to_vec_named(description))?;
    Some(Source::Described(bytes.ok()?.into()))
}

/// Marks an entry as running until it is dropped.
pub(crate) struct Trace {
    has_frame: bool,
    /// What the entry's lambdas read from outside.
    captured: Vec<Expr>,
}

impl Trace {
    /// `env` is for an entry that reads it.
    pub fn of<'a>(
        entry: impl FnOnce() -> Entry,
        args: impl IntoIterator<Item = &'a Typed>,
        env: impl Into<Option<&'a Env>>,
    ) -> Self {
        if !is_recorded() {
            return Self { has_frame: false, captured: Vec::new() };
        }
        let (args, env) = (args.into_iter().map(Outline::of).collect(), env.into().cloned());
        Self::start(Some(Origin { entry: entry(), args, env }))
    }

    pub fn of_aggregate(name: &str, args: &[Typed], modifiers: &Modifiers, env: &Env) -> Self {
        Self::of(|| Entry::aggregate(name, args, modifiers), args, env)
    }

    pub fn of_higher_order(name: &str, args: &[Argument], env: &Env) -> Self {
        let values =
            args.iter().filter_map(|arg| if let Argument::Value(value) = arg { Some(value) } else { None });
        let parameters =
            |arg: &Argument| if let Argument::Lambda(names) = arg { Some(names.clone()) } else { None };
        let lambdas = || args.iter().map(parameters).collect();
        Self::of(
            || Entry::HigherOrder { name: name.into(), lambdas: lambdas(), bodies: Vec::new() },
            values,
            env,
        )
    }

    /// Notes the `body` that was planned for the entry's next lambda.
    pub fn note_body(&mut self, variables: &[Typed], body: &Typed) {
        if !self.has_frame {
            return;
        }
        let body = lambda::Body::of(variables, body, &mut self.captured);
        FRAMES.with_borrow_mut(|frames| {
            let origin = frames.last_mut().and_then(|frame| frame.origin.as_mut());
            if let Some(Origin { entry: Entry::HigherOrder { bodies, .. }, .. }) = origin {
                bodies.push(body);
            }
        });
    }

    fn start(origin: Option<Origin>) -> Self {
        FRAMES.with_borrow_mut(|frames| frames.push(Frame { origin, ..Frame::default() }));
        Self { has_frame: true, captured: Vec::new() }
    }
}

impl Drop for Trace {
    fn drop(&mut self) {
        if self.has_frame {
            FRAMES.with_borrow_mut(|frames| {
                if let (Some(ended), Some(outer)) = (frames.pop(), frames.last_mut()) {
                    outer.made_within = ended.made;
                }
            });
        }
    }
}

/// What the entry that `run` calls last makes.
fn made_by(run: impl FnOnce() -> crate::Result<()>) -> crate::Result<Vec<Made>> {
    record();
    let _outer = Trace::start(None);
    run()?;
    let taken =
        |frames: &mut Vec<Frame>| frames.last_mut().map(|frame| std::mem::take(&mut frame.made_within));
    Ok(FRAMES.with_borrow_mut(taken).unwrap_or_default())
}
