//! The Assert sink. Each rule for a column is an expression that must not be false.

use clinker_plan::assertions::{Assertions, FieldRule};
use clinker_plan::expr::{BinaryOp, Expression, Site};
use clinker_plan::sink::Destination;
use clinker_plan::{Builtin, Slot, Type, Value};
use clinker_semantics::dialect::FromDialect;

use super::nodes::LoweredPlugin;
use super::table::DataSet;
use super::terms::{Term, Terms};
use super::{Plugin, schema};
use crate::config::{Key, Setting, Variant, keys};
use crate::diagnostic::Code;

pub const VARIANT: Variant = Variant {
    name: "Assert",
    doc: "Writes nothing, and fails the run if the rows break a rule.",
    keys: &[OPTIONS],
};

keys! { OPTIONS:
    rules: Record(&[RULES]), required, "What must hold.";
}

keys! { RULES:
    row_rules: List(&Record(&[ROW_RULE])), "Bounds on the number of rows.";
    field_rules: List(&Record(&[FIELD])), "What must hold of each row's values.";
    ..Key::unsupported("tables_configs");
    ..Key::unsupported("table-names");
    ..Key::unsupported("catalog_table_rule");
}

keys! { ROW_RULE:
    rule_type: Word(&["MIN_ROW", "MAX_ROW"]), required, "Which bound it is.";
    rule_value: Number, required, "The bound, which is itself allowed.";
}

keys! { FIELD:
    field_name: Column, required, "The column.";
    field_type: Anything, "The type that it must have. `\"null\"` asks that every value be null.";
    field_value: List(&Record(&[VALUE_RULE])), "The rules for its values.";
}

keys! { VALUE_RULE:
    rule_type: Word(&["NULL", "NOT_NULL", "MIN", "MAX", "MIN_LENGTH", "MAX_LENGTH"]), "The kind of rule.";
    rule_value: Text, "The bound, which is itself allowed.";
    equals_to: Anything, "The value that the column must have, unless it is null.";
}

pub fn lower(plugin: &mut Plugin<'_>, input: &DataSet) -> Option<LoweredPlugin> {
    let (rules, mut assertions) = (plugin.config.get(OPTIONS::rules), Assertions::default());
    for rule in rules.get(RULES::row_rules).items() {
        match (rule.get(ROW_RULE::rule_type).word(), rule.get(ROW_RULE::rule_value).number()) {
            (_, Some(bound)) if bound < 0.0 => {
                plugin.report.add(
                    rule.get(ROW_RULE::rule_value)
                        .diagnostic(Code::E504, "a `rule_value` for rows may not be negative"),
                );
            }
            (Some("MIN_ROW"), Some(least)) => {
                assertions.min_rows = assertions.min_rows.max(least.ceil() as u64)
            }
            (Some(_), Some(most)) => {
                assertions.max_rows = Some(assertions.max_rows.unwrap_or(u64::MAX).min(most as u64))
            }
            _ => {}
        }
    }
    for field in rules.get(RULES::field_rules).items() {
        let Some(column) = input.named_by(field, FIELD::field_name, &mut plugin.report) else { continue };
        let mut rules = FieldRules { plugin, input, column, found: &mut assertions.fields };
        rules.check_type(field.get(FIELD::field_type));
        for rule in field.get(FIELD::field_value).items().filter(|rule| rule.is_map()) {
            if !rule.get(ROW_RULE::rule_type).is_given()
                && !rule.get(VALUE_RULE::equals_to).is_given()
                && rule.get(ROW_RULE::rule_value).is_given()
            {
                rules
                    .plugin
                    .report
                    .add(rule.key_diagnostic(Code::E503, "a `rule_value` needs a `rule_type`"));
            }
            rules.bound(rule);
            rules.equality(rule.get(VALUE_RULE::equals_to));
        }
    }
    Some(LoweredPlugin::sink(input, &input.all(), Destination::Assert(assertions)))
}

/// Lowers the rules of one column.
struct FieldRules<'a, 'p> {
    plugin: &'a mut Plugin<'p>,
    input: &'a DataSet,
    column: usize,
    found: &'a mut Vec<FieldRule>,
}

impl FieldRules<'_, '_> {
    fn ty(&self) -> Type {
        self.input.columns[self.column].ty
    }

    fn add(
        &mut self,
        name: String,
        at: Setting<'_>,
        check: impl FnOnce(&mut Terms, Term) -> Option<Term>,
    ) -> Option<()> {
        let mut terms = Terms::default();
        let value = terms.column(self.input, self.column);
        let root = check(&mut terms, value).map(|check| terms.id(check))?;
        let check = Expression {
            arena: terms.finish(),
            root,
            site: Site { offset: 0, place: self.plugin.lines.of(at) },
        };
        self.found.push(FieldRule { name, slot: Slot(self.column as u32), ty: self.ty(), check });
        Some(())
    }

    fn check_type(&mut self, declared: Setting<'_>) -> Option<()> {
        let (name, actual) = (self.input.name_of(self.column), self.ty());
        declared.is_written().then_some(())?;
        match schema::data_type(declared, name, Some((38, 18)), &mut self.plugin.report)? {
            Type::Null => {
                self.add("field_type null".to_owned(), declared, |_, value| Some(value.null_test()))
            }
            // A job has no name of its own for the type of a zoned column.
            Type::DateTime if actual == Type::Timestamp => Some(()),
            wanted if wanted.held_as() == actual.held_as() => Some(()),
            wanted => {
                let message = format!(
                    "the `field_type` of `{name}` is {}, but the column is {}",
                    wanted.sql(),
                    actual.sql()
                );
                self.plugin.report.fail(declared.diagnostic(Code::E805, message))
            }
        }
    }

    fn bound(&mut self, rule: Setting<'_>) -> Option<()> {
        let (kind, written) = (rule.get(VALUE_RULE::rule_type).word()?, rule.get(VALUE_RULE::rule_value));
        let (op, is_length) = match kind {
            "NULL" => return self.add(kind.to_owned(), rule, |_, value| Some(value.null_test())),
            "NOT_NULL" => {
                return self.add(kind.to_owned(), rule, |terms, value| Some(terms.not(value.null_test())));
            }
            _ => (
                if kind.starts_with("MIN") { BinaryOp::GreaterOrEqual } else { BinaryOp::LessOrEqual },
                kind.ends_with("LENGTH"),
            ),
        };
        let (name, ty, report) = (self.input.name_of(self.column), self.ty(), &mut self.plugin.report);
        if !written.is_given() {
            return report.fail(
                rule.get(VALUE_RULE::rule_type)
                    .diagnostic(Code::E503, format!("the rule {kind} of `{name}` needs a `rule_value`")),
            );
        }
        let (text, what) = (written.text()?, format!("the rule {kind} of `{name}`"));
        let bound = match ty.held_as() {
            ours if is_length || ours.is_number() || ours == Type::Any => {
                let exact = [Type::Int, Type::DECIMAL].into_iter().find_map(|ty| ty.scalar(text, None).ok());
                let exact = exact.filter(|exact| {
                    matches!(exact, Value::Int(_)) || matches!(ours, Type::Int | Type::Decimal(_))
                });
                exact.or_else(|| schema::literal(written, &Type::Float, &what, report))?
            }
            Type::Date | Type::DateTime => schema::literal(written, &ty, &what, report)?,
            Type::Timestamp => schema::literal(written, &Type::DateTime, &what, report)?,
            _ => {
                let diagnostic = rule.get(VALUE_RULE::rule_type).diagnostic(
                    Code::E805,
                    format!("{kind} is for numbers and dates, and `{name}` is {}", ty.sql()),
                );
                return report
                    .fail(diagnostic.help(format!("for the length of its text, use {kind}_LENGTH")));
            }
        };
        self.add(format!("{kind} {text}"), rule, |terms, value| {
            let value = if is_length {
                terms.or_else(value.text().method(Builtin::Length, Type::Int), 0)
            } else {
                value
            };
            let bound = terms.literal(bound);
            terms.compare(value, op, bound).ok()
        })
    }

    fn equality(&mut self, written: Setting<'_>) -> Option<()> {
        let what = format!("`equals_to` of `{}`", self.input.name_of(self.column));
        let wanted = schema::literal(written.given()?, &self.ty(), &what, &mut self.plugin.report)?;
        let is_untyped = self.ty() == Type::Any;
        self.add(format!("equals_to {wanted}"), written, |terms, value| {
            let (wanted, value) = (terms.literal(wanted), if is_untyped { value.text() } else { value });
            let is_equal = terms.binary(value.clone(), BinaryOp::Equal, wanted, Type::Bool);
            Some(terms.logical(value.null_test(), BinaryOp::Or, is_equal))
        })
    }
}
