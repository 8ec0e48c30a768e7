//! What the runtime asks of the crate that holds the heavy dependencies. The binary hands it over in
//! [`Options::connectors`].

use std::fmt::Debug;

use crate::error::{Result, RunError};
use crate::run::Options;

pub trait Connectors: Debug + Sync {}

impl Options {
    pub fn connectors(&self) -> Result<&'static dyn Connectors> {
        self.connectors
            .ok_or_else(|| RunError::config("the plan needs a connector, and this program has none"))
    }
}
