//! Reports the failure groups that failed after a node had used their rows: a warning, and a dead letter for each
//! valid row that the node dropped because of them.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use clinker_columns::batch::{Batch, Column, number};
use clinker_columns::error::Result;
use clinker_columns::memory::{Memory, Spool, SpooledBatch};
use clinker_columns::sync::lock;
use clinker_plan::errors::Category;
use clinker_plan::{Level, Name, NodeId, NodeKind, hidden};

use super::numbers::Numbers;
use super::{FailureGroup, groups_of, listing};
use crate::context::{BlockId, Context};
use crate::dead_letters::{DeadLetters, Entries, Failure};

/// What one node has done with the rows at its barriers.
#[derive(Default)]
pub struct Usage {
    /// The failure groups whose rows it has used.
    used: Mutex<Numbers>,
    /// The rows that it dropped because of other rows. The last column has the cause.
    dropped: OnceLock<Spool>,
    has_withheld: AtomicBool,
}

impl Usage {
    pub fn note_used(&self, mut groups: Vec<u64>) {
        groups.dedup();
        let mut used = lock(&self.used);
        groups.into_iter().for_each(|group| _ = used.insert(group.into()));
    }

    pub fn note_withheld(&self) {
        self.has_withheld.store(true, Ordering::Relaxed);
    }

    pub fn has_withheld(&self) -> bool {
        self.has_withheld.load(Ordering::Relaxed)
    }

    /// Forgets the groups used so far, for a node that starts again.
    pub fn reset(&self) {
        *lock(&self.used) = Numbers::default();
    }

    pub fn note_dropped(
        &self,
        memory: &Memory,
        mut batch: Batch,
        causes: Column,
        block: BlockId,
    ) -> Result<()> {
        batch.columns.push(Arc::new(causes));
        self.dropped.get_or_init(|| Spool::new(memory)).push(block.number, &batch)
    }

    /// `failed` has every failure group that failed in the run.
    pub(super) fn report(
        &self,
        context: &Context<'_>,
        letters: &DeadLetters,
        id: NodeId,
        kind: FailureGroup,
        failed: &Numbers,
    ) -> Result<()> {
        if !lock(&self.used).intersects(failed) {
            return Ok(());
        }
        let node = context.plan.node(id);
        context.log.warn(format_args!(
            "{} `{}` had already used the rows of a {} that was rejected later, and what it gave for other rows \
             stands; to keep such rows out of it, make the check that fails them upstream of it",
            node.kind.name(),
            node.name,
            kind.name()
        ));
        let dropped = self.dropped.get().map(Spool::drain).unwrap_or_default();
        match node.kind {
            NodeKind::Cull(_) => {
                let partitions = partitions_with_withdrawn_rows(context, id, &dropped, failed)?;
                list_dropped(context, letters, id, kind, &dropped, &partitions, failed)
            }
            _ => list_dropped(context, letters, id, kind, &dropped, failed, failed),
        }
    }
}

fn partitions_with_withdrawn_rows(
    context: &Context<'_>,
    cull: NodeId,
    dropped: &[SpooledBatch],
    failed: &Numbers,
) -> Result<Numbers> {
    let mut found = Numbers::default();
    for spooled in dropped {
        let (batch, partitions, groups) = read(context, cull, spooled)?;
        for row in (0..batch.len()).filter(|&row| failed.contains_any(groups.cell(row))) {
            found.insert(number(&partitions, row).into());
        }
    }
    Ok(found)
}

/// Dead-letters the valid rows among `dropped` whose cause is one of `blamed`.
fn list_dropped(
    context: &Context<'_>,
    letters: &DeadLetters,
    id: NodeId,
    kind: FailureGroup,
    dropped: &[SpooledBatch],
    blamed: &Numbers,
    failed: &Numbers,
) -> Result<()> {
    let (node, whole) = (context.plan.node(id), kind.name());
    let stage: Name = format!("{}:{}", node.kind.name(), node.own_name()).into();
    let detail = match node.kind {
        NodeKind::Cull(_) => format!("culled together with a row whose {whole} was then rejected"),
        _ => format!("dropped as the duplicate of a row whose {whole} was then rejected"),
    };
    for spooled in dropped {
        let ((batch, causes, groups), mut entries) = (read(context, id, spooled)?, Entries::default());
        for (row, origin) in batch.origins.iter().enumerate() {
            if !blamed.contains_any(causes.cell(row)) || failed.contains_any(groups.cell(row)) {
                continue;
            }
            let mut record = batch.record(context.plan.input_schema(node), row);
            record.retain(|(name, _)| &**name != hidden::GROUPS);
            let failure = Failure {
                category: Category::Correlated,
                stage: stage.clone(),
                detail: detail.clone(),
                ..listing::withdrawn(kind, origin, Some(record))
            };
            entries
                .add(context, letters, id, failure)?
                .inspect(|report| context.log.line(Level::Warn, report));
        }
        letters.append(context, u64::MAX, entries)?;
    }
    Ok(())
}

/// Some dropped rows, the cause of each, and the failure groups of each.
fn read(
    context: &Context<'_>,
    node: NodeId,
    spooled: &SpooledBatch,
) -> Result<(Batch, Arc<Column>, Arc<Column>)> {
    context.check_cancelled()?;
    let mut batch = spooled.read()?;
    let causes = batch.columns.pop().expect("a dropped row has its cause");
    let groups = groups_of(context, context.plan.input_schema(context.plan.node(node)), &batch);
    Ok((batch, causes, groups))
}
