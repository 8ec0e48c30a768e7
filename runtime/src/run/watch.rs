//! What readers tell whoever watches them, besides their records.

use std::sync::{Arc, Mutex};

use super::Counter;

#[derive(Debug, Default)]
pub struct Watch {
    /// How much of the input files has been read, as they are saved.
    pub bytes: Arc<Counter>,
    /// If this is given, warnings are kept here and not printed.
    pub warnings: Option<Mutex<Vec<String>>>,
}
