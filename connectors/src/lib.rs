//! The readers and writers that need heavy dependencies. The runtime knows them only as [`Connectors`], so it
//! builds and is tested without them.

use clinker_plan::database::Address;
use clinker_runtime::connectors::Connectors;
use clinker_runtime::database::{Access, DataSource, Database};
use clinker_runtime::error::{Result, RunError};
use clinker_runtime::run::Options;

/// Every connector of this crate, for [`Options::connectors`](clinker_runtime::run::Options::connectors).
#[derive(Debug)]
pub struct Bundled;

impl Connectors for Bundled {
    fn data_source(&self, _: &str, _: &Options) -> Result<DataSource> {
        Err(RunError::config("this build cannot look it up"))
    }

    fn connect(&self, address: &Address, _: Access, owner: &str) -> Result<Box<dyn Database>> {
        Err(RunError::io(format!("{owner}: this build has no driver for `{address}`")))
    }
}
