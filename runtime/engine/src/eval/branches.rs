//! Expressions with a part that only some rows evaluate.

use std::sync::Arc;

use clinker_columns::batch::{Column, partition};
use clinker_plan::Cell;
use clinker_plan::expr::{Arm, BinaryOp, Expr, ExprId, Step};
use clinker_semantics::scalar::operators;

use super::blend::{Piece, blend};
use super::evaluation::Values;
use super::kernels::{self, null_flags};
use super::{Evaluation, Selection, equals_bool};

impl Evaluation<'_> {
    /// `and` and `or`.
    pub(super) fn logic(
        &mut self,
        op: BinaryOp,
        left: Arc<Column>,
        right: ExprId,
        rows: &Selection,
    ) -> Values {
        if let Some(right) = self.plain_comparison(right, rows)? {
            return self.binary(op, &left, &right, rows);
        }
        let decided = equals_bool(&left, operators::decider(op));
        let (_, open) = partition(&positions(rows), &decided);
        if open.is_empty() {
            return Ok(left);
        }
        // A decided row gets a null on the right, which does not change its result.
        let right = self.evaluate_at(right, open, rows)?;
        self.binary(op, &left, &blend(rows.len(), vec![right]), rows)
    }

    /// The value of `id` for all of `rows`, if it compares a column with a literal and a kernel can answer. That cannot
    /// fail, and costs less than picking out the rows that need it.
    fn plain_comparison(&mut self, id: ExprId, rows: &Selection) -> Result<Option<Column>, super::Abort> {
        use BinaryOp::{Equal, Greater, GreaterOrEqual, Less, LessOrEqual, NotEqual};
        let arena = self.evaluator.arena;
        let Expr::Chain { first, steps } = &arena[id] else { return Ok(None) };
        let [Step::Binary(op @ (Equal | NotEqual | Less | LessOrEqual | Greater | GreaterOrEqual), second)] =
            steps[..]
        else {
            return Ok(None);
        };
        if !matches!((&arena[*first], &arena[second]), (Expr::Column(_), Expr::Literal(_))) {
            return Ok(None);
        }
        let (left, right) = (self.evaluate(*first, rows)?, self.evaluate(second, rows)?);
        Ok(kernels::binary(op, &left, &right, self.evaluator.zero_divisor))
    }

    pub(super) fn index(&mut self, container: Arc<Column>, index: ExprId, rows: &Selection) -> Values {
        let index = if let Expr::Literal(_) = self.evaluator.arena[index] {
            self.evaluate(index, rows)?
        } else {
            let (_, present) = partition(&positions(rows), &null_flags(&container));
            blend(rows.len(), vec![self.evaluate_at(index, present, rows)?])
        };
        // The objects of one input mostly have their keys in one order, and a look there costs no hash.
        let last_place = std::cell::Cell::new(0);
        self.lift(&[&container, &index], rows, |cells, _| {
            let (Cell::Map(map), Cell::String(key)) = (cells[0], cells[1]) else {
                return Ok(operators::index(cells[0], cells[1]));
            };
            let value = match map.get_index(last_place.get()) {
                Some((own, value)) if **own == *key => Some(value),
                _ => map.get_full(key).map(|(place, _, value)| {
                    last_place.set(place);
                    value
                }),
            };
            Ok(value.map_or(Cell::Null, Cell::from))
        })
    }

    pub(super) fn coalesce(&mut self, choices: &[ExprId], rows: &Selection) -> Values {
        let (mut open, mut pieces) = (positions(rows), Vec::new());
        for &choice in choices {
            let piece = self.evaluate_at(choice, open, rows)?;
            (open, _) = partition(&piece.positions, &null_flags(&piece.column));
            if open.len() < piece.positions.len() {
                pieces.push(piece);
            }
            if open.is_empty() {
                break;
            }
        }
        Ok(blend(rows.len(), pieces))
    }

    pub(super) fn choose(
        &mut self,
        subject: Option<ExprId>,
        arms: &[Arm],
        otherwise: Option<ExprId>,
        rows: &Selection,
    ) -> Values {
        let subject = subject.map(|subject| self.evaluate(subject, rows)).transpose()?;
        let (mut open, mut pieces) = (positions(rows), Vec::new());
        for arm in arms {
            let open_rows = rows.narrow(&open);
            let mut test = self.evaluate(arm.test, &open_rows)?;
            if let Some(subject) = &subject {
                let narrowed = (open.len() < rows.len()).then(|| subject.take(&open));
                test =
                    self.binary(BinaryOp::Equal, narrowed.as_ref().unwrap_or(subject), &test, &open_rows)?;
            }
            let taken;
            (taken, open) = partition(&open, &equals_bool(&test, true));
            if !taken.is_empty() {
                pieces.push(self.evaluate_at(arm.value, taken, rows)?);
            }
            if open.is_empty() {
                return Ok(blend(rows.len(), pieces));
            }
        }
        if let Some(otherwise) = otherwise {
            pieces.push(self.evaluate_at(otherwise, open, rows)?);
        }
        Ok(blend(rows.len(), pieces))
    }

    fn evaluate_at(
        &mut self,
        id: ExprId,
        positions: Vec<u32>,
        rows: &Selection,
    ) -> Result<Piece, super::Abort> {
        Ok(Piece { column: self.evaluate(id, &rows.narrow(&positions))?, positions })
    }
}

fn positions(rows: &Selection) -> Vec<u32> {
    (0..rows.len() as u32).collect()
}
