//! SIGINT and SIGTERM ask a run to stop. It does so at its next check, and cleans up as after any failure.
//!
//! Publication has no check, so a signal cannot leave half of a set in place.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::Duration;

use signal_hook::consts::{SIGINT, SIGTERM};

use crate::error::{Result, RunError};

/// How often a thread that waits looks for a signal.
pub const POLL: Duration = Duration::from_millis(20);
/// Enough to make the thread that each read of a pipe starts cheap.
const PIPE_READ_BYTES: usize = 256 << 10;

static REQUESTED: OnceLock<Arc<AtomicBool>> = OnceLock::new();

/// Takes over the signals for the whole process.
pub fn install() -> Result<()> {
    let register = |signal, flag| {
        let refused = |cause| RunError::io(format!("cannot handle signal {signal}: {cause}"));
        signal_hook::flag::register(signal, flag).map(drop).map_err(refused)
    };
    // Caught, it turns the limit on a file's size into a failed write, after which the run cleans up.
    #[cfg(unix)]
    register(signal_hook::consts::SIGXFSZ, Arc::default())?;
    let requested = REQUESTED.get_or_init(Arc::default);
    [SIGINT, SIGTERM].into_iter().try_for_each(|signal| register(signal, requested.clone()))
}

/// Fails once the run has been asked to stop.
#[inline]
pub fn check() -> Result<()> {
    let requested = REQUESTED.get().is_some_and(|requested| requested.load(Relaxed));
    if requested { Err(RunError::interrupted()) } else { Ok(()) }
}

/// Does `work`, which may block for ever, on a thread that is left behind if the run is asked to stop.
pub fn abandonable<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    let (sender, receiver) = mpsc::channel();
    thread::Builder::new().spawn(move || sender.send(work()).is_ok())?;
    loop {
        let received = receiver.recv_timeout(POLL);
        // The same signal often ends the pipe's writer, and that is not the end of the input.
        check().map_err(io::Error::other)?;
        match received {
            Ok(result) => return result,
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return Err(io::Error::other("an I/O thread panicked")),
        }
    }
}

/// Opens a pipe or a terminal, which may keep its reader waiting, but not past a signal.
pub(crate) fn open_pipe(path: &Path) -> io::Result<Box<dyn Read + Send>> {
    let path = path.to_owned();
    abandonable(move || File::open(path)).map(pipe)
}

pub(crate) fn standard_input() -> io::Result<Box<dyn Read + Send>> {
    let file = crate::platform::standard_input()?;
    Ok(if file.metadata().is_ok_and(|metadata| metadata.is_file()) { Box::new(file) } else { pipe(file) })
}

fn pipe(file: File) -> Box<dyn Read + Send> {
    Box::new(BufReader::with_capacity(PIPE_READ_BYTES, Pipe(Some(Arc::new(file)))))
}

/// Holds the file until its end, which a terminal reports only once.
struct Pipe(Option<Arc<File>>);

impl Read for Pipe {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let (Some(file), wanted) = (self.0.clone(), out.len()) else { return Ok(0) };
        let bytes = abandonable(move || {
            let mut bytes = Vec::with_capacity(wanted);
            file.take(wanted as u64).read_to_end(&mut bytes).map(|_| bytes)
        })?;
        self.0.take_if(|_| bytes.len() < wanted);
        out[..bytes.len()].copy_from_slice(&bytes);
        Ok(bytes.len())
    }
}
