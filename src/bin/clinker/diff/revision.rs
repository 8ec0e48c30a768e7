//! The files of a Git revision, read through `git` with no change to the repository.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;

use clinker::{Result, RunError};
use clinker_columns::sync::lock;
use clinker_compiler::{Tree, portable};
use clinker_semantics::paths::resolve;

/// One revision of the repository that holds the working directory.
pub struct Revision {
    name: String,
    /// The id of its tree.
    tree: String,
    top: PathBuf,
    /// `git cat-file`, which answers one request after another.
    server: Mutex<Child>,
}

impl Revision {
    pub fn open(name: &str) -> Result<Self> {
        let line =
            |arguments: &[&str]| git(name, arguments).map(|text| text.trim_end_matches('\n').to_owned());
        let top = resolve(Path::new(&line(&["rev-parse", "--show-toplevel"])?));
        let tree = line(&["rev-parse", "--verify", "--end-of-options", &format!("{name}^{{tree}}")])?;
        let mut server = Command::new("git");
        server
            .args(["cat-file", "--batch", "--follow-symlinks"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        let server = server.spawn().map_err(|cause| unreadable(name, cause))?;
        Ok(Self { name: name.to_owned(), tree, top, server: Mutex::new(server) })
    }

    /// The files that it has at or below `path`, with paths that start as that does.
    pub fn files_below(&self, path: &Path) -> Result<Vec<PathBuf>> {
        let outside =
            || unreadable(&self.name, format_args!("`{}` is outside the repository", path.display()));
        let own = self.within(path).ok_or_else(outside)?;
        let listing =
            ["--literal-pathspecs", "ls-tree", "-r", "-z", "--name-only", "--full-tree", &self.tree];
        let listed =
            git(&self.name, &[&listing[..], Some(&*own).filter(|own| !own.is_empty()).as_slice()].concat())?;
        let below = listed.split_terminator('\0').filter_map(|file| Path::new(file).strip_prefix(&own).ok());
        Ok(below.map(|rest| portable(&path.join(rest)).into()).collect())
    }

    /// `path` from the top of the repository, if it lies inside.
    fn within(&self, path: &Path) -> Option<String> {
        resolve(path).strip_prefix(&self.top).ok().map(portable)
    }

    fn blob(&self, path: &str) -> io::Result<Vec<u8>> {
        let missing = || io::Error::new(io::ErrorKind::NotFound, format!("`{}` has no such file", self.name));
        let server = &mut *lock(&self.server);
        let (Some(requests), Some(answers), false) =
            (&mut server.stdin, &mut server.stdout, path.contains('\n'))
        else {
            return Err(missing());
        };
        requests.write_all(format!("{}:{path}\n", self.tree).as_bytes())?;
        let (mut answers, mut head) = (BufReader::new(answers), String::new());
        answers.read_line(&mut head)?;
        // Every answer but `missing` ends in the size of what follows it, before a line break.
        let size = head
            .trim_end()
            .rsplit(' ')
            .next()
            .and_then(|size| size.parse::<usize>().ok())
            .ok_or_else(missing)?;
        let mut bytes = vec![0; size + 1];
        answers.read_exact(&mut bytes)?;
        bytes.pop();
        if head.contains(" blob ") { Ok(bytes) } else { Err(missing()) }
    }
}

impl Tree for Revision {
    fn read(&self, path: &Path) -> Option<io::Result<Vec<u8>>> {
        self.within(path).map(|own| self.blob(&own))
    }

    fn list(&self, folder: &Path) -> Option<io::Result<Vec<PathBuf>>> {
        let start = PathBuf::from(portable(folder));
        let respelt = |file: PathBuf| Some(folder.join(file.strip_prefix(&start).ok()?));
        let files = self
            .within(folder)
            .map(|_| self.files_below(folder).map_err(|error| io::Error::other(error.message)))?;
        Some(files.map(|files| files.into_iter().filter_map(respelt).collect()))
    }
}

impl Drop for Revision {
    fn drop(&mut self) {
        // Waiting closes its input, which ends it.
        lock(&self.server).wait().ok();
    }
}

fn git(revision: &str, arguments: &[&str]) -> Result<String> {
    let done = Command::new("git").args(arguments).output();
    let done = done.map_err(|cause| unreadable(revision, format_args!("`git` cannot be run ({cause})")))?;
    match done.status.success() {
        true => Ok(String::from_utf8_lossy(&done.stdout).into_owned()),
        false => Err(unreadable(revision, String::from_utf8_lossy(&done.stderr).trim())),
    }
}

fn unreadable(revision: &str, cause: impl std::fmt::Display) -> RunError {
    let help = "name a branch, tag or commit of the repository that holds the working directory; a shallow clone may need a fetch";
    RunError::config(format!("cannot read the revision `{revision}`: {cause}")).code("E870").help(help)
}
