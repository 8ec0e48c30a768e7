//! Where a sink's bytes go: to files on the run's ledger, or to be printed.

use std::io::{self, BufRead, Write};
use std::path::{Component, Path};
use std::sync::Mutex;

use clinker_columns::batch::FileId;
use clinker_columns::error::{Result, RunError};
use clinker_columns::memory::ByteLog;
use clinker_columns::sync::lock;
use clinker_plan::Node;
use clinker_plan::file_names::SegmentNames;
use clinker_plan::sink::{OutputFiles, Sink, Split};
use clinker_semantics::paths::{OutputKind, OutputPaths, join};

use super::sidecar::{self, Totals};
use crate::publish::{self, OutputRequest, SharedSuffix, StagedFile, sidecar_path};
use crate::run::Run;

/// Names, opens and completes the outputs of one sink.
pub struct OutputFactory<'r> {
    run: &'r Run<'r>,
    node: &'r Node,
    /// `None` for the console, and for every sink of a preview, which shows its records as one whole.
    files: Option<&'r OutputFiles>,
    owner: String,
    suffix: Mutex<SharedSuffix>,
}

/// The writer of one file, or of what a sink prints.
pub enum Output {
    File(StagedFile),
    Printed(ByteLog),
}

impl<'r> OutputFactory<'r> {
    pub fn new(run: &'r Run<'r>, node: &'r Node, sink: &'r Sink) -> Self {
        let files = sink.files().filter(|_| run.options.preview.is_none());
        Self { run, node, files, owner: format!("sink `{}`", node.name), suffix: Mutex::default() }
    }

    /// The sink, for a message.
    pub fn owner(&self) -> &str {
        &self.owner
    }

    pub fn fans_out(&self) -> bool {
        self.files.is_some_and(|files| files.path.fans_out())
    }

    /// Whether `input` was dead-lettered whole, and so gets no output of its own.
    pub fn is_rejected(&self, input: FileId) -> bool {
        self.run.failures.as_ref().is_some_and(|failures| failures.has_rejected(input))
    }

    pub fn split(&self) -> Option<&'r Split> {
        self.files.and_then(|files| files.split.as_ref())
    }

    pub fn can_rewrite(&self) -> bool {
        self.files.is_some()
    }

    /// The rendered paths: one for each input file under fan-out, and otherwise one.
    pub fn paths(&self) -> Result<Vec<(Option<FileId>, String)>> {
        let Some(files) = self.files else { return Ok(vec![(None, String::new())]) };
        let paths =
            if self.fans_out() { self.fan_out_paths(files)? } else { vec![(None, self.render(files, "")?)] };
        let ledger = &self.run.ledger;
        if let Some(split) = &files.split {
            let series: Vec<_> = paths.iter().map(|(_, path)| split.segment_names(path)).collect();
            *lock(&self.suffix) = ledger.survey_segments(&self.owner, files.if_exists, &series)?;
        } else if files.write_meta {
            let check = |path| {
                ledger.check_protected(&self.sidecar_owner(), OutputKind::Auxiliary, &sidecar_path(path))
            };
            paths.iter().try_for_each(|(_, path)| check(path))?;
        }
        Ok(paths)
    }

    fn fan_out_paths(&self, files: &OutputFiles) -> Result<Vec<(Option<FileId>, String)>> {
        let (owner, template) = (&self.owner, &files.path.written);
        let ordinary = self.render(files, "input")?;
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
            Ok((Some(id), path))
        });
        paths.collect()
    }

    fn render(&self, files: &OutputFiles, source_path: &str) -> Result<String> {
        publish::render(self.run, files, source_path, &self.owner)
    }

    fn request<'a>(&'a self, files: &OutputFiles, path: &'a str) -> OutputRequest<'a> {
        OutputRequest { producer: &self.owner, path, if_exists: files.if_exists, fan_out: self.fans_out() }
    }

    pub fn open(&self, path: &str) -> Result<Output> {
        match self.files {
            Some(files) => self.run.ledger.open(self.request(files, path)).map(Output::File),
            None => Ok(Output::Printed(ByteLog::new(&self.run.memory))),
        }
    }

    pub fn open_segment(&self, names: &SegmentNames, sequence: u64) -> Result<Output> {
        let path = names.path(sequence);
        let Some(files) = self.files else { return self.open(&path) };
        self.run.ledger.open_segment(self.request(files, &path), &mut lock(&self.suffix)).map(Output::File)
    }

    /// Marks the segments of an earlier run that follow number `last` for removal.
    pub fn retire_segments(&self, names: &SegmentNames, last: u64) {
        self.files.inspect(|files| self.run.ledger.retire_segments(files.if_exists, names, last));
    }

    fn sidecar_owner(&self) -> String {
        format!("the sidecar of {}", self.owner)
    }

    /// Hands over a complete output, and writes its sidecar.
    pub fn finish(&self, output: Output, totals: Totals) -> Result<()> {
        let staged = match output {
            Output::File(staged) => staged,
            Output::Printed(bytes) => {
                self.run.printed.add(self.node.declared, bytes);
                return Ok(());
            }
        };
        let written = staged.path().to_owned();
        let totals = Totals { bytes: staged.finish_records(totals.records)?, ..totals };
        if self.files.is_some_and(|files| files.write_meta) {
            let mut sidecar =
                self.run.ledger.open_auxiliary(&self.sidecar_owner(), &sidecar_path(&written))?;
            sidecar.write(sidecar::text(self.run, &self.node.name, &written, totals).as_bytes())?;
            sidecar.finish()?;
        }
        Ok(())
    }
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
        }
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        match self {
            Self::File(staged) => staged.write(bytes),
            Self::Printed(log) => log.push(0, bytes),
        }
    }

    /// Closes its file until the next write.
    pub fn suspend(&mut self) -> Result<()> {
        match self {
            Self::File(staged) => staged.close(),
            Self::Printed(_) => Ok(()),
        }
    }

    pub fn rewrite(
        &mut self,
        copy: impl FnOnce(&mut dyn BufRead, &mut dyn Write) -> io::Result<()>,
    ) -> Result<()> {
        match self {
            Self::File(staged) => staged.rewrite(copy),
            Self::Printed(_) => unreachable!("records that are printed wait for their final header"),
        }
    }
}
