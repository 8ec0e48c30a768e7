//! The field names met in a block, each looked up in the schema once.

use std::ops::{Index, IndexMut};

use clinker_plan::source::SourceColumn;
use clinker_plan::{Name, Type};
use foldhash::{HashMap, HashSet};

use super::{Field, Rank};

/// A source's columns, by the input field that they read.
pub struct Declared<'a> {
    columns: &'a [SourceColumn],
    readers: HashMap<&'a str, Vec<usize>>,
    /// The paths that have a declared column beneath them.
    parents: HashSet<&'a str>,
}

impl<'a> Declared<'a> {
    pub fn new(columns: &'a [SourceColumn]) -> Self {
        let mut declared = Self { columns, readers: HashMap::default(), parents: HashSet::default() };
        for (index, column) in columns.iter().enumerate() {
            declared.readers.entry(&column.input).or_default().push(index);
            declared.parents.extend(column.input.match_indices('.').map(|(dot, _)| &column.input[..dot]));
        }
        declared
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct NameId(u32);

pub struct Names<'d> {
    declared: &'d Declared<'d>,
    ids: HashMap<Name, NameId>,
    known: Vec<Known<'d>>,
    /// Counts the passes over a record, so that marks need no clearing.
    pass: u64,
}

pub struct Known<'d> {
    pub name: Name,
    /// The columns that read it.
    pub columns: &'d [usize],
    /// Whether it may occur more than once.
    pub collects: bool,
    /// Whether an object of this name is a value, and not flattened.
    pub kept_whole: bool,
    /// If no column reads it, whether it is carried. That is asked when it first has a value.
    pub(super) carried: Option<bool>,
    marked_in: u64,
    best_rank: Rank,
}

impl<'d> Names<'d> {
    pub fn new(declared: &'d Declared<'d>) -> Self {
        Self { declared, ids: HashMap::default(), known: Vec::new(), pass: 0 }
    }

    pub fn declared_count(&self) -> usize {
        self.declared.columns.len()
    }

    pub fn id(&mut self, name: &str) -> NameId {
        if let Some(&id) = self.ids.get(name) {
            return id;
        }
        let declared = self.declared;
        let columns = declared.readers.get(name).map_or(&[][..], Vec::as_slice);
        let readers = || columns.iter().map(|&index| &declared.columns[index]);
        let takes_maps = readers().any(|column| matches!(column.conversion.ty, Type::Map | Type::Any));
        let (id, name) = (NameId(self.known.len() as u32), Name::from(name));
        self.known.push(Known {
            name: name.clone(),
            columns,
            collects: !columns.is_empty() && readers().all(|column| column.multiple),
            kept_whole: takes_maps && !declared.parents.contains(&*name),
            carried: None,
            marked_in: 0,
            best_rank: Rank::Outer,
        });
        self.ids.insert(name, id);
        id
    }

    #[inline]
    pub fn clear_marks(&mut self) {
        self.pass += 1;
    }

    /// Marks the name, and says whether it was unmarked.
    #[inline]
    pub fn mark(&mut self, id: NameId) -> bool {
        let pass = self.pass;
        std::mem::replace(&mut self[id].marked_in, pass) != pass
    }

    /// Drops each field that one of the same name outranks.
    pub fn settle_conflicts(&mut self, fields: &mut Vec<Field>) {
        self.clear_marks();
        for field in fields.iter() {
            if self.mark(field.name) || field.rank > self[field.name].best_rank {
                self[field.name].best_rank = field.rank;
            }
        }
        fields.retain(|field| field.rank == self[field.name].best_rank);
    }
}

impl<'d> Index<NameId> for Names<'d> {
    type Output = Known<'d>;

    #[inline]
    fn index(&self, id: NameId) -> &Self::Output {
        &self.known[id.0 as usize]
    }
}

impl IndexMut<NameId> for Names<'_> {
    #[inline]
    fn index_mut(&mut self, id: NameId) -> &mut Self::Output {
        &mut self.known[id.0 as usize]
    }
}
