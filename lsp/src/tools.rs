//! What the server asks of the program around it: all that reads data or runs a plan.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use clinker_compiler::editor::{GuessedColumn, Samples, Snapshot};

/// Each method may take long, and is called on a thread of its own.
pub trait Tools: Send + Sync {
    /// The samples of the pipeline, or none if it has an error. The run stops once `cancelled` is set.
    fn samples(&self, pipeline: &Snapshot, cancelled: Arc<AtomicBool>) -> Samples;

    /// What `clinker preview` prints for a node of the pipeline.
    fn preview(&self, pipeline: &Snapshot, node: &str) -> String;

    /// What `clinker test` prints for one test of the test file.
    fn test(&self, tests: &Snapshot, name: &str) -> String;

    /// The columns that `clinker init` would declare for `file`, if it finds that to be of the `format`.
    fn columns(&self, file: &Path, format: &str) -> Vec<GuessedColumn>;
}
