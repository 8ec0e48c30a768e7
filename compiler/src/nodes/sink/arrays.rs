//! How a sink writes the columns that hold arrays: `join_values`.

use std::collections::BTreeMap;

use clinker_plan::Name;
use clinker_plan::message::Standard;
use clinker_plan::sink::{Join, Repeat};
use clinker_semantics::nesting::is_xml_attribute_column;

use super::format::{self, xml_name};
use super::projection::WrittenColumns;
use crate::config::{Key, Setting, Shape, keys};
use crate::diagnostic::Code;
use crate::model::Report;
use crate::nodes::order::refuse_repeats;
use crate::nodes::source::format::FORMAT_OPTIONS;
use crate::nodes::source::several::character;

pub const JOIN_VALUES: Key = Key::new(
    "join_values",
    Shape::List(&Shape::Either(&[Shape::Text, Shape::Record(&[ENTRY])])),
    "How CSV and XML write `multiple` columns.",
);

keys! { pub ENTRY:
    field: Text, required, "The column's output name.";
    delimiter: Text, default(";"), "CSV: the character between the elements.";
    on_conflict: Word(&["error", "escape", "encode_json"]), default("error"),
        "CSV: what to do about an element that holds it.";
    escape: Text, default("\\"), "CSV: the character that `escape` puts before it.";
    repeat_as: Text, "XML: the element of each item.";
    wrap_in: Text, "XML: one element around the items.";
}

/// Checks the rules for `multiple` columns that hold for every format.
pub fn check(config: Setting<'_>, format: &str, written: Option<&WrittenColumns>, report: &mut Report) {
    let fields = config.get(JOIN_VALUES).items().map(|item| item.or_key(ENTRY::field));
    refuse_repeats(fields.clone(), "join_values", Code::E362, report);
    for field in fields.filter(|_| !matches!(format, "csv" | "xml")) {
        let message =
            format!("`join_values` on `{}`: only CSV and XML join values", field.text().unwrap_or_default());
        report.add(field.diagnostic(Code::E362, message).help("remove the entry"));
    }
    let Some(written) = written else { return };
    let prefix = config.get(FORMAT_OPTIONS).get(format::XML::attribute_prefix).text().unwrap_or_default();
    for (name, index) in written.multiple.iter().filter_map(|name| Some((name, written.position(name)?))) {
        let holder = match format {
            "fixed_width" => "a fixed-width field",
            _ if Standard::named(format).is_some_and(|standard| standard.writes(name)) => {
                "a message's element"
            }
            "xml" if is_xml_attribute_column(name, prefix) => "an XML attribute",
            _ => continue,
        };
        let diagnostic = written.mistake(
            index,
            config,
            Code::E359,
            format!("the column `{name}` is `multiple`, but {holder} holds one value"),
        );
        report.add(
            diagnostic
                .unless_stored()
                .help("join its values into a new column in a transform, and `exclude` this one"),
        );
    }
}

fn entries(config: Setting<'_>) -> impl Iterator<Item = (&str, Setting<'_>)> {
    config
        .get(JOIN_VALUES)
        .items()
        .filter_map(|item| Some((item.or_key(ENTRY::field).text()?, item.long_form())))
}

/// Lowers `join_values`: how each array column is joined into one text.
pub fn joins(
    config: Setting<'_>,
    written: Option<&WrittenColumns>,
    report: &mut Report,
) -> Option<BTreeMap<Name, Join>> {
    let given = entries(config).filter_map(|(field, entry)| {
        let refuse = |(key, cause)| {
            report.fail(
                entry.get(key).diagnostic(Code::E362, format!("`join_values` on `{field}`: `{key}` {cause}")),
            )
        };
        join(entry).map_or_else(refuse, |join| Some((field, join)))
    });
    let given: BTreeMap<&str, Join> = given.collect();
    let usual = Join::Plain { delimiter: ';' };
    Some(
        written?
            .multiple
            .iter()
            .map(|name| (name.clone(), given.get(&**name).copied().unwrap_or(usual)))
            .collect(),
    )
}

/// The error is a key, and what is wrong with it.
fn join(entry: Setting<'_>) -> Result<Join, (Key, &'static str)> {
    if let Some(key) = [ENTRY::repeat_as, ENTRY::wrap_in].into_iter().find(|&key| entry.get(key).is_given()) {
        return Err((key, "is only for XML"));
    }
    let single = |key| entry.get(key).text().and_then(character).ok_or((key, "must be one character"));
    match entry.get(ENTRY::on_conflict).word() {
        Some("encode_json") => Ok(Join::Json),
        Some("escape") if single(ENTRY::delimiter)? == single(ENTRY::escape)? => {
            Err((ENTRY::escape, "must differ from the delimiter"))
        }
        Some("escape") => {
            Ok(Join::Escaped { delimiter: single(ENTRY::delimiter)?, escape: single(ENTRY::escape)? })
        }
        _ => Ok(Join::Plain { delimiter: single(ENTRY::delimiter)? }),
    }
}

/// The XML elements in which each array column is written.
pub fn repeats(
    config: Setting<'_>,
    written: Option<&WrittenColumns>,
    report: &mut Report,
) -> Option<BTreeMap<Name, Repeat>> {
    let given = entries(config).map(|(field, entry)| {
        let [repeat_as, wrap_in] = [ENTRY::repeat_as, ENTRY::wrap_in].map(|key| xml_name(entry, key, report));
        (field.into(), Repeat { repeat_as, wrap_in, multiple: false })
    });
    let mut repeats: BTreeMap<Name, Repeat> = given.collect();
    written?.multiple.iter().for_each(|name| repeats.entry(name.clone()).or_default().multiple = true);
    Some(repeats)
}
