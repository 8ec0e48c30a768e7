//! The LocalFile, S3File and SftpFile sinks.

use std::num::NonZeroU64;

use clinker_plan::dialect::DateFormats;
use clinker_plan::folder::{Folder, OldFiles, StemPart};
use clinker_plan::partition::{PartitionColumn, PartitionNaming, PartitionPart, Partitioning};
use clinker_plan::remote::StoreConnection;
use clinker_plan::sink::{
    ByteOutput, Destination, IfExists, LineLayout, LineStyle, Nulls, OutputFiles, OversizeGroup, PathPart,
    PathTemplate, Split, WriteFormat,
};
use clinker_plan::{Creation, Deferred, Location, Name, Slot, Type};

use super::file_formats::{self, FORMAT, OF_SINKS};
use super::local_file::{DATES, SPELLING, date_pattern, dates, layout};
use super::nodes::{LoweredPlugin, line_format};
use super::table::{DataSet, all};
use super::{Plugin, file_stores, placeholders};
use crate::config::{Key, Setting, Shape, Variant, keys};
use crate::diagnostic::Code;
use crate::model::Report;

pub const LOCAL: Variant = Variant {
    name: "LocalFile",
    doc: "Writes numbered files into a folder.",
    keys: &[OPTIONS, SPELLING, DATES, file_formats::OPTIONS, OF_SINKS],
};

pub const S3: Variant = Variant {
    name: "S3File",
    doc: "Writes numbered objects below a prefix of an S3 bucket.",
    keys: &[OPTIONS, SPELLING, DATES, file_formats::OPTIONS, OF_SINKS, file_stores::S3],
};

pub const SFTP: Variant = Variant {
    name: "SftpFile",
    doc: "Writes numbered files into a folder of an SFTP server.",
    keys: &[OPTIONS, SPELLING, DATES, file_formats::OPTIONS, OF_SINKS, file_stores::SFTP],
};

keys! { pub OPTIONS:
    path: DataPath, required, "The folder.";
    ..FORMAT.default("csv");
    row_delimiter: Text, default("\n"), "What stands between two lines. None follows the last.";
    enable_header_write: Flag, default("false"),
        "Whether each `csv` or `text` file starts with the columns' names.";
    sink_columns: List(&Column), "The columns to write, in this order.";
    file_name_expression: Text, default("${transactionId}"),
        "The stem of each file's name, with `${transactionId}`, `${uuid}` or `${now}`.";
    filename_time_format: Text, default("yyyy.MM.dd"), "The form of `${now}`.";
    filename_extension: Text, "In place of the format's own.";
    single_file_mode: Flag, default("false"), "Whether it writes one file, with no number.";
    batch_size: Shape::POSITIVE, default("1000000"), "The most rows in one file.";
    create_empty_file_when_no_data: Flag, default("false"), "Whether a run with no rows still writes a file.";
    partition_by: List(&Column), "The columns whose values choose a row's subfolder.";
    partition_dir_expression: Text,
        "The subfolder, with `${k0}` for the first column's name and `${v0}` for its value.";
    is_partition_field_write_in_file: Flag, default("false"),
        "Whether the columns of `partition_by` are written too.";
    schema_save_mode: Word(&["CREATE_SCHEMA_WHEN_NOT_EXIST", "RECREATE_SCHEMA",
        "ERROR_WHEN_SCHEMA_NOT_EXIST", "IGNORE"]), default("CREATE_SCHEMA_WHEN_NOT_EXIST"),
        "What to do about the folder.";
    data_save_mode: Word(&["APPEND_DATA", "DROP_DATA", "ERROR_WHEN_DATA_EXISTS"]), default("APPEND_DATA"),
        "What to do about the files in it.";
    ..Key::hint("tmp_path");
    ..Key::hint("custom_filename");
    ..Key::hint("have_partition");
    ..Key::hint("is_enable_transaction");
}

pub fn lower(plugin: &mut Plugin<'_>, input: Option<&DataSet>) -> Option<LoweredPlugin> {
    let (config, report) = (plugin.config, &mut plugin.report);
    let located = file_stores::lower(config, config.get(OPTIONS::path), report);
    let (encoding, codec) = (file_formats::encoding(config, report), file_formats::codec(config, report));
    let (layout, dates, stem) = (layout(config, report), dates(config, report), stem(config, report));
    let input = input?;
    let [listed, partitioned] = [OPTIONS::sink_columns, OPTIONS::partition_by]
        .map(|key| input.find_all(placeholders::names(config.get(key), input)?, key.name, report));
    let (mut columns, partitioned) =
        (Some(listed?).filter(|listed| !listed.is_empty()).unwrap_or_else(|| input.all()), partitioned?);
    if !config.get(OPTIONS::is_partition_field_write_in_file).flag() {
        columns.retain(|column| !partitioned.contains(column));
    }
    if columns.is_empty() {
        let diagnostic = config
            .get(OPTIONS::partition_by)
            .diagnostic(Code::E806, "`partition_by` leaves no column to write");
        return report.fail(diagnostic.help("set `is_partition_field_write_in_file = true`"));
    }
    let extension = extension(config, codec?, report)?;
    let files = files(config, located?, stem?, extension, input, &partitioned, report)?;
    let written: Vec<_> =
        columns.iter().map(|&column| (input.name_of(column).clone(), input.columns[column].ty)).collect();
    let format = match config.get(FORMAT).word()? {
        "parquet" | "excel" | "xml" => {
            file_formats::write_format(config, &written, encoding.as_deref(), report)?
        }
        _ => {
            let style = line_style(config, layout?, dates?, &written, encoding.as_deref(), report)?;
            WriteFormat::Lines(line_format(input, &columns, style))
        }
    };
    let output = ByteOutput {
        location: Location::Files(files),
        format,
        encoding,
        nulls: Nulls::Preserve,
        framing: None,
    };
    let mut lowered = LoweredPlugin::sink(input, &columns, Destination::Bytes(output.into()));
    if let LoweredPlugin::Sink(sink) = &mut lowered {
        sink.projection
            .columns
            .iter_mut()
            .for_each(|column| column.name = file_formats::field_name(config, &column.name));
    }
    Some(lowered)
}

/// How a `csv`, `text` or `json` sink writes the columns `written`.
fn line_style(
    config: Setting<'_>,
    layout: LineLayout,
    dates: DateFormats,
    written: &[(Name, Type)],
    encoding: Option<&str>,
    report: &mut Report,
) -> Option<LineStyle> {
    let header: Option<Vec<Name>> = config
        .get(OPTIONS::enable_header_write)
        .flag()
        .then(|| written.iter().map(|(name, _)| name.clone()).collect());
    let row_delimiter = config.get(OPTIONS::row_delimiter).text()?;
    if let (LineLayout::Text(delimiter), Some(names)) = (&layout, &header) {
        let delimiters = [delimiter, row_delimiter].into_iter().filter(|delimiter| !delimiter.is_empty());
        for name in names.iter().filter(|name| delimiters.clone().any(|delimiter| name.contains(delimiter))) {
            let message = format!("the name `{name}` holds a delimiter, which a `text` header cannot quote");
            let diagnostic = config.get(OPTIONS::enable_header_write).key_diagnostic(Code::E806, message);
            report.add(diagnostic.help("rename the column, or set `file_format_type = csv`").unless_stored());
        }
    }
    if encoding.is_some() && !row_delimiter.is_ascii() {
        let message = "`row_delimiter` must be ASCII where the `encoding` is not UTF-8";
        report.add(config.get(OPTIONS::row_delimiter).diagnostic(Code::E440, message));
    }
    let delimiter =
        if let LineLayout::Csv(delimiter) | LineLayout::Text(delimiter) = &layout { delimiter } else { "" };
    file_formats::check_encodable(
        config,
        header.iter().flatten().map(|name| &**name).chain([delimiter]),
        encoding,
        report,
    );
    Some(LineStyle::File { layout, dates, row_delimiter: row_delimiter.to_owned(), header })
}

/// The files of the sink, whatever their format. `partitioned` are the columns of `partition_by`.
fn files(
    config: Setting<'_>,
    (path, connection): (Deferred, StoreConnection),
    stem: Vec<StemPart>,
    extension: String,
    input: &DataSet,
    partitioned: &[usize],
    report: &mut Report,
) -> Option<OutputFiles> {
    let schema_mode = config.get(OPTIONS::schema_save_mode).word()?;
    let folder = Folder {
        stem,
        extension,
        is_numbered: !config.get(OPTIONS::single_file_mode).flag(),
        writes_empty_file: config.get(OPTIONS::create_empty_file_when_no_data).flag(),
        must_exist: schema_mode == "ERROR_WHEN_SCHEMA_NOT_EXIST",
        old_files: match (schema_mode, config.get(OPTIONS::data_save_mode).word()?) {
            ("RECREATE_SCHEMA", _) | (_, "DROP_DATA") => OldFiles::Drop,
            (_, "ERROR_WHEN_DATA_EXISTS") => OldFiles::Refuse,
            _ => OldFiles::Keep,
        },
    };
    let split = Split {
        max_records: NonZeroU64::new(config.get(OPTIONS::batch_size).count()?).filter(|_| folder.is_numbered),
        max_bytes: None,
        group_key: None,
        naming: Vec::new(),
        repeat_header: true,
        oversize_group: OversizeGroup::Allow,
    };
    let partitioning = match partitioned {
        [] => None,
        _ => Some(partitioning(config.get(OPTIONS::partition_dir_expression), input, partitioned, report)?),
    };
    Some(OutputFiles {
        path: PathTemplate { written: path.to_string(), parts: vec![PathPart::Text(path)] },
        connection,
        sources: Vec::new(),
        if_exists: IfExists::Error,
        write_meta: false,
        split: Some(split),
        partitioning,
        creation: Creation { makes_folders: true, folder_mode: None, ..Creation::PRIVATE },
        folder: Some(folder),
    })
}

/// The text between the `${NAME}`s, as `Err`, and their names.
fn pieces(mut text: &str) -> Vec<Result<&str, &str>> {
    let mut pieces = Vec::new();
    while let Some((before, (name, after))) =
        text.split_once("${").and_then(|(before, rest)| Some((before, rest.split_once('}')?)))
    {
        pieces.extend([Err(before), Ok(name)]);
        text = after;
    }
    pieces.push(Err(text));
    pieces
}

fn stem(config: Setting<'_>, report: &mut Report) -> Option<Vec<StemPart>> {
    let (expression, now) = (
        config.get(OPTIONS::file_name_expression),
        date_pattern(config, OPTIONS::filename_time_format, report)?,
    );
    let text = expression.text()?;
    let time_format = config
        .get(OPTIONS::filename_time_format)
        .text()
        .filter(|_| text.contains("${now}"))
        .unwrap_or_default();
    if text.is_empty() || [text, time_format].iter().any(|text| text.contains(['/', '\\', '\0'])) {
        let diagnostic = expression
            .diagnostic(Code::E504, "`file_name_expression` must give a name, with no folder in it");
        return report.fail(diagnostic.help("put folders in `path`, or use `partition_by`"));
    }
    let part = |piece: Result<&str, &str>| match piece {
        Ok("transactionId") => StemPart::Text("T".to_owned()),
        Ok("uuid") => StemPart::Uuid,
        Ok("now") => StemPart::Now(now.clone()),
        Ok(other) => StemPart::Text(format!("${{{other}}}")),
        Err(text) => StemPart::Text(text.to_owned()),
    };
    Some(pieces(text).into_iter().map(part).collect())
}

fn extension(config: Setting<'_>, codec: &str, report: &mut Report) -> Option<String> {
    let setting = config.get(OPTIONS::filename_extension);
    if setting.text().is_some_and(|text| text.contains(['/', '\\', '\0'])) {
        return report.fail(setting.diagnostic(Code::E504, "`filename_extension` may not hold a folder"));
    }
    Some(file_formats::extension(config.get(FORMAT).word()?, codec, setting.text()))
}

fn partitioning(
    expression: Setting<'_>,
    input: &DataSet,
    columns: &[usize],
    report: &mut Report,
) -> Option<Partitioning> {
    let usual: Vec<_> = (0..columns.len()).map(|index| format!("${{k{index}}}=${{v{index}}}")).collect();
    let text = expression.text().map_or(usual.join("/"), |text| text.trim_matches('/').to_owned());
    let part = |piece: Result<&str, &str>| {
        let name = match piece {
            Ok(name) => name,
            Err(text) => return Some(PartitionPart::Text(text.to_owned())),
        };
        let Some((kind @ ("k" | "v"), Ok(index))) =
            name.split_at_checked(1).map(|(kind, index)| (kind, index.parse::<usize>()))
        else {
            return Some(PartitionPart::Text(format!("${{{name}}}")));
        };
        match (kind, columns.get(index)) {
            ("k", Some(&column)) => {
                Some(PartitionPart::Text(input.name_of(column).replace('%', "%25").replace('/', "%2F")))
            }
            (_, Some(_)) => Some(PartitionPart::Value(index)),
            (_, None) => {
                let message = format!(
                    "`partition_dir_expression` has `${{{name}}}`, but `partition_by` lists {} column(s), counted from 0",
                    columns.len()
                );
                report.fail(expression.diagnostic(Code::E511, message))
            }
        }
    };
    let naming = PartitionNaming::Template(all(pieces(&text).into_iter().map(part))?);
    let columns = columns.iter().map(|&column| PartitionColumn {
        name: input.name_of(column).clone(),
        slot: Slot(column as u32),
        ty: input.columns[column].ty,
    });
    Some(Partitioning { columns: columns.collect(), naming, limit: u32::MAX.into() })
}
