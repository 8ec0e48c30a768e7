//! A record that failed, and what that means for the run.

use clinker_plan::Name;

use crate::batch::{Fields, Origin};

#[derive(Clone, Debug)]
pub struct Failure {
    pub origin: Origin,
    pub kind: FailureKind,
    pub category: Category,
    /// `source`, `transform:NODE` and so on.
    pub stage: Name,
    /// The column at fault, and its value.
    pub field: Option<Name>,
    pub value: String,
    /// What went wrong. The node, file and row are added to it in a message.
    pub detail: String,
    /// A malformed record has no columns.
    pub record: Option<Fields>,
}

/// Decides how the failure ends a run that does not carry on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailureKind {
    /// A source's value does not fit its column.
    Type,
    /// The record cannot be read, or written, in its format.
    Format,
    /// An expression or a validation failed.
    Evaluation,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Category {
    TypeCoercionFailure,
    MissingRequiredField,
    ValidationFailure,
    ExpansionLimitExceeded,
    StructuralValidation,
    MultiValueJoinCollision,
}

impl Category {
    /// As the dead-letter file spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::TypeCoercionFailure => "type_coercion_failure",
            Self::MissingRequiredField => "missing_required_field",
            Self::ValidationFailure => "validation_failure",
            Self::ExpansionLimitExceeded => "expansion_limit_exceeded",
            Self::StructuralValidation => "structural_validation",
            Self::MultiValueJoinCollision => "multi_value_join_collision",
        }
    }
}
