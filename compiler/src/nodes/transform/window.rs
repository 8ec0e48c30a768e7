//! A transform's `analytic_window`: how its partitions are made.

use clinker_plan::operators::{Window, WindowFrame};
use clinker_plan::{Schema, Slot, Type};

use crate::config::{Key, Setting, keys};
use crate::diagnostic::{Code, Diagnostic};
use crate::model::{Check, Report};
use crate::nodes::groups::{self, COLUMNS};
use crate::nodes::order::{SORT_KEY, SORT_ORDER, arrangement};

keys! { pub WINDOW:
    group_by: COLUMNS, "The columns whose values make a partition. With none, all records are one.";
    sort_by: SORT_ORDER, "The order within each partition. Ties stay as they arrived.";
    frame: Record(&[FRAME]), code(Code::E620),
        "The rows around the current one that totals, extremes, arrays and tests see. With none, they see the partition.";
    source: Reference, "A source whose records make the partitions, in place of the input's.";
    on: Column, "With `source`, the input's column that picks the partition.";
    requires_buffer_recompute: Flag, "A hint, with no effect.";
}

keys! { FRAME:
    preceding: Scalar, code(Code::E620), default("0"), "How many rows before the current one: a count, or `unbounded`.";
    following: Scalar, code(Code::E620), default("0"), "How many rows after the current one: a count, or `unbounded`.";
}

const UNBOUNDED: &str = "unbounded";

const CODES: [Code; 2] = [Code::E150b, Code::E150e];

/// The columns of the records that make the partitions, if they are known.
pub fn members<'a>(check: &Check<'a>) -> Option<&'a Schema> {
    Some(&check.inputs.last()?.as_ref()?.schema)
}

/// Lowers an `analytic_window`. Its calls are added when the program is checked.
pub fn lower(check: &mut Check<'_>, window: Setting<'_>) -> Option<Window> {
    let (members, group_by, sort_by) =
        (members(check), window.get(WINDOW::group_by), window.get(WINDOW::sort_by));
    let partition = groups::keys(check, group_by, members, CODES);
    let order = arrangement(check, sort_by, members, Code::E150b);
    for name in sort_by.items().map(|item| item.or_key(SORT_KEY::field)) {
        let field =
            members.zip(name.text()).and_then(|(schema, name)| Some(schema.field(schema.find(name)?)));
        if let Some(field) = field.filter(|field| field.ty.erased() == Type::ARRAY) {
            let message = format!("the column `{}` is an array, which cannot order a window", field.name);
            check.report.add(name.diagnostic(Code::E150e, message).help("emit one value to order by first"));
        }
    }
    let on = lookup(check, window, partition.as_deref());
    let frame = frame(window, &mut check.report);
    Some(Window { partition: partition?, order: order?, on: on?, frame: frame?, calls: Vec::new() })
}

fn frame(window: Setting<'_>, report: &mut Report) -> Option<Option<WindowFrame>> {
    let Some(frame) = window.get(WINDOW::frame).given() else { return Some(None) };
    if let Some(source) = window.get(WINDOW::source).given() {
        let message = "a `frame` needs the row's own place in its partition";
        return report.fail(
            frame
                .key_diagnostic(Code::E620, message)
                .label(source.key_loc(), "the partition holds another source's rows")
                .help("remove `frame`; to match a range of another input's rows, use a combine"),
        );
    }
    let mut bound = |key: Key| {
        let bound = frame.get(key);
        match (bound.text()?, bound.count()) {
            (_, Some(rows)) => Some(Some(rows)),
            (UNBOUNDED, _) => Some(None),
            (text, _) => {
                let message = format!("`{key}` must be a count of rows or `{UNBOUNDED}`, but is `{text}`");
                let help = "a frame always holds the current row: the last seven are `{ preceding: 6 }`";
                report.fail(bound.diagnostic(Code::E620, message).did_you_mean(text, [UNBOUNDED]).help(help))
            }
        }
    };
    let (preceding, following) = (bound(FRAME::preceding), bound(FRAME::following));
    Some(Some(WindowFrame { preceding: preceding?, following: following? }))
}

/// With `source`, the input's columns that pick a partition.
fn lookup(
    check: &mut Check<'_>,
    window: Setting<'_>,
    partition: Option<&[Slot]>,
) -> Option<Option<Vec<Slot>>> {
    let (source, on, input) = (window.get(WINDOW::source), window.get(WINDOW::on), &*check.input()?.schema);
    let column = on.given().map(|on| groups::key(check, on, input, CODES));
    let refuse = |at, message: &str, help: &str| Diagnostic::new(Code::E604, at, message).help(help);
    let Some(name) = source.text() else {
        return column.map_or(Some(None), |column| {
            column?;
            let help = "name the `source` to look in, or remove `on`";
            check.report.fail(refuse(
                on.key_loc(),
                "`on` picks a partition of another source, and there is none",
                help,
            ))
        });
    };
    let stream = check.inputs.last()?.as_ref()?;
    if !stream.sources.iter().any(|source| &*source.name == name) {
        let help = "name a node of `type: source`; to look things up in any other, use a combine";
        return check.report.fail(refuse(source.loc(), &format!("`{name}` is not a source"), help));
    }
    match (column, partition?) {
        (None, _) => groups::keys(check, window.get(WINDOW::group_by), Some(input), CODES).map(Some),
        (Some(column), [_]) => Some(Some(vec![column?])),
        (Some(_), _) => {
            let help = "with several keys, give the input columns of the same names and leave `on` out";
            check.report.fail(refuse(
                on.key_loc(),
                "with `on`, `group_by` must have exactly one column",
                help,
            ))
        }
    }
}
