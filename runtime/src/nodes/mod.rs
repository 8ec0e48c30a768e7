//! The kinds of node, each a [`Stage`](crate::engine::Stage).

pub mod merge;
pub mod sink;
pub mod source;
