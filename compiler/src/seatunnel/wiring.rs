//! Which plugin reads which, by `plugin_input` and `plugin_output`.

use clinker_plan::Name;
use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;

use super::keys;
use super::keys::{OUTPUT, SECTIONS};
use crate::config::{Setting, slip_for};
use crate::diagnostic::{Code, Diagnostic, Loc};
use crate::model::{Graph, Report, Vertex, VertexId, VertexKind};

const WHEN_NEEDED: &str =
    "they may be left out only in a job of one source, at most one transform, and one sink";

/// The graph of a job, and the plugin of each vertex.
pub fn graph<'a>(root: Setting<'a>, report: &mut Report) -> (Graph, HashMap<VertexId, Setting<'a>>) {
    let (mut graph, mut plugins) = (Graph::default(), HashMap::default());
    for (section, _) in SECTIONS {
        let kind = VertexKind::of_type(Some(section.name));
        for plugin in root.get(section).items() {
            let name = output(plugin).unwrap_or(plugin.tag());
            let vertex = Vertex::new(kind, name.text().unwrap_or_default(), name.loc(), plugin.index());
            plugins.insert(graph.add(vertex), plugin);
        }
        if kind != VertexKind::Transform && graph.of_kind(kind).next().is_none() {
            let diagnostic =
                root.get(section).key_diagnostic(Code::E507, format!("the job has no {section}"));
            report.add(diagnostic.help(format!("add a block `{section} {{ ... }}` with a plugin in it")));
        }
    }
    let is_simple = SECTIONS.iter().all(|&(section, _)| root.get(section).items().count() <= 1);
    let mut wiring = Wiring { graph, plugins, declared: IndexMap::new(), is_simple, is_whole: true, report };
    wiring.declare();
    for id in wiring.graph.ids() {
        let inputs = wiring.inputs(id);
        wiring.is_whole &= inputs.iter().all(Option::is_some);
        wiring.graph.set_inputs(id, inputs);
    }
    wiring.report_unread();
    wiring.name_nodes();
    wiring.graph.break_cycles(wiring.report);
    (wiring.graph, wiring.plugins)
}

/// How a message names a plugin, as in "source FakeSource `parts`".
pub fn title(vertex: &Vertex, plugin: Setting<'_>) -> String {
    let (kind, name) = (vertex.kind.name(), plugin.tag().text().unwrap_or_default());
    match output(plugin).filter(|_| vertex.kind != VertexKind::Sink) {
        Some(_) => format!("{kind} {name} `{}`", vertex.name),
        None => format!("{kind} {name}"),
    }
}

fn output(plugin: Setting<'_>) -> Option<Setting<'_>> {
    Some(plugin.get(OUTPUT)).filter(|output| output.text().is_some_and(|name| !name.is_empty()))
}

/// Whether the plugin has a misspelling of `option`, which is reported as such.
fn is_misspelt(plugin: Setting<'_>, option: &str) -> bool {
    plugin.pairs().any(|(name, _)| name.raw_text().and_then(|name| slip_for(plugin, name)) == Some(option))
}

struct Wiring<'a, 'r> {
    graph: Graph,
    plugins: HashMap<VertexId, Setting<'a>>,
    declared: IndexMap<Name, VertexId>,
    is_simple: bool,
    /// Whether every name is known and every reference leads somewhere.
    is_whole: bool,
    report: &'r mut Report,
}

impl Wiring<'_, '_> {
    fn about(&self, id: VertexId, code: Code, at: Loc, cause: &str) -> Diagnostic<Loc> {
        Diagnostic::new(code, at, format!("{}: {cause}", title(&self.graph[id], self.plugins[&id])))
    }

    fn producers(&self) -> Vec<VertexId> {
        self.graph.of_kind(VertexKind::Source).chain(self.graph.of_kind(VertexKind::Transform)).collect()
    }

    fn declare(&mut self) {
        for id in self.producers() {
            let (vertex, plugin) = (&self.graph[id], self.plugins[&id]);
            if output(plugin).is_some() {
                let first = *self.declared.entry(vertex.name.clone()).or_insert(id);
                if first != id {
                    let diagnostic = self.about(
                        id,
                        Code::E001,
                        vertex.name_at.clone(),
                        "another plugin has the same `plugin_output`",
                    );
                    self.report.add(
                        diagnostic
                            .label(self.graph[first].name_at.clone(), "the first")
                            .help("rename one of them"),
                    );
                    self.is_whole = false;
                }
            } else if !self.is_simple {
                let written = plugin.get(OUTPUT);
                if (!written.is_given() || written.text().is_some()) && !is_misspelt(plugin, "plugin_output")
                {
                    let diagnostic = self.about(id, Code::E803, written.loc(), "it needs a `plugin_output`");
                    self.report.add(diagnostic.help(format!(
                        "name its data set; `plugin_output` and `plugin_input`: {WHEN_NEEDED}"
                    )));
                }
                self.is_whole = false;
            }
        }
    }

    fn inputs(&mut self, id: VertexId) -> Vec<Option<(VertexId, Loc)>> {
        let (vertex, list) = (&self.graph[id], self.plugins[&id].get(keys::INPUT));
        let refusal = match (list.is_given(), list.items().next()) {
            _ if vertex.kind == VertexKind::Source => return Vec::new(),
            (true, Some(_)) => {
                let mut seen = HashMap::default();
                return list
                    .items()
                    .map(|item| self.follow(id, item, &mut seen).zip(Some(item.loc())))
                    .collect();
            }
            (true, None) if !list.is_list() => return vec![None],
            (true, None) => self
                .about(id, Code::E803, list.loc(), "`plugin_input` is empty")
                .help("name the data set to read"),
            (false, _) if self.is_simple => {
                let previous = self.graph.ids().rfind(|&other| other < id);
                return vec![previous.zip(Some(vertex.name_at.clone()))];
            }
            (false, _) if is_misspelt(self.plugins[&id], "plugin_input") => return vec![None],
            (false, _) => self.about(id, Code::E803, list.loc(), "it needs a `plugin_input`").help(format!(
                "name the data set to read; `plugin_output` and `plugin_input`: {WHEN_NEEDED}"
            )),
        };
        vec![self.report.fail(refusal)]
    }

    fn follow(
        &mut self,
        id: VertexId,
        item: Setting<'_>,
        seen: &mut HashMap<String, Loc>,
    ) -> Option<VertexId> {
        let name = item.text()?;
        let refusal = match (self.declared.get(name), seen.insert(name.to_owned(), item.loc())) {
            (_, Some(first)) => self
                .about(id, Code::E803, item.loc(), &format!("`plugin_input` lists `{name}` twice"))
                .label(first, "the first"),
            (Some(&from), None) if from == id => self
                .about(id, Code::E003, item.loc(), "it reads its own output, which is a cycle")
                .help("give its `plugin_output` a name of its own"),
            (Some(&from), None) => return Some(from),
            (None, None) => {
                let diagnostic = self.about(
                    id,
                    Code::E004,
                    item.loc(),
                    &format!("it reads `{name}`, which no `plugin_output` declares"),
                );
                let diagnostic = diagnostic.choices(
                    name,
                    "the declared names are",
                    self.declared.keys().map(|name| &**name),
                );
                if self.declared.is_empty() {
                    diagnostic.help("no plugin has a `plugin_output`")
                } else {
                    diagnostic
                }
            }
        };
        self.report.fail(refusal)
    }

    fn report_unread(&mut self) {
        let read: HashSet<_> = self.graph.ids().flat_map(|id| self.graph.producers(id)).collect();
        let is_telling = self.is_whole && self.graph.of_kind(VertexKind::Sink).next().is_some();
        for id in self.producers().into_iter().filter(|id| is_telling && !read.contains(id)) {
            let code = if self.is_simple { Code::W803 } else { Code::E803 };
            let diagnostic =
                self.about(id, code, self.graph[id].name_at.clone(), "nothing reads its data set");
            self.report.add(diagnostic.help("name it in a `plugin_input`, or remove the plugin"));
        }
    }

    /// Names each plugin that has no `plugin_output` after its type, with a number from the second on.
    fn name_nodes(&mut self) {
        let mut counts: HashMap<Name, usize> = self.declared.keys().map(|name| (name.clone(), 1)).collect();
        for id in self.graph.ids() {
            let vertex = &mut self.graph[id];
            if self.declared.get(&vertex.name) != Some(&id) {
                let count = counts.entry(vertex.name.clone()).and_modify(|count| *count += 1).or_insert(1);
                if *count > 1 {
                    vertex.path = format!("{}#{count}", vertex.name).into();
                    vertex.name = vertex.path.clone();
                }
            }
        }
    }
}
