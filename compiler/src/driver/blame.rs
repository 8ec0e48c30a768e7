//! Tells the mistakes that overlays bring about from those of the base, and points them at their cause.

use clinker_grammar::yaml::{self, Item};
use clinker_plan::Name;

use super::Locator;
use crate::db::{self, Db, File, Unit};
use crate::diagnostic::{Affected, Code, Diagnostic, FileSpan, Label, Loc, Owner};
use crate::model::{Analysis, Edit, Effective, Graph, VertexKind};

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
            let may_follow = !is_in_overlay(&at) || trail.lost_names.iter().any(|name| name == written(&at));
            if is_partial && may_follow && found.expected.is_none() {
                return false;
            }
            if !is_in_overlay(&at) {
                for (cause, text) in causes(db, found, effective, &base.graph) {
                    let cause = locator
                        .locate(None, &cause)
                        .filter(|cause| found.labels.iter().all(|label| label.at != *cause));
                    found.labels.extend(cause.map(|at| Label { at, text: text.to_owned() }));
                }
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

/// The edit that brings `found` about, or else the header of each overlay.
fn causes(db: &dyn Db, found: &Diagnostic, effective: &Effective, base: &Graph) -> Vec<(Loc, &'static str)> {
    let (edits, quoted) =
        (&effective.trail.edits, Vec::from_iter(found.message.split('`').skip(1).step_by(2)));
    let changes = |edit: &Edit, names: &[&str]| edit.names.iter().any(|name| names.contains(&&**name));
    let gave = |edit: &Edit, names: &[&str]| {
        edit.names.iter().flat_map(|node| emitted_by(base, node)).any(|column| names.contains(&&**column))
    };
    let pointed_at = [written(&found.labels[0].at)];
    // From the surest sign to the weakest.
    let signs: [&dyn Fn(&Edit) -> bool; 5] = [
        &|edit| changes(edit, &pointed_at),
        &|edit| gave(edit, &pointed_at),
        &|edit| changes(edit, &quoted),
        &|edit| gave(edit, &quoted),
        &|_| effective.trail.values.is_empty(),
    ];
    let mut suspects = signs.iter().map(|sign| Vec::from_iter(edits.iter().filter(|edit| sign(edit))));
    if let Some([edit]) = suspects.find(|edits| !edits.is_empty()).as_deref() {
        return vec![(edit.at.clone(), "because of this edit")];
    }
    let header = |file: File| {
        let items = &db::tree(db, file).items;
        let is_header = |&(key, _): &(usize, usize)| matches!(&items[key], Item::Scalar(key) if matches!(&*key.text, "channel" | "group"));
        let is_map = matches!(items.first()?, Item::Map(_));
        let (key, _) = is_map.then(|| yaml::entries(items, 0).find(is_header))??;
        Some((
            Loc::Item { owner: Owner::File(file.path(db).into()), item: key as u32, inner: None },
            "with this overlay",
        ))
    };
    effective.layers.iter().filter_map(|layer| header(layer.file)).collect()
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
