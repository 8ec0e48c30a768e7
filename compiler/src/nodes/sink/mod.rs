//! A sink: which columns it writes, in what format, and where.

mod arrays;
pub mod checks;
mod contract;
pub mod encoding;
mod format;
pub mod framing;
pub mod mapping;
mod message;
mod parquet;
mod partition;
pub mod projection;
pub mod target;
mod template;
pub mod xlsx;
mod xml_layout;

use std::sync::Arc;

use clinker_plan::sink::{ByteOutput, Destination, Nulls, Sink};
use clinker_plan::{NodeKind, Schema};

use super::columns::{self, COLUMNS, Column, with_schema};
use super::order::{SORT_ORDER, refuse_repeats, sort_order};
use super::{config_key, database, merge};
use crate::config::{Key, NOTES, Setting, Shape, Tagged, Variant, keys};
use crate::diagnostic::Code;
use crate::model::{Check, Lowered, Report, Stream, sealing};
use crate::nodes;

pub const KIND: Variant = Variant { name: "sink", doc: "Writes records out.", keys: &[NODE_KEYS] };

keys! { pub NODE_KEYS:
    input: Either(&[Reference, List(&Reference)]), "The node that it reads, or several in turn.";
    ..config_key(Shape::Tagged(&CONFIG), "What to write, and where.").required();
}

const CONFIG: Tagged = Tagged {
    what: "sink type",
    tag: crate::config::TYPE,
    doc: "The output's format.",
    common: &[projection::KEYS, KEYS, checks::KEYS],
    variants: format::VARIANTS,
    renamed: &[],
};

pub const FANOUT_POLICY: Key =
    Key::new("correlation_fanout_policy", Shape::Word(&["any", "all", "primary"]), "A hint, with no effect.");

keys! { pub KEYS:
    sort_order: SORT_ORDER, "The order of the records, by incoming columns.";
    schema: Either(&[COLUMNS, Text]),
        "By output name: decimal scales, `multiple`, Parquet types and the fixed-width layout.";
    include_header: Flag, default("true"), "Whether CSV or a sheet starts with a row of names.";
    preserve_nulls: Flag, default("false"), "Whether JSON writes a null column as `null`, not as `\"\"`.";
    omit_nulls: Flag, default("false"), "Whether JSON and XML leave a null column out.";
    ..arrays::JOIN_VALUES;
    include_correlation_keys: Flag, default("false"), "Whether hidden correlation columns are written.";
    ..FANOUT_POLICY;
    name: Text, "Has no effect: the node's own `name` counts.";
    ..NOTES;
    ..framing::RECONSTRUCT;
}

pub fn lower(check: &mut Check<'_>, node: Setting<'_>) -> Lowered {
    let (input, config) = (node.get(NODE_KEYS::input), nodes::config(node));
    refuse_repeats(input.items(), "input", Code::E508, &mut check.report);
    // Those that the checks refer to give no records, so nothing else here must take them for inputs.
    let (own, referenced) = check.inputs.split_at(check.inputs.len() - checks::references(config).count());
    let referenced: Vec<_> =
        referenced.iter().map(|stream| stream.as_ref().map(|stream| &*stream.schema)).collect();
    check.inputs = own;
    let (merge, stream) = match check.inputs {
        [] if input.is_list() => (check.report.fail(input.diagnostic(Code::E508, "`input` is empty")), None),
        [_, _, ..] => merge::join(check, node).map(|(merge, stream)| (merge, Arc::new(stream))).unzip(),
        _ => (None, check.input().cloned()),
    };
    let stream = match check.globals.body {
        Some(_) => stream.map(|stream| Arc::new(sealing::opened(&stream))),
        None => stream,
    };
    let sink = match config.get(KEYS::schema).given() {
        Some(schema) => with_schema(check, schema, |check, schema| {
            let declared = columns::read(schema, &mut check.report);
            Some(sink(check, config, stream.as_deref(), declared.as_deref(), &referenced))
        }),
        None => Some(sink(check, config, stream.as_deref(), Some(&[]), &referenced)),
    };
    let sink = sink.unwrap_or_else(|| self::sink(check, config, stream.as_deref(), None, &referenced));
    Lowered { kind: sink.map(|sink| NodeKind::Sink(Box::new(sink))), stream, merge, ..Lowered::default() }
}

/// `declared` is the sink's `schema`: empty if it has none, and `None` if that has a mistake.
fn sink(
    check: &mut Check<'_>,
    config: Setting<'_>,
    input: Option<&Stream>,
    declared: Option<&[Column<'_>]>,
    referenced: &[Option<&Schema>],
) -> Option<Sink> {
    let sort = sort_order(check, config.get(KEYS::sort_order), input.map(|input| &*input.schema), true);
    let in_body = check.globals.body.is_some();
    let mut written =
        projection::lower(config, input, in_body, declared.unwrap_or_default(), &mut check.report);
    let checks = checks::lower(check, config, input.zip(written.as_ref()), declared, referenced);
    let partitioning = partition::lower(config, input, written.as_mut(), &mut check.report);
    let nulls = nulls(config, &mut check.report);
    let encoding = encoding::lower(config, &mut check.report);
    let format = format::lower(
        config,
        check.name,
        input,
        written.as_ref(),
        declared,
        encoding.as_deref(),
        &mut check.report,
    );
    let framing = framing::lower(config, input, &mut check.report);
    let destination = if config.variant() == Some("database") {
        let projection = written.as_ref().map(|written| &written.projection);
        database::sink::lower(check, config, input, projection, declared.unwrap_or_default())
            .map(|sink| Destination::Database(Box::new(sink)))
    } else {
        let location = target::lower(check, config, input, written.as_ref(), partitioning)?;
        Some(Destination::Bytes(Box::new(ByteOutput {
            location,
            format: format?,
            encoding,
            nulls: nulls?,
            framing,
        })))
    };
    Some(Sink { sort: sort?, projection: written?.projection, destination: destination?, checks })
}

fn nulls(config: Setting<'_>, report: &mut Report) -> Option<Nulls> {
    let (preserve, omit) = (config.get(KEYS::preserve_nulls), config.get(KEYS::omit_nulls));
    let refuse = |message: String| omit.key_diagnostic(Code::E511, message);
    match (preserve.flag(), omit.flag()) {
        (false, false) => Some(Nulls::Empty),
        (true, false) => Some(Nulls::Preserve),
        (true, true) => report.fail(
            refuse("`omit_nulls` and `preserve_nulls` contradict each other".to_owned())
                .label(preserve.key_loc(), "writes nulls")
                .here("leaves them out")
                .help("keep one of them"),
        ),
        (false, true) => match format::name(config)? {
            "json" | "xml" => Some(Nulls::Omit),
            other => report.fail(
                refuse(format!("`omit_nulls` is for JSON and XML; {other} has a place for every column"))
                    .help("remove it"),
            ),
        },
    }
}
