//! `reconstruct_envelope`: the sections that a sink writes around each document.

use clinker_plan::document::Framing;

use super::target;
use crate::config::{Key, Setting, Shape, keys};
use crate::diagnostic::Code;
use crate::model::{Report, Stream};
use crate::nodes::sections;
use crate::nodes::source::format::FORMAT_OPTIONS;

pub const RECONSTRUCT: Key = Key::new(
    "reconstruct_envelope",
    Shape::Flag,
    "Whether each document is written between the sections of `options.envelope`.",
)
.default("false");

keys! { pub OPTIONS:
    envelope: Record(&[ENVELOPE]), "The frame of each document, under `reconstruct_envelope`.";
}

keys! { ENVELOPE:
    header_from_doc: Text, "The section before a document's records.";
    footer_from_doc: Text, "The section after them.";
    footer_record_count_field: Text, "A last field of the footer, which counts them.";
}

pub fn is_framed(config: Setting<'_>) -> bool {
    config.get(RECONSTRUCT).flag() && config.get(FORMAT_OPTIONS).get(OPTIONS::envelope).is_given()
}

pub fn lower(config: Setting<'_>, input: Option<&Stream>, report: &mut Report) -> Option<Framing> {
    let envelope = Some(config.get(FORMAT_OPTIONS).get(OPTIONS::envelope)).filter(|_| is_framed(config))?;
    if let Some(split) = config.get(target::KEYS::split).given() {
        report.add(
            split
                .key_diagnostic(
                    Code::E347,
                    "`split` would cut the documents that `reconstruct_envelope` frames",
                )
                .label(config.get(RECONSTRUCT).key_loc(), "frames them")
                .help("keep one of them; for an output for each input file, put `{source_file}` in `path`"),
        );
    }
    let [header, footer] = [ENVELOPE::header_from_doc, ENVELOPE::footer_from_doc]
        .map(|key| sections::named(envelope.get(key), input, Code::E346, report));
    let count = envelope.get(ENVELOPE::footer_record_count_field);
    if let Some(name) = count.text() {
        let named: Vec<_> = input
            .into_iter()
            .flat_map(Stream::sections)
            .filter(|own| Some(&own.name) == footer.as_ref())
            .collect();
        let has_footer = named.iter().any(|own| !own.is_header);
        let mut written = named.iter().filter(|own| !(own.is_header && has_footer));
        let cause = match &footer {
            None => Some("needs a `footer_from_doc` to be written in".to_owned()),
            Some(_) if config.variant() == Some("fixed_width") => {
                Some("has no width in a fixed-width footer".to_owned())
            }
            Some(footer) => written
                .any(|own| own.field(name).is_some())
                .then(|| format!("is already a field of the section `{footer}`")),
        };
        report.diagnostics.extend(cause.map(|cause| {
            count.diagnostic(Code::E346, format!("the `footer_record_count_field` `{name}` {cause}"))
        }));
    }
    Some(Framing { header, footer, count_field: count.text().map(Into::into) })
}
