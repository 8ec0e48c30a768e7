//! OpenLineage 2-0-2 run events, one JSON object a line.

mod datasets;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use chrono::SecondsFormat;
use clinker_columns::error::{Result, RunError, Status};
use clinker_plan::analysis::dataflow::Influence;
use clinker_plan::analysis::lineage::{self, Dependence, SinkLineage, SourceField};
use clinker_plan::{Name, NodeKind, Plan};
use indexmap::{IndexMap, IndexSet};
use serde_json::{Map, Value, json};

use self::datasets::{Dataset, Datasets};
use crate::platform::check_standard_output;
use crate::publish::check_auxiliary_path;
use crate::run::Run;

const PRODUCER: &str = concat!("urn:clinker:", env!("CARGO_PKG_VERSION"));
const RUN_EVENT: &str = "https://openlineage.io/spec/2-0-2/OpenLineage.json#/$defs/RunEvent";
const RUN_FACET: &str = "https://openlineage.io/spec/2-0-2/OpenLineage.json#/$defs/RunFacet";
const JOB_FACET: &str = "https://openlineage.io/spec/2-0-2/OpenLineage.json#/$defs/JobFacet";
const ERROR_FACET: &str =
    "https://openlineage.io/spec/facets/1-0-1/ErrorMessageRunFacet.json#/$defs/ErrorMessageRunFacet";
const COLUMN_FACET: &str = "https://openlineage.io/spec/facets/1-2-0/ColumnLineageDatasetFacet.json#/$defs/ColumnLineageDatasetFacet";

/// Writes the events of a run that succeeds to `path`, and reads no data.
pub fn export_lineage(run: &Run<'_>, path: &Path) -> Result<()> {
    Lineage::start(run, path)?.send(run, "COMPLETE", Map::new())
}

/// The events of one run.
pub struct Lineage {
    path: PathBuf,
    out: Box<dyn Write>,
    datasets: Datasets,
}

impl Lineage {
    /// Writes `START` to `path`, where `-` is standard output.
    pub fn start(run: &Run<'_>, path: &Path) -> Result<Self> {
        let datasets = Datasets::of(run)?;
        let out: Box<dyn Write> = if path == Path::new("-") {
            check_standard_output().map_err(|cause| failure(path, &cause))?;
            run.host.standard_output().map_err(|cause| RunError::file("write", "-", &cause))?
        } else {
            check_auxiliary_path(run.plan, run.options, "lineage", path)?;
            Box::new(
                File::create(path)
                    .map_err(|cause| RunError { status: Status::Config, ..failure(path, &cause) })?,
            )
        };
        let mut lineage = Self { path: path.to_owned(), out, datasets };
        lineage.send(run, "START", Map::new())?;
        Ok(lineage)
    }

    /// Writes the last event. The run's outcome stands whether or not that can be done.
    pub fn finish(mut self, run: &Run<'_>, ending: Result<Status, &RunError>) {
        let statistics = json!({
            "recordsRead": run.counters.total(),
            "recordsWritten": run.counters.written.get(),
            "recordsDlq": run.dead_letters.tally().total,
            "durationMs": (run.now() - run.started).num_milliseconds().max(0),
        });
        let mut facets = Map::from_iter([("clinker_runStats".into(), facet(RUN_FACET, statistics))]);
        let kind = match ending {
            Ok(_) => "COMPLETE",
            Err(error) if error.status == Status::Interrupted => "ABORT",
            Err(error) => {
                let message = json!({ "message": without_data(error), "programmingLanguage": "rust" });
                facets.insert("errorMessage".into(), facet(ERROR_FACET, message));
                "FAIL"
            }
        };
        if let Err(error) = self.send(run, kind, facets) {
            run.log.warn(error.message);
        }
    }

    fn send(&mut self, run: &Run<'_>, kind: &str, mut run_facets: Map<String, Value>) -> Result<()> {
        let plan = run.compiled;
        run_facets.insert("clinker_batch".into(), facet(RUN_FACET, json!({ "batchId": run.batch_id })));
        let hash = json!({ "sourceHash": blake3::Hash::from(plan.source_hash).to_hex().as_str() });
        let sources = plan.nodes().filter(|(_, node)| matches!(node.kind, NodeKind::Source(_)));
        let inputs: IndexSet<_> = sources.flat_map(|(id, _)| self.datasets.of_node(id)).collect();
        let outputs = self.outputs(plan).into_iter().map(|(Dataset { namespace, name }, written)| {
            let mut output = json!({ "namespace": namespace, "name": name });
            if kind == "COMPLETE" {
                output["facets"] = json!({ "columnLineage": self.column_facet(&written) });
            }
            output
        });
        let event = json!({
            "eventType": kind,
            "eventTime": run.now().to_rfc3339_opts(SecondsFormat::Micros, true),
            "producer": PRODUCER,
            "schemaURL": RUN_EVENT,
            "run": { "runId": run.execution_id, "facets": run_facets },
            "job": {
                "namespace": "clinker",
                "name": plan.name,
                "facets": { "clinker_pipeline": facet(JOB_FACET, hash) },
            },
            "inputs": inputs,
            "outputs": outputs.collect::<Vec<_>>(),
        });
        match self.out.write_all(format!("{event}\n").as_bytes()).and_then(|()| self.out.flush()) {
            // A reader such as `head` has seen all that it wants.
            Err(cause) if cause.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            written => written.map_err(|cause| failure(&self.path, &cause)),
        }
    }

    /// Sinks that have one name are one dataset.
    fn outputs(&self, plan: &Plan) -> IndexMap<&Dataset, SinkLineage> {
        let mut outputs: IndexMap<_, SinkLineage> = IndexMap::new();
        for (sink, written) in lineage::of_sinks(plan) {
            for dataset in self.datasets.of_node(sink) {
                outputs.entry(dataset).or_default().merge(&written);
            }
        }
        outputs
    }

    fn column_facet(&self, written: &SinkLineage) -> Value {
        let fields = written.columns.iter().map(|(name, derivation)| {
            let fields = derivation.iter().map(|(field, how)| (field, direct_subtype(how)));
            (name.to_string(), json!({ "inputFields": self.input_fields("DIRECT", fields) }))
        });
        let influences = written.rows.iter().map(|(field, how)| (field, indirect_subtype(*how)));
        let content = json!({ "fields": fields.collect::<Map<_, _>>(), "dataset": self.input_fields("INDIRECT", influences) });
        facet(COLUMN_FACET, content)
    }

    /// One entry for each field, with all its subtypes.
    fn input_fields<'f>(
        &self,
        kind: &str,
        fields: impl Iterator<Item = (&'f SourceField, &'f str)>,
    ) -> Vec<Value> {
        let mut subtypes: BTreeMap<(&Dataset, &Name), IndexSet<&str>> = BTreeMap::new();
        for ((source, field), subtype) in fields {
            for dataset in self.datasets.of_node(*source) {
                subtypes.entry((dataset, field)).or_default().insert(subtype);
            }
        }
        let entries = subtypes.into_iter().map(|((Dataset { namespace, name }, field), subtypes)| {
            let steps: Vec<_> =
                subtypes.iter().map(|subtype| json!({ "type": kind, "subtype": subtype })).collect();
            json!({ "namespace": namespace, "name": name, "field": field, "transformations": steps })
        });
        entries.collect()
    }
}

fn direct_subtype(how: Dependence) -> &'static str {
    match how {
        Dependence::Identity => "IDENTITY",
        Dependence::Transformation => "TRANSFORMATION",
        Dependence::Aggregation => "AGGREGATION",
    }
}

fn indirect_subtype(how: Influence) -> &'static str {
    match how {
        Influence::Filter => "FILTER",
        Influence::Join => "JOIN",
        Influence::GroupBy => "GROUP_BY",
        Influence::Sort => "SORT",
        Influence::Conditional => "CONDITIONAL",
    }
}

fn facet(schema: &str, mut content: Value) -> Value {
    content["_producer"] = PRODUCER.into();
    content["_schemaURL"] = schema.into();
    content
}

/// An error's own message may quote a record, and events travel further than the data may.
fn without_data(error: &RunError) -> String {
    let cause = match error.status {
        Status::Config => "the run could not go on as it was set up",
        Status::Data => "a record failed, or too many did",
        _ => "an input could not be read, or an output written",
    };
    let code = error.code.map(|code| format!("{code}: ")).unwrap_or_default();
    format!("{code}{cause} (exit {}); the run's standard error has the detail", error.status as u8)
}

fn failure(path: &Path, cause: &io::Error) -> RunError {
    RunError::file("write lineage to", path.display(), cause)
}
