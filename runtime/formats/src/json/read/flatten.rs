//! Turns a record's tree into rows of flat fields, one row for each occurrence that `split_to_rows` names.

use std::borrow::Cow;

use clinker_plan::Value;
use clinker_plan::source::Source;

use super::tree::{Members, Node, RecordError};
use crate::chunks::TextPool;
use crate::fields::{Field, MAX_NAME_BYTES, Names, Rank, Raw};
use crate::reader::Reading;

/// A named part of a row, not yet flattened.
#[derive(Clone)]
struct Part<'n> {
    name: Cow<'n, str>,
    content: Content<'n>,
    rank: Rank,
}

#[derive(Clone, Copy)]
enum Content<'n> {
    Node(&'n Node<'n>),
    Position(usize),
}

/// A row whose fields have no names yet.
pub struct Row<'r, 'n>(&'r [Part<'n>]);

/// Gives `take` each row of `record`. They are made one at a time, since a small record can have very many.
pub fn each_row<'n>(
    record: &'n Members<'n>,
    reading: Reading<'n>,
    take: &mut dyn FnMut(Row<'_, 'n>) -> Result<(), RecordError>,
) -> Result<(), RecordError> {
    split(parts(record, Rank::Outer).collect(), reading, 0, take)
}

impl Row<'_, '_> {
    pub fn fields(
        self,
        source: &Source,
        names: &mut Names<'_>,
        pool: &TextPool<'_>,
    ) -> Result<Vec<Field>, RecordError> {
        let mut flat = Flattener { names, pool, path: String::new(), name_bytes: 0, fields: Vec::new() };
        for part in self.0 {
            flat.path.clear();
            flat.path.push_str(&part.name);
            flat.add(part.content, part.rank)?;
        }
        if !source.split_to_rows.is_empty() {
            flat.names.settle_conflicts(&mut flat.fields);
        }
        Ok(flat.fields)
    }
}

fn parts<'n>(members: &'n Members<'n>, rank: Rank) -> impl Iterator<Item = Part<'n>> {
    members.iter().map(move |(key, node)| Part {
        name: Cow::Borrowed(key),
        content: Content::Node(node),
        rank,
    })
}

/// Gives `take` the rows that the entries of `split_to_rows` from `index` on make of `row`.
fn split<'n>(
    row: Vec<Part<'n>>,
    reading: Reading<'n>,
    index: u32,
    take: &mut dyn FnMut(Row<'_, 'n>) -> Result<(), RecordError>,
) -> Result<(), RecordError> {
    let Some(entry) = reading.source.split_to_rows.get(index as usize) else { return take(Row(&row)) };
    reading.cancellation.check().map_err(RecordError::Stop)?;
    let (mut outer, mut found) = (Vec::new(), Vec::new());
    row.into_iter().for_each(|part| separate(part, &entry.field, &mut outer, &mut found));
    let best = found.iter().map(|&(rank, _)| rank).max();
    let occurrences =
        found.iter().filter(|&&(rank, _)| Some(rank) == best).flat_map(|&(_, node)| match node {
            Node::Array(items) => items,
            Node::Scalar(Raw::Null) => &[][..],
            lone => std::slice::from_ref(lone),
        });
    let row_with = |(position, occurrence): (usize, &'n Node<'n>)| {
        let (mut row, rank, content) = (outer.clone(), Rank::Occurrence(index), Content::Node(occurrence));
        match (occurrence, entry.field.rsplit_once('.')) {
            (Node::Object(members), _) if entry.extract => row.extend(parts(members, rank)),
            (_, Some((_, last))) if entry.extract => row.push(Part { name: last.into(), content, rank }),
            _ => row.push(Part { name: entry.field.as_str().into(), content, rank }),
        }
        if let Some(name) = &entry.position_column {
            let (content, rank) = (Content::Position(position + 1), Rank::Position(index));
            row.push(Part { name: Cow::Borrowed(name), content, rank });
        }
        row
    };
    let mut rows = occurrences.enumerate().map(row_with).peekable();
    let empty = (rows.peek().is_none() && entry.keep_empty).then(|| outer.clone());
    rows.chain(empty).try_for_each(|row| split(row, reading, index + 1, take))
}

/// Sorts `part` into what lies at `path` and what does not, opening the objects that lead there.
fn separate<'n>(
    part: Part<'n>,
    path: &str,
    outer: &mut Vec<Part<'n>>,
    found: &mut Vec<(Rank, &'n Node<'n>)>,
) {
    match (part.content, path.strip_prefix(&*part.name)) {
        (Content::Node(node), Some("")) => found.push((part.rank, node)),
        (Content::Node(Node::Object(members)), Some(rest)) if rest.starts_with('.') => {
            for member in parts(members, part.rank) {
                let name = format!("{}.{}", part.name, member.name).into();
                separate(Part { name, ..member }, path, outer, found);
            }
        }
        _ => outer.push(part),
    }
}

struct Flattener<'f, 'd> {
    names: &'f mut Names<'d>,
    pool: &'f TextPool<'f>,
    path: String,
    name_bytes: usize,
    fields: Vec<Field>,
}

impl Flattener<'_, '_> {
    /// Adds the fields of what lies at `path`.
    fn add(&mut self, content: Content<'_>, rank: Rank) -> Result<(), RecordError> {
        self.name_bytes += self.path.len();
        if self.name_bytes > MAX_NAME_BYTES {
            return Err(RecordError::NamesTooLong);
        }
        let name = self.names.id(&self.path);
        let value = match content {
            Content::Position(position) => Raw::Value(Value::Int(position as i64)),
            Content::Node(Node::Object(members)) if !self.names[name].kept_whole => {
                let len = self.path.len();
                return members.iter().try_for_each(|(key, node)| {
                    self.path.truncate(len);
                    self.path.extend([".", key]);
                    self.add(Content::Node(node), rank)
                });
            }
            Content::Node(Node::Array(items)) if self.names[name].is_declared() => {
                Raw::Items(items.iter().map(|item| item.whole(self.pool)).collect())
            }
            Content::Node(node) => node.whole(self.pool),
        };
        self.fields.push(Field { name, value, rank });
        Ok(())
    }
}
