//! What the runtime asks of the crate that holds the heavy dependencies. The binary hands it over in
//! [`Options::connectors`].

use std::fmt::Debug;

use clinker_plan::database::Address;

use crate::database::{Access, DataSource, Database};
use crate::error::{Result, RunError};
use crate::run::Options;

pub trait Connectors: Debug + Sync {
    /// Looks up a `metadata_datasource_id`. The caller adds the id to an error.
    fn data_source(&self, id: &str, options: &Options) -> Result<DataSource>;

    /// `owner` names the node, for errors.
    fn connect(&self, address: &Address, access: Access, owner: &str) -> Result<Box<dyn Database>>;
}

impl Options {
    pub fn connectors(&self) -> Result<&'static dyn Connectors> {
        self.connectors
            .ok_or_else(|| RunError::config("the plan needs a connector, and this program has none"))
    }
}
