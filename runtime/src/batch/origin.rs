//! Where each record was read. A batch fresh from a source stores this once, not for each row.

use super::take;

/// One of the run's input files. Ids ascend in the order in which a source reads them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct FileId(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Origin {
    pub file: FileId,
    /// Counts the source's records from 1, across its files.
    pub row: u64,
}

#[derive(Clone, Debug)]
pub enum Origins {
    /// `len` consecutive records of one file.
    Run {
        first: Origin,
        len: usize,
    },
    /// Records of one file, by their distance from `first`.
    Picked {
        first: Origin,
        offsets: Vec<u32>,
    },
    Each(Vec<Origin>),
}

impl Origins {
    pub fn len(&self) -> usize {
        match self {
            Self::Run { len, .. } => *len,
            Self::Picked { offsets, .. } => offsets.len(),
            Self::Each(origins) => origins.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn get(&self, row: usize) -> Origin {
        match self {
            Self::Run { first, .. } => Origin { file: first.file, row: first.row + row as u64 },
            Self::Picked { first, offsets } => {
                Origin { file: first.file, row: first.row + u64::from(offsets[row]) }
            }
            Self::Each(origins) => origins[row],
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = Origin> {
        (0..self.len()).map(|row| self.get(row))
    }

    /// The file of every row, when that is known without looking at each.
    pub fn single_file(&self) -> Option<FileId> {
        match self {
            Self::Run { first, .. } | Self::Picked { first, .. } => Some(first.file),
            Self::Each(_) => None,
        }
    }

    pub fn take(&self, rows: &[u32]) -> Self {
        match self {
            Self::Run { first, .. } => Self::Picked { first: *first, offsets: rows.to_vec() },
            Self::Picked { first, offsets } => Self::Picked { first: *first, offsets: take(offsets, rows) },
            Self::Each(origins) => Self::Each(take(origins, rows)),
        }
    }
}

impl FromIterator<Origin> for Origins {
    fn from_iter<I: IntoIterator<Item = Origin>>(origins: I) -> Self {
        Self::Each(origins.into_iter().collect())
    }
}
