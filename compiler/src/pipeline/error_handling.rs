//! The `error_handling` block.

use std::num::NonZeroU64;

use clinker_plan::deferred::Piece;
use clinker_plan::errors::{Ceiling, DeadLetters, ErrorHandling, RejectFile, SourceDeadLetters, Strategy};
use clinker_plan::{Deferred, NodeId};

use super::builder::GraphBuilder;
use crate::config::{Key, Setting, Shape, keys};
use crate::diagnostic::Code;
use crate::model::{Graph, Meaning, Report, VertexKind};
use crate::nodes::{creation, parameters, remote};

keys! { pub ERROR_HANDLING:
    strategy: Word(&["fail_fast", "continue"]), default("fail_fast"), retired(&[("best_effort", "continue")]),
        "Whether a failed record stops the run, or is set aside.";
    dlq: Record(&[DEAD_LETTERS]), "Where failed records go, and how many there may be.";
    type_error_threshold: Number, code(Code::E368),
        "The share of records, from 0 to 1, that may be type failures.";
    ..crate::nodes::sink::FANOUT_POLICY;
    max_group_buffer: Shape::COUNT, default("100000"),
        "How many rows of one correlation group may reach a sink; 0 is no limit.";
    ..Key::refused("correlation_key", Code::E506,
        "it is not a key of `error_handling`; move it to the source's `config`");
}

const MAX_RATE: Key = Key::new(
    "max_rate",
    Shape::Number,
    "The share of records, above 0 and at most 1, at which the run fails.",
)
.code(Code::E318);

keys! { pub DEAD_LETTERS:
    path: DataPath, "The dead-letter file.";
    ..remote::CONNECTION;
    ..remote::DATASOURCE;
    ..creation::CREATE_DIRS;
    ..creation::FILE_MODE;
    include_reason: Flag, default("true"), "Whether it has the category and detail columns.";
    include_source_row: Flag, default("true"), "Whether it has the record's own columns.";
    ..MAX_RATE;
    min_records: Shape::COUNT, default("100"), "`max_rate` applies only once this many records are read.";
    per_source: Map(&Record(&[PER_SOURCE])), "Settings for single sources, by name.";
    rejects: Map(&DataPath), "For a source, by name, the file that gets its failed records as they were read.";
}

keys! { PER_SOURCE:
    path: DataPath, "A dead-letter file for this source alone.";
    ..MAX_RATE;
    min_records: Shape::COUNT, "In place of the outer `min_records`.";
}

/// Lowers the block. A source's id in the result is its index in the graph.
pub fn lower(block: Setting<'_>, builder: &GraphBuilder<'_>, report: &mut Report) -> ErrorHandling {
    let (threshold, dlq) = (block.get(ERROR_HANDLING::type_error_threshold), block.get(ERROR_HANDLING::dlq));
    if threshold.number().is_some_and(|share| !(0.0..=1.0).contains(&share)) {
        let diagnostic = threshold.diagnostic(Code::E368, "`type_error_threshold` must be from 0 to 1");
        report.add(diagnostic.help("it is a share of the records read: 5% is `0.05`"));
    }
    let min_records = dlq.get(DEAD_LETTERS::min_records).count().unwrap_or_default();
    let per_source = dlq.get(DEAD_LETTERS::per_source).pairs().filter_map(|(name, own)| {
        let ceiling = ceiling(own, min_records, report);
        let source = source(name, DEAD_LETTERS::per_source, builder, report)?;
        Some(SourceDeadLetters {
            source,
            path: lower_path(own.get(PER_SOURCE::path), builder, report),
            ceiling,
        })
    });
    let per_source = per_source.collect();
    let rejects = dlq.get(DEAD_LETTERS::rejects).pairs().filter_map(|(name, path)| {
        let (source, path) =
            (source(name, DEAD_LETTERS::rejects, builder, report), lower_path(path, builder, report));
        Some(RejectFile { source: source?, path: path? })
    });
    let dead_letters = DeadLetters {
        per_source,
        rejects: rejects.collect(),
        path: lower_path(dlq.get(DEAD_LETTERS::path), builder, report),
        connection: remote::lower(dlq, paths(block).map(|(_, path)| path), report),
        creation: creation::lower(dlq, false, report),
        include_reason: dlq.get(DEAD_LETTERS::include_reason).flag(),
        include_source_row: dlq.get(DEAD_LETTERS::include_source_row).flag(),
        ceiling: ceiling(dlq, min_records, report),
    };
    ErrorHandling {
        strategy: if block.get(ERROR_HANDLING::strategy).word() == Some("continue") {
            Strategy::Continue
        } else {
            Strategy::FailFast
        },
        type_error_threshold: threshold.number(),
        dead_letters: dlq.given().map(|_| dead_letters),
        max_group_rows: block.get(ERROR_HANDLING::max_group_buffer).count().and_then(NonZeroU64::new),
    }
}

/// The path of every dead-letter and reject file, and whose it is.
pub fn paths(block: Setting<'_>) -> impl Iterator<Item = (String, Setting<'_>)> {
    let dlq = block.get(ERROR_HANDLING::dlq);
    let per_source = dlq.get(DEAD_LETTERS::per_source).pairs().map(|(name, own)| {
        let name = name.raw_text().unwrap_or_default();
        (format!("the dead-letter file of source `{name}`"), own.get(PER_SOURCE::path))
    });
    let rejects = dlq.get(DEAD_LETTERS::rejects).pairs().map(|(name, path)| {
        (format!("the reject file of source `{}`", name.raw_text().unwrap_or_default()), path)
    });
    [("the dead-letter file".to_owned(), dlq.get(DEAD_LETTERS::path))]
        .into_iter()
        .chain(per_source)
        .chain(rejects)
}

fn lower_path(setting: Setting<'_>, builder: &GraphBuilder<'_>, report: &mut Report) -> Option<Deferred> {
    parameters::path(setting, report).map(|path| with_channel(path, &builder.graph))
}

/// Fills in `{channel}` and `{channel:BEFORE:AFTER}`, as in a sink's path. No overlay can edit this block, so the token
/// is what keeps the tenants' files apart.
pub fn with_channel(path: Deferred, graph: &Graph) -> Deferred {
    let id = graph.effective.as_ref().and_then(|effective| effective.overlays.channel.as_deref());
    let fill = |piece: Piece| match piece {
        Piece::Text(text) => Piece::Text(fill_channel(&text, id)),
        other => other,
    };
    Deferred(path.0.into_iter().map(fill).collect())
}

fn fill_channel(mut text: &str, id: Option<&str>) -> String {
    const OPENING: &str = "{channel";
    let mut filled = String::new();
    while let Some((start, rest)) = text.split_once(OPENING) {
        filled.push_str(start);
        let token = rest.split_once('}').and_then(|(inside, end)| match inside {
            "" => Some((("", ""), end)),
            _ => Some((inside.strip_prefix(':')?.split_once(':')?, end)),
        });
        text = match token {
            Some(((before, after), end)) => {
                filled.extend(id.map(|id| format!("{before}{id}{after}")));
                end
            }
            None => {
                filled.push_str(OPENING);
                rest
            }
        };
    }
    filled + text
}

fn ceiling(block: Setting<'_>, min_records: u64, report: &mut Report) -> Option<Ceiling> {
    let max_rate = block.get(MAX_RATE).number()?;
    if max_rate <= 0.0 || max_rate > 1.0 {
        let diagnostic =
            block.get(MAX_RATE).diagnostic(Code::E318, "`max_rate` must be above 0 and at most 1");
        return report.fail(diagnostic.help("it is a share of the records read: 5% is `0.05`"));
    }
    Some(Ceiling { max_rate, min_records: block.get(PER_SOURCE::min_records).count().unwrap_or(min_records) })
}

/// The source that `name`, a key under `key`, names.
fn source(name: Setting<'_>, key: Key, builder: &GraphBuilder<'_>, report: &mut Report) -> Option<NodeId> {
    let text = name.raw_text()?;
    report.mention(name.loc(), Meaning::Node(text.into()));
    let graph = &builder.graph;
    let found = builder
        .find(None, text)
        .filter(|&id| matches!(graph[id].kind, VertexKind::Unknown | VertexKind::Source));
    found.map(|id| NodeId(id.index() as u32)).or_else(|| {
        let sources = graph.of_kind(VertexKind::Source).map(|id| &*graph[id].name);
        let diagnostic =
            name.diagnostic(Code::E317, format!("`{key}` names `{text}`, which is not a source"));
        report.fail(diagnostic.choices(text, "the sources are", sources))
    })
}
