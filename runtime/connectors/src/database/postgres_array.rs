//! Parses the text of a PostgreSQL array.

use clinker_plan::conversion::Conversion;
use clinker_plan::{Timestamp, Type, Value};
use clinker_semantics::convert::Convert;
use clinker_semantics::encoding::from_hex;

use super::iso::Moment;

/// The value of an array's text. `None` if that states bounds, as it does when the first index is not 1,
/// or has a backslash outside quotes, which the server never prints.
pub fn parse(text: &str, element: Type) -> Option<Value> {
    let conversion = Conversion::to(element);
    // An element that our type cannot hold stays text, which is written back as it was.
    let typed = |text: &str| {
        let value = match element {
            Type::DateTime => Moment::parse(text).map(|moment| moment.utc().into()),
            Type::Timestamp => {
                Moment::parse(text).and_then(|moment| Timestamp::from_utc(moment.utc())).map(Value::from)
            }
            Type::Bytes => {
                let mut bytes = Vec::new();
                let hex = text.strip_prefix("\\x").and_then(|hex| from_hex(hex.as_bytes(), &mut bytes));
                hex.map(|()| Value::Bytes(bytes.into()))
            }
            _ => conversion.text(text).ok(),
        };
        value.unwrap_or_else(|| text.into())
    };
    let (mut open, mut rest) = (vec![Vec::new()], text.strip_prefix('{')?);
    loop {
        let (mut characters, mut quoted) = (rest.chars(), String::new());
        let item = match characters.next()? {
            ',' | ' ' | '\t' | '\n' | '\r' => None,
            '{' => {
                open.push(Vec::new());
                None
            }
            '}' if open.len() == 1 => return open.pop().map(Value::from),
            '}' => open.pop().map(Value::from),
            '"' => loop {
                match characters.next()? {
                    '"' => break Some(typed(&quoted)),
                    '\\' => quoted.push(characters.next()?),
                    character => quoted.push(character),
                }
            },
            _ => {
                let (word, after) = rest.split_at(rest.find([',', '}'])?);
                let word = Some(word.trim_ascii_end()).filter(|word| !word.contains('\\'))?;
                characters = after.chars();
                Some(if word.eq_ignore_ascii_case("null") { Value::Null } else { typed(word) })
            }
        };
        open.last_mut()?.extend(item);
        rest = characters.as_str();
    }
}
