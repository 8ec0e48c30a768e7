//! The files of a job's sink: each takes the lowest number that is free in its folder.

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use clinker_columns::error::{Result, RunError};
use clinker_columns::sync::lock;
use clinker_plan::folder::{Folder, OldFiles, StemPart};
use clinker_plan::sink::OutputFiles;
use clinker_semantics::paths::{join, resolve};
use foldhash::HashMap;

use crate::publish::{self, OutputRequest, StagedFile};
use crate::run::Run;

/// Names and opens the files of a sink whose path is a [`Folder`].
pub struct FolderFiles<'r> {
    run: &'r Run<'r>,
    folder: &'r Folder,
    stem: String,
    /// For each directory that has been written to, the lowest number that may be free.
    next_numbers: Mutex<HashMap<String, u64>>,
}

impl<'r> FolderFiles<'r> {
    pub fn new(run: &'r Run<'r>, folder: &'r Folder) -> Self {
        Self { run, folder, stem: stem(run, &folder.stem), next_numbers: Mutex::default() }
    }

    /// Applies the save modes, as far as that changes nothing that a failure would have to undo. Returns the folder's
    /// path, with a slash at its end.
    pub fn prepare(&self, files: &OutputFiles, owner: &str) -> Result<String> {
        let Self { run, folder, .. } = *self;
        let written = publish::render(run, files, "", owner)?;
        if written.is_empty() {
            return Err(RunError::config(format!("{owner}: its `path`, `{}`, is empty", files.path.written)));
        }
        if folder.must_exist && !run.ledger.store().is_folder(&join(&run.options.output_base, &written)) {
            let message = format!(
                "{owner}: there is no folder `{written}`, and `schema_save_mode` is ERROR_WHEN_SCHEMA_NOT_EXIST"
            );
            return Err(RunError::io(message)
                .help("create it, or set `schema_save_mode = CREATE_SCHEMA_WHEN_NOT_EXIST`"));
        }
        run.ledger.make_folder(&written, files.creation.folder_mode)?;
        settle_old_files(run, owner, &written, folder.old_files)?;
        let directory = format!("{}/", written.trim_end_matches('/'));
        let (only, is_single) =
            (self.name(&directory, 0), !folder.is_numbered && files.partitioning.is_none());
        if is_single
            && folder.old_files == OldFiles::Keep
            && run.ledger.store().stat(&join(&run.options.output_base, &only)).is_ok()
        {
            return Err(taken(owner, &only));
        }
        Ok(directory)
    }

    /// Opens the next file in the directory that is the path of `request`.
    pub fn open(&self, request: OutputRequest<'_>) -> Result<StagedFile> {
        let mut next_numbers = lock(&self.next_numbers);
        let next = next_numbers.entry(request.path.to_owned()).or_default();
        loop {
            let path = self.name(request.path, *next);
            *next += 1;
            let request = OutputRequest { path: &path, ..request };
            match self.run.ledger.open_if_free(request, self.folder.old_files == OldFiles::Drop)? {
                Some(file) => return Ok(file),
                None if !self.folder.is_numbered => return Err(taken(request.producer, &path)),
                None => {}
            }
        }
    }

    /// Whether it has opened no file, and must write one all the same.
    pub fn owes_empty_file(&self) -> bool {
        self.folder.writes_empty_file && lock(&self.next_numbers).is_empty()
    }

    fn name(&self, directory: &str, number: u64) -> String {
        let number = if self.folder.is_numbered { format!("_{number}") } else { String::new() };
        format!("{directory}{}{number}{}", self.stem, self.folder.extension)
    }
}

fn taken(owner: &str, path: &str) -> RunError {
    RunError::io(format!(
        "{owner}: `{path}` exists or is being written, and `single_file_mode` has no other name"
    ))
    .help("set `data_save_mode = DROP_DATA` to replace an old file, or choose another `file_name_expression`")
}

fn settle_old_files(run: &Run<'_>, owner: &str, folder: &str, old_files: OldFiles) -> Result<()> {
    match old_files {
        OldFiles::Keep => {}
        OldFiles::Refuse => {
            if let Some(file) =
                run.ledger.contents(folder)?.iter().filter(|old| !old.is_folder).map(|old| &old.path).min()
            {
                let message = format!(
                    "{owner}: `{folder}` holds `{}`, and `data_save_mode` is ERROR_WHEN_DATA_EXISTS",
                    file.display()
                );
                return Err(
                    RunError::io(message).help("empty the folder, or choose APPEND_DATA or DROP_DATA")
                );
            }
        }
        OldFiles::Drop => {
            let doomed = resolve(&join(&run.options.output_base, folder));
            // Either a link or what it leads to.
            let is_doomed = |path: &Path| {
                resolve(path).starts_with(&doomed)
                    || path.parent().is_some_and(|parent| resolve(parent).starts_with(&doomed))
            };
            if let Some((what, path)) = needed_files(run).into_iter().find(|(_, path)| is_doomed(path)) {
                let message = format!(
                    "{owner}: DROP_DATA would empty `{folder}`, which holds {what} `{}`",
                    path.display()
                );
                return Err(RunError::config(message).help("give the sink a folder of its own"));
            }
            run.ledger.retire(run.ledger.contents(folder)?);
        }
    }
    Ok(())
}

/// The files that the run must not remove, each after what it is.
fn needed_files(run: &Run<'_>) -> Vec<(&'static str, PathBuf)> {
    let own = [("the job", PathBuf::from(&run.options.pipeline_path))].into_iter();
    let plan = run.options.plan_path.clone().map(|path| ("the plan", path));
    let inputs = run.inputs.all().filter_map(|(_, file)| Some(("the input", file.path()?.to_owned())));
    own.chain(plan)
        .chain(inputs)
        .chain(run.databases.files().map(|path| ("the database", path.into())))
        .collect()
}

fn stem(run: &Run<'_>, parts: &[StemPart]) -> String {
    let mut stem = Vec::new();
    for part in parts {
        match part {
            StemPart::Text(text) => stem.extend_from_slice(text.as_bytes()),
            StemPart::Uuid => stem.extend_from_slice(run.execution_id.as_bytes()),
            StemPart::Now(pattern) => pattern.print(run.started.naive_utc(), &mut stem),
        }
    }
    String::from_utf8_lossy(&stem).into_owned()
}
