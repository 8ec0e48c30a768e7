//! Inside a body, a column that the port does not declare is *sealed*: hidden, under a name that CXL cannot spell.
//!
//! It keeps its slot, so sealing and unsealing change no record. A plan has no sealed column.

use std::sync::Arc;

use clinker_plan::{Field, Schema, Slot};

use super::{Report, Stream};
use crate::diagnostic::{Code, Diagnostic, Loc};

const PREFIX: &str = "$sealed.";

/// Seals every visible column of `schema`.
pub fn seal_all(schema: &mut Schema) {
    for field in schema.fields.iter_mut().filter(|field| !field.hidden) {
        (field.name, field.hidden) = (format!("{PREFIX}{}", field.name).into(), true);
    }
}

/// The name of `field`, sealed or not. `None` for any other hidden column.
pub fn declared_name(field: &Field) -> Option<&str> {
    if field.hidden { field.name.strip_prefix(PREFIX) } else { Some(&field.name) }
}

/// The slot of the hidden column that was declared as `name`.
pub fn find_sealed(schema: &Schema, name: &str) -> Option<Slot> {
    let is_it = |field: &Field| field.hidden && declared_name(field) == Some(name);
    schema.slots().find(|(_, field)| is_it(field)).map(|(slot, _)| slot)
}

/// Brings the sealed column `name` into view, if there is one.
pub fn unseal(schema: &mut Schema, name: &str) -> Option<Slot> {
    let slot = find_sealed(schema, name)?;
    let field = &mut schema.fields[slot.index()];
    (field.name, field.hidden) = (name.into(), false);
    Some(slot)
}

/// `schema` with those of its sealed columns in view that `chosen` names.
pub fn unsealed(schema: &Arc<Schema>, chosen: impl Fn(&str) -> bool) -> Arc<Schema> {
    let mut unsealed = schema.clone();
    for (slot, field) in schema.slots().filter(|(_, field)| field.hidden) {
        if let Some(name) = declared_name(field).filter(|name| chosen(name)) {
            Arc::make_mut(&mut unsealed).fields[slot.index()] =
                Field { name: name.into(), hidden: false, ..field.clone() };
        }
    }
    unsealed
}

/// `inner` with every column unsealed, which is what a sink in a body writes from.
pub fn opened(inner: &Stream) -> Stream {
    Stream { schema: unsealed(&inner.schema, |_| true), ..inner.clone() }
}

/// Warns of each of `report`'s emitted columns that takes the place of a sealed one.
pub fn warn_of_overwrites(input: &Schema, report: &mut Report) {
    let mut overwritten: Vec<_> =
        report.columns.iter().filter(|(name, _)| find_sealed(input, name).is_some()).cloned().collect();
    overwritten.sort_by(|(a, _), (b, _)| a.cmp(b));
    overwritten.dedup_by(|(a, _), (b, _)| a == b);
    for (name, at) in overwritten {
        let message = format!("`{name}` replaces a column of the caller that the port does not declare");
        let diagnostic =
            Diagnostic::new(Code::W101, at, message).label(Loc::Column(name), "the caller's column");
        report.add(
            diagnostic
                .help("choose another name or, if that is meant, add the column to the port's `schema`"),
        );
    }
}
