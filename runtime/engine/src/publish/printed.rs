//! What console sinks and previews write. It is kept until the run has succeeded, so that sinks do not
//! interleave and a failed run prints no records.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::sync::Mutex;

use clinker_columns::error::{Result, RunError};
use clinker_columns::memory::ByteLog;
use clinker_columns::sync::lock;

use super::local::{Permissions, Replacement, open_device};
use crate::committer::Committer;
use crate::context::Context;

const PIECE_BYTES: usize = 1 << 20;

/// The bytes that will go to standard output, or to the file of a preview.
#[derive(Default)]
pub struct Printed {
    /// By the place of the sink's declaration.
    sinks: Mutex<BTreeMap<u32, ByteLog>>,
}

impl Printed {
    pub fn add(&self, declared: u32, bytes: ByteLog) {
        lock(&self.sinks).insert(declared, bytes);
    }

    /// Passes all the bytes to `write` in large pieces. The inner result is that of `write`.
    fn copy(
        &self,
        context: &Context<'_>,
        mut write: impl FnMut(&[u8]) -> io::Result<()>,
    ) -> Result<io::Result<()>> {
        let sinks = lock(&self.sinks);
        let mut frames = sinks.values().flat_map(ByteLog::drain).peekable();
        let mut piece = Vec::new();
        while let Some(frame) = frames.next() {
            piece.extend_from_slice(&frame.read()?);
            if piece.len() >= PIECE_BYTES || frames.peek().is_none() {
                let written = write(&piece);
                context.check_cancelled()?;
                if written.is_err() {
                    return Ok(written);
                }
                piece.clear();
            }
        }
        Ok(Ok(()))
    }
}

impl Committer for Printed {
    /// Printing can fail or wait for ever, so it is done before anything is committed.
    fn prepare(&self, context: &Context<'_>) -> Result<()> {
        if let Some(path) = context.options.preview.as_ref().and_then(|preview| preview.output.as_ref()) {
            let failed = |cause| RunError::file("write", path.display(), &cause);
            if let Some(mut device) = open_device(path).map_err(failed)? {
                return self.copy(context, |bytes| device.write_all(bytes))?.map_err(failed);
            }
            let mut file = Replacement::begin(path, Permissions::Inherited).map_err(failed)?;
            return self
                .copy(context, |bytes| file.append(bytes))?
                .and_then(|()| file.commit())
                .map_err(failed);
        }
        // Whatever reads standard output may have stopped reading.
        let to_stdout = |bytes: &[u8]| {
            let (mut out, bytes) = (context.host.standard_output()?, bytes.to_vec());
            context.options.cancellation.abandonable(move || out.write_all(&bytes).and_then(|()| out.flush()))
        };
        match self.copy(context, to_stdout)? {
            // A reader such as `head` has seen all that it wants. But no later increment would print the rest.
            Err(cause) if cause.kind() == io::ErrorKind::BrokenPipe && !context.advances_state() => Ok(()),
            written => written
                .map_err(|cause| RunError::transient(format!("cannot write to standard output: {cause}"))),
        }
    }

    fn commit(&self) -> Result<()> {
        Ok(())
    }

    fn may_have_committed(&self) -> bool {
        false
    }
}
