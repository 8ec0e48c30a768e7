//! The dead letters of the failure groups that failed: group by group, failures first, and each row once.

use clinker_columns::batch::{Fields, RowOrigin};
use clinker_columns::error::Result;
use clinker_columns::memory::wire::{Reader, put_count};
use clinker_columns::memory::{Memory, Sorter, put_ordered};
use clinker_plan::errors::Category;
use clinker_plan::{Level, NodeId, NodeKind};

use super::numbers::Numbers;
use super::{FailureGroup, row_id};
use crate::context::{BlockId, Context};
use crate::dead_letters::{DeadLetters, Entries, Failure, FailureKind};

/// Most runs have few failures, so they take no share of the limit.
const RESIDENT_BYTES: usize = 8 << 20;

pub struct Listing(Sorter);

pub struct Entry {
    pub group: u64,
    pub class: Class,
    /// The node at which the row failed, or from which it was withheld.
    pub node: NodeId,
    /// The aggregate that made the row.
    pub maker: Option<NodeId>,
    pub failure: Failure,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Failed,
    /// The file itself is at fault, and its first record stands for it.
    Structure,
    Withheld,
}

impl Listing {
    pub fn new(memory: &Memory) -> Self {
        Self(Sorter::with_holder(memory, memory.budget().capped_holder(RESIDENT_BYTES)))
    }

    pub(super) fn push(
        &self,
        context: &Context<'_>,
        kind: FailureGroup,
        entry: Entry,
        block: BlockId,
    ) -> Result<()> {
        let (node, origin) = (context.plan.node(entry.node), entry.failure.origin);
        // Of the copies of a row, the first in this order is shown.
        let rank = match entry.class {
            Class::Withheld => {
                u64::from(!matches!(node.kind, NodeKind::Sink(_))) << 32 | u64::from(node.declared)
            }
            _ => entry.node.0.into(),
        };
        let maker = entry.maker.map_or(0, |maker| u64::from(maker.0) + 1);
        let within = match (kind, entry.class) {
            (FailureGroup::File, Class::Failed) => [rank, origin.row, 0, 0],
            (FailureGroup::File, Class::Structure) => [rank, u64::MAX, 0, 0],
            _ => [origin.row, origin.file.0.into(), maker, rank],
        };
        let place = [entry.group, (entry.class == Class::Withheld).into()].into_iter().chain(within);
        let mut payload = vec![entry.class as u8];
        [entry.group, entry.node.0.into(), maker]
            .into_iter()
            .for_each(|number| put_count(number, &mut payload));
        entry.failure.put(&mut payload);
        self.0
            .block(block.worker, block.number)
            .push(|key| place.for_each(|number| put_ordered(number, key)), &payload)
    }

    /// `oversize` has the groups that nothing but their size has failed.
    pub(super) fn write(
        &self,
        context: &Context<'_>,
        letters: &DeadLetters,
        kind: FailureGroup,
        oversize: &Numbers,
    ) -> Result<()> {
        let (mut listed, mut latest) = (Numbers::default(), None);
        for (chunk, order) in self.0.finish()?.zip(0..) {
            context.check_cancelled()?;
            let mut entries = Entries::closing();
            for (_, payload) in chunk?.load()?.iter() {
                let Entry { group: number, class, node, maker, mut failure } = read(payload);
                let (is_first, row) =
                    (latest.is_none_or(|(latest, _, _)| latest != number), row_id(failure.origin, maker));
                if class == Class::Structure && !is_first {
                    context.log.warn(&failure.detail);
                    continue;
                }
                // Rows of an aggregate may share their first record, so only those at another node are copies.
                let is_copy = match maker {
                    Some(_) => {
                        latest.is_some_and(|latest| (latest.0, latest.1) == (number, row) && latest.2 != node)
                    }
                    None => !listed.insert(row),
                };
                if is_copy {
                    continue;
                }
                latest = Some((number, row, node));
                match kind {
                    FailureGroup::File if !is_first && class == Class::Failed => failure = further(failure),
                    FailureGroup::Correlation if is_first && oversize.contains(number.into()) => {
                        failure = too_large(context, failure)
                    }
                    _ => {}
                }
                entries
                    .add(context, letters, node, failure)?
                    .inspect(|report| context.log.line(Level::Warn, report));
            }
            letters.append(context, order, entries)?;
        }
        Ok(())
    }
}

fn read(payload: &[u8]) -> Entry {
    let mut input = Reader(payload);
    Entry {
        class: [Class::Failed, Class::Structure, Class::Withheld][usize::from(input.byte())],
        group: input.count(),
        node: NodeId(input.count() as u32),
        maker: (input.count() as u32).checked_sub(1).map(NodeId),
        failure: Failure::read(input.0),
    }
}

/// The entry of a row that has not itself failed, but is withdrawn with its failure group.
pub(super) fn withdrawn(kind: FailureGroup, origin: RowOrigin, record: Option<Fields>) -> Failure {
    let (category, stage, detail) = match kind {
        FailureGroup::File => (Category::DocumentRejected, "document_dlq", "rejected with its file"),
        FailureGroup::Correlation => {
            (Category::Correlated, "correlation_commit", "rejected with its correlation group")
        }
    };
    Failure {
        origin,
        kind: FailureKind::Excluded,
        category,
        stage: stage.into(),
        field: None,
        value: String::new(),
        detail: detail.to_owned(),
        record,
        trigger: false,
    }
}

/// A failure in a file that an earlier one has rejected. A malformed record has only its text to show.
fn further(Failure { origin, kind, value, detail, record, .. }: Failure) -> Failure {
    let (value, entry) =
        (if record.is_none() { value } else { String::new() }, withdrawn(FailureGroup::File, origin, record));
    Failure { kind, value, detail: format!("{}; it also failed: {detail}", entry.detail), ..entry }
}

fn too_large(context: &Context<'_>, first: Failure) -> Failure {
    let limit = context.plan.errors.max_group_rows.map_or(0, u64::from);
    let detail = format!(
        "more than {limit} rows of its correlation group reach one sink; to allow that, raise `max_group_buffer` \
         under `error_handling`"
    );
    Failure { category: Category::GroupSizeExceeded, detail, trigger: true, ..first }
}
