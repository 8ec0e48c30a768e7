//! A source: its statement, its columns and its rows.

use clinker_columns::error::{Result, RunError};
use clinker_plan::database::{Bounds, ColumnType, DatabaseSource, Described, Engine, Selection, sql};
use clinker_plan::source::SourceColumn;
use clinker_plan::{Name, Type};

use super::cursor::NewRows;
use super::dialect;
use super::gather::{BlockBuilder, FetchedBlock};
use super::session::{
    DbResult, Field, Form, KeyPart, ResultColumn, Session, TableDefinition, find_column, first_field,
    key_names, listed,
};

/// A source's table or query, under its condition.
pub struct Selected {
    /// The statement that gives all of its columns.
    sql: String,
    /// For a table, also what follows the list of columns.
    table: Option<(TableDefinition, String)>,
    pub columns: Vec<ResultColumn>,
}

pub fn describe(session: &mut dyn Session, source: &DatabaseSource, owner: &str) -> Result<Described> {
    let mut describe = || {
        let mut selected = Selected::of(session, source)?;
        selected.sample(session)?;
        let table =
            selected.table.map(|(table, _)| table).filter(|table| !table.has_children).unwrap_or_default();
        let known = |ResultColumn { name, ty, .. }| {
            (name, if ty.ty == Type::Null { Type::String.into() } else { ty })
        };
        let is_not_null = |part: &KeyPart| {
            table.columns.iter().any(|column| column.name == part.name && column.is_not_null)
        };
        let unique_keys = table.unique_keys.iter().filter(|key| key.iter().all(is_not_null));
        Ok(Described {
            columns: selected.columns.into_iter().map(known).collect(),
            primary_key: key_names(&table.primary_key).cloned().collect(),
            unique_keys: unique_keys.map(|key| key_names(key).cloned().collect()).collect(),
        })
    };
    describe().map_err(|cause| failure(source, owner, cause))
}

/// Hands `send` one block after another, until it returns false.
pub fn read(
    session: &mut dyn Session,
    source: &DatabaseSource,
    columns: &[SourceColumn],
    block_bytes: usize,
    send: &mut dyn FnMut(FetchedBlock) -> bool,
) -> DbResult<()> {
    let mut selected = Selected::of(session, source)?;
    if source.learned {
        selected.sample(session)?;
        selected.require_same(columns)?;
    }
    let places = columns.iter().map(|column| selected.place(&column.input)).collect::<DbResult<Vec<_>>>()?;
    let places = selected.project(session.engine(), columns, places);
    let builder = BlockBuilder::new(columns, source.learned, &selected.columns, &places);
    in_blocks(builder, selected.columns.len(), block_bytes, send, |visit| session.fetch(&selected.sql, visit))
}

/// [`read`], for a source with a cursor.
pub fn read_new(
    session: &mut dyn Session,
    rows: NewRows,
    columns: &[SourceColumn],
    block_bytes: usize,
    send: &mut dyn FnMut(FetchedBlock) -> bool,
) -> DbResult<()> {
    let fetched = rows.declared.clone();
    let builder = BlockBuilder::new(columns, false, &fetched, &Vec::from_iter(0..columns.len()));
    in_blocks(builder, columns.len(), block_bytes, send, |visit| rows.fetch(session, visit))
}

/// Sends on what `fetch` gives, whose rows have `width` fields.
fn in_blocks(
    mut builder: BlockBuilder<'_>,
    width: usize,
    block_bytes: usize,
    send: &mut dyn FnMut(FetchedBlock) -> bool,
    fetch: impl FnOnce(&mut dyn FnMut(usize, Field<'_>) -> bool) -> DbResult<()>,
) -> DbResult<()> {
    fetch(&mut |place, field| {
        builder.push(place, field);
        place + 1 < width || builder.end_row() < block_bytes || send(builder.take())
    })?;
    Some(builder.take()).filter(|rest| !rest.is_empty()).map(send);
    Ok(())
}

/// The expression by which the column called `name` is fetched, if the column itself would lose something.
pub fn exact_form(column: &ResultColumn, name: &str) -> Option<String> {
    match column.form {
        Form::LocalInstant => Some(format!("UNIX_TIMESTAMP({name})")),
        Form::Single => Some(format!("{name} + 0e0")),
        Form::Money => Some(format!("{name}::numeric + 0")),
        _ => None,
    }
}

pub fn failure(source: &DatabaseSource, owner: &str, cause: String) -> RunError {
    RunError::io(format!("{owner}: cannot read {}: {cause}", source.rows))
}

/// A statement that gives the rows of `query` in their order, and can take a `WHERE`.
fn subquery(query: &str, engine: Engine) -> DbResult<String> {
    Ok(format!("SELECT * FROM ({}) AS filtered", keeping_order(query, engine)?))
}

/// `query`, to be put inside another.
fn keeping_order(query: &str, engine: Engine) -> DbResult<String> {
    let query = sql::single(query, engine).map_err(|cause| format!("it {cause}"))?;
    // MariaDB forgets the order of a subquery that has no limit.
    let loses_order = engine == Engine::MySql && query.has("order") && !query.has("limit");
    let limit = if loses_order { format!(" LIMIT {}", u64::MAX) } else { String::new() };
    Ok(format!("{}{limit}", query.text()))
}

/// The condition that a row of `query` lies within `bounds`.
fn within(session: &mut dyn Session, query: &str, bounds: &Bounds) -> DbResult<String> {
    let all = Selected { sql: String::new(), table: None, columns: session.columns(query)? };
    let ResultColumn { name, ty: ColumnType { ty, .. }, .. } = &all.columns[all.place(&bounds.column)?];
    if !ty.is_number() && *ty != Type::Any {
        return Err(format!(
            "its `partition_column`, `{name}`, is of type {ty}, and the bounds are for numbers"
        ));
    }
    let column = dialect::names(session.engine(), [name]);
    let tests = [(">=", &bounds.lower), ("<=", &bounds.upper)];
    let tests =
        tests.into_iter().filter_map(|(op, bound)| Some(format!("{column} {op} {}", bound.as_ref()?)));
    Ok(tests.collect::<Vec<_>>().join(" AND "))
}

impl Selected {
    pub fn of(session: &mut dyn Session, source: &DatabaseSource) -> DbResult<Self> {
        let engine = session.engine();
        let condition = source.condition.as_deref().map(|text| sql::single(text, engine)).transpose();
        let condition = condition.map_err(|cause| format!("`where_condition` {cause}"))?;
        let filter =
            condition.as_ref().map(|condition| format!(" WHERE {}", condition.text())).unwrap_or_default();
        let (sql, table) = match &source.rows {
            Selection::Table(name) => {
                let definition = session.definition(name)?.ok_or("there is no such table")?;
                let mut rest = format!("FROM {}{filter}", dialect::table(engine, name));
                let has_own_order = condition.as_ref().is_some_and(|condition| condition.has("order"));
                if !definition.primary_key.is_empty() && !has_own_order {
                    let order =
                        format!(" ORDER BY {} ", dialect::names(engine, key_names(&definition.primary_key)));
                    let tail = condition.and_then(|condition| condition.tail("limit")).map_or(0, str::len);
                    rest.insert_str(rest.len() - tail, &order);
                }
                (format!("SELECT * {rest}"), Some((definition, rest)))
            }
            Selection::Query(query) => {
                let query = sql::single(query, engine).map_err(|cause| format!("it {cause}"))?;
                let mut sql = query.text().to_owned();
                if condition.is_some() {
                    sql = format!("{}{filter}", subquery(&sql, engine)?);
                }
                if let Some(bounds) = &source.bounds {
                    sql = format!("{} WHERE {}", subquery(&sql, engine)?, within(session, &sql, bounds)?);
                }
                (sql, None)
            }
        };
        let columns = session.columns(&sql)?;
        if columns.is_empty() {
            return Err("it has no columns".to_owned());
        }
        Ok(Self { sql, table, columns })
    }

    /// The statement from its `FROM` up to the place for a further condition, and the order that follows that.
    pub fn for_further_condition(
        &self,
        source: &DatabaseSource,
        engine: Engine,
    ) -> DbResult<(String, String)> {
        let condition = source.condition.as_deref().map(|text| sql::single(text, engine)).transpose()?;
        let clauses =
            ["order", "limit", "offset", "fetch", "group", "having", "union", "except", "intersect", "for"];
        let is_plain =
            condition.as_ref().is_none_or(|condition| !clauses.iter().any(|word| condition.has(word)));
        let (Selection::Table(name), Some((definition, _)), true) = (&source.rows, &self.table, is_plain)
        else {
            return Ok((
                format!("FROM ({}) AS filtered WHERE", keeping_order(&self.sql, engine)?),
                String::new(),
            ));
        };
        let own = condition.map(|condition| format!(" ({}) AND", condition.text())).unwrap_or_default();
        let key = dialect::names(engine, key_names(&definition.primary_key));
        let order = if key.is_empty() { key } else { format!(" ORDER BY {key}") };
        Ok((format!("FROM {} WHERE{own}", dialect::table(engine, name)), order))
    }

    /// The `declared` columns, which are at `places`, in the forms in which they are fetched.
    pub fn fetched_columns(&self, declared: &[SourceColumn], places: &[usize]) -> Vec<ResultColumn> {
        let fetched = |(column, &place): (&SourceColumn, &usize)| match self.columns[place].clone() {
            own @ ResultColumn { form: Form::Money, .. } if column.conversion.ty == Type::String => {
                ResultColumn { form: Form::Plain, ..own }
            }
            own => own,
        };
        declared.iter().zip(places).map(fetched).collect()
    }

    /// Narrows a table's statement to the `declared` columns, which are at `places`, and selects each by an
    /// expression that loses nothing. Returns their new places.
    fn project(&mut self, engine: Engine, declared: &[SourceColumn], places: Vec<usize>) -> Vec<usize> {
        let columns = self.fetched_columns(declared, &places);
        let list = |name: &dyn Fn(usize) -> String| {
            dialect::joined(columns.iter().zip(&places), ", ", |(column, &place)| {
                exact_form(column, &name(place)).unwrap_or_else(|| name(place))
            })
        };
        self.sql = match (&self.table, keeping_order(&self.sql, engine)) {
            (Some((_, rest)), _) => {
                format!("SELECT {} {rest}", list(&|place| dialect::name(engine, &self.columns[place].name)))
            }
            // The query's own names may repeat.
            (None, Ok(query)) if columns.iter().any(|column| exact_form(column, "").is_some()) => {
                let name = |place| format!("c{place}");
                let names = dialect::joined(0..self.columns.len(), ", ", name);
                format!("WITH clinker_rows ({names}) AS ({query}) SELECT {} FROM clinker_rows", list(&name))
            }
            _ => return places,
        };
        self.columns = columns;
        (0..declared.len()).collect()
    }

    /// Gives each expression of unknown type that of its first value, or `Null` if it has none.
    fn sample(&mut self, session: &mut dyn Session) -> DbResult<()> {
        // A column that SQLite calls a blob may hold anything.
        let is_sqlite = session.engine() == Engine::Sqlite;
        for column in self.columns.iter_mut().filter(|column| is_sqlite && column.ty.ty == Type::Bytes) {
            let (name, rows) = (dialect::name(Engine::Sqlite, &column.name), &self.sql);
            let first = format!("SELECT typeof({name}) FROM ({rows}) WHERE {name} IS NOT NULL LIMIT 1");
            if first_field(session, &first)?.is_some_and(|class| class != "blob") {
                column.ty.ty = Type::String;
            }
        }
        let unknown =
            self.columns.iter_mut().filter(|column| self.table.is_none() && column.ty.ty == Type::Any);
        let mut left = unknown.map(|column| column.ty.ty = Type::Null).count();
        if left == 0 {
            return Ok(());
        }
        session.fetch(&self.sql, &mut |place, field| {
            let column = &mut self.columns[place].ty;
            if column.ty == Type::Null {
                column.ty = match field {
                    Field::Null => return true,
                    Field::Int(_) => Type::Int,
                    Field::Float(_) => Type::Float,
                    Field::Text(_) => Type::String,
                    Field::Binary(_) => Type::Bytes,
                };
                left -= 1;
            }
            left > 0
        })
    }

    fn require_same(&self, compiled: &[SourceColumn]) -> DbResult<()> {
        let is_same = |(was, ResultColumn { name, ty: now, .. }): (&SourceColumn, &ResultColumn)| {
            let has_same_scale = was.conversion.scale.is_none_or(|scale| now.scale == Some(scale));
            // A plan may have learned its columns before there were these two types, and reads them as it did.
            let has_same_type = now.ty == was.conversion.ty
                || matches!(
                    (was.conversion.ty, now.ty),
                    (Type::DateTime, Type::Timestamp) | (Type::String, Type::Time)
                );
            was.input == *name && (now.ty == Type::Null || (has_same_type && has_same_scale))
        };
        if compiled.len() == self.columns.len() && compiled.iter().zip(&self.columns).all(is_same) {
            return Ok(());
        }
        let shown = |name: &Name, ty: Type, scale: Option<u32>| {
            format!("`{name}` {ty}{}", scale.map(|scale| format!(" with {scale} places")).unwrap_or_default())
        };
        let was =
            dialect::joined(compiled, ", ", |was| shown(&was.input, was.conversion.ty, was.conversion.scale));
        let now = dialect::joined(&self.columns, ", ", |now| shown(&now.name, now.ty.ty, now.ty.scale));
        Err(format!(
            "its columns have changed since the job was compiled, from {was} to {now}; compile it again"
        ))
    }

    pub fn place(&self, wanted: &str) -> DbResult<usize> {
        let names = self.columns.iter().map(|column| &column.name);
        find_column(names.clone(), wanted)?
            .ok_or_else(|| format!("it has no column `{wanted}`, only {}", listed(names)))
    }
}
