//! The paths that a pipeline names.

mod template;

pub use template::PathValues;
