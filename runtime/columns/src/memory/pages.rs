//! Huge pages for large tables that are read at random, where nearly every access would miss the address cache.
//!
//! The allocator turns them off for the whole process, since they would double what a streaming job takes.

const HUGE_PAGE: usize = 2 << 20;

/// Lets [`make_room`] have its way from now on.
pub(super) fn allow_huge() {
    #[cfg(target_os = "linux")]
    // SAFETY: this clears a flag of the process, and takes no pointer. A refusal only costs speed.
    unsafe {
        libc::prctl(libc::PR_SET_THP_DISABLE, 0_usize, 0_usize, 0_usize, 0_usize)
    };
}

/// Makes `table` able to hold `len` items, at least doubling it if it must grow.
pub fn make_room<T>(table: &mut Vec<T>, len: usize) {
    if len > table.capacity() {
        let mut larger = Vec::with_capacity(len.max(2 * table.capacity()));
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
