//! A call of a composition. It is never lowered, since the graph has the composition's nodes in its place.

use crate::config::{Key, Setting, Variant, keys};
use crate::diagnostic::{Code, Diagnostic, Loc};

pub const KIND: Variant =
    Variant { name: "composition", doc: "Stands for the nodes of a `.comp.yaml` file.", keys: &[NODE_KEYS] };

keys! { pub NODE_KEYS:
    use_ = "use": Text, required, "The composition's file.";
    inputs: Map(&Reference), "Each input port, and the node that it reads.";
    input: Reference, "The node that the only input port reads, unless `inputs` is given.";
    config: Map(&Scalar), code(Code::E103), "Each parameter, and its value.";
    ..Key::refused("alias", Code::E377, "remove it: the node's `name` is what other nodes read");
    ..Key::refused("outputs", Code::E377,
        "remove it: the file declares its ports under `_compose.outputs`, and they are read as \
         `NAME.PORT`");
    ..Key::refused("resources", Code::E103, "a resource slot cannot be bound; remove it");
}

/// The error for a source inside a composition.
pub fn source_in_body(node: Setting<'_>) -> Diagnostic<Loc> {
    node.tag()
        .diagnostic(Code::E103, "a composition's body cannot hold a source")
        .help("read the file in the pipeline, and bind that source to an input port")
}
