//! The readers and writers that need heavy dependencies. The runtime knows them only as [`Connectors`], so it
//! builds and is tested without them.

mod database;
mod metadata;
mod tls;

use clinker_plan::database::Address;
use clinker_runtime::connectors::Connectors;
use clinker_runtime::database::{Access, DataSource, Database};
use clinker_runtime::error::Result;
use clinker_runtime::run::Options;

/// Every connector of this crate, for [`Options::connectors`](clinker_runtime::run::Options::connectors).
#[derive(Debug)]
pub struct Bundled;

impl Connectors for Bundled {
    fn data_source(&self, id: &str, options: &Options) -> Result<DataSource> {
        metadata::look_up(id, options)
    }

    fn connect(&self, address: &Address, access: Access, owner: &str) -> Result<Box<dyn Database>> {
        database::connect(address, access, owner)
    }
}
