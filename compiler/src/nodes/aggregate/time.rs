//! Event time: a source's `watermark`, and an aggregate's `time_window`.

use clinker_plan::operators::{TimeShape, TimeWindow, Watermark};
use clinker_plan::{Field, Schema, Type, hidden, units};

use crate::config::{Key, Setting, Shape, keys};
use crate::diagnostic::{Code, Diagnostic, listed};
use crate::model::{Check, Report};
use crate::nodes::order::column;

pub const WATERMARK: Key = Key::new(
    "watermark",
    Shape::Record(&[WATERMARK_KEYS]),
    "Where each record's event time is, for time windows.",
);

keys! { WATERMARK_KEYS:
    column: Column, required, "A `timestamp`, `date_time` or `date` column that is never null.";
    delay: Text, default("0s"), "How far behind the latest record another may be, as in `30s`.";
    idle_timeout: Text, "A hint, with no effect.";
}

const SIZE: Key = Key::new("size", Shape::Text, "The length of each window, as in `15m`.").required();

keys! { SHAPES:
    tumbling: Record(&[&[SIZE]]), "Windows that follow one another.";
    hopping: Record(&[HOPPING]), "Windows that start at a steady pace, and may overlap.";
    session: Record(&[SESSION]), "A window for each burst of a key's records.";
}

keys! { HOPPING:
    ..SIZE;
    slide: Text, required, "The time from one's start to the next's.";
}

keys! { SESSION:
    gap: Text, required, "The longest pause within one.";
}

keys! { pub KEYS:
    time_window: Record(&[SHAPES]), "Groups by event time too, in one of three ways.";
    allowed_lateness: Text, default("0s"), "How long after its end a time window still takes records.";
}

/// Adds the hidden column of the event time to `schema`, even after a mistake, which then causes no other.
pub fn watermark(check: &mut Check<'_>, setting: Setting<'_>, schema: &mut Schema) -> Option<Watermark> {
    let (name, delay) = (
        setting.given()?.get(WATERMARK_KEYS::column),
        duration(setting.get(WATERMARK_KEYS::delay), &mut check.report),
    );
    duration(setting.get(WATERMARK_KEYS::idle_timeout), &mut check.report);
    schema.fields.push(Field {
        name: hidden::EVENT_TIME.into(),
        ty: Type::DateTime,
        nullable: false,
        hidden: true,
    });
    let column = column(check, name, schema, Code::E154)?;
    let (cause, help) = match schema.field(column) {
        Field { ty: Type::Date | Type::DateTime | Type::Timestamp, nullable: false, .. } => {
            return Some(Watermark { column, delay: delay? });
        }
        Field { ty: Type::Date | Type::DateTime | Type::Timestamp, .. } => {
            ("is nullable".to_owned(), "every record needs an event time")
        }
        Field { ty, .. } => (
            format!("is of type `{ty}`"),
            "declare it `timestamp`, `date_time` or `date`, with a `format` if need be",
        ),
    };
    let message = format!("the watermark's column `{}` {cause}", schema.field(column).name);
    check.report.fail(name.diagnostic(Code::E155, message).help(help))
}

/// Lowers an aggregate's `time_window`, if it has one.
pub fn window(check: &mut Check<'_>, config: Setting<'_>) -> Option<TimeWindow> {
    let allowed_lateness = duration(config.get(KEYS::allowed_lateness), &mut check.report);
    let setting = config.get(KEYS::time_window).given()?;
    let (shape, input) = (shape(setting, &mut check.report), check.input()?);
    if input.aggregated {
        let message = "a time window cannot follow another aggregate, whose records have no event time";
        let help = "put the window first, or emit the period as a column and name that in `group_by`";
        return check.report.fail(setting.key_diagnostic(Code::E602, message).help(help));
    }
    if !input.unmatched_sources.is_empty() {
        let message =
            "a time window cannot follow `keep_unmatched`, whose further records have no event time";
        let help = "put the window first, or emit the period as a column and name that in `group_by`";
        return check.report.fail(setting.key_diagnostic(Code::E156, message).help(help));
    }
    let untimed: Vec<_> =
        input.sources.iter().filter(|source| !source.timed).map(|source| &source.name).collect();
    if !untimed.is_empty() {
        let message = format!(
            "a time window needs each record's event time, but there is no `watermark` on {}",
            listed(untimed)
        );
        let help = "add `watermark: { column: COLUMN }` to the `config` of each source upstream";
        return check.report.fail(setting.key_diagnostic(Code::E156, message).help(help));
    }
    let event_time = input.schema.find_hidden(hidden::EVENT_TIME)?;
    Some(TimeWindow { shape: shape?, allowed_lateness: allowed_lateness?, event_time })
}

fn shape(window: Setting<'_>, report: &mut Report) -> Option<TimeShape> {
    let given: Vec<_> = SHAPES.iter().filter_map(|&key| Some((key, window.get(key).given()?))).collect();
    let [(name, shape)] = given[..] else {
        let at = given.get(1).map_or(window.key_loc(), |(_, second)| second.key_loc());
        let message = "`time_window` takes exactly one of `tumbling`, `hopping` and `session`";
        let diagnostic =
            Diagnostic::new(Code::E601, at, message).help("for example `tumbling: { size: 1h }`");
        return window.is_map().then(|| report.fail(diagnostic))?;
    };
    let mut length = |key: Key| match duration(shape.get(key), report)? {
        0 => report.fail(shape.get(key).diagnostic(Code::E600, format!("`{key}` must be longer than zero"))),
        length => Some(length),
    };
    match name {
        _ if name == SHAPES::tumbling => length(SIZE).map(|size| TimeShape::Hopping { size, slide: size }),
        _ if name == SHAPES::hopping => {
            length(SIZE).zip(length(HOPPING::slide)).map(|(size, slide)| TimeShape::Hopping { size, slide })
        }
        _ => length(SESSION::gap).map(|gap| TimeShape::Session { gap }),
    }
}

fn duration(setting: Setting<'_>, report: &mut Report) -> Option<u64> {
    units::duration(setting.text()?)
        .map_or_else(|cause| report.fail(setting.diagnostic(Code::E600, cause)), Some)
}
