//! A merge: several streams as one, either in turn or interleaved by a seed.

use std::iter;
use std::sync::Arc;

use clinker_columns::batch::{Batch, Column};
use clinker_columns::error::Result;
use clinker_columns::memory::Spool;
use clinker_plan::node::{Merge, MergeColumn};

use crate::run::Run;
use crate::scheduler::{Feed, Flow, Job, Stage};

/// How many records a seeded merge sends at a time.
const BATCH_ROWS: usize = 4096;

pub struct MergeStage<'r> {
    merge: &'r Merge,
    /// With a seed, each input is held whole: the order depends on where each one ends.
    held: Vec<Spool>,
}

impl<'r> MergeStage<'r> {
    pub fn new(run: &'r Run<'r>, merge: &'r Merge) -> Self {
        let held = merge.layouts.iter().filter(|_| merge.seed.is_some()).map(|_| Spool::new(&run.memory));
        Self { merge, held: held.collect() }
    }
}

impl Stage for MergeStage<'_> {
    fn push(&self, input: usize, batch: Batch, flow: &mut Flow<'_>) -> Result<()> {
        let fill = |fill: &MergeColumn| match fill {
            MergeColumn::Column(slot) => batch.column(*slot).clone(),
            MergeColumn::Constant(value) => Arc::new(Column::constant(value.clone(), batch.len())),
        };
        let batch = Batch { columns: self.merge.layouts[input].iter().map(fill).collect(), ..batch };
        if self.merge.seed.is_none() {
            return flow.send(0, batch);
        }
        self.held[input].push(flow.block(), &batch)
    }

    fn drain(&self) -> Result<Option<Feed<'_>>> {
        let Some(seed) = self.merge.seed else { return Ok(None) };
        let mut interleaving = Interleaving::new(seed, &self.held)?;
        let jobs = iter::from_fn(move || interleaving.next_picks().transpose()).map(|picked| {
            let (batches, picks) = picked?;
            Ok(Box::new(move |flow: &mut Flow<'_>| {
                flow.send(0, Batch::gather(&batches.iter().map(|batch| &**batch).collect::<Vec<_>>(), &picks))
            }) as Job<'_>)
        });
        Ok(Some(Box::new(jobs)))
    }

    fn waits_for(&self, input: usize) -> Vec<usize> {
        input.checked_sub(1).filter(|_| self.merge.seed.is_none()).into_iter().collect()
    }
}

struct Interleaving {
    state: u64,
    /// Those not used up, in order.
    inputs: Vec<Cursor>,
}

/// An input, at its next record.
struct Cursor {
    batch: Arc<Batch>,
    row: usize,
    /// Where `batch` stands among those of the present picks.
    listed: Option<u32>,
    rest: Box<dyn Iterator<Item = Result<Batch>> + Send>,
}

/// Some batches, and `(batch, row)` picks from them.
type Picks = (Vec<Arc<Batch>>, Vec<(u32, u32)>);

impl Interleaving {
    fn new(seed: u64, spools: &[Spool]) -> Result<Self> {
        let mut inputs = Vec::new();
        for spool in spools {
            let mut rest = Box::new(spool.drain().into_iter().map(|spooled| spooled.read()));
            if let Some(batch) = rest.next().transpose()? {
                inputs.push(Cursor { batch: Arc::new(batch), row: 0, listed: None, rest });
            }
        }
        Ok(Self { state: seed, inputs })
    }

    fn next_picks(&mut self) -> Result<Option<Picks>> {
        let (mut batches, mut picks) = (Vec::new(), Vec::new());
        self.inputs.iter_mut().for_each(|input| input.listed = None);
        // Batches of long records are short, so their number is limited too.
        while picks.len() < BATCH_ROWS && batches.len() <= 2 * self.inputs.len() && !self.inputs.is_empty() {
            let chosen = self.choose();
            let input = &mut self.inputs[chosen];
            let listed = *input.listed.get_or_insert_with(|| {
                batches.push(input.batch.clone());
                batches.len() as u32 - 1
            });
            picks.push((listed, input.row as u32));
            input.row += 1;
            if input.row == input.batch.len() {
                match input.rest.next().transpose()? {
                    Some(batch) => (input.batch, input.row, input.listed) = (Arc::new(batch), 0, None),
                    None => drop(self.inputs.remove(chosen)),
                }
            }
        }
        Ok((!picks.is_empty()).then_some((batches, picks)))
    }

    /// The wyrand generator, scaled to the number of inputs left. Users rely on this exact sequence.
    fn choose(&mut self) -> usize {
        self.state = self.state.wrapping_add(0x2d35_8dcc_aa6c_78a5);
        let product = u128::from(self.state) * u128::from(self.state ^ 0x8bb8_4b93_962e_acc9);
        let random = (product >> 64) as u64 ^ product as u64;
        ((u128::from(random) * self.inputs.len() as u128) >> 64) as usize
    }
}
