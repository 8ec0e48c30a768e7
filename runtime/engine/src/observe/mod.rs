//! What a plan and a run say about themselves: `--explain`, the metrics spool and OpenLineage events.

mod explain;
mod lineage;
mod metrics;
mod outcome;
mod outline;
pub mod progress;

pub use explain::{ExplainFormat, explain};
pub(crate) use lineage::Lineage;
pub use lineage::export_lineage;
pub(crate) use metrics::Spool;
pub(crate) use outcome::outcome;
pub use outline::{Column as OutlineColumn, Outline, port_name};
