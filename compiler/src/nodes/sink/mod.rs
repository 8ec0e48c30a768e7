use super::*;
use crate::config::Variant;
pub const KIND: Variant = Variant { name: "sink", doc: "", keys: &[] };
pub const FANOUT_POLICY: Key = NOTES;
pub fn lower(_: &mut Check<'_>, _: Setting<'_>) -> Lowered {
    Lowered::default()
}
