//! Which columns a sink writes: `exclude`, then `mapping`, then whatever passes through.

use clinker_plan::exclusion::Exclusion;
use clinker_plan::sink::{Incoming, OutputColumn, Projection};
use clinker_plan::{Field, Name, Schema, Slot, Type, hidden};
use foldhash::{HashMap, HashSet};

use super::arrays::{ENTRY, JOIN_VALUES};
use super::mapping::{self, MappingEntry};
use crate::config::{Setting, Shape, keys};
use crate::diagnostic::{Code, Diagnostic, Loc};
use crate::model::{Meaning, Report, Stream};
use crate::nodes::columns::{COLUMN, Column, zones};
use crate::nodes::order::unknown_column;

const PAIRS: Shape = Shape::Map(&Shape::Column);

keys! { pub KEYS:
    mapping: Either(&[List(&Either(&[Column, PAIRS])), PAIRS]), code(Code::E364),
        "The first columns, in order: each a name, or `output: source`.";
    exclude: List(&Column), "Incoming columns to leave out.";
    include_unmapped: Flag, default("true"),
        "Whether the columns that are neither mapped nor emitted are written too.";
}

/// A projection, and what the formats need to know about it.
pub struct WrittenColumns {
    pub projection: Projection,
    /// For each column: where to point when it cannot be written.
    pub places: Vec<ColumnOrigin>,
    /// The output names of the columns that are declared `multiple`, here or at a source.
    pub multiple: Vec<Name>,
}

/// Whether a written column comes from an entry of `mapping`, or passes through.
pub enum ColumnOrigin {
    Mapped(Loc),
    PassedThrough,
}

impl WrittenColumns {
    /// A mistake about the column at `index`.
    pub fn mistake(&self, index: usize, config: Setting<'_>, code: Code, message: String) -> Diagnostic<Loc> {
        match &self.places[index] {
            ColumnOrigin::Mapped(at) => Diagnostic::new(code, at.clone(), message),
            ColumnOrigin::PassedThrough => config.tag().diagnostic(code, message).here("this format").label(
                Loc::Column(self.projection.columns[index].name.clone()),
                "the column comes from here",
            ),
        }
    }

    /// Leaves the column `name` out of the files, since it names their folder.
    pub fn move_to_folder(&mut self, name: &str) {
        if let Some(index) = self.position(name) {
            self.places.remove(index);
            self.projection.in_folders.push(self.projection.columns.remove(index).name);
        }
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.projection.columns.iter().position(|column| &*column.name == name)
    }
}

/// A sink `in_body` of a composition may map a column that only some callers have.
pub fn lower(
    config: Setting<'_>,
    input: Option<&Stream>,
    in_body: bool,
    declared: &[Column<'_>],
    report: &mut Report,
) -> Option<WrittenColumns> {
    let (items, whole) = mapping::items(config.get(KEYS::mapping), input.map(|input| &*input.schema), report);
    let exclusions = exclusions(config.get(KEYS::exclude), input.map(|input| &*input.schema));
    let excluding = |column: &str| exclusions.iter().find(|(exclusion, _)| exclusion.covers(column));
    for item in &items {
        let name = item.source_name();
        // Without the input's columns, it is not known whether case counts.
        match excluding(name) {
            Some((exclusion, at)) if input.is_some() || &*exclusion.name == name => {
                report.add(reads_excluded(*item, exclusion, at));
            }
            _ => {}
        }
    }
    for &column in declared {
        if config.variant() == Some("parquet") {
            super::parquet::check_keys(column, report);
        } else {
            column.check_type_keys(report);
            column.warn_inert(&[COLUMN::unit], "it is for a Parquet sink", report);
        }
        zones::lower(column, report);
        if config.variant() != Some("fixed_width") {
            if column.ty.innermost() == Type::Timestamp {
                column.warn_inert(&[COLUMN::zone], "this sink writes a timestamp in UTC", report);
            }
            report.diagnostics.extend(inert_format(column));
        }
    }
    mention_output_names(config, &items, declared, report);
    let input = input?;
    report
        .diagnostics
        .extend(exclusions.iter().filter_map(|(exclusion, at)| extracted(exclusion, at, input)));
    let (schema, include_unmapped) = (&*input.schema, config.get(KEYS::include_unmapped).flag());
    let shows_keys = config.get(super::KEYS::include_correlation_keys).flag();
    let is_shown =
        |field: &Field| !field.hidden || (shows_keys && field.name.starts_with(hidden::KEY_PREFIX));
    let shown = schema.slots().filter(|(_, field)| is_shown(field));
    let slots: HashMap<&str, Slot> = shown.clone().map(|(slot, field)| (&*field.name, slot)).collect();
    let mapped = items.iter().map(|item| {
        let from = match slots.get(item.source_name()) {
            Some(&slot) => Incoming::Known(slot),
            None if in_body
                || (schema.open && include_unmapped)
                || excluding(item.source_name()).is_some() =>
            {
                Incoming::Carried(item.source_name().into())
            }
            None => return report.fail(unknown_source(*item, schema, config, report)),
        };
        Some(OutputColumn { name: item.output_name().into(), from })
    });
    let mapped: Vec<_> = mapped.collect();

    let read: HashSet<&str> = items.iter().map(|item| item.source_name()).collect();
    let passes = |slot: &Slot| {
        include_unmapped
            || (!items.is_empty() && schema.field(*slot).hidden)
            || (items.is_empty() && (input.emitted.is_empty() || input.emitted.binary_search(slot).is_ok()))
    };
    let passing = shown.filter(|(slot, field)| {
        let copied = field.name.strip_prefix(hidden::KEY_PREFIX).filter(|_| field.hidden);
        passes(slot)
            && excluding(&field.name).or(copied.and_then(excluding)).is_none()
            && !read.contains(&*field.name)
    });
    let passing: Vec<_> = passing
        .map(|(slot, field)| OutputColumn { name: field.name.clone(), from: Incoming::Known(slot) })
        .collect();
    let names: HashSet<&str> = passing.iter().map(|column| &*column.name).collect();
    let collisions: Vec<_> =
        items.iter().filter(|item| names.contains(item.output_name())).map(|item| collision(*item)).collect();
    let distinct = items.iter().map(|item| item.output_name()).collect::<HashSet<_>>().len() == items.len();
    let sound = whole && distinct && collisions.is_empty();
    report.diagnostics.extend(collisions);

    let places = items
        .iter()
        .map(|item| ColumnOrigin::Mapped(item.output.loc()))
        .chain(passing.iter().map(|_| ColumnOrigin::PassedThrough))
        .collect();
    let columns: Vec<_> =
        mapped.into_iter().chain(passing.into_iter().map(Some)).collect::<Option<_>>().filter(|_| sound)?;
    report.diagnostics.extend(declared.iter().filter_map(|column| lacks_zone(*column, &columns, schema)));
    let projection = Projection {
        carried: include_unmapped && schema.open,
        excluded: exclusions.iter().map(|(exclusion, _)| exclusion.clone()).collect(),
        in_folders: Vec::new(),
        scales: declared.iter().filter_map(|column| Some((column.name.into(), column.scale()?))).collect(),
        columns,
    };
    let from_source = projection.columns.iter().filter(|column| match column.from {
        Incoming::Known(slot) => input.is_multiple(schema.field(slot)),
        Incoming::Carried(_) => false,
    });
    let from_schema =
        declared.iter().filter(|column| column.is_multiple()).map(|column| Name::from(column.name));
    let mut multiple: Vec<Name> = from_source.map(|column| column.name.clone()).chain(from_schema).collect();
    multiple.sort();
    multiple.dedup();
    Some(WrittenColumns { projection, places, multiple })
}

/// The warning, if a date or time `column` has a `format`, which only a fixed-width sink follows.
fn inert_format(column: Column<'_>) -> Option<Diagnostic<Loc>> {
    let format = column.setting.get(COLUMN::format).given().filter(|_| column.is_date())?;
    let (name, text) = (clinker_grammar::cxl::spell(column.name), format.text()?);
    let call = match text.strip_prefix("epoch_") {
        Some(unit) => format!("to_epoch({unit:?})"),
        None => format!("format_date({text:?})"),
    };
    let message = format!(
        "`format` on the column `{}` has no effect: only a fixed-width sink writes by it",
        column.name
    );
    let help = format!("remove it; to write that form, emit `{name}.{call}` in a transform before");
    Some(format.key_diagnostic(Code::W500, message).help(help))
}

/// The mistake, if the sink's `schema` takes an instant for a wall clock, or the reverse.
fn lacks_zone(declared: Column<'_>, columns: &[OutputColumn], input: &Schema) -> Option<Diagnostic<Loc>> {
    let Incoming::Known(slot) = columns.iter().find(|column| *column.name == *declared.name)?.from else {
        return None;
    };
    let (Field { name, ty, .. }, wanted) = (input.field(slot), declared.ty);
    ty.needs_zone_to_meet(wanted).then(|| {
        let message = format!("the column `{}` is declared {wanted}, but its input is a {ty}", declared.name);
        let diagnostic = declared.setting.get(COLUMN::type_).diagnostic(Code::E610, message);
        crate::cxl::advise_zone(diagnostic, &clinker_grammar::cxl::spell(name), *ty, wanted)
    })
}

/// Each item of `exclude`, and where it is written.
fn exclusions(exclude: Setting<'_>, schema: Option<&Schema>) -> Vec<(Exclusion, Loc)> {
    let lower = |item: Setting<'_>| {
        let name = item.text()?;
        let ignores_case = schema.is_none_or(|schema| schema.find(name).is_none());
        let exclusion = Exclusion { name: name.into(), ignores_case, containers: Vec::new() };
        let containers = schema
            .into_iter()
            .flat_map(Schema::visible)
            .filter(|(_, field)| matches!(field.ty, Type::Map(..) | Type::Array(_) | Type::Any))
            .filter_map(|(slot, field)| Some((slot, exclusion.within(name, &field.name)?.into())))
            .collect();
        Some((Exclusion { containers, ..exclusion }, item.loc()))
    };
    exclude.items().filter_map(lower).collect()
}

/// Refuses a name that `split_to_rows` has taken off the fields beneath it, since they would be written.
fn extracted(exclusion: &Exclusion, at: &Loc, input: &Stream) -> Option<Diagnostic<Loc>> {
    let name = &exclusion.name;
    let mut fields = input.sources.iter().flat_map(|source| &source.extracted);
    let field = fields.find(|field| exclusion.covers(field) || exclusion.within(name, field).is_some())?;
    let message = format!(
        "`exclude` cannot find `{name}`: `split_to_rows` takes `{field}` off the names of its fields"
    );
    let help = format!(
        "give `{field}` `mode: split` in the source, which keeps those names, or exclude each field by its new name"
    );
    input
        .schema
        .find(name)
        .is_none()
        .then(|| Diagnostic::new(Code::E504, at.clone(), message).help(help).unless_stored())
}

fn reads_excluded(item: MappingEntry<'_>, exclusion: &Exclusion, at: &Loc) -> Diagnostic<Loc> {
    let name = item.source_name();
    let message = format!("`mapping` reads `{name}`, which `exclude` has removed");
    let diagnostic = item
        .source
        .diagnostic(Code::E364, message)
        .here("read here")
        .label(at.clone(), "excluded here, before the mapping runs");
    if &*exclusion.name == name {
        return diagnostic
            .help("take it out of `exclude`: a column that an item reads is not written a second time");
    }
    diagnostic.unless_stored().help(format!(
        "`{}` also names the fields beneath it and its numbered repeats; to keep this one, emit it under \
         another name in a transform",
        exclusion.name
    ))
}

/// Settings that go by a column's output name mean the incoming column, unless `mapping` gives that name.
fn mention_output_names(
    config: Setting<'_>,
    items: &[MappingEntry<'_>],
    declared: &[Column<'_>],
    report: &mut Report,
) {
    let pairs = items.iter().filter(|item| item.output.index() != item.source.index());
    let given: HashSet<&str> = pairs.map(|item| item.output_name()).collect();
    let joined = config.get(JOIN_VALUES).items().map(|item| item.or_key(ENTRY::field));
    for setting in declared.iter().map(|column| column.setting.get(COLUMN::name)).chain(joined) {
        if let Some(name) = setting.text().filter(|name| !given.contains(name)) {
            report.mention(setting.loc(), Meaning::Column(name.into()));
        }
    }
}

fn unknown_source(
    item: MappingEntry<'_>,
    schema: &Schema,
    config: Setting<'_>,
    report: &Report,
) -> Diagnostic<Loc> {
    let (name, output) = (item.source_name(), item.output_name());
    let mut diagnostic = unknown_column(item.source, schema, Code::E365, report);
    diagnostic.message = format!("`mapping` reads the column `{name}`, which does not exist here");
    let columns = report.advisable(name, schema.visible().map(|(_, field)| &*field.name));
    diagnostic = match clinker_plan::suggest::nearest(name, columns) {
        Some(near) => diagnostic.label(Loc::Column(near.into()), format!("`{near}` comes from here")),
        None => diagnostic.label(Loc::Input, format!("this node's output has no `{name}`")),
    };
    if schema.find(output).is_some() {
        diagnostic = diagnostic.help(format!(
            "the output name stands on the left: to write `{output}` as `{name}`, use `- {name}: {output}`"
        ));
    }
    if schema.open {
        diagnostic = diagnostic
            .label(config.get(KEYS::include_unmapped).loc(), "so no undeclared field reaches this sink")
            .help(format!("if the input has a field `{name}`, declare it in the source's `schema`"));
    }
    diagnostic
}

fn collision(item: MappingEntry<'_>) -> Diagnostic<Loc> {
    let name = item.output_name();
    item.output
        .diagnostic(Code::E364, format!("two columns would be written as `{name}`"))
        .here(format!("this one, from `{}`", item.source_name()))
        .label(Loc::Column(name.into()), "and this one, which passes through")
        .help(format!("rename the mapped column, add `exclude: [{name}]`, or set `include_unmapped: false`"))
}
