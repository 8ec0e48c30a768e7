//! The formats of the file plugins, with their compression and encoding.

use clinker_plan::dialect::Nesting;
use clinker_plan::parquet::{DeclaredColumn, ParquetCodec, ParquetFormat};
use clinker_plan::sink::{LineLayout, WriteFormat, XlsxFormat, XmlFormat, XmlLayout};
use clinker_plan::source::{CsvOptions, JsonLayout, ReadFormat, XlsxOptions, XmlOptions};
use clinker_plan::{Name, Type};
use clinker_semantics::charset::Charset;
use clinker_semantics::nesting::{is_xml_name, xml_prefix};

use super::table::DataSet;
use crate::config::{Key, Setting, Shape, keys};
use crate::diagnostic::{Code, listed};
use crate::model::Report;
use crate::nodes::sink::{encoding, xlsx};

pub const FORMAT: Key = Key::new(
    "file_format_type",
    Shape::Word(&["csv", "text", "json", "parquet", "excel", "xml"]),
    "`text` has no quoting, `json` is one object a line, and `excel` is xlsx.",
);

keys! { pub OPTIONS:
    encoding: Text, "The character set of text files, such as `gbk`. By default, UTF-8.";
    compress_codec: Word(&["none", "gzip", "snappy", "zstd"]), default("none"),
        "`gzip` for text files, or any for `parquet`. A source recognises each by itself.";
    sheet_name: Text, "The sheet of an `excel` file. By default, the first.";
    xml_row_tag: Text, "The element of each row of an `xml` file. A source needs it, and a sink writes `RECORD`.";
    xml_use_attr_format: Flag, "Whether the columns of an `xml` row are its attributes, and not its children. A source needs it.";
}

keys! { pub OF_SOURCES:
    archive_compress_codec: Word(&["none", "gz"]), "Has no effect, as gzip is recognised by itself.";
    ..Key::hint("excel_engine");
}

keys! { pub OF_SINKS:
    xml_root_tag: Text, default("RECORDS"), "The root element of an `xml` file.";
    ..Key::hint("max_rows_in_memory");
}

/// What comes before the name of a column that is an XML attribute, in a reader's fields and a writer's columns.
const ATTRIBUTE: &str = "@";

/// The name under which its format knows the column `name`.
pub fn field_name(config: Setting<'_>, name: &Name) -> Name {
    let is_attribute =
        config.get(FORMAT).word() == Some("xml") && config.get(OPTIONS::xml_use_attr_format).flag();
    if is_attribute { format!("{ATTRIBUTE}{name}").into() } else { name.clone() }
}

/// The standard name of the plugin's `encoding`, unless that is UTF-8 or its format is not text.
pub fn encoding(config: Setting<'_>, report: &mut Report) -> Option<String> {
    let (label, format) = (config.get(OPTIONS::encoding), config.get(FORMAT).word()?);
    let name = encoding::standard_name(label, report)?;
    if matches!(format, "parquet" | "excel") {
        let message = format!("`encoding` is ignored, as `{format}` files have their own");
        return report.fail(label.key_diagnostic(Code::W803, message).help("remove it"));
    }
    Some(name)
}

/// The plugin's `compress_codec`, if its format has that one.
pub fn codec(config: Setting<'_>, report: &mut Report) -> Option<&'static str> {
    let (setting, format) = (config.get(OPTIONS::compress_codec), config.get(FORMAT).word()?);
    let supported: &[&str] = match format {
        "parquet" => return setting.word(),
        "excel" => &["none"],
        _ => &["none", "gzip"],
    };
    setting.word().filter(|codec| supported.contains(codec)).or_else(|| {
        let message = format!("the `compress_codec` `{}` is unsupported for `{format}`", setting.word()?);
        report.fail(
            setting
                .diagnostic(Code::E801, message)
                .help(format!("the supported ones are {}", listed(supported))),
        )
    })
}

/// How a source reads its files, and how they spell nested values. `declared` has every column of a file, and
/// `layout` is that of a format of lines.
pub fn read_format(
    config: Setting<'_>,
    layout: Option<LineLayout>,
    has_header: bool,
    declared: &DataSet,
    report: &mut Report,
) -> Option<(ReadFormat, Nesting)> {
    let names = || declared.columns.keys().cloned();
    let (delimiter, quote) = match (config.get(FORMAT).word()?, layout) {
        ("parquet", _) => return Some((ReadFormat::Parquet, Nesting::Native)),
        ("excel", _) => {
            let sheet = config.get(OPTIONS::sheet_name).text().map(str::to_owned);
            let options = XlsxOptions { sheet, has_header: false, names: names().collect() };
            return Some((ReadFormat::Xlsx(options), Nesting::JsonText));
        }
        ("xml", _) => return Some((ReadFormat::Xml(xml_options(config, report)?), Nesting::JsonText)),
        (_, Some(LineLayout::Json)) => return Some((ReadFormat::Json(JsonLayout::Ndjson), Nesting::Native)),
        (_, Some(LineLayout::Csv(delimiter))) => (delimiter, Some(b'"')),
        (_, Some(LineLayout::Text(delimiter))) => (delimiter, None),
        (_, None) => return None,
    };
    let options = CsvOptions {
        delimiter: delimiter.bytes().next(),
        long_delimiter: Some(delimiter).filter(|delimiter| delimiter.len() != 1),
        quote,
        has_header,
        names: names().filter(|_| !has_header).collect(),
        ..CsvOptions::default()
    };
    Some((ReadFormat::Csv { options, records: None }, Nesting::Delimited))
}

fn xml_options(config: Setting<'_>, report: &mut Report) -> Option<XmlOptions> {
    for key in [OPTIONS::xml_row_tag, OPTIONS::xml_use_attr_format]
        .into_iter()
        .filter(|&key| !config.get(key).is_given())
    {
        let diagnostic =
            config.get(FORMAT).diagnostic(Code::E503, format!("`file_format_type = xml` needs `{key}`"));
        report.add(diagnostic.help(format!("`{key}`: {}", key.doc)));
    }
    let setting = config.get(OPTIONS::xml_row_tag);
    let tag = setting.text()?;
    if !is_xml_name(tag) {
        return report.fail(
            setting.diagnostic(Code::E504, format!("`xml_row_tag` is `{tag}`, which is not an XML name")),
        );
    }
    Some(XmlOptions {
        record_path: vec![tag.split_once(':').map_or(tag, |(_, bare)| bare).to_owned()],
        at_any_depth: true,
        attribute_prefix: ATTRIBUTE.to_owned(),
        strip_namespaces: true,
    })
}

/// The format of a sink that does not write lines. `columns` are the names and types of what it writes.
pub fn write_format(
    config: Setting<'_>,
    columns: &[(Name, Type)],
    encoding: Option<&str>,
    report: &mut Report,
) -> Option<WriteFormat> {
    Some(match config.get(FORMAT).word()? {
        "parquet" => WriteFormat::Parquet(parquet(config.get(OPTIONS::compress_codec).word()?, columns)),
        "excel" => {
            let setting = config.get(OPTIONS::sheet_name);
            let sheet = setting.text().unwrap_or("Sheet1");
            if let Some(cause) = xlsx::name_fault(sheet) {
                let message = format!("the sheet name `{}` {cause}", sheet.escape_debug());
                return report.fail(setting.diagnostic(Code::E435, message).help("choose another name"));
            }
            WriteFormat::Xlsx(XlsxFormat { sheet: sheet.to_owned(), header: true })
        }
        _ => WriteFormat::Xml(xml_format(config, columns, encoding, report)?),
    })
}

/// The ending of a sink's files, with its dot. `own` is the sink's `filename_extension`.
pub fn extension(format: &str, codec: &str, own: Option<&str>) -> String {
    let usual = match (format, codec) {
        ("parquet", "gzip") => "gz.parquet".to_owned(),
        ("parquet", "snappy" | "zstd") => format!("{codec}.parquet"),
        ("text", _) => "txt".to_owned(),
        ("excel", _) => "xlsx".to_owned(),
        _ => format.to_owned(),
    };
    let ending = own.unwrap_or(&usual);
    let ending =
        if ending.is_empty() || ending.starts_with('.') { ending.to_owned() } else { format!(".{ending}") };
    // It is the name that has a text file compressed.
    if codec == "gzip" && format != "parquet" && !ending.ends_with(".gz") { ending + ".gz" } else { ending }
}

/// Reports text of the plugin's options and columns that its `encoding` cannot hold.
pub fn check_encodable<'t>(
    config: Setting<'_>,
    texts: impl IntoIterator<Item = &'t str>,
    encoding: Option<&str>,
    report: &mut Report,
) {
    let charset = Charset::named(encoding);
    if let Some((text, character)) =
        texts.into_iter().find_map(|text| Some((text, charset.first_lacking(text)?)))
    {
        let message =
            format!("{} lacks U+{:04X}, which `{text}` holds", charset.name(), u32::from(character));
        report.add(
            config
                .get(OPTIONS::encoding)
                .diagnostic(Code::E440, message)
                .help("replace it, or choose another `encoding`"),
        );
    }
}

fn parquet(codec: &str, columns: &[(Name, Type)]) -> ParquetFormat {
    fn held(ty: Type) -> Type {
        if let Type::Array(item) = ty { Type::Array(held(*item).into()) } else { ty.held_as() }
    }
    let declare = |(name, ty): &(Name, Type)| {
        (name.clone(), DeclaredColumn { ty: held(*ty), digits: ty.innermost().digits(), unit: None })
    };
    ParquetFormat {
        codec: match codec {
            "snappy" => ParquetCodec::Snappy,
            "gzip" => ParquetCodec::Gzip,
            "zstd" => ParquetCodec::Zstd,
            _ => ParquetCodec::None,
        },
        group_rows: 131_072,
        declared: columns.iter().map(declare).collect(),
        columns: Default::default(),
        carried_from: Vec::new(),
    }
}

fn xml_format(
    config: Setting<'_>,
    columns: &[(Name, Type)],
    encoding: Option<&str>,
    report: &mut Report,
) -> Option<XmlFormat> {
    // A job has no way to bind a namespace prefix.
    let is_usable = |name: &str| is_xml_name(name) && xml_prefix(name, false).is_none();
    let mut tag = |key: Key, usual: &str| match config.get(key).text().unwrap_or(usual) {
        name if is_usable(name) => Some(name.to_owned()),
        name => report.fail(
            config
                .get(key)
                .diagnostic(Code::E504, format!("`{key}` is `{name}`, which is not a usable XML name")),
        ),
    };
    let (root, record) = (tag(OF_SINKS::xml_root_tag, ""), tag(OPTIONS::xml_row_tag, "RECORD"));
    for (name, _) in columns.iter().filter(|(name, _)| !is_usable(name) || name.contains('.')) {
        let diagnostic =
            config.get(FORMAT).diagnostic(Code::E806, format!("the column `{name}` has no usable XML name"));
        report.add(diagnostic.help("rename it with a FieldMapper, to letters, digits, `_` and `-`"));
    }
    let (root_element, record_element) = (root?, record?);
    check_encodable(config, [&*root_element, &*record_element], encoding, report);
    Some(XmlFormat {
        root_element,
        record_element,
        attribute_prefix: ATTRIBUTE.to_owned(),
        layout: XmlLayout { declaration: encoding.map(str::to_owned), ..XmlLayout::default() },
        arrays: Default::default(),
        as_json: columns
            .iter()
            .filter(|(_, ty)| ty.is_nested())
            .map(|(name, _)| field_name(config, name))
            .collect(),
    })
}
