//! The contract between the compiler and the runtime: values, types, expressions, nodes, the file that stores
//! them, and pure [analyses](analysis) of a plan.
//!
//! A [`Plan`] is executable as it stands. Names are resolved to slots, and every combination that the
//! types below can hold has been checked, so the runtime validates nothing again.
//!
//! Plans are stored with bincode, which cannot decode `#[serde(tag)]`, `untagged`, `flatten` or
//! `skip_serializing_if`: none of these may appear here.

pub mod analysis;
pub mod assertions;
mod cell;
pub mod checks;
pub mod combine;
pub mod container;
pub mod conversion;
mod creation;
pub mod database;
pub mod deferred;
pub mod dialect;
pub mod document;
pub mod errors;
pub mod exclusion;
pub mod expr;
pub mod file_names;
pub mod folder;
pub mod generate;
mod given;
pub mod hidden;
mod ids;
pub mod incremental;
pub mod json_path;
mod level;
mod location;
pub mod message;
pub mod names;
pub mod node;
pub mod operators;
pub mod overlays;
pub mod parquet;
pub mod partition;
mod pipeline;
pub mod remote;
pub mod rest;
pub mod schema;
pub mod sink;
pub mod source;
pub mod suggest;
pub mod units;
pub mod url;
pub mod value;

mod builtin;
mod decimal;
mod timestamp;
mod type_set;
mod types;

pub use builtin::{
    Accepts, Builtin, Example, Parameter, Presence, Returns, SORT_ORDERS, Signature, TIME_UNITS,
};
pub use cell::Cell;
pub use creation::Creation;
pub use decimal::{Decimal, InvalidDecimal, Rounding};
pub use deferred::Deferred;
pub use given::GivenRows;
pub use ids::{NodeId, Place, PortRef};
pub use level::Level;
pub use location::Location;
pub use node::{Node, NodeKind};
pub use pipeline::{Plan, Settings};
pub use schema::{Field, Schema, Slot, Variable};
pub use timestamp::{EpochUnit, Timestamp, ZonePolicy};
pub use type_set::TypeSet;
pub use types::{Digits, Interned, Name, Type};
pub use value::{Map, Value};
