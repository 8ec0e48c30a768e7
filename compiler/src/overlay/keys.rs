//! The keys of a manifest, a target file and a group.

use crate::config::{Key, NOTES, Presence, Shape, Tagged, Variant, keys};
use crate::diagnostic::Code;
use crate::nodes::columns::{COLUMN, layout};
use crate::nodes::source::multi_record::RECORD;
use crate::nodes::source::sections;
use crate::nodes::source::several::TO_ROWS;
use crate::nodes::variables::VARIABLE_TYPE;
use crate::nodes::{NODE, call};

pub static MANIFEST_FILE: Shape = Shape::Record(&[MANIFEST, VALUES]);
pub static TARGET_FILE: Shape = Shape::Record(&[TARGET, VALUES, EDITS, PATCHES]);
pub static GROUP_FILE: Shape = Shape::Record(&[GROUP, VALUES, EDITS]);

const MOVE: &str =
    "move it to a target file: another `.yaml` file of this folder, with `channel: { target: PIPELINE }`";

keys! { pub MANIFEST:
    channel: Record(&[CHANNEL_HEADER]), required, "The channel's id, and its pipelines.";
    labels: Map(&Anything), "Facts about the tenant, by which the `match` of a group chooses it.";
    ..Key::refused("overrides", Code::E121, MOVE);
    ..Key::refused("sources", Code::E121, MOVE);
}

keys! { pub CHANNEL_HEADER:
    name: Text, required, "The channel's id.";
    targets: List(&Text), "The pipelines that it may run, by id or path. By default, those of its target files.";
}

keys! { pub TARGET:
    channel: Record(&[TARGET_HEADER]), required, "The pipeline that this file edits.";
}

keys! { pub TARGET_HEADER:
    target: Text, required, "The pipeline's id, or its path from this folder.";
}

keys! { pub GROUP:
    group: Record(&[GROUP_HEADER]), required, "The group's name, and where it applies.";
}

keys! { pub GROUP_HEADER:
    name: Text, required, "What `--group` calls it.";
    targets: Record(&[GROUP_TARGETS]), "The pipelines that it admits. With no `[catalog.pipelines]`, all by default.";
    match_ = "match": Cxl, "A condition on a channel's labels. Without one, only `--group` applies it.";
    priority: Int { min: i64::MIN, max: i64::MAX }, default("0"), "A group with a higher one is applied later, and so wins.";
}

keys! { pub GROUP_TARGETS:
    pipelines: List(&Text), "Pipelines, by id or path.";
    compositions: List(&Text), "Compositions, by id or path: it admits each pipeline that calls one.";
}

keys! { pub VALUES:
    config: Map(&Either(&[Scalar, Record(&[PARAMETER, &[FIXED]])])), code(Code::E103),
        "Each `CALL.PARAM`, and the value that replaces the call's own.";
    vars: Record(&[VARS]), "The first values of variables.";
    resources: Map(&Either(&[Text, Record(&[BINDING, &[FIXED]])])), code(Code::E103),
        "Each `CALL.SLOT`, and the id of the resource that it reads.";
    fixed: Map(&Scalar), code(Code::E103), "Each `CALL.PARAM`, and a value that stands whatever higher layers say.";
    ..NOTES;
}

pub const FIXED: Key =
    Key::new("fixed", Shape::Flag, "Whether an entry for the same thing in a higher layer is an error.")
        .default("false");

keys! { pub PARAMETER:
    value: Scalar, required, "The parameter's value.";
}

keys! { BINDING:
    value: Text, required, "The id of a `[catalog.resources]` entry.";
}

const VARIABLES: Shape = Shape::Map(&Shape::Record(&[VARIABLE]));

keys! { pub VARS:
    static_ = "static": VARIABLES, "Those read as `$vars.NAME`.";
    pipeline: VARIABLES, "Those read as `$pipeline.NAME`.";
    source: Map(&VARIABLES), "By source, those read as `$source.NAME`.";
    record: VARIABLES, "Those read as `$record.NAME`.";
}

keys! { pub VARIABLE:
    ..VARIABLE_TYPE;
    default: Scalar, code(Code::E116), "Its first value.";
    ..FIXED;
}

keys! { pub EDITS:
    overrides: List(&Tagged(&OPERATION)), "Operations on the pipeline's own nodes, which are carried out in order.";
}

const OPERATION: Tagged = Tagged {
    what: "operation",
    tag: &Key::new("op", Shape::Text, "").required(),
    doc: "What the operation does.",
    common: &[],
    variants: &[
        Variant { name: "add", doc: "Adds a node, or a call of a composition.", keys: &[ADD] },
        Variant { name: "remove", doc: "Deletes a node.", keys: &[&[SUBJECT], REMOVE] },
        Variant {
            name: "bypass",
            doc: "Deletes a node, and joins its one reader to its one input.",
            keys: &[&[SUBJECT]],
        },
        Variant {
            name: "replace",
            doc: "Puts another node in the place of one.",
            keys: &[&[SUBJECT], REPLACE],
        },
        Variant { name: "set", doc: "Sets one key of a node's `config`.", keys: &[&[SUBJECT], SET] },
        Variant {
            name: "patch_schema",
            doc: "Edits the columns of a source.",
            keys: &[&[SUBJECT], PATCH_SCHEMA],
        },
    ],
    renamed: &[],
};

pub const SUBJECT: Key = Key::new("target", Shape::Text, "The name of the node.").required();

keys! { pub ADD:
    node: Node, "The new node.";
    composition: Text, "In place of `node`: the composition to call, by id or as a `use` would name it.";
    alias: Text, "The name of that call.";
    config: Map(&Scalar), code(Code::E103), "The parameters of that call.";
    after: Reference, "It reads this output, and the readers of that read it.";
    before: Text, "It takes over the input of this node, which then reads it.";
    input: Reference, "It reads this output, and nothing else changes.";
}

keys! { pub REMOVE:
    rewire: Map(&Reference), "Each `NODE.input` that read it, and what that reads now.";
}

keys! { pub REPLACE:
    node: Node, required, "The new node, with the same name and its own inputs.";
}

keys! { pub SET:
    field: Text, required, "`config.` and the keys that lead to the value, joined by dots.";
    value: Template, "The new value, which must be given.";
}

keys! { pub PATCH_SCHEMA:
    schema: COLUMN_EDITS, required, "Each column, and its edit.";
}

const GONE: Shape = Shape::Word(&["remove"]);
const UNNAMED: &[Key] = COLUMN.split_at(1).1;
const CHANGES: [Key; UNNAMED.len()] = optional(UNNAMED);
const COLUMN_EDITS: Shape =
    Shape::Map(&Shape::Either(&[GONE, Shape::Record(&[COLUMN_EDIT, &CHANGES, layout::KEYS])]));

keys! { pub COLUMN_EDIT:
    rename: Text, "The column's new name. It goes on reading the same field.";
    add: Record(&[UNNAMED, layout::KEYS]), "Makes it a new last column, with these keys.";
}

keys! { pub PATCHES:
    sources: Map(&Record(&[PATCH])), "Each source, or `CALL.SOURCE`, and how it reads otherwise.";
}

const SECTION_EDIT: Shape = Shape::Either(&[GONE, Shape::Record(&[SECTION])]);

keys! { pub PATCH:
    schema: COLUMN_EDITS, "Each column, and its edit.";
    options: Map(&Anything), code(Code::E235), "Options of the format, each of which is replaced whole.";
    split_to_rows: Map(&Either(&[GONE, Record(&[ROWS_EDIT])])), "Each field, and the changes to its entry.";
    split_values: Map(&Either(&[GONE, Record(&[VALUES_EDIT])])), "Each field, and the changes to its entry.";
    group_section: SECTION_EDIT, "X12: the changes to the section for `GS`.";
    set_section: SECTION_EDIT, "X12: the changes to the section for `ST`.";
    split_fields: Map(&Either(&[GONE, Record(&[FIELD_EDIT])])), "HL7: each field, and the changes to its parts.";
    records: Map(&Either(&[GONE, Record(&[RECORD_EDIT])])), "Multi-record: each record type's id, and its edit.";
    discriminator: Record(&[DISCRIMINATOR_EDIT]), "Multi-record: the changes to where a line has its tag. Null clears a key.";
}

keys! { ROWS_EDIT:
    ..TO_ROWS::mode;
    ..TO_ROWS::keep_empty;
    position_column: Scalar, "A field for the occurrence's position. Null clears it.";
}

keys! { VALUES_EDIT:
    delimiter: Scalar, "The text between the values. Null restores `;`.";
}

const FIELD_TYPES: &[&str] = match sections::FIELDS.shape {
    Shape::Map(Shape::Word(types)) => types,
    _ => panic!("a section's fields have a word each"),
};

const FIELD_EDITS: [&str; FIELD_TYPES.len() + 1] = {
    let mut words = ["remove"; FIELD_TYPES.len() + 1];
    words.split_at_mut(FIELD_TYPES.len()).0.copy_from_slice(FIELD_TYPES);
    words
};

keys! { pub SECTION:
    name: Text, "The name by which `$doc` reads it. A new section needs one.";
    fields: Map(&Word(&FIELD_EDITS)), "Each element, and its type or `remove`.";
}

keys! { pub FIELD_EDIT:
    components: Shape::COUNT, "The most components that it has. A new entry needs it.";
    subcomponents: Shape::COUNT, "The most subcomponents that a component has.";
    repetitions: Shape::COUNT, "The most times that it repeats.";
}

keys! { pub RECORD_EDIT:
    add: Record(&[RECORD.split_at(1).1]), "Makes it a new record type, with these keys.";
    tag: Text, "What the discriminator holds on these lines.";
    columns: COLUMN_EDITS, "Each column of the type, and its edit.";
    ..RECORD::description;
    ..RECORD::parent;
    ..RECORD::join_key;
}

keys! { DISCRIMINATOR_EDIT:
    field: Scalar, "CSV: the column that holds the tag.";
    start: layout::OFFSET, "Fixed-width: the tag's first byte.";
    width: layout::WIDTH, "Fixed-width: how many bytes the tag has.";
}

/// `keys`, with none of them required.
const fn optional<const N: usize>(keys: &[Key]) -> [Key; N] {
    let (mut relaxed, mut index) = ([NOTES; N], 0);
    while index < N {
        relaxed[index] = Key { presence: Presence::Optional, ..keys[index] };
        index += 1;
    }
    relaxed
}

/// The shapes that the `value` of a `set` with this `field` has in a node of the type `kind`, or else of any type.
pub fn shapes_of_field(field: &str, kind: Option<&str>) -> Vec<&'static Shape> {
    fn step(shape: &'static Shape, name: &str) -> Vec<&'static Shape> {
        let among = |groups: &'static [&'static [Key]]| {
            groups
                .iter()
                .copied()
                .flatten()
                .filter(|key| key.name == name)
                .map(|key| &key.shape)
                .collect::<Vec<_>>()
        };
        match *shape {
            Shape::Map(value) => vec![value],
            Shape::Record(groups) => among(groups),
            Shape::Either(choices) => choices.iter().flat_map(|choice| step(choice, name)).collect(),
            Shape::Tagged(tagged) => tagged
                .variants
                .iter()
                .map(|variant| variant.keys)
                .chain([tagged.common])
                .flat_map(among)
                .collect(),
            _ => Vec::new(),
        }
    }
    let Shape::Tagged(node) = NODE else { return Vec::new() };
    let kinds = node
        .variants
        .iter()
        .filter(|each| kind.map_or(each.name != call::KIND.name, |kind| each.name == kind));
    let keys = kinds.flat_map(|each| each.keys.iter().copied().flatten());
    let mut path = field.split('.');
    let first = path.next();
    let shapes = keys.filter(|key| Some(key.name) == first).map(|key| &key.shape).collect();
    path.fold(shapes, |shapes: Vec<_>, name| shapes.into_iter().flat_map(|shape| step(shape, name)).collect())
}
