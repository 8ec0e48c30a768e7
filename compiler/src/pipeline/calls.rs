//! Puts the body of each call into the graph, with a vertex for each of its ports.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use clinker_plan::{Deferred, Name, NodeKind, Variable};

use super::builder::{GraphBuilder, node_vertex};
use crate::composition::ports::{self, Binding};
use crate::composition::{Composition, Library, OUTPUT_PORT, REQUIRED, SIGNATURE, parameters, resources};
use crate::config::Setting;
use crate::diagnostic::{Code, Diagnostic, Loc, Owner, listed};
use crate::model::{
    Body, CheckedNode, Globals, Lowered, Report, ScopedVariable, Stream, VariableScope, Vertex, VertexId,
    VertexKind, own_name,
};
use crate::nodes::parameters::unchecked_path;
use crate::nodes::source::files;
use crate::nodes::variables::variable_type;
use crate::nodes::{COMMON, NODE, call};

pub const MAX_DEPTH: usize = 50;
/// A few small files that each call the next twice would otherwise make a graph of any size.
pub const MAX_VERTICES: usize = 100_000;

/// A call whose body is in the graph.
pub struct ExpandedCall<'a> {
    pub composition: &'a Composition<'a>,
    parameters: Vec<Variable>,
    resources: Vec<(String, Option<String>)>,
    inputs: Vec<VertexId>,
    pub outputs: Vec<VertexId>,
}

/// A port of one call.
#[derive(Clone, Copy)]
pub struct Port<'a> {
    declaration: Setting<'a>,
    /// What it reads. An unbound input port reads nothing.
    pub reference: Option<Setting<'a>>,
}

impl<'a> GraphBuilder<'a> {
    /// Inlines the calls among `pending`, and then those in their bodies. Each comes with its node as the library knows it.
    pub(super) fn inline_calls(
        &mut self,
        mut pending: VecDeque<(VertexId, Setting<'a>)>,
        library: &'a Library<'a>,
        report: &mut Report,
    ) {
        while let Some((call, node)) = pending.pop_front() {
            let node = node.read_as(&NODE);
            if self.graph[call].kind != VertexKind::Call {
                continue;
            }
            self.graph[call].uses = library.file_of(node);
            let Some(composition) = library.used_by(node) else { continue };
            let mut found = Report::default();
            match self.recursion(call, composition) {
                Some(diagnostic) => found.add(diagnostic),
                None => pending.extend(self.inline(call, composition, library, &mut found)),
            }
            report.mentions.extend(found.mentions);
            report.variables.extend(found.variables);
            found.diagnostics.into_iter().for_each(|each| report.add(self.graph.about(call, each)));
            if self.graph.len() > MAX_VERTICES {
                let outermost = &self.graph[self.graph.callers(call).last().unwrap_or(call)];
                let message =
                    format!("{}: with it the pipeline has more than {MAX_VERTICES} nodes", outermost.title());
                return report.add(Diagnostic::new(Code::E107, outermost.name_at.clone(), message));
            }
        }
    }

    /// The error if `call` is recursive, or nested too deeply.
    fn recursion(&self, call: VertexId, composition: &Composition<'_>) -> Option<Diagnostic<Loc>> {
        let open: Vec<_> = self.graph.callers(call).map(|outer| self.calls[&outer].composition).collect();
        let message = match open.iter().position(|each| each.path == composition.path) {
            Some(first) => {
                let cycle = open[..=first].iter().rev().chain([&composition]).map(|each| &*each.stored);
                format!("the files call each other in a cycle: {}", cycle.collect::<Vec<_>>().join(" -> "))
            }
            None if open.len() >= MAX_DEPTH => format!("calls nest more than {MAX_DEPTH} deep"),
            None => return None,
        };
        Some(self.node(call).get(call::NODE_KEYS::use_).diagnostic(Code::E107, message))
    }

    /// Adds the ports and the body of `call`, and returns the nodes of the body.
    fn inline(
        &mut self,
        call: VertexId,
        composition: &'a Composition<'a>,
        library: &Library<'_>,
        report: &mut Report,
    ) -> Vec<(VertexId, Setting<'a>)> {
        let (node, signature) = (self.node(call), composition.signature());
        let enclosing = self.graph[call].call.map(|outer| &*self.calls[&outer].parameters);
        let parameters = parameters::bind(node, signature.get(SIGNATURE::config_schema), enclosing, report);
        let resources = resources::bind(library.db, library.unit, node, composition, report);
        let (effective, edited_bodies) = (self.graph.effective.clone(), self.edited_bodies);
        let (prefix, bindings) =
            (self.graph.prefix(Some(call)), bindings(node, signature.get(SIGNATURE::inputs), report));
        let mut add = |vertex: Vertex, port: Option<Port<'a>>| {
            let path = format!("{prefix}{}", vertex.name);
            let edited =
                effective.as_ref().filter(|_| port.is_none()).and_then(|tree| tree.body_nodes.get(&path));
            let vertex = match edited {
                Some(&item) => node_vertex(edited_bodies.at(item, &NODE)),
                None => Vertex { owner: Owner::File(composition.path.clone()), ..vertex },
            };
            let id = self.graph.add(Vertex { path: path.into(), call: Some(call), ..vertex });
            self.ports.extend(port.map(|port| (id, port)));
            id
        };
        let port_vertex = |kind, name: Setting<'_>| {
            Vertex::new(kind, name.text().unwrap_or_default(), name.loc(), name.index())
        };
        let inputs = signature.get(SIGNATURE::inputs).pairs().map(|(name, declaration)| {
            let reference = bindings.get(name.raw_text().unwrap_or_default()).copied();
            let kind = if reference.is_some() { VertexKind::InputPort } else { VertexKind::UnboundPort };
            add(port_vertex(kind, name), Some(Port { declaration, reference }))
        });
        let inputs = inputs.collect();
        let body = composition.nodes().items().map(|node| (add(node_vertex(node), None), node)).collect();
        let outputs = signature.get(SIGNATURE::outputs).pairs().map(|(name, declaration)| {
            let reference = Some(declaration.or_key(OUTPUT_PORT::ref_));
            add(port_vertex(VertexKind::OutputPort, name), Some(Port { declaration, reference }))
        });
        self.calls.insert(
            call,
            ExpandedCall { composition, parameters, resources, inputs, outputs: outputs.collect() },
        );
        body
    }

    /// What the body of each call is checked against, and under `None` the pipeline's own nodes.
    pub(super) fn scopes(
        &self,
        outermost: Globals,
        writers: &[(ScopedVariable, VertexId)],
        report: &mut Report,
    ) -> BTreeMap<Option<VertexId>, Globals> {
        let graph = &self.graph;
        let mut scopes = BTreeMap::from([(None, outermost.clone())]);
        scopes.extend(self.calls.keys().map(|&call| {
            (Some(call), Globals { vars: Vec::new(), declared: Vec::new(), ..outermost.clone() })
        }));
        for (id, vertex) in graph.vertices().filter(|(_, vertex)| vertex.kind != VertexKind::OutputPort) {
            let in_plan = graph[self.origin(id)].path.clone();
            scopes.entry(vertex.call).or_default().node_names.insert(vertex.name.clone(), in_plan);
        }
        for (declared, writer) in writers {
            scopes.entry(graph[*writer].call).or_default().declared.push(declared.clone());
        }
        // A call comes before those in its body.
        for (&call, ExpandedCall { composition, parameters, resources, .. }) in &self.calls {
            let (caller, mut found) = (&scopes[&graph[call].call], Report::default());
            let shared = shared_variables(
                composition.signature().get(SIGNATURE::scoped_vars),
                &caller.declared,
                &mut found,
            );
            let mut withheld = caller.body.as_ref().map(|body| body.withheld.clone()).unwrap_or_default();
            withheld.extend(caller.declared.iter().filter(|declared| !shared.contains(declared)).cloned());
            for diagnostic in found.diagnostics {
                report.add(graph.about(call, diagnostic.label(graph[call].name_at.clone(), "in this call")));
            }
            let scope = scopes.entry(Some(call)).or_default();
            scope.declared.extend(shared);
            scope.body = Some(Body {
                prefix: graph.prefix(Some(call)),
                path: composition.path.clone(),
                stored: composition.stored.clone(),
                parameters: parameters.clone(),
                resources: resources.clone(),
                withheld,
            });
        }
        scopes
    }

    /// The path of each source that reads one file.
    pub(super) fn source_paths(&self) -> BTreeMap<Name, Deferred> {
        let path_of = |id: VertexId| {
            let config = self.config(id);
            let Some(call) = self.graph[id].call else {
                return unchecked_path(config.get(files::KEYS::path));
            };
            let slot = config.get(files::KEYS::resource).text()?;
            self.calls[&call].resources.iter().find(|(own, _)| own == slot)?.1.as_deref().map(Deferred::from)
        };
        self.graph
            .of_kind(VertexKind::Source)
            .filter_map(|id| Some((self.graph[id].path.clone(), path_of(id)?)))
            .collect()
    }

    /// The node that produces the records of `id`. Only for a port or a call is that another vertex.
    pub fn origin(&self, id: VertexId) -> VertexId {
        let behind = |&id: &VertexId| match self.graph[id].kind.is_port() {
            true => self.graph.first_input(id),
            false => self.calls.get(&id)?.outputs.first().copied(),
        };
        std::iter::successors(Some(id), behind).last().unwrap_or(id)
    }

    /// Checks the vertex of a port, which reads `input`.
    pub(super) fn check_port(&self, id: VertexId, input: Option<&Stream>) -> CheckedNode {
        let (graph, vertex, mut report) = (&self.graph, &self.graph[id], Report::default());
        let call = vertex.call.expect("a port belongs to a call");
        let Port { declaration: port, reference } = self.ports[&id];
        let stream = match (vertex.kind, reference) {
            (_, None) => ports::unbound(port, &mut report),
            (VertexKind::InputPort, Some(reference)) => input.and_then(|input| {
                let is_declared_nullable = &|name: &str| self.is_from_source(id, name);
                let binding = Binding { name: &vertex.name, port, reference, is_declared_nullable };
                ports::enter(input, &binding, &mut report)
            }),
            _ => {
                let bound = self.calls[&call].inputs.iter().filter_map(|&port| graph.first_input(port));
                let schemas: Vec<_> = bound.filter_map(|from| Some(&*graph[from].stream()?.schema)).collect();
                input.map(|input| ports::leave(input, &schemas))
            }
        };
        report.prefix_messages(|| graph[call].title());
        // A merge of nothing has no rows.
        let kind = reference.is_none().then(|| NodeKind::Merge(Default::default()));
        CheckedNode { lowered: Lowered { kind, stream: stream.map(Arc::new), ..Lowered::default() }, report }
    }

    /// Whether the column `name` that reaches `reader` was last set by a source's schema, and not by an emit.
    fn is_from_source(&self, reader: VertexId, name: &str) -> bool {
        let mut upstream = self.graph.first_inputs(reader).map(|id| &self.graph[id]);
        let setter = upstream.find(|vertex| !vertex.kind.is_port() && vertex.column_at(name).is_some());
        setter.is_some_and(|vertex| vertex.kind == VertexKind::Source)
    }

    /// Gives each call the ports and the columns that a user knows it by.
    pub(super) fn describe_calls(&mut self) {
        let graph = &mut self.graph;
        for (&call, ExpandedCall { outputs, .. }) in &self.calls {
            let stream = outputs.first().map_or(Some(Arc::default()), |&port| graph[port].stream().cloned());
            let ports =
                (outputs.len() > 1).then(|| outputs.iter().map(|&port| graph[port].name.clone()).collect());
            let report = graph[call].report().cloned().unwrap_or_default();
            let lowered = Lowered { stream, ports, ..Lowered::default() };
            graph[call].checked = Some(Arc::new(CheckedNode { lowered, report }));
        }
    }
}

/// The reference that `call` binds to each of `ports`.
fn bindings<'a>(
    call: Setting<'a>,
    ports: Setting<'a>,
    report: &mut Report,
) -> BTreeMap<&'a str, Setting<'a>> {
    let names = || ports.pairs().filter_map(|(name, _)| name.raw_text());
    let (input, inputs, mut bound) =
        (call.get(call::NODE_KEYS::input), call.get(call::NODE_KEYS::inputs), BTreeMap::new());
    let first = names().next().unwrap_or("PORT");
    let by_port = format!("bind each port by name: `inputs: {{ {first}: NODE }}`");
    let reported = report.diagnostics.len();
    let has_required = ports.pairs().any(|(_, port)| port.get(REQUIRED).flag());
    if inputs.is_given() {
        for (key, name, reference) in
            inputs.pairs().filter_map(|(key, node)| Some((key, key.raw_text()?, node)))
        {
            if !names().any(|port| port == name) {
                let diagnostic = key.diagnostic(Code::E103, format!("there is no input port `{name}`"));
                report.add(diagnostic.label(ports.key_loc(), "not declared here").choices(
                    name,
                    "the ports are",
                    names(),
                ));
            }
            bound.insert(name, reference);
        }
    } else if !input.is_given() {
        let code = if has_required { Code::E104 } else { Code::E503 };
        report
            .add(call.get(COMMON::name).diagnostic(code, "a call needs `input` or `inputs`").help(&by_port));
    } else if names().count() == 1 {
        bound.insert(first, input);
    } else {
        let message = format!("`input` binds the only input port, but there are {}", names().count());
        let code = if has_required { Code::E104 } else { Code::E103 };
        let ports: Vec<Name> = names().map(Name::from).collect();
        let diagnostic = input.key_diagnostic(code, message).help(&by_port);
        report.add(if ports.is_empty() {
            diagnostic
        } else {
            diagnostic.help(format!("the ports are {}", listed(ports)))
        });
    }
    let is_explained = |name: &str, report: &Report| {
        let meant = |found: &Diagnostic<Loc>| found.fix.as_ref().is_some_and(|fix| fix.edits[0].1 == name);
        !inputs.is_given() || report.diagnostics[reported..].iter().any(meant)
    };
    for (key, _) in ports.pairs().filter(|(_, port)| port.get(REQUIRED).flag()) {
        if let Some(name) =
            key.raw_text().filter(|name| !bound.contains_key(name) && !is_explained(name, report))
        {
            let diagnostic = inputs.key_diagnostic(Code::E104, format!("the port `{name}` is not bound"));
            report
                .add(diagnostic.label(key.loc(), "required").help(format!("add `{name}: NODE` to `inputs`")));
        }
    }
    bound
}

/// The variables that `listed`, a `scoped_vars`, lets a body read. A mistake leaves one readable.
fn shared_variables(
    listed: Setting<'_>,
    callers: &[ScopedVariable],
    report: &mut Report,
) -> Vec<ScopedVariable> {
    let all = VariableScope::ALL
        .into_iter()
        .filter_map(|scope| Some((scope, listed.find(scope.name())?)))
        .flat_map(|(scope, map)| map.pairs().map(move |pair| (scope, pair)));
    let share = |(scope, (key, setting)): (VariableScope, (Setting<'_>, Setting<'_>))| {
        let (name, ty) = (key.raw_text()?, variable_type(setting));
        let problem = match callers
            .iter()
            .find(|declared| declared.scope == scope && own_name(&declared.variable) == name)
        {
            Some(declared) if declared.variable.ty == ty => return Some(declared.clone()),
            Some(declared) => format!("its caller declares it as {}", declared.variable.ty),
            None => "its caller has no such variable".to_owned(),
        };
        let message = format!("it lists `${}.{name}` as {ty}, but {problem}", scope.name());
        let help = format!(
            "a transform declares it with `declares: [{{ name: {name}, scope: {}, type: {ty} }}]`",
            scope.name()
        );
        report.add(key.diagnostic(Code::E174, message).help(help));
        Some(ScopedVariable {
            scope,
            variable: Variable { name: name.into(), ty, default: Default::default(), required: false },
        })
    };
    all.filter_map(share).collect()
}
