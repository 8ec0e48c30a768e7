//! A source: its statement, its columns and its rows.

use clinker_plan::database::{Bounds, ColumnType, DatabaseSource, Described, Engine, Selection, sql};
use clinker_plan::source::SourceColumn;
use clinker_plan::{Name, Type};

use clinker_runtime::error::{Result, RunError};

use super::dialect;
use super::gather::{Gathered, Gatherer};
use super::session::{Definition, Field, Outcome, Session, find_column, listed};

/// A source's table or query, under its condition.
struct Selected {
    /// The statement that gives all of its columns.
    sql: String,
    /// For a table, also what follows the list of columns.
    table: Option<(Definition, String)>,
    columns: Vec<(Name, ColumnType)>,
}

pub fn describe(session: &mut dyn Session, source: &DatabaseSource, owner: &str) -> Result<Described> {
    let mut describe = || {
        let mut selected = Selected::of(session, source)?;
        selected.sample(session)?;
        let Definition { primary_key, unique_keys, .. } = selected.table.unwrap_or_default().0;
        let known = |(name, ty): (Name, ColumnType)| {
            (name, if ty.ty == Type::Null { Type::String.into() } else { ty })
        };
        Ok(Described { columns: selected.columns.into_iter().map(known).collect(), primary_key, unique_keys })
    };
    describe().map_err(|cause| failure(source, owner, cause))
}

/// Hands `send` one block after another, until it returns false.
pub fn read(
    session: &mut dyn Session,
    source: &DatabaseSource,
    owner: &str,
    columns: &[SourceColumn],
    block_bytes: usize,
    send: &mut dyn FnMut(Gathered) -> bool,
) -> Result<()> {
    let mut read = || {
        let mut selected = Selected::of(session, source)?;
        if source.learned {
            selected.sample(session)?;
            selected.require_same(columns)?;
        }
        let mut places =
            columns.iter().map(|column| selected.place(&column.input)).collect::<Outcome<Vec<_>>>()?;
        if let Some((_, rest)) = &selected.table {
            selected.columns = places.iter().map(|&place| selected.columns[place].clone()).collect();
            selected.sql = format!(
                "SELECT {} {rest}",
                dialect::names(session.engine(), selected.columns.iter().map(|(name, _)| name))
            );
            places = (0..columns.len()).collect();
        }
        let mut gatherer = Gatherer::new(columns, &selected.columns, &places);
        session.fetch(&selected.sql, &mut |place, field| {
            gatherer.push(place, field);
            place + 1 < selected.columns.len() || gatherer.end_row() < block_bytes || send(gatherer.take())
        })?;
        Some(gatherer.take()).filter(|rest| !rest.is_empty()).map(&mut *send);
        Ok(())
    };
    read().map_err(|cause| failure(source, owner, cause))
}

fn failure(source: &DatabaseSource, owner: &str, cause: String) -> RunError {
    RunError::io(format!("{owner}: cannot read {}: {cause}", source.rows))
}

/// A statement that gives the rows of `query` in their order, and can take a `WHERE`.
fn subquery(query: &str, engine: Engine) -> Outcome<String> {
    let query = sql::single(query, engine).map_err(|cause| format!("it {cause}"))?;
    // MariaDB forgets the order of a subquery that has no limit.
    let loses_order = engine == Engine::MySql && query.has("order") && !query.has("limit");
    let limit = if loses_order { format!(" LIMIT {}", u64::MAX) } else { String::new() };
    Ok(format!("SELECT * FROM ({}{limit}) AS filtered", query.text()))
}

/// The condition that a row of `query` lies within `bounds`.
fn within(session: &mut dyn Session, query: &str, bounds: &Bounds) -> Outcome<String> {
    let all = Selected { sql: String::new(), table: None, columns: session.columns(query)? };
    let (name, ColumnType { ty, .. }) = &all.columns[all.place(&bounds.column)?];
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
    fn of(session: &mut dyn Session, source: &DatabaseSource) -> Outcome<Self> {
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
                    let order = format!(" ORDER BY {} ", dialect::names(engine, &definition.primary_key));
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

    /// Gives each expression of unknown type that of its first value, or `Null` if it has none.
    fn sample(&mut self, session: &mut dyn Session) -> Outcome<()> {
        let unknown =
            self.columns.iter_mut().filter(|(_, column)| self.table.is_none() && column.ty == Type::Any);
        let mut left = unknown.map(|(_, column)| column.ty = Type::Null).count();
        if left == 0 {
            return Ok(());
        }
        session.fetch(&self.sql, &mut |place, field| {
            let column = &mut self.columns[place].1;
            if column.ty == Type::Null {
                column.ty = match field {
                    Field::Null => return true,
                    Field::Int(_) => Type::Int,
                    Field::Float(_) => Type::Float,
                    Field::Text(_) | Field::Binary(_) => Type::String,
                };
                left -= 1;
            }
            left > 0
        })
    }

    fn require_same(&self, compiled: &[SourceColumn]) -> Outcome<()> {
        let is_same = |(was, (name, now)): (&SourceColumn, &(Name, ColumnType))| {
            let has_same_scale = was.conversion.scale.is_none_or(|scale| now.scale == Some(scale));
            was.input == *name && (now.ty == Type::Null || (now.ty == was.conversion.ty && has_same_scale))
        };
        if compiled.len() == self.columns.len() && compiled.iter().zip(&self.columns).all(is_same) {
            return Ok(());
        }
        let shown = |name: &Name, ty: Type, scale: Option<u32>| {
            format!("`{name}` {ty}{}", scale.map(|scale| format!(" with {scale} places")).unwrap_or_default())
        };
        let was =
            dialect::joined(compiled, ", ", |was| shown(&was.input, was.conversion.ty, was.conversion.scale));
        let now = dialect::joined(&self.columns, ", ", |(name, now)| shown(name, now.ty, now.scale));
        Err(format!(
            "its columns have changed since the job was compiled, from {was} to {now}; compile it again"
        ))
    }

    fn place(&self, wanted: &str) -> Outcome<usize> {
        let names = self.columns.iter().map(|(name, _)| name);
        find_column(names.clone(), wanted)?
            .ok_or_else(|| format!("it has no column `{wanted}`, only {}", listed(names)))
    }
}
