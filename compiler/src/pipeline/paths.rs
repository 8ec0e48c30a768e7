//! Checks the data paths that are known before the run: none leaves its folder, no two outputs are one file, and
//! none replaces a file of the user's own.

use std::path::{Path, PathBuf};

use clinker_plan::remote::StoreConnection;
use clinker_plan::url::{self, Url, Usage};
use clinker_semantics::paths::{OutputKind, OutputPaths, ProtectedFiles, Protection, confine};

use super::settings::{METRICS, PIPELINE, STATE};
use super::{ROOT, error_handling, workbooks};
use crate::config::Setting;
use crate::db::{Db, Unit};
use crate::diagnostic::{Code, Diagnostic, Loc};
use crate::model::{Graph, Need, Report};
use crate::nodes::remote;
use crate::nodes::source::files::check_local;

struct OutputFile {
    owner: String,
    path: String,
    connection: Option<StoreConnection>,
    at: Loc,
    is_sink: bool,
}

/// Checks the paths that a pipeline writes, which must not replace a file that it uses.
pub fn check(db: &dyn Db, unit: Unit, root: Setting<'_>, graph: &Graph, report: &mut Report) {
    unit.disk(db).depend(db);
    let options = unit.options(db);
    let mut protected = ProtectedFiles::default();
    let reports = graph.reports().map(|(_, report)| report);
    let used = reports.chain([&*report]).flat_map(|report| report.files.values().map(|path| &**path));
    used.chain([unit.file(db).path(db), &options.root().join("clinker.toml")])
        .for_each(|path| protected.add_definition(path));
    for setting in error_handling::paths(root.get(ROOT::error_handling)).map(|(_, setting)| setting) {
        remote::check_url(setting, &setting.deferred().unwrap_or_default(), Usage::Output, report);
    }
    let spool = root.get(ROOT::pipeline).get(PIPELINE::metrics).get(METRICS::spool_dir);
    check_local(spool, report);
    let state_dir = root.get(ROOT::pipeline).get(PIPELINE::state).get(STATE::dir);
    remote::check_url(state_dir, &state_dir.deferred().unwrap_or_default(), Usage::Folder, report);

    let further_sheets = workbooks::check(graph, report);

    let (mut places, dead_letter_connection) = (Places::default(), connection_of(report));
    let mut is_confined = |owner: &str, path: &str, base: &Path, at: &Loc| {
        if let Some(url) = Url::parse(path, Usage::Input) {
            return url.is_ok();
        }
        let escape = confine(path, base, options.allow_absolute_paths).err();
        let diagnostic = escape.map(|escape| {
            Diagnostic::new(Code::Security, at.clone(), format!("{owner}: {}", escape.message))
                .help(escape.help)
        });
        diagnostic.map(|diagnostic| report.add(diagnostic)).is_none()
    };
    let mut outputs = Vec::new();
    for (id, found) in graph.reports() {
        for (need, at) in &found.needs {
            let (owner, at) = (graph[id].title(), graph[id].place(at));
            match need {
                Need::InputPath(path) if is_confined(&owner, path, &options.input_base, &at) => {
                    protected.add(
                        &places.of(&options.input_base, path, connection_of(found)),
                        Protection::Input,
                        format!("the file of {owner}"),
                    );
                }
                Need::OutputPath { path, exact }
                    if is_confined(&owner, path, &options.output_base, &at)
                        && *exact
                        && !further_sheets.contains(&id) =>
                {
                    let connection = connection_of(found);
                    outputs.push(OutputFile { owner, path: path.clone(), connection, at, is_sink: true });
                }
                _ => {}
            }
        }
    }
    for (owner, setting) in error_handling::paths(root.get(ROOT::error_handling)) {
        let path = setting.deferred().and_then(|path| error_handling::with_channel(path, graph).literal());
        let at = setting.loc();
        let path = path.filter(|path| is_confined(&owner, path, &options.output_base, &at));
        outputs.extend(path.map(|path| OutputFile {
            owner,
            path,
            connection: dead_letter_connection.clone(),
            at,
            is_sink: false,
        }));
    }
    if let Some(path) = spool.deferred().and_then(|path| path.literal()) {
        is_confined("`spool_dir`", &path, &options.output_base, &spool.loc());
    }
    if let Some(path) = state_dir.given().and_then(Setting::deferred).and_then(|path| path.literal()) {
        is_confined("`state.dir`", &path, &options.output_base, &state_dir.loc());
    }

    // The check of all channels compares these too.
    for OutputFile { path, at, .. } in outputs.iter().filter(|output| !output.is_sink) {
        report.needs.push((Need::OutputPath { path: path.clone(), exact: true }, at.clone()));
    }

    let mut destinations = OutputPaths::default();
    for mut output in outputs {
        let path = places.of(&options.output_base, &output.path, output.connection.take());
        output.path = url::shown(&output.path).into_owned();
        let kind = if output.is_sink { OutputKind::Records } else { OutputKind::Auxiliary };
        // A stored plan's files are not on disk, and a run checks every path again.
        if !options.stored
            && let Err(conflict) = protected.check(&output.owner, kind, &path, &output.path)
        {
            report.add(Diagnostic::new(Code::E530, output.at.clone(), conflict.message).help(conflict.help));
        }
        match destinations.get(&path) {
            Some(first) => report.add(collision(first, &output)),
            None => destinations.insert(&path, output),
        }
    }
}

/// Gives each file a path that is equal to another's if the text shows them to be one.
#[derive(Default)]
struct Places {
    /// The ways of reaching a URL so far: the keys as written, and the user whose home folder it starts in.
    connections: Vec<(Option<StoreConnection>, Option<String>)>,
}

impl Places {
    fn of(&mut self, base: &Path, path: &str, connection: Option<StoreConnection>) -> PathBuf {
        let Some(Ok(url)) = Url::parse(path, Usage::Input) else { return base.join(path) };
        let way = (connection, url.home_of().map(str::to_owned));
        let number = self.connections.iter().position(|known| *known == way).unwrap_or_else(|| {
            self.connections.push(way);
            self.connections.len() - 1
        });
        format!("{}/{}", url.mounted(number, number), url.key).into()
    }
}

fn connection_of(report: &Report) -> Option<StoreConnection> {
    report
        .needs
        .iter()
        .find_map(|(need, _)| if let Need::Connection(keys) = need { Some(keys.clone()) } else { None })
}

fn collision(first: &OutputFile, second: &OutputFile) -> Diagnostic<Loc> {
    let code = if first.is_sink || second.is_sink { Code::E322 } else { Code::E318 };
    let file = if first.path == second.path {
        format!("`{}`", first.path)
    } else {
        format!("`{}` and `{}` name it both", first.path, second.path)
    };
    Diagnostic::new(
        code,
        second.at.clone(),
        format!("{} and {} write the same file: {file}", first.owner, second.owner),
    )
    .here(format!("{} writes it", second.owner))
    .label(first.at.clone(), format!("{} writes it too", first.owner))
    .help("give one of them another `path`")
}
