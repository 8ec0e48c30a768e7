//! An unpivot: the columns that become records, and the two that take their place.

use std::sync::Arc;

use clinker_plan::operators::Unpivot;
use clinker_plan::{Field, NodeKind, Schema, Slot, Type, Value};

use super::groups::{self, COLUMNS};
use super::order::{add_column, column, refuse_empty};
use super::{INPUT, config_key};
use crate::config::{Setting, Shape, Variant, keys};
use crate::diagnostic::Code;
use crate::model::{Check, Facts, Lowered, Nullness, Stream, ValueSet};

pub const KIND: Variant = Variant {
    name: "unpivot",
    doc: "Makes a record of each of some columns, with that column's name and its value.",
    keys: &[&[INPUT, config_key(Shape::Record(&[CONFIG]), "The columns.").required()]],
};

keys! { pub CONFIG:
    columns: COLUMNS, required, "The columns that become records, in this order.";
    name_to: Text, default("name"), "The new column for the name of each.";
    value_to: Text, default("value"), "The new column for the value of each.";
    keep_nulls: Flag, default("false"), "Whether a null gives a record too.";
}

pub fn lower(check: &mut Check<'_>, config: Setting<'_>) -> Lowered {
    let list = config.get(CONFIG::columns);
    refuse_empty(check, list, "name the columns that become records, as in `columns: [q1, q2]`");
    unpivot(check, config).unwrap_or_default()
}

fn unpivot(check: &mut Check<'_>, config: Setting<'_>) -> Option<Lowered> {
    let (input, list) = (check.input()?, config.get(CONFIG::columns));
    let slots: Vec<_> = list.items().map(|name| column(check, name, &input.schema, Code::E200)).collect();
    let columns = slots.into_iter().collect::<Option<Vec<Slot>>>().filter(|slots| !slots.is_empty())?;
    for (index, name) in list.items().enumerate() {
        if columns[..index].contains(&columns[index]) {
            let message = format!("`columns` lists `{}` twice", input.schema.field(columns[index]).name);
            check.report.add(name.diagnostic(Code::E623, message).help("remove this one"));
        }
    }
    let fields: Vec<&Field> = columns.iter().map(|&slot| input.schema.field(slot)).collect();
    let ty = value_type(check, list, &fields);

    let (kept, others): (Vec<Slot>, Vec<Field>) = input
        .schema
        .slots()
        .filter(|(slot, _)| !columns.contains(slot))
        .map(|(slot, field)| (slot, field.clone()))
        .unzip();
    let mut output = Schema { fields: others, open: input.schema.open };
    let keeps_nulls = config.get(CONFIG::keep_nulls).flag();
    let nullable = keeps_nulls && fields.iter().any(|field| field.nullable);
    let added = [(CONFIG::name_to, Type::String, false), (CONFIG::value_to, ty, nullable)].map(
        |(key, ty, nullable)| {
            let field = Field { name: config.get(key).text()?.into(), ty, nullable, hidden: false };
            add_column(check, &mut output, field, config.get(key), &format!("set `{key}` to another name"))
        },
    );
    let value = output.field(added[0].and(added[1])?).name.clone();

    let names = ValueSet::new(fields.iter().map(|field| Value::String(field.name.clone())));
    let mut values = Facts::join_all(columns.iter().map(|&slot| input.facts_of(slot)));
    if !keeps_nulls {
        values.nullness = Nullness::Never;
    }
    let facts =
        kept.iter().map(|&slot| input.facts_of(slot)).chain([Facts::new(Nullness::Never, names), values]);
    let mut stream = Stream { facts: facts.collect(), ..groups::regrouped(input, output) };
    stream.multiple_aliases.extend(fields.iter().all(|field| input.is_multiple(field)).then_some(value));
    Some(Lowered {
        kind: Some(NodeKind::Unpivot(Unpivot { columns, kept, keeps_nulls })),
        stream: Some(Arc::new(stream)),
        ..Lowered::default()
    })
}

/// The type of the one column that holds the values of all `fields`, which `list` names.
fn value_type(check: &mut Check<'_>, list: Setting<'_>, fields: &[&Field]) -> Type {
    for (index, (name, field)) in list.items().zip(fields).enumerate() {
        let Some(other) = fields[..index].iter().find(|other| other.ty.unify(field.ty).is_none()) else {
            continue;
        };
        let message = format!(
            "the {} column `{}` and the {} column `{}` cannot become one column",
            other.ty, other.name, field.ty, field.name
        );
        let diagnostic = name.diagnostic(Code::E623, message).here(format!("of type `{}`", field.ty));
        let conversion = if field.ty.needs_zone_to_meet(other.ty) {
            let wall_clock = if field.ty == Type::Timestamp { other } else { field };
            format!("`{}.at_zone(\"UTC\")`", clinker_grammar::cxl::spell(&wall_clock.name))
        } else {
            "`.to_string()`".to_owned()
        };
        let help = format!("convert them to one type in a transform before, with {conversion}, say");
        check.report.add(diagnostic.help(help));
        return Type::Any;
    }
    Type::common(fields.iter().map(|field| field.ty))
}
