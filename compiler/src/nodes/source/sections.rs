//! What a source says of its documents: the sections that `$doc` reads, and the unit that is dead-lettered.

use std::sync::Arc;

use clinker_plan::conversion::{Conversion, DateForms};
use clinker_plan::document::{Documents, Extract, Section};
use clinker_plan::message::Standard;
use clinker_plan::source::{ReadFormat, RecordType, XmlOptions};
use clinker_plan::{Name, Type, units};
use clinker_semantics::nesting::is_xml_name;

use super::format::{self, FORMAT_OPTIONS};
use crate::config::{Key, Setting, Shape, keys};
use crate::diagnostic::{Code, Diagnostic, Loc, listed};
use crate::model::{Check, ProvidedSections, Report, SectionFacts, SectionFields};
use crate::nodes::columns::TYPES;

keys! { pub KEYS:
    envelope: Record(&[ENVELOPE]), "The parts of a file, beside its records, that `$doc` reads.";
    dlq_granularity: Word(&["record", "document"]), default("record"),
        "Whether a failure dead-letters its record, or its whole file.";
}

keys! { ENVELOPE:
    sections: Map(&Record(&[SECTION])), "Each section's name, its place in the file and its fields.";
}

pub const FIELDS: Key = Key::new(
    "fields",
    Shape::Map(&Shape::Word(&[
        "string",
        "int",
        "float",
        "bool",
        "date",
        "date_time",
        "timestamp",
        "time",
        "bytes",
        "any",
    ])),
    "The name and type of each field.",
);

keys! { SECTION:
    extract: Record(&[EXTRACT]), required, "Where it is.";
    ..FIELDS;
}

keys! { EXTRACT:
    json_pointer: Text, "JSON: the object at this pointer, as in `/header`.";
    xml_path: Text, "XML: the last element at this path from the root.";
    record_type: Text, "Several record types: the first row with this tag.";
    segment: Text, "`UNB`, `ISA`, `FHS`, or a SWIFT block.";
}

keys! { pub RENAMING:
    name: Text, required, "The name by which `$doc` reads it.";
    ..FIELDS;
}

keys! { pub RENAMED:
    group_section: Record(&[RENAMING]), "A name and typed fields for `GS`, in place of `functional_group`.";
    set_section: Record(&[RENAMING]), "A name and typed fields for `ST`, in place of `transaction_set`.";
}

pub const MAX_INDEX_BYTES: Key =
    Key::new("max_index_bytes", Shape::Text, "How large the sections that are used may be, together.")
        .default("64MB");

/// The names of a SWIFT message's blocks, by level.
pub const SWIFT_BLOCKS: [&str; 4] = ["basic_header", "app_header", "user_header", "trailer"];

/// Lowers a source's sections. The plan's part is `None` after an error, and they are then unchecked downstream.
pub fn lower(
    check: &mut Check<'_>,
    config: Setting<'_>,
    format: Option<&ReadFormat>,
) -> (Option<Documents>, ProvidedSections) {
    let reported = check.report.diagnostics.len();
    let (options, report) = (config.get(FORMAT_OPTIONS), &mut check.report);
    let limit = options.get(MAX_INDEX_BYTES);
    let max_index_bytes = limit.text().and_then(|text| {
        let refuse = |cause| limit.diagnostic(Code::E504, format!("`max_index_bytes`: {cause}"));
        units::file(text).map_or_else(|cause| report.fail(refuse(cause)), Some)
    });
    let Some(format) = format else { return (None, ProvidedSections::UNCHECKED) };
    let mut reader = Reader { format, options, date_formats: &check.globals.date_formats, report };
    let sections = reader.sections(config.get(KEYS::envelope));
    let facts = sections.iter().map(|section| Arc::new(facts(section, format)));
    let unknown = match format.message() {
        _ if check.report.diagnostics.len() > reported || is_plain(format) => None,
        Some(reading) => (reading.standard != Standard::Swift).then_some(Code::E348),
        None => Some(Code::E341),
    };
    let provided = ProvidedSections {
        sections: facts.collect(),
        unknown,
        whole: reported == check.report.diagnostics.len(),
    };
    let rejects_files = config.get(KEYS::dlq_granularity).word() == Some("document");
    (
        Some(Documents {
            sections,
            max_index_bytes: max_index_bytes.unwrap_or(0),
            rejects_files,
            marks_messages: false,
        }),
        provided,
    )
}

/// Whether its files hold nothing but records of one type.
fn is_plain(format: &ReadFormat) -> bool {
    format.records().is_none()
        && !matches!(format, ReadFormat::Json(_) | ReadFormat::Xml(_) | ReadFormat::Message(_))
}

fn facts(section: &Section, format: &ReadFormat) -> SectionFacts {
    let fields = match (&section.fields, format.message()) {
        (None, Some(reading)) => SectionFields::Positions(reading.standard, reading.width),
        (fields, _) => SectionFields::Listed(
            fields.iter().flatten().map(|(name, conversion)| (name.clone(), conversion.ty)).collect(),
        ),
    };
    SectionFacts { name: section.name.clone(), fields, is_header: false }
}

struct Reader<'a> {
    format: &'a ReadFormat,
    options: Setting<'a>,
    date_formats: &'a [String],
    report: &'a mut Report,
}

fn mistake(at: Loc, message: impl Into<String>) -> Diagnostic<Loc> {
    Diagnostic::new(Code::E702, at, message)
}

impl Reader<'_> {
    fn sections(&mut self, envelope: Setting<'_>) -> Vec<Section> {
        if envelope.is_given() && is_plain(self.format) {
            let message = "a file of one record type has no sections, so it takes no `envelope`";
            let help =
                "give `schema` a `discriminator` and `records`, or make sections with an envelope node";
            self.report.add(envelope.key_diagnostic(Code::E356, message).help(help));
            return Vec::new();
        }
        let declared = envelope.get(ENVELOPE::sections).pairs().filter_map(|(name, section)| {
            let extract = self.extract(name.raw_text()?, section.get(SECTION::extract))?;
            Some(self.section(name.raw_text()?, extract, section.get(FIELDS)))
        });
        let mut sections: Vec<Section> = declared.collect();
        let inner: &[(&str, Option<Key>)] = match self.format.message().map(|reading| reading.standard) {
            Some(Standard::Edifact) => &[("functional_group", None)],
            Some(Standard::X12) => &[
                ("functional_group", Some(RENAMED::group_section)),
                ("transaction_set", Some(RENAMED::set_section)),
            ],
            Some(Standard::Hl7) => &[("batch", None), ("transaction_set", None)],
            Some(Standard::Swift) | None => &[],
        };
        for (&(name, option), level) in inner.iter().zip(1..) {
            let (renamed, extract) =
                (option.map_or(self.options.absent(), |key| self.options.get(key)), Extract::Header(level));
            let section = match renamed.get(RENAMING::name).text() {
                Some(name) => self.section(name, extract, renamed.get(FIELDS)),
                None => Section { name: name.into(), extract, fields: None, used: false },
            };
            sections.retain(|outer| outer.name != section.name);
            sections.push(section);
        }
        sections
    }

    fn extract(&mut self, name: &str, extract: Setting<'_>) -> Option<Extract> {
        let standard = self.format.message().map(|reading| reading.standard);
        let (key, example) = match (self.format, standard) {
            (ReadFormat::Json(_), _) => (EXTRACT::json_pointer, "/header"),
            (ReadFormat::Xml(_), _) => (EXTRACT::xml_path, "/Root/Header"),
            (_, Some(Standard::Swift)) => (EXTRACT::segment, SWIFT_BLOCKS[0]),
            (_, Some(standard)) => (EXTRACT::segment, standard.headers()[0]),
            (_, None) => (EXTRACT::record_type, "TAG"),
        };
        let code = if standard.is_some_and(|own| own != Standard::Swift) { Code::E357 } else { Code::E702 };
        let other = EXTRACT.iter().copied().find(|&other| other != key && extract.get(other).is_written());
        let setting = extract.given()?.get(key);
        let Some(text) = setting.text().filter(|_| other.is_none()) else {
            let at = other.map_or(extract.loc(), |other| extract.get(other).key_loc());
            let message = format!("the section `{name}`: in this format, `extract` takes `{key}` alone");
            let diagnostic = Diagnostic::new(code, at, message);
            return self.report.fail(diagnostic.help(format!("as in `extract: {{ {key}: {example} }}`")));
        };
        let found = match (self.format, standard) {
            (ReadFormat::Json(_), _) => json_pointer(text),
            (ReadFormat::Xml(options), _) => xml_path(text, options),
            (_, Some(standard)) => segment(text, standard),
            (_, None) => record_type(text, &self.format.records()?.types),
        };
        let refuse = |(cause, help)| {
            let message = format!("the section `{name}`: `{key}: {text}` {cause}");
            self.report.fail(setting.diagnostic(code, message).help(help))
        };
        found.map_or_else(refuse, Some)
    }

    fn section(&mut self, name: &str, extract: Extract, fields: Setting<'_>) -> Section {
        let field = |(field, ty): (Setting<'_>, Setting<'_>)| {
            let ty = TYPES.into_iter().find(|known| Some(known.name()) == ty.word()).unwrap_or(Type::Any);
            Some((Name::from(field.raw_text()?), self.conversion(name, &extract, field, ty)?))
        };
        let mut fields: Vec<_> = fields.pairs().filter_map(field).collect();
        if fields.is_empty()
            && self.format.message().is_some_and(|reading| reading.standard == Standard::Swift)
        {
            fields.push(("body".into(), self.usual(Type::String)));
        }
        Section { name: name.into(), extract, fields: Some(fields), used: false }
    }

    /// `None` if the section cannot have such a field.
    fn conversion(
        &mut self,
        section: &str,
        extract: &Extract,
        field: Setting<'_>,
        ty: Type,
    ) -> Option<Conversion> {
        let name = field.raw_text()?;
        let unknown = mistake(field.loc(), format!("the section `{section}` cannot have a field `{name}`"));
        match (extract, self.format.message().map(|reading| reading.standard)) {
            (Extract::Header(_), Some(Standard::Swift)) if name != "body" => {
                self.report.fail(unknown.help("a block has one field, `body`"))
            }
            (Extract::Header(_), Some(standard))
                if standard != Standard::Swift && standard.position(name).is_none() =>
            {
                let [first, second] = [1, 2].map(|position| standard.position_name(position));
                self.report
                    .fail(unknown.help(format!("a header's fields are `{first}`, `{second}` and so on")))
            }
            (&Extract::RecordType(index), _) => {
                let columns = &self.format.records()?.types[index].columns;
                match columns.iter().find(|column| &*column.name == name) {
                    Some(own) if own.conversion.ty == ty => {
                        Some(Conversion { nullable: true, ..own.conversion.clone() })
                    }
                    Some(_) => Some(self.usual(ty)),
                    None => {
                        let names = columns.iter().map(|column| &*column.name);
                        self.report.fail(unknown.choices(name, "its record type has the columns", names))
                    }
                }
            }
            _ => Some(self.usual(ty)),
        }
    }

    fn usual(&self, ty: Type) -> Conversion {
        let dates = DateForms::BuiltIn {
            first: self.date_formats.to_vec(),
            compact: self.format.records().is_some(),
        };
        Conversion { nullable: true, dates, ..format::conversion(Some(self.format.name()), self.options, ty) }
    }
}

/// Where a section is, or else the cause of an error and its fix.
type Found = Result<Extract, (&'static str, String)>;

fn json_pointer(text: &str) -> Found {
    if !text.is_empty() && !text.starts_with('/') {
        return Err(("must start with `/`", format!("write `/{text}`; the root is `\"\"`")));
    }
    if text.split('~').skip(1).any(|escaped| !escaped.starts_with(['0', '1'])) {
        return Err(("has a stray `~`", "in a key, `~` is written `~0` and `/` is `~1`".to_owned()));
    }
    let keys = text.split('/').skip(1).map(|key| key.replace("~1", "/").replace("~0", "~"));
    Ok(Extract::JsonPointer(keys.collect()))
}

fn xml_path(text: &str, options: &XmlOptions) -> Found {
    let names: Vec<String> = text.strip_prefix('/').unwrap_or(text).split('/').map(str::to_owned).collect();
    if !names.iter().all(|name| is_xml_name(name) && !name.contains("::")) {
        let help = "join the element names from the root down with `/`; there is no XPath";
        return Err(("is not a path of elements", help.to_owned()));
    }
    if names == options.record_path {
        return Err(("is the `record_path`", "name an element that is not a record".to_owned()));
    }
    Ok(Extract::XmlPath(names))
}

fn segment(text: &str, standard: Standard) -> Found {
    let headers = standard.headers();
    if standard == Standard::Swift {
        let level = (0..headers.len()).find(|&level| [headers[level], SWIFT_BLOCKS[level]].contains(&text));
        let help = || format!("use one of {}", listed(headers.iter().chain(&SWIFT_BLOCKS)));
        return level.map(Extract::Header).ok_or_else(|| ("is no header or trailer block", help()));
    }
    let help = || format!("only `{}` is declared; the headers inside it are sections already", headers[0]);
    (text == headers[0]).then_some(Extract::Header(0)).ok_or_else(|| ("is not the outermost header", help()))
}

fn record_type(tag: &str, types: &[RecordType]) -> Found {
    match types.iter().position(|ty| ty.tag == tag) {
        Some(index) if types[index].count.is_some() => Err((
            "is a trailer",
            "a section must come before the records; a trailer is only checked".to_owned(),
        )),
        Some(index) => Ok(Extract::RecordType(index)),
        None => Err((
            "is no record type's tag",
            format!("the tags are {}", listed(types.iter().map(|ty| &ty.tag))),
        )),
    }
}
