//! An aggregate: its keys, its program, and how far a group extends.

pub mod pivot;
pub mod time;

use std::sync::Arc;

use clinker_plan::expr::{Action, Expr, Site, Statement};
use clinker_plan::operators::{Aggregate, AggregateCall, AggregateFunction, GroupScope, Pivot, Summary};
use clinker_plan::{Field, NodeKind, Schema, Slot, Type, hidden};

use super::groups::{self, COLUMNS};
use super::{INPUT, config_key};
use crate::config::{Setting, Shape, Variant, keys};
use crate::cxl;
use crate::diagnostic::Code;
use crate::model::{Check, Facts, Lowered, Stream};

pub const KIND: Variant = Variant {
    name: "aggregate",
    doc: "Makes one record of each group of records.",
    keys: &[&[
        INPUT,
        config_key(Shape::Record(&[CONFIG, time::KEYS]), "The groups and their totals.").required(),
    ]],
};

keys! { pub CONFIG:
    group_by: COLUMNS, required, "The columns whose values make a group. With none, all records are one.";
    cxl: Cxl, required, "What to emit for each group, as in `emit total = sum(amount)`.";
    scope: Word(&["document", "all"]),
        "Whether each document has groups of its own, or groups span them all. Several input files need \
         it.";
    strategy: Word(&["auto", "hash", "streaming"]), "A hint, with no effect.";
}

pub fn lower(check: &mut Check<'_>, config: Setting<'_>) -> Lowered {
    let input = check.input();
    let keys =
        groups::keys(check, config.get(CONFIG::group_by), input.map(|input| &*input.schema), [Code::E200; 2]);
    let known = input.zip(keys.as_deref());
    let omits_key = known.is_some_and(|(input, keys)| omits_key(&input.schema, keys));
    let extent = extent(check, config, omits_key);
    let shared = cxl::Shared {
        keys: keys.as_deref().unwrap_or_default(),
        document: extent.as_ref().is_none_or(GroupScope::is_per_document),
    };
    let (at, schema) = (config.get(CONFIG::cxl).loc(), known.map(|(input, _)| &*input.schema));
    let text = config.get(CONFIG::cxl).text().map(|text| cxl::Text {
        text,
        at: &at,
        input: schema,
        facts: check.input_facts(),
        declares: &[],
    });
    let checked = text.and_then(|text| cxl::summary(check, text, shared));
    let Some(((summary, output, facts), (input, keys))) = checked.zip(known) else {
        return Lowered::default();
    };
    grouped(
        check,
        input,
        keys,
        summary.zip(extent).map(|(summary, extent)| (summary, extent, None)),
        output,
        facts,
    )
}

/// The node that groups `input` by `keys`, and gives the visible columns `output`, with these `facts`.
/// `parts` is `None` after an error.
fn grouped(
    check: &Check<'_>,
    input: &Stream,
    keys: &[Slot],
    mut parts: Option<(Summary, GroupScope, Option<Pivot>)>,
    mut output: Schema,
    facts: Vec<Facts>,
) -> Lowered {
    let omits_key = omits_key(&input.schema, keys);
    let mut keys: Vec<_> = keys.iter().copied().zip((0..).map(Slot)).collect();
    if omits_key {
        let names = [format!("{}{}", hidden::POSITION_PREFIX, check.name), hidden::GROUPS.to_owned()];
        output.fields.extend(names.map(|name| Field {
            name: name.into(),
            ty: Type::Int,
            nullable: false,
            hidden: true,
        }));
    } else {
        keep_correlation(&input.schema, &mut keys, parts.as_mut().map(|(summary, ..)| summary), &mut output);
    }
    let aggregate =
        parts.map(|(summary, extent, pivot)| Aggregate { keys, summary, extent, omits_key, pivot });
    let stream = Stream {
        facts: facts.into(),
        joined_by: Some(check.name.into()),
        aggregated: true,
        ..groups::regrouped(input, output)
    };
    Lowered {
        kind: aggregate.map(|aggregate| NodeKind::Aggregate(Box::new(aggregate))),
        stream: Some(Arc::new(stream)),
        ..Lowered::default()
    }
}

/// Whether the input has a correlation key that `keys` do not name.
fn omits_key(input: &Schema, keys: &[Slot]) -> bool {
    let copies = input.fields.iter().filter(|field| field.hidden);
    let mut names = copies.filter_map(|field| field.name.strip_prefix(hidden::KEY_PREFIX));
    names.any(|name| !keys.iter().any(|&key| &*input.field(key).name == name))
}

/// Adds the hidden copies of the correlation keys to the group keys, so that an output row is in the correlation groups
/// of all its input rows.
fn keep_correlation(
    input: &Schema,
    keys: &mut Vec<(Slot, Slot)>,
    mut summary: Option<&mut Summary>,
    output: &mut Schema,
) {
    for (from, field) in
        input.slots().filter(|(_, field)| field.hidden && hidden::is_correlation(&field.name))
    {
        let to = Slot(output.fields.len() as u32);
        output.fields.push(field.clone());
        if &*field.name != hidden::GROUPS {
            keys.push((from, to));
        } else if let Some(Summary { arena, calls, per_group, .. }) = summary.as_deref_mut() {
            let [argument, result] = [from, Slot((input.fields.len() + calls.len()) as u32)]
                .map(|slot| arena.push(Expr::Column(slot)));
            calls.push(AggregateCall {
                function: AggregateFunction::Groups,
                arguments: vec![argument],
                literal: None,
                site: Site::default(),
            });
            per_group.push(Statement { action: Action::Emit(to, result), site: Site::default() });
        }
    }
}

fn extent(check: &mut Check<'_>, config: Setting<'_>, omits_key: bool) -> Option<GroupScope> {
    let (scope, window) = (config.get(CONFIG::scope), time::window(check, config));
    let spans_documents = match config.get(time::KEYS::time_window).is_given() {
        true => Some("a time window takes its records from all documents"),
        false => omits_key.then_some("`group_by` omits a correlation key, so its groups span all documents"),
    };
    if let Some(cause) = spans_documents.filter(|_| scope.word() == Some("document")) {
        let diagnostic = scope.diagnostic(Code::E603, format!("`scope: document` cannot act: {cause}"));
        check.report.add(diagnostic.suggest("write `scope: all`, or leave it out", scope.loc(), "all"));
    }
    if config.get(time::KEYS::time_window).is_given() {
        return window.map(GroupScope::Time);
    }
    if omits_key || scope.word() == Some("all") {
        return Some(GroupScope::All);
    }
    if !scope.is_given() && check.input().is_some_and(|input| spans_files(input)) {
        let message = "records of several files can reach it, and the run stops if a second file does";
        let diagnostic =
            config.get(CONFIG::group_by).key_diagnostic(Code::W600, message).here("no `scope` is set");
        check.report.add(
            diagnostic.help(
                "write `scope: all` to total across files, or `scope: document` to total each by itself",
            ),
        );
        return Some(GroupScope::OneFile);
    }
    Some(GroupScope::Documents)
}

fn spans_files(input: &Stream) -> bool {
    input.joined_by.is_none()
        && (input.sources.len() > 1 || input.sources.iter().any(|source| source.many_files))
}
