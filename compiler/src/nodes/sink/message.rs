//! The message formats as a sink writes them: their `options`, and whether the columns fit them.

use clinker_plan::message::{
    HeaderFrom, MessageWriting, Standard, Wrapping, encoding_characters, has_balanced_braces,
};

use super::projection::WrittenColumns;
use super::target;
use crate::config::{Key, Setting, Shape, Variant, keys};
use crate::diagnostic::{Code, Diagnostic, Loc};
use crate::model::{Report, Stream};
use crate::nodes::sections;
use crate::nodes::source::format::{FORMAT_OPTIONS, options};
use crate::nodes::source::message::{ENCODING, encoding};

pub const EDIFACT: Variant = Variant {
    name: "edifact",
    doc: "A UN/EDIFACT interchange, a record to a segment.",
    keys: &[target::KEYS, &[options(&[SEGMENTS, INTERCHANGE, EDIFACT_KEYS])]],
};
pub const X12: Variant = Variant {
    name: "x12",
    doc: "An ASC X12 interchange, a record to a segment.",
    keys: &[target::KEYS, &[options(&[SEGMENTS, INTERCHANGE, X12_KEYS])]],
};
pub const HL7: Variant = Variant {
    name: "hl7",
    doc: "HL7 v2 messages, a record to a segment.",
    keys: &[target::KEYS, &[options(&[SEGMENTS, HL7_KEYS])]],
};
pub const SWIFT: Variant = Variant {
    name: "swift",
    doc: "SWIFT MT messages, a record to a field of block 4.",
    keys: &[target::KEYS, &[options(&[&[ENCODING], SWIFT_KEYS])]],
};

const ELEMENTS: Shape = Shape::List(&Shape::Text);

keys! { SEGMENTS:
    ..ENCODING;
    segment_newline: Flag, default("true"), "Whether a line feed follows each segment.";
}

keys! { INTERCHANGE:
    interchange: ELEMENTS, "The elements of `UNB` or `ISA`.";
    interchange_from_doc: Text, "The section to write as `UNB` or `ISA`.";
}

keys! { EDIFACT_KEYS:
    message_type: Text, "The type in `UNH`, for a record that has no `msg_type`.";
    write_una: Flag, default("false"), "Whether `UNA` is written even for the usual delimiters.";
}

keys! { X12_KEYS:
    group_header: ELEMENTS, "`GS01` to `GS08`. By default, each record's own `GS` is written.";
    group_header_from_doc: Text, "The section to write as `GS`.";
    set_type: Text, "`ST01`, for a record that has no `set_type`.";
}

keys! { HL7_KEYS:
    file_header: ELEMENTS, "The fields of `FHS`, from its encoding characters on.";
    file_header_from_doc: Text, "The section to write as `FHS`.";
    batch_header: ELEMENTS, "The fields of `BHS`, from its encoding characters on.";
}

keys! { SWIFT_KEYS:
    basic_header: Text, "The text of block 1.";
    basic_header_from_doc: Text, "The section to write as block 1.";
    app_header: Text, "The text of block 2.";
    app_header_from_doc: Text, "The section to write as block 2.";
    user_header: Text, "The text of block 3.";
    user_header_from_doc: Text, "The section to write as block 3.";
    trailer: Text, "The text of block 5.";
    trailer_from_doc: Text, "The section to write as block 5.";
}

pub fn lower(
    standard: Standard,
    config: Setting<'_>,
    input: Option<&Stream>,
    written: Option<&WrittenColumns>,
    report: &mut Report,
) -> Option<MessageWriting> {
    refuse_split(standard, config.get(target::KEYS::split), report);
    written.inspect(|written| check_columns(standard, config, written, report));
    let options = config.get(FORMAT_OPTIONS);
    let (encoding, mut headers) = (encoding(options, report), Headers { standard, options, input, report });
    let text = |key| options.get(key).text().map(str::to_owned);
    let wrapping = match standard {
        Standard::Edifact => Wrapping::Edifact {
            interchange: headers.interchange(config)?,
            message_type: text(EDIFACT_KEYS::message_type),
            write_una: options.get(EDIFACT_KEYS::write_una).flag(),
        },
        Standard::X12 => Wrapping::X12 {
            group: headers.either(X12_KEYS::group_header, X12_KEYS::group_header_from_doc),
            interchange: headers.interchange(config)?,
            set_type: text(X12_KEYS::set_type),
        },
        Standard::Hl7 => Wrapping::Hl7 {
            file: headers.either(HL7_KEYS::file_header, HL7_KEYS::file_header_from_doc),
            batch: headers.literal(HL7_KEYS::batch_header),
        },
        Standard::Swift => Wrapping::Swift([
            headers.either(SWIFT_KEYS::basic_header, SWIFT_KEYS::basic_header_from_doc),
            headers.either(SWIFT_KEYS::app_header, SWIFT_KEYS::app_header_from_doc),
            headers.either(SWIFT_KEYS::user_header, SWIFT_KEYS::user_header_from_doc),
            headers.either(SWIFT_KEYS::trailer, SWIFT_KEYS::trailer_from_doc),
        ]),
    };
    Some(MessageWriting {
        wrapping,
        encoding,
        segment_newline: options.get(SEGMENTS::segment_newline).flag(),
        segments_as_read: standard.segment_column().and_then(|name| input?.schema.find_hidden(name)),
    })
}

fn refuse_split(standard: Standard, split: Setting<'_>, report: &mut Report) {
    let (code, whole) = match standard {
        Standard::Edifact => (Code::E323, "an interchange"),
        Standard::X12 => (Code::E338, "an interchange"),
        Standard::Hl7 => (Code::E339, "a batch"),
        Standard::Swift => (Code::E342, "a message"),
    };
    if split.is_given() {
        let message =
            format!("{} output cannot have a `split`, which would cut {whole} in two", standard.name());
        let help = "remove it; for an output for each input file, put `{source_file}` in `path`";
        report.add(split.key_diagnostic(code, message).help(help));
    }
}

fn check_columns(standard: Standard, config: Setting<'_>, written: &WrittenColumns, report: &mut Report) {
    let columns = written.projection.columns.iter().map(|column| &column.name).enumerate();
    for (index, name) in columns.filter(|(_, name)| standard != Standard::Swift && !standard.writes(name)) {
        let message = format!("{} has no column `{name}`", standard.name());
        report.add(
            written
                .mistake(index, config, Code::E700, message)
                .help(format!("it writes {}", standard.written_columns()))
                .help(format!("rename this one with `mapping`, or add `exclude: [{name}]`")),
        );
    }
}

struct Headers<'a> {
    standard: Standard,
    options: Setting<'a>,
    input: Option<&'a Stream>,
    report: &'a mut Report,
}

impl Headers<'_> {
    fn interchange(&mut self, config: Setting<'_>) -> Option<HeaderFrom> {
        self.either(INTERCHANGE::interchange, INTERCHANGE::interchange_from_doc).or_else(|| {
            let tag = self.standard.headers()[0];
            let message = format!("the sink needs `interchange` or `interchange_from_doc`, for its `{tag}`");
            let at = self.options.given().map_or(config.tag().loc(), Setting::key_loc);
            let help = format!(
                "in `options`, list the elements of `{tag}`, or name the source's section that has them"
            );
            self.report.fail(Diagnostic::new(Code::E703, at, message).help(help))
        })
    }

    /// The header that `key` spells out, or else the section that `twin` names.
    fn either(&mut self, key: Key, twin: Key) -> Option<HeaderFrom> {
        let (literal, needs) = (self.literal(key), self.report.needs.len());
        let section = sections::named(self.options.get(twin), self.input, Code::E703, self.report);
        if literal.is_some() {
            self.report.needs.truncate(needs);
        }
        literal.map(HeaderFrom::Literal).or(section.map(HeaderFrom::Section))
    }

    fn literal(&mut self, key: Key) -> Option<Vec<String>> {
        let setting = self.options.get(key).given()?;
        let texts: Vec<String> =
            setting.one_or_more().map(|item| item.text().unwrap_or_default().to_owned()).collect();
        if let Some((at, cause)) = self.fault(key, setting, &texts) {
            self.report.add(Diagnostic::new(Code::E703, at, format!("`{key}` {cause}")));
        }
        if key == X12_KEYS::group_header && texts.len() != 8 {
            let message = format!("`{key}` must list the 8 elements of `GS`, but has {}", texts.len());
            self.report.add(setting.diagnostic(Code::E703, message).unless_stored());
        }
        Some(texts)
    }

    /// What keeps `texts` from being written, whatever the records are.
    fn fault(&self, key: Key, setting: Setting<'_>, texts: &[String]) -> Option<(Loc, String)> {
        let whole = |cause: &str| Some((setting.loc(), cause.to_owned()));
        let item =
            |index: usize, cause: &str| Some((setting.one_or_more().nth(index)?.loc(), cause.to_owned()));
        match (self.standard, texts) {
            (Standard::Edifact, []) => whole("is empty: list the elements of `UNB`"),
            (Standard::X12, _) if key == INTERCHANGE::interchange && texts.len() != 16 => {
                whole(&format!("must list the 16 elements of `ISA`, but has {}", texts.len()))
            }
            (Standard::X12, [.., last]) if key == INTERCHANGE::interchange && last.chars().count() != 1 => {
                item(15, "must end in the component separator, which is one character")
            }
            (Standard::X12, _) if key == INTERCHANGE::interchange => {
                let index = texts.iter().position(|text| text.contains(['*', '~', '\r', '\n']))?;
                item(index, "has an element with `*`, `~` or a line end, and X12 has no escape")
            }
            (Standard::Hl7, [first, ..])
                if !first.is_empty() && encoding_characters(first, '|').is_none() =>
            {
                item(0, r"must begin with the encoding characters, usually `^~\&`")
            }
            (Standard::Swift, [text]) if !has_balanced_braces(text) => {
                whole("has braces that do not match, and a block ends at its matching brace")
            }
            _ => None,
        }
    }
}
