//! Reads a pipe or a terminal, which may keep its reader waiting, but not past a cancellation.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;
use std::sync::Arc;

use clinker_columns::cancel::Cancellation;

/// Enough to make the thread that each read of a pipe starts cheap.
const READ_BYTES: usize = 256 << 10;

pub fn open(path: &Path, cancellation: &Cancellation) -> io::Result<Box<dyn Read + Send>> {
    let path = path.to_owned();
    cancellation.abandonable(move || File::open(path)).map(|file| pipe(file, cancellation))
}

pub fn standard_input(cancellation: &Cancellation) -> io::Result<Box<dyn Read + Send>> {
    let file = standard_input_file()?;
    Ok(if file.metadata().is_ok_and(|metadata| metadata.is_file()) {
        Box::new(file)
    } else {
        pipe(file, cancellation)
    })
}

fn pipe(file: File, cancellation: &Cancellation) -> Box<dyn Read + Send> {
    Box::new(BufReader::with_capacity(READ_BYTES, Pipe(Some(Arc::new(file)), cancellation.clone())))
}

/// Holds the file until its end, which a terminal reports only once.
struct Pipe(Option<Arc<File>>, Cancellation);

impl Read for Pipe {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let (Some(file), wanted) = (self.0.clone(), out.len()) else { return Ok(0) };
        let bytes = self.1.abandonable(move || {
            let mut bytes = Vec::with_capacity(wanted);
            file.take(wanted as u64).read_to_end(&mut bytes).map(|_| bytes)
        })?;
        self.0.take_if(|_| bytes.len() < wanted);
        out[..bytes.len()].copy_from_slice(&bytes);
        Ok(bytes.len())
    }
}

/// Standard input as a file of its own, without the standard library's lock and buffer.
pub fn standard_input_file() -> std::io::Result<std::fs::File> {
    #[cfg(unix)]
    let own = std::os::fd::AsFd::as_fd(&std::io::stdin()).try_clone_to_owned();
    #[cfg(windows)]
    let own = std::os::windows::io::AsHandle::as_handle(&std::io::stdin()).try_clone_to_owned();
    own.map(Into::into)
}
