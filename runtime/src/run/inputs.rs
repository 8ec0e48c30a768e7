//! The files that a run reads.

use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};

use clinker_plan::{NodeId, Plan};
use uuid::Uuid;

use crate::batch::FileId;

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
    /// For each node, one more than the id of the last file whose records came out of it.
    latest: Vec<AtomicU32>,
    /// By node.
    batch_ids: Vec<OnceLock<String>>,
}

impl Inputs {
    pub(super) fn new(plan: &Plan) -> Self {
        Self {
            files: Vec::new(),
            latest: plan.nodes.iter().map(|_| AtomicU32::new(0)).collect(),
            batch_ids: vec![OnceLock::new(); plan.nodes.len()],
        }
    }

    pub fn add(&mut self, file: InputFile) -> FileId {
        self.files.push(file);
        FileId(self.files.len() as u32 - 1)
    }

    pub fn file(&self, id: FileId) -> &InputFile {
        &self.files[id.0 as usize]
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

    pub fn note_sent(&self, node: NodeId, file: FileId) {
        self.latest[node.index()].fetch_max(file.0 + 1, Ordering::Relaxed);
    }

    /// The last file whose records came out of `node`, once that has ended.
    pub fn last_sent(&self, node: NodeId) -> Option<FileId> {
        self.latest[node.index()].load(Ordering::Relaxed).checked_sub(1).map(FileId)
    }
}
