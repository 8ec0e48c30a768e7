//! The salsa database. Its inputs are files, options and the state of the disk, and no query reads anything else.

mod disk;
mod options;

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use clinker_grammar::yaml;
use clinker_semantics::manifest::{self, Manifest, Problem};
use salsa::Setter;

pub use self::disk::{Disk, Tree, Unreadable, Unsaved, portable};
pub use self::options::{
    FirstFile, Options, ParquetReader, Selection, Unit, is_composition, is_job, is_module, is_seatunnel,
};
use crate::diagnostic::{Code, Diagnostic, Loc, SourceText};

/// What a query can ask of the database.
#[salsa::db]
pub trait Db: salsa::Database {
    /// The input for `path`, read from disk when it is first asked for.
    fn file(&self, path: &Path) -> File;

    /// Parses YAML, reusing the tree of the file's previous text where it can.
    fn parse(&self, source: &Arc<SourceText>) -> Arc<yaml::Tree>;

    /// The pipeline of `unit` with the overlays of `selection` in place of its own.
    fn with_overlays(&self, unit: Unit, selection: &Selection) -> Unit;

    /// What [`Disk::files`] chooses from.
    fn list(&self, folder: &Path, depth: usize) -> io::Result<Vec<PathBuf>>;

    /// The answer of [`Disk::has_file`].
    fn has_file(&self, path: &Path) -> bool;
}

/// Holds the inputs of a compilation, and the memoised results of its queries.
#[salsa::db]
#[derive(Clone, Default)]
pub struct Database {
    storage: salsa::Storage<Self>,
    files: Arc<Mutex<HashMap<PathBuf, File>>>,
    unsaved: Unsaved,
    tree: Option<Arc<dyn Tree>>,
    overlaid: Arc<Mutex<HashMap<(Unit, Selection), Unit>>>,
    last_parsed: Arc<Mutex<HashMap<PathBuf, Parsed>>>,
}

type Parsed = (Arc<SourceText>, Arc<yaml::Tree>);

/// A file's contents, as an input.
#[salsa::input(debug)]
pub struct File {
    #[returns(deref)]
    pub path: PathBuf,
    #[returns(ref)]
    pub bytes: Result<Vec<u8>, Unreadable>,
}

#[salsa::db]
impl salsa::Database for Database {}

#[salsa::db]
impl Db for Database {
    fn file(&self, path: &Path) -> File {
        let given = || self.tree.as_ref()?.read(path).map(|bytes| bytes.map_err(Unreadable::from));
        self.file_or(path, || given().unwrap_or_else(|| self.unsaved.or_read(path)))
    }

    fn parse(&self, source: &Arc<SourceText>) -> Arc<yaml::Tree> {
        let last_parsed = || self.last_parsed.lock().unwrap_or_else(PoisonError::into_inner);
        let last = last_parsed().get(&source.path).cloned();
        let tree = Arc::new(match last {
            Some((old, tree)) => yaml::reparse(&old.text, &tree, &source.text),
            None => yaml::parse(&source.text),
        });
        if tree.errors.is_empty() {
            last_parsed().insert(source.path.clone(), (source.clone(), tree.clone()));
        }
        tree
    }

    fn with_overlays(&self, unit: Unit, selection: &Selection) -> Unit {
        let base = unit.base(self);
        if selection.is_empty() {
            return base;
        }
        let mut overlaid = self.overlaid.lock().unwrap_or_else(PoisonError::into_inner);
        *overlaid.entry((base, selection.clone())).or_insert_with(|| {
            let options = Options { selection: selection.clone(), ..base.options(self).clone() };
            Unit::new(self, base.file(self), options, base.disk(self), Some(base))
        })
    }

    fn list(&self, folder: &Path, depth: usize) -> io::Result<Vec<PathBuf>> {
        let given = self.tree.as_ref().and_then(|tree| tree.list(folder));
        let mut files =
            [given.unwrap_or_else(|| disk::list(folder, depth))?, self.unsaved.below(folder)].concat();
        files.retain(|file| file != folder);
        Ok(files)
    }

    fn has_file(&self, path: &Path) -> bool {
        let given = self.tree.as_ref().and_then(|tree| tree.read(path));
        given.map_or_else(|| path.is_file() || !self.unsaved.below(path).is_empty(), |read| read.is_ok())
    }
}

impl Database {
    #[cfg(test)]
    pub(crate) fn observed(observer: impl Fn(salsa::Event) + Send + Sync + 'static) -> Self {
        Self { storage: salsa::Storage::new(Some(Box::new(observer))), ..Self::default() }
    }

    /// A database that asks `tree`, if there is one, for each file first.
    pub(crate) fn reading(tree: Option<Arc<dyn Tree>>) -> Self {
        Self { tree, ..Self::default() }
    }

    /// A database that reads `unsaved` texts in place of the files on disk.
    pub fn over(unsaved: Unsaved) -> Self {
        Self { unsaved, ..Self::default() }
    }

    /// Every file that has been asked for, found or not.
    pub(crate) fn paths(&self) -> Vec<PathBuf> {
        self.files.lock().unwrap_or_else(PoisonError::into_inner).keys().cloned().collect()
    }

    /// Reads `path` again.
    pub(crate) fn reload(&mut self, path: &Path) {
        let (file, bytes) = (self.file(path), self.unsaved.or_read(path));
        if *file.bytes(self) != bytes {
            drop(file.set_bytes(self).to(bytes));
        }
    }

    /// Makes the file at `path` a unit to compile.
    pub fn unit(&self, path: &Path, mut options: Options) -> Unit {
        let selection = options.selection.clone();
        (options.selection.channel, options.selection.groups) = Default::default();
        self.with_overlays(Unit::new(self, self.file(path), options, Disk::new(self, 0), None), &selection)
    }

    /// Gives `path` this content, whatever is on disk.
    pub fn set_file(&mut self, path: &Path, bytes: &[u8]) {
        let file = self.file_or(path, || Ok(bytes.to_vec()));
        if file.bytes(self).as_deref() != Ok(bytes) {
            drop(file.set_bytes(self).to(Ok(bytes.to_vec())));
        }
    }

    /// The input for `path`, which has `bytes` if it is new.
    pub(crate) fn file_or(&self, path: &Path, bytes: impl FnOnce() -> Result<Vec<u8>, Unreadable>) -> File {
        let mut files = self.files.lock().unwrap_or_else(PoisonError::into_inner);
        *files.entry(path.to_owned()).or_insert_with(|| File::new(self, path.to_owned(), bytes()))
    }
}

/// A file's text. If it has a `fault`, the text is as much as can be shown.
#[derive(Debug, PartialEq, Eq)]
pub struct Decoded {
    pub source: Arc<SourceText>,
    /// An offset in the text, and a cause.
    pub fault: Option<(usize, String)>,
}

/// Decodes a file as UTF-8, or by its byte order mark.
#[salsa::tracked]
pub fn text(db: &dyn Db, file: File) -> Decoded {
    let (text, fault) = match file.bytes(db) {
        Ok(bytes) => {
            let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
            let cause = "it is not valid UTF-8; save it as UTF-8".to_owned();
            let fault = malformed.then(|| (text.find(char::REPLACEMENT_CHARACTER).unwrap_or(0), cause));
            (text.into_owned(), fault)
        }
        Err(unreadable) => (String::new(), Some((0, unreadable.cause.clone()))),
    };
    Decoded { source: Arc::new(SourceText::new(file.path(db).to_owned(), text)), fault }
}

/// Parses a file as YAML.
#[salsa::tracked(returns(deref))]
pub fn tree(db: &dyn Db, file: File) -> Arc<yaml::Tree> {
    db.parse(&text(db, file).source)
}

/// The workspace's `clinker.toml`, which may not exist.
pub fn settings_file(db: &dyn Db, unit: Unit) -> File {
    db.file(&unit.options(db).root().join(manifest::FILE_NAME))
}

/// Parses a file as a `clinker.toml`.
#[salsa::tracked(no_eq)]
pub fn settings(db: &dyn Db, file: File) -> (Manifest, Vec<Problem>) {
    Manifest::parse(&text(db, file).source.text)
}

/// What the YAML parser found wrong with `file`.
pub fn yaml_errors(db: &dyn Db, file: File, code: Code) -> impl Iterator<Item = Diagnostic<Loc>> {
    let path: Arc<Path> = file.path(db).into();
    tree(db, file).errors.iter().map(move |error| {
        let at = |span| Loc::Text { file: path.clone(), span };
        let mut diagnostic = Diagnostic::new(code, at(error.span), &error.message);
        diagnostic.help.extend(error.help.clone());
        error
            .first
            .into_iter()
            .fold(diagnostic, |diagnostic, first| diagnostic.label(at(first), "first given here"))
    })
}
