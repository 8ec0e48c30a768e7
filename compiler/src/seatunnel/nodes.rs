//! The plan's nodes for each plugin: a merge for a union, a transform for what is computed, and a merge of one
//! input to choose and name columns.

use std::collections::BTreeMap;
use std::sync::Arc;

use clinker_plan::conversion::Conversion;
use clinker_plan::document::Documents;
use clinker_plan::expr::{Action, ExprId, Program, Site, Statement};
use clinker_plan::node::{Merge, MergeColumn, Transform};
use clinker_plan::sink::{
    ByteOutput, Destination, Incoming, LineFormat, LineStyle, Nulls, OutputColumn, Projection, Sink,
    WriteFormat,
};
use clinker_plan::source::{OnUnmapped, Origin, Source, SourceColumn, TextOptions};
use clinker_plan::{
    Deferred, Digits, Location, Name, Node, NodeId, NodeKind, Place, PortRef, Schema, Slot, Value,
};
use indexmap::IndexMap;

use super::keys::OUTPUT;
use super::table::{Column, DataSet, wider};
use super::terms::Terms;
use super::{Plugin, schema};
use crate::config::Setting;
use crate::diagnostic::{Code, Diagnostic, Loc};
use crate::model::Report;

/// A checked plugin, ready to become nodes of the plan.
pub enum LoweredPlugin {
    Source(Box<Source>, DataSet),
    Transform(Selection),
    Sink(Box<Sink>),
}

/// What a transform makes of each row.
#[derive(Default)]
pub struct Selection {
    pub terms: Terms,
    pub filter: Option<ExprId>,
    pub columns: IndexMap<Name, (Column, Derivation)>,
    /// The line of its expressions, if that is not the plugin's.
    pub place: Option<Place>,
}

/// How a transform gets one of its columns.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Derivation {
    Input(usize),
    Computed(ExprId),
}

impl Selection {
    /// Every column as it is.
    pub fn of(input: &DataSet) -> Self {
        let columns = input
            .columns
            .iter()
            .zip(0..)
            .map(|((name, column), index)| (name.clone(), (column.clone(), Derivation::Input(index))));
        Self { columns: columns.collect(), ..Self::default() }
    }

    /// Appends a column, whose name must be new.
    pub fn add(
        &mut self,
        name: &str,
        column: Column,
        origin: Derivation,
        at: Loc,
        report: &mut Report,
    ) -> Option<()> {
        if self.columns.insert(name.into(), (column, origin)).is_some() {
            return report.fail(
                Diagnostic::new(Code::E806, at, format!("it would give two columns called `{name}`"))
                    .help("give one of them another name"),
            );
        }
        Some(())
    }
}

impl LoweredPlugin {
    /// `id` is the table id, where the plugin's own options give one.
    pub fn source(plugin: &Plugin<'_>, origin: Origin, mut table: DataSet, id: Option<Deferred>) -> Self {
        let id = plugin
            .config
            .get(schema::KEY)
            .get(schema::SCHEMA::table)
            .text()
            .map(Deferred::from)
            .or(id)
            .or(plugin.config.get(OUTPUT).text().map(Deferred::from));
        table.sources = vec![(plugin.name.clone(), id.unwrap_or_else(|| "default.default.default".into()))];
        let columns = table.columns.iter().map(|(name, column)| {
            let Digits { precision, scale } = column.ty.digits();
            SourceColumn::plain(
                name,
                Conversion {
                    nullable: column.nullable,
                    precision,
                    scale,
                    ..Conversion::to(column.ty.held_as())
                },
            )
        });
        let source = Source {
            origin,
            text: TextOptions::default(),
            columns: columns.collect(),
            on_unmapped: OnUnmapped::Drop,
            carried_unread: false,
            split_to_rows: Vec::new(),
            order: None,
            documents: Documents::default(),
            watermark: None,
            correlation: Default::default(),
        };
        Self::Source(source.into(), table)
    }

    /// A sink that writes these columns of `input`.
    pub fn sink(input: &DataSet, columns: &[usize], destination: Destination) -> Self {
        let written = columns.iter().map(|&column| OutputColumn {
            name: input.name_of(column).clone(),
            from: Incoming::Known(Slot(column as u32)),
        });
        Self::Sink(Box::new(Sink {
            sort: Vec::new(),
            projection: Projection {
                columns: written.collect(),
                carried: false,
                excluded: Vec::new(),
                in_folders: Vec::new(),
                scales: BTreeMap::new(),
            },
            destination,
            checks: None,
        }))
    }
}

/// The format that writes these `columns` of `input` in `style`.
pub fn line_format(input: &DataSet, columns: &[usize], style: LineStyle) -> Box<LineFormat> {
    let types = columns.iter().map(|&column| input.columns[column].ty).collect();
    Box::new(LineFormat { types, style })
}

/// Prints the line that SeaTunnel's Console prints for each row of `input`.
pub fn console(input: &DataSet) -> Destination {
    let [before, after] = [":  SeaTunnelRow#tableId=", " SeaTunnelRow#kind=INSERT : "].map(Deferred::from);
    let label = |id: &Deferred| Deferred([&before.0[..], &id.0, &after.0].concat());
    let labels = input.sources.iter().map(|(source, id)| (source.clone(), label(id)));
    let style =
        LineStyle::Numbered { prefix: "subtaskIndex=0  rowIndex=".to_owned(), labels: labels.collect() };
    let format = WriteFormat::Lines(line_format(input, &input.all(), style));
    let output = ByteOutput {
        location: Location::StandardStream,
        format,
        encoding: None,
        nulls: Nulls::Preserve,
        framing: None,
    };
    Destination::Bytes(output.into())
}

/// A node, and its rows.
pub type NodeOutput = (NodeId, Arc<DataSet>);

/// Collects the plan's nodes, plugin by plugin.
#[derive(Default)]
pub struct Nodes {
    nodes: Vec<Node>,
    /// The name of the plugin being added.
    name: Name,
    declared: u32,
    place: Place,
}

impl Nodes {
    /// Sets the plugin that the next nodes belong to.
    pub fn begin(&mut self, name: &Name, declared: usize, place: Place) {
        (self.name, self.declared, self.place) = (name.clone(), declared as u32, place);
    }

    pub fn finish(self) -> Vec<Node> {
        self.nodes
    }

    fn push(&mut self, suffix: &str, inputs: &[NodeId], schema: Arc<Schema>, kind: NodeKind) -> NodeId {
        let (name, inputs) = (
            format!("{}{suffix}", self.name).into(),
            inputs.iter().map(|&node| PortRef { node, port: 0 }).collect(),
        );
        self.nodes.push(Node {
            name,
            place: self.place,
            declared: self.declared,
            inputs,
            after: Vec::new(),
            column_types: Vec::new(),
            schema,
            kind,
        });
        NodeId(self.nodes.len() as u32 - 1)
    }

    /// What a plugin reads. `inputs` has the name of each data set that `list` names.
    pub fn union(
        &mut self,
        inputs: &[(Name, NodeId, Arc<DataSet>)],
        list: Setting<'_>,
        report: &mut Report,
    ) -> Option<NodeOutput> {
        let ((first_name, id, first), others) = inputs.split_first()?;
        if others.is_empty() {
            return Some((*id, first.clone()));
        }
        // A key of each data set is no key of their union.
        let mut table = first.with_columns(first.columns.clone(), |_| None);
        for ((name, _, other), item) in others.iter().zip(list.items().skip(1)) {
            let shape = |table: &DataSet, index| {
                table.columns.get_index(index).map(|(name, column)| (name.clone(), column.ty.held_as()))
            };
            if let Some(index) = (0..first.columns.len().max(other.columns.len()))
                .find(|&index| shape(first, index) != shape(other, index))
            {
                let shown = |table: &DataSet| {
                    table.columns.get_index(index).map_or("missing".to_owned(), |(name, column)| {
                        format!("`{name}` ({})", column.ty.sql())
                    })
                };
                let message = format!(
                    "`{first_name}` and `{name}` have no union: column {} is {} in `{first_name}`, but {} in `{name}`",
                    index + 1,
                    shown(first),
                    shown(other)
                );
                return report.fail(
                    item.diagnostic(Code::E804, message).help(
                        "give them the same names, order and types, with a Sql or FieldMapper transform",
                    ),
                );
            }
            for (own, theirs) in table.columns.values_mut().zip(other.columns.values()) {
                *own = Column { ty: wider(&own.ty, &theirs.ty), nullable: own.nullable || theirs.nullable };
            }
            table.sources.extend(
                other
                    .sources
                    .iter()
                    .filter(|source| !table.sources.contains(source))
                    .cloned()
                    .collect::<Vec<_>>(),
            );
        }
        let merge = Merge { layouts: vec![layout(table.all()); inputs.len()], seed: None };
        let ids: Vec<_> = inputs.iter().map(|(_, id, _)| *id).collect();
        Some((self.push(".input", &ids, table.schema(), NodeKind::Merge(merge)), table.into()))
    }

    pub fn add(&mut self, lowered: LoweredPlugin, input: Option<NodeOutput>) -> Option<NodeOutput> {
        Some(match (lowered, input) {
            (LoweredPlugin::Source(source, table), _) => {
                (self.push("", &[], table.schema(), NodeKind::Source(source)), table.into())
            }
            (LoweredPlugin::Transform(selection), input) => self.select(selection, input?),
            (LoweredPlugin::Sink(sink), input) => input
                .map(|(id, table)| (self.push("", &[id], table.schema(), NodeKind::Sink(sink)), table))?,
        })
    }

    fn select(
        &mut self,
        Selection { terms, filter, columns, place }: Selection,
        (mut id, input): NodeOutput,
    ) -> NodeOutput {
        let (mut schema, mut actions) = (Schema::clone(&input.schema()), terms.bindings.clone());
        actions.extend(filter.map(Action::Filter));
        let slot = |(name, (column, origin)): (&Name, &(Column, Derivation))| match *origin {
            Derivation::Input(slot) => slot,
            Derivation::Computed(value) => {
                actions.push(Action::Emit(Slot(schema.fields.len() as u32), value));
                schema.fields.push(column.field(if input.columns.contains_key(name) {
                    format!("new {name}").into()
                } else {
                    name.clone()
                }));
                schema.fields.len() - 1
            }
        };
        let slots: Vec<usize> = columns.iter().map(slot).collect();
        let moved = |key| columns.values().position(|(_, origin)| *origin == Derivation::Input(key));
        let table = input.with_columns(
            columns.iter().map(|(name, (column, _))| (name.clone(), column.clone())).collect(),
            moved,
        );
        let (computes, is_in_order) = (
            !actions.is_empty(),
            slots.iter().copied().eq(0..schema.fields.len()) && *table.schema() == schema,
        );
        if computes {
            let site = Site { offset: 0, place: place.unwrap_or(self.place) };
            let transform = Transform {
                program: Program {
                    arena: terms.finish(),
                    statements: actions.into_iter().map(|action| Statement { action, site }).collect(),
                },
                new_columns: vec![Value::Null; schema.fields.len() - input.columns.len()],
                max_expansion: 1,
                declares: Vec::new(),
                validations: Vec::new(),
                log: Vec::new(),
                window: None,
            };
            id = self.push("", &[id], schema.into(), NodeKind::Transform(transform.into()));
        }
        if !computes || !is_in_order {
            let merge = Merge { layouts: vec![layout(slots)], seed: None };
            id = self.push(
                if computes { ".columns" } else { "" },
                &[id],
                table.schema(),
                NodeKind::Merge(merge),
            );
        }
        (id, table.into())
    }
}

fn layout(slots: Vec<usize>) -> Vec<MergeColumn> {
    slots.into_iter().map(|slot| MergeColumn::Column(Slot(slot as u32))).collect()
}
