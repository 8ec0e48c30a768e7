//! The values that an editor shows beside columns and statements.

use std::num::NonZeroUsize;
use std::sync::Mutex;

use clinker_columns::batch::{Batch, Column};
use clinker_columns::sync::lock;
use clinker_compiler::editor::{SampleKey, Samples};
use clinker_engine::context::{Context, Observer};
use clinker_engine::sandbox::{Sandbox, reads_only_local_files};
use clinker_plan::expr::{Expr, Site, System};
use clinker_plan::{Level, NodeId, NodeKind};

use crate::{Program, RunOptions, show};

/// How many records of each source are read.
const RECORDS: u64 = 20;
/// How many different values are kept of each column and statement.
const VALUES: usize = 3;

impl Program {
    /// Runs the nodes that need nothing but local regular files and the variables that have a value, on the first
    /// records of those files. If that run fails, the samples are those that it had found until then.
    pub fn samples(&self, options: RunOptions) -> Samples {
        let options = RunOptions {
            log_level: Level::Error,
            quiet: true,
            threads: Some(NonZeroUsize::MIN),
            ..self.complete(options)
        };
        let mut sandbox = Sandbox { passes_over_failures: true, ..Sandbox::default() };
        let (mut plan, mut unset) = (self.plan.clone(), Vec::new());
        for var in plan.vars.iter_mut().filter(|var| options.vars.iter().all(|(name, _)| **name != *var.name))
        {
            unset.extend(std::mem::take(&mut var.required).then(|| var.name.clone()));
        }
        let is_unset = |expr: &Expr| matches!(expr, Expr::System(System::Var(name)) if unset.contains(name));
        let mut is_sampled = Vec::<bool>::new();
        for (id, node) in self.plan.nodes() {
            let mut needed = node.inputs.iter().map(|input| &input.node).chain(&node.after);
            is_sampled.push(match node.kind {
                _ if node.kind.arenas().iter().any(|arena| arena.exprs.iter().any(is_unset)) => false,
                NodeKind::Source(_) => reads_only_local_files(&self.plan, id, &options),
                _ => needed.all(|earlier| is_sampled[earlier.index()]),
            });
            sandbox.roots.extend(is_sampled[id.index()].then_some(id));
        }
        let sampled = self.all_sources().into_keys().filter(|source| is_sampled[source.index()]);
        sandbox.real_sources = sampled.map(|source| (source, Some(RECORDS))).collect();
        let sampler = Sampler::default();
        let _ = sandbox.run(&plan, &options, Some(&sampler));
        std::mem::take(&mut *lock(&sampler.0))
    }
}

#[derive(Default)]
struct Sampler(Mutex<Samples>);

impl Sampler {
    fn note(&self, key: SampleKey, column: &Column) {
        let mut samples = lock(&self.0);
        let kept = samples.entry(key).or_default();
        for row in 0..column.len().min(RECORDS as usize) {
            let value = show::shown_briefly(&column.value(row));
            if kept.len() < VALUES && !kept.contains(&value) {
                kept.push(value);
            }
        }
    }
}

impl Observer for Sampler {
    fn sent(&self, context: &Context<'_>, node: NodeId, port: usize, batch: &Batch) {
        let node = context.plan.node(node);
        for (slot, field) in node.schema.visible() {
            let key =
                SampleKey::Column { node: node.name.clone(), port: port as u32, column: field.name.clone() };
            self.note(key, batch.column(slot));
        }
    }

    fn bound(&self, context: &Context<'_>, node: NodeId, site: Site, values: &Column) {
        self.note(
            SampleKey::Statement { node: context.plan.node(node).name.clone(), offset: site.offset },
            values,
        );
    }
}
