//! Lines on standard error.

use std::fmt::Display;

use clinker_plan::Level;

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
            crate::observe::progress::print(&format!("{line}\n"));
        }
    }

    pub fn warn(self, message: impl Display) {
        self.line(Level::Warn, format_args!("warning: {message}"));
    }

    pub fn warn_with_code(self, code: &str, message: impl Display) {
        self.line(Level::Warn, format_args!("warning[{code}]: {message}"));
    }
}
