//! Which columns of a database sink hold bytes or instants. No type of ours says so, but their lineage does.

use std::collections::{BTreeMap, BTreeSet};

use clinker_columns::error::Result;
use clinker_plan::analysis::lineage::{self, Dependence, SinkLineage, SourceField};
use clinker_plan::database::{ColumnType, DatabaseSink, DatabaseSource};
use clinker_plan::{Name, NodeId, NodeKind, Plan, Type};

use super::{Copied, Database, sources};

pub struct Copies<'p> {
    plan: &'p Plan,
    /// The lineage of each database sink. Empty if no database is read.
    sinks: Vec<(NodeId, SinkLineage)>,
    fields: BTreeMap<SourceField, Copied>,
}

impl<'p> Copies<'p> {
    pub fn new(plan: &'p Plan, database_sinks: &[NodeId]) -> Self {
        let copies_any = !database_sinks.is_empty() && sources(plan).next().is_some();
        let mut sinks = if copies_any { lineage::of_sinks(plan) } else { Vec::new() };
        sinks.retain(|(id, _)| database_sinks.contains(id));
        Self { plan, sinks, fields: BTreeMap::new() }
    }

    /// Asks a source's database about the columns that reach a database sink.
    pub fn ask(&mut self, id: NodeId, selection: &DatabaseSource, database: &mut dyn Database) -> Result<()> {
        let NodeKind::Source(source) = &self.plan.node(id).kind else { return Ok(()) };
        let derivations = self.sinks.iter().flat_map(|(_, written)| written.columns.values());
        let used: BTreeSet<_> =
            derivations.flat_map(|derivation| derivation.iter().map(|(field, _)| field)).collect();
        let columns = source.columns.iter().filter(|column| {
            matches!(column.conversion.ty, Type::String | Type::Any | Type::DateTime)
                && used.contains(&(id, column.input.clone()))
        });
        let names: Vec<Name> = columns.clone().map(|column| column.input.clone()).collect();
        if names.is_empty() {
            return Ok(());
        }
        for (column, kind) in columns.zip(database.copy_columns(selection, &names)?) {
            let kind = match (kind, column.conversion.ty) {
                (Some(Copied::Bytes), Type::String) if !selection.learned => Copied::Base64,
                (Some(Copied::Instant), Type::String) | (None, _) => continue,
                (Some(kind), _) => kind,
            };
            self.fields.insert((id, column.input.clone()), kind);
        }
        Ok(())
    }

    pub fn of_sink(
        &self,
        id: NodeId,
        sink: &DatabaseSink,
        columns: &[(Name, ColumnType)],
    ) -> BTreeMap<Name, Copied> {
        let written = self.sinks.iter().find(|(own, _)| *own == id).map(|(_, written)| written);
        let copied = |name: &Name, ty: Type| {
            let inputs = written?.columns.get(name)?.iter();
            let inputs: Vec<_> = inputs.map(|(field, how)| (self.fields.get(field).copied(), how)).collect();
            let is_unchanged = inputs.iter().all(|(_, how)| *how == Dependence::Identity);
            let all = |kinds: &[Copied]| {
                !inputs.is_empty()
                    && inputs.iter().all(|(kind, _)| kind.is_some_and(|kind| kinds.contains(&kind)))
            };
            let has_bytes = inputs.iter().any(|(kind, _)| *kind == Some(Copied::Bytes));
            if all(&[Copied::Instant]) && (ty == Type::DateTime || (ty == Type::Any && is_unchanged)) {
                Some(Copied::Instant)
            } else if all(&[Copied::Bytes, Copied::Base64]) && is_unchanged {
                Some(if has_bytes { Copied::Bytes } else { Copied::Base64 })
            } else {
                has_bytes.then_some(Copied::FromBytes)
            }
        };
        let declared = sink.binary.iter().map(|name| (name.clone(), Copied::Bytes));
        columns
            .iter()
            .filter_map(|(name, ty)| Some((name.clone(), copied(name, ty.ty)?)))
            .chain(declared)
            .collect()
    }
}
