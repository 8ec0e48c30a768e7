//! The allocator, and what keeps its spare memory within a run's limit.

use std::time::Duration;

use clinker_engine::peak_resident_bytes;

/// Blocks and small strings come and go on every thread, which the system allocator does at half the speed.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A process is not expected to grow by more in a microsecond.
const FASTEST_GROWTH: u64 = 8 << 10;
const SHORTEST_WAIT: Duration = Duration::from_millis(2);

/// The allocator keeps freed memory for some seconds, which saves page faults, but can double the peak of a run that
/// spills. This makes it give memory back at once, from when the process has grown to `limit` bytes.
pub fn keep_within(limit: u64) {
    let watch = move || {
        while let Some(peak) = peak_resident_bytes() {
            if peak >= limit {
                mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 0);
                return mimalloc::collect(true);
            }
            std::thread::sleep(Duration::from_micros((limit - peak) / FASTEST_GROWTH).max(SHORTEST_WAIT));
        }
    };
    // Without the thread the run is still right.
    let _ = std::thread::Builder::new().name("allocator".into()).spawn(watch);
}
