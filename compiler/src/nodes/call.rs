//! A call of a composition. It is never lowered, since the graph has the composition's nodes in its place.

use crate::config::{Key, Variant, keys};
use crate::diagnostic::Code;

pub const KIND: Variant =
    Variant { name: "composition", doc: "Stands for the nodes of a `.comp.yaml` file.", keys: &[NODE_KEYS] };

keys! { pub NODE_KEYS:
    use_ = "use": Text, required, "The composition's file.";
    inputs: Map(&Reference), "Each input port, and the node that it reads.";
    input: Reference, "The node that the only input port reads, unless `inputs` is given.";
    config: Map(&Scalar), code(Code::E103), "Each parameter, and its value.";
    resources: Map(&Text), code(Code::E103), "Each resource slot, and the id of the `[catalog.resources]` entry that it reads.";
    ..Key::refused("alias", Code::E377, "remove it: the node's `name` is what other nodes read");
    ..Key::refused("outputs", Code::E377,
        "remove it: the file declares its ports under `_compose.outputs`, and they are read as \
         `NAME.PORT`");
}
