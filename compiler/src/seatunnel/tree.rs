//! A job as the flat tree that a pipeline's YAML gives, so that the same declarations check it and serve the editor.
//!
//! The declarations guide the way there. Each section becomes a list of plugins, whose name is their `type`;
//! words get their declared case; a text given for a list is split; and variables are filled in, or left for the
//! run or for the sink's table.

use std::collections::BTreeMap;
use std::sync::Arc;

use clinker_grammar::yaml::{self, Item, Scalar, Style};
use clinker_grammar::{Span, hocon};
use clinker_plan::database::TableName;
use clinker_plan::{Deferred, deferred};

use super::keys::{self, ENV, SECTIONS};
use super::placeholders;
use super::resolve::{Node, NodeValue, Object, Piece, Resolver, Variable, literal_text};
use crate::config::{Document, Key, Presence, Shape, Tagged};
use crate::db::{self, Db, Options, Unit};
use crate::diagnostic::{Code, Diagnostic};

/// A job's HOCON, resolved into a YAML tree.
#[derive(Debug, Default)]
pub struct JobTree {
    pub tree: yaml::Tree,
    /// The texts that are not whole yet, by item. `None` stands for a mistake that has been reported.
    pub open: BTreeMap<usize, Option<Deferred>>,
    pub diagnostics: Vec<Diagnostic<Span>>,
    /// Whether every bracket is closed. If not, entries may be in the wrong object, and diagnostics about them would
    /// mislead.
    pub balanced: bool,
    pub given: BTreeMap<String, String>,
    pub environment: BTreeMap<String, String>,
}

impl JobTree {
    pub fn document(&self) -> Document<'_> {
        Document::of_job(&self.tree.items, self.open.iter().map(|(item, text)| (*item, text.clone())))
    }
}

/// Parses and resolves a job's HOCON, into the kind of tree that a pipeline's YAML gives.
#[salsa::tracked(no_eq)]
pub fn job_tree(db: &dyn Db, unit: Unit) -> JobTree {
    let (source, options) = (&db::text(db, unit.file(db)).source.text, unit.options(db));
    let parsed = hocon::parse(source);
    let mut job = JobTree { balanced: parsed.balanced, ..JobTree::default() };
    job.diagnostics.extend(parsed.errors.iter().map(|error| {
        error.help.iter().fold(Diagnostic::new(Code::E800, error.span, &error.message), Diagnostic::help)
    }));
    let entries = match &parsed.root.parts[..] {
        [hocon::Part { kind: hocon::PartKind::Object(entries), .. }] => &entries[..],
        _ if parsed.errors.is_empty() => {
            job.diagnostics.push(Diagnostic::new(
                Code::E800,
                parsed.root.span,
                "a job is one object, with `source` and `sink` in it",
            ));
            job.balanced = false;
            &[]
        }
        _ => &[],
    };
    let resolver = Resolver::new(entries, &options.variables, &options.environment);
    let mut builder = Builder {
        source,
        job,
        resolver,
        options,
        owner: String::new(),
        in_sink: false,
        renamed: Default::default(),
    };
    builder.root(entries);
    builder.finish()
}

struct Builder<'a> {
    source: &'a str,
    job: JobTree,
    resolver: Resolver<'a>,
    options: &'a Options,
    /// What a message about the present option starts with.
    owner: String,
    in_sink: bool,
    /// Where each of [`keys::RENAMED`] is used.
    renamed: [Vec<Span>; 2],
}

/// A plugin's name, where that stands, and its options.
type Plugin = (String, Span, Node);

impl Builder<'_> {
    fn root(&mut self, entries: &[hocon::Entry]) {
        let called = |name: &'static str| entries.iter().filter(move |entry| *entry.key.text == *name);
        self.collection(Item::Map, Span::default(), |this| {
            let mut env = Object::new();
            for entry in called("env") {
                let node = this.resolver.entry(entry);
                this.resolver.set(&mut env, "env".into(), entry.key_span, node, entry.appends);
            }
            this.owner = "env".to_owned();
            this.entries(env, |_| Some(&Shape::Record(&[ENV])));
            for (Key { name: section, .. }, tagged) in SECTIONS {
                let Some(first) = called(section).next() else { continue };
                this.owner = format!("`{section}`");
                let plugins: Vec<_> = called(section).flat_map(|entry| this.plugins(entry)).collect();
                this.scalar(section, Style::Block, first.key_span);
                this.in_sink = section == "sink";
                this.collection(Item::List, first.value.span, |this| {
                    plugins.into_iter().for_each(|plugin| this.plugin(section, tagged, plugin));
                });
            }
        });
    }

    fn finish(mut self) -> JobTree {
        for ((old, new), spans) in keys::RENAMED.into_iter().zip(&mut self.renamed) {
            spans.sort();
            spans.dedup();
            let Some(&first) = spans.first() else { continue };
            let mut diagnostic = Diagnostic::new(
                Code::W801,
                first,
                format!("`{old}` is deprecated: it is now called `{new}`"),
            )
            .fix(format!("write `{new}`"), first, new);
            let spelt = |span: Span| self.source[span.range()].replace(old, new);
            diagnostic
                .fix
                .iter_mut()
                .for_each(|fix| fix.edits = spans.iter().map(|&span| (span, spelt(span))).collect());
            self.job.diagnostics.push(
                spans[1..]
                    .iter()
                    .take(8)
                    .fold(diagnostic, |diagnostic, span| diagnostic.label(*span, "and here")),
            );
        }
        self.job.diagnostics.extend(self.resolver.diagnostics);
        JobTree { given: self.resolver.used_given, environment: self.resolver.used_environment, ..self.job }
    }

    /// The plugins of one section. Entries of the same name do not merge, as they would elsewhere in HOCON.
    fn plugins(&mut self, section: &hocon::Entry) -> Vec<Plugin> {
        let mut plugins = Vec::new();
        for part in &section.value.parts {
            if let (hocon::PartKind::Object(entries), false) = (&part.kind, section.appends) {
                plugins.extend(
                    entries.iter().map(|entry| {
                        (entry.key.text.to_string(), entry.key_span, self.resolver.entry(entry))
                    }),
                );
                continue;
            }
            match self.resolver.part(part, true) {
                kind @ NodeValue::Object(_) if section.appends => {
                    plugins.extend(self.listed_plugin(Node { kind, span: part.span }))
                }
                NodeValue::Object(entries) => plugins
                    .extend(entries.into_iter().map(|(name, (span, body))| (name.to_string(), span, body))),
                NodeValue::List(items) => {
                    plugins.extend(items.into_iter().filter_map(|item| self.listed_plugin(item)))
                }
                NodeValue::Text(..) if !matches!(part.kind, hocon::PartKind::Space(_)) => {
                    self.refuse(
                        Code::E504,
                        part.span,
                        "it must be a block of plugins, or a list of objects with a `plugin_name`",
                    );
                }
                _ => {}
            }
        }
        plugins
    }

    fn listed_plugin(&mut self, mut item: Node) -> Option<Plugin> {
        let name = if let NodeValue::Object(entries) = &mut item.kind {
            entries.shift_remove("plugin_name")
        } else {
            None
        };
        match name {
            Some((_, Node { kind: NodeValue::Text(pieces, _), span })) => {
                Some((self.fill(&pieces, span, "plugin_name", &Shape::Text)?.literal()?, span, item))
            }
            _ if matches!(item.kind, NodeValue::Broken) => None,
            _ => {
                self.refuse(
                    Code::E503,
                    item.span,
                    "each item of the list must be an object with a `plugin_name`",
                );
                None
            }
        }
    }

    fn plugin(&mut self, section: &str, tagged: &'static Tagged, (name, name_span, body): Plugin) {
        let variant = tagged.variants.iter().find(|variant| variant.name.eq_ignore_ascii_case(&name));
        let name = variant.map_or(&*name, |variant| variant.name);
        self.owner = format!("{section} {name}");
        let mut entries = match body.kind {
            NodeValue::Object(entries) => entries,
            kind => {
                if variant.is_some() && !matches!(kind, NodeValue::Broken) {
                    self.refuse(Code::E504, body.span, "a plugin's options stand in braces");
                }
                Object::new()
            }
        };
        self.rename(&mut entries);
        if let Some((span, _)) = entries.shift_remove("type").filter(|_| variant.is_some()) {
            self.refuse(Code::W800, span, "unknown option `type`, which is ignored");
        }
        entries.shift_remove("plugin_name");
        let groups: Vec<&[Key]> =
            variant.iter().flat_map(|variant| variant.keys).chain(tagged.common).copied().collect();
        self.collection(Item::Map, name_span.to(body.span), |this| {
            this.scalar("type", Style::Block, name_span);
            this.scalar(name, Style::Block, name_span);
            this.record(entries, &groups);
        });
    }

    fn rename(&mut self, entries: &mut Object) {
        for (index, (old, new)) in keys::RENAMED.into_iter().enumerate() {
            let Some((span, value)) = entries.shift_remove(old) else { continue };
            self.renamed[index].push(span);
            match entries.get(new) {
                Some((other, kept)) if spelling(kept) != spelling(&value) => {
                    let message = format!("{}: `{old}` and `{new}` are one option, but differ", self.owner);
                    let diagnostic = Diagnostic::new(Code::E803, span, message);
                    self.job
                        .diagnostics
                        .push(diagnostic.label(*other, "the other").help(format!("keep `{new}` alone")));
                    self.renamed[index].pop();
                }
                Some(_) => {}
                None => drop(entries.insert(new.into(), (span, value))),
            }
        }
    }

    fn record(&mut self, entries: Object, groups: &[&'static [Key]]) {
        let keys = || groups.iter().copied().flatten();
        let mut flat = Object::new();
        self.flatten(
            "",
            entries,
            &|name| {
                keys().all(|key| key.name != name)
                    && keys().any(|key| key.name.starts_with(&format!("{name}.")))
            },
            &mut flat,
        );
        let declared = |name: &str| keys().find(|key| key.is_called(name));
        // A null is an option left out, except where it names the type `null`.
        flat.retain(|name, (_, node)| match (&node.kind, declared(name).map(|key| key.presence)) {
            (NodeValue::Null, _) => matches!(&**name, "type" | "field_type"),
            (NodeValue::Object(entries), _) if &**name == "schema" => !entries.is_empty(),
            (NodeValue::Text(pieces, _), Some(Presence::Refused(_))) => {
                !literal_text(pieces).is_some_and(|text| keys::is_harmless(name, &text))
            }
            _ => true,
        });
        self.entries(flat, |name| {
            declared(name).filter(|key| !matches!(key.presence, Presence::Refused(_))).map(|key| &key.shape)
        });
    }

    /// `row { num = 1 }` is the option `row.num`.
    fn flatten(
        &mut self,
        prefix: &str,
        entries: Object,
        is_prefix: &dyn Fn(&str) -> bool,
        flat: &mut Object,
    ) {
        for (key, (span, node)) in entries {
            let name = format!("{prefix}{key}");
            match node.kind {
                NodeValue::Object(inner) if is_prefix(&name) => {
                    self.flatten(&format!("{name}."), inner, is_prefix, flat)
                }
                _ => self.resolver.set(flat, name.into(), span, node, false),
            }
        }
    }

    /// The value of a key with no shape is not looked at, so that a misspelt `password` stays out of the plan.
    fn entries(&mut self, entries: Object, shape_of: impl Fn(&str) -> Option<&'static Shape>) {
        for (name, (span, node)) in entries {
            let shape = shape_of(&name);
            if !self.is_left_out(&node, shape) {
                self.scalar(&name, Style::Block, span);
                match shape {
                    Some(shape) => self.value(node, shape, &name),
                    None => self.scalar("", Style::Block, node.span),
                }
            }
        }
    }

    /// Whether it is `${?x}` alone, and `x` is not set.
    fn is_left_out(&mut self, node: &Node, shape: Option<&Shape>) -> bool {
        let NodeValue::Text(pieces, _) = &node.kind else { return false };
        let [Piece::Open(Variable { name, optional: true, .. })] = &pieces[..] else { return false };
        let is_for_later = shape.is_some_and(|shape| shape.is_deferred())
            || (self.in_sink && placeholders::is_reserved(name));
        !is_for_later && (shape.is_none() || self.resolver.environment(name, Some("")).is_none())
    }

    fn value(&mut self, node: Node, shape: &'static Shape, option: &Arc<str>) {
        match (node.kind, shape) {
            (NodeValue::Null, _) => self.scalar("null", Style::Plain, node.span),
            (NodeValue::Broken, _) => self.text(None, Style::Block, node.span, shape),
            (NodeValue::Object(entries), Shape::Record(groups)) => {
                self.collection(Item::Map, node.span, |this| this.record(entries, groups))
            }
            (NodeValue::Object(entries), _) => {
                let inner = if let Shape::Map(inner) = shape { inner } else { &Shape::Anything };
                self.collection(Item::Map, node.span, |this| this.entries(entries, |_| Some(inner)));
            }
            (NodeValue::List(items), _) => {
                let inner = if let Shape::List(inner) = shape { inner } else { &Shape::Anything };
                self.collection(Item::List, node.span, |this| {
                    for item in items {
                        if !this.is_left_out(&item, Some(inner)) {
                            this.value(item, inner, option);
                        }
                    }
                });
            }
            (NodeValue::Text(pieces, style), _) => {
                match (self.fill(&pieces, node.span, option, shape), shape) {
                    (Some(text), Shape::List(inner)) if !matches!(inner, Shape::Record(_)) => {
                        self.collection(Item::List, node.span, |this| {
                            this.split(text, style, node.span, inner)
                        });
                    }
                    (text, _) => self.text(text, style, node.span, shape),
                }
            }
        }
    }

    fn split(&mut self, text: Deferred, style: Style, span: Span, shape: &'static Shape) {
        if let Some(whole) = text.literal().filter(|whole| !whole.contains(',') && whole.trim() == whole) {
            if !whole.is_empty() {
                self.text(Some(text), style, span, shape);
            }
            return;
        }
        let mut items = vec![Vec::new()];
        for piece in text.0 {
            let deferred::Piece::Text(text) = piece else {
                items.last_mut().into_iter().for_each(|item| item.push(piece.clone()));
                continue;
            };
            for (index, part) in text.split(',').enumerate() {
                items.extend((index > 0).then(Vec::new));
                items
                    .last_mut()
                    .into_iter()
                    .for_each(|item| item.push(deferred::Piece::Text(part.to_owned())));
            }
        }
        let mut searched = span.start as usize;
        for item in items.into_iter().map(Deferred) {
            let shown = item.to_string();
            let found = self.source[searched..span.end as usize].find(shown.trim()).map(|at| searched + at);
            searched = found.map_or(searched, |at| at + shown.trim().len());
            let own_span = found.map_or(span, |at| Span::new(at, searched));
            let is_blank = |piece: &deferred::Piece| matches!(piece, deferred::Piece::Text(text) if text.trim().is_empty());
            let item = item.literal().map_or_else(
                || Deferred(item.0.iter().filter(|piece| !is_blank(piece)).cloned().collect()),
                |text| text.trim().into(),
            );
            if !shown.trim().is_empty() {
                self.text(Some(item), Style::Block, own_span, shape);
            }
        }
    }

    /// What is left open is a part of the sink's table or, if `shape` defers it, an environment variable.
    fn fill(&mut self, pieces: &[Piece], span: Span, option: &str, shape: &Shape) -> Option<Deferred> {
        let for_the_run = shape.is_deferred();
        if matches!(shape, Shape::Table) {
            self.refuse_splitting_variable(pieces, span, option);
        }
        let fill = |piece: &Piece| {
            let Variable { name, default, optional, was_chosen, is_circular } = match piece {
                Piece::Literal(text) => return Some(deferred::Piece::Text(text.clone())),
                Piece::Value(text) => return Some(placeholders::value(text.clone(), shape, self.options)),
                Piece::Open(variable) => variable,
            };
            let default = default.clone().or(optional.then(String::new));
            if for_the_run && *was_chosen {
                let message = format!(
                    "`{option}` is read when the run starts, so its `${{?..}}` can override only plain text, and `${{{name}}}` is another variable"
                );
                self.refuse(Code::E802, span, &message);
                return None;
            }
            if for_the_run || (self.in_sink && placeholders::is_reserved(name)) {
                return Some(deferred::Piece::Variable { name: name.clone(), default });
            }
            let as_written = keys::KEEP_UNRESOLVED.contains(&option).then(|| format!("${{{name}}}"));
            match self.resolver.environment(name, default.as_deref()).or(default).or(as_written) {
                Some(text) => Some(placeholders::value(text, shape, self.options)),
                None => {
                    let cause = if *is_circular { "leads back to itself" } else { "is not defined" };
                    let message = format!("{}: the variable `{name}` in `{option}` {cause}", self.owner);
                    let diagnostic = Diagnostic::new(Code::E802, span, message);
                    let help = format!(
                        "pass `-i {name}=VALUE`, set it in the environment, or give it a default: `\"${{{name}:VALUE}}\"`"
                    );
                    self.job.diagnostics.push(diagnostic.help(help));
                    None
                }
            }
        };
        pieces.iter().map(fill).collect::<Vec<_>>().into_iter().collect::<Option<_>>().map(Deferred)
    }

    /// Refuses a `-i` variable that is a part of a table's name, if its value would choose the schema too.
    fn refuse_splitting_variable(&mut self, pieces: &[Piece], span: Span, option: &str) {
        let given = &self.options.variables;
        let pieces = pieces.iter().map(|piece| match piece {
            Piece::Value(text) if let Some((name, _)) = given.iter().find(|(_, value)| *value == text) => {
                deferred::Piece::Variable { name: name.clone(), default: None }
            }
            Piece::Literal(text) | Piece::Value(text) => deferred::Piece::Text(text.clone()),
            Piece::Open(_) => deferred::Piece::Text("x".to_owned()),
        });
        let table = Deferred(pieces.collect());
        let Some(name) = TableName::splitting_variable(&table, |name| given.get(name).cloned()) else {
            return;
        };
        let message = format!(
            "{}: `{name}` is a part of a name in `{option}`, but its value holds a dot or a quote",
            self.owner
        );
        let help = format!("to choose the schema too, make one variable the whole `{option}`");
        self.job.diagnostics.push(Diagnostic::new(Code::E802, span, message).help(help).unless_stored());
    }

    fn text(&mut self, text: Option<Deferred>, style: Style, span: Span, shape: &Shape) {
        let shown = text.as_ref().map(Deferred::to_string).unwrap_or_default();
        if text.as_ref().is_none_or(|text| text.literal().is_none()) {
            self.job.open.insert(self.job.tree.items.len(), text);
        }
        let words = if let Shape::Word(words) = shape { *words } else { &[] };
        self.scalar(
            words.iter().copied().find(|word| word.eq_ignore_ascii_case(&shown)).unwrap_or(&shown),
            style,
            span,
        );
    }

    fn scalar(&mut self, text: &str, style: Style, span: Span) {
        self.job.tree.items.push(Item::Scalar(Scalar { text: text.into(), style, tag: None }));
        self.job.tree.spans.push(span);
    }

    fn collection(&mut self, item: fn(u32) -> Item, span: Span, fill: impl FnOnce(&mut Self)) {
        let index = self.job.tree.items.len();
        self.job.tree.items.push(item(0));
        self.job.tree.spans.push(span);
        fill(self);
        self.job.tree.items[index] = item((self.job.tree.items.len() - index - 1) as u32);
    }

    fn refuse(&mut self, code: Code, span: Span, cause: &str) {
        self.job.diagnostics.push(Diagnostic::new(code, span, format!("{}: {cause}", self.owner)));
    }
}

/// The names that a `plugin_input` or `plugin_output` gives, for comparison.
fn spelling(node: &Node) -> Vec<String> {
    let shown = |piece: &Piece| match piece {
        Piece::Literal(text) | Piece::Value(text) => text.clone(),
        Piece::Open(variable) => format!("${{{}}}", variable.name),
    };
    match &node.kind {
        NodeValue::List(items) => items.iter().flat_map(spelling).collect(),
        NodeValue::Text(pieces, _) => pieces
            .iter()
            .map(shown)
            .collect::<String>()
            .split(',')
            .map(|name| name.trim().to_owned())
            .collect(),
        _ => Vec::new(),
    }
}
