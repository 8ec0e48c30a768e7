//! The `type` of a column: a word, inside any `nullable(...)` and `array(...)`.

use clinker_grammar::Span;
use clinker_plan::Type;

use super::{NULLABLE, TYPES};
use crate::config::Setting;
use crate::diagnostic::{Code, Diagnostic, Loc};
use crate::model::Report;

/// Each level has a bit of one word to say whether it is nullable.
const MAX_ARRAY_DEPTH: u32 = 16;

/// The type, and what may be null: bit 0 for the value, bit 1 for its elements, and so on.
pub fn declared(setting: Setting<'_>, report: &mut Report) -> Option<(Type, u32)> {
    let word = setting.or_key(NULLABLE::nullable);
    let (text, tag) = (word.text()?, word.scalar()?.tag.as_deref());
    let (mut name, mut depth, mut nulls) = (text, 0, u32::from(setting.is_map() || tag == Some("nullable")));
    loop {
        if let Some(inner) = argument_of("nullable", name) {
            (name, nulls) = (inner, nulls | 1 << depth);
        }
        match argument_of("array", name).filter(|_| depth < MAX_ARRAY_DEPTH) {
            Some(inner) => (name, depth) = (inner, depth + 1),
            None => break,
        }
    }
    match TYPES.into_iter().find(|ty| ty.name() == name) {
        Some(ty) => Some(((0..depth).fold(ty, |element, _| Type::Array(element.into())), nulls)),
        None => {
            let start = text.rfind(name).unwrap_or(0);
            report.fail(unknown(name, word.loc().within(Span::new(start, start + name.len()))))
        }
    }
}

/// The `T` of `function(T)`.
fn argument_of<'a>(function: &str, text: &'a str) -> Option<&'a str> {
    text.strip_prefix(function)?.strip_prefix('(')?.strip_suffix(')').map(str::trim)
}

fn unknown(name: &str, at: Loc) -> Diagnostic<Loc> {
    if name == "numeric" {
        let help = "choose `int`, `float`, or `decimal` for exact amounts";
        return Diagnostic::new(Code::E158, at, "`numeric` does not say how a number is held").help(help);
    }
    let diagnostic = Diagnostic::new(Code::E550, at.clone(), format!("unknown type `{name}`"));
    let usual = match name.to_lowercase().as_str() {
        "str" | "text" | "varchar" | "char" => Type::String,
        "integer" | "long" | "bigint" => Type::Int,
        "double" | "real" => Type::Float,
        "boolean" => Type::Bool,
        "timestamptz" | "instant" => Type::Timestamp,
        "blob" | "binary" | "bytea" => Type::Bytes,
        _ => {
            return diagnostic.choices(
                name,
                "the types are `nullable(T)`, `array(T)` and",
                TYPES.map(Type::name),
            );
        }
    };
    diagnostic.suggest(format!("did you mean `{usual}`?"), at, usual.name())
}
