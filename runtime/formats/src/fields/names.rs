//! The field names met in a block, each looked up in the schema once.

use std::ops::{Index, IndexMut};

use clinker_plan::names::normalized;
use clinker_plan::source::SourceColumn;
use clinker_plan::{Name, Type};
use foldhash::{HashMap, HashSet};

use super::{Field, Rank};

/// A source's columns, by the input field that they read.
pub struct Declared<'a> {
    columns: &'a [SourceColumn],
    readers: HashMap<&'a str, Vec<usize>>,
    /// The keys of `readers`, by their normalized form.
    inputs: HashMap<String, Vec<&'a str>>,
    /// The normalized paths that have a declared column beneath them.
    parents: HashSet<String>,
}

impl<'a> Declared<'a> {
    pub fn new(columns: &'a [SourceColumn]) -> Self {
        let mut declared = Self {
            columns,
            readers: HashMap::default(),
            inputs: HashMap::default(),
            parents: HashSet::default(),
        };
        for (index, column) in columns.iter().enumerate() {
            let (readers, normal) =
                (declared.readers.entry(&column.input).or_default(), normalized(&column.input));
            readers.push(index);
            declared.parents.extend(normal.match_indices('.').map(|(dot, _)| normal[..dot].to_owned()));
            if readers.len() == 1 {
                declared.inputs.entry(normal).or_default().push(&column.input);
            }
        }
        declared
    }
}

/// A field name's place in [`Names`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct NameId(u32);

/// Interns the field names of one block.
pub struct Names<'d> {
    declared: &'d Declared<'d>,
    ids: HashMap<Name, NameId>,
    known: Vec<NameInfo<'d>>,
    /// Counts the passes over a record, so that marks need no clearing.
    pass: u64,
    has_variants: bool,
}

/// What the schema says of one field name.
pub struct NameInfo<'d> {
    pub name: Name,
    /// The columns that read it.
    pub columns: &'d [usize],
    /// If none does, the declared names of which it is another spelling, as `Order ID` is of `order_id`.
    pub variant_of: Vec<NameId>,
    /// Whether it may occur more than once.
    pub collects: bool,
    /// Whether an object of this name is a value, and not flattened.
    pub kept_whole: bool,
    /// Whether a `string` column reads it, and so takes the text of any markup inside it.
    pub is_text: bool,
    /// If no column reads it, whether it is carried. That is asked when it first has a value.
    pub(super) carried: Option<bool>,
    marked_in: u64,
    best_rank: Rank,
}

impl<'d> Names<'d> {
    pub fn new(declared: &'d Declared<'d>) -> Self {
        Self { declared, ids: HashMap::default(), known: Vec::new(), pass: 0, has_variants: false }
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
        let takes_maps = readers().any(|column| matches!(column.conversion.ty, Type::Map(..) | Type::Any));
        let normal = normalized(name);
        let inputs = declared.inputs.get(&normal).filter(|_| columns.is_empty());
        let variant_of: Vec<NameId> = inputs.into_iter().flatten().map(|input| self.id(input)).collect();
        self.has_variants |= !variant_of.is_empty();
        let (id, name) = (NameId(self.known.len() as u32), Name::from(name));
        self.known.push(NameInfo {
            name: name.clone(),
            columns,
            collects: !columns.is_empty() && readers().all(|column| column.multiple),
            kept_whole: (takes_maps && !declared.parents.contains(&normal))
                || variant_of.iter().any(|&input| self[input].kept_whole),
            is_text: readers().any(|column| column.conversion.ty == Type::String)
                || variant_of.iter().any(|&input| self[input].is_text),
            variant_of,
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

    /// Gives each declared name that the record lacks to the field that is another spelling of it. The error is a
    /// declared name, and two fields that could each take it.
    pub fn bind_variants(&mut self, fields: &mut [Field]) -> Result<(), [NameId; 3]> {
        if !self.has_variants {
            return Ok(());
        }
        self.clear_marks();
        fields.iter().for_each(|field| _ = self.mark(field.name));
        let mut bound: HashMap<NameId, NameId> = HashMap::default();
        for field in fields {
            let is_absent = |input: &&NameId| self[**input].marked_in != self.pass;
            let Some(&input) = self[field.name].variant_of.iter().find(is_absent) else { continue };
            match *bound.entry(input).or_insert(field.name) {
                other if other != field.name => return Err([input, other, field.name]),
                _ => field.name = input,
            }
        }
        Ok(())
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

impl NameInfo<'_> {
    /// Whether a column may read it, under this spelling or its own.
    pub fn is_declared(&self) -> bool {
        !self.columns.is_empty() || !self.variant_of.is_empty()
    }
}

impl<'d> Index<NameId> for Names<'d> {
    type Output = NameInfo<'d>;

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
