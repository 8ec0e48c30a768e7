//! Judges what nodes use of each other: variables, upstream names, the init phase and log events.

use clinker_plan::Name;
use foldhash::HashMap;
use petgraph::algo::has_path_connecting;
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::{Dfs, Walker};

use super::graph::Graph;
use super::{Declared, Role, VariableScope};
use crate::diagnostic::{Code, Diagnostic, Loc};
use crate::nodes::references;
use crate::report::{Need, Report};

/// Fills in each vertex's `after`.
pub fn check(graph: &mut Graph<'_>, writers: &[(Declared, usize)], report: &mut Report) {
    let mut judge = Judge {
        graph,
        writers,
        waits: graph.edges.clone(),
        downstream: HashMap::default(),
        events: HashMap::default(),
        standard_input: None,
    };
    let mut after = Vec::new();
    for (index, vertex) in graph.vertices.iter().enumerate() {
        let mut found = judge.init_inputs(index);
        for (need, at) in vertex.checked.iter().flat_map(|checked| &checked.report.needs) {
            match judge.need(index, need, vertex.place(at)) {
                Ok(earlier) => after.extend(earlier.into_iter().map(|earlier| (index, earlier))),
                Err(diagnostic) => found.push(*diagnostic),
            }
        }
        report.diagnostics.extend(found.into_iter().map(|diagnostic| graph.about(index, diagnostic)));
    }
    after.sort_unstable();
    after.dedup();
    after.into_iter().for_each(|(index, earlier)| graph.vertices[index].after.push(earlier));
}

struct Judge<'a> {
    graph: &'a Graph<'a>,
    writers: &'a [(Declared, usize)],
    /// The graph, and an edge from each init writer to its readers.
    waits: DiGraph<(), ()>,
    downstream: HashMap<usize, Vec<bool>>,
    events: HashMap<&'a str, (&'a [Name], Loc)>,
    /// The `path` of a source that reads it.
    standard_input: Option<Loc>,
}

/// The nodes that must finish first.
type Verdict = Result<Vec<usize>, Box<Diagnostic<Loc>>>;

impl<'a> Judge<'a> {
    fn need(&mut self, reader: usize, need: &'a Need, at: Loc) -> Verdict {
        match need {
            Need::Variable(scope, name) => {
                let earlier = self.variable(reader, *scope, name, at.clone())?;
                if *scope == VariableScope::Source && !earlier.is_empty() && self.follows_a_merge(reader) {
                    let message = format!(
                        "`$source.{name}` is read after a merge, where records come from several inputs"
                    );
                    let help = format!("name the input whose value you mean: `$source.INPUT.{name}`");
                    return Err(Diagnostic::new(Code::E172, at, message).help(help).into());
                }
                Ok(earlier)
            }
            Need::InputVariable { input, name } => {
                let input = self.upstream(reader, input, at.clone())?;
                Ok([vec![input], self.variable(reader, VariableScope::Source, name, at)?].concat())
            }
            Need::Upstream(name) => self.upstream(reader, name, at).map(|_| Vec::new()),
            Need::LogEvent { name, fields } => {
                match self.events.entry(name).or_insert((fields, at.clone())) {
                    (first, first_at) if first != fields => {
                        let diagnostic = Diagnostic::new(
                            Code::E375,
                            at,
                            format!("two log events called `{name}` list different `fields`"),
                        );
                        Err(diagnostic
                            .label(first_at.clone(), "the first")
                            .help("give them the same fields, or different names")
                            .into())
                    }
                    _ => Ok(Vec::new()),
                }
            }
            Need::StandardInput => match self.standard_input.replace(at.clone()) {
                None => Ok(Vec::new()),
                Some(other) => Err(Diagnostic::new(Code::E850, at, "standard input can be read only once")
                    .label(other, "this source reads it too")
                    .help("keep one source; any number of nodes may read its records")
                    .into()),
            },
            Need::Section(_) | Need::InputPath(_) | Need::OutputPath { .. } => Ok(Vec::new()),
        }
    }

    fn variable(&mut self, reader: usize, scope: VariableScope, name: &str, at: Loc) -> Verdict {
        let writer = self
            .writers
            .iter()
            .find(|(declared, _)| declared.scope == scope && &*declared.variable.name == name);
        let Some(&(_, writer)) = writer.filter(|(_, writer)| *writer != reader) else {
            return Ok(Vec::new());
        };
        let (variable, written_by) = (format!("${}.{name}", scope.name()), &self.graph.vertices[writer]);
        let refuse = |code, cause: &str, help: String| {
            let message = format!("`{variable}` is written by `{}`, {cause}", written_by.name);
            Err(Diagnostic::new(code, at.clone(), message)
                .label(written_by.name_at.clone(), "its writer")
                .help(help)
                .into())
        };
        if self.is_init(reader) && !self.is_init(writer) {
            return refuse(
                Code::E175,
                "which runs after the init phase",
                "give the writer `phase: init` too".to_owned(),
            );
        }
        if !self.reaches(writer, reader) {
            let (from, to) = (NodeIndex::new(writer), NodeIndex::new(reader));
            if !self.is_init(writer) || scope == VariableScope::Record {
                let help = format!(
                    "read it downstream of `{}`, or give that transform `phase: init`",
                    written_by.name
                );
                return refuse(Code::E171, "which is not upstream of this node", help);
            }
            if has_path_connecting(&self.waits, to, from, None) {
                return refuse(
                    Code::E171,
                    "which itself waits for this node",
                    "read it in a node that its writer does not need".to_owned(),
                );
            }
            self.waits.update_edge(from, to, ());
        }
        Ok(scope.lasting().map(|_| writer).into_iter().collect())
    }

    fn upstream(&mut self, reader: usize, name: &str, at: Loc) -> Result<usize, Box<Diagnostic<Loc>>> {
        let found = self
            .graph
            .find_in(self.graph.vertices[reader].call, name)
            .map(|node| self.graph.stands_for(node));
        let found = found.filter(|&node| node != reader && self.reaches(node, reader));
        found.ok_or_else(|| {
            Diagnostic::new(Code::E203, at, format!("`{name}` is not a node upstream of this one")).into()
        })
    }

    fn init_inputs(&self, reader: usize) -> Vec<Diagnostic<Loc>> {
        let links = self.graph.vertices[reader]
            .inputs
            .iter()
            .enumerate()
            .filter_map(|(input, link)| Some((input, self.graph.stands_for(link.as_ref()?.from))));
        let refuse = |(input, from): (usize, usize)| {
            let (node, from) = (self.graph.nodes[reader], &self.graph.vertices[from]);
            let at = references(node).nth(input).unwrap_or(node.get("name")).loc();
            Diagnostic::new(
                Code::E164,
                at,
                format!("it reads `{}`, whose records reach only other init transforms", from.name),
            )
            .label(from.name_at.clone(), "has `phase: init`")
            .help("read that transform's own input instead; any node may read its variables")
        };
        let is_run_time = self.graph.vertices[reader].role == Role::Node && !self.is_init(reader);
        links.filter(|&(_, from)| is_run_time && self.is_init(from)).map(refuse).collect()
    }

    fn is_init(&self, node: usize) -> bool {
        self.graph.nodes[node].get("config").get("phase").word() == Some("init")
    }

    fn follows_a_merge(&self, node: usize) -> bool {
        let checked = self.graph.vertices[node].checked.as_ref();
        checked.and_then(|checked| checked.lowered.stream.as_ref()).is_some_and(|stream| stream.merged)
    }

    fn reaches(&mut self, from: usize, to: usize) -> bool {
        let edges = &self.graph.edges;
        self.downstream.entry(from).or_insert_with(|| {
            let mut reached = vec![false; edges.node_count()];
            Dfs::new(edges, NodeIndex::new(from)).iter(edges).for_each(|node| reached[node.index()] = true);
            reached
        })[to]
    }
}
