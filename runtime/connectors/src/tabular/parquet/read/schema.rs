//! A file's schema as the fields of a record. Structs flatten to dotted names, as JSON objects do.

use std::collections::BTreeMap;
use std::ops::Range;

use clinker_plan::conversion::Conversion;
use clinker_plan::names::normalized;
use clinker_plan::source::SourceColumn;
use clinker_plan::{Name, Type};
use clinker_semantics::convert::json::MAX_DEPTH;
use parquet::basic::{ConvertedType, Repetition};
use parquet::file::metadata::ParquetMetaData;
use parquet::schema::types::{SchemaDescriptor, Type as Declared};

use super::values::ValueKind;
use crate::tabular::parquet::PLACES_KEY;

/// A field of a record, and the part of the file's schema that holds it.
pub struct Field {
    pub name: String,
    pub node: Node,
}

/// A node of the file's schema. `defined` is the definition level from which the value is not null.
pub enum Node {
    Leaf {
        defined: i16,
        index: usize,
        kind: ValueKind,
    },
    Struct {
        defined: i16,
        members: Vec<(Name, Node)>,
    },
    /// A list, or a map as a list of key-value structs. It has an item from the level after `defined`.
    List {
        defined: i16,
        repeats: i16,
        item: Box<Node>,
        is_map: bool,
    },
}

/// A struct stays whole if one of `columns` reads it, and none reads a member.
pub fn fields(metadata: &ParquetMetaData, columns: &[SourceColumn]) -> Result<Vec<Field>, String> {
    let mut fields = Vec::new();
    for (name, node) in top_level(metadata)? {
        flatten(name.to_string(), node, columns, &mut fields);
    }
    Ok(fields)
}

/// The members of the file's root, with their structs whole.
pub fn top_level(metadata: &ParquetMetaData) -> Result<Vec<(Name, Node)>, String> {
    let descriptor = metadata.file_metadata().schema_descr();
    let entries = metadata.file_metadata().key_value_metadata().into_iter().flatten();
    let recorded = entries.filter(|entry| entry.key == PLACES_KEY).find_map(|entry| entry.value.as_deref());
    let places = recorded.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
    Walk { descriptor, places, next_leaf: 0 }.members(descriptor.root_schema(), Level::default())
}

fn flatten(name: String, mut node: Node, columns: &[SourceColumn], fields: &mut Vec<Field>) {
    let normal = normalized(&name);
    let respelt = || columns.iter().find(|column| normalized(&column.input) == normal);
    let reader = || columns.iter().find(|column| *column.input == name).or_else(respelt);
    let is_beneath = |column: &SourceColumn| {
        normalized(&column.input).strip_prefix(&normal).is_some_and(|rest| rest.starts_with('.'))
    };
    match node {
        Node::Struct { members, .. } if reader().is_none() || columns.iter().any(is_beneath) => {
            return members
                .into_iter()
                .for_each(|(key, node)| flatten(format!("{name}.{key}"), node, columns, fields));
        }
        Node::Leaf { kind: ref mut kind @ ValueKind::Json, .. }
            if reader().is_some_and(|column| column.conversion.ty == Type::String && !column.multiple) =>
        {
            *kind = ValueKind::Text;
        }
        _ => match reader().map(|column| &column.conversion) {
            Some(Conversion { dialect: Some(dialect), .. }) => node.read_as_nested(dialect.ty),
            conversion => {
                conversion.into_iter().for_each(|conversion| node.read_as(conversion.ty.innermost()))
            }
        },
    }
    fields.push(Field { name, node });
}

impl Node {
    /// The file's columns that hold it.
    pub fn leaves(&self) -> Range<usize> {
        match self {
            Self::Leaf { index, .. } => *index..index + 1,
            Self::Struct { members, .. } => {
                let spans = members.iter().map(|(_, member)| member.leaves());
                spans.reduce(|first, last| first.start..last.end).expect("a struct has a member")
            }
            Self::List { item, .. } => item.leaves(),
        }
    }

    /// Has its values, or the items of its lists, read as a column that is `declared` so reads them.
    fn read_as(&mut self, declared: Type) {
        match self {
            Self::Leaf { kind, .. } => *kind = kind.read_as(declared),
            Self::List { item, .. } => item.read_as(declared),
            Self::Struct { .. } => {}
        }
    }

    /// [`read_as`](Self::read_as) for a job's type, which declares every member at every depth.
    fn read_as_nested(&mut self, declared: Type) {
        match (self, declared) {
            (Self::List { item, is_map: false, .. }, Type::Array(inner)) => item.read_as_nested(*inner),
            (Self::List { item, .. }, Type::Map(_, inner)) => {
                if let Self::Struct { members, .. } = &mut **item {
                    members.iter_mut().skip(1).for_each(|(_, value)| value.read_as_nested(*inner));
                }
            }
            (Self::Struct { members, .. }, Type::Struct(fields)) => {
                for (name, member) in members {
                    fields
                        .iter()
                        .filter(|(own, _)| own == name)
                        .for_each(|(_, ty)| member.read_as_nested(*ty));
                }
            }
            (node, _) => node.read_as(declared.erased()),
        }
    }

    /// `None` if it cannot be read.
    pub fn ty(&self) -> Option<Type> {
        match self {
            Self::Leaf { kind, .. } => kind.ty(),
            Self::Struct { members, .. } => {
                members.iter().try_fold(Type::MAP, |map, (_, member)| member.ty().and(Some(map)))
            }
            Self::List { item, is_map, .. } => {
                item.ty().and(Some(if *is_map { Type::MAP } else { Type::ARRAY }))
            }
        }
    }
}

#[derive(Clone, Copy, Default)]
struct Level {
    defined: i16,
    repeats: i16,
    depth: usize,
}

impl Level {
    /// The level of the items of a list that is at this level.
    fn repeated(self) -> Self {
        Self { defined: self.defined + 1, repeats: self.repeats + 1, ..self }
    }

    fn list(self, item: Node, is_map: bool) -> Node {
        Node::List { defined: self.defined, repeats: self.repeats + 1, item: Box::new(item), is_map }
    }
}

struct Walk<'a> {
    descriptor: &'a SchemaDescriptor,
    /// What the metadata has under [`PLACES_KEY`].
    places: BTreeMap<String, u32>,
    next_leaf: usize,
}

impl Walk<'_> {
    fn members(&mut self, group: &Declared, level: Level) -> Result<Vec<(Name, Node)>, String> {
        if level.depth >= MAX_DEPTH {
            return Err(format!("its columns are nested deeper than the limit of {MAX_DEPTH}"));
        }
        let level = Level { depth: level.depth + 1, ..level };
        group
            .get_fields()
            .iter()
            .map(|member| Ok((member.name().into(), self.node(member, level)?)))
            .collect()
    }

    fn node(&mut self, declared: &Declared, outer: Level) -> Result<Node, String> {
        match repetition(declared) {
            Repetition::REQUIRED => self.content(declared, outer),
            Repetition::OPTIONAL => self.content(declared, Level { defined: outer.defined + 1, ..outer }),
            Repetition::REPEATED => Ok(outer.list(self.content(declared, outer.repeated())?, false)),
        }
    }

    /// Lists follow the "backward-compatibility rules" of the format's `LogicalTypes.md`.
    fn content(&mut self, declared: &Declared, level: Level) -> Result<Node, String> {
        if declared.is_primitive() {
            let index = self.next_leaf;
            self.next_leaf += 1;
            let column = self.descriptor.column(index);
            let mut kind = ValueKind::of(&column);
            if let ValueKind::Decimal { scale, places } = &mut kind {
                *places =
                    self.places.get(&column.path().string()).copied().filter(|places| *places <= *scale);
            }
            return Ok(Node::Leaf { defined: level.defined, index, kind });
        }
        let members = |group: &Declared| if group.is_group() { group.get_fields().len() } else { 0 };
        match (declared.get_basic_info().converted_type(), declared.get_fields()) {
            (_, []) => Err(format!("the struct `{}` has no members", declared.name())),
            (ConvertedType::LIST, [inner]) if repetition(inner) == Repetition::REPEATED => {
                let is_wrapper = members(inner) == 1
                    && repetition(&inner.get_fields()[0]) != Repetition::REPEATED
                    && inner.name() != "array"
                    && inner.name() != format!("{}_tuple", declared.name());
                let item = match is_wrapper {
                    true => self.members(inner, level.repeated())?.remove(0).1,
                    false => self.content(inner, Level { depth: level.depth + 1, ..level.repeated() })?,
                };
                Ok(level.list(item, false))
            }
            (ConvertedType::MAP | ConvertedType::MAP_KEY_VALUE, [pairs])
                if repetition(pairs) == Repetition::REPEATED && members(pairs) == 2 =>
            {
                let inner = level.repeated();
                Ok(level.list(
                    Node::Struct { defined: inner.defined, members: self.members(pairs, inner)? },
                    true,
                ))
            }
            _ => Ok(Node::Struct { defined: level.defined, members: self.members(declared, level)? }),
        }
    }
}

fn repetition(declared: &Declared) -> Repetition {
    let info = declared.get_basic_info();
    if info.has_repetition() { info.repetition() } else { Repetition::REQUIRED }
}
