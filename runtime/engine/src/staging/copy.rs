//! Copies one file, and makes sure that the copy is of one version of it.

use std::io::{self, Read, Write};

use clinker_columns::cancel::Cancellation;
use clinker_columns::error::{Result, RunError};
use clinker_formats::store::Metadata;

use super::Original;
use super::area::{Area, HeldCopy};

const PIECE_BYTES: u64 = 1 << 20;

/// Copies `original` into `area` as `name`. Also returns what the original was like. With `verifies`, it is read again
/// and compared.
pub(super) fn copy(
    original: &Original,
    name: &str,
    area: &mut Area,
    verifies: bool,
    cancellation: &Cancellation,
) -> Result<(HeldCopy, Metadata)> {
    let about = &original.about;
    let unwritable = |cause| {
        RunError::transient(format!("{about} cannot be copied to the staging folder: {cause}"))
            .help("free some space there, or choose another `dir` under `[storage.staging]`")
    };
    let (before, mut file) = (original.stat()?, area.create(name).map_err(unwritable)?);
    let (mut copied, mut again) = (blake3::Hasher::new(), blake3::Hasher::new());
    let len = read(original, cancellation, |piece| {
        copied.update(if verifies { piece } else { &[] });
        file.write_all(piece).map_err(unwritable)
    })?;
    if verifies {
        read(original, cancellation, |piece| Ok(_ = again.update(piece)))?;
    }
    let after = original.stat()?;
    let change = match () {
        _ if len != before.len || after.len != before.len => "its size changed",
        _ if after.modified != before.modified => "its modification time moved",
        _ if after.etag != before.etag => "its ETag changed",
        _ if again.finalize() != copied.finalize() => "a second reading gave other bytes",
        _ => {
            // A later run trusts a copy by its size and time, so its bytes must be on the disk before its name is.
            before.modified.map_or(Ok(()), |time| file.set_modified(time)).map_err(unwritable)?;
            let copy = file.sync_all().and_then(|()| area.publish(name, file)).map_err(unwritable)?;
            return Ok((copy, before));
        }
    };
    Err(RunError::unavailable(format!("{about} did not stay the same while it was staged: {change}"))
        .code("E335")
        .help("have its writer finish first, or check the mount, and run again"))
}

/// Gives `take` the whole of `original`, piece by piece, and returns its length.
fn read(
    original: &Original,
    cancellation: &Cancellation,
    mut take: impl FnMut(&[u8]) -> Result<()>,
) -> Result<u64> {
    let Original { store, path, about, .. } = original;
    let input = store.open(path).and_then(|file| match file {
        Some(file) => file.read_from(0),
        None => store.open_stream(path, cancellation),
    });
    let (mut input, mut piece, mut len) = (input.map_err(|cause| unreadable(about, &cause))?, Vec::new(), 0);
    loop {
        cancellation.check()?;
        piece.clear();
        if input
            .by_ref()
            .take(PIECE_BYTES)
            .read_to_end(&mut piece)
            .map_err(|cause| unreadable(about, &cause))?
            == 0
        {
            return Ok(len);
        }
        len += piece.len() as u64;
        take(&piece)?;
    }
}

pub(super) fn unreadable(about: &str, cause: &io::Error) -> RunError {
    RunError::unavailable(format!("{about} cannot be read for staging: {cause}")).caused_by(cause)
}
