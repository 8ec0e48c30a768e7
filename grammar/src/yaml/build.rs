//! Builds the tree from the parser's events.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use granit_parser::{Event, Parser, ScalarStyle, Tag};

use super::braces::Masked;
use super::malformed::syntax_error;
use super::{Error, Item, MAX_BYTES, MAX_DEPTH, MAX_ITEMS, Scalar, Style, Tree, children, entries};
use crate::Span;

pub(super) const TOO_DEEP: &str = "the file nests deeper than the limit of 256 levels";

/// Parses one YAML document. Syntax errors are in the tree's `errors`.
pub fn parse(source: &str) -> Tree {
    let mut builder = Builder::default();
    match builder.build(source) {
        Ok(()) => builder.tree,
        Err(error) => Tree { errors: vec![error], ..Tree::default() },
    }
}

#[derive(Default)]
struct Builder {
    tree: Tree,
    /// The collections not yet closed, and their anchors.
    open: Vec<(usize, usize)>,
    anchors: HashMap<usize, Anchored>,
    /// Items and text count against the limits each time that they are copied.
    items_made: usize,
    text_bytes: usize,
}

struct Anchored {
    items: Vec<Item>,
    spans: Vec<Span>,
    depth: usize,
}

impl Builder {
    fn build(&mut self, source: &str) -> Result<(), Error> {
        if source.len() > MAX_BYTES {
            return Err(error(Span::default(), "the file is larger than the limit of 32 MiB"));
        }
        let masked = Masked::new(source);
        for event in Parser::new_from_str(&masked.text) {
            let (event, span) = event.map_err(|cause| {
                let at = cause.marker().byte_offset().map_or(0, |offset| masked.source_offset(offset));
                syntax_error(source, source.floor_char_boundary(at), &cause.info())
            })?;
            let Range { start, end } = span.byte_range().unwrap_or_default();
            let span = Span::new(masked.source_offset(start), masked.source_offset(end));
            match event {
                Event::DocumentStart { .. } if !self.tree.items.is_empty() => {
                    return Err(error(span, "the file holds more than one YAML document"));
                }
                Event::Scalar { value, style, anchor_id, tag, .. } => {
                    let scalar = scalar(masked.restore(&value), style, tag.as_deref(), span);
                    let span = Span::new(
                        span.start as usize,
                        span.start as usize + source[span.range()].trim_end().len(),
                    );
                    self.push(Item::Scalar(scalar), span)?;
                    self.anchor(anchor_id, self.tree.items.len() - 1);
                }
                Event::SequenceStart { anchor_id, .. } => self.open(Item::List(0), span, anchor_id)?,
                Event::MappingStart { anchor_id, .. } => self.open(Item::Map(0), span, anchor_id)?,
                Event::SequenceEnd { .. } | Event::MappingEnd { .. } => self.close(span, source)?,
                Event::Alias { anchor_id, .. } => self.alias(anchor_id, span)?,
                _ => {}
            }
        }
        if self.tree.items.is_empty() {
            self.push(
                Item::Scalar(Scalar { text: "".into(), style: Style::Plain, tag: None }),
                Span::default(),
            )?;
        }
        Ok(())
    }

    fn push(&mut self, item: Item, span: Span) -> Result<(), Error> {
        self.items_made += 1;
        self.text_bytes += if let Item::Scalar(scalar) = &item { scalar.text.len() } else { 0 };
        if self.items_made > MAX_ITEMS {
            return Err(error(
                span,
                "the file has more than the limit of 100,000 YAML nodes, aliases expanded",
            ));
        }
        if self.text_bytes > 2 * MAX_BYTES {
            return Err(error(span, "the file's aliases expand to more than the limit of 64 MiB"));
        }
        self.tree.items.push(item);
        self.tree.spans.push(span);
        Ok(())
    }

    fn check_depth(&self, more: usize, span: Span) -> Result<(), Error> {
        let too_deep = self.open.len() + more > MAX_DEPTH;
        if too_deep { Err(error(span, TOO_DEEP)) } else { Ok(()) }
    }

    fn open(&mut self, item: Item, span: Span, anchor: usize) -> Result<(), Error> {
        self.check_depth(1, span)?;
        self.open.push((self.tree.items.len(), anchor));
        self.push(item, span)
    }

    fn close(&mut self, end: Span, source: &str) -> Result<(), Error> {
        let Some((index, anchor)) = self.open.pop() else { return Ok(()) };
        self.count_descendants(index);
        // A block collection's end event stands at the next token, so its last child says where it ends.
        let is_bracket = end.end > end.start && source[end.range()].starts_with([']', '}']);
        let last_end = children(&self.tree.items, index).map(|child| self.tree.spans[child].end).max();
        let own = self.tree.spans[index];
        self.tree.spans[index].end =
            if is_bracket { end.start + 1 } else { last_end.unwrap_or(0).max(own.start) };
        if matches!(self.tree.items[index], Item::Map(_)) {
            self.settle_keys(index)?;
        }
        self.anchor(anchor, index);
        Ok(())
    }

    fn count_descendants(&mut self, index: usize) {
        let count = (self.tree.items.len() - index - 1) as u32;
        if let Item::List(descendants) | Item::Map(descendants) = &mut self.tree.items[index] {
            *descendants = count;
        }
    }

    fn anchor(&mut self, anchor: usize, index: usize) {
        if anchor != 0 {
            let (items, spans) = (self.tree.items[index..].to_vec(), self.tree.spans[index..].to_vec());
            self.anchors.insert(anchor, Anchored { depth: depth(&items, 0), items, spans });
        }
    }

    fn alias(&mut self, anchor: usize, span: Span) -> Result<(), Error> {
        let anchored = self
            .anchors
            .remove(&anchor)
            .ok_or_else(|| error(span, "an alias may not stand inside its own anchor"))?;
        self.check_depth(anchored.depth, span)?;
        for (item, &at) in anchored.items.iter().zip(&anchored.spans) {
            self.push(item.clone(), at).map_err(|error| Error { span, ..error })?;
        }
        self.anchors.insert(anchor, anchored);
        Ok(())
    }

    /// Drops the repeated keys of the map that has just closed, and replaces `<<` by the entries that it brings.
    fn settle_keys(&mut self, map: usize) -> Result<(), Error> {
        let Tree { items, spans, errors } = &mut self.tree;
        if let Some(key) = children(items, map).step_by(2).find(|&key| !matches!(items[key], Item::Scalar(_)))
        {
            return Err(error(spans[key], "a key must be plain text, not a list or a map")
                .with_help("if this is meant as text, put it in quotes"));
        }
        let (mut seen, mut kept, mut merged) = (HashMap::new(), Vec::new(), None);
        for (key, value) in entries(items, map) {
            let Item::Scalar(Scalar { text, style, .. }) = &items[key] else { continue };
            if let Some(&first) = seen.get(&**text) {
                let repeated = error(spans[key], format!("the key `{text}` is given twice"))
                    .with_help("keep one of the two");
                errors.push(Error { first: Some(first), ..repeated });
                continue;
            }
            seen.insert(&**text, spans[key]);
            match (&**text, style) {
                ("<<", Style::Plain) => merged = Some((kept.len(), value)),
                _ => kept.push(key),
            }
        }
        if let Some((position, value)) = merged {
            let brought = merged_keys(items, value, seen.into_keys().collect());
            let brought =
                brought.ok_or_else(|| error(spans[value - 1], "`<<` takes a map, or a list of maps"))?;
            kept.splice(position..position, brought);
        } else if kept.len() == entries(items, map).count() {
            return Ok(());
        }
        let rebuilt = kept.into_iter().flat_map(|key| key..key + 1 + items[key + 1].size());
        let (new_items, new_spans): (Vec<_>, Vec<_>) =
            rebuilt.map(|index| (items[index].clone(), spans[index])).unzip();
        items.splice(map + 1.., new_items);
        spans.splice(map + 1.., new_spans);
        self.count_descendants(map);
        Ok(())
    }
}

/// The keys that `<<: value` adds to those `taken`. Earlier maps win.
fn merged_keys<'a>(items: &'a [Item], value: usize, mut taken: HashSet<&'a str>) -> Option<Vec<usize>> {
    let maps: Vec<usize> =
        if matches!(items[value], Item::List(_)) { children(items, value).collect() } else { vec![value] };
    maps.iter().all(|&map| matches!(items[map], Item::Map(_))).then(|| {
        let keys = maps.iter().flat_map(|&map| entries(items, map)).map(|(key, _)| key);
        keys.filter(|&key| matches!(&items[key], Item::Scalar(scalar) if taken.insert(&scalar.text)))
            .collect()
    })
}

fn depth(items: &[Item], index: usize) -> usize {
    match items[index] {
        Item::Scalar(_) => 0,
        _ => 1 + children(items, index).map(|child| depth(items, child)).max().unwrap_or(0),
    }
}

fn scalar(text: Box<str>, style: ScalarStyle, tag: Option<&Tag>, span: Span) -> Scalar {
    let (text, style) = match style {
        // The parser writes `~` for a value that is left out.
        ScalarStyle::Plain { .. } if span.start == span.end => ("".into(), Style::Plain),
        ScalarStyle::Plain { .. } if tag.is_some_and(|tag| tag.suffix() == "str") => (text, Style::Block),
        ScalarStyle::Plain { .. } => (text, Style::Plain),
        ScalarStyle::SingleQuoted { .. } => (text, Style::SingleQuoted),
        ScalarStyle::DoubleQuoted { .. } => (text, Style::DoubleQuoted),
        _ => (text, Style::Block),
    };
    Scalar { text, style, tag: tag.filter(|tag| tag.handle() == "!").map(|tag| tag.suffix().into()) }
}

pub(super) fn error(span: Span, message: impl Into<String>) -> Error {
    Error { span, message: message.into(), help: None, first: None }
}

impl Error {
    pub(super) fn with_help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }
}
