//! The types that a sink's columns have in a table that it creates.

use clinker_plan::analysis::columns::unchanged_source_columns;
use clinker_plan::conversion::Conversion;
use clinker_plan::database::{ColumnType, UnresolvedSink};
use clinker_plan::sink::{Incoming, OutputColumn, Sink};
use clinker_plan::{Name, Node, NodeId, Plan, Slot, Type};

/// The sink's own `schema` speaks first. A decimal that comes unchanged from a source keeps its digits.
pub fn of_sink(plan: &Plan, node: &Node, sink: &Sink, target: &UnresolvedSink) -> Vec<(Name, ColumnType)> {
    let column_type = |column: &OutputColumn| {
        let incoming = match column.from {
            Incoming::Known(slot) => {
                as_read(plan, node.inputs[0].node, slot).unwrap_or(node.schema.field(slot).ty.into())
            }
            Incoming::Carried(_) => Type::Any.into(),
        };
        let says_more = |declared: &&ColumnType| **declared != incoming.ty.into();
        target.declared.get(&column.name).filter(says_more).copied().unwrap_or(incoming)
    };
    sink.projection.columns.iter().map(|column| (column.name.clone(), column_type(column))).collect()
}

/// The declaration that all the source columns share whose values reach `slot` of `node` unchanged.
fn as_read(plan: &Plan, node: NodeId, slot: Slot) -> Option<ColumnType> {
    let mut declared = unchanged_source_columns(plan, node, slot)?.into_iter().map(|column| {
        let Conversion { ty, precision, scale, .. } = column.conversion;
        (!column.multiple).then_some(ColumnType { ty, precision, scale })
    });
    let first = declared.next()?;
    first.filter(|_| declared.all(|other| other == first))
}
