//! What the nodes that work on groups of records declare alike: their keys, their order and their rules.

use clinker_plan::schema::SortKey;
use clinker_plan::{Schema, Slot, Type};

use super::cull;
use super::order::{SORT_ORDER, arrangement, column};
use crate::config::{Setting, Shape, keys};
use crate::diagnostic::Code;
use crate::model::{Check, Stream};

pub const COLUMNS: Shape = Shape::List(&Shape::Column);

keys! { pub PARTITIONING:
    partition_by: COLUMNS, required, "The columns whose values make a group. With none, all records are one.";
    order_by: SORT_ORDER, "The order within each group. Ties stay as they arrived.";
}

/// The columns of a list of keys, each once. `unknown` and `array` are the codes for those mistakes.
pub fn keys(
    check: &mut Check<'_>,
    list: Setting<'_>,
    schema: Option<&Schema>,
    [unknown, array]: [Code; 2],
) -> Option<Vec<Slot>> {
    let slots: Vec<_> = list.items().map(|name| key(check, name, schema?, [unknown, array])).collect();
    let mut keys = Vec::new();
    for slot in slots {
        keys.extend(Some(slot?).filter(|slot| !keys.contains(slot)));
    }
    Some(keys)
}

/// Resolves a column to group by, and refuses an array or a map.
pub fn key(
    check: &mut Check<'_>,
    name: Setting<'_>,
    schema: &Schema,
    [unknown, array]: [Code; 2],
) -> Option<Slot> {
    let slot = column(check, name, schema, unknown)?;
    let field = schema.field(slot);
    let (code, help) = match field.ty {
        Type::Array(_) => {
            (array, "emit one record for each element first, with `emit each`, or `.join` them")
        }
        Type::Map(..) => (Code::E200, "emit one of its values as a column first"),
        _ => return Some(slot),
    };
    let message = format!("the column `{}` is of type `{}`, which cannot be a key", field.name, field.ty);
    check.report.add(name.diagnostic(code, message).help(help));
    Some(slot)
}

/// Lowers `partition_by` and `order_by`.
pub fn partitioning(check: &mut Check<'_>, config: Setting<'_>) -> (Option<Vec<Slot>>, Option<Vec<SortKey>>) {
    let schema = check.input().map(|input| &*input.schema);
    (
        keys(check, config.get(PARTITIONING::partition_by), schema, [Code::E200; 2]),
        arrangement(check, config.get(PARTITIONING::order_by), schema, Code::E200),
    )
}

/// Lowers each of `rules`, and names the rule in each of its diagnostics.
pub fn rules<T>(
    check: &mut Check<'_>,
    rules: Setting<'_>,
    mut lower: impl FnMut(&mut Check<'_>, Setting<'_>) -> Option<T>,
) -> Option<Vec<T>> {
    let named = |rule: Setting<'_>| {
        let reported = check.report.diagnostics.len();
        let lowered = lower(check, rule);
        for found in &mut check.report.diagnostics[reported..] {
            found.message.insert_str(
                0,
                &format!("rule `{}`: ", rule.get(cull::RULE::name).text().unwrap_or_default()),
            );
        }
        lowered
    };
    rules.items().map(named).collect::<Vec<_>>().into_iter().collect()
}

/// The stream of a node that sends on its input's records, with the columns `schema`. It keeps the facts, so a
/// node that moves or sets columns must replace those.
pub fn regrouped(input: &Stream, schema: Schema) -> Stream {
    Stream { schema: schema.into(), emitted: Vec::new(), ..input.clone() }
}
