//! Data on other machines: the stores that URLs name, and REST sources.

#[cfg(feature = "http-client")]
pub mod http;
#[cfg(feature = "object-store")]
pub mod object;
mod partial_name;
pub mod ranged;
pub mod retry;
pub mod runtime;
#[cfg(feature = "sftp")]
pub mod sftp;
#[cfg(feature = "http")]
pub mod web;
