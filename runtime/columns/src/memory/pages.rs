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

/// Asks for huge pages wherever the allocator is about to hand out memory. The TPC-H queries, which turn over buffers of
/// a megabyte and soon end, take a seventh less time with them, for 10 MiB.
pub(super) fn advise_heap() {
    /// How far the allocator's arena is taken to reach around a fresh buffer.
    const REACH: usize = 128 << 20;
    let probe = Vec::<u8>::with_capacity(HUGE_PAGE);
    advise(probe.as_ptr().wrapping_sub(REACH), 2 * REACH);
}

/// Makes `table` able to hold `len` items, at least doubling it if it must grow.
pub fn make_room<T>(table: &mut Vec<T>, len: usize) {
    if len > table.capacity() {
        let leaps = IS_AMPLE.load(Relaxed) && LEAP * size_of_val(&table[..]) <= LEAP_BYTES;
        let mut larger = Vec::with_capacity(len.max(if leaps { LEAP } else { 2 } * table.capacity()));
        let room = larger.spare_capacity_mut();
        if size_of_val(room) >= HUGE_PAGE {
            advise(room.as_ptr().cast(), size_of_val(room));
        }
        larger.append(table);
        *table = larger;
    }
}

#[cfg(target_os = "linux")]
fn advise(start: *const u8, len: usize) {
    let start = start.cast_mut().cast::<libc::c_void>();
    let before = start.addr() % HUGE_PAGE;
    let len = (before + len).next_multiple_of(HUGE_PAGE);
    // SAFETY: this advice changes no byte and no permission, so it may reach the neighbours, and gaps. It may fail too.
    unsafe { libc::madvise(start.wrapping_byte_sub(before), len, libc::MADV_HUGEPAGE) };
}

#[cfg(not(target_os = "linux"))]
fn advise(_: *const u8, _: usize) {}
