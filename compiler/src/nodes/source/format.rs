//! The formats that a source can read, and their `options`.

use clinker_plan::Type;
use clinker_plan::conversion::{Conversion, Medium, Separators};
use clinker_plan::source::{
    CsvOptions, FixedWidthOptions, JsonLayout, MultiRecord, ReadFormat, TextOptions, XlsxOptions, XmlOptions,
};
use clinker_semantics::charset;
use clinker_semantics::nesting::is_xml_name;

use super::message;
use super::sections::MAX_INDEX_BYTES;
use crate::config::{Key, Setting, Shape, Variant, keys};
use crate::diagnostic::{Code, Diagnostic, listed};
use crate::model::Report;
use crate::nodes::columns::layout::{LINE_SEPARATOR, line_separator};
use crate::nodes::database;

pub const VARIANTS: &[Variant] = &[
    Variant { name: "csv", doc: "Delimited text.", keys: &[&[options(&[CSV, LINES, SPELLINGS, TEXT])]] },
    Variant {
        name: "json",
        doc: "A JSON array, or one object after another.",
        keys: &[&[options(&[JSON, &[NULL_VALUES], TEXT])]],
    },
    Variant {
        name: "xml",
        doc: "The elements at one path of an XML document.",
        keys: &[&[options(&[XML, SPELLINGS, TEXT])]],
    },
    Variant {
        name: "fixed_width",
        doc: "Fields at fixed bytes.",
        keys: &[&[options(&[&[LINE_SEPARATOR], LINES, SPELLINGS, TEXT])]],
    },
    Variant { name: "parquet", doc: "An Apache Parquet file.", keys: &[&[options(&[&[MAX_RECORD_BYTES]])]] },
    Variant {
        name: "xlsx",
        doc: "One sheet of an Excel workbook.",
        keys: &[&[options(&[XLSX, SPELLINGS, &[MAX_RECORD_BYTES]])]],
    },
    message::EDIFACT,
    message::X12,
    message::HL7,
    message::SWIFT,
    database::source::VARIANT,
];

/// Reads the `options` of any format.
pub const FORMAT_OPTIONS: Key = options(&[]);

pub const fn options(groups: &'static [&'static [Key]]) -> Key {
    Key::new("options", Shape::Record(groups), "Settings of the format.")
}

keys! { TEXT:
    encoding: Text, "The character set of a file with no byte-order mark, such as `windows-1252`.";
    ..MAX_RECORD_BYTES;
}

pub const MAX_RECORD_BYTES: Key =
    Key::new("max_record_bytes", Shape::POSITIVE, "The longest record to accept.").default("67108864");

keys! { LINES:
    skip_rows: Shape::COUNT, "How many lines of each file to pass over first; by default any title above a header.";
}

keys! { SPELLINGS:
    decimal_separator: Word(&[".", ","]), "What stands before a fraction. With neither separator declared, each file's numbers show them.";
    thousands_separator: Word(&[",", ".", "'", " ", "\u{a0}", "\u{202f}"]),
        "What groups the digits of a number.";
    ..NULL_VALUES;
}

const NULL_VALUES: Key = Key::new(
    "null_values",
    Shape::List(&Shape::Text),
    "Texts that mean null in a nullable column, in place of `N/A`, `NULL` and their like.",
);

const HAS_HEADER: Key =
    Key::new("has_header", Shape::Flag, "Whether the first row names the columns.").default("true");

keys! { XLSX:
    sheet: Text, "The sheet's name; by default the only visible one that has the columns.";
    skip_rows: Shape::COUNT, "How many rows of the sheet to pass over first; by default any title above the header.";
    ..HAS_HEADER;
}

keys! { CSV:
    delimiter: Text, "The character between cells: by default the one that a `sep=` line or the header shows.";
    quote_char: Text, default("\""), "The character around a quoted cell, or `none`.";
    escape_char: Text, "Inside quotes, it makes the next character literal.";
    ..HAS_HEADER;
    allow_ragged_rows: Flag, default("false"),
        "Whether short rows are padded, and empty surplus cells dropped.";
}

keys! { JSON:
    format: Word(&["array", "ndjson", "object"]),
        "How the records are laid out; by default the first byte tells.";
    record_path: Text, "The keys that lead to the records, joined by dots; by default the one path that has the columns.";
    ..MAX_INDEX_BYTES;
}

keys! { XML:
    record_path: Text, "The elements from the root down to a record, joined by `/`; by default the one path that has the columns.";
    attribute_prefix: Text, default("@"), "What the field of an attribute starts with.";
    namespace_handling: Word(&["strip", "qualify"]), default("strip"),
        "Whether element names lose their prefix.";
    ..MAX_INDEX_BYTES;
}

pub fn lower(config: Setting<'_>, records: Option<MultiRecord>, report: &mut Report) -> Option<ReadFormat> {
    let options = config.get(FORMAT_OPTIONS);
    Some(match config.variant()? {
        "csv" => ReadFormat::Csv { options: csv(options, report)?, records },
        "json" => ReadFormat::Json(json(options, report)?),
        "parquet" => ReadFormat::Parquet,
        "xlsx" => ReadFormat::Xlsx(XlsxOptions {
            sheet: options.get(XLSX::sheet).text().map(str::to_owned),
            has_header: options.get(HAS_HEADER).flag(),
            names: Vec::new(),
        }),
        "xml" => {
            let strip_namespaces = options.get(XML::namespace_handling).word() == Some("strip");
            let path = options
                .get(XML::record_path)
                .given()
                .map_or(Some(Vec::new()), |path| xml_path(path, report))?;
            let stripped = |name: &String| {
                name.split_once(':').filter(|_| strip_namespaces).map_or(&**name, |(_, bare)| bare).to_owned()
            };
            ReadFormat::Xml(XmlOptions {
                record_path: path.iter().map(stripped).collect(),
                at_any_depth: false,
                attribute_prefix: options.get(XML::attribute_prefix).text()?.to_owned(),
                strip_namespaces,
            })
        }
        _ => ReadFormat::FixedWidth {
            options: FixedWidthOptions { separator: line_separator(options), has_filler: false },
            records,
        },
    })
}

pub fn text_options(config: Setting<'_>, report: &mut Report) -> Option<TextOptions> {
    let options = config.get(FORMAT_OPTIONS);
    let (point, grouping) =
        (options.get(SPELLINGS::decimal_separator), options.get(SPELLINGS::thousands_separator));
    if grouping.is_given() && grouping.word() == point.word().or(Some(".")) {
        let diagnostic =
            grouping.diagnostic(Code::E511, "`thousands_separator` and `decimal_separator` are the same");
        report.add(
            diagnostic
                .help("for `1.234,50`, set `thousands_separator: \".\"` and `decimal_separator: \",\"`"),
        );
    }
    // A message format decodes its bytes itself.
    let label = options.get(TEXT::encoding).text().filter(|_| message::standard(config).is_none());
    let encoding = label.and_then(|label| {
        charset::for_label(label).map(|encoding| encoding.name().to_owned()).or_else(|| {
            let diagnostic =
                options.get(TEXT::encoding).diagnostic(Code::E504, format!("unknown `encoding` `{label}`"));
            let usual = ["utf-8", "utf-16le", "windows-1252", "shift_jis"];
            let help = format!("use a WHATWG label, such as {}", listed(usual));
            report.fail(diagnostic.expecting(label, usual).help(help))
        })
    });
    let spells_numbers = matches!(config.variant(), Some("csv" | "xml" | "fixed_width" | "xlsx"));
    Some(TextOptions {
        encoding,
        skip_rows: options.get(LINES::skip_rows).count(),
        settles_separators: spells_numbers && !point.is_given() && !grouping.is_given(),
        max_record_bytes: options.get(MAX_RECORD_BYTES).count()?,
        verbatim: false,
    })
}

/// The rules that a source's format and options give to a column of type `ty`.
pub fn conversion(format: Option<&str>, options: Setting<'_>, ty: Type) -> Conversion {
    let grouping = options.get(SPELLINGS::thousands_separator).word().and_then(|word| word.chars().next());
    let null_values = options.get(NULL_VALUES);
    Conversion {
        separators: Separators {
            decimal_comma: options.get(SPELLINGS::decimal_separator).word() == Some(","),
            thousands: grouping.map(|separator| if separator.is_whitespace() { ' ' } else { separator }),
        },
        null_values: null_values.items().filter_map(|item| item.text().map(str::to_owned)).collect(),
        usual_nulls: !null_values.is_given(),
        medium: match format {
            Some("fixed_width") => Medium::FixedWidth,
            Some("xlsx") => Medium::Sheet,
            _ => Medium::Text,
        },
        ..Conversion::to(ty)
    }
}

/// An option that is one byte on the wire.
pub fn byte(options: Setting<'_>, key: Key, report: &mut Report) -> Option<u8> {
    let setting = options.get(key);
    match setting.text()?.as_bytes() {
        b"\\t" => Some(b'\t'),
        &[byte] if !matches!(byte, b'\r' | b'\n') => Some(byte),
        _ => {
            let message = format!(
                "`{key}` must be exactly one ASCII character and no line end, but is {:?}",
                setting.text()?
            );
            report.fail(setting.diagnostic(Code::E504, message).help("a tab is written `\"\\t\"`"))
        }
    }
}

fn csv(options: Setting<'_>, report: &mut Report) -> Option<CsvOptions> {
    let delimiter = byte(options, CSV::delimiter, report);
    let quote = (options.get(CSV::quote_char).text() != Some("none"))
        .then(|| byte(options, CSV::quote_char, report))
        .flatten();
    // A quote that escapes itself is the ordinary doubling.
    let escape = byte(options, CSV::escape_char, report).filter(|&escape| Some(escape) != quote);
    for (key, other) in [(CSV::quote_char, quote), (CSV::escape_char, escape)] {
        if other == Some(delimiter.unwrap_or(b',')) {
            let at = options.get(key).given().unwrap_or(options.get(CSV::delimiter)).loc();
            return report.fail(Diagnostic::new(
                Code::E511,
                at,
                format!("`delimiter` and `{key}` are the same character"),
            ));
        }
    }
    let (has_header, allow_ragged_rows) =
        (options.get(HAS_HEADER).flag(), options.get(CSV::allow_ragged_rows).flag());
    Some(CsvOptions { delimiter, quote, escape, has_header, allow_ragged_rows, ..CsvOptions::default() })
}

fn json(options: Setting<'_>, report: &mut Report) -> Option<JsonLayout> {
    let (format, setting) = (options.get(JSON::format), options.get(JSON::record_path));
    let Some(path) = setting.text() else {
        return match format.word() {
            Some("array") => Some(JsonLayout::Array),
            Some("ndjson") => Some(JsonLayout::Ndjson),
            Some(_) => report.fail(
                format
                    .diagnostic(Code::E503, "`format: object` needs a `record_path`")
                    .help("name the keys that lead to the records, as in `record_path: reply.items`"),
            ),
            None => Some(JsonLayout::Detect),
        };
    };
    let (rest, separator) =
        path.strip_prefix('/').map_or((path.strip_prefix("$.").unwrap_or(path), '.'), |rest| (rest, '/'));
    let keys: Vec<&str> = rest.split(separator).filter(|key| !key.is_empty()).collect();
    if !keys.is_empty() && keys.join(".") == path {
        return Some(JsonLayout::Path(keys.into_iter().map(str::to_owned).collect()));
    }
    report.fail(bad_path(setting, "object keys joined by `.`", keys.join(".")))
}

fn xml_path(setting: Setting<'_>, report: &mut Report) -> Option<Vec<String>> {
    let path = setting.text()?;
    let names: Vec<&str> = path.split('/').filter(|name| !name.is_empty()).collect();
    let sound = !names.is_empty() && names.iter().all(|name| is_xml_name(name) && !name.contains("::"));
    if sound && names.join("/") == path {
        return Some(names.into_iter().map(str::to_owned).collect());
    }
    let mended = if sound { names.join("/") } else { String::new() };
    report.fail(bad_path(
        setting,
        "element names from the document element down, joined by `/`, with no XPath",
        mended,
    ))
}

fn bad_path(setting: Setting<'_>, form: &str, mended: String) -> Diagnostic<crate::diagnostic::Loc> {
    let message = format!("`record_path` must be {form}, but is `{}`", setting.text().unwrap_or_default());
    let diagnostic = setting.diagnostic(Code::E363, message);
    if mended.is_empty() {
        diagnostic
    } else {
        diagnostic.suggest(format!("write `record_path: {mended}`"), setting.loc(), format!("{mended:?}"))
    }
}
