//! HOCON's own rules: merging, concatenation, and substitution from `-i` and from the file's keys.
//!
//! What only the environment can supply stays [`Piece::Open`], since the option that it lands in decides when
//! it is read.

use std::collections::BTreeMap;
use std::sync::Arc;

use clinker_grammar::yaml::{MAX_DEPTH, MAX_ITEMS, Scalar, Style};
use clinker_grammar::{Span, hocon};
use clinker_plan::container::Sources;
use foldhash::HashMap;
use indexmap::IndexMap;

use crate::diagnostic::{Code, Diagnostic};

/// How much substitutions may copy, in values or in 32 bytes of text.
const MAX_COPIED: usize = 10 * MAX_ITEMS;

/// A HOCON value after merging and substitution.
#[derive(Clone, Debug)]
pub struct Node {
    pub kind: NodeValue,
    pub span: Span,
}

/// An object's entries, each with the span of its key.
pub type Object = IndexMap<Arc<str>, (Span, Node)>;

/// What a resolved value holds.
#[derive(Clone, Debug)]
pub enum NodeValue {
    Null,
    /// The style is `DoubleQuoted` if its span starts and ends with a quote, and otherwise `Block`.
    Text(Vec<Piece>, Style),
    List(Vec<Node>),
    Object(Object),
    /// A value with an error, which has been reported.
    Broken,
}

/// A part of a resolved text.
#[derive(Clone, Debug)]
pub enum Piece {
    Literal(String),
    /// What a substitution gave, which in SQL is escaped for the quotes around it.
    Value(String),
    Open(Variable),
}

/// A substitution that is left open, for the run's environment to fill in.
#[derive(Clone, Debug, Default)]
pub struct Variable {
    pub name: String,
    pub default: Option<String>,
    pub optional: bool,
    /// Whether the present environment chose between it and another, which a run could not do again.
    pub was_chosen: bool,
    /// Whether a key of this name is there, but leads back to itself.
    pub is_circular: bool,
}

/// Merges a job's HOCON entries and resolves their substitutions.
pub struct Resolver<'a> {
    /// The root's entries, by the part of their keys before any dot.
    roots: HashMap<&'a str, Vec<&'a hocon::Entry>>,
    given: &'a BTreeMap<String, String>,
    environment: &'a BTreeMap<String, String>,
    resolved: HashMap<*const hocon::Entry, Node>,
    /// The entries whose values are being resolved.
    under_way: Vec<*const hocon::Entry>,
    copied: usize,
    /// Where the variable stands whose value is being read as HOCON.
    parsing_at: Option<Span>,
    pub used_given: BTreeMap<String, String>,
    pub used_environment: BTreeMap<String, String>,
    pub diagnostics: Vec<Diagnostic<Span>>,
}

impl<'a> Resolver<'a> {
    pub fn new(
        entries: &'a [hocon::Entry],
        given: &'a BTreeMap<String, String>,
        environment: &'a BTreeMap<String, String>,
    ) -> Self {
        let mut roots: HashMap<_, Vec<_>> = HashMap::default();
        entries.iter().for_each(|entry| roots.entry(head(&entry.key.text)).or_default().push(entry));
        let (resolved, under_way, used_given, used_environment, diagnostics) = Default::default();
        Self {
            roots,
            given,
            environment,
            resolved,
            under_way,
            copied: 0,
            parsing_at: None,
            used_given,
            used_environment,
            diagnostics,
        }
    }

    /// Reading a variable makes it part of the plan's sources. If it is not set, the `fallback` that the caller
    /// uses becomes so instead.
    pub fn environment(&mut self, name: &str, fallback: Option<&str>) -> Option<String> {
        let Some(value) = self.environment.get(name) else {
            self.used_environment.extend(fallback.map(|text| Sources::default_entry(name, text)));
            return None;
        };
        self.used_environment.insert(name.to_owned(), value.clone());
        Some(value.clone())
    }

    fn given(&mut self, name: &str) -> Option<&'a str> {
        let value = self.given.get(name)?;
        self.used_given.insert(name.to_owned(), value.clone());
        Some(value)
    }

    pub fn value(&mut self, value: &hocon::Value) -> Node {
        let span = self.parsing_at.unwrap_or(value.span);
        let is_whole = value.parts.len() == 1;
        let mut parts: Vec<NodeValue> = value.parts.iter().map(|part| self.part(part, is_whole)).collect();
        match &value.parts[..] {
            // A `"""` string's span leaves out its quotes.
            [only] => Node { kind: parts.remove(0), span: self.parsing_at.unwrap_or(only.span) },
            _ => Node { kind: self.joined(parts, span), span },
        }
    }

    pub fn part(&mut self, part: &hocon::Part, is_whole: bool) -> NodeValue {
        match &part.kind {
            hocon::PartKind::Text(Scalar { text, style: Style::Plain, .. }) if &**text == "null" => {
                NodeValue::Null
            }
            hocon::PartKind::Text(Scalar { text, style: Style::Plain, .. })
            | hocon::PartKind::Space(text) => literal(text),
            hocon::PartKind::Text(Scalar { text, .. }) if self.parsing_at.is_some() => literal(text),
            hocon::PartKind::Text(Scalar { text, style, .. }) => NodeValue::Text(self.quoted(text), *style),
            hocon::PartKind::Substitution { name, .. } if self.parsing_at.is_some() => {
                literal(&format!("${{{name}}}"))
            }
            hocon::PartKind::Substitution { name, optional } => {
                self.substitute(name, *optional, is_whole, part.span)
            }
            hocon::PartKind::List(items) => {
                NodeValue::List(items.iter().map(|item| self.value(item)).collect())
            }
            hocon::PartKind::Object(entries) => {
                let mut object = Object::new();
                for entry in entries {
                    let (node, key_span) = (self.entry(entry), self.parsing_at.unwrap_or(entry.key_span));
                    self.set(&mut object, (*entry.key.text).into(), key_span, node, entry.appends);
                }
                NodeValue::Object(object)
            }
            hocon::PartKind::Broken => NodeValue::Broken,
        }
    }

    pub fn entry(&mut self, entry: &hocon::Entry) -> Node {
        if self.under_way.len() > MAX_DEPTH {
            let kind = self.beyond_limit(
                entry.key_span,
                format!("substitutions nest deeper than the limit of {MAX_DEPTH}"),
            );
            return Node { kind, span: entry.value.span };
        }
        self.under_way.push(entry);
        let node = stacker::maybe_grow(64 << 10, 1 << 20, || self.value(&entry.value));
        self.under_way.pop();
        node
    }

    fn quoted(&mut self, mut text: &str) -> Vec<Piece> {
        let (mut pieces, mut may_close) = (Vec::new(), true);
        while let Some(start) = text.find("${").filter(|_| may_close) {
            let inside = &text[start + 2..];
            let rest = inside.trim_start_matches(|next: char| next.is_alphanumeric() || "_.-".contains(next));
            let name = &inside[..inside.len() - rest.len()];
            let ending = rest.starts_with([':', '}']).then(|| rest.split_once('}'));
            may_close = ending != Some(None);
            let Some((default, after)) = ending.flatten().filter(|_| !name.is_empty()) else {
                pieces.push(Piece::Literal(text[..start + 2].to_owned()));
                text = inside;
                continue;
            };
            pieces.extend((start > 0).then(|| Piece::Literal(text[..start].to_owned())));
            let open = || Variable {
                name: name.to_owned(),
                default: default.get(1..).map(str::to_owned),
                ..Variable::default()
            };
            pieces.push(
                self.given(name).map_or_else(|| Piece::Open(open()), |value| Piece::Value(value.to_owned())),
            );
            text = after;
        }
        pieces.extend((!text.is_empty()).then(|| Piece::Literal(text.to_owned())));
        pieces
    }

    fn substitute(&mut self, name: &str, optional: bool, is_whole: bool, span: Span) -> NodeValue {
        let kind = match self.given(name) {
            Some(text) if is_whole && text.starts_with(['[', '{']) => self.parse_given(name, text, span),
            Some(text) => NodeValue::Text(vec![Piece::Value(text.to_owned())], Style::Block),
            None => {
                let entries = self.roots.get(head(name)).cloned().unwrap_or_default();
                let mut found = Object::new();
                let is_circular = !self.look_up(entries, name, &mut found);
                match found.pop() {
                    Some((_, (_, Node { kind: NodeValue::Text(pieces, _), .. }))) => {
                        // A text with substitutions of its own keeps them apart, as it may hold their quotes.
                        let is_plain = pieces.iter().all(|piece| matches!(piece, Piece::Literal(_)));
                        let value = literal_text(&pieces).filter(|_| is_plain).map(Piece::Value);
                        NodeValue::Text(value.map_or(pieces, |value| vec![value]), Style::Block)
                    }
                    Some((_, (_, node))) => node.kind,
                    None => NodeValue::Text(
                        vec![Piece::Open(Variable {
                            name: name.to_owned(),
                            optional,
                            is_circular,
                            ..Variable::default()
                        })],
                        Style::Block,
                    ),
                }
            }
        };
        let (size, depth) = measure(&kind);
        self.copied += size;
        if self.copied > MAX_COPIED || depth > MAX_DEPTH {
            return self.beyond_limit(
                span,
                format!("substitutions go beyond the limit of {MAX_COPIED} values, or of {MAX_DEPTH} levels"),
            );
        }
        kind
    }

    fn beyond_limit(&mut self, span: Span, message: String) -> NodeValue {
        if self.diagnostics.iter().all(|earlier| earlier.message != message) {
            self.diagnostics.push(Diagnostic::new(Code::E802, span, message));
        }
        NodeValue::Broken
    }

    fn parse_given(&mut self, name: &str, text: &str, span: Span) -> NodeValue {
        let tree = hocon::parse_value(text);
        if let Some(error) = tree.errors.first() {
            let message = format!("the value of `-i {name}` is not valid HOCON: {}", error.message);
            self.diagnostics.push(Diagnostic::new(Code::E802, span, message));
            return NodeValue::Broken;
        }
        self.parsing_at = Some(span);
        let node = self.value(&tree.root);
        self.parsing_at = None;
        node.kind
    }

    /// Merges into `found` each value that `entries` give `path`. It stops, and returns false, at one that is
    /// under way, so that a key which names itself gets its earlier value.
    fn look_up<'e>(
        &mut self,
        entries: impl IntoIterator<Item = &'e hocon::Entry>,
        path: &str,
        found: &mut Object,
    ) -> bool {
        for entry in entries {
            let Some(rest) = below(path, &entry.key.text) else { continue };
            match (&entry.value.parts[..], rest) {
                ([hocon::Part { kind: hocon::PartKind::Object(inner), .. }], Some(rest)) => {
                    if !self.look_up(inner, rest, found) {
                        return false;
                    }
                }
                _ if self.under_way.contains(&std::ptr::from_ref(entry)) => return false,
                _ if self.copied > MAX_COPIED => return true,
                _ => {
                    let key = std::ptr::from_ref(entry);
                    if !self.resolved.contains_key(&key) {
                        let node = self.entry(entry);
                        self.resolved.insert(key, node);
                    }
                    if let Some(node) = descend(&self.resolved[&key], rest).cloned() {
                        self.set(found, "".into(), entry.key_span, node, entry.appends && rest.is_none());
                    }
                }
            }
        }
        true
    }

    /// Gives a key a value, over any that it has.
    pub fn set(&mut self, object: &mut Object, key: Arc<str>, key_span: Span, mut node: Node, appends: bool) {
        if appends {
            node = Node { span: node.span, kind: NodeValue::List(vec![node]) };
        }
        let Some((earlier_span, earlier)) = object.get_mut(&key) else {
            return drop(object.insert(key, (key_span, node)));
        };
        match (&mut earlier.kind, node.kind) {
            (NodeValue::List(items), NodeValue::List(more)) if appends => items.extend(more),
            (NodeValue::Broken, _) if appends => {}
            (_, _) if appends => {
                self.diagnostics.push(Diagnostic::new(
                    Code::E800,
                    key_span,
                    format!("`+=` adds to a list, and `{key}` is none"),
                ));
            }
            (NodeValue::Object(entries), NodeValue::Object(more)) => {
                more.into_iter().for_each(|(key, (span, node))| self.set(entries, key, span, node, false));
            }
            (_, mut kind) => {
                if let NodeValue::Text(pieces, _) = &mut kind
                    && let [Piece::Open(variable @ Variable { optional: true, .. })] = &mut pieces[..]
                    && !self.overrides(variable, &mut earlier.kind)
                {
                    return;
                }
                (*earlier_span, *earlier) = (key_span, Node { kind, span: node.span });
            }
        }
    }

    /// Whether `${?x}` takes the place of an earlier value. An earlier text becomes its default.
    fn overrides(&mut self, variable: &mut Variable, earlier: &mut NodeValue) -> bool {
        match earlier {
            NodeValue::Null => return true,
            NodeValue::Text(pieces, _) if let Some(text) = literal_text(pieces) => {
                (variable.default, variable.optional) = (Some(text), false);
                return true;
            }
            NodeValue::Text(pieces, _) => pieces.iter_mut().for_each(|piece| {
                if let Piece::Open(open) = piece {
                    open.was_chosen = true;
                }
            }),
            _ => {}
        }
        variable.was_chosen = true;
        self.environment(&variable.name, Some("")).is_some()
    }

    fn joined(&mut self, parts: Vec<NodeValue>, span: Span) -> NodeValue {
        let is_blank = |piece: &Piece| match piece {
            Piece::Literal(text) | Piece::Value(text) => text.trim().is_empty(),
            Piece::Open(variable) => variable.optional,
        };
        let has_container =
            parts.iter().any(|part| matches!(part, NodeValue::List(_) | NodeValue::Object(_)));
        let mut whole = (!has_container).then(|| NodeValue::Text(Vec::new(), Style::Block));
        for part in parts {
            match (&mut whole, part) {
                (_, NodeValue::Broken) => return NodeValue::Broken,
                (_, NodeValue::Text(ref pieces, _)) if has_container && pieces.iter().all(is_blank) => {}
                (_, NodeValue::Text(ref pieces, _))
                    if has_container && let [Piece::Open(variable)] = &pieces[..] =>
                {
                    let message = format!(
                        "`{}` is joined with a list or an object, but no key of the file has that name",
                        variable.name
                    );
                    self.diagnostics.push(Diagnostic::new(Code::E802, span, message));
                    return NodeValue::Broken;
                }
                (None, part) => whole = Some(part),
                (Some(NodeValue::Text(pieces, _)), NodeValue::Text(more, _)) => pieces.extend(more),
                (Some(NodeValue::Text(pieces, _)), NodeValue::Null) => {
                    pieces.push(Piece::Literal("null".to_owned()))
                }
                (Some(NodeValue::List(items)), NodeValue::List(more)) => items.extend(more),
                (Some(NodeValue::Object(entries)), NodeValue::Object(more)) => {
                    more.into_iter()
                        .for_each(|(key, (span, node))| self.set(entries, key, span, node, false));
                }
                _ => {
                    self.diagnostics.push(Diagnostic::new(
                        Code::E800,
                        span,
                        "texts, lists and objects can be joined only with their own kind",
                    ));
                    return NodeValue::Broken;
                }
            }
        }
        whole.unwrap_or(NodeValue::Broken)
    }
}

fn literal(text: &str) -> NodeValue {
    NodeValue::Text(vec![Piece::Literal(text.to_owned())], Style::Block)
}

pub fn literal_text(pieces: &[Piece]) -> Option<String> {
    pieces
        .iter()
        .map(|piece| if let Piece::Literal(text) | Piece::Value(text) = piece { Some(&**text) } else { None })
        .collect()
}

fn head(path: &str) -> &str {
    path.split('.').next().unwrap_or(path)
}

/// If `path` is `key` or leads into it, what is left of it.
fn below<'p>(path: &'p str, key: &str) -> Option<Option<&'p str>> {
    match path.strip_prefix(key)? {
        "" => Some(None),
        rest => rest.strip_prefix('.').map(Some),
    }
}

fn descend<'n>(node: &'n Node, path: Option<&str>) -> Option<&'n Node> {
    let Some(path) = path else { return Some(node) };
    let NodeValue::Object(entries) = &node.kind else { return None };
    entries.iter().rev().find_map(|(key, (_, inner))| descend(inner, below(path, key)?))
}

/// The size and the depth of a value.
fn measure(kind: &NodeValue) -> (usize, usize) {
    let add = |(size, depth): (usize, usize), node: &Node| {
        let inner = measure(&node.kind);
        (size + inner.0, depth.max(inner.1 + 1))
    };
    match kind {
        NodeValue::List(items) => items.iter().fold((1, 1), add),
        NodeValue::Object(entries) => entries.values().map(|(_, node)| node).fold((1, 1), add),
        NodeValue::Text(pieces, _) => {
            let size = |piece: &Piece| {
                1 + if let Piece::Literal(text) | Piece::Value(text) = piece { text.len() / 32 } else { 0 }
            };
            (pieces.iter().map(size).sum(), 0)
        }
        NodeValue::Null | NodeValue::Broken => (1, 0),
    }
}
