//! The one line in which a source says what its files have settled.

use clinker_formats::reader::Reading;
use indexmap::IndexMap;

use super::dates::DayOrderProof;

/// What a source's files have settled so far, in the order of their first files.
#[derive(Default)]
pub struct Notice(IndexMap<String, Finding>);

struct Finding {
    text: String,
    first_file: String,
    other_files: u64,
}

impl Notice {
    /// Notes the dialect of a file, if options would pin it.
    pub fn add_dialect(&mut self, reading: Reading<'_>) {
        let options = reading.file.settled().map(|settled| settled.dialect.options(reading.source));
        if let Some(options) = options.filter(|options| !options.is_empty()) {
            self.add(reading, options.clone(), || format!("read as if its `options` had {options}"));
        }
    }

    /// Notes the order of day and month in a file.
    pub fn add_day_order(&mut self, reading: Reading<'_>, proof: &DayOrderProof) {
        self.add(reading, format!("{:?}", proof.order), || proof.describe(reading.source));
    }

    /// `None` if every file had the defaults.
    pub fn line(self, source: &str) -> Option<String> {
        let part = |Finding { text, first_file, other_files }| match other_files {
            0 => format!("{first_file}: {text}"),
            1 => format!("{first_file} and 1 more file: {text}"),
            _ => format!("{first_file} and {other_files} more files: {text}"),
        };
        let parts: Vec<_> = self.0.into_values().map(part).collect();
        (!parts.is_empty()).then(|| format!("source `{source}`: {}", parts.join("; ")))
    }

    fn add(&mut self, reading: Reading<'_>, key: String, text: impl FnOnce() -> String) {
        let first = || Finding { text: text(), first_file: reading.file.shown.clone(), other_files: 0 };
        self.0.entry(key).and_modify(|finding| finding.other_files += 1).or_insert_with(first);
    }
}
