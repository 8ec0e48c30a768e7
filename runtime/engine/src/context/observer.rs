//! What a run in a [sandbox](crate::sandbox) tells the tool that started it.

use clinker_columns::batch::{Batch, Column, RowOrigin, RowOrigins};
use clinker_plan::errors::Category;
use clinker_plan::expr::Site;
use clinker_plan::{Name, NodeId, Place};

use super::Context;

/// Watches records go through a run. Its methods may be called on any thread. Nodes are those of `context.plan`.
///
/// The optimiser leaves out work whose result nothing needs, so only a run without it shows everything.
#[expect(unused_variables, reason = "the names document the parameters")]
pub trait Observer: Sync {
    /// `batch` has left `node` by `port`, whether or not anything reads it.
    fn sent(&self, context: &Context<'_>, node: NodeId, port: usize, batch: &Batch) {}

    /// The sink `node` has taken these records to be written.
    fn written(&self, context: &Context<'_>, node: NodeId, origins: &RowOrigins) {}

    /// A record has become a dead letter at `node`.
    fn failed(&self, context: &Context<'_>, node: NodeId, record: FailedRecord<'_>) {}

    /// The transform `node` has run its program on some records.
    fn transformed(&self, context: &Context<'_>, node: NodeId, step: TransformStep<'_>) {}

    /// The combine `node` has found no match for a driver row that it keeps.
    fn missed(&self, context: &Context<'_>, node: NodeId, origin: RowOrigin) {}

    /// The `filter` at `place`, in the body of the combine `node`, has dropped a record.
    fn dropped(&self, context: &Context<'_>, node: NodeId, origin: RowOrigin, place: Place) {}

    /// The `let` or `emit` at `site` has given these values.
    fn bound(&self, context: &Context<'_>, node: NodeId, site: Site, values: &Column) {}

    /// A record has taken the [branch](clinker_plan::expr::Arena::branches) of this number.
    fn took(&self, context: &Context<'_>, node: NodeId, branch: u32) {}

    /// A record has not passed the validation at this position.
    fn refused(&self, context: &Context<'_>, node: NodeId, validation: usize) {}
}

/// A dead letter, as far as an observer sees it.
#[derive(Clone, Copy)]
pub struct FailedRecord<'a> {
    pub origin: RowOrigin,
    pub category: Category,
    pub field: Option<&'a Name>,
    /// Gives the node, the file, the row and the cause, on one line.
    pub describe: &'a dyn Fn() -> String,
}

/// What a transform has made of some rows of a batch.
#[derive(Clone, Copy)]
pub struct TransformStep<'a> {
    pub input: &'a Batch,
    pub output: &'a Batch,
    /// The row of `input` that each row of `output` was made from.
    pub parents: &'a [u32],
    /// The rows of `input` that a `filter` or a `distinct` has dropped, each with the place of that statement.
    pub dropped: &'a [(u32, Place)],
}
