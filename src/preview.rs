//! `clinker preview`: the first rows that leave a node.

use std::collections::BTreeMap;
use std::sync::Arc;

use clinker_columns::batch::{Column, Fields};
use clinker_compiler::diagnostic::listed;
use clinker_engine::context::Observer;
use clinker_engine::observe::{Outline, port_name};
use clinker_engine::sandbox::{Choice, Sandbox, Tap, Tapped};
use clinker_formats::json_writer::cell_text;
use clinker_formats::writer::NamedColumns;
use clinker_plan::expr::Expression;
use clinker_plan::sink::{CsvFormat, Nulls, WriteFormat};
use clinker_plan::{Field, Name, NodeId, NodeKind, PortRef, Schema, Type, Value, suggest};
use clinker_semantics::text::escaped;

use crate::{Diagnostic, Program, Result, RunError, RunOptions, show};

/// A node or a port whose rows can be previewed.
pub struct Output {
    /// The node that gives the rows.
    pub node: NodeId,
    tapped: Tapped,
    /// The known columns of its rows. Those of a sink have their output names.
    schema: Schema,
    type_names: BTreeMap<Name, String>,
}

/// What a preview has found.
pub struct Rows {
    /// The known columns, and then each carried column that some row has.
    pub columns: Vec<(Name, Type)>,
    pub rows: Vec<Fields>,
    /// The types of the known columns as the editor names them, which says if one may be null.
    type_names: BTreeMap<Name, String>,
}

impl Program {
    /// The node or `NODE.PORT` called `name`, or with `None` the only sink. The name of a route means all its branches.
    pub fn output(&self, name: Option<&str>) -> Result<Output> {
        let sinks: Vec<_> =
            self.plan.nodes().filter(|(_, node)| matches!(node.kind, NodeKind::Sink(_))).collect();
        let (node, port) = match (name, &sinks[..]) {
            (Some(name), _) => self.find_output(name)?,
            (None, [(only, _)]) => (*only, None),
            (None, _) => {
                let names = self.output_names();
                let message = format!(
                    "the pipeline has {} sinks: {}",
                    sinks.len(),
                    listed(sinks.iter().map(|(_, sink)| &sink.name))
                );
                return Err(RunError::config(message)
                    .code("E880")
                    .help(format!("give `--node` one of {}", listed(names))));
            }
        };
        let ports =
            |ports: std::ops::Range<u32>| Tapped::Ports(ports.map(|port| PortRef { node, port }).collect());
        let tapped = match (&self.plan.node(node).kind, port) {
            (NodeKind::Sink(_), _) => Tapped::Sink(node),
            (NodeKind::Route(route), None) => ports(0..route.branches.len() as u32),
            (_, port) => ports(port.unwrap_or(0)..port.unwrap_or(0) + 1),
        };
        let fields = Outline::of(&self.plan, self.plan.node(node)).columns.into_iter().map(|column| {
            let (ty, nullable) = column.field.map_or((Type::Any, true), |field| (field.ty, field.nullable));
            Field { name: column.name, ty, nullable, hidden: false }
        });
        let schema = Schema { fields: fields.collect(), open: false };
        let type_names = clinker_compiler::type_names(&self.sources, &self.plan.node(node).name, port);
        Ok(Output { node, tapped, schema, type_names: type_names.unwrap_or_default() })
    }

    fn find_output(&self, name: &str) -> Result<(NodeId, Option<u32>)> {
        let port = || {
            let (node, port) = name.rsplit_once('.')?;
            let node = self.node(node)?;
            let count = if let NodeKind::Route(route) = &self.plan.node(node).kind {
                route.branches.len()
            } else {
                2
            };
            let is_it = |&number: &u32| port_name(&self.plan, PortRef { node, port: number }) == Some(port);
            Some((node, Some((0..count as u32).find(is_it)?)))
        };
        // Only the compiler knows the calls of compositions, and their ports.
        let written = clinker_compiler::find_output(&self.sources, name).ok();
        let written = written.and_then(|(node, port)| Some((self.node(&node)?, Some(port))));
        written.or_else(|| Some((self.node(name)?, None))).or_else(port).ok_or_else(|| {
            let names = self.output_names();
            let near = suggest::nearest(name, names.iter().map(String::as_str));
            let near = near.map(|near| format!("did you mean `{near}`? ")).unwrap_or_default();
            RunError::config(format!("there is no node or port `{name}`"))
                .code("E880")
                .help(format!("{near}there are {}", listed(&names)))
        })
    }

    fn output_names(&self) -> Vec<String> {
        // No node is called nothing.
        clinker_compiler::find_output(&self.sources, "").err().unwrap_or_default()
    }

    /// Compiles the CXL of `--where`, as a condition on the rows of `output`.
    pub fn condition(&self, output: &Output, text: &str) -> Result<Expression, Vec<Diagnostic>> {
        clinker_compiler::compile_condition("--where", text, &output.schema, &self.plan.vars)
    }

    /// The first `count` rows of `output` that meet `condition`. It reads real input, and writes nothing. A failed
    /// record is logged, shown to the `observer`, and passed over.
    pub fn preview(
        &self,
        output: &Output,
        count: usize,
        condition: Option<Expression>,
        options: RunOptions,
        observer: Option<&dyn Observer>,
    ) -> Result<Rows> {
        let options = self.complete(options).with_storage()?;
        self.check_environment(&options)?;
        let sandbox = Sandbox {
            real_sources: self.all_sources(),
            taps: vec![Tap { from: output.tapped.clone(), choice: Choice { condition, limit: Some(count) } }],
            passes_over_failures: true,
            ..Sandbox::default()
        };
        let rows = sandbox.run(&self.plan, &options, observer)?.remove(0);
        let mut columns: Vec<_> =
            output.schema.fields.iter().map(|field| (field.name.clone(), field.ty)).collect();
        for (name, _) in rows.iter().flat_map(|row| &row[output.schema.fields.len()..]) {
            if columns.iter().all(|(own, _)| own != name) {
                columns.push((name.clone(), Type::Any));
            }
        }
        Ok(Rows { columns, rows, type_names: output.type_names.clone() })
    }

    /// Every source, to be read whole.
    pub(crate) fn all_sources(&self) -> BTreeMap<NodeId, Option<u64>> {
        self.plan
            .nodes()
            .filter(|(_, node)| matches!(node.kind, NodeKind::Source(_)))
            .map(|(id, _)| (id, None))
            .collect()
    }
}

impl Rows {
    /// A line of names, a line of types, and a line for each row.
    pub fn table(&self) -> String {
        let names = self.columns.iter().map(|(name, _)| escaped(name)).collect();
        let type_name =
            |(name, ty): &(Name, Type)| self.type_names.get(name).cloned().unwrap_or(ty.to_string());
        let mut lines = vec![names, self.columns.iter().map(type_name).collect()];
        lines.extend(
            self.rows.iter().map(|row| {
                self.columns.iter().map(|(name, _)| show::shown_briefly(cell(row, name))).collect()
            }),
        );
        show::table(&lines, &Vec::from_iter(self.columns.iter().map(|(_, ty)| ty.is_number())))
    }

    /// What a CSV sink would write. An array or a map, which it might refuse, is JSON.
    pub fn csv(&self) -> Result<String> {
        let (style, arrays) = Default::default();
        let format = WriteFormat::Csv(CsvFormat {
            delimiter: b',',
            header: true,
            escape_formulas: false,
            style,
            arrays,
        });
        let writer = clinker_formats::writer(&format, Nulls::Empty);
        let column = |(name, _): &(Name, Type)| {
            let values = self.rows.iter().map(|row| match cell(row, name) {
                nested @ (Value::Array(_) | Value::Map(_)) => cell_text(nested).into(),
                value => value.clone(),
            });
            (name.clone(), Arc::new(values.collect::<Column>()))
        };
        let table = NamedColumns { columns: self.columns.iter().map(column).collect(), len: self.rows.len() };
        let names: Vec<_> = self.columns.iter().map(|(name, _)| name.clone()).collect();
        let mut bytes = writer.grid().map(|grid| grid.header(&names)).unwrap_or_default();
        if table.len > 0 {
            let refuse = |faults: Vec<clinker_formats::writer::Fault>| {
                RunError::io(format!(
                    "cannot print `{}` as CSV: {}",
                    faults[0].column, faults[0].problem.cause
                ))
            };
            bytes.extend(writer.encode(&table).map_err(refuse)?.bytes);
        }
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// An object on a line for each row.
    pub fn json(&self) -> String {
        self.rows.iter().map(|row| show::json_line(row)).collect()
    }
}

/// The value that `row` has under `name`, or else null.
pub(crate) fn cell<'r>(row: &'r [(Name, Value)], name: &str) -> &'r Value {
    row.iter().find(|(own, _)| &**own == name).map_or(&Value::Null, |(_, value)| value)
}
