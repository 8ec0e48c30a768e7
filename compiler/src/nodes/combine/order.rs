//! A combine's `order_by`: the order of the matches of one driver row.

use clinker_grammar::Span;
use clinker_plan::Slot;
use clinker_plan::schema::SortKey;

use crate::config::{Setting, keys};
use crate::cxl::Qualifier;
use crate::diagnostic::{Code, Diagnostic, Loc};
use crate::model::{Check, Meaning, Mention, Report};
use crate::nodes::order::{SORT_KEY, sort_key};

keys! { pub ORDER_KEY:
    field: Text, required, "The column to compare, as `qualifier.column`. It is not the driver's.";
    ..SORT_KEY::order;
    ..SORT_KEY::null_order;
}

/// Each key of `list`, with the input whose column it is.
pub fn lower(
    check: &mut Check<'_>,
    list: Setting<'_>,
    inputs: &[Qualifier],
    driver: usize,
) -> Option<Vec<(usize, SortKey)>> {
    if list.is_list() && list.items().next().is_none() {
        let help = "name a column to order the matches by, as `qualifier.column`, or remove `order_by`";
        return check.report.fail(list.diagnostic(Code::E621, "`order_by` is empty").help(help));
    }
    let keys = list.items().map(|item| {
        let (input, slot) = column(item.or_key(ORDER_KEY::field), inputs, driver, &mut check.report)?;
        Some((input, sort_key(check, item, Some(&inputs[input].schema.field(slot).name), Some(slot), false)?))
    });
    keys.collect::<Vec<_>>().into_iter().collect()
}

/// The input and the column that `field` names.
fn column(
    field: Setting<'_>,
    inputs: &[Qualifier],
    driver: usize,
    report: &mut Report,
) -> Option<(usize, Slot)> {
    let text = field.text()?;
    let found = text.split_once('.').and_then(|(qualifier, column)| {
        let input = inputs.iter().position(|input| *input.name == unquoted(qualifier))?;
        let schema = &inputs[input].schema;
        Some((input, schema.find(column).or_else(|| schema.find(&unquoted(column)))?, column))
    });
    let Some((input, slot, written)) = found else {
        return report.fail(unknown(field, text, inputs, driver));
    };
    let (column, span) =
        (inputs[input].schema.field(slot), Span::new(text.len() - written.len(), text.len()));
    let meaning = Meaning::Column(column.name.clone());
    report.mentions.push(Mention::new(field.loc().within(span), meaning, column.ty));
    if input != driver {
        return Some((input, slot));
    }
    let message = format!("`order_by` orders the matches of one driver row, but `{text}` is the driver's");
    let help = "name a column of another input; to order the output, use a sink's `sort_order`";
    report.fail(field.diagnostic(Code::E621, message).here("the same for all its matches").help(help))
}

/// A name without the backticks in which CXL may write it.
fn unquoted(name: &str) -> String {
    let inside = name.strip_prefix('`').and_then(|rest| rest.strip_suffix('`'));
    inside.map_or_else(|| name.to_owned(), |inside| inside.replace("``", "`"))
}

fn unknown(field: Setting<'_>, text: &str, inputs: &[Qualifier], driver: usize) -> Diagnostic<Loc> {
    let others = inputs.iter().enumerate().filter(|&(input, _)| input != driver).map(|(_, input)| input);
    if let Some(owner) = others.clone().find(|input| input.schema.find(text).is_some()) {
        let qualified = format!("{}.{text}", owner.name);
        let message = format!("the column `{text}` needs the qualifier of its input");
        return field.diagnostic(Code::E304, message).suggest(
            format!("write `{qualified}`"),
            field.loc(),
            qualified,
        );
    }
    let columns = others.flat_map(|input| {
        input.schema.visible().map(move |(_, field)| format!("{}.{}", input.name, field.name))
    });
    let columns: Vec<String> = columns.collect();
    let diagnostic =
        field.diagnostic(Code::E304, format!("there is no column `{text}`")).here("no such column");
    diagnostic.choices(text, "the columns to order by are", columns.iter().map(String::as_str))
}
