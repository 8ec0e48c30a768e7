//! Every file that a run writes is staged under a hidden name, and takes its own only once all are complete.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use clinker_plan::sink::IfExists;
use indexmap::IndexMap;

use crate::error::{Result, RunError};
use crate::run::{Counter, Options, lock};

/// A file that the run wants to write.
#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    /// Who writes it, as in "sink `orders`".
    pub producer: &'a str,
    /// As rendered from the pipeline. A relative one starts at the output base.
    pub path: &'a str,
    pub if_exists: IfExists,
    /// Whether the path was made from an input file's.
    pub fan_out: bool,
}

pub struct Ledger {
    base: PathBuf,
    force: bool,
    /// By final path.
    entries: Mutex<IndexMap<PathBuf, Entry>>,
    partials: Counter,
}

struct Entry {
    producer: String,
    partial: PathBuf,
}

impl Ledger {
    pub fn new(options: &Options) -> Self {
        let base = options.output_base.clone();
        Self { base, force: options.force, entries: Mutex::default(), partials: Counter::default() }
    }

    /// Whether a file could be written there, whatever may exist under that name. Creates nothing.
    pub fn check(&self, request: Request<'_>) -> Result<()> {
        let path = self.base.join(request.path);
        match path.parent().filter(|folder| !folder.as_os_str().is_empty() && !folder.is_dir()) {
            Some(folder) => {
                let message =
                    format!("{}: the directory `{}` does not exist", request.producer, folder.display());
                Err(RunError::config(message).help("create it before the run"))
            }
            None => Ok(()),
        }
    }

    pub fn open(&self, request: Request<'_>) -> Result<Staged> {
        self.check(request)?;
        let mut entries = lock(&self.entries);
        let (producer, shown) = (request.producer, self.free_name(request, &entries)?);
        let path = self.base.join(&shown);
        if let Some(other) = entries.get(&path) {
            return Err(RunError::config(format!("{} and {producer} both write `{shown}`", other.producer)));
        }
        let name = path.file_name().unwrap_or_default().display();
        let partial = path.with_file_name(format!(
            ".clinker-{name}-{}-{}.partial",
            std::process::id(),
            self.partials.add(1)
        ));
        let file = create(&partial).map_err(|cause| RunError::file("create", &shown, &cause))?;
        entries.insert(path, Entry { producer: producer.to_owned(), partial: partial.clone() });
        Ok(Staged { file, partial, shown })
    }

    fn free_name(&self, request: Request<'_>, entries: &IndexMap<PathBuf, Entry>) -> Result<String> {
        let Request { producer, path, .. } = request;
        if self.base.join(path).is_dir() {
            return Err(RunError::config(format!("{producer}: `{path}` is a directory")));
        }
        let is_free =
            |path: &String| !self.base.join(path).exists() && !entries.contains_key(&self.base.join(path));
        match request.if_exists {
            IfExists::Error if !self.force && self.base.join(path).exists() => {
                Err(RunError::config(format!("{producer}: `{path}` already exists"))
                    .help("`--force` overwrites it"))
            }
            IfExists::Overwrite | IfExists::Error => Ok(path.to_owned()),
            IfExists::UniqueSuffix { width } => {
                let extension = Path::new(path).extension().map_or(0, |extension| extension.len() + 1);
                let ((stem, extension), width) = (path.split_at(path.len() - extension), usize::from(width));
                let numbered = (1_u64..).map(|count| format!("{stem}-{count:0width$}{extension}"));
                Ok([path.to_owned()]
                    .into_iter()
                    .chain(numbered)
                    .find(is_free)
                    .expect("the names do not run out"))
            }
        }
    }

    /// Gives every staged file its name.
    pub fn publish(&self) -> Result<()> {
        let mut entries = lock(&self.entries);
        for (path, entry) in entries.iter() {
            fs::rename(&entry.partial, path)
                .map_err(|cause| RunError::file("publish", path.display(), &cause))?;
        }
        entries.clear();
        Ok(())
    }
}

impl Drop for Ledger {
    fn drop(&mut self) {
        for entry in lock(&self.entries).values() {
            // The run has already failed, for a reason that matters more.
            let _ = fs::remove_file(&entry.partial);
        }
    }
}

/// A file that is being written under its hidden name.
pub struct Staged {
    file: File,
    partial: PathBuf,
    shown: String,
}

impl Staged {
    /// The path that it will have: the one asked for, with any unique suffix.
    pub fn path(&self) -> &str {
        &self.shown
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.file.write_all(bytes).map_err(|cause| RunError::file("write", &self.shown, &cause))
    }

    /// Replaces the content with what `copy` makes of it.
    pub fn rewrite(
        &mut self,
        copy: impl FnOnce(&mut dyn BufRead, &mut dyn Write) -> io::Result<()>,
    ) -> Result<()> {
        let rewrite = || {
            let mut old = BufReader::with_capacity(1 << 16, File::open(&self.partial)?);
            fs::remove_file(&self.partial)?;
            self.file = create(&self.partial)?;
            let mut new = BufWriter::with_capacity(1 << 16, &self.file);
            copy(&mut old, &mut new)?;
            new.flush()
        };
        rewrite().map_err(|cause| RunError::file("write", &self.shown, &cause))
    }

    /// The content is complete.
    pub fn finish(self) -> Result<()> {
        self.file.sync_all().map_err(|cause| RunError::file("write", &self.shown, &cause))
    }
}

fn create(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true).create_new(true).open(path)
}
