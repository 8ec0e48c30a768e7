//! Reads only the start of each source's files, as a run would, and keeps what it finds.

use std::sync::Mutex;

use clinker_columns::batch::{Batch, FileId, RowOrigin};
use clinker_columns::error::{Result, RunError};
use clinker_columns::sync::lock;
use clinker_formats::input_file::InputFile;
use clinker_formats::reader::Records;
use clinker_plan::source::Source;
use clinker_plan::{Level, Node, NodeId, NodeKind, Plan};

use super::block::{FileProgress, TypedBlock};
use crate::context::{Context, Options};
use crate::dead_letters::Failure;
use crate::discover;
use crate::run::Run;

/// What the start of one file holds.
#[derive(Default)]
pub struct Head {
    /// Empty if the source's files could not be found, which `stop` then says.
    pub file: String,
    pub batches: Vec<Batch>,
    pub failures: Vec<Failure>,
    pub warnings: Vec<String>,
    /// What would end a run here.
    pub stop: Option<RunError>,
    /// How many records were read, valid or not.
    pub records: u64,
    /// Whether the end of the file was reached.
    pub is_whole: bool,
}

/// Gives `visit` about `bytes` of each file. Databases, APIs and standard input are passed over.
pub fn read(plan: &Plan, options: &Options, bytes: usize, mut visit: impl FnMut(&Node, Head)) -> Result<()> {
    let mut run = Run::new(plan, options)?;
    run.context.watch.warnings = Some(Mutex::default());
    for (id, node) in plan.nodes() {
        let NodeKind::Source(source) = &node.kind else { continue };
        if source.rest().is_some() {
            continue;
        }
        if let Err(error) =
            discover::find_inputs_of(&mut run.context, id, &super::filter_evaluator(plan, options))
        {
            visit(node, Head { stop: Some(error), ..Head::default() });
        }
        for (id, file) in run.inputs.of(id).filter(|(_, file)| !file.is_standard_input()) {
            let mut head = Head { file: file.shown.clone(), ..Head::default() };
            head.stop = head.fill(&run, source, (id, file), bytes.div_ceil(options.block_bytes)).err();
            head.warnings
                .splice(..0, run.watch.warnings.iter().flat_map(|kept| std::mem::take(&mut *lock(kept))));
            visit(node, head);
        }
    }
    Ok(())
}

/// The one file of the plan's first node, which is a source, ready to be opened.
pub fn only_input(plan: &Plan, options: &Options) -> Result<InputFile> {
    let mut context = Context::new(plan, options);
    discover::find_inputs_of(&mut context, NodeId(0), discover::UNFILTERED)?;
    let (_, file) = context.inputs.all().next().expect("a source that finds no file fails");
    let path = file.path().expect("the source reads a file").to_owned();
    Ok(InputFile::stored(file.source, context.stores.clone(), path, file.shown.clone()))
}

/// Gives `look` the first file that the plan's first node finds, if any, and that file's path from the input base.
pub fn with_first_file<T>(
    plan: &Plan,
    options: &Options,
    look: impl FnOnce(&InputFile, &str) -> Result<T>,
) -> Result<Option<T>> {
    // The run that follows gives any warnings.
    let options = Options { log_level: Level::Error, ..options.clone() };
    let mut context = Context::new(plan, &options);
    let found = discover::find_inputs_of(&mut context, NodeId(0), discover::UNFILTERED);
    let first = context.inputs.all().next().map(|(_, file)| file);
    let seen =
        found.and_then(|()| first.map(|file| look(file, &context.below_base(&file.shown))).transpose());
    seen.map_err(|error| context.stores.as_written(error))
}

impl Head {
    fn fill<'r>(
        &mut self,
        run: &'r Run<'r>,
        source: &'r Source,
        (id, file): (FileId, &'r InputFile),
        blocks: usize,
    ) -> Result<()> {
        let ((reading, mut reader), mut progress) =
            (super::open(run, source, file, None, &[]), FileProgress::default());
        let (mut parts, mut ends_block) = (0, true);
        let mut take = |records: Records<'r>, is_last| {
            (parts, ends_block) = (parts + usize::from(is_last || records.len > 0), is_last);
            let mut typed = TypedBlock::new(records, reading).in_folders(run, source)?;
            typed.follow(run, &mut progress);
            let first = RowOrigin::new(id, self.records + 1);
            self.records += typed.count() as u64;
            self.batches.push(typed.finish(first, &[], |keyed| {
                self.failures.push(keyed.failure);
                Ok(())
            })?);
            Ok(parts < blocks)
        };
        for block in reader.by_ref().take(blocks) {
            if !block?()?.each_part(&mut take)? {
                break;
            }
        }
        self.is_whole = ends_block && reader.next().is_none();
        Ok(())
    }
}
