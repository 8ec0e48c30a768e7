//! Writes the dead-letter files, once all their entries are known.

use clinker_columns::error::Result;
use clinker_columns::sync::lock;
use clinker_plan::Name;
use clinker_plan::errors::DeadLetters as Config;
use foldhash::{HashMap, HashSet};

use super::entries::{DeadLetterFile, FIXED_COLUMNS, Shapes, guarded, read_entry};
use super::{DeadLetters, Log};
use crate::context::Context;
use crate::publish::{Ledger, StagedFile, dead_letter_path, dead_letter_paths};

impl DeadLetters {
    /// Stages each file that has an entry, and has the others removed, since they speak of an earlier run.
    pub fn write_files(&self, context: &Context<'_>, ledger: &Ledger) -> Result<()> {
        let Some(config) = &context.plan.errors.dead_letters else { return Ok(()) };
        if context.options.preview.is_none() {
            dead_letter_paths(context)
                .try_for_each(|file| file.map(|(_, path)| _ = ledger.retire_file(&path)))?;
        }
        let logs: Vec<_> = std::mem::take(&mut *lock(&self.logs)).into_iter().collect();
        for logs in logs.chunk_by(|((a, _), _), ((b, _), _)| a == b) {
            let (producer, path) = match logs[0].0.0 {
                DeadLetterFile::Shared => ("the dead-letter file".to_owned(), config.path.as_ref()),
                DeadLetterFile::Source(source) => (
                    format!("the dead-letter file of source `{}`", context.plan.node(source).name),
                    config
                        .per_source
                        .iter()
                        .find(|own| own.source == source)
                        .and_then(|own| own.path.as_ref()),
                ),
            };
            let path = &dead_letter_path(
                context,
                path.expect("an entry is kept only for a file with a path"),
                &producer,
            )?;
            let mut file = ledger.open_auxiliary(&producer, path, config.creation)?;
            let entries = write(context, config, logs.iter().map(|(_, log)| log), &mut file)?;
            file.finish_records(entries)?;
        }
        Ok(())
    }
}

/// Returns the number of entries.
fn write<'a>(
    context: &Context<'_>,
    config: &Config,
    logs: impl Iterator<Item = &'a Log> + Clone,
    file: &mut StagedFile,
) -> Result<u64> {
    let mut shapes = Shapes::default();
    logs.clone().for_each(|log| shapes.absorb(log.shapes.clone()));
    let layout = Layout::new(config, shapes);
    file.write(&lines(|out| out.write_record(layout.header())))?;
    let mut count = 0;
    for frame in logs.flat_map(|log| log.frames.drain()) {
        context.check_cancelled()?;
        let entries = frame.read()?;
        file.write(&lines(|out| layout.write_entries(&entries, out).map(|written| count += written)))?;
    }
    Ok(count)
}

type Lines = csv::Writer<Vec<u8>>;

fn lines(write: impl FnOnce(&mut Lines) -> csv::Result<()>) -> Vec<u8> {
    let mut out = Lines::from_writer(Vec::new());
    write(&mut out).expect("the rows are of one length, and go to memory");
    out.into_inner().expect("writing to memory does not fail")
}

/// Which columns a file has.
struct Layout {
    /// Positions among the fixed columns.
    fixed: Vec<usize>,
    columns: Vec<Name>,
    /// Where each name goes, unless every record has just `columns`.
    places: Option<HashMap<Vec<u8>, usize>>,
}

impl Layout {
    fn new(config: &Config, shapes: Shapes) -> Self {
        let fixed =
            (0..FIXED_COLUMNS.len()).filter(|&at| config.include_reason || !FIXED_COLUMNS[at].1).collect();
        let (varies, columns) = (matches!(shapes, Shapes::Union(_)), shapes.into_columns());
        let places = varies.then(|| columns.iter().map(|name| name.as_bytes().to_vec()).zip(0..).collect());
        Self { fixed, columns, places }
    }

    /// A name that is taken is numbered, as a repeat in a header that is read.
    fn header(&self) -> Vec<String> {
        let own = self.fixed.iter().map(|&at| FIXED_COLUMNS[at].0);
        let all = own.chain(self.columns.iter().map(|name| &**name));
        let names: Vec<String> = all.map(|name| guarded(name).into_owned()).collect();
        let (mut taken, mut seen) = (HashSet::from_iter(names.iter().cloned()), HashSet::default());
        let unique = |name: &String| {
            if seen.insert(name.clone()) {
                return name.clone();
            }
            let mut numbered = (2_u64..).map(|number| format!("{name}_{number}"));
            numbered.find(|candidate| taken.insert(candidate.clone())).expect("some number is free")
        };
        names.iter().map(unique).collect()
    }

    fn write_entries(&self, mut entries: &[u8], out: &mut Lines) -> csv::Result<u64> {
        let (mut texts, mut cells, mut count) = (Vec::new(), Vec::new(), 0);
        while let Some(rest) = read_entry(entries, &mut texts) {
            cells.clear();
            cells.resize(self.columns.len(), &[][..]);
            for (position, pair) in texts[FIXED_COLUMNS.len()..].chunks_exact(2).enumerate() {
                cells[self.places.as_ref().map_or(position, |places| places[pair[0]])] = pair[1];
            }
            out.write_record(self.fixed.iter().map(|&at| &texts[at]).chain(&cells))?;
            (entries, count) = (rest, count + 1);
        }
        Ok(count)
    }
}
