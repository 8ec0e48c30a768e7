//! The compositions that a draft calls, and the bodies of those.

use super::draft::{Draft, Node};
use super::fragment::Fragment;
use crate::composition::{Composition, Library};
use crate::config::{Setting, Shape};
use crate::model::{Report, VertexKind};
use crate::nodes::{COMMON, NODE};
use crate::pipeline::{MAX_DEPTH, MAX_VERTICES};

/// Some top-level calls, with their files.
pub struct Calls<'a> {
    library: Library<'a>,
    list: Fragment<'a>,
}

/// A call at any depth.
pub struct Call<'c> {
    /// Its name in a plan.
    pub path: String,
    /// Its node, if that is in a body.
    pub in_body: Option<Setting<'c>>,
    /// `None` after a mistake, which the ordinary passes report.
    pub composition: Option<&'c Composition<'c>>,
}

const NODES: Shape = Shape::List(&Shape::Node);

impl<'a> Calls<'a> {
    /// Loads the files of the draft's calls that are `wanted`.
    pub fn of(draft: &mut Draft<'a, '_>, wanted: impl Fn(&Node<'a>) -> bool) -> Self {
        let calls = draft.nodes.iter().filter(|node| node.kind == VertexKind::Call && wanted(node));
        Self::load(draft, calls.map(|node| node.tree.clone()).collect())
    }

    /// Loads the files of the nodes `calls`.
    pub fn load(draft: &mut Draft<'a, '_>, calls: Vec<Fragment<'a>>) -> Self {
        let (mut list, mut found) =
            (Fragment::list(draft.head.origins[0], draft.environment), Report::default());
        calls.into_iter().for_each(|call| _ = list.push(0, call));
        let library = Library::load(draft.db, draft.unit, list.document().root(&NODES), &mut found);
        // A later edit may delete the call, and a plan's sources need its files all the same.
        draft.report.files.extend(found.files);
        draft.report.variables.extend(found.variables);
        Self { library, list }
    }

    /// The top-level calls, and if `nested` all those in their bodies.
    pub fn all(&self, nested: bool) -> Vec<Call<'_>> {
        let document = self.list.document();
        let call = |prefix: &str, node: Setting<'_>| Call {
            path: format!("{prefix}{}", node.get(COMMON::name).text().unwrap_or_default()),
            in_body: None,
            composition: self.library.used_by(node),
        };
        let mut all = Vec::from_iter(document.root(&NODES).items().map(|node| call("", node.read_as(&NODE))));
        let mut next = 0;
        while let Some(Call { path, composition, .. }) =
            all.get(next).filter(|_| nested && all.len() < MAX_VERTICES)
        {
            let (prefix, composition) =
                (format!("{path}."), composition.filter(|_| path.split('.').count() < MAX_DEPTH));
            let inner =
                composition.into_iter().flat_map(|composition| body_nodes(composition, VertexKind::Call));
            all.extend(inner.map(|node| Call { in_body: Some(node), ..call(&prefix, node) }));
            next += 1;
        }
        all
    }

    /// The composition of the first call.
    pub fn first(&self) -> Option<&Composition<'_>> {
        self.all(false).first()?.composition
    }
}

/// The nodes of this `kind` in the body of `composition`.
pub fn body_nodes<'c>(
    composition: &'c Composition<'c>,
    kind: VertexKind,
) -> impl Iterator<Item = Setting<'c>> {
    let nodes = composition.nodes().items().map(|node| node.read_as(&NODE));
    nodes.filter(move |node| VertexKind::of_type(node.variant()) == kind)
}
