//! An envelope: the sections that it makes, and whether it joins documents.

use std::sync::Arc;

use clinker_grammar::Span;
use clinker_plan::document::Envelope;
use clinker_plan::expr::{Expr, Expression};
use clinker_plan::operators::{AggregateFunction, Summary};
use clinker_plan::{Name, NodeKind, Type, hidden};

use super::config_key;
use crate::config::{Key, Setting, Shape, Variant, keys};
use crate::cxl;
use crate::diagnostic::{Code, Diagnostic};
use crate::model::{Check, Lowered, SectionFacts, SectionFields, Stream};

pub const KIND: Variant = Variant {
    name: "envelope",
    doc: "Gives documents a header or a footer, or joins them into one.",
    keys: &[NODE_KEYS],
};

keys! { pub NODE_KEYS:
    body: Reference, required, "The node, or `node.port`, whose records it reads.";
    header: Reference, "A branch with at most one record a document, which lends it its sections.";
    ..Key::refused("trailer", Code::E506,
        "an envelope has no such input; compute the section under `config.footer`");
    ..config_key(Shape::Record(&[CONFIG]), "The documents that it makes, and their sections.");
}

const SECTIONS: Shape = Shape::Map(&Shape::Map(&Shape::Cxl));

keys! { pub CONFIG:
    strategy: Word(&["preserve", "concat"]), default("preserve"),
        "Whether documents stay apart, or become one.";
    header: SECTIONS, "Sections by name, each field an expression on the document's first record.";
    footer: SECTIONS, "Sections by name, each field a total of the document, as in `sum(amount)`.";
}

pub fn lower(check: &mut Check<'_>, config: Setting<'_>) -> Lowered {
    let (concat, mut made) = (config.get(CONFIG::strategy).word() == Some("concat"), Vec::new());
    let header = sections(check, config.get(CONFIG::header), true, &mut made, header_field);
    let footer = sections(check, config.get(CONFIG::footer), false, &mut made, footer_field);
    let stream = check.input().map(|input| {
        let kept = input.made.iter().filter(|old| made.iter().all(|new| new.name != old.name));
        Arc::new(Stream {
            made: made.iter().chain(kept).cloned().collect(),
            joined_by: if concat { Some(check.name.into()) } else { input.joined_by.clone() },
            ..Stream::clone(input)
        })
    });
    // The rest depends on the nodes around it, and is filled in when the plan is put together.
    let envelope =
        header.zip(footer).map(|(header, footer)| Envelope { concat, header, footer, ..Envelope::default() });
    Lowered { kind: envelope.map(NodeKind::Envelope), stream, ..Lowered::default() }
}

type Sections<T> = Vec<(Name, Vec<(Name, T)>)>;

/// Adds what is known of each section to `made`, even after a mistake.
fn sections<T>(
    check: &mut Check<'_>,
    sections: Setting<'_>,
    is_header: bool,
    made: &mut Vec<Arc<SectionFacts>>,
    lower: fn(&mut Check<'_>, cxl::Text<'_>) -> Option<(T, Type)>,
) -> Option<Sections<T>> {
    let (input, mut lowered) = (check.input().map(|input| &*input.schema), Vec::new());
    for (name, fields) in sections.pairs().filter_map(|(name, fields)| Some((name.raw_text()?, fields))) {
        let (mut types, mut values) = (Vec::new(), Vec::new());
        for (field, value) in fields.pairs().filter_map(|(field, value)| Some((field.raw_text()?, value))) {
            let (at, reported) = (value.loc(), check.report.diagnostics.len());
            let facts = check.input_facts();
            let checked = value
                .text()
                .and_then(|text| lower(check, cxl::Text { text, at: &at, input, facts, declares: &[] }));
            for found in &mut check.report.diagnostics[reported..] {
                found.message.insert_str(0, &format!("`{name}.{field}`: "));
            }
            types.push((field.into(), checked.as_ref().map_or(Type::Any, |(_, ty)| *ty)));
            values.push(checked.map(|(value, _)| (field.into(), value)));
        }
        made.push(Arc::new(SectionFacts {
            name: name.into(),
            fields: SectionFields::Listed(types),
            is_header,
        }));
        lowered.push(values.into_iter().collect::<Option<_>>().map(|values| (name.into(), values)));
    }
    lowered.into_iter().collect()
}

fn header_field(check: &mut Check<'_>, text: cxl::Text<'_>) -> Option<(Expression, Type)> {
    let (value, ty) = cxl::value(check, text)?;
    let read = value.arena.exprs.iter().filter_map(|expr| match expr {
        Expr::Column(slot) => Some(&text.input?.field(*slot).name),
        _ => None,
    });
    let Some(column) = read.into_iter().find(|name| &***name != hidden::EVENT_TIME) else {
        return Some((value, ty));
    };
    let message = format!("a header stands for its whole document, so it cannot read the column `{column}`");
    let help =
        format!("use literals, `$vars`, `$pipeline`, `$source` or `$doc`; a footer can have `min({column})`");
    check.report.fail(Diagnostic::new(Code::E353, text.at.clone(), message).help(help))
}

fn footer_field(check: &mut Check<'_>, text: cxl::Text<'_>) -> Option<(Summary, Type)> {
    let (summary, ty) = cxl::total(check, text, cxl::Shared { keys: &[], document: true })?;
    let is_column = |&id: &_| matches!(summary.arena[id], Expr::Column(slot) if text.input.is_some_and(|input| !input.field(slot).hidden));
    let reported = check.report.diagnostics.len();
    for call in &summary.calls {
        use AggregateFunction::{Avg, Count, Max, Min, Rows, Sum};
        let (message, help) = match call.function {
            function if !matches!(function, Rows | Count | Sum | Avg | Min | Max) => (
                "a footer can use only `count`, `sum`, `avg`, `min` and `max`",
                "for any other total, use an aggregate node",
            ),
            _ if !call.arguments.iter().all(is_column) => (
                "a footer totals a bare column, not an expression",
                "emit the value as a column in a transform before this node",
            ),
            _ => continue,
        };
        let start = call.site.offset as usize;
        let name = text.text.get(start..).and_then(|rest| rest.find('(')).unwrap_or(1);
        check.report.add(
            Diagnostic::new(Code::E354, text.at.within(Span::new(start, start + name)), message).help(help),
        );
    }
    (check.report.diagnostics.len() == reported).then_some((summary, ty))
}
