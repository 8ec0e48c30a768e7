//! Copies input files to a local disk before any record is read, so that the run sees one whole version of each.
//!
//! An input keeps its name. Only the [`Store`] behind it changes.

mod area;
mod copy;
mod store;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use clinker_columns::batch::FileId;
use clinker_columns::error::{Result, RunError, Status};
use clinker_formats::input_file::InputFile;
use clinker_formats::store::{Metadata, Store};
use clinker_plan::source::Matcher;
use clinker_plan::url::is_url;
use clinker_plan::{Level, NodeId, NodeKind, Plan};
use clinker_semantics::manifest::{Cleanup, OnExisting, Staging};
use clinker_semantics::paths::{is_remote, join, resolve};
use indexmap::IndexMap;

use self::area::{Area, HeldCopy};
use self::store::StagedStore;
use crate::context::{Context, Options};
use crate::discover;

/// The copies that a run reads. Dropping it lets go of them, and leaves them in the staging folder.
#[derive(Default)]
pub struct StagedInputs(Option<Area>);

/// A file to stage, which several sources may have found.
struct Original {
    inputs: Vec<FileId>,
    store: Arc<dyn Store>,
    path: PathBuf,
    /// As in "source `orders`: `in.csv`".
    about: String,
    /// The copy of an earlier run that stands for it.
    reused: Option<(HeldCopy, Metadata)>,
}

impl StagedInputs {
    /// Copies each input that the run's patterns match, and has the run read the copy.
    pub fn stage(&mut self, context: &mut Context<'_>) -> Result<()> {
        let Some(rules) = context.options.staging_in_use() else { return Ok(()) };
        let area = self.0.insert(Area::open(&rules.dir, &context.execution_id)?);
        let mut originals = originals(context, rules)?;
        let mut bytes = 0;
        for (name, original) in &mut originals {
            context.check_cancelled()?;
            let metadata = original.stat()?;
            match rules.on_existing {
                OnExisting::Error if area.has_leftover(name) => {
                    return Err(leftover(original, &rules.dir.join(name)));
                }
                OnExisting::Reuse => {
                    original.reused = area.reuse(name, &metadata).map(|copy| (copy, metadata))
                }
                _ => {}
            }
            bytes += if original.reused.is_some() { 0 } else { metadata.len };
        }
        if let Some(cap) = rules.cap.filter(|&cap| bytes > cap) {
            let message = format!("the inputs to stage take {bytes} bytes, and the cap is {cap}");
            return Err(RunError::config(message)
                .code("E336")
                .help("raise `disk_cap_bytes` under `[storage.staging]` in `clinker.toml`, or narrow its `patterns`"));
        }
        for (name, mut original) in originals {
            let (copy, metadata) = match original.reused.take() {
                Some(reused) => reused,
                None => copy::copy(&original, &name, area, rules.verifies, &context.options.cancellation)?,
            };
            let store = Arc::new(StagedStore { inner: original.store, copy, metadata });
            original.inputs.iter().for_each(|&id| context.inputs.set_store(id, store.clone()));
        }
        Ok(())
    }

    /// Deletes the copies, if the run's rules say so for a run that ended in `status`.
    pub fn clean_up(&self, context: &Context<'_>, status: Status) {
        let Some((area, rules)) = self.0.as_ref().zip(context.options.staging.as_ref()) else { return };
        if rules.cleanup == Cleanup::Always
            || (rules.cleanup == Cleanup::OnSuccess && status == Status::Success)
        {
            area.remove_copies(context.log);
        }
    }
}

/// The sources that would have a file staged. It reads no file, and passes over whatever would stop a run.
pub fn staged_sources(plan: &Plan, options: &Options) -> Vec<NodeId> {
    let Some(rules) = &options.staging else { return Vec::new() };
    let options = Options { log_level: Level::Error, ..options.clone() };
    let mut context = Context::new(plan, &options);
    let mut is_staged = |id: NodeId| {
        let NodeKind::Source(source) = &plan.node(id).kind else { return false };
        // What a source names counts even if it is not there yet.
        let named = match source.files().map(|files| &files.matcher) {
            Some(Matcher::Path(path) | Matcher::Glob(path)) => std::slice::from_ref(path),
            Some(Matcher::Paths(paths)) => paths,
            _ => &[],
        };
        let named = named.iter().map(|path| context.resolve(path, "").unwrap_or_else(|_| path.to_string()));
        let named = Vec::from_iter(named.map(|path| join(options.base_of(source.files()), path)));
        let is_matched = |path: &Path| matches(rules, path, &path.to_string_lossy());
        if named.iter().any(|path| is_matched(path)) {
            return true;
        }
        // A remote store is not asked.
        named.iter().all(|path| !is_remote(path))
            && discover::find_inputs_of(&mut context, id, discover::UNFILTERED).is_ok()
            && context.inputs.of(id).filter_map(|(_, file)| file.path()).any(is_matched)
    };
    plan.nodes().map(|(id, _)| id).filter(|&id| is_staged(id)).collect()
}

/// The regular files that `rules` match, by the names of their copies.
fn originals(context: &Context<'_>, rules: &Staging) -> Result<IndexMap<String, Original>> {
    let (mut originals, folder) = (IndexMap::new(), resolve(&rules.dir));
    for (id, file) in context.inputs.all() {
        let Some((store, path)) = file.store().zip(file.path()) else { continue };
        let about = format!("source `{}`: `{}`", context.plan.node(file.source).name, file.shown);
        let absolute = absolute(path, &file.shown);
        if absolute.parent() == Some(&folder) && area::is_copy(&absolute) {
            return Err(RunError::config(format!("{about} is the staged copy of an input")).help(
                "move the `dir` of `[storage.staging]` out of the source's reach, or add it to `exclude`",
            ));
        }
        if matches(rules, path, &file.shown) && is_regular(file, &about)? {
            let new = || Original {
                inputs: Vec::new(),
                store: store.clone(),
                path: path.into(),
                about,
                reused: None,
            };
            // One URL may lead to two servers, which only its mounted form tells apart.
            let name =
                area::copy_name(if is_remote(path) { path } else { &absolute }, &context.stores.query(path));
            originals.entry(name).or_insert_with(new).inputs.push(id);
        }
    }
    Ok(originals)
}

fn matches(rules: &Staging, path: &Path, shown: &str) -> bool {
    let as_given = std::path::absolute(path).ok().filter(|_| !is_url(shown)).unwrap_or_default();
    let paths = [
        &absolute(path, shown),
        &as_given,
        Path::new(shown),
        Path::new(path.file_name().unwrap_or_default()),
    ];
    paths.iter().any(|path| !path.as_os_str().is_empty() && rules.matches(&path.to_string_lossy()))
}

/// A URL, or a path whose folder has no link and no `..` in it.
fn absolute(path: &Path, shown: &str) -> PathBuf {
    match path.parent().zip(path.file_name()) {
        Some((folder, name)) if !is_url(shown) => resolve(folder).join(name),
        _ => shown.into(),
    }
}

fn is_regular(file: &InputFile, about: &str) -> Result<bool> {
    file.regular_size().map(|size| size.is_some()).map_err(|cause| copy::unreadable(about, &cause))
}

impl Original {
    fn stat(&self) -> Result<Metadata> {
        self.store.stat(&self.path).map_err(|cause| copy::unreadable(&self.about, &cause))
    }
}

fn leftover(original: &Original, copy: &Path) -> RunError {
    RunError::config(format!(
        "{} has a staged copy from an earlier run, `{}`",
        original.about,
        copy.display()
    ))
    .code("E337")
    .help("delete it, or set `on_existing` under `[storage.staging]` to `overwrite` or `reuse`")
}
