//! The facts about a combine's columns: a miss brings nulls in, and a link keeps them out.

use std::sync::Arc;

use clinker_plan::combine::{CombineColumn, JoinStep, OnMiss};
use clinker_plan::expr::Expression;

use crate::config::Setting;
use crate::cxl::Qualifier;
use crate::model::{Check, Facts, Nullness, Stream};

/// The facts about the columns of every input, as `where` sees them.
pub fn end_to_end(streams: &[&Arc<Stream>]) -> Vec<Facts> {
    streams
        .iter()
        .flat_map(|stream| stream.schema.slots().map(|(slot, _)| stream.facts_of(slot).copied()))
        .collect()
}

/// The settings that decide which inputs a joined row may lack.
pub struct Join<'a> {
    pub inputs: &'a [Qualifier],
    pub driver: usize,
    pub on_miss: OnMiss,
    pub keeps_unmatched: bool,
}

impl Join<'_> {
    /// The facts about the wide row as the body sees it, given those of the inputs. `written` is the node's `input`.
    pub fn facts(
        &self,
        check: &mut Check<'_>,
        written: Setting<'_>,
        mut facts: Vec<Facts>,
        condition: Option<(&Expression, &[JoinStep])>,
    ) -> Vec<Facts> {
        let pads_others = self.on_miss == OnMiss::NullFields;
        if let Some((condition, steps)) = condition.filter(|_| !pads_others && !self.keeps_unmatched) {
            let sides = steps.iter().flat_map(|step| &step.links).flat_map(|link| [link.added, link.joined]);
            for slot in sides.filter_map(|side| condition.arena[side].column()) {
                facts[slot.index()].nullness = Nullness::Never;
            }
        }
        for (index, (input, (_, node))) in self.inputs.iter().zip(written.pairs()).enumerate() {
            let may_lack = if index == self.driver { self.keeps_unmatched } else { pads_others };
            if may_lack {
                let cause = format!("`{}` has no match", node.text().unwrap_or(&input.name));
                let padded = check.maybe_null(node.loc(), cause);
                let columns = &mut facts[input.first..][..input.schema.fields.len()];
                columns.iter_mut().for_each(|column| column.nullness = padded.clone());
            }
        }
        facts
    }
}

/// The facts about the output: first the columns that the body has `emitted`, then those taken from the `wide` row.
pub fn of_output(columns: &[CombineColumn], emitted: Vec<Facts>, wide: &[Facts]) -> Arc<[Facts]> {
    let others = columns[emitted.len()..].iter().map(|column| match column {
        CombineColumn::Column(slot) => Facts::of_column(wide, *slot),
        CombineColumn::Matches => Facts::NEVER_NULL,
        CombineColumn::Emitted | CombineColumn::Groups { .. } => Facts::default(),
    });
    emitted.into_iter().chain(others).collect()
}
