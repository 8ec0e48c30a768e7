//! The names and types of carried columns, as the headers of the input files give them.

use std::sync::Mutex;

use clinker_columns::sync::lock;
use clinker_formats::input_file::InputFile;
use clinker_formats::reader::{Reading, Watch};
use clinker_plan::parquet::{LeafType, ParquetType};
use clinker_plan::source::{ReadFormat, Source};
use clinker_plan::{Name, NodeId, NodeKind};
use indexmap::{IndexMap, IndexSet};

use crate::nodes::source;
use crate::run::Run;

/// Enough for most headers. A reader goes on until it has the whole of one.
const HEADER_BYTES: usize = 4096;

/// What the sources of one sink can carry.
pub struct CarriedTypes<'r> {
    /// Each source's inputs, in order.
    inputs: Vec<(&'r Source, Vec<&'r InputFile>)>,
    /// Whether every header has been read, so that no record will carry a column that none names.
    pub is_complete: bool,
    /// A column keeps the type that it is first given.
    types: Mutex<IndexMap<Name, ParquetType>>,
}

impl<'r> CarriedTypes<'r> {
    /// Reads the header of each input of `sources` that has one, and can be read twice. One that fails is left for
    /// its source to report.
    pub fn survey(run: &'r Run<'r>, sources: &[NodeId]) -> Self {
        let (mut inputs, mut is_complete) = (Vec::new(), true);
        let unwatched = Watch::silent();
        for &id in sources {
            let node = run.plan.node(id);
            let NodeKind::Source(source) = &node.kind else { continue };
            if source.format().is_none() {
                continue;
            }
            let has_headers = matches!(source.format(), Some(ReadFormat::Csv { .. } | ReadFormat::Parquet));
            let files: Vec<_> = run.inputs.of(id).map(|(_, file)| file).collect();
            is_complete &= source.lists_carried_columns();
            for file in files.iter().filter(|file| has_headers && file.carried.get().is_none()) {
                let reading = Reading {
                    block_bytes: HEADER_BYTES,
                    watch: &unwatched,
                    ..run.reading(&node.name, source, file)
                };
                is_complete &= run.check_cancelled().is_ok()
                    && matches!(file.regular_size(), Ok(Some(_)))
                    && source::reader(run, reading).is_ok();
            }
            inputs.push((&**source, files));
        }
        let survey = Self { inputs, is_complete, types: Mutex::default() };
        *lock(&survey.types) = survey.declared();
        survey
    }

    /// The columns that the headers read so far name.
    pub fn names(&self) -> IndexSet<Name> {
        let listing = self.inputs.iter().filter(|(source, _)| source.lists_carried_columns());
        let headers = listing.flat_map(|(_, files)| files).filter_map(|file| file.carried.get());
        headers.flatten().map(|(name, _)| name.clone()).collect()
    }

    pub fn of(&self, name: &Name) -> ParquetType {
        let mut types = lock(&self.types);
        if let Some(&ty) = types.get(name) {
            return ty;
        }
        // The header of a pipe is read only now.
        let is_csv = |(source, _): &(&Source, _)| matches!(source.format(), Some(ReadFormat::Csv { .. }));
        let otherwise = if self.inputs.iter().all(is_csv) { LeafType::Text } else { LeafType::Json };
        let ty = self.declared().get(name).copied().unwrap_or(otherwise.into());
        types.insert(name.clone(), ty);
        ty
    }

    fn declared(&self) -> IndexMap<Name, ParquetType> {
        let mut types = IndexMap::<Name, ParquetType>::new();
        let headers = self.inputs.iter().flat_map(|(_, files)| files).filter_map(|file| file.carried.get());
        for (name, ty) in headers.flatten() {
            types.entry(name.clone()).and_modify(|known| *known = known.widened(*ty)).or_insert(*ty);
        }
        types
    }
}
