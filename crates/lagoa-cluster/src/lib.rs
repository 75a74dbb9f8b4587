//! Internal to Lagoa: runs a tree of stages on Apache DataFusion Ballista.
//!
//! Ballista schedules the tasks, shuffles their rows and runs lost ones again. To it and to this crate a stage
//! is bytes, which only an executor's [`Runner`] reads. So Ballista never plans anew what the client has planned.

mod client;
mod columns;
mod executor;
mod fetch;
mod fragment;
mod job;
mod link;
pub mod metrics;
mod scheduler;
mod senders;
mod slots;
mod task;

pub use client::{Connection, Ended};
pub use executor::{Executor, Post};
pub use fetch::Part;
pub use job::{Input, Job, Report, Stage, Tally};
pub use link::{Link, check_address};
pub use scheduler::Scheduler;
pub use task::{Batches, Inflow, Runner, Running, Task};
