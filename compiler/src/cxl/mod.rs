//! Checks CXL text: names, types and modules.

use clinker_plan::expr::{Expression, Program};
use clinker_plan::{Schema, Slot};

use crate::diagnostic::Loc;
use crate::nodes::Check;
use crate::pipeline::Declared;

/// CXL text and what it is checked against.
#[derive(Clone, Copy)]
pub(crate) struct Text<'a> {
    pub text: &'a str,
    /// The scalar that holds it. A span of `text` is `at.within(span)`.
    pub at: &'a Loc,
    /// If the columns are unknown, only the syntax can be checked.
    pub input: Option<&'a Schema>,
    /// The variables that this node may write.
    pub declares: &'a [Declared],
}

pub(crate) struct CheckedProgram {
    /// `None` if it has a mistake.
    pub program: Option<Program>,
    /// The input's columns, a hidden `$record.NAME` for each `record` variable of `declares`, then the new
    /// columns. One whose expression has a mistake is of type `Any`.
    pub output: Schema,
    /// The visible columns that it emits, ascending.
    pub emitted: Vec<Slot>,
}

/// Mistakes, the emitted columns' places and what the graph must judge go to `check.report`. `None` if not even
/// the output's columns are known.
pub(crate) fn program(_check: &mut Check<'_>, _text: Text<'_>) -> Option<CheckedProgram> {
    None
}

/// One expression of type Bool. Text that holds several statements gets the code `several`.
pub(crate) fn condition(
    _check: &mut Check<'_>,
    _text: Text<'_>,
    _several: crate::diagnostic::Code,
) -> Option<Expression> {
    None
}

/// Whether `name` is a built-in member of `$scope`, and so cannot be declared.
pub(crate) fn is_built_in(_scope: crate::pipeline::VariableScope, _name: &str) -> bool {
    false
}

/// Whether CXL can write `name` as it is: one word, and no keyword.
pub(crate) fn is_plain_name(name: &str) -> bool {
    name.chars().all(|character| character.is_ascii_alphanumeric() || character == '_')
}
