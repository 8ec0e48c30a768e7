//! Runs one test.

use std::collections::HashSet;
use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::{Arc, Mutex};

use chrono::{DateTime, Utc};
use clinker_columns::batch::{Batch, Fields};
use clinker_columns::sync::lock;
use clinker_compiler::is_composition;
use clinker_compiler::testing::{self, Probe, Subject, Test};
use clinker_engine::context::{Context, FailedRecord, Observer};
use clinker_engine::sandbox::{Choice, Given, Sandbox, Tap, Tapped};
use clinker_plan::errors::{DeadLetters, Strategy};
use clinker_plan::{GivenRows, Level, Name, NodeId, NodeKind, PortRef, Value};
use uuid::Uuid;

use crate::{Host, Program, Result, RunOptions};

/// What has been seen to happen at each node, which is known by its name.
pub type Covered = HashSet<(Name, Probe)>;

/// What the run of a test has given.
pub struct Outcome {
    /// The rows for each of the test's expectations.
    pub rows: Result<Vec<Vec<Fields>>>,
    /// Each has the fields that a test may name.
    pub dead_letters: Vec<Fields>,
    pub covered: Covered,
}

/// Runs `test`, which is in `file`.
pub fn run(program: &Program, test: &Test, file: &Path, base: &RunOptions) -> Outcome {
    let options = program.complete(RunOptions {
        host: Arc::new(FixedHost { now: test.now.and_utc(), environment: base.host.clone() }),
        vars: test.vars.clone(),
        secret_stand_in: Some("test"),
        batch_id: None,
        threads: Some(NonZeroUsize::MIN),
        log_level: Level::Error,
        quiet: true,
        ..base.clone()
    });
    let mut plan = program.plan.clone();
    // A composition has no strategy of its own, so it gets the one that the test is about.
    if test.dead_letters.is_some() && testing::tested_by(file).is_some_and(|tested| is_composition(&tested)) {
        (plan.errors.strategy, plan.errors.dead_letters) =
            (Strategy::Continue, Some(DeadLetters::unlisted()));
    }
    let witness = Witness::default();
    let rows = sandbox(program, test, file).run(&plan, &options, Some(&witness));
    let (dead_letters, covered) = std::mem::take(&mut *lock(&witness.0));
    Outcome { rows, dead_letters, covered }
}

fn sandbox(program: &Program, test: &Test, file: &Path) -> Sandbox {
    let node = |name: &Name| program.node(name).expect("the compiler has found the node");
    let given = test.given.iter().map(|given| Given {
        node: node(&given.node),
        readers: given
            .readers
            .as_ref()
            .map(|readers| readers.iter().map(|(name, input)| (node(name), *input)).collect()),
        shown: match &given.rows {
            GivenRows::Listed(_) => file.display().to_string(),
            GivenRows::Native(path) | GivenRows::Csv(path, _) => path.display().to_string(),
        },
        rows: given.rows.clone(),
    });
    let taps = test.expect.iter().map(|expectation| {
        let from = match &expectation.subject {
            Subject::Sink(name) => Tapped::Sink(node(name)),
            Subject::Port(name, port) => Tapped::Ports(vec![PortRef { node: node(name), port: *port }]),
            Subject::Given(entry) => Tapped::Given(*entry),
        };
        Tap { from, choice: Choice::default() }
    });
    let given: Vec<_> = given.collect();
    let is_replaced = |id: NodeId| {
        let has_ports = matches!(program.plan.node(id).kind, NodeKind::Route(_) | NodeKind::Cull(_));
        !has_ports && given.iter().any(|given| given.node == id && given.readers.is_some())
    };
    let all = program.plan.nodes().map(|(id, _)| id).filter(|&id| test.expect.is_empty() && !is_replaced(id));
    Sandbox { roots: all.collect(), taps: taps.collect(), given, ..Sandbox::default() }
}

/// A host whose clock stands still, and whose ids are all nil.
#[derive(Debug)]
struct FixedHost {
    now: DateTime<Utc>,
    environment: Arc<dyn Host>,
}

impl Host for FixedHost {
    fn now(&self) -> DateTime<Utc> {
        self.now
    }

    fn new_id(&self) -> Uuid {
        Uuid::nil()
    }

    fn variable(&self, name: &str) -> Option<String> {
        self.environment.variable(name)
    }
}

/// Keeps the dead letters and the coverage of a run.
#[derive(Default)]
struct Witness(Mutex<(Vec<Fields>, Covered)>);

impl Witness {
    fn cover(&self, context: &Context<'_>, node: NodeId, probe: Probe) {
        lock(&self.0).1.insert((context.plan.node(node).name.clone(), probe));
    }
}

impl Observer for Witness {
    fn sent(&self, context: &Context<'_>, node: NodeId, port: usize, _: &Batch) {
        // The stand-in for a route's port has the route's name too.
        if matches!(context.plan.node(node).kind, NodeKind::Route(_)) {
            self.cover(context, node, Probe::Port(port));
        }
    }

    fn failed(&self, context: &Context<'_>, node: NodeId, record: FailedRecord<'_>) {
        let fields: [(&str, Value); 5] = [
            ("source", context.source_name(record.origin).into()),
            ("row", (context.row_in_file(record.origin) as i64).into()),
            ("node", context.plan.node(node).name.clone().into()),
            ("field", record.field.cloned().into()),
            ("category", record.category.name().into()),
        ];
        lock(&self.0).0.push(fields.into_iter().map(|(name, value)| (name.into(), value)).collect());
    }

    fn took(&self, context: &Context<'_>, node: NodeId, branch: u32) {
        self.cover(context, node, Probe::Branch(branch));
    }

    fn refused(&self, context: &Context<'_>, node: NodeId, validation: usize) {
        self.cover(context, node, Probe::Validation(validation));
    }
}
