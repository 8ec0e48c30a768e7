//! Finds the rows of a row group that the next node would drop, so that their other values need not be decoded: whole
//! slices by the page index, and single rows by the dictionary of the column that is tested.

use std::sync::OnceLock;

use clinker_columns::batch::Column;
use clinker_formats::pushdown::Condition;

use super::bulk::Coded;
use super::file::SharedFile;
use super::footer::ChunkFacts;

/// A dictionary is tested if it has at most this many entries, or one for this many rows.
const FEW_ENTRIES: usize = 256;
const ROWS_PER_ENTRY: usize = 16;

/// For each slice of `step` rows, whether the page index shows that one of the `conditions` drops all its rows. It is
/// empty if none is dropped.
pub fn dropped_slices<'c>(
    file: &SharedFile,
    conditions: impl Iterator<Item = (&'c Condition, ChunkFacts<'c>)>,
    rows: u64,
    step: u64,
) -> Vec<bool> {
    let mut pages: Vec<_> =
        conditions.filter_map(|(condition, facts)| facts.failing_pages(file, condition)).flatten().collect();
    pages.sort_by_key(|page| page.start);
    let (mut dropped, mut run) = (Vec::new(), 0..0);
    for page in pages {
        let earlier = if page.start <= run.end { run.clone() } else { page.start..page.start };
        run = earlier.start..earlier.end.max(page.end);
        let end = if run.end == rows { rows.div_ceil(step) } else { run.end / step } as usize;
        // The slices before the one in which the run had ended are marked already.
        let first = run.start.div_ceil(step).max(earlier.end / step) as usize;
        if first < end {
            dropped.resize(dropped.len().max(end), false);
            dropped[first..end].fill(true);
        }
    }
    dropped
}

/// The conditions on one column chunk, which are tested once for each entry of its dictionary.
pub struct DictionaryFilter<'c> {
    conditions: Vec<&'c Condition>,
    group_rows: usize,
    /// For each entry and then for a null, whether a row may pass.
    verdicts: OnceLock<Vec<bool>>,
}

impl<'c> DictionaryFilter<'c> {
    pub fn new(conditions: Vec<&'c Condition>, group_rows: usize) -> Self {
        Self { conditions, group_rows, verdicts: OnceLock::new() }
    }

    /// Narrows `kept`, which is `None` for all rows, to those of `values` that may pass.
    pub fn apply(&self, values: &Coded, kept: &mut Option<Vec<u32>>) {
        let entries = values.dictionary.len();
        if self.conditions.is_empty() || entries > FEW_ENTRIES.max(self.group_rows / ROWS_PER_ENTRY) {
            return;
        }
        let verdicts = self.verdicts.get_or_init(|| self.judge(&values.dictionary));
        let passes = |index: u32| usize::from(verdicts[entries.min(index as usize)]);
        if !verdicts[..entries + usize::from(values.has_nulls)].contains(&false) {
            return;
        }
        // No branch asks whether a row passes, since that defeats prediction.
        let mut count = 0;
        let rows = match kept {
            Some(rows) => {
                for at in 0..rows.len() {
                    let row = rows[at];
                    rows[count] = row;
                    count += passes(values.indices[row as usize]);
                }
                rows
            }
            None => {
                let rows = kept.insert(vec![0; values.indices.len()]);
                for (row, &index) in (0..).zip(&values.indices) {
                    rows[count] = row;
                    count += passes(index);
                }
                rows
            }
        };
        rows.truncate(count);
    }

    fn judge(&self, dictionary: &Column) -> Vec<bool> {
        let passes = |entry| !self.conditions.iter().any(|condition| condition.excludes(entry, entry));
        let keeps_nulls = self.conditions.iter().all(|condition| !condition.drops_nulls);
        (0..dictionary.len()).map(|at| passes(dictionary.cell(at))).chain([keeps_nulls]).collect()
    }
}
