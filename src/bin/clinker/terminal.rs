//! The process as the host of a run: its signals, its log lines, and its progress, which is a bar on a terminal and
//! elsewhere a line each minute.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use clinker::{Cancellation, Event, Host, LOG_TARGET, Progress, Result, RunError};
use clinker_plan::units;
use signal_hook::consts::{SIGINT, SIGTERM};

/// Returns to the start of the line, and clears it.
const ERASE: &str = "\r\x1b[K";
const BAR_CELLS: usize = 20;
/// A shorter run shows no bar.
const BAR_DELAY: Duration = Duration::from_millis(500);

static BAR_IS_SHOWN: AtomicBool = AtomicBool::new(false);

/// How standard error shows progress.
#[derive(Clone, Copy, Debug)]
pub enum Terminal {
    Silent,
    Bar,
    Lines,
}

impl Host for Terminal {
    fn progress_interval(&self) -> Option<Duration> {
        match self {
            Self::Silent => None,
            Self::Bar => Some(Duration::from_millis(125)),
            Self::Lines => Some(Duration::from_secs(60)),
        }
    }

    fn event(&self, event: Event) {
        match (event, self) {
            (Event::Progress(progress), Self::Lines) => print(&format!("progress: {}\n", figures(progress))),
            (Event::Progress(progress), _) if progress.elapsed >= BAR_DELAY => {
                draw(&(bar(progress) + &figures(progress)))
            }
            _ => print(""),
        }
    }
}

/// Prints clinker's own lines, and not those of its libraries, which may quote data.
struct Logger;

impl log::Log for Logger {
    fn enabled(&self, metadata: &log::Metadata<'_>) -> bool {
        metadata.target() == LOG_TARGET
    }

    fn log(&self, record: &log::Record<'_>) {
        if self.enabled(record.metadata()) {
            print(&format!("{}\n", record.args()));
        }
    }

    fn flush(&self) {}
}

/// Sends log lines to standard error. Each run filters them by its own level.
pub fn install_logger() {
    log::set_logger(&Logger).expect("the logger is set once");
    log::set_max_level(log::LevelFilter::Trace);
}

/// Makes SIGINT and SIGTERM cancel a run, in place of ending the process.
pub fn cancel_on_signals(cancellation: &Cancellation) -> Result<()> {
    let register = |signal, flag| {
        let refused = |cause| RunError::transient(format!("cannot handle signal {signal}: {cause}"));
        signal_hook::flag::register(signal, flag).map(drop).map_err(refused)
    };
    // Caught, it turns the limit on a file's size into a failed write, after which the run cleans up.
    #[cfg(unix)]
    register(signal_hook::consts::SIGXFSZ, Arc::default())?;
    [SIGINT, SIGTERM].into_iter().try_for_each(|signal| register(signal, Arc::clone(&cancellation.0)))
}

/// Writes `text` on standard error, in the place of the bar if there is one.
fn print(text: &str) {
    let mut out = io::stderr().lock();
    let erase = if BAR_IS_SHOWN.swap(false, Relaxed) { ERASE } else { "" };
    // A closed standard error is no reason to stop a run.
    let _ = out.write_all(format!("{erase}{text}").as_bytes());
}

fn draw(line: &str) {
    // A line that wrapped could not be erased.
    let line: String = line.chars().take(terminal_width().unwrap_or(80) - 1).collect();
    let _no_other_line = io::stderr().lock();
    print(&line);
    BAR_IS_SHOWN.store(true, Relaxed);
}

/// The columns of the terminal that standard error is, if it says.
fn terminal_width() -> Option<usize> {
    #[cfg(unix)]
    if let Ok(size) = rustix::termios::tcgetwinsize(std::io::stderr()) {
        return Some(usize::from(size.ws_col)).filter(|&columns| columns > 0);
    }
    None
}

fn share(progress: Progress) -> Option<f64> {
    progress.size.map(|size| (progress.bytes as f64 / size as f64).min(1.0))
}

fn bar(progress: Progress) -> String {
    let Some(share) = share(progress) else { return String::new() };
    format!("[{:<BAR_CELLS$}] ", "=".repeat((share * BAR_CELLS as f64) as usize))
}

fn figures(progress: Progress) -> String {
    let (read, seconds) = (units::shown(progress.bytes), progress.elapsed.as_secs_f64());
    let rate = match progress.rows as f64 / seconds {
        rate @ 1e6.. => format!("{:.1}M rows/s", rate / 1e6),
        rate @ 1e4.. => format!("{:.0}k rows/s", rate / 1e3),
        rate => format!("{rate:.0} rows/s"),
    };
    match progress.size.map(units::shown).zip(share(progress)) {
        Some((size, 1.0)) => format!("{size} read, finishing, {} so far", clock(seconds)),
        Some((size, share)) if share > 0.0 => {
            let left = clock((seconds / share - seconds).ceil());
            format!("{:.0}%, {read} of {size}, {rate}, {left} left", (share * 100.0).floor())
        }
        _ => format!("{read}, {rate}, {} so far", clock(seconds)),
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
            let progress = Progress {
                bytes,
                size,
                files_done: 0,
                files: None,
                rows: 45_000_000,
                elapsed: Duration::from_secs(30),
            };
            bar(progress) + &figures(progress)
        };
        assert_eq!(
            line(500_000_000, Some(2_000_000_000)),
            "[=====               ] 25%, 500.0 MB of 2.0 GB, 1.5M rows/s, 1:30 left"
        );
        assert_eq!(line(900, Some(900)), "[====================] 900 B read, finishing, 0:30 so far");
        assert_eq!(line(1500, None), "1.5 kB, 1.5M rows/s, 0:30 so far");
    }
}
