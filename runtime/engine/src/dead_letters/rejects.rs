//! Writes the reject files: each dead-lettered record of a source, as it was read.
//!
//! A run only notes which rows have failed. At its end it reads again the files that have any, so a clean run pays
//! nothing.

use clinker_columns::batch::FileId;
use clinker_columns::error::Result;
use clinker_columns::sync::lock;
use clinker_formats::reader::{Reading, Watch};
use clinker_formats::store::Recording;
use clinker_formats::verbatim::Verbatim;
use clinker_plan::errors::RejectFile;
use clinker_plan::{NodeId, NodeKind};
use indexmap::IndexMap;

use super::DeadLetters;
use crate::context::Context;
use crate::publish::{Ledger, StagedFile, reject_paths, with_suffix};

const WRITE_BYTES: usize = 256 << 10;

/// Reads to its end each input that cannot be read twice, if its source has a reject file.
pub fn record_pipes(context: &Context<'_>) -> Result<()> {
    let rejects = context.plan.errors.reject_files().iter().filter(|_| context.options.preview.is_none());
    for (id, file) in rejects.flat_map(|own| context.inputs.of(own.source)) {
        let reading = reading(context, id);
        let unreadable =
            |cause: &_| context.check_cancelled().err().unwrap_or_else(|| reading.io_error(cause));
        if file.regular_size().map_err(|cause| unreadable(&cause))?.is_none() {
            let input = file.open_stream(reading.cancellation).map_err(|cause| unreadable(&cause))?;
            let recording = Recording::of(input, &context.memory, unreadable)?;
            file.recording.get_or_init(|| recording);
        }
    }
    Ok(())
}

fn reading<'a>(context: &'a Context<'_>, id: FileId) -> Reading<'a> {
    let file = context.inputs.file(id);
    let node = context.plan.node(file.source);
    let NodeKind::Source(source) = &node.kind else { unreachable!("an input is a source's") };
    context.reading(&node.name, source, file)
}

impl DeadLetters {
    /// Stages each reject file that has a record, and has those of an earlier run removed.
    pub fn write_rejects(&self, context: &Context<'_>, ledger: &Ledger) -> Result<()> {
        if context.options.preview.is_some() {
            return Ok(());
        }
        let rejected = lock(&self.rejected);
        for (&RejectFile { source, .. }, named) in
            context.plan.errors.reject_files().iter().zip(reject_paths(context))
        {
            let (producer, path) = named?;
            let spares_others = replays_further_file(context, ledger, source, &path);
            let mut files =
                RejectFiles { context, ledger, producer, path, spares_others, by_preamble: IndexMap::new() };
            for (file, rows) in rejected.by_file() {
                if context.inputs.file(file).source == source {
                    files.copy(file, rows)?;
                }
            }
            files.finish(source)?;
        }
        Ok(())
    }
}

/// Whether `--input` gives `source` one of the numbered reject files that follow `path`.
fn replays_further_file(context: &Context<'_>, ledger: &Ledger, source: NodeId, path: &str) -> bool {
    context.options.inputs_of(&context.plan.node(source).name).any(|given| {
        let name = given.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let counts: Vec<u64> = name
            .split(|character: char| !character.is_ascii_digit())
            .filter_map(|digits| digits.parse().ok())
            .collect();
        counts.into_iter().any(|count| count > 0 && ledger.is_protected(&with_suffix(path, count, 0)))
    })
}

/// The reject files of one source: one for each way in which its inputs start.
struct RejectFiles<'a> {
    context: &'a Context<'a>,
    ledger: &'a Ledger,
    producer: String,
    path: String,
    /// Whether the run replays a numbered file, so that those it does not read are still to be replayed.
    spares_others: bool,
    /// Each file and the number of its records, by the hash of what precedes those.
    by_preamble: IndexMap<blake3::Hash, (StagedFile, u64)>,
}

impl RejectFiles<'_> {
    /// Whether the file `path` holds records of an earlier run that await their own replay.
    fn is_waiting(&self, path: &str) -> bool {
        self.spares_others && self.ledger.has_unread_file(path)
    }

    /// Appends the records of `input` whose `$source.row` is among `rows`.
    fn copy(&mut self, input: FileId, rows: impl Iterator<Item = u64>) -> Result<()> {
        // The first reading has given the warnings, and counted the bytes.
        let watch = &Watch::silent();
        let reading = Reading { watch, ..reading(self.context, input) };
        let held = reading.file.hold().map_err(|cause| reading.io_error(&cause))?;
        let first =
            self.context.inputs.first_row(input).expect("a file with a failed record has a first one");
        let copied = Verbatim::open(reading, rows.map(move |row| row - first))
            .and_then(|(records, preamble)| self.append(records, &preamble));
        held.iter()
            .try_for_each(|held| held.check_unchanged())
            .map_err(|cause| reading.io_error(&cause))
            .and(copied)
    }

    fn append(&mut self, mut records: Verbatim<'_>, preamble: &[u8]) -> Result<()> {
        let (key, mut bytes) = (blake3::hash(preamble), Vec::new());
        if !self.by_preamble.contains_key(&key) {
            let path = (0..u64::MAX)
                .map(|count| with_suffix(&self.path, count, 0))
                .filter(|path| !self.is_waiting(path))
                .nth(self.by_preamble.len())
                .expect("only so many files exist");
            let config = self.context.plan.errors.dead_letters.as_ref().expect("`rejects` is a key of `dlq`");
            self.by_preamble
                .insert(key, (self.ledger.open_rejects(&self.producer, &path, config.creation)?, 0));
            bytes.extend_from_slice(preamble);
        }
        let (file, count) = &mut self.by_preamble[&key];
        while records.next(&mut bytes)? {
            *count += 1;
            if bytes.len() >= WRITE_BYTES {
                file.write(&bytes)?;
                bytes.clear();
            }
        }
        file.write(&bytes)?;
        file.close()
    }

    fn finish(self, source: NodeId) -> Result<()> {
        let (written, is_waiting) = (self.by_preamble.len() as u64, self.is_waiting(&self.path));
        self.by_preamble.into_values().try_for_each(|(file, count)| file.finish_records(count).map(drop))?;
        if !is_waiting {
            self.ledger.retire_file(&self.path);
        }
        // A replay reads only some files, and the others may still be waiting for theirs. An increment removes only
        // what a dead attempt has noted.
        let is_replay = self.context.options.inputs_of(&self.context.plan.node(source).name).next().is_some();
        if !is_replay && !self.context.advances_state() {
            let mut further = (written.max(1)..).map(|count| with_suffix(&self.path, count, 0));
            while further.next().is_some_and(|path| self.ledger.retire_file(&path)) {}
        }
        Ok(())
    }
}
