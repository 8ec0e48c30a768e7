//! What a pass finds, besides its result.

use std::collections::BTreeMap;
use std::iter::Take;
use std::path::Path;
use std::sync::Arc;

use clinker_plan::{Builtin, Name, Type, Value};

use super::{Facts, Term, TypedText};
use crate::diagnostic::{CURSOR, Code, Diagnostic, Loc, Severity};

/// What a pass finds besides its result: diagnostics, dependencies, and the names that it resolved.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Report {
    pub diagnostics: Vec<Diagnostic<Loc>>,
    /// The environment variables whose values went into the result.
    pub variables: BTreeMap<String, String>,
    /// The further files that it read, by the name that a plan stores them under.
    pub files: BTreeMap<String, Arc<Path>>,
    /// The conditions that only the whole graph can check.
    pub needs: Vec<(Need, Loc)>,
    /// The columns that the node declares or emits.
    pub columns: Vec<(Name, Loc)>,
    pub mentions: Vec<Mention>,
    /// Each CXL text whose syntax is sound, in the order in which they were checked.
    pub texts: Vec<TypedText>,
    /// The places at which the node brings in a null. A [`NullOrigin`](super::NullOrigin) names one by its position.
    pub null_origins: Vec<Loc>,
    /// The values that could stand where completion has typed its [`CURSOR`].
    pub expected_values: Vec<Value>,
    /// The names in scope there, each with its type as the facts at that place make it.
    pub expected_types: Vec<(Name, String)>,
    /// The codes under `allow`, and under the pipeline's `warn`.
    pub allowed: Vec<Code>,
    pub opted_in: Vec<Code>,
    /// Each `then`, `else` and match `arm` of the node's CXL, by the number that its arena knows it by.
    pub branches: Vec<(&'static str, Loc)>,
}

/// A use of a name in CXL or in a setting, and what it resolved to. The editor's features are built on these.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mention {
    pub at: Loc,
    pub meaning: Meaning,
    pub ty: Type,
    /// What is known of its value at that place.
    pub facts: Facts,
}

impl Mention {
    /// A mention of something that has no facts.
    pub fn new(at: Loc, meaning: Meaning, ty: Type) -> Self {
        Self { at, meaning, ty, facts: Facts::default() }
    }
}

/// What a name resolved to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Meaning {
    Node(Name),
    /// A column of the input.
    Column(Name),
    /// The column that an `emit` sets.
    Emit(Name),
    /// A new column that an earlier `emit` of this program set.
    Emitted(Name),
    /// A `let`, a binding or a parameter. The mention that defines it is at `defined`.
    Local {
        defined: Loc,
    },
    /// What follows a value and a dot: a method, or else a key or a name that is yet to be typed.
    Member {
        receiver: Type,
        method: Option<Builtin>,
    },
    /// An aggregate or `$window` function.
    Call(&'static super::callable::Callable),
    /// What follows `$namespace.`, known or not.
    System {
        namespace: Name,
        name: Name,
    },
    Module {
        defined: Loc,
    },
    ModuleMember {
        defined: Loc,
    },
}

/// Something that a node needs of the rest of the pipeline.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Need {
    /// A declared variable is read.
    Variable(super::VariableScope, Name),
    /// An entry of `pipeline.vars` is used in a path, a table's name or SQL.
    Parameter(Name),
    /// `$source.INPUT.NAME` is read.
    InputVariable { input: Name, name: Name },
    /// A column is read as `NODE.column`, so that node must be upstream.
    Upstream(Name),
    /// A section is read, by `$doc` or by a sink, so its source must keep it.
    Section(Name),
    /// A log event. All events of one name must list the same fields.
    LogEvent { name: String, fields: Vec<Name> },
    /// A source's path or glob with no placeholder, which must not leave its folder.
    InputPath(String),
    /// A sink's path with no placeholder, which must not leave its folder. If it has no token it is `exact`, and must
    /// differ from every other output's.
    OutputPath { path: String, exact: bool },
    /// How the node reaches its URLs. They are compared only with those of nodes that say the same.
    Connection(clinker_plan::remote::StoreConnection),
    /// A source reads standard input, so no other may.
    StandardInput,
}

impl Report {
    /// Whether the node has so many mistakes that further ones get no advice. To find the nearest name for each would
    /// take the square of their number.
    pub fn is_crowded(&self) -> bool {
        self.diagnostics.len() >= 100
    }

    /// The `candidates` to advise from in place of the unknown `name`: none once it [is crowded](Self::is_crowded), unless
    /// completion asks for them.
    pub fn advisable<I: Iterator>(&self, name: &str, candidates: I) -> Take<I> {
        candidates.take(if self.is_crowded() && !name.contains(CURSOR) { 0 } else { usize::MAX })
    }

    pub fn add(&mut self, diagnostic: Diagnostic<Loc>) {
        self.diagnostics.push(diagnostic);
    }

    /// Adds `diagnostic` and gives up on the value at hand.
    pub fn fail<T>(&mut self, diagnostic: Diagnostic<Loc>) -> Option<T> {
        self.add(diagnostic);
        None
    }

    /// Starts each message with the name of what it is about.
    pub fn prefix_messages(&mut self, subject: impl Fn() -> String) {
        for diagnostic in &mut self.diagnostics {
            diagnostic.message = format!("{}: {}", subject(), diagnostic.message);
        }
    }

    /// Records a setting that names something.
    pub fn mention(&mut self, at: Loc, meaning: Meaning) {
        self.mentions.push(Mention::new(at, meaning, Type::Any));
    }

    /// The expression that was checked last. It is for the caller of a check that has just succeeded.
    pub fn last_expression(&self) -> Option<Term<'_>> {
        self.texts.last()?.root()
    }

    /// Whether a mistake keeps the pass from giving its result.
    pub fn has_errors(&self) -> bool {
        self.diagnostics.iter().any(|diagnostic| diagnostic.severity == Severity::Error)
    }
}
