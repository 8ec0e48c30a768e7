//! A sink's `checks`: what must hold of all the records that it writes.

use clinker_plan::checks::{DataCheck, Rule};
use clinker_plan::sink::{Checks, Incoming, Projection};
use clinker_plan::{Field, Schema, Slot, Type};

use super::projection::WrittenColumns;
use super::{contract, parquet};
use crate::config::{Setting, keys};
use crate::cxl;
use crate::diagnostic::Code;
use crate::model::{Check, Facts, Report, Stream};
use crate::nodes::columns::Column;
use crate::nodes::order::{self, refuse_repeats};

keys! { pub KEYS:
    checks: List(&Record(&[CHECK])), "What must hold of all the records that it writes, by output name.";
    ..contract::KEY;
}

keys! { pub CHECK:
    name: Text, "What messages call the check.";
    severity: Word(&["error", "warn"]), default("error"), "Whether a failure stops the run before anything is published.";
    unique: List(&Column), "No two records have the same values in these columns. A key with a null is passed over.";
    not_null: List(&Column), "None of these columns is ever null.";
    references: Record(&[REFERENCES]), "Each key occurs in the output of another node. A key with a null is passed over.";
    check: Cxl, "A condition on aggregates of all the records, such as `count(*) >= 1`. Null fails.";
}

keys! { REFERENCES:
    columns: List(&Column), required, "The sink's columns that make the key.";
    node: Reference, required, "The node, or `node.port`, that has the keys.";
    node_columns: List(&Column), "The key's columns there, if their names differ.";
}

/// The settings by which the checks name other nodes, which are the sink's last inputs.
pub fn references(config: Setting<'_>) -> impl Iterator<Item = Setting<'_>> {
    config
        .get(KEYS::checks)
        .items()
        .filter_map(|item| item.get(CHECK::references).get(REFERENCES::node).given())
}

/// Lowers `checks` and `contract`. `referenced` has the schema for each of the [`references`], where it is known.
pub fn lower(
    check: &mut Check<'_>,
    config: Setting<'_>,
    columns: Option<(&Stream, &WrittenColumns)>,
    declared: Option<&[Column<'_>]>,
    referenced: &[Option<&Schema>],
) -> Option<Box<Checks>> {
    let items = config.get(KEYS::checks).items();
    if items.clone().next().is_none() && !config.get(contract::KEY).is_given() {
        return None;
    }
    let arriving = columns.map(|(input, written)| output_schema(&input.schema, &written.projection));
    let mut facts =
        columns.map_or_else(Vec::new, |(input, written)| output_facts(input, &written.projection));
    let (mut schema, mut converted) = (arriving.clone(), Vec::new());
    if let Some(schema) = &mut schema {
        converted = parquet::converted(config, schema, declared.unwrap_or_default());
        for (slot, column) in &converted {
            let field = &mut schema.fields[slot.index()];
            // Empty text converts to null.
            field.nullable |= field.ty.erased() != column.ty.erased();
            (field.ty, facts[slot.index()]) = (column.ty.erased(), Facts::default());
        }
    }
    let (mut list, mut inputs) = (Vec::new(), (1..).zip(referenced.iter().copied()));
    for item in items {
        let has_input = item.get(CHECK::references).get(REFERENCES::node).is_given();
        list.extend(one(check, item, (schema.as_ref(), &facts), has_input.then(|| inputs.next()).flatten()));
    }
    let (schema, (_, written)) = schema.zip(columns)?;
    list.extend(contract::lower(config, &arriving?, written, declared?, &mut check.report));
    let projection = Projection { carried: false, ..written.projection.clone() };
    (!list.is_empty()).then(|| Box::new(Checks { projection, schema, converted, list }))
}

fn output_schema(input: &Schema, projection: &Projection) -> Schema {
    let fields = projection.columns.iter().map(|column| {
        let (ty, nullable) = match column.from {
            Incoming::Known(slot) => (input.field(slot).ty, input.field(slot).nullable),
            Incoming::Carried(_) => (Type::Any, true),
        };
        Field { name: column.name.clone(), ty, nullable, hidden: false }
    });
    Schema { fields: fields.collect(), open: false }
}

fn output_facts(input: &Stream, projection: &Projection) -> Vec<Facts> {
    let facts = projection.columns.iter().map(|column| match column.from {
        Incoming::Known(slot) => input.facts_of(slot),
        Incoming::Carried(_) => Facts::default(),
    });
    facts.collect()
}

/// `input` is the number of the input that the check refers to, with its columns.
fn one(
    check: &mut Check<'_>,
    item: Setting<'_>,
    (schema, facts): (Option<&Schema>, &[Facts]),
    input: Option<(usize, Option<&Schema>)>,
) -> Option<DataCheck> {
    let kinds = [CHECK::unique, CHECK::not_null, CHECK::references, CHECK::check];
    let mut given = kinds.into_iter().filter_map(|key| Some((key, item.get(key).given()?)));
    let help = "give each check one of `unique`, `not_null`, `references` and `check`";
    let (key, setting) = match (given.next(), given.next()) {
        (Some(only), None) => only,
        (None, _) if !item.is_map() => return None,
        (None, _) => {
            return check.report.fail(item.key_diagnostic(Code::E503, "the check has no rule").help(help));
        }
        (Some((first, _)), Some((second, at))) => {
            let diagnostic =
                at.key_diagnostic(Code::E511, format!("one check has both `{first}` and `{second}`"));
            return check.report.fail(diagnostic.help(help));
        }
    };
    let names = |list: Setting<'_>| {
        Vec::from_iter(list.items().filter_map(|item| item.text().map(str::to_owned))).join(", ")
    };
    let (rule, words) = match key {
        _ if key == CHECK::unique => {
            (Rule::Unique(columns(check, setting, schema)?), format!("unique [{}]", names(setting)))
        }
        _ if key == CHECK::not_null => {
            (Rule::NotNull(columns(check, setting, schema)?), format!("not_null [{}]", names(setting)))
        }
        _ if key == CHECK::references => {
            let words = format!("references [{}]", names(setting.get(REFERENCES::columns)));
            (reference(check, setting, schema, input?)?, words)
        }
        _ => {
            let text =
                cxl::Text { text: setting.text()?, at: &setting.loc(), input: schema, facts, declares: &[] };
            let (summary, calls) = cxl::assertion(check, text)?;
            (
                Rule::Condition { summary: summary.into(), calls },
                Vec::from_iter(text.text.split_whitespace()).join(" "),
            )
        }
    };
    let name = item.get(CHECK::name).text().map_or(words, str::to_owned);
    Some(DataCheck { name, warn_only: item.get(CHECK::severity).word() == Some("warn"), rule })
}

fn columns(check: &mut Check<'_>, list: Setting<'_>, schema: Option<&Schema>) -> Option<Vec<Slot>> {
    if list.is_list() && list.items().next().is_none() {
        return check
            .report
            .fail(list.diagnostic(Code::E504, "the list is empty").help("name the columns to check"));
    }
    refuse_repeats(list.items(), "checks", Code::E504, &mut check.report);
    let schema = schema?;
    let slots: Vec<_> = list.items().map(|item| order::column(check, item, schema, Code::E203)).collect();
    slots.into_iter().collect()
}

fn reference(
    check: &mut Check<'_>,
    setting: Setting<'_>,
    schema: Option<&Schema>,
    (input, other): (usize, Option<&Schema>),
) -> Option<Rule> {
    let own_list = setting.get(REFERENCES::columns);
    let other_list = setting.get(REFERENCES::node_columns).given().unwrap_or(own_list);
    let (own, theirs) = (columns(check, own_list, schema)?, columns(check, other_list, other)?);
    if own.len() != theirs.len() {
        let message =
            format!("`columns` lists {} column(s), but `node_columns` lists {}", own.len(), theirs.len());
        return check
            .report
            .fail(other_list.diagnostic(Code::E511, message).help("list one for each, in the same order"));
    }
    for ((&own, &theirs), at) in own.iter().zip(&theirs).zip(other_list.items()) {
        refuse_unlike(schema?.field(own), other?.field(theirs), at, &mut check.report);
    }
    Some(Rule::References {
        columns: own,
        input,
        node: setting.get(REFERENCES::node).text()?.into(),
        node_columns: theirs,
    })
}

/// Refuses two columns of a key whose values can never be equal.
fn refuse_unlike(own: &Field, other: &Field, at: Setting<'_>, report: &mut Report) {
    let is_open = |ty: Type| matches!(ty, Type::Any | Type::Null);
    let (a, b) = (own.ty.erased(), other.ty.erased());
    if !(a == b || is_open(a) || is_open(b) || (a.is_number() && b.is_number())) {
        let message = format!(
            "`{}` is of type {a}, and can never equal the node's `{}`, of type {b}",
            own.name, other.name
        );
        report.add(at.diagnostic(Code::E200, message).help("convert one of them in a transform"));
    }
}
