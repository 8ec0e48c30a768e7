//! The keys by which a source reads only what is new, and only files that are complete.

use clinker_plan::incremental::{MarkerPart, OnChange, ReadyMarker};
use clinker_plan::source::SourceColumn;
use clinker_plan::{Slot, Type};

use crate::config::{Key, Setting, Shape, keys};
use crate::diagnostic::Code;
use crate::model::Report;

pub const KEY: Key = Key::new(
    "incremental",
    Shape::Either(&[Shape::Flag, Shape::Record(&[KEYS])]),
    "Whether a run reads only the files, or the rows, that no earlier run has loaded.",
);

keys! { KEYS:
    on_change: Word(&["error", "reload", "skip"]), default("error"),
        "For files: whether a loaded file that has changed stops the run, is read again, or is left out.";
    cursor: Column, "For a database: the declared column whose value grows with each new or changed row.";
}

/// Whether the source with this `config` is incremental.
pub fn is_incremental(config: Setting<'_>) -> bool {
    config.get(KEY).is_map() || config.get(KEY).flag()
}

/// For a source of files: what it does about a changed one, if it is incremental.
pub fn of_files(config: Setting<'_>, is_standard_input: bool, report: &mut Report) -> Option<OnChange> {
    let block = Some(config.get(KEY)).filter(|_| is_incremental(config))?;
    if is_standard_input {
        let message = "standard input cannot be `incremental`: nothing tells what has been loaded of it";
        report.add(block.key_diagnostic(Code::E400, message).help("read files, or remove `incremental`"));
    } else if let Some(cursor) = block.get(KEYS::cursor).given() {
        let message = "`cursor` is for a database, and this source reads files";
        report.add(cursor.key_diagnostic(Code::E400, message).help("write `incremental: true`"));
    }
    let word = block.get(KEYS::on_change).word();
    Some(OnChange::ALL.into_iter().find(|policy| word == Some(policy.name())).unwrap_or(OnChange::Error))
}

/// For a database source: its cursor column, if it is incremental. `columns` is `None` after a mistake in them.
pub fn cursor(config: Setting<'_>, columns: Option<&[SourceColumn]>, report: &mut Report) -> Option<Slot> {
    let block = Some(config.get(KEY)).filter(|_| is_incremental(config))?;
    if let Some(on_change) = block.get(KEYS::on_change).given() {
        let message = "`on_change` is for files, and this is a database";
        report.add(on_change.key_diagnostic(Code::E511, message).help("remove it"));
    }
    let cursor = block.get(KEYS::cursor);
    let Some(name) = cursor.text() else {
        return report.fail(
            block.key_diagnostic(Code::E400, "an incremental database source needs a `cursor`").help(
                "name a column that grows with each new row, as in `incremental: { cursor: updated_at }`",
            ),
        );
    };
    let Some(index) = columns?.iter().position(|column| *column.name == *name) else {
        let diagnostic = cursor.diagnostic(Code::E400, format!("the cursor `{name}` is not in the `schema`"));
        return report.fail(diagnostic.choices(
            name,
            "the columns are",
            columns?.iter().map(|own| &*own.name),
        ));
    };
    let column = &columns?[index];
    match if column.multiple { Type::ARRAY } else { column.conversion.ty } {
        Type::Int | Type::Decimal(_) | Type::String | Type::Date | Type::DateTime | Type::Timestamp => {
            Some(Slot(index as u32))
        }
        other => report.fail(
            cursor
                .diagnostic(Code::E400, format!("the cursor `{name}` is of type {other}"))
                .help("a cursor is declared `int`, `decimal`, `string`, `date`, `date_time` or `timestamp`"),
        ),
    }
}

/// Reads `files.ready_marker`.
pub fn ready_marker(setting: Setting<'_>, report: &mut Report) -> Option<ReadyMarker> {
    let text = setting.given()?.text()?;
    let refuse = |cause| {
        report.fail(setting.diagnostic(Code::E504, format!("the `ready_marker` `{text}` {cause}")).help(
            "it is a file name that may hold `{name}` and `{stem}`, as in `\"{name}.done\"` or `_SUCCESS`",
        ))
    };
    parse_marker(text).map_or_else(refuse, Some)
}

fn parse_marker(text: &str) -> Result<ReadyMarker, &'static str> {
    if matches!(text, "" | "." | "..") || text.contains(['/', '\\', '\0']) {
        return Err("is not the name of a file in the same folder");
    }
    let (mut parts, mut rest) = (Vec::new(), text);
    while !rest.is_empty() {
        let (part, length) = match rest.find(['{', '}']).unwrap_or(rest.len()) {
            0 if rest.starts_with("{name}") => (MarkerPart::Name, "{name}".len()),
            0 if rest.starts_with("{stem}") => (MarkerPart::Stem, "{stem}".len()),
            0 => return Err("has an unknown token or a stray brace"),
            length => (MarkerPart::Text(rest[..length].to_owned()), length),
        };
        parts.push(part);
        rest = &rest[length..];
    }
    if parts == [MarkerPart::Name] { Err("is the data file itself") } else { Ok(ReadyMarker(parts)) }
}
