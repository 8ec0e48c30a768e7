//! The Jdbc source and sink. They are a pipeline's database nodes, with a job's ways to choose the table, the
//! columns and the key.

use clinker_plan::database::{
    ColumnType, DatabaseSink, DatabaseSource, Described, Load, TableLoad, TableName, UnresolvedSource,
};
use clinker_plan::sink::Destination;
use clinker_plan::source::Origin;
use clinker_plan::{Digits, Name, Type};

use super::local_file::either;
use super::nodes::LoweredPlugin;
use super::table::{DataSet, id_part};
use super::{Plugin, placeholders, schema};
use crate::config::{Setting, Variant, keys};
use crate::db::Options;
use crate::diagnostic::{Code, Diagnostic};
use crate::model::{Report, SourceNeedingSchema};
use crate::nodes::database;
use crate::nodes::database::{Subject, connection, sink, source, table_name};

pub const SOURCE: Variant = Variant {
    name: "Jdbc",
    doc: source::VARIANT.doc,
    keys: &[source::KEYS, SOURCE_OPTIONS, connection::KEYS],
};

keys! { SOURCE_OPTIONS:
    table_path: Table, "The same as `table`.";
    ..schema::KEY;
}

pub const SINK: Variant =
    Variant { name: "Jdbc", doc: sink::VARIANT.doc, keys: &[sink::KEYS, SINK_OPTIONS, connection::KEYS] };

keys! { SINK_OPTIONS:
    generate_sink_sql: Flag, default("false"),
        "Whether it writes `table`, or else the table that has the name of its input's.";
}

pub fn source(plugin: &mut Plugin<'_>) -> Option<LoweredPlugin> {
    let (config, report) = (plugin.config, &mut plugin.report);
    let (table, query) = (
        either(config, database::source::KEYS::table, SOURCE_OPTIONS::table_path, report),
        config.get(database::source::KEYS::query),
    );
    let subject = match (query.is_given(), table.is_given()) {
        (true, _) => query.sql().map(Subject::Query),
        (false, true) => table_name(table, report).map(Subject::Table),
        (false, false) => {
            report.fail(config.key_diagnostic(Code::E752, "it needs a `query` or a `table_path`"))
        }
    };
    let selected = source::select(config, subject, report);
    let (selected, columns) = match config.get(schema::KEY).given() {
        Some(schema) => (selected, schema::lower(schema, report)?),
        None => {
            let selected = DatabaseSource { learned: true, ..selected? };
            let columns = learned(plugin, &selected)?;
            (Some(selected), columns)
        }
    };
    Some(LoweredPlugin::source(
        plugin,
        Origin::Database(selected?.into()),
        columns,
        table.given().and_then(Setting::deferred),
    ))
}

fn learned(plugin: &mut Plugin<'_>, source: &UnresolvedSource) -> Option<DataSet> {
    let at = plugin.config.key_loc();
    let Some(described) = plugin.options.learned.get(&**plugin.name) else {
        plugin.needing_schema.push(SourceNeedingSchema { name: plugin.name.clone(), source: source.clone() });
        let diagnostic = Diagnostic::new(
            Code::W802,
            at,
            "only the database knows its columns, so the column checks downstream were skipped",
        );
        return plugin.report.fail(
            diagnostic.help("`compile` and `run` connect and make them; with a `schema`, `check` can too"),
        );
    };
    let stored = serde_json::to_string(described).expect("names and types are JSON");
    plugin.report.variables.insert(format!("{}{}", Options::LEARNED, plugin.name), stored);
    let (Described { columns, primary_key, unique_keys }, mut table) = (described, DataSet::default());
    for (name, ColumnType { ty, precision, scale }) in columns {
        let digits = precision.zip(*scale).and_then(|(precision, scale)| Digits::new(precision, scale).ok());
        let ty = if *ty == Type::DECIMAL { Type::Decimal(digits.unwrap_or(Digits::ANY)) } else { *ty };
        if table.columns.insert(name.clone(), ty.into()).is_some() {
            let diagnostic = plugin
                .config
                .get(database::sink::KEYS::query)
                .diagnostic(Code::E806, format!("its `query` gives two columns called `{name}`"));
            return plugin.report.fail(diagnostic.help("rename one of them with `AS`"));
        }
    }
    let places = |key: &Vec<Name>| {
        key.iter().map(|name| table.columns.get_index_of(name)).collect::<Option<_>>().unwrap_or_default()
    };
    (table.primary_key, table.unique_key) =
        (places(primary_key), unique_keys.first().map(places).unwrap_or_default());
    table.candidate_key = table.unique_key.clone();
    Some(table)
}

pub fn sink(plugin: &mut Plugin<'_>, input: Option<&DataSet>) -> Option<LoweredPlugin> {
    let (config, report) = (plugin.config, &mut plugin.report);
    let (connection, engine) = connection::lower(config, connection::Use::Write, report);
    let (schema_mode, data_mode) = sink::modes(config, engine, report);
    let load = match subject(config, input, plugin.options, report)? {
        Subject::Query(query) => {
            sink::refuse_table_settings(config, schema_mode, data_mode.as_ref(), report);
            sink::query(config, query, &Vec::from_iter(input?.columns.keys().cloned()), engine, report)
        }
        Subject::Table(table) => {
            let (input, list) = (input?, config.get(database::sink::KEYS::primary_keys));
            let key = match list.is_given() {
                true => input.find_all(placeholders::names(list, input)?, "primary_keys", report)?,
                false if input.primary_key.is_empty() => input.candidate_key.clone(),
                false => input.primary_key.clone(),
            };
            Load::Table(TableLoad {
                table,
                schema_mode: schema_mode?,
                key_is_inherited: !list.is_given() && !key.is_empty(),
                key: key.into_iter().map(|column| input.name_of(column).clone()).collect(),
                upsert: config.get(database::sink::KEYS::enable_upsert).flag(),
                merge: Default::default(),
            })
        }
    };
    let declared = input?
        .columns
        .iter()
        .filter_map(|(name, column)| column.ty.digits().fixed().map(|_| (name.clone(), column.ty.into())));
    let sink = DatabaseSink {
        connection,
        load,
        data_mode: data_mode?,
        after_sql: None,
        declared: declared.collect(),
    };
    Some(LoweredPlugin::sink(input?, &input?.all(), Destination::Database(sink.into())))
}

fn subject(
    config: Setting<'_>,
    input: Option<&DataSet>,
    options: &Options,
    report: &mut Report,
) -> Option<Subject> {
    let [generates, table, query] =
        [SINK_OPTIONS::generate_sink_sql, database::sink::KEYS::table, database::sink::KEYS::query]
            .map(|key| config.get(key));
    match (generates.flag(), query.is_given(), table.is_given()) {
        (_, true, _) => {
            let overridden = [
                (database::sink::KEYS::table, table.is_given()),
                (SINK_OPTIONS::generate_sink_sql, generates.flag()),
            ];
            for (key, _) in overridden.into_iter().filter(|(_, is_set)| *is_set) {
                let message = format!("`{key}` is ignored, as there is a `query`");
                report.add(config.get(key).key_diagnostic(Code::W803, message).help("remove one of them"));
            }
            query.sql().map(Subject::Query)
        }
        (_, false, true) => table_name(table, report).map(Subject::Table),
        (true, false, false) => {
            let id = placeholders::fixed_id(input?, &generates.loc(), options, report)?;
            let name = id_part(&id, "table_name")?;
            let Err(cause) = TableName::parse(name) else { return Some(Subject::Table(name.into())) };
            let message = format!("the name of its input's table {cause}");
            report.fail(generates.diagnostic(Code::E752, message).help("give it a `table`"))
        }
        (false, false, false) => report.fail(
            config.key_diagnostic(Code::E752, "it needs a `table`, a `query` or `generate_sink_sql = true`"),
        ),
    }
}
