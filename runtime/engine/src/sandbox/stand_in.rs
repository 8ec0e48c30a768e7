//! The sources that give a sandbox its rows in place of real input.

use std::path::Path;
use std::sync::Arc;

use chrono::DateTime;
use clinker_plan::analysis::columns::copied_from;
use clinker_plan::conversion::Conversion;
use clinker_plan::generate::{GeneratedRows, Generator};
use clinker_plan::node::MergeColumn;
use clinker_plan::operators::Watermark;
use clinker_plan::partition::{self, PathColumns};
use clinker_plan::source::{
    CsvOptions, Files, Matcher, OnUnmapped, Origin, ReadFormat, Source, SourceColumn, TextOptions,
};
use clinker_plan::{
    Field, GivenRows, Location, Name, Node, NodeId, NodeKind, Plan, Schema, Slot, Type, Value, hidden,
};

use super::rewrite::node_like;

/// The source that gives `rows`, or none, in place of `source`. It has the same hidden columns.
pub fn for_source(node: &Node, source: &Source, rows: Option<&GivenRows>) -> Source {
    if let (Some(GivenRows::Native(path)), Some(format)) = (rows, source.format()) {
        return Source { origin: file(format.clone(), path_columns(source, path)), ..source.clone() };
    }
    let mut columns: Vec<_> = source.columns.iter().map(plain).collect();
    // A message format adds a column of its own, which the source's other hidden columns follow.
    let segment = source.message().and_then(|reading| reading.standard.segment_column());
    columns.extend(segment.map(|name| constant(name, Type::String, Value::Null)));
    Source {
        order: source.order.clone(),
        documents: source.documents.clone(),
        watermark: source.watermark,
        correlation: source.correlation.clone(),
        ..reader(columns, node.schema.open, rows)
    }
}

/// A source of `rows` with the visible columns of the node `id`, and the layout of a merge that adds the hidden ones.
pub fn for_node(plan: &Plan, id: NodeId, rows: &GivenRows) -> (Node, Vec<MergeColumn>) {
    let node = plan.node(id);
    let mut fields: Vec<_> = node.schema.visible().map(|(_, field)| field.clone()).collect();
    let column =
        |field: &Field| SourceColumn::plain(&field.name, Conversion::of_cell(field.ty, field.nullable));
    let mut columns: Vec<_> = fields.iter().map(column).collect();
    let event_time = node.schema.find_hidden(hidden::EVENT_TIME);
    let watermark = event_time.map(|slot| {
        let (name, delay) = event_column(plan, node).unzip();
        let is_it = |field: &Field| Some(&field.name) == name && field.ty.is_temporal() && !field.nullable;
        let position = fields.iter().position(is_it).unwrap_or_else(|| {
            let name = "$given.event_time";
            columns.push(constant(name, Type::DateTime, DateTime::UNIX_EPOCH.naive_utc().into()));
            fields.push(Field { name: name.into(), ty: Type::DateTime, nullable: false, hidden: false });
            fields.len() - 1
        });
        fields.push(node.schema.field(slot).clone());
        Watermark { column: Slot(position as u32), delay: delay.unwrap_or(0) }
    });
    let schema = Schema { fields, open: node.schema.open };
    let fill = |(slot, field): (Slot, &Field)| {
        let own = if field.hidden { schema.find_hidden(&field.name) } else { schema.find(&field.name) };
        own.map_or_else(|| MergeColumn::Constant(initial_value(plan, node, slot)), MergeColumn::Column)
    };
    let layout = node.schema.slots().map(fill).collect();
    let source = Source { watermark, ..reader(columns, schema.open, Some(rows)) };
    (
        Node { schema: Arc::new(schema), ..node_like(node, Vec::new(), NodeKind::Source(Box::new(source))) },
        layout,
    )
}

/// The name of the column that has the event time in the first source upstream of `node`, and that source's delay.
fn event_column<'p>(plan: &'p Plan, node: &'p Node) -> Option<(&'p Name, u64)> {
    let upstream = plan.upstream(node).into_iter().map(|id| plan.node(id));
    [node].into_iter().chain(upstream).find_map(|node| {
        let NodeKind::Source(source) = &node.kind else { return None };
        source.watermark.map(|watermark| (&node.schema.field(watermark.column).name, watermark.delay))
    })
}

/// What the hidden column `slot` holds until something sets it: a `record` variable's default, or else null.
fn initial_value(plan: &Plan, node: &Node, slot: Slot) -> Value {
    let (mut node, mut slot) = (node, slot);
    while let Some(&(input, from)) = copied_from(plan, node, slot).first() {
        (node, slot) = (plan.node(node.inputs[input].node), from);
    }
    let NodeKind::Transform(transform) = &node.kind else { return Value::Null };
    transform.new_columns[slot.index() - plan.input_schema(node).fields.len()].clone()
}

/// A source that has nothing but `columns`, which are those of `rows` followed by any that have a default.
fn reader(mut columns: Vec<SourceColumn>, carries: bool, rows: Option<&GivenRows>) -> Source {
    let origin = match rows {
        Some(GivenRows::Csv(_, header)) => {
            for (column, (name, missing)) in columns.iter_mut().zip(header) {
                (column.input, column.default) =
                    (name.clone(), Some(missing.clone()).filter(|value| !value.is_null()));
            }
            file(ReadFormat::Csv { options: CsvOptions::default(), records: None }, PathColumns::None)
        }
        Some(GivenRows::Listed(rows)) => {
            let values = |(index, column): (usize, &SourceColumn)| {
                let value = |row: &Vec<Value>| {
                    row.get(index).or(column.default.as_ref()).cloned().unwrap_or_default()
                };
                Generator::Listed(rows.iter().map(value).collect())
            };
            let columns = columns.iter().enumerate().map(values).collect();
            Origin::Generated(Box::new(GeneratedRows { rows: rows.len() as u64, rounds: 1, columns }))
        }
        Some(GivenRows::Native(_)) | None => {
            Origin::Generated(Box::new(GeneratedRows { rows: 0, rounds: 1, columns: Vec::new() }))
        }
    };
    Source {
        origin,
        text: TextOptions::default(),
        columns,
        on_unmapped: if carries { OnUnmapped::Carry } else { OnUnmapped::Drop },
        carried_unread: false,
        split_to_rows: Vec::new(),
        order: None,
        documents: Default::default(),
        watermark: None,
        correlation: None,
    }
}

/// The origin of a source whose one file the sandbox adds itself.
fn file(format: ReadFormat, path_columns: PathColumns) -> Origin {
    let files = Files { path_columns, ..Files::all(Matcher::Paths(Vec::new())) };
    Origin::Bytes { location: Box::new(Location::Files(files)), format }
}

/// The columns of `source` that the folders of the fixture at `path` supply. It must have any other itself.
fn path_columns(source: &Source, path: &Path) -> PathColumns {
    let Some(PathColumns::Listed { columns, .. }) = source.files().map(|files| &files.path_columns) else {
        return PathColumns::None;
    };
    let folders = partition::folder_names(&path.to_string_lossy());
    let columns = columns.iter().filter(|column| folders.contains(&column.folder));
    PathColumns::Listed { columns: columns.cloned().collect(), filter: None }
}

/// `column` without what concerns the format of its source's input.
fn plain(column: &SourceColumn) -> SourceColumn {
    SourceColumn {
        multiple: column.multiple,
        required: column.required,
        allowed: column.allowed.clone(),
        ..SourceColumn::plain(&column.name, column.conversion.of_plain_text())
    }
}

/// A column that the given rows lack.
fn constant(name: &str, ty: Type, value: Value) -> SourceColumn {
    let conversion = Conversion { nullable: true, ..Conversion::to(ty) };
    SourceColumn { default: Some(value), ..SourceColumn::plain(name, conversion) }
}
