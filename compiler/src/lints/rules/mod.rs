//! The lints, one to a file.

mod binary_error;
mod constant_condition;
mod container_in_cell;
mod date_pattern;
mod decimal_or_float;
mod discarded_value;
mod empty_cell;
mod filter_as_having;
mod folded_comment;
mod futile_call;
mod idle_dead_letters;
mod if_without_else;
mod impossible_value;
mod int_division;
mod loose_coalesce;
mod lost_fraction;
mod merge_mismatch;
mod narrow_field;
mod null_condition;
mod null_key;
mod null_operand;
mod null_takes_else;
mod output_is_input;
mod pattern_language;
mod scattered_groups;
mod setting_misses;
mod stale_read;
mod unreachable;
mod unread_branch;
mod unread_node;
mod unused;
mod wrong_ending;

use super::Lint;

/// Every lint but W957, which needs a whole plan and is the driver's.
pub static ALL: &[Lint] = &[
    null_takes_else::LINT,
    null_key::LINT,
    empty_cell::LINT,
    if_without_else::LINT,
    loose_coalesce::LINT,
    impossible_value::LINT,
    unreachable::LINT,
    constant_condition::LINT,
    unread_node::LINT,
    unread_branch::LINT,
    unused::LINT,
    discarded_value::LINT,
    folded_comment::LINT,
    stale_read::LINT,
    lost_fraction::LINT,
    binary_error::LINT,
    decimal_or_float::LINT,
    date_pattern::LINT,
    pattern_language::LINT,
    futile_call::LINT,
    filter_as_having::LINT,
    merge_mismatch::LINT,
    container_in_cell::LINT,
    setting_misses::LINT,
    narrow_field::LINT,
    scattered_groups::LINT,
    output_is_input::LINT,
    idle_dead_letters::LINT,
    wrong_ending::LINT,
    null_operand::LINT,
    null_condition::LINT,
    int_division::LINT,
];
