//! The metrics spool: one JSON file for each run, in a folder that a collector empties.

use std::path::PathBuf;
use std::{fs, io};

use chrono::{DateTime, SecondsFormat, Utc};
use clinker_columns::error::{Result, RunError, Status};
use clinker_plan::{NodeId, NodeKind};
use clinker_semantics::paths::confine;
use serde_json::{Map, Value, json};

use super::outline::Outline;
use crate::context::Context;
use crate::platform;
use crate::publish::{Permissions, Replacement};
use crate::run::Run;

const FOLDER_VARIABLE: &str = "CLINKER_METRICS_SPOOL_DIR";

/// Nothing is ever recomputed: a group is judged before its rows are released.
const RETRACTION_COUNTERS: [&str; 7] = [
    "groups_recomputed",
    "partitions_dispatched",
    "iterations",
    "degrade_fallback_count",
    "synthetic_ck_columns_emitted_total",
    "synthetic_ck_fanout_lookups_total",
    "synthetic_ck_fanout_rows_expanded_total",
];

pub struct Spool {
    folder: PathBuf,
}

impl Spool {
    /// The run's spool, if it has one. Creates nothing.
    pub fn find(run: &Run<'_>) -> Result<Option<Self>> {
        let options = run.options;
        let variable = || options.environment(FOLDER_VARIABLE).filter(|folder| !folder.is_empty());
        let given = options.metrics_spool.clone().or_else(|| variable().map(PathBuf::from));
        let folder = match (given, &run.plan.settings.metrics_spool) {
            _ if options.preview.is_some() => return Ok(None),
            (None, None) => return Ok(None),
            (Some(folder), _) => folder,
            (None, Some(configured)) => {
                let folder = run.resolve(configured, "`spool_dir`")?;
                confine(&folder, &options.output_base, options.allow_absolute_paths).map_err(|escape| {
                    RunError::config(format!("`spool_dir`: {}", escape.message))
                        .code("E-SEC-001")
                        .help(escape.help)
                })?;
                options.output_base.join(folder)
            }
        };
        Ok(Some(Self { folder }))
    }

    /// Records how the run ended. Failing to is only a warning.
    pub fn write(&self, run: &Run<'_>, ending: Result<Status, &RunError>) {
        if let Err(cause) = self.store(&run.execution_id, &metrics(run, ending)) {
            run.log.warn(format_args!("cannot write metrics to `{}`: {cause}", self.folder.display()));
        }
    }

    fn store(&self, id: &str, metrics: &Value) -> io::Result<()> {
        fs::create_dir_all(&self.folder)?;
        let path = self.folder.join(format!("{id}.json"));
        Replacement::write(&path, Permissions::Private, format!("{metrics:#}\n").as_bytes())
    }
}

fn metrics(run: &Run<'_>, ending: Result<Status, &RunError>) -> Value {
    let Context { plan, counters, started, .. } = &run.context;
    let (finished, dead) = (run.now(), run.dead_letters.tally());
    let moment = |moment: DateTime<Utc>| moment.to_rfc3339_opts(SecondsFormat::Millis, true);
    let named = |source: NodeId, count: u64| (plan.node(source).name.to_string(), Value::from(count));
    let sources = plan.nodes().filter(|(_, node)| matches!(node.kind, NodeKind::Source(_)));
    let holds = plan.nodes.iter().any(|node| Outline::of(plan, node).holds.is_some());
    let dead_letter_path = plan.errors.dead_letters.as_ref().and_then(|config| config.path.as_ref());
    let mut metrics = json!({
        "execution_id": run.execution_id,
        "batch_id": run.batch_id,
        "schema_version": 3,
        "pipeline_name": plan.name,
        "config_path": run.options.pipeline_path,
        "hostname": platform::host_name(),
        "started_at": moment(*started),
        "finished_at": moment(finished),
        "duration_ms": (finished - *started).num_milliseconds(),
        "exit_code": ending.unwrap_or_else(|error| error.status) as u8,
        "records_total": counters.total(),
        "records_ok": counters.ok.get(),
        "records_written": counters.written.get(),
        "records_dlq": dead.total,
        "records_null_dropped": counters.null_dropped.get(),
        "execution_mode": if holds { "TwoPass" } else { "Streaming" },
        "peak_rss_bytes": platform::peak_resident_bytes(),
        "thread_count": run.threads,
        "input_files": run.inputs.all().map(|(_, file)| &file.shown).collect::<Vec<_>>(),
        "output_files": run.ledger.published().into_iter().map(|file| file.path).collect::<Vec<_>>(),
        "dlq_path": dead_letter_path.map(|path| path.shown()),
        "error": ending.err().map(|error| match error.code {
            Some(code) => format!("{code}: {}", error.message),
            None => error.message.clone(),
        }),
        "retraction": RETRACTION_COUNTERS.iter().map(|&name| (name.into(), 0.into())).collect::<Map<_, _>>(),
        "per_source_record_counts":
            sources.map(|(id, _)| named(id, counters.read_by(id).get())).collect::<Map<_, _>>(),
        "per_source_dlq_counts": dead.by_source.iter().map(|(&id, &count)| named(id, count)).collect::<Map<_, _>>(),
    });
    if let Some(channel) = &plan.overlays.channel {
        metrics["channel"] = json!(channel);
    }
    metrics
}
