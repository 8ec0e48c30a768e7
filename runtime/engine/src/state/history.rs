//! Which existing outputs an increment may replace: those of a dead attempt at it, and those of an input that it reads
//! again. All others are history.

use clinker_columns::error::{Result, RunError};
use clinker_plan::database::Load;
use clinker_plan::sink::{Destination, PathToken, Sink};
use clinker_plan::{Name, Node, NodeId, NodeKind, Plan};
use foldhash::HashSet;

use super::document::{Document, Note, State};
use super::files::{NewFile, first_of, shown};
use super::storage::Storage;
use crate::context::Context;
use crate::database::{Databases, table_name};
use crate::publish::{self, Ledger};

/// The note that a dead attempt at increment `number` left, or else an empty one. One that is spent is removed.
pub fn pending_note(storage: &Storage, number: u64) -> Result<Note> {
    let decode =
        |bytes: Vec<u8>| Document::Note.decode::<Note>(&bytes, &storage.folder.locate(Document::Note));
    match storage.folder.load(Document::Note)?.map(decode).transpose()? {
        Some(note) if note.increment == number => return Ok(note),
        // The files of a later increment show that the state was lost, and the note cannot give them back.
        Some(note) if note.increment > number => {}
        _ => storage.folder.remove(Document::Note)?,
    }
    Ok(Note { increment: number, ..Note::default() })
}

impl Note {
    /// The outputs that only an attempt at this increment can have written.
    pub fn new_outputs(&self) -> impl Iterator<Item = &String> {
        self.outputs.iter().filter_map(|(path, is_new)| is_new.then_some(path))
    }

    /// Fails if rows of the inputs that are `gone` may be in a noted file and nowhere else.
    pub fn refuse_orphans(&self, gone: &[String], ledger: &Ledger) -> Result<()> {
        let existing = |path| ledger.has_output(path).map(|exists| exists.then_some(path)).transpose();
        let mut outputs = self.new_outputs().filter(|_| !gone.is_empty()).map(String::as_str);
        let Some(output) = outputs.find_map(existing).transpose()? else { return Ok(()) };
        let message = format!(
            "increment {} did not finish, and its input {} gone since; a retry would replace `{output}`, which may \
             hold its rows",
            self.increment,
            first_of(&Vec::from_iter(gone.iter().map(|key| shown(key))))
        );
        Err(RunError::config(message)
            .code("E409")
            .help("put the input back, or use `--force` to go on without it"))
    }
}

/// The sinks that an incremental source is upstream of.
pub fn fed_sinks(plan: &Plan) -> impl Iterator<Item = (&Node, &Sink)> {
    plan.nodes.iter().filter_map(|node| match &node.kind {
        NodeKind::Sink(sink) if plan.is_fed(node) => Some((node, &**sink)),
        _ => None,
    })
}

/// The names of the tables that the fed sinks write.
pub fn fed_tables(context: &Context<'_>) -> Result<Vec<String>> {
    let tables = fed_sinks(context.plan).filter_map(|(node, sink)| Some((node, sink.database()?.table()?)));
    let name = |(node, table): (&Node, _)| {
        table_name(table, context.options, &context.arguments(), &format!("sink `{}`", node.name))
            .map(|name| name.to_string())
    };
    tables.map(name).collect()
}

/// Refuses to empty a table that a state other than `own` has loaded, since that would not load it again.
pub fn refuse_shared_tables(context: &Context<'_>, databases: &Databases, own: &str) -> Result<()> {
    let tables = fed_tables(context)?;
    for (name, bytes) in databases.states()?.into_iter().filter(|(name, _)| name != own) {
        // A damaged state stops its own pipeline.
        let Ok(other) = Document::State.decode::<State>(&bytes, &name) else { continue };
        let has_loaded = other.sources.values().any(|source| !source.is_empty());
        if let Some(table) = tables.iter().find(|table| has_loaded && other.tables.contains(table)) {
            let message = format!(
                "`--full-refresh` would empty the table `{table}`, which the state `{name}` has loaded too"
            );
            return Err(RunError::config(message)
                .code("E409")
                .help("if its inputs are all still there, run `clinker state reset` for it first, so that it loads them again"));
        }
    }
    Ok(())
}

/// The names of the fed sinks, and of those that share a workbook with one.
pub fn guarded_sinks(plan: &Plan) -> Vec<Name> {
    let workbooks = Vec::from_iter(fed_sinks(plan).filter_map(|(_, sink)| sink.workbook()));
    let is_guarded = |node: &&Node| match &node.kind {
        NodeKind::Sink(sink) => {
            plan.is_fed(node) || sink.workbook().is_some_and(|path| workbooks.contains(&path))
        }
        _ => false,
    };
    plan.nodes.iter().filter(is_guarded).map(|node| node.name.clone()).collect()
}

/// The fan-out files of the inputs that an earlier run has read too. `new` are those of the incremental sources.
pub fn outputs_of_repeats(context: &Context<'_>, ledger: &Ledger, new: &[&NewFile]) -> Result<Vec<String>> {
    let repeats: HashSet<_> = new.iter().filter(|file| file.is_repeat).map(|file| file.id).collect();
    let is_whole = |source: NodeId| !context.plan.node(source).is_incremental();
    let mut paths = Vec::new();
    for (node, sink) in fed_sinks(context.plan) {
        let Some(files) = sink.files().filter(|files| files.path.fans_out()) else { continue };
        let inputs = context.inputs.all().filter(|(_, input)| files.sources.contains(&input.source));
        for (_, input) in inputs.filter(|(id, input)| repeats.contains(id) || is_whole(input.source)) {
            let path = publish::render(context, files, &input.shown, &format!("sink `{}`", node.name))?;
            let Some(split) = &files.split else {
                paths.push(path);
                continue;
            };
            let names = split.segment_names(&path);
            paths.extend(ledger.existing_segments(&names, 1));
        }
    }
    Ok(paths)
}

/// Warns of each sink that keeps its earlier rows of `sources`, which read some of them again.
pub fn warn_of_repeats(context: &Context<'_>, sources: &[NodeId]) {
    let plan = context.plan;
    for (node, sink) in fed_sinks(plan) {
        let upstream = plan.upstream(node);
        let Some(&source) = sources.iter().find(|source| upstream.contains(source)) else { continue };
        let varying =
            [PathToken::Increment, PathToken::Timestamp, PathToken::ExecutionId, PathToken::BatchId];
        let reason = match &sink.destination {
            Destination::Database(target) => match &target.load {
                Load::Table(load) if load.key.is_empty() && !context.options.full_refresh => {
                    "it has no `primary_keys`"
                }
                Load::Table(_) => continue,
                Load::Query(_) => "its `query` runs for them again",
            },
            _ if sink.files().is_some_and(|files| varying.iter().any(|token| files.path.has(token))) => {
                "its earlier files stay"
            }
            _ => continue,
        };
        let (sink, source) = (&node.name, &plan.node(source).name);
        let warning = format_args!(
            "sink `{sink}` will hold twice the rows that source `{source}` reads again: {reason}"
        );
        context.log.warn_with_code("W401", warning);
    }
}
