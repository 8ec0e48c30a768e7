//! Which document each record belongs to, and that document's sections.
//!
//! Both follow from a record's [`RowOrigin`], so they cost nothing in a batch and survive whatever keeps its
//! origin. A file's own sections are kept by file; the headers of a message format, in a [`Timeline`] by row
//! number. A node that changes documents adds a [`Layer`], and gives its records a [`View`] that leads to it.

mod cursor;
mod layer;
mod patches;
mod timeline;

use std::sync::{Arc, Mutex, OnceLock};

use clinker_columns::batch::{FileId, RowOrigin, RowOrigins, View};
use clinker_columns::error::Result;
use clinker_columns::memory::{Holder, Memory};
use clinker_columns::sync::lock;
use clinker_formats::document::Mark;
use clinker_plan::message::{LEVELS, Standard};
use clinker_plan::source::Source;
use clinker_plan::{Map, Name, NodeId, NodeKind, Plan};
use foldhash::HashMap;

pub use self::cursor::{Cursor, Stretch};
use self::layer::Views;
pub use self::layer::{Joins, Layer};
pub use self::patches::{DocumentMap, MadeSections, Patches, Side};
pub use self::timeline::Starts;
use self::timeline::Timeline;

/// Headers are mostly read back soon and in order, so only this many bytes of them stay in memory.
const RESIDENT_BYTES: usize = 4 << 20;

pub struct Documents {
    memory: Memory,
    holder: OnceLock<Holder>,
    /// By source and level.
    timelines: Vec<[Timeline; LEVELS]>,
    sections: Mutex<HashMap<(FileId, Name), Arc<Map>>>,
    views: Views,
}

/// Tells documents apart, or the units of an aggregate. Those of one source ascend in input order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum DocumentKey {
    /// With the row of its first record; 0 for a whole file.
    Read(FileId, u64),
    /// All that came out of this node.
    Joined(NodeId),
}

impl DocumentKey {
    pub fn file(self) -> Option<FileId> {
        if let Self::Read(file, _) = self { Some(file) } else { None }
    }

    /// Bytes that are equal when the keys are.
    pub fn to_bytes(self) -> [u8; 16] {
        let number = match self {
            Self::Read(file, row) => u128::from(file.0) << 64 | u128::from(row),
            Self::Joined(node) => 1 << 96 | u128::from(node.0),
        };
        number.to_be_bytes()
    }
}

impl Documents {
    pub fn new(plan: &Plan, memory: &Memory) -> Self {
        Self {
            memory: memory.clone(),
            holder: OnceLock::new(),
            timelines: plan.nodes.iter().map(|_| Default::default()).collect(),
            sections: Mutex::default(),
            views: Views::default(),
        }
    }

    pub fn add_sections(&self, file: FileId, sections: Vec<(Name, Map)>) {
        lock(&self.sections)
            .extend(sections.into_iter().map(|(name, fields)| ((file, name), Arc::new(fields))));
    }

    /// Takes the marks of the block that starts at `first`, in that block's turn.
    pub fn add_marks(&self, source: NodeId, first: RowOrigin, marks: &[Mark]) -> Result<()> {
        for (level, timeline) in
            self.timelines[source.index()].iter().enumerate().filter(|_| !marks.is_empty())
        {
            let holder = self.holder.get_or_init(|| self.memory.budget().capped_holder(RESIDENT_BYTES));
            let own = marks.iter().filter(|mark| mark.level == level);
            timeline.extend(first, own, |bytes| self.memory.store(holder, bytes))?;
        }
        Ok(())
    }

    /// The first record of each aggregate unit of a message source. Any other source has a unit for each file.
    pub fn units_of(&self, plan: &Plan, source: NodeId) -> Option<Starts> {
        let standard = standard_of(source_of(plan, source));
        standard.map(|standard| self.timelines[source.index()][standard.unit_level()].starts())
    }

    /// Makes all that `node` sends one aggregate unit. Each record keeps its document.
    pub fn join_units(&self, node: NodeId, origins: &mut RowOrigins) {
        self.apply(&Arc::new(Layer::new(node, Joins::Units)), origins);
    }

    /// Makes all that `node` sends one unit and one document.
    pub fn join_documents(&self, node: NodeId, origins: &mut RowOrigins) {
        self.apply(&Arc::new(Layer::new(node, Joins::Documents)), origins);
    }

    /// Makes these records, which `node` sends, count in the document of `host`. They keep their own origin.
    pub fn move_to(&self, node: NodeId, host: RowOrigin, origins: &mut RowOrigins) {
        self.apply(&Arc::new(Layer { host: Some(host), ..Layer::new(node, Joins::Nothing) }), origins);
    }

    /// The aggregate that made the records that have this view.
    pub fn aggregated_by(&self, plan: &Plan, view: View) -> Option<NodeId> {
        let layers = (view != View::AS_READ).then(|| self.views.layers(view))?;
        layers
            .iter()
            .map(|layer| layer.node)
            .find(|&node| matches!(plan.node(node).kind, NodeKind::Aggregate(_)))
    }

    /// Whether each record with this view was made from one file alone: it is no total across files.
    pub fn is_of_one_file(&self, plan: &Plan, view: View) -> bool {
        let Some(maker) = self.aggregated_by(plan, view) else { return true };
        let layers = self.views.layers(view);
        let first_to_join = layers.iter().rfind(|layer| layer.joins != Joins::Nothing);
        first_to_join.is_some_and(|layer| layer.node == maker)
            && matches!(&plan.node(maker).kind, NodeKind::Aggregate(aggregate) if aggregate.extent.is_per_document())
    }

    /// [`aggregated_by`](Self::aggregated_by) for one record after another, which mostly have one view.
    pub fn makers<'a>(&'a self, plan: &'a Plan) -> impl FnMut(View) -> Option<NodeId> + 'a {
        let mut latest = (View::AS_READ, None);
        move |view| {
            if latest.0 != view {
                latest = (view, self.aggregated_by(plan, view));
            }
            latest.1
        }
    }

    /// Lets these records see their documents through `layer`.
    pub fn apply(&self, layer: &Arc<Layer>, origins: &mut RowOrigins) {
        let mut latest: Option<(View, View)> = None;
        origins.map_views(|view| match latest {
            Some((from, to)) if from == view => to,
            _ => latest.insert((view, self.views.through(view, layer))).1,
        });
    }
}

fn source_of(plan: &Plan, node: NodeId) -> Option<&Source> {
    if let NodeKind::Source(source) = &plan.node(node).kind { Some(source) } else { None }
}

fn standard_of(source: Option<&Source>) -> Option<Standard> {
    source?.message().map(|options| options.standard)
}
