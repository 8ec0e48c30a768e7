//! A reshape: rules that edit records and add new ones.

use std::sync::Arc;

use clinker_plan::expr::Expression;
use clinker_plan::operators::{Reshape, ReshapeRule, Synthesize};
use clinker_plan::{Field, NodeKind, Schema, Slot, Type, hidden};

use super::groups::{self, PARTITIONING};
use super::order::column;
use super::{INPUT, config_key};
use crate::config::{Setting, Shape, Variant, keys};
use crate::cxl;
use crate::diagnostic::{Code, listed};
use crate::model::sealing::declared_name;
use crate::model::{Check, Facts, Lowered, Meaning, Narrowing, Stream, Truth};

pub const KIND: Variant = Variant {
    name: "reshape",
    doc: "Edits records and adds new ones by rules, group by group.",
    keys: &[&[
        INPUT,
        config_key(Shape::Record(&[PARTITIONING, CONFIG]), "The groups and the rules.").required(),
    ]],
};

keys! { pub CONFIG:
    rules: List(&Record(&[RULE])), required, "Each sees the records as they came.";
}

const CELLS: Shape = Shape::Map(&Shape::Cxl);

keys! { pub RULE:
    name: Text, required, "What `$meta` and messages call the rule.";
    when: Cxl, required, "The test that makes a record a trigger.";
    mutate: Record(&[MUTATE]), "What changes in each trigger.";
    synthesize: Record(&[SYNTHESIZE]), "A new record for each trigger.";
}

keys! { pub MUTATE:
    set: CELLS, "Each column, and the CXL of its new value.";
}

keys! { pub SYNTHESIZE:
    copy_from: Word(&["trigger", "none"]), required, "Whether it starts as a copy, or empty.";
    overrides: CELLS, "Each column, and the CXL of its value.";
}

pub fn lower(check: &mut Check<'_>, config: Setting<'_>) -> Lowered {
    let (input, (partition, order)) = (check.input(), groups::partitioning(check, config));
    let mut rules = Rules {
        input: input.map(|input| &*input.schema),
        partition: partition.as_deref().unwrap_or_default(),
        trigger: Vec::new(),
        written: Vec::new(),
    };
    let lowered = groups::rules(check, config.get(CONFIG::rules), |check, rule| rules.rule(check, rule));
    let Some(input) = input else { return Lowered::default() };

    let mut schema = (*input.schema).clone();
    let mut facts: Vec<_> = schema.slots().map(|(slot, _)| input.facts_of(slot)).collect();
    rules.written.iter().for_each(|(slot, _, set)| facts[slot.index()] = facts[slot.index()].join(set));
    for (slot, field) in schema.fields.iter_mut().enumerate() {
        let mut types =
            rules.written.iter().filter(|(own, ..)| own.index() == slot).map(|&(_, ty, _)| ty).peekable();
        field.nullable |= types.peek().is_some();
        field.ty = Type::common(types.chain([field.ty]));
    }
    for (name, ty) in hidden::AUDIT.into_iter().zip([Type::Bool, Type::String, Type::String]) {
        if schema.find_hidden(name).is_none() {
            schema.fields.push(Field { name: name.into(), ty, nullable: false, hidden: true });
        }
    }
    let reshape = || Some(Reshape { partition: partition?, order: order?, rules: lowered? });
    let stream = Stream {
        facts: facts.into(),
        joined_by: Some(check.name.into()),
        ..groups::regrouped(input, schema)
    };
    Lowered { kind: reshape().map(NodeKind::Reshape), stream: Some(Arc::new(stream)), ..Lowered::default() }
}

struct Rules<'a> {
    input: Option<&'a Schema>,
    partition: &'a [Slot],
    /// The facts about the columns of a record that passes the `when` of the rule at hand.
    trigger: Vec<Facts>,
    /// Each column that a rule writes, and the type and the facts of what it writes.
    written: Vec<(Slot, Type, Facts)>,
}

impl Rules<'_> {
    fn rule(&mut self, check: &mut Check<'_>, rule: Setting<'_>) -> Option<ReshapeRule> {
        let (test, at) = (rule.get(RULE::when), rule.get(RULE::when).loc());
        let facts = check.input_facts();
        let text =
            test.text().map(|text| cxl::Text { text, at: &at, input: self.input, facts, declares: &[] });
        let when = text.and_then(|text| cxl::condition(check, text, Code::E202));
        let passed =
            when.as_ref().and(check.report.last_expression()).map(|test| Narrowing::of(test, Truth::True));
        self.trigger = passed.unwrap_or_default().applied(facts);
        let set = rule.get(RULE::mutate).get(MUTATE::set);
        for (name, _) in set.pairs() {
            let slot = self.input.zip(name.text()).and_then(|(input, name)| input.find(name));
            if slot.is_some_and(|slot| self.partition.contains(&slot)) {
                let message = format!("`set` cannot change `{}`, a column of `partition_by`", name.text()?);
                let help = "a record stays in its group; change the column in a transform after this node";
                check.report.add(name.diagnostic(Code::E200, message).help(help));
            }
        }
        let set = self.cells(check, set);
        let synthesize = rule.get(RULE::synthesize).given().map(|new| self.synthesize(check, new));
        Some(ReshapeRule {
            name: rule.get(RULE::name).text()?.into(),
            when: when?,
            set: set?,
            synthesize: synthesize.map_or(Some(None), |new| new.map(Some))?,
        })
    }

    fn synthesize(&mut self, check: &mut Check<'_>, new: Setting<'_>) -> Option<Synthesize> {
        let (overrides, copy_from) =
            (self.cells(check, new.get(SYNTHESIZE::overrides)), new.get(SYNTHESIZE::copy_from));
        let copies = copy_from.word()? == "trigger";
        let is_missing =
            |name: &&str| !new.get(SYNTHESIZE::overrides).pairs().any(|(own, _)| own.text() == Some(name));
        let missing: Vec<&str> =
            self.input?.visible().map(|(_, field)| &*field.name).filter(is_missing).collect();
        if !copies && !missing.is_empty() {
            let message = format!(
                "with `copy_from: none`, `overrides` needs every column, but lacks {}",
                listed(missing)
            );
            let help = "give each a value, or `null`; or start from a copy, with `copy_from: trigger`";
            return check.report.fail(copy_from.diagnostic(Code::E200, message).help(help));
        }
        let mut overrides = overrides?;
        // In a composition, the caller's other columns start as null too.
        let is_blank = |field: &Field| !copies && field.hidden && declared_name(field).is_some();
        for (slot, _) in self.input?.slots().filter(|(_, field)| is_blank(field)) {
            let null = cxl::Text {
                text: "null",
                at: &copy_from.loc(),
                input: self.input,
                facts: &[],
                declares: &[],
            };
            let (expression, ty) = cxl::value(check, null)?;
            // The text is not in the file.
            check.report.texts.pop();
            self.written.push((slot, ty, Facts::default()));
            overrides.push((slot, expression));
        }
        Some(Synthesize { copies, overrides })
    }

    fn cells(&mut self, check: &mut Check<'_>, cells: Setting<'_>) -> Option<Vec<(Slot, Expression)>> {
        let cell = |(name, value): (Setting<'_>, Setting<'_>)| {
            let slot = self.input.and_then(|input| column(check, name, input, Code::E200));
            check.report.mention(name.loc(), Meaning::Column(name.text()?.into()));
            let text = cxl::Text {
                text: value.text()?,
                at: &value.loc(),
                input: self.input,
                facts: &self.trigger,
                declares: &[],
            };
            let (expression, ty) = cxl::value(check, text)?;
            let own = self.input?.field(slot?);
            if ty.needs_zone_to_meet(own.ty) {
                let message = format!("the column `{}` is a {}, but this is a {ty}", own.name, own.ty);
                let receiver = format!("({})", value.text()?.trim());
                check.report.add(cxl::advise_zone(
                    value.diagnostic(Code::E610, message),
                    &receiver,
                    ty,
                    own.ty,
                ));
            }
            self.written.push((slot?, ty, check.report.last_expression()?.facts().clone()));
            Some((slot?, expression))
        };
        cells.pairs().map(cell).collect::<Vec<_>>().into_iter().collect()
    }
}
