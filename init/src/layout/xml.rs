//! Finds the records of an XML file, which are the repeated element that covers most of it, and their fields.
//!
//! A reader would refuse a field that repeats until it is declared so, so this walks the text itself.

use indexmap::IndexMap;
use quick_xml::Reader;
use quick_xml::events::{BytesStart, Event};

use crate::columns::Fields;
use crate::draft::{Draft, scalar};

/// The deepest nesting that the XML reader accepts.
const MOST_DEPTH: usize = 128;

#[derive(Default)]
struct Element {
    name: String,
    /// The names, each with its `@`, and values of the attributes.
    attributes: Vec<(String, String)>,
    text: String,
    children: Vec<Element>,
    bytes: u64,
}

/// What the elements at one path amount to.
#[derive(Default)]
struct PathStats {
    repeats: bool,
    has_fields: bool,
    bytes: u64,
}

/// The fields of the records in `text`. Also sets the draft's `record_path`.
pub fn fields(text: &str, draft: &mut Draft) -> Fields {
    let (document, mut tallies) = (parse(text), IndexMap::new());
    tally(&document, &[], &mut tallies);
    let best = |has_fields| {
        let repeated = tallies.iter().filter(|(_, tally)| tally.repeats && tally.has_fields == has_fields);
        repeated.rev().max_by_key(|(_, tally)| tally.bytes).map(|(path, _)| path.clone())
    };
    // With one record, the path leads through the elements that wrap it.
    let wrappers = std::iter::successors(Some(&document), |outer| match &outer.children[..] {
        [only] if !only.children.is_empty() || !only.attributes.is_empty() => Some(only),
        _ => None,
    });
    let wrapped: Vec<&str> = wrappers.clone().skip(1).map(|element| &*element.name).collect();
    let is_list =
        |element: &Element| element.children.iter().all(|child| child.name == element.children[0].name);
    let path = best(true)
        .or_else(|| best(false).filter(|_| wrappers.last().is_some_and(is_list)))
        .unwrap_or(wrapped);
    if !path.is_empty() {
        draft.set("record_path", scalar(&path.join("/")), "");
    }
    let records = path.iter().fold(vec![&document], |outer, name| {
        outer.into_iter().flat_map(|element| &element.children).filter(|child| child.name == *name).collect()
    });
    let mut fields = Fields::default();
    for record in records {
        fields.begin_record();
        flatten(record, "", &mut fields);
    }
    fields
}

/// A nameless element around the document's. Where the text ends early, so do the elements that are open.
fn parse(text: &str) -> Element {
    let (mut reader, mut open) = (Reader::from_str(text), vec![Element::default()]);
    reader.config_mut().expand_empty_elements = true;
    loop {
        let (event, position) = (reader.read_event(), reader.buffer_position());
        let text = &mut open.last_mut().expect("the document is open").text;
        match event {
            Ok(Event::Text(piece)) => text.push_str(&piece),
            Ok(Event::CData(piece)) => text.push_str(&piece),
            // Whatever it stands for, the field is text.
            Ok(Event::GeneralRef(_)) => text.push('&'),
            Ok(Event::Start(tag)) if open.len() <= MOST_DEPTH => open.push(start(&tag, position)),
            Ok(Event::End(_)) if open.len() > 1 => close(&mut open, position),
            Ok(Event::Start(_) | Event::Eof) | Err(_) => {
                while open.len() > 1 {
                    open.last_mut().expect("there are several").text.clear();
                    close(&mut open, position);
                }
                return open.remove(0);
            }
            Ok(_) => {}
        }
    }
}

/// The element that `tag` opens. Until it is closed, its `bytes` says where it starts.
fn start(tag: &BytesStart<'_>, position: u64) -> Element {
    let attributes =
        tag.attributes().flatten().map(|each| (format!("@{}", each.key.0), each.value.into_owned()));
    let (name, bytes) = (tag.local_name().into_inner().to_owned(), position - tag.len() as u64);
    Element { name, attributes: attributes.collect(), bytes, ..Element::default() }
}

fn close(open: &mut Vec<Element>, position: u64) {
    let element = open.pop().expect("an element is open");
    let parent = open.last_mut().expect("the document is open");
    parent.children.push(Element { bytes: position - element.bytes, ..element });
}

fn tally<'e>(parent: &'e Element, path: &[&'e str], tallies: &mut IndexMap<Vec<&'e str>, PathStats>) {
    let mut seen = std::collections::HashSet::new();
    for child in &parent.children {
        let path = [path, &[&*child.name]].concat();
        let own = tallies.entry(path.clone()).or_default();
        own.repeats |= !seen.insert(&child.name);
        own.has_fields |= !child.children.is_empty() || !child.attributes.is_empty();
        own.bytes += child.bytes;
        tally(child, &path, tallies);
    }
}

/// `name` is empty for the record itself.
fn flatten(element: &Element, name: &str, fields: &mut Fields) {
    let below = |part: &str| if name.is_empty() { part.to_owned() } else { format!("{name}.{part}") };
    element.attributes.iter().for_each(|(key, value)| fields.add(&below(key), value.as_str().into()));
    let text = element.text.trim();
    if !text.is_empty() || (!name.is_empty() && element.children.is_empty() && element.attributes.is_empty())
    {
        fields.add(if name.is_empty() { "#text" } else { name }, text.into());
    }
    element.children.iter().for_each(|child| flatten(child, &below(&child.name), fields));
}
