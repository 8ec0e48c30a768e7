//! Ready markers: a file counts only once another says that it is complete.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use clinker_columns::error::Result;
use clinker_plan::incremental::{MarkerPart, ReadyMarker};
use foldhash::{HashMap, HashSet};

use super::{FoundFile, Search};

impl Search<'_> {
    /// Drops the files that are the marker of any of `found`.
    pub(super) fn drop_markers(&self, found: &mut Vec<FoundFile>) {
        let Some(marker) = &self.files.ready_marker else { return };
        let markers: HashSet<PathBuf> = found.iter().map(|file| marker_of(marker, &file.relative)).collect();
        found.retain(|file| !markers.contains(&file.relative));
    }

    /// The files of `found` whose marker exists.
    pub(super) fn ready(&self, found: Vec<FoundFile>) -> Result<Vec<FoundFile>> {
        let Some(marker) = &self.files.ready_marker else { return Ok(found) };
        // Files that share a marker get one answer, even if it appears just now.
        let (mut exists, mut ready) = (HashMap::default(), Vec::new());
        for file in found {
            let path = marker_of(marker, &file.relative);
            if !exists.contains_key(&path) {
                exists.insert(path.clone(), self.metadata(&path)?.is_some());
            }
            ready.extend(exists[&path].then_some(file));
        }
        Ok(ready)
    }
}

fn marker_of(marker: &ReadyMarker, file: &Path) -> PathBuf {
    let parts = marker.0.iter().map(|part| match part {
        MarkerPart::Text(text) => OsStr::new(text),
        MarkerPart::Name => file.file_name().unwrap_or_default(),
        MarkerPart::Stem => file.file_stem().unwrap_or_default(),
    });
    file.with_file_name(parts.collect::<OsString>())
}
