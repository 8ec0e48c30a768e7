//! Keeps what has been read of users' data, so that many requests share one reading.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use clinker_compiler::editor::{GuessedColumn, HeaderRequest, Samples, Workspace};

use crate::tools::Tools;

/// A run starts only once the typing has paused for this long, so that it takes no core from the diagnostics.
const PAUSE: Duration = Duration::from_millis(60);
/// How long a request waits for samples, before it is answered without them.
const PATIENCE: Duration = Duration::from_secs(3);
/// No editor reports changes to data files, so samples are taken again at this age.
const LIFETIME: Duration = Duration::from_secs(10);
/// As much as a main thread has, which the compiler's limits on nesting are chosen for.
const STACK_BYTES: usize = 8 << 20;

/// The latest samples of each pipeline, and the latest columns of each data file.
#[derive(Default)]
pub struct Cache {
    runs: HashMap<PathBuf, Arc<SampleRun>>,
    headers: HashMap<PathBuf, (FileVersion, Guess)>,
}

/// A file's size and modification time, and the format that it is read as.
type FileVersion = (Option<(u64, SystemTime)>, &'static str);
type Guess = Arc<OnceLock<Vec<GuessedColumn>>>;

/// One run for samples, which may still be going on.
pub struct SampleRun {
    revision: u64,
    cancelled: Arc<AtomicBool>,
    /// The samples, and when they were taken.
    result: Mutex<Option<(Arc<Samples>, Instant)>>,
    ended: Condvar,
}

/// Starts `work` on a thread of its own.
pub fn in_background(work: impl FnOnce() + Send + 'static) -> std::io::Result<()> {
    thread::Builder::new().stack_size(STACK_BYTES).spawn(work).map(drop)
}

impl Cache {
    /// The run for the pipeline at `path` as it is now. It is started if there is none, and an older one is stopped.
    pub fn samples(&mut self, path: &Path, workspace: &Workspace, tools: &Arc<dyn Tools>) -> Arc<SampleRun> {
        let revision = workspace.revision();
        self.runs.retain(|_, run| {
            let is_old = run
                .result
                .lock()
                .is_ok_and(|result| result.as_ref().is_some_and(|(_, at)| at.elapsed() > LIFETIME));
            run.cancelled.store(run.revision != revision || is_old, Relaxed);
            !run.cancelled.load(Relaxed)
        });
        let start = || {
            let (cancelled, result, ended) = Default::default();
            let run = Arc::new(SampleRun { revision, cancelled, result, ended });
            let (shared, snapshot, tools) = (run.clone(), workspace.snapshot(path), tools.clone());
            // With no thread, requests are answered without samples.
            let _ = in_background(move || {
                thread::sleep(PAUSE);
                let samples = (!shared.cancelled.load(Relaxed))
                    .then(|| tools.samples(&snapshot, shared.cancelled.clone()));
                *shared.result.lock().unwrap_or_else(PoisonError::into_inner) =
                    Some((Arc::new(samples.unwrap_or_default()), Instant::now()));
                shared.ended.notify_all();
            });
            run
        };
        self.runs.entry(path.to_owned()).or_insert_with(start).clone()
    }

    /// A function that gives the columns of the file of `request`, and reads it only if it has changed.
    pub fn columns(
        &mut self,
        request: &HeaderRequest,
        tools: &Arc<dyn Tools>,
    ) -> impl FnOnce() -> Vec<GuessedColumn> + use<> {
        let (file, format, tools) = (request.file.clone(), request.format, tools.clone());
        let version = (file.metadata().and_then(|found| Ok((found.len(), found.modified()?))).ok(), format);
        let known = self.headers.entry(file.clone()).or_insert_with(|| (version, Guess::default()));
        if known.0 != version {
            *known = (version, Guess::default());
        }
        let guess = known.1.clone();
        move || guess.get_or_init(|| tools.columns(&file, format)).clone()
    }
}

impl SampleRun {
    /// The samples, or none if the run takes too long.
    pub fn wait(&self) -> Arc<Samples> {
        let result = self.result.lock().unwrap_or_else(PoisonError::into_inner);
        let waited = self.ended.wait_timeout_while(result, PATIENCE, |result| result.is_none());
        let (result, _) = waited.unwrap_or_else(PoisonError::into_inner);
        result.as_ref().map(|(samples, _)| samples.clone()).unwrap_or_default()
    }
}
