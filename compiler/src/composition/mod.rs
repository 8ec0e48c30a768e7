//! Compositions: files of nodes that a pipeline calls.
//!
//! A call is replaced by the nodes of its file when the graph is built, so nothing after that knows of it. The
//! `library` finds the files, `parameters` gives a call its `$config` and `resources` its files, and `ports` keeps from a body the
//! columns that its ports do not declare.

mod library;
pub mod parameters;
pub mod ports;
pub mod resources;

pub use self::library::{Composition, Library};
use crate::config::{Key, NOTES, Shape, keys};
use crate::nodes::columns::COLUMNS;
use crate::nodes::variables::VARIABLE_TYPE;

pub static FILE: Shape = Shape::Record(&[ROOT]);

keys! { pub ROOT:
    _compose: Record(&[SIGNATURE]), required, "What a call gives, and what it gets.";
    nodes: List(&Node), "The body: nodes of any type. A source reads a `resource`.";
    ..NOTES;
}

const DESCRIPTION: Key = Key::new("description", Shape::Text, "What it is for.");
pub const REQUIRED: Key = Key::new("required", Shape::Flag, "Whether a call must give it.").default("false");

keys! { pub SIGNATURE:
    name: Text, required, "The composition's name.";
    inputs: Map(&Record(&[INPUT_PORT])), "The input ports, which body nodes read by name.";
    outputs: Map(&Either(&[Reference, Record(&[OUTPUT_PORT])])),
        "The output ports: each a body node, its `node.port`, or an input port.";
    config_schema: Map(&Record(&[parameters::PARAMETER])), "The parameters, read as `$config.NAME`.";
    scoped_vars: Record(&[SCOPED_VARS]), "The caller's variables that the body may read.";
    resources_schema: Map(&Record(&[RESOURCE])), "The slots by which sources of the body read a file that the call chooses.";
}

keys! { pub INPUT_PORT:
    schema: COLUMNS, "The columns that the body may read.";
    ..REQUIRED;
    ..DESCRIPTION;
}

keys! { pub OUTPUT_PORT:
    ref_ = "ref": Reference, required, "What the port gives.";
    ..DESCRIPTION;
}

keys! { SCOPED_VARS:
    pipeline: SCOPED, "Those read as `$pipeline.NAME`.";
    source: SCOPED, "Those read as `$source.NAME`.";
    document: SCOPED, "Those read as `$document.NAME`.";
    record: SCOPED, "Those read as `$record.NAME`.";
}

keys! { RESOURCE:
    kind: Word(&["file"]), required, "Only `file`.";
    ..REQUIRED;
    ..DESCRIPTION;
}

const SCOPED: Shape = Shape::Map(&Shape::Record(&[&[VARIABLE_TYPE]]));
