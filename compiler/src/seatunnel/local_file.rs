//! The LocalFile source, and the options that it shares with the sink.

use clinker_plan::dialect::{DateFormats, DatePattern, Nesting, TextDialect};
use clinker_plan::partition::PathColumns;
use clinker_plan::sink::LineLayout;
use clinker_plan::source::{
    CsvOptions, FileTree, Files, JsonLayout, Matcher, Origin, ReadFormat, TextOptions,
};
use clinker_plan::{Location, Type};
use clinker_semantics::java_regex::JavaRegex;

use super::nodes::LoweredPlugin;
use super::table::DataSet;
use super::{Plugin, path_columns, schema};
use crate::config::{Key, Setting, Shape, Variant, keys};
use crate::diagnostic::{Code, Diagnostic};
use crate::model::Report;
use crate::nodes::source::files::check_local;

pub const VARIANT: Variant = Variant {
    name: "LocalFile",
    doc: "Reads a file, or every file below a folder.",
    keys: &[OPTIONS, SPELLING, DATES],
};

keys! { OPTIONS:
    path: DataPath, required, "A file, or a folder.";
    ..FORMAT.required();
    ..schema::KEY;
    skip_header_row_number: Shape::COUNT, default("0"), "How many lines to skip in each file.";
    csv_use_header_line: Flag, default("false"), "Whether the first line names the columns.";
    read_columns: List(&Column), "The columns to keep, in this order.";
    file_filter_pattern: Text, "A regular expression for the whole name of each file to read.";
    filename_extension: Text, "What the name of each file to read ends with.";
    null_format: Text, "A cell that means null.";
    parse_partition_from_path: Flag, default("true"),
        "Whether each folder called `k=v` gives a column `k`.";
}

pub const FORMAT: Key = Key::new(
    "file_format_type",
    Shape::Word(&["csv", "text", "json"]),
    "`text` has no quoting, and `json` is one object a line.",
);

keys! { pub SPELLING:
    field_delimiter: Text, "What separates cells: a comma in `csv`, and U+0001 in `text`.";
    delimiter: Text, "The same as `field_delimiter`.";
}

keys! { pub DATES:
    date_format: Text, default(DateFormats::DATE), "The form of a date.";
    datetime_format: Text, default(DateFormats::TIMESTAMP), "The form of a timestamp.";
    time_format: Text, default(DateFormats::TIME), "The form of a time.";
}

pub fn lower(plugin: &mut Plugin<'_>) -> Option<LoweredPlugin> {
    let (config, report) = (plugin.config, &mut plugin.report);
    let (layout, dates, tree) = (layout(config, report), dates(config, report), tree(config, report));
    let (mut declared, layout) = match config.get(schema::KEY).given() {
        Some(schema) => (schema::lower(schema, report)?, layout),
        None if config.get(OPTIONS::csv_use_header_line).flag() => {
            let (at, message) = (
                config.get(OPTIONS::csv_use_header_line).key_loc(),
                "`csv_use_header_line` needs a `schema`",
            );
            let help = "declare the columns that the header names: `schema { fields { id = int } }`";
            return report.fail(Diagnostic::new(Code::E511, at, message).help(help));
        }
        None => (
            DataSet { columns: [("content".into(), Type::String.into())].into(), ..DataSet::default() },
            layout.map(|_| LineLayout::Text(String::new())),
        ),
    };
    let has_list = config.get(OPTIONS::read_columns).items().next().is_some();
    let (layout, dates, tree) = (layout?, dates?, tree?);
    let is_delimited = layout != LineLayout::Json;
    let format = read_format(layout, config.get(OPTIONS::csv_use_header_line).flag(), &declared);
    let width = declared.columns.len();
    let path_columns = add_path_columns(plugin, &tree, &mut declared);
    let mut kept = if has_list {
        declared.listed_by(config, OPTIONS::read_columns, &mut plugin.report)?
    } else {
        declared.all()
    };
    kept.extend(Vec::from_iter((width..declared.columns.len()).filter(|column| !kept.contains(column))));
    let columns =
        kept.iter().map(|&column| (declared.name_of(column).clone(), declared.columns[column].clone()));
    let table = declared.with_columns(columns.collect(), |key| kept.iter().position(|&column| column == key));
    let null = config.get(OPTIONS::null_format).text();
    let types = Vec::from_iter(table.columns.values().map(|column| column.ty));
    let location = Box::new(Location::Files(Files { path_columns, ..Files::all(Matcher::Tree(tree)) }));
    let LoweredPlugin::Source(mut source, table) =
        LoweredPlugin::source(plugin, Origin::Bytes { location, format }, table, None)
    else {
        return None;
    };
    source.text = TextOptions {
        skip_rows: Some(config.get(OPTIONS::skip_header_row_number).count()?),
        verbatim: true,
        ..source.text
    };
    for (column, ty) in source.columns.iter_mut().zip(types) {
        let empty = (is_delimited && ty == Type::String).then_some("");
        column.conversion.null_values = null.into_iter().chain(empty).map(str::to_owned).collect();
        let nesting = if is_delimited { Nesting::Delimited } else { Nesting::Native };
        let dialect = TextDialect { ty, dates: dates.clone(), null: null.map(str::to_owned), nesting };
        column.conversion.dialect = Some(dialect.into());
    }
    Some(LoweredPlugin::Source(source, table))
}

/// Adds a string column to `table` for each `k=v` folder of the first file that names none of its own.
fn add_path_columns(plugin: &mut Plugin<'_>, tree: &FileTree, table: &mut DataSet) -> PathColumns {
    if !plugin.config.get(OPTIONS::parse_partition_from_path).flag() {
        return PathColumns::None;
    }
    let (declared, seen) = (table.columns.keys().cloned().collect(), path_columns::learn(plugin, tree));
    table.unseen = seen.is_none().then(|| plugin.name.clone());
    let learned: Vec<_> =
        seen.into_iter().flatten().filter(|name| !table.columns.contains_key(name)).collect();
    table.columns.extend(learned.iter().map(|name| (name.clone(), Type::String.into())));
    PathColumns::Found { declared, learned }
}

/// `declared` has every column of the file.
fn read_format(layout: LineLayout, has_header: bool, declared: &DataSet) -> ReadFormat {
    let (delimiter, quote) = match layout {
        LineLayout::Json => return ReadFormat::Json(JsonLayout::Ndjson),
        LineLayout::Csv(delimiter) => (delimiter, Some(b'"')),
        LineLayout::Text(delimiter) => (delimiter, None),
    };
    let options = CsvOptions {
        delimiter: delimiter.bytes().next(),
        long_delimiter: Some(delimiter).filter(|delimiter| delimiter.len() != 1),
        quote,
        has_header,
        names: declared.columns.keys().filter(|_| !has_header).cloned().collect(),
        ..CsvOptions::default()
    };
    ReadFormat::Csv { options, records: None }
}

fn tree(config: Setting<'_>, report: &mut Report) -> Option<FileTree> {
    check_local(config.get(OPTIONS::path), report);
    let filter = config.get(OPTIONS::file_filter_pattern);
    if let Some(Err(cause)) = filter.text().map(JavaRegex::whole) {
        return report.fail(
            filter.diagnostic(
                Code::E504,
                format!("`file_filter_pattern` is not a regular expression: {cause}"),
            ),
        );
    }
    Some(FileTree {
        path: config.get(OPTIONS::path).deferred()?,
        pattern: filter.text().map(str::to_owned),
        ending: config.get(OPTIONS::filename_extension).text().map(str::to_owned),
        learned: None,
    })
}

/// Reads how the fields of a line are laid out, from the format and delimiter options.
pub fn layout(config: Setting<'_>, report: &mut Report) -> Option<LineLayout> {
    let (format, delimiter) =
        (config.get(FORMAT).word()?, either(config, SPELLING::field_delimiter, SPELLING::delimiter, report));
    let text = delimiter.text().unwrap_or(if format == "text" { "\u{1}" } else { "," }).to_owned();
    let cause = match format {
        "json" => return Some(LineLayout::Json),
        _ if text.is_empty() || text.contains(['\n', '\r']) => "be empty or hold a line end",
        "text" => return Some(LineLayout::Text(text)),
        _ if text.contains('"') => "hold the quote of CSV",
        _ => return Some(LineLayout::Csv(text)),
    };
    report.fail(delimiter.diagnostic(Code::E504, format!("`field_delimiter` may not {cause}")))
}

/// Reads an option that has two names, and reports if both are given and differ.
pub fn either<'a>(config: Setting<'a>, name: Key, alias: Key, report: &mut Report) -> Setting<'a> {
    let (own, other) = (config.get(name), config.get(alias));
    if own.is_given() && other.is_given() && own.value() != other.value() {
        let diagnostic =
            other.key_diagnostic(Code::E511, format!("`{name}` and `{alias}` are one option, but differ"));
        report.add(diagnostic.label(own.key_loc(), "the other").help("keep one of them"));
    }
    if other.is_given() { other } else { own }
}

/// Reads the options that give the patterns of dates, timestamps and times.
pub fn dates(config: Setting<'_>, report: &mut Report) -> Option<DateFormats> {
    let [date, timestamp, time] = [DATES::date_format, DATES::datetime_format, DATES::time_format]
        .map(|key| date_pattern(config, key, report));
    Some(DateFormats { date: date?, timestamp: timestamp?, time: time? })
}

pub fn date_pattern(config: Setting<'_>, key: Key, report: &mut Report) -> Option<DatePattern> {
    let refuse = |cause| {
        report.fail(config.get(key).diagnostic(Code::E504, format!("`{key}` cannot be used: {cause}")))
    };
    DatePattern::new(config.get(key).text()?).map_or_else(refuse, Some)
}
