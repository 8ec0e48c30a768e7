//! Records that failed: whether they stop the run, and the files that list them.

mod failure;

pub use failure::{Category, Failure, FailureKind};

#[derive(Default)]
pub struct DeadLetters {}
