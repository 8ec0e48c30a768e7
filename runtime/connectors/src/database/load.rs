//! One transaction, from its save modes to its commit.

use std::iter::{Peekable, from_fn, once};
use std::sync::mpsc::Receiver;

use clinker_columns::error::{Result, RunError};
use clinker_engine::database::{Loading, Rows};
use clinker_plan::Name;
use clinker_plan::database::{DataMode, Engine, Load, SchemaMode, TableName, sql};

use super::session::{Blocks, DbResult, Dependent, NewTable, Scripts, Session, first_field};
use super::state::StateRows;
use super::table::Target;
use super::{dialect, query};

/// What a run asks of the thread that writes to a database.
pub enum Command {
    Write(usize, Rows),
    Prepare,
    StoreState(Vec<u8>),
    Commit,
}

/// Replies with the warnings once the save modes are applied, and then once for each order. It returns early
/// if the orders cease, and closing the connection then rolls back. `state` is the one that the session has locked.
pub fn run(
    session: &mut dyn Session,
    sinks: &[Loading],
    mut state: Option<StateRows>,
    commands: &Receiver<Command>,
    reply: &dyn Fn(Vec<String>) -> bool,
) -> Result<Vec<String>> {
    let mut warnings = Vec::new();
    let of_state =
        |cause: String| RunError::io(format!("cannot store the state in `_clinker_state`: {cause}"));
    if let Some(state) = state.as_mut().filter(|_| session.engine() == Engine::MySql) {
        state.create_table(session).map_err(of_state)?;
    }
    let mut targets = begin(session, sinks, state.is_some(), &mut warnings)?;
    reply(warnings);
    let of_all = |cause: String| {
        let all = dialect::joined(sinks, ", ", |sink| format!("{} ({})", sink.owner, sink.sink.load));
        RunError::io(format!("{}: cannot commit: {cause}", if all.is_empty() { "the state" } else { &all }))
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
                session.end_rows().map_err(of_all)?;
                for (sink, script) in
                    sinks.iter().filter_map(|sink| Some((sink, sink.sink.after_sql.as_ref()?)))
                {
                    run_script(session, "after_sql", script).map_err(|cause| failure(sink, cause))?;
                }
                session.prepare().map_err(of_all)?;
                reply(Vec::new());
            }
            Command::StoreState(bytes) => {
                state.as_mut().expect("the state is locked").store(session, &bytes).map_err(of_state)?;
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
    holds_state: bool,
    warnings: &mut Vec<String>,
) -> Result<Vec<Option<Target<'s>>>> {
    let engine = session.engine();
    let (mut new_tables, mut creators, mut scripts) = (Vec::new(), Vec::new(), Scripts::None);
    for sink in sinks {
        let new_table = new_table(session, sink, &new_tables).map_err(|cause| failure(sink, cause))?;
        creators.extend(new_table.is_some().then_some(sink));
        // No state may be committed with rows that a later step must still put in place.
        new_tables.extend(new_table.map(|table| NewTable { stays: holds_state && !table.replaces, ..table }));
        scripts = scripts.max(scripts_of(sink, engine, holds_state, warnings)?);
    }
    let emptied = emptied_tables(session, sinks, &new_tables)?;
    for (sink, table) in creators.iter().zip(&new_tables).filter(|(_, table)| table.replaces) {
        spare_dependents(session, table.name, &emptied).map_err(|cause| failure(sink, cause))?;
    }
    let filled_as = session.begin(&new_tables, scripts).map_err(|(index, cause)| {
        match creators.get(index).copied().or(sinks.first()) {
            Some(sink) => failure(sink, cause),
            None => RunError::io(format!("the state: cannot begin a transaction: {cause}")),
        }
    })?;
    let mut targets: Vec<_> = Vec::from_iter(sinks.iter().map(|sink| {
        let Load::Table(load) = &sink.sink.load else { return None };
        let created = new_tables.iter().position(|table| *table.name == load.table);
        Some(Target::new(sink, load, created.map(|index| filled_as[index].clone())))
    }));
    // MySQL commits at an `ALTER`, so there it comes before anything that a failure must undo.
    for (sink, target) in sinks.iter().zip(&mut targets).filter(|_| engine == Engine::MySql) {
        target
            .iter_mut()
            .try_for_each(|target| target.add_columns(session))
            .map_err(|cause| failure(sink, cause))?;
    }
    let dropping = sinks.iter().zip(&targets).filter(|(sink, _)| empties(sink));
    // All are checked before the first is emptied, which could take the rows of the others with it.
    let mut unchecked = dropping.filter_map(|(sink, target)| Some((sink, target.as_ref()?.name())));
    for (sink, target) in sinks.iter().zip(&targets) {
        if empties(sink) {
            unchecked.try_for_each(|(sink, table)| {
                spare_dependents(session, table, &emptied).map_err(|cause| failure(sink, cause))
            })?;
        }
        apply_data_mode(session, sink, target.as_ref().map(Target::name))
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

/// Whether the sink's table, if it has one, loses all its rows first.
fn empties(sink: &Loading) -> bool {
    sink.refreshes || sink.sink.data_mode == DataMode::Drop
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
        if empties(sink) || new_tables.iter().any(|table| *table.name == load.table) {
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
            Ok(Some(NewTable {
                name: &load.table,
                columns: &sink.columns,
                key: &load.key,
                replaces: exists,
                stays: false,
            }))
        }
    }
}

/// What the sink's own SQL may do. MySQL commits at DDL, which draws a warning, or is refused where it would commit an
/// increment's rows without its state.
fn scripts_of(
    sink: &Loading,
    engine: Engine,
    holds_state: bool,
    warnings: &mut Vec<String>,
) -> Result<Scripts> {
    let (owner, custom) =
        (&sink.owner, if let DataMode::Custom(script) = &sink.sink.data_mode { Some(script) } else { None });
    let mut most = if let Load::Query(_) = sink.sink.load { Scripts::Use } else { Scripts::None };
    for (key, script) in [("custom_sql", custom), ("after_sql", sink.sink.after_sql.as_ref())] {
        let Some(script) = script else { continue };
        let statements = sql::script(script, engine)
            .map_err(|cause| RunError::config(format!("{owner}: `{key}` {cause}")))?;
        let defines = statements.iter().any(sql::Statement::is_ddl);
        most = most.max(if defines { Scripts::Define } else { Scripts::Use });
        if defines && engine == Engine::MySql {
            if holds_state && key == "after_sql" {
                let message = format!(
                    "{owner}: MySQL would commit the rows at the DDL in `after_sql`, ahead of the state"
                );
                return Err(RunError::config(message)
                    .help("a retry could then load them twice; run the DDL after the load"));
            }
            warnings.push(format!("{owner}: MySQL cannot roll back the DDL in `{key}`, nor what comes before it, if the run fails"));
        }
    }
    Ok(most)
}

fn run_script(session: &mut dyn Session, key: &str, script: &str) -> DbResult<()> {
    sql::script(script, session.engine())?.iter().zip(1..).try_for_each(|(statement, number)| {
        session
            .execute(statement.text())
            .map_err(|cause| format!("statement {number} of `{key}` failed: {cause}"))
    })
}

fn apply_data_mode(session: &mut dyn Session, sink: &Loading, table: Option<&TableName>) -> DbResult<()> {
    let table = table.map(|table| dialect::table(session.engine(), table));
    if let Some(table) = table.as_ref().filter(|_| empties(sink)) {
        // `TRUNCATE` would commit in MySQL, and in PostgreSQL show older snapshots an empty table.
        session.execute(&format!("DELETE FROM {table}"))?;
    }
    match (&sink.sink.data_mode, table) {
        (DataMode::Custom(script), _) => run_script(session, "custom_sql", script),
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
