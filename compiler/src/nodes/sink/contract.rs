//! `contract: exact`, which holds a sink's columns to its `schema`.

use clinker_plan::checks::{DataCheck, Rule};
use clinker_plan::sink::Incoming;
use clinker_plan::{Schema, Type};

use super::partition;
use super::projection::WrittenColumns;
use crate::config::{Key, Setting, Shape};
use crate::diagnostic::{Code, listed};
use crate::model::Report;
use crate::nodes::columns::Column;

pub const KEY: Key = Key::new(
    "contract",
    Shape::Word(&["exact"]),
    "Makes `schema` binding: the names, order and types of the columns, and which may be null.",
);

/// Reports every difference between the `output` columns and those `declared`. Returns a check for each column that
/// may not be null, which only the run can judge.
pub fn lower(
    config: Setting<'_>,
    output: &Schema,
    written: &WrittenColumns,
    declared: &[Column<'_>],
    report: &mut Report,
) -> Vec<DataCheck> {
    let Some(setting) = config.get(KEY).given() else { return Vec::new() };
    if declared.is_empty() {
        let diagnostic = setting.diagnostic(Code::E426, "`contract` needs a `schema` that lists the columns");
        report.add(
            diagnostic.help(format!("they are {}", listed(output.fields.iter().map(|field| &field.name)))),
        );
        return Vec::new();
    }
    let differences = differences(config, output, written, declared);
    if !differences.is_empty() {
        let message = format!("the written columns differ from the contract: {}", differences.join("; "));
        let diagnostic = setting
            .diagnostic(Code::E426, message)
            .label(config.get(super::KEYS::schema).key_loc(), "the contract");
        report.add(diagnostic.help(
            "choose and order the columns with `mapping` and `include_unmapped: false`, or change `schema`",
        ));
    }
    let not_null = |column: &Column<'_>| {
        let rule = Rule::NotNull(vec![output.find(column.name)?]);
        Some(DataCheck { name: format!("contract: not_null [{}]", column.name), warn_only: false, rule })
    };
    declared
        .iter()
        .filter(|column| !column.nullable && column.ty != Type::Null)
        .filter_map(not_null)
        .collect()
}

fn differences(
    config: Setting<'_>,
    output: &Schema,
    written: &WrittenColumns,
    declared: &[Column<'_>],
) -> Vec<String> {
    let mut found = Vec::new();
    for column in declared {
        let (name, wanted) =
            (column.name, if column.is_multiple() { Type::Array(column.ty.into()) } else { column.ty });
        let Some(slot) = output.find(name) else {
            found.push(format!("`{name}` is not written"));
            continue;
        };
        let ty = output.field(slot).ty;
        if let Incoming::Carried(from) = &written.projection.columns[slot.index()].from {
            found.push(format!("`{name}` is the carried column `{from}`, which no source declares"));
        } else if !has_type(ty, wanted) {
            found.push(format!("`{name}` is {ty}, not {wanted}"));
        }
    }
    let is_declared = |name: &str| declared.iter().any(|column| column.name == name);
    let names = || output.fields.iter().map(|field| &*field.name);
    // A partition column is in no file, so the schema may leave it out, or have it anywhere.
    let is_in_files = |name: &&str| !partition::lists(config, name);
    found.extend(
        names()
            .filter(is_in_files)
            .filter(|name| !is_declared(name))
            .map(|name| format!("`{name}` is not in `schema`")),
    );
    let order: Vec<_> = names().filter(is_in_files).filter(|name| is_declared(name)).collect();
    let wanted: Vec<_> =
        declared.iter().map(|column| column.name).filter(|name| order.contains(name)).collect();
    if order != wanted {
        found.push(format!("the order is {}, not {}", listed(order), listed(wanted)));
    }
    if written.projection.carried {
        found.push(
            "a source carries undeclared columns, which would be written too (set its `on_unmapped: drop`)"
                .to_owned(),
        );
    }
    found
}

/// Whether `ty` is `wanted`. The elements of an array count only where both say what they are.
fn has_type(ty: Type, wanted: Type) -> bool {
    match (ty.element(), wanted.element()) {
        (Type::Any, _) | (_, Type::Any) => ty.erased() == wanted.erased(),
        (element, wanted) => has_type(element, wanted),
    }
}
