//! A reshape: edits rows and adds new ones by rules, group by group.

use std::sync::Arc;

use clinker_columns::batch::{Batch, Carried, Column, Data, TextsBuilder, numbers};
use clinker_columns::error::Result;
use clinker_plan::errors::Category;
use clinker_plan::expr::Expression;
use clinker_plan::operators::{Reshape, ReshapeRule};
use clinker_plan::{Name, Node, NodeId, Schema, Slot, Value, hidden};

use crate::dead_letters::{Failure, FailureKind};
use crate::eval::{self, Abort, ExpressionEvaluator, Report, SelectedColumn, Selection, ZeroDivisor, blend};
use crate::grouping::{Ordered, Ordinals, Partitions, Passes, Piece, Rejections, Stretch, screen_keys};
use crate::run::Run;
use crate::scheduler::{Feed, Flow, Stage};

pub struct ReshapeStage<'r> {
    run: &'r Run<'r>,
    id: NodeId,
    node: &'r Node,
    reshape: &'r Reshape,
    input: &'r Schema,
    stage: Name,
    rules: Vec<Rule<'r>>,
    /// The pairs of rules that set one column, by the later and then the earlier.
    clashes: Vec<Clash>,
    /// The slots of [`hidden::AUDIT`].
    audit: [Slot; 3],
    ordinals: Ordinals,
    /// Each row with its ordinal.
    partitions: Partitions,
    ordered: Ordered,
    rejections: Rejections,
    passes: Passes,
}

struct Rule<'r> {
    rule: &'r ReshapeRule,
    /// `NODE:RULE`.
    label: Name,
    when: ExpressionEvaluator<'r>,
    /// Those of `set`, then those of `overrides`.
    values: Vec<(Slot, ExpressionEvaluator<'r>)>,
}

struct Clash {
    earlier: usize,
    later: usize,
    column: Slot,
}

/// What the rules make of the rows of one piece.
struct Outcome {
    valid: Selection,
    /// For each rule its valid triggers, and its values for them.
    fired: Vec<(Selection, Vec<Arc<Column>>)>,
    report: Report,
}

/// What is known of a group once all its rows have been seen.
#[derive(Clone, Copy)]
struct Group {
    /// The ordinal and the rank of its first row.
    first: u64,
    rank: u64,
    /// The later rule, the row's position and the clash, of its first conflict.
    conflict: Option<(usize, usize, usize)>,
}

impl<'r> ReshapeStage<'r> {
    pub fn new(run: &'r Run<'r>, id: NodeId, node: &'r Node, reshape: &'r Reshape) -> Self {
        let formula =
            |expression: &'r Expression| ExpressionEvaluator::new(run, expression, ZeroDivisor::Fails);
        let rule = |rule: &'r ReshapeRule| {
            let values = rule.set.iter().chain(rule.synthesize.iter().flat_map(|new| &new.overrides));
            Rule {
                rule,
                label: format!("{}:{}", node.own_name(), rule.name).into(),
                when: formula(&rule.when),
                values: values.map(|(slot, value)| (*slot, formula(value))).collect(),
            }
        };
        let mut clashes = Vec::new();
        for (later, rule) in reshape.rules.iter().enumerate() {
            for &(column, _) in &rule.set {
                let sets_it =
                    |&earlier: &usize| reshape.rules[earlier].set.iter().any(|(slot, _)| *slot == column);
                clashes.extend((0..later).filter(sets_it).map(|earlier| Clash { earlier, later, column }));
            }
        }
        Self {
            run,
            id,
            node,
            reshape,
            input: run.plan.input_schema(node),
            stage: format!("reshape:{}", node.own_name()).into(),
            rules: reshape.rules.iter().map(rule).collect(),
            clashes,
            audit: hidden::AUDIT
                .map(|name| node.schema.find_hidden(name).expect("a reshape has its audit values")),
            ordinals: Ordinals::new(run),
            partitions: Partitions::new(&run.memory, &reshape.partition, &reshape.order),
            ordered: Ordered::new(&run.memory),
            rejections: Rejections::new(&run.memory),
            passes: Passes::default(),
        }
    }

    fn reshape(&self, stretch: &Stretch, flow: &mut Flow<'_>) -> Result<()> {
        let mut groups = vec![Group { first: u64::MAX, rank: 0, conflict: None }; stretch.group_count()];
        let mut known = None;
        for piece in stretch.pieces() {
            let piece = piece?;
            piece.in_parts(flow, |part, flow| {
                let outcome = self.evaluate(&part.batch, flow)?;
                self.survey(part, &outcome, &mut groups);
                // The outcomes of several parts may be larger than memory.
                known = Some(outcome)
                    .filter(|_| stretch.is_one_piece() && part.groups.len() == piece.groups.len());
                Ok(())
            })?;
        }
        for piece in stretch.pieces() {
            piece?.in_parts(flow, |part, flow| {
                let outcome = known.take().map_or_else(|| self.evaluate(&part.batch, flow), Ok)?;
                Ok(self.emit(part, outcome, &groups, flow)?)
            })?;
        }
        Ok(())
    }

    fn evaluate(&self, batch: &Batch, flow: &Flow<'_>) -> Result<Outcome, Abort> {
        let (all, mut report) = (Selection::all(batch.len()), Report::default());
        screen_keys(batch, self.input, &self.reshape.partition, &all, self.node.place, &mut report);
        let mut fired = Vec::new();
        for rule in &self.rules {
            let rows = all.without_failed(&report);
            let (verdicts, found) = rule.when.evaluate(batch, &rows, flow.worker())?;
            report.absorb(found);
            let (triggers, mut values) = (rows.split(&verdicts).0, Vec::new());
            for (slot, formula) in &rule.values {
                let rows = triggers.without_failed(&report);
                let (column, mut found) = formula.attempt(batch, &rows, flow.worker())?;
                let name = &self.input.field(*slot).name;
                found.faults.values_mut().for_each(|fault| fault.blame.field = Some(name.clone()));
                report.absorb(found);
                values.push(SelectedColumn { rows, column });
            }
            fired.push((triggers, values));
        }
        let narrow = |(triggers, values): (Selection, Vec<SelectedColumn>)| {
            let valid = triggers.without_failed(&report);
            let values = values.iter().map(|value| value.read(&valid)).collect();
            (valid, values)
        };
        Ok(Outcome {
            valid: all.without_failed(&report),
            fired: fired.into_iter().map(narrow).collect(),
            report,
        })
    }

    fn survey(&self, piece: &Piece<'_>, outcome: &Outcome, groups: &mut [Group]) {
        let ordinals = numbers(&piece.batch.columns[self.input.fields.len()]);
        for &row in outcome.valid.iter() {
            let Group { first, rank, .. } = &mut groups[piece.groups[row as usize] as usize];
            (*first, *rank) =
                (ordinals[row as usize], piece.batch.origins.get(row as usize).rank).min((*first, *rank));
        }
        for (index, clash) in self.clashes.iter().enumerate() {
            let [earlier, later] = [clash.earlier, clash.later].map(|rule| &outcome.fired[rule].0);
            for &row in later.iter().filter(|row| earlier.binary_search(row).is_ok()) {
                let found = (clash.later, piece.start + row as usize, index);
                let conflict = &mut groups[piece.groups[row as usize] as usize].conflict;
                *conflict = Some(conflict.map_or(found, |known| known.min(found)));
            }
        }
    }

    fn emit(&self, piece: &Piece<'_>, outcome: Outcome, groups: &[Group], flow: &mut Flow<'_>) -> Result<()> {
        let Outcome { valid, fired, report } = outcome;
        let mut original = piece.batch.clone().into_owned();
        let ordinals = numbers(&original.columns.pop().expect("a held row has its ordinal"));
        self.rejections.push_report(report, flow, |row, fault| {
            let record = Some(original.record(self.input, row));
            (
                ordinals[row],
                Failure::of_fault(fault, self.run.plan, &self.stage, original.origins.get(row), record),
            )
        })?;
        let group = |row: u32| groups[piece.groups[row as usize] as usize];
        original.origins.set_ranks(|row| group(row as u32).rank);
        for &row in valid.iter() {
            if let Group { first, conflict: Some((_, trigger, clash)), .. } = group(row) {
                let position = piece.start + row as usize;
                let failure =
                    self.conflict(&self.clashes[clash], position == trigger, &original, row as usize);
                self.rejections.push(
                    [first, if failure.trigger { 0 } else { position as u64 + 1 }],
                    &failure,
                    flow,
                )?;
            }
        }

        // `batch` has a row for each of `rows`. In a group, `round` 0 is the originals, and then each rule has one.
        let place = |batch: Batch, rows: &[u32], round: usize| {
            let kept: Vec<u32> =
                (0..rows.len() as u32).filter(|&at| group(rows[at as usize]).conflict.is_none()).collect();
            self.ordered.push(&batch.keep(&kept), flow, |at| {
                let row = rows[kept[at] as usize];
                [group(row).first, round as u64, (piece.start + row as usize) as u64]
            })
        };
        place(self.mutated(&original, &fired).keep(&valid), &valid, 0)?;
        for (index, (rule, (triggers, values))) in self.rules.iter().zip(&fired).enumerate() {
            if let Some(new) = rule.rule.synthesize.as_ref().filter(|_| !triggers.is_empty()) {
                place(
                    self.synthesized(rule, new.copies, original.take(triggers), values),
                    triggers,
                    index + 1,
                )?;
            }
        }
        Ok(())
    }

    fn mutated(&self, original: &Batch, fired: &[(Selection, Vec<Arc<Column>>)]) -> Batch {
        let (mut batch, len) = (original.clone(), original.len());
        let mutations = self
            .rules
            .iter()
            .zip(fired)
            .filter(|(rule, (rows, _))| !rule.rule.set.is_empty() && !rows.is_empty());
        for (rule, (triggers, values)) in mutations.clone() {
            let others: Vec<u32> =
                (0..len as u32).filter(|row| triggers.binary_search(row).is_err()).collect();
            for ((slot, _), value) in rule.rule.set.iter().zip(values) {
                let old = eval::Piece {
                    column: Arc::new(batch.column(*slot).take(&others)),
                    positions: others.clone(),
                };
                let new = eval::Piece { column: value.clone(), positions: triggers.to_vec() };
                batch.columns[slot.index()] = blend(len, vec![old, new]);
            }
        }
        let mut mutations: Vec<_> =
            mutations.map(|(rule, (rows, _))| (&rule.label, rows.iter().peekable())).collect();
        let mut labels = TextsBuilder::with_capacity(len);
        for row in 0..len as u32 {
            let own =
                mutations.iter_mut().filter_map(|(label, rows)| rows.next_if_eq(&&row).map(|_| &***label));
            labels.push_with(|out| {
                own.enumerate()
                    .for_each(|(index, label)| out.extend([if index > 0 { "," } else { "" }, label]));
            });
        }
        self.audited(batch, None, Data::String(labels.finish()).into())
    }

    fn synthesized(&self, rule: &Rule<'_>, copies: bool, mut batch: Batch, values: &[Arc<Column>]) -> Batch {
        let len = batch.len();
        if !copies {
            batch.carried = Carried::default();
        }
        for ((slot, _), value) in rule.values.iter().zip(values).skip(rule.rule.set.len()) {
            batch.columns[slot.index()] = value.clone();
        }
        self.audited(batch, Some(&rule.label), Column::constant("".into(), len))
    }

    fn audited(&self, mut batch: Batch, maker: Option<&str>, mutators: Column) -> Batch {
        let len = batch.len();
        let constant = |value: Value| Column::constant(value, len);
        let values = [constant(maker.is_some().into()), constant(maker.unwrap_or_default().into()), mutators];
        batch.columns.resize(self.node.schema.fields.len(), Arc::new(constant(Value::Null)));
        self.audit
            .iter()
            .zip(values)
            .for_each(|(slot, column)| batch.columns[slot.index()] = Arc::new(column));
        batch
    }

    fn conflict(&self, clash: &Clash, trigger: bool, batch: &Batch, row: usize) -> Failure {
        let [earlier, later] = [clash.earlier, clash.later].map(|rule| &self.reshape.rules[rule].name);
        let column = &self.input.field(clash.column).name;
        let whose = if trigger { "this row" } else { "another row of this group" };
        Failure {
            origin: batch.origins.get(row),
            kind: FailureKind::Excluded,
            category: if trigger { Category::MutationConflict } else { Category::Correlated },
            stage: format!("{}:{earlier}+{later}", self.stage).into(),
            field: trigger.then(|| column.clone()),
            value: String::new(),
            detail: format!("the rules `{earlier}` and `{later}` both set `{column}` on {whose}"),
            record: Some(batch.record(self.input, row)),
            trigger,
        }
    }
}

impl Stage for ReshapeStage<'_> {
    fn push(&self, _: usize, mut batch: Batch, flow: &mut Flow<'_>) -> Result<()> {
        batch.columns.push(self.ordinals.column(flow, batch.len()));
        self.partitions.push(&batch, flow)
    }

    fn prepare(&self) -> Result<Option<Feed<'_>>> {
        Ok(Some(match self.passes.next() {
            0 => self.partitions.feed(move |stretch, flow| self.reshape(stretch, flow))?,
            1 => self.rejections.feed()?,
            _ => return Ok(None),
        }))
    }

    fn drain(&self) -> Result<Option<Feed<'_>>> {
        let send = move |mut batch: Batch, flow: &mut Flow<'_>| {
            self.run.documents.join_units(self.id, &mut batch.origins);
            flow.send(0, batch)
        };
        self.ordered.feed(send).map(Some)
    }
}
