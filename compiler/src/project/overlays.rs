//! The overlays among a project's files, and the pipelines that each affects.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use clinker_semantics::manifest::FILE_NAME;
use clinker_semantics::paths::resolve;

use super::{Configure, find};
use crate::db::{Database, Options, Selection, Unit, Unsaved, is_job, portable};
use crate::diagnostic::{Affected, Diagnostic, Loc};
use crate::driver::channels::workspace_diagnostics;
use crate::driver::{analyse, locate};
use crate::model::Report;
use crate::overlay::{self, FileKind, Role, is_named_as_overlay};

/// Answers questions about overlays. It reads each workspace once, so it does not see later changes.
pub struct Overlays {
    configure: Configure,
    database: Database,
    /// A unit of each workspace, by its folder.
    workspaces: BTreeMap<PathBuf, Unit>,
}

impl Overlays {
    /// `unsaved` texts count in place of those on disk.
    pub fn new(configure: Configure, unsaved: Unsaved) -> Self {
        Self { configure, database: Database::over(unsaved), workspaces: BTreeMap::new() }
    }

    /// The pipelines that the overlay at `path` affects. `None` if it is no overlay of its workspace.
    pub fn pipelines_of(&mut self, path: &Path) -> Option<Vec<PathBuf>> {
        let unit =
            is_named_as_overlay(path).then(|| self.workspace(options_of_overlay(path, &self.configure)))?;
        let db = &self.database;
        let Role { file, kind, channel, group } = overlay::role(db, unit, path)?;
        let targets = channel.iter().flat_map(|channel| &channel.targets);
        let targets = targets.filter(|target| kind == FileKind::Manifest || target.file == Some(file));
        let listed =
            targets.map(|target| &target.pipeline).chain(group.iter().flat_map(|group| &group.pipelines));
        let mut pipelines = Vec::from_iter(listed.map(|listed| listed.path.clone()));
        if let Some(group) = group.filter(|group| group.admits_all || !group.compositions.is_empty()) {
            let catalogued =
                overlay::catalog(db, unit).pipelines.iter().flatten().map(|listed| listed.path.clone());
            let root = Path::new(".").join(unit.options(db).root());
            // A folder that cannot be read holds nothing that can be checked.
            let all = catalogued
                .chain(find(&root).flatten())
                .filter(|path| !is_job(path) && !is_named_as_overlay(path));
            pipelines.extend(all.filter(|path| {
                group.admits_all
                    || group.admits(
                        db,
                        unit,
                        &resolve(path),
                        &analyse(db, db.unit(path, (self.configure)(path))).graph,
                    )
            }));
        }
        let mut seen = BTreeSet::new();
        pipelines.retain(|path| unit.disk(db).has_file(db, path) && seen.insert(resolve(path)));
        Some(pipelines)
    }

    /// The channel or the group that the overlay at `path` belongs to.
    pub(crate) fn selection_of(&mut self, path: &Path) -> Option<Selection> {
        let unit = self.workspace(options_of_overlay(path, &self.configure));
        let Role { channel, group, .. } = overlay::role(&self.database, unit, path)?;
        channel
            .map(|channel| Selection::of_channel(&channel.id))
            .or(group.map(|group| Selection::of_group(&group.name)))
    }

    /// Every overlay of the workspace of `options`, and the mistakes in its catalogue and in their headers.
    pub fn all(&mut self, options: Options) -> (Vec<PathBuf>, Vec<Diagnostic>) {
        let (unit, db) = (self.workspace(options), &self.database);
        let channels = overlay::channels(db, unit)
            .flat_map(|channel| channel.manifest.iter().chain(&channel.target_files));
        let files = channels.chain(&overlay::groups(db, unit).files).map(|file| file.path(db).to_owned());
        (files.collect(), workspace_diagnostics(db, unit, true))
    }

    /// The ids of the channels whose labels satisfy the `match` of the group `name`, and the mistakes on the way.
    pub fn members(&mut self, options: Options, name: &str) -> (Vec<String>, Vec<Diagnostic>) {
        let (unit, db) = (self.workspace(options), &self.database);
        let (at, mut report) =
            (Loc::Text { file: unit.file(db).path(db).into(), span: Default::default() }, Report::default());
        let group = overlay::find_group(db, unit, name, at, &mut report);
        let (mut members, mut found) =
            (Vec::new(), [workspace_diagnostics(db, unit, true), locate(db, unit, &report)].concat());
        for (group, channel) in group
            .into_iter()
            .flat_map(|group| overlay::channels(db, unit).map(move |channel| (group, channel)))
        {
            let mut report = Report::default();
            members.extend(
                (overlay::matches(db, unit, group.file, channel, &mut report) == Some(true))
                    .then(|| channel.id.clone()),
            );
            for mut diagnostic in locate(db, unit, &report) {
                diagnostic.set_audience(vec![Affected::Channel(channel.id.clone())]);
                found.push(diagnostic);
            }
        }
        (members, Diagnostic::merged(&found))
    }

    fn workspace(&mut self, options: Options) -> Unit {
        let (root, database) = (options.root().to_owned(), &self.database);
        let options = Options { selection: Selection::default(), ..options };
        *self.workspaces.entry(root).or_insert_with_key(|root| database.unit(&root.join(FILE_NAME), options))
    }
}

/// The options with which the overlay at `path` is checked alone. With no `clinker.toml` and no `--base-dir`, its
/// workspace is the folder that has the `channel` or `group` folder around it.
pub fn options_of_overlay(path: &Path, configure: &Configure) -> Options {
    let mut options = Options { is_overlay: true, selection: Selection::default(), ..configure(path) };
    let folder = path.parent().unwrap_or(Path::new(""));
    if options.root() == folder && !folder.join(FILE_NAME).is_file() {
        let levels = match FileKind::of_path(path) {
            FileKind::Group => {
                resolve(folder).ancestors().position(|each| each.ends_with("group")).map_or(0, |up| up + 1)
            }
            FileKind::Manifest | FileKind::TargetFile => 2,
        };
        options.outer_workspace = Some(portable(&folder.join("../".repeat(levels))).into());
    }
    options
}
