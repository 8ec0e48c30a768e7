//! Why a run stopped, and the exit status that says so.

use std::fmt::{self, Display, Formatter};
use std::io;

use clinker_plan::NodeId;

pub type Result<T, E = RunError> = std::result::Result<T, E>;

/// How a run ended. The values are the process's exit statuses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Success = 0,
    /// The job is set up wrongly, though only starting it could show that.
    Config = 1,
    /// The run finished and published, with dead letters.
    DeadLetters = 2,
    /// A record failed after its source, or too many failed.
    Data = 3,
    /// Input could not be read, or output written.
    Io = 4,
    Interrupted = 130,
}

/// Why a run failed, where its status does not say. It tells a scheduler whether to try again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Cause {
    /// An input cannot be read or has changed, or a database cannot be reached.
    SourceUnavailable,
    /// Any other I/O failed, or another run is in the way.
    Transient,
    /// A file had been promoted, or a commit sent.
    Publication,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RunError {
    pub status: Status,
    pub code: Option<&'static str>,
    pub message: String,
    pub help: Option<String>,
    /// Whether it only rejects its file, if the file's source dead-letters whole documents.
    pub is_structural: bool,
    /// With none, the fault lies in the configuration or in the data.
    pub cause: Option<Cause>,
    /// The node that was at work.
    pub node: Option<NodeId>,
}

impl RunError {
    pub fn new(status: Status, message: impl Into<String>) -> Self {
        Self {
            status,
            code: None,
            message: message.into(),
            help: None,
            is_structural: false,
            cause: None,
            node: None,
        }
    }

    pub fn config(message: impl Into<String>) -> Self {
        Self::new(Status::Config, message)
    }

    pub fn data(message: impl Into<String>) -> Self {
        Self::new(Status::Data, message)
    }

    /// Input that is malformed, or a value that cannot be written or is refused. A second run would fail too.
    pub fn io(message: impl Into<String>) -> Self {
        Self::new(Status::Io, message)
    }

    /// An input or a database that cannot be reached now, but may be later.
    pub fn unavailable(message: impl Into<String>) -> Self {
        Self::io(message).because(Cause::SourceUnavailable)
    }

    /// Any other I/O failure.
    pub fn transient(message: impl Into<String>) -> Self {
        Self::io(message).because(Cause::Transient)
    }

    /// A failed file operation: "cannot `action` `path`: `cause`".
    pub fn file(action: &str, path: impl Display, cause: &io::Error) -> Self {
        Self::transient(format!("cannot {action} `{path}`: {cause}")).caused_by(cause)
    }

    /// Packs it for an interface of `io::Error`s. That shows only the message, and [`caused_by`](Self::caused_by)
    /// recovers the rest.
    pub fn into_io(self, kind: io::ErrorKind) -> io::Error {
        io::Error::new(kind, Packed(self))
    }

    /// Takes on the status, code and help of the error that is [packed](Self::into_io) in `cause`, if one is.
    pub fn caused_by(self, cause: &io::Error) -> Self {
        match cause.get_ref().and_then(|inner| inner.downcast_ref()) {
            Some(Packed(inner)) => {
                Self { message: self.message, cause: inner.cause.or(self.cause), ..inner.clone() }
            }
            None => self,
        }
    }

    pub fn interrupted() -> Self {
        Self::new(Status::Interrupted, "interrupted; nothing was published")
    }

    pub fn code(self, code: &'static str) -> Self {
        Self { code: Some(code), ..self }
    }

    pub fn because(self, cause: Cause) -> Self {
        Self { cause: Some(cause), ..self }
    }

    /// Blames `node`, unless one that it handed its records to has been blamed.
    pub fn in_node(self, node: NodeId) -> Self {
        Self { node: self.node.or(Some(node)), ..self }
    }

    pub fn structural(self) -> Self {
        Self { is_structural: true, ..self }
    }

    pub fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }
}

impl Display for RunError {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match self.code {
            Some(code) => write!(out, "error[{code}]: {}", self.message)?,
            None => write!(out, "error: {}", self.message)?,
        }
        self.help.iter().try_for_each(|help| write!(out, "\n  help: {help}"))
    }
}

impl std::error::Error for RunError {}

#[derive(Debug)]
struct Packed(RunError);

impl Display for Packed {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0.message)
    }
}

impl std::error::Error for Packed {}
