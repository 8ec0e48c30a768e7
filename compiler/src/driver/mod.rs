//! Runs the front end that a file needs, locates its diagnostics, and assembles the plan.

mod assemble;
mod blame;
pub mod channels;
mod cut_scalar;
pub mod harness;
mod locate;
pub mod outputs;
mod parquet;
mod sections;
pub mod shared_outputs;
mod single;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use clinker_grammar::{Span, yaml};
use clinker_plan::container::Sources;
use clinker_plan::database::{Described, Load, Selection, UnresolvedSource};
use clinker_plan::sink::Destination;
use clinker_plan::source::Origin;
use clinker_plan::{Deferred, Node, NodeKind, Plan};

pub(crate) use self::assemble::files as stored_files;
use self::assemble::{Assembled, assemble};
pub use self::locate::{Locator, locate};
pub use self::outputs::{find_output, type_names};
pub use self::single::{SingleProgram, compile_condition, compile_program};
use crate::db::{self, Database, Db, File, FirstFile, Options, Unit};
use crate::diagnostic::{Code, Diagnostic, FileSpan, Loc, Severity};
use crate::model::{Analysis, SourceNeedingSchema, UnseenFiles, WrittenColumn};
use crate::{lints, overlay, pipeline, seatunnel};

/// The result of compiling a unit.
pub struct Compilation {
    /// The errors and warnings, in file order.
    pub diagnostics: Vec<Diagnostic>,
    /// `None` if any diagnostic is an error, or a source's columns are still to be learned.
    pub output: Option<(Plan, Sources)>,
    /// Every file that the compiler read or looked for.
    pub files: Vec<PathBuf>,
}

/// Compiles the file at `path`. If it has no error, `learn` is asked for the columns of each database source that
/// declares none, given the source and its node's name. If the options allow it, `look` is asked for the first file of
/// each source whose files are not on disk.
pub fn compile<E>(
    path: &Path,
    mut options: Options,
    mut learn: impl FnMut(&UnresolvedSource, &str) -> Result<Described, E>,
    mut look: impl FnMut(&UnseenFiles) -> Result<Option<FirstFile>, E>,
) -> Result<Compilation, E> {
    let database = Database::default();
    let unit = database.unit(path, options.clone());
    let analysis = analyse(&database, unit);
    let unseen = if options.looks_at_remote_files { &analysis.unseen_files[..] } else { &[] };
    if (analysis.needing_schema.is_empty() && unseen.is_empty())
        || analysis.diagnostics.iter().any(Diagnostic::is_error)
    {
        return Ok(database.compile(unit));
    }
    for SourceNeedingSchema { name, source } in &analysis.needing_schema {
        options.learned.insert(name.to_string(), learn(source, name)?);
    }
    for files in unseen {
        options.first_files.extend(look(files)?.map(|first| (files.name.to_string(), first)));
    }
    Ok(database.compile(database.unit(path, options)))
}

/// Compiles the sources stored in a plan, which is how a plan of an earlier format is upgraded.
pub fn recompile(sources: &Sources) -> Compilation {
    let (database, unit) = stored_unit(sources);
    let mut compilation = database.compile(unit);
    if let Some((plan, stored)) = &mut compilation.output {
        // Format 1 fixed the placeholders of a `table` at compile time, so its runs need not set them.
        for table in plan.nodes.iter_mut().filter_map(table_of) {
            table.fix(|name| sources.variables.get(name).cloned());
        }
        stored.variables.extend(sources.environment().map(|(name, value)| (name.into(), value.into())));
        let verbatim = sources.variables.get_key_value(Sources::VERBATIM);
        stored.variables.extend(verbatim.map(|(name, value)| (name.clone(), value.clone())));
    }
    compilation
}

/// A database that holds the sources of a plan, and the unit that they make up.
pub(crate) fn stored_unit(sources: &Sources) -> (Database, Unit) {
    let mut database = Database::default();
    for (name, bytes) in &sources.files {
        database.set_file(Path::new(name), bytes);
    }
    let stored = |prefix| {
        sources
            .variables
            .iter()
            .filter_map(move |(name, value)| Some((name.strip_prefix(prefix)?.to_owned(), value)))
    };
    // A run checks the paths, on the machine where they matter.
    let options = Options {
        environment: sources.variables.clone(),
        variables: stored(Options::GIVEN).map(|(name, value)| (name, value.clone())).collect(),
        learned: stored(Options::LEARNED)
            .filter_map(|(name, json)| Some((name, serde_json::from_str(json).ok()?)))
            .collect(),
        first_files: stored(Options::FIRST_FILE)
            .filter_map(|(name, json)| Some((name, serde_json::from_str(json).ok()?)))
            .collect(),
        allow_absolute_paths: true,
        stored: true,
        ..Options::default()
    };
    let unit = database.unit(Path::new(&sources.files[0].0), options);
    (database, unit)
}

fn table_of(node: &mut Node) -> Option<&mut Deferred> {
    match &mut node.kind {
        NodeKind::Source(source) => {
            let Origin::Database(source) = &mut source.origin else { return None };
            if let Selection::Table(table) = &mut source.rows { Some(table) } else { None }
        }
        NodeKind::Sink(sink) => {
            let Destination::Database(target) = &mut sink.destination else { return None };
            if let Load::Table(load) = &mut target.load { Some(&mut load.table) } else { None }
        }
        _ => None,
    }
}

impl Database {
    pub fn diagnostics(&self, unit: Unit) -> &[Diagnostic] {
        &analyse(self, unit).diagnostics
    }

    /// Where the node `name` declares `column` or, failing that, its own name.
    pub fn declaration(&self, unit: Unit, name: &str, column: Option<&str>) -> Option<FileSpan> {
        let graph = &analyse(self, unit).graph;
        let (id, vertex) = graph.vertices().find(|(_, vertex)| &*vertex.path == name)?;
        let at = column.and_then(|column| vertex.column_at(column)).unwrap_or(&vertex.name_at);
        Locator::new(self, unit, graph).locate(Some(id), at)
    }

    /// The known columns that the sink `name` of a pipeline writes, in order, with what is known of their values. `None`
    /// if there is no such sink, or an error hides its columns.
    pub fn written_columns(&self, unit: Unit, name: &str) -> Option<Vec<WrittenColumn>> {
        let mut named = analyse(self, unit).graph.vertices().filter(|(_, vertex)| &*vertex.path == name);
        named.find_map(|(_, vertex)| vertex.checked.as_ref()?.lowered.written_columns())
    }

    pub fn compile(&self, unit: Unit) -> Compilation {
        let analysis = analyse(self, unit);
        let mut diagnostics = analysis.diagnostics.clone();
        // With every database's columns known, what is still unchecked names a column of files that cannot be seen.
        for unchecked in diagnostics.iter_mut().filter(|found| found.code == Code::W802) {
            if analysis.needing_schema.is_empty() {
                (unchecked.code, unchecked.severity) = (Code::E787, Severity::Error);
            }
        }
        let is_valid = !diagnostics.iter().any(Diagnostic::is_error) && analysis.needing_schema.is_empty();
        let output =
            is_valid.then(|| assemble(self, unit, analysis).expect("a pipeline with no error is whole"));
        let output = output.map(|Assembled { plan, sources, .. }| (plan, sources));
        Compilation { diagnostics, output, files: self.paths() }
    }
}

/// Checks a pipeline or a SeaTunnel job, with all the files that it uses.
#[salsa::tracked(no_eq)]
pub fn analyse(db: &dyn Db, unit: Unit) -> Analysis {
    let base = unit.plain(db).map(|base| analyse(db, base));
    let mut analysis = run_passes(db, unit, base);
    if let Some(base) = base {
        blame::attribute(db, unit, base, &mut analysis);
    }
    analysis
}

/// `base` is the analysis of the unit without its overlays.
fn run_passes(db: &dyn Db, unit: Unit, base: Option<&Analysis>) -> Analysis {
    let (mut analysis, mut queries) = (Analysis::default(), Vec::new());
    let file = unit.file(db);
    if let Some((offset, cause)) = &db::text(db, file).fault {
        let at = Loc::Text { file: file.path(db).into(), span: Span::new(*offset, *offset) };
        analysis.report.add(Diagnostic::new(
            Code::E500,
            at,
            format!("cannot read `{}`: {cause}", file.path(db).display()),
        ));
    } else if db::is_seatunnel(db, unit) {
        seatunnel::check(db, unit, &mut analysis);
        analysis.report.diagnostics.extend(base.map(|_| overlay::refusal_for_job(db, unit)));
    } else if unit.options(db).is_overlay {
        overlay::check_alone(db, unit, file, &mut analysis.report);
        analysis.diagnostics = locate(db, unit, &analysis.report);
        return analysis;
    } else {
        let effective = overlay::apply(db, unit, base, &mut analysis.report).map(Arc::new);
        queries = pipeline::check(db, unit, effective, base, &mut analysis);
    }
    analysis.diagnostics = Locator::new(db, unit, &analysis.graph).diagnostics(&analysis.report, &[]);
    if analysis.diagnostics.iter().any(Diagnostic::is_error) {
        return analysis;
    }
    let mut late = Vec::new();
    if analysis.needing_schema.is_empty() {
        late.extend(parquet::reports(db, unit, &analysis).into_iter().map(|(id, report)| (Some(id), report)));
    }
    if unit.options(db).lints {
        late.extend(match db::is_seatunnel(db, unit) {
            true => lints::of_job(db, unit, &analysis.graph),
            false => lints::of_pipeline(db, unit, &analysis, &queries),
        });
    }
    if !late.is_empty() {
        analysis.diagnostics = Locator::new(db, unit, &analysis.graph).diagnostics(&analysis.report, &late);
    }
    analysis
}

/// The tree of one of the unit's files, be it YAML or HOCON.
pub fn tree_in(db: &dyn Db, unit: Unit, file: File) -> &yaml::Tree {
    if db::is_seatunnel(db, unit) { &seatunnel::job_tree(db, unit).tree } else { db::tree(db, file) }
}
