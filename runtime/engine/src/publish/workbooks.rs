//! The workbooks that a run writes. Several sinks may each add a sheet to one, and the last to finish writes the file.

use std::sync::{Arc, Mutex};

use clinker_columns::error::Result;
use clinker_columns::sync::lock;
use clinker_formats::sheet::Sheet;
use clinker_plan::Name;
use foldhash::HashMap;

use super::StagedFile;

/// The workbooks that sinks may share, by path.
#[derive(Default)]
pub struct Workbooks(Mutex<HashMap<String, Arc<Workbook>>>);

/// A workbook whose sheets are being written.
pub struct Workbook {
    /// The path that it will have.
    pub shown: String,
    /// The sink that reserved the file, and stands for all in its sidecar and in a run's account.
    pub sink: Name,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    contents: Contents,
    /// How many sinks have joined it and not yet added their sheet.
    awaited: usize,
}

/// All that goes into a workbook's file.
#[derive(Default)]
pub struct Contents {
    /// `None` for standard output.
    pub file: Option<StagedFile>,
    /// Each with the place of its sink's declaration.
    pub sheets: Vec<(u32, Sheet)>,
    pub records: u64,
}

impl Workbooks {
    /// Makes the workbook at `path` wait for one more sheet. The first to join it `reserves` the file. Every sink joins
    /// before any record is read.
    pub fn join(
        &self,
        path: &str,
        sink: &Name,
        reserve: impl FnOnce() -> Result<Option<StagedFile>>,
    ) -> Result<Arc<Workbook>> {
        let mut workbooks = lock(&self.0);
        if let Some(workbook) = workbooks.get(path) {
            lock(&workbook.state).awaited += 1;
            return Ok(workbook.clone());
        }
        let workbook = Workbook::of_one_sheet(sink, reserve()?);
        workbooks.insert(path.to_owned(), workbook.clone());
        Ok(workbook)
    }
}

impl Workbook {
    pub fn of_one_sheet(sink: &Name, file: Option<StagedFile>) -> Arc<Self> {
        let shown = file.as_ref().map_or("standard output", StagedFile::path).to_owned();
        let state = State { contents: Contents { file, ..Contents::default() }, awaited: 1 };
        Arc::new(Self { shown, sink: sink.clone(), state: Mutex::new(state) })
    }

    /// Adds a sheet of `records` records. If it is the last, this returns the contents, with the sheets in order.
    pub fn add(&self, declared: u32, sheet: Sheet, records: u64) -> Option<Contents> {
        let State { contents, awaited } = &mut *lock(&self.state);
        contents.sheets.push((declared, sheet));
        contents.sheets.sort_by_key(|(declared, _)| *declared);
        contents.records += records;
        *awaited -= 1;
        (*awaited == 0).then(|| std::mem::take(contents))
    }

    /// Leaves the file out of the publication.
    pub fn discard(&self) {
        lock(&self.state).contents.file.take().into_iter().for_each(StagedFile::discard);
    }
}
