//! The parts of events that describe progress, records and files.

use std::time::Duration;

use clinker::{Artifact, ArtifactKind, ArtifactState, Outcome, Phase, Progress};
use serde_json::{Value, json};

/// The longest line that lists artifacts, with its line feed.
const MOST_LINE_BYTES: usize = 16 << 10;

/// The figures of progress events, none of which ever falls.
#[derive(Debug, Default)]
pub struct Counts {
    records: u64,
    bytes: u64,
    bytes_total: Option<u64>,
    files: u64,
    files_total: Option<u64>,
}

impl Counts {
    /// A reader may pass over a part of a file, or read one twice, so `is_all_read` counts for more than its figure.
    pub fn advance(&mut self, progress: Progress, is_all_read: bool) {
        let raised = |old: u64, new: u64, total: Option<u64>| match total {
            Some(total) if is_all_read => total,
            _ => old.max(new).min(total.unwrap_or(u64::MAX)),
        };
        *self = Self {
            records: self.records.max(progress.rows),
            bytes: raised(self.bytes, progress.bytes, progress.size),
            bytes_total: progress.size,
            files: raised(self.files, progress.files_done, progress.files),
            files_total: progress.files,
        };
    }

    /// The keys of a `progress` event.
    pub fn keys(&self, phase: Phase, kind: &str, elapsed: Duration) -> Value {
        let phase = match phase {
            Phase::Planning => "planning",
            Phase::Executing => "executing",
            Phase::Finalizing => "finalizing",
            Phase::Publishing => "publishing",
        };
        json!({
            "progress": {
                "phase": phase,
                "kind": kind,
                "elapsed_ms": elapsed.as_millis() as u64,
                "records_read": self.records,
                "bytes_read": self.bytes,
                "bytes_total": self.bytes_total,
                "files_done": self.files,
                "files_total": self.files_total,
            },
            "truncation": { "detail": false, "events": false },
        })
    }
}

pub fn records(outcome: &Outcome) -> Value {
    json!({ "total": outcome.total, "ok": outcome.ok, "written": outcome.written, "dlq": outcome.dead_letters })
}

/// The summary of the files, for a final event.
pub fn publication(Outcome { artifacts, cleanup_debt, .. }: &Outcome, has_succeeded: bool) -> Value {
    let count = |state| artifacts.iter().filter(|artifact| artifact.state == state).count();
    let published = count(ArtifactState::Published);
    json!({
        "complete": has_succeeded || (published > 0 && published == artifacts.len()),
        "artifact_count": artifacts.len(),
        "cleanup_debt_count": cleanup_debt,
        "state_counts": {
            "staging": 0,
            "ready": 0,
            "promoting": 0,
            "published": published,
            "visible_unsynchronized": count(ArtifactState::VisibleUnsynchronized),
            "unpublished": count(ArtifactState::Unpublished),
        },
    })
}

/// The events that list `artifacts`, at least one. `event` makes one from the value of its `publication`.
pub fn artifact_chunks(artifacts: &[Artifact], event: impl Fn(Value) -> Value) -> Vec<Value> {
    let chunk = |index: usize, count: usize, artifacts: Vec<Value>| {
        event(json!({ "chunk_index": index, "chunk_count": count, "artifacts": artifacts }))
    };
    let room =
        MOST_LINE_BYTES.saturating_sub(chunk(usize::MAX, usize::MAX, Vec::new()).to_string().len() + 1);
    let (mut chunks, mut latest, mut used) = (Vec::new(), Vec::new(), 0);
    for artifact in artifacts.iter().enumerate().map(describe) {
        let len = artifact.to_string().len() + 1;
        if used > 0 && used + len > room {
            chunks.push(std::mem::take(&mut latest));
            used = 0;
        }
        latest.push(artifact);
        used += len;
    }
    chunks.push(latest);
    let count = chunks.len();
    chunks.into_iter().enumerate().map(|(index, artifacts)| chunk(index, count, artifacts)).collect()
}

fn describe((index, Artifact { kind, state, path, sink, records }): (usize, &Artifact)) -> Value {
    let kind = match kind {
        ArtifactKind::Primary => "primary",
        ArtifactKind::FanOut => "fan_out",
        ArtifactKind::Split => "split",
        ArtifactKind::DeadLetters => "dlq",
        ArtifactKind::Sidecar => "sidecar",
    };
    let state = match state {
        ArtifactState::Published => "published",
        ArtifactState::VisibleUnsynchronized => "visible_unsynchronized",
        ArtifactState::Unpublished => "unpublished",
    };
    let id = format!("artifact-{index:08}");
    json!({ "artifact_id": id, "kind": kind, "state": state, "path": path, "sink": sink, "records": records })
}
