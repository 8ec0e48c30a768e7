//! Settles the order of day and month for one file. It is never assumed: some date of the file must prove it.

use clinker_formats::bytes::HEAD_BYTES;
use clinker_formats::reader::{DayOrderEvidence, Reading, Records, Watch};
use clinker_formats::typing::{self, ConversionReport};
use clinker_plan::Type;
use clinker_plan::conversion::{DateForms, DayOrder};
use clinker_plan::source::{Source, SourceColumn};
use clinker_semantics::convert::DayClue;

use crate::run::Run;

/// What the date columns of one file have shown so far.
#[derive(Default)]
pub struct DayOrders {
    pub proof: Option<DayOrderProof>,
}

/// A date that can be read in only one order.
pub struct DayOrderProof {
    pub order: DayOrder,
    column: usize,
    text: String,
}

/// A date that can be read in either order, at which the run stops.
pub struct AmbiguousDate {
    pub row: usize,
    pub cause: String,
    pub help: String,
}

/// For an input that cannot be read twice, enlarges the blocks so that the first holds all that is searched for a
/// proof of the order.
pub fn with_head_in_one_block(reading: Reading<'_>) -> Reading<'_> {
    let source = reading.source;
    if source.format().is_some() && source.columns.iter().any(needs_order) && !can_be_read_again(reading) {
        return Reading { block_bytes: HEAD_BYTES, ..reading };
    }
    reading
}

impl DayOrders {
    /// Takes in what the first `len` rows of the next block show.
    pub fn observe(
        &mut self,
        run: &Run<'_>,
        reading: Reading<'_>,
        findings: &[ConversionReport],
        len: usize,
    ) -> Result<(), AmbiguousDate> {
        let mut sightings = in_row_order(findings.iter().enumerate());
        if self.proof.is_none() && !sightings.is_empty() {
            self.proof = first_proof(&sightings).or_else(|| search(run, reading));
        }
        sightings.retain(|(_, sighting)| sighting.row < len);
        let name = |column: usize| &reading.source.columns[column].name;
        for (column, DayOrderEvidence { clue, row, text }) in sightings {
            let cause = match (*clue, &self.proof) {
                (DayClue::Ambiguous, None) => format!(
                    "`{text}` in the column `{}` could have its day or its month first, and no date {} shows which",
                    name(column),
                    if can_be_read_again(reading) { "in the file" } else { "read so far" }
                ),
                (DayClue::Proves(order), Some(proof)) if order != proof.order => format!(
                    "`{text}` in the column `{}` can only be {}, but `{}` in the column `{}` can only be {}",
                    name(column),
                    words(order),
                    proof.text,
                    name(proof.column),
                    words(proof.order)
                ),
                _ => continue,
            };
            let [day, month] = [DayOrder::DayFirst, DayOrder::MonthFirst].map(|order| order.pattern(text));
            let help = format!(
                "give the column `format: \"{day}\"` if the day comes first, or else `format: \"{month}\"`"
            );
            return Err(AmbiguousDate { row: *row, cause, help });
        }
        Ok(())
    }
}

impl DayOrderProof {
    /// Says what was settled, and how to declare it.
    pub fn describe(&self, source: &Source) -> String {
        let Self { order, column, text } = self;
        format!(
            "dates are read {}, as `{text}` in the column `{}` shows (`format: \"{}\"` on each such column would pin that)",
            words(*order),
            source.columns[*column].name,
            order.pattern(text)
        )
    }
}

fn words(order: DayOrder) -> &'static str {
    if order == DayOrder::DayFirst { "day first" } else { "month first" }
}

fn needs_order(column: &SourceColumn) -> bool {
    matches!(column.conversion.ty.innermost(), Type::Date | Type::DateTime)
        && matches!(column.conversion.dates, DateForms::BuiltIn { .. })
}

fn can_be_read_again(reading: Reading<'_>) -> bool {
    matches!(reading.file.regular_size(), Ok(Some(_)))
}

/// The sightings of some columns, each with its column.
fn in_row_order<'f>(
    columns: impl Iterator<Item = (usize, &'f ConversionReport)>,
) -> Vec<(usize, &'f DayOrderEvidence)> {
    let of_column = |(column, findings): (usize, &'f ConversionReport)| {
        findings.days.firsts.iter().map(move |first| (column, first))
    };
    let mut sightings: Vec<_> = columns.flat_map(of_column).collect();
    sightings.sort_by_key(|(_, sighting)| sighting.row);
    sightings
}

fn first_proof(sightings: &[(usize, &DayOrderEvidence)]) -> Option<DayOrderProof> {
    sightings.iter().find_map(|&(column, sighting)| match sighting.clue {
        DayClue::Proves(order) => Some(DayOrderProof { order, column, text: sighting.text.clone() }),
        DayClue::Ambiguous => None,
    })
}

/// Reads the file a second time, up to its first proof or as far as it can be read.
fn search(run: &Run<'_>, reading: Reading<'_>) -> Option<DayOrderProof> {
    if !can_be_read_again(reading) {
        return None;
    }
    let unwatched = Watch::silent();
    let mut proof = None;
    let mut look = |records: Records<'_>, _| {
        let columns = reading.source.columns.iter().zip(records.columns).enumerate();
        let dates = columns.filter(|(_, (column, raw))| needs_order(column) || !raw.days.firsts.is_empty());
        let findings: Vec<_> = dates
            .map(|(index, (column, raw))| (index, typing::convert_column(column, raw, &records.buffer).1))
            .collect();
        proof = first_proof(&in_row_order(findings.iter().map(|(index, findings)| (*index, findings))));
        Ok(proof.is_none() && records.stop.is_none())
    };
    for block in super::reader(run, Reading { range: None, watch: &unwatched, ..reading }).ok()? {
        if !run.check_cancelled().and(block).and_then(|parse| parse()?.each_part(&mut look)).ok()? {
            break;
        }
    }
    proof
}
