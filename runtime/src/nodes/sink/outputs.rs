//! All the files of one sink, and which of them each record goes to.

use std::collections::VecDeque;

use foldhash::{HashMap, HashSet};

use super::destination::Destination;
use super::header::Heading;
use super::records::Records;
use super::series::{Context, Series};
use crate::batch::FileId;
use crate::error::Result;
use crate::formats::writer::Frame;

/// Records come from one input file at a time, or from a few that are interleaved.
const MOST_OPEN: usize = 16;

pub struct Outputs<'r> {
    destination: Destination<'r>,
    frame: Frame,
    series: Vec<Series>,
    /// Under fan-out, the series of each input file.
    by_file: HashMap<FileId, usize>,
    /// The series that may have a file open, the earliest first.
    open: VecDeque<usize>,
}

impl<'r> Outputs<'r> {
    pub fn new(destination: Destination<'r>, frame: Frame) -> Result<Self> {
        let (mut series, mut by_file) = (Vec::new(), HashMap::default());
        for (file, path) in destination.paths()? {
            by_file.extend(file.map(|file| (file, series.len())));
            series.push(Series::new(path, &destination)?);
        }
        Ok(Self { destination, frame, series, by_file, open: VecDeque::new() })
    }

    /// Writes the next records, which fit `heading`. Returns any warnings.
    pub fn write(&mut self, records: &Records, heading: Option<Heading<'_>>) -> Result<Vec<String>> {
        let whole = (!self.destination.fans_out()).then(|| (None, records.encoded.len()));
        let by_file = records.files.chunk_by(FileId::eq).map(|run| (Some(run[0]), run.len()));
        let (mut warnings, mut start) = (Vec::new(), 0);
        for (route, len) in whole.into_iter().chain(by_file) {
            let series = self.turn_to(route)?;
            let context = Context { destination: &self.destination, frame: &self.frame, heading };
            self.series[series].write(records, start..start + len, context, &mut warnings)?;
            start += len;
        }
        Ok(warnings)
    }

    /// Which output takes the records of `file`: its own under fan-out, and otherwise the only one.
    pub fn route(&self, file: FileId) -> Option<FileId> {
        self.destination.fans_out().then_some(file)
    }

    /// Writes bytes that hold this many records, for a sink that has no `split`.
    pub fn write_bytes(&mut self, route: Option<FileId>, bytes: &[u8], records: usize) -> Result<()> {
        let series = self.turn_to(route)?;
        let context = Context { destination: &self.destination, frame: &self.frame, heading: None };
        self.series[series].write_bytes(bytes, records, context)
    }

    /// The place of a series that is about to be written to.
    fn turn_to(&mut self, route: Option<FileId>) -> Result<usize> {
        let series = route.map_or(0, |file| self.by_file[&file]);
        if !self.open.contains(&series) {
            self.open.push_back(series);
        }
        if self.open.len() > MOST_OPEN
            && let Some(earliest) = self.open.pop_front()
        {
            self.series[earliest].rest()?;
        }
        Ok(series)
    }

    /// Completes every file. `conflicts` counts the records that the sink dead-lettered.
    pub fn finish(&mut self, heading: Option<Heading<'_>>, conflicts: u64) -> Result<()> {
        let context = Context { destination: &self.destination, frame: &self.frame, heading };
        let rejected = self.by_file.iter().filter(|(file, _)| self.destination.is_rejected(**file));
        let rejected: HashSet<usize> = rejected.map(|(_, &series)| series).collect();
        for (place, series) in self.series.drain(..).enumerate() {
            if rejected.contains(&place) { series.discard() } else { series.finish(context, conflicts)? }
        }
        Ok(())
    }
}
