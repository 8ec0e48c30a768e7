//! Finds the files and tables that several channels of a pipeline would write in turn, each over the last.

use std::collections::{BTreeMap, BTreeSet};

use clinker_plan::database::{DataMode, Load, SchemaMode};
use clinker_plan::sink::{PathPart, PathToken, Sink};
use clinker_plan::{NodeKind, url};

use super::{Locator, analyse};
use crate::db::{Db, Unit};
use crate::diagnostic::{Affected, Code, Diagnostic, FileSpan, Loc};
use crate::model::{Analysis, Need, Report};

/// What a run replaces whole.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Output<'a> {
    File(&'a str),
    Table { connection: String, name: String },
}

/// One channel's sink, or its dead letters.
struct Writer<'a> {
    channel: &'a str,
    inputs: BTreeSet<&'a str>,
    at: FileSpan,
}

/// A warning for each output that channels among `units` replace though they read different files. Those that read the
/// same may be variants of one job, of which only one is run.
pub fn warnings(db: &dyn Db, units: &[Unit]) -> Vec<Diagnostic> {
    let mut writers = BTreeMap::<Output<'_>, Vec<Writer<'_>>>::new();
    for &unit in units {
        let Analysis { graph, report, diagnostics, .. } = analyse(db, unit);
        let Some(channel) = unit.options(db).selection.channel.as_deref() else { continue };
        if diagnostics.iter().any(Diagnostic::is_error) || report.allowed.contains(&Code::W121) {
            continue;
        }
        let needs = graph.reports().flat_map(|(_, report)| &report.needs);
        let inputs = BTreeSet::from_iter(
            needs.filter_map(|(need, _)| if let Need::InputPath(path) = need { Some(&**path) } else { None }),
        );
        let mut outputs = Vec::from_iter(files(report).map(|(file, at)| (file, None, at)));
        for (id, report) in graph.reports().filter(|&(id, _)| !graph.allows(id, Code::W121)) {
            let kind = graph[id].checked.as_ref().and_then(|checked| checked.lowered.kind.as_ref());
            let Some(NodeKind::Sink(sink)) = kind else { continue };
            outputs
                .extend(files(report).filter(|_| has_one_path(sink)).map(|(file, at)| (file, Some(id), at)));
            outputs.extend(emptied_table(sink).map(|table| (table, None, &graph[id].name_at)));
        }
        for (output, vertex, at) in outputs {
            let at = Locator::new(db, unit, graph).locate(vertex, at);
            writers.entry(output).or_default().extend(at.map(|at| Writer {
                channel,
                inputs: inputs.clone(),
                at,
            }));
        }
    }
    writers.retain(|_, writers| writers.iter().any(|writer| writer.inputs != writers[0].inputs));
    writers.into_iter().map(|(output, writers)| warning(&output, &writers)).collect()
}

fn files(report: &Report) -> impl Iterator<Item = (Output<'_>, &Loc)> {
    report.needs.iter().filter_map(|(need, at)| match need {
        Need::OutputPath { path, exact: true } => Some((Output::File(path), at)),
        _ => None,
    })
}

/// Whether no token tells the files of two runs apart.
fn has_one_path(sink: &Sink) -> bool {
    let is_fixed = |part: &PathPart| {
        matches!(
            part,
            PathPart::Text(_) | PathPart::Token { token: PathToken::Increment | PathToken::StemOf(_), .. }
        )
    };
    sink.files().is_some_and(|files| files.path.parts.iter().all(is_fixed))
}

fn emptied_table(sink: &Sink) -> Option<Output<'static>> {
    let target = sink.database()?;
    let Load::Table(load) = &target.load else { return None };
    let empties = target.data_mode == DataMode::Drop || load.schema_mode == SchemaMode::Recreate;
    // The environment may give each channel another database.
    let is_fixed = target.connection.url.as_ref().is_some_and(|url| url.literal().is_some());
    let name = load.table.literal().filter(|_| empties && is_fixed)?;
    Some(Output::Table { connection: format!("{:?}", target.connection), name })
}

fn warning(output: &Output<'_>, writers: &[Writer<'_>]) -> Diagnostic {
    let (act, remedy) = match output {
        Output::File(path) => (format!("writes `{}`", url::shown(path)), "put `{channel}` in the path"),
        Output::Table { name, .. } => (format!("refills the table `{name}`"), "give each its own `table`"),
    };
    let message = format!("each of several channels {act}, from its own input");
    let mut warning = Diagnostic::new(Code::W121, writers[0].at.clone(), message)
        .help(format!("{remedy}; if each channel runs in a folder of its own, write `allow: [W121]`"));
    warning.set_audience(writers.iter().map(|writer| Affected::Channel(writer.channel.to_owned())).collect());
    warning
}
