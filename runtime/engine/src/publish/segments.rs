//! The names of a split sink's segments: one suffix for all under `unique_suffix`, and none left of a longer run.

use std::io;
use std::io::ErrorKind;
use std::path::Path;

use clinker_columns::error::{Result, RunError};
use clinker_formats::store::FileKind;
use clinker_plan::file_names::SegmentNames;
use clinker_plan::sink::IfExists;
use clinker_semantics::paths::{OutputKind, is_remote};
use foldhash::{HashMap, HashSet};

use super::{
    Ledger, OutputRequest, StagedFile, around_suffix, failure, folder_of, sidecar_path, with_suffix,
};

/// The suffix that the segments of one sink share. 0 stands for none.
#[derive(Default)]
pub struct SharedSuffix {
    /// The suffixes of the segments that existed when the run began.
    taken: HashSet<u64>,
    /// Settled by the first segment.
    chosen: Option<u64>,
}

impl Ledger {
    /// Looks at the segments that exist of each of a sink's `series`, before any is written. The path of `request`
    /// has no say.
    pub fn survey_segments(
        &self,
        request: OutputRequest<'_>,
        series: &[SegmentNames],
    ) -> Result<SharedSuffix> {
        let OutputRequest { producer, if_exists, .. } = request;
        let (mut listings, mut suffix) = (HashMap::default(), SharedSuffix::default());
        for names in series {
            let first = names.path(1);
            for path in self.existing_segments(names, 1) {
                self.check_protected(producer, OutputKind::Records, &path)?;
            }
            if !matches!(if_exists, IfExists::UniqueSuffix { .. }) {
                continue;
            }
            if !listings.contains_key(&names.directory) {
                self.check(OutputRequest { path: &first, fan_out: false, ..request })?;
                let listing = match self.store().list(folder_of(&self.base.join(&first))) {
                    Err(cause) if cause.kind() == ErrorKind::NotFound => Vec::new(),
                    listing => listing.map_err(|cause| failure("list the directory of", &first, &cause))?,
                };
                listings.insert(&names.directory, listing);
            }
            let existing = listings[&names.directory].iter().filter_map(|(name, _)| name.to_str());
            suffix.taken.extend(existing.filter_map(|name| suffix_of(name, names)));
        }
        Ok(suffix)
    }

    /// Opens a segment as [`open`](Self::open) would, but with the suffix that the sink's segments share.
    pub fn open_segment(&self, request: OutputRequest<'_>, suffix: &mut SharedSuffix) -> Result<StagedFile> {
        let IfExists::UniqueSuffix { width } = request.if_exists else { return self.open(request) };
        self.check(request)?;
        let open = |count| {
            let path = with_suffix(request.path, count, width);
            self.open_if_free(OutputRequest { path: &path, ..request }, false)
        };
        if let Some(count) = suffix.chosen {
            return open(count)?.ok_or_else(|| {
                let (producer, path) = (request.producer, with_suffix(request.path, count, width));
                RunError::config(format!("{producer}: the segment `{path}` was taken during the run"))
                    .help("give the sink a `path` that nothing else writes")
            });
        }
        // A live run has no segment in place yet, but holds the reservation of its first.
        for count in (0..).filter(|count| !suffix.taken.contains(count)) {
            if let Some(staged) = open(count)? {
                suffix.chosen = Some(count);
                return Ok(staged);
            }
        }
        unreachable!("a folder has fewer than 2^64 files")
    }

    /// Marks the segments after number `last`, and their sidecars, for removal at publication, if the sink overwrites.
    pub fn retire_segments(&self, if_exists: IfExists, names: &SegmentNames, last: u64) {
        if self.replaces(if_exists) {
            for path in self.existing_segments(names, last + 1) {
                self.retire_file(&path);
                self.retire_file(&sidecar_path(&path));
            }
        }
    }

    /// The paths from number `first` up to the first gap.
    pub fn existing_segments(&self, names: &SegmentNames, first: u64) -> impl Iterator<Item = String> {
        (first..).map(|sequence| names.path(sequence)).take_while(|path| self.has_file(&self.base.join(path)))
    }

    /// Whether a file or a symbolic link has the name `path`. If a remote store cannot say, nothing will be published,
    /// since a stale output might stay. A run that is not allowed to look could not remove one either.
    pub(super) fn has_file(&self, path: &Path) -> bool {
        let found = self.stager.inspect(path).inspect_err(|cause| {
            if is_remote(path) && cause.kind() != io::ErrorKind::PermissionDenied {
                self.unanswered
                    .get_or_init(|| failure("look for the old output", &path.to_string_lossy(), cause));
            }
        });
        found.is_ok_and(|found| found.is_some_and(|kind| kind != FileKind::Folder))
    }
}

/// The suffix of `file_name`, if it is one of the segments `names`.
fn suffix_of(file_name: &str, names: &SegmentNames) -> Option<u64> {
    if names.includes(file_name) {
        return Some(0);
    }
    let (stem, extension) = around_suffix(file_name);
    let (stem, count) = stem.rsplit_once('-')?;
    count.parse().ok().filter(|_| names.includes(&[stem, extension].concat()))
}
