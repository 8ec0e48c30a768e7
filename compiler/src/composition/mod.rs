//! Compositions: files of nodes that a pipeline calls.
//!
//! A call is replaced by the nodes of its file when the graph is built, so nothing after that knows of it. The
//! `library` finds the files, `parameters` gives a call its `$config`, and `sealing` keeps from a body the
//! columns that its ports do not declare.

mod library;
pub mod parameters;
pub mod sealing;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use clinker_plan::Variable;

pub use self::library::{Composition, Library};
use crate::config::{Key, NOTES, Setting, Shape, Variant};
use crate::diagnostic::{Code, Diagnostic, Loc};
use crate::nodes::columns::COLUMNS;
use crate::pipeline::{Declared, VARIABLE_TYPE};

pub const CALL: Variant = Variant {
    name: "composition",
    doc: "Stands for the nodes of a `.comp.yaml` file.",
    keys: &[&[
        Key::new("use", Shape::Text, "The composition's file.").required(),
        Key::new("inputs", Shape::Map(&Shape::Reference), "Each input port, and the node that it reads."),
        Key::new(
            "input",
            Shape::Reference,
            "The node that the only input port reads, unless `inputs` is given.",
        ),
        Key::new("config", Shape::Map(&Shape::Scalar), "Each parameter, and its value.").code(Code::E103),
        Key::refused("alias", Code::E377, "remove it: the node's `name` is what other nodes read"),
        Key::refused(
            "outputs",
            Code::E377,
            "remove it: the file declares its ports under `_compose.outputs`, and they are read as `NAME.PORT`",
        ),
        Key::refused("resources", Code::E103, "a resource slot cannot be bound; remove it"),
    ]],
};

pub static FILE: Shape = Shape::Record(&[&[
    Key::new("_compose", Shape::Record(&[SIGNATURE]), "What a call gives, and what it gets.").required(),
    Key::new("nodes", Shape::List(&Shape::Node), "The body: nodes of any type but `source`."),
    NOTES,
]]);

const DESCRIPTION: Key = Key::new("description", Shape::Text, "What it is for.");
const REQUIRED: Key = Key::new("required", Shape::Flag, "Whether a call must give it.").default("false");

const SIGNATURE: &[Key] = &[
    Key::new("name", Shape::Text, "The composition's name.").required(),
    Key::new(
        "inputs",
        Shape::Map(&Shape::Record(&[&[
            Key::new("schema", COLUMNS, "The columns that the body may read."),
            REQUIRED,
            DESCRIPTION,
        ]])),
        "The input ports, which body nodes read by name.",
    ),
    Key::new(
        "outputs",
        Shape::Map(&Shape::Either(&[
            Shape::Reference,
            Shape::Record(&[&[
                Key::new("ref", Shape::Reference, "What the port gives.").required(),
                DESCRIPTION,
            ]]),
        ])),
        "The output ports: each a body node, its `node.port`, or an input port.",
    ),
    Key::new("config_schema", Shape::Map(&parameters::PARAMETER), "The parameters, read as `$config.NAME`."),
    Key::new(
        "scoped_vars",
        Shape::Record(&[&[
            Key::new("pipeline", SCOPED, "Those read as `$pipeline.NAME`."),
            Key::new("source", SCOPED, "Those read as `$source.NAME`."),
            Key::new("record", SCOPED, "Those read as `$record.NAME`."),
        ]]),
        "The caller's variables that the body may read.",
    ),
    Key::new(
        "resources_schema",
        Shape::Map(&Shape::Record(&[&[
            Key::new("kind", Shape::Word(&["file"]), "Only `file`.").required(),
            REQUIRED,
            DESCRIPTION,
        ]])),
        "Resource slots, which no call can bind.",
    ),
];

const SCOPED: Shape = Shape::Map(&Shape::Record(&[&[VARIABLE_TYPE]]));

/// What the nodes of one call's body are checked against, besides what any node is.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Body {
    /// What makes its names its own in a plan: the call's name there, and a dot.
    pub prefix: String,
    pub path: Arc<Path>,
    /// The name under which a plan stores that file.
    pub stored: String,
    /// Each with the call's value as its default.
    pub parameters: Vec<Variable>,
    /// The callers' variables that `scoped_vars` does not list.
    pub withheld: Vec<Declared>,
}

impl Body {
    /// A file that the body names: what a plan stores it as, and where it is.
    pub fn beside(&self, name: &str) -> (String, PathBuf) {
        (library::portable(&Path::new(&self.stored).with_file_name(name)), self.path.with_file_name(name))
    }
}

pub fn source_in_body(node: Setting<'_>) -> Diagnostic<Loc> {
    Diagnostic::new(Code::E103, node.get("type").loc(), "a composition's body cannot hold a source")
        .help("read the file in the pipeline, and bind that source to an input port")
}
