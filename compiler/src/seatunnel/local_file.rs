//! The LocalFile, S3File and SftpFile sources, and the options of lines that they share with the sinks.

use clinker_plan::dialect::{DateFormats, DatePattern, Nesting, TextDialect};
use clinker_plan::partition::PathColumns;
use clinker_plan::sink::LineLayout;
use clinker_plan::source::{FileTree, Files, Matcher, Origin, TextOptions};
use clinker_plan::{Deferred, Location, Type};
use clinker_semantics::java_regex::JavaRegex;

use super::file_formats::{self, FORMAT, OF_SOURCES};
use super::nodes::LoweredPlugin;
use super::table::DataSet;
use super::{Plugin, file_stores, first_file, schema};
use crate::config::{Key, Setting, Shape, Variant, keys};
use crate::db::FirstFile;
use crate::diagnostic::Code;
use crate::model::Report;

pub const LOCAL: Variant = Variant {
    name: "LocalFile",
    doc: "Reads a file, or every file below a folder.",
    keys: &[OPTIONS, SPELLING, DATES, file_formats::OPTIONS, OF_SOURCES],
};

pub const S3: Variant = Variant {
    name: "S3File",
    doc: "Reads an object of an S3 bucket, or every object below a prefix.",
    keys: &[OPTIONS, SPELLING, DATES, file_formats::OPTIONS, OF_SOURCES, file_stores::S3],
};

pub const SFTP: Variant = Variant {
    name: "SftpFile",
    doc: "Reads a file of an SFTP server, or every file below a folder.",
    keys: &[OPTIONS, SPELLING, DATES, file_formats::OPTIONS, OF_SOURCES, file_stores::SFTP],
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
    let (layout, dates, encoding) =
        (layout(config, report), dates(config, report), file_formats::encoding(config, report));
    file_formats::codec(config, report);
    let located = file_stores::lower(config, config.get(OPTIONS::path), report);
    let has_schema = config.get(schema::KEY).is_given();
    let declared =
        if has_schema { schema::lower(config.get(schema::KEY), report) } else { undeclared(config, report) };
    let (path, connection) = located?;
    let (mut tree, mut declared) = (tree(config, path, report)?, declared?);

    let (has_folders, learns_columns) =
        (config.get(OPTIONS::parse_partition_from_path).flag(), declared.columns.is_empty());
    let first = (has_folders || learns_columns)
        .then(|| first_file::learn(plugin, &tree, &connection, learns_columns))
        .flatten();
    if learns_columns {
        let columns = first.as_ref().map(|first| &first.columns).or_else(|| unlearned(plugin))?;
        declared.columns.extend(columns.iter().map(|(name, ty)| (name.clone(), (*ty).into())));
        tree.learned = Some(columns.clone());
    }
    let layout = if has_schema { layout } else { layout.map(|_| LineLayout::Text(String::new())) };
    let has_header = config.get(OPTIONS::csv_use_header_line).flag();
    let (format, nesting) =
        file_formats::read_format(config, layout, has_header, &declared, &mut plugin.report)?;
    let width = declared.columns.len();
    let path_columns =
        if has_folders { add_path_columns(plugin, first, &mut declared) } else { PathColumns::None };
    let table = kept_columns(config, &declared, width, &mut plugin.report)?;

    let files = Files { connection, path_columns, ..Files::all(Matcher::Tree(tree)) };
    let origin = Origin::Bytes { location: Location::Files(files).into(), format };
    let LoweredPlugin::Source(mut source, table) = LoweredPlugin::source(plugin, origin, table, None) else {
        return None;
    };
    let skip_rows = Some(config.get(OPTIONS::skip_header_row_number).count()?);
    source.text = TextOptions { encoding, skip_rows, verbatim: true, ..source.text };
    // Parquet has nulls of its own.
    let (null, dates) = (
        config.get(OPTIONS::null_format).text().filter(|_| config.get(FORMAT).word() != Some("parquet")),
        dates?,
    );
    for (column, ty) in source.columns.iter_mut().zip(table.columns.values().map(|column| column.ty)) {
        let empty = (nesting == Nesting::Delimited && ty == Type::String).then_some("");
        column.input = file_formats::field_name(config, &column.name);
        column.conversion.null_values = null.into_iter().chain(empty).map(str::to_owned).collect();
        let dialect = TextDialect { ty, dates: dates.clone(), null: null.map(str::to_owned), nesting };
        column.conversion.dialect = Some(dialect.into());
    }
    Some(LoweredPlugin::Source(source, table))
}

/// The columns of a source with no `schema`: a line's text, or for Parquet none until they are learned.
fn undeclared(config: Setting<'_>, report: &mut Report) -> Option<DataSet> {
    let (header, format) = (config.get(OPTIONS::csv_use_header_line), config.get(FORMAT));
    let diagnostic = match format.word()? {
        "parquet" => return Some(DataSet::default()),
        word @ ("excel" | "xml") => {
            format.diagnostic(Code::E503, format!("`file_format_type = {word}` needs a `schema`"))
        }
        _ if header.flag() => header.key_diagnostic(Code::E511, "`csv_use_header_line` needs a `schema`"),
        _ => {
            return Some(DataSet {
                columns: [("content".into(), Type::String.into())].into(),
                ..DataSet::default()
            });
        }
    };
    report.fail(diagnostic.help("declare the columns of its files: `schema { fields { id = int } }`"))
}

/// Says that the columns of a Parquet source are not known, unless a mistake has been reported.
fn unlearned<T>(plugin: &mut Plugin<'_>) -> Option<T> {
    if !plugin.report.has_errors() {
        let message = "its columns are those of its first Parquet file, and no file can be seen, so nothing downstream is checked";
        let help = "declare them in `schema`; only `run` looks at a remote `path`";
        plugin.report.add(plugin.config.key_diagnostic(Code::W802, message).help(help));
    }
    None
}

/// Adds a string column to `table` for each `k=v` folder of the `first` file that names none of its own.
fn add_path_columns(plugin: &Plugin<'_>, first: Option<FirstFile>, table: &mut DataSet) -> PathColumns {
    let declared = table.columns.keys().cloned().collect();
    table.unseen = first.is_none().then(|| plugin.name.clone());
    let folders = first.into_iter().flat_map(|first| first.folders);
    let learned: Vec<_> = folders.filter(|name| !table.columns.contains_key(name)).collect();
    table.columns.extend(learned.iter().map(|name| (name.clone(), Type::String.into())));
    PathColumns::Found { declared, learned }
}

/// Those of `read_columns`, and then those beyond the first `width`, which only folders supply.
fn kept_columns(
    config: Setting<'_>,
    declared: &DataSet,
    width: usize,
    report: &mut Report,
) -> Option<DataSet> {
    let has_list = config.get(OPTIONS::read_columns).items().next().is_some();
    let mut kept =
        if has_list { declared.listed_by(config, OPTIONS::read_columns, report)? } else { declared.all() };
    kept.extend(Vec::from_iter((width..declared.columns.len()).filter(|column| !kept.contains(column))));
    let columns =
        kept.iter().map(|&column| (declared.name_of(column).clone(), declared.columns[column].clone()));
    Some(declared.with_columns(columns.collect(), |key| kept.iter().position(|&column| column == key)))
}

fn tree(config: Setting<'_>, path: Deferred, report: &mut Report) -> Option<FileTree> {
    let filter = config.get(OPTIONS::file_filter_pattern);
    if let Some(Err(cause)) = filter.text().map(JavaRegex::whole) {
        let message = format!("`file_filter_pattern` is not a regular expression: {cause}");
        return report.fail(filter.diagnostic(Code::E504, message));
    }
    Some(FileTree {
        path,
        pattern: filter.text().map(str::to_owned),
        ending: config.get(OPTIONS::filename_extension).text().map(str::to_owned),
        learned: None,
    })
}

/// Reads how the fields of a line are laid out, from the format and delimiter options. `None` for a format without lines.
pub fn layout(config: Setting<'_>, report: &mut Report) -> Option<LineLayout> {
    let (format, delimiter) =
        (config.get(FORMAT).word()?, either(config, SPELLING::field_delimiter, SPELLING::delimiter, report));
    let text = delimiter.text().unwrap_or(if format == "text" { "\u{1}" } else { "," }).to_owned();
    let cause = match format {
        "parquet" | "excel" | "xml" => return None,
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
