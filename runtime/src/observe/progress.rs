//! Shows how far a long run has come: a bar on a terminal, and elsewhere a line each minute.

use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use clinker_plan::units;

use crate::platform;
use crate::run::Run;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    Bar,
    Lines,
}

/// Returns to the start of the line, and clears it.
const ERASE: &str = "\r\x1b[K";
const BAR_CELLS: usize = 20;

static BAR_IS_SHOWN: AtomicBool = AtomicBool::new(false);

/// Writes `text` on standard error, in the place of the bar if there is one.
pub fn print(text: &str) {
    let mut out = io::stderr().lock();
    let erase = if BAR_IS_SHOWN.swap(false, Relaxed) { ERASE } else { "" };
    // A closed standard error is no reason to stop a run.
    let _ = out.write_all(format!("{erase}{text}").as_bytes());
}

/// Does `work`, and meanwhile shows what the run's options ask for.
pub fn during<T>(run: &Run<'_>, work: impl FnOnce() -> T) -> T {
    let Some(form) = run.options.progress else { return work() };
    let (working, ended) = mpsc::channel::<()>();
    let show = move || {
        let started = Instant::now();
        let (first, later) = match form {
            Progress::Bar => (Duration::from_millis(500), Duration::from_millis(125)),
            Progress::Lines => (Duration::from_secs(60), Duration::from_secs(60)),
        };
        let (mut pause, mut size) = (first, None);
        while ended.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
            let state = State {
                bytes: run.watch.bytes.get(),
                size: *size.get_or_insert_with(|| input_size(run)),
                rows: run.counters.total(),
                elapsed: started.elapsed(),
            };
            match form {
                Progress::Bar => draw(&format!("{}{}", state.bar(), state.figures())),
                Progress::Lines => print(&format!("progress: {}\n", state.figures())),
            }
            pause = later;
        }
        print("");
    };
    thread::scope(|scope| {
        // A run that can start no thread for this goes on unseen.
        let _ = thread::Builder::new().spawn_scoped(scope, show);
        let _until_done = working;
        work()
    })
}

fn draw(line: &str) {
    // A line that wrapped could not be erased.
    let line: String = line.chars().take(platform::terminal_width().unwrap_or(80) - 1).collect();
    let _no_other_line = io::stderr().lock();
    print(&line);
    BAR_IS_SHOWN.store(true, Relaxed);
}

/// `None` if an input is no regular file.
fn input_size(run: &Run<'_>) -> Option<u64> {
    let sizes = run.inputs.all().map(|(_, file)| {
        let metadata = file.path.metadata().ok().filter(|_| !file.is_standard_input())?;
        metadata.is_file().then_some(metadata.len())
    });
    sizes.sum::<Option<u64>>().filter(|&size| size > 0)
}

struct State {
    bytes: u64,
    size: Option<u64>,
    rows: u64,
    elapsed: Duration,
}

impl State {
    fn share(&self) -> Option<f64> {
        self.size.map(|size| (self.bytes as f64 / size as f64).min(1.0))
    }

    fn bar(&self) -> String {
        let Some(share) = self.share() else { return String::new() };
        format!("[{:<BAR_CELLS$}] ", "=".repeat((share * BAR_CELLS as f64) as usize))
    }

    fn figures(&self) -> String {
        let (read, seconds) = (units::shown(self.bytes), self.elapsed.as_secs_f64());
        let rate = match self.rows as f64 / seconds {
            rate @ 1e6.. => format!("{:.1}M rows/s", rate / 1e6),
            rate @ 1e4.. => format!("{:.0}k rows/s", rate / 1e3),
            rate => format!("{rate:.0} rows/s"),
        };
        match self.size.map(units::shown).zip(self.share()) {
            Some((size, 1.0)) => format!("{size} read, finishing, {} so far", clock(seconds)),
            Some((size, share)) if share > 0.0 => {
                let left = clock((seconds / share - seconds).ceil());
                format!("{:.0}%, {read} of {size}, {rate}, {left} left", (share * 100.0).floor())
            }
            _ => format!("{read}, {rate}, {} so far", clock(seconds)),
        }
    }
}

fn clock(seconds: f64) -> String {
    match seconds as u64 {
        seconds @ ..3600 => format!("{}:{:02}", seconds / 60, seconds % 60),
        seconds => format!("{}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_gives_bytes_rate_and_time_left() {
        let line = |bytes, size| {
            let state = State { bytes, size, rows: 45_000_000, elapsed: Duration::from_secs(30) };
            state.bar() + &state.figures()
        };
        assert_eq!(
            line(500_000_000, Some(2_000_000_000)),
            "[=====               ] 25%, 500.0 MB of 2.0 GB, 1.5M rows/s, 1:30 left"
        );
        assert_eq!(line(900, Some(900)), "[====================] 900 B read, finishing, 0:30 so far");
        assert_eq!(line(1500, None), "1.5 kB, 1.5M rows/s, 0:30 so far");
    }
}
