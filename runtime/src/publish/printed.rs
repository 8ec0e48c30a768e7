//! What console sinks and previews write. It is kept until the run has succeeded, so that sinks do not
//! interleave and a failed run prints no records.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::sync::Mutex;

use clinker_plan::paths::Replacement;

use crate::context::Context;
use crate::error::{Result, RunError};
use crate::memory::ByteLog;
use crate::sync::lock;

const PIECE_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct Printed {
    /// By the place of the sink's declaration.
    sinks: Mutex<BTreeMap<u32, ByteLog>>,
}

impl Printed {
    pub fn add(&self, declared: u32, bytes: ByteLog) {
        lock(&self.sinks).insert(declared, bytes);
    }
}

/// Writes it all to standard output, or to the preview's file.
pub fn print(context: &Context<'_>, printed: &Printed) -> Result<()> {
    if let Some(path) = context.options.preview.as_ref().and_then(|preview| preview.output.as_ref()) {
        let failed = |cause| RunError::file("write", path.display(), &cause);
        // `/dev/stdout` passes for a regular file while it is redirected to one.
        if path.starts_with("/dev/fd")
            || path.parent() == Some("/dev".as_ref())
            || (path.exists() && !path.is_file())
        {
            let mut stream = File::options().append(true).open(path).map_err(failed)?;
            return copy(context, printed, |bytes| stream.write_all(bytes))?.map_err(failed);
        }
        let mut file = Replacement::begin(path).map_err(failed)?;
        return copy(context, printed, |bytes| file.write_all(bytes))?
            .and_then(|()| file.commit())
            .map_err(failed);
    }
    // Whatever reads standard output may have stopped reading.
    let to_stdout = |bytes: &[u8]| {
        let (mut out, bytes) = (context.host.standard_output()?, bytes.to_vec());
        context.options.cancellation.abandonable(move || out.write_all(&bytes).and_then(|()| out.flush()))
    };
    match copy(context, printed, to_stdout)? {
        // A reader such as `head` has seen all that it wants.
        Err(cause) if cause.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.map_err(|cause| RunError::io(format!("cannot write to standard output: {cause}"))),
    }
}

/// The inner result is that of `write`, which is given large pieces.
fn copy(
    context: &Context<'_>,
    printed: &Printed,
    mut write: impl FnMut(&[u8]) -> io::Result<()>,
) -> Result<io::Result<()>> {
    let sinks = lock(&printed.sinks);
    let mut frames = sinks.values().flat_map(ByteLog::drain).peekable();
    let mut piece = Vec::new();
    while let Some(frame) = frames.next() {
        piece.extend_from_slice(&frame.read()?);
        if piece.len() >= PIECE_BYTES || frames.peek().is_none() {
            let written = write(&piece);
            context.check_interrupt()?;
            if written.is_err() {
                return Ok(written);
            }
            piece.clear();
        }
    }
    Ok(Ok(()))
}
