//! Chooses, among the combinations of each driver row, those that count.

use std::sync::Arc;

use clinker_columns::batch::{Batch, Column, Data};
use clinker_columns::error::Result;
use clinker_plan::combine::{Matching, OnMiss};
use clinker_plan::{Map, Value, hidden};

use super::Join;
use super::body::Body;
use super::combinations::{Combinations, MatchState};
use super::cutter::{Cutter, Stretch};
use super::rounds::Rounds;
use crate::grouping::{check_collected, weight};
use crate::scheduler::Flow;

/// Selects the combinations of one block that give output, after the last step of the join.
pub struct MatchSelector<'a> {
    body: &'a Body<'a>,
    /// What takes the chosen combinations in place of the body, if the join goes in rounds.
    rounds: Option<&'a Rounds>,
    cutter: Cutter,
    settled: Option<u64>,
    /// Kept back until it is known whether it is the block's last.
    output: Option<Batch>,
}

/// What is known of one driver row. Its combinations are counted from the start of the stretch.
#[derive(Default)]
struct DriverMatches {
    driver: u64,
    first: usize,
    first_complete: Option<usize>,
    first_failed: Option<usize>,
    /// Under `match: collect`: the matches, and their size.
    matches: Vec<Value>,
    bytes: usize,
}

impl<'a> MatchSelector<'a> {
    pub fn new(body: &'a Body<'a>, rounds: Option<&'a Rounds>) -> Self {
        Self { body, rounds, cutter: Cutter::default(), settled: None, output: None }
    }

    /// The latest driver row for which no further combination can change anything.
    pub fn settled(&self) -> Option<u64> {
        self.settled
    }

    pub fn take(&mut self, next: Combinations, last: bool, flow: &mut Flow<'_>) -> Result<()> {
        if last {
            let stretch = self.cutter.finish(Some(next));
            self.conclude(&stretch, flow)?;
            return self.output.take().map_or(Ok(()), |batch| flow.send(0, batch));
        }
        let wants_one = self.body.join.combine.matching.stops_at_first();
        let settles =
            |&state: &MatchState| state == MatchState::Failed || (wants_one && state == MatchState::Complete);
        self.settled = next.states.iter().rposition(settles).map(|at| next.drivers[at]).or(self.settled);
        self.cutter.cut(next, &self.body.join)?.map_or(Ok(()), |stretch| self.conclude(&stretch, flow))
    }

    fn conclude(&mut self, stretch: &Stretch, flow: &mut Flow<'_>) -> Result<()> {
        let join = &*self.body.join;
        let collects = join.combine.matching == Matching::Collect;
        if let Some(all) = stretch.singles().filter(|_| !collects) {
            return self.emit(all, None, flow);
        }
        let mut verdicts = judge(stretch, join)?.into_iter().peekable();
        let mut start = 0;
        for piece in stretch.pieces(join) {
            let (piece, mut chosen, mut arrays) = (piece?, Vec::new(), Vec::new());
            for at in 0..piece.len() {
                verdicts.next_if(|driver_matches| driver_matches.driver != piece.drivers[at]);
                let driver_matches = verdicts.peek_mut().expect("each driver row has been judged");
                if driver_matches.chooses(start + at, piece.states[at], join) {
                    chosen.push(at as u32);
                    arrays.extend(collects.then(|| Value::from(std::mem::take(&mut driver_matches.matches))));
                }
            }
            start += piece.len();
            self.emit(
                &piece.take(&chosen),
                collects.then(|| Arc::new(Data::Mixed(arrays.into()).into())),
                flow,
            )?;
        }
        Ok(())
    }

    fn emit(
        &mut self,
        chosen: &Combinations,
        matches: Option<Arc<Column>>,
        flow: &mut Flow<'_>,
    ) -> Result<()> {
        if chosen.len() == 0 {
            return Ok(());
        }
        match self.rounds {
            Some(rounds) => rounds.take(&self.body.join, chosen, flow),
            None => self.body.run(chosen, matches, &mut self.output, flow),
        }
    }
}

fn judge(stretch: &Stretch, join: &Join<'_>) -> Result<Vec<DriverMatches>> {
    let (mut verdicts, mut position) = (Vec::<DriverMatches>::new(), 0);
    for piece in stretch.pieces(join) {
        let piece = piece?;
        for (at, (&driver, &state)) in piece.drivers.iter().zip(&piece.states).enumerate() {
            let driver_matches = match verdicts
                .last_mut()
                .filter(|driver_matches| driver_matches.driver == driver)
            {
                Some(driver_matches) => driver_matches,
                None => {
                    verdicts.push_mut(DriverMatches { driver, first: position, ..DriverMatches::default() })
                }
            };
            match state {
                MatchState::Complete => {
                    driver_matches.first_complete = driver_matches.first_complete.or(Some(position))
                }
                MatchState::Failed => {
                    driver_matches.first_failed = driver_matches.first_failed.or(Some(position))
                }
                MatchState::Padded | MatchState::Unmatched => {}
            }
            let is_collected = state == MatchState::Complete && driver_matches.first_failed.is_none();
            if join.combine.matching == Matching::Collect && is_collected {
                driver_matches.collect(&piece, at, join)?;
            }
            position += 1;
        }
    }
    Ok(verdicts)
}

impl DriverMatches {
    fn collect(&mut self, piece: &Combinations, at: usize, join: &Join<'_>) -> Result<()> {
        let (batch, row) = (&piece.parts[1].batch, piece.parts[1].rows[at] as usize);
        // The output inherits the correlation groups of the first match alone, so no later one may be withdrawn.
        if let Some((failures, groups)) = join
            .run
            .failures
            .as_ref()
            .and_then(|failures| Some((failures, join.schema(1).find_hidden(hidden::GROUPS)?)))
            && !self.matches.is_empty()
            && failures.is_withdrawn(batch.column(groups).cell(row))
        {
            return Ok(());
        }
        let fields =
            join.schema(1).visible().map(|(slot, field)| (field.name.clone(), batch.column(slot).value(row)));
        let map = Value::from(fields.collect::<Map>());
        self.bytes += weight((&map).into());
        self.matches.push(map);
        check_collected(join.run, join.node, self.bytes)
    }

    /// Whether the combination at `position` goes on to the body, or stands for its row's miss or failure.
    fn chooses(&self, position: usize, state: MatchState, join: &Join<'_>) -> bool {
        let only = match (join.combine.matching, self.first_complete, self.first_failed) {
            (matching, Some(complete), Some(failed)) if matching.stops_at_first() => complete.min(failed),
            (_, _, Some(failed)) => failed,
            (Matching::All, ..) if join.combine.on_miss == OnMiss::NullFields => return true,
            (Matching::All, Some(_), _) => return state == MatchState::Complete,
            (_, complete, _) => complete.unwrap_or(self.first),
        };
        position == only
    }
}
