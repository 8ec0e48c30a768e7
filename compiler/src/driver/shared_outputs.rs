//! Finds the files that several channels of a pipeline would write in turn, each over the last.

use std::collections::{BTreeMap, BTreeSet};

use clinker_plan::NodeKind;
use clinker_plan::sink::{PathPart, PathToken};

use super::{Locator, analyse};
use crate::db::{Db, Unit};
use crate::diagnostic::{Affected, Code, Diagnostic, FileSpan};
use crate::model::{Analysis, Need};

/// One channel's sink.
struct Writer<'a> {
    channel: &'a str,
    inputs: BTreeSet<&'a str>,
    at: FileSpan,
}

/// A warning for each file that channels among `units` write though they read different files. Those that read the
/// same may be variants of one job, of which only one is run.
pub fn warnings(db: &dyn Db, units: &[Unit]) -> Vec<Diagnostic> {
    let mut by_path = BTreeMap::<&str, Vec<Writer<'_>>>::new();
    for &unit in units {
        let Analysis { graph, report, diagnostics, .. } = analyse(db, unit);
        let Some(channel) = unit.options(db).selection.channel.as_deref() else { continue };
        if diagnostics.iter().any(Diagnostic::is_error) || report.allowed.contains(&Code::W121) {
            continue;
        }
        let needs =
            || graph.reports().flat_map(|(id, report)| report.needs.iter().map(move |need| (id, need)));
        let inputs = needs()
            .filter_map(|(_, (need, _))| if let Need::InputPath(path) = need { Some(&**path) } else { None });
        let inputs = BTreeSet::from_iter(inputs);
        for (id, (need, at)) in needs() {
            let kind = graph[id].checked.as_ref().and_then(|checked| checked.lowered.kind.as_ref());
            let is_fixed = |part: &PathPart| {
                matches!(
                    part,
                    PathPart::Text(_)
                        | PathPart::Token { token: PathToken::Increment | PathToken::StemOf(_), .. }
                )
            };
            if let (Need::OutputPath { path, exact: true }, Some(NodeKind::Sink(sink))) = (need, kind)
                && sink.files().is_some_and(|files| files.path.parts.iter().all(is_fixed))
                && !graph.allows(id, Code::W121)
                && let Some(at) = Locator::new(db, unit, graph).locate(Some(id), at)
            {
                by_path.entry(path).or_default().push(Writer { channel, inputs: inputs.clone(), at });
            }
        }
    }
    by_path.retain(|_, writers| writers.iter().any(|writer| writer.inputs != writers[0].inputs));
    let warn = |(path, writers): (&str, Vec<Writer<'_>>)| {
        let message = format!(
            "each of several channels writes `{}`, from its own input",
            clinker_plan::url::shown(path)
        );
        let mut warning = Diagnostic::new(Code::W121, writers[0].at.clone(), message).help(
            "put `{channel}` in the path; if each channel runs in a folder of its own, write `allow: [W121]`",
        );
        warning.set_audience(
            writers.iter().map(|writer| Affected::Channel(writer.channel.to_owned())).collect(),
        );
        warning
    };
    by_path.into_iter().map(warn).collect()
}
