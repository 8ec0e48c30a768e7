//! Finds the records of an XML file, and the names of their fields.

use clinker_formats::evidence::Outline;
use clinker_formats::xml::read::outline;
use clinker_plan::Type;
use clinker_plan::source::XmlOptions;

use crate::columns;
use crate::draft::{Column, Draft, scalar};

/// Sets the draft's `record_path`, and gives a column of text for each field, since a reader refuses a field that
/// repeats until it is declared so.
pub fn find_records(text: &str, draft: &mut Draft) -> Vec<Column> {
    let options = XmlOptions {
        record_path: Vec::new(),
        at_any_depth: false,
        attribute_prefix: "@".to_owned(),
        strip_namespaces: true,
    };
    let document = outline(text.as_bytes(), &options);
    let Some((root, mut record)) = document.children.first() else { return Vec::new() };
    let mut path = vec![root.as_str()];
    while let Some((name, child)) = main_child(record).filter(|_| !record.repeats) {
        path.push(name);
        record = child;
    }
    draft.set("record_path", scalar(&path.join("/")), "");
    let mut fields = Vec::new();
    add_fields(record, "", false, &mut fields);
    columns::named(fields)
}

/// The child that covers most of the text, if it is a record or holds the records.
fn main_child(parent: &Outline) -> Option<(&str, &Outline)> {
    let (name, child) =
        parent.children.iter().rev().max_by_key(|(_, child)| (child.text_bytes, has_elements(child)))?;
    let is_prose =
        child.children.contains_key("div") || (child.is_mixed && !child.children.values().any(has_elements));
    // A record's links and tags repeat too, so such elements must be nearly all that there is.
    let is_list = (child.repeats || !(child.has_value || child.children.is_empty()))
        && 5 * child.text_bytes >= 4 * parent.text_bytes;
    if !child.is_attribute && ((has_elements(child) && !is_prose) || is_list) {
        return Some((name, child));
    }
    // The text that introduces a list may be longer than a short list is.
    let lists = parent.children.iter().filter(|(_, child)| {
        child.repeats && child.children.values().filter(|field| !field.is_attribute).count() > 2
    });
    lists.rev().max_by_key(|(_, child)| child.text_bytes).map(|(name, child)| (name.as_str(), child))
}

fn has_elements(element: &Outline) -> bool {
    element.children.values().any(|child| !child.is_attribute)
}

/// `name` is empty for the record itself. The markup inside a text is no field.
fn add_fields(element: &Outline, name: &str, repeats: bool, fields: &mut Vec<Column>) {
    let add_children = |are_attributes: bool, fields: &mut Vec<Column>| {
        for (part, child) in element.children.iter().filter(|(_, child)| child.is_attribute == are_attributes)
        {
            let name = if name.is_empty() { part.clone() } else { format!("{name}.{part}") };
            add_fields(child, &name, repeats || child.repeats, fields);
        }
    };
    add_children(true, fields);
    if element.has_value && (!name.is_empty() || element.is_mixed || !has_elements(element)) {
        let name = if name.is_empty() { "#text" } else { name };
        fields.push(Column { multiple: repeats, ..Column::new(name.to_owned(), Type::String, true) });
    }
    if !element.is_mixed || element.children.values().any(has_elements) {
        add_children(false, fields);
    }
}
