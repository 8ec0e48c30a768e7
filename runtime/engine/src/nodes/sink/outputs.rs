//! All the files of one sink, and which of them each record goes to.

use std::collections::VecDeque;

use clinker_columns::batch::FileId;
use clinker_columns::error::Result;
use clinker_formats::writer::Frame;
use foldhash::{HashMap, HashSet};

use super::header::HeaderWriter;
use super::output_factory::OutputFactory;
use super::records::Records;
use super::series::{Series, WriteContext};

/// Records come from one input file at a time, or from a few that are interleaved.
const MOST_OPEN: usize = 16;

/// Sends each encoded record of a sink to the series of files that takes it.
pub struct Outputs<'r> {
    factory: OutputFactory<'r>,
    frame: Frame,
    series: Vec<Series>,
    /// Under fan-out, the series of each input file.
    by_file: HashMap<FileId, usize>,
    /// The series that may have a file open, the earliest first.
    open: VecDeque<usize>,
}

impl<'r> Outputs<'r> {
    pub fn new(factory: OutputFactory<'r>, frame: Frame) -> Result<Self> {
        let (mut series, mut by_file) = (Vec::new(), HashMap::default());
        for (file, path) in factory.paths()? {
            by_file.extend(file.map(|file| (file, series.len())));
            series.push(Series::new(path, &factory)?);
        }
        Ok(Self { factory, frame, series, by_file, open: VecDeque::new() })
    }

    /// Writes the next records, which fit `heading`. Returns any warnings.
    pub fn write(&mut self, records: &Records, heading: Option<HeaderWriter<'_>>) -> Result<Vec<String>> {
        let whole = (!self.factory.fans_out()).then(|| (None, records.encoded.len()));
        let by_file = records.files.chunk_by(FileId::eq).map(|run| (Some(run[0]), run.len()));
        let (mut warnings, mut start) = (Vec::new(), 0);
        for (route, len) in whole.into_iter().chain(by_file) {
            let series = self.turn_to(route)?;
            let context = WriteContext { factory: &self.factory, frame: &self.frame, heading };
            self.series[series].write(records, start..start + len, context, &mut warnings)?;
            start += len;
        }
        Ok(warnings)
    }

    /// Which output takes the records of `file`: its own under fan-out, and otherwise the only one.
    pub fn route(&self, file: FileId) -> Option<FileId> {
        self.factory.fans_out().then_some(file)
    }

    /// Writes bytes that hold this many records, for a sink that has no `split`.
    pub fn write_bytes(&mut self, route: Option<FileId>, bytes: &[u8], records: usize) -> Result<()> {
        let series = self.turn_to(route)?;
        let context = WriteContext { factory: &self.factory, frame: &self.frame, heading: None };
        self.series[series].write_bytes(bytes, records, context)
    }

    /// The index of the series that takes `route`. If too many are open, the earliest is suspended.
    fn turn_to(&mut self, route: Option<FileId>) -> Result<usize> {
        let series = route.map_or(0, |file| self.by_file[&file]);
        if !self.open.contains(&series) {
            self.open.push_back(series);
        }
        if self.open.len() > MOST_OPEN
            && let Some(earliest) = self.open.pop_front()
        {
            self.series[earliest].suspend()?;
        }
        Ok(series)
    }

    /// Completes every file. `conflicts` counts the records that the sink dead-lettered.
    pub fn finish(&mut self, heading: Option<HeaderWriter<'_>>, conflicts: u64) -> Result<()> {
        let context = WriteContext { factory: &self.factory, frame: &self.frame, heading };
        let rejected = self.by_file.iter().filter(|(file, _)| self.factory.is_rejected(**file));
        let rejected: HashSet<usize> = rejected.map(|(_, &series)| series).collect();
        for (place, series) in self.series.drain(..).enumerate() {
            if rejected.contains(&place) {
                series.discard(&self.factory)
            } else {
                series.finish(context, conflicts)?
            }
        }
        Ok(())
    }
}
