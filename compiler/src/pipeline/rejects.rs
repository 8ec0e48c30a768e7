//! Checks that the records in each reject file can be mended and replayed.

use clinker_plan::NodeKind;
use clinker_plan::combine::Matching;
use clinker_plan::expr::has_block;
use clinker_plan::source::{JsonLayout, ReadFormat, Source};
use foldhash::HashMap;

use super::builder::GraphBuilder;
use super::error_handling::{DEAD_LETTERS, ERROR_HANDLING};
use crate::config::Setting;
use crate::diagnostic::{Code, Diagnostic, Loc};
use crate::model::{Graph, Link, Report, VertexId, VertexKind};

/// `block` is the pipeline's `error_handling`, and `order` has the vertices in flow order.
pub fn check(block: Setting<'_>, builder: &GraphBuilder<'_>, order: &[VertexId], report: &mut Report) {
    let (graph, rejects) = (&builder.graph, block.get(ERROR_HANDLING::dlq).get(DEAD_LETTERS::rejects));
    if rejects.pairs().next().is_some() && block.get(ERROR_HANDLING::strategy).word() != Some("continue") {
        let diagnostic =
            rejects.key_diagnostic(Code::E430, "under `fail_fast` no record reaches a reject file");
        report.add(diagnostic.help("set `strategy: continue`, or remove `rejects`"));
    }
    for (name, _) in rejects.pairs() {
        let Some(id) = name.raw_text().and_then(|name| builder.find(None, name)) else { continue };
        let Some(NodeKind::Source(source)) = kind(graph, id) else { continue };
        if let Some(obstacle) = obstacle(source, builder.config(id)) {
            let message = format!("{} cannot have a reject file: {obstacle}", graph[id].title());
            let help =
                "remove it from `rejects`; the dead-letter file lists the failed records of any source";
            report.add(
                name.diagnostic(Code::E430, message)
                    .label(graph[id].name_at.clone(), "the source")
                    .help(help),
            );
        }
        Replay { graph, source: id, name }.check(order, report);
    }
}

fn kind(graph: &Graph, id: VertexId) -> Option<&NodeKind> {
    graph[id].checked.as_ref()?.lowered.kind.as_ref()
}

/// Why some of a source's records, by themselves in a file, would not be read as they first were.
fn obstacle(source: &Source, config: Setting<'_>) -> Option<&'static str> {
    let reads_files = source.files().is_some() || source.reads_standard_input();
    let Some(
        format @ (ReadFormat::Csv { .. }
        | ReadFormat::FixedWidth { .. }
        | ReadFormat::Json(JsonLayout::Ndjson)),
    ) = source.format().filter(|_| reads_files)
    else {
        return Some("it does not read CSV files, fixed-width files or JSON files with `format: ndjson`");
    };
    let obstacles = [
        (format.records().is_some(), "it has several record types"),
        (!source.split_to_rows.is_empty(), "`split_to_rows` makes several records of one line"),
        (
            config.find("partition_by").is_some_and(Setting::is_given),
            "`partition_by` takes values from its folders",
        ),
        (source.documents.rejects_files, "`dlq_granularity: document` rejects whole files"),
    ];
    obstacles.into_iter().find_map(|(applies, obstacle)| applies.then_some(obstacle))
}

/// The way of one source's records through the graph.
struct Replay<'a> {
    graph: &'a Graph,
    source: VertexId,
    /// The source's key under `rejects`.
    name: Setting<'a>,
}

/// The vertex that has copied a record, and how.
type Copier = (VertexId, &'static str);

impl Replay<'_> {
    fn check(&self, order: &[VertexId], report: &mut Report) {
        let graph = self.graph;
        let nodes = order.iter().copied().filter(|&id| graph[id].kind.is_planned());
        let inputs = |id| graph.inputs(id).into_iter().map(|link| graph.past_ports(link?));
        let mut readers = HashMap::<_, usize>::default();
        nodes
            .clone()
            .flat_map(inputs)
            .flatten()
            .for_each(|link| *readers.entry((link.from, link.port)).or_default() += 1);
        // Each node that the records leave, with what has copied them by then.
        let mut reached = HashMap::<VertexId, Option<Copier>>::from_iter([(self.source, None)]);
        let mut has_warned = false;
        for id in nodes {
            let is_reached = |(_, link): &(usize, Link<'_>)| reached.contains_key(&link.from);
            let links = inputs(id).enumerate().filter_map(|(input, link)| Some((input, link?)));
            let links = Vec::from_iter(links.filter(is_reached));
            if let Some(why) = links.iter().find_map(|&(input, _)| self.needs_all_rows(id, input)) {
                report.add(self.wrong_result(id, why));
                continue;
            }
            let copier = links.iter().find_map(|(_, link)| {
                let is_shared = readers[&(link.from, link.port)] > 1;
                reached[&link.from].or(is_shared.then_some((link.from, "several nodes read this one")))
            });
            let can_fail =
                matches!(graph[id].kind, VertexKind::Transform | VertexKind::Route | VertexKind::Combine);
            if let Some(copier) = copier.filter(|_| can_fail && !has_warned) {
                report.add(self.repeated_copies(id, copier));
                has_warned = true;
            }
            if !links.is_empty() {
                reached.insert(id, copier.or_else(|| Some((id, self.copies(id)?))));
            }
        }
    }

    /// What a node does that a few replayed rows on this input would get wrong.
    fn needs_all_rows(&self, id: VertexId, input: usize) -> Option<&'static str> {
        match kind(self.graph, id)? {
            NodeKind::Transform(transform) => transform.window.is_some().then_some("has a window"),
            NodeKind::Combine(combine) => (input != combine.driver).then_some("looks them up"),
            NodeKind::Route(_) | NodeKind::Merge(_) | NodeKind::Sink(_) => None,
            _ => Some("does not take them one by one"),
        }
    }

    /// How a node makes several records of one, if it does.
    fn copies(&self, id: VertexId) -> Option<&'static str> {
        match kind(self.graph, id)? {
            NodeKind::Transform(transform) => {
                has_block(&transform.program.statements).then_some("it has `emit each`")
            }
            NodeKind::Route(route) => route.inclusive.then_some("it is `inclusive`"),
            NodeKind::Combine(combine) => {
                (combine.matching == Matching::All).then_some("it has `match: all`")
            }
            _ => None,
        }
    }

    fn wrong_result(&self, id: VertexId, why: &str) -> Diagnostic<Loc> {
        let (source, node) = (self.graph[self.source].title(), &self.graph[id]);
        let message = format!(
            "the records of {source} reach {}, which {why}, so a replay of a few would be wrong",
            node.title()
        );
        self.name
            .diagnostic(Code::E431, message)
            .label(node.name_at.clone(), "needs all the records")
            .help("remove the source from `rejects` and mend its input instead, or move that node to a later pipeline")
    }

    fn repeated_copies(&self, id: VertexId, (copier, how): Copier) -> Diagnostic<Loc> {
        let [source, node, copier] = [self.source, id, copier].map(|id| &self.graph[id]);
        let message = format!(
            "if a copy of a record of {} fails in {}, a replay also repeats the copies that did not",
            source.title(),
            node.title()
        );
        self.name
            .diagnostic(Code::W430, message)
            .label(copier.name_at.clone(), format!("records are copied here: {how}"))
            .label(node.name_at.clone(), "a copy may fail here")
            .help("do the work that can fail before the records are copied, or make the sinks upsert")
    }
}
