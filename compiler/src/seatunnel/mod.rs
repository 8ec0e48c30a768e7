//! The second front end: an Apache SeaTunnel batch job, lowered to the nodes that a pipeline has.
//!
//! [`tree`] turns HOCON into the tree that YAML gives, [`wiring`] finds the graph, and each plugin is then lowered
//! over the [`DataSet`] that it reads.

mod assert;
mod fake;
mod file_formats;
mod file_stores;
mod first_file;
mod folder;
mod http;
mod jdbc;
mod keys;
mod local_file;
mod nodes;
mod placeholders;
mod resolve;
mod schema;
mod sql;
mod table;
mod terms;
mod transforms;
mod tree;
mod wiring;

use std::sync::Arc;

use clinker_grammar::Span;
use clinker_plan::assertions::Assertions;
use clinker_plan::errors::ErrorHandling;
use clinker_plan::sink::Destination;
use clinker_plan::{Name, NodeId, Place, Settings};

pub use self::keys::{ALLOW, JOB};
use self::nodes::{LoweredPlugin, Nodes, console};
pub use self::sql::OPTIONS as SQL_OPTIONS;
use self::table::DataSet;
pub use self::transforms::{REPLACE_OPTIONS, SPLIT_OPTIONS};
pub use self::tree::job_tree;
pub use self::wiring::title;
use crate::config::{Document, Key, Presence, Setting, validate};
use crate::db::{self, Db, Disk, Options, Unit};
use crate::diagnostic::{Code, Diagnostic, Fix, Loc, SourceText};
use crate::model::{
    Analysis, CheckedNode, PlanSettings, Report, SourceNeedingSchema, Stream, UnseenFiles, VertexKind,
};
use crate::nodes::allow;
use crate::pipeline;

/// What a plugin is lowered against.
struct Plugin<'a> {
    config: Setting<'a>,
    /// Its node's name.
    name: &'a Name,
    /// The names of the data sets that it reads.
    inputs: Vec<Name>,
    env: Setting<'a>,
    options: &'a Options,
    db: &'a dyn Db,
    disk: Disk,
    lines: Lines<'a>,
    needing_schema: &'a mut Vec<SourceNeedingSchema>,
    unseen_files: &'a mut Vec<UnseenFiles>,
    report: Report,
}

#[derive(Clone, Copy)]
struct Lines<'a> {
    source: &'a SourceText,
    spans: &'a [Span],
}

impl Lines<'_> {
    fn of(self, setting: Setting<'_>) -> Place {
        Place { file: 0, line: self.source.line(self.spans[setting.index()].start) }
    }
}

/// The options that hold a pattern for dates and times.
pub const DATE_PATTERNS: [Key; 4] = [
    local_file::DATES::date_format,
    local_file::DATES::datetime_format,
    local_file::DATES::time_format,
    folder::OPTIONS::filename_time_format,
];

/// The plugins of the job `root`, in the order of their vertices.
pub fn plugins(root: Setting<'_>) -> impl Iterator<Item = Setting<'_>> {
    keys::SECTIONS.into_iter().flat_map(move |(section, _)| root.get(section).items())
}

/// Checks and lowers the job of `unit`, whose text is readable.
pub fn check(db: &dyn Db, unit: Unit, analysis: &mut Analysis) {
    let (tree, source, options) = (job_tree(db, unit), &db::text(db, unit.file(db)).source, unit.options(db));
    let (document, lines) = (tree.document(), Lines { source, spans: &tree.tree.spans });
    let (root, report) = (document.root(&JOB), &mut analysis.report);
    let env = root.get(keys::ROOT::env);
    analysis.header = header(env, source, options, report);
    let (mut graph, plugins) = wiring::graph(root, report);
    let (mut nodes, mut outputs) = (Nodes::default(), vec![None::<(NodeId, Arc<DataSet>)>; graph.len()]);
    for id in graph.flow_order() {
        let index = id.index();
        let (vertex, written, mut report) = (&graph[id], plugins[&id], Report::default());
        nodes.begin(&vertex.path, index, lines.of(written));
        let inputs = graph.inputs(id).into_iter().map(|link| {
            let from = link?.from;
            outputs[from.index()].clone().map(|(id, table)| (graph[from].name.clone(), id, table))
        });
        let input = inputs
            .collect::<Option<Vec<_>>>()
            .and_then(|inputs| nodes.union(&inputs, written.get(keys::INPUT), &mut report));
        let table = input.as_ref().map(|(_, table)| &**table);
        let own = (vertex.kind == VertexKind::Sink)
            .then(|| placeholders::filled(tree, written, table, options, &mut report));
        let config = own.as_ref().map_or(written, |own: &Document<'_>| own.at(vertex.item, written.declared));
        let is_understood = validate_plugin(config, options, &mut report);
        report.allowed = allow::allowed(config.get(ALLOW), &mut report);
        let validated = report.diagnostics.len();
        let inputs = graph.producers(id).map(|from| graph[from].name.clone()).collect();
        let mut plugin = Plugin {
            config,
            name: &vertex.path,
            inputs,
            env,
            options,
            db,
            disk: unit.disk(db),
            lines,
            needing_schema: &mut analysis.needing_schema,
            unseen_files: &mut analysis.unseen_files,
            report,
        };
        let lowered = plugin.lower(vertex.kind, table).filter(|_| is_understood);
        outputs[index] = lowered.and_then(|lowered| nodes.add(lowered, input));
        if !is_understood {
            let is_about_a_missing_option = |found: &mut Diagnostic<Loc>| {
                matches!(found.code, Code::E503 | Code::E511 | Code::E752 | Code::E754)
            };
            plugin.report.diagnostics.extract_if(validated.., is_about_a_missing_option).for_each(drop);
        }

        let mut report = plugin.report;
        report.prefix_messages(|| wiring::title(vertex, written));
        let stream = outputs[index]
            .as_ref()
            .map(|(_, table)| Arc::new(Stream { schema: table.schema(), ..Stream::default() }));
        graph[id].checked = Some(Arc::new(CheckedNode {
            lowered: crate::model::Lowered { stream, ..Default::default() },
            report,
        }));
    }
    let file: Arc<std::path::Path> = source.path.as_path().into();
    report.diagnostics.extend(
        tree.diagnostics.iter().map(|found| located(found, |span| Loc::Text { file: file.clone(), span })),
    );
    report.variables.extend(tree.environment.clone());
    report
        .variables
        .extend(tree.given.iter().map(|(name, value)| (format!("{}{name}", Options::GIVEN), value.clone())));
    if !tree.balanced {
        // Entries may stand in the wrong object, and what is said of them would mislead. Completion still asks.
        let is_telling = |found: &Diagnostic<Loc>| found.code == Code::E800 || found.expected.is_some();
        report.diagnostics.retain(is_telling);
        for id in graph.ids() {
            let checked = graph[id].checked.as_mut().and_then(Arc::get_mut);
            checked.into_iter().for_each(|checked| checked.report.diagnostics.retain(is_telling));
        }
    }
    analysis.lowered = nodes.finish();
    // No plan may lack a plugin.
    analysis.header.take_if(|_| outputs.iter().any(Option::is_none));
    analysis.graph = graph;
}

/// Returns `false` if an option that is misspelt or unsupported leaves it open what the plugin would do. What it
/// then seems to lack is not reported, and nothing downstream is checked.
fn validate_plugin(config: Setting<'_>, options: &Options, report: &mut Report) -> bool {
    validate(config, "it", report);
    let is_refused = |name: &str| {
        let key = config.keys().find(|key| key.name == name);
        key.is_some_and(|key| config.get(*key).is_given() && matches!(key.presence, Presence::Refused(_)))
    };
    let format = config.get(file_formats::FORMAT);
    let has_foreign_format = format.word() != format.text();
    let has_substitute = keys::SUBSTITUTES.into_iter().any(is_refused);
    report.diagnostics.retain(|found| match found.code {
        Code::E503 => !has_substitute,
        Code::W800 => !has_foreign_format,
        _ => true,
    });
    let has_slip = !options.stored && report.diagnostics.iter().any(|found| found.code == Code::E502);
    !(has_foreign_format || has_substitute || has_slip)
}

fn header(
    env: Setting<'_>,
    source: &SourceText,
    options: &Options,
    report: &mut Report,
) -> Option<PlanSettings> {
    let mode = env.get(keys::ENV::job_mode);
    env.given().inspect(|env| validate(*env, "it", report));
    if let Some(text) = mode.text().filter(|text| !text.eq_ignore_ascii_case("batch")) {
        let message = format!("the `job.mode` `{text}` is unsupported: only batch jobs run");
        report.add(mode.diagnostic(Code::E801, message).suggest("write `BATCH`", mode.loc(), "BATCH"));
    }
    report.prefix_messages(|| "env".to_owned());
    for name in options.variables.keys().filter(|name| placeholders::is_reserved(name)) {
        let at = Loc::Text { file: source.path.as_path().into(), span: Span::default() };
        let message = format!("`-i` cannot set `{name}`, which stands for a part of a sink's input");
        report.add(Diagnostic::new(Code::E802, at, message).help("give the variable another name"));
    }
    let stem = source.path.file_stem().unwrap_or_default().to_string_lossy();
    Some(PlanSettings {
        name: env.get(keys::ENV::job_name).text().unwrap_or(&stem).to_owned(),
        settings: settings(env),
        vars: Vec::new(),
        errors: ErrorHandling::default(),
    })
}

fn settings(env: Setting<'_>) -> Settings {
    Settings { confines_paths: false, ..pipeline::default_settings(env) }
}

fn located(found: &Diagnostic<Span>, at: impl Fn(Span) -> Loc) -> Diagnostic<Loc> {
    let fix = found.fix.as_ref().map(|fix| Fix {
        title: fix.title.clone(),
        edits: fix.edits.iter().map(|(span, text)| (at(*span), text.clone())).collect(),
        map_to_list: None,
        certain: fix.certain,
    });
    found.map(at(found.labels[0].at), fix, |span| Some(at(*span)))
}

impl Plugin<'_> {
    /// `None` after a mistake here or upstream.
    fn lower(&mut self, kind: VertexKind, input: Option<&DataSet>) -> Option<LoweredPlugin> {
        match (kind, self.config.variant()?) {
            (VertexKind::Source, "FakeSource") => fake::lower(self),
            (VertexKind::Source, "LocalFile" | "S3File" | "SftpFile") => local_file::lower(self),
            (VertexKind::Source, "Http") => http::lower(self),
            (VertexKind::Source, _) => jdbc::source(self),
            (VertexKind::Transform, "Sql") => sql::lower(self, input),
            (VertexKind::Transform, name) => transforms::lower(self, name, input?),
            (_, "LocalFile" | "S3File" | "SftpFile") => folder::lower(self, input),
            (_, "Jdbc") => jdbc::sink(self, input),
            (_, "Assert") => assert::lower(self, input?),
            _ => {
                let input = input?;
                let destination = if self.config.get(keys::CONSOLE_OPTIONS::log_print_data).flag() {
                    console(input)
                } else {
                    Destination::Assert(Assertions::default())
                };
                Some(LoweredPlugin::sink(input, &input.all(), destination))
            }
        }
    }
}
