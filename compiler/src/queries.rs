//! The salsa database: files and options are its inputs, and everything else is derived from them.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use clinker_grammar::yaml;
use clinker_plan::database::Described;
use clinker_plan::paths::resolve;
use salsa::Setter;

use crate::diagnostic::SourceText;

#[salsa::db]
pub trait Db: salsa::Database {
    /// The input for `path`, read from disk when it is first asked for.
    fn file(&self, path: &Path) -> File;

    /// The tree of this YAML. It is found sooner if the file's last text was much the same.
    fn parse(&self, source: &Arc<SourceText>) -> Arc<yaml::Tree>;
}

#[salsa::db]
#[derive(Clone, Default)]
pub struct Database {
    storage: salsa::Storage<Self>,
    files: Arc<Mutex<HashMap<PathBuf, File>>>,
    unsaved: Unsaved,
    last_parsed: Arc<Mutex<HashMap<PathBuf, Parsed>>>,
}

type Parsed = (Arc<SourceText>, Arc<yaml::Tree>);

/// The texts that an editor holds in place of those on disk, by resolved path.
#[derive(Clone, Default)]
pub(crate) struct Unsaved(Arc<Mutex<HashMap<PathBuf, String>>>);

impl Unsaved {
    pub fn set(&self, resolved: PathBuf, text: Option<&str>) {
        let mut texts = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        match text {
            Some(text) => texts.insert(resolved, text.to_owned()),
            None => texts.remove(&resolved),
        };
    }

    fn or_read(&self, path: &Path) -> Result<Vec<u8>, Unreadable> {
        let texts = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        texts.get(&resolve(path)).map_or_else(|| read(path), |text| Ok(text.clone().into_bytes()))
    }
}

#[salsa::input(debug)]
pub struct File {
    #[returns(deref)]
    pub path: PathBuf,
    #[returns(ref)]
    pub bytes: Result<Vec<u8>, Unreadable>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unreadable {
    pub missing: bool,
    pub cause: String,
}

/// One pipeline to check.
#[salsa::input(debug)]
pub struct Job {
    #[returns(copy)]
    pub file: File,
    #[returns(ref)]
    pub options: Options,
}

/// What a compilation depends on besides files. An empty path is the working directory.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Options {
    /// Where `clinker.toml` and `rules/` are.
    pub workspace: PathBuf,
    /// Where sources' paths start, and where the paths of everything written do.
    pub input_base: PathBuf,
    pub output_base: PathBuf,
    pub rules_path: Option<PathBuf>,
    pub allow_absolute_paths: bool,
    pub environment: BTreeMap<String, String>,
    /// The `-i` variables of a SeaTunnel job.
    pub variables: BTreeMap<String, String>,
    /// The columns of a job's database sources that have no `schema`, by node.
    pub learned: BTreeMap<String, Described>,
    /// Whether files are those stored in a plan, and are found by the names that it gave them.
    pub stored: bool,
}

impl Options {
    /// What comes before the names of `variables` and of `learned`, among the variables that a plan stores.
    pub(crate) const GIVEN: &str = "-i ";
    pub(crate) const LEARNED: &str = "columns of ";

    /// The folders of the pipeline at `path`, given `--base-dir`, and the process's environment.
    pub fn new(path: &Path, base_dir: Option<&Path>) -> Self {
        let folder = path.parent().unwrap_or(Path::new(""));
        let elsewhere = match is_job(path) {
            true => Some(base_dir.unwrap_or(Path::new(""))),
            false => base_dir.filter(|base| !resolve(folder).starts_with(resolve(base))),
        };
        let variables = std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
        Self {
            workspace: base_dir.unwrap_or(folder).to_owned(),
            input_base: elsewhere.unwrap_or(folder).to_owned(),
            output_base: elsewhere.map(Path::to_owned).unwrap_or_default(),
            environment: variables.collect(),
            ..Self::default()
        }
    }
}

#[salsa::db]
impl salsa::Database for Database {}

#[salsa::db]
impl Db for Database {
    fn file(&self, path: &Path) -> File {
        self.file_or(path, || self.unsaved.or_read(path))
    }

    fn parse(&self, source: &Arc<SourceText>) -> Arc<yaml::Tree> {
        let mut last_parsed = self.last_parsed.lock().unwrap_or_else(PoisonError::into_inner);
        let tree = Arc::new(match last_parsed.get(&source.path) {
            Some((old, tree)) => yaml::reparse(&old.text, tree, &source.text),
            None => yaml::parse(&source.text),
        });
        if tree.errors.is_empty() {
            last_parsed.insert(source.path.clone(), (source.clone(), tree.clone()));
        }
        tree
    }
}

impl Database {
    #[cfg(test)]
    pub(crate) fn observed(observer: impl Fn(salsa::Event) + Send + Sync + 'static) -> Self {
        Self { storage: salsa::Storage::new(Some(Box::new(observer))), ..Self::default() }
    }

    pub(crate) fn over(unsaved: Unsaved) -> Self {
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

    pub fn job(&self, path: &Path, options: Options) -> Job {
        Job::new(self, self.file(path), options)
    }

    /// Gives `path` this content, whatever is on disk.
    pub fn set_file(&mut self, path: &Path, bytes: &[u8]) {
        let file = self.file_or(path, || Ok(bytes.to_vec()));
        if file.bytes(self).as_deref() != Ok(bytes) {
            drop(file.set_bytes(self).to(Ok(bytes.to_vec())));
        }
    }

    fn file_or(&self, path: &Path, bytes: impl FnOnce() -> Result<Vec<u8>, Unreadable>) -> File {
        let mut files = self.files.lock().unwrap_or_else(PoisonError::into_inner);
        *files.entry(path.to_owned()).or_insert_with(|| File::new(self, path.to_owned(), bytes()))
    }
}

fn read(path: &Path) -> Result<Vec<u8>, Unreadable> {
    let mut bytes = Vec::new();
    match fs::File::open(path).and_then(|file| file.take(yaml::MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
    {
        Ok(length) if length > yaml::MAX_BYTES => {
            Err(Unreadable { missing: false, cause: "it is larger than the limit of 32 MiB".to_owned() })
        }
        Ok(_) => Ok(bytes),
        Err(cause) => {
            Err(Unreadable { missing: cause.kind() == io::ErrorKind::NotFound, cause: cause.to_string() })
        }
    }
}

/// A file's text. If it has a `fault`, the text is as much as can be shown.
#[derive(Debug, PartialEq, Eq)]
pub struct Decoded {
    pub source: Arc<SourceText>,
    /// An offset in the text, and a cause.
    pub fault: Option<(usize, String)>,
}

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

/// Whether the file at `path` is read as a SeaTunnel job, and not as a pipeline.
pub fn is_job(path: &Path) -> bool {
    let is_called = |wanted| path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case(wanted));
    ["conf", "config", "hocon", "template", "json"].into_iter().any(is_called)
}

/// Whether the job's own file is a SeaTunnel job.
pub fn is_seatunnel(db: &dyn Db, job: Job) -> bool {
    is_job(job.file(db).path(db))
}

/// The tree of one of the job's files, be it YAML or HOCON.
pub fn tree_in(db: &dyn Db, job: Job, file: File) -> &yaml::Tree {
    if is_seatunnel(db, job) { &crate::seatunnel::job_tree(db, job).tree } else { tree(db, file) }
}

#[salsa::tracked(returns(deref))]
pub fn tree(db: &dyn Db, file: File) -> Arc<yaml::Tree> {
    db.parse(&text(db, file).source)
}
