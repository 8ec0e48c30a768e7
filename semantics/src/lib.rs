//! What values mean: how input converts, how values print and compare, what each built-in does, and the rules for
//! paths and names. The compiler and the runtime share these definitions, so they cannot disagree.

pub mod charset;
pub mod convert;
pub mod dialect;
pub mod encoding;
pub mod fault;
pub mod java_regex;
pub mod literal;
pub mod manifest;
pub mod nesting;
pub mod order;
pub mod paths;
pub mod scalar;
pub mod sum;
pub mod text;
pub mod text_format;
pub mod zone;
