//! Writes XML.

use clinker_columns::batch::{Column, Data};
use clinker_plan::sink::{Nulls, Repeat, XmlFormat};
use clinker_plan::{Cell, Map, Name, Value};
use clinker_semantics::nesting::{MAX_DEPTH, Members, NestingRules, XML_TEXT, is_xml_name, xml_attribute};
use clinker_semantics::text::{self, excerpt};

use super::indent::indent;
use super::namespaces::first_unbound;
use crate::writer::simd_copy::{Padded, SpecialBytes};
use crate::writer::{Encoded, Fault, Frame, NamedColumns, Problem, Writer, Written, written_key};

/// The last is the first byte of U+FFFE and U+FFFF.
const SPECIALS: SpecialBytes<6, true> = SpecialBytes(*b"&<>\"'\xef");

/// Encodes records as XML elements.
pub struct XmlWriter<'p> {
    pub format: &'p XmlFormat,
    pub nulls: Nulls,
    /// How many elements stand around a record.
    pub depth: usize,
}

impl Writer for XmlWriter<'_> {
    fn encode(&self, table: &NamedColumns) -> Result<Encoded, Vec<Fault>> {
        let spelt = (!self.format.as_json.is_empty())
            .then(|| crate::lines::with_json_text(table, &self.format.as_json));
        let table = spelt.as_ref().unwrap_or(table);
        let members = table.nest(NestingRules::Xml { attribute_prefix: &self.format.attribute_prefix })?;
        let record = self.element(&self.format.record_element, None, &members, table);
        let (mut encoded, mut flat) = (Encoded::default(), Vec::new());
        let may_have_prefixes = self.may_have_prefixes(table);
        for row in 0..table.len {
            let (start, out) = (encoded.bytes.len(), &mut encoded.bytes);
            let mut write_record = || {
                record.open(out, row)?;
                out.push(b'>');
                record.children.iter().try_for_each(|child| self.child(out, child, row))
            };
            write_record().map_err(|fault| vec![fault])?;
            end_tag(out, record.name);
            if may_have_prefixes {
                self.check_prefixes(&out[start..], table, row).map_err(|fault| vec![fault])?;
            }
            if self.format.layout.indent > 0 {
                flat.clear();
                flat.extend(out.drain(start..));
                indent(&flat, self.depth, self.format.layout.indent.into(), out);
            }
            encoded.end_row();
        }
        Ok(encoded)
    }

    fn frame(&self) -> Frame {
        let XmlFormat { root_element: root, layout, .. } = self.format;
        let declaration =
            layout.declaration.iter().map(|name| format!("<?xml version=\"1.0\" encoding=\"{name}\"?>\n"));
        let mut open = declaration.collect::<String>().into_bytes();
        begin_tag(&mut open, root);
        for (name, value) in &layout.root_attributes {
            attribute(&mut open, name, Cell::String(value)).expect("the compiler has checked its characters");
        }
        open.push(b'>');
        let line_end = if layout.indent > 0 { "\n" } else { "" };
        let close = format!("</{root}>{line_end}").into_bytes();
        Frame { open, lead: line_end.into(), separator_len: 0, close: close.clone(), close_empty: close }
    }
}

/// An element that the column names call for.
struct Element<'t> {
    name: &'t str,
    attributes: Vec<(&'t str, Source<'t>)>,
    /// The column that gives its content, if that is not `children`.
    value: Option<Source<'t>>,
    repeat: Option<&'t Repeat>,
    children: Vec<Element<'t>>,
}

#[derive(Clone, Copy)]
struct Source<'t> {
    name: &'t Name,
    column: &'t Column,
}

impl<'t> Source<'t> {
    /// The value's text, if the column holds it ready.
    #[inline]
    fn text(self, row: usize) -> Option<Padded<'t>> {
        match &self.column.data {
            Data::String(texts) | Data::Printed(_, texts) if !self.column.is_null(row) => {
                Some(Padded::of(texts, row))
            }
            _ => None,
        }
    }

    fn blame(self, row: usize, written: Written) -> Result<(), Fault> {
        written.map_err(|problem| Fault { row, column: self.name.clone(), problem })
    }
}

impl Element<'_> {
    /// Appends the start tag, short of its `>`.
    fn open(&self, out: &mut Vec<u8>, row: usize) -> Result<(), Fault> {
        begin_tag(out, self.name);
        self.write_attributes(out, row)
    }

    fn write_attributes(&self, out: &mut Vec<u8>, row: usize) -> Result<(), Fault> {
        let mut attributes = self.attributes.iter();
        attributes
            .try_for_each(|(name, source)| source.blame(row, attribute(out, name, source.column.cell(row))))
    }
}

impl XmlWriter<'_> {
    fn may_have_prefixes(&self, table: &NamedColumns) -> bool {
        let repeats = self.format.arrays.values().flat_map(|repeat| [&repeat.repeat_as, &repeat.wrap_in]);
        repeats.flatten().chain([&self.format.record_element]).any(|name| name.contains(':'))
            || table.columns.iter().any(|(name, column)| {
                name.contains(':')
                    || matches!(
                        column.data,
                        Data::Mixed(_) | Data::Constant(Value::Map(_) | Value::Array(_), _)
                    )
            })
    }

    fn check_prefixes(&self, record: &[u8], table: &NamedColumns, row: usize) -> Result<(), Fault> {
        let text = memchr::memchr(b':', record).and_then(|_| str::from_utf8(record).ok());
        let Some((name, prefix)) = text.and_then(|text| first_unbound(text, &self.format.layout)) else {
            return Ok(());
        };
        let named = table.columns.iter().find(|(column, _)| column.contains(name));
        let holder = || table.columns.iter().find(|(_, values)| values.value(row).to_string().contains(name));
        let column = named.or_else(holder).map_or_else(|| name.into(), |(column, _)| column.clone());
        let cause =
            format!("`{}` is not a usable XML name: no `xmlns` attribute binds its prefix", excerpt(name));
        let help = format!(
            "rename or `exclude` it, or write the namespace's URI in a column called `{}xmlns:{}`",
            self.format.attribute_prefix,
            excerpt(prefix)
        );
        Err(Fault { row, column, problem: Problem::new(cause, help) })
    }

    fn element<'t>(
        &'t self,
        name: &'t str,
        value: Option<usize>,
        members: &'t Members,
        table: &'t NamedColumns,
    ) -> Element<'t> {
        let source =
            |column: usize| Source { name: &table.columns[column].0, column: &table.columns[column].1 };
        let value = value.map(source);
        let repeat = value.and_then(|value| self.format.arrays.get(value.name));
        let mut element = Element { name, attributes: Vec::new(), value, repeat, children: Vec::new() };
        for (key, member) in members {
            match xml_attribute(key, &self.format.attribute_prefix).zip(member.column) {
                Some((name, column)) => element.attributes.push((name, source(column))),
                None => element.children.push(self.element(key, member.column, &member.members, table)),
            }
        }
        element
    }

    fn child(&self, out: &mut Vec<u8>, element: &Element<'_>, row: usize) -> Result<(), Fault> {
        let Some(source) = element.value else { return self.container(out, element, row) };
        if element.name == XML_TEXT {
            return source.blame(row, scalar(out, source.column.cell(row), Place::Text));
        }
        if let Some(text) = source.text(row).filter(|_| element.repeat.is_none()) {
            element.open(out, row)?;
            let content = begin_content(out);
            source.blame(row, escape(out, text, Place::Text))?;
            close(out, element.name, content);
            return Ok(());
        }
        let start = out.len();
        element.write_attributes(out, row)?;
        let attributes = out.split_off(start);
        source.blame(row, self.column(out, element, &attributes, source.column.cell(row)))?;
        if out.len() == start && !attributes.is_empty() {
            // There was no item to carry them.
            self.container(out, element, row)?;
        }
        Ok(())
    }

    /// An element made by dotted names alone, which is left out if nothing in it is written.
    fn container(&self, out: &mut Vec<u8>, element: &Element<'_>, row: usize) -> Result<(), Fault> {
        let start = out.len();
        element.open(out, row)?;
        let bare = out.len() == start + 1 + element.name.len();
        let content = begin_content(out);
        element.children.iter().try_for_each(|child| self.child(out, child, row))?;
        if bare && out.len() == content {
            out.truncate(start);
        } else {
            close(out, element.name, content);
        }
        Ok(())
    }

    /// The element, or the repeated elements, for the value of a column.
    fn column(&self, out: &mut Vec<u8>, element: &Element<'_>, attributes: &[u8], cell: Cell<'_>) -> Written {
        if matches!(cell, Cell::Array(_)) && !element.repeat.is_some_and(|repeat| repeat.multiple) {
            return Err(Problem::undeclared_array("XML"));
        }
        let Some(repeat) = element.repeat else { return self.item(out, element.name, attributes, cell, 0) };
        let start = out.len();
        if let Some(wrapper) = &repeat.wrap_in {
            begin_tag(out, wrapper);
            out.push(b'>');
        }
        let content = out.len();
        self.items(out, repeat.repeat_as.as_deref().unwrap_or(element.name), attributes, cell, 0)?;
        match &repeat.wrap_in {
            Some(wrapper) if out.len() > content => end_tag(out, wrapper),
            Some(_) => out.truncate(start),
            None => {}
        }
        Ok(())
    }

    /// An element for each item of an array, or one for any other value. `depth` counts the arrays and maps
    /// around `cell`.
    fn items(
        &self,
        out: &mut Vec<u8>,
        name: &str,
        attributes: &[u8],
        cell: Cell<'_>,
        depth: usize,
    ) -> Written {
        match cell {
            Cell::Array(_) if depth >= MAX_DEPTH => Err(Problem::too_deep()),
            Cell::Array(items) => {
                items.iter().try_for_each(|item| self.item(out, name, attributes, item.into(), depth + 1))
            }
            _ => self.item(out, name, attributes, cell, depth),
        }
    }

    fn item(
        &self,
        out: &mut Vec<u8>,
        name: &str,
        attributes: &[u8],
        cell: Cell<'_>,
        depth: usize,
    ) -> Written {
        if matches!(cell, Cell::Null) && self.nulls == Nulls::Omit {
            return Ok(());
        }
        begin_tag(out, name);
        out.extend_from_slice(attributes);
        let content = match cell {
            Cell::Map(_) if depth >= MAX_DEPTH => return Err(Problem::too_deep()),
            Cell::Map(map) => self.map(out, map, attributes, depth + 1)?,
            Cell::Array(_) => {
                let cause = "it holds an array directly inside an array, whose items XML has no name for";
                return Err(Problem::new(cause, "put the inner array under a key of a map"));
            }
            _ => {
                let content = begin_content(out);
                scalar(out, cell, Place::Text)?;
                content
            }
        };
        close(out, name, content);
        Ok(())
    }

    /// Finishes a start tag that has `attributes` so far, and appends the content. Returns where that begins.
    fn map(
        &self,
        out: &mut Vec<u8>,
        map: &Map,
        attributes: &[u8],
        depth: usize,
    ) -> Result<usize, Box<Problem>> {
        let as_attribute =
            |key| xml_attribute(key, &self.format.attribute_prefix).filter(|_| !key.starts_with('\\'));
        for (key, value) in map {
            let Some(name) = as_attribute(key) else { continue };
            // A quote within a value is escaped, so only an attribute of this name can match.
            if !attributes.is_empty()
                && !matches!(value, Value::Null)
                && memchr::memmem::find(attributes, format!(" {name}=\"").as_bytes()).is_some()
            {
                let cause =
                    format!("its map has the attribute `{}`, which another column gives too", excerpt(key));
                return Err(Problem::new(cause, "`exclude` that column, or remove the key"));
            }
            attribute(out, checked_name(name)?, value.into())?;
        }
        let content = begin_content(out);
        for (key, value) in map.iter().filter(|(key, _)| as_attribute(key).is_none()) {
            if &**key == XML_TEXT {
                scalar(out, value.into(), Place::Text)?;
            } else {
                self.items(out, checked_name(written_key(key, map)?)?, b"", value.into(), depth)?;
            }
        }
        Ok(content)
    }
}

fn checked_name(key: &str) -> Result<&str, Box<Problem>> {
    if is_xml_name(key) {
        return Ok(key);
    }
    let cause = format!("a key of its map gives `{}`, which is not an XML name", excerpt(key));
    Err(Problem::new(cause, "rename the key with CXL, or `exclude` the column"))
}

fn begin_tag(out: &mut Vec<u8>, name: &str) {
    out.push(b'<');
    out.extend_from_slice(name.as_bytes());
}

/// Ends a start tag, and returns where the content begins.
fn begin_content(out: &mut Vec<u8>) -> usize {
    out.push(b'>');
    out.len()
}

/// Ends an element whose content began at `content`. With none, its start tag closes itself.
fn close(out: &mut Vec<u8>, name: &str, content: usize) {
    if out.len() == content {
        out[content - 1] = b'/';
        out.push(b'>');
    } else {
        end_tag(out, name);
    }
}

fn end_tag(out: &mut Vec<u8>, name: &str) {
    out.extend_from_slice(b"</");
    out.extend_from_slice(name.as_bytes());
    out.push(b'>');
}

fn attribute(out: &mut Vec<u8>, name: &str, cell: Cell<'_>) -> Written {
    if !matches!(cell, Cell::Null) {
        out.push(b' ');
        out.extend_from_slice(name.as_bytes());
        out.extend_from_slice(b"=\"");
        scalar(out, cell, Place::Attribute)?;
        out.push(b'"');
    }
    Ok(())
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    Text,
    Attribute,
}

fn scalar(out: &mut Vec<u8>, cell: Cell<'_>, place: Place) -> Written {
    match cell {
        Cell::String(text) => escape(out, text.as_bytes().into(), place),
        _ if text::scalar(out, cell, b' ') => Ok(()),
        _ => {
            let role = if place == Place::Text { "`#text`" } else { "an attribute" };
            let cause = format!("{role} would hold an array or a map, but takes a single value only");
            Err(Problem::new(cause, "write it as an element, or turn it into text with CXL"))
        }
    }
}

fn escape(out: &mut Vec<u8>, mut text: Padded<'_>, place: Place) -> Written {
    while let Some(at) = SPECIALS.find(text) {
        let (before, special, after) = text.around(at);
        before.append_to(out);
        out.extend_from_slice(match special {
            b'&' => b"&amp;",
            b'<' => b"&lt;",
            b'>' => b"&gt;",
            b'"' => b"&quot;",
            b'\'' => b"&apos;",
            b'\t' | b'\n' if place == Place::Text => std::slice::from_ref(&special),
            0xef if let [0xbf, last @ (0xbe | 0xbf), ..] = after.bytes() => {
                let cause = format!(
                    "it holds U+FFF{}, which XML does not allow",
                    if *last == 0xbe { 'E' } else { 'F' }
                );
                return Err(Problem::new(cause, "remove it with CXL, or `exclude` the column"));
            }
            0xef => b"\xef",
            b'\t' => b"&#9;",
            b'\n' => b"&#10;",
            b'\r' => b"&#13;",
            _ => {
                let cause =
                    format!("it holds the control character U+{special:04X}, which XML does not allow");
                return Err(Problem::new(cause, "remove it with CXL, or `exclude` the column"));
            }
        });
        text = after;
    }
    text.append_to(out);
    Ok(())
}
