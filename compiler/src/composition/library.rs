//! Finds and reads the files that a pipeline's calls name, and those that these name in turn.

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use foldhash::HashMap;

use super::{FILE, INPUT_PORT, ROOT, SIGNATURE, parameters};
use crate::config::{Document, Setting, validate};
use crate::db::{self, Db, File, Unit, portable, yaml_errors};
use crate::diagnostic::{Code, Diagnostic, Loc, Owner, listed};
use crate::model::Report;
use crate::nodes::{NODE, call, columns};

/// The composition files that a pipeline uses, directly or not.
pub struct Library<'db> {
    pub db: &'db dyn Db,
    pub unit: Unit,
    /// `None` for a file that is no valid composition.
    files: Vec<Option<Composition<'db>>>,
    found: Vec<File>,
    by_resolved_path: HashMap<PathBuf, usize>,
    /// The index of each call's file, by the location of its `use`.
    uses: HashMap<Loc, usize>,
}

/// A valid composition file.
pub struct Composition<'db> {
    pub path: Arc<Path>,
    /// Its path from the pipeline's folder, under which a plan stores it.
    pub stored: String,
    pub document: Document<'db>,
}

impl Composition<'_> {
    pub fn signature(&self) -> Setting<'_> {
        self.document.root(&FILE).get(ROOT::_compose)
    }

    pub fn nodes(&self) -> Setting<'_> {
        self.document.root(&FILE).get(ROOT::nodes)
    }
}

/// The file that a call stands in.
#[derive(Clone, Copy)]
struct Caller<'a> {
    path: &'a Path,
    stored: &'a str,
}

/// Why a call names no file.
struct Missing {
    message: String,
    help: String,
    /// The compositions that there are.
    others: Vec<PathBuf>,
}

impl<'db> Library<'db> {
    /// Loads the files that the pipeline's `nodes` call, and those that they call in turn.
    pub fn load(db: &'db dyn Db, unit: Unit, nodes: Setting<'_>, report: &mut Report) -> Self {
        let mut library = Self {
            db,
            unit,
            files: Vec::new(),
            found: Vec::new(),
            by_resolved_path: HashMap::default(),
            uses: HashMap::default(),
        };
        library.follow(uses(nodes), Caller { path: unit.file(db).path(db), stored: "" }, report);
        let mut next = 0;
        while let Some(file) = library.files.get(next) {
            if let Some(file) = file {
                let (path, stored) = (file.path.clone(), file.stored.clone());
                library.follow(uses(file.nodes()), Caller { path: &path, stored: &stored }, report);
            }
            next += 1;
        }
        library
    }

    /// The composition that `call` uses, unless an error has been reported for it.
    pub fn used_by(&self, call: Setting<'_>) -> Option<&Composition<'db>> {
        self.files[*self.uses.get(&call.get(call::NODE_KEYS::use_).loc())?].as_ref()
    }

    /// The file that `call` names, valid or not.
    pub fn file_of(&self, call: Setting<'_>) -> Option<File> {
        Some(self.found[*self.uses.get(&call.get(call::NODE_KEYS::use_).loc())?])
    }

    fn follow(&mut self, uses: Vec<(String, Loc)>, caller: Caller<'_>, report: &mut Report) {
        let (disk, mut found) = (self.unit.disk(self.db), HashMap::default());
        for (written, at) in &uses {
            match found.entry(written).or_insert_with(|| self.find(written, caller, report)) {
                Ok((file, stored)) => {
                    let known = self.by_resolved_path.len();
                    let index = *self
                        .by_resolved_path
                        .entry(disk.resolve(self.db, file.path(self.db)))
                        .or_insert(known);
                    if index == known {
                        self.found.push(*file);
                        self.files.push(read(self.db, *file, stored, at, report));
                    }
                    report.files.insert(stored.clone(), file.path(self.db).into());
                    self.uses.insert(at.clone(), index);
                }
                Err(Missing { message, help, others }) => {
                    let from_caller = |path: &PathBuf| disk.relative(self.db, path, folder(caller.path));
                    let others: Vec<_> = others.iter().map(from_caller).collect();
                    let diagnostic = Diagnostic::new(Code::E103, at.clone(), &*message).help(&*help);
                    report.add(diagnostic.expecting(written, others.iter().map(String::as_str)))
                }
            }
        }
    }

    /// Finds the file that `written` names, and the name to store it under.
    fn find(
        &self,
        written: &str,
        caller: Caller<'_>,
        report: &mut Report,
    ) -> Result<(File, String), Missing> {
        let (db, options) = (self.db, self.unit.options(self.db));
        let usual = portable(&folder(Path::new(caller.stored)).join(written));
        // A plan notes where a file was found if not there, among its variables, none of which has a space.
        let note = format!("use {usual}");
        if options.stored {
            let stored = options.environment.get(&note).unwrap_or(&usual).clone();
            report.variables.extend((stored != usual).then(|| (note, stored.clone())));
            return Ok((db.file(stored.as_ref()), stored));
        }
        let existing = |place: PathBuf| {
            let file =
                db.file(&place.components().filter(|part| *part != Component::CurDir).collect::<PathBuf>());
            Some(file).filter(|file| !file.bytes(db).as_ref().is_err_and(|unreadable| unreadable.missing))
        };
        if let Some(file) = existing(folder(caller.path).join(written)) {
            return Ok((file, usual));
        }
        let within = |workspace: &Path| match existing(workspace.join(written)) {
            Some(file) => Ok(file),
            None => self.search(workspace, written).map(|path| db.file(&path)),
        };
        let file = within(&options.workspace)
            .or_else(|missing| options.outer_workspace.as_deref().map_or(Err(missing), within))?;
        let stored = self.unit.disk(db).relative(db, file.path(db), folder(self.unit.file(db).path(db)));
        report.variables.insert(note, stored.clone());
        Ok((file, stored))
    }

    /// The only file below `workspace` with the name that `written` ends in.
    fn search(&self, workspace: &Path, written: &str) -> Result<PathBuf, Missing> {
        let name = Path::new(written).file_name();
        let paths = self.unit.disk(self.db).walk(self.db, workspace);
        let is_composition = |path: &PathBuf| path.to_string_lossy().ends_with(".comp.yaml");
        let mut all: Vec<_> = paths.filter(|path| path.file_name() == name || is_composition(path)).collect();
        all.sort();
        let (mut named, others): (Vec<_>, _) = all.into_iter().partition(|path| path.file_name() == name);
        let shown = |paths: &[PathBuf]| listed(paths.iter().map(|path| path.to_string_lossy()));
        let (message, help) = match (named.len(), others.is_empty()) {
            (1, _) => return Ok(named.remove(0)),
            (0, true) => (format!("there is no file `{written}`"), PLACES.to_owned()),
            (0, false) => {
                (format!("there is no file `{written}`"), format!("{PLACES}, which has {}", shown(&others)))
            }
            _ => (
                format!("`{written}` is not there, and several files have its name: {}", shown(&named)),
                "write the path of the one that you mean".to_owned(),
            ),
        };
        Err(Missing { message, help, others })
    }
}

const PLACES: &str =
    "it is looked for from the calling file's folder, from the workspace, and by name below that";

/// The `use` of each call among `nodes`.
fn uses(nodes: Setting<'_>) -> Vec<(String, Loc)> {
    let uses = nodes.items().map(|node| node.read_as(&NODE).get(call::NODE_KEYS::use_));
    uses.filter_map(|written| Some((written.text()?.to_owned(), written.loc()))).collect()
}

fn read<'db>(
    db: &'db dyn Db,
    file: File,
    stored: &str,
    used_at: &Loc,
    report: &mut Report,
) -> Option<Composition<'db>> {
    let (path, items): (Arc<Path>, _) = (file.path(db).into(), &db::tree(db, file).items);
    let refuse = |cause: &str| {
        Diagnostic::new(Code::E101, used_at.clone(), format!("cannot use `{}`: {cause}", path.display()))
    };
    if let Some((_, cause)) = &db::text(db, file).fault {
        return report.fail(refuse(cause));
    }
    let mut found = Report { diagnostics: yaml_errors(db, file, Code::E101).collect(), ..Report::default() };
    if items.is_empty() && found.diagnostics.is_empty() {
        return report.fail(refuse("it is empty").help("a composition has the keys `_compose` and `nodes`"));
    }
    let document = Document::new(items, Owner::File(path.clone()), None);
    let composition = Composition { path, stored: stored.to_owned(), document };
    let is_valid = !items.is_empty() && {
        validate(composition.document.root(&FILE), "a composition file", &mut found);
        !found.has_errors() && check(&composition, &mut found)
    };
    for mut diagnostic in found.diagnostics {
        if diagnostic.code.is_general() {
            diagnostic.code = Code::E101;
        }
        report.add(diagnostic.label(used_at.clone(), "the file is used here"));
    }
    is_valid.then_some(composition)
}

/// The rules that declarations cannot state. Returns whether there is a body.
fn check(composition: &Composition<'_>, report: &mut Report) -> bool {
    let signature = composition.signature();
    signature
        .get(SIGNATURE::config_schema)
        .pairs()
        .for_each(|(name, declared)| parameters::check(name, declared, report));
    signature
        .get(SIGNATURE::inputs)
        .pairs()
        .for_each(|(_, port)| drop(columns::read(port.get(INPUT_PORT::schema), report)));
    let has_nodes = composition.nodes().items().next().is_some();
    if !has_nodes {
        let diagnostic = composition.nodes().key_diagnostic(Code::E111, "the composition has no nodes");
        report.add(diagnostic.help("list its body under `nodes`"));
    }
    has_nodes
}

fn folder(path: &Path) -> &Path {
    path.parent().unwrap_or(Path::new(""))
}
