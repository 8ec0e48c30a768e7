//! All the files of one sink, and which of them each record goes to.

use std::collections::VecDeque;

use clinker_columns::batch::FileId;
use clinker_columns::error::Result;
use clinker_formats::writer::Frame;
use foldhash::{HashMap, HashSet};

use super::header::HeaderWriter;
use super::output_factory::OutputFactory;
use super::records::{OutputId, Records};
use super::series::{Series, WriteContext};

/// Records come from one input file at a time, or from a few that are interleaved.
const MOST_OPEN: usize = 16;

/// Sends each encoded record of a sink to the series of files that takes it.
pub struct Outputs<'r> {
    factory: OutputFactory<'r>,
    frame: Frame,
    series: Vec<Series>,
    /// The series of each input file under fan-out, or of each partition so far.
    by_output: HashMap<OutputId, usize>,
    /// The series that may have a file open, the earliest first.
    open: VecDeque<usize>,
}

impl<'r> Outputs<'r> {
    pub fn new(factory: OutputFactory<'r>, frame: Frame) -> Result<Self> {
        let (mut series, mut by_output) = (Vec::new(), HashMap::default());
        for (output, path) in factory.paths()? {
            by_output.extend(output.map(|output| (output, series.len())));
            series.push(Series::new(path, &factory)?);
        }
        Ok(Self { factory, frame, series, by_output, open: VecDeque::new() })
    }

    /// Writes the next records, which fit `heading`. Returns any warnings.
    pub fn write(&mut self, records: &Records, heading: Option<HeaderWriter<'_>>) -> Result<Vec<String>> {
        let whole = records.outputs.is_empty().then(|| (None, records.encoded.len()));
        let by_output = records.outputs.chunk_by(OutputId::eq).map(|run| (Some(run[0]), run.len()));
        let (mut warnings, mut start) = (Vec::new(), 0);
        for (route, len) in whole.into_iter().chain(by_output) {
            let series = self.turn_to(route)?;
            let context = WriteContext { factory: &self.factory, frame: &self.frame, heading };
            self.series[series].write(records, start..start + len, context, &mut warnings)?;
            start += len;
        }
        Ok(warnings)
    }

    /// Which output takes the records of `file`: its own under fan-out, and otherwise the only one.
    pub fn route(&self, file: FileId) -> Option<OutputId> {
        self.factory.fans_out().then_some(file.into())
    }

    /// Writes bytes that hold this many records, for a sink that has no `split`.
    pub fn write_bytes(&mut self, route: Option<OutputId>, bytes: &[u8], records: usize) -> Result<()> {
        let series = self.turn_to(route)?;
        let context = WriteContext { factory: &self.factory, frame: &self.frame, heading: None };
        self.series[series].write_bytes(bytes, records, context)
    }

    /// The index of the series that takes `route`. If too many are open, the earliest is suspended.
    fn turn_to(&mut self, route: Option<OutputId>) -> Result<usize> {
        if let Some(partition) = route.filter(|output| !self.by_output.contains_key(output)) {
            // Partitions come one after another, so the last has had all its records.
            self.series.last_mut().map_or(Ok(()), Series::suspend)?;
            self.by_output.insert(partition, self.series.len());
            self.series.push(Series::new(self.factory.begin_partition(partition)?, &self.factory)?);
        }
        let series = route.map_or(0, |output| self.by_output[&output]);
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
        let rejected = self.by_output.iter().filter(|(output, _)| self.factory.is_rejected(**output));
        let rejected: HashSet<usize> = rejected.map(|(_, &series)| series).collect();
        for (place, series) in self.series.drain(..).enumerate() {
            if rejected.contains(&place) {
                series.discard(&self.factory)
            } else {
                series.finish(context, conflicts)?
            }
        }
        self.factory.empty_file()?.map_or(Ok(()), |output| Series::finish_empty(output, context))
    }
}
