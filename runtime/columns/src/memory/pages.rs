//! Huge pages for large tables that are read at random, where nearly every access would miss the address cache.
//!
//! The allocator turns them off for the whole process, since they would double what a streaming job takes.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

const HUGE_PAGE: usize = 2 << 20;
/// Where memory is ample, a table grows by this factor up to this size. Room that is never touched costs nothing,
/// while each copy that is left behind has been paid for page by page.
const LEAP: usize = 8;
const LEAP_BYTES: usize = 32 << 20;

static IS_AMPLE: AtomicBool = AtomicBool::new(false);

/// Lets [`make_room`] have its way from now on.
pub(super) fn allow_huge() {
    IS_AMPLE.store(true, Relaxed);
    #[cfg(target_os = "linux")]
    // SAFETY: this clears a flag of the process, and takes no pointer. A refusal only costs speed.
    unsafe {
        libc::prctl(libc::PR_SET_THP_DISABLE, 0_usize, 0_usize, 0_usize, 0_usize)
    };
}

/// Makes `table` able to hold `len` items, at least doubling it if it must grow.
pub fn make_room<T>(table: &mut Vec<T>, len: usize) {
    if len > table.capacity() {
        let leaps = IS_AMPLE.load(Relaxed) && LEAP * size_of_val(&table[..]) <= LEAP_BYTES;
        let mut larger = Vec::with_capacity(len.max(if leaps { LEAP } else { 2 } * table.capacity()));
        if size_of_val(larger.spare_capacity_mut()) >= HUGE_PAGE {
            advise(larger.spare_capacity_mut());
        }
        larger.append(table);
        *table = larger;
    }
}

#[cfg(target_os = "linux")]
fn advise<T>(untouched: &mut [T]) {
    let start = untouched.as_mut_ptr().cast::<libc::c_void>();
    let before = start.addr() % HUGE_PAGE;
    let len = (before + size_of_val(untouched)).next_multiple_of(HUGE_PAGE);
    // SAFETY: this advice changes no byte and no permission, so it may reach the neighbours. It may fail too.
    unsafe { libc::madvise(start.wrapping_byte_sub(before), len, libc::MADV_HUGEPAGE) };
}

#[cfg(not(target_os = "linux"))]
fn advise<T>(_: &mut [T]) {}
