//! Sources and sinks of `type: database`.

pub mod connection;
pub mod merge;
pub mod sink;
pub mod source;

use clinker_plan::Deferred;
use clinker_plan::database::{Engine, TableName, quoting};

use crate::config::{Key, Setting};
use crate::diagnostic::Code;
use crate::model::Report;
use crate::nodes::parameters;

/// Whichever of `table` and `query` is given.
pub enum Subject {
    Table(Deferred),
    Query(Deferred),
}

fn subject(config: Setting<'_>, report: &mut Report) -> Option<Subject> {
    let (table, query) = (config.get(sink::KEYS::table), config.get(sink::KEYS::query));
    match (table.is_given(), query.is_given()) {
        (true, false) => table_name(table, report).map(Subject::Table),
        (false, true) => query.sql().map(Subject::Query),
        (true, true) => report.fail(
            query
                .key_diagnostic(Code::E752, "`table` and `query` do not go together")
                .label(table.key_loc(), "the other")
                .help("keep one of them"),
        ),
        (false, false) => report.fail(
            config
                .tag()
                .diagnostic(Code::E752, "a database needs a `table` or a `query`")
                .help("add one of them, as in `table: orders`"),
        ),
    }
}

pub fn table_name(table: Setting<'_>, report: &mut Report) -> Option<Deferred> {
    let name = parameters::path(table.given()?, report)?;
    if !table.is_in_job() && name.has_text("{channel}") {
        let diagnostic =
            table.diagnostic(Code::E752, "`{channel}` is for the path of a file, and not for a `table`");
        report.add(
            diagnostic.help("use `{vars.NAME}`, or set `config.table` in each target file").unless_stored(),
        );
    }
    let Some(text) = name.literal() else { return Some(name) };
    let refuse = |cause| {
        let diagnostic = table.diagnostic(Code::E752, format!("the table name `{text}` {cause}"));
        report.fail(
            diagnostic
                .help("write `name` or `schema.name`, with double quotes around a part that holds a dot"),
        )
    };
    TableName::parse(&text).map_or_else(refuse, |_| Some(name))
}

/// Checks SQL for `engine`. If only the run will know the engine, it is enough that one accepts it.
fn check_sql(
    text: &Deferred,
    engine: Option<Engine>,
    check: impl Fn(&str, Engine) -> Result<(), String>,
) -> Result<(), String> {
    // A value that cannot be escaped is left for the run to refuse, since that depends on the server's settings.
    let check = |engine| {
        quoting::fill(text, engine, engine == Engine::MySql).map_or(Ok(()), |text| check(&text, engine))
    };
    match engine {
        Some(engine) => check(engine),
        None if Engine::ALL.into_iter().any(|engine| check(engine).is_ok()) => Ok(()),
        None => check(Engine::Sqlite),
    }
}

fn refuse_file_keys(config: Setting<'_>, keys: impl IntoIterator<Item = Key>, report: &mut Report) {
    for key in keys.into_iter().filter(|&key| config.get(key).is_given()) {
        let message = format!("`{key}` is for files, and this is a database");
        report.add(config.get(key).key_diagnostic(Code::E511, message).help("remove it"));
    }
}
