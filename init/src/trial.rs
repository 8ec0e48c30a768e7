//! Reads the head of the file as a draft says to.

use std::io::Read;
use std::path::Path;

use clinker_columns::error::{Result, RunError};
use clinker_columns::log::Log;
use clinker_columns::memory::Memory;
use clinker_engine::context::Options;
use clinker_engine::nodes::source::head::{self, Head};
use clinker_formats::bytes;
use clinker_formats::input_file::InputFile;
use clinker_formats::reader::{Reading, Watch};
use clinker_plan::container::Sources;
use clinker_plan::{NodeId, NodeKind, Plan};

use crate::draft::Draft;

/// Most files that people start with are read whole, and a larger one takes a second or so.
const SAMPLE_BYTES: usize = 16 << 20;

/// Runs the real readers on the file, to test a guess.
pub struct Trial {
    pub file: InputFile,
    pub options: Options,
}

impl Trial {
    pub fn new(file: &Path, folder: &Path) -> Self {
        let options = Options {
            input_base: folder.to_owned(),
            allow_absolute_paths: true,
            connectors: Some(&clinker_connectors::Bundled),
            ..Options::default()
        };
        Self { file: InputFile::new(NodeId(0), file.to_owned(), file.display().to_string()), options }
    }

    /// A trial of the remote file that `draft` reads, which messages call `shown`.
    pub fn remote(draft: &Draft, shown: &str, folder: &Path) -> Result<Self> {
        let trial = Self::new(Path::new(shown), folder);
        Ok(Self { file: head::only_input(&trial.compile(draft)?, &trial.options)?, ..trial })
    }

    /// Compiles the draft, and reads a sample of the file through it.
    pub fn read(&self, draft: &Draft) -> Result<Head> {
        let mut found = Head::default();
        head::read(&self.compile(draft)?, &self.options, SAMPLE_BYTES, |_, head| found = head)?;
        Ok(found)
    }

    /// The head of the file, decompressed and decoded, and whether all of it did decode.
    pub fn text(&self, draft: &Draft) -> Result<(String, bool)> {
        let plan = self.compile(draft)?;
        let NodeKind::Source(source) = &plan.nodes[0].kind else {
            unreachable!("a draft begins with its source")
        };
        let (log, watch) = (Log { level: self.options.log_level }, &Watch::default());
        let reading = Reading {
            node: "input",
            source,
            file: &self.file,
            range: None,
            page: None,
            conditions: &[],
            block_bytes: SAMPLE_BYTES,
            log,
            watch,
            cancellation: &self.options.cancellation,
            memory: &self.memory(),
        };
        let mut text = Vec::new();
        bytes::open(reading)?
            .take(SAMPLE_BYTES as u64)
            .read_to_end(&mut text)
            .map_err(|cause| reading.io_error(&cause))?;
        // The sample may end within a character.
        let decodes = str::from_utf8(&text)
            .err()
            .is_none_or(|error| error.error_len().is_none() && text.len() == SAMPLE_BYTES);
        Ok((String::from_utf8_lossy(&text).into_owned(), decodes))
    }

    /// The memory that a run has by default.
    pub fn memory(&self) -> Memory {
        const MEMORY_LIMIT: u64 = 512 << 20;
        Memory::new(MEMORY_LIMIT, None, 1)
    }

    /// `what` goes on from the file's name.
    pub fn refusal(&self, what: impl std::fmt::Display) -> RunError {
        RunError::io(format!("`{}` {what}", self.file.shown))
    }

    fn compile(&self, draft: &Draft) -> Result<Plan> {
        let files = vec![("pipeline.yaml".to_owned(), draft.to_string().into_bytes())];
        let compiled = clinker_compiler::recompile(&Sources { files, variables: Default::default() });
        compiled.output.map(|(plan, _)| plan).ok_or_else(|| {
            let mistake =
                compiled.diagnostics.iter().find(|found| found.is_error()).map(|found| &*found.message);
            self.refusal(format_args!("gives no sound pipeline: {}", mistake.unwrap_or_default()))
        })
    }
}
