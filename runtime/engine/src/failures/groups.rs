//! Which failure groups a row is in. A file's group has the number of the file.

use std::sync::Arc;

use clinker_columns::batch::{Batch, Column, RowOrigin, View};
use clinker_plan::{Cell, NodeId, Schema, hidden};

use crate::context::Context;

/// The failure groups with which each row is withdrawn, in cells that [`groups_in`](super::groups_in)
/// reads. A total of one file's records is withdrawn with that file.
pub fn groups_of(context: &Context<'_>, schema: &Schema, batch: &Batch) -> Arc<Column> {
    if let Some(slot) = schema.find_hidden(hidden::GROUPS) {
        return batch.column(slot).clone();
    }
    let mut latest = (View::AS_READ, true);
    let group = |origin: RowOrigin| {
        if latest.0 != origin.view {
            latest = (origin.view, context.documents.is_of_one_file(context.plan, origin.view));
        }
        let file = rejectable_file(context, origin, None).filter(|_| latest.1);
        file.map_or(Cell::Null, |file| Cell::Int(file as i64))
    };
    Arc::new(batch.origins.iter().map(group).collect())
}

/// The file that a failure of this row rejects, if any. `maker` is the aggregate that made the row.
pub fn rejectable_file(context: &Context<'_>, origin: RowOrigin, maker: Option<NodeId>) -> Option<u64> {
    let source = context.plan.node(context.inputs.file(origin.file).source);
    (maker.is_none() && source.rejects_files()).then_some(origin.file.0.into())
}
