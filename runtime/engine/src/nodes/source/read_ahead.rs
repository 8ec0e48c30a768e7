//! Opens a source's small files before their turn. Only one thread at a time can open the next file, and with
//! thousands of them that would be most of the run.

use std::mem;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use clinker_columns::sync::lock;
use clinker_formats::input_file::{InputFile, OpenInput};
use clinker_plan::source::Source;

use crate::run::Run;

/// How many files beyond those that are open a store is told of. Each may take a connection or a handle.
const ANNOUNCED_FILES: usize = 16;

/// The files of one source, in order.
pub struct ReadAhead<'r> {
    run: &'r Run<'r>,
    source: &'r Source,
    files: Vec<(&'r InputFile, Mutex<State>)>,
    /// The index of the first file that its store has not been told of.
    unannounced: AtomicUsize,
}

enum State {
    Waiting,
    Open(Arc<OpenInput>),
    Taken,
}

impl<'r> ReadAhead<'r> {
    pub fn new(run: &'r Run<'r>, source: &'r Source, files: impl Iterator<Item = &'r InputFile>) -> Self {
        Self {
            run,
            source,
            files: files.map(|file| (file, Mutex::new(State::Waiting))).collect(),
            unannounced: AtomicUsize::new(0),
        }
    }

    /// Opens a file that is soon due after the one at `index`, and settles its dialect. Whatever fails here fails
    /// again in its turn.
    pub fn look_beyond(&self, index: usize) {
        let end = self.files.len().min(index + 2 * self.run.threads + ANNOUNCED_FILES);
        for (file, state) in &self.files[self.unannounced.fetch_max(end, Relaxed).min(end)..end] {
            if let State::Waiting = *lock(state) {
                file.will_open();
            }
        }
        let Some((file, state)) = self.files.get(index + 2 * self.run.threads) else { return };
        let mut state = lock(state);
        if let State::Waiting = *state
            && let Ok(Some(open)) = file.hold()
            && open.version.len <= self.run.options.block_bytes as u64
        {
            let node = &self.run.plan.node(file.source).name;
            clinker_formats::prepare(self.run.reading(node, self.source, file));
            *state = State::Open(open);
        }
    }

    /// Claims the file at `index`. If it is open, it stays so while the result lives.
    pub fn take(&self, index: usize) -> Option<Arc<OpenInput>> {
        if let State::Open(open) = mem::replace(&mut *lock(&self.files[index].1), State::Taken) {
            Some(open)
        } else {
            None
        }
    }
}
