//! Which plugin reads which, by `plugin_input` and `plugin_output`.

use clinker_plan::Name;
use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;

use super::keys::SECTIONS;
use crate::config::{Setting, slip_for};
use crate::diagnostic::{Code, Diagnostic, Loc, Owner};
use crate::pipeline::{Graph, Link, Role, Vertex};
use crate::report::Report;

const WHEN_NEEDED: &str =
    "they may be left out only in a job of one source, at most one transform, and one sink";

pub fn graph<'a>(root: Setting<'a>, report: &mut Report) -> Graph<'a> {
    let mut graph = Graph::default();
    for (section, _) in SECTIONS {
        for plugin in root.get(section).items() {
            let index = graph.add(
                Role::Node,
                output(plugin).unwrap_or(plugin.get("type")),
                plugin,
                &Owner::Pipeline,
                None,
            );
            graph.vertices[index].kind = Some(section);
        }
        if section != "transform" && graph.of_kind(section).next().is_none() {
            let diagnostic =
                Diagnostic::new(Code::E507, root.get(section).key_loc(), format!("the job has no {section}"));
            report.add(diagnostic.help(format!("add a block `{section} {{ ... }}` with a plugin in it")));
        }
    }
    let is_simple = SECTIONS.iter().all(|(section, _)| graph.of_kind(section).count() <= 1);
    let mut wiring = Wiring { graph, declared: IndexMap::new(), is_simple, is_whole: true, report };
    wiring.declare();
    for index in 0..wiring.graph.vertices.len() {
        let inputs = wiring.inputs(index);
        wiring.is_whole &= inputs.iter().all(Option::is_some);
        wiring
            .graph
            .edges
            .extend_with_edges(inputs.iter().flatten().map(|&from| (from as u32, index as u32)));
        wiring.graph.vertices[index].inputs =
            inputs.into_iter().map(|from| from.map(|from| Link { from, port: 0 })).collect();
    }
    wiring.report_unread();
    wiring.name_nodes();
    wiring.graph.break_cycles(wiring.report);
    wiring.graph
}

/// As in "source FakeSource `parts`".
pub fn title(vertex: &Vertex, plugin: Setting<'_>) -> String {
    let (kind, name) = (vertex.kind.unwrap_or_default(), plugin.get("type").text().unwrap_or_default());
    match output(plugin).filter(|_| kind != "sink") {
        Some(_) => format!("{kind} {name} `{}`", vertex.name),
        None => format!("{kind} {name}"),
    }
}

fn output(plugin: Setting<'_>) -> Option<Setting<'_>> {
    Some(plugin.get("plugin_output")).filter(|output| output.text().is_some_and(|name| !name.is_empty()))
}

/// Whether the plugin has a slip for `option`, which is reported as such.
fn is_misspelt(plugin: Setting<'_>, option: &str) -> bool {
    plugin.pairs().any(|(name, _)| name.raw_text().and_then(|name| slip_for(plugin, name)) == Some(option))
}

struct Wiring<'a, 'r> {
    graph: Graph<'a>,
    declared: IndexMap<Name, usize>,
    is_simple: bool,
    /// Whether every name is known and every reference leads somewhere.
    is_whole: bool,
    report: &'r mut Report,
}

impl Wiring<'_, '_> {
    fn about(&self, index: usize, code: Code, at: Loc, cause: &str) -> Diagnostic<Loc> {
        Diagnostic::new(
            code,
            at,
            format!("{}: {cause}", title(&self.graph.vertices[index], self.graph.nodes[index])),
        )
    }

    fn producers(&self) -> Vec<usize> {
        self.graph.of_kind("source").chain(self.graph.of_kind("transform")).collect()
    }

    fn declare(&mut self) {
        for index in self.producers() {
            let (vertex, plugin) = (&self.graph.vertices[index], self.graph.nodes[index]);
            if output(plugin).is_some() {
                let first = *self.declared.entry(vertex.name.clone()).or_insert(index);
                if first != index {
                    let diagnostic = self.about(
                        index,
                        Code::E001,
                        vertex.name_at.clone(),
                        "another plugin has the same `plugin_output`",
                    );
                    self.report.add(
                        diagnostic
                            .label(self.graph.vertices[first].name_at.clone(), "the first")
                            .help("rename one of them"),
                    );
                    self.is_whole = false;
                }
            } else if !self.is_simple {
                let written = plugin.get("plugin_output");
                if (!written.is_given() || written.text().is_some()) && !is_misspelt(plugin, "plugin_output")
                {
                    let diagnostic =
                        self.about(index, Code::E803, written.loc(), "it needs a `plugin_output`");
                    self.report.add(diagnostic.help(format!(
                        "name its data set; `plugin_output` and `plugin_input`: {WHEN_NEEDED}"
                    )));
                }
                self.is_whole = false;
            }
        }
    }

    fn inputs(&mut self, index: usize) -> Vec<Option<usize>> {
        let (vertex, list) = (&self.graph.vertices[index], self.graph.nodes[index].get("plugin_input"));
        let refusal = match (list.is_given(), list.items().next()) {
            _ if vertex.kind == Some("source") => return Vec::new(),
            (true, Some(_)) => {
                let mut seen = HashMap::default();
                return list.items().map(|item| self.follow(index, item, &mut seen)).collect();
            }
            (true, None) if !list.is_list() => return vec![None],
            (true, None) => self
                .about(index, Code::E803, list.loc(), "`plugin_input` is empty")
                .help("name the data set to read"),
            (false, _) if self.is_simple => return vec![index.checked_sub(1)],
            (false, _) if is_misspelt(self.graph.nodes[index], "plugin_input") => return vec![None],
            (false, _) => self.about(index, Code::E803, list.loc(), "it needs a `plugin_input`").help(
                format!("name the data set to read; `plugin_output` and `plugin_input`: {WHEN_NEEDED}"),
            ),
        };
        vec![self.report.fail(refusal)]
    }

    fn follow(&mut self, index: usize, item: Setting<'_>, seen: &mut HashMap<String, Loc>) -> Option<usize> {
        let name = item.text()?;
        let refusal = match (self.declared.get(name), seen.insert(name.to_owned(), item.loc())) {
            (_, Some(first)) => self
                .about(index, Code::E803, item.loc(), &format!("`plugin_input` lists `{name}` twice"))
                .label(first, "the first"),
            (Some(&from), None) if from == index => self
                .about(index, Code::E003, item.loc(), "it reads its own output, which is a cycle")
                .help("give its `plugin_output` a name of its own"),
            (Some(&from), None) => return Some(from),
            (None, None) => {
                let diagnostic = self.about(
                    index,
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
        let read: HashSet<usize> = self
            .graph
            .vertices
            .iter()
            .flat_map(|vertex| &vertex.inputs)
            .flatten()
            .map(|link| link.from)
            .collect();
        let is_telling = self.is_whole && self.graph.of_kind("sink").next().is_some();
        for index in self.producers().into_iter().filter(|index| is_telling && !read.contains(index)) {
            let code = if self.is_simple { Code::W803 } else { Code::E803 };
            let diagnostic = self.about(
                index,
                code,
                self.graph.vertices[index].name_at.clone(),
                "nothing reads its data set",
            );
            self.report.add(diagnostic.help("name it in a `plugin_input`, or remove the plugin"));
        }
    }

    /// A plugin with no data set's name goes by its own, with a number from the second on.
    fn name_nodes(&mut self) {
        let mut counts: HashMap<Name, usize> = self.declared.keys().map(|name| (name.clone(), 1)).collect();
        for (index, vertex) in self.graph.vertices.iter_mut().enumerate() {
            if self.declared.get(&vertex.name) != Some(&index) {
                let count = counts.entry(vertex.name.clone()).and_modify(|count| *count += 1).or_insert(1);
                if *count > 1 {
                    vertex.path = format!("{}#{count}", vertex.name).into();
                    vertex.name = vertex.path.clone();
                }
            }
        }
    }
}
