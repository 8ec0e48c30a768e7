//! What an evaluation tells the [`Observer`](crate::context::Observer) of a run that has one.

use clinker_plan::expr::{Action, ExprId, Statement};

use super::{Evaluation, Selection};

impl Evaluation<'_> {
    /// Reports `statement`, which has been performed for the rows `before` and has passed on those `after`.
    #[inline]
    pub fn observe_statement(&mut self, statement: &Statement, before: &Selection, after: &Selection) {
        let Some((observer, node)) = self.evaluator.run.observer_of(self.evaluator.arena) else { return };
        match statement.action {
            Action::Let(local, _) => {
                observer.bound(self.evaluator.run, node, statement.site, &self.local(local, after))
            }
            Action::Emit(slot, _) => {
                observer.bound(self.evaluator.run, node, statement.site, &self.output(slot, after))
            }
            Action::Filter(_) | Action::Distinct(_) => {
                let valid = before.without_failed(&self.report);
                let dropped = valid.iter().filter(|row| after.binary_search(row).is_err());
                self.report.dropped.extend(dropped.map(|&row| (row, statement.site.place)));
            }
            _ => {}
        }
    }

    /// Reports that the `positions` of `rows` go on to `id`, which may begin a branch.
    #[inline]
    pub(super) fn observe_branch(&self, id: ExprId, positions: &[u32], rows: &Selection) {
        let arena = self.evaluator.arena;
        if let Some((observer, node)) = self.evaluator.run.observer_of(arena)
            && let Some(&(_, branch)) = arena.branches.iter().find(|(first, _)| *first == id)
            && positions.iter().any(|&position| !self.report.has_failed(rows[position as usize]))
        {
            observer.took(self.evaluator.run, node, branch);
        }
    }
}
