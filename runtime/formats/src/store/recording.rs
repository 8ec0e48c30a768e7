//! A copy of an input that can be read only once, for a run that must read it again.

use std::fmt::{self, Debug, Formatter};
use std::io::{self, Cursor, Read};
use std::sync::Arc;

use clinker_columns::error::{Result, RunError};
use clinker_columns::memory::{Frame, Memory};

const FRAME_BYTES: usize = 256 << 10;

/// How much stays in memory. The rest goes to the spill files.
const RESIDENT_BYTES: usize = 4 << 20;

/// All the bytes of a pipe. Clones share them.
#[derive(Clone)]
pub struct Recording(Arc<[Frame]>);

impl Recording {
    /// Reads `input` to its end. `unreadable` makes the error for a failed read.
    pub fn of(
        mut input: impl Read,
        memory: &Memory,
        unreadable: impl Fn(&io::Error) -> RunError,
    ) -> Result<Self> {
        let (holder, mut frames, mut piece) =
            (memory.budget().capped_holder(RESIDENT_BYTES), Vec::new(), Vec::new());
        loop {
            piece.clear();
            input
                .by_ref()
                .take(FRAME_BYTES as u64)
                .read_to_end(&mut piece)
                .map_err(|cause| unreadable(&cause))?;
            frames.push(memory.store(&holder, &piece)?);
            if piece.len() < FRAME_BYTES {
                return Ok(Self(frames.into()));
            }
        }
    }

    /// Reads it from the start.
    pub fn play(&self) -> impl Read + Send + use<> {
        Playback { recording: self.clone(), next: 0, frame: Cursor::default() }
    }
}

struct Playback {
    recording: Recording,
    next: usize,
    frame: Cursor<Vec<u8>>,
}

impl Read for Playback {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.frame.position() == self.frame.get_ref().len() as u64
            && let Some(frame) = self.recording.0.get(self.next)
        {
            self.frame =
                Cursor::new(frame.read().map_err(|error| io::Error::other(error.message))?.into_owned());
            self.next += 1;
        }
        self.frame.read(out)
    }
}

impl Debug for Recording {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        out.debug_struct("Recording").finish_non_exhaustive()
    }
}
