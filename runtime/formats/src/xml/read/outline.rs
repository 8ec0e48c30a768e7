//! Outlines the head of an XML file.

use clinker_plan::source::{Source, XmlOptions};
use clinker_semantics::convert::json::MAX_DEPTH;

use super::token::{self, TokenKind, name_len};
use super::{markup, nil};
use crate::dialect::Dialect;
use crate::evidence::Outline;

/// What `text` holds, as far as it goes. The document element is the outline's one child.
pub fn outline(text: &[u8], options: &XmlOptions) -> Outline {
    let mut document = Outline::default();
    Walk { text, options, at: 0 }.content(&mut document, 0);
    document
}

/// Whether `head` has an element at exactly the record path.
pub fn has_record(head: &[u8], options: &XmlOptions) -> bool {
    let (path, mut at, mut depth, mut matched) = (&options.record_path, 0, 0_usize, 0);
    while let Some(token) = token::at(head, at, false).filter(|_| matched < path.len()) {
        if let TokenKind::Open | TokenKind::Empty = token.kind {
            let is_next =
                matched == depth && element_name(&head[token.content], options) == path[depth].as_bytes();
            (matched, depth) = (matched + usize::from(is_next), depth + 1);
        }
        if matches!(token.kind, TokenKind::Close | TokenKind::Empty) && matched < path.len() {
            depth = depth.saturating_sub(1);
            matched = matched.min(depth);
        }
        at = token.end;
    }
    matched == path.len()
}

/// What to do about a record path that matches nothing in `head`.
pub fn advice(head: &[u8], source: &Source, options: &XmlOptions) -> String {
    let (document, last) = (outline(head, options), options.record_path.last().map_or("", String::as_str));
    let paths = document
        .paths(&|name, found| if source.columns.is_empty() { name == last } else { found.fits(source) });
    let option = |(path, _)| Dialect { record_path: Some(path), ..Dialect::default() }.options(source);
    let choices: Vec<_> = paths.into_iter().take(5).map(option).collect();
    if choices.is_empty() {
        return "name the elements from the document element down to a record, joined by `/`".to_owned();
    }
    format!("the records are found with {}", choices.join(" or "))
}

/// The name of the element that a tag with this content opens, as the record path has it.
pub fn element_name<'n>(content: &'n [u8], options: &XmlOptions) -> &'n [u8] {
    let name = &content[..name_len(content)];
    match name.iter().position(|&byte| byte == b':') {
        Some(colon) if options.strip_namespaces => &name[colon + 1..],
        _ => name,
    }
}

struct Walk<'t> {
    text: &'t [u8],
    options: &'t XmlOptions,
    at: usize,
}

impl Walk<'_> {
    /// Adds what follows, up to a closing tag, to `element`. Returns whether there was any text or child.
    fn content(&mut self, element: &mut Outline, depth: usize) -> bool {
        let (start, mut has_text, mut has_children) = (self.at, false, false);
        while let Some(token) = token::at(self.text, self.at, false) {
            let content = &self.text[token.content];
            self.at = token.end;
            match token.kind {
                TokenKind::Text | TokenKind::CData => {
                    element.text_bytes += content.trim_ascii().len();
                    has_text |= !content.trim_ascii().is_empty();
                }
                TokenKind::Open | TokenKind::Empty if depth < MAX_DEPTH => {
                    let child =
                        element.child(&String::from_utf8_lossy(element_name(content, self.options)), start);
                    let before = child.text_bytes;
                    let has_attributes = self.attributes(content, child);
                    let has_content = token.kind == TokenKind::Open && self.content(child, depth + 1);
                    child.has_value |= !has_attributes && !has_content;
                    let added = child.text_bytes - before;
                    element.text_bytes += added;
                    has_children = true;
                }
                TokenKind::Open => self.at = self.text.len(),
                TokenKind::Close => break,
                _ => {}
            }
        }
        element.has_value |= has_text;
        element.is_mixed |= has_text && has_children;
        has_text || has_children
    }

    /// Adds the attributes of the tag with this content. Returns whether it has any that are fields.
    fn attributes(&self, content: &[u8], element: &mut Outline) -> bool {
        let all: Vec<_> =
            markup::raw_attributes(str::from_utf8(&content[name_len(content)..]).unwrap_or("")).collect();
        let is_field = |(key, value): &&(&str, &str)| {
            nil::flag(key, value).is_none()
                && nil::declared_prefix(key, value, all.iter().map(|&(key, _)| key)).is_none()
        };
        all.iter().filter(is_field).fold(false, |_, (key, value)| {
            // A namespace is no text that a record holds.
            let len = if key.starts_with("xmlns") { 0 } else { value.len() };
            element.text_bytes += len;
            let attribute = element.child(&format!("{}{key}", self.options.attribute_prefix), self.at);
            (attribute.is_attribute, attribute.has_value) = (true, true);
            attribute.text_bytes += len;
            true
        })
    }
}
