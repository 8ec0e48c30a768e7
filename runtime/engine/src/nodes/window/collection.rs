//! `collect` and `distinct`: the values of a partition, or of a frame that moves through it, as an array.

use std::collections::VecDeque;

use clinker_plan::operators::WindowFunction;
use clinker_plan::{Cell, Value};
use clinker_semantics::fault::{Fault, Outcome};
use clinker_semantics::order::write_key;
use foldhash::HashMap;

use crate::grouping::weight;

pub fn collects(function: WindowFunction) -> bool {
    matches!(function, WindowFunction::Collect | WindowFunction::Distinct)
}

/// The values of some consecutive rows, without the nulls. Rows are known by their position.
#[derive(Default)]
pub struct Collection {
    is_distinct: bool,
    /// Whether rows may leave, so that a repeated value may yet be the first of its kind.
    slides: bool,
    start: usize,
    items: VecDeque<Item>,
    /// For `distinct`, the latest row that has each value.
    latest: HashMap<Vec<u8>, usize>,
    key: Vec<u8>,
    faults: VecDeque<(usize, Box<Fault>)>,
    /// Roughly the memory of `items`.
    pub weight: usize,
}

struct Item {
    position: usize,
    value: Value,
    /// For `distinct`, the nearest earlier row that has an equal value.
    repeats: Option<usize>,
}

impl Collection {
    /// `slides` says that [`start_at`](Self::start_at) may drop some rows and keep others.
    pub fn new(function: WindowFunction, slides: bool) -> Self {
        Self { is_distinct: function == WindowFunction::Distinct, slides, ..Self::default() }
    }

    /// Takes the next row's argument, and that argument's fault.
    pub fn add(&mut self, position: usize, cell: Cell<'_>, fault: Cell<'_>) {
        if !self.slides && !self.faults.is_empty() {
            return;
        }
        self.faults.extend(Fault::from_cell(fault).map(|fault| (position, fault)));
        if matches!(cell, Cell::Null) {
            return;
        }
        let repeats = if self.is_distinct { self.note(position, cell) } else { None };
        if self.slides || repeats.is_none() {
            self.weight += weight(cell);
            self.items.push_back(Item { position, value: cell.into(), repeats });
        }
    }

    /// Makes `position` the latest row with this value, and returns the one that was.
    fn note(&mut self, position: usize, cell: Cell<'_>) -> Option<usize> {
        self.key.clear();
        write_key(cell, &mut self.key);
        match self.latest.get_mut(&self.key) {
            Some(latest) => Some(std::mem::replace(latest, position)),
            None => self.latest.insert(self.key.clone(), position),
        }
    }

    /// Drops the rows before `start`.
    pub fn start_at(&mut self, start: usize) {
        self.start = start;
        while self.faults.front().is_some_and(|(position, _)| *position < start) {
            self.faults.pop_front();
        }
        while let Some(item) = self.items.front().filter(|item| item.position < start) {
            self.weight -= weight((&item.value).into());
            if self.is_distinct {
                self.key.clear();
                write_key((&item.value).into(), &mut self.key);
                if self.latest.get(&self.key).is_some_and(|&latest| latest < start) {
                    self.latest.remove(&self.key);
                }
            }
            self.items.pop_front();
        }
    }

    pub fn result(&self) -> Outcome<Value> {
        if let Some((_, fault)) = self.faults.front() {
            return Err(fault.clone());
        }
        let firsts = self.items.iter().filter(|item| item.repeats.is_none_or(|earlier| earlier < self.start));
        Ok(firsts.map(|item| item.value.clone()).collect::<Vec<_>>().into())
    }
}
