//! The shape of a `mapping` block: a list with one item for each output column.

use clinker_plan::Schema;

use crate::config::{Setting, spell};
use crate::diagnostic::{Code, Diagnostic, Fix, Loc};
use crate::model::Report;
use crate::nodes::order::refuse_repeats;

/// One entry of a `mapping`. For a bare name, both sides are the same setting.
#[derive(Clone, Copy)]
pub struct MappingEntry<'a> {
    pub output: Setting<'a>,
    pub source: Setting<'a>,
}

impl<'a> MappingEntry<'a> {
    pub fn output_name(self) -> &'a str {
        self.output.raw_text().unwrap_or_default()
    }

    pub fn source_name(self) -> &'a str {
        self.source.raw_text().unwrap_or_default()
    }
}

/// The well-formed entries, and `true` if none was skipped.
pub fn items<'a>(
    mapping: Setting<'a>,
    schema: Option<&Schema>,
    report: &mut Report,
) -> (Vec<MappingEntry<'a>>, bool) {
    if mapping.items().next().is_none() && mapping.pairs().next().is_none() {
        if mapping.is_list() || mapping.is_map() {
            let diagnostic = mapping
                .diagnostic(Code::E364, "`mapping` is empty, which declares an output with no columns");
            report.add(diagnostic.here("no columns").help("to write every column, remove the `mapping` key"));
        }
        return (Vec::new(), !mapping.is_given());
    }
    if mapping.is_map() {
        report.add(written_as_map(mapping, schema));
        return (Vec::new(), false);
    }
    let items: Vec<_> = mapping.items().filter_map(|item| self::item(item, report)).collect();
    refuse_repeats(items.iter().map(|item| item.output), "mapping", Code::E364, report);
    let whole = items.len() == mapping.items().count();
    (items, whole)
}

fn item<'a>(item: Setting<'a>, report: &mut Report) -> Option<MappingEntry<'a>> {
    let mut pairs = item.pairs();
    let (output, source) = match (pairs.next(), pairs.next()) {
        (Some(pair), None) => pair,
        _ if item.is_map() => {
            let diagnostic = item.diagnostic(
                Code::E364,
                "an item of `mapping` must be one name, or one `output: source` pair",
            );
            return report.fail(diagnostic.help("start each column with its own `- `"));
        }
        _ => (item, item),
    };
    output.text().zip(source.text()).map(|_| MappingEntry { output, source })
}

/// Earlier releases ran `a: b` as "write `a` under the name `b`", so the rewrite swaps the sides.
fn written_as_map(mapping: Setting<'_>, schema: Option<&Schema>) -> Diagnostic<Loc> {
    let pairs: Vec<(&str, &str)> =
        mapping.pairs().filter_map(|(key, value)| key.raw_text().zip(value.raw_text())).collect();
    let swapped: Vec<(&str, &str)> = pairs.iter().map(|&(key, value)| (value, key)).collect();
    let resolves = |items: &[(&str, &str)]| {
        schema.is_some_and(|schema| items.iter().all(|(_, source)| schema.find(source).is_some()))
    };
    let block = |items: &[(&str, &str)]| {
        items.iter().map(|&item| format!("\n      - {}", item_text(item))).collect::<String>()
    };
    let diagnostic = mapping.diagnostic(Code::E364, "`mapping` must be a list, not a map")
        .here("a map, which has no order")
        .help(format!(
            "earlier releases read each pair as `source: output`; to write the same file, use\n\n    mapping:{}\n",
            block(&swapped)
        ));
    let (items, title) = match (resolves(&swapped), resolves(&pairs)) {
        (true, false) => (
            &swapped,
            "only the left sides are all columns of the input, so that is the block to use".to_owned(),
        ),
        (false, true) => (
            &pairs,
            format!(
                "here only the right sides are all columns of the input, so use\n\n    mapping:{}\n",
                block(&pairs)
            ),
        ),
        _ => {
            return diagnostic.help(
                "each item is `- output_name: source_column`: check the direction before you paste it",
            );
        }
    };
    let edits = mapping.pairs().zip(items).flat_map(|((key, value), (output, source))| {
        [(key.loc(), spell(output)), (value.loc(), spell(source))]
    });
    let fix = Fix {
        title: "write `mapping` as a list".to_owned(),
        edits: edits.collect(),
        map_to_list: Some(mapping.loc()),
        certain: true,
    };
    let is_whole = mapping.pairs().all(|(key, value)| key.is_given() && value.text().is_some());
    Diagnostic { fix: is_whole.then_some(fix), ..diagnostic.help(title) }
}

fn item_text((output, source): (&str, &str)) -> String {
    if output == source { spell(output) } else { format!("{}: {}", spell(output), spell(source)) }
}
