//! One vertex of the graph: a node, or a port of a composition.

use std::sync::Arc;

use clinker_plan::Name;

use crate::diagnostic::{Code, Diagnostic, Loc, Owner};
use crate::nodes::{Checked, Stream};
use crate::queries::File;

pub struct Vertex {
    pub name: Name,
    /// Its name in a plan, after those of the calls that it is in.
    pub path: Name,
    pub kind: Option<&'static str>,
    pub role: Role,
    /// The call whose body or port it is.
    pub call: Option<usize>,
    /// Its file, and its first item in that file's tree.
    pub owner: Owner,
    pub item: usize,
    pub name_at: Loc,
    /// The file that a call names.
    pub uses: Option<File>,
    /// `None` where a reference leads nowhere.
    pub inputs: Vec<Option<Link>>,
    pub after: Vec<usize>,
    pub checked: Option<Arc<Checked>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Node,
    /// An input port, which reads what the call binds to it.
    Entry,
    /// An input port with no records.
    Unbound,
    /// An output port. Whatever names the call reads one of these.
    Exit,
}

#[derive(Clone, Copy)]
pub struct Link {
    pub from: usize,
    pub port: u32,
}

impl Vertex {
    pub fn is_call(&self) -> bool {
        self.role == Role::Node && self.kind == Some("composition")
    }

    /// Whether it becomes a node of the plan.
    pub fn is_planned(&self) -> bool {
        matches!(self.role, Role::Node | Role::Unbound) && !self.is_call()
    }

    pub fn stream(&self) -> Option<&Arc<Stream>> {
        self.checked.as_ref()?.lowered.stream.as_ref()
    }

    /// A place in this node's report, as a place in its file.
    pub fn place(&self, loc: &Loc) -> Loc {
        match *loc {
            Loc::Item { owner: Owner::Node, item, inner } => {
                Loc::Item { owner: self.owner.clone(), item: self.item as u32 + item, inner }
            }
            _ => loc.clone(),
        }
    }

    /// As in "sink `orders`".
    pub fn title(&self) -> String {
        format!("{} `{}`", self.kind.unwrap_or("node"), self.path)
    }

    /// The calls that it is in, the innermost first.
    pub fn callers<'v>(&self, vertices: &'v [Self]) -> impl Iterator<Item = &'v Self> + use<'v> {
        std::iter::successors(self.call.map(|call| &vertices[call]), |inner| Some(&vertices[inner.call?]))
    }

    /// A mistake in a body points at the calls that lead there too.
    pub fn in_context(&self, vertices: &[Self], mut diagnostic: Diagnostic<Loc>) -> Diagnostic<Loc> {
        if self.call.is_some() && diagnostic.code.is_general() {
            diagnostic.code = Code::E115;
        }
        let callers = self.callers(vertices).skip(usize::from(self.role == Role::Entry));
        callers
            .take(8)
            .fold(diagnostic, |diagnostic, call| diagnostic.label(call.name_at.clone(), "in this call"))
    }
}

/// The position of each vertex if every body stood in the place of its call.
pub fn declared_order(vertices: &[Vertex]) -> Vec<usize> {
    let mut sizes = vec![1; vertices.len()];
    for (index, vertex) in vertices.iter().enumerate().rev() {
        vertex.call.into_iter().for_each(|call| sizes[call] += sizes[index]);
    }
    // A call comes before its body, and `next` is where that goes on.
    let (mut next, mut outermost) = (vec![0; vertices.len()], 0);
    let place = |(index, vertex): (usize, &Vertex)| {
        let free = vertex.call.map_or(&mut outermost, |call| &mut next[call]);
        let position = std::mem::replace(free, *free + sizes[index]);
        next[index] = position + 1;
        position
    };
    vertices.iter().enumerate().map(place).collect()
}
