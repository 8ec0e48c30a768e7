//! The readers and writers that need heavy dependencies. The runtime knows them only as [`Connectors`], so it
//! builds and is tested without them.

use clinker_runtime::connectors::Connectors;

/// Every connector of this crate, for [`Options::connectors`](clinker_runtime::run::Options::connectors).
#[derive(Debug)]
pub struct Bundled;

impl Connectors for Bundled {}
