//! Puts the body of each call into the graph, with a vertex for each of its ports.

use std::collections::BTreeMap;
use std::sync::Arc;

use clinker_plan::{Name, NodeKind, Variable};

use super::graph::Graph;
use super::variables::variable_type;
use super::{Declared, Globals, Role, VariableScope, Vertex, own_name};
use crate::composition::sealing::{self, Binding};
use crate::composition::{Body, Composition, Library, parameters};
use crate::config::Setting;
use crate::diagnostic::{Code, Diagnostic, Loc, Owner, listed};
use crate::nodes::{Checked, Lowered, Stream};
use crate::report::Report;

const MOST_DEPTH: usize = 50;
/// A few small files that each call the next twice would otherwise make a graph of any size.
const MOST_VERTICES: usize = 100_000;

/// A call whose body is in the graph.
pub struct Call<'a> {
    composition: &'a Composition<'a>,
    parameters: Vec<Variable>,
    /// The vertex and the declaration of each input port.
    entries: Vec<(usize, Setting<'a>)>,
    pub exits: Vec<usize>,
}

impl<'a> Graph<'a> {
    /// The vertices of the pipeline's own nodes stay first.
    pub(super) fn inline_calls(&mut self, library: &'a Library<'a>, report: &mut Report) {
        for index in (0..).take_while(|&index| index < MOST_VERTICES) {
            let Some(&node) = self.nodes.get(index) else { return };
            if !self.vertices[index].is_call() {
                continue;
            }
            self.vertices[index].uses = library.file_of(node);
            let Some(composition) = library.used_by(node) else { continue };
            let mut found = Report::default();
            match self.endless(index, composition) {
                Some(diagnostic) => found.add(diagnostic),
                None => self.inline(index, composition, &mut found),
            }
            report.mentions.extend(found.mentions);
            found.diagnostics.into_iter().for_each(|each| report.add(self.about(index, each)));
            if self.vertices.len() > MOST_VERTICES {
                let outermost =
                    self.vertices[index].callers(&self.vertices).last().unwrap_or(&self.vertices[index]);
                let message = format!(
                    "{}: with it the pipeline has more than {MOST_VERTICES} nodes",
                    outermost.title()
                );
                return report.add(Diagnostic::new(Code::E107, outermost.name_at.clone(), message));
            }
        }
    }

    fn endless(&self, call: usize, composition: &Composition<'_>) -> Option<Diagnostic<Loc>> {
        let calls = std::iter::successors(self.vertices[call].call, |&outer| self.vertices[outer].call);
        let open: Vec<_> = calls.map(|outer| self.calls[&outer].composition).collect();
        let message = match open.iter().position(|each| each.path == composition.path) {
            Some(first) => {
                let cycle = open[..=first].iter().rev().chain([&composition]).map(|each| &*each.stored);
                format!("the files call each other in a cycle: {}", cycle.collect::<Vec<_>>().join(" -> "))
            }
            None if open.len() >= MOST_DEPTH => format!("calls nest more than {MOST_DEPTH} deep"),
            None => return None,
        };
        Some(Diagnostic::new(Code::E107, self.nodes[call].get("use").loc(), message))
    }

    fn inline(&mut self, index: usize, composition: &'a Composition<'a>, report: &mut Report) {
        let (node, signature) = (self.nodes[index], composition.signature());
        let enclosing = self.vertices[index].call.map(|outer| &*self.calls[&outer].parameters);
        let parameters = parameters::bind(node, signature.get("config_schema"), enclosing, report);
        let (owner, bindings) =
            (Owner::File(composition.path.clone()), bindings(node, signature.get("inputs"), report));
        let mut add = |role, name: Setting<'a>, setting| self.add(role, name, setting, &owner, Some(index));
        let entries = signature.get("inputs").pairs().map(|(name, port)| {
            let bound = bindings.get(name.raw_text().unwrap_or_default()).copied();
            (
                add(if bound.is_some() { Role::Entry } else { Role::Unbound }, name, bound.unwrap_or(name)),
                port,
            )
        });
        let entries = entries.collect();
        for node in composition.nodes().items().map(|node| node.read_as(&crate::nodes::NODE)) {
            add(Role::Node, node.get("name"), node);
        }
        let exits =
            signature.get("outputs").pairs().map(|(name, port)| add(Role::Exit, name, port.or_key("ref")));
        let exits = exits.collect();
        self.calls.insert(index, Call { composition, parameters, entries, exits });
    }

    /// What the body of each call is checked against, and under `None` the pipeline's own nodes.
    pub(super) fn scopes(
        &self,
        outermost: Globals,
        writers: &[(Declared, usize)],
        report: &mut Report,
    ) -> BTreeMap<Option<usize>, Globals> {
        let mut scopes = BTreeMap::from([(None, outermost.clone())]);
        scopes.extend(
            self.calls.keys().map(|&call| (Some(call), Globals { vars: Vec::new(), ..outermost.clone() })),
        );
        for (index, vertex) in
            self.vertices.iter().enumerate().filter(|(_, vertex)| vertex.role != Role::Exit)
        {
            let in_plan = self.vertices[self.stands_for(index)].path.clone();
            scopes.entry(vertex.call).or_default().node_names.insert(vertex.name.clone(), in_plan);
        }
        for (declared, writer) in writers {
            scopes.entry(self.vertices[*writer].call).or_default().declared.push(declared.clone());
        }
        // A call comes before those in its body.
        for (&index, Call { composition, parameters, .. }) in &self.calls {
            let (caller, mut found) = (&scopes[&self.vertices[index].call], Report::default());
            let shared =
                shared_variables(composition.signature().get("scoped_vars"), &caller.declared, &mut found);
            let mut withheld = caller.body.as_ref().map(|body| body.withheld.clone()).unwrap_or_default();
            withheld.extend(caller.declared.iter().filter(|declared| !shared.contains(declared)).cloned());
            for diagnostic in found.diagnostics {
                report.add(
                    self.about(index, diagnostic.label(self.vertices[index].name_at.clone(), "in this call")),
                );
            }
            let scope = scopes.entry(Some(index)).or_default();
            scope.declared.extend(shared);
            scope.body = Some(Body {
                prefix: self.prefix(Some(index)),
                path: composition.path.clone(),
                stored: composition.stored.clone(),
                parameters: parameters.clone(),
                withheld,
            });
        }
        scopes
    }

    /// The vertex whose records those of `index` are: itself, unless it is a port or a call.
    pub fn stands_for(&self, index: usize) -> usize {
        let behind = |&index: &usize| match self.vertices[index].role {
            Role::Node => self.calls.get(&index)?.exits.first().copied(),
            _ => Some(self.vertices[index].inputs.first().copied()??.from),
        };
        std::iter::successors(Some(index), behind).last().unwrap_or(index)
    }

    /// Checks the vertex of a port, which reads `input`.
    pub(super) fn check_port(&self, index: usize, input: Option<&Stream>) -> Checked {
        let (vertex, mut report) = (&self.vertices[index], Report::default());
        let call = vertex.call.expect("a port belongs to a call");
        let entries = &self.calls[&call].entries;
        let port = entries.iter().find(|(entry, _)| *entry == index).map(|(_, port)| *port);
        let stream = match (port, vertex.role) {
            (Some(port), Role::Unbound) => sealing::unbound(port, &mut report),
            (Some(port), _) => input.and_then(|input| {
                let is_declared_nullable = &|name: &str| self.is_declared(index, name);
                let binding =
                    Binding { name: &vertex.name, port, reference: self.nodes[index], is_declared_nullable };
                sealing::enter(input, &binding, &mut report)
            }),
            (None, _) => {
                let links =
                    entries.iter().filter_map(|&(entry, _)| self.vertices[entry].inputs.first().copied()?);
                let bound = links.filter_map(|link| Some(&*self.vertices[link.from].stream()?.schema));
                input.map(|input| sealing::leave(input, &bound.collect::<Vec<_>>()))
            }
        };
        for diagnostic in &mut report.diagnostics {
            diagnostic.message.insert_str(0, &format!("{}: ", self.vertices[call].title()));
        }
        // A merge of nothing has no rows.
        let kind = (vertex.role == Role::Unbound).then(|| NodeKind::Merge(Default::default()));
        Checked { lowered: Lowered { kind, stream: stream.map(Arc::new), ..Lowered::default() }, report }
    }

    /// Whether the column `name` that reaches `reader` was last set by a schema, and not by an emit.
    fn is_declared(&self, reader: usize, name: &str) -> bool {
        let input = |vertex: &Vertex| Some(&self.vertices[vertex.inputs.first().copied()??.from]);
        let sets = |vertex: &&Vertex| {
            vertex.checked.iter().flat_map(|each| &each.report.columns).any(|(own, _)| &**own == name)
        };
        let mut upstream = std::iter::successors(input(&self.vertices[reader]), |vertex| input(vertex));
        upstream
            .find(|vertex| vertex.role == Role::Node && sets(vertex))
            .is_some_and(|vertex| vertex.kind == Some("source"))
    }

    /// Gives each call the ports and the columns that a user knows it by.
    pub(super) fn describe_calls(&mut self) {
        for (&index, Call { exits, .. }) in &self.calls {
            let stream =
                exits.first().map_or(Some(Arc::default()), |&exit| self.vertices[exit].stream().cloned());
            let ports = (exits.len() > 1)
                .then(|| exits.iter().map(|&exit| self.vertices[exit].name.clone()).collect());
            let report = self.vertices[index]
                .checked
                .as_ref()
                .map(|checked| checked.report.clone())
                .unwrap_or_default();
            let lowered = Lowered { stream, ports, ..Lowered::default() };
            self.vertices[index].checked = Some(Arc::new(Checked { lowered, report }));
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
    let (input, inputs, mut bound) = (call.get("input"), call.get("inputs"), BTreeMap::new());
    let first = names().next().unwrap_or("PORT");
    let by_port = format!("bind each port by name: `inputs: {{ {first}: NODE }}`");
    let reported = report.diagnostics.len();
    if inputs.is_given() {
        for (key, name, reference) in
            inputs.pairs().filter_map(|(key, node)| Some((key, key.raw_text()?, node)))
        {
            if !names().any(|port| port == name) {
                let diagnostic =
                    Diagnostic::new(Code::E103, key.loc(), format!("there is no input port `{name}`"));
                report.add(diagnostic.label(ports.key_loc(), "not declared here").choices(
                    name,
                    "the ports are",
                    names(),
                ));
            }
            bound.insert(name, reference);
        }
    } else if !input.is_given() {
        let diagnostic =
            Diagnostic::new(Code::E503, call.get("name").loc(), "a call needs `input` or `inputs`");
        let is_required = ports.pairs().any(|(_, port)| port.get("required").flag());
        report.add(
            Diagnostic { code: if is_required { Code::E104 } else { Code::E503 }, ..diagnostic }
                .help(&by_port),
        );
    } else if names().count() == 1 {
        bound.insert(first, input);
    } else {
        let message = format!("`input` binds the only input port, but there are {}", names().count());
        let code =
            if ports.pairs().any(|(_, port)| port.get("required").flag()) { Code::E104 } else { Code::E103 };
        let ports: Vec<Name> = names().map(Name::from).collect();
        let diagnostic = Diagnostic::new(code, input.key_loc(), message).help(&by_port);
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
    for (key, _) in ports.pairs().filter(|(_, port)| port.get("required").flag()) {
        if let Some(name) =
            key.raw_text().filter(|name| !bound.contains_key(name) && !is_explained(name, report))
        {
            let diagnostic =
                Diagnostic::new(Code::E104, inputs.key_loc(), format!("the port `{name}` is not bound"));
            report
                .add(diagnostic.label(key.loc(), "required").help(format!("add `{name}: NODE` to `inputs`")));
        }
    }
    bound
}

/// The variables that `listed`, a `scoped_vars`, lets a body read. A mistake leaves one readable.
fn shared_variables(listed: Setting<'_>, callers: &[Declared], report: &mut Report) -> Vec<Declared> {
    let all = VariableScope::ALL
        .into_iter()
        .flat_map(|scope| listed.get(scope.name()).pairs().map(move |pair| (scope, pair)));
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
        report.add(Diagnostic::new(Code::E174, key.loc(), message).help(help));
        Some(Declared {
            scope,
            variable: Variable { name: name.into(), ty, default: Default::default(), required: false },
        })
    };
    all.filter_map(share).collect()
}
