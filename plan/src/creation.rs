//! How an output comes into being: its permissions, and the folders that lead to it.

use serde::{Deserialize, Serialize};

/// The `create_dirs` and `file_mode` of an output.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Creation {
    pub makes_folders: bool,
    pub file_mode: u32,
    /// The mode of a new folder. `None` leaves it to the umask.
    pub folder_mode: Option<u32>,
}

impl Creation {
    /// A file that only its owner may use, in a folder that exists.
    pub const PRIVATE: Self = Self::new(false, 0o600);

    /// A new folder can be entered by whoever may read the files, and its owner may do anything in it.
    pub const fn new(makes_folders: bool, file_mode: u32) -> Self {
        Self { makes_folders, file_mode, folder_mode: Some(file_mode | (file_mode & 0o444) >> 2 | 0o700) }
    }
}
