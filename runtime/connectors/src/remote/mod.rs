//! Data on other machines: the stores that URLs name, and REST sources.

#[cfg(feature = "http-client")]
pub mod http;
pub mod retry;
pub mod runtime;
