//! What a node has done to the documents of the records that passed it.

use std::sync::{Arc, Mutex};

use clinker_columns::batch::{RowOrigin, View};
use clinker_columns::sync::lock;
use clinker_plan::NodeId;

use super::Patches;

pub struct Layer {
    pub node: NodeId,
    /// Tells apart the layers of one node.
    pub step: u8,
    pub joins: Joins,
    /// A record in whose document these records count, in place of their own.
    pub host: Option<RowOrigin>,
    /// By the document as it is under this layer.
    pub patches: Patches,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Joins {
    Nothing,
    Units,
    /// And so the units too.
    Documents,
}

impl Layer {
    pub fn new(node: NodeId, joins: Joins) -> Self {
        Self { node, step: 0, joins, host: None, patches: Patches::default() }
    }
}

/// Every view but [`View::AS_READ`]: the one before it, and the layer that it adds.
#[derive(Default)]
pub struct Views(Mutex<Vec<(View, Arc<Layer>)>>);

impl Views {
    pub fn through(&self, view: View, layer: &Arc<Layer>) -> View {
        let mut views = lock(&self.0);
        let is_it = |(from, other): &(View, Arc<Layer>)| {
            (*from, other.node, other.step) == (view, layer.node, layer.step)
        };
        let index = views.iter().position(is_it).unwrap_or_else(|| {
            views.push((view, layer.clone()));
            views.len() - 1
        });
        View(index as u32 + 1)
    }

    /// The layers that make the documents of `view`, latest first, and the record that hosts them, if one does.
    pub fn document_layers(&self, view: View) -> (Arc<[Arc<Layer>]>, Option<RowOrigin>) {
        let layers = self.layers(view);
        let Some((at, host)) = layers.iter().enumerate().find_map(|(at, layer)| Some((at, layer.host?)))
        else {
            return (layers, None);
        };
        let (earlier, further) = self.document_layers(host.view);
        (layers[..at].iter().chain(&*earlier).cloned().collect(), further.or(Some(host)))
    }

    /// The layers of `view`, latest first.
    pub fn layers(&self, mut view: View) -> Arc<[Arc<Layer>]> {
        let views = lock(&self.0);
        let layers = std::iter::from_fn(|| {
            let (earlier, layer) = &views[view.0.checked_sub(1)? as usize];
            view = *earlier;
            Some(layer.clone())
        });
        layers.collect()
    }
}
