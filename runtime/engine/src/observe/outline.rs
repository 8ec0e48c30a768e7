//! Each kind of node in a few words: what it does, and whether it holds records back.

use clinker_plan::analysis::buffering::Buffering;
use clinker_plan::analysis::documents::Boundary;
use clinker_plan::combine::{Combine, OnMiss};
use clinker_plan::database::Load;
use clinker_plan::expr::{Action, BinaryOp, flatten};
use clinker_plan::node::Transform;
use clinker_plan::operators::{Aggregate, GroupScope, Pivot, TimeShape, WindowFrame};
use clinker_plan::partition::PathColumns;
use clinker_plan::schema::{NullOrder, SortKey};
use clinker_plan::sink::{Destination, IfExists, Incoming, Sink, Split, WriteFormat};
use clinker_plan::source::{Matcher, Origin, ReadFormat, Source};
use clinker_plan::url::shown;
use clinker_plan::{Creation, Field, Name, Node, NodeKind, Plan, PortRef, Schema, Slot};

pub struct Outline {
    /// What it keeps until its input ends. None if it streams.
    pub holds: Option<String>,
    /// Labelled lines.
    pub facts: Vec<(&'static str, String)>,
    /// The columns that it sends on or, for a sink, writes.
    pub columns: Vec<Column>,
    /// Whether carried columns may follow them.
    pub carried: bool,
}

pub struct Column {
    pub name: Name,
    /// None for a carried column that a sink's mapping names.
    pub field: Option<Field>,
}

impl Outline {
    pub fn of(plan: &Plan, node: &Node) -> Self {
        let column =
            |(_, field): (_, &Field)| Column { name: field.name.clone(), field: Some(field.clone()) };
        let columns = node.schema.visible().map(column).collect();
        let holds = Buffering::of(plan, node).map(|buffering| held(plan, node, buffering));
        let mut outline = Self { holds, facts: Vec::new(), columns, carried: node.schema.open };
        match &node.kind {
            NodeKind::Source(source) => outline.source(source, &node.schema),
            NodeKind::Transform(transform) => {
                if let Some(window) = &transform.window {
                    let members = &plan.node(node.inputs[node.inputs.len() - 1].node).schema;
                    outline.partitions(&window.partition, &window.order, members);
                    outline.facts.extend(window.frame.map(|frame| ("frame", frame_text(frame))));
                }
                outline.transform(transform, &node.schema);
            }
            NodeKind::Route(route) => {
                outline.fact("branches", listed(&route.branches));
                outline.fact("default", &route.branches[route.default as usize]);
                outline.fact("mode", if route.inclusive { "inclusive" } else { "exclusive" });
            }
            NodeKind::Merge(merge) => match merge.seed {
                Some(_) => {}
                None if merge.layouts.len() == 1 => outline.fact("rows", "as they come, with these columns"),
                None => outline.fact("order", "each input in turn; one that comes early is spooled"),
            },
            NodeKind::Aggregate(aggregate) => {
                outline.aggregate(aggregate, &node.schema);
                aggregate.pivot.iter().for_each(|pivot| outline.pivot(pivot, plan.input_schema(node)));
            }
            NodeKind::Sort(sort) => {
                outline.fact("order by", sort_keys(&sort.order, &node.schema));
                sort.limit.into_iter().for_each(|limit| outline.fact("limit", limit));
            }
            NodeKind::Unpivot(unpivot) => {
                outline
                    .fact("rows from", key_names(unpivot.columns.iter().copied(), plan.input_schema(node)));
                outline.fact("nulls", if unpivot.keeps_nulls { "kept" } else { "dropped" });
            }
            NodeKind::Combine(combine) => outline.combine(plan, node, combine),
            NodeKind::Reshape(reshape) => {
                outline.partitions(&reshape.partition, &reshape.order, &node.schema);
                outline.fact("rules", listed(reshape.rules.iter().map(|rule| &rule.name)));
            }
            NodeKind::Cull(cull) => {
                outline.partitions(&cull.partition, &cull.order, &node.schema);
                outline.fact("removed to", &cull.removed_to);
            }
            NodeKind::Envelope(envelope) => {
                outline.fact("strategy", if envelope.concat { "concat" } else { "preserve" });
                outline.facts.extend(envelope.made().next().map(|_| ("makes", listed(envelope.made()))));
            }
            NodeKind::Sink(sink) => {
                outline.documents(sink);
                outline.sink(sink, &node.schema);
            }
        }
        if !node.after.is_empty() {
            outline.fact("starts after", awaited(plan, node));
        }
        outline
    }

    fn fact(&mut self, label: &'static str, text: impl ToString) {
        self.facts.push((label, text.to_string()));
    }

    fn source(&mut self, source: &Source, schema: &Schema) {
        match &source.origin {
            Origin::Bytes { location, format } => {
                let is_text = matches!(format, ReadFormat::Csv { options, .. } if options.quote.is_none());
                self.fact("format", if is_text && source.text.verbatim { "text" } else { format.name() });
                match location.files().map(|files| &files.matcher) {
                    Some(Matcher::Path(path)) => self.fact("path", path.shown()),
                    Some(Matcher::Tree(tree)) => self.fact("path", tree.path.shown()),
                    Some(Matcher::Paths(paths)) => {
                        self.fact("paths", listed(paths.iter().map(clinker_plan::Deferred::shown)))
                    }
                    Some(Matcher::Glob(pattern)) => self.fact("glob", pattern.shown()),
                    Some(Matcher::Regex { pattern, .. }) => self.fact("regex", pattern),
                    None => self.fact("path", "-"),
                }
                if let Some(files) = location.files() {
                    self.facts.extend(
                        files.ready_marker.as_ref().map(|marker| ("ready marker", marker.to_string())),
                    );
                    let policy =
                        files.incremental.map(|policy| format!("new files; on change: {}", policy.name()));
                    self.facts.extend(policy.map(|policy| ("incremental", policy)));
                }
            }
            Origin::Rest { api, format } => {
                self.fact("format", format.name());
                if let Some(url) = api.request.url.as_ref().map(ToString::to_string) {
                    // A placeholder may stand for the scheme and the host.
                    self.fact("url", clinker_plan::url::shown(url.split('?').next().unwrap_or_default()));
                }
                self.facts.extend(api.datasource.iter().map(|id| ("data source", id.to_string())));
                self.fact("pagination", api.pagination.name());
                self.fact("max pages", api.max_pages);
            }
            Origin::Generated(generated) => {
                self.fact("format", "generated");
                self.fact("rows", generated.rows.saturating_mul(generated.rounds));
            }
            Origin::Database(source) => {
                self.fact("format", "database");
                self.fact("database", &source.connection);
                self.fact("reads", &source.rows);
            }
        }
        match source.files().map(|files| &files.path_columns) {
            Some(PathColumns::Listed { columns, filter }) => {
                self.fact("partition by", listed(columns.iter().map(|column| &column.name)));
                self.facts.extend(
                    filter.as_ref().map(|_| ("skips", "files by their `partition_filter`".to_owned())),
                );
            }
            Some(PathColumns::Found { learned, .. }) if !learned.is_empty() => {
                self.fact("partition by", listed(learned))
            }
            _ => {}
        }
        self.facts
            .extend(source.cursor().map(|column| ("incremental", format!("new rows, by {}", column.name))));
        let sections = listed(source.documents.used().map(|section| &section.name));
        self.facts.extend((!sections.is_empty()).then_some(("sections", sections)));
        if source.documents.rejects_files {
            self.fact("dead-letters", "whole files");
        }
        if let Some(correlation) = &source.correlation {
            self.fact(
                "correlation key",
                listed(correlation.key.iter().map(|&slot| &schema.field(slot).name)),
            );
        }
    }

    fn transform(&mut self, transform: &Transform, schema: &Schema) {
        let (mut emitted, mut steps) = (Vec::new(), Vec::new());
        for action in flatten(&transform.program.statements) {
            match action {
                Action::Emit(slot, _) => emitted.push(&schema.field(*slot).name),
                Action::Each { .. } => steps.push("emit each"),
                Action::Filter(_) => steps.push("filter"),
                Action::Distinct(_) => steps.push("distinct (remembers every key)"),
                Action::Let(..) | Action::Assign(..) | Action::Trace { .. } | Action::Evaluate(_) => {}
            }
        }
        let validations = transform.validations.iter().map(|validation| &validation.name);
        let facts = [("emits", listed(emitted)), ("rows", listed(steps)), ("validates", listed(validations))];
        self.facts.extend(facts.into_iter().filter(|(_, text)| !text.is_empty()));
    }

    fn documents(&mut self, sink: &Sink) {
        if let Some(framing) = sink.framing() {
            self.facts.extend(framing.header.as_ref().map(|name| ("header", name.to_string())));
            self.facts.extend(framing.footer.as_ref().map(|name| ("footer", name.to_string())));
        }
        if let Some(WriteFormat::Message(format)) = sink.format() {
            let echoed = listed(format.wrapping.echoed().into_iter().flatten());
            self.facts.extend((!echoed.is_empty()).then_some(("echoes", echoed)));
        }
    }

    fn partitions(&mut self, keys: &[Slot], order: &[SortKey], schema: &Schema) {
        self.fact("partition by", key_names(keys.iter().copied(), schema));
        self.facts.extend((!order.is_empty()).then(|| ("order by", sort_keys(order, schema))));
    }

    fn combine(&mut self, plan: &Plan, node: &Node, combine: &Combine) {
        let qualifier = |input: usize| &combine.inputs[input].qualifier;
        self.fact("driver", qualifier(combine.driver));
        for step in &combine.steps {
            let equalities = step.links.iter().filter(|link| link.op == BinaryOp::Equal).count();
            let counts = [
                (equalities, "equality"),
                (step.links.len() - equalities, "range"),
                (step.conditions.len(), "other"),
            ];
            let counts =
                counts.iter().filter(|(count, _)| *count > 0).map(|(count, kind)| format!("{count} {kind}"));
            self.fact("joins", format!("{} ({})", qualifier(step.input), listed(counts)));
            let order = sort_keys(&step.order, &plan.node(node.inputs[step.input].node).schema);
            self.facts.extend(
                (!order.is_empty()).then(|| ("order by", format!("{order}, of {}", qualifier(step.input)))),
            );
        }
        let on_miss = match combine.on_miss {
            OnMiss::NullFields => "null_fields",
            OnMiss::Skip => "skip",
            OnMiss::Error => "error",
        };
        self.fact("match", combine.matching.name());
        if !combine.matching.is_filter() {
            self.fact("on miss", on_miss);
        }
        if combine.keeps_unmatched {
            self.fact("unmatched", format!("those of {} follow", qualifier(combine.steps[0].input)));
        }
    }

    fn aggregate(&mut self, aggregate: &Aggregate, schema: &Schema) {
        let duration = clinker_plan::units::duration_text;
        self.fact("group by", key_names(aggregate.keys.iter().map(|&(_, slot)| slot), schema));
        match &aggregate.extent {
            GroupScope::All => self.fact("scope", "all"),
            GroupScope::Documents => self.fact("scope", "document"),
            GroupScope::OneFile => self.fact("scope", "document, of one input file only"),
            GroupScope::Time(window) => {
                let shape = match window.shape {
                    TimeShape::Hopping { size, slide } if size == slide => {
                        format!("tumbling, {}", duration(size))
                    }
                    TimeShape::Hopping { size, slide } => {
                        format!("hopping, {} every {}", duration(size), duration(slide))
                    }
                    TimeShape::Session { gap } => {
                        format!("session, with a gap of {}", duration(gap))
                    }
                };
                self.fact("time window", shape);
                self.fact("lateness", duration(window.allowed_lateness));
            }
        }
    }

    fn pivot(&mut self, pivot: &Pivot, input: &Schema) {
        self.fact("on", &input.field(pivot.on).name);
        self.fact("values", listed(pivot.columns.iter().map(|(_, value)| value)));
        self.fact("on unlisted", if pivot.skips_unlisted { "skip" } else { "error" });
    }

    fn destination(&mut self, sink: &Sink, schema: &Schema) {
        let format = match &sink.destination {
            Destination::Bytes(output) => output.format.name(),
            Destination::Database(_) => "database",
            Destination::Assert(_) => "rows",
        };
        self.fact("format", format);
        match &sink.destination {
            Destination::Assert(rules) => self.fact("asserts", rules.describe(schema)),
            Destination::Database(target) => {
                self.fact("database", &target.connection);
                self.fact("writes", &target.load);
                if let Load::Table(load) = &target.load {
                    self.fact("schema mode", load.schema_mode.name());
                    let label = if load.upsert { "upserts by" } else { "key" };
                    self.facts.extend((!load.key.is_empty()).then(|| (label, listed(&load.key))));
                    self.facts.extend(
                        load.merge.newest_by.as_ref().map(|column| ("newest by", column.to_string())),
                    );
                    self.facts.extend(
                        load.merge.delete_when.as_ref().map(|_| ("deletes", "by `delete_when`".to_owned())),
                    );
                    self.facts
                        .extend(load.merge.adds_columns.then(|| ("new columns", "are added".to_owned())));
                }
                self.fact("data mode", target.data_mode.name());
                self.facts
                    .extend(target.after_sql.as_ref().map(|_| ("then runs", "its `after_sql`".to_owned())));
            }
            Destination::Bytes(output) => {
                let Some(files) = output.location.files() else {
                    return self.fact("path", "standard output");
                };
                self.fact(if files.folder.is_some() { "folder" } else { "path" }, shown(&files.path.written));
                if let Some(partitioning) = &files.partitioning {
                    self.fact("partition by", listed(partitioning.columns.iter().map(|column| &column.name)));
                }
                if files.folder.is_some() {
                    return;
                }
                if files.creation.makes_folders {
                    self.fact("creates", "missing folders");
                }
                if files.creation.file_mode != Creation::PRIVATE.file_mode {
                    self.fact("file mode", format!("{:04o}", files.creation.file_mode));
                }
                match files.if_exists {
                    IfExists::Overwrite => {}
                    IfExists::ReplacePartitions => self.fact("if exists", "replace_partitions"),
                    IfExists::Error => self.fact("if exists", "error"),
                    IfExists::UniqueSuffix { .. } => self.fact("if exists", "unique_suffix"),
                }
                self.facts.extend(files.split.as_ref().map(|split| ("split", limits(split))));
            }
        }
    }

    fn sink(&mut self, sink: &Sink, schema: &Schema) {
        self.destination(sink, schema);
        if let Some(WriteFormat::Xlsx(format)) = sink.format() {
            self.fact("sheet", &format.sheet);
        }
        if sink.checks.is_some() {
            self.fact("checks", listed(sink.each_check().map(|check| &check.name)));
        }
        self.carried &= sink.projection.carried;
        let columns = sink.projection_with_folders().columns.into_iter().map(|column| Column {
            name: column.name,
            field: match column.from {
                Incoming::Known(slot) => Some(schema.field(slot).clone()),
                Incoming::Carried(_) => None,
            },
        });
        self.columns = columns.collect();
    }
}

/// The name of an output, if its node has several.
pub fn port_name(plan: &Plan, port: PortRef) -> Option<&str> {
    match &plan.node(port.node).kind {
        NodeKind::Route(route) => Some(&route.branches[port.port as usize]),
        NodeKind::Cull(cull) => (port.port > 0).then_some(&cull.removed_to),
        _ => None,
    }
}

/// What `node` keeps and why, to follow the word "holds".
fn held(plan: &Plan, node: &Node, buffering: Buffering<'_>) -> String {
    let by = |keys| sort_keys(keys, &node.schema);
    match buffering {
        Buffering::CorrelationSort(keys) => format!("its records, to sort them by {}", by(keys)),
        Buffering::OrderCheck(keys) => format!("each file, to check its order by {}", by(keys)),
        Buffering::Partitions => "its input, until the partitions of its window are whole".into(),
        Buffering::Folders => "its input, to write one partition at a time".into(),
        Buffering::Sheet => "its rows, until the workbook has every sheet".into(),
        Buffering::Groups => "its input, until its groups are whole".into(),
        Buffering::Interleaving { seed } => format!("every input, to interleave them by the seed {seed}"),
        Buffering::Sessions => "its input, until its sessions are whole".into(),
        Buffering::Totals => "the totals of each group".into(),
        Buffering::TotalsAndValues => "the totals of each group, and the values that its calls need".into(),
        Buffering::TopRows(keys, limit) => format!("the first {limit} rows so far, by {}", by(keys)),
        Buffering::BuildSides(combine) => {
            let inputs = combine.steps.iter().map(|step| &combine.inputs[step.input].qualifier);
            format!("{}, to look rows up in", listed(inputs))
        }
        Buffering::Sections => "its input, until every document's sections are known".into(),
        Buffering::Regrouping(_, []) => "its input, to bring each document together".into(),
        Buffering::Regrouping(Boundary::Documents, keys) => {
            format!("its input, to sort each document by {}", by(keys))
        }
        Buffering::Regrouping(Boundary::Files, keys) => {
            format!("its input, to sort each input file by {}", by(keys))
        }
        Buffering::Sort(keys) => format!("its input, to sort it by {}", by(keys)),
        Buffering::Winners => "its input, until the winning row of each key is known".into(),
        Buffering::Console => "its output, until the run has succeeded".into(),
        Buffering::CarriedNames => "its records, until every carried column is known".into(),
        Buffering::FanOut => "its records, to write one file at a time".into(),
        Buffering::Header => "its input, until carried columns have completed the header".into(),
        Buffering::Barrier => "its input, until it is known which files or groups have failed".into(),
        Buffering::Variables => {
            format!("its input, until the variables of {} are final", awaited(plan, node))
        }
    }
}

fn awaited(plan: &Plan, node: &Node) -> String {
    listed(node.after.iter().map(|&writer| &plan.node(writer).name))
}

fn key_names(keys: impl Iterator<Item = Slot>, schema: &Schema) -> String {
    let names = listed(keys.map(|key| &schema.field(key).name));
    if names.is_empty() { "nothing: all rows are one group".to_owned() } else { names }
}

fn sort_keys(keys: &[SortKey], schema: &Schema) -> String {
    listed(keys.iter().map(|key| {
        let nulls = match key.nulls {
            NullOrder::First => " (nulls first)",
            NullOrder::Last => "",
            NullOrder::Drop => " (nulls dropped)",
        };
        format!("{}{}{nulls}", schema.field(key.slot).name, if key.descending { " desc" } else { "" })
    }))
}

fn frame_text(frame: WindowFrame) -> String {
    let bound = |rows: Option<u64>| rows.map_or("unbounded".to_owned(), |rows| rows.to_string());
    format!("{} preceding, {} following", bound(frame.preceding), bound(frame.following))
}

fn limits(split: &Split) -> String {
    let limits = [(split.max_records, "records"), (split.max_bytes, "bytes")];
    let limits = listed(limits.iter().filter_map(|(limit, unit)| Some(format!("{} {unit}", (*limit)?))));
    if limits.is_empty() { "one segment".to_owned() } else { limits }
}

pub fn listed(items: impl IntoIterator<Item = impl ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}
