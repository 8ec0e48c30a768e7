//! One transaction, from its save modes to its commit.

use std::iter::{Peekable, from_fn, once};
use std::sync::mpsc::Receiver;

use clinker_columns::error::{Result, RunError};
use clinker_engine::database::{Loading, Rows};
use clinker_plan::Name;
use clinker_plan::database::{DataMode, Engine, Load, SchemaMode, TableName, sql};

use super::session::{Blocks, DbResult, Dependent, NewTable, Scripts, Session, first_field};
use super::table::Target;
use super::{dialect, query};

/// What a run asks of the thread that writes to a database.
pub enum Command {
    Write(usize, Rows),
    Prepare,
    Commit,
}

/// Replies with the warnings once the save modes are applied, and then once for each order. It returns early
/// if the orders cease, and closing the connection then rolls back.
pub fn run(
    session: &mut dyn Session,
    sinks: &[Loading],
    commands: &Receiver<Command>,
    reply: &dyn Fn(Vec<String>) -> bool,
) -> Result<Vec<String>> {
    let mut warnings = Vec::new();
    let mut targets = begin(session, sinks, &mut warnings)?;
    reply(warnings);
    let of_all = |cause: String| {
        let all = dialect::joined(sinks, ", ", |sink| format!("{} ({})", sink.owner, sink.sink.load));
        RunError::io(format!("{all}: cannot commit: {cause}"))
    };
    let mut commands = commands.iter().peekable();
    loop {
        match commands.next().ok_or_else(RunError::interrupted)? {
            Command::Write(index, first) => {
                let (sink, names) = (&sinks[index], names_of(&first));
                let mut blocks = once(Ok(first))
                    .chain(alike(&mut commands, index, &names))
                    .inspect(|_| _ = reply(Vec::new()));
                write(session, sink, targets[index].as_mut(), &names, &mut blocks)
                    .map_err(|cause| failure(sink, cause))?;
            }
            Command::Prepare => {
                for (sink, target) in sinks.iter().zip(&targets) {
                    target
                        .iter()
                        .try_for_each(|target| target.finish(session))
                        .map_err(|cause| failure(sink, cause))?;
                }
                session.prepare().map_err(of_all)?;
                reply(Vec::new());
            }
            Command::Commit => return session.commit().map(|()| Vec::new()).map_err(of_all),
        }
    }
}

fn names_of(rows: &Rows) -> Vec<Name> {
    rows.table.columns.iter().map(|(name, _)| name.clone()).collect()
}

/// The next blocks, for as long as they are of one sink and have the same columns.
fn alike(
    commands: &mut Peekable<impl Iterator<Item = Command>>,
    sink: usize,
    names: &[Name],
) -> impl Iterator<Item = DbResult<Rows>> {
    from_fn(move || {
        if commands.peek().is_none() {
            return Some(Err("the run has ended".to_owned()));
        }
        let is_alike = |command: &Command| matches!(command, Command::Write(next, rows) if *next == sink && names_of(rows) == names);
        let Command::Write(_, rows) = commands.next_if(is_alike)? else { return None };
        Some(Ok(rows))
    })
}

fn failure(sink: &Loading, cause: String) -> RunError {
    let action = if matches!(sink.sink.load, Load::Table(_)) { "write" } else { "run" };
    RunError::io(format!("{}: cannot {action} {}: {cause}", sink.owner, sink.sink.load))
}

/// Applies every schema mode, and then every data mode. Returns the table of each sink that has one.
fn begin<'s>(
    session: &mut dyn Session,
    sinks: &'s [Loading],
    warnings: &mut Vec<String>,
) -> Result<Vec<Option<Target<'s>>>> {
    let engine = session.engine();
    let (mut new_tables, mut creators, mut scripts) = (Vec::new(), Vec::new(), Scripts::None);
    for sink in sinks {
        let new_table = new_table(session, sink, &new_tables).map_err(|cause| failure(sink, cause))?;
        creators.extend(new_table.is_some().then_some(sink));
        new_tables.extend(new_table);
        let own = scripts_of(sink, engine)
            .map_err(|cause| RunError::config(format!("{}: `custom_sql` {cause}", sink.owner)))?;
        if own == Scripts::Define && engine == Engine::MySql {
            warnings.push(format!("{}: MySQL cannot roll back the DDL in `custom_sql`, nor what comes before it, if the run fails", sink.owner));
        }
        scripts = scripts.max(own);
    }
    let emptied = emptied_tables(session, sinks, &new_tables)?;
    for (sink, table) in creators.iter().zip(&new_tables).filter(|(_, table)| table.replaces) {
        spare_dependents(session, table.name, &emptied).map_err(|cause| failure(sink, cause))?;
    }
    let filled_as = session
        .begin(&new_tables, scripts)
        .map_err(|(index, cause)| failure(creators.get(index).unwrap_or(&&sinks[0]), cause))?;
    let mut targets: Vec<_> = Vec::from_iter(sinks.iter().map(|sink| {
        let Load::Table(load) = &sink.sink.load else { return None };
        let created = new_tables.iter().position(|table| *table.name == load.table);
        Some(Target::new(sink, load, created.map(|index| filled_as[index].clone())))
    }));
    let dropping = sinks.iter().zip(&targets).filter(|(sink, _)| sink.sink.data_mode == DataMode::Drop);
    // All are checked before the first is emptied, which could take the rows of the others with it.
    let mut unchecked = dropping.filter_map(|(sink, target)| Some((sink, target.as_ref()?.name())));
    for (sink, target) in sinks.iter().zip(&targets) {
        if sink.sink.data_mode == DataMode::Drop {
            unchecked.try_for_each(|(sink, table)| {
                spare_dependents(session, table, &emptied).map_err(|cause| failure(sink, cause))
            })?;
        }
        apply_data_mode(session, &sink.sink.data_mode, target.as_ref().map(Target::name))
            .map_err(|cause| failure(sink, cause))?;
    }
    for (number, (sink, target)) in sinks.iter().zip(&mut targets).enumerate() {
        let Some(target) = target else { continue };
        if let Some(storage) = target.inspect(session, number).map_err(|cause| failure(sink, cause))? {
            warnings.push(format!(
                "{}: {} uses the engine {storage}, which cannot roll back if the run fails",
                sink.owner, sink.sink.load
            ));
        }
    }
    Ok(targets)
}

/// The ids of the tables that lose all their rows by a save mode.
fn emptied_tables(
    session: &mut dyn Session,
    sinks: &[Loading],
    new_tables: &[NewTable<'_>],
) -> Result<Vec<String>> {
    let mut ids = Vec::new();
    for sink in sinks {
        let Load::Table(load) = &sink.sink.load else { continue };
        if sink.sink.data_mode == DataMode::Drop || new_tables.iter().any(|table| *table.name == load.table) {
            let definition = session.definition(&load.table).map_err(|cause| failure(sink, cause))?;
            ids.extend(definition.map(|definition| definition.id));
        }
    }
    Ok(ids)
}

/// Fails if emptying `table` would delete or change a row of a table that is not among `emptied`.
fn spare_dependents(session: &mut dyn Session, table: &TableName, emptied: &[String]) -> DbResult<()> {
    if session.definition(table)?.is_some_and(|definition| definition.is_view) {
        return Err(
            "it is a view, so emptying it would change other tables; name the table itself, or ask for that with `custom_processing` and a `DELETE` in `custom_sql`".to_owned()
        );
    }
    for Dependent { name, action, rows, .. } in
        session.dependents(table)?.into_iter().filter(|other| !emptied.contains(&other.id))
    {
        let link = action.map_or("inherits from it".to_owned(), |action| {
            format!("refers to it with `ON DELETE {action}`")
        });
        let found = first_field(session, &format!("SELECT 1 FROM {rows} LIMIT 1")).map_err(|cause| {
            format!("table `{name}` {link}, and cannot be read to see whether it would change: {cause}")
        })?;
        if found.is_some() {
            return Err(format!(
                "emptying it would change table `{name}`, which {link}; upsert with `primary_keys` instead, or ask for that with `custom_processing` and a `DELETE` in `custom_sql`"
            ));
        }
    }
    Ok(())
}

/// The table that a sink's schema mode creates, unless an earlier sink does.
fn new_table<'s>(
    session: &mut dyn Session,
    sink: &'s Loading,
    earlier: &[NewTable<'_>],
) -> DbResult<Option<NewTable<'s>>> {
    let Load::Table(load) = &sink.sink.load else { return Ok(None) };
    if load.schema_mode == SchemaMode::Ignore || earlier.iter().any(|table| *table.name == load.table) {
        return Ok(None);
    }
    let exists = session.definition(&load.table)?.is_some();
    match (load.schema_mode, exists) {
        (SchemaMode::ErrorIfMissing, false) => {
            Err("there is no such table, and `schema_save_mode` is `error_when_schema_not_exist`".to_owned())
        }
        (SchemaMode::ErrorIfMissing | SchemaMode::CreateIfMissing, true) => Ok(None),
        _ if sink.columns.is_empty() => Err("the sink has no column to create it with".to_owned()),
        _ => {
            sink.columns.iter().try_for_each(|(name, _)| dialect::refuse_cut_name(session.engine(), name))?;
            Ok(Some(NewTable { name: &load.table, columns: &sink.columns, key: &load.key, replaces: exists }))
        }
    }
}

fn scripts_of(sink: &Loading, engine: Engine) -> DbResult<Scripts> {
    Ok(match (&sink.sink.data_mode, &sink.sink.load) {
        (DataMode::Custom(script), _) if sql::script(script, engine)?.iter().any(sql::Statement::is_ddl) => {
            Scripts::Define
        }
        (DataMode::Custom(_), _) | (_, Load::Query(_)) => Scripts::Use,
        _ => Scripts::None,
    })
}

fn apply_data_mode(session: &mut dyn Session, mode: &DataMode, table: Option<&TableName>) -> DbResult<()> {
    let engine = session.engine();
    match (mode, table.map(|table| dialect::table(engine, table))) {
        (DataMode::Custom(script), _) => {
            sql::script(script, engine)?.iter().zip(1..).try_for_each(|(statement, number)| {
                session
                    .execute(statement.text())
                    .map_err(|cause| format!("statement {number} of `custom_sql` failed: {cause}"))
            })
        }
        // `TRUNCATE` would commit in MySQL, and in PostgreSQL show older snapshots an empty table.
        (DataMode::Drop, Some(table)) => session.execute(&format!("DELETE FROM {table}")),
        (DataMode::ErrorIfAny, Some(table)) => {
            match first_field(session, &format!("SELECT 1 FROM {table} LIMIT 1"))? {
                Some(_) => Err("it has rows, and `data_save_mode` is `error_when_data_exists`".to_owned()),
                None => Ok(()),
            }
        }
        _ => Ok(()),
    }
}

fn write(
    session: &mut dyn Session,
    sink: &Loading,
    target: Option<&mut Target<'_>>,
    names: &[Name],
    blocks: Blocks<'_>,
) -> DbResult<()> {
    match (&sink.sink.load, target) {
        (Load::Query(sql), _) => query::write(session, sink, sql, names, blocks),
        (Load::Table(_), target) => {
            target.expect("each such sink has a target").write(session, names, blocks)
        }
    }
}
