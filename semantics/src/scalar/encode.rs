//! Hashes, and the methods that encode and decode text.

use clinker_plan::{Builtin, Cell, Value};
use hmac::{Hmac, KeyInit, Mac};
use md5::Md5;
use sha2::{Digest, Sha256};

use super::arguments::{self, Arguments, NoValue, Partial};
use super::{MAX_TEXT_BYTES, Output};
use crate::convert::json;
use crate::fault::{Fault, Outcome};
use crate::text::{self, excerpt};
use crate::{encoding, nesting};

impl Output {
    /// The UTF-8 that `write` appends.
    fn encoded(&mut self, write: impl FnOnce(&mut Vec<u8>) -> Outcome<()>) -> Outcome<Cell<'_>> {
        self.bytes.clear();
        write(&mut self.bytes)?;
        check_length(&self.bytes)?;
        Ok(Cell::String(str::from_utf8(&self.bytes).expect("an encoder writes UTF-8")))
    }

    /// The bytes that `read` appends, if it succeeds.
    fn decoded(&mut self, read: impl FnOnce(&mut Vec<u8>) -> Option<()>) -> Option<&[u8]> {
        self.bytes.clear();
        read(&mut self.bytes).map(|()| &self.bytes[..])
    }
}

fn check_length(text: &[u8]) -> Outcome<()> {
    if text.len() > MAX_TEXT_BYTES {
        Err(Fault::new("the string would be longer than 1 GiB"))
    } else {
        Ok(())
    }
}

/// The hashes, `to_hex` and `to_base64`.
pub fn encode<'a>(builtin: Builtin, call: Arguments<'_, '_>, out: &'a mut Output) -> Partial<Cell<'a>> {
    let bytes = arguments::bytes(call.receiver)?;
    let key = if builtin == Builtin::HmacSha256 { arguments::bytes(call.get(0))? } else { &[] };
    Ok(out.encoded(|out| {
        match builtin {
            Builtin::Sha256 => encoding::push_hex(out, &Sha256::digest(bytes)),
            Builtin::Md5 => encoding::push_hex(out, &Md5::digest(bytes)),
            Builtin::HmacSha256 => {
                let mac = Hmac::<Sha256>::new_from_slice(key).expect("HMAC takes a key of any length");
                encoding::push_hex(out, &mac.chain_update(bytes).finalize().into_bytes());
            }
            Builtin::ToHex => encoding::push_hex(out, bytes),
            _ => encoding::push_base64(out, bytes),
        }
        Ok(())
    })?)
}

/// The methods that decode, and their twins that give null for bad input.
pub fn decode<'a>(builtin: Builtin, from: Cell<'a>, out: &'a mut Output) -> Partial<Cell<'a>> {
    use Builtin as B;
    let as_text = |bytes: &'a [u8]| str::from_utf8(bytes).ok().map(Cell::String);
    let (decoded, twin, form) = match (builtin, from) {
        (B::ToText | B::TryText, Cell::Bytes(bytes)) => {
            (as_text(bytes), B::TryText, "UTF-8 (shown here as Base64)")
        }
        (B::FromBase64 | B::TryFromBase64, Cell::String(text)) => {
            let bytes = out.decoded(|out| encoding::from_base64(text, out));
            (bytes.map(Cell::Bytes), B::TryFromBase64, "standard Base64")
        }
        (B::FromHex | B::TryFromHex, Cell::String(text)) => {
            let bytes = out.decoded(|out| encoding::from_hex(text.as_bytes(), out));
            (bytes.map(Cell::Bytes), B::TryFromHex, "pairs of hex digits")
        }
        (B::UrlDecode | B::TryUrlDecode, Cell::String(text)) => {
            let bytes = out.decoded(|out| encoding::from_url(text, out));
            (bytes.and_then(as_text), B::TryUrlDecode, "UTF-8 with whole `%XX` escapes")
        }
        (B::ParseJson | B::TryParseJson, Cell::String(text)) => match json::parse(text) {
            Err(cause) if builtin == B::ParseJson => {
                return Err(failure(from, &format!("one JSON value ({cause})"), B::TryParseJson).into());
            }
            parsed => return Ok(out.container(parsed.ok())),
        },
        _ => return Err(NoValue::Null),
    };
    decoded.ok_or_else(|| if builtin == twin { NoValue::Null } else { failure(from, form, twin).into() })
}

#[cold]
fn failure(from: Cell<'_>, form: &str, twin: Builtin) -> Box<Fault> {
    let value = Value::from(from).to_string();
    let mut fault =
        Fault::new(format!("`{}` is not {form}; `{}()` would give null", excerpt(&value), twin.name()));
    fault.value = value;
    fault
}

pub fn to_json<'a>(value: Cell<'_>, out: &'a mut Output) -> Outcome<Cell<'a>> {
    if let Cell::Null = value { Ok(Cell::Null) } else { out.encoded(|out| write_json(out, value, 0)) }
}

/// The plain twin of the JSON sink's writer. `depth` counts the arrays and maps around `cell`.
fn write_json(out: &mut Vec<u8>, cell: Cell<'_>, depth: usize) -> Outcome<()> {
    let string =
        |out: &mut Vec<u8>, text: &str| serde_json::to_writer(out, text).expect("memory takes any text");
    match cell {
        Cell::Array(_) | Cell::Map(_) if depth >= nesting::MAX_DEPTH => {
            return Err(Fault::new(format!(
                "the value nests deeper than the limit of {} levels",
                nesting::MAX_DEPTH
            )));
        }
        Cell::Array(items) => {
            out.push(b'[');
            for (index, item) in items.iter().enumerate() {
                out.extend((index > 0).then_some(b','));
                write_json(out, item.into(), depth + 1)?;
            }
            out.push(b']');
        }
        Cell::Map(map) => {
            out.push(b'{');
            for (index, (key, value)) in map.iter().enumerate() {
                out.extend((index > 0).then_some(b','));
                let key = nesting::written_key(key, map)
                    .map_err(|(cause, help)| Fault::new(format!("{cause}; {help}")))?;
                string(out, key);
                out.push(b':');
                write_json(out, value.into(), depth + 1)?;
            }
            out.push(b'}');
        }
        Cell::Null => out.extend_from_slice(b"null"),
        Cell::String(text) => string(out, text),
        Cell::Float(value) if value.is_finite() => text::json_float(out, value),
        Cell::Float(value) => return Err(Fault::new(format!("JSON has no number for the float {value}"))),
        Cell::Bool(_) | Cell::Int(_) | Cell::Numeral(_) => _ = text::scalar(out, cell, b' '),
        _ => {
            out.push(b'"');
            text::scalar(out, cell, b' ');
            out.push(b'"');
        }
    }
    check_length(out)
}
