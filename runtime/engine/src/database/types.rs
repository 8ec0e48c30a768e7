//! The types that a sink's columns have in a table that it creates.

use clinker_columns::error::Result;
use clinker_plan::analysis::columns::unchanged_source_columns;
use clinker_plan::conversion::Conversion;
use clinker_plan::database::{ColumnType, DatabaseSource, UnresolvedSink};
use clinker_plan::sink::{Incoming, OutputColumn, Sink};
use clinker_plan::source::SourceColumn;
use clinker_plan::{Name, Node, NodeId, NodeKind, Plan, Slot, Type};

use super::Database;

/// The source columns that are declared `any` or `date_time`, and that their database holds as bytes or instants.
/// A copy of one is created as what it was.
#[derive(Default)]
pub struct StoredTypes<'p>(Vec<(&'p SourceColumn, Type)>);

impl<'p> StoredTypes<'p> {
    /// Asks the database of the source `node`, if that has such a column.
    pub fn learn(
        &mut self,
        node: &'p Node,
        selection: &DatabaseSource,
        database: &mut dyn Database,
    ) -> Result<()> {
        let NodeKind::Source(source) = &node.kind else { return Ok(()) };
        let vague =
            source.columns.iter().filter(|column| matches!(column.conversion.ty, Type::Any | Type::DateTime));
        if vague.clone().next().is_none() {
            return Ok(());
        }
        let described = database.describe(selection)?.columns;
        self.0.extend(vague.filter_map(|column| {
            let exact = described.iter().find(|(name, _)| *name == column.input);
            let (_, stored) = exact
                .or_else(|| described.iter().find(|(name, _)| name.eq_ignore_ascii_case(&column.input)))?;
            matches!((column.conversion.ty, stored.ty), (_, Type::Timestamp) | (Type::Any, Type::Bytes))
                .then_some((column, stored.ty))
        }));
        Ok(())
    }

    fn of(&self, column: &SourceColumn) -> Option<Type> {
        self.0.iter().find(|(own, _)| std::ptr::eq(*own, column)).map(|(_, ty)| *ty)
    }
}

/// The sink's own `schema` speaks first. A decimal that comes unchanged from a source keeps its digits.
pub fn of_sink(
    plan: &Plan,
    node: &Node,
    sink: &Sink,
    target: &UnresolvedSink,
    stored: &StoredTypes<'_>,
) -> Vec<(Name, ColumnType)> {
    let column_type = |column: &OutputColumn| {
        let incoming = match column.from {
            Incoming::Known(slot) => {
                as_read(plan, node.inputs[0].node, slot, stored).unwrap_or(node.schema.field(slot).ty.into())
            }
            Incoming::Carried(_) => Type::Any.into(),
        };
        let says_more = |declared: &&ColumnType| **declared != incoming.ty.into();
        target.declared.get(&column.name).filter(says_more).copied().unwrap_or(incoming)
    };
    sink.projection.columns.iter().map(|column| (column.name.clone(), column_type(column))).collect()
}

/// The declaration that all the source columns share whose values reach `slot` of `node` unchanged.
fn as_read(plan: &Plan, node: NodeId, slot: Slot, stored: &StoredTypes<'_>) -> Option<ColumnType> {
    let mut declared = unchanged_source_columns(plan, node, slot)?.into_iter().map(|column| {
        let Conversion { ty, precision, scale, .. } = column.conversion;
        (!column.multiple).then_some(ColumnType {
            ty: stored.of(column).unwrap_or(ty).erased(),
            precision,
            scale,
        })
    });
    let first = declared.next()?;
    first.filter(|_| declared.all(|other| other == first))
}
