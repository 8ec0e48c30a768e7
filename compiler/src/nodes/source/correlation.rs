//! A source's `correlation_key`: the order that it imposes, and the hidden columns that it adds.

use clinker_plan::schema::{NullOrder, SortKey};
use clinker_plan::source::{Correlation, DeclaredOrder};
use clinker_plan::{Field, Schema, Slot, Type, hidden};

use crate::config::{Key, Setting, Shape};
use crate::diagnostic::Code;
use crate::model::Check;
use crate::nodes::groups;

pub const KEY: Key = Key::new(
    "correlation_key",
    Shape::Either(&[Shape::Column, groups::COLUMNS]),
    "The columns whose equal values make records succeed or fail together.",
);

pub fn lower(
    check: &mut Check<'_>,
    setting: Setting<'_>,
    declared: Option<&DeclaredOrder>,
    schema: &mut Schema,
) -> Option<Correlation> {
    if setting.given()?.one_or_more().next().is_none() {
        let diagnostic = setting.diagnostic(Code::E153, "`correlation_key` is empty");
        return check.report.fail(diagnostic.help("name a column of the `schema`, or remove it"));
    }
    let mut key: Vec<Slot> = Vec::new();
    for name in setting.one_or_more() {
        key.extend(
            groups::key(check, name, schema, [Code::E153, Code::E200]).filter(|slot| !key.contains(slot)),
        );
    }
    for &slot in &key {
        let field = schema.field(slot);
        let name = format!("{}{}", hidden::KEY_PREFIX, field.name).into();
        schema.fields.push(Field { name, hidden: true, ..field.clone() });
    }
    schema.fields.push(Field { name: hidden::GROUPS.into(), ty: Type::Int, nullable: false, hidden: true });

    let own = declared.map_or(&[][..], |declared| &declared.keys);
    let leads_with_key = own.iter().map(|order| &order.slot).take(key.len()).eq(&key);
    let ascending = key.iter().map(|&slot| SortKey { slot, descending: false, nulls: NullOrder::Last });
    let order = ascending.filter(|_| !leads_with_key).chain(own.iter().copied()).collect();
    Some(Correlation { key, order })
}
