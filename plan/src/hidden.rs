//! The names of the hidden columns, which travel with a record but which CXL cannot name as columns.

/// The start of the name of a correlation key's copy. A sink writes these on request, and dead letters always.
pub const KEY_PREFIX: &str = "$ck.";
/// The start of the name of the position that a key-omitting aggregate gives each of its rows.
pub const POSITION_PREFIX: &str = "$ck.aggregate.";
/// The correlation groups of a row: null, the number of one, or an ascending array of several.
pub const GROUPS: &str = "$groups";
/// The column of a source's `watermark`, as it was read, and as a datetime.
pub const EVENT_TIME: &str = "$source.event_time";
/// The start of the names of a reshape's audit values.
pub const AUDIT_PREFIX: &str = "$meta.";
/// The names of a reshape's audit values, in the order of their slots.
pub const AUDIT: [&str; 3] = ["$meta.synthetic", "$meta.synthesized_by", "$meta.mutated_by"];

/// Whether the hidden column `name` says which correlation groups its row is in.
pub fn is_correlation(name: &str) -> bool {
    name == GROUPS || name.starts_with(KEY_PREFIX)
}
