//! Cuts a stream of combinations between driver rows, so that each row is judged on all of its own.

use std::borrow::Cow;

use clinker_columns::error::Result;
use clinker_columns::memory::{Spool, SpooledBatch};

use super::Join;
use super::combinations::Combinations;

/// A driver row whose combinations come in more pieces than this has the rest spooled.
const RESIDENT_PIECES: usize = 12;

/// Holds the combinations of the last driver row so far.
#[derive(Default)]
pub struct Cutter {
    driver: Option<u64>,
    resident: Vec<Combinations>,
    spool: Option<Spool>,
}

/// All the combinations of some driver rows.
pub struct Stretch {
    first: Vec<Combinations>,
    spooled: Vec<SpooledBatch>,
    last: Option<Combinations>,
}

impl Cutter {
    /// Takes the next combinations, and gives those of the driver rows that they show to have ended.
    pub fn cut(&mut self, next: Combinations, join: &Join<'_>) -> Result<Option<Stretch>> {
        let Some(&driver) = next.drivers.last() else { return Ok(None) };
        let (ended, open) = match next.drivers.partition_point(|&each| each < driver) {
            0 if self.driver.is_none_or(|open| open == driver) => (None, next),
            0 => (Some(self.finish(None)), next),
            start => (Some(self.finish(Some(next.slice(0..start)))), next.slice(start..next.len())),
        };
        self.driver = Some(driver);
        if self.resident.len() < RESIDENT_PIECES {
            self.resident.push(open);
        } else {
            self.spool.get_or_insert_with(|| Spool::new(&join.run.memory)).push(0, &open.flatten(join))?;
        }
        Ok(ended)
    }

    /// Gives all that it holds, and then `last`.
    pub fn finish(&mut self, last: Option<Combinations>) -> Stretch {
        let Self { resident, spool, .. } = std::mem::take(self);
        Stretch { first: resident, spooled: spool.map(|spool| spool.drain()).unwrap_or_default(), last }
    }
}

impl Stretch {
    /// May be called again, for another look.
    pub fn pieces<'a>(&'a self, join: &'a Join<'a>) -> impl Iterator<Item = Result<Cow<'a, Combinations>>> {
        let read = |spooled: &SpooledBatch| Ok(Cow::Owned(Combinations::unflatten(spooled.read()?, join)));
        let borrow = |piece| Ok(Cow::Borrowed(piece));
        self.first.iter().map(borrow).chain(self.spooled.iter().map(read)).chain(self.last.iter().map(borrow))
    }

    /// The only piece of the stretch, if no driver row has a second combination.
    pub fn singles(&self) -> Option<&Combinations> {
        self.last.as_ref().filter(|last| self.first.is_empty() && last.drivers.is_sorted_by(|a, b| a < b))
    }
}
