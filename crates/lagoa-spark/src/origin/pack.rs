//! A function as bytes, and back. One of DataFusion's own goes by its name.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use arrow::datatypes::DataType;
use datafusion::functions::core::get_field;
use datafusion::functions_aggregate::all_default_aggregate_functions;
use datafusion::functions_window::all_default_window_functions;
use datafusion::logical_expr::{AggregateUDF, ScalarUDF, WindowUDF};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::entry::Origin;
use super::{Made, Source, made_by, stem};
use crate::functions::Recipe;
use crate::functions::clauses::{Filtered, Picking};
use crate::kernel::Kernel;
use crate::{Result, error};

#[derive(Serialize, Deserialize)]
enum Packed {
    Made { origin: Arc<Origin>, nth: usize, serial: u64, name: String, returns: DataType },
    Described(ByteBuf),
}

/// A kernel, after those that it has absorbed, each with how many arguments go to those before it.
type Chain = Vec<(Packed, usize)>;

fn packed(source: &Option<Source>, name: &str, returns: &DataType) -> Result<Packed> {
    match source.clone() {
        Some(Source::Made { origin, nth, serial }) => {
            Ok(Packed::Made { origin, nth, serial, name: name.into(), returns: returns.clone() })
        }
        Some(Source::Described(bytes)) => Ok(Packed::Described(bytes.to_vec().into())),
        Some(Source::Chain(..)) | None => Err(error::unsupported(format!("`{name}` on a cluster"))),
    }
}

fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    rmp_serde::to_vec_named(value).map_err(error::internal)
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    rmp_serde::from_slice(bytes).map_err(error::internal)
}

pub fn pack_scalar(function: &ScalarUDF) -> Result<Vec<u8>> {
    let (mut next, mut chain) = (function.inner().downcast_ref::<Kernel>(), Chain::new());
    while let Some(mut kernel) = next.take() {
        let mut absorbed = 0;
        if let Some(Source::Chain(outer, inner, count)) = &kernel.source.0 {
            (kernel, next, absorbed) = (outer, inner.inner().downcast_ref(), *count);
        }
        chain.push((packed(&kernel.source.0, &kernel.name, &kernel.returns)?, absorbed));
    }
    chain.reverse();
    if chain.is_empty() { Ok(Vec::new()) } else { encode(&chain) }
}

#[derive(Serialize, Deserialize)]
enum Aggregate {
    Stock(String),
    Made(Packed),
    Filtered(Box<Self>),
}

impl Aggregate {
    fn of(function: &AggregateUDF) -> Result<Self> {
        Ok(if let Some(recipe) = function.inner().downcast_ref::<Recipe>() {
            Self::Made(packed(&recipe.source.0, &recipe.name, &recipe.returns)?)
        } else if let Some(filtered) = function.inner().downcast_ref::<Filtered>() {
            Self::Filtered(Self::of(&filtered.function)?.into())
        } else {
            Self::Stock(function.name().into())
        })
    }

    fn open(self, remaker: &Remaker) -> Result<Arc<AggregateUDF>> {
        static STOCK: LazyLock<Vec<Arc<AggregateUDF>>> = LazyLock::new(all_default_aggregate_functions);
        match self {
            Self::Stock(name) => {
                STOCK.iter().find(|function| function.name() == name).cloned().ok_or_else(|| differs(&name))
            }
            Self::Made(packed) => match remaker.make(packed)? {
                Made::Aggregate(recipe) => Ok(recipe.into_udaf()),
                Made::Scalar(kernel) => Err(differs(&kernel.name)),
            },
            Self::Filtered(function) => function.open(remaker).map(Filtered::over),
        }
    }
}

pub fn pack_aggregate(function: &AggregateUDF) -> Result<Vec<u8>> {
    encode(&Aggregate::of(function)?)
}

pub fn pack_window(function: &WindowUDF) -> Result<Vec<u8>> {
    encode(&function.inner().downcast_ref::<Picking>().map(|picking| picking.ignores_nulls))
}

/// Makes a kernel of what [`Kernel::described`] was given, in MessagePack.
type Others = dyn Fn(&[u8]) -> Result<Kernel> + Send + Sync;

/// Makes the functions of one task.
#[derive(Clone)]
pub struct Remaker {
    pub(super) task: i64,
    others: Arc<Others>,
    /// Where a plan has one function twice, the two share its state here too.
    scalars: Arc<Mutex<HashMap<Vec<u8>, Arc<ScalarUDF>>>>,
}

fn differs(name: &str) -> datafusion::common::DataFusionError {
    error::internal(format!("`{name}` does not come out on an executor as it did on the client"))
}

impl Remaker {
    pub fn new(task: i64, others: impl Fn(&[u8]) -> Result<Kernel> + Send + Sync + 'static) -> Self {
        Self { task, others: Arc::new(others), scalars: Arc::default() }
    }

    pub fn scalar(&self, name: &str, packed: &[u8]) -> Result<Arc<ScalarUDF>> {
        if packed.is_empty() {
            return Some(get_field()).filter(|function| function.name() == name).ok_or_else(|| differs(name));
        }
        let scalars = || self.scalars.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = scalars().get(packed) {
            return Ok(Arc::clone(known));
        }
        let mut whole = None;
        for (link, absorbed) in decode::<Chain>(packed)? {
            let Made::Scalar(kernel) = self.make(link)? else { return Err(differs(name)) };
            let kernel = match whole {
                Some(inner) => kernel.after(inner, absorbed),
                None => kernel,
            };
            whole = Some(Arc::new(kernel.into()));
        }
        let whole = whole.ok_or_else(|| differs(name))?;
        scalars().insert(packed.to_vec(), Arc::clone(&whole));
        Ok(whole)
    }

    pub fn aggregate(&self, packed: &[u8]) -> Result<Arc<AggregateUDF>> {
        decode::<Aggregate>(packed)?.open(self)
    }

    pub fn window(&self, name: &str, packed: &[u8]) -> Result<Arc<WindowUDF>> {
        static STOCK: LazyLock<Vec<Arc<WindowUDF>>> = LazyLock::new(all_default_window_functions);
        let function =
            STOCK.iter().find(|function| function.name() == name).cloned().ok_or_else(|| differs(name))?;
        Ok(match decode(packed)? {
            Some(ignores_nulls) => Arc::new(Picking { function, ignores_nulls }.into()),
            None => function,
        })
    }

    fn make(&self, packed: Packed) -> Result<Made> {
        let (origin, nth, name, returns) = match packed {
            Packed::Described(bytes) => return (self.others)(&bytes).map(Made::Scalar),
            Packed::Made { origin, nth, name, returns, serial: _ } => (origin, nth, name, returns),
        };
        // The key of a lambda spells its body, whose constants may have been folded otherwise.
        let has_body = matches!(origin.entry, super::Entry::HigherOrder { .. });
        let made = made_by(|| Arc::unwrap_or_clone(origin).run(self))?;
        let mut alike = made.into_iter().filter(|made| made.kind() == (stem(&name), &returns));
        let is_same = |made: &Made| match made {
            Made::Scalar(kernel) => kernel.name == name || kernel.is_volatile() || has_body,
            Made::Aggregate(recipe) => recipe.name == name,
        };
        alike.nth(nth).filter(is_same).ok_or_else(|| differs(&name))
    }
}

impl fmt::Debug for Remaker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Remaker").field("task", &self.task).finish_non_exhaustive()
    }
}
