//! From a pipeline's files to diagnostics and a plan.
