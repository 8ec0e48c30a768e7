//! Opens the connection that an address describes: the login, TLS and the URL's parameters.

pub mod mysql;
pub mod postgres;
pub mod sqlite;
