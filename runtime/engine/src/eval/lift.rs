//! Applies an operation to whole columns: by a kernel if one fits, and otherwise by its scalar definition.

use std::iter;
use std::sync::Arc;

use clinker_columns::batch::{Column, ColumnBuilder, Data};
use clinker_plan::expr::BinaryOp;
use clinker_plan::{Builtin, Cell, Level, Value};
use clinker_semantics::fault::Outcome;
use clinker_semantics::scalar::container::ELEMENT_BYTES;
use clinker_semantics::scalar::{self, Scratch, operators};

use super::evaluation::{Values, constant};
use super::{Evaluation, Selection, kernels};

impl Evaluation<'_> {
    pub(super) fn binary(&mut self, op: BinaryOp, left: &Column, right: &Column, rows: &Selection) -> Values {
        let zero = self.evaluator.zero_divisor;
        match kernels::binary(op, left, right, zero) {
            Some(column) => self.counted(column),
            None => self.lift(&[left, right], rows, |cells, scratch| {
                operators::binary(op, cells[0], cells[1], zero, scratch)
            }),
        }
    }

    /// `+` or `-`, where the plan knows the scale.
    pub(super) fn exact_sum(
        &mut self,
        op: BinaryOp,
        left: &Column,
        right: &Column,
        rows: &Selection,
    ) -> Values {
        match kernels::exact_sum(op, left, right) {
            Some(column) => Ok(Arc::new(column)),
            None => self.lift(&[left, right], rows, |cells, scratch| {
                operators::exact_sum(op, cells[0], cells[1], scratch)
            }),
        }
    }

    pub(super) fn negate(&mut self, operand: &Column, rows: &Selection) -> Values {
        self.lift(&[operand], rows, |cells, _| operators::negate(cells[0]))
    }

    pub(super) fn not(&mut self, operand: &Column, rows: &Selection) -> Values {
        match kernels::not(operand) {
            Some(column) => Ok(Arc::new(column)),
            None => self.lift(&[operand], rows, |cells, _| Ok(operators::not(cells[0]))),
        }
    }

    pub(super) fn method(
        &mut self,
        builtin: Builtin,
        receiver: Arc<Column>,
        arguments: &[Arc<Column>],
        rows: &Selection,
    ) -> Values {
        if builtin == Builtin::Debug {
            self.debug(&receiver, arguments.first(), rows);
            return Ok(receiver);
        }
        if let Some(column) = kernels::method(builtin, &receiver, arguments, &mut self.scratch) {
            return self.counted(column);
        }
        let operands: Vec<&Column> = iter::once(&receiver).chain(arguments).map(|column| &**column).collect();
        self.lift(&operands, rows, |cells, scratch| scalar::method(builtin, cells[0], &cells[1..], scratch))
    }

    /// The result of a kernel, whose text counts if it is new.
    fn counted(&mut self, column: Column) -> Values {
        if let Data::String(texts) = &column.data
            && !texts.buffer.is_shared()
        {
            self.produce(texts.buffer.text().len())?;
        }
        Ok(Arc::new(column))
    }

    fn debug(&mut self, receiver: &Column, label: Option<&Arc<Column>>, rows: &Selection) {
        if !self.shows(Level::Trace) {
            return;
        }
        for (position, &row) in rows.iter().enumerate() {
            let line =
                scalar::text::debug_line(receiver.cell(position), label.map(|each| each.cell(position)));
            self.note(row, Level::Trace, &line);
        }
    }

    /// Applies `definition` to the operands of each row, or just once if none of them varies.
    pub(super) fn lift(
        &mut self,
        operands: &[&Column],
        rows: &Selection,
        definition: impl for<'a> Fn(&[Cell<'a>], &'a mut Scratch) -> Outcome<Cell<'a>>,
    ) -> Values {
        let mut cells: Vec<Cell<'_>> = operands.iter().map(|column| column.cell(0)).collect();
        if rows.len() == 1 || operands.iter().all(|column| is_constant(column)) {
            return match definition(&cells, &mut self.scratch).map(Value::from) {
                Ok(value) => {
                    self.produce(shallow_bytes((&value).into()) * rows.len())?;
                    Ok(constant(value, rows))
                }
                Err(fault) => {
                    self.produce(fault.value.len() * rows.len())?;
                    rows.iter().for_each(|&row| self.fail(row, fault.clone()));
                    Ok(constant(Value::Null, rows))
                }
            };
        }
        let varying: Vec<_> =
            operands.iter().enumerate().filter(|(_, column)| !is_constant(column)).collect();
        let mut results = ColumnBuilder::with_capacity(rows.len());
        for (position, &row) in rows.iter().enumerate() {
            for &(index, column) in &varying {
                cells[index] = column.cell(position);
            }
            match definition(&cells, &mut self.scratch) {
                Ok(cell) => {
                    let bytes = shallow_bytes(cell);
                    results.push(cell);
                    self.produce(bytes)?;
                }
                Err(fault) => {
                    self.produce(fault.value.len())?;
                    self.fail(row, fault);
                    results.push(Cell::Null);
                }
            }
        }
        Ok(Arc::new(results.finish()))
    }
}

pub(super) fn is_constant(column: &Column) -> bool {
    matches!(column.data, Data::Constant(..))
}

/// Roughly what a new value takes, beyond its place in a column.
#[inline]
pub fn shallow_bytes(cell: Cell<'_>) -> usize {
    match cell {
        Cell::String(text) => text.len(),
        Cell::Bytes(bytes) => bytes.len(),
        Cell::Array(items) => items.len() * ELEMENT_BYTES,
        Cell::Map(map) => map.len() * 2 * ELEMENT_BYTES,
        _ => 0,
    }
}
