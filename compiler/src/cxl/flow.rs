//! The facts about each name at the point that the checker has reached.

use clinker_plan::expr::{ExprId, Local};
use clinker_plan::{Schema, Slot};
use foldhash::HashMap;

use crate::model::{Facts, Narrowing, Place};

/// The facts about the input's columns, the locals and the emitted columns, narrowed by the enclosing conditions.
pub(super) struct Flow {
    pub columns: Vec<Facts>,
    /// By local, with the value of a `let`.
    locals: Vec<(Facts, Option<ExprId>)>,
    emits: Emits,
    /// The emits that reach each record that a block yields.
    yielded: Vec<Emits>,
    /// What narrowing has replaced, the latest last.
    replaced: Vec<(Place, Facts)>,
}

/// The latest emit of each column, with the name that it copies, if that is all it does.
type Emits = HashMap<Slot, (Facts, Option<Place>)>;

/// The state at the start of an `emit each` block.
pub(super) struct BlockStart(Emits, usize);

impl Flow {
    /// `facts` are about the first columns of `input`.
    pub fn new(input: &Schema, facts: &[Facts]) -> Self {
        let mut columns = facts.to_vec();
        columns.resize(input.fields.len(), Facts::default());
        Self {
            columns,
            locals: Vec::new(),
            emits: Emits::default(),
            yielded: Vec::new(),
            replaced: Vec::new(),
        }
    }

    pub fn facts(&self, place: Place) -> Facts {
        let found = match place {
            Place::Column(slot) => self.columns.get(slot.index()),
            Place::Emitted(slot) => self.emits.get(&slot).map(|(facts, _)| facts),
            Place::Local(local) => self.locals.get(local.0 as usize).map(|(facts, _)| facts),
        };
        found.cloned().unwrap_or_default()
    }

    fn facts_mut(&mut self, place: Place) -> Option<&mut Facts> {
        match place {
            Place::Column(slot) => self.columns.get_mut(slot.index()),
            Place::Emitted(slot) => self.emits.get_mut(&slot).map(|(facts, _)| facts),
            Place::Local(local) => self.locals.get_mut(local.0 as usize).map(|(facts, _)| facts),
        }
    }

    /// Gives `local` its facts and, if it is a `let`, its value.
    pub fn bind(&mut self, local: Local, facts: Facts, value: Option<ExprId>) {
        self.locals.resize(local.0 as usize, Default::default());
        self.locals.push((facts, value));
    }

    /// The value of a `let`.
    pub fn value_of(&self, local: Local) -> Option<ExprId> {
        self.locals.get(local.0 as usize)?.1
    }

    /// Records an `emit`. If it only copies a name, a later `filter` on that name narrows the column too.
    pub fn emit(&mut self, slot: Slot, facts: Facts, copies: Option<Place>) {
        self.emits.insert(slot, (facts, copies.filter(|place| !matches!(place, Place::Emitted(_)))));
    }

    /// Narrows the names, until [`restore`](Self::restore) is given an earlier mark.
    pub fn assume(&mut self, narrowing: &Narrowing) {
        for (place, constraint) in narrowing.constraints() {
            let Some(facts) = self.facts_mut(place) else { continue };
            let earlier = std::mem::replace(facts, constraint.applied(facts));
            self.replaced.push((place, earlier));
        }
    }

    pub fn mark(&self) -> usize {
        self.replaced.len()
    }

    /// Undoes what has been assumed since `mark`.
    pub fn restore(&mut self, mark: usize) {
        for (place, earlier) in self.replaced.split_off(mark).into_iter().rev() {
            if let Some(facts) = self.facts_mut(place) {
                *facts = earlier;
            }
        }
    }

    pub fn enter_block(&self) -> BlockStart {
        BlockStart(self.emits.clone(), self.yielded.len())
    }

    /// Ends an `emit each` block. Only an innermost block yields records.
    pub fn leave_block(&mut self, BlockStart(earlier, yields): BlockStart) {
        let emits = std::mem::replace(&mut self.emits, earlier);
        self.yielded.extend((self.yielded.len() == yields).then_some(emits));
    }

    /// The facts about the `width` columns of the output. `passed` gives the input column that one starts as.
    pub fn output(&self, width: usize, passed: impl Fn(Slot) -> Option<Slot>) -> Vec<Facts> {
        let in_record = |emits: &Emits| {
            let unchanged = |slot| self.columns.get(passed(Slot(slot))?.index()).cloned();
            let mut columns =
                Vec::from_iter((0..width as u32).map(|slot| unchanged(slot).unwrap_or_default()));
            for (slot, (facts, copied)) in emits.iter().filter(|(slot, _)| slot.index() < width) {
                columns[slot.index()] =
                    copied.map_or_else(|| facts.clone(), |copied| facts.meet(&self.facts(copied)));
            }
            columns
        };
        let join = |(all, own): (Facts, Facts)| if all == own { all } else { all.join(&own) };
        let records = self.yielded.iter().map(in_record);
        let joined = records.reduce(|all, own| all.into_iter().zip(own).map(join).collect());
        joined.unwrap_or_else(|| in_record(&self.emits))
    }
}
