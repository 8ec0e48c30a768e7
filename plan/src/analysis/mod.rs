//! What can be worked out from a plan alone, for the compiler, the engine, `--explain`, lineage and Spark.
//!
//! Every analysis is a pure function. One that follows values from the sources to the sinks is a
//! [`dataflow::Domain`], and needs no code for any kind of node.

pub mod barriers;
pub mod buffering;
pub mod columns;
pub mod dataflow;
pub mod documents;
mod graph;
pub mod lineage;
pub mod parquet;
pub mod partitioning;
pub mod scales;
pub mod types;
