//! Where each record was read. A batch fresh from a source stores this once, not for each row.

use super::take;

/// One of the run's input files. Ids ascend in the order in which a source reads them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct FileId(pub u32);

impl FileId {
    /// The file of a total over no input at all.
    pub const NONE: Self = Self(u32::MAX - 1);
}

/// Where one record was read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct RowOrigin {
    pub file: FileId,
    /// Counts the source's records from 1, across its files. A total of no records has 0.
    pub row: u64,
    pub view: View,
    /// Where a node runs in many processes, its place in the order of them all. Otherwise 0.
    pub rank: u64,
}

/// The nodes that have changed a record's document since it was read. It says nothing of which record it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct View(pub u32);

impl View {
    pub const AS_READ: Self = Self(0);
}

impl RowOrigin {
    pub const fn new(file: FileId, row: u64) -> Self {
        Self { file, row, view: View::AS_READ, rank: 0 }
    }
}

/// The [`Origin`] of each row of a batch.
#[derive(Clone, Debug)]
pub enum RowOrigins {
    /// `len` consecutive records of one file.
    Run {
        first: RowOrigin,
        len: usize,
    },
    /// Records of one file, by their distance from `first`.
    Picked {
        first: RowOrigin,
        offsets: Vec<u32>,
    },
    Each(Vec<RowOrigin>),
}

impl RowOrigins {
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
    pub fn get(&self, row: usize) -> RowOrigin {
        match self {
            Self::Run { first, .. } => RowOrigin { row: first.row + row as u64, ..*first },
            Self::Picked { first, offsets } => {
                RowOrigin { row: first.row + u64::from(offsets[row]), ..*first }
            }
            Self::Each(origins) => origins[row],
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = RowOrigin> {
        (0..self.len()).map(|row| self.get(row))
    }

    /// The file of every row, when that is known without looking at each.
    pub fn single_file(&self) -> Option<FileId> {
        match self {
            Self::Run { first, .. } | Self::Picked { first, .. } => Some(first.file),
            Self::Each(_) => None,
        }
    }

    pub fn map_views(&mut self, mut map: impl FnMut(View) -> View) {
        match self {
            Self::Run { first, .. } | Self::Picked { first, .. } => first.view = map(first.view),
            Self::Each(origins) => origins.iter_mut().for_each(|origin| origin.view = map(origin.view)),
        }
    }

    pub fn set_ranks(&mut self, rank: impl Fn(usize) -> u64) {
        if self.iter().enumerate().any(|(row, origin)| origin.rank != rank(row)) {
            *self = self
                .iter()
                .enumerate()
                .map(|(row, origin)| RowOrigin { rank: rank(row), ..origin })
                .collect();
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

impl FromIterator<RowOrigin> for RowOrigins {
    fn from_iter<I: IntoIterator<Item = RowOrigin>>(origins: I) -> Self {
        Self::Each(origins.into_iter().collect())
    }
}
