//! Renames a node, a local or a column. The renamed pipeline is checked before the edits are given out:
//! it must have the mistakes, the columns and the meaning of every name that it had before.

use std::collections::BTreeMap;
use std::mem::{Discriminant, discriminant};
use std::path::Path;

use clinker_grammar::{Span, cxl, hocon};

use super::Workspace;
use super::index::{Occurrence, Symbol};
use super::view::{View, written};
use crate::config::spell;
use crate::diagnostic::{Code, Diagnostic, FileSpan, Loc};
use crate::model::VertexKind;
use crate::nodes::columns::COLUMN;
use crate::project::edited;

pub(super) type Edits = Vec<(FileSpan, String)>;

impl Workspace {
    /// The place and the name to offer for renaming, or why not to. `None` where there is no name.
    pub fn prepare_rename(&mut self, path: &Path, offset: u32) -> Option<Result<(Span, String), String>> {
        let (is_overlay, view) = (self.is_overlay(path), self.view(path)?);
        if let Some(node) = is_overlay.then(|| view.node_at(offset)).flatten() {
            return Some(Ok((node.at, node.name)));
        }
        let occurrence = view.occurrence_at(offset)?;
        Some(view.renamed(occurrence).map(|(name, _)| (occurrence.at.span, name.to_owned())))
    }

    /// The edits that rename the symbol at `offset`, or why that is refused.
    pub fn rename(&mut self, path: &Path, offset: u32, new_name: &str) -> Option<Result<Edits, String>> {
        if let Some(node) = self.is_overlay(path).then(|| self.view(path)?.node_at(offset)).flatten() {
            return self.rename_from_overlay(path, &node, new_name);
        }
        let (pipeline, file) = self.readers(path).next()?;
        let text = pipeline.text(&file);
        let view = pipeline.view(&file)?;
        let occurrence = view.occurrence_at(offset)?;
        if view.source.text != text {
            return Some(Err(
                "the file is not valid YAML, so some uses may be hidden; mend that first".to_owned()
            ));
        }
        let before = view.fingerprint();
        let in_overlays = match occurrence.symbol {
            Symbol::Node(node) if view.graph[node].call.is_none() && view.file == view.unit.file(view.db) => {
                view.follow_in_overlays(&view.graph[node].name, new_name, None)
            }
            _ => Ok(Vec::new()),
        };
        let renamed = view.edits(occurrence, new_name).and_then(|edits| {
            let text = edited(&text, edits.iter().map(|(at, text)| (at.span, &**text)).collect());
            let after = pipeline.view_as(&file, &text);
            match after
                .diagnostics()
                .iter()
                .find(|found| found.is_error() && !before.errors.contains(&found.code))
            {
                Some(found) => Err(format!("that would be a mistake: {}", found.message)),
                None if after.fingerprint() != before => {
                    Err(format!("`{new_name}` already means something else here"))
                }
                None => Ok(([edits, in_overlays?].concat(), text)),
            }
        });
        Some(renamed.map(|(edits, text)| [edits, self.follow_in_tests(path, &text)].concat()))
    }
}

/// All that a rename must leave as it is.
#[derive(PartialEq)]
struct Fingerprint {
    errors: Vec<Code>,
    column_counts: Vec<Option<usize>>,
    /// What kind of thing each name is and, for a local, which of the names defines it.
    names: Vec<(Discriminant<Symbol>, Option<usize>)>,
}

impl<'a> View<'a> {
    /// The present name, and everywhere that it stands.
    fn renamed(self, occurrence: &'a Occurrence) -> Result<(&'a str, Vec<&'a Occurrence>), String> {
        let same_symbol = self.same_symbol(occurrence);
        let name = match &occurrence.symbol {
            Symbol::Node(node) => &*self.graph[*node].name,
            Symbol::Local(_) if written(&occurrence.at) != "it" => written(&occurrence.at),
            Symbol::Column(name) | Symbol::Emitted(name) => {
                let is_fixed =
                    |each: &&Occurrence| each.defines && !each.in_cxl && self.source_column(each).is_none();
                if same_symbol.iter().any(is_fixed) || !same_symbol.iter().any(|each| each.defines) {
                    return Err(format!(
                        "`{name}` is neither emitted nor listed in the `schema` of a source in this file"
                    ));
                }
                name
            }
            _ => return Err("only a node, a `let` or a column can be renamed".to_owned()),
        };
        if !matches!(occurrence.symbol, Symbol::Local(_))
            && let Some(node) = self.graph.ids().find(|&node| self.output(node).is_none())
        {
            let title = self.graph[node].title();
            return Err(format!(
                "a mistake in or before {title} may hide some uses of `{name}`; mend that first"
            ));
        }
        if let Some(other) = same_symbol.iter().find(|each| !self.is_here(&each.at)) {
            return Err(format!(
                "`{name}` is also in `{}`, which other pipelines may use",
                other.at.file.path.display()
            ));
        }
        if same_symbol.iter().any(|each| written(&each.at).contains("${")) {
            return Err(format!("a placeholder gives the name `{name}`"));
        }
        Ok((name, same_symbol))
    }

    fn edits(self, occurrence: &'a Occurrence, new_name: &str) -> Result<Edits, String> {
        let (old_name, same_symbol) = self.renamed(occurrence)?;
        let is_local = matches!(occurrence.symbol, Symbol::Local(_));
        if new_name.trim().is_empty()
            || new_name.contains(char::is_control)
            || (is_local && !cxl::is_plain_name(new_name))
        {
            return Err(format!("`{}` cannot be its name", new_name.escape_debug()));
        }
        let mut locator = self.locator();
        let mut edits = BTreeMap::new();
        for each in same_symbol {
            let keeping = self.source_column(each).flatten().filter(|_| new_name != old_name);
            let (loc, text) = match &each.loc {
                _ if each.in_cxl => (each.loc.clone(), cxl::spell(new_name)),
                Loc::Item { inner: Some(_), .. } => (each.loc.clone(), new_name.to_owned()),
                whole if self.is_job() => {
                    (whole.clone(), format!("\"{}\"", hocon::spell(new_name).trim_matches('"')))
                }
                whole => (whole.clone(), spell(new_name)),
            };
            let edit = locator.edit(None, &loc, &text);
            edits.extend(edit.map(|(at, text)| (at.span, (at, text + &keeping.unwrap_or_default()))));
        }
        // A bare reference to a node with ports means the port that has the reader's name.
        if let Symbol::Node(reader) = occurrence.symbol {
            for each in self.occurrences().iter().filter(|each| each.node == Some(reader) && !each.defines) {
                if let (Symbol::Node(from), Loc::Item { inner: None, .. }) = (&each.symbol, &each.loc)
                    && let Some(ports) = self.graph[*from].ports()
                    && ports.iter().any(|port| **port == *old_name)
                {
                    let text = spell(&format!("{}.{old_name}", self.graph[*from].name));
                    edits.insert(each.at.span, (each.at.clone(), text));
                }
            }
        }
        Ok(edits.into_values().collect())
    }

    /// `Some` if `name` is that of an item in a source's `schema`. Inside is the text that must follow a new name, so that
    /// the column goes on reading its field, unless it has a `source_name` already.
    fn source_column(self, name: &Occurrence) -> Option<Option<String>> {
        name.symbol.column()?;
        let is_source = name.defines && !self.is_job() && self.graph[name.node?].kind == VertexKind::Source;
        self.find_entry(|entry| {
            let column = entry.parent.filter(|_| is_source && entry.key == Some(&COLUMN::name))?;
            (self.is_here(&name.at) && self.span_of_item(entry.value.index()) == name.at.span)
                .then_some(())?;
            let (text, key) = (&self.source.text, self.span_of_item(entry.name?.index()).start);
            let separator = match text[self.span_of_item(column.index()).range()].starts_with('{') {
                true => ", ".to_owned(),
                false => {
                    let line_break = if text.contains("\r\n") { "\r\n" } else { "\n" };
                    format!("{line_break}{}", " ".repeat(self.source.position(key).column as usize - 1))
                }
            };
            Some(
                (!column.get(COLUMN::source_name).is_written())
                    .then(|| format!("{separator}source_name: {}", written(&name.at))),
            )
        })
    }

    fn fingerprint(self) -> Fingerprint {
        let names = self.occurrences().iter().filter(|each| !matches!(each.symbol, Symbol::Port(..)));
        let names: Vec<_> = names.collect();
        let definer = |each: &Occurrence| match &each.symbol {
            Symbol::Local(at) => Some(names.partition_point(|other| other.at.span < at.span)),
            _ => None,
        };
        let errors = self.diagnostics().iter().filter(|found| Diagnostic::is_error(found));
        Fingerprint {
            errors: errors.map(|found| found.code).collect(),
            column_counts: self.graph.ids().map(|node| Some(self.output(node)?.fields.len())).collect(),
            names: names.iter().map(|each| (discriminant(&each.symbol), definer(each))).collect(),
        }
    }
}
