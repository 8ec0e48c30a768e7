//! What a user may do to a state outside a run: look at it, and reset it.

use clinker_columns::error::{Result, RunError};
use clinker_plan::Plan;
use clinker_plan::incremental::StateSettings;
use serde_json::{Map, Value, json};

use super::document::{Document, SourceState};
use super::files::shown;
use super::storage::{Storage, empty_entry, sources};
use crate::context::{Context, Options, Variables};
use crate::database::{Access, Databases};

/// The state of `plan` as one line of JSON. It takes no lock, and creates nothing.
pub fn show(plan: &Plan, options: &Options) -> Result<String> {
    let (context, settings) = prepare(plan, options)?;
    let (storage, state) = Storage::open(&context, settings, &mut Databases::default(), Access::Read)?;
    storage.refuse_stray_file()?;
    let mut state = state.unwrap_or_default();
    for (_, name, source) in sources(plan) {
        state.sources.entry(name.to_owned()).or_insert_with(|| empty_entry(source));
    }
    let sources: Map<_, _> = state.sources.into_iter().map(|(name, entry)| (name, describe(entry))).collect();
    Ok(format!("{}\n", json!({ "name": storage.name, "increment": state.increment, "sources": sources })))
}

fn describe(entry: SourceState) -> Value {
    match entry {
        SourceState::Cursor(position) => {
            json!({ "cursor": position.map(|position| position.value.text().to_owned()) })
        }
        SourceState::Files(mut files) => {
            files.sort_unstable_keys();
            let files = files
                .iter()
                .map(|(key, file)| json!({ "path": shown(key), "size": file.size, "blake3": file.blake3 }));
            json!({ "files": Vec::from_iter(files) })
        }
    }
}

/// Forgets what `source` has loaded, or all sources. The number stays, and no output is touched.
pub fn reset(plan: &Plan, options: &Options, source: Option<&str>) -> Result<()> {
    let ((context, settings), mut databases) = (prepare(plan, options)?, Databases::default());
    let (storage, stored) = Storage::open(&context, settings, &mut databases, Access::Write)?;
    // A state that has moved to a database keeps its number, so that no file of an earlier increment is replaced.
    let stray = match source {
        None if storage.is_in_database => storage.read_file()?,
        _ => storage.refuse_stray_file().map(|()| None)?,
    };
    let (is_stored, mut state) = (stored.is_some() || stray.is_some(), stored.unwrap_or_default());
    state.increment = state.increment.max(stray.as_ref().map_or(0, |stray| stray.increment));
    let chosen = Vec::from_iter(sources(plan).filter(|(_, name, _)| source.is_none_or(|only| only == *name)));
    match source {
        Some(name) if state.sources.remove(name).is_none() && chosen.is_empty() => {
            let names = Vec::from_iter(sources(plan).map(|(_, name, _)| format!("`{name}`")));
            return Err(RunError::config(format!("the state `{}` has no source `{name}`", storage.name))
                .code("E400")
                .help(format!("the incremental sources are {}", names.join(", "))));
        }
        Some(_) => {}
        None => state.sources.clear(),
    }
    state.sources.extend(chosen.into_iter().map(|(_, name, source)| (name.to_owned(), empty_entry(source))));
    match Document::State.encode(&state) {
        _ if !is_stored => Ok(()),
        bytes if storage.is_in_database => {
            databases.commit_state_alone(bytes)?;
            stray.map_or(Ok(()), |_| storage.folder.remove(Document::State))
        }
        bytes => storage.folder.store(Document::State, &bytes),
    }
}

fn prepare<'p>(plan: &'p Plan, options: &'p Options) -> Result<(Context<'p>, &'p StateSettings)> {
    Variables::new(plan, options)?;
    let settings = plan.settings.state.as_ref().ok_or_else(|| {
        RunError::config(format!("the pipeline `{}` has no state, as no source is incremental", plan.name))
            .code("E400")
    })?;
    Ok((Context::new(plan, options), settings))
}
