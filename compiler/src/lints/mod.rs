//! Lints: warnings about a pipeline that compiles, but probably does not do what was meant.
//!
//! Each lint is a file of [`rules`], with its explanation and its tests. What one node shows is a query of that node, so
//! an edit lints only the nodes that it checks again. Nothing here bears on the plan.

mod constants;
mod liveness;
mod node;
mod pipeline;
mod ranges;
mod rules;
#[cfg(test)]
mod testing;
mod text;

use foldhash::{HashMap, HashSet};

use self::node::{Node, default_findings, opt_in_findings};
use self::pipeline::Pipeline;
pub use self::rules::ALL;
use self::text::Text;
use crate::config::{Document, Setting};
use crate::db::{Db, Unit};
use crate::diagnostic::{Code, Diagnostic, Loc, Owner};
use crate::model::{Analysis, Graph, Report, Term, VertexId, VertexKind};
use crate::nodes::NodeInput;
use crate::seatunnel;

/// One lint.
pub struct Lint {
    pub code: Code,
    /// Its entry in the manual, without the heading.
    pub explanation: &'static str,
    passes: &'static [Pass],
}

/// A search for a lint, by what it looks at.
enum Pass {
    /// Each expression that is more than a name or a literal.
    Term(fn(&Text<'_>, Term<'_>) -> Option<Diagnostic<Loc>>),
    /// Each CXL text.
    Text(fn(&Text<'_>) -> Vec<Diagnostic<Loc>>),
    /// Each node of this kind.
    Node(VertexKind, fn(&Node<'_>) -> Vec<Diagnostic<Loc>>),
    /// The whole graph. It runs after every edit, so it must be cheap.
    Pipeline(fn(&Pipeline<'_>) -> Vec<Finding>),
    /// Each plugin of a SeaTunnel job.
    Plugin(fn(Setting<'_>) -> Vec<Diagnostic<Loc>>),
}

/// A warning, and the node that it is about, if any.
type Finding = (Option<VertexId>, Diagnostic<Loc>);

/// The lints of a pipeline that has no error. `nodes` has the query of each vertex that is no port.
pub fn of_pipeline(
    db: &dyn Db,
    unit: Unit,
    analysis: &Analysis,
    nodes: &[Option<NodeInput<'_>>],
) -> Vec<(Option<VertexId>, Report)> {
    let (graph, wanted) = (&analysis.graph, &analysis.report.opted_in);
    let document = Document::new(
        graph.items_of(db, unit, &Owner::Pipeline),
        Owner::Pipeline,
        Some(&unit.options(db).environment),
    );
    let pipeline = Pipeline::new(db, unit, analysis, document.root(&crate::pipeline::FILE), nodes);
    let mut found = Vec::new();
    for (id, input) in graph.ids().filter_map(|id| Some((id, nodes[id.index()]?))) {
        let opt_in = if wanted.is_empty() { &[][..] } else { opt_in_findings(db, input) };
        let opt_in = opt_in.iter().filter(|found| wanted.contains(&found.code));
        found.extend(
            default_findings(db, input).diagnostics.iter().chain(opt_in).map(|own| (Some(id), own.clone())),
        );
    }
    for pass in ALL.iter().flat_map(|lint| lint.passes) {
        if let Pass::Pipeline(pass) = pass {
            found.extend(pass(&pipeline));
        }
    }
    reports(lowest_codes(graph, true_of_every_call(graph, found)), |id| graph[id].title())
}

/// The lints of a SeaTunnel job that has no error.
pub fn of_job(db: &dyn Db, unit: Unit, graph: &Graph) -> Vec<(Option<VertexId>, Report)> {
    let document = seatunnel::job_tree(db, unit).document();
    let plugins: HashMap<_, _> =
        graph.ids().zip(seatunnel::plugins(document.root(&seatunnel::JOB))).collect();
    let mut found = Vec::new();
    for id in graph.ids() {
        for pass in ALL.iter().flat_map(|lint| lint.passes) {
            if let Pass::Plugin(pass) = pass {
                found.extend(pass(plugins[&id]).into_iter().map(|own| (Some(id), own)));
            }
        }
    }
    reports(found, |id| seatunnel::title(&graph[id], plugins[&id]))
}

/// The code of a finding, and where it points, whichever call of a composition has found it.
fn identity(graph: &Graph, (id, diagnostic): &Finding) -> (Loc, Code) {
    let at = &diagnostic.labels[0].at;
    (id.map_or_else(|| at.clone(), |id| graph[id].place(at)), diagnostic.code)
}

/// Keeps a finding in a composition or a module only if each call of that text has it, and then only once.
fn true_of_every_call(graph: &Graph, mut found: Vec<Finding>) -> Vec<Finding> {
    let mut counts = HashMap::<_, usize>::default();
    found.iter().for_each(|finding| *counts.entry(identity(graph, finding)).or_default() += 1);
    let mut shown = HashSet::default();
    found.retain(|finding| {
        let (Some(id), key) = (finding.0, identity(graph, finding)) else { return true };
        let calls = match &key.0 {
            Loc::Text { file, span } => {
                let bodies = graph.reports().flat_map(|(_, report)| &report.texts).flat_map(|text| &text.instances);
                let holds_it = |body: &&Loc| {
                    matches!(body, Loc::Text { file: own, span: body } if own == file && body.to(*span) == *body)
                };
                bodies.filter(holds_it).count()
            }
            _ if graph[id].call.is_none() => return true,
            _ if graph.allows(id, key.1) => return false,
            _ => graph.vertices().filter(|(_, own)| (&own.owner, own.item) == (&graph[id].owner, graph[id].item)).count(),
        };
        counts[&key] >= calls && shown.insert((key, finding.1.message.clone()))
    });
    found
}

/// Keeps only the lowest code of those that point at one piece of text.
fn lowest_codes(graph: &Graph, mut found: Vec<Finding>) -> Vec<Finding> {
    let mut lowest = HashMap::<Loc, Code>::default();
    for (at, code) in found.iter().map(|finding| identity(graph, finding)) {
        lowest.entry(at).and_modify(|lowest| *lowest = code.min(*lowest)).or_insert(code);
    }
    found.retain(|finding| lowest[&identity(graph, finding).0] == finding.1.code);
    found
}

fn reports(found: Vec<Finding>, title: impl Fn(VertexId) -> String) -> Vec<(Option<VertexId>, Report)> {
    let report = |(id, diagnostic): Finding| {
        let mut report = Report { diagnostics: vec![diagnostic], ..Report::default() };
        id.into_iter().for_each(|id| report.prefix_messages(|| title(id)));
        (id, report)
    };
    found.into_iter().map(report).collect()
}
