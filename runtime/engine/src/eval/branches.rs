//! Expressions with a part that only some rows evaluate.

use std::sync::Arc;

use clinker_columns::batch::{Column, Data, partition};
use clinker_plan::expr::{Arm, BinaryOp, Expr, ExprId, Step};
use clinker_plan::{Cell, Value};
use clinker_semantics::scalar::operators;

use super::blend::{Piece, blend};
use super::evaluation::Values;
use super::kernels::{self, null_flags};
use super::{Evaluation, Selection, equals_bool, shallow_bytes};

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
        if let Some(found) = kernels::nested::index(&container, &index) {
            return Ok(Arc::new(found));
        }
        match (&container.data, &index.data) {
            (Data::Mixed(values), Data::Constant(Value::String(key), _))
                if container.nulls.is_none() && index.nulls.is_none() =>
            {
                let found = entries_under(key, values);
                self.produce(found.iter().map(|&value| shallow_bytes(value.into())).sum())?;
                Ok(Arc::new(found.into_iter().map(Cell::from).collect()))
            }
            _ => self.lift(&[&container, &index], rows, |cells, _| Ok(operators::index(cells[0], cells[1]))),
        }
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
            self.observe_branch(arm.test, &open, rows);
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
                self.observe_branch(arm.value, &taken, rows);
                pieces.push(self.evaluate_at(arm.value, taken, rows)?);
            }
            if open.is_empty() {
                return Ok(blend(rows.len(), pieces));
            }
        }
        if let Some(otherwise) = otherwise {
            self.observe_branch(otherwise, &open, rows);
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

/// What each of `values` has under `key`. The maps lie all over memory, and a loop this short waits for many at once.
fn entries_under<'v>(key: &str, values: &'v [Value]) -> Vec<&'v Value> {
    let map = |value: &'v Value| if let Value::Map(map) = value { Some(&**map) } else { None };
    // The objects of one input mostly have their keys in one order, and share them.
    let first = values.iter().find_map(|value| map(value)?.get_full(key));
    let Some((place, shared, _)) = first else { return vec![&Value::Null; values.len()] };
    let entry = |value| match map(value)?.get_index(place) {
        Some((own, value)) if Arc::ptr_eq(own, shared) => Some(value),
        _ => map(value)?.get(key),
    };
    values.iter().map(|value| entry(value).unwrap_or(&Value::Null)).collect()
}
