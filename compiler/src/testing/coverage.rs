//! The places of a pipeline that its tests could cover.

use clinker_plan::{Name, NodeKind};

use super::rows::kind;
use crate::config::Document;
use crate::db::{Database, Unit};
use crate::diagnostic::{FileSpan, Loc, Owner};
use crate::driver::{Locator, analyse};
use crate::nodes::transform::validations::VALIDATION;
use crate::nodes::{self, NODE, route, transform};

/// A branch that some record should take, or a validation that one should fail. One place in a module or a
/// composition has a point for each node that uses it.
pub struct CoveragePoint {
    /// The node, as a plan calls it.
    pub node: Name,
    pub probe: Probe,
    /// `branch`, `then`, `else`, `arm` or `validation`.
    pub kind: &'static str,
    /// The name of a route's branch or of a validation.
    pub name: Option<String>,
    pub at: FileSpan,
}

/// What a run must report of a node for a point to be covered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Probe {
    /// A record left by this port.
    Port(usize),
    /// A record took the CXL branch of this number.
    Branch(u32),
    /// A record failed the validation at this position.
    Validation(usize),
}

impl Database {
    /// Every point of the unit, which has no error.
    pub fn coverage_points(&self, unit: Unit) -> Vec<CoveragePoint> {
        let graph = &analyse(self, unit).graph;
        let (mut locator, mut points) = (Locator::new(self, unit, graph), Vec::new());
        for (id, report) in graph.reports() {
            let mut add = |probe, kind: &'static str, name: Option<&str>, at: &Loc| {
                let (node, name) = (graph[id].path.clone(), name.map(str::to_owned));
                points.extend(locator.locate(Some(id), at).map(|at| CoveragePoint {
                    node,
                    probe,
                    kind,
                    name,
                    at,
                }));
            };
            for ((kind, at), number) in report.branches.iter().zip(0..) {
                add(Probe::Branch(number), kind, None, at);
            }
            let document = Document::new(graph.own_items(self, unit, id), Owner::Node, None);
            let config = nodes::config(document.root(&NODE));
            match kind(graph, id) {
                Some(NodeKind::Route(lowered)) => {
                    let keys = config.get(route::CONFIG::conditions).pairs().map(|(name, _)| name);
                    let written = keys.chain([config.get(route::CONFIG::default)]);
                    for (port, (name, written)) in lowered.branches.iter().zip(written).enumerate() {
                        add(Probe::Port(port), "branch", Some(name), &written.loc());
                    }
                }
                Some(NodeKind::Transform(lowered)) => {
                    let written = config.get(transform::CONFIG::validations).items();
                    for (position, (validation, item)) in lowered.validations.iter().zip(written).enumerate()
                    {
                        let at =
                            item.get(VALIDATION::name).given().unwrap_or(item.get(VALIDATION::check)).loc();
                        add(Probe::Validation(position), "validation", Some(&validation.name), &at);
                    }
                }
                _ => {}
            }
        }
        points
    }
}
