//! The formats that a sink can write, their `options`, and whether the columns fit them.

use clinker_plan::Type;
use clinker_plan::message::Standard;
use clinker_plan::sink::{
    CsvFormat, CsvStyle, FixedField, FixedWidthFormat, Incoming, JsonFormat, OutputColumn, Truncation,
    WriteFormat, XmlFormat, XmlLayout,
};
use clinker_semantics::nesting::{self, NestingRules};

use super::encoding::OPTIONS as ENCODING;
use super::framing::OPTIONS as FRAMING;
use super::projection::WrittenColumns;
use super::{KEYS, arrays, message, parquet, partition, target, xlsx, xml_layout};
use crate::config::{Key, Setting, Variant, keys};
use crate::diagnostic::{Code, Loc};
use crate::model::{Report, Stream};
use crate::nodes::columns::layout::{self, LINE_SEPARATOR, line_separator};
use crate::nodes::columns::{COLUMN, Column};
use crate::nodes::database;
use crate::nodes::source::format::{FORMAT_OPTIONS, byte, options};

pub const VARIANTS: &[Variant] = &[
    Variant {
        name: "csv",
        doc: "Delimited text.",
        keys: &[target::KEYS, partition::KEYS, &[options(&[CSV, ENCODING, FRAMING])]],
    },
    Variant {
        name: "json",
        doc: "A JSON array, or one object a line.",
        keys: &[target::KEYS, partition::KEYS, &[options(&[JSON, ENCODING, FRAMING])]],
    },
    Variant {
        name: "xml",
        doc: "One element for each record.",
        keys: &[target::KEYS, partition::KEYS, &[options(&[XML, xml_layout::OPTIONS, ENCODING, FRAMING])]],
    },
    Variant {
        name: "fixed_width",
        doc: "Fields at the bytes that `schema` gives.",
        keys: &[target::KEYS, partition::KEYS, &[options(&[&[LINE_SEPARATOR], ENCODING, FRAMING])]],
    },
    parquet::VARIANT,
    xlsx::VARIANT,
    message::EDIFACT,
    message::X12,
    message::HL7,
    message::SWIFT,
    Variant {
        name: "console",
        doc: "NDJSON or CSV on standard output.",
        keys: &[&[options(&[CONSOLE]), partition::REFUSED]],
    },
    database::sink::VARIANT,
];

keys! { pub CSV:
    delimiter: Text, default(","), "The character between cells.";
    escape_formulas: Flag,
        "Whether text that a spreadsheet would run gets a `'` before it. By default, as `write_bom`.";
    line_separator: Word(&["lf", "crlf"]), default("lf"), "What ends each row.";
    write_bom: Flag, default("false"), "Whether each file starts with the mark by which Excel knows UTF-8.";
    quote_all: Flag, default("false"), "Whether every cell is quoted, and not only those that need it.";
}

keys! { JSON:
    format: Word(&["array", "ndjson"]), default("array"), "One array, or one object a line.";
    pretty: Flag, default("false"), "Whether the records of an array are indented.";
}

keys! { pub XML:
    root_element: Text, default("Root"), "The element around all records.";
    record_element: Text, default("Record"), "The element of each record.";
    attribute_prefix: Text, default("@"), "A name that starts with it is an attribute.";
}

keys! { CONSOLE:
    format: Word(&["ndjson", "csv"]), default("ndjson"), "What is printed.";
}

/// The name of the sink's format. For a console, that is the format that it prints.
pub fn name(config: Setting<'_>) -> Option<&'static str> {
    Some(match config.variant()? {
        "console" if config.get(FORMAT_OPTIONS).get(CONSOLE::format).word() == Some("csv") => "csv",
        "console" => "json",
        file => file,
    })
}

/// Lowers the format of the sink called `node`.
pub fn lower(
    config: Setting<'_>,
    node: &str,
    input: Option<&Stream>,
    written: Option<&WrittenColumns>,
    declared: Option<&[Column<'_>]>,
    encoding: Option<&str>,
    report: &mut Report,
) -> Option<WriteFormat> {
    let (options, format) = (config.get(FORMAT_OPTIONS), name(config)?);
    arrays::check(config, format, written, report);
    if format != "fixed_width" {
        for column in declared.unwrap_or_default() {
            column.warn_inert(&[layout::KEYS::implied_decimals], "the sink is not fixed-width", report);
        }
    }
    Some(match format {
        "csv" => {
            let delimiter = byte(options, CSV::delimiter, report).unwrap_or(b',');
            if delimiter == b'"' {
                report.add(
                    options
                        .get(CSV::delimiter)
                        .diagnostic(Code::E504, "the `delimiter` cannot be the quote character"),
                );
            }
            let header = config.get(KEYS::include_header).flag();
            let escape_formulas =
                options.get(CSV::escape_formulas).given().unwrap_or(options.get(CSV::write_bom)).flag();
            WriteFormat::Csv(CsvFormat {
                delimiter,
                header,
                escape_formulas,
                style: CsvStyle {
                    crlf: options.get(CSV::line_separator).word() == Some("crlf"),
                    bom: options.get(CSV::write_bom).flag(),
                    quote_all: options.get(CSV::quote_all).flag(),
                },
                arrays: arrays::joins(config, written, report)?,
            })
        }
        "json" => {
            check_nesting(config, written?, NestingRules::Json, report);
            let is_array = options.get(JSON::format).word() == Some("array");
            WriteFormat::Json(if is_array {
                JsonFormat::Array { pretty: options.get(JSON::pretty).flag() }
            } else {
                JsonFormat::Ndjson
            })
        }
        "database" => return None,
        "parquet" => WriteFormat::Parquet(parquet::lower(options, declared?)?),
        "xlsx" => WriteFormat::Xlsx(xlsx::lower(config, node, report)),
        "xml" => {
            let [root, record] =
                [XML::root_element, XML::record_element].map(|key| xml_name(options, key, report));
            let (attribute_prefix, arrays) =
                (options.get(XML::attribute_prefix).text()?, arrays::repeats(config, written, report));
            let layout = xml_layout::lower(options, encoding, report);
            check_nesting(config, written?, NestingRules::Xml { attribute_prefix }, report);
            check_prefixes(config, input?, written?, attribute_prefix, &layout, report);
            WriteFormat::Xml(XmlFormat {
                root_element: root?,
                record_element: record?,
                attribute_prefix: attribute_prefix.to_owned(),
                layout,
                as_json: Vec::new(),
                arrays: arrays?,
            })
        }
        _ if let Some(standard) = Standard::named(format) => {
            WriteFormat::Message(message::lower(standard, config, input, written, report)?)
        }
        _ => WriteFormat::FixedWidth(FixedWidthFormat {
            separator: line_separator(options),
            fields: fixed_fields(config, written, declared?, report)?,
        }),
    })
}

pub fn xml_name(record: Setting<'_>, key: Key, report: &mut Report) -> Option<String> {
    let name = record.get(key).text()?;
    if nesting::is_xml_name(name) {
        return Some(name.to_owned());
    }
    let diagnostic =
        record.get(key).diagnostic(Code::E504, format!("`{key}` must be an XML name, but is `{name}`"));
    report.fail(diagnostic.help("start with a letter or `_`, and use no spaces"))
}

fn check_nesting(
    config: Setting<'_>,
    written: &WrittenColumns,
    dialect: NestingRules<'_>,
    report: &mut Report,
) {
    let names: Vec<&str> = written.projection.columns.iter().map(|column| &*column.name).collect();
    for bad in nesting::nest(&names, dialect).err().unwrap_or_default() {
        let diagnostic = written.mistake(bad.column, config, Code::E555, bad.message).help(bad.help);
        report.add(bad.other.into_iter().fold(diagnostic, |diagnostic, other| {
            diagnostic.label(Loc::Column(names[other].into()), "the other column")
        }));
    }
}

/// Refuses a known name whose prefix nothing could bind. The writer checks the others, record by record.
fn check_prefixes(
    config: Setting<'_>,
    input: &Stream,
    written: &WrittenColumns,
    attribute_prefix: &str,
    layout: &XmlLayout,
    report: &mut Report,
) {
    let columns = &written.projection.columns;
    let may_be_map = |column: &OutputColumn| match column.from {
        Incoming::Known(slot) => {
            matches!(input.schema.field(slot).ty, Type::Map(..) | Type::Array(_) | Type::Any)
        }
        _ => true,
    };
    let carries = written.projection.carried && input.sources.iter().any(|source| source.carries_namespaces);
    let is_unbound = |prefix: &&str| {
        !layout.binds(prefix)
            && !carries
            && !columns.iter().any(|column| column.name.ends_with(&format!("xmlns:{prefix}")))
    };
    let message = |name: &str, prefix: &str| {
        format!("`{name}` is not a usable XML name: no `xmlns` attribute binds `{prefix}`")
    };
    let help = |prefix: &str| {
        format!(
            "rename it, or write the namespace's URI in a column called `{attribute_prefix}xmlns:{prefix}`, or in \
             `root_attributes`"
        )
    };
    for key in [XML::root_element, XML::record_element] {
        let setting = config.get(FORMAT_OPTIONS).get(key);
        let name = setting.text().unwrap_or_default();
        let is_root = key == XML::root_element;
        let lacks_binding = |prefix: &&str| if is_root { !layout.binds(prefix) } else { is_unbound(prefix) };
        if let Some(prefix) = nesting::xml_prefix(name, false).filter(lacks_binding) {
            let help = if is_root {
                format!("leave the prefix out, or add `xmlns:{prefix}` to `root_attributes`")
            } else {
                help(prefix)
            };
            report.add(setting.diagnostic(Code::E504, message(name, prefix)).help(help).unless_stored());
        }
    }
    for (index, column) in columns.iter().enumerate().filter(|(_, column)| !may_be_map(column)) {
        let segments = nesting::segments(&column.name).unwrap_or_default();
        let mut prefixes = segments.iter().filter_map(|segment| {
            let attribute = nesting::xml_attribute(segment, attribute_prefix);
            nesting::xml_prefix(attribute.unwrap_or(segment), attribute.is_some())
        });
        if let Some(prefix) = prefixes.find(is_unbound) {
            let mistake = written.mistake(index, config, Code::E555, message(&column.name, prefix));
            report.add(mistake.help(help(prefix)).unless_stored());
        }
    }
}

fn fixed_fields(
    config: Setting<'_>,
    written: Option<&WrittenColumns>,
    declared: &[Column<'_>],
    report: &mut Report,
) -> Option<Vec<FixedField>> {
    if declared.is_empty() {
        let diagnostic =
            config.tag().diagnostic(Code::E551, "a fixed-width sink needs a `schema` that lists its columns");
        return report
            .fail(diagnostic.help("give each a `width`, as in `- { name: id, type: int, width: 6 }`"));
    }
    let has_place =
        |column: &Column<'_>| layout::has_width(*column) || !partition::lists(config, column.name);
    let declared = &Vec::from_iter(declared.iter().copied().filter(has_place));
    let ranges = layout::ranges(declared, report);
    let fields: Vec<_> = declared
        .iter()
        .zip(ranges)
        .map(|(&column, bytes)| Some((fixed_field(column, bytes?, report)?, column)))
        .collect();
    for (index, column) in written.iter().flat_map(|written| written.projection.columns.iter().enumerate()) {
        if !declared.iter().any(|field| *field.name == *column.name) {
            let diagnostic = written?.mistake(
                index,
                config,
                Code::E551,
                format!("the fixed-width layout has no place for the column `{}`", column.name),
            );
            report.add(diagnostic.help(format!(
                "add it to the sink's `schema`, or leave it out with `exclude: [{}]`",
                column.name
            )));
        }
    }
    let mut fields: Vec<_> = fields.into_iter().collect::<Option<_>>()?;
    fields.sort_by_key(|(field, _)| field.bytes.start);
    for [(earlier, first), (later, second)] in
        fields.array_windows().filter(|[(a, _), (b, _)]| b.bytes.start < a.bytes.end)
    {
        let message = format!("the columns `{}` and `{}` overlap", earlier.name, later.name);
        let diagnostic = second
            .setting
            .get(COLUMN::name)
            .diagnostic(Code::E551, message)
            .here(format!("bytes {:?}", later.bytes));
        report.add(
            diagnostic.label(first.setting.get(COLUMN::name).loc(), format!("bytes {:?}", earlier.bytes)),
        );
    }
    Some(fields.into_iter().map(|(field, _)| field).collect())
}

fn fixed_field(column: Column<'_>, bytes: std::ops::Range<usize>, report: &mut Report) -> Option<FixedField> {
    let format = column.setting.get(COLUMN::format).given().filter(|_| column.is_date());
    if let Some((format, Err(cause))) = format.and_then(|format| {
        Some((format, clinker_semantics::literal::check_print_format(format.text()?, column.ty)))
    }) {
        report.add(
            format.diagnostic(Code::E550, format!("the `format` of the column `{}`: {cause}", column.name)),
        );
    }
    Some(FixedField {
        name: column.name.into(),
        bytes,
        padding: layout::padding(column, report)?,
        truncation: match column.setting.get(layout::KEYS::truncation).word() {
            Some("silent") => Truncation::Silent,
            Some("warn") => Truncation::Warn,
            _ => Truncation::Error,
        },
        format: format.and_then(Setting::text).map(str::to_owned),
        zone: column.setting.get(COLUMN::zone).text().map(str::to_owned),
        implied_decimals: layout::implied_decimals(column, report),
    })
}
