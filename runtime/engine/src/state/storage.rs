//! Where a pipeline's state is, in a file or in a table, and whether what is there belongs to the pipeline.

use std::path::PathBuf;

use clinker_columns::error::{Result, RunError};
use clinker_plan::incremental::{DEFAULT_STATE_DIR, StateSettings};
use clinker_plan::source::Source;
use clinker_plan::url::{Usage, is_url};
use clinker_plan::{NodeId, NodeKind, Plan};
use clinker_semantics::paths::confine;

use super::document::{Document, SourceState, State};
use super::folder::{LocalFolder, StateFolder};
use super::remote::RemoteFolder;
use crate::context::Context;
use crate::database::{self, Access, Databases};

/// The place of one state, which is locked if it was opened for writing.
pub struct Storage {
    pub name: String,
    pub folder: Box<dyn StateFolder>,
    /// The local file that lists the hidden files of the state's runs.
    pub journal: PathBuf,
    /// The state's own file, which no output may replace.
    pub file: PathBuf,
    /// Whether a table holds the state. The folder then has only the note.
    pub is_in_database: bool,
}

impl Storage {
    /// Opens the storage, and reads the state if there is one. A database that holds it stays open in `databases`.
    pub fn open(
        context: &Context<'_>,
        settings: &StateSettings,
        databases: &mut Databases,
        access: Access,
    ) -> Result<(Self, Option<State>)> {
        let mut storage = Self::locate(context, settings)?;
        let name = &storage.name;
        let Some(connection) = &settings.database else {
            if access == Access::Write && !storage.folder.lock()? {
                return Err(database::state_is_busy(name, &storage.folder.locate(Document::State)));
            }
            return storage.read_file().map(|state| (storage, state));
        };
        let (bytes, place) = databases.open_state(context, connection, name, access)?;
        let state = bytes.map(|bytes| Document::State.decode(&bytes, &place)).transpose()?;
        Ok((storage, state))
    }

    fn locate(context: &Context<'_>, settings: &StateSettings) -> Result<Self> {
        let (options, name) = (context.options, context.resolve(&settings.name, "`state.name`")?);
        let dir = context.resolve(&settings.dir, "`state.dir`")?;
        if let Some(key) = [("name", &name), ("dir", &dir)].into_iter().find(|(_, text)| text.is_empty()) {
            return Err(RunError::config(format!("`pipeline.state.{}` is empty", key.0)));
        }
        let (stem, is_in_database) = (file_stem(&name), settings.database.is_some());
        let dir = context.mount(dir, Usage::Folder, &settings.connection, "`state.dir`")?;
        if is_url(&dir) {
            return Ok(Self {
                name,
                // It lists only local outputs, which only this machine can clear up.
                journal: LocalFolder::new(options.output_base.join(DEFAULT_STATE_DIR), stem.clone())
                    .path("journal"),
                file: format!("{dir}/{stem}.{}", Document::State.name()).into(),
                folder: Box::new(RemoteFolder::new(context, &dir, stem)?),
                is_in_database,
            });
        }
        confine(&dir, &options.output_base, options.allow_absolute_paths).map_err(|escape| {
            RunError::config(format!("`state.dir`: {}", escape.message)).code("E-SEC-001").help(escape.help)
        })?;
        let folder = LocalFolder::new(options.output_base.join(dir), stem);
        Ok(Self {
            name,
            journal: folder.path("journal"),
            file: folder.path(Document::State.name()),
            folder: Box::new(folder),
            is_in_database,
        })
    }

    /// The state in the folder, wherever it belongs.
    pub fn read_file(&self) -> Result<Option<State>> {
        let decode = |bytes: Vec<u8>| Document::State.decode(&bytes, &self.folder.locate(Document::State));
        self.folder.load(Document::State)?.map(decode).transpose()
    }

    /// Fails if the state belongs in a database, and a file shows that it was kept elsewhere before.
    pub fn refuse_stray_file(&self) -> Result<()> {
        if !self.is_in_database || self.folder.load(Document::State)?.is_none() {
            return Ok(());
        }
        let file = self.folder.locate(Document::State);
        Err(self.mismatch(&format!("is the file {file}, but now belongs in the database that the sinks write")).help(
            "`clinker state reset` moves it there and forgets what was loaded, so the next run reads everything",
        ))
    }

    /// Fails unless `state` was kept for the sources of `plan`. Gives an entry to each that has none.
    pub fn match_sources(&self, plan: &Plan, state: &mut State) -> Result<()> {
        let gone = state.sources.keys().find(|kept| sources(plan).all(|(_, name, _)| name != *kept));
        let new = sources(plan).find(|(_, name, _)| !state.sources.contains_key(*name));
        if let Some((gone, (_, new, _))) = gone.zip(new) {
            let problem = format!("lists the source `{gone}`, which is gone, and has no entry for `{new}`");
            return Err(self.mismatch(&problem).help(format!(
                "if it was renamed, give it its old name; if `{new}` is new, run `clinker state reset --source {gone}`"
            )));
        }
        for (_, name, source) in sources(plan) {
            let entry = state.sources.entry(name.to_owned()).or_insert_with(|| empty_entry(source));
            let kept_for = match &*entry {
                _ if entry.is_empty() => {
                    *entry = empty_entry(source);
                    continue;
                }
                SourceState::Cursor(Some(position)) => Some(position.column.as_str()),
                _ => None,
            };
            let now = source.cursor().map(|column| &*column.input);
            if kept_for != now {
                let [was, now] = [kept_for, now].map(|column| {
                    column.map_or("files".to_owned(), |column| format!("the cursor `{column}`"))
                });
                return Err(self.mismatch(&format!("was kept for {was}, and source `{name}` now goes by {now}")).help(
                    format!("change it back, or run `clinker state reset --source {name}` to read everything again"),
                ));
            }
        }
        Ok(())
    }

    fn mismatch(&self, problem: &str) -> RunError {
        RunError::config(format!("the state `{}` {problem}", self.name)).code("E408")
    }
}

/// The incremental sources of `plan`, with their names.
pub fn sources(plan: &Plan) -> impl Iterator<Item = (NodeId, &str, &Source)> {
    plan.nodes().filter_map(|(id, node)| match &node.kind {
        NodeKind::Source(source) if source.is_incremental() => Some((id, &*node.name, &**source)),
        _ => None,
    })
}

/// The entry of a source that has loaded nothing.
pub fn empty_entry(source: &Source) -> SourceState {
    if source.cursor().is_some() { SourceState::Cursor(None) } else { SourceState::Files(Default::default()) }
}

/// The name of a state as the start of a file's name, in which it can lead to no other folder.
fn file_stem(name: &str) -> String {
    let escape = |character: char| match character {
        '/' | '\\' | '%' | '\0'..='\x1F' => format!("%{:02X}", u32::from(character)),
        _ => character.to_string(),
    };
    name.chars().map(escape).collect()
}
