//! A pipeline under all its channels and groups, and the account of one such combination.

use std::fmt::Write;

use clinker_grammar::yaml::Item;

use super::{analyse, locate};
use crate::db::{self, Database, Db, File, Selection, Unit, portable};
use crate::diagnostic::{Diagnostic, Loc, Owner};
use crate::model::{ChosenValue, Graph, LayerKind, Report, VertexId, VertexKind};
use crate::{overlay, pipeline};

/// The pipeline of `unit` under each channel that targets it, and then under each group that admits it and that none of
/// those derives.
pub fn combinations(db: &dyn Db, unit: Unit) -> Vec<Unit> {
    let (base, real) = (unit.base(db), unit.disk(db).resolve(db, unit.file(db).path(db)));
    let mut units = under_each_channel(db, unit);
    let is_derived = |file| {
        units.iter().any(|&unit| analyse(db, unit).graph.layers().iter().any(|layer| layer.file == file))
    };
    let groups = overlay::groups(db, base)
        .all
        .iter()
        .filter(|group| group.admits(db, base, &real, &analyse(db, base).graph));
    let alone = Vec::from_iter(groups.filter(|group| !is_derived(group.file)));
    units.extend(alone.into_iter().map(|group| db.with_overlays(base, &Selection::of_group(&group.name))));
    units
}

/// The pipeline of `unit` under each channel that targets it.
pub fn under_each_channel(db: &dyn Db, unit: Unit) -> Vec<Unit> {
    let (base, real) = (unit.base(db), unit.disk(db).resolve(db, unit.file(db).path(db)));
    let no_auto_groups = base.options(db).selection.no_auto_groups;
    let channels = overlay::channels(db, base).filter(|channel| channel.target(&real).is_some());
    channels
        .map(|channel| {
            db.with_overlays(base, &Selection { no_auto_groups, ..Selection::of_channel(&channel.id) })
        })
        .collect()
}

/// The mistakes in the catalogue and in the headers of the overlays. Of the channels', unless `all` are wanted, only
/// those that may hide which pipelines they are for.
pub fn workspace_diagnostics(db: &dyn Db, unit: Unit, all: bool) -> Vec<Diagnostic> {
    let channels = overlay::channels(db, unit)
        .filter(|channel| all || channel.may_target_more || channel.targets.is_empty());
    let headers = channels.map(|channel| &channel.report).chain([&overlay::groups(db, unit).report]);
    let found =
        overlay::catalog(db, unit).diagnostics.iter().chain(headers.flat_map(|report| &report.diagnostics));
    let mut report = Report { diagnostics: found.cloned().collect(), ..Report::default() };
    if all {
        pipeline::manifest::read(db, unit, &mut report);
    }
    locate(db, unit, &report)
}

impl Database {
    /// Whether the channel that the options of `unit` select targets its pipeline, and each group admits it.
    pub fn fits_selection(&self, unit: Unit) -> bool {
        let Selection { channel, groups, .. } = &unit.options(self).selection;
        let (base, path) = (unit.base(self), unit.file(self).path(self));
        let (real, report) = (unit.disk(self).resolve(self, path), &mut Report::default());
        let is_target = |id: &String| {
            let at = Loc::Text { file: path.into(), span: Default::default() };
            let channel = overlay::find_channel(self, base, id, at, report);
            channel.is_some_and(|channel| channel.may_target_more || channel.target(&real).is_some())
        };
        let admits = |name: &String| {
            let group = overlay::groups(self, base).all.iter().find(|group| group.name == *name);
            group.is_some_and(|group| group.admits(self, base, &real, &analyse(self, base).graph))
        };
        !db::is_seatunnel(self, unit) && channel.iter().all(is_target) && groups.iter().all(admits)
    }

    /// What `clinker channels resolve` prints: the layers of `unit`, the values that they set, and its nodes.
    pub fn resolution(&self, unit: Unit) -> String {
        let (graph, shown) = (&analyse(self, unit).graph, |file: File| portable(file.path(self)));
        let mut text = format!("pipeline {}\n", shown(unit.file(self)));
        if let Some(id) = graph.effective.as_ref().and_then(|effective| effective.overlays.channel.as_ref()) {
            let _ = writeln!(text, "channel {id}");
        }
        let layers = graph.layers().iter().map(|layer| match &layer.kind {
            LayerKind::Group { name, is_derived } => {
                format!(
                    "group {name} ({}): {}",
                    if *is_derived { "derived" } else { "explicit" },
                    shown(layer.file)
                )
            }
            LayerKind::Manifest => format!("manifest: {}", shown(layer.file)),
            LayerKind::TargetFile => format!("target file: {}", shown(layer.file)),
        });
        let values = graph.effective.iter().flat_map(|effective| &effective.trail.values);
        let values = values.map(|ChosenValue { subject, value, file, beaten, is_fixed }| {
            let (fixed, beaten) = (
                if *is_fixed { " (fixed)" } else { "" },
                Vec::from_iter(beaten.iter().map(|&file| shown(file))),
            );
            let beats =
                if beaten.is_empty() { String::new() } else { format!(", over {}", beaten.join(", ")) };
            format!("{subject} = {value}{fixed}, from {}{beats}", shown(*file))
        });
        let nodes =
            graph.ids().filter(|&id| graph[id].call.is_none()).map(|id| describe_node(self, unit, graph, id));
        let sections: [(_, Vec<_>); 3] = [
            ("layers, the lowest first", layers.collect()),
            ("values", values.collect()),
            ("nodes", nodes.collect()),
        ];
        for (title, lines) in sections.iter().filter(|(_, lines)| !lines.is_empty()) {
            let _ = writeln!(text, "\n{title}:\n  {}", lines.join("\n  "));
        }
        text
    }
}

/// A top-level node with its inputs, and the overlays that have added or edited it.
fn describe_node(db: &dyn Db, unit: Unit, graph: &Graph, id: VertexId) -> String {
    let (vertex, base) = (&graph[id], unit.file(db));
    let ports = graph.of_kind(VertexKind::InputPort).filter(|&port| graph[port].call == Some(id));
    let links = [id].into_iter().chain(ports).flat_map(|reader| graph.inputs(reader)).flatten();
    let inputs = Vec::from_iter(links.map(|link| {
        let from = &graph[link.from];
        match (from.call, from.ports().and_then(|ports| ports.get(link.port as usize))) {
            (Some(call), _) if graph[call].ports().is_none() => graph[call].name.to_string(),
            (None, Some(port)) if !port.is_empty() => format!("{}.{port}", from.name),
            _ => from.path.to_string(),
        }
    }));
    let mut line = format!("{} ({})", vertex.name, vertex.kind.name());
    if !inputs.is_empty() {
        let _ = write!(line, " <- {}", inputs.join(", "));
    }
    let file_of = |item| graph.origin(db, unit, &Owner::Pipeline, item).file;
    if db::is_seatunnel(db, unit) {
        return line;
    }
    let (author, size) = (file_of(vertex.item), graph.own_items(db, unit, id).first().map_or(0, Item::size));
    let edits =
        |file: &File| *file != author && (vertex.item..vertex.item + size).any(|item| file_of(item) == *file);
    let editors = graph.layers().iter().map(|layer| layer.file).filter(edits).map(|file| ("edited", file));
    for (verb, file) in (author != base).then_some(("added", author)).into_iter().chain(editors) {
        let _ = write!(line, ", {verb} by {}", portable(file.path(db)));
    }
    line
}
