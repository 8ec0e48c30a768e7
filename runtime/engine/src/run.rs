//! One run: its [`Context`], and the services that its nodes share.

use std::ops::Deref;

use clinker_columns::error::Result;
use clinker_plan::{NodeKind, Plan};

use crate::context::{Context, Options, Variables};
use crate::database::Databases;
use crate::dead_letters::DeadLetters;
use crate::discover;
use crate::failed_checks::FailedChecks;
use crate::failures::FailureTracker;
use crate::publish::{Ledger, Printed, Workbooks};
use crate::staging::StagedInputs;
use crate::state::Increment;

/// It dereferences to its context, which is all that a service knows of it.
pub struct Run<'p> {
    pub context: Context<'p>,
    pub variables: Variables,
    pub dead_letters: DeadLetters,
    /// Present if a failure takes other records with it.
    pub failures: Option<FailureTracker>,
    pub failed_checks: FailedChecks,
    pub ledger: Ledger,
    pub printed: Printed,
    pub workbooks: Workbooks,
    pub databases: Databases,
    pub(crate) staged: StagedInputs,
    /// Present once the run has read its state. It is dropped last, as it holds the state's lock.
    pub increment: Option<Increment>,
}

impl<'p> Run<'p> {
    /// Touches no file. It fails if a value in `options.vars` does not fit its variable, or `options.inputs` names no source.
    pub fn new(plan: &'p Plan, options: &'p Options) -> Result<Self> {
        discover::check_sources(plan, options)?;
        Ok(Self { variables: Variables::new(plan, options)?, ..Self::without_variables(plan, options) })
    }

    /// A run that can describe itself, but must evaluate nothing.
    pub(crate) fn without_variables(plan: &'p Plan, options: &'p Options) -> Self {
        let context = Context::new(plan, options);
        Self {
            variables: Variables::default(),
            dead_letters: DeadLetters::default(),
            failures: FailureTracker::new(plan, &context.memory),
            failed_checks: FailedChecks::default(),
            ledger: Ledger::new(options)
                .with_threads(compressing_threads(&context))
                .with_remote_stores(&context),
            printed: Printed::default(),
            workbooks: Workbooks::default(),
            databases: Databases::default(),
            staged: StagedInputs::default(),
            increment: None,
            context,
        }
    }
}

/// How many threads each compressed output may keep busy, so that all together take little of the memory.
fn compressing_threads(context: &Context<'_>) -> usize {
    /// A piece, what it becomes, and the state of its compression.
    const THREAD_BYTES: usize = 3 << 20;
    let sinks = context.plan.nodes.iter().filter(|node| matches!(node.kind, NodeKind::Sink(_))).count();
    (context.memory.limit() / 4 / THREAD_BYTES / sinks.max(1)).clamp(1, context.threads)
}

impl<'p> Deref for Run<'p> {
    type Target = Context<'p>;

    fn deref(&self) -> &Context<'p> {
        &self.context
    }
}
