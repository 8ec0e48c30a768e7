//! How the tables of an aggregate or a join grow.
//!
//! They do not ask for huge pages. A virtual machine can take milliseconds to supply each, which undoes what they save.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Where memory is ample, a table grows by this factor up to this size. Room that is never touched costs nothing,
/// while each copy that is left behind has been paid for page by page.
const LEAP: usize = 8;
const LEAP_BYTES: usize = 32 << 20;

static IS_AMPLE: AtomicBool = AtomicBool::new(false);

/// Lets [`make_room`] leap from now on.
pub(super) fn allow_leaps() {
    IS_AMPLE.store(true, Relaxed);
}

/// Makes `table` able to hold `len` items, at least doubling it if it must grow.
pub fn make_room<T>(table: &mut Vec<T>, len: usize) {
    if len > table.capacity() {
        let leaps = IS_AMPLE.load(Relaxed) && LEAP * size_of_val(&table[..]) <= LEAP_BYTES;
        let mut larger = Vec::with_capacity(len.max(if leaps { LEAP } else { 2 } * table.capacity()));
        larger.append(table);
        *table = larger;
    }
}
