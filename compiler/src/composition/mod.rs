//! Compositions: files of nodes that a pipeline calls.
//!
//! A call is replaced by the nodes of its file when the graph is built, so nothing after that knows of it. The
//! `library` finds the files, `parameters` gives a call its `$config`, and `ports` keeps from a body the
//! columns that its ports do not declare.

mod library;
pub mod parameters;
pub mod ports;

pub use self::library::{Composition, Library};
use crate::config::{Key, NOTES, Shape};
use crate::nodes::columns::COLUMNS;
use crate::nodes::variables::VARIABLE_TYPE;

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
