//! Configuration keys, each declared once, and the reading of YAML by those declarations.
//!
//! [`validate`] reports whatever does not fit the declarations. Lowering then reads [`Setting`]s, which
//! quietly give `None` for what has been reported, and adds only the rules that declarations cannot state.

mod document;
mod job;
mod keys;
mod placeholders;
mod setting;
mod validate;

pub use document::Document;
pub use job::slip_for;
pub(crate) use keys::keys;
pub use placeholders::Substituted;
pub use setting::{Setting, is_null};
pub use validate::{expectation, validate};

use crate::diagnostic::Code;

/// The declaration of a configuration key.
#[derive(Clone, Copy, Debug)]
pub struct Key {
    pub name: &'static str,
    pub shape: Shape,
    pub doc: &'static str,
    pub presence: Presence,
    /// The code for a value that is missing or of the wrong shape, in place of the general codes.
    pub code: Option<Code>,
    /// Whether `code` is also for the keys below it. They may hold secrets, so no message quotes a whole map's text.
    pub code_is_inherited: bool,
    /// Values that it no longer takes, each with its replacement.
    pub retired: &'static [(&'static str, &'static str)],
}

/// Whether a key must, may or must not be given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    Optional,
    Required,
    /// Optional, with this default, spelt as in a file.
    Default(&'static str),
    /// Retired or not supported. The key's `doc` says what to do instead.
    Refused(Code),
}

/// The type of a configuration value.
#[derive(Clone, Copy, Debug)]
pub enum Shape {
    /// Any scalar, as its text.
    Text,
    /// Any scalar, as the type that YAML gives it.
    Scalar,
    Flag,
    Int {
        min: i64,
        max: i64,
    },
    Number,
    /// One of these words.
    Word(&'static [&'static str]),
    /// Text whose placeholders are filled in when the run starts.
    DataPath,
    /// The name of a table, whose placeholders are also filled in when the run starts.
    Table,
    /// `node` or `node.port`.
    Reference,
    /// The name of a column.
    Column,
    Cxl,
    /// Text in which the value of a placeholder is escaped by the rules of SQL.
    Sql,
    /// A scalar, list or map of any depth, whose placeholders are filled in when the run starts.
    Template,
    Anything,
    /// A node, which its own query validates.
    Node,
    List(&'static Shape),
    /// A map with keys of the user's choosing.
    Map(&'static Shape),
    /// A map with these keys, in groups so that records can share some.
    Record(&'static [&'static [Key]]),
    /// A record whose further keys depend on its `type`.
    Tagged(&'static Tagged),
    /// One of several shapes. A list, a map or a scalar takes the first choice of its own kind.
    Either(&'static [Shape]),
}

/// A tagged union: a record whose `type` chooses a [`Variant`].
#[derive(Debug)]
pub struct Tagged {
    /// What the variants are, as in "node type".
    pub what: &'static str,
    /// The key that chooses, which is usually [`TYPE`].
    pub tag: &'static Key,
    pub doc: &'static str,
    pub common: &'static [&'static [Key]],
    pub variants: &'static [Variant],
    /// Old names, their present ones, and the code for using one.
    pub renamed: &'static [(&'static str, &'static str, Code)],
}

/// One `type` of a tagged record, and the keys that it adds.
#[derive(Clone, Copy, Debug)]
pub struct Variant {
    pub name: &'static str,
    pub doc: &'static str,
    pub keys: &'static [&'static [Key]],
}

impl Key {
    const HINT: &str = "A hint, with no effect.";

    pub const fn new(name: &'static str, shape: Shape, doc: &'static str) -> Self {
        Self {
            name,
            shape,
            doc,
            presence: Presence::Optional,
            code: None,
            code_is_inherited: false,
            retired: &[],
        }
    }

    /// A key that is known but not accepted. `instead` says what to write.
    pub const fn refused(name: &'static str, code: Code, instead: &'static str) -> Self {
        Self { presence: Presence::Refused(code), ..Self::new(name, Shape::Anything, instead) }
    }

    /// A key that other implementations know.
    pub const fn unsupported(name: &'static str) -> Self {
        Self::refused(name, Code::E506, "this release cannot act on it; remove it")
    }

    pub const fn hint(name: &'static str) -> Self {
        Self::new(name, Shape::Anything, Self::HINT)
    }

    pub fn is_hint(&self) -> bool {
        self.doc == Self::HINT
    }

    /// Whether `name` is this key. A declared name that ends in `*` matches every name with that prefix.
    pub fn is_called(&self, name: &str) -> bool {
        self.name.strip_suffix('*').map_or(self.name == name, |start| name.starts_with(start))
    }

    pub const fn required(self) -> Self {
        Self { presence: Presence::Required, ..self }
    }

    pub const fn default(self, text: &'static str) -> Self {
        Self { presence: Presence::Default(text), ..self }
    }

    pub const fn code(self, code: Code) -> Self {
        Self { code: Some(code), ..self }
    }

    pub const fn code_throughout(self, code: Code) -> Self {
        Self { code_is_inherited: true, ..self.code(code) }
    }

    pub const fn retired(self, retired: &'static [(&'static str, &'static str)]) -> Self {
        Self { retired, ..self }
    }
}

/// Keys are equal if a file spells them alike.
impl PartialEq for Key {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl std::fmt::Display for Key {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(self.name)
    }
}

impl Shape {
    pub const COUNT: Self = Self::Int { min: 0, max: i64::MAX };
    pub const POSITIVE: Self = Self::Int { min: 1, max: i64::MAX };

    /// Whether its placeholders are left for the run.
    pub fn is_deferred(self) -> bool {
        matches!(self, Self::DataPath | Self::Table | Self::Template)
    }
}

impl Tagged {
    /// The variant that `name` means, or meant.
    pub fn variant(&self, name: &str) -> Option<&'static Variant> {
        let name = self.renamed.iter().find(|(old, ..)| *old == name).map_or(name, |(_, new, _)| new);
        self.variants.iter().find(|variant| variant.name == name)
    }
}

pub const TYPE: &Key = &Key::new("type", Shape::Text, "").required();

pub const NOTES: Key = Key::new("_notes", Shape::Anything, "Free notes, which have no effect.");

/// Writes `text` as a YAML scalar that is valid both in a block and between brackets.
pub fn spell(text: &str) -> String {
    match serde_yaml::to_string(text) {
        Ok(spelt) if !text.contains([',', '[', ']', '{', '}', '\n']) => spelt.trim_end().to_owned(),
        _ => serde_json::Value::from(text).to_string(),
    }
}
