//! The files that an editor has open, and the pipelines that they bear on.
//!
//! Each pipeline has a database of its own, so an edit reaches only those that read the file, and closing a
//! pipeline frees all that was known of it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use clinker_grammar::{Span, yaml};
use clinker_semantics::paths::resolve;

use super::index::{Symbol, index};
use super::repair;
use super::samples::Snapshot;
use super::view::View;
use crate::db::{self, Database, Db, Selection, Unit, Unsaved, is_composition, is_job, is_module};
use crate::diagnostic::Diagnostic;
use crate::driver::{analyse, tree_in};
use crate::project::{self, Configure, Overlays, is_named_as_overlay};
use crate::testing::{self, is_test_file};

/// The state of an editing session. Its collections are keyed by resolved paths.
pub struct Workspace {
    roots: Vec<PathBuf>,
    configure: Configure,
    unsaved: Unsaved,
    /// Each open file, and whether it is a pipeline.
    open: BTreeMap<PathBuf, bool>,
    /// Each open overlay, by the path that the editor gave.
    overlays: BTreeMap<PathBuf, PathBuf>,
    /// The pipelines that are open or read an open file, a harness for each module and composition that is open, and
    /// each open overlay by itself.
    pipelines: BTreeMap<PathBuf, Pipeline>,
    /// The pipelines below the roots, and the files that each reads. Found when they are first needed.
    on_disk: Option<Vec<(PathBuf, BTreeSet<PathBuf>)>>,
    changed: bool,
    revision: u64,
}

pub(super) struct Pipeline {
    database: Database,
    unit: Unit,
    /// Each open overlay that affects it, and the channel or group under which that is checked.
    overlays: BTreeMap<PathBuf, Selection>,
    /// A file whose text a request has replaced for the moment, as completion does.
    altered: Option<PathBuf>,
    /// The cached diagnostics. `None` after a change.
    diagnostics: Option<Vec<Diagnostic>>,
}

impl Workspace {
    pub fn new(roots: Vec<PathBuf>, configure: Configure) -> Self {
        let (open, overlays, pipelines) = Default::default();
        Self {
            roots,
            configure,
            unsaved: Unsaved::default(),
            open,
            overlays,
            pipelines,
            on_disk: None,
            changed: false,
            revision: 0,
        }
    }

    /// Opens `path` with this text, or changes it.
    pub fn edit(&mut self, path: &Path, text: &str) {
        let (key, text) = (resolve(path), text.strip_prefix('\u{feff}').unwrap_or(text));
        self.unsaved.set(key.clone(), Some(text));
        if is_named_as_overlay(path) && self.edit_overlay(path, &key) {
            return;
        }
        let was_pipeline = self.open.get(&key) == Some(&true);
        let is_pipeline = match is_job(path) {
            true => was_pipeline || project::is_job_text(text),
            false => project::is_pipeline(text) || (was_pipeline && yaml::parse(text).items.is_empty()),
        };
        let is_new = self.open.insert(key.clone(), is_pipeline).is_none();
        self.refresh(|file| file == key);
        if is_pipeline {
            self.follow(path);
        } else if was_pipeline {
            self.pipelines.remove(&key);
        } else if is_new {
            self.follow_readers(&key);
        }
        let tested = testing::tested_by(path).filter(|_| !is_pipeline);
        if let Some(tested) =
            tested.filter(|tested| is_composition(tested) || project::is_pipeline_file(tested))
        {
            self.follow(&tested);
        } else if is_composition(path) || (is_module(path) && project::is_module_text(path, text)) {
            self.follow(path);
        }
    }

    /// Takes in the new text of `path`, and returns whether that is an overlay.
    fn edit_overlay(&mut self, path: &Path, key: &Path) -> bool {
        self.overlays.insert(key.to_owned(), path.to_owned());
        self.link_overlays();
        if self.overlays.contains_key(key) && self.open.insert(key.to_owned(), false).is_none() {
            // It may never have been saved.
            self.invalidate_disk();
        }
        self.refresh(|file| file == key);
        self.overlays.contains_key(key)
    }

    /// Gives each open overlay to the pipelines that it affects, and forgets the files that are no overlays after all.
    fn link_overlays(&mut self) {
        // Half-typed YAML must not hide a header.
        let (texts, database) = (self.unsaved.snapshot(), Database::over(self.unsaved.clone()));
        for key in self.overlays.keys().filter(|key| db::tree(&database, database.file(key)).items.is_empty())
        {
            let text = db::text(&database, database.file(key)).source.text.clone();
            repair::blanked(text, None).inspect(|(text, _)| texts.set(key.clone(), Some(text)));
        }
        let (mut finder, mut links) =
            (Overlays::new(self.configure.clone(), texts), BTreeMap::<_, BTreeMap<_, _>>::new());
        for (key, path) in self.overlays.clone() {
            let Some(pipelines) = finder.pipelines_of(&path) else {
                self.overlays.remove(&key);
                continue;
            };
            let selection = finder.selection_of(&path);
            self.follow(&path);
            for (pipeline, selection) in
                pipelines.iter().filter_map(|pipeline| Some((pipeline, selection.clone()?)))
            {
                self.follow(pipeline);
                links.entry(resolve(pipeline)).or_default().insert(key.clone(), selection);
            }
        }
        for (key, pipeline) in &mut self.pipelines {
            let overlays = links.remove(key).unwrap_or_default();
            if overlays != pipeline.overlays {
                (pipeline.overlays, pipeline.diagnostics) = (overlays, None);
            }
        }
    }

    /// Whether the file at `path` is an open overlay.
    pub(super) fn is_overlay(&self, path: &Path) -> bool {
        !self.overlays.is_empty() && self.overlays.contains_key(&resolve(path))
    }

    fn invalidate_disk(&mut self) {
        for Pipeline { database, unit, diagnostics, .. } in self.pipelines.values_mut() {
            unit.disk(database).invalidate(database);
            *diagnostics = None;
        }
    }

    pub fn close(&mut self, path: &Path) {
        let key = resolve(path);
        self.unsaved.set(key.clone(), None);
        if self.overlays.remove(&key).is_some() {
            self.invalidate_disk();
            self.link_overlays();
        }
        if self.open.remove(&key) == Some(true) {
            self.on_disk = None;
        }
        self.refresh(|file| file == key);
        self.forget_unneeded();
    }

    /// Reads the disk again, after files may have changed there.
    pub fn reload(&mut self) {
        self.on_disk = None;
        self.invalidate_disk();
        self.link_overlays();
        self.refresh(|_| true);
        self.forget_unneeded();
    }

    /// The diagnostics of each file that has any, or is open and part of a pipeline. `None` if nothing has
    /// happened since the last call.
    pub fn changed_diagnostics(&mut self) -> Option<BTreeMap<PathBuf, Vec<Diagnostic>>> {
        std::mem::take(&mut self.changed).then_some(())?;
        let mut by_file: BTreeMap<_, Vec<_>> = BTreeMap::new();
        let (used, untestable) = (self.used_parts(), self.untestable());
        // An overlay is checked alone only if it affects no pipeline.
        let applied = BTreeSet::from_iter(
            self.pipelines.values().flat_map(|pipeline| pipeline.overlays.keys().cloned()),
        );
        let found = self.pipelines.iter_mut().filter(|(key, _)| !applied.contains(*key)).flat_map(
            |(key, pipeline)| {
                // The pipelines that use a file know more of it than its harness does.
                let is_used = used.contains(key);
                pipeline
                    .diagnostics()
                    .iter()
                    .filter(move |found| !is_used || is_test_file(&found.labels[0].at.file.path))
            },
        );
        for diagnostic in Diagnostic::merged(found.chain(&untestable)) {
            by_file.entry(resolve(&diagnostic.labels[0].at.file.path)).or_default().push(diagnostic);
        }
        for file in
            self.pipelines.values().flat_map(Pipeline::files).filter(|file| self.open.contains_key(file))
        {
            by_file.entry(file).or_default();
        }
        Some(by_file)
    }

    /// The modules and compositions that have a harness, though a pipeline uses them.
    fn used_parts(&mut self) -> BTreeSet<PathBuf> {
        let parts = self.pipelines.iter().filter(|(_, pipeline)| pipeline.is_harness());
        let parts: Vec<_> = parts.map(|(key, _)| key.clone()).collect();
        parts
            .into_iter()
            .filter(|part| self.pipelines.values_mut().any(|pipeline| pipeline.uses(part)))
            .collect()
    }

    /// The errors of the open test files that have nothing to test.
    fn untestable(&self) -> Vec<Diagnostic> {
        let database = Database::over(self.unsaved.clone());
        let orphans = self.open.iter().filter(|&(path, &is_pipeline)| {
            let has_tests = || testing::has_tests(&db::text(&database, database.file(path)).source.text);
            // A pipeline that has never been saved has its tests all the same.
            let is_tested = || {
                testing::tested_by(path).is_some()
                    || self.open.keys().any(|other| testing::tests_of(other).as_ref() == Some(path))
            };
            !is_pipeline && is_test_file(path) && !is_tested() && has_tests()
        });
        orphans.map(|(path, _)| database.untestable(path)).collect()
    }

    /// A number that changes whenever a file may have.
    pub fn revision(&self) -> u64 {
        self.revision
    }

    /// `path` with the unsaved texts as they are now.
    pub fn snapshot(&self, path: &Path) -> Snapshot {
        Snapshot { path: path.to_owned(), unsaved: self.unsaved.snapshot() }
    }

    /// The text of an open YAML file that nothing reads, and so could become a pipeline.
    pub(super) fn text_of_new_file(&mut self, path: &Path) -> Option<String> {
        let is_free =
            project::is_yaml(path) && !is_test_file(path) && !is_composition(path) && !self.is_overlay(path);
        let key = resolve(path);
        // A pipeline whose text has been emptied is still followed.
        let is_read = |(own, pipeline): (&PathBuf, &mut Pipeline)| *own != key && pipeline.uses(&key);
        (is_free && self.open.contains_key(&key)).then_some(())?;
        let database = Database::over(self.unsaved.clone());
        let text = Some(db::text(&database, database.file(path)).source.text.clone());
        text.filter(|text| !text.contains(':') && !self.pipelines.iter_mut().any(is_read))
    }

    /// The diagnostics that touch `span` of the file at `path`.
    pub fn diagnostics_at(&mut self, path: &Path, span: Span) -> Vec<Diagnostic> {
        let readers = self.readers(path).flat_map(|(pipeline, file)| {
            pipeline.diagnostics().iter().filter(move |diagnostic| {
                let at = &diagnostic.labels[0].at;
                at.file.path == file && at.span.start <= span.end && span.start <= at.span.end
            })
        });
        Diagnostic::merged(readers)
    }

    /// The pipelines that read the file at `path`, each with its own name for the file.
    pub(super) fn readers(
        &mut self,
        path: &Path,
    ) -> impl Iterator<Item = (&mut Pipeline, PathBuf)> + use<'_> {
        let key = resolve(path);
        let has_harness = self.pipelines.get(&key).is_some_and(Pipeline::is_harness);
        let (is_overlay, mut has_affected) = (self.overlays.contains_key(&key), false);
        let readers = self.pipelines.iter_mut().filter_map(|(own, pipeline)| {
            pipeline.diagnostics();
            let file = pipeline.name_for(&key)?;
            // A pipeline that uses the file comes before its harness, and one that only used to comes after.
            // For an overlay, so does the first pipeline that it affects, and then the overlay by itself.
            let is_affected = pipeline.overlays.contains_key(&key);
            let by_overlay = match (is_overlay, is_affected) {
                (true, true) => 2 * u8::from(std::mem::replace(&mut has_affected, true)),
                (true, false) => {
                    if *own == key {
                        1
                    } else {
                        3
                    }
                }
                (false, _) => 0,
            };
            let rank =
                (by_overlay, has_harness && !pipeline.uses(&key), has_harness && !pipeline.is_harness());
            Some((rank, pipeline, file))
        });
        let mut readers: Vec<_> = readers.collect();
        readers.sort_by_key(|(rank, ..)| *rank);
        readers.into_iter().map(|(_, pipeline, file)| (pipeline, file))
    }

    /// The file as its first reader sees it.
    pub(super) fn view(&mut self, path: &Path) -> Option<View<'_>> {
        self.readers(path).next().and_then(|(pipeline, file)| pipeline.view(&file))
    }

    /// A view of the file with [`CURSOR`](crate::diagnostic::CURSOR) typed at `offset` and `ending` at the end of
    /// that line, and its text without those.
    pub(super) fn view_with_cursor(
        &mut self,
        path: &Path,
        offset: u32,
        ending: &str,
    ) -> Option<(View<'_>, String)> {
        let (pipeline, file) = self.readers(path).next()?;
        let text = pipeline.text(&file);
        let offset = Some(offset as usize).filter(|&offset| text.is_char_boundary(offset))?;
        let typed = if is_job(&file) {
            repair::job_with_cursor(&text, offset)
        } else {
            let (start, rest) = text.split_at(repair::line_at(&text, offset).end);
            repair::with_cursor(&[start, ending, rest].concat(), offset, is_module(&file))?
        };
        Some((pipeline.view_as(&file, &typed), text))
    }

    fn refresh(&mut self, is_stale: impl Fn(&Path) -> bool) {
        self.changed = true;
        self.revision += 1;
        for pipeline in self.pipelines.values_mut() {
            for file in pipeline.database.paths().iter().filter(|file| is_stale(&resolve(file))) {
                pipeline.database.reload(file);
                pipeline.diagnostics = None;
            }
        }
    }

    fn follow(&mut self, path: &Path) {
        let is_overlay = self.is_overlay(path);
        self.pipelines.entry(resolve(path)).or_insert_with(|| {
            let database = Database::over(self.unsaved.clone());
            let unit = match is_overlay {
                true => database.unit(path, project::options_of_overlay(path, &self.configure)),
                false => database.unit_of_any(path, (self.configure)(path), &[]),
            };
            Pipeline { database, unit, overlays: BTreeMap::new(), altered: None, diagnostics: None }
        });
    }

    fn follow_readers(&mut self, key: &Path) {
        let on_disk = self.on_disk.get_or_insert_with(|| {
            // A folder that cannot be read holds nothing that the user is editing.
            let found: Vec<_> = self.roots.iter().flat_map(|root| project::find(root)).flatten().collect();
            project::check(&found, &self.configure).into_iter().map(|each| (each.path, each.files)).collect()
        });
        let readers = on_disk
            .iter()
            .filter(|(path, files)| files.contains(key) && !self.open.contains_key(&resolve(path)));
        for path in readers.map(|(path, _)| path.clone()).collect::<Vec<_>>() {
            self.follow(&path);
        }
    }

    fn forget_unneeded(&mut self) {
        self.pipelines.retain(|key, pipeline| {
            let reads_open_file = || pipeline.files().any(|file| self.open.contains_key(&file));
            let is_saved = || project::is_pipeline_file(key) || (is_composition(key) && key.is_file());
            self.open.contains_key(key) || (reads_open_file() && is_saved())
        });
    }
}

impl Pipeline {
    fn diagnostics(&mut self) -> &[Diagnostic] {
        if self.diagnostics.is_none() {
            self.restore();
            self.database.renew_harness(self.unit);
        }
        let found = self.diagnostics.take().unwrap_or_else(|| self.check());
        self.diagnostics.insert(found)
    }

    /// The diagnostics of the pipeline and its tests, and then under each open overlay.
    fn check(&self) -> Vec<Diagnostic> {
        let units = self.overlays.values().map(|selection| self.database.with_overlays(self.unit, selection));
        let mut found = self.database.diagnostics_with_tests(self.unit);
        found.extend(units.flat_map(|unit| self.database.diagnostics(unit)).cloned());
        found
    }

    /// A view of `file`. That of an overlay is under its channel or group.
    fn plain_view(&self, file: &Path) -> View<'_> {
        let selection = (!self.overlays.is_empty()).then(|| self.overlays.get(&resolve(file))).flatten();
        let unit = selection.map_or(self.unit, |selection| self.database.with_overlays(self.unit, selection));
        View::new(&self.database, unit, file)
    }

    /// The diagnostics that there would be if `file` held `text`, or with `None` those that there are.
    pub fn diagnostics_if(&mut self, file: &Path, text: Option<&str>) -> Vec<Diagnostic> {
        let Some(text) = text else { return self.diagnostics().to_vec() };
        self.view_as(file, text);
        self.check()
    }

    fn is_harness(&self) -> bool {
        self.unit.options(&self.database).alone.is_some()
    }

    /// Whether it is a real pipeline, and has the file `key` among its modules, schemas and compositions.
    fn uses(&mut self, key: &Path) -> bool {
        self.diagnostics();
        self.restore();
        let analysis = analyse(&self.database, self.unit);
        let reports = analysis.graph.reports().map(|(_, report)| report).chain([&analysis.report]);
        let names: BTreeSet<_> = reports.flat_map(|report| report.files.values()).collect();
        !self.is_harness() && names.into_iter().any(|name| resolve(name) == key)
    }

    fn files(&self) -> impl Iterator<Item = PathBuf> + use<> {
        self.database.paths().into_iter().map(|file| resolve(&file))
    }

    /// The database remembers every path that was ever tried, and several may lead to the file `key`.
    fn name_for(&self, key: &Path) -> Option<PathBuf> {
        let mut names = self.database.paths();
        names.retain(|name| resolve(name) == key);
        if names.len() > 1 {
            let is_in_use = |name: &PathBuf| {
                index(&self.database, self.unit).iter().any(|each| {
                    each.at.file.path == *name
                        || matches!(&each.symbol, Symbol::File(start) if start.file.path == *name)
                })
            };
            names.sort_by_cached_key(|name| (is_in_use(name), name.clone()));
        }
        names.pop()
    }

    fn restore(&mut self) {
        if let Some(file) = self.altered.take() {
            self.database.reload(&file);
        }
    }

    pub fn text(&mut self, file: &Path) -> String {
        self.restore();
        db::text(&self.database, self.database.file(file)).source.text.clone()
    }

    /// A view of `file`, with any lines that keep its YAML from parsing left out.
    pub fn view(&mut self, file: &Path) -> Option<View<'_>> {
        self.restore();
        if is_module(file) || !tree_in(&self.database, self.unit, self.database.file(file)).items.is_empty() {
            return Some(self.plain_view(file));
        }
        let (text, _) = repair::blanked(self.text(file), None)?;
        Some(self.view_as(file, &text))
    }

    /// What the pipeline would be if `file` held `text`.
    pub fn view_as(&mut self, file: &Path, text: &str) -> View<'_> {
        self.restore();
        self.altered = Some(file.to_owned());
        self.database.set_file(file, text.as_bytes());
        self.plain_view(file)
    }
}
