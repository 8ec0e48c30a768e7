//! Guards against reading `03/04/2031` month first in a file that means it day first.

use clinker_plan::Type;
use foldhash::HashMap;

use crate::error::excerpt;
use crate::formats::reader::Reading;
use crate::formats::typing::Findings;

/// What the date columns of one file have shown so far.
#[derive(Default)]
pub struct DayOrders(HashMap<usize, Seen>);

#[derive(Default)]
struct Seen {
    month_first: Option<String>,
    day_first: Option<String>,
}

pub enum Verdict {
    Fine,
    Warn(String),
    Stop { row: usize, cause: String, help: String },
}

impl DayOrders {
    /// Takes in what the first `len` rows of the next block show about one column.
    pub fn observe(
        &mut self,
        reading: Reading<'_>,
        index: usize,
        findings: &Findings,
        len: usize,
    ) -> Verdict {
        let [month_first, day_first] = [&findings.days.month_first, &findings.days.day_first]
            .map(|found| found.as_ref().filter(|(row, _)| *row < len));
        if month_first.is_none() && day_first.is_none() {
            return Verdict::Fine;
        }
        let seen = self.0.entry(index).or_default();
        let mut latest = None;
        for (found, example) in [(month_first, &mut seen.month_first), (day_first, &mut seen.day_first)] {
            if let (Some((row, text)), None) = (found, &example) {
                *example = Some(excerpt(text));
                latest = latest.max(Some(*row));
            }
        }
        let column = &reading.source.columns[index];
        let format = |example: &str, [first, second]: [&str; 2]| {
            let separator = if example.contains('/') { '/' } else { '-' };
            let time = match example.matches(':').count() {
                _ if column.conversion.ty == Type::Date => "",
                1 => " %H:%M",
                _ => " %H:%M:%S",
            };
            format!("`format: \"{first}{separator}{second}{separator}%Y{time}\"`")
        };
        let name = &column.name;
        match (latest, &seen.month_first, &seen.day_first) {
            (Some(row), Some(month_first), Some(day_first)) => Verdict::Stop {
                row,
                cause: format!(
                    "in the column `{name}`, `{month_first}` reads month first, but `{day_first}` can only be day first"
                ),
                help: format!(
                    "if the day comes first, add {} to the column",
                    format(day_first, ["%d", "%m"])
                ),
            },
            (Some(_), Some(example), None) => Verdict::Warn(format!(
                "source `{}`: {}: dates such as `{example}` in the column `{name}` are read month first; \
                 to confirm that, add {} to the column, or else {}",
                reading.node,
                reading.file.shown,
                format(example, ["%m", "%d"]),
                format(example, ["%d", "%m"])
            )),
            _ => Verdict::Fine,
        }
    }
}
