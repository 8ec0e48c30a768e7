//! Completion. A made-up name is typed at the cursor, the text is repaired until it parses, and the pipeline is
//! checked. The declarations then say what may stand there, or the checker does, as it rejects the name.

use std::path::Path;

use clinker_grammar::yaml::Style;
use clinker_grammar::{Span, hocon};
use foldhash::HashSet;

use super::entries::Entry;
use super::hover::{key_doc, tag_of};
use super::repair::line_at;
use super::view::View;
use super::{HeaderRequest, SymbolClass, Workspace, templates};
use crate::config::{Presence, Setting, Shape, spell};
use crate::diagnostic::{CURSOR, Expected};
use crate::model::{VertexId, VertexKind};
use crate::overlay::is_named_as_overlay;
use crate::overlay::keys::MANIFEST;
use crate::testing::is_test_file;

/// The suggestions at one cursor position.
pub struct Completions {
    /// What has been typed of the word.
    pub replace: Span,
    /// The likeliest first. The editor narrows them down.
    pub items: Vec<Completion>,
    /// The source whose file has the names that belong here, for the caller to add.
    pub header: Option<HeaderRequest>,
}

/// One item of a completion list.
pub struct Completion {
    pub label: String,
    /// What to insert, and what to match the typed text against.
    pub text: String,
    pub filter: String,
    /// Whether `text` has places to fill in, written `${1:default}`, and lines that are indented from the cursor's.
    pub is_snippet: bool,
    pub kind: SymbolClass,
    pub detail: Option<String>,
    /// The documentation, in Markdown.
    pub doc: Option<String>,
}

/// How many bytes before the cursor are replaced, and by what.
pub(super) type Choices = (usize, Vec<Completion>);

impl Completion {
    pub(super) fn new(label: &str, kind: SymbolClass) -> Self {
        Self {
            label: label.into(),
            text: label.into(),
            filter: label.into(),
            is_snippet: false,
            kind,
            detail: None,
            doc: None,
        }
    }

    pub(super) fn detail(self, detail: Option<impl ToString>) -> Self {
        Self { detail: detail.map(|detail| detail.to_string()), ..self }
    }

    pub(super) fn doc(self, doc: impl Into<String>) -> Self {
        Self { doc: Some(doc.into()), ..self }
    }
}

impl Workspace {
    /// What could be typed at `offset`.
    pub fn complete(&mut self, path: &Path, offset: u32) -> Option<Completions> {
        if let Some(outline) = self.text_of_new_file(path).and_then(|text| templates::outline(&text, offset))
        {
            return Some(outline);
        }
        let found = self.complete_word(path, offset, "");
        if found.as_ref().is_none_or(|found| found.items.is_empty()) && self.is_overlay(path) {
            // The first key of a block map has no colon yet, and so reads as a value.
            return self.complete_word(path, offset, ":").or(found);
        }
        found
    }

    /// The completions if the cursor's line went on with `ending`.
    fn complete_word(&mut self, path: &Path, offset: u32, ending: &str) -> Option<Completions> {
        let (view, text) = self.view_with_cursor(path, offset, ending)?;
        let (typed_name, header) = view.header_at_cursor().unzip();
        let line = line_at(&text, offset as usize);
        let (before, after) = text[line.clone()].split_at(offset as usize - line.start);
        let (typed, mut items) =
            match view.programs().into_iter().find(|program| program.text.contains(CURSOR)) {
                Some(program) => view.complete_cxl(&program, offset, after)?,
                None if is_test_file(path)
                    && !is_named_as_overlay(path)
                    && view.file != view.unit.file(view.db) =>
                {
                    view.complete_test()?
                }
                None => view
                    .find_entry(|entry| view.complete_yaml(entry, before, after))
                    .or(typed_name.map(|typed| (typed, Vec::new())))?,
            };
        let mut seen = HashSet::default();
        items.retain(|item| {
            !item.label.is_empty() && !item.label.contains(CURSOR) && seen.insert(item.label.clone())
        });
        let start = line.start + before.floor_char_boundary(before.len().saturating_sub(typed));
        Some(Completions { replace: Span::new(start, offset as usize), items, header })
    }
}

impl<'a> View<'a> {
    /// What the checker would have accepted in place of the cursor.
    pub(super) fn expected(self) -> Option<&'a Expected> {
        self.diagnostics().iter().find_map(|diagnostic| diagnostic.expected.as_deref())
    }

    /// `before` and `after` are the two parts of the cursor's line.
    fn complete_yaml(self, entry: Entry<'_>, before: &str, after: &str) -> Option<Choices> {
        if let Some(name) = entry.name
            && let Some(typed) = typed_in(name)
        {
            return Some(match entry.parent?.shape() {
                Shape::Map(_) if entry.key == Some(&MANIFEST::labels) => (typed.len(), self.labels()),
                Shape::Map(_) => self.expected_words(name)?,
                _ => (typed.len(), keys(entry.parent?, after)),
            });
        }
        let (value, typed) = (entry.value, typed_in(entry.value)?);
        if let Some(tagged) = tag_of(entry) {
            let variants = tagged
                .variants
                .iter()
                .map(|variant| Completion::new(variant.name, SymbolClass::Word).doc(variant.doc));
            return Some((typed.len(), variants.collect()));
        }
        let starts_line =
            before.strip_suffix(typed).is_some_and(|start| start.trim_matches([' ', '-']).is_empty());
        let shapes = if let Shape::Either(choices) = value.declared {
            choices
        } else {
            std::slice::from_ref(value.declared)
        };
        let mut items = Vec::new();
        for shape in shapes {
            match shape {
                Shape::Word(words) => {
                    items.extend(words.iter().map(|word| Completion::new(word, SymbolClass::Word)))
                }
                Shape::Flag => {
                    items.extend(["true", "false"].map(|word| Completion::new(word, SymbolClass::Word)))
                }
                Shape::Column => {
                    items.extend(self.columns(entry.node?).into_iter().map(|item| spelt(item, value)))
                }
                Shape::Reference => {
                    items.extend(self.outputs(entry.node, entry.call).map(|item| spelt(item, value)))
                }
                Shape::Record(_) | Shape::Tagged(_) if starts_line => {
                    items.extend(keys(value.read_as(shape), after))
                }
                _ => {}
            }
        }
        items.extend(self.templates(entry, typed, starts_line));
        if items.is_empty() { self.expected_words(value) } else { Some((typed.len(), items)) }
    }

    fn expected_words(self, scalar: Setting<'_>) -> Option<Choices> {
        let Expected { typed, names } = self.expected()?;
        Some((
            typed.len(),
            names.iter().map(|name| spelt(Completion::new(name, SymbolClass::Word), scalar)).collect(),
        ))
    }

    /// The columns to offer in `node`: those that the checker expects, or else all that reach the node.
    pub(super) fn columns(self, node: VertexId) -> Vec<Completion> {
        let column = |name: &str| {
            Completion::new(name, SymbolClass::Column).detail(self.column(node, name).map(|field| field.ty))
        };
        if let Some(expected) = self.expected() {
            return expected.names.iter().map(|name| column(name)).collect();
        }
        let own = (self.graph[node].input_count == 0).then_some(node);
        let schemas = self.graph.producers(node).chain(own).filter_map(|node| self.output(node));
        schemas.flat_map(|schema| schema.visible()).map(|(_, field)| column(&field.name)).collect()
    }

    /// What `reader` could read, in the body of `call`.
    fn outputs(self, reader: Option<VertexId>, call: Option<VertexId>) -> impl Iterator<Item = Completion> {
        let others = self.graph.vertices();
        let others =
            others.filter(move |(_, vertex)| vertex.call == call && vertex.kind != VertexKind::OutputPort);
        others
            .filter(move |(node, vertex)| Some(*node) != reader && vertex.kind != VertexKind::Sink)
            .flat_map(move |(node, vertex)| {
                let item = |label: &str, kind| {
                    Completion::new(label, kind)
                        .detail(Some(vertex.kind.name()))
                        .doc(self.describe_node(node))
                };
                match vertex.ports() {
                    Some(ports @ [_, ..]) => ports
                        .iter()
                        .map(|port| match &**port {
                            "" => item(&vertex.name, SymbolClass::Node),
                            _ => item(&format!("{}.{port}", vertex.name), SymbolClass::Port),
                        })
                        .collect(),
                    _ => vec![item(&vertex.name, SymbolClass::Node)],
                }
            })
    }
}

/// The text before the cursor, if that is in this scalar.
fn typed_in(scalar: Setting<'_>) -> Option<&str> {
    Some(scalar.scalar()?.text.split_once(CURSOR)?.0)
}

/// The keys that `record` lacks, those that it needs first.
fn keys(record: Setting<'_>, after: &str) -> Vec<Completion> {
    let rest = after.trim_start_matches(is_word);
    let (separator, is_separated) = match record.is_in_job() {
        true => (" = ", rest.trim_start().starts_with([':', '=', '{'])),
        false => (": ", rest.starts_with(':')),
    };
    let open = record
        .keys()
        .filter(|key| !matches!(key.presence, Presence::Refused(_)) && !record.get(**key).is_written());
    let mut open: Vec<_> = open.collect();
    open.sort_by_key(|key| key.presence != Presence::Required);
    let items = open.into_iter().map(|key| {
        let item = Completion::new(key.name, SymbolClass::Key)
            .detail((key.presence == Presence::Required).then_some("required"));
        let doc = match record.shape() {
            Shape::Tagged(tagged) if key == tagged.tag => tagged.doc.to_owned(),
            _ => key_doc(key),
        };
        Completion {
            text: format!("{}{}", key.name.trim_end_matches('*'), if is_separated { "" } else { separator }),
            ..item.doc(doc)
        }
    });
    items.collect()
}

/// `item` as it must be written in `scalar`.
pub(super) fn spelt(item: Completion, scalar: Setting<'_>) -> Completion {
    let text = match scalar.scalar().map(|scalar| scalar.style) {
        Some(Style::Block) if scalar.is_in_job() && !matches!(scalar.shape(), Shape::Text) => {
            hocon::spell(&item.label)
        }
        Some(Style::Plain) if item.label != "null" => spell(&item.label),
        style => style.map_or(item.text, |style| style.escape(&item.label)),
    };
    Completion { text, ..item }
}

pub(super) fn is_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}
