//! Turns a record's element into rows of flat fields, one row for each occurrence that `split_to_rows` names.

use std::borrow::Cow;
use std::mem;
use std::ops::Range;

use clinker_plan::Value;
use clinker_plan::source::{SplitToRows, XmlOptions};
use clinker_semantics::convert::json::MAX_DEPTH;

use super::markup::{self, Attributes, Piece, XmlError};
use super::nil;
use super::token::{self, Token, TokenKind, element_len, is_blank};
use crate::chunks::TextPool;
use crate::fields::{Field, MAX_NAME_BYTES, NameId, Names, Rank, Raw};

/// The rows of the element that starts `range` of the pool's block.
pub fn rows(
    range: Range<usize>,
    splits: &[SplitToRows],
    options: &XmlOptions,
    names: &mut Names<'_>,
    pool: &mut TextPool<'_>,
) -> Result<Rows, XmlError> {
    let block = &pool.block[..range.end];
    let first =
        token::at(block.as_bytes(), range.start, false).ok_or(XmlError::TooLong { at: range.start })?;
    let mut walk = Walk {
        fields: Vec::with_capacity(names.declared_count()),
        options,
        splits,
        names,
        pool,
        block,
        start: range.start,
        at: first.end,
        path: String::new(),
        name_bytes: 0,
        attributes: Vec::new(),
        occurrences: vec![Vec::new(); splits.len()],
    };
    let depth = options.record_path.len().max(1);
    walk.element(&first, Scope { depth, is_record: true, hidden: 0, rank: Rank::Outer })?;
    let Walk { fields, occurrences, .. } = walk;
    Ok(Rows::new(fields, occurrences, splits))
}

struct Walk<'w, 'd, 't> {
    options: &'w XmlOptions,
    splits: &'w [SplitToRows],
    names: &'w mut Names<'d>,
    pool: &'w mut TextPool<'t>,
    block: &'t str,
    start: usize,
    /// Where the next token starts.
    at: usize,
    /// The elements open in the record, each followed by a dot.
    path: String,
    name_bytes: usize,
    attributes: Attributes<'t>,
    fields: Vec<Field>,
    /// For each entry of `splits`, the fields of each occurrence.
    occurrences: Vec<Vec<Range<usize>>>,
}

#[derive(Clone, Copy)]
struct Scope {
    depth: usize,
    is_record: bool,
    /// How much of the path `extract` has removed from names.
    hidden: usize,
    rank: Rank,
}

impl<'t> Walk<'_, '_, 't> {
    fn element(&mut self, open: &Token, mut scope: Scope) -> Result<(), XmlError> {
        if scope.depth > MAX_DEPTH {
            return Err(XmlError::TooDeep { at: open.content.start });
        }
        let tag = markup::tag(self.block, open, &mut self.attributes)?;
        let (parent_len, first_field) = (self.path.len(), self.fields.len());
        let mut own_name = None;
        let mut split = None;
        if !scope.is_record {
            self.path.push_str(self.unprefixed(tag).unwrap_or(tag));
            own_name = Some(scope.hidden..self.path.len());
            split = self.splits.iter().position(|entry| entry.field == self.path);
            self.path.push('.');
        }
        if let Some(index) = split {
            scope.rank = Rank::Occurrence(index as u32);
            if self.splits[index].extract {
                (own_name, scope.hidden) = (Some(parent_len..self.path.len() - 1), self.path.len());
            }
        }
        let own_name = own_name.map(|range| self.name(range)).transpose()?;
        let is_nil = self.attributes.iter().any(|(key, value)| nil::flag(key, value) == Some(true));
        self.add_attributes(open, scope)?;
        let (first_inside, has_attributes) = (self.fields.len(), self.fields.len() > first_field);
        let mut has_content = open.kind == TokenKind::Open && self.content(tag, own_name, scope)?;
        if is_nil && !self.has_split(first_inside, scope) {
            self.fields.truncate(first_inside);
            has_content = false;
        }
        // An element that only holds attributes is no field of its own, unless a column asks for it.
        if let Some(name) = own_name
            && !has_content
            && (!has_attributes || self.names[name].is_declared())
        {
            self.fields.push(Field { name, value: Raw::EmptyElement, rank: scope.rank });
        }
        if let Some(index) = split {
            self.end_occurrence(index, first_field);
        }
        self.path.truncate(parent_len);
        Ok(())
    }

    /// Reads up to the closing tag. Returns whether there was any text or child.
    fn content(&mut self, tag: &str, own_name: Option<NameId>, scope: Scope) -> Result<bool, XmlError> {
        let (mut text, mut text_field, mut has_children) = (OwnText::default(), None, false);
        let (start, first_field) = (self.at, self.fields.len());
        loop {
            let at = self.at;
            let token = token::at(self.block.as_bytes(), at, false);
            let token = token.ok_or_else(|| XmlError::Truncated { at, inside: tag.into() })?;
            self.at = token.end;
            match token.kind {
                TokenKind::Text => markup::text(self.block, token.content, |piece| text.push(piece))?,
                TokenKind::CData => text.push_exact(markup::character_data(self.block, token.content)?),
                TokenKind::Open | TokenKind::Empty => {
                    has_children = true;
                    self.element(&token, Scope { depth: scope.depth + 1, is_record: false, ..scope })?;
                }
                TokenKind::Close => match self.block[token.content].trim_end_matches(is_blank) {
                    closed if closed == tag => break,
                    closed => return Err(XmlError::mismatch(at, closed, Some(tag))),
                },
                TokenKind::Declaration => return Err(XmlError::misplaced_declaration(at)),
                TokenKind::Instruction
                    if token::is_xml_declaration(self.block[token.content.clone()].as_bytes()) =>
                {
                    return Err(XmlError::late_xml_declaration(at));
                }
                TokenKind::Comment | TokenKind::Instruction => markup::check_remark(self.block, &token)?,
            }
            if text.kept > 0 && text_field.is_none() {
                text_field = Some(self.fields.len());
                let name = own_name.unwrap_or_else(|| self.names.id("#text"));
                self.fields.push(Field { name, value: Raw::Null, rank: scope.rank });
            }
        }
        if let Some(mut index) = text_field {
            if has_children && self.is_prose(first_field, index, scope) {
                self.fields.swap(first_field, index);
                self.fields.truncate(first_field + 1);
                (index, text) = (first_field, self.all_text(start)?);
            }
            self.fields[index].value = Raw::Untyped(self.pool.place(&text.text[..text.kept]));
        }
        Ok(has_children || text_field.is_some())
    }

    /// Whether the fields from `first` on are a text, at `own`, that a `string` column reads, and markup that none does.
    fn is_prose(&self, first: usize, own: usize, scope: Scope) -> bool {
        let is_unread = |index: usize| index == own || !self.names[self.fields[index].name].is_declared();
        self.names[self.fields[own].name].is_text
            && (first..self.fields.len()).all(is_unread)
            && !self.has_split(first, scope)
    }

    /// Whether a field from `first` on belongs to an occurrence that begins inside `scope`.
    fn has_split(&self, first: usize, scope: Scope) -> bool {
        self.fields[first..].iter().any(|field| field.rank != scope.rank)
    }

    /// All the text, at any depth, from `at` to the tag just read.
    fn all_text(&self, mut at: usize) -> Result<OwnText<'t>, XmlError> {
        let mut text = OwnText::default();
        while let Some(token) = token::at(&self.block.as_bytes()[..self.at], at, false) {
            at = token.end;
            match token.kind {
                TokenKind::Text => markup::text(self.block, token.content, |piece| text.push(piece))?,
                TokenKind::CData => text.push_exact(markup::character_data(self.block, token.content)?),
                _ => {}
            }
        }
        Ok(text)
    }

    /// Adds the attributes of `open`, the tag just read.
    fn add_attributes(&mut self, open: &Token, scope: Scope) -> Result<(), XmlError> {
        let attributes = mem::take(&mut self.attributes);
        let (len, rest) = (self.path.len(), &self.block[open.content.start - 1..]);
        let element = || &rest[..element_len(rest.as_bytes()).unwrap_or(rest.len())];
        for (key, value) in &attributes {
            let mut name = self.attribute_name(key, len, scope)?;
            if self.names[name].columns.is_empty()
                && let Some(bare) = self.unprefixed(key)
                && let alias = self.attribute_name(bare, len, scope)?
                && self.names[alias].is_declared()
                && attributes.iter().all(|(other, _)| *other != bare)
            {
                name = alias;
            }
            let prefix = nil::declared_prefix(key, value, attributes.iter().map(|&(key, _)| key));
            let serves_nil = nil::flag(key, value).is_some()
                || prefix.is_some_and(|prefix| nil::is_only_use(prefix, element()));
            if serves_nil && !self.names[name].is_declared() {
                continue;
            }
            let value =
                if value.is_empty() { Raw::EmptyAttribute } else { Raw::Untyped(self.pool.place(value)) };
            self.fields.push(Field { name, value, rank: scope.rank });
        }
        self.path.truncate(len);
        self.attributes = attributes;
        Ok(())
    }

    fn attribute_name(&mut self, key: &str, element_len: usize, scope: Scope) -> Result<NameId, XmlError> {
        self.path.truncate(element_len);
        self.path.extend([&self.options.attribute_prefix, key]);
        self.name(scope.hidden..self.path.len())
    }

    fn name(&mut self, in_path: Range<usize>) -> Result<NameId, XmlError> {
        self.name_bytes += in_path.len();
        if self.name_bytes > MAX_NAME_BYTES {
            return Err(XmlError::TooLong { at: self.start });
        }
        Ok(self.names.id(&self.path[in_path]))
    }

    /// `name` without its namespace prefix, if it has one and those are stripped.
    fn unprefixed(&self, name: &'t str) -> Option<&'t str> {
        let colon = name.bytes().position(|byte| byte == b':').filter(|_| self.options.strip_namespaces)?;
        Some(&name[colon + 1..])
    }

    fn end_occurrence(&mut self, entry: usize, first_field: usize) {
        if let Some(column) = &self.splits[entry].position_column {
            let value = Raw::Value(Value::Int(self.occurrences[entry].len() as i64 + 1));
            self.fields.push(Field {
                name: self.names.id(column),
                value,
                rank: Rank::Position(entry as u32),
            });
        }
        self.occurrences[entry].push(first_field..self.fields.len());
    }
}

/// An element's own text. White space at its ends is dropped, unless it came from CDATA or a reference.
#[derive(Default)]
struct OwnText<'t> {
    text: Cow<'t, str>,
    /// The length without trailing white space.
    kept: usize,
}

impl<'t> OwnText<'t> {
    fn push(&mut self, piece: Piece<'t>) {
        let literal = match piece {
            Piece::Reference(character) => return self.push_exact(character.to_string().into()),
            Piece::Literal(literal) if !self.text.is_empty() => literal,
            Piece::Literal(Cow::Borrowed(literal)) => literal.trim_start_matches(is_blank).into(),
            Piece::Literal(Cow::Owned(literal)) => literal.trim_start_matches(is_blank).to_owned().into(),
        };
        let solid = literal.trim_end_matches(is_blank).len();
        if solid > 0 {
            self.kept = self.text.len() + solid;
        }
        self.text += literal;
    }

    fn push_exact(&mut self, text: Cow<'t, str>) {
        if !text.is_empty() {
            self.text += text;
            self.kept = self.text.len();
        }
    }
}

/// One row for each choice of occurrences, the first entry varying slowest. Fields keep document order. The rows are
/// made one at a time, since a small record can have very many.
pub struct Rows {
    fields: Vec<Field>,
    is_split: bool,
    /// The fields that every row has.
    outer: Vec<usize>,
    /// For each entry that multiplies the rows, the fields of each occurrence.
    occurrences: Vec<Vec<Range<usize>>>,
    /// The occurrence of each that the next row has, if there is a next row.
    choice: Option<Vec<usize>>,
}

impl Rows {
    fn new(fields: Vec<Field>, occurrences: Vec<Vec<Range<usize>>>, splits: &[SplitToRows]) -> Self {
        let is_split = !splits.is_empty();
        let outer =
            (0..if is_split { fields.len() } else { 0 }).filter(|&index| fields[index].rank == Rank::Outer);
        let entries =
            occurrences.into_iter().zip(splits).filter(|(all, entry)| !(all.is_empty() && entry.keep_empty));
        let (outer, occurrences): (_, Vec<_>) = (outer.collect(), entries.map(|(all, _)| all).collect());
        let choice = occurrences.iter().all(|all| !all.is_empty()).then(|| vec![0; occurrences.len()]);
        Self { fields, is_split, outer, occurrences, choice }
    }

    pub fn next_row(&mut self, names: &mut Names<'_>) -> Option<Vec<Field>> {
        let mut choice = self.choice.take()?;
        if !self.is_split {
            return Some(mem::take(&mut self.fields));
        }
        let chosen = self.occurrences.iter().zip(&choice).flat_map(|(all, &at)| all[at].clone());
        let mut indices: Vec<usize> = self.outer.iter().copied().chain(chosen).collect();
        indices.sort_unstable();
        let mut row = indices.into_iter().map(|index| self.fields[index].clone()).collect();
        names.settle_conflicts(&mut row);
        if let Some(entry) =
            (0..choice.len()).rfind(|&entry| choice[entry] + 1 < self.occurrences[entry].len())
        {
            choice[entry] += 1;
            choice[entry + 1..].fill(0);
            self.choice = Some(choice);
        }
        Some(row)
    }
}
