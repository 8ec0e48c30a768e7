//! The declarations as a JSON Schema (draft 7), for tools that do not speak to the language server.

use serde_json::{Map, Value, json};

use crate::config::{Key, Presence, Shape, Tagged};
use crate::nodes::NODE;
use crate::pipeline::FILE;

/// The JSON Schema of a pipeline file.
pub fn json_schema() -> Value {
    let mut root =
        json!({ "$schema": "http://json-schema.org/draft-07/schema#", "title": "A clinker pipeline" });
    extend(&mut root, schema(&FILE, false));
    root["definitions"] = json!({
        "node": schema(&NODE, false),
        "placeholder": { "type": "string", "pattern": r"\$\{" },
        // The compiler reads a scalar's text, so quotes make no difference.
        "flag": {
            "anyOf": [
                { "type": "boolean" },
                { "type": "string", "pattern": "^([Tt]rue|TRUE|[Ff]alse|FALSE|[Yy]es|YES|[Nn]o|NO|[Oo]n|ON|[Oo]ff|OFF)$" },
            ],
        },
        "numeral": { "type": "string", "pattern": "^[-+.0-9]" },
    });
    root
}

/// An `optional` value may be null, which is as good as leaving its key out.
fn schema(shape: &Shape, optional: bool) -> Value {
    let defined = |name: &str| json!({ "$ref": format!("#/definitions/{name}") });
    let typed = |types: &[&str]| Value::from_iter(types.iter().copied().chain(optional.then_some("null")));
    let any_of = |choices: Vec<Value>| json!({ "anyOf": Value::from_iter(choices.into_iter().chain(optional.then(|| json!({ "type": "null" })))) });
    match *shape {
        Shape::Anything | Shape::Template => json!({}),
        Shape::Node => defined("node"),
        // Where text is wanted, `null` is a text.
        Shape::Text
        | Shape::Scalar
        | Shape::Reference
        | Shape::Column
        | Shape::Cxl
        | Shape::Sql
        | Shape::Table
        | Shape::DataPath => {
            json!({ "type": ["string", "number", "boolean", "null"] })
        }
        Shape::Flag => any_of(vec![defined("flag"), defined("placeholder")]),
        Shape::Int { min, max } => {
            let mut int = json!({ "type": "integer", "minimum": min });
            if max < i64::MAX {
                int["maximum"] = max.into();
            }
            any_of(vec![int, defined("numeral"), defined("placeholder")])
        }
        Shape::Number => {
            any_of(vec![json!({ "type": "number" }), defined("numeral"), defined("placeholder")])
        }
        Shape::Word(words) => {
            let typed_by_yaml = words.iter().filter_map(|word| word.parse::<Value>().ok());
            let words: Value = words.iter().map(|&word| Value::from(word)).chain(typed_by_yaml).collect();
            any_of(vec![json!({ "enum": words }), defined("placeholder")])
        }
        Shape::List(item) => json!({ "type": typed(&["array"]), "items": schema(item, false) }),
        Shape::Map(value) => {
            json!({ "type": typed(&["object"]), "additionalProperties": schema(value, false) })
        }
        Shape::Either(choices) => any_of(choices.iter().map(|choice| schema(choice, false)).collect()),
        Shape::Record(groups) => {
            let mut record = json!({ "type": typed(&["object"]), "additionalProperties": false });
            extend(&mut record, properties(accepted(groups)));
            record
        }
        Shape::Tagged(tagged) => {
            let mut record = json!({ "type": typed(&["object"]) });
            extend(&mut record, variants(tagged));
            record
        }
    }
}

fn accepted(groups: &[&'static [Key]]) -> impl Iterator<Item = &'static Key> + Clone {
    groups.iter().copied().flatten().filter(|key| !matches!(key.presence, Presence::Refused(_)))
}

fn properties(keys: impl Iterator<Item = &'static Key> + Clone) -> Value {
    let property = |key: &Key| {
        let mut property = json!({ "description": key.doc });
        if let Presence::Default(text) = key.presence {
            let is_typed = matches!(key.shape, Shape::Flag | Shape::Int { .. } | Shape::Number);
            property["default"] = text.parse().ok().filter(|_| is_typed).unwrap_or_else(|| text.into());
        }
        extend(&mut property, schema(&key.shape, key.presence != Presence::Required));
        (key.name.to_owned(), property)
    };
    let required = keys.clone().filter(|key| key.presence == Presence::Required).map(|key| key.name);
    json!({ "properties": keys.map(property).collect::<Map<_, _>>(), "required": required.collect::<Value>() })
}

/// The keys that all variants share stand once, and each variant adds its own when `type` names it.
fn variants(tagged: &Tagged) -> Value {
    let has = |groups: &[&[Key]], key: &Key| groups.iter().copied().flatten().any(|own| own.name == key.name);
    let is_shared = |key: &&Key| !tagged.variants.iter().any(|variant| has(variant.keys, key));
    let mut record = properties(accepted(tagged.common).filter(is_shared));
    let names =
        tagged.variants.iter().map(|variant| json!({ "const": variant.name, "description": variant.doc }));
    let names: Value = names.chain([json!({ "$ref": "#/definitions/placeholder" })]).collect();
    record["properties"]["type"] = json!({ "description": tagged.doc, "anyOf": names });
    record["required"].as_array_mut().into_iter().for_each(|required| required.push("type".into()));
    let variants = tagged.variants.iter().map(|variant| {
        let keys = accepted(variant.keys).chain(accepted(tagged.common).filter(|key| !has(variant.keys, key)));
        let mut then = properties(keys.clone().filter(|key| !is_shared(key)));
        then["propertyNames"] = json!({ "enum": keys.map(|key| key.name).chain(["type"]).collect::<Value>() });
        json!({ "if": { "properties": { "type": { "const": variant.name } }, "required": ["type"] }, "then": then })
    });
    record["allOf"] = variants.collect();
    record
}

fn extend(object: &mut Value, more: Value) {
    if let (Value::Object(object), Value::Object(more)) = (object, more) {
        object.extend(more);
    }
}
