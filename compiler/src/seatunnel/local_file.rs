//! The LocalFile source, and the options that it shares with the sink.

use clinker_plan::Type;
use clinker_plan::dialect::{DateFormats, DatePattern, TextDialect};
use clinker_plan::java_regex::JavaRegex;
use clinker_plan::sink::LineLayout;
use clinker_plan::source::{CsvOptions, FileTree, Files, JsonLayout, Matcher, ReadFormat, TextOptions};

use super::nodes::Lowered;
use super::table::Table;
use super::{Plugin, schema};
use crate::config::{Key, Setting, Shape, Variant};
use crate::diagnostic::{Code, Diagnostic};
use crate::model::Report;

pub const VARIANT: Variant = Variant {
    name: "LocalFile",
    doc: "Reads a file, or every file below a folder.",
    keys: &[
        &[
            Key::new("path", Shape::DataPath, "A file, or a folder.").required(),
            FORMAT.required(),
            schema::KEY,
            Key::new("skip_header_row_number", Shape::COUNT, "How many lines to skip in each file.")
                .default("0"),
            Key::new("csv_use_header_line", Shape::Flag, "Whether the first line names the columns.")
                .default("false"),
            Key::new("read_columns", Shape::List(&Shape::Column), "The columns to keep, in this order."),
            Key::new(
                "file_filter_pattern",
                Shape::Text,
                "A regular expression for the whole name of each file to read.",
            ),
            Key::new("filename_extension", Shape::Text, "What the name of each file to read ends with."),
            Key::new("null_format", Shape::Text, "A cell that means null."),
            Key::new(
                "parse_partition_from_path",
                Shape::Flag,
                "Set it to false to read folders called `k=v` like any other.",
            )
            .default("true"),
        ],
        SPELLING,
    ],
};

pub const FORMAT: Key = Key::new(
    "file_format_type",
    Shape::Word(&["csv", "text", "json"]),
    "`text` has no quoting, and `json` is one object a line.",
);

pub const SPELLING: &[Key] = &[
    Key::new("field_delimiter", Shape::Text, "What separates cells: a comma in `csv`, and U+0001 in `text`."),
    Key::new("delimiter", Shape::Text, "The same as `field_delimiter`."),
    Key::new("date_format", Shape::Text, "The form of a date.").default(DateFormats::DATE),
    Key::new("datetime_format", Shape::Text, "The form of a timestamp.").default(DateFormats::TIMESTAMP),
    Key::new("time_format", Shape::Text, "The form of a time.").default(DateFormats::TIME),
];

pub fn lower(plugin: &mut Plugin<'_>) -> Option<Lowered> {
    let (config, report) = (plugin.config, &mut plugin.report);
    let (layout, dates, tree) = (layout(config, report), dates(config, report), tree(config, report));
    let (declared, layout) = match config.get("schema").given() {
        Some(schema) => (schema::lower(schema, report)?, layout),
        None if config.get("csv_use_header_line").flag() => {
            let (at, message) =
                (config.get("csv_use_header_line").key_loc(), "`csv_use_header_line` needs a `schema`");
            let help = "declare the columns that the header names: `schema { fields { id = int } }`";
            return report.fail(Diagnostic::new(Code::E511, at, message).help(help));
        }
        None => (
            Table { columns: [("content".into(), Type::String.into())].into(), ..Table::default() },
            layout.map(|_| LineLayout::Text(String::new())),
        ),
    };
    let has_list = config.get("read_columns").items().next().is_some();
    let kept = if has_list { declared.listed_by(config, "read_columns", report)? } else { declared.all() };
    let columns =
        kept.iter().map(|&column| (declared.name_of(column).clone(), declared.columns[column].clone()));
    let table = declared.with_columns(columns.collect(), |key| kept.iter().position(|&column| column == key));
    let (layout, dates, null) = (layout?, dates?, config.get("null_format").text());
    let (is_delimited, types) =
        (layout != LineLayout::Json, Vec::from_iter(table.columns.values().map(|column| column.ty)));
    let format = read_format(layout, config.get("csv_use_header_line").flag(), &declared);
    let Lowered::Source(mut source, table) = Lowered::source(plugin, format, table, None) else {
        return None;
    };
    source.files = Some(Files::all(Matcher::Tree(tree?)));
    source.text = TextOptions {
        skip_rows: config.get("skip_header_row_number").count()?,
        verbatim: true,
        ..source.text
    };
    for (column, ty) in source.columns.iter_mut().zip(types) {
        let empty = (is_delimited && ty == Type::String).then_some("");
        column.conversion.null_values = null.into_iter().chain(empty).map(str::to_owned).collect();
        let dialect = TextDialect { ty, dates: dates.clone(), null: null.map(str::to_owned), is_delimited };
        column.conversion.dialect = Some(dialect.into());
    }
    Some(Lowered::Source(source, table))
}

/// `declared` has every column of the file.
fn read_format(layout: LineLayout, has_header: bool, declared: &Table) -> ReadFormat {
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
    let filter = config.get("file_filter_pattern");
    if let Some(Err(cause)) = filter.text().map(JavaRegex::whole) {
        return report.fail(Diagnostic::new(
            Code::E504,
            filter.loc(),
            format!("`file_filter_pattern` is not a regular expression: {cause}"),
        ));
    }
    Some(FileTree {
        path: config.get("path").deferred()?,
        pattern: filter.text().map(str::to_owned),
        ending: config.get("filename_extension").text().map(str::to_owned),
        ignores_partitions: !config.get("parse_partition_from_path").flag(),
    })
}

pub fn layout(config: Setting<'_>, report: &mut Report) -> Option<LineLayout> {
    let (format, delimiter) =
        (config.get("file_format_type").word()?, either(config, "field_delimiter", "delimiter", report));
    let text = delimiter.text().unwrap_or(if format == "text" { "\u{1}" } else { "," }).to_owned();
    let cause = match format {
        "json" => return Some(LineLayout::Json),
        _ if text.is_empty() || text.contains(['\n', '\r']) => "be empty or hold a line end",
        "text" => return Some(LineLayout::Text(text)),
        _ if text.contains('"') => "hold the quote of CSV",
        _ => return Some(LineLayout::Csv(text)),
    };
    report.fail(Diagnostic::new(Code::E504, delimiter.loc(), format!("`field_delimiter` may not {cause}")))
}

/// An option that has two names.
pub fn either<'a>(config: Setting<'a>, name: &str, alias: &str, report: &mut Report) -> Setting<'a> {
    let (own, other) = (config.get(name), config.get(alias));
    if own.is_given() && other.is_given() && own.value() != other.value() {
        let diagnostic = Diagnostic::new(
            Code::E511,
            other.key_loc(),
            format!("`{name}` and `{alias}` are one option, but differ"),
        );
        report.add(diagnostic.label(own.key_loc(), "the other").help("keep one of them"));
    }
    if other.is_given() { other } else { own }
}

pub fn dates(config: Setting<'_>, report: &mut Report) -> Option<DateFormats> {
    let [date, timestamp, time] =
        ["date_format", "datetime_format", "time_format"].map(|key| date_pattern(config, key, report));
    Some(DateFormats { date: date?, timestamp: timestamp?, time: time? })
}

pub fn date_pattern(config: Setting<'_>, key: &str, report: &mut Report) -> Option<DatePattern> {
    let refuse = |cause| {
        report.fail(Diagnostic::new(
            Code::E504,
            config.get(key).loc(),
            format!("`{key}` cannot be used: {cause}"),
        ))
    };
    DatePattern::new(config.get(key).text()?).map_or_else(refuse, Some)
}
