//! Many pipelines at once: finding them among other files, and checking them on all cores.

pub mod annotations;
mod fix;
mod format;
mod overlays;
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
pub use self::overlays::Overlays;
pub(crate) use self::overlays::options_of_overlay;
pub use self::recognise::{is_job_text, is_module_text, is_pipeline};
use crate::db::{self, Database, Db, Options, Tree, Unit, is_composition, is_job, is_module};
use crate::diagnostic::{Code, Diagnostic};
use crate::driver::{analyse, channels, shared_outputs};
use crate::model::VertexKind;
use crate::overlay;
pub use crate::overlay::is_named_as_overlay;
use crate::testing::{self, is_test_file};

/// Gives the options for the pipeline at a path.
pub type Configure = Arc<dyn Fn(&Path) -> Options + Send + Sync>;

/// As much as a main thread has, which the limits on nesting are chosen for.
const STACK_BYTES: usize = 8 << 20;

/// The result of checking one pipeline with its tests, or a module or composition alone.
pub struct CheckedPipeline {
    pub path: PathBuf,
    pub diagnostics: Vec<Diagnostic>,
    /// Every file that it reads or looks for, resolved. That includes itself, but no overlay of it.
    pub files: BTreeSet<PathBuf>,
    /// Whether it names a module, schema, composition or fixture that is not there.
    pub lacks_a_file: bool,
    /// Whether it has been checked under a channel or a group.
    pub has_overlays: bool,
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

/// Whether the pipeline at `path`, in `tree` or on disk, can have the channel and the groups that `options` select.
pub fn fits_selection(path: &Path, options: Options, tree: Option<Arc<dyn Tree>>) -> bool {
    options.selection.is_empty() || {
        let database = Database::reading(tree);
        !is_module(path) && !is_composition(path) && database.fits_selection(database.unit(path, options))
    }
}

/// Whether a channel targets the pipeline at `path`.
pub fn has_channels(path: &Path, options: Options) -> bool {
    let database = Database::default();
    !is_job(path) && !channels::under_each_channel(&database, database.unit(path, options)).is_empty()
}

/// Whether `tree` has a pipeline at `path`.
pub fn is_pipeline_in(path: &Path, tree: Arc<dyn Tree>) -> bool {
    let database = Database::reading(Some(tree));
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

/// Checks `pipelines` in parallel, each under all its channels, and returns the results in their order. A module or a composition among them is
/// checked alone, unless a pipeline among them uses it, as is an overlay. A test file must be one that has nothing to test.
pub fn check(pipelines: &[PathBuf], configure: &Configure) -> Vec<CheckedPipeline> {
    let results = Vec::from_iter(pipelines.iter().map(|_| OnceLock::new()));
    let cores = thread::available_parallelism().map_or(1, usize::from);
    in_parallel(cores, pipelines.len(), &(), |(), index| {
        results[index].get_or_init(|| check_one(&pipelines[index], configure, cores / pipelines.len()));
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

/// Does `work` for each index below `count`, on up to `threads` threads. Each further thread has a copy of `state`.
fn in_parallel<S: Clone + Send>(threads: usize, count: usize, state: &S, work: impl Fn(&S, usize) + Sync) {
    let next = AtomicUsize::new(0);
    let work = &|state: &S| {
        let claim = || Some(next.fetch_add(1, Ordering::Relaxed)).filter(|&index| index < count);
        while let Some(index) = claim() {
            work(state, index);
        }
    };
    thread::scope(|scope| {
        for state in (1..threads.min(count)).map(|_| state.clone()) {
            // With no further thread, this one does all the work.
            thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, move || work(&state)).ok();
        }
        work(state);
    });
}

/// `threads` may share the pipeline's channels.
fn check_one(path: &Path, configure: &Configure, threads: usize) -> CheckedPipeline {
    let (database, mut units) = (Database::default(), Vec::new());
    let overlay = is_named_as_overlay(path).then(|| database.unit(path, options_of_overlay(path, configure)));
    let diagnostics =
        if let Some(unit) = overlay.filter(|&unit| overlay::role(&database, unit, path).is_some()) {
            database.diagnostics(unit).to_vec()
        } else if is_test_file(path) && path.is_file() && !is_pipeline_file(path) {
            vec![database.untestable(path)]
        } else {
            units.push(database.unit_of_any(path, configure(path), &[]));
            with_all_channels(&database, &mut units, threads)
        };
    let lacks_a_file = diagnostics.iter().any(|found| found.code == Code::E865)
        || units.iter().any(|&unit| lacks_a_file(&database, unit));
    let files = database.paths().into_iter().filter(|file| file == path || !is_named_as_overlay(file));
    let (files, has_overlays) = (files.map(|file| resolve(&file)).collect(), units.len() > 1);
    if threads > 1 {
        // Freeing takes a tenth as long as checking, and a core is idle.
        thread::Builder::new().stack_size(STACK_BYTES).spawn(move || drop(database)).ok();
    }
    CheckedPipeline { path: path.to_owned(), diagnostics, files, lacks_a_file, has_overlays }
}

/// The diagnostics of the one unit in `units`. Unless its options select overlays, those of its tests and of each
/// combination of overlays follow, and the units of those are added.
fn with_all_channels(database: &Database, units: &mut Vec<Unit>, threads: usize) -> Vec<Diagnostic> {
    let (unit, options) = (units[0], units[0].options(database));
    if !options.selection.is_empty() {
        return database.diagnostics(unit).to_vec();
    }
    let mut diagnostics = database.diagnostics_with_tests(unit);
    if options.alone.is_none() && !db::is_seatunnel(database, unit) {
        let own = channels::under_each_channel(database, unit);
        in_parallel(threads, own.len(), database, |database, index| _ = analyse(database, own[index]));
        diagnostics.extend(channels::workspace_diagnostics(database, unit, false));
        units.extend(channels::combinations(database, unit));
        diagnostics.extend(units[1..].iter().flat_map(|&unit| database.diagnostics(unit)).cloned());
        diagnostics.extend(shared_outputs::warnings(database, &own));
    }
    Diagnostic::merged(&diagnostics)
}

fn lacks_a_file(db: &dyn Db, unit: Unit) -> bool {
    let graph = &analyse(db, unit).graph;
    let mut named = graph.reports().flat_map(|(_, report)| report.files.values());
    named.any(|path| db.file(path).bytes(db).as_ref().is_err_and(|unreadable| unreadable.missing))
        || graph.of_kind(VertexKind::Call).any(|call| graph[call].uses.is_none())
}
