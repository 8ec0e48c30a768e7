//! Chooses the overlays that apply to a pipeline, and notes them for a plan.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::channel::find_channel;
use super::file::start_of;
use super::group::{find_group, groups};
use super::selector;
use crate::db::{Db, Unit, portable};
use crate::diagnostic::{Code, Diagnostic};
use crate::model::{Graph, Layer, LayerKind, Report};

/// The variable under which a plan's sources have a [`Stored`].
const NOTE: &str = "applied overlays";

/// The overlays that apply.
#[derive(Default)]
pub struct Chosen {
    /// The id of the channel, if it exists and may run the pipeline.
    pub channel: Option<String>,
    /// The lowest first.
    pub layers: Vec<Layer>,
    /// Whether a mistake may hide one.
    pub is_partial: bool,
}

/// Every release reads this from the plans of earlier ones, so its JSON must not change.
#[derive(Serialize, Deserialize)]
struct Stored {
    channel: Option<String>,
    /// Each with its name among the plan's files.
    layers: Vec<(String, LayerKind)>,
}

/// The overlays that the options of `unit` ask for. `base` is the graph of its pipeline without them.
pub fn choose(db: &dyn Db, unit: Unit, base: &Graph, report: &mut Report) -> Chosen {
    let (selection, own) = (&unit.options(db).selection, unit.file(db));
    let (real, groups) = (unit.disk(db).resolve(db, own.path(db)), groups(db, unit.base(db)));
    let channel =
        selection.channel.as_ref().and_then(|id| find_channel(db, unit, id, start_of(db, own), report));
    report.diagnostics.extend(channel.iter().flat_map(|channel| channel.report.diagnostics.iter().cloned()));
    let target = channel.and_then(|channel| channel.require_target(db, unit, report));
    let channel = channel.filter(|_| target.is_some());
    let mut chosen = Chosen {
        channel: channel.map(|channel| channel.id.clone()),
        layers: Vec::new(),
        is_partial: groups.report.has_errors() || selection.channel.is_some() != channel.is_some(),
    };
    for name in &selection.groups {
        let group = find_group(db, unit, name, start_of(db, own), report);
        if let Some(group) = group.filter(|group| !group.admits(db, unit, &real, base)) {
            let message = format!("the group `{name}` does not admit `{}`", own.path(db).display());
            let diagnostic = Diagnostic::new(Code::E123, group.targets_at.clone(), message);
            report.add(diagnostic.help("list the pipeline under `targets`, or a composition that it calls"));
        }
    }
    for group in groups.all.iter().filter(|group| group.admits(db, unit, &real, base)) {
        let is_derived = !selection.groups.contains(&group.name);
        let applies = match channel.filter(|_| !selection.no_auto_groups) {
            _ if !is_derived => {
                selector::check_without_labels(db, unit, group.file, report);
                Some(true)
            }
            Some(channel) => selector::matches(db, unit, group.file, channel, report),
            None => Some(false),
        };
        chosen.is_partial |= applies.is_none();
        if applies == Some(true) {
            chosen.layers.push(Layer {
                file: group.file,
                kind: LayerKind::Group { name: group.name.clone(), is_derived },
            });
        }
    }
    let files = [channel.and_then(|channel| channel.manifest), target.and_then(|target| target.file)];
    let own = files.into_iter().zip([LayerKind::Manifest, LayerKind::TargetFile]);
    chosen.layers.extend(own.filter_map(|(file, kind)| Some(Layer { file: file?, kind })));
    chosen
}

/// The overlays of a unit that a plan has stored, if it had any.
pub fn stored(db: &dyn Db, unit: Unit) -> Option<Chosen> {
    let options = Some(unit.options(db)).filter(|options| options.stored)?;
    let Stored { channel, layers } = serde_json::from_str(options.environment.get(NOTE)?).ok()?;
    let layers =
        layers.into_iter().map(|(name, kind)| Layer { file: db.file(name.as_ref()), kind }).collect();
    Some(Chosen { channel, layers, is_partial: false })
}

impl Chosen {
    /// Makes the overlays part of the plan's sources.
    pub fn store(&self, db: &dyn Db, unit: Unit, report: &mut Report) {
        let (options, folder) = (unit.options(db), unit.file(db).path(db).parent().unwrap_or(Path::new("")));
        let name = |layer: &Layer| {
            let path = layer.file.path(db);
            let name = match path.strip_prefix(folder) {
                Ok(inside) if options.stored || inside.is_relative() => portable(inside),
                _ => unit.disk(db).relative(db, path, folder),
            };
            report.files.insert(name.clone(), path.into());
            (name, layer.kind.clone())
        };
        let stored = Stored { channel: self.channel.clone(), layers: self.layers.iter().map(name).collect() };
        report
            .variables
            .insert(NOTE.to_owned(), serde_json::to_string(&stored).expect("names can be written as JSON"));
    }

    /// The names of the groups, the lowest first.
    pub fn group_names(&self) -> Vec<String> {
        let name = |layer: &Layer| {
            if let LayerKind::Group { name, .. } = &layer.kind { Some(name.clone()) } else { None }
        };
        self.layers.iter().filter_map(name).collect()
    }
}
