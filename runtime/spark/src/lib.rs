//! Runs a plan on Apache Spark, with the bytes of a local run.
//!
//! The `layout` cuts a plan into stages wherever rows must be regrouped. Each `task` of a stage is a local run of
//! a few nodes, and Spark moves its blocks to the next stage. The `coordinator` is the user's own process: an
//! ordinary run in which the distributed nodes replay their tasks' output (`task_output`), so dead letters,
//! limits and publication are the runtime's own.
//!
//! Order is kept by one rule: the partitions of a stage, end to end, are its rows in their local order. A stage
//! that groups by key breaks it, so its rows have a *rank*, and a further stage sorts them back by that.

mod coordinator;
mod explain;
mod job;
mod layout;
mod records;
mod task;
mod task_output;

pub use coordinator::{Cluster, execute};
pub use explain::explain;
pub use task::run_task;
