//! What the workspace's `clinker.toml` says to a run.

use std::path::{Path, PathBuf};
use std::{fs, io};

use clinker_columns::error::{Result, RunError};
use clinker_columns::log::Log;
use clinker_semantics::manifest::{FILE_NAME, Manifest, Problem, ProblemKind, Staging};
use clinker_semantics::paths::FileIdentity;

use super::Options;

/// The workspace's `clinker.toml`, as a run has read it.
pub struct Settings {
    pub manifest: Manifest,
    path: PathBuf,
    text: String,
    warnings: Vec<Problem>,
}

impl Settings {
    /// Fails on the file's first mistake. A workspace may have no such file.
    pub fn read(options: &Options) -> Result<Self> {
        let path = options.workspace.join(FILE_NAME);
        let text = match fs::read_to_string(&path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => String::new(),
            read => {
                read.map_err(|cause| RunError::config(format!("cannot read `{}`: {cause}", path.display())))?
            }
        };
        let (manifest, problems) = Manifest::parse(&text);
        let (warnings, mistakes): (_, Vec<_>) =
            problems.into_iter().partition(|each| each.kind == ProblemKind::NoEffect);
        let settings = Self { manifest, path, text, warnings };
        let Some(Problem { kind, span, message, help }) = mistakes.into_iter().next() else {
            return Ok(settings);
        };
        let error = RunError::config(format!("{}: {message}", settings.place(span.start)));
        Err(RunError { code: (kind == ProblemKind::BadGlob).then_some("E212"), help, ..error })
    }

    /// `file:line` of the byte at `offset`.
    pub fn place(&self, offset: usize) -> String {
        let breaks = self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
        format!("{}:{}", self.path.display(), breaks + 1)
    }
}

impl Options {
    /// These options, with what they leave open taken from `[storage]` in the workspace's `clinker.toml`.
    pub fn with_storage(&self) -> Result<Self> {
        let settings = Settings::read(self)?;
        // For a pipeline, the compiler has just said this.
        for Problem { span, message, .. } in settings.warnings.iter().filter(|_| self.plan_path.is_some()) {
            let log = Log { level: self.log_level };
            log.warn_with_code("W330", format_args!("{}: {message}", settings.place(span.start)));
        }
        let Manifest { spill, staging, .. } = settings.manifest;
        let staging = staging.map(|staging| Staging { dir: self.workspace.join(&staging.dir), ..staging });
        Ok(Self {
            workspace_spill_dir: spill.dir.map(|dir| self.workspace.join(dir)),
            spill_cap: self.spill_cap.or(spill.cap),
            staging: self.staging.clone().or(staging),
            ..self.clone()
        })
    }

    /// Where the run spills, unless that is the temporary folder.
    pub fn spill_folder(&self) -> Option<&Path> {
        self.spill_dir.as_deref().or(self.workspace_spill_dir.as_deref())
    }

    /// The rules by which inputs are staged, if this run stages any.
    pub fn staging_in_use(&self) -> Option<&Staging> {
        self.staging.as_ref().filter(|_| self.preview.is_none())
    }

    /// Checks the folders of `[storage]` that the run will use.
    pub fn check_storage(&self) -> Result<()> {
        if let Some(folder) = self.workspace_spill_dir.as_ref().filter(|_| self.spill_dir.is_none()) {
            check_writable(folder, "storage.spill")?;
        }
        let Some(Staging { dir, .. }) = self.staging_in_use() else { return Ok(()) };
        check_writable(dir, "storage.staging")?;
        if FileIdentity::of(dir) == FileIdentity::of(self.spill_folder().unwrap_or(&std::env::temp_dir())) {
            let message = format!("`{}` is both the staging folder and the spill folder", dir.display());
            return Err(RunError::config(message)
                .code("E334")
                .help("give `[storage.staging]` a `dir` of its own"));
        }
        Ok(())
    }
}

fn check_writable(folder: &Path, table: &str) -> Result<()> {
    tempfile::tempfile_in(Path::new(".").join(folder)).map(drop).map_err(|cause| {
        let problem = match cause.kind() {
            io::ErrorKind::NotFound => "does not exist".to_owned(),
            _ => format!("cannot be written: {}", cause.kind()),
        };
        RunError::config(format!(
            "`{}`, the `dir` of `[{table}]` in `{FILE_NAME}`, {problem}",
            folder.display()
        ))
        .help("create it, with leave to write, before the run; a relative `dir` starts at the workspace")
    })
}
