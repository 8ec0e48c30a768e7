//! Puts the checked nodes together as a plan.

use std::collections::BTreeMap;
use std::path::Path;

use clinker_grammar::Span;
use clinker_plan::Location;
use clinker_plan::analysis::parquet::{self, Doubt};
use clinker_plan::analysis::{columns, scales, types};
use clinker_plan::container::Sources;
use clinker_plan::expr::{Action, Site, Statement};
use clinker_plan::node::LogWhen;
use clinker_plan::operators::Summary;
use clinker_plan::sink::Destination;
use clinker_plan::{Node, NodeId, NodeKind, Place, Plan, PortRef};
use foldhash::HashMap;

use super::{Locator, sections};
use crate::config::{Document, Setting};
use crate::db::{Db, File, Unit};
use crate::diagnostic::{Loc, Owner};
use crate::model::{Analysis, Report, VertexId, sealing};
use crate::nodes::reshape::{MUTATE, SYNTHESIZE};
use crate::nodes::sink::checks;
use crate::nodes::transform::log::EVENT;
use crate::nodes::transform::validations::VALIDATION;
use crate::nodes::{self, NODE, aggregate, combine, cull, envelope, reshape, route, transform};

/// A plan, the sources to store with it, and what only the whole of it has shown.
pub struct Assembled {
    pub plan: Plan,
    pub sources: Sources,
    pub doubts: Vec<Doubt>,
}

/// Builds the plan. `None` if the analysis found an error.
pub fn assemble(db: &dyn Db, unit: Unit, analysis: &Analysis) -> Option<Assembled> {
    let header = analysis.header.as_ref()?;
    let (graph, ids) = (&analysis.graph, ids(analysis)?);
    let by_name: HashMap<&str, NodeId> =
        graph.vertices().map(|(id, vertex)| (&*vertex.path, ids[id.index()])).collect();
    let (files, declared) = (files(db, unit, analysis)?, graph.declared_order());
    let paths = Vec::from_iter(files.iter().map(|(_, file)| file.path(db)));
    let (mut locator, mut nodes) = (Locator::new(db, unit, graph), analysis.lowered.clone());
    for id in planned(analysis) {
        let vertex = &graph[id];
        let environment = vertex.call.is_none().then(|| &unit.options(db).environment);
        let document = Document::new(graph.own_items(db, unit, id), Owner::Node, environment);
        let mut places = Places { locator: &mut locator, vertex: id, paths: &paths };
        let lowered = &vertex.checked.as_ref()?.lowered;
        let stream = lowered.stream.as_ref()?;
        let inputs = graph.inputs(id).into_iter().map(|link| {
            let link = graph.past_ports(link?)?;
            Some(PortRef { node: ids[link.from.index()], port: link.port })
        });
        let mut node = Node {
            name: vertex.path.clone(),
            place: places.of(&vertex.name_at),
            declared: declared[id.index()] as u32,
            inputs: inputs.collect::<Option<_>>()?,
            after: graph.awaited_by(id).iter().map(|earlier| ids[earlier.index()]).collect(),
            schema: sealing::unsealed(&stream.schema, |_| true),
            column_types: Vec::new(),
            kind: lowered.kind.clone()?,
        };
        places.fill(&mut node.kind, nodes::config(document.root(&NODE)));
        if let NodeKind::Sink(sink) = &mut node.kind
            && let Destination::Bytes(output) = &mut sink.destination
            && let Location::Files(files) = &mut output.location
        {
            files.sources = stream.file_sources().map(|name| by_name[&**name]).collect();
        }
        if let Some(merge) = lowered.merge.clone() {
            let referenced = node.inputs.split_off(merge.layouts.len());
            // A sink is no call, so no other node has this name.
            nodes.push(Node {
                name: format!("{}.input", node.name).into(),
                kind: NodeKind::Merge(merge),
                ..node.clone()
            });
            node.inputs = vec![PortRef { node: NodeId(nodes.len() as u32 - 1), port: 0 }];
            node.inputs.extend(referenced);
        }
        nodes.push(node);
    }
    sections::mark_used(&mut nodes, graph, &ids);
    sections::mark_messages(&mut nodes);

    let mut errors = header.errors.clone();
    for own in errors.dead_letters.iter_mut().flat_map(|config| &mut config.per_source) {
        own.source = ids[own.source.index()];
    }
    for own in errors.dead_letters.iter_mut().flat_map(|config| &mut config.rejects) {
        own.source = ids[own.source.index()];
    }
    let mut hash = blake3::Hasher::new();
    for file in [unit.file(db)].into_iter().chain(graph.layers().iter().map(|layer| layer.file)) {
        hash.update(file.bytes(db).as_ref().ok()?);
    }
    let sources = Sources {
        files: files
            .into_iter()
            .map(|(name, file)| Some((name, file.bytes(db).clone().ok()?)))
            .collect::<Option<_>>()?,
        variables: reports(analysis).flat_map(|report| report.variables.clone()).collect(),
    };
    let mut plan = Plan {
        name: header.name.clone(),
        files: sources.files.iter().map(|(name, _)| name.clone()).collect(),
        source_hash: hash.finalize().into(),
        overlays: graph.effective.as_ref().map(|effective| effective.overlays.clone()).unwrap_or_default(),
        settings: header.settings.clone(),
        vars: header.vars.clone(),
        errors,
        nodes,
    };
    types::infer(&mut plan);
    let scales = scales::infer(&mut plan);
    let doubts = parquet::choose_types(&mut plan, &scales);
    columns::mark_computed(&mut plan);
    Some(Assembled { plan, sources, doubts })
}

/// The id of each vertex. A sink's own merge takes the one before it.
fn ids(analysis: &Analysis) -> Option<Vec<NodeId>> {
    let (mut ids, mut next) = (vec![NodeId(0); analysis.graph.len()], 0);
    for id in planned(analysis) {
        next += u32::from(analysis.graph[id].checked.as_ref()?.lowered.merge.is_some());
        ids[id.index()] = NodeId(next);
        next += 1;
    }
    Some(ids)
}

/// The vertices that become nodes of the plan, in flow order.
fn planned(analysis: &Analysis) -> impl Iterator<Item = VertexId> {
    analysis.order.iter().copied().filter(|&id| analysis.graph[id].kind.is_planned())
}

fn reports(analysis: &Analysis) -> impl Iterator<Item = &Report> {
    analysis.graph.reports().map(|(_, report)| report).chain([&analysis.report])
}

/// Each file that was read, by the name that a plan stores it under. The pipeline's own is the first.
pub fn files(db: &dyn Db, unit: Unit, analysis: &Analysis) -> Option<Vec<(String, File)>> {
    let others: BTreeMap<_, _> = reports(analysis).flat_map(|report| &report.files).collect();
    let own = (unit.file(db).path(db).file_name()?.to_string_lossy().into_owned(), unit.file(db));
    Some(
        [own]
            .into_iter()
            .chain(others.into_iter().map(|(name, path)| (name.clone(), db.file(path))))
            .collect(),
    )
}

/// Finds the source lines of one node's parts.
struct Places<'l, 'a> {
    locator: &'l mut Locator<'a>,
    vertex: VertexId,
    /// The paths of the plan's files.
    paths: &'l [&'l Path],
}

impl Places<'_, '_> {
    fn of(&mut self, loc: &Loc) -> Place {
        let Some(at) = self.locator.locate(Some(self.vertex), loc) else { return Place::default() };
        let file = self.paths.iter().position(|path| **path == *at.file.path).unwrap_or(0);
        Place { file: file as u32, line: at.file.line(at.span.start) }
    }

    /// Gives every piece of CXL in the node its line.
    fn fill(&mut self, kind: &mut NodeKind, config: Setting<'_>) {
        match kind {
            NodeKind::Transform(transform) => {
                self.statements(&mut transform.program.statements, config.get(transform::CONFIG::cxl));
                for (validation, item) in
                    transform.validations.iter_mut().zip(config.get(transform::CONFIG::validations).items())
                {
                    self.site(&mut validation.check.site, item.get(VALIDATION::check));
                }
                for (event, item) in transform.log.iter_mut().zip(config.get(transform::CONFIG::log).items())
                {
                    if let LogWhen::PerRecord { condition: Some(condition), .. } = &mut event.when {
                        self.site(&mut condition.site, item.get(EVENT::condition));
                    }
                }
            }
            NodeKind::Route(route) => {
                for (condition, (_, text)) in
                    route.conditions.iter_mut().zip(config.get(route::CONFIG::conditions).pairs())
                {
                    self.site(&mut condition.site, text);
                }
            }
            NodeKind::Aggregate(aggregate) => {
                self.summary(&mut aggregate.summary, config.get(aggregate::CONFIG::cxl))
            }
            NodeKind::Combine(combine) => {
                self.site(&mut combine.site, config.get(combine::CONFIG::where_));
                let dropping = config.get(combine::CONFIG::on_miss).given();
                combine.drop_place =
                    self.of(&dropping.unwrap_or(config.get(combine::CONFIG::match_)).key_loc());
                self.statements(&mut combine.body.statements, config.get(combine::CONFIG::cxl));
            }
            NodeKind::Cull(cull) => {
                for (rule, item) in cull.rules.iter_mut().zip(config.get(cull::CONFIG::rules).items()) {
                    self.summary(rule, item.get(cull::RULE::drop_group_when));
                }
            }
            NodeKind::Reshape(reshape) => {
                for (rule, item) in reshape.rules.iter_mut().zip(config.get(reshape::CONFIG::rules).items()) {
                    self.site(&mut rule.when.site, item.get(reshape::RULE::when));
                    let values = rule
                        .set
                        .iter_mut()
                        .chain(rule.synthesize.iter_mut().flat_map(|new| &mut new.overrides));
                    let texts = item
                        .get(reshape::RULE::mutate)
                        .get(MUTATE::set)
                        .pairs()
                        .chain(item.get(reshape::RULE::synthesize).get(SYNTHESIZE::overrides).pairs());
                    values.zip(texts).for_each(|((_, value), (_, text))| self.site(&mut value.site, text));
                }
            }
            NodeKind::Envelope(envelope) => {
                let texts = |key| config.get(key).pairs().flat_map(|(_, fields)| fields.pairs());
                let values = envelope.header.iter_mut().flat_map(|(_, fields)| fields);
                values
                    .zip(texts(envelope::CONFIG::header))
                    .for_each(|((_, value), (_, text))| self.site(&mut value.site, text));
                let totals = envelope.footer.iter_mut().flat_map(|(_, fields)| fields);
                totals
                    .zip(texts(envelope::CONFIG::footer))
                    .for_each(|((_, total), (_, text))| self.summary(total, text));
            }
            NodeKind::Source(source) => {
                if let Some(filter) = source.partition_filter_mut() {
                    self.site(&mut filter.site, config.get(nodes::source::files::KEYS::partition_filter));
                }
            }
            NodeKind::Sink(sink) => {
                if let Some(test) = sink.destination.delete_when_mut() {
                    self.site(&mut test.site, config.get(nodes::database::merge::KEYS::delete_when));
                }
                let list = sink.checks.iter_mut().flat_map(|checks| &mut checks.list);
                for (check, item) in list.zip(config.get(checks::KEYS::checks).items()) {
                    check
                        .summary_mut()
                        .into_iter()
                        .for_each(|own| self.summary(own, item.get(checks::CHECK::check)));
                }
            }
            NodeKind::Merge(_) | NodeKind::Sort(_) | NodeKind::Unpivot(_) => {}
        }
    }

    fn summary(&mut self, summary: &mut Summary, text: Setting<'_>) {
        self.statements(&mut summary.per_row, text);
        self.statements(&mut summary.per_group, text);
        summary.calls.iter_mut().for_each(|call| self.site(&mut call.site, text));
    }

    fn statements(&mut self, statements: &mut [Statement], text: Setting<'_>) {
        for statement in statements {
            self.site(&mut statement.site, text);
            if let Action::Each { body, .. } = &mut statement.action {
                self.statements(body, text);
            }
        }
    }

    fn site(&mut self, site: &mut Site, text: Setting<'_>) {
        site.place = self.of(&text.loc().within(Span { start: site.offset, end: site.offset + 1 }));
    }
}
