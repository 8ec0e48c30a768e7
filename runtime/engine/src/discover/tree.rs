//! Finds every file below a folder.

use std::path::{Path, PathBuf};

use clinker_columns::error::{Result, RunError};
use clinker_formats::store::{FileKind, Metadata};
use clinker_plan::source::FileTree;
use clinker_plan::url::Usage;
use clinker_semantics::java_regex::JavaRegex;
use clinker_semantics::paths::{join, resolve};

use super::{FoundFile, Search, or_here};

impl Search<'_> {
    pub(super) fn tree(&self, tree: &FileTree) -> Result<Vec<FoundFile>> {
        let Self { context, owner, .. } = self;
        let written = self.confined(&tree.path, Usage::JobPath)?;
        if written.is_empty() {
            return Err(RunError::config(format!("{owner}: its `path`, `{}`, is empty", tree.path)));
        }
        let root = join(&context.options.input_base, written);
        if self.metadata(root.strip_prefix(&context.options.input_base).unwrap_or(&root))?.is_none() {
            let general = || {
                format!(
                    "a relative path starts at `{}`",
                    resolve(or_here(&context.options.input_base)).display()
                )
            };
            let error =
                RunError::config(format!("{owner}: its `path`, `{}`, does not exist", root.display()));
            return Err(error
                .code("E216")
                .help(self.near_name(&root).filter(|help| !help.contains("glob")).unwrap_or_else(general)));
        }
        let pattern = tree.pattern.as_deref().map(JavaRegex::whole).transpose().map_err(RunError::config)?;
        let mut walk =
            Walk { tree, pattern, search: self, above: Vec::new(), found: Vec::new(), has_ending: None };
        walk.visit(&root)?;
        if let (Some(ending), Some(false)) = (&tree.ending, walk.has_ending) {
            let message = format!("{owner}: `{}` has files, but none ends in `{ending}`", root.display());
            return Err(
                RunError::io(message).help("correct `filename_extension`, or remove it to read them all")
            );
        }
        if walk.found.is_empty() {
            context.log.warn(format_args!("{owner}: there is no file to read at `{}`", root.display()));
        }
        Ok(walk.found)
    }
}

struct Walk<'a> {
    tree: &'a FileTree,
    pattern: Option<JavaRegex>,
    search: &'a Search<'a>,
    /// The folders that lead here, with links followed.
    above: Vec<PathBuf>,
    found: Vec<FoundFile>,
    /// Whether any file has the required ending. `None` until a file is seen.
    has_ending: Option<bool>,
}

impl Walk<'_> {
    fn visit(&mut self, path: &Path) -> Result<()> {
        let Search { owner, store, .. } = self.search;
        let unreadable = |cause| {
            RunError::unavailable(format!("{owner}: cannot read `{}`: {cause}", path.display()))
                .caused_by(&cause)
        };
        let metadata = store.stat(path).map_err(unreadable)?;
        if metadata.kind != FileKind::Folder {
            return self.file(path, metadata);
        }
        let real = resolve(path);
        if self.above.contains(&real) {
            return Ok(());
        }
        let mut names: Vec<_> =
            store.list(path).map_err(unreadable)?.into_iter().map(|(name, _)| name).collect();
        names.retain(|name| !matches!(name.as_encoded_bytes(), [b'.' | b'_', ..]));
        names.sort();
        self.above.push(real);
        names.iter().try_for_each(|name| self.visit(&path.join(name)))?;
        self.above.pop();
        Ok(())
    }

    fn file(&mut self, path: &Path, metadata: Metadata) -> Result<()> {
        let (owner, name) = (&self.search.owner, path.file_name().unwrap_or_default().to_string_lossy());
        let has_ending = self.tree.ending.as_ref().is_none_or(|ending| name.ends_with(ending));
        self.has_ending = self.has_ending.max(Some(has_ending));
        let matches = self.pattern.as_ref().map_or(Ok(true), |pattern| pattern.is_found(&name));
        if !matches.map_err(|cause| RunError::config(format!("{owner}: `file_filter_pattern`: {cause}")))?
            || !has_ending
        {
            return Ok(());
        }
        self.found.push(FoundFile {
            relative: path.strip_prefix(&self.search.context.options.input_base).unwrap_or(path).to_owned(),
            metadata,
        });
        Ok(())
    }
}
