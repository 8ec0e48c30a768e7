//! A combine: its inputs, how their rows match, and what a match gives.

mod columns;
mod facts;
mod matching;
mod order;
mod steps;

use std::sync::Arc;

use clinker_plan::combine::{Combine, CombineInput, Matching, OnMiss};
use clinker_plan::{Field, NodeKind, Schema};

use self::columns::CombineOutput;
use self::order::ORDER_KEY;
use super::config_key;
use super::sink::FANOUT_POLICY;
use crate::config::{Setting, Shape, Variant, keys};
use crate::cxl::{self, Qualifier};
use crate::diagnostic::{Code, Diagnostic};
use crate::model::{Check, Lowered, Report, Stream};
use crate::nodes;

pub const KIND: Variant = Variant {
    name: "combine",
    doc: "Joins each row of one input with the rows of others that match it.",
    keys: &[NODE_KEYS],
};

keys! { NODE_KEYS:
    input: Map(&Reference), required, "Each input's qualifier, and the node that it reads.";
    ..config_key(Shape::Record(&[CONFIG]), "What matches, and what a match gives.").required();
}

keys! { pub CONFIG:
    where_ = "where": Cxl, required, "What makes a match, over columns written `qualifier.column`.";
    match_ = "match": Word(&["first", "all", "collect", "semi", "anti"]), default("first"),
        "A row for the earliest match, a row for each, or one with an array of them; or the driver's row as it is, if it has a match or has none.";
    order_by: List(&Either(&[Text, Record(&[ORDER_KEY])])),
        "The order of a driver row's matches, and so which is first. Ties stay as they arrived.";
    keep_unmatched: Flag, default("false"),
        "Whether the rows of the other input that no driver row took follow, with the driver's columns null.";
    on_miss: Word(&["null_fields", "skip", "error"]), default("null_fields"),
        "Whether a driver row with no match is kept, dropped, or stops the run.";
    drive: Text, "The qualifier of the input whose order is kept; by default the first.";
    cxl: Cxl, "The program that makes the output row. `collect`, `semi` and `anti` have none.";
    propagate_ck: Either(&[Word(&["driver", "all"]), Record(&[PROPAGATE_CK])]),
        "Whose correlation groups an output row is in; by default the driver's alone.";
    max_output_rows: Shape::COUNT, "More output rows than this stop the run.";
    strategy: Word(&["auto", "grace_hash"]), "A hint, with no effect.";
    ..FANOUT_POLICY;
}

keys! { pub PROPAGATE_CK:
    named: List(&Text), required, "Columns of correlation keys.";
}

const INPUTS: std::ops::RangeInclusive<usize> = 2..=8;

pub fn lower(check: &mut Check<'_>, node: Setting<'_>) -> Lowered {
    let (input, config) = (node.get(NODE_KEYS::input), nodes::config(node));
    let names = qualifiers(input, &mut check.report);
    let driver = driver(config.get(CONFIG::drive), input, &mut check.report);
    let matching = matching::lower(config, input.pairs().count(), &mut check.report);
    let keeps_unmatched = config.get(CONFIG::keep_unmatched).flag();

    let streams: Option<Vec<&Arc<Stream>>> = check.inputs.iter().map(Option::as_ref).collect();
    let known = names
        .zip(streams.as_ref())
        .zip(driver)
        .map(|((names, streams), driver)| wide_row(&names, streams, driver));
    let (wide, inputs) = known.as_ref().map_or((None, &[][..]), |(wide, inputs)| (Some(wide), inputs));
    let (test, program) = (config.get(CONFIG::where_), config.get(CONFIG::cxl));
    let (test_at, program_at) = (test.loc(), program.loc());
    let text = |text, at, facts| cxl::Text { text, at, input: wide, facts, declares: &[] };
    let read = streams.as_deref().map(facts::end_to_end).unwrap_or_default();
    let condition =
        test.text().and_then(|test| cxl::join_condition(check, text(test, &test_at, &read), inputs));
    let steps = condition
        .as_ref()
        .zip(driver)
        .and_then(|(condition, driver)| steps::plan(condition, inputs, driver, test, &mut check.report));
    let on_miss = match config.get(CONFIG::on_miss).word() {
        _ if matching == Matching::Semi => OnMiss::Skip,
        Some("skip") => OnMiss::Skip,
        Some("error") => OnMiss::Error,
        _ => OnMiss::NullFields,
    };
    let join = facts::Join { inputs, driver: driver.unwrap_or(0), on_miss, keeps_unmatched };
    let joined = join.facts(check, input, read.clone(), condition.as_ref().zip(steps.as_deref()));
    let mut body = body_text(config, matching, &mut check.report)
        .and_then(|program| cxl::join_body(check, text(program, &program_at, &joined), inputs));
    let emitted = body.as_mut().map(|body| std::mem::take(&mut body.facts)).unwrap_or_default();

    let (Some(streams), Some(driver), Some(_)) = (streams, driver, wide) else { return Lowered::default() };
    let order_by = config.get(CONFIG::order_by);
    let order =
        if matching.is_filter() { Some(Vec::new()) } else { order::lower(check, order_by, inputs, driver) };
    let output = match (matching, body) {
        (Matching::Semi | Matching::Anti, _) => Some(CombineOutput::unchanged(&inputs[driver])),
        (Matching::Collect, _) if inputs.len() == 2 => {
            Some(CombineOutput::collected(inputs, driver, input, &mut check.report))
        }
        (_, Some(body)) if body.emitted.is_empty() => check.report.fail(no_emit(program)),
        (_, body) => body.map(CombineOutput::emitted),
    };
    let Some(mut output) = output else { return Lowered::default() };
    if !matching.is_filter() {
        output.add_hidden(&inputs[driver], keeps_unmatched);
    }
    output.add_groups(inputs, driver, config.get(CONFIG::propagate_ck));

    let CombineOutput { fields, columns, body } = output;
    let facts = facts::of_output(&columns, emitted, &joined);
    let combine = || {
        let qualified = inputs.iter().map(|input| CombineInput {
            qualifier: input.name.clone(),
            slots: input.first..input.first + input.schema.fields.len(),
        });
        let (condition, mut steps, order) = (condition?, steps?, order?);
        for step in &mut steps {
            step.order.extend(order.iter().filter(|(input, _)| *input == step.input).map(|&(_, key)| key));
        }
        Some(Combine {
            inputs: qualified.collect(),
            driver,
            condition: condition.arena,
            site: condition.site,
            steps,
            matching,
            drop_place: Default::default(),
            on_miss,
            keeps_unmatched,
            body: body?,
            columns,
            max_output_rows: config.get(CONFIG::max_output_rows).count(),
        })
    };
    let mut stream = Stream {
        schema: Arc::new(Schema { fields, open: streams[driver].schema.open }),
        facts,
        emitted: Vec::new(),
        merged: true,
        ..Stream::clone(streams[driver])
    };
    for (_, kept) in streams.iter().enumerate().filter(|&(input, _)| keeps_unmatched && input != driver) {
        stream.aggregated |= kept.aggregated;
        stream.unmatched_sources.extend(kept.file_sources().cloned());
        stream.unmatched_sources.sort_unstable();
        stream.unmatched_sources.dedup();
    }
    Lowered {
        kind: combine().map(|combine| NodeKind::Combine(Box::new(combine))),
        stream: Some(Arc::new(stream)),
        ..Lowered::default()
    }
}

fn qualifiers<'a>(input: Setting<'a>, report: &mut Report) -> Option<Vec<&'a str>> {
    let qualifier = |(key, _): (Setting<'a>, _)| {
        let name = key.raw_text()?;
        if !name.starts_with('$') && !name.contains('.') {
            return Some(name);
        }
        let mended = name.trim_start_matches('$').replace('.', "_");
        let diagnostic = key.diagnostic(Code::E301, format!("`{name}` cannot be a qualifier"));
        let diagnostic = diagnostic.here("it may not start with `$` or hold a dot");
        report.fail(diagnostic.suggest(format!("call it `{mended}`"), key.loc(), mended))
    };
    let names: Vec<_> = input.pairs().map(qualifier).collect();
    if input.is_map() && !INPUTS.contains(&names.len()) {
        let message = format!("a combine takes from 2 to 8 inputs, and this has {}", names.len());
        let help = match names.len() {
            0 | 1 => "name each input: `input: { o: orders, c: customers }`",
            _ => "join some of them in a combine of their own",
        };
        return report.fail(input.key_diagnostic(Code::E300, message).help(help));
    }
    names.into_iter().collect::<Option<_>>().filter(|_| input.is_map())
}

fn driver(drive: Setting<'_>, input: Setting<'_>, report: &mut Report) -> Option<usize> {
    let Some(name) = drive.text().filter(|_| input.is_map()) else { return Some(0) };
    let qualifiers = || input.pairs().map(|(key, _)| key.raw_text().unwrap_or_default());
    qualifiers().position(|qualifier| qualifier == name).or_else(|| {
        let diagnostic =
            drive.diagnostic(Code::E306, format!("`drive` names `{name}`, which is no input's qualifier"));
        report.fail(
            match input
                .pairs()
                .find(|(_, node)| node.text() == Some(name))
                .and_then(|(key, _)| key.raw_text())
            {
                Some(own) => {
                    diagnostic.suggest(format!("that node's qualifier is `{own}`"), drive.loc(), own)
                }
                None => diagnostic.choices(name, "the qualifiers are", qualifiers()),
            },
        )
    })
}

/// The text of `cxl`, if this kind of matching takes one and it is given.
fn body_text<'a>(config: Setting<'a>, matching: Matching, report: &mut Report) -> Option<&'a str> {
    let program = config.get(CONFIG::cxl);
    match (matching, program.text()) {
        (Matching::Collect, Some(text)) if !text.trim().is_empty() => report.fail(
            program
                .key_diagnostic(Code::E311, "`match: collect` has no body")
                .label(
                    config.get(CONFIG::match_).loc(),
                    "gives the driver's columns and an array of its matches",
                )
                .help("remove `cxl`, and work on the array in a transform after this node"),
        ),
        (Matching::Collect | Matching::Semi | Matching::Anti, _) => None,
        (_, None) if config.is_map() && !program.is_written() => report.fail(no_emit(program)),
        (_, text) => text,
    }
}

fn no_emit(program: Setting<'_>) -> Diagnostic<crate::diagnostic::Loc> {
    program
        .key_diagnostic(Code::E309, "its `cxl` emits nothing, and no column passes by itself")
        .help("emit each column that the output needs: `emit NAME = QUALIFIER.COLUMN`")
}

/// The columns of every input, end to end. Only the driver's hidden ones keep the names that CXL finds them by.
fn wide_row(names: &[&str], streams: &[&Arc<Stream>], driver: usize) -> (Schema, Vec<Qualifier>) {
    let (mut wide, mut inputs) = (Schema::default(), Vec::new());
    for (input, (&name, stream)) in names.iter().zip(streams).enumerate() {
        inputs.push(Qualifier { name: name.into(), schema: stream.schema.clone(), first: wide.fields.len() });
        wide.fields.extend(stream.schema.fields.iter().map(|field| match field.hidden && input == driver {
            true => field.clone(),
            false => Field { name: format!("{name}.{}", field.name).into(), ..field.clone() },
        }));
    }
    (wide, inputs)
}
