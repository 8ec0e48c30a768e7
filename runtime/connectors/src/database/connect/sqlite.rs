//! Opens a SQLite file.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use clinker_columns::cancel::{Cancellation, POLL};
use clinker_engine::database::Access;
use clinker_plan::database::Parameters;
use rusqlite::{Connection, OpenFlags};

use crate::database::session::DbResult;
use crate::database::sqlite::cause;
use crate::database::worker::CANCELLATION;

/// How long another program may hold the file's lock.
const LOCK_WAIT: Duration = Duration::from_secs(10);

/// A file that this run made. It goes again unless something was committed to it.
pub struct NewFile(PathBuf);

impl Drop for NewFile {
    fn drop(&mut self) {
        // A journal shows that another run has begun to fill it.
        let mut journal = self.0.clone().into_os_string();
        journal.push("-journal");
        if fs::metadata(&self.0).is_ok_and(|file| file.len() == 0) && !Path::new(&journal).exists() {
            fs::remove_file(&self.0).ok();
        }
    }
}

/// The connection, the file if this call made it, and its canonical path.
pub fn connect(
    path: &Path,
    parameters: &Parameters,
    access: Access,
) -> DbResult<(Connection, Option<NewFile>, PathBuf)> {
    let mode = parameters.get(&["mode"]).unwrap_or("rwc");
    let file = match (access == Access::Write && mode == "rwc").then(|| fs::File::create_new(path)) {
        Some(Ok(_)) => Some(NewFile(path.to_owned())),
        Some(Err(error)) if error.kind() == io::ErrorKind::NotFound => {
            return Err("its folder does not exist".to_owned());
        }
        Some(Err(error)) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error.to_string()),
        _ => None,
    };
    let path = fs::canonicalize(path).map_err(|error| error.to_string())?;
    // By default a source too opens it for writing, as only then can SQLite undo what a killed writer left half done.
    let flags =
        if mode == "ro" { OpenFlags::SQLITE_OPEN_READ_ONLY } else { OpenFlags::SQLITE_OPEN_READ_WRITE };
    let mut connection =
        Connection::open_with_flags(&path, flags | OpenFlags::SQLITE_OPEN_NO_MUTEX).map_err(cause)?;
    connection.busy_handler(Some(wait_for_lock)).map_err(cause)?;
    Ok((connection, file, path))
}

fn wait_for_lock(attempts: i32) -> bool {
    std::thread::sleep(POLL);
    CANCELLATION.with_borrow(Cancellation::check).is_ok() && POLL * attempts.unsigned_abs() < LOCK_WAIT
}
