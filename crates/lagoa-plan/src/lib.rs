//! Internal to Lagoa: Spark SQL queries to DataFusion plans.
//!
//! Names are resolved, and expressions typed, as the plan is built. Every column of a plan has a
//! unique internal name such as `amount#3`; the names that users see live in a [`Scope`] beside it.
//! A finished plan holds no correlated subquery: each has become a join.

mod aggregate;
mod budget;
mod catalog;
mod cte;
mod expr;
mod from;
mod guard;
mod join;
mod nodes;
mod once;
mod operator;
mod optimize;
mod pivot;
mod planner;
mod query;
mod range;
mod scope;
mod select;
mod set;
mod star;
mod subquery;
mod syntax;
mod time_window;
mod types;
mod values;
mod window;

pub use catalog::{Catalog, Source, TableRef, tables_in_expr, tables_in_factor, tables_in_query};
pub use guard::Guard;
pub use once::SharedRows;
pub use operator::{Node, Operator, Output, Plan};
pub use optimize::{Threads, origins, session_state, with_runtime_filters};
pub use planner::{Planner, constant};
pub use range::Range;
pub use scope::{Relation, Scope};
pub use types::data_type;
pub use values::Target;
