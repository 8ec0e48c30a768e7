//! Finds each source's files when a run starts: match, filter, sort, take.

mod given;
mod globs;
mod markers;
mod partitions;
mod prefix;
mod tree;
mod walk;

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use chrono::{DateTime, TimeDelta, Utc};
use clinker_columns::batch::FileId;
use clinker_columns::error::{Result, RunError};
use clinker_formats::input_file::InputFile;
use clinker_formats::store::{FileKind, Metadata, Store};
use clinker_plan::incremental::StateSettings;
use clinker_plan::source::{FileOrder, Files, Matcher, Moment, OnNoMatch, Origin, Source, Take};
use clinker_plan::url::{self, Usage};
use clinker_plan::{Deferred, NodeId, NodeKind, suggest};
use clinker_semantics::paths::{self, Base, FileIdentity, confine};
use foldhash::HashMap;

pub use self::given::check_sources;
pub use self::globs::Globs;
pub use self::partitions::{FilterEvaluator, UNFILTERED};
use crate::context::Context;

/// Adds the files of every source to the run's inputs.
pub fn find_inputs(context: &mut Context<'_>, evaluate: FilterEvaluator<'_>) -> Result<()> {
    context.plan.nodes().try_for_each(|(id, _)| find_inputs_of(context, id, evaluate))
}

/// Adds the files of the node `id`, if it is a source, to the run's inputs.
pub fn find_inputs_of(context: &mut Context<'_>, id: NodeId, evaluate: FilterEvaluator<'_>) -> Result<()> {
    find_wanted_inputs(context, id, evaluate, &mut |_, _| Ok(true)).map(drop)
}

/// A file that a source has found, and that its filters have left.
pub struct Candidate<'a> {
    /// From the input base, unless the source's own path is absolute.
    pub path: &'a Path,
    pub metadata: &'a Metadata,
    pub open: &'a dyn Fn() -> InputFile,
}

/// Adds the files of the node `id` that `is_wanted`, which decides before `take_first` and `take_last` do. Returns
/// them, with their ids.
pub fn find_wanted_inputs(
    context: &mut Context<'_>,
    id: NodeId,
    evaluate: FilterEvaluator<'_>,
    is_wanted: &mut dyn FnMut(&Context<'_>, Candidate<'_>) -> Result<bool>,
) -> Result<Vec<(FileId, FoundFile)>> {
    let (node, mut added) = (context.plan.node(id), Vec::new());
    let NodeKind::Source(source) = &node.kind else { return Ok(added) };
    if context.options.offline && context.options.inputs_of(&node.name).any(|path| paths::is_remote(path)) {
        return Ok(added);
    }
    let given = given::files(context, &node.name, source)?;
    if !given.is_empty() {
        let has_rejects = context.plan.errors.reject_files().iter().any(|own| own.source == id);
        for (path, metadata) in given {
            let relative = given::as_if_found(context, source, &path);
            let stores = context.stores.clone();
            let open = || {
                let shown = url::shown(&path.to_string_lossy()).into_owned();
                let mut file = InputFile::stored(id, stores.clone(), path.clone(), shown);
                file.may_be_excerpt = has_rejects;
                file
            };
            if is_wanted(context, Candidate { path: &relative, metadata: &metadata, open: &open })? {
                added.push((context.inputs.add(open()), FoundFile { relative, metadata }));
            }
        }
        return Ok(added);
    }
    if let Origin::Generated(_) = source.origin {
        context.inputs.add(InputFile::without_file(id, "generated rows".to_owned()));
    } else if let Some(api) = source.rest() {
        let api = context.options.connectors()?.api(api, &node.name, context)?;
        context.inputs.add_api(id, &node.name, api);
    } else if source.reads_standard_input() {
        context.inputs.add(InputFile::standard_input(id));
    }
    let Some(files) = source.files() else { return Ok(added) };
    let (store, base): (Arc<dyn Store>, _) = (context.stores.clone(), context.options.base_of(Some(files)));
    let input = |found: &FoundFile| {
        let path = paths::join(base, &found.relative);
        let shown = url::shown(&path.to_string_lossy()).into_owned();
        InputFile::stored(id, store.clone(), path, shown)
    };
    let search =
        Search { context, store: &*store, source, files, evaluate, owner: format!("source `{}`", node.name) };
    if context.options.offline && search.is_remote() {
        return Ok(added);
    }
    let mut wanted = Vec::new();
    for found in search.candidates()? {
        let candidate =
            Candidate { path: &found.relative, metadata: &found.metadata, open: &|| input(&found) };
        if is_wanted(context, candidate)? {
            wanted.push(found);
        }
    }
    for found in search.taken(wanted)? {
        added.push((context.inputs.add(input(&found)), found));
    }
    Ok(added)
}

/// The search for one source's files.
struct Search<'a> {
    context: &'a Context<'a>,
    store: &'a dyn Store,
    source: &'a Source,
    files: &'a Files,
    evaluate: FilterEvaluator<'a>,
    owner: String,
}

/// A file that a source's matcher has found.
pub struct FoundFile {
    /// Its path from the input base.
    pub relative: PathBuf,
    pub metadata: Metadata,
}

impl Search<'_> {
    /// The files that the matcher finds and the filters leave, in any order.
    fn candidates(&self) -> Result<Vec<FoundFile>> {
        let (mut matched, pattern) = self.matches()?;
        self.drop_state_files(&mut matched);
        self.drop_markers(&mut matched);
        let count = matched.len();
        let mut kept = self.in_partitions(self.ready(self.filtered(matched)?)?)?;
        if matches!(self.files.take, Some(Take::First(0) | Take::Last(0))) {
            kept.clear();
        }
        if kept.is_empty() && count > 0 {
            let filters =
                if self.files.ready_marker.is_some() { "filters and `ready_marker`" } else { "filters" };
            self.no_match(
                format!("its {filters} leave none of the {count} file(s) that {pattern} names"),
                None,
            )?;
        } else if kept.is_empty() && matches!(self.files.matcher, Matcher::Glob(_) | Matcher::Regex { .. }) {
            let place =
                if self.is_remote() { String::new() } else { format!(", in `{}`", self.base().display()) };
            self.no_match(format!("no file matches {pattern}{place}"), None)?;
        } else if matches!(&self.files.matcher, Matcher::Paths(paths) if paths.is_empty()) {
            self.no_match("`paths` lists no file".to_owned(), None)?;
        }
        Ok(kept)
    }

    /// The files to read of those that are `wanted`, in order.
    fn taken(&self, wanted: Vec<FoundFile>) -> Result<Vec<FoundFile>> {
        let mut kept = self.sorted(wanted)?;
        match self.files.take {
            Some(Take::First(count)) => kept.truncate(count as usize),
            Some(Take::Last(count)) => drop(kept.drain(..kept.len().saturating_sub(count as usize))),
            None => {}
        }
        Ok(kept)
    }

    /// Drops what a pattern has found inside the folder of the pipeline's state.
    fn drop_state_files(&self, found: &mut Vec<FoundFile>) {
        let Self { context, files, .. } = self;
        let is_pattern = matches!(files.matcher, Matcher::Glob(_) | Matcher::Regex { .. });
        let state = context.plan.settings.state.as_ref().filter(|_| is_pattern);
        let mounted = |state: &StateSettings| {
            context.mount(
                context.resolve(&state.dir, &self.owner)?,
                Usage::Folder,
                &state.connection,
                &self.owner,
            )
        };
        let Some(Ok(dir)) = state.map(mounted) else { return };
        let state = paths::resolve(&paths::join(&context.options.output_base, dir));
        // The files of one folder mostly come together.
        let mut last = None::<(PathBuf, bool)>;
        found.retain(|file| {
            let folder = file.relative.parent().unwrap_or(Path::new(""));
            last.take_if(|(known, _)| known.as_os_str() != folder.as_os_str());
            let is_outside = || !paths::resolve(&self.base().join(folder)).starts_with(&state);
            last.get_or_insert_with(|| (folder.to_owned(), is_outside())).1
        });
    }

    /// The files that the matcher finds, and what a message calls the matcher.
    fn matches(&self) -> Result<(Vec<FoundFile>, String)> {
        let malformed = |code| move |cause| RunError::config(format!("{}: {cause}", self.owner)).code(code);
        match &self.files.matcher {
            Matcher::Path(path) => {
                Ok((self.named(path)?.into_iter().collect(), format!("`{}`", path.shown())))
            }
            Matcher::Paths(paths) => {
                let found = paths.iter().filter_map(|path| self.named(path).transpose());
                let found = found.collect::<Result<Vec<_>>>()?;
                self.refuse_repeats(&found).map(|()| (found, "`paths`".to_owned()))
            }
            Matcher::Tree(tree) => Ok((self.tree(tree)?, format!("`{}`", tree.path.shown()))),
            Matcher::Glob(pattern) => {
                let pattern = self.context.resolve_pattern(pattern, &self.owner, glob::Pattern::escape)?;
                let pattern = self.admit(pattern, Usage::Glob)?;
                paths::glob(&pattern).map_err(malformed("E212"))?;
                Ok((self.glob(&pattern)?, format!("the glob `{}`", url::shown(&pattern))))
            }
            Matcher::Regex { pattern, recursive } => {
                let pattern = self.context.resolve_pattern(pattern, &self.owner, regex::escape)?;
                let regex = paths::regex(&pattern).map_err(malformed("E213"))?;
                let mut found = Vec::new();
                self.regex(&regex, Path::new(""), *recursive, &mut found)?;
                Ok((found, format!("the regex `{regex}`")))
            }
        }
    }

    fn named(&self, path: &Deferred) -> Result<Option<FoundFile>> {
        let relative = PathBuf::from(self.confined(path, Usage::Input)?);
        let path = paths::join(self.input_base(), &relative);
        match self.metadata(&relative)? {
            Some(metadata) if metadata.kind != FileKind::Folder => {
                return Ok(Some(FoundFile { relative, metadata }));
            }
            Some(_) => {
                let help =
                    format!("to read the files in it, write `glob: \"{}\"`", relative.join("*").display());
                self.no_match(format!("`{}` is a folder, not a file", path.display()), Some(help))?;
            }
            None => {
                self.no_match(format!("the file `{}` does not exist", path.display()), self.near_name(&path))?
            }
        }
        Ok(None)
    }

    fn refuse_repeats(&self, listed: &[FoundFile]) -> Result<()> {
        let mut seen = HashMap::default();
        for FoundFile { relative, .. } in listed {
            if let Some(first) = seen.insert(FileIdentity::of(&self.base().join(relative)), relative) {
                let (owner, first, second) = (&self.owner, first.display(), relative.display());
                let message =
                    format!("{owner}: `paths` lists one file twice, as `{first}` and as `{second}`");
                return Err(RunError::config(message).help("remove one of them"));
            }
        }
        Ok(())
    }

    /// A test of whether `exclude` matches a path that is relative to the input base.
    fn exclusion(&self) -> Result<impl Fn(&Path) -> bool> {
        let resolve = |pattern| self.context.resolve_pattern(pattern, &self.owner, glob::Pattern::escape);
        let patterns = self.files.exclude.iter().map(resolve).collect::<Result<Vec<_>>>()?;
        let globs = Globs::new(&patterns)
            .map_err(|cause| RunError::config(format!("{}: {cause}", self.owner)).code("E212"))?;
        Ok(move |relative: &Path| globs.matches(relative))
    }

    fn filtered(&self, mut found: Vec<FoundFile>) -> Result<Vec<FoundFile>> {
        let is_excluded = self.exclusion()?;
        let moment = |moment| match moment {
            Moment::At(moment) => moment,
            Moment::SecondsAgo(seconds) => (i64::try_from(seconds).ok().and_then(TimeDelta::try_seconds))
                .and_then(|age| self.context.started.checked_sub_signed(age))
                .unwrap_or(DateTime::<Utc>::MIN_UTC),
        };
        let Files { min_size, max_size, modified_after, modified_before, .. } = self.files;
        found.retain(|FoundFile { relative, metadata }| {
            let modified = || metadata.modified.map(DateTime::<Utc>::from);
            !is_excluded(relative)
                && (min_size.unwrap_or(0)..=max_size.unwrap_or(u64::MAX)).contains(&metadata.len)
                && modified_after.is_none_or(|after| modified() >= Some(moment(after)))
                && modified_before.is_none_or(|before| modified() <= Some(moment(before)))
        });
        Ok(found)
    }

    fn sorted(&self, found: Vec<FoundFile>) -> Result<Vec<FoundFile>> {
        let dated = found.into_iter().map(|found| {
            let time = match self.files.sort_by {
                FileOrder::Name => Some(SystemTime::UNIX_EPOCH),
                FileOrder::Modified => found.metadata.modified,
                FileOrder::Created => found.metadata.created,
            };
            let time = time.ok_or_else(|| {
                self.unreadable("get the time of", &found.relative, "the file system does not record it")
            })?;
            Ok((time, found))
        });
        let mut dated = dated.collect::<Result<Vec<_>>>()?;
        dated.sort_by_cached_key(|(time, found)| {
            let name = found.relative.strip_prefix(".").unwrap_or(&found.relative);
            // Neither its user nor the mark of its connection is part of a URL's name.
            (
                *time,
                name.to_str().map_or_else(|| name.to_owned(), |name| url::shown(name).into_owned().into()),
            )
        });
        if self.files.descending {
            dated.reverse();
        }
        Ok(dated.into_iter().map(|(_, found)| found).collect())
    }

    fn no_match(&self, cause: String, help: Option<String>) -> Result<()> {
        let message = format!("{}: {cause}", self.owner);
        match self.files.on_no_match {
            OnNoMatch::Skip => {}
            OnNoMatch::Warn => {
                self.context.log.warn(self.context.stores.as_written(RunError::config(message)).message)
            }
            OnNoMatch::Error => {
                let general = || {
                    let start =
                        format!("a relative path starts at `{}`; ", paths::resolve(&self.base()).display());
                    let start = if self.is_remote() { "" } else { &start };
                    format!("{start}to carry on without input, set `files: {{ on_no_match: warn }}`")
                };
                return Err(RunError::config(message).code("E216").help(help.unwrap_or_else(general)));
            }
        }
        Ok(())
    }

    fn confined(&self, path: &Deferred, usage: Usage) -> Result<String> {
        self.admit(self.context.resolve(path, &self.owner)?, usage)
    }

    /// Checks a path whose placeholders are filled in, and mounts it if it is a URL.
    fn admit(&self, path: String, usage: Usage) -> Result<String> {
        if url::is_url(&path) && self.files.sort_by == FileOrder::Created {
            let message = format!("{}: a remote file has no time of creation to sort by", self.owner);
            return Err(RunError::config(message).code("E762").help("sort by `name` or `modified`"));
        }
        self.confine(&path)?;
        self.context.mount(path, usage, &self.files.connection, &self.owner)
    }

    /// Whether any of the source's paths is a URL.
    fn is_remote(&self) -> bool {
        let is_url = |path: &Deferred| {
            url::is_url(&self.context.resolve(path, &self.owner).unwrap_or_else(|_| path.to_string()))
        };
        self.files.matcher.paths().iter().any(is_url)
    }

    fn confine(&self, path: &str) -> Result<()> {
        if url::is_url(path) {
            return Ok(());
        }
        confine(path, &self.base(), self.context.options.allow_absolute_paths).map_err(|escape| {
            RunError::config(format!("{}: {}", self.owner, escape.message))
                .code("E-SEC-001")
                .help(escape.help)
        })
    }

    fn input_base(&self) -> &Path {
        self.context.options.base_of(Some(self.files))
    }

    fn base(&self) -> Base {
        Base(or_here(self.input_base()).to_owned())
    }

    /// Describes what `relative` leads to. `None` if nothing is there.
    fn metadata(&self, relative: &Path) -> Result<Option<Metadata>> {
        match self.store.stat(&self.base().join(relative)) {
            Ok(metadata) => Ok(Some(metadata)),
            Err(cause) if matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
                Ok(None)
            }
            Err(cause) => Err(self.failed("read", relative, &cause)),
        }
    }

    /// Help for a file that is missing, if one beside it has nearly its name.
    fn near_name(&self, path: &Path) -> Option<String> {
        let name = path.file_name()?.to_str()?;
        if name.contains(['*', '?']) {
            return Some("`path` is taken literally; for a pattern, use `glob`".to_owned());
        }
        // A bucket's folder may hold millions of objects.
        let listing = self.store.list(or_here(path.parent().filter(|_| !paths::is_remote(path))?)).ok()?;
        let mut beside: Vec<_> = listing.iter().filter_map(|(name, _)| name.to_str()).collect();
        beside.sort();
        let near = suggest::nearest(name, beside.iter().copied())?;
        Some(format!("did you mean `{}`?", path.with_file_name(near).display()))
    }

    fn failed(&self, action: &str, relative: &Path, cause: &io::Error) -> RunError {
        self.unreadable(action, relative, cause).caused_by(cause)
    }

    fn unreadable(&self, action: &str, relative: &Path, cause: impl Display) -> RunError {
        let path = paths::join(self.input_base(), relative);
        RunError::unavailable(format!(
            "{}: cannot {action} `{}`: {cause}",
            self.owner,
            or_here(&path).display()
        ))
    }
}

fn or_here(folder: &Path) -> &Path {
    if folder.as_os_str().is_empty() { Path::new(".") } else { folder }
}

/// The path with `/` as its separator, as patterns are matched against it.
fn slashed(path: &Path) -> String {
    path.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/")
}
