//! The rows that a test writes out, as values of their columns' types.

use chrono::{DateTime, NaiveTime};
use clinker_plan::conversion::Conversion;
use clinker_plan::sink::Incoming;
use clinker_plan::source::SourceColumn;
use clinker_plan::{Decimal, Field, Map, Name, NodeKind, Slot, Type, Value};
use clinker_semantics::convert::Convert;
use clinker_semantics::text::excerpt;

use super::checker::Checker;
use super::{ExpectedCell, Referent};
use crate::config::Setting;
use crate::diagnostic::{Code, listed};
use crate::driver::outputs::Output;
use crate::model::sealing::unsealed;
use crate::model::{Graph, Report, VertexId};

/// A column that a row may name.
pub struct Column<'g> {
    pub name: Name,
    ty: Type,
    nullable: bool,
    /// Whether the compiler has proved that it has no null here, though its type could take one.
    is_never_null: bool,
    /// The source's column, if no node has set it since that was read.
    declared: Option<&'g SourceColumn>,
}

/// The columns that leave `vertex`. `None` if a mistake hides them.
pub fn columns(graph: &Graph, vertex: VertexId) -> Option<Vec<Column<'_>>> {
    let schema = &graph[vertex].stream()?.schema;
    if graph[vertex].kind != crate::model::VertexKind::Sink {
        return Some(schema.visible().map(|(slot, field)| Column::of(graph, vertex, slot, field)).collect());
    }
    let NodeKind::Sink(sink) = kind(graph, vertex)? else { return None };
    let written = sink.projection_with_folders().columns.into_iter().map(|output| {
        let ty = if let Incoming::Known(slot) = output.from { schema.field(slot).ty } else { Type::Any };
        Column { name: output.name, ty, nullable: true, is_never_null: false, declared: None }
    });
    Some(written.collect())
}

/// The columns that rows given for `vertex` must have in a plan, which include those that a composition's body
/// cannot see.
pub fn planned_columns(graph: &Graph, vertex: VertexId) -> Option<Vec<Column<'_>>> {
    let vertex = Output { vertex, port: 0 }.origins(graph).last()?.vertex;
    let schema = unsealed(&graph[vertex].stream()?.schema, |_| true);
    Some(schema.visible().map(|(slot, field)| Column::of(graph, vertex, slot, field)).collect())
}

/// What `vertex` does in a plan, if it has no mistake.
pub fn kind(graph: &Graph, vertex: VertexId) -> Option<&NodeKind> {
    graph[vertex].checked.as_ref()?.lowered.kind.as_ref()
}

impl<'g> Column<'g> {
    fn of(graph: &'g Graph, vertex: VertexId, slot: Slot, field: &Field) -> Self {
        let mut upstream = [vertex].into_iter().chain(graph.first_inputs(vertex));
        let setter = upstream.find(|&id| {
            graph[id].input_count == 0
                || (!graph[id].kind.is_port() && graph[id].column_at(&field.name).is_some())
        });
        let declared = match setter.and_then(|setter| kind(graph, setter)) {
            Some(NodeKind::Source(source)) => source.columns.iter().find(|column| column.name == field.name),
            _ => None,
        };
        let is_never_null =
            graph[vertex].stream().is_some_and(|stream| stream.facts_of(slot).is_never_null());
        Self { name: field.name.clone(), ty: field.ty, nullable: field.nullable, is_never_null, declared }
    }

    /// The input field that a source reads it from.
    pub fn input(&self) -> &Name {
        self.declared.map_or(&self.name, |declared| &declared.input)
    }

    fn takes_null(&self) -> bool {
        (self.nullable || matches!(self.ty, Type::Any | Type::Null))
            && !self.declared.is_some_and(|own| own.required)
    }

    /// How a scalar of it is read or, in a `multiple` column, each element.
    fn conversion(&self, is_given: bool) -> Conversion {
        match self.declared {
            Some(declared) if is_given => declared.conversion.of_plain_text(),
            Some(declared) => {
                Conversion { precision: None, scale: None, ..declared.conversion.of_plain_text() }
            }
            None => Conversion::of_cell(self.ty, self.nullable),
        }
    }

    /// The value that a given row has if it leaves the column out.
    pub fn filler(&self) -> Value {
        let conversion = self.conversion(true);
        let first_member = || conversion.text(self.declared?.allowed.as_ref()?.first()?).ok();
        match self.declared.and_then(|declared| declared.default.clone()) {
            Some(default) => default,
            None if self.takes_null() && (self.ty == Type::Any || !self.is_never_null) => Value::Null,
            None => first_member()
                .filter(|_| self.ty.erased() != Type::ARRAY)
                .unwrap_or_else(|| zero(self.ty, &conversion)),
        }
    }

    /// The value that `setting` writes. `None` after an error.
    fn read(&self, setting: Setting<'_>, is_given: bool, report: &mut Report) -> Option<Value> {
        let (subject, conversion) = (format!("the column `{}`", self.name), self.conversion(is_given));
        if !self.declared.is_some_and(|declared| declared.multiple) || setting.value()?.is_null() {
            return read(setting, &conversion, &subject, report);
        }
        let items: Vec<_> =
            setting.one_or_more().map(|item| read(item, &conversion, &subject, report)).collect();
        items.into_iter().collect::<Option<Vec<_>>>().map(Value::from)
    }

    /// What is wrong with `value` as one that a source has read.
    fn breach(&self, value: &Value) -> Option<String> {
        if value.is_null() && !self.takes_null() {
            return Some(format!("the column `{}` cannot be null", self.name));
        }
        let allowed = self.declared?.allowed.as_ref()?;
        let values = if let Value::Array(items) = value { &items[..] } else { std::slice::from_ref(value) };
        let text = values
            .iter()
            .filter(|value| !value.is_null())
            .map(Value::to_string)
            .find(|text| !allowed.contains(text))?;
        Some(format!(
            "the column `{}` cannot take `{}`: its `enum` has {}",
            self.name,
            excerpt(&text),
            listed(allowed)
        ))
    }
}

fn zero(ty: Type, conversion: &Conversion) -> Value {
    let epoch = DateTime::UNIX_EPOCH.naive_utc();
    match ty.erased() {
        Type::Int => 0.into(),
        Type::Float => 0.0.into(),
        Type::Decimal(_) => Decimal::new(0, conversion.scale.unwrap_or(0)).into(),
        Type::Bool => false.into(),
        Type::String | Type::Any => "".into(),
        Type::Bytes => Value::Bytes([].into()),
        Type::Date => epoch.date().into(),
        Type::DateTime => epoch.into(),
        Type::Timestamp => Conversion::to(Type::Timestamp).text("1970-01-01T00:00:00Z").unwrap_or_default(),
        Type::Time => NaiveTime::MIN.into(),
        Type::Array(_) => Vec::<Value>::new().into(),
        Type::Map(..) => Map::default().into(),
        _ => Value::Null,
    }
}

/// The value that `setting` writes for `subject`, as in "the column `qty`".
fn read(setting: Setting<'_>, conversion: &Conversion, subject: &str, report: &mut Report) -> Option<Value> {
    let written = setting.value()?;
    match (&written, conversion.ty) {
        (Value::Null, _) | (_, Type::Any) | (Value::Map(_), Type::Map(..)) => Some(written),
        (Value::Array(_), Type::Array(_)) => {
            let elements = conversion.of_elements();
            let items: Vec<_> = setting.items().map(|item| read(item, &elements, subject, report)).collect();
            items.into_iter().collect::<Option<Vec<_>>>().map(Value::from)
        }
        (Value::Array(_) | Value::Map(_), ty) => {
            let found = if setting.is_list() { "a list" } else { "a map" };
            report
                .fail(setting.diagnostic(Code::E863, format!("{subject}, of type {ty}, cannot take {found}")))
        }
        // No input holds these, but an expression may give one.
        (Value::String(text), Type::Float) if matches!(&**text, "inf" | "-inf" | "NaN") => {
            text.parse::<f64>().ok().map(Value::from)
        }
        _ => convert(setting, setting.raw_text()?, conversion, subject, report),
    }
}

/// Converts `text`, which is that of `setting`.
pub fn convert(
    setting: Setting<'_>,
    text: &str,
    conversion: &Conversion,
    subject: &str,
    report: &mut Report,
) -> Option<Value> {
    let refuse = |mismatch| {
        let message =
            format!("{subject}, of type {}, cannot take `{}`: {mismatch}", conversion.ty, excerpt(text));
        report.fail(setting.diagnostic(Code::E863, message))
    };
    conversion.text(text).map_or_else(refuse, Some)
}

impl Checker<'_> {
    /// The rows of `list`, each with a value for every one of the [`planned_columns`].
    pub fn given_rows(&mut self, list: Setting<'_>, vertex: VertexId) -> Option<Vec<Vec<Value>>> {
        let (columns, planned) = (columns(self.graph, vertex)?, planned_columns(self.graph, vertex)?);
        let is_source = matches!(kind(self.graph, vertex), Some(NodeKind::Source(_)));
        let fillers: Vec<_> = planned.iter().map(Column::filler).collect();
        let row = |row: Setting<'_>| {
            let mut values = fillers.clone();
            for (key, setting) in row.pairs() {
                let Some(named) = self.column(key, &columns, vertex) else { continue };
                let Some(slot) = planned.iter().position(|column| column.name == named.name) else {
                    continue;
                };
                // A port may declare a column to be of any type, and the node behind it knows better.
                let Some(value) = planned[slot].read(setting, true, &mut self.report) else { continue };
                if let Some(breach) = planned[slot].breach(&value).filter(|_| is_source) {
                    let help = "to test how the source treats such input, give it a `file`";
                    self.report.add(setting.diagnostic(Code::E863, breach).help(help));
                }
                values[slot] = value;
            }
            values
        };
        Some(list.items().map(row).collect())
    }

    /// The rows of `list`, each with the cells that it names.
    pub fn expected_rows(&mut self, list: Setting<'_>, vertex: VertexId) -> Option<Vec<Vec<ExpectedCell>>> {
        let columns = columns(self.graph, vertex)?;
        let mut cell = |(key, setting): (Setting<'_>, Setting<'_>)| {
            let column = self.column(key, &columns, vertex)?;
            let value = column.read(setting, false, &mut self.report)?;
            Some(ExpectedCell { column: column.name.clone(), value, item: setting.index() })
        };
        Some(list.items().map(|row| row.pairs().filter_map(&mut cell).collect()).collect())
    }

    fn column<'c, 'g>(
        &mut self,
        key: Setting<'_>,
        columns: &'c [Column<'g>],
        vertex: VertexId,
    ) -> Option<&'c Column<'g>> {
        let name = key.raw_text()?;
        let Some(position) = columns.iter().position(|column| &*column.name == name) else {
            let owner = &self.graph[vertex].name;
            let diagnostic = key.diagnostic(Code::E862, format!("`{owner}` has no column `{name}`"));
            return self.report.fail(diagnostic.choices(
                name,
                "its columns are",
                columns.iter().map(|column| &*column.name),
            ));
        };
        self.refer(key, Referent::Column(vertex, position));
        Some(&columns[position])
    }
}
