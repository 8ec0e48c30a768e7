//! The optimiser: a list of named passes, which runs each time that a plan is run or explained.
//!
//! A pass keeps every node and every slot. It rewrites expressions, and leaves [`Hints`] for the stages. It may skip
//! work only where it proves that no byte, error, count, row number or dead letter changes.

mod constants;
mod dead_columns;
mod fallible;
mod fusion;
mod join_chains;
mod join_filters;
mod scan_filters;
mod top_k;

use clinker_plan::{NodeId, Plan};

use crate::context::{Hints, Options};

/// In the order in which they run.
pub const PASSES: &[Pass] = &[
    Pass { name: "constant_folding", run: constants::fold },
    Pass { name: "join_filters", run: join_filters::push_down },
    Pass { name: "join_chains", run: join_chains::shorten },
    Pass { name: "top_k", run: top_k::limit_ranks },
    Pass { name: "scan_filters", run: scan_filters::push_down },
    Pass { name: "dead_columns", run: dead_columns::eliminate },
    Pass { name: "fused_transforms", run: fusion::fuse },
];

/// One rule of the optimiser.
pub struct Pass {
    pub name: &'static str,
    run: fn(&mut Plan, &mut Hints, &Options) -> Vec<Change>,
}

/// A node that a pass has changed, and how, in words for `--explain`.
pub type Change = (NodeId, String);

/// A plan that is ready to run.
pub struct Optimised {
    pub plan: Plan,
    pub hints: Hints,
    /// The name of each pass that ran, and its changes in flow order.
    pub changes: Vec<(&'static str, Vec<Change>)>,
}

/// Runs the passes that `options` do not disable. The result depends only on the plan and on the run's `$vars`.
pub fn optimise(plan: &Plan, options: &Options) -> Optimised {
    let (mut plan, mut hints) = (plan.clone(), Hints::default());
    let enabled = PASSES.iter().filter(|pass| options.disabled_passes.iter().all(|name| name != pass.name));
    let changes = enabled.map(|pass| (pass.name, (pass.run)(&mut plan, &mut hints, options))).collect();
    Optimised { plan, hints, changes }
}

/// "1 condition", "2 conditions".
fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
