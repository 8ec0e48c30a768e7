//! The allocator, and what keeps the memory that a run no longer uses from taking it over its limit.

use std::time::Duration;

use clinker_engine::{peak_resident_bytes, release_program_pages};

/// Blocks and small strings come and go on every thread, which the system allocator does at half the speed.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A process is not expected to grow by more bytes in a microsecond.
const FASTEST_GROWTH: u64 = 8 << 10;
const SHORTEST_WAIT: Duration = Duration::from_millis(2);
/// Beyond the limit, memory is given back again after each such growth.
const STEP_BYTES: u64 = 4 << 20;

/// Gives back unused memory, from when the process has grown to `limit` bytes. Until then the allocator keeps what is
/// freed for some seconds, which saves page faults, but can double the peak of a run that spills.
pub fn keep_within(limit: u64) {
    let watch = move || {
        let mut mark = limit;
        while let Some(peak) = peak_resident_bytes() {
            if peak >= mark {
                mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 0);
                mimalloc::collect(true);
                release_program_pages();
                mark = peak + STEP_BYTES;
            }
            std::thread::sleep(Duration::from_micros((mark - peak) / FASTEST_GROWTH).max(SHORTEST_WAIT));
        }
    };
    // Without the thread the run is still right.
    let _ = std::thread::Builder::new().name("allocator".into()).spawn(watch);
}

/// For a process that is about to end. The allocator would give its memory back piece by piece, and the system takes it at once.
pub fn prepare_to_exit() {
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, -1);
}
