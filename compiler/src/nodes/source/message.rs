//! The message formats as a source reads them: their `options` and their columns.

use clinker_plan::Type;
use clinker_plan::conversion::Conversion;
use clinker_plan::message::{Encoding, FieldSplit, MAX_POSITION, MessageReading, Standard};
use clinker_plan::source::SourceColumn;
use foldhash::HashSet;

use super::format::{MAX_RECORD_BYTES, options};
use super::multi_record;
use super::sections::RENAMED;
use crate::config::{Key, Setting, Shape, Variant, keys};
use crate::diagnostic::{Code, Diagnostic};
use crate::model::Report;
use crate::nodes::columns::COLUMN;
use crate::nodes::order::refuse_repeats;

pub const EDIFACT: Variant = Variant {
    name: "edifact",
    doc: "UN/EDIFACT interchanges, a segment to a record.",
    keys: &[&[options(&[COMMON, ELEMENTS])]],
};
pub const X12: Variant = Variant {
    name: "x12",
    doc: "ASC X12 interchanges, a segment to a record.",
    keys: &[&[options(&[COMMON, ELEMENTS, RENAMED])]],
};
pub const HL7: Variant = Variant {
    name: "hl7",
    doc: "HL7 v2 messages, a segment to a record.",
    keys: &[&[options(&[COMMON, FIELDS])]],
};
pub const SWIFT: Variant = Variant {
    name: "swift",
    doc: "SWIFT MT messages, a field of block 4 to a record.",
    keys: &[&[options(&[
        COMMON,
        &[Key::new("max_fields", Shape::POSITIVE, "The most fields that one message may have.")
            .default("10000")],
    ])]],
};

pub const ENCODING: Key = Key::new(
    "encoding",
    Shape::Text,
    "`utf-8` or `iso-8859-1`. By default it is UTF-8, or what an EDIFACT `UNB` declares.",
);

const COMMON: &[Key] = &[ENCODING, MAX_RECORD_BYTES];
const POSITIONS: Shape = Shape::Int { min: 1, max: MAX_POSITION as i64 };

const CHECK_TRAILERS: Key =
    Key::new("check_trailers", Shape::Flag, "Whether the counts and references in trailers must be right.")
        .default("true");

keys! { ELEMENTS:
    max_elements: POSITIONS, default("32"),
        "How many elements are columns. If set, a further one is an error.";
    ..CHECK_TRAILERS;
    unwrap_lines: Flag, default("false"), "Whether every line end is dropped, as a folded file needs.";
}

keys! { pub FIELDS:
    max_fields: POSITIONS, default("64"), "How many fields are columns. If set, a further one is an error.";
    ..CHECK_TRAILERS;
    split_fields: List(&Record(&[SPLIT])), "Fields that are read as a column for each of their parts.";
}

keys! { pub SPLIT:
    field: Text, required, "The field, as in `f05`.";
    components: POSITIONS, required, "The most components that it has, in any segment.";
    subcomponents: POSITIONS, default("1"), "The most subcomponents that a component has.";
    repetitions: POSITIONS, default("1"), "The most times that it repeats.";
}

/// The message standard, such as X12, that the source's `type` names.
pub fn standard(config: Setting<'_>) -> Option<Standard> {
    Standard::named(config.variant()?)
}

pub fn lower(standard: Standard, options: Setting<'_>, report: &mut Report) -> Option<MessageReading> {
    let (encoding, width) =
        (encoding(options, report), options.find(standard.width_option()).unwrap_or(options.absent()));
    let splits = splits(options.get(FIELDS::split_fields), width.count()? as usize, report)?;
    Some(MessageReading {
        standard,
        encoding,
        width: width.count()? as usize,
        width_is_set: width.is_given(),
        check_trailers: options.get(CHECK_TRAILERS).flag(),
        unwrap_lines: options.get(ELEMENTS::unwrap_lines).flag(),
        splits,
        copied: false,
    })
}

/// The encoding that a source's or a sink's `options` name, if any.
pub fn encoding(options: Setting<'_>, report: &mut Report) -> Option<Encoding> {
    let label = options.get(ENCODING).text()?;
    match label.replace(['-', '_', ' '], "").to_ascii_lowercase().as_str() {
        "utf8" => Some(Encoding::Utf8),
        "iso88591" | "latin1" | "l1" => Some(Encoding::Latin1),
        _ => {
            let message = format!("a message format cannot have the `encoding` `{label}`");
            let diagnostic = options.get(ENCODING).diagnostic(Code::E504, message);
            report.fail(
                diagnostic.expecting(label, ["utf-8", "iso-8859-1"]).help("use `utf-8` or `iso-8859-1`"),
            )
        }
    }
}

fn splits(list: Setting<'_>, width: usize, report: &mut Report) -> Option<Vec<FieldSplit>> {
    refuse_repeats(list.items().map(|item| item.get(SPLIT::field)), "split_fields", Code::E701, report);
    let split = |item: Setting<'_>| {
        let (field, name) = (item.get(SPLIT::field), item.get(SPLIT::field).text()?);
        let refuse =
            |cause: String| field.diagnostic(Code::E701, format!("`split_fields` on `{name}`: {cause}"));
        let position = match Standard::Hl7.position(name) {
            None => return report.fail(refuse("a field is named as in `f05` or `f100`".to_owned())),
            Some(position) if position > width => {
                let diagnostic = refuse(format!("a record has only {width} fields"));
                return report.fail(diagnostic.help("raise `max_fields`"));
            }
            Some(position) => position,
        };
        let [repetitions, components, subcomponents] =
            [SPLIT::repetitions, SPLIT::components, SPLIT::subcomponents].map(|key| item.get(key).count());
        let parts = [repetitions?, components?, subcomponents?].map(|count| count as usize);
        Some(FieldSplit { position, parts })
    };
    let splits: Vec<_> = list.items().map(split).collect::<Vec<_>>().into_iter().collect::<Option<_>>()?;
    let columns = splits.iter().fold(width, |sum, split| sum.saturating_add(split.leaf_count() - 1));
    if columns > MAX_POSITION {
        let message = format!("`split_fields` makes {columns} columns, and the limit is {MAX_POSITION}");
        return report.fail(list.key_diagnostic(Code::E701, message));
    }
    Some(splits)
}

/// Every column of the format.
pub fn generated(reading: &MessageReading, schema: Setting<'_>, report: &mut Report) -> Vec<SourceColumn> {
    let (names, at) = (reading.columns(), schema.get(multi_record::SCHEMA::generated).key_loc());
    report.columns.extend(names.iter().map(|name| (name.clone(), at.clone())));
    let text = Conversion { nullable: true, ..Conversion::to(Type::String) };
    names.iter().map(|name| SourceColumn::plain(name, text.clone())).collect()
}

/// Refuses a listed column that no record could fill, and lets every one be null.
pub fn fit<'c>(
    reading: &MessageReading,
    columns: impl Iterator<Item = &'c mut SourceColumn>,
    list: Setting<'_>,
    report: &mut Report,
) {
    let names = reading.columns();
    let own: HashSet<&str> = names.iter().map(|name| &**name).collect();
    for column in columns {
        let is_known = own.contains(&*column.input) || reading.further_position(&column.input).is_some();
        if !std::mem::replace(&mut column.conversion.nullable, true) && !is_known {
            let item =
                list.items().find(|item| item.get(COLUMN::name).text() == Some(&column.name)).unwrap_or(list);
            let at = item.get(COLUMN::source_name).given().unwrap_or(item.get(COLUMN::name)).loc();
            let message = format!("{} has no column `{}`", reading.standard.name(), column.input);
            let shown = match names.as_slice() {
                [a, b, c, first, .., last] => format!("`{a}`, `{b}`, `{c}`, and `{first}` to `{last}`"),
                few => crate::diagnostic::listed(few),
            };
            report.add(
                Diagnostic::new(Code::E700, at, message)
                    .did_you_mean(&column.input, names.iter().map(|name| &**name))
                    .help(format!("its columns are {shown}; `source_name` reads one under another `name`")),
            );
        }
    }
}

/// Whether a record can have a value that none of `columns` reads.
pub fn has_other_fields(reading: &MessageReading, columns: &[SourceColumn]) -> bool {
    let read: HashSet<&str> = columns.iter().map(|column| &*column.input).collect();
    (!reading.width_is_set && reading.standard != Standard::Swift)
        || reading.columns().iter().any(|name| !read.contains(&**name))
}
