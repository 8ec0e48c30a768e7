//! What to say of the thing under the pointer, as Markdown. The user's own text goes only into code blocks.

use std::path::Path;

use clinker_grammar::{Span, cxl};
use clinker_plan::{Builtin, NodeKind, Type};

use super::Workspace;
use super::entries::Entry;
use super::index::{Occurrence, Symbol};
use super::repair::line_at;
use super::view::{View, written};
use crate::config::{Key, Presence, Shape, Tagged, expectation};
use crate::diagnostic::FileSpan;
use crate::model::{Facts, Lowered, VertexId};

impl Workspace {
    /// The span and description of the name or setting at `offset`.
    pub fn hover(&mut self, path: &Path, offset: u32) -> Option<(Span, String)> {
        // An overlay is also checked alone, which is where its selector has labels.
        let count = if self.is_overlay(path) { 2 } else { 1 };
        let views = Vec::from_iter(
            self.readers(path).take(count).filter_map(|(pipeline, file)| pipeline.view(&file)),
        );
        let name = views.iter().find_map(|view| {
            view.occurrence_at(offset).and_then(|found| Some((found.at.span, view.describe(found)?)))
        });
        let view = views.first()?;
        name.or_else(|| view.find_entry(|entry| view.describe_setting(entry, offset)))
    }
}

impl<'a> View<'a> {
    fn describe(self, occurrence: &'a Occurrence) -> Option<String> {
        let typed = |name: &str| {
            code(
                &occurrence
                    .ty
                    .map_or_else(|| name.to_owned(), |ty| self.declaration(name, ty, &occurrence.facts)),
            )
        };
        match &occurrence.symbol {
            Symbol::Node(node) | Symbol::Port(node, _) => Some(self.describe_node(*node)),
            Symbol::Column(name) | Symbol::Emitted(name) => {
                let (ty, facts) = match occurrence.ty {
                    Some(ty) => (ty, occurrence.facts.clone()),
                    None => self.column_facts(occurrence.node?, name)?,
                };
                let origins = self.definitions(occurrence).into_iter().filter_map(|origin| {
                    let verb = if origin.in_cxl { "emitted" } else { "declared" };
                    Some(format!(
                        "\n# {verb} by {}, at {}",
                        self.graph[origin.node?].title(),
                        place(&origin.at)
                    ))
                });
                Some(code(&(self.declaration(&cxl::spell(name), ty, &facts) + &origins.collect::<String>())))
            }
            Symbol::Local(_) => Some(typed(written(&occurrence.at))),
            Symbol::Variable { namespace, name } => Some(typed(&format!("${namespace}.{name}"))),
            Symbol::Member(defined) => Some(describe_member(defined, occurrence.ty?)),
            Symbol::File(start) => Some(code(&start.file.path.display().to_string())),
            Symbol::Call(callable) => Some(format!("{}\n\n{}", code(&callable.to_string()), callable.doc)),
            Symbol::Step { method, .. } => {
                let method = (*method)?;
                Some(format!("{}\n\n{}", code(&method.signature().to_string()), method_doc(method)))
            }
        }
    }

    /// `name: type`, and a line for each further fact.
    fn declaration(self, name: &str, ty: Type, facts: &Facts) -> String {
        let null = facts.null_origin().map(|origin| {
            let at = self.locator().locate(None, &origin.loc()).map(|at| format!(", at {}", place(&at)));
            format!("\n# null when {}{}", origin.cause, at.unwrap_or_default())
        });
        // That a bool is true or false goes without saying.
        let values = facts
            .values
            .as_ref()
            .filter(|values| !values.is_empty() && (ty, values.len()) != (Type::Bool, 2));
        let values = values.map(|values| format!("\n# one of {}", values.spelt()));
        format!("{name}: {}{}{}", facts.type_name(ty), null.unwrap_or_default(), values.unwrap_or_default())
    }

    pub fn describe_node(self, node: VertexId) -> String {
        let vertex = &self.graph[node];
        let mut lines = vec![format!("# {}", vertex.title())];
        let ports = vertex.ports();
        lines.extend(ports.map(|ports| format!("# ports: {}", ports.join(", ").trim_start_matches(", "))));
        let line = |name: &str, ty, facts: &Facts| format!("{}: {}", cxl::spell(name), facts.type_name(ty));
        let lowered = vertex.checked.as_ref().map(|checked| &checked.lowered);
        let is_open = match (lowered.and_then(Lowered::written_columns), vertex.stream()) {
            (Some(written), _) => {
                lines.extend(written.iter().map(|column| line(&column.name, column.ty, &column.facts)));
                matches!(lowered.and_then(|own| own.kind.as_ref()), Some(NodeKind::Sink(sink)) if sink.projection.carried)
            }
            (None, Some(stream)) => {
                lines.extend(
                    stream
                        .schema
                        .visible()
                        .map(|(slot, field)| line(&field.name, field.ty, &stream.facts_of(slot))),
                );
                stream.schema.open
            }
            (None, None) => {
                lines.push("# a mistake here or upstream hides its columns".to_owned());
                false
            }
        };
        lines.extend(is_open.then(|| "# and the fields that no schema declares".to_owned()));
        code(&lines.join("\n"))
    }

    fn describe_setting(self, entry: Entry<'_>, offset: u32) -> Option<(Span, String)> {
        let touched = |item: usize| {
            Some(self.span_of_item(item)).filter(|span| (span.start..=span.end).contains(&offset))
        };
        let (key, name) =
            entry.key.zip(entry.name).filter(|(key, name)| name.raw_text() == Some(key.name))?;
        match (touched(name.index()), tag_of(entry)) {
            (Some(span), Some(tagged)) if !self.is_job() => Some((span, tagged.doc.to_owned())),
            (Some(span), None) => Some((span, key_doc(key))),
            (_, Some(tagged)) => {
                Some((touched(entry.value.index())?, tagged.variant(entry.value.text()?)?.doc.to_owned()))
            }
            (None, None) if matches!(entry.value.shape(), Shape::Word(_)) => {
                Some((touched(entry.value.index())?, key_doc(key)))
            }
            (None, None) => None,
        }
    }
}

/// The record whose `type` this is.
pub fn tag_of(entry: Entry<'_>) -> Option<&'static Tagged> {
    match entry.parent?.shape() {
        Shape::Tagged(tagged) if entry.key? == tagged.tag => Some(tagged),
        _ => None,
    }
}

pub fn key_doc(key: &Key) -> String {
    let (doc, takes) = (key.doc, expectation(&key.shape));
    match key.presence {
        Presence::Optional => format!("{doc}\n\nTakes {takes}."),
        Presence::Required => format!("{doc}\n\nTakes {takes}. Required."),
        Presence::Default(text) => format!("{doc}\n\nTakes {takes}. The default is `{text}`."),
        Presence::Refused(code) => format!("Not accepted ({}): {doc}.", code.name()),
    }
}

pub fn method_doc(method: Builtin) -> String {
    let examples = method.signature().examples.iter().map(|each| format!("{}  # {}", each.cxl, each.json));
    format!("{}\n\n{}", method.signature().doc(), code(&examples.collect::<Vec<_>>().join("\n")))
}

/// The first line of its definition, under the comment that stands above that.
pub fn describe_member(defined: &FileSpan, ty: Type) -> String {
    let text = &defined.file.text;
    let line = line_at(text, defined.span.start as usize);
    let mut lines: Vec<&str> =
        text[..line.start].lines().rev().take_while(|above| above.starts_with('#')).collect();
    lines.reverse();
    lines.push(&text[line]);
    code(&format!("{}\n# gives {ty}; at {}", lines.join("\n"), place(defined)))
}

fn place(at: &FileSpan) -> String {
    format!("{}:{}", at.file.path.file_name().unwrap_or_default().display(), at.file.line(at.span.start))
}

/// A block whose fence is longer than any run of backticks in it.
pub fn code(text: &str) -> String {
    let longest = text.split(|character| character != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(3.max(longest + 1));
    format!("{fence}cxl\n{text}\n{fence}")
}
