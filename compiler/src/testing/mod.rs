//! Test files: `NAME.test.yaml`, checked against the pipeline or composition beside it. Running them is the business
//! of the library facade.

mod checker;
mod coverage;
mod fixtures;
mod keys;
mod rewrite;
mod rows;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use chrono::NaiveDateTime;
use clinker_grammar::{Span, yaml};
use clinker_plan::{GivenRows, Name, Value};

pub use self::coverage::{CoveragePoint, Probe};
pub(crate) use self::keys::FILE;
use crate::db::{self, Database, Db, Unit, is_job, is_module};
use crate::diagnostic::{Code, Diagnostic, FileSpan, SourceText};
use crate::driver::harness;
use crate::model::{Graph, VertexId};

const ENDING: &str = ".test.yaml";

/// A checked test file.
pub struct TestFile {
    pub source: Arc<SourceText>,
    /// If one of them is an error, the tests may lack parts and must not be run.
    pub diagnostics: Vec<Diagnostic>,
    pub tests: Vec<Test>,
    pub(crate) references: Vec<Reference>,
    tree: yaml::Tree,
    /// The items of `tree` that an anchor and its aliases share.
    shared: foldhash::HashSet<usize>,
}

/// One test. Nodes have the names that they have in a plan.
pub struct Test {
    pub name: String,
    pub name_at: Span,
    /// As `--var` gives them.
    pub vars: Vec<(String, String)>,
    /// The id of the channel that it is for.
    pub channel: Option<String>,
    /// The parameters of a composition.
    pub config: Vec<(String, Value)>,
    pub now: NaiveDateTime,
    pub given: Vec<Given>,
    pub expect: Vec<Expectation>,
    /// The fields that tell each failed record, if the test lists them.
    pub dead_letters: Option<Vec<Vec<(Name, Value)>>>,
    /// How the run must end: with an error of this code, with any error (`true`), or with none (`false`).
    pub fails: Value,
}

/// Rows that replace an output.
pub struct Given {
    /// The node whose columns they have.
    pub node: Name,
    /// Each node that reads them, and by which of its inputs. `None` if they replace all that a source reads.
    pub readers: Option<Vec<(Name, usize)>>,
    pub rows: GivenRows,
}

/// The rows that must leave a node.
pub struct Expectation {
    /// The node or port as the test writes it.
    pub name: String,
    pub subject: Subject,
    pub is_ordered: bool,
    /// The columns that a row could name.
    pub columns: Vec<Name>,
    pub rows: Vec<Vec<ExpectedCell>>,
    /// The list of rows, as an item of the file's tree.
    list: usize,
}

/// Whose rows an [`Expectation`] is about.
pub enum Subject {
    Sink(Name),
    Port(Name, u32),
    /// This entry of [`Test::given`].
    Given(usize),
}

/// One value of an expected row.
pub struct ExpectedCell {
    pub column: Name,
    pub value: Value,
    item: usize,
}

/// A name in a test file or a fixture that a rename must follow.
pub(crate) struct Reference {
    pub at: FileSpan,
    pub referent: Referent,
}

/// What a [`Reference`] names, in terms that a rename leaves as they are.
#[derive(Clone)]
pub(crate) enum Referent {
    /// A node, and the text after its name, such as `.large`.
    Node(VertexId, String),
    /// A node by its name in a plan.
    PlannedNode(VertexId),
    /// A position among the columns that leave a vertex.
    Column(VertexId, usize),
}

impl Referent {
    /// The same thing in the graph `to`, if that has it too.
    fn carried_over(self, from: &Graph, to: &Graph) -> Option<Self> {
        let same = |id: VertexId| {
            to.ids().find(|&own| (&to[own].path, to[own].kind) == (&from[id].path, from[id].kind))
        };
        Some(match self {
            Self::Node(node, rest) => Self::Node(same(node)?, rest),
            Self::PlannedNode(node) => Self::PlannedNode(same(node)?),
            Self::Column(node, position) => {
                let (name, node) = (column_names(from, node).into_iter().nth(position)?, same(node)?);
                Self::Column(node, column_names(to, node).iter().position(|own| *own == name)?)
            }
        })
    }
}

/// Whether the file at `path` is named as a test file is.
pub fn is_test_file(path: &Path) -> bool {
    path.to_string_lossy().ends_with(ENDING)
}

/// Whether `text` could be one of our test files. Other tools have files of that name too.
pub fn has_tests(text: &str) -> bool {
    text.contains("tests")
        && ["given", "expect", "dead_letters", "fails"].iter().any(|key| text.contains(key))
}

/// The pipeline or composition that the test file at `path` is about, if it exists.
pub fn tested_by(path: &Path) -> Option<PathBuf> {
    let name = path.file_name()?.to_str()?.strip_suffix(ENDING)?;
    let candidates =
        [".yaml", ".yml", ".comp.yaml"].map(|ending| path.with_file_name(format!("{name}{ending}")));
    candidates.into_iter().find(|candidate| candidate.is_file())
}

/// Where the tests of the pipeline or composition at `path` would be. `None` if another file has a better claim to
/// that place.
pub fn tests_of(path: &Path) -> Option<PathBuf> {
    let name = path.file_name()?.to_str().filter(|_| !is_job(path) && !is_module(path))?;
    let stem = [".comp.yaml", ".yaml", ".yml"].iter().find_map(|ending| name.strip_suffix(ending))?;
    let tests = path.with_file_name(format!("{stem}{ENDING}"));
    tested_by(&tests).is_none_or(|tested| tested == path).then_some(tests)
}

impl Database {
    /// The test file of the unit's pipeline or composition, if it has one.
    pub fn test_file(&self, unit: Unit) -> Option<TestFile> {
        check(self, unit)
    }

    /// The unit's diagnostics, and then those of its test file.
    pub fn diagnostics_with_tests(&self, unit: Unit) -> Vec<Diagnostic> {
        let mut all = harness::diagnostics(self, unit);
        all.extend(check(self, unit).into_iter().flat_map(|file| file.diagnostics));
        all
    }

    /// The error for a test file that has nothing to test.
    pub fn untestable(&self, path: &Path) -> Diagnostic {
        let at = FileSpan { file: db::text(self, self.file(path)).source.clone(), span: Span::default() };
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let stem = name.strip_suffix(ENDING).unwrap_or(&name);
        Diagnostic::new(Code::E860, at, format!("there is nothing beside `{name}` for it to test")).help(
            format!("it tests `{stem}.yaml`, `{stem}.yml` or `{stem}.comp.yaml`; rename it, or remove it"),
        )
    }
}

/// Checks the unit's test file. `None` if there is none.
pub(crate) fn check(db: &dyn Db, unit: Unit) -> Option<TestFile> {
    let file = db.file(&tests_of(harness::subject(db, unit))?);
    let is_missing = file.bytes(db).as_ref().is_err_and(|unreadable| unreadable.missing);
    // `orders.test.yaml` may also be a second pipeline, for a test environment.
    let is_pipeline = db::text(db, file).source.text.lines().any(|line| line.starts_with("nodes:"));
    (!is_missing && !is_pipeline).then(|| checker::check(db, unit, file))
}

/// The names of the columns that leave `vertex`. Those of a sink are its output names.
pub(crate) fn column_names(graph: &Graph, vertex: VertexId) -> Vec<Name> {
    rows::columns(graph, vertex).into_iter().flatten().map(|column| column.name).collect()
}
