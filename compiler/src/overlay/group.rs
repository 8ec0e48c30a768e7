//! The groups of a workspace, and the pipelines that each admits.

use std::path::Path;

use super::file::{FileKind, GROUP_ENDING, Overlay, misnamed};
use super::keys::{GROUP, GROUP_HEADER, GROUP_TARGETS};
use super::workspace::{Listed, catalog, unlistable};
use crate::db::{Db, File, Unit};
use crate::diagnostic::{Code, Diagnostic, Loc};
use crate::model::{Graph, Report};

/// What the headers of the groups say.
#[derive(Default)]
pub struct Groups {
    /// The lowest layer first.
    pub all: Vec<Group>,
    /// Also those whose header is broken.
    pub files: Vec<File>,
    pub report: Report,
}

/// One group that has a name.
pub struct Group {
    pub name: String,
    name_at: Loc,
    pub file: File,
    priority: i64,
    pub admits_all: bool,
    pub pipelines: Vec<Listed>,
    pub compositions: Vec<Listed>,
    pub targets_at: Loc,
}

/// The groups in the workspace of `unit`, which has no overlays.
#[salsa::tracked(no_eq)]
pub fn groups(db: &dyn Db, unit: Unit) -> Groups {
    let mut groups = Groups::default();
    let Some(root) = &catalog(db, unit).group_root else { return groups };
    let files = unit
        .disk(db)
        .files(db, root, usize::MAX)
        .map_err(|cause| groups.report.add(unlistable(db, unit, root, &cause)));
    for path in files.iter().flatten().filter(|path| path.to_string_lossy().ends_with(GROUP_ENDING)) {
        groups.files.push(db.file(path));
        let Some(group) = read(db, unit, db.file(path), &mut groups.report) else { continue };
        match groups.all.iter().find(|other| other.name == group.name) {
            Some(other) => {
                let diagnostic = Diagnostic::new(
                    Code::E123,
                    group.name_at,
                    format!("two groups are called `{}`", group.name),
                );
                groups
                    .report
                    .add(diagnostic.label(other.name_at.clone(), "the other").help("rename one of them"));
            }
            None => groups.all.push(group),
        }
    }
    let near = files
        .iter()
        .flatten()
        .filter(|path| path.with_extension("yaml").to_string_lossy().ends_with(GROUP_ENDING));
    groups.report.diagnostics.extend(near.filter_map(|path| misnamed(db, unit, path, "group")));
    groups.all.sort_by(|one, other| (one.priority, &one.name).cmp(&(other.priority, &other.name)));
    groups
}

/// The group `name`, which the command line asks for. If there is none, the error points `at` this place.
pub fn find_group<'db>(
    db: &'db dyn Db,
    unit: Unit,
    name: &str,
    at: Loc,
    report: &mut Report,
) -> Option<&'db Group> {
    let Groups { all, files, .. } = groups(db, unit.base(db));
    all.iter().find(|group| group.name == name).or_else(|| {
        // It may be one whose header has a mistake.
        (all.len() == files.len()).then_some(())?;
        let diagnostic = Diagnostic::new(Code::E123, at, format!("there is no group `{name}`"));
        let mut diagnostic = diagnostic.choices(name, "the groups are", all.iter().map(|group| &*group.name));
        diagnostic.fix = None;
        diagnostic.help.extend(
            all.is_empty().then(|| format!("a group is a file such as `group/{name}{GROUP_ENDING}`")),
        );
        report.fail(diagnostic)
    })
}

impl Group {
    /// Whether it admits the pipeline whose resolved path is `real`, and whose base has the graph `base`.
    pub fn admits(&self, db: &dyn Db, unit: Unit, real: &Path, base: &Graph) -> bool {
        let is_listed = |file: File| {
            let real = unit.disk(db).resolve(db, file.path(db));
            self.compositions.iter().any(|listed| listed.real == real)
        };
        self.admits_all
            || self.pipelines.iter().any(|listed| listed.real == real)
            || (!self.compositions.is_empty()
                && base.vertices().filter_map(|(_, vertex)| vertex.uses).any(is_listed))
    }
}

fn read(db: &dyn Db, unit: Unit, file: File, report: &mut Report) -> Option<Group> {
    let (overlay, catalog) = (Overlay::read(db, unit, file, FileKind::Group, report)?, catalog(db, unit));
    let header = overlay.root().get(GROUP::group);
    let (name, targets) = (header.get(GROUP_HEADER::name), header.get(GROUP_HEADER::targets));
    let [pipelines, compositions] =
        [GROUP_TARGETS::pipelines, GROUP_TARGETS::compositions].map(|key| targets.get(key));
    let admits_all = !targets.is_written() && catalog.pipelines.is_none();
    if header.is_map()
        && !admits_all
        && pipelines.one_or_more().chain(compositions.one_or_more()).next().is_none()
    {
        let diagnostic = targets.key_diagnostic(Code::E123, "the group has no targets");
        report.add(diagnostic.help("write `targets: { pipelines: [ID] }`, or list `compositions`"));
    }
    let pipelines = pipelines
        .items()
        .filter_map(|item| catalog.pipeline(db, unit, file, item, Code::E123, report))
        .collect();
    let compositions =
        compositions.items().filter_map(|item| catalog.composition(db, unit, file, item, report)).collect();
    Some(Group {
        name: name.text()?.to_owned(),
        name_at: name.loc(),
        file,
        priority: header.get(GROUP_HEADER::priority).int().unwrap_or(0),
        admits_all,
        pipelines,
        compositions,
        targets_at: targets.key_loc(),
    })
}
