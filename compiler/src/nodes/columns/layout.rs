//! Where columns lie in a fixed-width record, and how they are padded.

use std::ops::Range;

use clinker_plan::Type;
use clinker_plan::source::{Justify, LineSeparator, Padding};

use super::{COLUMN, Column};
use crate::config::{Key, Setting, Shape, keys};
use crate::diagnostic::{Code, Diagnostic};
use crate::model::Report;

/// The greatest offset of a column, which is the default limit on a record's length.
const MAX_END: i64 = 64 << 20;
pub const OFFSET: Shape = Shape::Int { min: 0, max: MAX_END };
pub const WIDTH: Shape = Shape::Int { min: 1, max: MAX_END };

keys! { pub KEYS:
    start: OFFSET, "Fixed-width: its first byte, from 0. By default, where the column before ends.";
    width: WIDTH, "Fixed-width: how many bytes it has.";
    end: WIDTH, "Fixed-width: the byte after its last, in place of `width`.";
    implied_decimals: Int { min: 0, max: 38 },
        "Fixed-width: a `decimal` has no point, and this many of its digits are the fraction.";
    justify: Word(&["left", "right"]), "The side on which the value stands: by default `right` for numbers.";
    pad: Text, default(" "), "The character that fills the rest.";
    trim: Flag,
        "Whether padding is removed on reading: by default, only in fixed-width and multi-record files.";
    truncation: Word(&["error", "warn", "silent"]), default("error"), "What a value too long to write does.";
}

pub const LINE_SEPARATOR: Key =
    Key::new("line_separator", Shape::Word(&["lf", "crlf", "cr_lf", "none"]), "What follows each record.")
        .default("lf");

pub fn line_separator(options: Setting<'_>) -> LineSeparator {
    match options.get(LINE_SEPARATOR).word() {
        Some("crlf" | "cr_lf") => LineSeparator::CrLf,
        Some("none") => LineSeparator::None,
        _ => LineSeparator::Lf,
    }
}

/// Whether `column` says how many bytes it has.
pub fn has_width(column: Column<'_>) -> bool {
    [KEYS::width, KEYS::end].into_iter().any(|key| column.setting.get(key).is_given())
}

/// The bytes of each column.
pub fn ranges(columns: &[Column<'_>], report: &mut Report) -> Vec<Option<Range<usize>>> {
    let mut previous_end = 0;
    let range = |column: &Column<'_>| {
        let (name, [start, width, end]) =
            (column.name, [KEYS::start, KEYS::width, KEYS::end].map(|key| column.setting.get(key)));
        let start = start.count().unwrap_or(previous_end);
        let refuse = |at, cause: &str| {
            Diagnostic::new(Code::E551, at, format!("the fixed-width column `{name}` {cause}"))
        };
        previous_end = match (width.given(), end.given()) {
            (Some(width), None) => start + width.count()?,
            (None, Some(end)) if end.count()? > start => end.count()?,
            (None, Some(end)) => {
                return report.fail(refuse(end.loc(), &format!("must end after its start, {start}")));
            }
            (Some(_), Some(end)) => {
                return report.fail(refuse(end.key_loc(), "has both `width` and `end`").help("keep one"));
            }
            (None, None) => {
                return report
                    .fail(refuse(column.setting.get(COLUMN::name).loc(), "needs a `width` or an `end`"));
            }
        };
        Some(start as usize..previous_end as usize)
    };
    columns.iter().map(range).collect()
}

pub fn padding(column: Column<'_>, report: &mut Report) -> Option<Padding> {
    let justify = match column.setting.get(KEYS::justify).word() {
        Some("right") => Justify::Right,
        None if column.ty.is_number() => Justify::Right,
        _ => Justify::Left,
    };
    let pad = column.setting.get(KEYS::pad);
    match pad.text()?.as_bytes() {
        [] => Some(Padding { pad: b' ', justify }),
        &[pad] if !matches!(pad, b'\r' | b'\n') => Some(Padding { pad, justify }),
        _ => report.fail(pad.diagnostic(
            Code::E551,
            format!("`pad` of the column `{}` must be one ASCII character", column.name),
        )),
    }
}

pub fn implied_decimals(column: Column<'_>, report: &mut Report) -> Option<u32> {
    let setting = column.setting.get(KEYS::implied_decimals);
    let places = setting.count()? as u32;
    if column.ty == Type::DECIMAL {
        return Some(places);
    }
    let message =
        format!("the column `{}` has `implied_decimals`, but its type is `{}`", column.name, column.ty);
    report.fail(setting.key_diagnostic(Code::E551, message).help("declare it `type: decimal`"))
}
