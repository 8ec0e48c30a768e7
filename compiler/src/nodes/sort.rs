//! A sort: its order, and how many records it keeps.

use std::sync::Arc;

use clinker_plan::NodeKind;
use clinker_plan::operators::Sort;

use super::order::{SORT_ORDER, arrangement, refuse_empty};
use super::{INPUT, config_key, groups};
use crate::config::{Setting, Shape, Variant, keys};
use crate::diagnostic::Code;
use crate::model::{Check, Lowered, Stream};

pub const KIND: Variant = Variant {
    name: "sort",
    doc: "Puts all records in one order, and may keep only the first few.",
    keys: &[&[INPUT, config_key(Shape::Record(&[CONFIG]), "The order and the limit.").required()]],
};

keys! { pub CONFIG:
    order_by: SORT_ORDER, required, "The order. Ties stay as they arrived.";
    limit: Shape::COUNT, code(Code::E623), "How many records to keep, from the start. By default, all.";
}

pub fn lower(check: &mut Check<'_>, config: Setting<'_>) -> Lowered {
    let (input, list) = (check.input(), config.get(CONFIG::order_by));
    refuse_empty(check, list, "name the columns to sort by, as in `order_by: [amount]`");
    let order = arrangement(check, list, input.map(|input| &*input.schema), Code::E200);
    let stream = input.map(|input| Stream {
        joined_by: Some(check.name.into()),
        ..groups::regrouped(input, (*input.schema).clone())
    });
    Lowered {
        kind: order.map(|order| NodeKind::Sort(Sort { order, limit: config.get(CONFIG::limit).count() })),
        stream: stream.map(Arc::new),
        ..Lowered::default()
    }
}
