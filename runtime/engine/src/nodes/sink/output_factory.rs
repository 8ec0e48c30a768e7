//! Where a sink's bytes go: to files on the run's ledger, or to be printed.

use std::io::{self, BufRead, Write};
use std::path::{Component, Path, is_separator};
use std::sync::{Arc, Mutex, OnceLock};

use clinker_columns::batch::FileId;
use clinker_columns::error::{Result, RunError};
use clinker_columns::memory::ByteLog;
use clinker_columns::sync::lock;
use clinker_plan::Node;
use clinker_plan::file_names::{SOME_INPUT, SegmentNames};
use clinker_plan::sink::{IfExists, OutputFiles, Sink, Split, WriteFormat, XlsxFormat};
use clinker_semantics::paths::{OutputKind, OutputPaths, join};
use foldhash::HashMap;

use super::folder::FolderFiles;
use super::partitioner::Partitioner;
use super::records::OutputId;
use super::sidecar::{self, Totals};
use super::workbook::SheetOutput;
use crate::publish::{self, OutputRequest, SharedSuffix, StagedFile, Workbook, sidecar_path};
use crate::run::Run;

/// Names, opens and completes the outputs of one sink.
pub struct OutputFactory<'r> {
    run: &'r Run<'r>,
    node: &'r Node,
    /// `None` for the console, and for every sink of a preview, which shows its records as one whole.
    files: Option<&'r OutputFiles>,
    /// Given if its records are the rows of a sheet.
    sheet: Option<&'r XlsxFormat>,
    owner: String,
    /// The suffix of the segments of each partition, by its directory, or else of all segments, by "".
    suffixes: Mutex<HashMap<String, SharedSuffix>>,
    pub partitioner: Option<Arc<Partitioner<'r>>>,
    /// Given if the path is a job's folder.
    folder: Option<FolderFiles<'r>>,
    /// The rendered path, unless the sink fans out.
    path: OnceLock<String>,
}

/// The writer of one file, or of what a sink prints.
pub enum Output {
    File(StagedFile),
    Printed(ByteLog),
    Sheet(SheetOutput),
}

impl<'r> OutputFactory<'r> {
    pub fn new(run: &'r Run<'r>, node: &'r Node, sink: &'r Sink) -> Self {
        let files = sink.files().filter(|_| run.options.preview.is_none());
        let (owner, partitioning) =
            (format!("sink `{}`", node.name), files.and_then(|files| files.partitioning.as_ref()));
        Self {
            run,
            node,
            files,
            sheet: match sink.format() {
                Some(WriteFormat::Xlsx(format)) if run.options.preview.is_none() => Some(format),
                _ => None,
            },
            suffixes: Mutex::default(),
            partitioner: partitioning
                .map(|partitioning| Arc::new(Partitioner::new(partitioning, owner.clone()))),
            folder: files.and_then(|files| files.folder.as_ref()).map(|folder| FolderFiles::new(run, folder)),
            path: OnceLock::new(),
            owner,
        }
    }

    /// The sink, for a message.
    pub fn owner(&self) -> &str {
        &self.owner
    }

    pub fn fans_out(&self) -> bool {
        self.files.is_some_and(|files| files.path.fans_out())
    }

    /// Whether `output` is that of an input which was dead-lettered whole, and so is not written.
    pub fn is_rejected(&self, output: OutputId) -> bool {
        self.fans_out()
            && self.run.failures.as_ref().is_some_and(|failures| failures.has_rejected(FileId(output.0)))
    }

    pub fn split(&self) -> Option<&'r Split> {
        self.files.and_then(|files| files.split.as_ref())
    }

    pub fn can_rewrite(&self) -> bool {
        self.files.is_some() && self.sheet.is_none()
    }

    pub fn writes_sheet(&self) -> bool {
        self.sheet.is_some()
    }

    /// The paths that are known before any record: one for each input file under fan-out, none under partitions, and
    /// otherwise one.
    pub fn paths(&self) -> Result<Vec<(Option<OutputId>, String)>> {
        let Some(files) = self.files else { return Ok(vec![(None, String::new())]) };
        let paths = if self.fans_out() {
            self.fan_out_paths(files)?
        } else {
            let path = match &self.folder {
                Some(folder) => folder.prepare(files, &self.owner)?,
                None => self.render(files, "")?,
            };
            self.path.get_or_init(|| path.clone());
            Vec::from_iter(self.partitioner.is_none().then_some((None, path)))
        };
        self.survey(files, "", paths.iter().map(|(_, path)| &**path))?;
        Ok(paths)
    }

    /// The path of a partition whose first record has come.
    pub fn begin_partition(&self, id: OutputId) -> Result<String> {
        let (Some(files), Some(partitioner), Some(path)) = (self.files, &self.partitioner, self.path.get())
        else {
            unreachable!("only a partition has a path that was not known at the start")
        };
        let (above, name) = path.split_at(path.rfind(is_separator).map_or(0, |at| at + 1));
        let directory = format!("{above}{}", partitioner.folder(id));
        let mut folders =
            directory.match_indices('/').filter(|(at, _)| *at > above.len()).map(|(at, _)| &directory[..at]);
        if let Some(link) = folders.find(|folder| self.run.ledger.is_link(folder)) {
            let message = format!("{}: the partition folder `{link}` is a symbolic link", self.owner);
            return Err(RunError::io(message).code("E421").help("make it a real directory"));
        }
        let path = format!("{directory}{name}");
        self.survey(files, &directory, [&*path].into_iter())?;
        if files.if_exists == IfExists::ReplacePartitions {
            let first = files.split.as_ref().map(|split| split.segment_names(&path).path(1));
            self.run.ledger.retire_alike(&self.owner, first.as_ref().unwrap_or(&path))?;
        }
        Ok(path)
    }

    /// Checks what is written beside `paths`: their segments, which share the suffix of `partition`, or their sidecars.
    fn survey<'a>(
        &self,
        files: &OutputFiles,
        partition: &str,
        mut paths: impl Iterator<Item = &'a str>,
    ) -> Result<()> {
        let ledger = &self.run.ledger;
        match &files.split {
            _ if self.folder.is_some() => Ok(()),
            Some(split) => {
                let series: Vec<_> = paths.map(|path| split.segment_names(path)).collect();
                let suffix = ledger.survey_segments(self.request(files, ""), &series)?;
                lock(&self.suffixes).insert(partition.to_owned(), suffix);
                Ok(())
            }
            None if files.write_meta => paths.try_for_each(|path| {
                ledger.check_protected(
                    &sidecar_owner(&self.node.name),
                    OutputKind::Auxiliary,
                    &sidecar_path(path),
                )
            }),
            None => Ok(()),
        }
    }

    fn fan_out_paths(&self, files: &OutputFiles) -> Result<Vec<(Option<OutputId>, String)>> {
        let (owner, template) = (&self.owner, clinker_plan::url::shown(&files.path.written));
        let ordinary = self.render(files, SOME_INPUT)?;
        let mut inputs_by_path = OutputPaths::default();
        let inputs = self.run.inputs.all().filter(|(_, input)| files.sources.contains(&input.source));
        let paths = inputs.map(|(id, input)| {
            let (input, path) = (input.shown.as_str(), self.render(files, &input.shown)?);
            if escapes(&path) > escapes(&ordinary) {
                let message = format!("{owner}: for the input `{input}`, `{template}` gives `{path}`, which leads out of the directory that it names");
                return Err(RunError::config(message).code("E-SEC-001").help("name the outputs by `{source_file}`, or give the source a path with no `..` that is relative"));
            }
            self.run.ledger.check(self.request(files, &path))?;
            let place = join(&self.run.options.output_base, &path);
            if let Some(other) = inputs_by_path.get(&place) {
                let message = format!("{owner}: the inputs `{other}` and `{input}` would both be written to `{path}`");
                return Err(RunError::config(message).help("use `{source_path}` in the sink's `path`, or rename an input"));
            }
            inputs_by_path.insert(&place, input);
            Ok((Some(id.into()), path))
        });
        paths.collect()
    }

    fn render(&self, files: &OutputFiles, source_path: &str) -> Result<String> {
        publish::render(self.run, files, source_path, &self.owner)
    }

    fn request<'a>(&'a self, files: &OutputFiles, path: &'a str) -> OutputRequest<'a> {
        let OutputFiles { if_exists, creation, .. } = *files;
        OutputRequest { producer: &self.owner, path, if_exists, fan_out: self.fans_out(), creation }
    }

    pub fn open(&self, path: &str) -> Result<Output> {
        let reserve = || self.files.map(|files| self.run.ledger.open(self.request(files, path))).transpose();
        if self.sheet.is_some() && !self.fans_out() {
            let written = self.files.map_or("-", |files| &files.path.written);
            return self.sheet_of(self.run.workbooks.join(written, &self.node.name, reserve)?);
        }
        reserve()?.map_or_else(|| Ok(Output::Printed(ByteLog::new(&self.run.memory))), |file| self.own(file))
    }

    /// The output for a file that no other sink shares.
    fn own(&self, file: StagedFile) -> Result<Output> {
        if self.sheet.is_none() {
            return Ok(Output::File(file));
        }
        self.sheet_of(Workbook::of_one_sheet(&self.node.name, Some(file)))
    }

    fn sheet_of(&self, workbook: Arc<Workbook>) -> Result<Output> {
        // A build that cannot write it says so before the input is read.
        self.run.options.connectors()?.workbook_writer()?;
        Ok(Output::Sheet(SheetOutput { workbook, rows: ByteLog::new(&self.run.memory) }))
    }

    pub fn open_segment(&self, names: &SegmentNames, sequence: u64) -> Result<Output> {
        let path = names.path(sequence);
        let Some(files) = self.files else { return self.open(&path) };
        if let Some(folder) = &self.folder {
            return folder.open(self.request(files, &names.directory)).and_then(|file| self.own(file));
        }
        let (mut suffixes, partition) =
            (lock(&self.suffixes), self.partitioner.as_ref().map_or("", |_| &names.directory));
        let suffix = suffixes.get_mut(partition).expect("segments are surveyed before they are opened");
        self.run.ledger.open_segment(self.request(files, &path), suffix).and_then(|file| self.own(file))
    }

    /// The file that a job's sink writes in place of none, once it is known that no record came.
    pub fn empty_file(&self) -> Result<Option<Output>> {
        match (self.files, &self.folder, self.path.get()) {
            (Some(files), Some(folder), Some(path)) if folder.owes_empty_file() => {
                folder.open(self.request(files, path)).and_then(|file| self.own(file)).map(Some)
            }
            _ => Ok(None),
        }
    }

    /// Marks the segments of an earlier run that follow number `last` for removal.
    pub fn retire_segments(&self, names: &SegmentNames, last: u64) {
        if let Some(files) = self.files.filter(|_| self.folder.is_none()) {
            self.run.ledger.retire_segments(files.if_exists, names, last);
        }
    }

    /// Hands over a complete output, and writes its sidecar.
    pub fn finish(&self, output: Output, totals: Totals) -> Result<()> {
        self.finish_as(&self.node.name, output, totals)
    }

    /// `sink` is the one that stands for the file.
    fn finish_as(&self, sink: &str, output: Output, totals: Totals) -> Result<()> {
        let staged = match output {
            Output::File(staged) => staged,
            Output::Sheet(sheet) => {
                let format = self.sheet.expect("only an xlsx sink opens a sheet");
                let sink = sheet.workbook.sink.clone();
                let file = sheet.finish(self.run, self.node, format, totals)?;
                return file.map_or(Ok(()), |(output, totals)| self.finish_as(&sink, output, totals));
            }
            Output::Printed(bytes) => {
                self.run.printed.add(self.node.declared, bytes);
                return Ok(());
            }
        };
        let written = staged.path().to_owned();
        let totals = Totals { bytes: staged.finish_records(totals.records)?, ..totals };
        if let Some(files) = self.files.filter(|files| files.write_meta) {
            let mut sidecar = self.run.ledger.open_auxiliary(
                &sidecar_owner(sink),
                &sidecar_path(&written),
                files.creation,
            )?;
            sidecar.write(sidecar::text(self.run, sink, &written, totals).as_bytes())?;
            sidecar.finish()?;
        }
        Ok(())
    }
}

fn sidecar_owner(sink: &str) -> String {
    format!("the sidecar of sink `{sink}`")
}

/// How many of the components of `path` leave the directory before them.
fn escapes(path: &str) -> usize {
    Path::new(path)
        .components()
        .filter(|part| !matches!(part, Component::Normal(_) | Component::CurDir))
        .count()
}

impl Output {
    pub fn shown(&self) -> &str {
        match self {
            Self::File(staged) => staged.path(),
            Self::Printed(_) => "standard output",
            Self::Sheet(sheet) => &sheet.workbook.shown,
        }
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        match self {
            Self::File(staged) => staged.write(bytes),
            Self::Printed(log) | Self::Sheet(SheetOutput { rows: log, .. }) => log.push(0, bytes),
        }
    }

    /// Closes its file until the next write.
    pub fn suspend(&mut self) -> Result<()> {
        match self {
            Self::File(staged) => staged.close(),
            Self::Printed(_) | Self::Sheet(_) => Ok(()),
        }
    }

    /// Leaves its file out of the publication.
    pub fn discard(self) {
        match self {
            Self::File(staged) => staged.discard(),
            Self::Sheet(sheet) => sheet.workbook.discard(),
            Self::Printed(_) => {}
        }
    }

    pub fn rewrite(
        &mut self,
        copy: impl FnOnce(&mut dyn BufRead, &mut dyn Write) -> io::Result<()>,
    ) -> Result<()> {
        match self {
            Self::File(staged) => staged.rewrite(copy),
            Self::Printed(_) | Self::Sheet(_) => unreachable!("these records wait for their final header"),
        }
    }
}
