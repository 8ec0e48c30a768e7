//! An overlay by itself: what it is to its workspace, and the mistakes that need no pipeline to show.

use std::path::{Path, PathBuf};

use super::channel::{Channel, find_channel};
use super::file::{FileKind, GROUP_ENDING, MANIFEST_NAME, Overlay};
use super::group::{Group, groups};
use super::selector;
use super::workspace::catalog;
use crate::db::{Db, File, Unit};
use crate::model::Report;

/// What a file is to its workspace.
pub struct Role<'db> {
    /// The file, by the path under which the workspace has found it.
    pub file: File,
    pub kind: FileKind,
    pub channel: Option<&'db Channel>,
    /// `None` also for a group whose header is broken.
    pub group: Option<&'db Group>,
}

/// Whether `path` has the name and the place of an overlay. Only its [`role`] says that it is one.
pub fn is_named_as_overlay(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending == "yaml")
        && (path.ends_with(MANIFEST_NAME)
            || path.to_string_lossy().ends_with(GROUP_ENDING)
            || path.with_file_name(MANIFEST_NAME).is_file())
}

/// What the file at `path` is to the workspace of `unit`, if it is one of its overlays.
pub fn role<'db>(db: &'db dyn Db, unit: Unit, path: &Path) -> Option<Role<'db>> {
    let unit = unit.base(db);
    let folder_of =
        |path: &Path| -> PathBuf { unit.disk(db).resolve(db, path.parent().unwrap_or(Path::new(""))) };
    let (folder, is_named) = (folder_of(path), |file: &&File| file.path(db).file_name() == path.file_name());
    if let Some(listed) = catalog(db, unit).channels.iter().find(|listed| listed.real == folder) {
        let channel = find_channel(db, unit, &listed.id, listed.at.clone(), &mut Report::default())?;
        let file = *channel.manifest.iter().chain(&channel.target_files).find(is_named)?;
        let kind = if Some(file) == channel.manifest { FileKind::Manifest } else { FileKind::TargetFile };
        return Some(Role { file, kind, channel: Some(channel), group: None });
    }
    let groups = groups(db, unit);
    let file = *groups.files.iter().filter(is_named).find(|file| folder_of(file.path(db)) == folder)?;
    Some(Role {
        file,
        kind: FileKind::Group,
        channel: None,
        group: groups.all.iter().find(|group| group.file == file),
    })
}

/// Checks the overlay `own` without any pipeline.
pub fn check_alone(db: &dyn Db, unit: Unit, own: File, report: &mut Report) {
    let Some(Role { file, kind, channel, .. }) = role(db, unit, own.path(db)) else { return };
    let headers = channel.map_or_else(|| &groups(db, unit).report, |channel| &channel.report);
    report.diagnostics.extend(catalog(db, unit).diagnostics.iter().chain(&headers.diagnostics).cloned());
    if let Some(overlay) = Overlay::read(db, unit, file, kind, &mut Report::default()) {
        overlay.check_body(db, unit, report);
    }
    if kind == FileKind::Group {
        selector::check_without_labels(db, unit, file, report);
    }
}
