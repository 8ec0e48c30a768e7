//! Numbers the branches of each `if` and `match`, so that a test can say which of them no record took.

use clinker_grammar::Span;
use clinker_grammar::cxl::{self as syntax, TokenKind};
use clinker_plan::expr::{Expr, ExprId};

use super::checker::Checker;

impl Checker<'_, '_> {
    /// Notes the branches of `written`, if it has any. It has been lowered to `lowered`.
    pub fn note_branches(&mut self, written: syntax::ExprId, lowered: ExprId) {
        let tree = self.frame.tree;
        if !matches!(tree[written], syntax::Expr::If(..) | syntax::Expr::Match(..)) {
            return;
        }
        let Expr::Choose { arms, otherwise, .. } = self.arena[lowered].clone() else { return };
        let mut end = tree.span(written).start;
        match &tree[written] {
            syntax::Expr::If(written_arms, last) => {
                for (index, (&(test, value), arm)) in written_arms.iter().zip(arms).enumerate() {
                    let (test, value) = (tree.span(test), tree.span(value));
                    if index > 0 {
                        self.note_branch("else", self.token(TokenKind::Else, end, test), Some(arm.test));
                    }
                    self.note_branch("then", self.token(TokenKind::Then, test.end, value), Some(arm.value));
                    end = value.end;
                }
                if let Some(last) = last {
                    self.note_branch("else", self.token(TokenKind::Else, end, tree.span(*last)), otherwise);
                }
            }
            syntax::Expr::Match(_, written_arms) => {
                // No expression stands for an arm after `_`, and no record takes it.
                let mut values = arms.iter().map(|arm| arm.value).chain(otherwise);
                written_arms.iter().for_each(|arm| self.note_branch("arm", arm.head, values.next()));
            }
            _ => {}
        }
    }

    fn note_branch(&mut self, kind: &'static str, span: Span, first: Option<ExprId>) {
        let (at, branches) = (self.at(span), &mut self.check.report.branches);
        self.arena.branches.extend(first.map(|first| (first, branches.len() as u32)));
        branches.push((kind, at));
    }

    /// The last token of this kind between `from` and `next`, or else `next`.
    fn token(&self, kind: TokenKind, from: u32, next: Span) -> Span {
        let between = self.frame.text.get(from as usize..next.start as usize).unwrap_or_default();
        let found = syntax::tokens(between).0.into_iter().rfind(|token| token.kind == kind);
        found.map_or(next, |token| Span { start: from + token.span.start, end: from + token.span.end })
    }
}
