//! Event time: a source's `watermark`, and an aggregate's `time_window`.

use clinker_plan::operators::{TimeShape, TimeWindow, Watermark};
use clinker_plan::{Field, Schema, Type, hidden, units};

use crate::config::{Key, Setting, Shape};
use crate::diagnostic::{Code, Diagnostic, listed};
use crate::model::{Check, Report};
use crate::nodes::order::column;

pub const WATERMARK: Key = Key::new(
    "watermark",
    Shape::Record(&[&[
        Key::new("column", Shape::Column, "A `date_time` or `date` column that is never null.").required(),
        Key::new("delay", Shape::Text, "How far behind the latest record another may be, as in `30s`.")
            .default("0s"),
        Key::new("idle_timeout", Shape::Text, "A hint, with no effect."),
    ]]),
    "Where each record's event time is, for time windows.",
);

const SIZE: Key = Key::new("size", Shape::Text, "The length of each window, as in `15m`.").required();

const SHAPES: &[Key] = &[
    Key::new("tumbling", Shape::Record(&[&[SIZE]]), "Windows that follow one another."),
    Key::new(
        "hopping",
        Shape::Record(&[&[
            SIZE,
            Key::new("slide", Shape::Text, "The time from one's start to the next's.").required(),
        ]]),
        "Windows that start at a steady pace, and may overlap.",
    ),
    Key::new(
        "session",
        Shape::Record(&[&[Key::new("gap", Shape::Text, "The longest pause within one.").required()]]),
        "A window for each burst of a key's records.",
    ),
];

pub const KEYS: &[Key] = &[
    Key::new("time_window", Shape::Record(&[SHAPES]), "Groups by event time too, in one of three ways."),
    Key::new("allowed_lateness", Shape::Text, "How long after its end a time window still takes records.")
        .default("0s"),
];

/// Adds the hidden column of the event time to `schema`, even after a mistake, which then causes no other.
pub fn watermark(check: &mut Check<'_>, setting: Setting<'_>, schema: &mut Schema) -> Option<Watermark> {
    let (name, delay) = (setting.given()?.get("column"), duration(setting.get("delay"), &mut check.report));
    duration(setting.get("idle_timeout"), &mut check.report);
    schema.fields.push(Field {
        name: hidden::EVENT_TIME.into(),
        ty: Type::DateTime,
        nullable: false,
        hidden: true,
    });
    let column = column(check, name, schema, Code::E154)?;
    let (cause, help) = match schema.field(column) {
        Field { ty: Type::Date | Type::DateTime, nullable: false, .. } => {
            return Some(Watermark { column, delay: delay? });
        }
        Field { ty: Type::Date | Type::DateTime, .. } => {
            ("is nullable".to_owned(), "every record needs an event time")
        }
        Field { ty, .. } => {
            (format!("is of type `{ty}`"), "declare it `date_time` or `date`, with a `format` if need be")
        }
    };
    let message = format!("the watermark's column `{}` {cause}", schema.field(column).name);
    check.report.fail(Diagnostic::new(Code::E155, name.loc(), message).help(help))
}

pub fn window(check: &mut Check<'_>, config: Setting<'_>) -> Option<TimeWindow> {
    let allowed_lateness = duration(config.get("allowed_lateness"), &mut check.report);
    let setting = config.get("time_window").given()?;
    let (shape, input) = (shape(setting, &mut check.report), check.input()?);
    if input.aggregated {
        let message = "a time window cannot follow another aggregate, whose records have no event time";
        let help = "put the window first, or emit the period as a column and name that in `group_by`";
        return check.report.fail(Diagnostic::new(Code::E602, setting.key_loc(), message).help(help));
    }
    let untimed: Vec<_> =
        input.sources.iter().filter(|source| !source.timed).map(|source| &source.name).collect();
    if !untimed.is_empty() {
        let message = format!(
            "a time window needs each record's event time, but there is no `watermark` on {}",
            listed(untimed)
        );
        let help = "add `watermark: { column: COLUMN }` to the `config` of each source upstream";
        return check.report.fail(Diagnostic::new(Code::E156, setting.key_loc(), message).help(help));
    }
    let event_time = input.schema.find_hidden(hidden::EVENT_TIME)?;
    Some(TimeWindow { shape: shape?, allowed_lateness: allowed_lateness?, event_time })
}

fn shape(window: Setting<'_>, report: &mut Report) -> Option<TimeShape> {
    let given: Vec<_> =
        SHAPES.iter().filter_map(|key| Some((key.name, window.get(key.name).given()?))).collect();
    let [(name, shape)] = given[..] else {
        let at = given.get(1).map_or(window.key_loc(), |(_, second)| second.key_loc());
        let message = "`time_window` takes exactly one of `tumbling`, `hopping` and `session`";
        let diagnostic =
            Diagnostic::new(Code::E601, at, message).help("for example `tumbling: { size: 1h }`");
        return window.is_map().then(|| report.fail(diagnostic))?;
    };
    let mut length = |key: &str| match duration(shape.get(key), report)? {
        0 => report.fail(Diagnostic::new(
            Code::E600,
            shape.get(key).loc(),
            format!("`{key}` must be longer than zero"),
        )),
        length => Some(length),
    };
    match name {
        "tumbling" => length("size").map(|size| TimeShape::Hopping { size, slide: size }),
        "hopping" => {
            length("size").zip(length("slide")).map(|(size, slide)| TimeShape::Hopping { size, slide })
        }
        _ => length("gap").map(|gap| TimeShape::Session { gap }),
    }
}

fn duration(setting: Setting<'_>, report: &mut Report) -> Option<u64> {
    units::duration(setting.text()?)
        .map_or_else(|cause| report.fail(Diagnostic::new(Code::E600, setting.loc(), cause)), Some)
}
