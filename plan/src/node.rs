//! The nodes of a plan and their wiring.

use std::num::NonZeroU64;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::combine::Combine;
use crate::document::Envelope;
use crate::expr::{Action, Arena, ExprId, Expression, Program, Scope, Statement};
use crate::operators::{Aggregate, Cull, Reshape, ReshapeRule, Sort, Unpivot, Window};
use crate::sink::Sink;
use crate::source::Source;
use crate::{Level, Name, NodeId, Place, PortRef, Schema, Slot, TypeSet, Value, Variable};

/// One step of a pipeline, and the ports that it reads.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Node {
    /// In a composition's body it follows the names of the calls, each with a dot.
    pub name: Name,
    pub place: Place,
    /// The node's position in the order of declaration.
    pub declared: u32,
    pub inputs: Vec<PortRef>,
    /// Nodes that must have seen all their input before this one takes a record: the writers of the variables
    /// that it reads.
    pub after: Vec<NodeId>,
    /// The columns on each of its ports. A sink has its input's.
    pub schema: Arc<Schema>,
    /// By slot of `schema`: the types that the column can hold at run time. It is empty until
    /// [`infer`](crate::analysis::types::infer) has seen the plan.
    pub column_types: Vec<TypeSet>,
    pub kind: NodeKind,
}

/// What a node does.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum NodeKind {
    Source(Box<Source>),
    Transform(Box<Transform>),
    Route(Route),
    Merge(Merge),
    Aggregate(Box<Aggregate>),
    Combine(Box<Combine>),
    Reshape(Reshape),
    Cull(Cull),
    Sort(Sort),
    Unpivot(Unpivot),
    Envelope(Envelope),
    Sink(Box<Sink>),
}

impl Node {
    /// The name that the declaring file gives it, without those of the calls around it.
    pub fn own_name(&self) -> &str {
        self.name.rsplit('.').next().unwrap_or_default()
    }

    /// Whether it is a source that reads only what no earlier run has loaded.
    pub fn is_incremental(&self) -> bool {
        matches!(&self.kind, NodeKind::Source(source) if source.is_incremental())
    }

    /// Whether it is a source that dead-letters whole files.
    pub fn rejects_files(&self) -> bool {
        matches!(&self.kind, NodeKind::Source(source) if source.documents.rejects_files)
    }

    /// The inputs whose records it sends on. It only looks things up in the others.
    pub fn record_inputs(&self) -> &[PortRef] {
        &self.inputs[self.record_input_numbers()]
    }

    /// The positions of the [`record_inputs`](Self::record_inputs) among all inputs.
    pub fn record_input_numbers(&self) -> std::ops::Range<usize> {
        match &self.kind {
            NodeKind::Transform(_) | NodeKind::Envelope(_) | NodeKind::Sink(_) => 0..1,
            NodeKind::Combine(combine) => combine.driver..combine.driver + 1,
            _ => 0..self.inputs.len(),
        }
    }
}

impl NodeKind {
    /// Whether an aggregate downstream takes all the output of this node as one document.
    pub fn merges_documents(&self) -> bool {
        matches!(
            self,
            Self::Aggregate(_)
                | Self::Reshape(_)
                | Self::Sort(_)
                | Self::Envelope(Envelope { concat: true, .. })
        )
    }

    /// The arenas of all the CXL in the node.
    pub fn arenas(&self) -> Vec<&Arena> {
        match self {
            Self::Transform(transform) => {
                let checks = transform.validations.iter().map(|validation| &validation.check);
                let tests = checks.chain(transform.log_conditions());
                tests.map(|test| &test.arena).chain([&transform.program.arena]).collect()
            }
            Self::Route(route) => route.conditions.iter().map(|test| &test.arena).collect(),
            Self::Aggregate(aggregate) => vec![&aggregate.summary.arena],
            Self::Combine(combine) => vec![&combine.condition, &combine.body.arena],
            Self::Reshape(reshape) => {
                let values = reshape.rules.iter().flat_map(ReshapeRule::assignments).map(|(_, value)| value);
                values.chain(reshape.rules.iter().map(|rule| &rule.when)).map(|text| &text.arena).collect()
            }
            Self::Cull(cull) => cull.rules.iter().map(|rule| &rule.arena).collect(),
            Self::Envelope(envelope) => {
                let header = envelope.header_values().map(|value| &value.arena);
                header.chain(envelope.footer_totals().map(|total| &total.arena)).collect()
            }
            Self::Source(source) => Vec::from_iter(source.partition_filter().map(|test| &test.arena)),
            Self::Sink(sink) => {
                let checks = sink.each_check().filter_map(|check| Some(&check.summary()?.arena));
                checks.chain(sink.delete_when().map(|test| &test.arena)).collect()
            }
            Self::Merge(_) | Self::Sort(_) | Self::Unpivot(_) => Vec::new(),
        }
    }

    /// The arenas of all the CXL in the node, to be changed.
    pub fn arenas_mut(&mut self) -> Vec<&mut Arena> {
        let mut all = Vec::new();
        match self {
            Self::Transform(transform) => {
                all.push(&mut transform.program.arena);
                all.extend(transform.validations.iter_mut().map(|validation| &mut validation.check.arena));
                for event in &mut transform.log {
                    if let LogWhen::PerRecord { condition: Some(condition), .. } = &mut event.when {
                        all.push(&mut condition.arena);
                    }
                }
            }
            Self::Route(route) => all.extend(route.conditions.iter_mut().map(|test| &mut test.arena)),
            Self::Aggregate(aggregate) => all.push(&mut aggregate.summary.arena),
            Self::Combine(combine) => all.extend([&mut combine.condition, &mut combine.body.arena]),
            Self::Reshape(reshape) => {
                for ReshapeRule { when, set, synthesize, .. } in &mut reshape.rules {
                    let values =
                        set.iter_mut().chain(synthesize.iter_mut().flat_map(|new| &mut new.overrides));
                    all.extend(values.map(|(_, value)| &mut value.arena).chain([&mut when.arena]));
                }
            }
            Self::Cull(cull) => all.extend(cull.rules.iter_mut().map(|rule| &mut rule.arena)),
            Self::Envelope(Envelope { header, footer, .. }) => {
                all.extend(
                    header.iter_mut().flat_map(|(_, fields)| fields).map(|(_, value)| &mut value.arena),
                );
                all.extend(
                    footer.iter_mut().flat_map(|(_, fields)| fields).map(|(_, total)| &mut total.arena),
                );
            }
            Self::Source(source) => all.extend(source.partition_filter_mut().map(|test| &mut test.arena)),
            Self::Sink(sink) => {
                let Sink { checks, destination, .. } = &mut **sink;
                all.extend(destination.delete_when_mut().map(|test| &mut test.arena));
                let checks = checks.iter_mut().flat_map(|checks| &mut checks.list);
                all.extend(checks.filter_map(|check| Some(&mut check.summary_mut()?.arena)));
            }
            Self::Merge(_) | Self::Sort(_) | Self::Unpivot(_) => {}
        }
        all
    }

    /// The node's `type` in a pipeline.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Source(_) => "source",
            Self::Transform(_) => "transform",
            Self::Route(_) => "route",
            Self::Merge(_) => "merge",
            Self::Aggregate(aggregate) if aggregate.pivot.is_some() => "pivot",
            Self::Aggregate(_) => "aggregate",
            Self::Combine(_) => "combine",
            Self::Reshape(_) => "reshape",
            Self::Cull(_) => "cull",
            Self::Sort(_) => "sort",
            Self::Unpivot(_) => "unpivot",
            Self::Envelope(_) => "envelope",
            Self::Sink(_) => "sink",
        }
    }
}

/// A node that runs a program on each record. Its output has the input's columns in their slots, then the new ones.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Transform {
    pub program: Program,
    /// What each new column holds until an emit sets it: null, or a `record` variable's default.
    pub new_columns: Vec<Value>,
    pub max_expansion: u64,
    pub declares: Vec<(Scope, Variable)>,
    pub validations: Vec<Validation>,
    pub log: Vec<LogEvent>,
    pub window: Option<Window>,
}

impl Transform {
    /// Each `distinct` statement, as the statements before it and its keys.
    pub fn distincts(&self) -> impl Iterator<Item = (&[Statement], &[ExprId])> {
        let statements = &self.program.statements;
        statements.iter().enumerate().filter_map(|(index, statement)| match &statement.action {
            Action::Distinct(keys) => Some((&statements[..index], &keys[..])),
            _ => None,
        })
    }

    /// The conditions of its log events.
    pub fn log_conditions(&self) -> impl Iterator<Item = &Expression> {
        self.log.iter().filter_map(LogEvent::condition)
    }
}

/// A test of each record that a transform's program produces.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Validation {
    pub name: String,
    /// Over the transform's output. Only `false` fails.
    pub check: Expression,
    pub field: Option<Slot>,
    pub message: Option<String>,
    pub warn_only: bool,
}

/// A line that a transform's `log` asks for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LogEvent {
    pub name: String,
    pub level: Level,
    pub when: LogWhen,
    pub message: String,
    /// Input columns.
    pub fields: Vec<Slot>,
}

impl LogEvent {
    /// The test, over the transform's input, that a record must pass to be logged.
    pub fn condition(&self) -> Option<&Expression> {
        if let LogWhen::PerRecord { condition, .. } = &self.when { condition.as_ref() } else { None }
    }
}

/// When a [`LogEvent`] is logged.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum LogWhen {
    Before,
    After,
    PerRecord { every: NonZeroU64, condition: Option<Expression> },
    OnError,
}

/// A node that sends each record down the branches whose conditions it meets. Branch `i` is port `i`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Route {
    pub branches: Vec<Name>,
    /// The conditions of the first branches. A default branch with no condition comes last.
    pub conditions: Vec<Expression>,
    pub default: u32,
    pub inclusive: bool,
}

/// A node that sends on the records of all its inputs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Merge {
    /// For each input, where each column of the output comes from.
    pub layouts: Vec<Vec<MergeColumn>>,
    /// With a seed the inputs are interleaved; without, they follow one another.
    pub seed: Option<u64>,
}

/// Where a column of a merge gets its values, for the records of one input.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum MergeColumn {
    Column(Slot),
    /// For a hidden column that this input lacks.
    Constant(Value),
}
