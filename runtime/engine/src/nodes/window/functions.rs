//! The window functions that fold a partition's values, in its order, into one.

use std::cmp::Ordering;

use clinker_plan::operators::WindowFunction;
use clinker_plan::{Cell, Value};
use clinker_semantics::fault::{Fault, Outcome};
use clinker_semantics::order::{compare, write_key};
use clinker_semantics::scalar::operators::truth;
use foldhash::HashSet;

use crate::grouping::{ExactSum, weight};

pub fn collects(function: WindowFunction) -> bool {
    matches!(function, WindowFunction::Collect | WindowFunction::Distinct)
}

/// One call's state for one partition.
pub struct Fold {
    function: WindowFunction,
    /// How many values have counted.
    count: u64,
    /// The result so far of a function that picks a value, or of a test.
    value: Value,
    floats: f64,
    ints: i128,
    exact: ExactSum,
    has_float: bool,
    has_decimal: bool,
    items: Vec<Value>,
    seen: HashSet<Vec<u8>>,
    /// Roughly the memory of `items`.
    pub weight: usize,
    /// The first fault among the values that the call needed.
    fault: Option<Box<Fault>>,
}

impl Fold {
    pub fn new(function: WindowFunction) -> Self {
        let value = match function {
            WindowFunction::Any | WindowFunction::NotExists => Value::Bool(false),
            WindowFunction::Every => Value::Bool(true),
            _ => Value::Null,
        };
        let (count, floats, ints, exact, has_float, has_decimal, items, seen, weight, fault) =
            Default::default();
        Self {
            function,
            count,
            value,
            floats,
            ints,
            exact,
            has_float,
            has_decimal,
            items,
            seen,
            weight,
            fault,
        }
    }

    /// Takes the next row's argument, and that argument's fault.
    #[inline]
    pub fn add(&mut self, cell: Cell<'_>, fault: Cell<'_>) {
        use WindowFunction::*;
        let function = self.function;
        match function {
            First if self.count > 0 => {}
            First | Last => (self.count, self.value, self.fault) = (1, cell.into(), Fault::from_cell(fault)),
            _ if self.fault.is_some() => {}
            _ if !matches!(fault, Cell::Null) => self.fault = Fault::from_cell(fault),
            Count => self.count += 1,
            Any | NotExists => self.test(cell, true),
            Every => self.test(cell, false),
            _ if matches!(cell, Cell::Null) => {}
            Sum | CumulativeSum | Avg => self.add_number(cell),
            Min => self.offer(cell, Ordering::Less),
            Max => self.offer(cell, Ordering::Greater),
            Distinct if !self.is_new(cell) => {}
            Collect | Distinct => {
                self.weight += weight(cell);
                self.items.push(cell.into());
            }
            Lag | Lead | RowNumber | Rank | DenseRank => {
                unreachable!("these depend on the row's position alone")
            }
        }
    }

    /// One row that has the value `decider` settles the result.
    fn test(&mut self, cell: Cell<'_>, decider: bool) {
        if self.value != Value::Bool(decider) && truth(cell) != Some(!decider) {
            self.value = truth(cell).into();
        }
    }

    fn add_number(&mut self, cell: Cell<'_>) {
        match cell.approximated() {
            Cell::Int(value) => {
                self.floats += value as f64;
                self.ints += i128::from(value);
                self.exact.add(cell);
            }
            Cell::Float(value) => (self.floats, self.has_float) = (self.floats + value, true),
            Cell::Decimal(value) => {
                self.has_decimal = true;
                self.exact.add_decimal(value);
            }
            _ => return,
        }
        self.count += 1;
    }

    fn offer(&mut self, cell: Cell<'_>, better: Ordering) {
        if self.value.is_null() || compare(cell, (&self.value).into()) == better {
            self.value = cell.into();
        }
    }

    fn is_new(&mut self, cell: Cell<'_>) -> bool {
        let mut key = Vec::new();
        write_key(cell, &mut key);
        self.seen.insert(key)
    }

    /// The result for the rows so far. It takes the items of an array.
    pub fn result(&mut self) -> Outcome<Value> {
        use WindowFunction::*;
        if let Some(fault) = &self.fault {
            return Err(fault.clone());
        }
        match self.function {
            Count => Ok(Value::Int(self.count as i64)),
            Sum | CumulativeSum | Avg if self.count == 0 => Ok(Value::Null),
            _ if self.has_decimal && self.has_float => Err(Fault::new(
                "the partition has both decimals and floats; convert with `.to_string().to_decimal()` or `.to_float()`",
            )),
            Sum | CumulativeSum if self.has_decimal => self.exact.sum(),
            Avg if self.has_decimal => self.exact.average(),
            Sum | CumulativeSum if self.has_float => Ok(self.floats.into()),
            Sum | CumulativeSum if self.ints as f64 as i128 == self.ints => Ok((self.ints as f64).into()),
            Sum | CumulativeSum => Err(Fault::new(format!(
                "a window's total of ints is a float, and no float holds {}; call `.to_decimal()` on the argument",
                self.ints
            ))),
            Avg if !self.has_float => Ok((self.ints as f64 / self.count as f64).into()),
            Avg => Ok((self.floats / self.count as f64).into()),
            Collect | Distinct => Ok(std::mem::take(&mut self.items).into()),
            NotExists => Ok(truth((&self.value).into()).map(|any| !any).into()),
            _ => Ok(self.value.clone()),
        }
    }
}
