//! The files that a run reads.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use clinker_columns::batch::FileId;
use clinker_formats::input_file::InputFile;
use clinker_formats::store::Store;
use clinker_plan::{NodeId, Plan};

use super::Host;
use super::connectors::Api;

/// The name of the file, and of the source, of a row that an aggregate made.
pub const MERGED: &str = "<merged>";

#[derive(Debug)]
pub struct Inputs {
    files: Vec<InputFile>,
    /// The source of each file.
    sources: Vec<NodeId>,
    /// For each, the `$source.row` of its first record, or `u64::MAX` until it has one.
    first_rows: Vec<AtomicU64>,
    /// Stands for [`FileId::NONE`].
    no_file: InputFile,
    /// For each node, one more than the id of the last file whose records came out of it.
    latest: Vec<AtomicU32>,
    /// By node.
    batch_ids: Vec<OnceLock<String>>,
    /// What each REST source reads.
    apis: Vec<(NodeId, Box<dyn Api>)>,
}

impl Inputs {
    pub(super) fn new(plan: &Plan) -> Self {
        Self {
            files: Vec::new(),
            sources: Vec::new(),
            first_rows: Vec::new(),
            no_file: InputFile::without_file(NodeId(0), MERGED.to_owned()),
            latest: plan.nodes.iter().map(|_| AtomicU32::new(0)).collect(),
            batch_ids: vec![OnceLock::new(); plan.nodes.len()],
            apis: Vec::new(),
        }
    }

    pub fn add(&mut self, file: InputFile) -> FileId {
        self.sources.push(file.source);
        self.files.push(file);
        self.first_rows.push(AtomicU64::new(u64::MAX));
        FileId(self.files.len() as u32 - 1)
    }

    /// Has the file read through `store`, before it is first opened.
    pub fn set_store(&mut self, id: FileId, store: Arc<dyn Store>) {
        self.files[id.0 as usize].set_store(store);
    }

    /// Adds the one input of the REST source `source`, which is called `name`.
    pub fn add_api(&mut self, source: NodeId, name: &str, api: Box<dyn Api>) {
        self.add(InputFile::paged(source, format!("<source:{name}>")));
        self.apis.push((source, api));
    }

    /// What `source` reads, if it is a REST source.
    pub fn api(&self, source: NodeId) -> Option<&dyn Api> {
        self.apis.iter().find(|(own, _)| *own == source).map(|(_, api)| &**api)
    }

    pub(super) fn sources(&self) -> &[NodeId] {
        &self.sources
    }

    pub fn file(&self, id: FileId) -> &InputFile {
        self.files.get(id.0 as usize).unwrap_or(&self.no_file)
    }

    /// Notes that the file has a record whose `$source.row` is `row`.
    pub fn note_record(&self, id: FileId, row: u64) {
        self.first_rows[id.0 as usize].fetch_min(row, Ordering::Relaxed);
    }

    /// The `$source.row` of the file's first record, if it has had one.
    pub fn first_row(&self, id: FileId) -> Option<u64> {
        Some(self.first_rows.get(id.0 as usize)?.load(Ordering::Relaxed)).filter(|&row| row != u64::MAX)
    }

    /// Whether the file had a record, sound or not.
    pub fn had_record(&self, id: FileId) -> bool {
        self.first_row(id).is_some()
    }

    pub fn all(&self) -> impl Iterator<Item = (FileId, &InputFile)> {
        self.files.iter().enumerate().map(|(index, file)| (FileId(index as u32), file))
    }

    pub fn of(&self, source: NodeId) -> impl Iterator<Item = (FileId, &InputFile)> {
        self.all().filter(move |(_, file)| file.source == source)
    }

    /// `$source.batch`.
    pub fn batch_id(&self, source: NodeId, host: &dyn Host) -> &str {
        self.batch_ids[source.index()].get_or_init(|| host.new_id().to_string())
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
