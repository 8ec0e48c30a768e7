//! What console sinks and previews write. It is kept until the run has succeeded, so that sinks do not
//! interleave and a failed run prints no records.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::sync::Mutex;

use crate::error::{Result, RunError};
use crate::memory::ByteLog;
use crate::run::{Run, lock};

#[derive(Default)]
pub struct Printed {
    /// By the place of the sink's declaration.
    sinks: Mutex<BTreeMap<u32, ByteLog>>,
}

impl Printed {
    pub(super) fn add(&self, declared: u32, bytes: ByteLog) {
        lock(&self.sinks).insert(declared, bytes);
    }
}

/// Writes it all to standard output, or to the preview's file.
pub fn print(run: &Run<'_>) -> Result<()> {
    match run.options.preview.as_ref().and_then(|preview| preview.output.as_ref()) {
        Some(path) => {
            let failed = |cause| RunError::file("write", path.display(), &cause);
            copy(run, &mut File::create(path).map_err(failed)?)?.map_err(failed)
        }
        None => match copy(run, &mut io::stdout().lock())? {
            // A reader such as `head` has seen all that it wants.
            Err(cause) if cause.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            written => {
                written.map_err(|cause| RunError::io(format!("cannot write to standard output: {cause}")))
            }
        },
    }
}

/// The inner result is that of writing to `out`.
fn copy(run: &Run<'_>, out: &mut dyn Write) -> Result<io::Result<()>> {
    for frame in lock(&run.printed.sinks).values().flat_map(ByteLog::drain) {
        run.check_interrupt()?;
        if let Err(cause) = out.write_all(&frame.read()?) {
            return Ok(Err(cause));
        }
    }
    Ok(out.flush())
}
