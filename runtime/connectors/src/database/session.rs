//! What each engine must provide. Save modes, keys and the choice of columns are written once, above it.

use std::time::Duration;

use clinker_engine::database::Rows;
use clinker_plan::database::{ColumnType, Engine, TableName};
use clinker_plan::{Name, Type};

use super::arguments::Arguments;
use super::dialect;
use super::key_log::KeyLog;
use super::storage::Storage;

/// The result of a database call. Its error is the cause alone. The caller names the node and the table.
pub type DbResult<T> = Result<T, String>;

/// Blocks of rows that have the same columns. An error means that the load is given up.
pub type Blocks<'a> = &'a mut dyn Iterator<Item = DbResult<Rows>>;

/// One connection to a database. Dropping it undoes whatever was not committed.
pub trait Session {
    fn engine(&self) -> Engine;

    fn canceller(&self) -> Canceller;

    /// After a failure: whether the database has gone away or is held by another, and so did not refuse the statement.
    fn is_unavailable(&mut self) -> bool;

    /// Gives the values that `:NAME` stands for in what is passed to `execute`, `columns` and `fetch`.
    fn bind(&mut self, arguments: Arguments);

    fn execute(&mut self, sql: &str) -> DbResult<()>;

    /// `None` if there is no such table.
    fn definition(&mut self, table: &TableName) -> DbResult<Option<TableDefinition>>;

    /// The other tables whose rows may go or change when all rows of `table` are deleted.
    fn dependents(&mut self, table: &TableName) -> DbResult<Vec<Dependent>>;

    /// The columns of a query.
    fn columns(&mut self, sql: &str) -> DbResult<Vec<ResultColumn>>;

    /// What is known of where the `count` parameters of a statement go.
    fn parameters(&mut self, _sql: &str, count: usize) -> DbResult<Vec<Storage>> {
        Ok(vec![Storage::Other; count])
    }

    /// Shows `visit` each field of each row, with its column, for as long as it returns true.
    fn fetch(&mut self, sql: &str, visit: &mut dyn FnMut(usize, Field<'_>) -> bool) -> DbResult<()>;

    /// For each row, runs the steps in turn until one of them finds or changes a row.
    fn each_row(&mut self, steps: &[Step], rows: &Rows) -> DbResult<()>;

    /// Runs a sink's own statement for each row. `columns` says where each column of `rows` goes.
    fn run_query(&mut self, step: &Step, _columns: &[&TableColumn], rows: Rows) -> DbResult<()> {
        self.each_row(std::slice::from_ref(step), &rows)
    }

    /// Inserts or upserts by the quickest way that the engine has.
    fn load(&mut self, insert: &Insert<'_>, blocks: Blocks<'_>) -> DbResult<()>;

    /// Drops and creates tables, and starts the transaction. Returns the name under which each table is filled.
    fn begin(&mut self, tables: &[NewTable<'_>], _: Scripts) -> Result<Vec<TableName>, (usize, String)>;

    /// Called after the last row, and before any `after_sql`.
    fn end_rows(&mut self) -> DbResult<()> {
        Ok(())
    }

    /// Does all that can fail before the commit.
    fn prepare(&mut self) -> DbResult<()>;

    fn commit(&mut self) -> DbResult<()> {
        self.execute("COMMIT")
    }
}

/// Stops the statement that is running, from another thread.
pub struct Canceller {
    pub stop: Box<dyn FnOnce() + Send>,
    /// How long to wait for the rollback.
    pub patience: Duration,
}

impl Canceller {
    pub fn of_server(stop: impl FnOnce() + Send + 'static) -> Self {
        Self { stop: Box::new(stop), patience: Duration::from_secs(2) }
    }
}

/// One value of a fetched row, as the driver gives it.
#[derive(Clone, Copy, Debug)]
pub enum Field<'a> {
    Null,
    Int(i64),
    Float(f64),
    /// Meant to be UTF-8.
    Text(&'a [u8]),
    Binary(&'a [u8]),
}

/// A column of a query's result.
#[derive(Clone, Debug)]
pub struct ResultColumn {
    pub name: Name,
    /// `Any` where only the values can tell.
    pub ty: ColumnType,
    pub form: Form,
}

/// What there is to know of a fetched column beyond our type for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Plain,
    /// An instant that is fetched in UTC.
    Instant,
    /// An instant that MySQL prints in the session's zone, where an hour may come twice.
    LocalInstant,
    /// A MySQL `float`, which the server prints with six digits.
    Single,
    /// PostgreSQL's `money`, which it prints in the server's locale.
    Money,
    /// A PostgreSQL array, with the type of its elements.
    Array(Type),
}

/// The columns and keys of a table that exists.
#[derive(Clone, Debug, Default)]
pub struct TableDefinition {
    /// Identifies the table, however its name was written.
    pub id: String,
    pub columns: Vec<TableColumn>,
    pub primary_key: Vec<KeyPart>,
    /// The other unique indexes that cover whole columns of all rows.
    pub unique_keys: Vec<Vec<KeyPart>>,
    /// Whether the engine's quickest statement would treat it differently from a plain `INSERT` or `UPDATE`.
    pub is_unusual: bool,
    pub is_view: bool,
    /// Whether other tables inherit from it. Its queries then show their rows, which its keys do not cover.
    pub has_children: bool,
    /// The table's storage engine, if that cannot roll back.
    pub without_rollback: Option<String>,
}

/// A column of a table that exists.
#[derive(Clone, Debug, Default)]
pub struct TableColumn {
    pub name: Name,
    pub storage: Storage,
    /// The column's type, as the engine names it.
    pub type_name: String,
    /// The column's collation in MySQL, whose indexes have none of their own.
    pub collation: Option<String>,
    pub is_not_null: bool,
    /// Whether the engine stores a value of its own, such as the next id, when it is given null.
    pub fills_null: bool,
    /// Whether the engine's upsert fails without a value for it, even where it would only update.
    pub is_required: bool,
    /// Whether an `INSERT` with no list of columns passes it over.
    pub is_hidden: bool,
    /// For a type whose rules only the server knows: an SQL condition that holds if the column keeps the text
    /// named `written`.
    pub read_back_test: Option<String>,
}

impl From<Name> for TableColumn {
    fn from(name: Name) -> Self {
        Self { name, ..Self::default() }
    }
}

/// A column of a unique index.
#[derive(Clone, Debug)]
pub struct KeyPart {
    pub name: Name,
    /// The index's own collation, quoted.
    pub collation: Option<String>,
    /// Whether the index may take two different texts for one.
    pub merges: bool,
}

impl KeyPart {
    /// The column, as an operand that compares as the index does.
    pub fn compared(&self, engine: Engine) -> String {
        let collation = self.collation.as_ref().map(|collation| format!(" COLLATE {collation}"));
        dialect::name(engine, &self.name) + &collation.unwrap_or_default()
    }
}

pub fn key_names(key: &[KeyPart]) -> impl Iterator<Item = &Name> {
    key.iter().map(|part| &part.name)
}

impl TableDefinition {
    /// Takes the parts of the unique indexes, each after its index's name, in index order. An index with a part
    /// that is no column is left out.
    pub fn add_keys(&mut self, parts: Vec<(String, Option<KeyPart>)>, primary: &str) {
        for index in parts.chunk_by(|a, b| a.0 == b.0) {
            match index.iter().map(|(_, part)| part.clone()).collect() {
                Some(key) if index[0].0 == primary => self.primary_key = key,
                key => self.unique_keys.extend(key),
            }
        }
    }
}

/// A table that inherits from another, or whose foreign key to it has an `ON DELETE` action.
pub struct Dependent {
    /// The dependent table's [`TableDefinition::id`].
    pub id: String,
    pub name: String,
    /// `None` if it inherits.
    pub action: Option<String>,
    /// A `FROM` list that gives the rows at risk.
    pub rows: String,
}

/// A statement, and the column that each of its parameters takes.
pub struct Step {
    pub sql: String,
    pub columns: Vec<usize>,
}

/// What the statements that insert or upsert rows into one table are made from.
pub struct Insert<'a> {
    pub table: &'a TableName,
    pub definition: &'a TableDefinition,
    /// The table's column for each column of the rows.
    pub columns: Vec<&'a TableColumn>,
    /// Indexes into `columns`. Empty unless an index guards the key.
    pub key: &'a [usize],
    /// The index's part for each of `key`.
    pub key_parts: &'a [KeyPart],
    pub upserts: bool,
    /// Present if the rows, of which there is then one for each key, are merged.
    pub merging: Option<Merging>,
    /// Where the keys must be recorded, if the index may merge them.
    pub key_log: Option<&'a KeyLog>,
}

/// How an upsert goes by `newest_by` and `delete_when`.
pub struct Merging {
    /// The index into the rows' columns, and the type, of the one whose greater value wins.
    pub newest_by: Option<(usize, Type)>,
    /// Whether the rows end in [`Rows::DELETES`].
    pub deletes: bool,
    /// Whether a text fills a key column of another type, which may take two texts for one value.
    pub has_text_for_key: bool,
}

/// A table that the run creates.
pub struct NewTable<'a> {
    pub name: &'a TableName,
    pub columns: &'a [(Name, ColumnType)],
    pub key: &'a [Name],
    pub replaces: bool,
    /// Whether it must exist once the transaction has committed, even if that makes it outlast a failure.
    pub stays: bool,
}

/// The most that the run's own SQL, in `custom_sql`, `after_sql` and queries, may do to a new table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scripts {
    None,
    Use,
    Define,
}

/// [`Session::begin`] for an engine that rolls definitions back like rows.
pub fn begin_with_tables(
    session: &mut dyn Session,
    begin: &str,
    tables: &[NewTable<'_>],
) -> Result<Vec<TableName>, (usize, String)> {
    session.execute(begin).map_err(|cause| (0, cause))?;
    create_in_place(session, tables, "")
}

pub fn create_in_place(
    session: &mut dyn Session,
    tables: &[NewTable<'_>],
    key_collation: &str,
) -> Result<Vec<TableName>, (usize, String)> {
    let engine = session.engine();
    let mut create = |table: &NewTable<'_>| {
        if table.replaces {
            session.execute(&format!("DROP TABLE {}", dialect::table(engine, table.name)))?;
        }
        let (name, body) =
            (dialect::table(engine, table.name), dialect::table_body(engine, table, key_collation));
        session.execute(&format!("CREATE TABLE {name} {body}")).map(|()| table.name.clone())
    };
    tables.iter().enumerate().map(|(index, table)| create(table).map_err(|cause| (index, cause))).collect()
}

/// The first field that a query gives, as text.
pub fn first_field(session: &mut dyn Session, sql: &str) -> DbResult<Option<String>> {
    let mut first = None;
    session.fetch(sql, &mut |_, field| {
        first.get_or_insert_with(|| match field {
            Field::Null => String::new(),
            Field::Int(value) => value.to_string(),
            Field::Float(value) => value.to_string(),
            Field::Text(bytes) | Field::Binary(bytes) => String::from_utf8_lossy(bytes).into_owned(),
        });
        true
    })?;
    Ok(first)
}

/// Adds the place of a row to the reason why it was refused.
pub fn at_row(rows: &Rows, row: usize, cause: impl std::fmt::Display) -> String {
    format!("{cause} (row {} of the source)", rows.origins.get(row).row)
}

/// Finds `wanted` among `names`: exactly, or else ignoring case.
pub fn find_column<'a>(
    names: impl Iterator<Item = &'a Name> + Clone,
    wanted: &str,
) -> DbResult<Option<usize>> {
    let matching = |is_match: &dyn Fn(&str) -> bool| -> Vec<usize> {
        names.clone().enumerate().filter(|(_, name)| is_match(name)).map(|(index, _)| index).collect()
    };
    let mut found = matching(&|name| name == wanted);
    if found.is_empty() {
        let wanted = wanted.to_lowercase();
        found = matching(&|name| name.to_lowercase() == wanted);
    }
    match found[..] {
        [] | [_] => Ok(found.first().copied()),
        _ => Err(format!("{} of its columns go by the name `{wanted}`", found.len())),
    }
}

/// The names in backticks, for a message.
pub fn listed<'a>(names: impl IntoIterator<Item = &'a Name>) -> String {
    names.into_iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ")
}
