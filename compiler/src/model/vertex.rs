//! One vertex of the graph: a node, or a port of a composition.

use std::sync::Arc;

use clinker_plan::Name;

use super::{CheckedNode, Report, Stream, VertexId};
use crate::db::File;
use crate::diagnostic::{Loc, Owner};

/// A node as written, or a port of the composition that a node calls.
pub struct Vertex {
    pub kind: VertexKind,
    /// Its name in its own file.
    pub name: Name,
    /// Its name in a plan: the names of the enclosing calls and its own, joined by dots.
    pub path: Name,
    pub name_at: Loc,
    /// The call whose body or port it is.
    pub call: Option<VertexId>,
    /// The file that declares it.
    pub owner: Owner,
    /// The index of its first item in that file's tree.
    pub item: usize,
    /// For a call, the composition's file.
    pub uses: Option<File>,
    /// How many inputs it names, including any that do not resolve.
    pub input_count: usize,
    /// The result of checking it.
    pub checked: Option<Arc<CheckedNode>>,
}

/// The `type` of a node, or the role of a port.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum VertexKind {
    Source,
    Transform,
    Route,
    Merge,
    Aggregate,
    Combine,
    Reshape,
    Cull,
    Sort,
    Pivot,
    Unpivot,
    Envelope,
    Sink,
    /// A call of a composition. It has no edges: its ports have them.
    Call,
    /// A node whose `type` is missing or wrong.
    Unknown,
    /// An input port, which reads what the call binds to it.
    InputPort,
    /// An input port that the call leaves unbound, and that so has no records.
    UnboundPort,
    /// An output port. Whatever names the call reads one of these.
    OutputPort,
}

impl VertexKind {
    /// The kind of a node with this `type`.
    pub fn of_type(name: Option<&str>) -> Self {
        use VertexKind::*;
        let types = [
            Source, Transform, Route, Merge, Aggregate, Combine, Reshape, Cull, Sort, Pivot, Unpivot,
            Envelope, Sink, Call,
        ];
        types.into_iter().find(|kind| name == Some(kind.name())).unwrap_or(Unknown)
    }

    /// What messages call it. For a node, that is its `type`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Source => "source",
            Self::Transform => "transform",
            Self::Route => "route",
            Self::Merge => "merge",
            Self::Aggregate => "aggregate",
            Self::Combine => "combine",
            Self::Reshape => "reshape",
            Self::Cull => "cull",
            Self::Sort => "sort",
            Self::Pivot => "pivot",
            Self::Unpivot => "unpivot",
            Self::Envelope => "envelope",
            Self::Sink => "sink",
            Self::Call | Self::OutputPort => "composition",
            Self::Unknown => "node",
            Self::InputPort | Self::UnboundPort => "port",
        }
    }

    pub fn is_port(self) -> bool {
        matches!(self, Self::InputPort | Self::UnboundPort | Self::OutputPort)
    }

    /// Whether it becomes a node of the plan.
    pub fn is_planned(self) -> bool {
        !matches!(self, Self::Call | Self::InputPort | Self::OutputPort)
    }
}

impl Vertex {
    /// An unchecked vertex of the pipeline's own file, with no inputs yet.
    pub fn new(kind: VertexKind, name: &str, name_at: Loc, item: usize) -> Self {
        let (name, owner) = (Name::from(name), Owner::Pipeline);
        let path = name.clone();
        Self { kind, name, path, name_at, call: None, owner, item, uses: None, input_count: 0, checked: None }
    }

    /// What is known of the records that leave it.
    pub fn stream(&self) -> Option<&Arc<Stream>> {
        self.checked.as_ref()?.lowered.stream.as_ref()
    }

    /// What is known of the records that leave it by `port`.
    pub fn stream_on(&self, port: u32) -> Option<&Arc<Stream>> {
        self.checked.as_ref()?.lowered.branches.get(port as usize).or(self.stream())
    }

    /// The names of its outputs, unless it has just one.
    pub fn ports(&self) -> Option<&[Name]> {
        self.checked.as_ref()?.lowered.ports.as_deref()
    }

    /// What checking it found.
    pub fn report(&self) -> Option<&Report> {
        Some(&self.checked.as_ref()?.report)
    }

    /// Where it declares or emits the column `name`.
    pub fn column_at(&self, name: &str) -> Option<&Loc> {
        self.report()?.columns.iter().find(|(own, _)| &**own == name).map(|(_, at)| at)
    }

    /// Turns a location in its report, which counts from the node, into one in its file.
    pub fn place(&self, loc: &Loc) -> Loc {
        match *loc {
            Loc::Item { owner: Owner::Node, item, inner } => {
                Loc::Item { owner: self.owner.clone(), item: self.item as u32 + item, inner }
            }
            _ => loc.clone(),
        }
    }

    /// How a message names it, as in "sink `orders`".
    pub fn title(&self) -> String {
        format!("{} `{}`", self.kind.name(), self.path)
    }
}
