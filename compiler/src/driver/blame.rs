//! Tells the mistakes that overlays bring about from those of the base, and points them at their cause.

use clinker_grammar::yaml::{self, Item};
use clinker_plan::Name;

use super::Locator;
use crate::db::{self, Db, File, Unit};
use crate::diagnostic::{Affected, Code, Diagnostic, FileSpan, Label, Loc};
use crate::model::{Analysis, Edit, Effective, Graph, Origin, VertexKind};

/// Completes the diagnostics of `analysis`, which is that of `unit`. `base` is the analysis without its overlays.
pub fn attribute(db: &dyn Db, unit: Unit, base: &Analysis, analysis: &mut Analysis) {
    let Analysis { diagnostics, graph, report, .. } = analysis;
    let Some(effective) = graph.effective.as_deref().filter(|_| !diagnostics.is_empty()) else { return };
    let (trail, mut locator) = (&effective.trail, Locator::new(db, unit, graph));
    let (of_workspace, of_overlays) =
        report.diagnostics[..trail.diagnostics.end].split_at(trail.diagnostics.start);
    let [of_workspace, of_overlays] = [of_workspace, of_overlays].map(|own| {
        Vec::from_iter(
            own.iter().filter_map(|found| Some((found.code, locator.locate(None, &found.labels[0].at)?))),
        )
    });
    // Errors are left out only beside the one that they may follow from.
    let is_partial = trail.is_partial
        && (report.diagnostics[..trail.diagnostics.end].iter().any(Diagnostic::is_error)
            || diagnostics.iter().any(|found| found.is_error() && is_among(found, &base.diagnostics)));
    let audience = match &effective.overlays.channel {
        Some(id) => vec![Affected::Channel(id.clone())],
        None => effective.overlays.groups.iter().cloned().map(Affected::Group).collect(),
    };
    let is_in_overlay =
        |at: &FileSpan| effective.layers.iter().any(|layer| layer.file.path(db) == at.file.path);
    diagnostics.retain_mut(|found| {
        let at = found.labels[0].at.clone();
        let is_at = |(code, own): &(Code, FileSpan)| (*code, own) == (found.code, &at);
        if is_among(found, &base.diagnostics) || of_workspace.iter().any(is_at) {
            return true;
        }
        if !of_overlays.iter().any(is_at) {
            let (is_own, edit) = (is_in_overlay(&at), cause(found, effective, &base.graph));
            let is_lost = |name: &str| trail.lost_names.iter().any(|lost| lost == name);
            let may_follow = is_lost(written(&at))
                || !(is_own || edit.is_some_and(|edit| edit.names.iter().any(|name| name == written(&at))));
            if is_partial && may_follow && found.expected.is_none() {
                return false;
            }
            let causes = match edit {
                _ if is_own => Vec::new(),
                Some(edit) => vec![(edit.at.clone(), "because of this edit")],
                None => effective
                    .layers
                    .iter()
                    .filter_map(|layer| Some((header(db, layer.file)?, "with this overlay")))
                    .collect(),
            };
            for (cause, text) in causes {
                let cause = locator
                    .locate(None, &cause)
                    .filter(|cause| found.labels.iter().all(|label| label.at != *cause));
                found.labels.extend(cause.map(|at| Label { at, text: text.to_owned() }));
            }
        }
        // An edit of the base would be wrong for every other channel.
        found.fix.take_if(|fix| !fix.edits.iter().all(|(at, _)| is_in_overlay(at)));
        found.set_audience(audience.clone());
        true
    });
}

fn is_among(found: &Diagnostic, others: &[Diagnostic]) -> bool {
    others.iter().any(|own| {
        (own.code, &own.labels[0].at, &own.message) == (found.code, &found.labels[0].at, &found.message)
    })
}

fn written(at: &FileSpan) -> &str {
    at.file.text.get(at.span.range()).unwrap_or_default().trim_matches(['`', '"', '\''])
}

/// The edit that brings `found` about, if just one fits.
fn cause<'e>(found: &Diagnostic, effective: &'e Effective, base: &Graph) -> Option<&'e Edit> {
    let changes = |edit: &Edit, names: &[&str]| edit.names.iter().any(|name| names.contains(&&**name));
    let gave = |edit: &Edit, names: &[&str]| {
        edit.names.iter().flat_map(|node| emitted_by(base, node)).any(|column| names.contains(&&**column))
    };
    let text = written(&found.labels[0].at);
    let words = text.split(|character: char| !character.is_alphanumeric() && character != '_');
    let (pointed_at, quoted) =
        (Vec::from_iter(words.chain([text])), Vec::from_iter(found.message.split('`').skip(1).step_by(2)));
    // From the surest sign to the weakest.
    let signs: [&dyn Fn(&Edit) -> bool; 5] = [
        &|edit| changes(edit, &pointed_at),
        &|edit| gave(edit, &pointed_at),
        &|edit| changes(edit, &quoted),
        &|edit| gave(edit, &quoted),
        &|_| effective.trail.values.iter().all(|value| !value.subject.starts_with("vars")),
    ];
    let mut suspects =
        signs.iter().map(|sign| Vec::from_iter(effective.trail.edits.iter().filter(|edit| sign(edit))));
    if let [edit] = suspects.find(|edits| !edits.is_empty())?[..] { Some(edit) } else { None }
}

/// The key with which the overlay `file` says where it applies.
fn header(db: &dyn Db, file: File) -> Option<Loc> {
    let items = &db::tree(db, file).items;
    let is_header = |&(key, _): &(usize, usize)| matches!(&items[key], Item::Scalar(key) if matches!(&*key.text, "channel" | "group"));
    let (key, _) =
        matches!(items.first()?, Item::Map(_)).then(|| yaml::entries(items, 0).find(is_header))??;
    Some(Origin { file, item: key as u32 }.loc(db))
}

/// The columns that the top-level node `name` emits in `graph`, by itself or in its body.
fn emitted_by<'g>(graph: &'g Graph, name: &'g str) -> impl Iterator<Item = &'g Name> {
    let own = graph.reports().filter(move |&(id, _)| {
        let vertex = &graph[id];
        vertex.kind != VertexKind::Source
            && !vertex.kind.is_port()
            && vertex.path.split('.').next() == Some(name)
    });
    own.flat_map(|(_, report)| &report.columns).map(|(column, _)| column)
}
