//! Database sources and sinks: how to connect, what to read, and what to do to a table.

mod address;
mod parameters;
pub mod quoting;
mod secrets;
pub mod sql;
#[cfg(test)]
mod tests;
mod unresolved;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::fmt::{self, Display, Formatter};

use serde::{Deserialize, Serialize};

pub use address::{Address, Engine, Server};
pub use parameters::{BadParameter, Parameters};
pub use secrets::without_secrets;
pub use unresolved::{Resolver, UnresolvedSink, UnresolvedSource};

use crate::deferred::Piece;
use crate::expr::Expression;
use crate::{Deferred, Name, Slot, Type};

/// Resolved when the run starts. It has a `url`, a `datasource`, or both.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Connection {
    pub url: Option<Deferred>,
    pub user: Option<Deferred>,
    pub password: Option<Deferred>,
    pub database: Option<Deferred>,
    pub properties: Vec<(String, Deferred)>,
    /// The id of the entry that supplies whatever the others leave out.
    pub datasource: Option<Deferred>,
}

/// What a source reads from a database.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DatabaseSource<Table = TableName, Sql = String> {
    pub connection: Connection,
    pub rows: Selection<Table, Sql>,
    /// What follows `WHERE`.
    pub condition: Option<Sql>,
    pub bounds: Option<Bounds>,
    /// If only new rows are read: the declared column whose value tells them.
    pub cursor: Option<Slot>,
    /// Whether its columns were learned from the database, which must then still have exactly those.
    pub learned: bool,
}

/// Limits a query to the rows whose value in a number column lies in a range, both ends included.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bounds {
    pub column: Name,
    /// The digits of a decimal number, as is `upper`.
    pub lower: Option<String>,
    pub upper: Option<String>,
}

/// The rows that a database source reads.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Selection<Table = TableName, Sql = String> {
    Table(Table),
    Query(Sql),
}

/// What a sink writes to a database.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DatabaseSink<Table = TableName, Sql = String> {
    pub connection: Connection,
    pub load: Load<Table, Sql>,
    pub data_mode: DataMode<Sql>,
    /// The statements to run after the rows of all the database's sinks.
    pub after_sql: Option<Sql>,
    /// What the sink's `schema` says of its columns, by output name.
    pub declared: BTreeMap<Name, ColumnType>,
}

/// How rows get into a database: into a table, or by a statement of the user.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Load<Table = TableName, Sql = String> {
    Table(TableLoad<Table>),
    /// Runs once for each row. See [`sql::bind`].
    Query(Sql),
}

/// The table that a sink writes, and how.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TableLoad<Table = TableName> {
    pub table: Table,
    pub schema_mode: SchemaMode,
    /// Output names. Empty if rows are only inserted.
    pub key: Vec<Name>,
    /// Whether the key is a source's, and so gives way to that of a table that exists.
    pub key_is_inherited: bool,
    pub upsert: bool,
    pub merge: MergeRules,
}

/// How a sink's rows meet those of a table, beyond a plain insert or upsert.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct MergeRules {
    /// The output column whose greatest value wins, among the rows of one key and against the stored row.
    pub newest_by: Option<Name>,
    /// Over the incoming columns. If it is true of a key's winning row, the key is deleted.
    pub delete_when: Option<Expression>,
    /// Whether the table gains each written column that it lacks.
    pub adds_columns: bool,
}

impl<Table> TableLoad<Table> {
    /// Whether a row whose key exists updates it.
    pub fn upserts(&self) -> bool {
        self.upsert && !self.key.is_empty()
    }
}

impl MergeRules {
    /// Whether one row must be chosen for each key before any is written.
    pub fn picks_winners(&self) -> bool {
        self.newest_by.is_some() || self.delete_when.is_some()
    }
}

/// What is done about a table's definition before a load.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SchemaMode {
    CreateIfMissing,
    Recreate,
    ErrorIfMissing,
    Ignore,
}

/// What is done about a table's rows before a load.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum DataMode<Sql = String> {
    Append,
    Drop,
    /// The statements to run first.
    Custom(Sql),
    ErrorIfAny,
}

/// The type of a column in a table that a sink creates.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ColumnType {
    /// Erased.
    #[serde(with = "by_name")]
    pub ty: Type,
    pub precision: Option<u32>,
    pub scale: Option<u32>,
}

/// The columns of a table or query, all nullable, and the keys of a table.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Described {
    pub columns: Vec<(Name, ColumnType)>,
    pub primary_key: Vec<Name>,
    pub unique_keys: Vec<Vec<Name>>,
}

/// The parts of `[[database.]schema.]name`, never none.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TableName(Vec<String>);

impl From<Type> for ColumnType {
    fn from(ty: Type) -> Self {
        Self { ty: ty.erased(), precision: ty.digits().precision, scale: ty.digits().scale }
    }
}

/// Stores an erased type as one word. A job's learned columns are among a plan's sources, whose form never changes.
mod by_name {
    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    use crate::Type;

    pub fn serialize<S: Serializer>(ty: &Type, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(ty.name())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Type, D::Error> {
        // Format 1 has `DateTime` for `date_time`.
        let word = String::deserialize(deserializer)?.replace('_', "");
        let is_named = |ty: &Type| ty.name().replace('_', "").eq_ignore_ascii_case(&word);
        Type::ERASED.into_iter().find(is_named).ok_or_else(|| D::Error::custom("an unknown type"))
    }

    #[test]
    fn the_types_that_format_1_learned_are_read() {
        use serde::de::value::{Error, StrDeserializer};
        let read = |word| deserialize(StrDeserializer::<Error>::new(word));
        assert_eq!(
            ["Decimal", "DateTime", "date_time"].map(read),
            [Type::DECIMAL, Type::DateTime, Type::DateTime].map(Ok)
        );
    }
}

impl TableName {
    /// A part in double quotes or backticks may hold dots. The error says what is wrong.
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        Self::with_values(&[text.to_owned()], &[])
    }

    /// The name made of `texts` with one of `values` between each two. Only the texts decide where a part ends.
    pub fn with_values(texts: &[String], values: &[String]) -> Result<Self, &'static str> {
        const MALFORMED: &str = "has a part that is empty or holds a NUL";
        if texts.iter().chain(values).any(|text| text.contains('\0')) {
            return Err(MALFORMED);
        }
        // A NUL keeps each value's place.
        let (whole, mut values) = (texts.join("\0"), values.iter());
        let (mut parts, mut rest) = (Vec::<String>::new(), Some(whole.as_str()));
        while let Some(text) = rest {
            let end = text.find('.').unwrap_or(text.len());
            let (part, after) = quoted_part(text).unwrap_or(text.split_at(end));
            let mut pieces = part.split('\0');
            let first = pieces.next().unwrap_or_default().to_owned();
            parts.push(pieces.zip(&mut values).fold(first, |part, (text, value)| part + value + text));
            rest = after.strip_prefix('.');
        }
        if parts.iter().any(String::is_empty) {
            Err(MALFORMED)
        } else if parts.len() > 3 {
            Err("has more than three parts")
        } else {
            Ok(Self(parts))
        }
    }

    /// The first variable of `name` whose value would decide where a part of the name ends. Only a placeholder
    /// that is the whole name may do that.
    pub fn splitting_variable(name: &Deferred, value: impl Fn(&str) -> Option<String>) -> Option<&str> {
        let Ok(plain) = name.bind(|_| Ok::<_, Infallible>(Some("x".to_owned())));
        let pieces = Vec::from_iter(name.0.iter().filter(|piece| **piece != Piece::Text(String::new())));
        let count_parts = |variable: &str, value: &str| {
            let text =
                plain.resolve(|other| Some(if other == variable { value } else { "x" }.to_owned())).ok()?;
            Self::parse(&text).ok().map(|name| name.0.len())
        };
        pieces.iter().filter(|_| pieces.len() > 1).copied().find_map(|piece| {
            let Piece::Variable { name: variable, .. } = piece else { return None };
            let value = value(variable)?;
            let splits = value.contains('.') && count_parts(variable, &value) != count_parts(variable, "x");
            (splits || value.contains(['"', '`'])).then_some(variable.as_str())
        })
    }

    pub fn parts(&self) -> &[String] {
        &self.0
    }

    pub fn name(&self) -> &str {
        &self.0[self.0.len() - 1]
    }

    pub fn schema(&self) -> Option<&str> {
        self.0.iter().rev().nth(1).map(String::as_str)
    }

    /// Another table of the same schema.
    pub fn sibling(&self, name: &str) -> Self {
        Self(self.0[..self.0.len() - 1].iter().cloned().chain([name.to_owned()]).collect())
    }
}

fn quoted_part(text: &str) -> Option<(&str, &str)> {
    let quote = text.chars().next().filter(|first| matches!(first, '"' | '`'))?;
    text[1..].split_once(quote).filter(|(_, after)| after.is_empty() || after.starts_with('.'))
}

impl Display for TableName {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0.join("."))
    }
}

/// As it was written, less any secret.
impl Display for Connection {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match (&self.url, &self.datasource) {
            (Some(url), _) => out.write_str(&without_secrets(&url.to_string())),
            (None, id) => id.iter().try_for_each(|id| write!(out, "data source {id}")),
        }
    }
}

impl<Table: Display, Sql> Display for Selection<Table, Sql> {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Table(table) => write!(out, "table `{table}`"),
            Self::Query(_) => out.write_str("its `query`"),
        }
    }
}

impl<Table: Display, Sql> Display for Load<Table, Sql> {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Table(load) => write!(out, "table `{}`", load.table),
            Self::Query(_) => out.write_str("its `query`"),
        }
    }
}

impl SchemaMode {
    pub const ALL: [Self; 4] = [Self::CreateIfMissing, Self::Recreate, Self::ErrorIfMissing, Self::Ignore];

    pub fn name(self) -> &'static str {
        match self {
            Self::CreateIfMissing => "create_schema_when_not_exist",
            Self::Recreate => "recreate_schema",
            Self::ErrorIfMissing => "error_when_schema_not_exist",
            Self::Ignore => "ignore",
        }
    }
}

impl DataMode<Deferred> {
    pub const ALL: [Self; 4] =
        [Self::Append, Self::Drop, Self::Custom(Deferred(Vec::new())), Self::ErrorIfAny];
}

impl<Sql> DataMode<Sql> {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Append => "append_data",
            Self::Drop => "drop_data",
            Self::Custom(_) => "custom_processing",
            Self::ErrorIfAny => "error_when_data_exists",
        }
    }
}
