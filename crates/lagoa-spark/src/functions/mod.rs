//! The catalog of built-in functions.
//!
//! Each family is a module with a static table from lower-case name to builder, so nothing is built at
//! start-up. A builder checks and coerces its arguments, and returns the typed expression.

mod aggregate;
mod binary;
mod bits;
mod call;
pub(crate) mod clauses;
mod collection;
mod compiled;
mod conditional;
mod csv;
pub(crate) mod datetime;
mod document;
mod json;
mod math;
mod misc;
mod number;
pub(crate) mod random;
mod regex;
mod rounding;
mod sketch;
mod strict;
mod string;
pub mod variant;
mod vector;
mod window;
mod xml;

pub(crate) use aggregate::Recipe;
pub use aggregate::{Modifiers, Over, SortKey, aggregate};
pub use call::Call;
pub use collection::{
    Argument, Generator, PlanBody, concat_arrays, field, generator, higher_order, make_struct, mask_fields,
    reverse_array, subscript, time_windows, zip_arrays,
};
pub(crate) use collection::{comes_from_outside, computed_field};
pub(crate) use conditional::first_known;
pub use variant::variant_path;
pub use window::window;

use crate::origin::{Entry, Trace};
use crate::{Env, Result, Typed, error};

/// Builds the call of a scalar function.
pub type Build = fn(Call) -> Result<Typed>;

/// The functions of one family. An alias is a second row with the same builder.
pub type Table = &'static [(&'static str, Build)];

/// One line for each family of scalar functions.
#[rustfmt::skip]
static FAMILIES: &[Table] = &[
    collection::ACCESS,
    collection::TIME_WINDOWS,
    collection::arrays::FUNCTIONS,
    collection::compare::FUNCTIONS,
    collection::maps::FUNCTIONS,
    collection::structs::FUNCTIONS,
    bits::FUNCTIONS,
    conditional::FUNCTIONS,
    csv::FUNCTIONS,
    json::FUNCTIONS,
    sketch::distinct::FUNCTIONS,
    sketch::quantiles::FUNCTIONS,
    sketch::tuple::FUNCTIONS,
    variant::FUNCTIONS,
    vector::FUNCTIONS,
    xml::FUNCTIONS,
    math::FUNCTIONS,
    random::FUNCTIONS,
    rounding::FUNCTIONS,
    binary::charset::FUNCTIONS,
    binary::cipher::FUNCTIONS,
    binary::digest::FUNCTIONS,
    binary::hash::FUNCTIONS,
    binary::radix::FUNCTIONS,
    datetime::arithmetic::FUNCTIONS,
    datetime::convert::FUNCTIONS,
    datetime::fields::FUNCTIONS,
    datetime::make::FUNCTIONS,
    datetime::text::FUNCTIONS,
    datetime::truncate::FUNCTIONS,
    misc::FUNCTIONS,
    number::decimal_format::FUNCTIONS,
    number::picture::FUNCTIONS,
    number::printf::FUNCTIONS,
    regex::FUNCTIONS,
    string::concat::FUNCTIONS,
    string::convert::FUNCTIONS,
    string::like::FUNCTIONS,
    string::search::FUNCTIONS,
    string::similarity::FUNCTIONS,
    string::slice::FUNCTIONS,
    string::url::FUNCTIONS,
];

/// How a function is planned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Through [`call`].
    Scalar,
    /// Through [`aggregate`], with or without OVER.
    Aggregate,
    /// Through [`window`]; it needs OVER.
    Window,
    /// It takes a lambda.
    HigherOrder,
    /// It yields rows.
    Generator,
}

/// Every function's name and kind, in no order. A name that has two kinds comes twice.
fn entries() -> impl Iterator<Item = (&'static str, Kind)> {
    let scalars = FAMILIES.iter().flat_map(|family| family.iter()).map(|(name, _)| (*name, Kind::Scalar));
    scalars
        .chain(collection::entries())
        .chain(aggregate::names().map(|name| (name, Kind::Aggregate)))
        .chain(window::names().map(|name| (name, Kind::Window)))
}

/// The kind of a function, whose name may be in any case.
pub fn kind(name: &str) -> Option<Kind> {
    entries().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, kind)| kind)
}

/// The names of all functions, sorted.
pub fn names() -> Vec<&'static str> {
    let mut names: Vec<_> = entries().map(|(name, _)| name).collect();
    names.sort_unstable();
    names.dedup();
    names
}

/// The call of a scalar function, whose name may be in any case.
pub fn call(name: &str, args: Vec<Typed>, env: &Env) -> Result<Typed> {
    let _trace = Trace::of(|| Entry::Call(name.into()), &args, env);
    let mut rows = FAMILIES.iter().flat_map(|family| family.iter());
    let (name, build) =
        rows.find(|(known, _)| known.eq_ignore_ascii_case(name)).ok_or_else(|| unknown(name))?;
    build(Call { name, args, env })
}

/// The error for a name that is not in the catalog, with the nearest that is.
pub fn unknown(name: &str) -> datafusion::common::DataFusionError {
    use datafusion::common::utils::datafusion_strsim::levenshtein;
    let lower = name.to_lowercase();
    let nearest = entries().map(|(known, _)| (levenshtein(known, &lower), known)).min();
    let hint = match nearest {
        Some((1..=2, known)) => format!("Did you mean `{known}`?"),
        _ => "SHOW FUNCTIONS lists the functions that Lagoa has.".to_owned(),
    };
    error::analysis("UNRESOLVED_ROUTINE", format!("Cannot resolve the function `{name}`. {hint}"))
}
