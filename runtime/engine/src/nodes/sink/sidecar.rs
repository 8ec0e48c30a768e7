//! The `.meta.json` file that describes one output.

use chrono::{DateTime, SecondsFormat, Utc};
use serde_json::json;

use crate::run::Run;

/// What a complete file holds.
#[derive(Clone, Copy, Debug)]
pub struct Totals {
    pub records: u64,
    pub bytes: u64,
    /// Whether the file starts with the header, if its format has one.
    pub has_header: bool,
    /// The records that the whole sink dead-lettered.
    pub conflicts: u64,
}

/// The sidecar of the file at `path`, which the sink `name` wrote.
pub fn text(run: &Run<'_>, name: &str, path: &str, totals: Totals) -> String {
    let hash: String = run.plan.source_hash.iter().map(|byte| format!("{byte:02x}")).collect();
    let finished = run.now();
    let moment = |moment: DateTime<Utc>| moment.to_rfc3339_opts(SecondsFormat::Millis, false);
    let mut sidecar = json!({
        "pipeline_path": run.options.pipeline_path,
        "pipeline_hash": hash,
        "pipeline_hash_short": hash[..8],
        "clinker_version": env!("CARGO_PKG_VERSION"),
        "run_started_at": moment(run.started),
        "run_finished_at": moment(finished),
        "elapsed_total_ms": (finished - run.started).num_milliseconds(),
        "execution_id": run.execution_id,
        "batch_id": run.batch_id,
        "output_name": name,
        "resolved_path": clinker_plan::url::shown(path.trim_start_matches("./")),
        "record_count": totals.records,
        "bytes_written": totals.bytes,
    });
    if totals.conflicts > 0 {
        sidecar["dlq_counts"] = json!({ "MultiValueJoinCollision": totals.conflicts });
    }
    if let Some(channel) = &run.plan.overlays.channel {
        sidecar["channel"] = json!(channel);
    }
    format!("{sidecar:#}\n")
}
