//! The rules by which the head of a file settles its dialect, whatever its format.

mod header;
mod numbers;
mod outline;

pub use self::header::{MOST_TITLE_LINES, best_header, found_with, record_above_header, would_convert};
pub use self::numbers::{NumberEvidence, may_show_separators};
pub use self::outline::Outline;
