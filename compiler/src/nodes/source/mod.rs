//! A source: files, a format and a schema.

pub mod correlation;
mod facts;
pub mod files;
pub mod format;
pub mod incremental;
pub mod message;
pub mod multi_record;
mod partition;
mod resource;
pub mod rest;
mod schema;
pub mod sections;
pub mod several;

use std::sync::Arc;

use clinker_plan::message::Standard;
use clinker_plan::source::{DeclaredOrder, OnUnmapped, Origin, ReadFormat, Source};
use clinker_plan::{Field, Location, NodeKind, Schema, Type};

use super::aggregate::time;
use super::columns::{COLUMNS, with_schema};
use super::order::{SORT_KEY, SORT_ORDER, sort_order};
use super::{config_key, database};
use crate::config::{NOTES, Setting, Shape, Tagged, Variant, keys};
use crate::diagnostic::Code;
use crate::model::{Check, Lowered, SourceFacts, Stream};
use crate::nodes::aggregate::time::WATERMARK;

pub const KIND: Variant = Variant {
    name: "source",
    doc: "Reads records from files, an API or a database.",
    keys: &[&[config_key(Shape::Tagged(&CONFIG), "What to read, and how.").required()]],
};

const CONFIG: Tagged = Tagged {
    what: "source type",
    tag: crate::config::TYPE,
    doc: "The files' format.",
    common: &[files::KEYS, KEYS, several::KEYS, sections::KEYS],
    variants: format::VARIANTS,
    renamed: &[],
};

const UNMAPPED: Shape = Shape::Word(&["auto_widen", "drop", "reject"]);

keys! { pub KEYS:
    schema: Either(&[COLUMNS, Text, Record(&[multi_record::SCHEMA])]), required, code(Code::E201),
        "The columns, or a YAML file that lists them.";
    on_unmapped: Either(&[UNMAPPED, Record(&[ON_UNMAPPED])]),
        "What becomes of a field that no column reads: by default it is carried along.";
    ..incremental::KEY;
    sort_order: SORT_ORDER, "The order that each file is in.";
    on_unsorted: Word(&["warn", "error"]), default("warn"),
        "Whether a file out of order is sorted, or stops the run.";
    transport: rest::TRANSPORT, code_throughout(Code::E780), "Where the bytes come from: files, or a REST API.";
    name: Text, "Has no effect: the node's own `name` counts.";
    ..NOTES;
    ..time::WATERMARK;
    ..correlation::KEY;
}

keys! { pub ON_UNMAPPED:
    mode: UNMAPPED, required, "Carry it along, drop it, or fail.";
}

pub fn lower(check: &mut Check<'_>, config: Setting<'_>) -> Lowered {
    let reads_files = config.is_map() && config.variant() != Some("database");
    // Under an unknown type or transport, nothing says that files are needed.
    let transport = config.get(KEYS::transport).or_key(rest::KEYS::kind);
    let needs_files =
        reads_files && config.variant().is_some() && transport.raw_text().is_none_or(|kind| kind == "file");
    let chooser = resource::chooser(check, config);
    let mut location = needs_files.then(|| files::lower(config, chooser, &mut check.report)).flatten();
    let api = rest::is_chosen(config.get(KEYS::transport), &mut check.report)
        .then(|| rest::lower(config, &mut check.report))
        .flatten();
    let text =
        if reads_files { format::text_options(config, &mut check.report) } else { Some(Default::default()) };
    let standard = message::standard(config);
    let reading = standard
        .and_then(|standard| message::lower(standard, config.get(format::FORMAT_OPTIONS), &mut check.report));
    let declared = with_schema(check, config.get(KEYS::schema), |check, schema| {
        schema::lower(check, config, schema, reading.as_ref())
    });
    let (mut columns, records) =
        declared.map_or((None, None), |declared| (Some(declared.columns), declared.records));
    let is_multi_record = records.is_some();
    let format = match standard {
        Some(_) => reading.map(ReadFormat::Message),
        None if reads_files => format::lower(config, records, &mut check.report),
        None => None,
    };
    let database = (config.variant() == Some("database"))
        .then(|| database::source::lower(config, columns.as_deref(), &mut check.report))
        .flatten();
    // A table has no sections, just as a Parquet file has none.
    let layout = format.as_ref().or(database.as_ref().map(|_| &ReadFormat::Parquet));
    let (documents, provided) = sections::lower(check, config, layout.filter(|_| columns.is_some()));
    let split_to_rows = several::lower(check, config, columns.as_deref_mut(), is_multi_record);
    let on_unmapped = match config.get(KEYS::on_unmapped).or_key(ON_UNMAPPED::mode).word() {
        Some("drop") => OnUnmapped::Drop,
        Some("reject") => OnUnmapped::Reject,
        _ => OnUnmapped::Carry,
    };
    let schema = columns.as_ref().map(|columns| {
        let fields = columns.iter().map(|column| Field {
            name: column.name.clone(),
            ty: if column.multiple { Type::ARRAY } else { column.conversion.ty },
            nullable: column.conversion.nullable || column.multiple,
            hidden: false,
        });
        let has_other_fields = match format.as_ref().and_then(ReadFormat::message) {
            Some(reading) => message::has_other_fields(reading, columns),
            None => reads_files && !is_multi_record && config.variant() != Some("fixed_width"),
        };
        let segment = standard.and_then(Standard::segment_column);
        let segment =
            segment.map(|name| Field { name: name.into(), ty: Type::String, nullable: true, hidden: true });
        Schema {
            fields: fields.chain(segment).collect(),
            open: on_unmapped == OnUnmapped::Carry && has_other_fields,
        }
    });
    let order = declared_order(check, config, schema.as_ref());
    let Some((columns, mut schema)) = columns.zip(schema) else { return Lowered::default() };
    let column_facts = match is_multi_record || standard.is_some() {
        true => Vec::new(),
        false => facts::of_columns(check, config, &columns),
    };
    if let Some(Location::Files(files)) = &mut location {
        files.path_columns =
            partition::lower(check, config, &columns, (&schema, &column_facts), is_multi_record);
    }
    let watermark = time::watermark(check, config.get(WATERMARK), &mut schema);
    let correlation = correlation::lower(check, config.get(correlation::KEY), order.as_ref(), &mut schema);

    let facts = SourceFacts {
        name: format!("{}{}", check.globals.prefix(), check.name).into(),
        many_files: [files::KEYS::glob, files::KEYS::regex].into_iter().any(|key| config.get(key).is_given())
            || config.get(files::KEYS::paths).items().count() > 1,
        carries_namespaces: schema.open && matches!(config.variant(), Some("xml" | "json")),
        timed: config.get(WATERMARK).is_given(),
        multiple: columns.iter().filter(|column| column.multiple).map(|column| column.name.clone()).collect(),
        extracted: split_to_rows
            .iter()
            .filter(|entry| entry.extract)
            .map(|entry| entry.field.clone())
            .collect(),
        provided,
    };
    let source = || {
        Some(Source {
            origin: match (database, api) {
                (Some(database), _) => Origin::Database(database.into()),
                (None, Some(api)) => Origin::Rest { api: api.into(), format: format? },
                (None, None) => Origin::Bytes { location: location?.into(), format: format? },
            },
            text: text?,
            columns,
            on_unmapped,
            carried_unread: false,
            split_to_rows,
            watermark,
            correlation,
            order,
            documents: documents?,
        })
    };
    Lowered {
        kind: source().map(|source| NodeKind::Source(Box::new(source))),
        stream: Some(Arc::new(Stream {
            schema: Arc::new(schema),
            facts: column_facts.into(),
            sources: vec![Arc::new(facts)],
            ..Stream::default()
        })),
        ..Lowered::default()
    }
}

fn declared_order(
    check: &mut Check<'_>,
    config: Setting<'_>,
    schema: Option<&Schema>,
) -> Option<DeclaredOrder> {
    let (list, on_unsorted) = (config.get(KEYS::sort_order), config.get(KEYS::on_unsorted));
    if on_unsorted.is_given() && !list.is_given() {
        let diagnostic = on_unsorted.key_diagnostic(Code::E553, "`on_unsorted` needs a `sort_order`");
        check.report.add(diagnostic.help("declare the order, or remove this key"));
    }
    if list.is_list() && list.items().next().is_none() {
        check
            .report
            .add(list.diagnostic(Code::E553, "`sort_order` is empty").help("list its columns, or remove it"));
    }
    super::order::refuse_repeats(
        list.items().map(|item| item.or_key(SORT_KEY::field)),
        "sort_order",
        Code::E553,
        &mut check.report,
    );
    let keys = sort_order(check, list.given()?, schema, false)?;
    Some(DeclaredOrder { keys, repair: on_unsorted.word() == Some("warn") })
}
