//! `emit input.*`, which emits each declared column of one input of a combine.

use clinker_grammar::{Span, cxl as syntax};
use clinker_plan::expr::{Action, Expr};
use clinker_plan::{Field, Slot};
use foldhash::HashMap;
use indexmap::IndexMap;

use super::checker::Checker;
use super::qualified::Qualifier;
use crate::diagnostic::{Code, listed};
use crate::model::Meaning;

impl Checker<'_, '_> {
    /// An emit for each column of `input` that `except` does not name.
    pub(super) fn emit_all(
        &mut self,
        input: &syntax::Name,
        except: &[syntax::Name],
        span: Span,
    ) -> Vec<Action> {
        let Some(qualifier) = self.starred(input, span) else { return Vec::new() };
        for name in except {
            match qualifier.schema.find(&name.text).map(|slot| qualifier.schema.field(slot)) {
                Some(field) => self.mention(name.span, Meaning::Column(field.name.clone()), field.ty),
                None => self.report(self.no_such_column(Code::E308, &qualifier, name)),
            }
        }
        let emit = |(slot, field): (Slot, &Field)| {
            let value = self.add(Expr::Column(qualifier.wide(slot)), field.ty);
            self.emit(&field.name, None, value)
        };
        given(&qualifier, except).map(emit).collect()
    }

    /// The input that stands before `.*` in the statement at `span`.
    fn starred(&mut self, input: &syntax::Name, span: Span) -> Option<Qualifier> {
        let Some(qualifiers) = &self.qualifiers else {
            let message = format!("`emit {}.*` stands only in a combine", syntax::spell(&input.text));
            let help = "a transform passes every column by itself; elsewhere, emit each by name";
            self.report(self.error(Code::E202, span, message).help(help));
            return None;
        };
        let found = qualifiers.all.iter().find(|each| *each.name == *input.text).cloned();
        if found.is_none() {
            let names = qualifiers.all.iter().map(|each| &*each.name);
            let diagnostic =
                self.error(Code::E308, input.span, format!("unknown qualifier `{}`", input.text));
            let diagnostic = diagnostic.here("not found").choices(&input.text, "the qualifiers are", names);
            self.report(diagnostic);
        }
        found
    }

    /// Refuses each name that two of the `statements` give by `.*`, unless a plain `emit` after them settles it. `None`
    /// if one of them names no input, so that the columns are unknown.
    pub(super) fn refuse_star_clashes(
        &mut self,
        statements: &[syntax::Statement],
        all: &[Qualifier],
    ) -> Option<()> {
        let (mut givers, mut clashes) =
            (HashMap::<&str, Span>::default(), IndexMap::<&str, [Span; 2]>::new());
        for statement in statements {
            match &statement.action {
                syntax::Action::Emit(name, _) => _ = clashes.shift_remove(&*name.text),
                syntax::Action::EmitAll { input, except } => {
                    let qualifier = all.iter().find(|each| *each.name == *input.text)?;
                    for (_, field) in given(qualifier, except) {
                        if let Some(earlier) = givers.insert(&field.name, statement.span) {
                            clashes.insert(&field.name, [earlier, statement.span]);
                        }
                    }
                }
                _ => {}
            }
        }
        let mut by_statements = IndexMap::<[Span; 2], Vec<&str>>::new();
        clashes.into_iter().for_each(|(name, spans)| by_statements.entry(spans).or_default().push(name));
        for ([earlier, later], names) in by_statements {
            let spelt: Vec<_> = names.iter().map(|name| syntax::spell(name)).collect();
            let message = format!("two `emit` statements with `.*` both give {}", listed(names));
            let help = format!(
                "add `except {}` to one of them, or choose with a later `emit {} = VALUE`",
                spelt.join(", "),
                spelt[0]
            );
            let diagnostic = self.error(Code::E622, later, message).here("again here");
            self.report(diagnostic.label(self.at(earlier), "first here").help(help));
        }
        Some(())
    }
}

fn given<'q>(qualifier: &'q Qualifier, except: &[syntax::Name]) -> impl Iterator<Item = (Slot, &'q Field)> {
    qualifier.schema.visible().filter(|(_, field)| !except.iter().any(|name| *name.text == *field.name))
}
