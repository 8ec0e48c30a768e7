//! What is known of a value beside its type: whether it can be null, and which values it can be.
//!
//! Facts hold no span, so that an edit which keeps a node's facts leaves the checks of its readers standing.

use std::sync::{Arc, LazyLock};

use clinker_grammar::cxl::quote;
use clinker_plan::{Name, Slot, Type, Value};

use crate::diagnostic::Loc;

/// The facts about a column or an expression. By default nothing is known.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Facts {
    pub nullness: Nullness,
    /// What it can be when it is not null.
    pub values: Option<ValueSet>,
    /// `values` as it would be if no condition had narrowed it.
    pub unnarrowed: Option<ValueSet>,
    /// Whether it is a string column just as a CSV source read it, in which an empty cell is `""`.
    pub is_csv_text: bool,
}

/// Whether a value can be null.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Nullness {
    Never,
    #[default]
    Unknown,
    Maybe(Arc<NullOrigin>),
}

/// Where a null comes from.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct NullOrigin {
    /// The node's name in a plan.
    pub node: Name,
    /// A position in that node's [`Report::null_origins`](super::Report::null_origins).
    pub index: u32,
    /// What follows "null when".
    pub cause: String,
}

/// A few strings, ints or bools, each once and in the order in which they were first written.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct ValueSet(Arc<Vec<Value>>);

impl Facts {
    /// The facts about a value that is never null, and of which no more is known.
    pub const NEVER_NULL: Self = Self::with(Nullness::Never);

    pub const fn with(nullness: Nullness) -> Self {
        Self { nullness, values: None, unnarrowed: None, is_csv_text: false }
    }

    pub fn new(nullness: Nullness, values: Option<ValueSet>) -> Self {
        Self { nullness, unnarrowed: values.clone(), values, is_csv_text: false }
    }

    /// The facts about the column at `slot`. A column beyond the end of `columns` is unknown.
    pub fn of_column(columns: &[Self], slot: Slot) -> Self {
        columns.get(slot.index()).cloned().unwrap_or_default()
    }

    pub fn is_never_null(&self) -> bool {
        self.nullness == Nullness::Never
    }

    /// Where its null comes from, if it is known to have one at times.
    pub fn null_origin(&self) -> Option<&NullOrigin> {
        if let Nullness::Maybe(origin) = &self.nullness { Some(origin) } else { None }
    }

    /// The same facts about a value that has been computed or copied, and so is no longer as a source read it.
    pub fn copied(&self) -> Self {
        Self { is_csv_text: false, ..self.clone() }
    }

    /// Adds what the type says: a bool is true or false.
    pub fn typed(self, ty: Type) -> Self {
        static BOOLS: LazyLock<ValueSet> = LazyLock::new(|| ValueSet(vec![true.into(), false.into()].into()));
        if ty != Type::Bool {
            return self;
        }
        let or_both = |values: Option<ValueSet>| values.or_else(|| Some(BOOLS.clone()));
        Self { values: or_both(self.values), unnarrowed: or_both(self.unnarrowed), ..self }
    }

    /// The facts about a value that is either of the two.
    pub fn join(&self, other: &Self) -> Self {
        let union = |one: &Option<ValueSet>, other: &Option<ValueSet>| one.as_ref()?.union(other.as_ref()?);
        Self {
            nullness: self.nullness.join(&other.nullness),
            values: union(&self.values, &other.values),
            unnarrowed: union(&self.unnarrowed, &other.unnarrowed),
            is_csv_text: false,
        }
    }

    /// The join of `all`, of which there must be one for anything to be known.
    pub fn join_all(all: impl IntoIterator<Item = Self>) -> Self {
        all.into_iter().reduce(|joined, facts| joined.join(&facts)).unwrap_or_default().copied()
    }

    /// The facts about one value, of which both `self` and `other` are true.
    pub fn meet(&self, other: &Self) -> Self {
        let nullness = if other.is_never_null() { Nullness::Never } else { self.nullness.clone() };
        let values = match (&self.values, &other.values) {
            (Some(own), Some(others)) => Some(own.retained(|value| others.contains(value))),
            (own, others) => own.clone().or_else(|| others.clone()),
        };
        Self { nullness, values, ..self.clone() }
    }

    /// `ty` as a schema would declare it, given these facts.
    pub fn type_name(&self, ty: Type) -> String {
        match self.nullness {
            Nullness::Maybe(_) if !matches!(ty, Type::Null | Type::Any) => format!("nullable({ty})"),
            _ => ty.to_string(),
        }
    }
}

impl NullOrigin {
    pub fn loc(&self) -> Loc {
        Loc::NullOrigin { node: self.node.clone(), index: self.index }
    }
}

impl Nullness {
    /// The worse of the two.
    pub fn join(&self, other: &Self) -> Self {
        match (self, other) {
            (Self::Maybe(_), _) | (_, Self::Never) => self.clone(),
            _ => other.clone(),
        }
    }
}

impl ValueSet {
    pub const MAX_MEMBERS: usize = 64;

    /// `None` if there are too many, or if one is no string, int or bool.
    pub fn new(values: impl IntoIterator<Item = Value>) -> Option<Self> {
        let mut members = Vec::new();
        for value in values {
            if !members.contains(&value) {
                (members.len() < Self::MAX_MEMBERS && Self::admits(value.ty())).then_some(())?;
                members.push(value);
            }
        }
        Some(Self(members.into()))
    }

    /// Whether values of this type can be members.
    pub fn admits(ty: Type) -> bool {
        matches!(ty, Type::String | Type::Int | Type::Bool)
    }

    pub fn union(&self, other: &Self) -> Option<Self> {
        if self == other { Some(self.clone()) } else { Self::new(self.iter().chain(other.iter()).cloned()) }
    }

    /// The members that `keep` accepts.
    pub fn retained(&self, keep: impl Fn(&Value) -> bool) -> Self {
        Self(Arc::new(self.iter().filter(|value| keep(value)).cloned().collect()))
    }

    /// The members as CXL literals, with commas.
    pub fn spelt(&self) -> String {
        self.iter().map(spell_literal).collect::<Vec<_>>().join(", ")
    }
}

impl std::ops::Deref for ValueSet {
    type Target = [Value];

    fn deref(&self) -> &[Value] {
        &self.0
    }
}

/// Null, or a member of a value set, as a CXL literal.
pub fn spell_literal(value: &Value) -> String {
    match value {
        Value::Null => "null".to_owned(),
        Value::String(text) => quote(text),
        other => other.to_string(),
    }
}
