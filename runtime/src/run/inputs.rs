//! The files that a run reads.

use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use clinker_plan::{NodeId, Plan};
use uuid::Uuid;

use crate::batch::FileId;

/// The name of the file, and of the source, of a row that an aggregate made.
pub const MERGED: &str = "<merged>";

#[derive(Debug)]
pub struct InputFile {
    pub source: NodeId,
    pub path: PathBuf,
    /// `$source.file`.
    pub shown: String,
}

impl InputFile {
    pub fn standard_input(source: NodeId) -> Self {
        Self { source, path: PathBuf::new(), shown: "-".into() }
    }

    pub fn is_standard_input(&self) -> bool {
        self.path.as_os_str().is_empty() && self.shown == "-"
    }
}

#[derive(Debug)]
pub struct Inputs {
    files: Vec<InputFile>,
    /// For each, whether a record has been read from it.
    started: Vec<AtomicBool>,
    /// Stands for [`FileId::NONE`].
    no_file: InputFile,
    /// For each node, one more than the id of the last file whose records came out of it.
    latest: Vec<AtomicU32>,
    /// By node.
    batch_ids: Vec<OnceLock<String>>,
}

impl Inputs {
    pub(super) fn new(plan: &Plan) -> Self {
        Self {
            files: Vec::new(),
            started: Vec::new(),
            no_file: InputFile { source: NodeId(0), path: PathBuf::new(), shown: MERGED.to_owned() },
            latest: plan.nodes.iter().map(|_| AtomicU32::new(0)).collect(),
            batch_ids: vec![OnceLock::new(); plan.nodes.len()],
        }
    }

    pub fn add(&mut self, file: InputFile) -> FileId {
        self.files.push(file);
        self.started.push(AtomicBool::new(false));
        FileId(self.files.len() as u32 - 1)
    }

    pub fn file(&self, id: FileId) -> &InputFile {
        self.files.get(id.0 as usize).unwrap_or(&self.no_file)
    }

    pub fn note_record(&self, id: FileId) {
        self.started[id.0 as usize].store(true, Ordering::Relaxed);
    }

    /// Whether the file had a record, sound or not.
    pub fn had_record(&self, id: FileId) -> bool {
        self.started[id.0 as usize].load(Ordering::Relaxed)
    }

    pub fn all(&self) -> impl Iterator<Item = (FileId, &InputFile)> {
        self.files.iter().enumerate().map(|(index, file)| (FileId(index as u32), file))
    }

    pub fn of(&self, source: NodeId) -> impl Iterator<Item = (FileId, &InputFile)> {
        self.all().filter(move |(_, file)| file.source == source)
    }

    /// `$source.batch`.
    pub fn batch_id(&self, source: NodeId) -> &str {
        self.batch_ids[source.index()].get_or_init(|| Uuid::now_v7().to_string())
    }

    /// For a run that is a part of another. It has no effect once the id has been read.
    pub fn set_batch_id(&self, source: NodeId, id: &str) {
        self.batch_ids[source.index()].get_or_init(|| id.to_owned());
    }

    pub fn note_sent(&self, node: NodeId, file: FileId) {
        self.latest[node.index()].fetch_max(file.0 + 1, Ordering::Relaxed);
    }

    /// The last file whose records came out of `node`, once that has ended.
    pub fn last_sent(&self, node: NodeId) -> Option<FileId> {
        self.latest[node.index()].load(Ordering::Relaxed).checked_sub(1).map(FileId)
    }
}
