//! An envelope: gives documents new sections, or makes one document of them all.
//!
//! The records only gain a view of their documents. They wait in a spool if that view depends on later records.

use std::sync::{Arc, Mutex, OnceLock};

use clinker_columns::batch::{Batch, Column, RowOrigin, RowOrigins};
use clinker_columns::error::{Result, RunError};
use clinker_columns::memory::Spool;
use clinker_columns::sync::lock;
use clinker_formats::document::Section;
use clinker_plan::analysis::buffering::is_blocking;
use clinker_plan::document::Envelope;
use clinker_plan::{Map, Name, Node, NodeId, Value};
use foldhash::{HashMap, HashSet};

use crate::documents::{Cursor, DocumentKey, Joins, Layer, Made, Patch, Side};
use crate::eval::{ExpressionEvaluator, Report, Selection, ZeroDivisor};
use crate::grouping::{Summarizer, Totals};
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
    stand_ins: Mutex<HashMap<DocumentKey, Patch>>,
    wired: OnceLock<Arc<Layer>>,
    held: Spool,
    state: Mutex<EnvelopeState<'r>>,
}

#[derive(Default)]
struct EnvelopeState<'r> {
    /// For each document that has come in, its place in `documents`.
    places: HashMap<DocumentKey, u32>,
    /// Those that go out, each with its first record.
    documents: Vec<(DocumentKey, RowOrigin)>,
    /// For each field of the header, a value for each of them.
    headers: Vec<Vec<Value>>,
    totals: Vec<Totals<'r>>,
    /// The sections of the one document, each with the first record that had it.
    shared: Vec<(Name, Section, RowOrigin)>,
    records: u64,
}

impl<'r> EnvelopeStage<'r> {
    pub fn new(run: &'r Run<'r>, id: NodeId, node: &'r Node, envelope: &'r Envelope) -> Self {
        let formulas: Vec<_> = fields(&envelope.header)
            .map(|(.., value)| ExpressionEvaluator::new(run, value, ZeroDivisor::Fails))
            .collect();
        let summarizers: Vec<_> =
            fields(&envelope.footer).map(|(.., value)| Summarizer::new(run, value, &node.schema)).collect();
        let state = EnvelopeState {
            headers: vec![Vec::new(); formulas.len()],
            totals: summarizers.iter().map(Summarizer::totals).collect(),
            ..EnvelopeState::default()
        };
        let (stand_ins, wired, held) = (Mutex::default(), OnceLock::new(), Spool::new(&run.memory));
        Self {
            run,
            id,
            node,
            envelope,
            formulas,
            summarizers,
            stand_ins,
            wired,
            held,
            state: Mutex::new(state),
        }
    }

    fn take_headers(&self, batch: &Batch, flow: &mut Flow<'_>) -> Result<()> {
        let mut cursor = self.run.document_cursor();
        flow.wait_turn()?;
        let mut stand_ins = lock(&self.stand_ins);
        for (row, origin) in batch.origins.iter().enumerate() {
            let values = self
                .envelope
                .overwrites
                .iter()
                .map(|(name, slot)| (name.clone(), batch.column(*slot).value(row)));
            let patch = Patch { stand_in: Some((origin, values.collect())), ..Patch::default() };
            if let Some((first, _)) =
                stand_ins.insert(cursor.document(origin)?, patch).and_then(|patch| patch.stand_in)
            {
                let (first, second) = (self.place(first), self.place(origin));
                let cause =
                    format!("its `header` input has two records for one document: {first} and {second}");
                return Err(self
                    .error("E352", &cause)
                    .help("filter that input down to one record for each document"));
            }
        }
        Ok(())
    }

    fn wired(&self) -> &Arc<Layer> {
        self.wired.get_or_init(|| {
            let patches = std::mem::take(&mut *lock(&self.stand_ins));
            Arc::new(Layer { node: self.id, step: WIRED, joins: Joins::Nothing, host: None, patches })
        })
    }

    /// Adds `batch` to what is known of its documents.
    fn survey(&self, batch: &Batch, flow: &mut Flow<'_>) -> Result<()> {
        let mut cursor = self.run.document_cursor();
        let stretches = cursor.stretches(&batch.origins)?;
        let all = Selection::all(batch.len());
        let arguments = self
            .summarizers
            .iter()
            .map(|each| Ok(each.arguments(batch, &all, flow.worker(), |_, _| {})?.columns));
        let arguments: Vec<Vec<Arc<Column>>> = arguments.collect::<Result<_>>()?;

        flow.wait_turn()?;
        let state = &mut *lock(&self.state);
        let (mut places, mut firsts) = (Vec::with_capacity(batch.len()), Vec::new());
        for rows in stretches {
            let origin = batch.origins.get(rows.start);
            let document = cursor.document(origin)?;
            if !state.places.contains_key(&document) {
                if !self.envelope.concat || state.documents.is_empty() {
                    let outgoing = if self.envelope.concat { DocumentKey::Joined(self.id) } else { document };
                    state.documents.push((outgoing, origin));
                    firsts.push(rows.start as u32);
                }
                state.places.insert(document, state.documents.len() as u32 - 1);
                self.share_sections(origin, &mut cursor, &mut state.shared)?;
            }
            places.resize(rows.end, state.places[&document]);
        }
        let firsts: Selection = firsts.into_iter().collect();
        let headers = self.formulas.iter().zip(fields(&self.envelope.header)).zip(&mut state.headers);
        for ((formula, (section, field, _)), values) in headers.filter(|_| !firsts.is_empty()) {
            let (column, report) = formula.evaluate(batch, &firsts, flow.worker())?;
            self.check(report, section, field, &batch.origins)?;
            values.extend((0..firsts.len()).map(|at| column.value(at)));
        }
        let ordinals: Vec<u64> = (state.records..).take(batch.len()).collect();
        state.records += batch.len() as u64;
        for (totals, arguments) in state.totals.iter_mut().zip(arguments) {
            totals.resize(state.documents.len());
            totals.add(&arguments, &places, &ordinals);
        }
        Ok(())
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

    fn check_stand_ins(&self, places: &HashMap<DocumentKey, u32>) -> Result<()> {
        let strays = self.wired().patches.iter().filter(|(document, _)| !places.contains_key(document));
        let Some(origin) = strays.filter_map(|(_, patch)| Some(patch.stand_in.as_ref()?.0)).min() else {
            return Ok(());
        };
        let cause =
            format!("the document of the `header` record at {} has no records in `body`", self.place(origin));
        Err(self
            .error("E351", &cause)
            .help("take both inputs from one source, and keep a body record of each document"))
    }

    /// The view that the records leave with.
    fn layer(
        &self,
        EnvelopeState { documents, headers, totals, shared, .. }: EnvelopeState<'_>,
    ) -> Result<Layer> {
        let origins: RowOrigins = documents.iter().map(|&(_, origin)| origin).collect();
        let mut footers = Vec::new();
        let totalled = self.summarizers.iter().zip(fields(&self.envelope.footer)).zip(totals);
        for ((summarizer, (section, field, _)), totals) in totalled.filter(|_| !documents.is_empty()) {
            let emitted = summarizer.emits(totals, std::iter::empty(), origins.clone(), 0)?;
            self.check(emitted.report, section, field, &origins)?;
            footers.push(emitted.columns[0].clone());
        }
        let shared: Vec<_> = shared.into_iter().map(|(name, section, _)| (name, section)).collect();
        let patch = |at: usize| {
            let header =
                made(&self.envelope.header, Side::Header, headers.iter().map(|values| values[at].clone()));
            let footer =
                made(&self.envelope.footer, Side::Footer, footers.iter().map(|values| values.value(at)));
            Patch { made: header.chain(footer).collect(), stand_in: None, shared: shared.clone() }
        };
        let patches =
            documents.iter().enumerate().map(|(at, &(document, _))| (document, patch(at))).collect();
        let joins = if self.envelope.concat { Joins::Documents } else { Joins::Nothing };
        Ok(Layer { node: self.id, step: OWN, joins, host: None, patches })
    }

    /// A section belongs to no one record that could be set aside, so its failure ends the run.
    fn check(&self, mut report: Report, section: &str, field: &str, origins: &RowOrigins) -> Result<()> {
        let Some((row, fault)) = report.faults.pop_first() else { return Ok(()) };
        Err(RunError::data(format!(
            "envelope `{}`: cannot compute `{section}.{field}` for the document at {}: {} (at {})",
            self.node.name,
            self.place(origins.get(row as usize)),
            fault.cause,
            self.run.plan.locate(fault.blame.place)
        )))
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

/// `values` has one for each of the [`fields`].
fn made<T>(
    sections: &Sections<T>,
    side: Side,
    mut values: impl Iterator<Item = Value>,
) -> impl Iterator<Item = Made> {
    sections.iter().map(move |(name, fields)| {
        let fields: Map = fields.iter().map(|(field, _)| field.clone()).zip(values.by_ref()).collect();
        Made { name: name.clone(), side, fields: Arc::new(fields) }
    })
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
        let state = std::mem::take(&mut *lock(&self.state));
        // A header is no mistake if its body was withdrawn.
        if !self.run.failures.as_ref().is_some_and(|failures| failures.has_withheld_from(self.id)) {
            self.check_stand_ins(&state.places)?;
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
