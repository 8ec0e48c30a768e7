//! A call of a composition. It is never lowered, since the graph has the composition's nodes in its place.

use crate::config::{Key, Setting, Shape, Variant};
use crate::diagnostic::{Code, Diagnostic, Loc};

pub const KIND: Variant = Variant {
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

pub fn source_in_body(node: Setting<'_>) -> Diagnostic<Loc> {
    Diagnostic::new(Code::E103, node.get("type").loc(), "a composition's body cannot hold a source")
        .help("read the file in the pipeline, and bind that source to an input port")
}
