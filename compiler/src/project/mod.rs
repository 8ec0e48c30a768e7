//! Many pipelines at once: finding them among other files, and checking them on all cores.

pub mod annotations;
mod fix;
mod format;
mod recognise;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread;

use clinker_semantics::paths::resolve;

pub(crate) use self::fix::with_fixes;
pub use self::fix::{edited, encoded_like, fix};
pub use self::format::{format, format_file};
pub use self::recognise::{is_job_text, is_module_text, is_pipeline};
use crate::db::{self, Database, Db, Options, Unit, is_composition, is_job, is_module};
use crate::diagnostic::{Code, Diagnostic};
use crate::driver::analyse;
use crate::model::VertexKind;
use crate::testing::{self, is_test_file};

/// Gives the options for the pipeline at a path.
pub type Configure = Arc<dyn Fn(&Path) -> Options + Send + Sync>;

/// As much as a main thread has, which the limits on nesting are chosen for.
const STACK_BYTES: usize = 8 << 20;

/// The result of checking one pipeline with its tests, or a module or composition alone.
pub struct CheckedPipeline {
    pub path: PathBuf,
    pub diagnostics: Vec<Diagnostic>,
    /// Every file that it reads or looks for, itself included, resolved.
    pub files: BTreeSet<PathBuf>,
    /// Whether it names a module, schema, composition or fixture that is not there.
    pub lacks_a_file: bool,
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
    search(folder, is_pipeline_file)
}

/// The files below `folder` that are `wanted`, as [`find`] gives them.
pub fn search(folder: &Path, wanted: fn(&Path) -> bool) -> impl Iterator<Item = Result<PathBuf, String>> {
    ignore::WalkBuilder::new(folder).sort_by_file_name(Ord::cmp).build().filter_map(
        move |entry| match entry {
            Ok(entry) => {
                let path = entry.path().strip_prefix(".").unwrap_or(entry.path());
                wanted(path).then(|| Ok(path.to_owned()))
            }
            Err(cause) => Some(Err(format!("cannot search `{}`: {cause}", folder.display()))),
        },
    )
}

pub fn is_pipeline_file(path: &Path) -> bool {
    recogniser(path).is_some_and(|recognise| holds(path, recognise))
}

/// Whether `reader` has a pipeline at `path`.
pub fn is_pipeline_in(path: &Path, reader: db::Reader) -> bool {
    let database = Database::reading(reader);
    recogniser(path).is_some_and(|recognise| recognise(&db::text(&database, database.file(path)).source.text))
}

/// What tells whether a file of this name is a pipeline or a job, if it can be either.
fn recogniser(path: &Path) -> Option<fn(&str) -> bool> {
    if is_job(path) { Some(is_job_text) } else { is_yaml(path).then_some(is_pipeline) }
}

/// Whether `path` is a module or a composition. A program for `clinker eval` is neither.
pub fn is_part_file(path: &Path) -> bool {
    if is_module(path) {
        holds(path, |text| is_module_text(path, text))
    } else {
        is_composition(path) && path.is_file()
    }
}

/// Whether `path` holds tests of ours: those of the file beside it, or some that have lost that file.
pub fn is_file_of_tests(path: &Path) -> bool {
    is_test_file(path)
        && !is_pipeline_file(path)
        && match testing::tested_by(path) {
            Some(tested) => path.is_file() && (is_composition(&tested) || is_pipeline_file(&tested)),
            None => holds(path, testing::has_tests),
        }
}

/// Whether `path` is a regular file whose text passes `test`.
fn holds(path: &Path, test: impl FnOnce(&str) -> bool) -> bool {
    let database = Database::default();
    path.is_file() && test(&db::text(&database, database.file(path)).source.text)
}

pub(crate) fn is_yaml(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "yaml" || extension == "yml")
}

/// Checks `pipelines` in parallel, and returns the results in their order. A module or a composition among them is
/// checked alone, unless a pipeline among them uses it, and a test file must be one that has nothing to test.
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
    let mut checked: Vec<_> = results.into_iter().filter_map(OnceLock::into_inner).collect();
    let is_part = |each: &CheckedPipeline| is_module(&each.path) || is_composition(&each.path);
    let used: BTreeSet<_> =
        checked.iter().filter(|each| !is_part(each)).flat_map(|each| each.files.clone()).collect();
    for part in checked.iter_mut().filter(|each| is_part(each) && used.contains(&resolve(&each.path))) {
        part.diagnostics.retain(|found| is_test_file(&found.labels[0].at.file.path));
    }
    checked
}

fn check_one(path: &Path, configure: &Configure) -> CheckedPipeline {
    let database = Database::default();
    let (diagnostics, lacks_a_file) = if is_test_file(path) && path.is_file() && !is_pipeline_file(path) {
        (vec![database.untestable(path)], false)
    } else {
        let unit = database.unit_of_any(path, configure(path), &[]);
        let diagnostics = database.diagnostics_with_tests(unit);
        let lacks_fixture = diagnostics.iter().any(|found| found.code == Code::E865);
        (diagnostics, lacks_fixture || lacks_a_file(&database, unit))
    };
    let files = database.paths().iter().map(|path| resolve(path)).collect();
    CheckedPipeline { path: path.to_owned(), diagnostics, files, lacks_a_file }
}

fn lacks_a_file(db: &dyn Db, unit: Unit) -> bool {
    let graph = &analyse(db, unit).graph;
    let mut named = graph.reports().flat_map(|(_, report)| report.files.values());
    named.any(|path| db.file(path).bytes(db).as_ref().is_err_and(|unreadable| unreadable.missing))
        || graph.of_kind(VertexKind::Call).any(|call| graph[call].uses.is_none())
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
