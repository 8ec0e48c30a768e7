//! The types that the compiler's passes share: what a node is checked against, what checking it gives, and the graph.

mod analysis;
pub mod callable;
mod check;
mod effective;
mod facts;
mod globals;
mod graph;
mod narrowing;
mod report;
pub mod sealing;
mod stream;
pub mod typed;
mod vertex;

pub use self::analysis::{Analysis, PlanSettings, SourceNeedingSchema, UnseenFiles};
pub use self::check::{Check, CheckedNode, Lowered, WrittenColumn};
pub use self::effective::{ChosenValue, Edit, Effective, Layer, LayerKind, Origin, OverlayReference};
pub use self::facts::{Facts, NullOrigin, Nullness, ValueSet, spell_literal};
pub use self::globals::{Body, Globals, GlobalsId, ScopedVariable, VariableScope, own_name};
pub use self::graph::{Graph, Link, VertexId};
pub use self::narrowing::{Narrowing, Truth};
pub use self::report::{Meaning, Mention, Need, Report};
pub use self::stream::{ProvidedSections, SectionFacts, SectionFields, SourceFacts, Stream, distinct};
pub use self::typed::{Form, Place, Term, TextKind, TypedText};
pub use self::vertex::{Vertex, VertexKind};
