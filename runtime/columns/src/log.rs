//! The lines that a run logs. They go to the `log` facade, under the target [`TARGET`].

use std::fmt::Display;

use clinker_plan::Level;

/// The target of every line. A line is complete: a logger need add only its end.
pub const TARGET: &str = "clinker";

/// Passes on the lines that matter at least as much as `level`.
#[derive(Clone, Copy, Debug)]
pub struct Log {
    pub level: Level,
}

impl Log {
    pub fn shows(self, level: Level) -> bool {
        level <= self.level
    }

    pub fn line(self, level: Level, line: impl Display) {
        if self.shows(level) {
            let level = log::Level::iter().nth(level as usize).expect("the facade has the same five levels");
            log::log!(target: TARGET, level, "{line}");
        }
    }

    pub fn warn(self, message: impl Display) {
        self.line(Level::Warn, format_args!("warning: {message}"));
    }

    pub fn warn_with_code(self, code: &str, message: impl Display) {
        self.line(Level::Warn, format_args!("warning[{code}]: {message}"));
    }
}
