//! A route: named branches, each with its condition.

use std::sync::Arc;

use clinker_plan::node::Route;
use clinker_plan::{Name, NodeKind};

use super::{INPUT, config_key};
use crate::config::{Setting, Shape, Variant, keys};
use crate::cxl;
use crate::diagnostic::Code;
use crate::model::{Check, Facts, Lowered, Narrowing, Stream, Truth};

pub const KIND: Variant = Variant {
    name: "route",
    doc: "Sends each record to the branches whose conditions it meets.",
    keys: &[&[INPUT, config_key(Shape::Record(&[CONFIG]), "The branches.").required()]],
};

keys! { pub CONFIG:
    conditions: Map(&Cxl), required, "Each branch's name and CXL condition, tried in order.";
    default: Text, required, "The branch for records that meet no condition.";
    mode: Word(&["exclusive", "inclusive"]), default("exclusive"),
        "Whether only the first true condition takes the record, or each.";
}

pub fn lower(check: &mut Check<'_>, config: Setting<'_>) -> Lowered {
    let input = check.input();
    let inclusive = config.get(CONFIG::mode).word() == Some("inclusive");
    let (mut branches, mut conditions) = (Vec::<Name>::new(), Vec::new());
    // The facts about the records of each branch, and about those that no condition so far has taken.
    let (mut taken, mut rest) = (Vec::new(), check.input_facts().to_vec());
    for (name, condition) in config.get(CONFIG::conditions).pairs() {
        let (name, at, reported) =
            (name.raw_text().unwrap_or_default(), condition.loc(), check.report.diagnostics.len());
        let tested = if inclusive { check.input_facts() } else { &rest };
        let text = condition.text().map(|text| cxl::Text {
            text,
            at: &at,
            input: input.map(|input| &*input.schema),
            facts: tested,
            declares: &[],
        });
        let lowered = text.and_then(|text| cxl::condition(check, text, Code::E202));
        let test = lowered.as_ref().and(check.report.last_expression());
        let narrowing = |truth| test.map(|test| Narrowing::of(test, truth)).unwrap_or_default();
        taken.push(narrowing(Truth::True).applied(tested));
        rest = narrowing(Truth::NotTrue).applied(&rest);
        conditions.push(lowered);
        for found in &mut check.report.diagnostics[reported..] {
            found.message.insert_str(0, &format!("branch `{name}`: "));
        }
        branches.push(name.into());
    }
    let default = config.get(CONFIG::default).text().map(|default| {
        branches.iter().position(|branch| &**branch == default).unwrap_or_else(|| {
            branches.push(default.into());
            branches.len() - 1
        }) as u32
    });
    match default.and_then(|default| taken.get_mut(default as usize)) {
        Some(both) => both
            .iter_mut()
            .zip(&rest)
            .filter(|(own, rest)| own != rest)
            .for_each(|(own, rest)| *own = own.join(rest)),
        None => taken.push(rest),
    }
    let narrowed =
        |facts: Vec<Facts>| Some(Arc::new(Stream { facts: facts.into(), ..Stream::clone(input?) }));
    let route = conditions.into_iter().collect::<Option<_>>().zip(default);
    Lowered {
        ports: default.filter(|_| config.get(CONFIG::conditions).is_map()).map(|_| branches.clone()),
        kind: route
            .map(|(conditions, default)| NodeKind::Route(Route { branches, conditions, default, inclusive })),
        stream: input.cloned(),
        branches: taken.into_iter().filter_map(narrowed).collect(),
        merge: None,
    }
}
