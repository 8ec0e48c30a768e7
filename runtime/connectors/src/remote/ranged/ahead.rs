//! Small files that are opened and fetched before their turn. Read one by one, each would cost a round trip or more.

use std::sync::{Arc, Mutex};

use clinker_columns::sync::lock;
use clinker_formats::store::{FileVersion, OpenFile};
use foldhash::HashMap;

use super::{RangeSource, RangedFile, Transfers};
use crate::remote::runtime::{Task, block_on, spawn};

/// A larger file spends more time in transfer than in waiting.
const SMALL_FILE_BYTES: u64 = 1 << 20;

type Opening = Task<Option<Arc<dyn OpenFile>>>;

/// The files of one store that are on their way, by key.
pub struct FilesAhead {
    transfers: Transfers,
    files: Mutex<HashMap<String, Opening>>,
}

impl FilesAhead {
    pub fn new(transfers: &Transfers) -> Self {
        Self { transfers: transfers.clone(), files: Mutex::default() }
    }

    /// Starts on a file that was listed with `len` bytes, if that is small. Where `open` fails, it will again in its turn.
    pub fn start<S: RangeSource>(
        &self,
        key: &str,
        len: u64,
        open: impl Future<Output = Option<(S, FileVersion)>> + Send + 'static,
    ) {
        let transfers = self.transfers.clone();
        let fetch = async move {
            let (source, version) = open.await?;
            let mut file = RangedFile::new(source, version, &transfers);
            file.is_held_whole = version.len <= SMALL_FILE_BYTES && file.pieces.fetch_whole();
            Some(Arc::new(file) as Arc<dyn OpenFile>)
        };
        if len <= SMALL_FILE_BYTES {
            lock(&self.files).entry(key.to_owned()).or_insert_with(|| spawn(fetch));
        }
    }

    /// The file `key`, if it was started on and could be opened.
    pub fn take(&self, key: &str) -> Option<Arc<dyn OpenFile>> {
        let opening = lock(&self.files).remove(key)?;
        block_on(&self.transfers.cancellation, opening).ok()?
    }
}
