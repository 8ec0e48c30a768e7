//! One overlay file: its kind, and the check of its keys.
//!
//! Its *header* says where it applies, and is checked whenever the file is found. The rest is checked if it applies.

use std::path::Path;

use clinker_grammar::Span;

use super::keys::{EDITS, GROUP_FILE, MANIFEST_FILE, PATCHES, TARGET_FILE, VALUES};
use super::workspace::catalog;
use crate::config::{Document, Setting, Shape, validate};
use crate::db::{self, Db, File, Unit, yaml_errors};
use crate::diagnostic::{Code, Diagnostic, Loc, Owner};
use crate::model::{Layer, LayerKind, Report};

pub const MANIFEST_NAME: &str = "channel.cfg.yaml";
pub const GROUP_ENDING: &str = ".group.yaml";

/// Which of the three overlays a file is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FileKind {
    Manifest,
    TargetFile,
    Group,
}

impl FileKind {
    /// The kind that the overlay at `path` has by its name.
    pub fn of_path(path: &Path) -> Self {
        match path.file_name().unwrap_or_default().to_string_lossy() {
            name if name == MANIFEST_NAME => Self::Manifest,
            name if name.ends_with(GROUP_ENDING) && !path.with_file_name(MANIFEST_NAME).is_file() => {
                Self::Group
            }
            _ => Self::TargetFile,
        }
    }

    pub fn of_layer(layer: &Layer) -> Self {
        match layer.kind {
            LayerKind::Group { .. } => Self::Group,
            LayerKind::Manifest => Self::Manifest,
            LayerKind::TargetFile => Self::TargetFile,
        }
    }

    /// The keys of such a file.
    pub fn shape(self) -> &'static Shape {
        match self {
            Self::Manifest => &MANIFEST_FILE,
            Self::TargetFile => &TARGET_FILE,
            Self::Group => &GROUP_FILE,
        }
    }

    fn title(self) -> &'static str {
        match self {
            Self::Manifest => "a channel's manifest",
            Self::TargetFile => "a target file",
            Self::Group => "a group's file",
        }
    }
}

/// An overlay whose YAML parses.
pub struct Overlay<'db> {
    pub file: File,
    kind: FileKind,
    document: Document<'db>,
}

/// What the check of a file's keys has found.
#[derive(Default)]
struct Findings {
    is_readable: bool,
    header: Vec<Diagnostic<Loc>>,
    body: Report,
}

impl<'db> Overlay<'db> {
    /// Reads `file`, and reports the mistakes of its header.
    pub fn read(
        db: &'db dyn Db,
        unit: Unit,
        file: File,
        kind: FileKind,
        report: &mut Report,
    ) -> Option<Self> {
        let found = findings(db, unit.base(db), file, kind);
        report.diagnostics.extend(found.header.iter().cloned());
        found.is_readable.then(|| Self::new(db, unit, file, kind))
    }

    /// Reads the file of `layer`, and reports the mistakes outside its header.
    pub fn open(db: &'db dyn Db, unit: Unit, layer: &Layer, report: &mut Report) -> Option<Self> {
        let overlay = Self::read(db, unit, layer.file, FileKind::of_layer(layer), &mut Report::default())?;
        overlay.check_body(db, unit, report);
        Some(overlay)
    }

    fn new(db: &'db dyn Db, unit: Unit, file: File, kind: FileKind) -> Self {
        let (items, owner) = (&db::tree(db, file).items, Owner::File(file.path(db).into()));
        Self { file, kind, document: Document::new(items, owner, Some(&unit.options(db).environment)) }
    }

    pub fn check_body(&self, db: &dyn Db, unit: Unit, report: &mut Report) {
        let body = &findings(db, unit.base(db), self.file, self.kind).body;
        report.diagnostics.extend(body.diagnostics.iter().cloned());
        report.variables.extend(body.variables.clone());
    }

    pub fn root(&self) -> Setting<'_> {
        self.document.root(self.kind.shape())
    }
}

#[salsa::tracked(no_eq)]
fn findings(db: &dyn Db, unit: Unit, file: File, kind: FileKind) -> Findings {
    let (path, at) = (file.path(db), start_of(db, file));
    let unreadable = |header| Findings { header, ..Findings::default() };
    if !unit.options(db).stored && !unit.disk(db).resolve(db, path).starts_with(&catalog(db, unit).real_root)
    {
        // The file is not to be shown, so this points at the pipeline.
        let message =
            format!("the overlay `{}` leads by a symbolic link outside the workspace", path.display());
        let diagnostic = Diagnostic::new(Code::Security, start_of(db, unit.file(db)), message);
        return unreadable(vec![diagnostic.help("keep the file inside the workspace")]);
    }
    if let Some((_, cause)) = &db::text(db, file).fault {
        return unreadable(vec![Diagnostic::new(
            Code::E500,
            at,
            format!("cannot read `{}`: {cause}", path.display()),
        )]);
    }
    let mut header = Vec::from_iter(yaml_errors(db, file, Code::E501));
    if db::tree(db, file).items.is_empty() {
        let key = if kind == FileKind::Group { "group" } else { "channel" };
        header.extend(
            header
                .is_empty()
                .then(|| Diagnostic::new(Code::E503, at, format!("{} needs `{key}`", kind.title()))),
        );
        return unreadable(header);
    }
    let (overlay, mut body) = (Overlay::new(db, unit, file, kind), Report::default());
    validate(overlay.root(), kind.title(), &mut body);
    let edits = if kind == FileKind::Manifest { &[][..] } else { &[EDITS::overrides, PATCHES::sources] };
    let parts = Vec::from_iter(VALUES.iter().chain(edits).map(|&key| overlay.root().get(key)));
    header.extend(
        body.diagnostics.extract_if(.., |found| !parts.iter().any(|&part| holds(part, &found.labels[0].at))),
    );
    Findings { is_readable: true, header, body }
}

/// A warning if the file at `path` would be an overlay, with the header `key`, but for its ending.
pub fn misnamed(db: &dyn Db, unit: Unit, path: &Path, key: &str) -> Option<Diagnostic<Loc>> {
    let is_inside = || unit.disk(db).resolve(db, path).starts_with(&catalog(db, unit).real_root);
    let file = (path.extension()? == "yml" && is_inside()).then(|| db.file(path))?;
    db::text(db, file)
        .source
        .text
        .lines()
        .any(|line| line.strip_prefix(key).is_some_and(|rest| rest.starts_with(':')))
        .then(|| {
            Diagnostic::new(
                Code::W122,
                start_of(db, file),
                "this file is not applied, as its name ends in `.yml`",
            )
            .help("rename it, so that it ends in `.yaml`")
        })
}

/// Whether `at` lies in `setting`, or at its key.
pub fn holds(setting: Setting<'_>, at: &Loc) -> bool {
    let Loc::Item { owner, item, .. } = at else { return false };
    setting.is_written()
        && *owner == setting.document().owner
        && ((setting.index()..setting.index() + setting.own_items().len()).contains(&(*item as usize))
            || at.is_within(&setting.key_loc()))
}

/// The start of `file`.
pub fn start_of(db: &dyn Db, file: File) -> Loc {
    Loc::Text { file: file.path(db).into(), span: Span::default() }
}
