//! Checks CXL text: names, types and modules.

mod advice;
mod aggregates;
mod bindings;
mod branches;
mod checker;
mod choices;
mod containers;
mod decimals;
mod document;
mod expressions;
mod facts;
mod flow;
mod members;
mod membership;
mod methods;
mod modules;
mod names;
mod numbers;
mod operators;
mod output;
mod qualified;
mod secrets;
mod star;
mod statements;
mod summary;
mod system;
mod times;
mod window;

use clinker_grammar::Span;
use clinker_grammar::cxl::{self as syntax, Action, Goal, Replacement, Tree};
use clinker_plan::expr::{Arena, ExprId, Expression, Program, Site};
use clinker_plan::operators::WindowCall;
use clinker_plan::{Schema, Slot, Type};

pub(crate) use self::advice::as_receiver;
use self::checker::Checker;
use self::modules::{Import, Modules};
pub(crate) use self::qualified::{Qualifier, join_body, join_condition};
pub(crate) use self::summary::{Shared, assertion, summary, total, verdict};
pub(crate) use self::system::{BUILT_IN, gives_way, is_built_in};
pub(crate) use self::times::{advise_zone, unknown_zone};
use self::window::Windowing;
use crate::diagnostic::{Code, Diagnostic, Loc};
use crate::model::{Check, Facts, ScopedVariable, TextKind, TypedText};

/// CXL text and what it is checked against.
#[derive(Clone, Copy)]
pub(crate) struct Text<'a> {
    pub text: &'a str,
    /// The scalar that holds it. A span of `text` is `at.within(span)`.
    pub at: &'a Loc,
    /// If the columns are unknown, only the syntax and the imports can be checked.
    pub input: Option<&'a Schema>,
    /// The facts about those columns, by slot. With none, nothing is known.
    pub facts: &'a [Facts],
    /// The variables that this node may write.
    pub declares: &'a [ScopedVariable],
}

/// A lowered program and its output columns.
pub(crate) struct CheckedProgram {
    /// `None` if the program has an error.
    pub program: Option<Program>,
    /// The input's columns, a hidden column for each `record` or `document` variable of `declares`, then the new
    /// columns. One whose expression has a mistake is of type `Any`.
    pub output: Schema,
    /// The visible columns that it emits, ascending.
    pub emitted: Vec<Slot>,
    /// The facts about each column of `output`.
    pub facts: Vec<Facts>,
}

/// Checks and lowers a transform's program, reporting to `check.report`. `None` if not even the output's columns are
/// known.
pub(crate) fn program(check: &mut Check<'_>, text: Text<'_>) -> Option<CheckedProgram> {
    windowed_program(check, text, None).map(|(program, _)| program)
}

/// Checks a program that may call `$window`, and returns those calls too. `partitions` is the input whose records make
/// the window's partitions.
pub(crate) fn windowed_program(
    check: &mut Check<'_>,
    text: Text<'_>,
    partitions: Option<usize>,
) -> Option<(CheckedProgram, Vec<WindowCall>)> {
    let ((statements, output, emitted, facts, calls), arena) =
        checked(check, text, TextKind::Program, |checker, statements| {
            if let Some(input) = partitions {
                let members = checker.check.inputs.get(input)?.as_ref()?;
                let foreign = (input > 0).then_some(&*members.schema);
                checker.windowing =
                    Some(Windowing { foreign, facts: &members.facts, calls: Vec::new(), call: None });
            }
            let mut statements = checker.statements(statements);
            checker.capture_document_variables(&mut statements);
            let calls = checker.windowing.take().map(|windowing| windowing.calls).unwrap_or_default();
            let (output, emitted) = checker.output.finish();
            let facts = checker.flow.output(output.fields.len(), Some);
            Some((statements, output, emitted, facts, calls))
        })?;
    Some((
        CheckedProgram { program: arena.map(|arena| Program { arena, statements }), output, emitted, facts },
        calls,
    ))
}

/// Checks one expression of type Bool. Text that holds several statements gets the code `several`.
pub(crate) fn condition(check: &mut Check<'_>, text: Text<'_>, several: Code) -> Option<Expression> {
    let ((root, site), arena) = checked(check, text, TextKind::Expression, |checker, statements| {
        let (test, span) = lone_expression(checker, statements, several)?;
        Some((checker.test(test, "the condition"), site(span)))
    })?;
    Some(Expression { arena: arena?, root, site })
}

/// Checks one expression of any type.
pub(crate) fn value(check: &mut Check<'_>, text: Text<'_>) -> Option<(Expression, Type)> {
    let ((typed, site), arena) = checked(check, text, TextKind::Expression, |checker, statements| {
        let (value, span) = lone_expression(checker, statements, Code::E202)?;
        Some((checker.expression(value), site(span)))
    })?;
    Some((Expression { arena: arena?, root: typed.id, site }, typed.ty))
}

/// The expression that is all of `statements`, and its span.
fn lone_expression(
    checker: &mut Checker<'_, '_>,
    statements: &[syntax::Statement],
    several: Code,
) -> Option<(syntax::ExprId, Span)> {
    let (code, span, message) = match statements {
        [syntax::Statement { action: Action::Evaluate(value), span }] => return Some((*value, *span)),
        [] => (Code::E202, Span::new(0, checker.frame.text.len()), "the expression is empty"),
        [only] => (Code::E202, only.span, "this must be an expression, not a statement"),
        [_, second, ..] => (several, second.span, "there must be one expression, but this is a second"),
    };
    if checker.frame.tree.errors.is_empty() {
        let help = "write one expression, such as `amount > 0 and region == \"west\"`";
        checker.report(checker.error(code, span, message).help(help));
    }
    None
}

/// Parses `text`, loads its modules, and gives `lower` the statements after the imports. The arena is `None`
/// after any mistake, and the whole result after one in the syntax or the modules.
fn checked<T>(
    check: &mut Check<'_>,
    text: Text<'_>,
    kind: TextKind,
    lower: impl for<'c> FnOnce(&mut Checker<'c, '_>, &'c [syntax::Statement]) -> Option<T>,
) -> Option<(T, Option<Arena>)> {
    let is_expression = matches!(kind, TextKind::JoinCondition | TextKind::Expression);
    let goal = if is_expression { Goal::Expression } else { Goal::Statements };
    let (tree, reported) = (syntax::parse_as(text.text, goal), check.report.diagnostics.len());
    check.report.diagnostics.extend(syntax_errors(&tree, text.at));
    let modules = Modules::load(check, &tree, text.at)?;
    let input = text.input?;
    let mut checker = Checker::new(check, &modules, text, input, &tree);
    let imports = tree.statements.iter().take_while(|each| matches!(each.action, Action::Use { .. })).count();
    let lowered = lower(&mut checker, &tree.statements[imports..]);
    let Checker { arena, mut infos, written, calls, .. } = checker;
    if lowered.is_some() && tree.errors.is_empty() {
        let is_used = |import: &Import| calls.used_aliases.contains(&import.alias);
        let imports =
            tree.statements.iter().zip(&modules.imports).map(|(own, import)| (own.span, is_used(import)));
        infos.shrink_to_fit();
        check.report.texts.push(TypedText {
            kind,
            at: text.at.clone(),
            text: text.text.into(),
            arena: arena.clone(),
            // An expression follows its operands.
            root: infos.len().checked_sub(1).filter(|_| is_expression).map(|last| ExprId(last as u32)),
            infos,
            statements: written,
            imports: imports.collect(),
            instances: calls.checked,
        });
    }

    // A mistake of one stage makes those of the later stages doubtful.
    let mut found = check.report.diagnostics.split_off(reported);
    let stage = |diagnostic: &Diagnostic<Loc>| [Code::E202, Code::E203].map(|code| diagnostic.code != code);
    let first = found.iter().map(stage).min();
    found.retain(|diagnostic| Some(stage(diagnostic)) == first || diagnostic.expected.is_some());
    check.report.diagnostics.append(&mut found);
    Some((lowered.filter(|_| tree.errors.is_empty())?, check.is_sound_since(reported).then_some(arena)))
}

fn syntax_errors<'a>(tree: &'a Tree, at: &'a Loc) -> impl Iterator<Item = Diagnostic<Loc>> + 'a {
    tree.errors.iter().map(|error| {
        let diagnostic = Diagnostic::new(Code::E202, at.within(error.span), &error.message);
        match (&error.help, &error.replacement) {
            (Some(help), Some(Replacement { span, text, certain: true })) => {
                diagnostic.fix(help, at.within(*span), text)
            }
            (Some(help), Some(Replacement { span, text, .. })) => {
                diagnostic.suggest(help, at.within(*span), text)
            }
            (Some(help), None) => diagnostic.help(help),
            (None, _) => diagnostic,
        }
    })
}

fn site(span: Span) -> Site {
    Site { offset: span.start, ..Site::default() }
}
