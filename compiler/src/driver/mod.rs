//! Runs the front end that a file needs, locates its diagnostics, and assembles the plan.

mod assemble;
mod locate;
mod sections;
mod single;

use std::path::{Path, PathBuf};

use clinker_grammar::{Span, yaml};
use clinker_plan::container::Sources;
use clinker_plan::database::{Described, Load, Selection, UnresolvedSource};
use clinker_plan::sink::Target;
use clinker_plan::source::ReadFormat;
use clinker_plan::{Deferred, Node, NodeKind, Plan};

use self::assemble::assemble;
pub use self::locate::Locator;
pub use self::single::{SingleProgram, compile_program};
use crate::db::{self, Database, Db, File, Job, Options};
use crate::diagnostic::{Code, Diagnostic, Loc, Location};
use crate::model::{Analysis, Unlearned};
use crate::{pipeline, seatunnel};

pub struct Compilation {
    /// In file order.
    pub diagnostics: Vec<Diagnostic>,
    /// `None` if any diagnostic is an error, or a source's columns are still to be learned.
    pub output: Option<(Plan, Sources)>,
    /// Every file that the compiler read or looked for.
    pub files: Vec<PathBuf>,
}

/// If all else is sound, `learn` is asked for the columns of each database source that declares none. It is given
/// the source and its node's name.
pub fn compile<E>(
    path: &Path,
    mut options: Options,
    mut learn: impl FnMut(&UnresolvedSource, &str) -> Result<Described, E>,
) -> Result<Compilation, E> {
    let database = Database::default();
    let job = database.job(path, options.clone());
    let analysis = analyse(&database, job);
    if analysis.unlearned.is_empty() || analysis.diagnostics.iter().any(Diagnostic::is_error) {
        return Ok(database.compile(job));
    }
    for Unlearned { name, source } in &analysis.unlearned {
        options.learned.insert(name.to_string(), learn(source, name)?);
    }
    Ok(database.compile(database.job(path, options)))
}

/// Compiles the sources stored in a plan, which is how a plan of an earlier format is upgraded.
pub fn recompile(sources: &Sources) -> Compilation {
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
        allow_absolute_paths: true,
        stored: true,
        ..Options::default()
    };
    let mut compilation = database.compile(database.job(Path::new(&sources.files[0].0), options));
    if let Some((plan, stored)) = &mut compilation.output {
        // Format 1 fixed the placeholders of a `table` at compile time, so its runs need not set them.
        for table in plan.nodes.iter_mut().filter_map(table_of) {
            table.fix(|name| sources.variables.get(name).cloned());
        }
        stored.variables.extend(sources.environment().map(|(name, value)| (name.into(), value.into())));
    }
    compilation
}

fn table_of(node: &mut Node) -> Option<&mut Deferred> {
    match &mut node.kind {
        NodeKind::Source(source) => {
            let ReadFormat::Database(source) = &mut source.format else { return None };
            if let Selection::Table(table) = &mut source.rows { Some(table) } else { None }
        }
        NodeKind::Sink(sink) => {
            let Target::Database(target) = &mut sink.target else { return None };
            if let Load::Table(load) = &mut target.load { Some(&mut load.table) } else { None }
        }
        _ => None,
    }
}

impl Database {
    pub fn diagnostics(&self, job: Job) -> &[Diagnostic] {
        &analyse(self, job).diagnostics
    }

    /// Where the node `name` declares `column` or, failing that, its own name.
    pub fn declaration(&self, job: Job, name: &str, column: Option<&str>) -> Option<Location> {
        let graph = &analyse(self, job).graph;
        let (id, vertex) = graph.vertices().find(|(_, vertex)| &*vertex.path == name)?;
        let at = column.and_then(|column| vertex.column_at(column)).unwrap_or(&vertex.name_at);
        Locator::new(self, job, graph).locate(Some(id), at)
    }

    pub fn compile(&self, job: Job) -> Compilation {
        let analysis = analyse(self, job);
        let sound = !analysis.diagnostics.iter().any(Diagnostic::is_error) && analysis.unlearned.is_empty();
        let output = sound.then(|| assemble(self, job, analysis).expect("a pipeline with no error is whole"));
        Compilation { diagnostics: analysis.diagnostics.clone(), output, files: self.paths() }
    }
}

/// Checks a pipeline or a SeaTunnel job, with all the files that it uses.
#[salsa::tracked(no_eq)]
pub fn analyse(db: &dyn Db, job: Job) -> Analysis {
    let mut analysis = Analysis::default();
    let file = job.file(db);
    if let Some((offset, cause)) = &db::text(db, file).fault {
        let at = Loc::Text { file: file.path(db).into(), span: Span::new(*offset, *offset) };
        analysis.report.add(Diagnostic::new(
            Code::E500,
            at,
            format!("cannot read `{}`: {cause}", file.path(db).display()),
        ));
    } else if db::is_seatunnel(db, job) {
        seatunnel::check(db, job, &mut analysis);
    } else {
        pipeline::check(db, job, &mut analysis);
    }
    analysis.diagnostics = Locator::new(db, job, &analysis.graph).diagnostics(&analysis.report);
    analysis
}

/// The tree of one of the job's files, be it YAML or HOCON.
pub fn tree_in(db: &dyn Db, job: Job, file: File) -> &yaml::Tree {
    if db::is_seatunnel(db, job) { &seatunnel::job_tree(db, job).tree } else { db::tree(db, file) }
}
