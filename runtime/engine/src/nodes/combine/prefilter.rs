//! Sets aside the rows that a one-sided condition rules out, so that no pair is made of them.
//!
//! A prefilter only saves work. A condition that may fail is tested again on the pairs, where its errors count.

use clinker_columns::batch::Batch;
use clinker_columns::error::Result;
use clinker_plan::Slot;
use clinker_plan::expr::{Arena, BinaryOp, Expr, ExprId, Step};

use super::Join;
use crate::eval::{Evaluated, Script, SelectedColumn, Selection};

/// Which rows of a step's pairs a condition reads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Probe,
    Build,
}

/// Tests the conditions that read only one side of a join step.
pub struct JoinPrefilter<'r> {
    /// `None` if no condition serves.
    tests: Option<Script<'r>>,
    pub columns: Vec<Slot>,
}

impl<'r> JoinPrefilter<'r> {
    pub fn new(join: &Join<'r>, step: usize, side: Side) -> Self {
        let Join { run, combine, .. } = *join;
        let one_sided = &run.hints.of(join.id).one_sided;
        let (step, arena, site) = (&combine.steps[step], &combine.condition, combine.site);
        let is_own = |&id: &ExprId| {
            arena.reachable([id]).all(|expr| match expr {
                Expr::Column(slot) => (combine.locate(*slot).0 == step.input) == (side == Side::Build),
                Expr::System(_) => false,
                _ => true,
            })
        };
        // A row that is set aside must not take with it the error of an earlier condition.
        let reached = step
            .conditions
            .iter()
            .copied()
            .take_while(|id| is_own(id) || one_sided.contains(id) || cannot_fail(arena, *id));
        let own: Vec<ExprId> = reached.filter(is_own).collect();
        Self {
            tests: (!own.is_empty()).then(|| Script::filters(run, arena, &own, site)),
            columns: arena.columns_of(own),
        }
    }

    /// `values`, which are of rows of `wide`, without those that can match nothing.
    pub fn apply(&self, wide: &Batch, values: Evaluated, worker: usize) -> Result<Evaluated> {
        let Some(tests) = &self.tests else { return Ok(values) };
        let Evaluated { rows: passed, report, .. } = tests.run(wide, &values.rows, worker)?;
        let rows = if report.faults.is_empty() {
            passed
        } else {
            let mut passed = passed.iter().peekable();
            let stays = |row: &u32| passed.next_if_eq(&row).is_some() || report.has_failed(*row);
            values.rows.iter().copied().filter(stays).collect::<Selection>()
        };
        let narrow = |column| SelectedColumn { rows: values.rows.clone(), column }.read(&rows);
        let columns = values.columns.into_iter().map(narrow).collect();
        Ok(Evaluated { rows, columns, report: values.report })
    }
}

/// Whether it only compares columns with literals that every value can be compared with.
fn cannot_fail(arena: &Arena, id: ExprId) -> bool {
    use BinaryOp::{Equal, Greater, GreaterOrEqual, Less, LessOrEqual, NotEqual};
    use clinker_plan::Value::{Decimal, Float};
    let is_safe = |id| matches!(&arena[id], Expr::Literal(value) if !matches!(value, Float(_) | Decimal(_)));
    match &arena[id] {
        Expr::Column(_) => true,
        Expr::Chain { first, steps } if arena[*first].column().is_some() => matches!(
            steps[..],
            [Step::Binary(Equal | NotEqual | Less | LessOrEqual | Greater | GreaterOrEqual, other)] if is_safe(other)
        ),
        _ => false,
    }
}
