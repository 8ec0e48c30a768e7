//! Incremental loads: each input row reaches the outputs exactly once, however often a run is killed and retried.
//!
//! A run locks the state, and reads only what that does not list. Before it publishes, it stores a note of the files
//! that it will. The state is stored last, atomically. Until then the increment has not happened: a retry has the same
//! number, and replaces or removes the noted files.

mod commands;
mod document;
mod files;
mod folder;
mod history;
mod remote;
mod storage;

use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock};

use clinker_columns::error::{Result, RunError};
use clinker_columns::sync::lock;
use clinker_plan::database::Load;
use clinker_plan::{Level, NodeId};
use foldhash::HashSet;

pub use self::commands::{reset, show};
pub use self::document::Document;
pub use self::folder::StateFolder;

use self::document::{Note, SourceState, State};
use self::files::{NewFile, Selection};
use self::storage::{Storage, sources};
use crate::committer::Committer;
use crate::context::{Context, StateUse};
use crate::database::{Access, CursorPosition, Databases};
use crate::discover::{self, FilterEvaluator, Globs};
use crate::failures::FailureTracker;
use crate::publish::{self, History, Ledger};

/// One run's part in an incremental load. It holds the state's lock.
pub struct Increment {
    storage: Storage,
    /// False for a run that only looks at the state.
    advances: bool,
    state: Mutex<State>,
    /// What a dead attempt at this increment has noted.
    note: Note,
    /// The inputs of that note that no longer exist.
    gone: Vec<String>,
    /// By source.
    files: Vec<(NodeId, Vec<NewFile>)>,
    /// Each database source with new rows, and where its cursor stands once it has read them.
    cursors: Vec<(NodeId, Arc<OnceLock<CursorPosition>>)>,
}

impl Increment {
    /// Locks and reads the state, if the run has one, and gives the run its number.
    pub(crate) fn open(context: &mut Context<'_>, databases: &mut Databases) -> Result<Option<Self>> {
        let (plan, options) = (context.plan, context.options);
        let Some(settings) = plan.settings.state.as_ref().filter(|_| options.state != StateUse::Ignore)
        else {
            refuse_unmatched(&State::default(), &options.reprocess)?;
            if options.full_refresh {
                context.log.warn("`--full-refresh` has no effect, as no source is incremental");
            }
            return Ok(None);
        };
        let advances = context.advances_state();
        let access = if advances { Access::Write } else { Access::Read };
        let (storage, state) = Storage::open(context, settings, databases, access)?;
        let mut state = state.unwrap_or_default();
        storage.refuse_stray_file()?;
        storage.match_sources(plan, &mut state)?;
        refuse_unmatched(&state, &options.reprocess)?;
        if advances && options.full_refresh && !options.force {
            history::refuse_shared_tables(context, databases, &storage.name)?;
        }
        if advances && storage.is_in_database {
            state.tables = history::fed_tables(context)?;
        }
        let number = state.increment + 1;
        context.set_increment(number);
        let mut note = Note::default();
        if advances {
            publish::reclaim_hidden_files(&storage.journal, &options.output_base)?;
            note = history::pending_note(&storage, number)?;
        }
        let (gone, files, cursors) = Default::default();
        Ok(Some(Self { storage, advances, state: Mutex::new(state), note, gone, files, cursors }))
    }

    /// Adds the files of every source to the run's inputs: of an incremental one, those that are new.
    pub(crate) fn find_inputs(
        &mut self,
        context: &mut Context<'_>,
        evaluate: FilterEvaluator<'_>,
    ) -> Result<()> {
        let (plan, options, state) = (context.plan, context.options, &mut *lock(&self.state));
        let reprocess = reprocess_globs(&options.reprocess)?;
        let is_forced = |key: &str| options.full_refresh || reprocess.matches(Path::new(key));
        let (needs_found, mut found) = (!self.note.inputs.is_empty(), HashSet::default());
        for (id, node) in plan.nodes() {
            let source = sources(plan).find(|(own, ..)| *own == id).and_then(|(.., source)| source.files());
            match (source.and_then(|files| files.incremental), state.sources.get_mut(&*node.name)) {
                (Some(on_change), Some(SourceState::Files(loaded))) => {
                    let on_found = &mut |key: &str| found.extend(needs_found.then(|| key.to_owned()));
                    let selection =
                        Selection { source: id, on_change, evaluate, is_forced: &is_forced, on_found };
                    self.files.push((id, selection.add_inputs(context, loaded)?));
                }
                _ => discover::find_inputs_of(context, id, evaluate)?,
            }
        }
        let is_gone = |key: &&String| !found.contains(*key) && !options.input_base.join(key).exists();
        self.gone = self.note.inputs.iter().filter(is_gone).cloned().collect();
        if options.full_refresh && !options.force && self.advances {
            for (id, name, _) in sources(plan) {
                let SourceState::Files(loaded) = &state.sources[name] else { continue };
                let read = self.files.iter().filter(|(source, _)| *source == id).flat_map(|(_, files)| files);
                let read = HashSet::from_iter(read.map(|file| &file.key));
                let unread = loaded.keys().filter(|key| !read.contains(key));
                refuse_emptying(context, id, &Vec::from_iter(unread.map(|key| files::shown(key))))?;
            }
        }
        Ok(())
    }

    /// Narrows each database source to its new rows, and readies the run to write. False if nothing is new.
    pub(crate) fn begin(
        &mut self,
        context: &Context<'_>,
        databases: &Databases,
        ledger: &mut Ledger,
    ) -> Result<bool> {
        let (options, mut repeating, mut has_loaded) = (context.options, Vec::new(), false);
        for (id, name, source) in sources(context.plan) {
            let entry = &lock(&self.state).sources[name];
            has_loaded |= !entry.is_empty();
            let SourceState::Cursor(position) = entry else { continue };
            let reached =
                databases.skip_loaded_rows(id, source, position.clone().filter(|_| !options.full_refresh))?;
            repeating.extend((options.full_refresh && position.is_some() && reached.is_some()).then_some(id));
            self.cursors.extend(reached.map(|reached| (id, reached)));
        }
        let is_new = !self.cursors.is_empty()
            || self.new_files().next().is_some()
            || (options.full_refresh && has_loaded);
        if self.advances && !options.force {
            self.note.refuse_orphans(&self.gone, ledger)?;
        }
        if !is_new {
            return self.end_early(context, ledger).map(|()| false);
        }
        if self.advances {
            let repeats = self.files.iter().filter(|(_, files)| files.iter().any(|file| file.is_repeat));
            repeating.extend(repeats.map(|(source, _)| *source));
            self.protect_history(context, ledger)?;
            history::warn_of_repeats(context, &repeating);
            self.files.iter_mut().try_for_each(|(_, files)| files::hash_all(context, files))?;
        }
        Ok(true)
    }

    /// Ends a run that has nothing new. Only `--force` gives up a dead attempt whose input is gone.
    fn end_early(&self, context: &Context<'_>, ledger: &Ledger) -> Result<()> {
        if context.options.force && !self.gone.is_empty() {
            self.note.new_outputs().try_for_each(|path| ledger.retire_output(path))?;
            ledger.commit()?;
            self.storage.folder.remove(Document::Note)?;
        }
        if !context.options.quiet {
            context.log.line(Level::Info, "nothing new");
        }
        Ok(())
    }

    fn protect_history(&self, context: &Context<'_>, ledger: &mut Ledger) -> Result<()> {
        let repeats = history::outputs_of_repeats(context, ledger, &Vec::from_iter(self.new_files()))?;
        let history = History {
            guarded: history::guarded_sinks(context.plan),
            replaceable: self.note.outputs.keys().cloned().chain(repeats).collect(),
        };
        ledger.keep_history(context, history, &self.storage.journal, &self.storage.file)?;
        self.note.new_outputs().try_for_each(|path| ledger.retire_output(path))
    }

    fn new_files(&self) -> impl Iterator<Item = &NewFile> {
        self.files.iter().flat_map(|(_, files)| files)
    }

    /// The last committer of the run, unless the run only looks at the state.
    pub(crate) fn committer<'r>(
        &'r self,
        context: &'r Context<'r>,
        (databases, ledger): (&'r Databases, &'r Ledger),
        failures: Option<&'r FailureTracker>,
    ) -> Option<impl Committer + 'r> {
        let (state, is_noted) = Default::default();
        self.advances.then_some(StateCommitter {
            increment: self,
            context,
            databases,
            ledger,
            failures,
            state,
            is_noted,
        })
    }
}

/// Stores the note before anything is published, and the state after all else.
struct StateCommitter<'r> {
    increment: &'r Increment,
    context: &'r Context<'r>,
    databases: &'r Databases,
    ledger: &'r Ledger,
    failures: Option<&'r FailureTracker>,
    /// The next state, if it is a file.
    state: OnceLock<Vec<u8>>,
    is_noted: OnceLock<()>,
}

impl StateCommitter<'_> {
    fn next_state(&self) -> State {
        let Self { increment, context, .. } = self;
        let is_rejected = |file| self.failures.is_some_and(|failures| failures.has_rejected(file));
        let mut state = std::mem::take(&mut *lock(&increment.state));
        state.increment += 1;
        if context.options.full_refresh {
            let emptied = sources(context.plan)
                .map(|(_, name, source)| (name.to_owned(), storage::empty_entry(source)));
            state.sources = emptied.collect();
        }
        for (id, files) in &increment.files {
            if let Some(SourceState::Files(loaded)) = state.sources.get_mut(&*context.plan.node(*id).name) {
                let read = files.iter().filter(|file| !is_rejected(file.id));
                loaded.extend(read.filter_map(|file| Some((file.key.clone(), file.entry.clone()?))));
            }
        }
        for (id, reached) in &increment.cursors {
            if let Some(position) =
                reached.get().filter(|_| !context.inputs.of(*id).any(|(file, _)| is_rejected(file)))
            {
                state.sources.insert(
                    context.plan.node(*id).name.to_string(),
                    SourceState::Cursor(Some(position.clone())),
                );
            }
        }
        state
    }

    /// It includes the note of a dead attempt, whose files may outlast this run too.
    fn next_note(&self) -> Result<Note> {
        let Increment { note, gone, .. } = self.increment;
        let earlier = note.inputs.iter().filter(|key| !gone.contains(key));
        let mut inputs =
            Vec::from_iter(earlier.chain(self.increment.new_files().map(|file| &file.key)).cloned());
        inputs.sort();
        inputs.dedup();
        let mut outputs = note.outputs.clone();
        for path in self.ledger.pending_paths() {
            let is_new = !self.ledger.has_output(&path)?;
            outputs.entry(path).or_insert(is_new);
        }
        Ok(Note { increment: note.increment, inputs, outputs })
    }
}

impl Committer for StateCommitter<'_> {
    fn prepare(&self, _: &Context<'_>) -> Result<()> {
        let (storage, state) = (&self.increment.storage, Document::State.encode(&self.next_state()));
        if storage.is_in_database {
            self.databases.store_state(state)?;
        } else {
            self.state.get_or_init(|| state);
        }
        let note = self.next_note()?;
        if note.outputs.is_empty() {
            storage.folder.confirm_lock()?;
        } else {
            storage.folder.store(Document::Note, &Document::Note.encode(&note))?;
            self.is_noted.get_or_init(|| ());
        }
        Ok(())
    }

    fn commit(&self) -> Result<()> {
        let folder = &self.increment.storage.folder;
        self.state
            .get()
            .map_or(Ok(()), |state| folder.store(Document::State, state))
            .map_err(|error| error.help("mend the cause and run again; no row is loaded twice"))?;
        // The increment is complete, and the next run removes whatever is left.
        if let Some(Err(error)) = self.is_noted.get().map(|()| folder.remove(Document::Note)) {
            self.context.log.warn(error.message);
        }
        self.ledger.close_journal();
        Ok(())
    }
}

fn reprocess_globs(patterns: &[String]) -> Result<Globs> {
    Globs::new(patterns).map_err(|cause| RunError::config(format!("`--reprocess`: {cause}")).code("E212"))
}

/// Refuses a pattern of `--reprocess` that matches no loaded file.
fn refuse_unmatched(state: &State, patterns: &[String]) -> Result<()> {
    for pattern in patterns {
        let glob = reprocess_globs(std::slice::from_ref(pattern))?;
        let has_match = |entry: &SourceState| matches!(entry, SourceState::Files(files) if files.keys().any(|key| glob.matches(Path::new(key))));
        if !state.sources.values().any(has_match) {
            return Err(RunError::config(format!("`--reprocess {pattern}` matches no loaded file"))
                .code("E400")
                .help("it is matched against a file's name and its path; `clinker state show` lists the loaded files"));
        }
    }
    Ok(())
}

/// Refuses a full refresh of a table that has rows from loaded files of `source` that are `gone` from its selection.
fn refuse_emptying(context: &Context<'_>, source: NodeId, gone: &[String]) -> Result<()> {
    let plan = context.plan;
    let mut tables = history::fed_sinks(plan).filter(|(node, sink)| {
        sink.database().is_some_and(|target| matches!(target.load, Load::Table(_)))
            && plan.upstream(node).contains(&source)
    });
    let Some((sink, _)) = tables.next().filter(|_| !gone.is_empty()) else { return Ok(()) };
    let message = format!(
        "`--full-refresh` would empty the table of sink `{}`, and the loaded file {} gone from source `{}`",
        sink.name,
        files::first_of(gone),
        plan.node(source).name
    );
    let help = "put the file back, or lift the filter that leaves it out; if it was replayed, name every file with \
                `--input`; or use `--force` to lose its rows";
    Err(RunError::config(message).code("E409").help(help))
}
