//! What a plan and a run say about themselves: `--explain`, the metrics spool and OpenLineage events.

mod explain;
mod lineage;
mod metrics;
mod outline;

pub use explain::{ExplainFormat, explain};
pub use lineage::{Lineage, export_lineage};
pub use metrics::Spool;
