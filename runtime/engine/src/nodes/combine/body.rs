//! Turns the chosen combinations into output rows, dead letters and the errors that stop a run.

use std::collections::BTreeSet;
use std::sync::Arc;

use clinker_columns::batch::{Batch, Column};
use clinker_columns::error::{Result, RunError};
use clinker_columns::sync::Counter;
use clinker_plan::combine::{CombineColumn, Matching, OnMiss};
use clinker_plan::errors::Category;
use clinker_plan::{Name, Slot};
use clinker_semantics::fault::Fault;
use foldhash::HashSet;

use super::Join;
use super::combinations::{Combinations, MatchState, NO_ROW};
use crate::dead_letters::Failure;
use crate::eval::{Abort, Evaluated, Report, Script, ScriptOutput, Selection, ZeroDivisor};
use crate::failures::{groups_in, groups_value, node_of_group};
use crate::scheduler::Flow;

/// Evaluates a combine's CXL on the matched rows.
pub struct Body<'r> {
    pub join: Arc<Join<'r>>,
    script: Script<'r>,
    read: Vec<Slot>,
    /// The names that a carried column cannot keep.
    names: HashSet<Name>,
    rows: Counter,
}

impl<'r> Body<'r> {
    pub fn new(join: &Arc<Join<'r>>) -> Self {
        let Join { run, node, combine, .. } = **join;
        let emitted = (0..).zip(&combine.columns).filter(|(_, column)| **column == CombineColumn::Emitted);
        let wanted = emitted.map(|(slot, _)| ScriptOutput::Emitted(Slot(slot))).collect();
        let script =
            Script::new(run, &combine.body.arena, &combine.body.statements, wanted, ZeroDivisor::Fails);
        let read: BTreeSet<Slot> = combine.body.arena.columns().collect();
        Self {
            join: join.clone(),
            script: script.naming(&node.schema),
            read: read.into_iter().collect(),
            names: node.schema.visible().map(|(_, field)| field.name.clone()).collect(),
            rows: Counter::default(),
        }
    }

    /// Leaves the last of the output in `output`, and sends on what that had and all the rest. `matches` has the array
    /// of each of `chosen`, under `match: collect`.
    pub fn run(
        &self,
        chosen: &Combinations,
        matches: Option<Arc<Column>>,
        output: &mut Option<Batch>,
        flow: &mut Flow<'_>,
    ) -> Result<()> {
        Selection::all(chosen.len()).in_parts(&mut |rows| {
            output.take().map_or(Ok(()), |earlier| flow.send_part(0, earlier))?;
            *output = Some(match rows.len() == chosen.len() {
                true => self.attempt(chosen, matches.clone(), flow)?,
                false => {
                    let matches = matches.as_ref().map(|arrays| Arc::new(arrays.take(rows)));
                    self.attempt(&chosen.take(rows), matches, flow)?
                }
            });
            Ok(())
        })
    }

    fn attempt(
        &self,
        chosen: &Combinations,
        matches: Option<Arc<Column>>,
        flow: &mut Flow<'_>,
    ) -> Result<Batch, Abort> {
        let (join, on_miss) = (&*self.join, self.join.combine.on_miss);
        let miss =
            chosen.states.iter().position(|&state| on_miss == OnMiss::Error && state == MatchState::Padded);
        let end = miss.unwrap_or(chosen.len()) as u32;
        join.unmatched.iter().for_each(|unmatched| unmatched.mark(join, chosen));
        let wants_match = join.combine.matching != Matching::Anti;
        let gives_row = |&at: &u32| match chosen.states[at as usize] {
            MatchState::Complete => wants_match,
            MatchState::Padded => on_miss == OnMiss::NullFields,
            MatchState::Failed => false,
            MatchState::Unmatched => true,
        };
        let rows = match wants_match && chosen.states.iter().all(|&state| state == MatchState::Complete) {
            true => Selection::all(chosen.len()),
            false => (0..end).filter(gives_row).collect(),
        };
        let Evaluated { rows, columns, mut report } =
            self.script.attempt(&chosen.wide(join, &self.read), &rows, flow.worker())?;
        report.faults.extend(chosen.faults.range(..end).map(|(&at, fault)| (at, fault.clone())));

        if let Some(observer) = join.run.observer {
            let padded = (0..chosen.len()).filter(|&at| chosen.states[at] == MatchState::Padded);
            for at in padded.filter(|_| on_miss == OnMiss::NullFields) {
                observer.missed(join.run, join.id, chosen.origin(at));
            }
            for &(at, place) in &report.dropped {
                observer.dropped(join.run, join.id, chosen.origin(at as usize), place);
            }
        }
        // Of the three things that stop a run here, the one with the earliest row is reported.
        let stop = report.faults.keys().next().filter(|_| flow.fails_fast());
        self.count(stop.map_or(rows.len(), |stop| rows.partition_point(|row| row < stop)), flow)?;
        self.reject(chosen, report, flow)?;
        match miss {
            Some(at) => Err(self.missed(chosen, at).into()),
            None if rows.len() == chosen.len() => Ok(self.assemble(chosen, columns, matches)),
            None => {
                let matches = matches.map(|arrays| Arc::new(arrays.take(&rows)));
                Ok(self.assemble(&chosen.take(&rows), columns, matches))
            }
        }
    }

    fn count(&self, rows: usize, flow: &mut Flow<'_>) -> Result<()> {
        let Some(most) = self.join.combine.max_output_rows else { return Ok(()) };
        flow.wait_turn()?;
        if self.rows.add(rows as u64) + rows as u64 <= most {
            return Ok(());
        }
        let message =
            format!("combine `{}` gives more rows than its `max_output_rows` of {most}", self.join.node.name);
        Err(RunError::config(message).code("E325").help(
            "see whether `where` lacks a condition or a key repeats by mistake; if neither, raise the limit",
        ))
    }

    fn missed(&self, chosen: &Combinations, at: usize) -> RunError {
        let (Join { run, node, combine, order, .. }, origin) = (&*self.join, chosen.origin(at));
        let lacking = chosen.parts.iter().position(|part| part.rows[at] == NO_ROW).unwrap_or(0);
        let (file, other) = (&run.inputs.file(origin.file).shown, &combine.inputs[order[lacking]].qualifier);
        RunError::config(format!(
            "combine `{}`: {file}, row {}: no row of `{other}` matches it",
            node.name, origin.row
        ))
        .code("E319")
        .help("`on_miss: skip` drops such a row, and `on_miss: null_fields` keeps it")
    }

    /// A failure is its driver row's, if it has one. The rows paired with that follow it, and stay in their tables.
    fn reject(&self, chosen: &Combinations, mut report: Report, flow: &mut Flow<'_>) -> Result<()> {
        report.notes.sort_by_key(|note| note.row);
        let mut notes = report.notes.into_iter().peekable();
        for (at, fault) in report.faults {
            while let Some(note) = notes.next_if(|note| note.row <= at) {
                flow.log(note.level, note.line);
            }
            let parts = chosen.parts.iter().map(|part| (&part.batch, part.rows[at as usize]));
            let trigger = usize::from(chosen.states[at as usize] == MatchState::Unmatched);
            for (index, (batch, row)) in
                parts.enumerate().skip(trigger).filter(|(_, (_, row))| *row != NO_ROW)
            {
                let failure = failure(&self.join, index, batch, row as usize, (*fault).clone());
                flow.reject(match index == trigger {
                    true => failure,
                    false => Failure { trigger: false, field: None, value: String::new(), ..failure },
                })?;
            }
        }
        notes.for_each(|note| flow.log(note.level, note.line));
        Ok(())
    }

    fn assemble(
        &self,
        rows: &Combinations,
        emitted: Vec<Arc<Column>>,
        matches: Option<Arc<Column>>,
    ) -> Batch {
        let mut made = emitted.into_iter().chain(matches);
        let column = |column: &CombineColumn| match column {
            CombineColumn::Emitted | CombineColumn::Matches => {
                made.next().expect("one or the other has been made")
            }
            CombineColumn::Column(slot) => rows.column(&self.join, *slot),
            CombineColumn::Groups { driver, added, keys } => {
                Arc::new(self.groups(rows, *driver, added, keys.as_deref()))
            }
        };
        let (columns, driver) = (self.join.combine.columns.iter().map(column).collect(), &rows.parts[0]);
        let (mut carried, origins) = match driver.is_whole() {
            true => (driver.batch.carried.clone(), driver.batch.origins.clone()),
            false => (driver.batch.carried.take(&driver.rows), driver.batch.origins.take(&driver.rows)),
        };
        carried.retain(|name| !self.names.contains(name));
        Batch { columns, carried, origins }
    }

    fn groups(
        &self,
        rows: &Combinations,
        driver: Option<Slot>,
        added: &[Slot],
        keys: Option<&[Name]>,
    ) -> Column {
        let has_key = |node: &clinker_plan::Node| {
            keys.is_none_or(|keys| keys.iter().any(|key| node.schema.find_hidden(key).is_some()))
        };
        let wanted: Vec<bool> = self.join.run.plan.nodes.iter().map(has_key).collect();
        let driver = driver.map(|slot| rows.column(&self.join, slot));
        let added: Vec<_> = added.iter().map(|&slot| rows.column(&self.join, slot)).collect();
        let union = |row| {
            let added = added.iter().flat_map(|column| groups_in(column.cell(row)));
            let added = added.filter(|&group| wanted[node_of_group(group).index()]);
            groups_value(driver.iter().flat_map(|column| groups_in(column.cell(row))).chain(added).collect())
        };
        (0..rows.len()).map(union).collect()
    }
}

/// `fault` as the failure of a row of the input that is the join's `part`.
pub fn failure(join: &Join<'_>, part: usize, batch: &Batch, row: usize, mut fault: Fault) -> Failure {
    fault.category = Category::CombineOutputRow;
    let (stage, record) =
        (format!("combine:{}", join.node.own_name()).into(), batch.record(join.schema(part), row));
    Failure::of_fault(fault, join.run.plan, &stage, batch.origins.get(row), Some(record))
}
