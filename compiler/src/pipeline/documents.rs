//! Checks what the whole graph does to documents.

use clinker_plan::NodeKind;
use clinker_plan::message::Standard;

use super::builder::GraphBuilder;
use super::error_handling::ERROR_HANDLING;
use crate::config::{Key, Setting, spell};
use crate::diagnostic::{Code, Diagnostic, Loc};
use crate::model::{Report, VertexId, VertexKind};
use crate::nodes::order::SORT_KEY;
use crate::nodes::sink::framing::{RECONSTRUCT, is_framed};
use crate::nodes::sink::target;
use crate::nodes::source::{correlation, files};
use crate::nodes::{envelope, sink, source};

/// For each event that bears on documents, a vertex upstream at which it happened.
#[derive(Clone, Copy, Default)]
struct History {
    /// A node that brought in the documents of several files, which nothing has joined since.
    gathers: Option<VertexId>,
    /// A node whose records no longer belong to the documents of its input.
    regroups: Option<VertexId>,
    /// A source with a `correlation_key`.
    correlates: Option<VertexId>,
    /// A source with `dlq_granularity: document`.
    rejects_files: Option<VertexId>,
    /// The latest node that settles the order of the records.
    reorders: Option<VertexId>,
}

/// Checks each source and sink against what the graph does to documents. `order` is the flow order.
pub fn check(errors: Setting<'_>, builder: &GraphBuilder<'_>, order: &[VertexId], report: &mut Report) {
    let mut histories = vec![History::default(); builder.graph.len()];
    for &id in order {
        histories[id.index()] = history(builder, id, &histories);
    }
    let correlates = histories.iter().find_map(|history| history.correlates);
    for (id, vertex) in builder.graph.vertices() {
        let (config, history) = (builder.config(id), histories[id.index()]);
        let found = match vertex.kind {
            VertexKind::Source if history.rejects_files.is_some() => {
                granularity(builder, config, errors, correlates)
            }
            VertexKind::Sink => [
                several_files(builder, id, history),
                unframable(builder, config, history),
                sorted_in_parts(builder, config, history),
            ]
            .into_iter()
            .flatten()
            .collect(),
            _ => Vec::new(),
        };
        found.into_iter().for_each(|diagnostic| report.add(builder.graph.about(id, diagnostic)));
    }
}

fn history(builder: &GraphBuilder<'_>, id: VertexId, histories: &[History]) -> History {
    let (vertex, config) = (&builder.graph[id], builder.config(id));
    let all = builder.graph.producers(id).map(|from| histories[from.index()]);
    // An envelope's second input only lends its sections, and those of a sink's checks their keys.
    let count = match vertex.kind {
        VertexKind::Envelope => 1,
        VertexKind::Sink => vertex.input_count - sink::checks::references(config).count(),
        _ => vertex.input_count,
    };
    let inputs = all.take(count);
    let first = |fact: fn(History) -> Option<VertexId>| inputs.clone().find_map(fact);
    let before = History {
        gathers: first(|history| history.gathers),
        regroups: first(|history| history.regroups),
        correlates: first(|history| history.correlates),
        rejects_files: first(|history| history.rejects_files),
        reorders: first(|history| history.reorders),
    };
    let here = Some(id);
    match vertex.kind {
        VertexKind::Source => History {
            gathers: here.filter(|_| config.get(files::KEYS::paths).items().count() > 1),
            regroups: None,
            correlates: here.filter(|_| config.get(correlation::KEY).is_given()),
            rejects_files: here
                .filter(|_| config.get(source::sections::KEYS::dlq_granularity).word() == Some("document")),
            reorders: here,
        },
        VertexKind::Aggregate | VertexKind::Pivot => {
            History { gathers: None, regroups: here, rejects_files: None, reorders: here, ..before }
        }
        VertexKind::Combine | VertexKind::Call | VertexKind::OutputPort => {
            History { gathers: None, regroups: here, ..before }
        }
        VertexKind::Envelope if config.get(envelope::CONFIG::strategy).word() == Some("concat") => {
            History { gathers: None, regroups: None, ..before }
        }
        VertexKind::Merge | VertexKind::Sink if count > 1 => {
            History { gathers: here, reorders: here, ..before }
        }
        VertexKind::Reshape | VertexKind::Cull | VertexKind::Sort => History { reorders: here, ..before },
        _ => before,
    }
}

fn granularity(
    builder: &GraphBuilder<'_>,
    config: Setting<'_>,
    errors: Setting<'_>,
    correlates: Option<VertexId>,
) -> Vec<Diagnostic<Loc>> {
    let at = config.get(source::sections::KEYS::dlq_granularity).loc();
    let stops = (errors.get(ERROR_HANDLING::strategy).word() != Some("continue")).then(|| {
        Diagnostic::new(
            Code::E344,
            at.clone(),
            "`dlq_granularity: document` needs a run that goes on after a failure",
        )
        .help("set `strategy: continue` under `error_handling`")
    });
    let rivals = correlates.map(|source| {
        Diagnostic::new(
            Code::E370,
            at,
            "`dlq_granularity: document` cannot share a pipeline with a `correlation_key`",
        )
        .here("rejects whole files")
        .label(key_of(builder, source, correlation::KEY), "rejects whole groups")
        .help("keep one of them")
    });
    stops.into_iter().chain(rivals).collect()
}

fn several_files(builder: &GraphBuilder<'_>, sink: VertexId, history: History) -> Option<Diagnostic<Loc>> {
    let (format, gathers) = (builder.config(sink).tag(), &builder.graph[history.gathers?]);
    let standard = Standard::named(format.text()?)?;
    let NodeKind::Sink(lowered) = builder.graph[sink].checked.as_ref()?.lowered.kind.as_ref()? else {
        return None;
    };
    if lowered.files().is_some_and(|files| files.path.fans_out()) {
        return None;
    }
    let message = format!(
        "one {} file takes the documents of one input, but {} brings several",
        standard.name(),
        gathers.title()
    );
    let diagnostic = format.diagnostic(Code::E355, message).label(gathers.name_at.clone(), "several inputs");
    Some(
        diagnostic
            .help("join them in an envelope node with `strategy: concat`, or put `{source_file}` in `path`"),
    )
}

fn unframable(builder: &GraphBuilder<'_>, config: Setting<'_>, history: History) -> Option<Diagnostic<Loc>> {
    let at = Some(config.get(RECONSTRUCT).key_loc()).filter(|_| is_framed(config))?;
    if let Some(source) = history.correlates {
        let message = "`reconstruct_envelope` cannot frame records that a `correlation_key` has regrouped";
        let diagnostic = Diagnostic::new(Code::E347, at, message)
            .label(key_of(builder, source, correlation::KEY), "the key");
        return Some(diagnostic.help("keep one of them"));
    }
    let regroups = &builder.graph[history.regroups?];
    let message = format!("`reconstruct_envelope` has no documents to frame after {}", regroups.title());
    let diagnostic =
        Diagnostic::new(Code::E347, at, message).label(regroups.name_at.clone(), "makes new records");
    Some(
        diagnostic.help("put an envelope node with `strategy: concat` in between, to make them one document"),
    )
}

/// A split set promises one order, which a sort within each file cannot give.
fn sorted_in_parts(
    builder: &GraphBuilder<'_>,
    config: Setting<'_>,
    history: History,
) -> Option<Diagnostic<Loc>> {
    let (order, split) =
        (config.get(sink::KEYS::sort_order).given()?, config.get(target::KEYS::split).given()?);
    let (source, reorders) = (history.rejects_files?, &builder.graph[history.reorders?]);
    let key = |item: Setting<'_>| {
        let direction = item.long_form().get(SORT_KEY::order).word().unwrap_or("asc");
        let nulls = item
            .long_form()
            .get(SORT_KEY::null_order)
            .word()
            .filter(|&word| word != "drop")
            .unwrap_or("last");
        let field = spell(item.or_key(SORT_KEY::field).text().unwrap_or_default());
        format!("{{ field: {field}, order: {direction}, null_order: {nulls} }}")
    };
    let keys = Some(order.items().map(key).collect::<Vec<_>>().join(", ")).filter(|keys| !keys.is_empty())?;
    let message = format!(
        "`split` promises one order by [{keys}] across its files, but under `dlq_granularity: document` each input \
         file is sorted by itself; the last node to order the records is {}",
        reorders.title()
    );
    Some(
        order
            .key_diagnostic(Code::E704, message)
            .label(split.key_loc(), "needs one order")
            .label(key_of(builder, source, source::sections::KEYS::dlq_granularity), "sorts file by file")
            .help(format!("remove `split`, or move the order to the source: `sort_order: [{keys}]`")),
    )
}

fn key_of(builder: &GraphBuilder<'_>, node: VertexId, key: Key) -> Loc {
    builder.config(node).get(key).key_loc()
}
