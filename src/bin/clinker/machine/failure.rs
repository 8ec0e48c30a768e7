//! Tells a scheduler what kind of failure ended the run, and whether to try again.
//!
//! An error's own text may quote a record or an address, so none of it is passed on but the name of a node.

use clinker::{Cause, Diagnostic, RunError, Status};
use clinker_compiler::manual::explain;
use clinker_plan::Plan;
use clinker_semantics::text::excerpt;
use serde_json::{Value, json};

const STDOUT_CONFLICT: &str = "`--machine` needs standard output for its events";

/// The error for `rival`, another use of standard output.
pub fn stdout_conflict(rival: &str) -> RunError {
    RunError::config(format!("{STDOUT_CONFLICT}, and cannot go with {rival}"))
        .help("leave out one of the two")
}

/// The failure codes of the protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Class {
    Configuration,
    StdoutConflict,
    Data,
    SourceUnavailable,
    Transient,
    Memory,
    SpillCap,
    Publication,
}

impl Class {
    fn of(error: &RunError, code: Option<&str>) -> Self {
        match (error.cause, code.unwrap_or_default()) {
            (Some(Cause::Publication), _) | (_, "E771") => Self::Publication,
            (_, "E765" | "E766" | "E770") => Self::Configuration,
            (_, "E126" | "E366" | "E422" | "E781" | "E782" | "E783" | "E788") => Self::Data,
            (_, "E216" | "E335" | "E767" | "E768") => Self::SourceUnavailable,
            (_, "E407") => Self::Transient,
            (_, "E310") => Self::Memory,
            (_, "E320" | "E336") => Self::SpillCap,
            (Some(Cause::SourceUnavailable), _) => Self::SourceUnavailable,
            (Some(Cause::Transient), _) => Self::Transient,
            (None, _) if error.message.starts_with(STDOUT_CONFLICT) => Self::StdoutConflict,
            (None, _) if error.status == Status::Config => Self::Configuration,
            (None, _) => Self::Data,
        }
    }

    /// Its `code`, `category` and `retry`, and what a message calls it.
    fn facts(self) -> [&'static str; 4] {
        let [never, later, ask] = ["do_not_retry", "retry_with_backoff", "policy_required"];
        match self {
            Self::Configuration => {
                ["admission.configuration.invalid", "configuration", never, "the configuration is not valid"]
            }
            Self::StdoutConflict => [
                "admission.configuration.stdout_conflict",
                "configuration",
                never,
                "standard output has another use",
            ],
            Self::Data => ["source.data.invalid", "source_protocol", never, "the data is not valid"],
            Self::SourceUnavailable => [
                "infrastructure.runtime.source_unavailable",
                "infrastructure",
                later,
                "an input or a database is unavailable",
            ],
            Self::Transient => [
                "infrastructure.runtime.transient",
                "infrastructure",
                later,
                "an I/O operation failed, or another run is in the way",
            ],
            Self::Memory => [
                "runtime.resource.memory_budget_exceeded",
                "infrastructure",
                ask,
                "the memory limit is too low",
            ],
            Self::SpillCap => [
                "runtime.resource.spill_cap_exceeded",
                "infrastructure",
                ask,
                "a cap on disk space was reached",
            ],
            Self::Publication => [
                "attempt.publication.promotion_failed",
                "publication",
                ask,
                "publication failed, and some results may be visible",
            ],
        }
    }
}

/// What a failure can be blamed on.
#[derive(Debug, Default)]
pub struct Suspects {
    /// The code of the compiler's first error, and the node that it is about.
    mistake: Option<(&'static str, Option<String>)>,
    /// Each node of the plan, as in "sink `orders`".
    nodes: Vec<String>,
}

impl Suspects {
    pub fn note_diagnostics(&mut self, diagnostics: &[Diagnostic]) {
        // A message about a node starts with its type and name.
        let node = |message: &str| {
            let (kind, rest) = message.split_once(" `")?;
            let (name, _) =
                rest.split_once("`: ").filter(|(name, _)| !kind.contains(' ') && !name.contains('`'))?;
            Some(format!("{kind} `{name}`"))
        };
        let first = diagnostics.iter().find(|diagnostic| diagnostic.is_error());
        self.mistake = first.map(|first| (first.code.name(), node(&first.message)));
    }

    pub fn note_plan(&mut self, plan: &Plan) {
        self.nodes = plan.nodes.iter().map(|node| format!("{} `{}`", node.kind.name(), node.name)).collect();
    }

    /// The `failure` of a `failed` event.
    pub fn describe(&self, error: &RunError) -> Value {
        let (diagnostic, node) = match &self.mistake {
            Some((code, node)) => (Some(*code), node.as_ref()),
            None => (error.code, self.node_of(error)),
        };
        let class = if self.mistake.is_some() { Class::Configuration } else { Class::of(error, diagnostic) };
        let [code, category, retry, kind] = class.facts();
        let title =
            diagnostic.and_then(explain::find).map(|found| format!(" ({}: {})", found.code, found.title));
        let node = node.map(|node| format!("{}: ", excerpt(node)));
        let message = format!("{}{kind}{}", node.unwrap_or_default(), title.unwrap_or_default());
        json!({ "code": code, "category": category, "retry": retry, "message": message, "diagnostic": diagnostic })
    }

    /// The first node that the message names, or else the one that was at work.
    fn node_of(&self, error: &RunError) -> Option<&String> {
        let named = self.nodes.iter().filter_map(|node| Some((error.message.find(node)?, node))).min();
        named.map(|(_, node)| node).or_else(|| self.nodes.get(error.node?.index()))
    }
}
