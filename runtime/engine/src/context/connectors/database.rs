//! What a run asks of a database.

use std::sync::{Arc, OnceLock};

use clinker_columns::batch::{Column, RowOrigins};
use clinker_columns::error::Result;
use clinker_formats::reader::{Reader, Reading};
use clinker_formats::writer::NamedColumns;
use clinker_plan::database::{ColumnType, DatabaseSink, DatabaseSource, Described};
use clinker_plan::source::SourceColumn;
use clinker_plan::{Cell, Name};
use serde::{Deserialize, Serialize};

use crate::context::Argument;
use clinker_plan::rest::RequestKeys;

/// One connection, which serves either a source or all the sinks of one database. Errors name their node, and
/// never a password. Dropping it undoes whatever was not committed.
pub trait Database: Send {
    fn identity(&self) -> &Identity;

    /// Whether, in this session, a backslash in an ordinary string literal starts an escape.
    fn backslash_escapes(&mut self) -> Result<bool>;

    /// Gives the values that `:NAME` stands for in the user's SQL, from now on. A sink's `query` binds columns instead.
    fn bind(&mut self, arguments: &[Argument]) -> Result<()>;

    fn describe(&mut self, source: &DatabaseSource) -> Result<Described>;

    /// Has [`read`](Self::read) give only the rows that are new since `loaded`, by the cursor of `source`. If there are
    /// any, it returns the place where the reading leaves its position, once it has come to the end.
    fn skip_loaded_rows(
        &mut self,
        source: &DatabaseSource,
        columns: &[SourceColumn],
        loaded: Option<CursorPosition>,
    ) -> Result<Option<Arc<OnceLock<CursorPosition>>>>;

    /// Streams the rows of one snapshot.
    fn read<'a>(self: Box<Self>, source: &DatabaseSource, reading: Reading<'a>) -> Result<Reader<'a>>;

    /// Whether a table that the transaction created can gain a column within it.
    fn can_add_columns(&self) -> bool;

    /// What fills in [`Rows::encoded`] for a table, on all cores, if the database has a bulk format.
    fn encoder(&self) -> Option<RowEncoder>;

    /// Starts the transaction, and applies the save modes of all its sinks. Returns any warnings.
    fn begin(&mut self, sinks: Vec<Loading>) -> Result<Vec<String>>;

    /// Takes the next rows of one of those sinks. A later call may be the one to report their failure.
    fn write(&mut self, sink: usize, rows: Rows) -> Result<()>;

    /// Waits for all rows, and checks the constraints that were put off until the commit.
    fn prepare(&mut self) -> Result<()>;

    /// The name and the content of each state that the database holds.
    fn states(&mut self) -> Result<Vec<(String, Vec<u8>)>>;

    /// Replaces, in the transaction, the state that this connection has locked.
    fn store_state(&mut self, bytes: Vec<u8>) -> Result<()>;

    fn commit(&mut self) -> Result<()>;
}

/// The connection to the database that holds a state, and that state if one is stored.
pub type OpenState = (Box<dyn Database>, Option<Vec<u8>>);

/// How far an incremental database source has read. It is a part of the stored state.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CursorPosition {
    /// The cursor, by its name in the database.
    pub column: String,
    /// The greatest value that has been read.
    pub value: CursorValue,
    /// The columns that each of `rows` was made from, by their names in the database.
    pub hashed: Vec<String>,
    /// A hash of each row that had the value, in ascending order.
    pub rows: Vec<u128>,
}

/// A value as a database returned it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CursorValue {
    Number(String),
    Text(String),
    /// In hexadecimal digits.
    Bytes(String),
}

impl CursorValue {
    pub fn text(&self) -> &str {
        let (Self::Number(text) | Self::Text(text) | Self::Bytes(text)) = self;
        text
    }
}

pub type RowEncoder = fn(&NamedColumns) -> Vec<u8>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
}

/// As the database itself gives it, so that two spellings of one address agree.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Identity {
    /// For SQLite, the file.
    pub server: String,
    pub database: String,
    pub user: String,
}

/// What an id stands for.
#[derive(Clone, Default)]
pub struct DataSource {
    pub url: Option<String>,
    pub user: Option<String>,
    pub password: Option<String>,
    /// Whether `password` is the stars that a catalogue shows in its place.
    pub password_is_masked: bool,
    /// The keys that only the `connection` of a URL has, by name.
    pub store_keys: Vec<(String, String)>,
    pub database: Option<String>,
    pub properties: Vec<(String, String)>,
    /// The `headers`, `query`, `body` and `auth` of a web server.
    pub request: RequestKeys,
    /// Where a relative SQLite path starts.
    pub folder: std::path::PathBuf,
}

/// A sink, as its transaction begins.
#[derive(Clone, Debug)]
pub struct Loading {
    /// As in "sink `stock`".
    pub owner: String,
    pub sink: DatabaseSink,
    /// The listed columns, then the carried ones that have been seen so far.
    pub columns: Vec<(Name, ColumnType)>,
    /// Whether its table loses all its rows first, whatever its data mode.
    pub refreshes: bool,
}

/// Some consecutive rows of a sink. They have its listed columns first, and under `delete_when` [`Rows::DELETES`] last.
pub struct Rows {
    pub table: NamedColumns,
    pub origins: RowOrigins,
    /// Empty if they have not been encoded.
    pub encoded: Vec<u8>,
}

impl Rows {
    /// The name of a column of bools, which say whether a row deletes its key. No table can have such a column.
    pub const DELETES: &str = "\0deletes";

    /// The column [`DELETES`](Self::DELETES), if the rows have it.
    pub fn deletes(&self) -> Option<&Column> {
        self.table.columns.last().filter(|(name, _)| **name == *Self::DELETES).map(|(_, column)| &**column)
    }

    /// Whether `row` deletes its key.
    pub fn is_deletion(&self, row: usize) -> bool {
        self.deletes().is_some_and(|column| matches!(column.cell(row), Cell::Bool(true)))
    }

    pub fn new(table: NamedColumns, origins: RowOrigins) -> Self {
        Self { table, origins, encoded: Vec::new() }
    }
}
