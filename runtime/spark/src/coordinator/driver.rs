//! Starts `driver.py` under `spark-submit`, and gives it orders over a loopback connection, a line of JSON each.

use std::env;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use clinker_columns::cancel::Cancellation;
use clinker_columns::error::{Result, RunError};
use clinker_columns::log::Log;
use clinker_plan::Level;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use tempfile::TempDir;
use uuid::Uuid;

use super::Cluster;
use crate::job::{self, JobSpec, Task, TaskReport};
use crate::task_output;

const SCRIPT: &str = include_str!("../../driver.py");
/// How often a wait looks for a signal.
const POLL: Duration = Duration::from_millis(25);
const POLLS_TO_STOP: usize = 800;
const LOG_LINES_SHOWN: usize = 15;

/// The running Spark driver, and the connection to it.
pub struct Driver {
    /// How many tasks the cluster runs at once.
    pub cores: usize,
    connection: TcpStream,
    scratch: PathBuf,
    submitted: Submitted,
    cancellation: Cancellation,
}

struct Submitted {
    child: Child,
    /// Has the script, the job and Spark's own log.
    folder: TempDir,
}

/// The attempt of a task that counts.
pub struct Attempt {
    pub report: TaskReport,
    pub data: PathBuf,
    /// What it printed.
    pub log: String,
}

#[derive(Deserialize)]
struct Hello {
    token: String,
    cores: usize,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Answer {
    /// The name and the log of each task's attempt.
    Done(Vec<(String, String)>),
    Failed(String),
}

/// `spark-submit`, unless it is missing or asked to start the driver elsewhere.
pub fn find(cluster: &Cluster) -> Result<PathBuf> {
    let words = cluster.arguments.join("=");
    if words.contains("deploy-mode=cluster") || words.contains("deployMode=cluster") {
        return Err(RunError::config("Spark's deploy mode `cluster` is not supported")
            .help("the driver must run beside clinker; start clinker on a machine of the cluster"));
    }
    let name = if cfg!(windows) { "spark-submit.cmd" } else { "spark-submit" };
    let (path, home) = (env::var_os("PATH").unwrap_or_default(), env::var_os("SPARK_HOME"));
    let folders = env::split_paths(&path).chain(home.map(|home| Path::new(&home).join("bin")));
    folders.map(|folder| folder.join(name)).find(|program| program.is_file()).ok_or_else(|| {
        RunError::config("`--spark` needs `spark-submit`, which is neither on PATH nor under SPARK_HOME")
            .help("install Java 17 or later, and then Spark: `pip install pyspark`")
    })
}

impl Driver {
    pub fn start(
        program: &Path,
        cluster: &Cluster,
        job: &JobSpec,
        log: Log,
        cancellation: &Cancellation,
    ) -> Result<Self> {
        let unstartable = |cause| RunError::file("start", program.display(), &cause);
        let (folder, token) =
            (TempDir::with_prefix("clinker-").map_err(unstartable)?, Uuid::now_v7().to_string());
        let (script, job_path) = (folder.path().join("driver.py"), folder.path().join("clinker-job"));
        job::save(job, &job_path)?;
        let start = || {
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
            listener.set_nonblocking(true)?;
            fs::write(&script, SCRIPT)?;
            let mut command = Command::new(program);
            command
                .args(["--master", &cluster.master, "--name", &format!("clinker {}", job.plan.name)])
                .args(&cluster.arguments);
            command
                .args([&script, &env::current_exe()?, &job_path, &job.scratch])
                .arg(listener.local_addr()?.port().to_string());
            command.env("CLINKER_SPARK_TOKEN", &token).stdin(Stdio::null());
            if log.shows(Level::Debug) {
                command.stdout(io::stderr());
            } else {
                let file = File::create(folder.path().join("log"))?;
                command.stdout(file.try_clone()?).stderr(file);
            }
            Ok((listener, command.spawn()?))
        };
        let (listener, child) = start().map_err(unstartable)?;
        let mut submitted = Submitted { child, folder };
        loop {
            cancellation.check()?;
            match listener.accept() {
                Ok((connection, _)) => match receive::<Hello>(&connection, cancellation) {
                    Ok(hello) if hello.token == token => {
                        return Ok(Self {
                            cancellation: cancellation.clone(),
                            cores: hello.cores.max(1),
                            connection,
                            scratch: job.scratch.clone(),
                            submitted,
                        });
                    }
                    _ => {}
                },
                Err(_) if matches!(submitted.child.try_wait(), Ok(None)) => sleep(POLL),
                Err(_) => return Err(submitted.failure("Spark could not be started")),
            }
        }
    }

    /// Runs `tasks`, as the partitions of `stage` if it is one. They get the blocks that `reads` have for it.
    pub fn run(&self, stage: Option<usize>, reads: &[usize], tasks: Vec<Task>) -> Result<Vec<Attempt>> {
        let tasks: Vec<String> = tasks.iter().map(|task| json!(task).to_string()).collect();
        let order = format!("{}\n", json!({ "stage": stage, "reads": reads, "tasks": tasks }));
        let answer = (&self.connection)
            .write_all(order.as_bytes())
            .and_then(|()| receive(&self.connection, &self.cancellation));
        self.cancellation.check()?;
        let attempt = |(name, log): (String, String)| {
            let report = job::load(&task_output::report_path(&self.scratch, &name))?;
            Ok(Attempt { report, data: task_output::data_path(&self.scratch, &name), log })
        };
        match answer {
            Ok(Answer::Done(attempts)) => attempts.into_iter().map(attempt).collect(),
            Ok(Answer::Failed(cause)) => {
                Err(RunError::transient(format!("Spark gave up on a task: {cause}")))
            }
            Err(_) => Err(self.submitted.failure("Spark's driver ended early")),
        }
    }
}

/// The next line. The driver says nothing more until it has an order, so nothing is read beyond that.
fn receive<T: DeserializeOwned>(connection: &TcpStream, cancellation: &Cancellation) -> io::Result<T> {
    connection.set_nonblocking(false)?;
    connection.set_read_timeout(Some(POLL))?;
    let (mut input, mut line) = (BufReader::new(connection), Vec::new());
    loop {
        match input.read_until(b'\n', &mut line) {
            Err(cause) if matches!(cause.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut) => {
                cancellation.check().map_err(io::Error::other)?;
            }
            read => return read.and_then(|_| Ok(serde_json::from_slice(&line)?)),
        }
    }
}

impl Submitted {
    fn failure(&self, what: &str) -> RunError {
        let log = fs::read(self.folder.path().join("log")).unwrap_or_default();
        let log = String::from_utf8_lossy(&log);
        let lines: Vec<&str> = log
            .lines()
            .filter(|line| !line.trim_start().starts_with("at ") && !line.contains(" INFO "))
            .collect();
        let last: String = lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..]
            .iter()
            .flat_map(|line| ["\n    ", line])
            .collect();
        RunError::transient(format!("{what}{last}")).help("`--log-level debug` shows all of Spark's log")
    }
}

impl Drop for Driver {
    /// The driver stops Spark when its connection ends. Without this last order, it would clear the scratch folder.
    fn drop(&mut self) {
        let _ = self.connection.write_all(b"null\n");
        let _ = self.connection.shutdown(Shutdown::Both);
        for _ in 0..POLLS_TO_STOP {
            match self.submitted.child.try_wait() {
                Ok(None) => sleep(POLL),
                _ => break,
            }
        }
    }
}

impl Drop for Submitted {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
