//! What a run does with a record that fails.

use std::num::NonZeroU64;

use serde::{Deserialize, Serialize};

use crate::remote::StoreConnection;
use crate::{Creation, Deferred, NodeId};

/// A pipeline's `error_handling`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ErrorHandling {
    pub strategy: Strategy,
    /// The share of all records read that may be type failures.
    pub type_error_threshold: Option<f64>,
    pub dead_letters: Option<DeadLetters>,
    /// How many rows of one correlation group may reach one sink.
    pub max_group_rows: Option<NonZeroU64>,
}

/// Whether a failed record stops the run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Strategy {
    #[default]
    FailFast,
    Continue,
}

/// Where failed records are written, and how many are tolerated.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DeadLetters {
    pub path: Option<Deferred>,
    /// For each of its paths that is a URL.
    pub connection: StoreConnection,
    /// For every file of failed records.
    pub creation: Creation,
    pub include_reason: bool,
    pub include_source_row: bool,
    pub ceiling: Option<Ceiling>,
    pub per_source: Vec<SourceDeadLetters>,
    pub rejects: Vec<RejectFile>,
}

/// The file that gets the dead-lettered records of one source, as they were read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RejectFile {
    pub source: NodeId,
    pub path: Deferred,
}

impl ErrorHandling {
    pub fn reject_files(&self) -> &[RejectFile] {
        self.dead_letters.as_ref().map_or(&[], |config| &config.rejects)
    }

    pub fn has_reject_file(&self, source: NodeId) -> bool {
        self.reject_files().iter().any(|file| file.source == source)
    }
}

impl DeadLetters {
    /// Tolerates any number of failed records, and lists them in no file.
    pub fn unlisted() -> Self {
        Self {
            path: None,
            connection: StoreConnection::default(),
            creation: Creation::PRIVATE,
            include_reason: true,
            include_source_row: false,
            ceiling: None,
            per_source: Vec::new(),
            rejects: Vec::new(),
        }
    }
}

/// The dead-letter settings that one source has of its own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SourceDeadLetters {
    pub source: NodeId,
    pub path: Option<Deferred>,
    pub ceiling: Option<Ceiling>,
}

/// A limit on dead letters. It is breached when they make up `max_rate` or more of at least `min_records` records
/// read.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ceiling {
    pub max_rate: f64,
    pub min_records: u64,
}

macro_rules! categories {
    ($($category:ident: $name:literal,)*) => {
        /// Why a record was dead-lettered.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Category {
            $($category,)*
        }

        impl Category {
            pub const ALL: &[Self] = &[$(Self::$category),*];

            /// As the dead-letter file spells it.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$category => $name,)*
                }
            }
        }
    };
}

categories! {
    TypeCoercionFailure: "type_coercion_failure",
    MissingRequiredField: "missing_required_field",
    ValidationFailure: "validation_failure",
    ExpansionLimitExceeded: "expansion_limit_exceeded",
    StructuralValidation: "structural_validation",
    MultiValueJoinCollision: "multi_value_join_collision",
    AggregateFinalize: "aggregate_finalize",
    CombineOutputRow: "combine_output_row",
    LateRecord: "late_record",
    MutationConflict: "mutation_conflict",
    Correlated: "correlated",
    GroupSizeExceeded: "group_size_exceeded",
    DocumentRejected: "document_rejected",
}
