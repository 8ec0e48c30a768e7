//! What changes for the readers of an output.

use std::collections::BTreeSet;

use clinker_plan::analysis::lineage;
use clinker_plan::checks::Rule;
use clinker_plan::database::Load;
use clinker_plan::sink::{Destination, Incoming, LineStyle, OutputColumn, Sink, WriteFormat};
use clinker_plan::url::shown;
use clinker_plan::{Deferred, Location, Name, Node, NodeId, NodeKind, Plan, Slot, Type};

use super::expressions::{Records, Translator, Writes};
use super::flow::{field, sort_key};
use super::terms::{TermId, Terms};
use super::{Changes, Class, Version, with_defaults};

/// The name under which all the carried columns count as one.
const CARRIED: &str = "*";

/// The path or the table that `sink` writes.
pub fn place(plan: &Plan, sink: &Sink) -> String {
    let written = match &sink.destination {
        Destination::Bytes(output) => {
            output.location.files().map_or("-".to_owned(), |files| files.path.written.clone())
        }
        Destination::Database(target) => target.table().map(Deferred::to_string).unwrap_or_default(),
        Destination::Assert(_) => String::new(),
    };
    with_defaults(plan, &Deferred::from(&*written).with_parameters())
}

/// One side's sink.
struct Output<'v> {
    node: &'v Node,
    sink: &'v Sink,
    records: &'v Records,
    columns: Vec<Written>,
    sort: Vec<TermId>,
    /// The conditions and keys of its settings.
    tests: TermId,
}

/// A column as it is written.
struct Written {
    name: Name,
    value: TermId,
    /// With its `scale`, if the sink gives one.
    ty: String,
    is_never_null: bool,
}

pub fn compare(
    old: (&Version<'_>, NodeId),
    new: (&Version<'_>, NodeId),
    terms: &mut Terms,
    changes: &mut Changes<'_>,
) {
    let (versions, old, new) = ([old.0, new.0], Output::new(old, terms), Output::new(new, terms));
    let [earlier, side] = versions.map(|version| version.side);
    // Of the hazards that only one side has, those that are used are reported with their columns.
    let sides = [(versions[0], old.records, new.records), (versions[1], new.records, old.records)];
    let [old_hazards, new_hazards] = sides.map(|(version, own, other)| {
        let is_shared =
            |&hazard: &TermId| other.hazards.iter().any(|&twin| terms.are_same_tree(hazard, twin));
        let unused =
            Vec::from_iter(own.hazards.difference(&version.used).copied().filter(|id| !is_shared(id)));
        terms.operation("hazards", unused)
    });
    let cause = |old, new| terms.first_difference(old, new).and_then(|site| side.locate(site));
    let has_same_rows = terms.are_same_value(old.records.rows, new.records.rows);
    if !has_same_rows {
        changes.add_logic("rows_changed", None, cause(old.records.rows, new.records.rows));
    } else if !terms.are_same_tree(old_hazards, new_hazards) {
        // No column shows them, but a record on which one fails is gone.
        changes.add_logic("rows_changed", None, cause(old_hazards, new_hazards));
    }
    let is_positional =
        new.sink.format().is_some_and(|format| matches!(format.name(), "csv" | "fixed_width" | "text"));
    let class = |breaks| if breaks { Class::Breaking } else { Class::Compatible };

    let partners = partners(&old.columns, &new.columns, terms);
    let mut steady = BTreeSet::new();
    for (at, (column, partner)) in new.columns.iter().zip(&partners).enumerate() {
        let name = Some(&*column.name);
        let Some(before) = partner.map(|partner| &old.columns[partner]) else {
            let mut later = partners[at..].iter().flatten();
            let shifts = is_positional && later.any(|&partner| &*old.columns[partner].name != CARRIED);
            changes.add(class(shifts), "column_added", name);
            continue;
        };
        // Over other rows, a total differs anyway.
        let is_same = if has_same_rows { Terms::are_same_value } else { Terms::are_same_tree };
        if before.name != column.name {
            changes.add_values("column_renamed", name, &before.name, &column.name);
        } else if before.ty != column.ty {
            changes.add_values("column_retyped", name, &before.ty, &column.ty);
        } else {
            steady.insert(&column.name);
            if before.is_never_null && !column.is_never_null {
                changes.add(Class::Breaking, "column_nullable", name);
            } else if !is_same(terms, before.value, column.value) {
                changes.add_logic("logic_changed", name, cause(before.value, column.value));
            }
        }
    }
    for (_, column) in old.columns.iter().enumerate().filter(|(at, _)| !partners.contains(&Some(*at))) {
        changes.add(Class::Breaking, "column_removed", Some(&column.name));
    }
    if !partners.iter().flatten().is_sorted() {
        changes.add(class(is_positional), "columns_reordered", None);
    }

    let (before, after) = (place(&earlier.plan, old.sink), place(&side.plan, new.sink));
    if before != after {
        changes.add_values("path_changed", None, &shown(&before), &shown(&after));
    }
    let [before, after] = [&old, &new].map(|output| output.settings(&steady));
    if before != after || !terms.are_same_tree(old.tests, new.tests) {
        changes.add(Class::Breaking, "format_changed", None);
    }
    // A key whose column has new logic is the same key.
    let is_same_key = |at: usize| {
        let (before, after) = (old.sink.sort[at], new.sink.sort[at]);
        let names = (&old.node.schema.field(before.slot).name, &new.node.schema.field(after.slot).name);
        let is_written =
            new.sink.projection.columns.iter().any(|column| column.from == Incoming::Known(after.slot));
        terms.are_same_tree(old.sort[at], new.sort[at])
            || (is_written
                && names.0 == names.1
                && (before.descending, before.nulls) == (after.descending, after.nulls))
    };
    let starts_alike = old.sort.len() <= new.sort.len() && (0..old.sort.len()).all(is_same_key);
    if !starts_alike || old.sort.len() < new.sort.len() {
        changes.add(class(!starts_alike), "order_changed", None);
    }
}

/// The statements of `version` that a written value or a choice of rows is made from.
pub fn used(version: &Version<'_>, terms: &mut Terms) -> BTreeSet<TermId> {
    let mut roots = Vec::new();
    for (id, _) in version.side.plan.nodes().filter(|(_, node)| matches!(node.kind, NodeKind::Sink(_))) {
        let Output { records, columns, sort, tests, .. } = Output::new((version, id), terms);
        roots.extend(columns.iter().map(|column| column.value).chain(sort).chain([records.rows, tests]));
    }
    let all = terms.operation("all", roots);
    terms.definitions(all).collect()
}

/// For each of the `new` columns, the `old` one of its name, or else one that went and had its expression.
fn partners(old: &[Written], new: &[Written], terms: &Terms) -> Vec<Option<usize>> {
    let mut partners =
        Vec::from_iter(new.iter().map(|column| old.iter().position(|before| before.name == column.name)));
    for (at, column) in new.iter().enumerate() {
        let went = |before: &usize| !partners.contains(&Some(*before));
        let renamed = || {
            (0..old.len()).filter(|&before| terms.are_same_tree(old[before].value, column.value)).find(went)
        };
        partners[at] = partners[at].or_else(renamed);
    }
    partners
}

impl<'v> Output<'v> {
    fn new((version, id): (&'v Version<'_>, NodeId), terms: &mut Terms) -> Self {
        let (plan, records) = (&version.side.plan, &version.ports[id.index()][0]);
        let node = plan.node(id);
        let NodeKind::Sink(sink) = &node.kind else { unreachable!("only sinks are paired with sinks") };
        let carriers: BTreeSet<usize> =
            lineage::carried_into(plan, id).map(|source| version.sources[&source]).collect();
        let never_null = version.side.never_null(node);
        let mut written = |OutputColumn { name, from }: &OutputColumn| {
            let (value, ty, is_never_null) = match from {
                &Incoming::Known(slot) => {
                    (records.columns[slot.index()], node.schema.field(slot).ty, never_null.contains(name))
                }
                Incoming::Carried(name) => {
                    let fields = Vec::from_iter(carriers.iter().map(|&source| field(terms, source, name)));
                    (
                        if let [only] = fields[..] { only } else { terms.operation("either", fields) },
                        Type::Any,
                        false,
                    )
                }
            };
            let ty = sink
                .projection
                .scales
                .get(name)
                .map_or(ty.to_string(), |scale| format!("{ty} with scale {scale}"));
            Written { name: name.clone(), value, ty, is_never_null }
        };
        let mut columns = Vec::from_iter(sink.projection.columns.iter().map(&mut written));
        if sink.projection.carried && node.schema.open {
            let value = terms.operation(format!("carried {carriers:?} {:?}", sink.projection.excluded), []);
            columns.push(Written {
                name: CARRIED.into(),
                value,
                ty: Type::Any.to_string(),
                is_never_null: false,
            });
        }
        let sort = sink.sort.iter().map(|key| sort_key(terms, key, &records.columns)).collect();
        let (known_writes, writes) = (&Writes::new(), &mut Writes::new());
        let tests = Translator { terms, plan, node: id, known_writes, writes }.tests(sink, records);
        Self { node, sink, records, columns, sort, tests }
    }

    /// The destination, without its place, its slots and its expressions. Of what it says of single columns, only that
    /// of the `steady` ones stays, since a change to another has been reported.
    fn settings(&self, steady: &BTreeSet<&Name>) -> Destination {
        let mut destination = self.sink.destination.clone();
        match &mut destination {
            Destination::Bytes(output) => {
                if let Location::Files(files) = &mut output.location {
                    files.path = Default::default();
                    files.sources.clear();
                    files
                        .partitioning
                        .iter_mut()
                        .flat_map(|by| &mut by.columns)
                        .for_each(|column| column.slot = Slot(0));
                    for key in files.split.iter_mut().flat_map(|split| &mut split.group_key) {
                        if let Incoming::Known(slot) = *key {
                            *key = Incoming::Carried(self.node.schema.field(slot).name.clone());
                        }
                    }
                }
                match &mut output.format {
                    WriteFormat::Csv(csv) => csv.arrays.retain(|name, _| steady.contains(name)),
                    WriteFormat::Xml(xml) => xml.arrays.retain(|name, _| steady.contains(name)),
                    WriteFormat::FixedWidth(layout) => {
                        layout.fields.retain(|field| steady.contains(&field.name))
                    }
                    WriteFormat::Parquet(parquet) => {
                        parquet.declared.retain(|name, _| steady.contains(name));
                        parquet.columns.retain(|name, _| steady.contains(name));
                        parquet.carried_from.clear();
                    }
                    WriteFormat::Lines(lines) => {
                        lines.types.clear();
                        if let LineStyle::File { header: Some(names), .. } = &mut lines.style {
                            names.clear();
                        }
                    }
                    _ => {}
                }
            }
            Destination::Database(target) => {
                target.declared.retain(|name, _| steady.contains(name));
                if let Load::Table(load) = &mut target.load {
                    (load.table, load.merge.delete_when) = Default::default();
                }
            }
            Destination::Assert(assertions) => assertions.fields.clear(),
        }
        destination
    }
}

impl Translator<'_> {
    /// The conditions by which `sink` deletes or judges `records`.
    fn tests(&mut self, sink: &Sink, records: &Records) -> TermId {
        let rules = if let Destination::Assert(assertions) = &sink.destination {
            &assertions.fields[..]
        } else {
            &[]
        };
        let conditions = sink.delete_when().into_iter().chain(rules.iter().map(|rule| &rule.check));
        let mut tests = Vec::from_iter(conditions.map(|test| self.expression(test, &records.columns)));
        if let Some(checks) = &sink.checks {
            // A check knows the columns by their output names.
            let name = |slot: Slot| &checks.schema.field(slot).name;
            let columns =
                checks.schema.slots().map(|(slot, _)| self.literal(&name(slot).clone().into())).collect();
            let written = Records::new(columns, records.rows);
            for check in &checks.list {
                let (label, slots) = match &check.rule {
                    Rule::Unique(slots) => ("unique", &slots[..]),
                    Rule::NotNull(slots) => ("not null", &slots[..]),
                    Rule::References { columns, .. } => ("references", &columns[..]),
                    Rule::Condition { .. } => ("check", &[][..]),
                };
                let total = check.summary().map(|summary| self.lone_total(summary, &written));
                let operands = slots.iter().map(|slot| written.columns[slot.index()]).chain(total);
                tests.push(self.terms.operation(format!("{label} {}", check.warn_only), operands));
            }
        }
        self.terms.operation("tests", tests)
    }
}
