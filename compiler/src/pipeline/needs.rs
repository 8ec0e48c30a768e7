//! Checks what nodes need of each other: variables, upstream names, the init phase and log events.

use clinker_plan::{Name, Variable};
use foldhash::HashMap;

use super::builder::GraphBuilder;
use crate::diagnostic::{Code, Diagnostic, Loc};
use crate::model::{Graph, Need, Report, ScopedVariable, VariableScope, VertexId, VertexKind};
use crate::nodes::{transform, variables};

/// Each declared variable, and the transform that writes it.
pub fn writers(builder: &GraphBuilder<'_>, report: &mut Report) -> Vec<(ScopedVariable, VertexId)> {
    let (mut writers, mut places) = (Vec::new(), HashMap::<_, Loc>::default());
    let graph = &builder.graph;
    for id in graph.of_kind(VertexKind::Transform) {
        // The transform's own query reports what is wrong with one declaration alone.
        for (declared, at) in variables::declarations(builder.config(id), &mut Report::default()) {
            let declared = declared.under(&graph.prefix(graph[id].call));
            let key = (declared.scope, declared.variable.name.clone());
            if let Some(first) = places.get(&key) {
                let message =
                    format!("{}: `${}.{}` is declared twice", graph[id].title(), key.0.name(), key.1);
                let diagnostic =
                    Diagnostic::new(Code::E509, at, message).label(first.clone(), "first declared here");
                report.add(diagnostic.help("a variable has one writer; rename one of them"));
            } else {
                places.insert(key, at);
                writers.push((declared, id));
            }
        }
    }
    writers
}

/// Checks every node's needs, and adds an edge for each node that must wait for another.
pub fn check(builder: &mut GraphBuilder<'_>, writers: &[(ScopedVariable, VertexId)], report: &mut Report) {
    let (downstream, events, standard_input) = Default::default();
    let mut checker = NeedsChecker { builder, writers, downstream, events, standard_input };
    for id in checker.builder.graph.ids() {
        let mut found = checker.init_inputs(id);
        let checked = checker.builder.graph[id].checked.clone();
        for (need, at) in checked.iter().flat_map(|checked| &checked.report.needs) {
            let at = checker.builder.graph[id].place(at);
            found.extend(checker.need(id, need, at).err().map(|diagnostic| *diagnostic));
        }
        found.into_iter().for_each(|diagnostic| report.add(checker.builder.graph.about(id, diagnostic)));
    }
}

/// Checks that `vars` has each parameter that a node or the pipeline's own settings use.
pub fn check_parameters(graph: &Graph, vars: &[Variable], report: &mut Report) {
    let unknown = |need: &Need, at: Loc| {
        let Need::Parameter(name) = need else { return None };
        vars.iter().all(|var| var.name != *name).then(|| {
            Diagnostic::new(Code::E415, at, format!("`pipeline.vars` has no variable `{name}`"))
                .choices(name, "its variables are", vars.iter().map(|var| &*var.name))
                .help(format!(
                    "to declare it, write `vars: {{ {name}: {{ type: string }} }}` under `pipeline`"
                ))
                .unless_stored()
        })
    };
    let mut found = Vec::from_iter(report.needs.iter().filter_map(|(need, at)| unknown(need, at.clone())));
    for (id, own) in graph.reports() {
        let mistakes = own.needs.iter().filter_map(|(need, at)| unknown(need, graph[id].place(at)));
        found.extend(mistakes.map(|diagnostic| graph.about(id, diagnostic)));
    }
    report.diagnostics.extend(found);
}

struct NeedsChecker<'r, 'a> {
    builder: &'r mut GraphBuilder<'a>,
    writers: &'r [(ScopedVariable, VertexId)],
    /// A cache of [`Graph::downstream`](crate::model::Graph::downstream).
    downstream: HashMap<VertexId, Vec<bool>>,
    /// The fields and the location of the first log event of each name.
    events: HashMap<String, (Vec<Name>, Loc)>,
    /// The `path` of a source that reads standard input.
    standard_input: Option<Loc>,
}

type Resolved<T = ()> = Result<T, Box<Diagnostic<Loc>>>;

impl NeedsChecker<'_, '_> {
    fn need(&mut self, reader: VertexId, need: &Need, at: Loc) -> Resolved {
        match need {
            Need::Variable(scope, name) => {
                let waits = self.variable(reader, *scope, name, at.clone())?;
                let follows_a_merge = self.builder.graph[reader].stream().is_some_and(|stream| stream.merged);
                if *scope == VariableScope::Source && waits && follows_a_merge {
                    let message = format!(
                        "`$source.{name}` is read after a merge, where records come from several inputs"
                    );
                    let help = format!("name the input whose value you mean: `$source.INPUT.{name}`");
                    return Err(Diagnostic::new(Code::E172, at, message).help(help).into());
                }
                Ok(())
            }
            Need::InputVariable { input, name } => {
                let input = self.upstream(reader, input, at.clone())?;
                self.builder.graph.add_wait(input, reader);
                self.variable(reader, VariableScope::Source, name, at).map(drop)
            }
            Need::Upstream(name) => self.upstream(reader, name, at).map(drop),
            Need::LogEvent { name, fields } => {
                match self.events.entry(name.clone()).or_insert((fields.clone(), at.clone())) {
                    (first, first_at) if first != fields => {
                        let message = format!("two log events called `{name}` list different `fields`");
                        let diagnostic = Diagnostic::new(Code::E375, at, message);
                        Err(diagnostic
                            .label(first_at.clone(), "the first")
                            .help("give them the same fields, or different names")
                            .into())
                    }
                    _ => Ok(()),
                }
            }
            Need::StandardInput => match self.standard_input.replace(at.clone()) {
                None => Ok(()),
                Some(other) => Err(Diagnostic::new(Code::E850, at, "standard input can be read only once")
                    .label(other, "this source reads it too")
                    .help("keep one source; any number of nodes may read its records")
                    .into()),
            },
            Need::Parameter(_)
            | Need::Section(_)
            | Need::Connection(_)
            | Need::InputPath(_)
            | Need::OutputPath { .. } => Ok(()),
        }
    }

    /// Checks a read of a variable, and returns whether the reader must wait for its writer.
    fn variable(&mut self, reader: VertexId, scope: VariableScope, name: &str, at: Loc) -> Resolved<bool> {
        let writer = self
            .writers
            .iter()
            .find(|(declared, _)| declared.scope == scope && &*declared.variable.name == name);
        let Some(&(_, writer)) = writer.filter(|(_, writer)| *writer != reader) else {
            return Ok(false);
        };
        let is_upstream = self.reaches(writer, reader);
        let (variable, written_by) = (format!("${}.{name}", scope.name()), &self.builder.graph[writer]);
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
        if !is_upstream {
            if !self.is_init(writer) || scope.travels() {
                let help = format!(
                    "read it downstream of `{}`, or give that transform `phase: init`",
                    written_by.name
                );
                return refuse(Code::E171, "which is not upstream of this node", help);
            }
            if self.builder.graph.depends_on(writer, reader) {
                return refuse(
                    Code::E171,
                    "which itself waits for this node",
                    "read it in a node that its writer does not need".to_owned(),
                );
            }
        }
        if !scope.travels() {
            self.builder.graph.add_wait(writer, reader);
        }
        Ok(!scope.travels())
    }

    fn upstream(&mut self, reader: VertexId, name: &str, at: Loc) -> Resolved<VertexId> {
        let found =
            self.builder.find(self.builder.graph[reader].call, name).map(|id| self.builder.origin(id));
        let found = found.filter(|&node| node != reader && self.reaches(node, reader));
        found.ok_or_else(|| {
            Diagnostic::new(Code::E203, at, format!("`{name}` is not a node upstream of this one")).into()
        })
    }

    /// An error for each init transform whose records `reader` reads, unless it is one itself.
    fn init_inputs(&self, reader: VertexId) -> Vec<Diagnostic<Loc>> {
        let graph = &self.builder.graph;
        let refuse = |(from, at): (VertexId, &Loc)| {
            let message =
                format!("it reads `{}`, whose records reach only other init transforms", graph[from].name);
            Diagnostic::new(Code::E164, at.clone(), message)
                .label(graph[from].name_at.clone(), "has `phase: init`")
                .help("read that transform's own input instead; any node may read its variables")
        };
        let links = graph.inputs(reader).into_iter().flatten();
        let inputs = links.map(|link| (self.builder.origin(link.from), link.reference));
        let is_run_time = || !graph[reader].kind.is_port() && !self.is_init(reader);
        inputs.filter(|&(from, _)| self.is_init(from) && is_run_time()).map(refuse).collect()
    }

    fn is_init(&self, node: VertexId) -> bool {
        self.builder.config(node).get(transform::CONFIG::phase).word() == Some("init")
    }

    fn reaches(&mut self, from: VertexId, to: VertexId) -> bool {
        self.downstream.entry(from).or_insert_with(|| self.builder.graph.downstream(from))[to.index()]
    }
}
