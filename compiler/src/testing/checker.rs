//! Checks the tests of one file against the graph of their pipeline.

use std::path::Path;

use clinker_plan::conversion::Conversion;
use clinker_plan::errors::Category;
use clinker_plan::{GivenRows, Name, Type, Value};
use clinker_semantics::convert::Convert;
use foldhash::HashMap;

use super::keys::{DEAD_LETTER, EXPECTED, FILE, FIXTURE, ROOT, TEST};
use super::{Expectation, Given, Reference, Referent, Subject, Test, TestFile, rewrite, rows};
use crate::composition::{self, SIGNATURE, parameters};
use crate::config::{Document, Setting, validate};
use crate::db::{self, Db, File, Selection, Unit, yaml_errors};
use crate::diagnostic::{Code, Diagnostic, FileSpan, Loc, Owner, listed};
use crate::driver::outputs::{self, NamedOutput, Output};
use crate::driver::{Locator, analyse};
use crate::model::{Analysis, Graph, Report, VertexId, VertexKind};
use crate::overlay;

/// The state of the check of one test file.
pub struct Checker<'a> {
    pub db: &'a dyn Db,
    pub unit: Unit,
    pub file: File,
    pub graph: &'a Graph,
    pub report: Report,
    pub references: Vec<Reference>,
    /// The pipeline under each channel that a test names.
    channels: Vec<Unit>,
    analysis: &'a Analysis,
    /// The call in the harness, if a composition is tested.
    scope: Option<VertexId>,
    outputs: Vec<NamedOutput>,
    /// Whether the pipeline has an error, which may hide some of its names.
    is_broken: bool,
}

pub fn check(db: &dyn Db, unit: Unit, file: File) -> TestFile {
    let (mut checker, decoded, tree) = (Checker::new(db, unit, file), db::text(db, file), db::tree(db, file));
    let (path, mut tests): (std::sync::Arc<Path>, _) = (file.path(db).into(), Vec::new());
    if let Some((_, cause)) = &decoded.fault {
        let at = Loc::Text { file: path.clone(), span: Default::default() };
        checker.report.add(Diagnostic::new(
            Code::E500,
            at,
            format!("cannot read `{}`: {cause}", path.display()),
        ));
    }
    checker.report.diagnostics.extend(yaml_errors(db, file, Code::E501));
    if !tree.items.is_empty() {
        let document = Document::new(&tree.items, Owner::File(path), None);
        validate(document.root(&FILE), "a test file", &mut checker.report);
        tests = checker.tests(document.root(&FILE).get(ROOT::tests));
    }
    let mut diagnostics = Locator::new(db, unit, &Graph::default()).diagnostics(&checker.report, &[]);
    let of_channels = checker.channels.iter().flat_map(|&unit| &analyse(db, unit).diagnostics);
    diagnostics.extend(Diagnostic::merged(of_channels.filter(|found| found.is_error())));
    TestFile {
        source: decoded.source.clone(),
        diagnostics,
        tests,
        references: checker.references,
        tree: tree.clone(),
        shared: rewrite::shared_items(tree),
    }
}

impl<'a> Checker<'a> {
    fn new(db: &'a dyn Db, unit: Unit, file: File) -> Self {
        let analysis = analyse(db, unit);
        let graph = &analysis.graph;
        let scope = unit.options(db).alone.as_ref().and_then(|_| graph.of_kind(VertexKind::Call).next());
        let is_broken = graph.len() == 0
            || graph.vertices().any(|(_, vertex)| match vertex.kind {
                VertexKind::Call => {
                    vertex.checked.as_ref().is_none_or(|checked| checked.lowered.stream.is_none())
                }
                VertexKind::Route => vertex.ports().is_none(),
                kind => kind == VertexKind::Unknown,
            });
        let (outputs, report, references) = (outputs::named(graph, scope), Report::default(), Vec::new());
        Self {
            db,
            unit,
            file,
            graph,
            report,
            references,
            channels: Vec::new(),
            analysis,
            scope,
            outputs,
            is_broken,
        }
    }

    fn tests(&mut self, list: Setting<'_>) -> Vec<Test> {
        let mut places = HashMap::default();
        for name in list.items().filter_map(|test| test.get(TEST::name).given()) {
            if let Some(first) = name.text().and_then(|text| places.insert(text, name.loc())) {
                let message = format!("two tests are called `{}`", name.text().unwrap_or_default());
                self.report.add(
                    name.diagnostic(Code::E864, message).label(first, "the other").help("rename one of them"),
                );
            }
        }
        list.items().filter(|test| test.is_map()).filter_map(|test| self.test_in_channel(test)).collect()
    }

    /// Checks `test` against the effective pipeline of its `channel`, if it names one.
    fn test_in_channel(&mut self, test: Setting<'_>) -> Option<Test> {
        let (db, setting) = (self.db, test.get(TEST::channel));
        let Some(id) = setting.text() else { return self.test(test) };
        if self.unit.options(db).alone.is_some() {
            let diagnostic = setting.key_diagnostic(Code::E121, "a composition has no channels");
            return self.report.fail(diagnostic.help("set its parameters under `config`"));
        }
        overlay::find_channel(db, self.unit, id, setting.loc(), &mut self.report)?;
        let selection = Selection { channel: Some(id.to_owned()), ..self.unit.options(db).selection.clone() };
        let mut own = Self::new(db, db.with_overlays(self.unit, &selection), self.file);
        self.channels.push(own.unit);
        // Such a mistake may hide the names that the test uses.
        own.graph.effective.as_ref().filter(|effective| !effective.trail.is_partial)?;
        let checked = own.test(test);
        self.report.diagnostics.append(&mut own.report.diagnostics);
        let references = own.references.into_iter().filter_map(|Reference { at, referent }| {
            Some(Reference { at, referent: referent.carried_over(own.graph, self.graph)? })
        });
        self.references.extend(references);
        checked
    }

    fn test(&mut self, test: Setting<'_>) -> Option<Test> {
        let (name, dead_letters) = (test.get(TEST::name), test.get(TEST::dead_letters).given());
        self.check_assertions(test);
        let (outputs, given) = self.given(test.get(TEST::given));
        let expect =
            test.get(TEST::expect).pairs().filter_map(|(key, rows)| self.expectation(key, rows, &outputs));
        let expect = expect.collect();
        let dead_letters =
            dead_letters.map(|list| list.items().map(|entry| self.dead_letter(entry)).collect());
        let (vars, config, fails) =
            (self.vars(test.get(TEST::vars)), self.config(test), self.fails(test.get(TEST::fails)));
        let now = test.get(TEST::now);
        let now = rows::convert(now, now.text()?, &Conversion::to(Type::DateTime), "`now`", &mut self.report);
        let Value::DateTime(now) = now? else { return None };
        let (name, name_at) = (name.text()?.to_owned(), self.span(name).span);
        let channel = test.get(TEST::channel).text().map(str::to_owned);
        Some(Test { name, name_at, vars, channel, config, now, given, expect, dead_letters, fails })
    }

    fn check_assertions(&mut self, test: Setting<'_>) {
        let (expect, fails) = (test.get(TEST::expect), test.get(TEST::fails));
        let expects = expect.is_given() && (!expect.is_map() || expect.pairs().next().is_some());
        let has_unknown_key =
            test.pairs().any(|(key, _)| test.keys().all(|known| key.raw_text() != Some(known.name)));
        if expects && fails.is_given() && fails.bare_flag() != Some(false) {
            let diagnostic = fails.key_diagnostic(Code::E864, "a test has both `fails` and `expect`");
            self.report.add(
                diagnostic.label(expect.key_loc(), "a failed run gives no rows").help("keep one of them"),
            );
        } else if !(expects || fails.is_given() || test.get(TEST::dead_letters).is_given() || has_unknown_key)
        {
            let diagnostic = test.get(TEST::name).diagnostic(Code::E864, "the test asserts nothing");
            self.report.add(diagnostic.help("add `expect`, `dead_letters` or `fails`"));
        }
    }

    /// The output that each entry replaces, and the entries.
    fn given(&mut self, map: Setting<'_>) -> (Vec<Output>, Vec<Given>) {
        let (graph, mut entries) = (self.graph, Vec::<(Output, Loc, GivenRows)>::new());
        for (key, value) in map.pairs() {
            let Some(mut output) = self.output(key, false) else { continue };
            if graph[output.vertex].kind == VertexKind::InputPort {
                output.vertex = graph.first_inputs(output.vertex).last().unwrap_or(output.vertex);
            }
            if let Some((_, first, _)) = entries.iter().find(|(other, ..)| *other == output) {
                let diagnostic = key.diagnostic(Code::E864, "one output is given rows twice");
                self.report.add(diagnostic.label(first.clone(), "the other").help("keep one of them"));
            }
            let rows = match value.is_map() {
                true => self.fixture(value.get(FIXTURE::file), output.vertex),
                false => self.given_rows(value, output.vertex).map(GivenRows::Listed),
            };
            entries.extend(rows.map(|rows| (output, key.loc(), rows)));
        }
        let outputs: Vec<_> = entries.iter().map(|(output, ..)| *output).collect();
        let given = entries.into_iter().enumerate().map(|(index, (output, _, rows))| Given {
            node: output.in_plan(graph).0,
            readers: (graph[output.vertex].kind != VertexKind::Source).then(|| self.readers(index, &outputs)),
            rows,
        });
        let given = given.collect();
        (outputs, given)
    }

    /// The entry of `given` whose rows come out of `output`, unless that is a source, which is replaced whole.
    fn replacement(&self, output: Output, given: &[Output]) -> Option<usize> {
        let mut origins =
            output.origins(self.graph).filter(|origin| self.graph[origin.vertex].kind != VertexKind::Source);
        origins.find_map(|origin| given.iter().position(|&given| given == origin))
    }

    /// The inputs of the plan's nodes that get the rows of `given[index]`.
    fn readers(&self, index: usize, given: &[Output]) -> Vec<(Name, usize)> {
        let mut readers = Vec::new();
        for (id, vertex) in self.graph.vertices().filter(|(_, vertex)| vertex.kind.is_planned()) {
            let merges = vertex.checked.as_ref().is_some_and(|checked| checked.lowered.merge.is_some());
            for (input, link) in self.graph.inputs(id).into_iter().enumerate() {
                let output = link.map(|link| Output { vertex: link.from, port: link.port });
                if output.and_then(|output| self.replacement(output, given)) == Some(index) {
                    readers.push((
                        if merges { format!("{}.input", vertex.path).into() } else { vertex.path.clone() },
                        input,
                    ));
                }
            }
        }
        readers
    }

    fn expectation(&mut self, key: Setting<'_>, value: Setting<'_>, given: &[Output]) -> Option<Expectation> {
        let output = self.output(key, true)?;
        let (node, port) = output.in_plan(self.graph);
        let subject = match self.replacement(output, given) {
            Some(entry) => Subject::Given(entry),
            None if self.graph[output.vertex].kind == VertexKind::Sink => Subject::Sink(node),
            None => Subject::Port(node, port),
        };
        let list = if value.is_map() { value.get(EXPECTED::rows) } else { value };
        Some(Expectation {
            name: key.raw_text()?.to_owned(),
            subject,
            is_ordered: !value.is_map() || value.get(EXPECTED::ordered).flag(),
            columns: super::column_names(self.graph, output.vertex),
            rows: self.expected_rows(list, output.vertex)?,
            list: list.index(),
        })
    }

    /// The output that `key` names. Only an expectation may name a sink, and it prefers a composition's output port
    /// to anything else of that name.
    fn output(&mut self, key: Setting<'_>, is_expected: bool) -> Option<Output> {
        let (graph, name) = (self.graph, key.raw_text()?);
        let is_sink = |named: &&NamedOutput| graph[named.node].kind == VertexKind::Sink;
        let allowed = self.outputs.iter().filter(|named| is_expected || !is_sink(named));
        let mut called = allowed.clone().filter(|named| named.name == name);
        if let Some(&NamedOutput { node, output, .. }) =
            if is_expected { called.next() } else { called.next_back() }
        {
            self.refer(key, Referent::Node(node, name[graph[node].name.len()..].to_owned()));
            return Some(output);
        }
        let ports = allowed.clone().filter(|named| *graph[named.node].name == *name).map(|named| &named.name);
        let diagnostic = match listed(ports) {
            _ if self.is_broken => return None,
            ports if !ports.is_empty() => key
                .diagnostic(Code::E861, format!("`{name}` has several outputs"))
                .help(format!("name one of {ports}")),
            _ if self.outputs.iter().any(|named| named.name == name) => key
                .diagnostic(Code::E861, format!("`{name}` is a sink, and has no output to replace"))
                .help("give the rows to the node that it reads"),
            _ => key.diagnostic(Code::E861, format!("there is no node or port `{name}`")).choices(
                name,
                "there are",
                allowed.map(|named| &*named.name),
            ),
        };
        self.report.fail(diagnostic)
    }

    fn dead_letter(&mut self, entry: Setting<'_>) -> Vec<(Name, Value)> {
        let (source, node) = (entry.get(DEAD_LETTER::source), entry.get(DEAD_LETTER::node));
        let (source, node) = (self.failing_node(source, true), self.failing_node(node, false));
        let field = entry.get(DEAD_LETTER::field);
        if let Some(name) = field.text() {
            self.failing_column(field, name, node);
        }
        let category = entry.get(DEAD_LETTER::category);
        let categories = || Category::ALL.iter().map(|category| category.name());
        if let Some(name) = category.text().filter(|name| categories().all(|known| known != *name)) {
            let diagnostic = category.diagnostic(Code::E504, format!("there is no category `{name}`"));
            self.report.add(diagnostic.choices(name, "the categories are", categories()));
        }
        let name_of = |node: Option<VertexId>| node.map(|node| Value::from(self.graph[node].path.clone()));
        let fields = [
            (DEAD_LETTER::source, name_of(source)),
            (DEAD_LETTER::row, entry.get(DEAD_LETTER::row).int().map(Value::from)),
            (DEAD_LETTER::node, name_of(node)),
            (DEAD_LETTER::field, field.text().map(Value::from)),
            (DEAD_LETTER::category, category.text().map(Value::from)),
        ];
        fields.into_iter().filter_map(|(key, value)| Some((key.name.into(), value?))).collect()
    }

    /// The node or source that a dead letter names. A node in a composition's body is `CALL.NODE`.
    fn failing_node(&mut self, setting: Setting<'_>, is_source: bool) -> Option<VertexId> {
        let (graph, name, prefix) = (self.graph, setting.text()?, self.graph.prefix(self.scope));
        let nodes = graph.vertices().filter(|(_, vertex)| match vertex.kind {
            VertexKind::Source => !vertex.name.starts_with('<') || self.scope.is_none(),
            kind => !is_source && kind.is_planned() && vertex.path.starts_with(&prefix),
        });
        let nodes: Vec<_> = nodes
            .map(|(id, vertex)| (id, vertex.path.strip_prefix(&prefix).unwrap_or(&vertex.path)))
            .collect();
        if let Some(&(node, _)) = nodes.iter().find(|(_, own)| *own == name) {
            self.refer(setting, Referent::PlannedNode(node));
            return Some(node);
        }
        let what = if is_source { "source" } else { "node" };
        let diagnostic = setting.diagnostic(Code::E861, format!("there is no {what} `{name}`"));
        let diagnostic = diagnostic.choices(name, "there are", nodes.iter().map(|(_, name)| *name));
        self.report.diagnostics.extend((!self.is_broken).then_some(diagnostic));
        None
    }

    /// Checks that a dead letter's `field` is a column of `node` or its input, or with no `node` of any.
    fn failing_column(&mut self, field: Setting<'_>, name: &str, node: Option<VertexId>) {
        let graph = self.graph;
        let near: Vec<_> = match node {
            Some(node) => [node].into_iter().chain(graph.producers(node)).collect(),
            None => graph.ids().collect(),
        };
        let columns: Vec<_> = near.iter().map(|&vertex| super::column_names(graph, vertex)).collect();
        let position = |(&vertex, names): (&VertexId, &Vec<Name>)| {
            Some((vertex, names.iter().position(|own| &**own == name)?))
        };
        let is_variable = |vertex: &VertexId| match graph[*vertex]
            .checked
            .as_ref()
            .and_then(|checked| checked.lowered.kind.as_ref())
        {
            Some(clinker_plan::NodeKind::Transform(transform)) => {
                transform.declares.iter().any(|(_, variable)| &*variable.name == name)
                    || name.starts_with('$')
            }
            Some(_) => false,
            None => graph[*vertex].kind.is_planned(),
        };
        match near.iter().zip(&columns).find_map(position) {
            Some((vertex, position)) => self.refer(field, Referent::Column(vertex, position)),
            None if self.is_broken || near.iter().any(is_variable) => {}
            None => {
                let known = crate::model::distinct(columns.iter().flatten().map(|name| &**name));
                let diagnostic = field.diagnostic(Code::E862, format!("there is no column `{name}`"));
                self.report.add(diagnostic.choices(name, "the columns are", known));
            }
        }
    }

    fn vars(&mut self, map: Setting<'_>) -> Vec<(String, String)> {
        let Some(header) = &self.analysis.header else { return Vec::new() };
        let var = |(key, value): (Setting<'_>, Setting<'_>)| {
            let (name, text) = (key.raw_text()?, value.raw_text()?);
            let Some(var) = header.vars.iter().find(|var| &*var.name == name) else {
                let diagnostic = key.diagnostic(Code::E861, format!("there is no variable `{name}`"));
                return self.report.fail(match self.scope {
                    Some(_) => {
                        diagnostic.help("a composition has parameters instead: set them under `config`")
                    }
                    None => diagnostic.choices(
                        name,
                        "the variables are",
                        header.vars.iter().map(|var| &*var.name),
                    ),
                });
            };
            if let Err(mismatch) = Conversion::to(var.ty).text(text) {
                let message =
                    format!("the variable `{name}`, of type {}, cannot take `{text}`: {mismatch}", var.ty);
                return self.report.fail(value.diagnostic(Code::E863, message));
            }
            Some((name.to_owned(), text.to_owned()))
        };
        map.pairs().filter_map(var).collect()
    }

    fn config(&mut self, test: Setting<'_>) -> Vec<(String, Value)> {
        let given = test.get(TEST::config);
        let Some(path) = &self.unit.options(self.db).alone else {
            for (key, _) in given.pairs() {
                let message = format!("there is no parameter `{}`", key.raw_text().unwrap_or_default());
                self.report.add(key.diagnostic(Code::E861, message).help("a pipeline has `vars` instead"));
            }
            return Vec::new();
        };
        let items = &db::tree(self.db, self.db.file(path)).items;
        if !self.is_broken {
            let (document, mut found) =
                (Document::new(items, Owner::File(path.as_path().into()), None), Report::default());
            let signature = document.root(&composition::FILE).get(composition::ROOT::_compose);
            // A test has the `name` and the `config` of a call.
            parameters::bind(test, signature.get(SIGNATURE::config_schema), None, &mut found);
            for mut diagnostic in found.diagnostics {
                let is_at_key = given.pairs().any(|(key, _)| key.loc() == diagnostic.labels[0].at);
                if diagnostic.code == Code::E103 {
                    diagnostic.code = if is_at_key { Code::E861 } else { Code::E863 };
                }
                self.report.add(diagnostic);
            }
        }
        given.pairs().filter_map(|(key, value)| Some((key.raw_text()?.to_owned(), value.value()?))).collect()
    }

    fn fails(&mut self, setting: Setting<'_>) -> Value {
        let is_code = |text: &str| {
            text.strip_prefix('E')
                .is_some_and(|rest| rest.starts_with(|first: char| first.is_ascii_digit() || first == '-'))
        };
        match setting.text() {
            None => false.into(),
            Some(_) if let Some(flag) = setting.bare_flag() => flag.into(),
            Some(text) if is_code(text) => text.into(),
            Some(text) => {
                let message = format!("`fails` must be `true` or a code such as `E319`, but is `{text}`");
                self.report.add(setting.diagnostic(Code::E504, message));
                true.into()
            }
        }
    }

    /// Where a key or a value is written.
    pub fn span(&self, setting: Setting<'_>) -> FileSpan {
        let (file, spans) =
            (db::text(self.db, self.file).source.clone(), &db::tree(self.db, self.file).spans);
        FileSpan { file, span: spans[setting.index()] }
    }

    pub fn refer(&mut self, setting: Setting<'_>, referent: Referent) {
        self.references.push(Reference { at: self.span(setting), referent });
    }
}
