//! Standard output and standard error.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use clinker_columns::error::{Result, RunError, Status};
use clinker_compiler::Diagnostic;
use clinker_compiler::diagnostic::render;
use clinker_engine::check_standard_output;

/// Whether standard error gets plain lines even on a terminal.
static IS_PLAIN: AtomicBool = AtomicBool::new(false);

/// Turns off colour and tables for the rest of the process.
pub fn make_plain() {
    IS_PLAIN.store(true, Relaxed);
}

pub fn stdout(text: impl Display) -> Result<()> {
    let mut out = io::stdout().lock();
    let written = check_standard_output().and_then(|()| out.write_all(text.to_string().as_bytes()));
    match written.and_then(|()| out.flush()) {
        // A reader such as `head` has seen all that it wants.
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => {
            Err(RunError::io(format!("cannot write to standard output: {cause}")))
        }
        _ => Ok(()),
    }
}

pub fn stderr(text: impl Display) {
    // There is nowhere left to report this failure.
    let _ = io::stderr().write_all(text.to_string().as_bytes());
}

/// Prints the error that ends a command, and gives its status.
pub fn error(error: &RunError) -> Status {
    stderr(format_args!("{error}\n"));
    error.status
}

pub fn diagnostics(diagnostics: &[Diagnostic]) {
    stderr(render::terminal(diagnostics, has_colour()));
}

/// Whether standard error is a terminal that can do more than print lines.
pub fn is_terminal() -> bool {
    !IS_PLAIN.load(Relaxed)
        && io::stderr().is_terminal()
        && std::env::var_os("TERM").is_none_or(|name| name != "dumb")
}

pub fn has_colour() -> bool {
    is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}
