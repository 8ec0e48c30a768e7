//! A cull: rules that send whole groups to a second port.

use std::sync::Arc;

use clinker_plan::NodeKind;
use clinker_plan::operators::Cull;

use super::groups::{self, PARTITIONING};
use super::{INPUT, config_key};
use crate::config::{Setting, Shape, Variant, keys};
use crate::cxl;
use crate::diagnostic::Code;
use crate::model::{Check, Lowered};

pub const KIND: Variant = Variant {
    name: "cull",
    doc: "Keeps or removes whole groups of records, by tests of each group.",
    keys: &[&[
        INPUT,
        config_key(Shape::Record(&[PARTITIONING, CONFIG]), "The groups and the rules.").required(),
    ]],
};

keys! { pub CONFIG:
    removed_to: Text, required, "The port by which removed groups leave, as `NODE.PORT`.";
    rules: List(&Record(&[RULE])), required, "A group is removed if any of them is true.";
}

keys! { pub RULE:
    name: Text, required, "What messages call the rule.";
    drop_group_when: Cxl, required, "A test of the group, with aggregate calls: `count(*) < 3`.";
}

pub fn lower(check: &mut Check<'_>, config: Setting<'_>) -> Lowered {
    let (input, (partition, order)) = (check.input(), groups::partitioning(check, config));
    let (list, port) = (config.get(CONFIG::rules), config.get(CONFIG::removed_to));
    if list.is_list() && list.items().next().is_none() {
        let diagnostic = list.diagnostic(Code::E200, "`rules` is empty");
        check
            .report
            .add(diagnostic.help("add one, such as `{ name: small, drop_group_when: count(*) < 3 }`"));
    }
    if let Some(name) = port.text().filter(|name| name.trim().is_empty() || *name == check.name) {
        let cause = if name == check.name { "is the node's own name" } else { "is empty" };
        let diagnostic = port.diagnostic(Code::E200, format!("`removed_to` {cause}"));
        check.report.add(diagnostic.help("name the port for removed groups, as in `removed_to: removed`"));
    }
    let rules = groups::rules(check, list, |check, rule| {
        let test = rule.get(RULE::drop_group_when);
        let schema = input.filter(|_| partition.is_some()).map(|input| &*input.schema);
        let text = cxl::Text {
            text: test.text()?,
            at: &test.loc(),
            input: schema,
            facts: check.input_facts(),
            declares: &[],
        };
        cxl::verdict(
            check,
            text,
            cxl::Shared { keys: partition.as_deref().unwrap_or_default(), document: false },
        )
    });
    let cull = || {
        Some(Cull { partition: partition?, order: order?, removed_to: port.text()?.into(), rules: rules? })
    };
    Lowered {
        kind: cull().map(NodeKind::Cull),
        stream: input.map(|input| Arc::new(groups::regrouped(input, (*input.schema).clone()))),
        ports: Some(vec!["".into(), port.text().unwrap_or_default().into()]),
        ..Lowered::default()
    }
}
