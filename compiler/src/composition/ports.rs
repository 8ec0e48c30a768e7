//! The streams on either side of a composition's ports.

use std::sync::Arc;

use clinker_plan::{Field, Name, Schema, Type};

use super::INPUT_PORT;
use crate::config::Setting;
use crate::diagnostic::{Code, Diagnostic, Loc};
use crate::model::sealing::{seal_all, unsealed};
use crate::model::{Report, Stream};
use crate::nodes::columns::{self, COLUMN, Column};

/// An input port, and what a call binds to it.
pub struct Binding<'a> {
    pub name: &'a str,
    pub port: Setting<'a>,
    pub reference: Setting<'a>,
    /// Whether the bound column of this name has its nullability from a source's schema. An emitted column's is
    /// unknown.
    pub is_declared_nullable: &'a dyn Fn(&str) -> bool,
}

/// The stream that a body sees on an input port: `bound`, with the columns that the port does not declare sealed.
pub fn enter(bound: &Stream, binding: &Binding<'_>, report: &mut Report) -> Option<Stream> {
    let (declared, mut schema) = (port_columns(binding.port, report)?, Schema::clone(&bound.schema));
    seal_all(&mut schema);
    for column in declared {
        let (own, slot) = (field_of(column), bound.schema.find(column.name));
        let found = slot.map(|slot| bound.schema.field(slot));
        let field = match (found, mismatch(&own, found, binding)) {
            (Some(found), None) if own.ty == Type::Any => found.clone(),
            (Some(found), None) => Field { ty: own.ty, ..found.clone() },
            (_, diagnostic) => {
                let declared_at = column.setting.get(COLUMN::name).loc();
                report
                    .diagnostics
                    .extend(diagnostic.map(|each| explained(each, declared_at, &own.name, found, bound)));
                own
            }
        };
        match slot {
            Some(slot) => schema.fields[slot.index()] = field,
            None => schema.fields.push(field),
        }
    }
    Some(Stream { schema: Arc::new(schema), ..bound.clone() })
}

/// The stream of a port that nothing is bound to.
pub fn unbound(port: Setting<'_>, report: &mut Report) -> Option<Stream> {
    let fields = port_columns(port, report)?.into_iter().map(field_of).collect();
    Some(Stream { schema: Arc::new(Schema { fields, open: false }), ..Stream::default() })
}

/// The stream that a caller sees on an output port: `inner`, with the columns of the `bound` schemas unsealed.
pub fn leave(inner: &Stream, bound: &[&Schema]) -> Stream {
    let schema = unsealed(&inner.schema, |name| bound.iter().any(|schema| schema.find(name).is_some()));
    Stream { schema, emitted: Vec::new(), ..inner.clone() }
}

fn port_columns<'a>(port: Setting<'a>, report: &mut Report) -> Option<Vec<Column<'a>>> {
    // The library has reported what is wrong with them.
    let read = |schema| columns::read(schema, &mut Report::default());
    let declared = port.get(INPUT_PORT::schema).given().map_or(Some(Vec::new()), read)?;
    report
        .columns
        .extend(declared.iter().map(|column| (column.name.into(), column.setting.get(COLUMN::name).loc())));
    Some(declared)
}

fn field_of(column: Column<'_>) -> Field {
    let ty = if column.is_multiple() { Type::ARRAY } else { column.ty };
    Field {
        name: column.name.into(),
        ty,
        nullable: column.nullable || ty.erased() == Type::ARRAY,
        hidden: false,
    }
}

fn mismatch(wanted: &Field, found: Option<&Field>, binding: &Binding<'_>) -> Option<Diagnostic<Loc>> {
    let (name, ty, node) = (&wanted.name, wanted.ty, binding.reference.text().unwrap_or_default());
    let (problem, help) = match found {
        None => (format!("`{node}` has no such column"), "emit it in a transform before the call".to_owned()),
        Some(found) if ty == Type::Any || matches!(found.ty, Type::Any | Type::Null) => return None,
        // An array whose elements are not declared is as unknown as `any`.
        Some(found)
            if found.ty != ty
                && [(found.ty, ty), (ty, found.ty)].iter().all(|&(one, other)| one != other.erased()) =>
        {
            (
                format!("in `{node}` it is {}", found.ty),
                "convert it in a transform before the call".to_owned(),
            )
        }
        Some(found) if found.nullable && !wanted.nullable && (binding.is_declared_nullable)(name) => (
            format!("in `{node}` it is nullable"),
            format!(
                "declare it `nullable({ty})` in the port, or fill it before the call: `emit {name} = {name} ?? VALUE`"
            ),
        ),
        Some(_) => return None,
    };
    let message = format!("the port `{}` needs `{name}`, of type {ty}, but {problem}", binding.name);
    let diagnostic = binding.reference.diagnostic(Code::E102, message).help(help);
    Some(match found.filter(|found| found.ty.needs_zone_to_meet(ty)) {
        Some(found) => crate::cxl::advise_zone(diagnostic, &clinker_grammar::cxl::spell(name), found.ty, ty),
        None => diagnostic,
    })
}

fn explained(
    diagnostic: Diagnostic<Loc>,
    declared: Loc,
    name: &Name,
    found: Option<&Field>,
    bound: &Stream,
) -> Diagnostic<Loc> {
    let diagnostic = diagnostic.label(declared, "the port declares it here");
    let columns = bound.schema.visible().map(|(_, field)| &*field.name);
    match found {
        Some(_) => diagnostic.label(Loc::Column(name.clone()), "it comes from here"),
        None => diagnostic.help(format!("its columns are {}", crate::diagnostic::listed(columns))),
    }
}
