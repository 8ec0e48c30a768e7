//! What a run has counted and written, for its host.

use clinker_plan::sink::Sink;
use clinker_plan::{Node, NodeKind};

use crate::context::{Artifact, ArtifactKind, Outcome};
use crate::publish::{Account, AccountedFile};
use crate::run::Run;

pub fn outcome(run: &Run<'_>) -> Outcome {
    let sink = |node: &'_ Node| match &node.kind {
        NodeKind::Sink(sink) => Some((format!("sink `{}`", node.name), node.name.to_string(), kind_of(sink))),
        _ => None,
    };
    let sinks = Vec::from_iter(run.plan.nodes.iter().filter_map(sink));
    let artifact = |AccountedFile { producer, content, state }| {
        let sink = sinks.iter().find(|(title, ..)| producer.ends_with(title));
        let kind = match sink {
            None => ArtifactKind::DeadLetters,
            Some(_) if content.records.is_none() => ArtifactKind::Sidecar,
            Some((.., kind)) => *kind,
        };
        Artifact {
            kind,
            state,
            path: content.path.trim_start_matches("./").to_owned(),
            sink: sink.map(|(_, name, _)| name.clone()),
            records: content.records,
        }
    };
    let Account { files, cleanup_debt } = run.ledger.account();
    Outcome {
        total: run.counters.total(),
        ok: run.counters.ok.get(),
        written: run.counters.written.get(),
        dead_letters: run.dead_letters.tally().total,
        artifacts: files.into_iter().map(artifact).collect(),
        cleanup_debt,
    }
}

/// The kind of the files that hold a sink's records.
fn kind_of(sink: &Sink) -> ArtifactKind {
    match sink.files() {
        Some(files) if files.split.is_some() => ArtifactKind::Split,
        Some(files) if files.path.fans_out() => ArtifactKind::FanOut,
        _ => ArtifactKind::Primary,
    }
}
