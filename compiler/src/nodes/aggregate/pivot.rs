//! A pivot: an aggregate whose one expression fills a column for each listed value.

use clinker_plan::conversion::{Conversion, DateForms};
use clinker_plan::expr::Action;
use clinker_plan::operators::{GroupScope, Pivot};
use clinker_plan::{Field, Schema, Slot, Type, Value};
use clinker_semantics::convert::Convert;
use clinker_semantics::order::write_key;
use foldhash::HashMap;

use crate::config::{Setting, Shape, Variant, keys};
use crate::cxl;
use crate::diagnostic::{Code, Loc};
use crate::model::{Check, Lowered};
use crate::nodes::groups::{self, COLUMNS};
use crate::nodes::order::{add_column, refuse_empty};
use crate::nodes::{INPUT, config_key};

pub const KIND: Variant = Variant {
    name: "pivot",
    doc: "Makes one record of each group, with a column for each listed value of another column.",
    keys: &[&[INPUT, config_key(Shape::Record(&[CONFIG]), "The groups and their columns.").required()]],
};

keys! { pub CONFIG:
    group_by: COLUMNS, required, "The columns whose values make a group. With none, all records are one.";
    on: Column, required, "The column whose value says which new column a record counts in.";
    values: List(&Either(&[Text, Map(&Text)])), required,
        "A new column for each: a value of `on`, which also names the column, or `name: value`.";
    cxl: Cxl, required, "What each new column holds, as in `sum(amount)`.";
    on_unlisted: Word(&["error", "skip"]), default("error"),
        "Whether a record whose `on` is null or not listed fails, or is dropped.";
}

pub fn lower(check: &mut Check<'_>, config: Setting<'_>) -> Lowered {
    let input = check.input();
    let schema = input.map(|input| &*input.schema);
    let keys = groups::keys(check, config.get(CONFIG::group_by), schema, [Code::E200; 2]);
    let on = schema.and_then(|schema| groups::key(check, config.get(CONFIG::on), schema, [Code::E200; 2]));
    let (at, list) = (config.get(CONFIG::cxl).loc(), config.get(CONFIG::values));
    let shared = cxl::Shared { keys: keys.as_deref().unwrap_or_default(), document: false };
    let total = config.get(CONFIG::cxl).text().and_then(|text| {
        let input = schema.filter(|_| keys.is_some());
        cxl::total(
            check,
            cxl::Text { text, at: &at, input, facts: check.input_facts(), declares: &[] },
            shared,
        )
    });
    let cell = total.as_ref().and(check.report.last_expression()).map(|cell| cell.facts().copied());
    let mut cell = cell.unwrap_or_default();
    if !cell.is_never_null() {
        cell.nullness = check.maybe_null(list.loc(), "a group has no record with a listed value");
    }
    refuse_empty(check, list, "list the values that get a column, as in `values: [jan, feb]`");
    let Some((input, keys)) = input.zip(keys) else { return Lowered::default() };

    let fields = keys.iter().map(|&key| input.schema.field(key).clone()).collect();
    let (mut output, mut columns) = (Schema { fields, open: false }, Vec::new());
    let ty = total.as_ref().map_or(Type::Any, |&(_, ty)| ty);
    let mut listed = HashMap::default();
    for item in list.items() {
        let mut column = || {
            let (name, value) = name_and_value(check, item)?;
            let field = Field { name: name.raw_text()?.into(), ty, nullable: true, hidden: false };
            let slot = add_column(check, &mut output, field, name, "give it another name: `NAME: VALUE`");
            let column = slot.zip(converted(check, value, input.schema.field(on?)))?;
            refuse_repeat(check, &mut listed, value, &column.1);
            Some(column)
        };
        columns.push(column());
    }
    let parts = || {
        let (mut summary, columns) = (total?.0, columns.into_iter().collect::<Option<Vec<_>>>()?);
        let first: Slot = columns.first()?.0;
        for statement in &mut summary.per_group {
            if let Action::Emit(slot, _) = &mut statement.action {
                *slot = first;
            }
        }
        let skips_unlisted = config.get(CONFIG::on_unlisted).word() == Some("skip");
        Some((summary, GroupScope::All, Some(Pivot { on: on?, columns, skips_unlisted })))
    };
    if list.items().next().is_none() {
        return Lowered::default();
    }
    let mut facts: Vec<_> = keys.iter().map(|&key| input.facts_of(key)).collect();
    facts.resize(output.fields.len(), cell);
    super::grouped(check, input, &keys, parts(), output, facts)
}

/// Reports `item` if an earlier one has its `value`. `listed` has the place of each value so far, by its key.
fn refuse_repeat(
    check: &mut Check<'_>,
    listed: &mut HashMap<Vec<u8>, Loc>,
    item: Setting<'_>,
    value: &Value,
) {
    let mut key = Vec::new();
    write_key(value.into(), &mut key);
    if let Some(earlier) = listed.insert(key, item.loc()) {
        let diagnostic = item.diagnostic(Code::E623, format!("`values` lists the value `{value}` twice"));
        check.report.add(diagnostic.label(earlier, "the same value").help("remove one of the two"));
    }
}

/// The name of the column for an item of `values`, and its value.
fn name_and_value<'a>(check: &mut Check<'_>, item: Setting<'a>) -> Option<(Setting<'a>, Setting<'a>)> {
    match item.pairs().collect::<Vec<_>>()[..] {
        _ if !item.is_map() => Some((item, item)),
        [pair] => Some(pair),
        _ => {
            let diagnostic = item.diagnostic(Code::E623, "an item of `values` has one name and one value");
            check.report.fail(diagnostic.help("make each an item of its own: `values: [q1: 1, q2: 2]`"))
        }
    }
}

/// A listed value, as a source would read it for the column `on`.
fn converted(check: &mut Check<'_>, listed: Setting<'_>, on: &Field) -> Option<Value> {
    let (text, typed) = (listed.raw_text()?, listed.value()?);
    if typed.is_null() {
        let diagnostic = listed.diagnostic(Code::E623, "`values` cannot list null, which gets no column");
        let help =
            "replace the nulls with `??` in a transform before; if the text is meant, put it in quotes";
        return check.report.fail(diagnostic.help(help));
    }
    if matches!(on.ty, Type::Any | Type::Null) {
        return Some(typed);
    }
    let dates = DateForms::BuiltIn { first: check.globals.date_formats.clone(), compact: false };
    Conversion { dates, ..Conversion::to(on.ty) }.text(text).map(Some).unwrap_or_else(|cause| {
        let message = format!("`{text}` is no value of the {} column `{}`: {cause}", on.ty, on.name);
        let help = "to name a column apart from its value, write `NAME: VALUE`";
        check.report.fail(listed.diagnostic(Code::E623, message).help(help))
    })
}
