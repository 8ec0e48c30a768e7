//! One channel: its manifest, its labels, and the pipelines that it may run.

use std::path::Path;

use clinker_plan::{Name, Value};

use super::file::{FileKind, MANIFEST_NAME, Overlay, misnamed, start_of};
use super::keys::{CHANNEL_HEADER, MANIFEST, TARGET, TARGET_HEADER};
use super::workspace::{Listed, catalog, malformed, unlistable};
use crate::config::Setting;
use crate::db::{Db, File, Unit};
use crate::diagnostic::{Code, Diagnostic, Loc, listed};
use crate::model::Report;

/// What the headers of a channel's files say.
pub struct Channel {
    pub id: String,
    pub manifest: Option<File>,
    /// The other overlays of its folder.
    pub target_files: Vec<File>,
    pub targets: Vec<Target>,
    /// Where it lists them, and where its labels are.
    targets_at: Loc,
    pub labels_at: Loc,
    pub labels: Vec<(Name, Value)>,
    pub report: Report,
    /// Whether a mistake may hide a pipeline that it is meant for.
    pub may_target_more: bool,
}

/// A pipeline that a channel may run.
pub struct Target {
    pub pipeline: Listed,
    pub file: Option<File>,
}

/// Every channel of the workspace, in order of id.
pub fn channels(db: &dyn Db, unit: Unit) -> impl Iterator<Item = &Channel> {
    let unit = unit.base(db);
    (0..catalog(db, unit).channels.len()).map(move |index| channel(db, unit, index))
}

/// The channel `id`, which is named `at`. No other is read.
pub fn find_channel<'db>(
    db: &'db dyn Db,
    unit: Unit,
    id: &str,
    at: Loc,
    report: &mut Report,
) -> Option<&'db Channel> {
    let all = &catalog(db, unit.base(db)).channels;
    let index = all.partition_point(|listed| *listed.id < *id);
    if all.get(index).is_some_and(|listed| listed.id == id) {
        return Some(channel(db, unit.base(db), index));
    }
    let diagnostic = Diagnostic::new(Code::E121, at, format!("there is no channel `{id}`"));
    let mut diagnostic = diagnostic.choices(id, "the channels are", all.iter().map(|listed| &*listed.id));
    diagnostic.fix = None;
    report.fail(match all.is_empty() {
        true => {
            diagnostic.help(format!("a channel is a folder such as `channel/{id}`, with a `{MANIFEST_NAME}`"))
        }
        false => diagnostic,
    })
}

impl Channel {
    /// Its entry for the pipeline whose resolved path is `real`.
    pub fn target(&self, real: &Path) -> Option<&Target> {
        self.targets.iter().find(|target| target.pipeline.real == real)
    }

    /// Its entry for the pipeline of `unit`, which it is asked to run.
    pub fn require_target(&self, db: &dyn Db, unit: Unit, report: &mut Report) -> Option<&Target> {
        let path = unit.file(db).path(db);
        let found = self.target(&unit.disk(db).resolve(db, path));
        if found.is_none() && !self.may_target_more {
            let ids = || self.targets.iter().map(|target| &*target.pipeline.id);
            let message =
                format!("`{}` is not among the targets of the channel `{}`", path.display(), self.id);
            let mut diagnostic = Diagnostic::new(Code::E121, self.targets_at.clone(), message);
            let paths =
                Vec::from_iter(self.targets.iter().map(|target| target.pipeline.path.to_string_lossy()));
            let near =
                clinker_plan::suggest::nearest(&path.to_string_lossy(), paths.iter().map(|path| &**path));
            diagnostic.help.extend(near.map(|near| format!("did you mean `{near}`?")));
            diagnostic.help.extend(ids().next().map(|_| format!("its targets are {}", listed(ids()))));
            report.add(diagnostic.help("list the pipeline under `channel.targets`"));
        }
        found
    }

    /// Reads the manifest, and returns whether it lists its targets.
    fn read_manifest(&mut self, db: &dyn Db, unit: Unit, file: File) -> bool {
        let Some(overlay) = Overlay::read(db, unit, file, FileKind::Manifest, &mut self.report) else {
            self.may_target_more = true;
            return false;
        };
        let (header, labels) = (overlay.root().get(MANIFEST::channel), overlay.root().get(MANIFEST::labels));
        let (name, targets) = (header.get(CHANNEL_HEADER::name), header.get(CHANNEL_HEADER::targets));
        if let Some(text) = name.text().filter(|text| *text != self.id) {
            let message = format!("the manifest calls its channel `{text}`, but the id is `{}`", self.id);
            let diagnostic = name.diagnostic(Code::E121, message).expecting(text, [&*self.id]);
            self.report.add(diagnostic.suggest(format!("write `{}`", self.id), name.loc(), &*self.id));
        }
        let label =
            |(name, value): (Setting<'_>, Setting<'_>)| Some((name.raw_text()?.into(), value.value()?));
        self.labels = labels.pairs().filter_map(label).collect();
        self.labels_at = labels.given().unwrap_or(header).key_loc();
        self.targets_at = targets.given().unwrap_or(header).key_loc();
        if targets.is_list() && targets.items().next().is_none() {
            let diagnostic = targets.diagnostic(Code::E121, "the channel has no targets");
            self.report.add(diagnostic.help("list a pipeline, or leave `targets` out"));
        }
        for item in targets.items() {
            let Some(pipeline) =
                catalog(db, unit).pipeline(db, unit, file, item, Code::E121, &mut self.report)
            else {
                self.may_target_more = true;
                continue;
            };
            match self.target(&pipeline.real) {
                Some(first) => {
                    let diagnostic =
                        item.diagnostic(Code::E121, format!("`targets` lists `{}` twice", pipeline.id));
                    let diagnostic = diagnostic.label(first.pipeline.at.clone(), "the same pipeline");
                    self.report.add(diagnostic.help("keep one of them"));
                }
                None => self.targets.push(Target { pipeline, file: None }),
            }
        }
        self.may_target_more |= !header.is_map() || (targets.is_given() && self.targets.is_empty());
        !self.targets.is_empty()
    }

    /// Gives the target file `file` to its pipeline. `None` if it has none.
    fn read_target_file(&mut self, db: &dyn Db, unit: Unit, file: File, is_listed: bool) -> Option<()> {
        let overlay = Overlay::read(db, unit, file, FileKind::TargetFile, &mut self.report)?;
        let name = overlay.root().get(TARGET::channel).get(TARGET_HEADER::target);
        let pipeline = catalog(db, unit).pipeline(db, unit, file, name, Code::E121, &mut self.report)?;
        match self.targets.iter_mut().find(|target| target.pipeline.real == pipeline.real) {
            Some(Target { file: Some(_), pipeline: first }) => {
                let message = format!("the channel `{}` has two target files for `{}`", self.id, pipeline.id);
                let diagnostic = name.diagnostic(Code::E121, message).label(first.at.clone(), "the other");
                self.report.add(diagnostic.help("join them into one"));
            }
            Some(target) => *target = Target { pipeline, file: Some(file) },
            None if is_listed => {
                let message = format!("the `targets` of the channel `{}` omit `{}`", self.id, pipeline.id);
                let diagnostic =
                    name.diagnostic(Code::E121, message).label(self.targets_at.clone(), "not listed here");
                return self.report.fail(diagnostic.help("list the pipeline, or remove this file"));
            }
            None => self.targets.push(Target { pipeline, file: Some(file) }),
        }
        Some(())
    }
}

/// The channel at this `index` of the catalogue.
#[salsa::tracked(no_eq)]
fn channel(db: &dyn Db, unit: Unit, index: usize) -> Channel {
    let all = &catalog(db, unit).channels;
    let Listed { id, path, at, .. } = &all[index];
    let mut channel = Channel {
        id: id.clone(),
        manifest: None,
        target_files: Vec::new(),
        targets: Vec::new(),
        targets_at: at.clone(),
        labels_at: at.clone(),
        labels: Vec::new(),
        report: Report::default(),
        may_target_more: false,
    };
    let files = unit
        .disk(db)
        .files(db, path, 0)
        .map_err(|cause| channel.report.add(unlistable(db, unit, path, &cause)));
    for file in files.iter().flatten().filter(|file| file.extension().is_some_and(|ending| ending == "yaml"))
    {
        match file.ends_with(MANIFEST_NAME) {
            true => channel.manifest = Some(db.file(file)),
            false => channel.target_files.push(db.file(file)),
        }
    }
    channel
        .report
        .diagnostics
        .extend(files.iter().flatten().filter_map(|path| misnamed(db, unit, path, "channel")));
    let Some(manifest) = channel.manifest else {
        let message = format!(
            "the channel `{id}` has no manifest: there is no `{}`",
            path.join(MANIFEST_NAME).display()
        );
        let diagnostic = Diagnostic::new(Code::E121, at.clone(), message);
        channel.report.add(diagnostic.help(format!("create it, with `channel: {{ name: {id} }}`")));
        return Channel { may_target_more: true, ..channel };
    };
    // The catalogue has checked the ids that `clinker.toml` gives.
    if *at == start_of(db, manifest) {
        channel.report.diagnostics.extend(malformed(id, at));
    }
    if let Some(other) = all.get(index + 1).filter(|other| other.id == *id) {
        let diagnostic =
            Diagnostic::new(Code::E121, at.clone(), format!("two folders are the channel `{id}`"));
        channel.report.add(diagnostic.label(other.at.clone(), "the other").help("rename one of them"));
        channel.may_target_more = true;
    }
    let is_listed = channel.read_manifest(db, unit, manifest);
    for file in channel.target_files.clone() {
        channel.may_target_more |= channel.read_target_file(db, unit, file, is_listed).is_none();
    }
    channel
}
