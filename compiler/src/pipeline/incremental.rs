//! Checks what incremental sources mean for the whole pipeline: no run may undo an earlier one, and no node may need
//! rows that a run does not read. A sink is *fed* if an incremental source is upstream of it.

use clinker_plan::database::{DataMode, Load, SchemaMode, UnresolvedSink};
use clinker_plan::deferred::Piece;
use clinker_plan::incremental::{INCREMENT_TOKEN, StateSettings};
use clinker_plan::operators::WindowFunction;
use clinker_plan::sink::{IfExists, OutputFiles, PathPart, PathToken, Sink};
use clinker_plan::{Deferred, NodeKind};

use super::builder::GraphBuilder;
use super::settings::{PIPELINE, STATE};
use super::{ROOT, error_handling};
use crate::config::Setting;
use crate::diagnostic::{Code, Diagnostic, Loc};
use crate::model::{Report, VertexId, VertexKind};
use crate::nodes::sink::{checks, target};
use crate::nodes::source::{files, incremental};
use crate::nodes::{database, parameters, remote};

/// Returns where the state is kept, if the pipeline has an incremental source.
pub fn check(root: Setting<'_>, builder: &GraphBuilder<'_>, report: &mut Report) -> Option<StateSettings> {
    let (graph, pipeline) = (&builder.graph, root.get(ROOT::pipeline));
    let state = pipeline.get(PIPELINE::state);
    let [name, dir] = [STATE::name, STATE::dir].map(|key| parameters::path(state.get(key), report));
    let connection = remote::read(state, [state.get(STATE::dir)].into_iter(), report);
    let sources =
        graph.of_kind(VertexKind::Source).filter(|&id| incremental::is_incremental(builder.config(id)));
    let sources = sources.map(|id| (id, graph.downstream(id))).collect();
    let mut checker = Checker { builder, sources, has_state_name: name.is_some(), report };
    let dead_letters = error_handling::paths(root.get(ROOT::error_handling));
    let Some(&(first, _)) = checker.sources.first() else {
        checker.refuse_tokens(dead_letters);
        return None;
    };
    dead_letters.for_each(|(owner, path)| checker.dead_letter_path(&owner, path, first));
    graph.ids().for_each(|id| checker.vertex(id));
    let mut name = name.or_else(|| pipeline.get(PIPELINE::name).text().map(Deferred::from))?;
    // No overlay can set the name, and tenants that shared a state would pass over each other's rows.
    let channel = graph.effective.as_ref().and_then(|effective| effective.overlays.channel.as_ref());
    name.0.extend(channel.map(|id| Piece::Text(format!(".{id}"))));
    Some(StateSettings {
        database: checker.only_database().map(|target| target.connection.clone()),
        name,
        dir: dir?,
        connection,
    })
}

struct Checker<'b, 'a> {
    builder: &'b GraphBuilder<'a>,
    /// Each incremental source, and whether its records reach each vertex.
    sources: Vec<(VertexId, Vec<bool>)>,
    has_state_name: bool,
    report: &'b mut Report,
}

impl<'b> Checker<'b, '_> {
    /// Refuses `{increment}` in a pipeline that has no increments.
    fn refuse_tokens<'s>(&mut self, dead_letters: impl Iterator<Item = (String, Setting<'s>)>) {
        let graph = &self.builder.graph;
        let refusal = |path: Setting<'_>, owner: &str| {
            let message = format!("{owner}: its path has `{INCREMENT_TOKEN}`, but no source is incremental");
            path.diagnostic(Code::E400, message).help("give a source `incremental`, or remove the token")
        };
        for id in graph.of_kind(VertexKind::Sink) {
            if self.sink(id).and_then(Sink::files).is_some_and(|files| files.path.has(&PathToken::Increment))
            {
                let path = self.builder.config(id).get(target::KEYS::path);
                self.report.add(graph.in_context(id, refusal(path, &graph[id].title())));
            }
        }
        for (owner, path) in dead_letters.filter(|(_, path)| has_token(*path)) {
            self.report.add(refusal(path, &owner).unless_stored());
        }
    }

    fn dead_letter_path(&mut self, owner: &str, path: Setting<'_>, source: VertexId) {
        if path.deferred().is_some() && !has_token(path) {
            let message = format!(
                "{owner} would be replaced by each increment of {}, as its path lacks `{INCREMENT_TOKEN}`",
                self.builder.graph[source].title()
            );
            self.report.add(self.blaming(source, with_token(path.diagnostic(Code::E401, message), path)));
        }
    }

    fn vertex(&mut self, id: VertexId) {
        let Some(source) = self.source_of(id) else { return };
        let config = self.builder.config(id);
        if id == source {
            let paths = [files::KEYS::path, files::KEYS::paths, files::KEYS::glob, files::KEYS::regex];
            let keys = paths.into_iter().chain([files::KEYS::exclude, database::source::KEYS::table]);
            let varies =
                |place: &Setting<'_>| parameters::unchecked_path(*place).is_some_and(|path| varies(&path));
            if let Some(place) = keys.flat_map(|key| config.get(key).one_or_more()).find(varies) {
                self.require_state_name(id, source, place);
            }
        }
        self.refuse_lookups(id);
        let Some(sink) = self.sink(id) else { return };
        if let Some(files) = sink.files() {
            self.file_sink(id, source, files);
        } else if let Some(target) = sink.database() {
            self.database_sink(id, source, target);
        }
    }

    fn refuse_lookups(&mut self, id: VertexId) {
        let graph = &self.builder.graph;
        let (role, records) = match self.kind(id) {
            Some(NodeKind::Combine(combine)) => {
                ("an input that is not its driver", combine.driver..combine.driver + 1)
            }
            Some(NodeKind::Transform(_)) => ("the `source` of its window", 0..1),
            Some(NodeKind::Sink(_)) => {
                let references = checks::references(self.builder.config(id)).count();
                ("the node of a `references` check", 0..graph[id].input_count - references)
            }
            _ => return,
        };
        let lookups = graph.inputs(id).into_iter().enumerate().filter(|(input, _)| !records.contains(input));
        for link in lookups.filter_map(|(_, link)| link) {
            let Some(source) = self.source_of(link.from) else { continue };
            let message = format!(
                "{role} needs all its rows, but the incremental {} gives only new ones",
                graph[source].title()
            );
            let diagnostic = Diagnostic::new(Code::E403, link.reference.clone(), message).help(format!(
                "remove `incremental` from `{}`, so that each run reads it whole",
                graph[source].path
            ));
            self.add(id, source, diagnostic);
        }
    }

    fn file_sink(&mut self, id: VertexId, source: VertexId, files: &OutputFiles) {
        let (config, feeder) = (self.builder.config(id), self.builder.graph[source].title());
        let (path, if_exists) = (config.get(target::KEYS::path), config.get(target::KEYS::if_exists));
        if !files.path.has(&PathToken::Increment) && !files.path.fans_out() {
            let message =
                format!("its `path` lacks `{INCREMENT_TOKEN}`, which keeps apart the increments of {feeder}");
            self.add(id, source, with_token(path.diagnostic(Code::E401, message), path));
        }
        if files.if_exists != IfExists::Overwrite {
            let message = format!("a retry of an increment of {feeder} must overwrite just its own files");
            let diagnostic = if_exists.diagnostic(Code::E401, message);
            let fix = "write `if_exists: overwrite`; the state protects the files of earlier increments";
            self.add(id, source, diagnostic.suggest(fix, if_exists.loc(), "overwrite"));
        }
        let is_variable = |part: &PathPart| match part {
            PathPart::Text(text) | PathPart::Token { token: PathToken::StemOf(text), .. } => varies(text),
            PathPart::Token { .. } => false,
        };
        if files.path.parts.iter().any(is_variable) {
            self.require_state_name(id, source, path);
        }
    }

    fn database_sink(&mut self, id: VertexId, source: VertexId, target: &UnresolvedSink) {
        use database::sink::KEYS;
        let Load::Table(load) = &target.load else { return };
        let (graph, config) = (&self.builder.graph, self.builder.config(id));
        let feeder = graph[source].title();
        let modes = [
            (load.schema_mode == SchemaMode::Recreate)
                .then(|| (KEYS::schema_save_mode, load.schema_mode.name())),
            (target.data_mode == DataMode::Drop).then(|| (KEYS::data_save_mode, target.data_mode.name())),
        ];
        for (key, mode) in modes.into_iter().flatten() {
            let message = format!("`{mode}` would delete the rows of every earlier increment of {feeder}");
            let help = format!("remove `{key}`; to rebuild the table, run once with `--full-refresh`");
            self.add(id, source, config.get(key).diagnostic(Code::E401, message).help(help));
        }
        if load.table.has_text(INCREMENT_TOKEN) {
            let message = format!("`{INCREMENT_TOKEN}` is for the path of a file, and not for a `table`");
            let diagnostic = config.get(KEYS::table).diagnostic(Code::E400, message);
            self.add(id, source, diagnostic.help("remove it: each increment adds its rows to the one table"));
        }
        if varies(&load.table) {
            self.require_state_name(id, source, config.get(KEYS::table));
        }
        let totals = graph.ids().filter(|&total| self.kind(total).is_some_and(makes_totals));
        let mut between = totals.filter(|&total| load.upserts() && graph.downstream(total)[id.index()]);
        if let Some((total, source)) = between.find_map(|total| Some((total, self.source_of(total)?))) {
            let (title, feeder) = (graph[total].title(), graph[source].title());
            let message =
                format!("{title} sees one increment of {feeder}, whose totals replace those of earlier ones");
            let diagnostic = config
                .get(KEYS::primary_keys)
                .key_diagnostic(Code::W402, message)
                .label(graph[total].name_at.clone(), "adds up new rows only")
                .help("load the rows themselves and total them in `after_sql`, unless no group spans two increments");
            self.add(id, source, diagnostic);
        }
    }

    /// The target of a fed sink, if all those that write a database write the same. Several must all upsert.
    fn only_database(&mut self) -> Option<&'b UnresolvedSink> {
        let graph = &self.builder.graph;
        let fed = graph.ids().filter_map(|id| Some((id, self.source_of(id)?, self.sink(id)?.database()?)));
        let fed: Vec<_> = fed.collect();
        for &(id, source, target) in &fed {
            let Some(&(other, ..)) = fed.iter().find(|(.., other)| other.connection != target.connection)
            else {
                return Some(target);
            };
            if !matches!(&target.load, Load::Table(load) if load.upserts()) {
                let message = format!(
                    "a retry could repeat rows of {}: {} writes another database, and the two cannot commit together",
                    graph[source].title(),
                    graph[other].title()
                );
                let diagnostic = Diagnostic::new(Code::E402, graph[id].name_at.clone(), message)
                    .label(graph[other].name_at.clone(), "has other connection keys")
                    .help("upsert into a `table` with `primary_keys`; or, for one database, write the same keys in both");
                self.add(id, source, diagnostic);
            }
        }
        None
    }

    fn require_state_name(&mut self, id: VertexId, source: VertexId, place: Setting<'_>) {
        if !self.has_state_name {
            let message = format!(
                "this differs from run to run, so the incremental {} needs `pipeline.state.name`",
                self.builder.graph[source].title()
            );
            let help = "put the variable in the name, as in `state: { name: \"orders-{vars.tenant}\" }`, for a state for \
                        each value; or write a fixed name, for one state";
            self.add(id, source, place.diagnostic(Code::E404, message).help(help));
        }
    }

    /// Reports a mistake of the vertex `id` that is one because `source` is incremental.
    fn add(&mut self, id: VertexId, source: VertexId, diagnostic: Diagnostic<Loc>) {
        self.report.add(self.builder.graph.about(id, self.blaming(source, diagnostic)));
    }

    fn blaming(&self, source: VertexId, diagnostic: Diagnostic<Loc>) -> Diagnostic<Loc> {
        diagnostic
            .label(self.builder.config(source).get(incremental::KEY).key_loc(), "reads only what is new")
    }

    /// The first incremental source whose records reach `id`.
    fn source_of(&self, id: VertexId) -> Option<VertexId> {
        self.sources.iter().find(|(_, reaches)| reaches[id.index()]).map(|&(source, _)| source)
    }

    fn kind(&self, id: VertexId) -> Option<&'b NodeKind> {
        self.builder.graph[id].checked.as_ref()?.lowered.kind.as_ref()
    }

    fn sink(&self, id: VertexId) -> Option<&'b Sink> {
        if let NodeKind::Sink(sink) = self.kind(id)? { Some(sink) } else { None }
    }
}

/// Whether a node of this kind adds up rows. A window that only picks among them, as to keep the latest, does not.
fn makes_totals(kind: &NodeKind) -> bool {
    use WindowFunction::{Avg, Count, CumulativeMax, CumulativeMin, CumulativeSum, Rows, Sum};
    match kind {
        NodeKind::Aggregate(_) => true,
        NodeKind::Transform(transform) => {
            let windows = transform.window.iter().filter(|window| window.on.is_none());
            windows.flat_map(|window| &window.calls).any(|call| {
                matches!(
                    call.function,
                    Rows | Count | Sum | Avg | CumulativeSum | CumulativeMin | CumulativeMax
                )
            })
        }
        _ => false,
    }
}

fn varies(text: &Deferred) -> bool {
    text.literal().is_none()
}

fn has_token(path: Setting<'_>) -> bool {
    path.deferred().is_some_and(|path| path.has_text(INCREMENT_TOKEN))
}

/// Shows `path` with `{increment}` before its extension.
fn with_token(diagnostic: Diagnostic<Loc>, path: Setting<'_>) -> Diagnostic<Loc> {
    let text = path.deferred().unwrap_or_default().to_string();
    let name_start = text.rfind(['/', '}']).map_or(0, |at| at + 1);
    let (stem, extension) =
        text.split_at(text[name_start..].find('.').map_or(text.len(), |dot| name_start + dot));
    diagnostic.help(format!("write the path as {:?}", format!("{stem}_{INCREMENT_TOKEN}{extension}")))
}
