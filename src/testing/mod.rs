//! `clinker test`: runs the tests that the compiler has checked, each in a sandbox.

mod compare;
mod report;
mod run;
mod update;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use clinker_compiler::project::{self, Configure};
use clinker_compiler::testing::{self, Test};
use clinker_compiler::{Database, Unsaved};
use clinker_plan::Value;
use clinker_semantics::paths::resolve;

pub use self::compare::Difference;
use self::run::Covered;
use crate::show::relative;
use crate::{Compilation, Diagnostic, Program, Result, RunError, RunOptions};

/// How tests are run.
pub struct TestOptions {
    /// Gives the compiler's options for each tested file.
    pub configure: Configure,
    /// The texts that count in place of those on disk.
    pub unsaved: Unsaved,
    /// What each run starts from. A test has its own clock, ids and variables.
    pub run: RunOptions,
    /// The name of the only test to run.
    pub only: Option<String>,
    /// Whether failing expectations are rewritten in their files.
    pub updates: bool,
    pub measures_coverage: bool,
}

/// What came of some test files.
#[derive(Default)]
pub struct TestReport {
    /// A file with an error among these has run no test.
    pub diagnostics: Vec<Diagnostic>,
    /// By path, and then as written.
    pub tests: Vec<TestResult>,
    /// What no test has covered, in order of position. `None` if that was not measured.
    pub uncovered: Option<Vec<Uncovered>>,
}

/// What came of one test.
pub struct TestResult {
    pub file: PathBuf,
    pub name: String,
    pub status: TestStatus,
    /// Those of an updated test are what it has been rid of.
    pub differences: Vec<Difference>,
}

/// How a test has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TestStatus {
    Ok,
    Failed,
    Updated,
}

/// A branch that no record took, or a validation that none failed.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Uncovered {
    pub file: PathBuf,
    pub line: u32,
    offset: u32,
    pub kind: &'static str,
    pub name: Option<String>,
}

/// The test files that `paths` mean, in order. Each path is a test file, a tested file, or a folder to search.
pub fn find(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut files = BTreeSet::new();
    for path in paths {
        if path.is_dir() {
            let found: Result<Vec<_>, _> = project::search(path, project::is_file_of_tests).collect();
            files.extend(found.map_err(RunError::config)?.iter().map(|file| relative(file)));
        } else if let Err(cause) = path.metadata() {
            return Err(RunError::config(format!("cannot read `{}`: {cause}", path.display())).code("E860"));
        } else if testing::is_test_file(path) && !project::is_pipeline_file(path) {
            files.insert(relative(path));
        } else {
            files.extend(testing::tests_of(path).filter(|file| file.is_file()).map(|file| relative(&file)));
        }
    }
    let mut seen = BTreeSet::new();
    Ok(files.into_iter().filter(|file| seen.insert(resolve(file))).collect())
}

/// Runs the tests of `files`. It fails if they have none, or if one cannot be rewritten.
pub fn run(files: &[PathBuf], options: &TestOptions) -> Result<TestReport> {
    let mut session = Session { options, report: TestReport::default(), coverage: BTreeMap::new() };
    files.iter().try_for_each(|file| session.file(file))?;
    let Session { mut report, coverage, .. } = session;
    report.diagnostics = Diagnostic::merged(&report.diagnostics);
    if report.tests.is_empty() && !report.diagnostics.iter().any(Diagnostic::is_error) {
        let help = "the tests of `NAME.yaml` are listed under `tests` in `NAME.test.yaml`";
        return Err(RunError::config("found no test").code("E860").help(help));
    }
    let uncovered = coverage.into_iter().filter(|(_, is_covered)| !is_covered).map(|(point, _)| point);
    Ok(TestReport { uncovered: options.measures_coverage.then(|| uncovered.collect()), ..report })
}

struct Session<'a> {
    options: &'a TestOptions,
    report: TestReport,
    /// Each point, and whether any test of any file has covered it.
    coverage: BTreeMap<Uncovered, bool>,
}

/// The tested file, compiled with one set of parameters or for one channel.
struct Variant {
    channel: Option<String>,
    config: Vec<(String, Value)>,
    program: Program,
    points: Vec<testing::CoveragePoint>,
}

impl Variant {
    fn serves(&self, test: &Test) -> bool {
        (&self.channel, &self.config) == (&test.channel, &test.config)
    }
}

impl Session<'_> {
    fn file(&mut self, path: &Path) -> Result<()> {
        let (options, database) = (self.options, Database::over(self.options.unsaved.clone()));
        let Some(tested) = testing::tested_by(path) else {
            self.report.diagnostics.push(database.untestable(path));
            return Ok(());
        };
        let unit = database.unit_of_any(&tested, (options.configure)(&tested), &[]);
        let diagnostics = database.diagnostics_with_tests(unit);
        let file = database.test_file(unit).filter(|_| !diagnostics.iter().any(Diagnostic::is_error));
        self.report.diagnostics.extend(diagnostics);
        let Some(file) = file else { return Ok(()) };
        let tests =
            file.tests.iter().filter(|test| options.only.as_ref().is_none_or(|name| *name == test.name));
        let Some(variants) = self.compile(&tested, tests.clone()) else { return Ok(()) };
        let mut edits = Vec::new();
        for test in tests {
            let variant =
                variants.iter().find(|variant| variant.serves(test)).expect("each test is compiled");
            let outcome = run::run(&variant.program, test, &relative(path), &options.run);
            self.note_coverage(variant, &outcome.covered);
            let differences = compare::differences(test, &outcome);
            let mending = (options.updates && !differences.is_empty())
                .then(|| update::edits(&file, test, &outcome, &differences));
            let status = match mending.flatten() {
                Some(own) => {
                    edits.extend(own);
                    TestStatus::Updated
                }
                None if differences.is_empty() => TestStatus::Ok,
                None => TestStatus::Failed,
            };
            self.report.tests.push(TestResult {
                file: relative(path),
                name: test.name.clone(),
                status,
                differences,
            });
        }
        if edits.is_empty() { Ok(()) } else { update::write(path, &file, &edits) }
    }

    /// The variants that `tests` need. `None` if one has an error, which is then reported.
    fn compile<'t>(&mut self, tested: &Path, tests: impl Iterator<Item = &'t Test>) -> Option<Vec<Variant>> {
        let mut variants = Vec::<Variant>::new();
        for test @ Test { config, channel, .. } in tests {
            if variants.iter().any(|variant| variant.serves(test)) {
                continue;
            }
            let database = Database::over(self.options.unsaved.clone());
            let mut options = (self.options.configure)(tested);
            options.selection.channel = channel.clone().or(options.selection.channel);
            let unit = database.unit_of_any(tested, options, config);
            let Compilation { diagnostics, program, .. } = database.compile(unit).into();
            self.report.diagnostics.extend(diagnostics.into_iter().filter(Diagnostic::is_error));
            let program = program?;
            let points =
                if self.options.measures_coverage { database.coverage_points(unit) } else { Vec::new() };
            variants.push(Variant { channel: channel.clone(), config: config.clone(), program, points });
        }
        Some(variants)
    }

    fn note_coverage(&mut self, variant: &Variant, covered: &Covered) {
        for testing::CoveragePoint { node, probe, kind, name, at } in &variant.points {
            let (file, offset) = (relative(&at.file.path), at.span.start);
            let point = Uncovered { file, line: at.file.line(offset), offset, kind, name: name.clone() };
            *self.coverage.entry(point).or_default() |= covered.contains(&(node.clone(), *probe));
        }
    }
}
