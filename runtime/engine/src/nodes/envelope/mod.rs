//! An envelope: gives documents new sections, or makes one document of them all.
//!
//! The records only gain a view of their documents. They wait in a spool if that view depends on later records.

mod footers;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock};

use clinker_columns::batch::{Batch, Column, RowOrigin, RowOrigins};
use clinker_columns::error::{Result, RunError};
use clinker_columns::memory::wire::{Reader, put_cell, put_fields, put_origin};
use clinker_columns::memory::{ByteLog, HashedKeys, Spool};
use clinker_columns::sync::lock;
use clinker_formats::document::Section;
use clinker_plan::analysis::buffering::is_blocking;
use clinker_plan::document::Envelope;
use clinker_plan::{Name, Node, NodeId};
use clinker_semantics::fault::Fault;
use foldhash::HashSet;

use self::footers::{DocumentTotals, FooterTotals};
use crate::documents::{Cursor, DocumentKey, DocumentMap, Joins, Layer, MadeSections, Patches, Side};
use crate::eval::{ExpressionEvaluator, Selection, ZeroDivisor};
use crate::grouping::Summarizer;
use crate::run::Run;
use crate::scheduler::{Feed, Flow, Job, Stage};

const BODY: usize = 0;
const HEADER: usize = 1;

/// The steps of its layers. Step 0 is that of a total over no records.
const WIRED: u8 = 1;
const OWN: u8 = 2;

pub struct EnvelopeStage<'r> {
    run: &'r Run<'r>,
    id: NodeId,
    node: &'r Node,
    envelope: &'r Envelope,
    /// One for each field of the header, and of the footer, in order.
    formulas: Vec<ExpressionEvaluator<'r>>,
    summarizers: Vec<Summarizer<'r>>,
    /// What the second input has brought, until the body begins and it becomes the layer.
    stand_ins: Mutex<Option<DocumentMap>>,
    /// The origin of each of those records.
    stand_in_origins: ByteLog,
    wired: OnceLock<Arc<Layer>>,
    held: Spool,
    /// `None` once the body has ended.
    state: Mutex<Option<EnvelopeState<'r>>>,
}

struct EnvelopeState<'r> {
    /// The documents that have come in.
    seen: DocumentMap,
    has_records: bool,
    /// For each that goes out, the fields of its header.
    headers: DocumentMap,
    totals: FooterTotals<'r>,
    /// The sections of the one document, each with the first record that had it.
    shared: Vec<(Name, Section, RowOrigin)>,
}

impl<'r> EnvelopeStage<'r> {
    pub fn new(run: &'r Run<'r>, id: NodeId, node: &'r Node, envelope: &'r Envelope) -> Self {
        let formulas = fields(&envelope.header)
            .map(|(.., value)| ExpressionEvaluator::new(run, value, ZeroDivisor::Fails));
        let summarizers: Vec<_> =
            fields(&envelope.footer).map(|(.., value)| Summarizer::new(run, value, &node.schema)).collect();
        let state = EnvelopeState {
            seen: DocumentMap::new(&run.memory),
            has_records: false,
            headers: DocumentMap::new(&run.memory),
            totals: FooterTotals::new(&run.memory, &summarizers),
            shared: Vec::new(),
        };
        Self {
            run,
            id,
            node,
            envelope,
            formulas: formulas.collect(),
            summarizers,
            stand_ins: Mutex::default(),
            stand_in_origins: ByteLog::new(&run.memory),
            wired: OnceLock::new(),
            held: Spool::new(&run.memory),
            state: Mutex::new(Some(state)),
        }
    }

    /// The keys of the documents of these records.
    fn keys_of(&self, origins: impl Iterator<Item = RowOrigin>) -> Result<HashedKeys> {
        let mut cursor = self.run.document_cursor();
        let documents = origins.map(|origin| cursor.document(origin)).collect::<Result<Vec<_>>>()?;
        Ok(DocumentMap::keys(documents.into_iter()))
    }

    fn take_headers(&self, batch: &Batch, flow: &mut Flow<'_>) -> Result<()> {
        let mut origins = Vec::new();
        batch.origins.iter().for_each(|origin| put_origin(origin, &mut origins));
        self.stand_in_origins.push(flow.block(), &origins)?;
        let put = |row, out: &mut Vec<u8>| {
            let overwrites = self.envelope.overwrites.iter();
            put_origin(batch.origins.get(row), out);
            put_fields(
                &overwrites.map(|(name, slot)| (name.clone(), batch.column(*slot).value(row))).collect(),
                out,
            );
        };
        let (keys, mut repeats) = (self.keys_of(batch.origins.iter())?, BTreeMap::new());
        flow.wait_turn()?;
        let mut stand_ins = lock(&self.stand_ins);
        let DocumentMap(stand_ins) = stand_ins.get_or_insert_with(|| DocumentMap::new(&self.run.memory));
        stand_ins.insert(&keys, put, |row, first| repeats.extend([(row, Reader(first).origin())]))?;
        let Some((row, first)) = repeats.pop_first() else { return Ok(()) };
        let (first, second) = (self.place(first), self.place(batch.origins.get(row)));
        let cause = format!("its `header` input has two records for one document: {first} and {second}");
        Err(self.error("E352", &cause).help("filter that input down to one record for each document"))
    }

    fn wired(&self) -> &Arc<Layer> {
        self.wired.get_or_init(|| {
            let patches = Patches { stand_ins: lock(&self.stand_ins).take(), ..Patches::default() };
            Arc::new(Layer { node: self.id, step: WIRED, joins: Joins::Nothing, host: None, patches })
        })
    }

    /// Adds `batch` to what is known of its documents.
    fn survey(&self, batch: &Batch, flow: &mut Flow<'_>) -> Result<()> {
        let mut cursor = self.run.document_cursor();
        let stretches = cursor.stretches(&batch.origins)?;
        let origin = |rows: &Range<usize>| batch.origins.get(rows.start);
        let documents =
            stretches.iter().map(|rows| cursor.document(origin(rows))).collect::<Result<Vec<_>>>()?;
        let outgoing =
            |at: usize| if self.envelope.concat { DocumentKey::Joined(self.id) } else { documents[at] };
        let all = Selection::all(batch.len());
        let arguments = self
            .summarizers
            .iter()
            .map(|each| Ok(each.arguments(batch, &all, flow.worker(), |_, _| {})?.columns));
        let arguments: Vec<Vec<Arc<Column>>> = arguments.collect::<Result<_>>()?;

        flow.wait_turn()?;
        let mut state = lock(&self.state);
        let state = state.as_mut().expect("no record comes after the body has ended");
        let (mut is_new, mut firsts) = (vec![true; stretches.len()], Vec::new());
        state.seen.0.insert(
            &DocumentMap::keys(documents.iter().copied()),
            |_, _| {},
            |at, _| is_new[at] = false,
        )?;
        for at in (0..stretches.len()).filter(|&at| is_new[at]) {
            let had_records = std::mem::replace(&mut state.has_records, true);
            firsts.extend((!(self.envelope.concat && had_records)).then_some(at));
            self.share_sections(origin(&stretches[at]), &mut cursor, &mut state.shared)?;
        }
        if !(firsts.is_empty() || self.formulas.is_empty()) {
            let rows = firsts.iter().map(|&at| stretches[at].start as u32).collect();
            let columns = self.header_values(batch, &rows, flow.worker())?;
            let keys = DocumentMap::keys(firsts.into_iter().map(outgoing));
            state.headers.0.insert(&keys, |at, out| put_values(&columns, at, out), |_, _| {})?;
        }
        if self.summarizers.is_empty() {
            return Ok(());
        }
        let stretches = stretches.iter().enumerate();
        state
            .totals
            .add(stretches.map(|(at, rows)| (outgoing(at).to_bytes(), origin(rows), rows.len())), &arguments)
    }

    /// A column for each field of the header, for the documents that begin at `rows`.
    fn header_values(&self, batch: &Batch, rows: &Selection, worker: usize) -> Result<Vec<Arc<Column>>> {
        let evaluate = |(formula, (section, field, _)): (&ExpressionEvaluator<'_>, (&Name, &Name, _))| {
            let (column, mut report) = formula.evaluate(batch, rows, worker)?;
            match report.faults.pop_first() {
                Some((row, fault)) => {
                    Err(self.failure(&fault, section, field, batch.origins.get(row as usize)))
                }
                None => Ok(column),
            }
        };
        self.formulas.iter().zip(fields(&self.envelope.header)).map(evaluate).collect()
    }

    /// Holds the sections of the document that begins at `origin` against those of the earlier ones.
    fn share_sections(
        &self,
        origin: RowOrigin,
        cursor: &mut Cursor<'_>,
        shared: &mut Vec<(Name, Section, RowOrigin)>,
    ) -> Result<()> {
        for used in &self.envelope.shared {
            let Some(section) = cursor.section(origin, &used.name, Side::Both)? else { continue };
            let Some((_, known, first)) = shared.iter().find(|(name, ..)| *name == used.name) else {
                shared.push((used.name.clone(), section, origin));
                continue;
            };
            if let Some(field) = difference(known, &section, used.echoed) {
                let (name, first, other) = (&used.name, self.place(*first), self.place(origin));
                let cause = format!(
                    "`concat` makes one document, but the section `{name}` differs in `{field}` between the documents \
                     at {first} and {other}"
                );
                let help =
                    format!("give the node a `header` section called `{name}`, or use `strategy: preserve`");
                return Err(self.error("E350", &cause).help(help));
            }
        }
        Ok(())
    }

    fn check_stand_ins(&self, seen: &DocumentMap) -> Result<()> {
        let mut stray = None;
        for frame in self.stand_in_origins.drain() {
            let stored = frame.read()?;
            let mut stored = Reader(&stored);
            let origins: Vec<_> =
                std::iter::from_fn(|| (!stored.0.is_empty()).then(|| stored.origin())).collect();
            let mut strays: Vec<_> = origins.iter().copied().map(Some).collect();
            seen.0.find(&self.keys_of(origins.into_iter())?, |at, _| strays[at] = None)?;
            stray = strays.into_iter().chain([stray]).flatten().min();
        }
        let Some(origin) = stray else { return Ok(()) };
        let cause =
            format!("the document of the `header` record at {} has no records in `body`", self.place(origin));
        Err(self
            .error("E351", &cause)
            .help("take both inputs from one source, and keep a body record of each document"))
    }

    /// The view that the records leave with.
    fn layer(&self, EnvelopeState { headers, totals, shared, .. }: EnvelopeState<'r>) -> Result<Layer> {
        let patches = Patches {
            headers: made(&self.envelope.header, headers),
            footers: made(&self.envelope.footer, self.footer_values(totals)?),
            stand_ins: None,
            shared: shared.into_iter().map(|(name, section, _)| (name, section)).collect(),
        };
        let joins = if self.envelope.concat { Joins::Documents } else { Joins::Nothing };
        Ok(Layer { node: self.id, step: OWN, joins, host: None, patches })
    }

    /// The fields of each document's footer. Of several failures, that of the first field and document is reported.
    fn footer_values(&self, totals: FooterTotals<'r>) -> Result<DocumentMap> {
        let (mut values, mut failures) = (DocumentMap::new(&self.run.memory), BTreeMap::new());
        totals.finish(self.run, &self.summarizers, |DocumentTotals { firsts, totals }| {
            let (origins, mut columns): (RowOrigins, _) =
                (firsts.values().map(|first| first.1).collect(), Vec::new());
            let totalled = self.summarizers.iter().zip(fields(&self.envelope.footer)).zip(totals);
            for (index, ((summarizer, (section, field, _)), totals)) in totalled.enumerate() {
                let emitted = summarizer.emits(totals, std::iter::empty(), origins.clone(), 0)?;
                let faults = emitted.report.faults.iter().map(|(&at, fault)| (firsts[at as usize], fault));
                if let Some(((ordinal, origin), fault)) = faults.min_by_key(|&(first, _)| first) {
                    failures.insert((index, ordinal), self.failure(fault, section, field, origin));
                }
                columns.extend(emitted.columns);
            }
            if !failures.is_empty() {
                return Ok(());
            }
            let keys = HashedKeys::new(firsts.keys(), |document, out| out.extend(document));
            values.0.insert(&keys, |at, out| put_values(&columns, at, out), |_, _| {})
        })?;
        failures.pop_first().map_or(Ok(values), |(_, error)| Err(error))
    }

    /// A section belongs to no one record that could be set aside, so its failure ends the run.
    fn failure(&self, fault: &Fault, section: &str, field: &str, origin: RowOrigin) -> RunError {
        RunError::data(format!(
            "envelope `{}`: cannot compute `{section}.{field}` for the document at {}: {} (at {})",
            self.node.name,
            self.place(origin),
            fault.cause,
            self.run.plan.locate(fault.blame.place)
        ))
    }

    fn place(&self, origin: RowOrigin) -> String {
        format!("row {} of `{}`", origin.row, self.run.file_name(origin))
    }

    fn error(&self, code: &'static str, cause: &str) -> RunError {
        RunError::config(format!("envelope `{}`: {cause}", self.node.name)).code(code)
    }
}

type Sections<T> = [(Name, Vec<(Name, T)>)];

/// Each with its section's name and its own.
fn fields<T>(sections: &Sections<T>) -> impl Iterator<Item = (&Name, &Name, &T)> {
    sections
        .iter()
        .flat_map(|(section, fields)| fields.iter().map(move |(field, value)| (section, field, value)))
}

/// `values` has one for each of the [`fields`]. `None` if there are no sections.
fn made<T>(sections: &Sections<T>, values: DocumentMap) -> Option<MadeSections> {
    let names = |(name, fields): &(Name, Vec<(Name, T)>)| {
        (name.clone(), fields.iter().map(|(field, _)| field.clone()).collect())
    };
    (!sections.is_empty()).then(|| MadeSections { names: sections.iter().map(names).collect(), values })
}

fn put_values(columns: &[Arc<Column>], row: usize, out: &mut Vec<u8>) {
    columns.iter().for_each(|column| put_cell(column.cell(row), out));
}

/// A field in which the two differ. Of a header that a sink echoes, the undeclared positions count too.
fn difference(a: &Section, b: &Section, echoed: bool) -> Option<Name> {
    let value = |section: &Section, name: &Name| section.fields.get(name).cloned().unwrap_or_default();
    let declared = a.fields.keys().chain(b.fields.keys()).find(|name| value(a, name) != value(b, name));
    declared.cloned().or_else(|| {
        let (first, second) = a.header.as_ref().zip(b.header.as_ref()).filter(|_| echoed)?;
        let (standard, values) =
            (first.syntax.standard, [first, second].map(|header| header.significant_values()));
        let changed: HashSet<&Name> = a.changed.iter().chain(&b.changed).collect();
        let differing =
            (0..values[0].len().max(values[1].len())).filter(|&at| values[0].get(at) != values[1].get(at));
        differing.map(|at| standard.position_name(at + 1)).find(|name| !changed.contains(name))
    })
}

impl Stage for EnvelopeStage<'_> {
    fn push(&self, input: usize, mut batch: Batch, flow: &mut Flow<'_>) -> Result<()> {
        if input == HEADER {
            return self.take_headers(&batch, flow);
        }
        if !is_blocking(self.node, BODY) {
            if self.envelope.concat {
                self.run.documents.join_documents(self.id, &mut batch.origins);
            }
            return flow.send(0, batch);
        }
        if self.node.inputs.len() > HEADER {
            self.run.documents.apply(self.wired(), &mut batch.origins);
        }
        self.held.push(flow.block(), &batch)?;
        self.survey(&batch, flow)
    }

    fn drain(&self) -> Result<Option<Feed<'_>>> {
        if !is_blocking(self.node, BODY) {
            return Ok(None);
        }
        let state = lock(&self.state).take().expect("a stage is drained once");
        // A header is no mistake if its body was withdrawn.
        if !self.run.failures.as_ref().is_some_and(|failures| failures.has_withheld_from(self.id)) {
            self.check_stand_ins(&state.seen)?;
        }
        let layer = Arc::new(self.layer(state)?);
        Ok(Some(Box::new(self.held.drain().into_iter().map(move |spooled| {
            let layer = layer.clone();
            Ok(Box::new(move |flow: &mut Flow<'_>| {
                let mut batch = spooled.read()?;
                self.run.documents.apply(&layer, &mut batch.origins);
                flow.send(0, batch)
            }) as Job<'_>)
        }))))
    }

    fn waits_for(&self, input: usize) -> Vec<usize> {
        (HEADER..self.node.inputs.len()).filter(|_| input == BODY).collect()
    }
}
