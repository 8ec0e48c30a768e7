//! A sink that writes numbered files in a folder, or in a subfolder for each partition.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use clinker_columns::batch::Batch;
use clinker_columns::error::{Result, RunError};
use clinker_columns::sync::lock;
use clinker_formats::writer::{Encoded, Writer};
use clinker_plan::folder::{Folder, OldFiles, PartitionPart, StemPart};
use clinker_plan::sink::IfExists;
use clinker_plan::url::Usage;
use clinker_plan::{Cell, Type};
use clinker_semantics::dialect::text;
use clinker_semantics::paths::{join, resolve};
use foldhash::HashMap;
use indexmap::IndexMap;

use super::Lines;
use crate::publish::{OutputRequest, StagedFile};
use crate::run::Run;
use crate::scheduler::{Flow, Stage};

/// Rows of many partitions come mixed, so the files of only so many are held open.
const MOST_OPEN: usize = 32;

/// The name of a folder that would otherwise have none, as Hive has it.
const NO_VALUE: &str = "__HIVE_DEFAULT_PARTITION__";

pub struct FolderStage<'r> {
    lines: Lines<'r>,
    folder: &'r Folder,
    owner: String,
    /// Without a slash at its end.
    path: String,
    stem: String,
    header: Option<Vec<u8>>,
    separator_len: usize,
    files: Mutex<Files>,
}

#[derive(Default)]
struct Files {
    /// By subfolder.
    series: IndexMap<String, Series>,
    /// The series that may have a file open, the earliest first.
    open: VecDeque<usize>,
}

#[derive(Default)]
struct Series {
    /// The file being filled, and its rows.
    current: Option<(StagedFile, u64)>,
    next_number: u64,
}

impl<'r> FolderStage<'r> {
    /// Applies the save modes, as far as that changes nothing that a failure would have to undo.
    pub(super) fn new(lines: Lines<'r>, folder: &'r Folder) -> Result<Self> {
        let (run, owner) = (lines.run, format!("sink `{}`", lines.node.name));
        let written =
            run.mount(run.resolve(&folder.path, &owner)?, Usage::Folder, &folder.connection, &owner)?;
        if written.is_empty() {
            return Err(RunError::config(format!("{owner}: its `path`, `{}`, is empty", folder.path)));
        }
        if folder.must_exist && !run.ledger.store().is_folder(&join(&run.options.output_base, &written)) {
            let message = format!(
                "{owner}: there is no folder `{written}`, and `schema_save_mode` is ERROR_WHEN_SCHEMA_NOT_EXIST"
            );
            return Err(RunError::io(message)
                .help("create it, or set `schema_save_mode = CREATE_SCHEMA_WHEN_NOT_EXIST`"));
        }
        run.ledger.make_folder(&written)?;
        settle_old_files(run, &owner, &written, folder.old_files)?;
        let stage = Self {
            path: written.trim_end_matches('/').to_owned(),
            stem: stem(run, &folder.stem),
            header: lines.writer.header(),
            separator_len: lines.writer.frame().separator_len,
            files: Mutex::default(),
            lines,
            folder,
            owner,
        };
        let only = stage.name(&stage.path, 0);
        let is_single = folder.rows_per_file.is_none() && folder.partition.is_empty();
        if is_single
            && folder.old_files == OldFiles::Keep
            && run.ledger.store().stat(&join(&run.options.output_base, &only)).is_ok()
        {
            return Err(stage.taken(&only));
        }
        Ok(stage)
    }

    fn name(&self, folder: &str, number: u64) -> String {
        let number = self.folder.rows_per_file.map(|_| format!("_{number}")).unwrap_or_default();
        format!("{folder}/{}{number}{}", self.stem, self.folder.extension)
    }

    fn taken(&self, path: &str) -> RunError {
        RunError::io(format!("{}: `{path}` exists or is being written, and `single_file_mode` has no other name", self.owner))
            .help("set `data_save_mode = DROP_DATA` to replace an old file, or choose another `file_name_expression`")
    }

    /// The next file of a series, with its header.
    fn begin(&self, subfolder: &str, series: &mut Series) -> Result<StagedFile> {
        let (ledger, folder) = (&self.lines.run.ledger, format!("{}{subfolder}", self.path));
        ledger.make_folder(&folder)?;
        loop {
            let path = self.name(&folder, series.next_number);
            series.next_number += 1;
            let request = OutputRequest {
                producer: &self.owner,
                path: &path,
                if_exists: IfExists::Error,
                fan_out: false,
            };
            match ledger.open_if_free(request, self.folder.old_files == OldFiles::Drop)? {
                Some(mut file) => {
                    return self.header.iter().try_for_each(|header| file.write(header)).map(|()| file);
                }
                None if self.folder.rows_per_file.is_none() => return Err(self.taken(&path)),
                None => {}
            }
        }
    }

    /// To be called in the block's turn.
    fn write(&self, files: &mut Files, subfolder: &str, rows: &Encoded) -> Result<()> {
        let entry = files.series.entry(subfolder.to_owned());
        let (index, most) = (entry.index(), self.folder.rows_per_file.map_or(u64::MAX, u64::from));
        let (series, mut start) = (entry.or_default(), 0);
        while start < rows.len() {
            let (mut file, held) = series
                .current
                .take()
                .map_or_else(|| self.begin(subfolder, series).map(|file| (file, 0)), Ok)?;
            let count = (most - held).min((rows.len() - start) as u64);
            let is_first_line = held == 0 && self.header.is_none();
            file.write(
                &rows.rows(start..start + count as usize)
                    [if is_first_line { self.separator_len } else { 0 }..],
            )?;
            start += count as usize;
            if held + count == most {
                file.finish_records(most)?;
            } else {
                series.current = Some((file, held + count));
            }
        }
        if !files.open.contains(&index) {
            files.open.push_back(index);
        }
        if files.open.len() > MOST_OPEN
            && let Some((file, _)) =
                files.open.pop_front().and_then(|earliest| files.series[earliest].current.as_mut())
        {
            file.close()?;
        }
        Ok(())
    }

    /// The rows of each subfolder, in the order of their first.
    fn partition(&self, batch: &Batch, rows: Encoded) -> Vec<(String, Encoded)> {
        if self.folder.partition.is_empty() {
            return vec![(String::new(), rows)];
        }
        let (mut parts, mut places) =
            (IndexMap::<String, Encoded>::new(), HashMap::<Vec<u8>, usize>::default());
        let (mut spelt, mut value) = (Vec::new(), Vec::new());
        for row in 0..batch.len() {
            spelt.clear();
            for part in &self.folder.partition {
                match part {
                    PartitionPart::Text(text) => spelt.extend_from_slice(text.as_bytes()),
                    PartitionPart::Value(slot, ty) => {
                        encode(batch.column(*slot).cell(row), ty, &mut value, &mut spelt)
                    }
                }
            }
            let place = places.get(&spelt).copied().unwrap_or_else(|| {
                let entry = parts.entry(subfolder(&String::from_utf8_lossy(&spelt)));
                let place = entry.index();
                entry.or_default();
                *places.entry(spelt.clone()).or_insert(place)
            });
            parts[place].push(rows.row(row));
        }
        parts.into_iter().collect()
    }
}

impl Stage for FolderStage<'_> {
    fn push(&self, _: usize, batch: Batch, flow: &mut Flow<'_>) -> Result<()> {
        let parts = self.partition(&batch, self.lines.encode(&batch, flow)?);
        flow.wait_turn()?;
        let files = &mut *lock(&self.files);
        parts.iter().try_for_each(|(subfolder, rows)| self.write(files, subfolder, rows))
    }

    fn finish(&self) -> Result<()> {
        let series = std::mem::take(&mut lock(&self.files).series);
        if series.is_empty() && self.folder.writes_empty_file {
            self.begin("", &mut Series::default())?.finish_records(0)?;
        }
        series
            .into_values()
            .filter_map(|series| series.current)
            .try_for_each(|(file, rows)| file.finish_records(rows).map(drop))
    }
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

/// Appends a value so that it stays within one component of a path. `value` is scratch space.
fn encode(cell: Cell<'_>, ty: &Type, value: &mut Vec<u8>, out: &mut Vec<u8>) {
    value.clear();
    text::shown(value, cell, ty);
    for &byte in &*value {
        if matches!(byte, b'%' | 0) || std::path::is_separator(byte.into()) {
            out.extend(format!("%{byte:02X}").bytes());
        } else {
            out.push(byte);
        }
    }
}

/// With a slash before each component, none of which leads anywhere but down.
fn subfolder(spelt: &str) -> String {
    let components = spelt.split('/').map(|component| match component {
        "" => NO_VALUE,
        "." => "%2E",
        ".." => "%2E.",
        other => other,
    });
    components.flat_map(|component| ["/", component]).collect()
}
