//! Batches of columns, the memory budget, spilling and sorting; and the errors, log and cancellation that every part
//! of a run shares.

pub mod batch;
pub mod cancel;
pub mod cpu;
pub mod error;
pub mod log;
pub mod memory;
pub mod order;
pub mod sync;
pub mod usage;
