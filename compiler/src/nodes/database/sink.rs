//! A sink that writes a table, or runs a statement for each row.

use clinker_plan::database::{
    ColumnType, DataMode, DatabaseSink, Engine, Load, MergeRules, SchemaMode, TableLoad, UnresolvedSink, sql,
};
use clinker_plan::sink::Projection;
use clinker_plan::{Deferred, Name, Type};

use super::connection::{self, Use};
use super::{Subject, check_sql, merge, refuse_file_keys, subject};
use crate::config::{Key, Setting, Variant, keys};
use crate::diagnostic::Code;
use crate::model::{Check, Report, Stream};
use crate::nodes::columns::Column;
use crate::nodes::order::refuse_repeats;
use crate::nodes::{columns, parameters, sink};

pub const VARIANT: Variant = Variant {
    name: "database",
    doc: "A table of SQLite, PostgreSQL, MySQL or MariaDB, written in one transaction.",
    keys: &[KEYS, merge::KEYS, connection::KEYS],
};

keys! { pub KEYS:
    table: Table, "The table to write, as `[schema.]name`.";
    query: Sql, "In place of `table`: a statement run for each row, with `?` or `:name` marks.";
    schema_save_mode: Text, default("create_schema_when_not_exist"),
        "`create_schema_when_not_exist`, `recreate_schema`, `error_when_schema_not_exist` or `ignore`.";
    data_save_mode: Text, default("append_data"),
        "`append_data`, `drop_data`, `custom_processing` or `error_when_data_exists`.";
    custom_sql: Sql, "The statements that `custom_processing` runs before the first row.";
    primary_keys: List(&Text), "The output columns that identify a row.";
    enable_upsert: Flag, default("true"), "Whether a row whose key exists updates it, or fails the run.";
}

/// `input` and `projection` are `None` if a mistake has left the columns unknown.
pub fn lower(
    check: &mut Check<'_>,
    config: Setting<'_>,
    input: Option<&Stream>,
    projection: Option<&Projection>,
    declared: &[Column<'_>],
) -> Option<UnresolvedSink> {
    let report = &mut check.report;
    // `omit_nulls: true` is refused with the other rules for nulls.
    let omit_nulls = (!config.get(sink::KEYS::omit_nulls).flag()).then_some(sink::KEYS::omit_nulls);
    refuse_file_keys(config, omit_nulls.into_iter().chain([sink::KEYS::include_header]), report);
    let (connection, engine) = connection::lower(config, Use::Write, report);
    let columns: Option<Vec<Name>> =
        projection.map(|projection| projection.columns.iter().map(|column| column.name.clone()).collect());
    let (schema_mode, data_mode) = modes(config, engine, report);
    let after_sql = merge::after_sql(config, engine, report);
    let mut load = match subject(config, report)? {
        Subject::Table(table) => Load::Table(TableLoad {
            table,
            key: key(config.get(KEYS::primary_keys), columns.as_deref(), report)?,
            schema_mode: schema_mode?,
            key_is_inherited: false,
            upsert: config.get(KEYS::enable_upsert).flag(),
            merge: MergeRules::default(),
        }),
        Subject::Query(query) => {
            refuse_table_settings(config, schema_mode, data_mode.as_ref(), report);
            self::query(config, query, &columns?, engine, report)
        }
    };
    merge::lower(check, config, (input, projection), &mut load)?;
    let declared = declared.iter().map(|column| (column.name.into(), column_type(*column))).collect();
    Some(DatabaseSink { connection, load, data_mode: data_mode?, after_sql, declared })
}

/// Checks a sink's `query` against the columns that it binds, and lowers it.
pub fn query(
    config: Setting<'_>,
    query: Deferred,
    columns: &[Name],
    engine: Option<Engine>,
    report: &mut Report,
) -> Load<Deferred, Deferred> {
    if let Err(cause) = check_sql(&query, engine, |query, engine| sql::bind(query, columns, engine).map(drop))
    {
        let diagnostic = config.get(KEYS::query).diagnostic(Code::E753, format!("the `query` {cause}"));
        report
            .add(diagnostic.help("`?` marks take all the columns in order; `:name` marks take them by name"));
    }
    Load::Query(query)
}

/// Reads a sink's save modes, for the table and for its rows.
pub fn modes(
    config: Setting<'_>,
    engine: Option<Engine>,
    report: &mut Report,
) -> (Option<SchemaMode>, Option<DataMode<Deferred>>) {
    (
        mode(config, KEYS::schema_save_mode, SchemaMode::ALL, |mode| mode.name(), report),
        data_mode(config, engine, report),
    )
}

fn mode<M>(
    config: Setting<'_>,
    key: Key,
    modes: [M; 4],
    name: impl Fn(&M) -> &'static str,
    report: &mut Report,
) -> Option<M> {
    let (text, names) = (config.get(key).text()?, modes.each_ref().map(&name));
    modes.into_iter().find(|mode| name(mode).eq_ignore_ascii_case(text)).or_else(|| {
        let diagnostic = config.get(key).diagnostic(Code::E504, format!("unknown `{key}` `{text}`"));
        report.fail(diagnostic.choices(&text.to_lowercase(), "it is one of", names))
    })
}

fn data_mode(config: Setting<'_>, engine: Option<Engine>, report: &mut Report) -> Option<DataMode<Deferred>> {
    let custom = config.get(KEYS::custom_sql);
    match mode(config, KEYS::data_save_mode, DataMode::ALL, DataMode::name, report)? {
        DataMode::Custom(_) if !custom.is_given() => report.fail(
            config.get(KEYS::data_save_mode).diagnostic(Code::E754, "`custom_processing` needs `custom_sql`",
            )
            .help(
                "add the statements to run, as in `custom_sql: delete from orders where day = current_date`",
            ),
        ),
        DataMode::Custom(_) => {
            let text = custom.sql()?;
            parameters::in_sql(custom, engine, report);
            if let Err(cause) = check_sql(&text, engine, |text, engine| sql::script(text, engine).map(drop)) {
                let diagnostic = custom.diagnostic(Code::E753, format!("`custom_sql` {cause}"));
                report.add(diagnostic.help("it runs inside the one transaction that also writes the rows"));
            }
            Some(DataMode::Custom(text))
        }
        mode if custom.is_given() => {
            let message = format!("`custom_sql` does not run under `{}`", mode.name());
            let diagnostic = custom.key_diagnostic(Code::E754, message);
            report.add(
                diagnostic.help("set `data_save_mode` to `custom_processing`, or remove it").unless_stored(),
            );
            Some(mode)
        }
        mode => Some(mode),
    }
}

fn key(list: Setting<'_>, columns: Option<&[Name]>, report: &mut Report) -> Option<Vec<Name>> {
    refuse_repeats(list.items(), "primary_keys", Code::E755, report);
    let names = columns?.iter().map(|name| &**name);
    let column = |item: Setting<'_>| {
        let name = item.text()?;
        if names.clone().any(|column| column == name) {
            return Some(name.into());
        }
        let message = format!("`primary_keys` lists `{name}`, which the sink does not write");
        let names = report.advisable(name, names.clone());
        report.fail(item.diagnostic(Code::E755, message).choices(name, "its columns are", names))
    };
    list.items().map(column).collect::<Vec<_>>().into_iter().collect()
}

/// Refuses the settings that need a known table, for a sink that has a `query`.
pub fn refuse_table_settings(
    config: Setting<'_>,
    schema_mode: Option<SchemaMode>,
    data_mode: Option<&DataMode<Deferred>>,
    report: &mut Report,
) {
    let schema_mode =
        schema_mode.filter(|mode| matches!(mode, SchemaMode::Recreate | SchemaMode::ErrorIfMissing));
    let data_mode = data_mode.filter(|mode| matches!(mode, DataMode::Drop | DataMode::ErrorIfAny));
    let modes = [
        (KEYS::schema_save_mode, schema_mode.map(SchemaMode::name)),
        (KEYS::data_save_mode, data_mode.map(DataMode::name)),
    ];
    for (setting, key, mode) in modes
        .into_iter()
        .filter_map(|(key, mode)| Some((config.get(key), key, mode.and(config.get(key).text())?)))
    {
        let message = format!("the `{key}` `{mode}` needs a known table, and this sink has a `query`");
        report.add(
            setting
                .diagnostic(Code::E754, message)
                .label(config.get(KEYS::query).key_loc(), "names no table")
                .help("write a `table` instead, or prepare it with `custom_processing` and `custom_sql`"),
        );
    }
    let keys = config.get(KEYS::primary_keys);
    if keys.is_given() {
        let diagnostic = keys.key_diagnostic(Code::W751, "`primary_keys` is unused beside a `query`");
        report.add(diagnostic.help("remove it; the query itself decides what a repeated key does"));
    }
}

fn column_type(column: Column<'_>) -> ColumnType {
    let precision =
        column.setting.get(columns::COLUMN::precision).count().filter(|_| column.ty == Type::DECIMAL);
    match column.is_multiple() || column.ty.erased() == Type::ARRAY {
        true => Type::ARRAY.into(),
        false => ColumnType {
            ty: column.ty,
            precision: precision.map(|digits| digits as u32),
            scale: column.scale(),
        },
    }
}
