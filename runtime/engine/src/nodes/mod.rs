//! The kinds of node, each a [`Stage`](crate::scheduler::Stage).

pub mod aggregate;
pub mod combine;
pub mod cull;
pub mod envelope;
pub mod merge;
pub mod reshape;
pub mod route;
pub mod sink;
pub mod sort;
pub mod source;
pub mod transform;
pub mod unpivot;
pub mod window;

use clinker_columns::error::Result;
use clinker_plan::{Node, NodeId, NodeKind};

use crate::run::Run;
use crate::scheduler::Stage;

pub fn stage<'r>(run: &'r Run<'r>, id: NodeId, node: &'r Node) -> Result<Box<dyn Stage + 'r>> {
    let _charge = run.charge(id);
    Ok(match &node.kind {
        NodeKind::Source(config) => Box::new(source::SourceStage::new(run, id, node, config)),
        NodeKind::Transform(config) => match &config.window {
            Some(window) => Box::new(window::WindowStage::new(run, id, node, config, window)),
            None => Box::new(transform::TransformStage::new(run, node, config)),
        },
        NodeKind::Route(config) => Box::new(route::RouteStage::new(run, node, config)),
        NodeKind::Merge(config) => Box::new(merge::MergeStage::new(run, config)),
        NodeKind::Aggregate(config) => aggregate::stage(run, id, node, config),
        NodeKind::Combine(config) => Box::new(combine::CombineStage::new(run, id, node, config)),
        NodeKind::Reshape(config) => Box::new(reshape::ReshapeStage::new(run, id, node, config)),
        NodeKind::Cull(config) => Box::new(cull::CullStage::new(run, node, config)),
        NodeKind::Sort(config) => Box::new(sort::SortStage::new(run, id, config)),
        NodeKind::Unpivot(config) => Box::new(unpivot::UnpivotStage::new(run, node, config)),
        NodeKind::Envelope(config) => Box::new(envelope::EnvelopeStage::new(run, id, node, config)),
        NodeKind::Sink(config) => {
            let stage: Box<dyn Stage> = match run.databases.inlet(id) {
                Some(inlet) => Box::new(sink::DatabaseStage::new(run, node, config, inlet)?),
                None => sink::stage(run, node, config)?,
            };
            sink::checked(run, node, config, stage)
        }
    })
}
