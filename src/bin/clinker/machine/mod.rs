//! `--machine ndjson-v1`: the run as a stream of events on standard output, for the program that started it.

mod events;
mod failure;
mod stream;

use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use clinker::{
    Cancellation, Diagnostic, Event, Host, Outcome, Phase, Program, Progress, Result, RunError, RunOptions,
    Status,
};
use clinker_columns::cancel::POLL;
use clinker_columns::sync::lock;
use clinker_engine::context::SystemHost;
use serde_json::{Value, json};

use self::events::Counts;
use self::failure::Suspects;
pub use self::failure::stdout_conflict;
use self::stream::Stream;
use crate::output;

/// How long the run waits to learn whether its reader is still there, or to say that it was cancelled.
const PATIENCE: Duration = Duration::from_millis(500);

/// The host of a supervised run.
#[derive(Debug)]
pub struct Machine {
    stream: Stream,
    cancellation: Cancellation,
    batch_id: String,
    execution_id: String,
    started: Instant,
    state: Mutex<State>,
}

#[derive(Debug)]
struct State {
    /// The digest of the plan, once there is one.
    digest: Option<String>,
    phase: Phase,
    counts: Counts,
    suspects: Suspects,
    outcome: Outcome,
    /// Whether the final event has been sent.
    has_ended: bool,
}

impl Machine {
    /// Opens the stream. It ends the process if `cancellation` is set before there is a plan.
    pub fn start(batch_id: Option<&str>, cancellation: Cancellation) -> Result<Arc<Self>> {
        let new_id = || SystemHost.new_id().to_string();
        let (counts, suspects, outcome) = Default::default();
        let machine = Arc::new(Self {
            stream: Stream::open(cancellation.clone())?,
            cancellation,
            batch_id: batch_id.map_or_else(new_id, str::to_owned),
            execution_id: new_id(),
            started: Instant::now(),
            state: Mutex::new(State {
                digest: None,
                phase: Phase::Planning,
                counts,
                suspects,
                outcome,
                has_ended: false,
            }),
        });
        let (state, ticker) = (lock(&machine.state), machine.clone());
        machine.stream.send(machine.message(&state, "started", json!({})));
        machine.stream.send(machine.progress(&state, "transition"));
        drop(state);
        stream::spawn(move || ticker.keep_time())?;
        Ok(machine)
    }

    /// `options`, for a run that reports here.
    pub fn hosting(self: &Arc<Self>, options: RunOptions) -> RunOptions {
        RunOptions {
            host: self.clone(),
            cancellation: self.cancellation.clone(),
            batch_id: Some(self.batch_id.clone()),
            execution_id: Some(self.execution_id.clone()),
            ..options
        }
    }

    /// Notes the first error among what the compiler found, for the final event.
    pub fn note_diagnostics(&self, diagnostics: &[Diagnostic]) {
        lock(&self.state).suspects.note_diagnostics(diagnostics);
    }

    pub fn note_plan(&self, program: &Program) -> Result<()> {
        let (digest, mut state) = (program.digest(), lock(&self.state));
        self.cancellation.check()?;
        state.digest = Some(digest);
        state.suspects.note_plan(&program.plan);
        self.stream.send(self.message(&state, "plan_resolved", json!({})));
        Ok(())
    }

    /// Sends the events that end the stream, and waits until they are written. Returns how the process is to end.
    pub fn finish(&self, ending: Result<Status>) -> Result<Status> {
        self.end(&mut lock(&self.state), ending.as_ref().copied());
        let is_cancelled = ending.as_ref().is_err_and(|error| error.status == Status::Interrupted);
        match (self.stream.flush(is_cancelled.then_some(PATIENCE)), ending) {
            (Err(cause), Ok(_)) => Err(RunError::transient(format!(
                "the run is complete and its outputs stand, but its final event could not be written: {cause}"
            ))),
            (Err(cause), Err(error)) => {
                output::stderr(format_args!("warning: cannot write events to standard output: {cause}\n"));
                Err(error)
            }
            (Ok(()), ending) => ending,
        }
    }

    fn end(&self, state: &mut State, ending: Result<Status, &RunError>) {
        if std::mem::replace(&mut state.has_ended, true) {
            return;
        }
        let (outcome, mut keys) = (&state.outcome, json!({}));
        let name = match ending {
            Ok(status) => {
                let result = if status == Status::Success { "success" } else { "completed_with_dlq" };
                keys = json!({ "result": result, "exit_code": status as u8 });
                "completed"
            }
            Err(error) if error.status == Status::Interrupted => "cancelled",
            Err(error) => {
                keys = json!({ "exit_code": error.status as u8, "failure": state.suspects.describe(error) });
                "failed"
            }
        };
        if state.phase == Phase::Publishing {
            let chunk = |publication| {
                self.message(state, "publication_artifacts", json!({ "publication": publication }))
            };
            events::artifact_chunks(&outcome.artifacts, chunk)
                .into_iter()
                .for_each(|event| self.stream.send(event));
        }
        if state.phase == Phase::Publishing || ending.is_ok() {
            keys["publication"] = events::publication(outcome, ending.is_ok());
        }
        if state.phase >= Phase::Executing || ending.is_ok() {
            keys["records"] = events::records(outcome);
        }
        self.stream.send(self.message(state, name, keys));
    }

    /// Sends the periodic events: each second for a minute, and then every ten.
    fn keep_time(&self) {
        let mut due = Duration::from_secs(1);
        loop {
            let state = lock(&self.state);
            let (is_compiling, elapsed) = (state.digest.is_none(), self.started.elapsed());
            if state.has_ended {
                return;
            }
            // The compiler looks for no signal, and has written nothing that needs cleaning up.
            if is_compiling && let Err(error) = self.cancellation.check() {
                drop(state);
                let status = self.finish(Err(error)).unwrap_or_else(|error| {
                    output::stderr(format_args!("{error}\n"));
                    error.status
                });
                std::process::exit(status as i32);
            }
            if elapsed >= due {
                self.stream.send_unless_busy(self.progress(&state, "periodic"));
                let seconds = elapsed.as_secs();
                due =
                    Duration::from_secs(if seconds < 60 { seconds + 1 } else { seconds - seconds % 10 + 10 });
            }
            drop(state);
            thread::sleep(if is_compiling { POLL } else { due.saturating_sub(elapsed) });
        }
    }

    fn progress(&self, state: &State, kind: &str) -> Value {
        self.message(state, "progress", state.counts.keys(state.phase, kind, self.started.elapsed()))
    }

    /// An event with its own `keys` after those that all have. The stream fills in `seq`.
    fn message(&self, state: &State, name: &str, keys: Value) -> Value {
        let identity = match &state.digest {
            Some(digest) => {
                json!({ "status": "resolved", "algorithm": "blake3", "version": 100, "digest": digest })
            }
            None if state.has_ended => json!({ "status": "unavailable", "reason": "admission_failed" }),
            None => json!({ "status": "pending" }),
        };
        let mut event = json!({
            "protocol": "clinker.run",
            "schema": 1,
            "event": name,
            "seq": u64::MAX,
            "batch_id": self.batch_id,
            "execution_id": self.execution_id,
            "plan_identity": identity,
        });
        keys.as_object().into_iter().flatten().for_each(|(key, value)| event[key] = value.clone());
        event
    }
}

impl Host for Machine {
    fn progress_interval(&self) -> Option<Duration> {
        Some(Duration::from_millis(200))
    }

    fn event(&self, event: Event) {
        if let Event::Progress(progress) = event {
            lock(&self.state).counts.advance(progress, false);
        }
    }

    fn enter(&self, phase: Phase, progress: &dyn Fn() -> Progress) -> Result<()> {
        let progress = progress();
        if phase == Phase::Publishing {
            // The last chance to find that nobody would learn of the result.
            self.stream.check_reader(PATIENCE);
            self.cancellation.check()?;
        }
        let mut state = lock(&self.state);
        state.counts.advance(progress, phase >= Phase::Finalizing);
        if state.phase < phase {
            state.phase = phase;
            self.stream.send(self.progress(&state, "transition"));
        }
        Ok(())
    }

    fn conclude(&self, outcome: &dyn Fn() -> Outcome) {
        lock(&self.state).outcome = outcome();
    }
}
