//! Settings that name columns: one, or a sort order of several.

use clinker_plan::schema::{NullOrder, SortKey};
use clinker_plan::{Field, Schema, Slot};
use foldhash::HashMap;

use crate::config::{Setting, Shape, keys};
use crate::diagnostic::{Code, Diagnostic, Loc};
use crate::model::{Check, Report, sealing};

pub const SORT_ORDER: Shape = Shape::List(&Shape::Either(&[Shape::Column, Shape::Record(&[SORT_KEY])]));

keys! { pub SORT_KEY:
    field: Column, required, "The column to compare.";
    order: Word(&["asc", "desc"]), default("asc"), "The direction.";
    null_order: Word(&["first", "last", "drop"]), default("last"),
        "Where nulls go, in either direction. Only a sink can `drop`.";
}

/// The known column that `setting` names.
pub fn column(check: &mut Check<'_>, setting: Setting<'_>, schema: &Schema, code: Code) -> Option<Slot> {
    let name = setting.text()?;
    schema.find(name).or_else(|| {
        let diagnostic = unknown_column(setting, schema, code, &check.report);
        check.report.fail(diagnostic)
    })
}

pub fn unknown_column(setting: Setting<'_>, schema: &Schema, code: Code, report: &Report) -> Diagnostic<Loc> {
    let name = setting.text().unwrap_or_default();
    setting.diagnostic(code, format!("there is no column `{name}`")).here("no such column").choices(
        name,
        "the available columns are",
        report.advisable(name, schema.visible().map(|(_, field)| &*field.name)),
    )
}

/// Reports a `list` of a sort, a pivot or an unpivot that has no items.
pub fn refuse_empty(check: &mut Check<'_>, list: Setting<'_>, help: &str) {
    if list.is_list() && list.items().next().is_none() {
        check.report.add(list.diagnostic(Code::E623, "the list is empty").help(help));
    }
}

/// Adds the column that the setting `name` names to the `output` of a pivot or an unpivot, unless the name is taken.
pub fn add_column(
    check: &mut Check<'_>,
    output: &mut Schema,
    field: Field,
    name: Setting<'_>,
    help: &str,
) -> Option<Slot> {
    if output.find(&field.name).or_else(|| sealing::find_sealed(output, &field.name)).is_some() {
        let message = format!("the output would have two columns called `{}`", field.name);
        return check.report.fail(name.diagnostic(Code::E623, message).help(help));
    }
    check.report.columns.push((field.name.clone(), name.loc()));
    output.fields.push(field);
    Some(Slot(output.fields.len() as u32 - 1))
}

/// Lowers a list of sort keys. `may_drop` allows `null_order: drop`, which only a sink's order may have.
pub fn sort_order(
    check: &mut Check<'_>,
    list: Setting<'_>,
    schema: Option<&Schema>,
    may_drop: bool,
) -> Option<Vec<SortKey>> {
    sort_keys(check, list, schema, may_drop, Code::E556)
}

/// An order within groups. `unknown` is the code for a column that does not exist.
pub fn arrangement(
    check: &mut Check<'_>,
    list: Setting<'_>,
    schema: Option<&Schema>,
    unknown: Code,
) -> Option<Vec<SortKey>> {
    sort_keys(check, list, schema, false, unknown)
}

fn sort_keys(
    check: &mut Check<'_>,
    list: Setting<'_>,
    schema: Option<&Schema>,
    may_drop: bool,
    unknown: Code,
) -> Option<Vec<SortKey>> {
    let keys = list.items().map(|item| {
        let field = item.or_key(SORT_KEY::field);
        let slot = schema.and_then(|schema| column(check, field, schema, unknown));
        sort_key(check, item, field.text(), slot, may_drop)
    });
    keys.collect::<Vec<_>>().into_iter().collect()
}

/// Lowers one item of a sort list, whose column is called `name` and is in `slot`.
pub fn sort_key(
    check: &mut Check<'_>,
    item: Setting<'_>,
    name: Option<&str>,
    slot: Option<Slot>,
    may_drop: bool,
) -> Option<SortKey> {
    let nulls = match item.get(SORT_KEY::null_order).word() {
        Some("first") => NullOrder::First,
        Some("drop") if may_drop => NullOrder::Drop,
        Some("drop") => return check.report.fail(cannot_drop(item.get(SORT_KEY::null_order).loc(), name?)),
        _ => NullOrder::Last,
    };
    Some(SortKey { slot: slot?, descending: item.get(SORT_KEY::order).word() == Some("desc"), nulls })
}

fn cannot_drop(at: Loc, field: &str) -> Diagnostic<Loc> {
    let help = if clinker_grammar::cxl::is_plain_name(field) {
        format!(
            "use `first` or `last`, and remove the records with a transform: `filter not {field}.is_null()`"
        )
    } else {
        format!(
            "use `first` or `last`; to remove the records in a transform, give the column a plain `name` in the \
             source's schema, with `source_name: {field:?}`"
        )
    };
    Diagnostic::new(
        Code::E553,
        at,
        format!("`null_order: drop` on `{field}`: only a sink's `sort_order` can drop records"),
    )
    .here("this order only arranges records")
    .help(help)
}

/// Reports each of `names` that repeats an earlier one of the list `key`.
pub fn refuse_repeats<'a>(
    names: impl Iterator<Item = Setting<'a>>,
    key: &str,
    code: Code,
    report: &mut Report,
) {
    let mut places = HashMap::default();
    for (name, at) in names.filter_map(|name| Some((name.text()?, name.loc()))) {
        if let Some(first) = places.insert(name, at.clone()) {
            let diagnostic = Diagnostic::new(code, at, format!("`{key}` has `{name}` twice"));
            report.add(diagnostic.here("repeated here").label(first, "first here").help("keep one of them"));
        }
    }
}
