//! Checks the literal arguments of the methods on numbers.

use clinker_grammar::{Span, cxl as syntax};
use clinker_plan::{Builtin, Digits};

use super::checker::Checker;
use crate::diagnostic::Code;

impl Checker<'_, '_> {
    /// `to_decimal` and `try_decimal` take a precision and a scale, both literals, or neither.
    pub fn check_decimal_digits(&mut self, method: Builtin, arguments: &[syntax::ExprId], span: Span) {
        let (tree, name) = (self.frame.tree, method.name());
        let literal = |&id: &syntax::ExprId| match tree[id] {
            syntax::Expr::Int(count) => Some(u32::try_from(count).unwrap_or(u32::MAX)),
            _ => None,
        };
        let (code, cause) = match arguments.iter().map(literal).collect::<Vec<_>>()[..] {
            [] => return,
            [Some(precision), Some(scale)] => match Digits::new(precision, scale) {
                Ok(_) => return,
                Err(cause) => (Code::E612, cause),
            },
            [_] => (Code::E200, "it takes a precision and a scale, or neither"),
            _ => (Code::E612, "the precision and the scale must be written as plain whole numbers"),
        };
        let diagnostic = self.error(code, span, format!("`{name}` cannot take these arguments: {cause}"));
        self.report(diagnostic.help(format!("for 10 digits of which 2 are places, write `{name}(10, 2)`")));
    }
}
