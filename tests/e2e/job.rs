//! A temporary folder in which the real binary runs, and what each run gave.

use std::collections::BTreeMap;
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use tempfile::TempDir;

/// Only a hang takes this long.
pub const PATIENCE: Duration = Duration::from_secs(120);

pub struct Job {
    scratch: TempDir,
}

pub struct Outcome {
    /// `None` if a signal ended the process.
    pub exit: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Job {
    pub fn new() -> Self {
        let job = Self { scratch: TempDir::with_prefix("clinker-test-").unwrap() };
        job.folder("");
        job
    }

    /// The place of `name` in the job's folder. Its parent, `..`, is temporary too.
    pub fn path(&self, name: &str) -> PathBuf {
        self.scratch.path().join("job").join(name)
    }

    pub fn folder(&self, name: &str) -> &Self {
        fs::create_dir_all(self.path(name)).unwrap();
        self
    }

    /// Makes the folder that the file `name` would be in.
    pub fn folder_for(&self, name: &str) -> &Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        self
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        fs::write(self.folder_for(name).path(name), content).unwrap();
        self
    }

    /// Every regular file in the job's folder, hidden ones too, by its relative path.
    pub fn files(&self) -> BTreeMap<String, Vec<u8>> {
        let mut files = BTreeMap::new();
        collect_files(&self.path(""), "", &mut files);
        files
    }

    /// `clinker ARGS`, for a test that sets variables or signals the process.
    pub fn command(&self, args: &[impl AsRef<str>]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_clinker"));
        command.args(args.iter().map(AsRef::as_ref)).current_dir(self.path("")).env("NO_COLOR", "1");
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// Runs `pipeline.yaml` on one thread with ample memory, and then on four with small blocks and no memory to speak of.
    /// Gives `take` each outcome.
    pub fn run_both_ways<T>(&self, take: impl Fn(Outcome) -> T) -> [T; 2] {
        [("1", "1000000", "64M"), ("4", "700", "1")].map(|(threads, block, limit)| {
            let mut command =
                self.command(&["run", "pipeline.yaml", "--threads", threads, "--memory-limit", limit]);
            take(Outcome::of(command.env("CLINKER_BLOCK_BYTES", block)))
        })
    }

    pub fn run(&self, args: &[impl AsRef<str>]) -> Outcome {
        Outcome::of(&mut self.command(args))
    }
}

impl Outcome {
    /// Runs a [`Job::command`] to its end.
    pub fn of(command: &mut Command) -> Self {
        Self::wait(command.spawn().unwrap())
    }

    /// Waits for a spawned [`Job::command`], and kills it if it hangs.
    pub fn wait(mut child: Child) -> Self {
        let (stdout, stderr) = (child.stdout.take().unwrap(), child.stderr.take().unwrap());
        let (reading, done) = mpsc::channel::<()>();
        thread::scope(|scope| {
            let stdout = scope.spawn(|| read_text(stdout));
            let stderr = scope.spawn(move || {
                let _until_closed = reading;
                read_text(stderr)
            });
            let hung = done.recv_timeout(PATIENCE) == Err(mpsc::RecvTimeoutError::Timeout);
            if hung {
                child.kill().unwrap();
            }
            Self {
                exit: child.wait().unwrap().code(),
                stdout: stdout.join().unwrap(),
                stderr: stderr.join().unwrap() + if hung { "\n(killed: it gave no answer)" } else { "" },
            }
        })
    }

    pub fn panicked(&self) -> bool {
        self.stderr.contains("panicked at")
    }
}

fn read_text(mut pipe: impl Read) -> String {
    let mut bytes = Vec::new();
    pipe.read_to_end(&mut bytes).unwrap();
    String::from_utf8_lossy(&bytes).into_owned()
}

fn collect_files(folder: &Path, prefix: &str, files: &mut BTreeMap<String, Vec<u8>>) {
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let name = format!("{prefix}{}", entry.file_name().to_string_lossy());
        let kind = entry.file_type().unwrap();
        if kind.is_dir() {
            collect_files(&entry.path(), &format!("{name}/"), files);
        } else if kind.is_file() {
            files.insert(name, fs::read(entry.path()).unwrap());
        }
    }
}

/// The project's files below `folder` whose names end in `suffix`, by their path from the project's root.
pub fn project_files(folder: &str, suffix: &str) -> Vec<(String, String)> {
    let mut files = BTreeMap::new();
    collect_files(&Path::new(env!("CARGO_MANIFEST_DIR")).join(folder), &format!("{folder}/"), &mut files);
    files.retain(|name, _| name.ends_with(suffix));
    files.into_iter().map(|(name, bytes)| (name, String::from_utf8(bytes).unwrap())).collect()
}

/// Checks the named items on all cores, and fails with the problems of every one that has any.
/// The variable `ONLY` narrows them to those with that text in their name. It may leave none here if it selects a
/// case or a documented example, which another test then checks.
pub fn check_all<T: Sync>(items: &[(String, T)], problems: impl Fn(&T) -> Vec<String> + Sync) {
    let only = std::env::var("ONLY").unwrap_or_default();
    assert!(!items.is_empty(), "there is nothing to check");
    let chosen: Vec<_> = items.iter().filter(|(name, _)| name.contains(&only)).collect();
    assert!(!chosen.is_empty() || names_a_case(&only), "`ONLY={only}` selects no case");
    let threads = thread::available_parallelism().map_or(1, usize::from);
    let check_share = |first: usize| -> Vec<String> {
        let results = chosen.iter().skip(first).step_by(threads).map(|(name, item)| (name, problems(item)));
        let failures = results.filter(|(_, found)| !found.is_empty());
        failures.map(|(name, found)| format!("FAIL {name}\n    {}\n", found.join("\n    "))).collect()
    };
    let mut failures: Vec<String> = thread::scope(|scope| {
        let workers: Vec<_> = (0..threads).map(|first| scope.spawn(move || check_share(first))).collect();
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    });
    failures.sort();
    assert!(failures.is_empty(), "{}{} of {} failed", failures.concat(), failures.len(), chosen.len());
}

fn names_a_case(text: &str) -> bool {
    project_files("tests/cases", ".toml").iter().any(|(name, _)| name.contains(text))
        || crate::examples::documented().iter().any(|(name, _)| name.contains(text))
}
