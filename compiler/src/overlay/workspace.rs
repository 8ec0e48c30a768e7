//! The workspace's catalogue: the ids of its pipelines, compositions and channels, and where its groups are.

use std::path::{Path, PathBuf};

use clinker_semantics::manifest::{Entry, FILE_NAME, Written};
use foldhash::HashMap;

use super::file::{MANIFEST_NAME, start_of};
use crate::composition::resources::{in_settings, within_workspace};
use crate::config::Setting;
use crate::db::{self, Db, File, Unit, is_composition, portable};
use crate::diagnostic::{Code, Diagnostic, Loc};
use crate::model::Report;

/// What `clinker.toml` and the folders of the workspace say.
#[derive(Default)]
pub struct Catalog {
    pub real_root: PathBuf,
    /// `None` if there is no such table.
    pub pipelines: Option<Vec<Listed>>,
    pub compositions: Vec<Listed>,
    /// Their folders, in order of id.
    pub channels: Vec<Listed>,
    pub group_root: Option<PathBuf>,
    pub diagnostics: Vec<Diagnostic<Loc>>,
}

/// A file or folder of the workspace.
#[derive(Clone)]
pub struct Listed {
    /// Its id, or else the path by which an overlay names it.
    pub id: String,
    pub path: PathBuf,
    /// With its links followed, for comparing.
    pub real: PathBuf,
    /// Where it is named.
    pub at: Loc,
}

/// The catalogue of the workspace of `unit`, which has no overlays.
#[salsa::tracked(no_eq)]
pub fn catalog(db: &dyn Db, unit: Unit) -> Catalog {
    let (written, root) = (&db::settings(db, db::settings_file(db, unit)).0.catalog, unit.options(db).root());
    let mut reader = Reader { db, unit, report: Report::default() };
    let [pipelines, compositions, _] = [&written.pipelines, &written.compositions, &written.schemas]
        .map(|table| table.as_ref().map(|entries| reader.files(entries)));
    for resource in &written.resources {
        reader.entry(&resource.entry);
    }
    let [channel_root, group_root] = [(&written.channel_root, "channel"), (&written.group_root, "group")]
        .map(|(path, default)| path.as_ref().map_or(Some(root.join(default)), |path| reader.path(path)));
    let mut channels = match (&written.channels, channel_root) {
        (Some(entries), _) => reader.table(entries),
        (None, Some(folder)) => reader.channels_in(&folder, 1 + usize::from(written.is_sharded)),
        (None, None) => Vec::new(),
    };
    channels.sort_by(|one, other| one.id.cmp(&other.id));
    Catalog {
        real_root: unit.disk(db).resolve(db, root),
        pipelines,
        compositions: compositions.unwrap_or_default(),
        channels,
        group_root,
        diagnostics: reader.report.diagnostics,
    }
}

impl Catalog {
    /// The pipeline that `name`, in the overlay `file`, means. If there is none, the error has `code`.
    pub fn pipeline(
        &self,
        db: &dyn Db,
        unit: Unit,
        file: File,
        name: Setting<'_>,
        code: Code,
        report: &mut Report,
    ) -> Option<Listed> {
        let table = self.pipelines.as_deref().unwrap_or_default();
        let found = find(db, unit, table, file, name).filter(|found| !is_composition(&found.path));
        found.or_else(|| report.fail(unknown("pipeline", table, name, code)?))
    }

    /// The composition that `name`, in the group `file`, means.
    pub fn composition(
        &self,
        db: &dyn Db,
        unit: Unit,
        file: File,
        name: Setting<'_>,
        report: &mut Report,
    ) -> Option<Listed> {
        find(db, unit, &self.compositions, file, name)
            .or_else(|| report.fail(unknown("composition", &self.compositions, name, Code::E123)?))
    }
}

/// The entry of `table` with the id `name`, or else the file at that path from the folder of the overlay `file`.
fn find(db: &dyn Db, unit: Unit, table: &[Listed], file: File, name: Setting<'_>) -> Option<Listed> {
    let (id, disk) = (name.text()?, unit.disk(db));
    if let Some(listed) = table.iter().find(|listed| listed.id == id) {
        return Some(Listed { at: name.loc(), ..listed.clone() });
    }
    let written = Some(file.path(db).parent()?.join(id)).filter(|path| disk.has_file(db, path))?;
    let (short, real) = (PathBuf::from(portable(&written)), disk.resolve(db, &written));
    let path = if disk.resolve(db, &short) == real { short } else { written };
    Some(Listed { id: id.to_owned(), path, real, at: name.loc() })
}

fn unknown(what: &str, table: &[Listed], name: Setting<'_>, code: Code) -> Option<Diagnostic<Loc>> {
    let (id, ids) = (name.text()?, table.iter().map(|listed| &*listed.id));
    let diagnostic =
        name.diagnostic(code, format!("there is no {what} `{id}`")).choices(id, "the ids are", ids);
    Some(diagnostic.help(format!(
        "give an id of `[catalog.{what}s]` in `{FILE_NAME}`, or a path from this file's folder"
    )))
}

/// The error if `id`, which stands `at`, is malformed.
pub fn malformed(id: &str, at: &Loc) -> Option<Diagnostic<Loc>> {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-');
    id.split('.').any(|part| part.is_empty() || !part.bytes().all(is_allowed)).then(|| {
        Diagnostic::new(Code::E121, at.clone(), format!("`{id}` is not a valid id"))
            .help("an id has ASCII letters, digits, `_` and `-`, in parts that dots join")
    })
}

/// The error for a folder that cannot be searched for overlays.
pub fn unlistable(db: &dyn Db, unit: Unit, folder: &Path, cause: &std::io::Error) -> Diagnostic<Loc> {
    let message = format!("cannot search `{}` for overlays: {cause}", folder.display());
    Diagnostic::new(Code::E500, start_of(db, unit.file(db)), message)
}

struct Reader<'a> {
    db: &'a dyn Db,
    unit: Unit,
    report: Report,
}

impl Reader<'_> {
    fn files(&mut self, entries: &[Entry]) -> Vec<Listed> {
        let table = self.table(entries);
        for Listed { id, path, at, .. } in
            table.iter().filter(|each| !self.unit.disk(self.db).has_file(self.db, &each.path))
        {
            let message = format!("the id `{id}` names `{}`, but there is no such file", path.display());
            self.report.add(
                Diagnostic::new(Code::E121, at.clone(), message).help("its path starts at the workspace"),
            );
        }
        table
    }

    fn table(&mut self, entries: &[Entry]) -> Vec<Listed> {
        let (table, mut seen) =
            (Vec::from_iter(entries.iter().filter_map(|entry| self.entry(entry))), HashMap::default());
        for listed in &table {
            if let Some(first) = seen.insert(&listed.real, listed) {
                let message = format!(
                    "the ids `{}` and `{}` both name `{}`",
                    first.id,
                    listed.id,
                    listed.path.display()
                );
                let diagnostic = Diagnostic::new(Code::E121, listed.at.clone(), message);
                self.report.add(diagnostic.label(first.at.clone(), "the other").help("keep one of them"));
            }
        }
        table
    }

    fn entry(&mut self, Entry { id, path: written }: &Entry) -> Option<Listed> {
        self.report.diagnostics.extend(malformed(&id.text, &in_settings(self.db, self.unit, id)));
        let (path, at) = (self.path(written)?, in_settings(self.db, self.unit, written));
        Some(Listed { id: id.text.clone(), real: self.unit.disk(self.db).resolve(self.db, &path), path, at })
    }

    fn path(&mut self, written: &Written) -> Option<PathBuf> {
        match within_workspace(self.db, self.unit, written) {
            Ok(path) => Some(self.unit.options(self.db).root().join(path)),
            Err(escape) => self.report.fail(*escape),
        }
    }

    /// Each folder that lies `depth` levels below `root` and has a manifest.
    fn channels_in(&mut self, root: &Path, depth: usize) -> Vec<Listed> {
        let (db, disk) = (self.db, self.unit.disk(self.db));
        let files = disk
            .files(db, root, depth)
            .map_err(|cause| self.report.add(unlistable(db, self.unit, root, &cause)));
        let channel = |manifest: PathBuf| {
            let folder = manifest.parent().filter(|_| manifest.ends_with(MANIFEST_NAME))?;
            (folder.components().count() == root.components().count() + depth).then_some(())?;
            let at = Loc::Text { file: manifest.as_path().into(), span: Default::default() };
            let id = folder.file_name()?.to_string_lossy().into_owned();
            Some(Listed { id, path: folder.to_owned(), real: disk.resolve(db, folder), at })
        };
        files.into_iter().flatten().filter_map(channel).collect()
    }
}
