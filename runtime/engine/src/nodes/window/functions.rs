//! The window functions that fold some consecutive rows of a partition, in its order, into one value.

use std::cmp::Ordering;

use clinker_plan::operators::WindowFunction;
use clinker_plan::{Cell, Value};
use clinker_semantics::fault::{Fault, Outcome};
use clinker_semantics::order::compare;
use clinker_semantics::scalar::operators::truth;
use clinker_semantics::sum::ExactSum;

/// One call's state for some consecutive rows.
#[derive(Clone)]
pub struct Fold {
    function: WindowFunction,
    /// How many values have counted.
    count: u64,
    /// The result so far of a function that picks a value, or of a test.
    value: Value,
    /// The total as floats are added in order, rounding at each step. `None` if they go to `exact`.
    floats: Option<f64>,
    ints: i128,
    exact: ExactSum,
    has_float: bool,
    has_decimal: bool,
    /// Whether the plan knows the scale of the argument.
    has_known_scale: bool,
    /// The first fault among the values that the call needed.
    fault: Option<Box<Fault>>,
}

impl Fold {
    /// A fold of no rows. Under a frame, which `is_framed` says, a total of floats is rounded only once.
    pub fn new(function: WindowFunction, is_framed: bool, has_known_scale: bool) -> Self {
        let value = match function {
            WindowFunction::Any | WindowFunction::NotExists => Value::Bool(false),
            WindowFunction::Every => Value::Bool(true),
            _ => Value::Null,
        };
        let (count, ints, exact, has_float, has_decimal, fault) = Default::default();
        let floats = (!is_framed).then_some(0.0);
        Self { function, count, value, floats, ints, exact, has_float, has_decimal, has_known_scale, fault }
    }

    /// Takes the next row's argument, and that argument's fault.
    #[inline]
    pub fn add(&mut self, cell: Cell<'_>, fault: Cell<'_>) {
        use WindowFunction::*;
        let function = self.function;
        match function {
            First | FirstValue if self.count > 0 => {}
            FillDown if matches!((cell, fault), (Cell::Null, Cell::Null)) => {}
            First | FirstValue | Last | LastValue | FillDown => {
                (self.count, self.value, self.fault) = (1, cell.into(), Fault::from_cell(fault))
            }
            _ if self.fault.is_some() => {}
            _ if !matches!(fault, Cell::Null) => self.fault = Fault::from_cell(fault),
            Rows => self.count += 1,
            Any | NotExists => self.test(cell, true),
            Every => self.test(cell, false),
            _ if matches!(cell, Cell::Null) => {}
            Count => self.count += 1,
            Sum | CumulativeSum | Avg => self.add_number(cell),
            Min | CumulativeMin => self.offer(cell, Ordering::Less),
            Max | CumulativeMax => self.offer(cell, Ordering::Greater),
            Collect | Distinct | Lag | Lead | RowNumber | Rank | DenseRank | Ntile => {
                unreachable!("these are no folds")
            }
        }
    }

    /// Takes the rows of `later`, which follow its own. Both are folds under a frame.
    #[inline]
    pub fn append(&mut self, later: &Self) {
        use WindowFunction::*;
        match self.function {
            FirstValue if self.count > 0 => {}
            LastValue if later.count == 0 => {}
            FirstValue | LastValue => self.clone_from(later),
            _ if self.fault.is_some() => {}
            _ if later.fault.is_some() => self.fault.clone_from(&later.fault),
            Rows | Count => self.count += later.count,
            Sum | Avg => {
                (self.count, self.ints) = (self.count + later.count, self.ints + later.ints);
                self.has_float |= later.has_float;
                self.has_decimal |= later.has_decimal;
                self.exact.absorb(&later.exact);
            }
            // An extreme or a verdict stands for all its rows.
            _ => self.add((&later.value).into(), Cell::Null),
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
                self.floats = self.floats.map(|total| total + value as f64);
                self.ints += i128::from(value);
                self.exact.add(cell);
            }
            Cell::Float(value) => {
                self.has_float = true;
                match &mut self.floats {
                    Some(total) => *total += value,
                    None => self.exact.add(cell),
                }
            }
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

    /// The result for the rows so far.
    pub fn result(&self) -> Outcome<Value> {
        use WindowFunction::*;
        if let Some(fault) = &self.fault {
            return Err(fault.clone());
        }
        match self.function {
            Rows | Count => Ok(Value::Int(self.count as i64)),
            Sum | CumulativeSum | Avg if self.count == 0 => Ok(Value::Null),
            _ if self.has_decimal && self.has_float => Err(Fault::new(
                "the partition has both decimals and floats; convert with `.to_string().to_decimal()` or `.to_float()`",
            )),
            Sum | CumulativeSum if self.has_decimal => self.exact.total(self.has_known_scale),
            Avg if self.has_decimal => self.exact.average(),
            Sum | CumulativeSum if self.has_float => {
                self.floats.map_or_else(|| self.exact.sum(), |total| Ok(total.into()))
            }
            Sum | CumulativeSum if self.ints as f64 as i128 == self.ints => Ok((self.ints as f64).into()),
            Sum | CumulativeSum => Err(Fault::new(format!(
                "a window's total of ints is a float, and no float holds {}; call `.to_decimal()` on the argument",
                self.ints
            ))),
            Avg if !self.has_float => Ok((self.ints as f64 / self.count as f64).into()),
            Avg => self
                .floats
                .map_or_else(|| self.exact.average(), |total| Ok((total / self.count as f64).into())),
            NotExists => Ok(truth((&self.value).into()).map(|any| !any).into()),
            _ => Ok(self.value.clone()),
        }
    }
}
