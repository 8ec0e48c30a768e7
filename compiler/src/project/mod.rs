//! Many pipelines at once: finding them among other files, and checking them on all cores.

pub mod annotations;
mod fix;
mod recognise;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread;

use clinker_semantics::paths::resolve;

pub use self::fix::{edited, fix};
pub use self::recognise::{is_job_text, is_pipeline};
use crate::db::{self, Database, Db, Options, is_job};
use crate::diagnostic::{Code, Diagnostic};

/// Gives the options for the pipeline at a path.
pub type Configure = Arc<dyn Fn(&Path) -> Options + Send + Sync>;

/// As much as a main thread has, which the limits on nesting are chosen for.
const STACK_BYTES: usize = 8 << 20;

/// The result of checking one pipeline.
pub struct CheckedPipeline {
    pub path: PathBuf,
    pub diagnostics: Vec<Diagnostic>,
    /// Every file that it reads or looks for, itself included, resolved.
    pub files: BTreeSet<PathBuf>,
}

impl CheckedPipeline {
    /// Whether a syntax error may hide that the pipeline uses `path`. The broken text must then name that file, or
    /// a composition or module that could lead to it.
    pub fn may_hide_use_of(&self, path: &Path) -> bool {
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        let indirect = ["use:", "use "];
        let mut broken = self.diagnostics.iter().filter(|found| found.code == Code::E501);
        broken.any(|found| {
            let text = &found.labels[0].at.file.text;
            text.contains(&*stem) || indirect.iter().any(|sign| text.contains(sign))
        })
    }
}

/// The pipelines below `folder`, by name. Hidden files, and those that Git ignores, are passed over.
pub fn find(folder: &Path) -> impl Iterator<Item = Result<PathBuf, String>> {
    ignore::WalkBuilder::new(folder).sort_by_file_name(Ord::cmp).build().filter_map(|entry| match entry {
        Ok(entry) => {
            let path = entry.path().strip_prefix(".").unwrap_or(entry.path());
            is_pipeline_file(path).then(|| Ok(path.to_owned()))
        }
        Err(cause) => Some(Err(format!("cannot search `{}`: {cause}", folder.display()))),
    })
}

pub fn is_pipeline_file(path: &Path) -> bool {
    let recognise = if is_job(path) { is_job_text } else { is_pipeline };
    (is_yaml(path) || is_job(path)) && path.is_file() && {
        let database = Database::default();
        recognise(&db::text(&database, database.file(path)).source.text)
    }
}

pub(crate) fn is_yaml(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "yaml" || extension == "yml")
}

/// Checks `pipelines` in parallel, and returns the results in their order.
pub fn check(pipelines: &[PathBuf], configure: &Configure) -> Vec<CheckedPipeline> {
    let (next, results) = (AtomicUsize::new(0), Vec::from_iter(pipelines.iter().map(|_| OnceLock::new())));
    let work = || {
        let claim = || Some(next.fetch_add(1, Ordering::Relaxed)).filter(|&index| index < pipelines.len());
        while let Some(index) = claim() {
            results[index].get_or_init(|| check_one(&pipelines[index], configure));
        }
    };
    thread::scope(|scope| {
        for _ in 1..thread::available_parallelism().map_or(1, usize::from).min(pipelines.len()) {
            // With no further thread, this one does all the work.
            thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work).ok();
        }
        work();
    });
    results.into_iter().filter_map(OnceLock::into_inner).collect()
}

fn check_one(path: &Path, configure: &Configure) -> CheckedPipeline {
    let database = Database::default();
    let diagnostics = database.diagnostics(database.unit(path, configure(path))).to_vec();
    let files = database.paths().iter().map(|path| resolve(path)).collect();
    CheckedPipeline { path: path.to_owned(), diagnostics, files }
}

/// Joins the diagnostics of several pipelines, giving one in a shared file only once.
pub fn merged<'a>(diagnostics: impl IntoIterator<Item = &'a Diagnostic>) -> Vec<Diagnostic> {
    let mut seen = BTreeSet::new();
    let is_new = |found: &&'a Diagnostic| {
        let at = &found.labels[0].at;
        seen.insert((&at.file.path, at.span, found.code, &found.message))
    };
    diagnostics.into_iter().filter(is_new).cloned().collect()
}
