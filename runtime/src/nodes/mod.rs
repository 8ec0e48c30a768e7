//! The kinds of node, each a [`Stage`](crate::engine::Stage).

pub mod merge;
pub mod route;
pub mod sink;
pub mod source;
pub mod transform;
