//! The two-phase commit that ends a run.

use clinker_columns::error::{Cause, Result, Status};

use crate::context::Context;

/// Something that holds back its part of a run's results until the run has succeeded: a database's transaction,
/// the console, or the files. Dropping it aborts whatever it has not committed.
pub trait Committer: Sync {
    /// Does all that may fail or take long, so that little can go wrong once the first committer has committed.
    fn prepare(&self, context: &Context<'_>) -> Result<()>;

    /// Makes the results visible. A signal does not stop it.
    fn commit(&self) -> Result<()>;

    /// Once its commit has been tried: whether that may have changed anything.
    fn may_have_committed(&self) -> bool {
        true
    }

    /// Describes what it has committed, for the error of a later committer.
    fn describe(&self) -> Option<String> {
        None
    }
}

/// Commits each prepared committer in turn, up to the first that fails. Nothing is rolled back.
pub fn commit_all(committers: &[&dyn Committer]) -> Result<()> {
    committers.iter().enumerate().try_for_each(|(index, committer)| {
        committer.commit().map_err(|mut error| {
            if committers[..=index].iter().any(|tried| tried.may_have_committed()) {
                error.cause = Some(Cause::Publication);
            }
            let earlier = committers[..index].iter().filter_map(|earlier| earlier.describe());
            for committed in earlier {
                error.message += &format!("\n  already committed: {committed}");
                error.status = Status::Io;
            }
            error
        })
    })
}
