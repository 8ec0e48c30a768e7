//! CXL over several inputs at once, in which a column is written `qualifier.column`.

use clinker_grammar::Span;
use clinker_grammar::cxl::{self as syntax, Action};
use clinker_plan::expr::{Expr, Expression, Program};
use clinker_plan::{Name, Schema, Slot, Type, suggest};

use super::checker::{Checker, Typed, a, fits};
use super::output::EmittedColumns;
use super::{CheckedProgram, Text, checked, lone_expression, site};
use crate::diagnostic::{CURSOR, Code, Diagnostic, Loc, listed};
use crate::model::{Check, Meaning, TextKind};

/// One input. Its columns are those of the text's own input from `first` on.
#[derive(Clone, Debug)]
pub(crate) struct Qualifier {
    pub name: Name,
    pub schema: std::sync::Arc<Schema>,
    pub first: usize,
}

impl Qualifier {
    /// Where its column `slot` is among those of all the inputs.
    pub fn wide(&self, slot: Slot) -> Slot {
        Slot(self.first as u32 + slot.0)
    }
}

/// The inputs of the text at hand, and the code for a name that none of them has.
pub(super) struct Qualifiers {
    pub all: Vec<Qualifier>,
    code: Code,
}

/// Checks a combine's `where`.
pub(crate) fn join_condition(check: &mut Check<'_>, text: Text<'_>, all: &[Qualifier]) -> Option<Expression> {
    let ((root, site), arena) = checked(check, text, TextKind::JoinCondition, |checker, statements| {
        checker.qualify(all, Code::E304);
        let (test, whole) = lone_expression(checker, statements, Code::E202)?;
        let (typed, span) = (checker.expression(test), checker.frame.tree.span(test));
        if !fits(typed.ty, Type::Bool) {
            let message =
                format!("`where` must be a bool, but {} is {}", checker.describe(span), a(typed.ty));
            let help =
                format!("compare a column of each input: `{}.KEY == {}.KEY`", all[0].name, all[1].name);
            checker.report(checker.error(Code::E303, span, message).here(a(typed.ty)).help(help));
        }
        Some((typed.id, site(whole)))
    })?;
    Some(Expression { arena: arena?, root, site })
}

/// Checks a combine's program, whose output has only the emitted columns.
pub(crate) fn join_body(check: &mut Check<'_>, text: Text<'_>, all: &[Qualifier]) -> Option<CheckedProgram> {
    let ((statements, output, emitted, facts), arena) =
        checked(check, text, TextKind::JoinBody, |checker, statements| {
            checker.qualify(all, Code::E308);
            for statement in statements {
                let keyword = match statement.action {
                    Action::Distinct(_) => "distinct",
                    Action::Each { .. } => "emit each",
                    _ => continue,
                };
                let span = Span {
                    end: statement.span.end.min(statement.span.start + keyword.len() as u32),
                    ..statement.span
                };
                let diagnostic =
                    checker.error(Code::E200, span, format!("`{keyword}` cannot stand in a combine"));
                checker.report(diagnostic.help("do it in a transform after this node"));
            }
            let lowered = checker.statements(statements);
            checker.refuse_star_clashes(statements, all)?;
            let (output, emitted) = checker.output.finish();
            let facts = checker.flow.output(output.fields.len(), |_| None);
            Some((lowered, output, emitted, facts))
        })?;
    Some(CheckedProgram { program: arena.map(|arena| Program { arena, statements }), output, emitted, facts })
}

impl Checker<'_, '_> {
    fn qualify(&mut self, all: &[Qualifier], code: Code) {
        self.qualifiers = Some(Qualifiers { all: all.to_vec(), code });
        self.columns.clear();
        self.output = EmittedColumns::new(&Schema::default(), &[]);
    }

    /// What `parts` start with, if the text has several inputs, and how many of them follow the first.
    pub(super) fn qualified(&mut self, parts: &[&syntax::Name]) -> Option<(Typed, usize)> {
        let Qualifiers { all, code } = self.qualifiers.as_ref()?;
        let input = all.iter().position(|input| *input.name == *parts[0].text).filter(|_| parts.len() > 1);
        let Some(input) = input else {
            return Some(
                self.emitted(parts[0])
                    .unwrap_or_else(|| (self.fail(self.unqualified(parts)), parts.len() - 1)),
            );
        };
        let schema = &all[input].schema;
        // A column's own name may have dots, and the longest one wins.
        let path =
            |taken: usize| parts[1..=taken].iter().map(|part| &*part.text).collect::<Vec<_>>().join(".");
        let most_parts = schema.visible().map(|(_, field)| field.name.split('.').count()).max().unwrap_or(0);
        let found = (1..parts.len().min(most_parts + 1))
            .rev()
            .find_map(|taken| Some((schema.find(&path(taken))?, taken)));
        let Some((slot, taken)) = found else {
            let diagnostic = self.no_such_column(*code, &all[input], parts[1]);
            return Some((self.fail(diagnostic), parts.len() - 1));
        };
        let (field, wide) = (schema.field(slot).clone(), all[input].wide(slot));
        let read = self.add(Expr::Column(wide), field.ty);
        Some((
            self.mention_value(parts[1].span.to(parts[taken].span), Meaning::Column(field.name), read),
            taken,
        ))
    }

    pub(super) fn no_such_column(
        &self,
        code: Code,
        input: &Qualifier,
        column: &syntax::Name,
    ) -> Diagnostic<Loc> {
        let (name, wanted) = (&input.name, &*column.text);
        let diagnostic =
            self.error(code, column.span, format!("the input `{name}` has no column `{wanted}`"));
        if self.check.report.is_crowded() && !wanted.contains(CURSOR) {
            return diagnostic.here("no such column");
        }
        let columns = input.schema.visible().map(|(_, field)| &*field.name);
        let mut diagnostic = diagnostic.here("no such column").choices(wanted, "its columns are", columns);
        for (_, text) in diagnostic.fix.iter_mut().flat_map(|fix| &mut fix.edits) {
            *text = syntax::spell(text);
        }
        let mut all = self.qualifiers.iter().flat_map(|qualifiers| &qualifiers.all);
        let other = all.find(|other| other.schema.find(wanted).is_some());
        diagnostic.help.extend(other.map(|other| format!("the input `{}` has it", other.name)));
        diagnostic
    }

    fn unqualified(&self, parts: &[&syntax::Name]) -> Diagnostic<Loc> {
        let Qualifiers { all, code } = self.qualifiers.as_ref().expect("the text has several inputs");
        let (name, span) = (&*parts[0].text, parts[0].span);
        let qualifiers = || all.iter().map(|input| &*input.name);
        let known = || qualifiers().chain(self.frame.bindings.names()).chain(self.output.names());
        let owners = all.iter().filter(|input| input.schema.find(name).is_some());
        let spelt: Vec<_> =
            owners.map(|input| format!("{}.{}", syntax::spell(&input.name), syntax::spell(name))).collect();
        let refuse = |message: String| self.error(*code, span, message).expecting(name, known());
        let needs_input = || refuse(format!("the column `{name}` needs the qualifier of its input"));
        match spelt.as_slice() {
            [only] if parts.len() == 1 => needs_input().fix(format!("write `{only}`"), self.at(span), only),
            [_, ..] if parts.len() == 1 => needs_input().help(format!("write one of {}", listed(spelt))),
            _ if let Some(word) = super::names::intended_keyword(parts[0]).filter(|_| parts.len() == 1) => {
                refuse(format!("unknown name `{name}`")).fix(format!("write `{word}`"), self.at(span), word)
            }
            _ if qualifiers().any(|qualifier| qualifier == name) => {
                refuse(format!("`{name}` is an input, not a value"))
                    .help(format!("name a column: `{name}.COLUMN`"))
            }
            _ => {
                let what = if parts.len() > 1 { "qualifier" } else { "name" };
                let mut diagnostic = refuse(format!("unknown {what} `{name}`")).here("not found");
                if let Some(near) = suggest::nearest(name, known()) {
                    diagnostic = diagnostic.suggest(format!("did you mean `{near}`?"), self.at(span), near);
                }
                diagnostic.help(format!(
                    "a column is written `QUALIFIER.COLUMN`; the qualifiers are {}",
                    listed(qualifiers())
                ))
            }
        }
    }
}
