//! Bytes as text, and back. Each decoder appends to `out`, and gives `None` for text that is not in its form.

use base64::alphabet;
use base64::engine::{DecodePaddingMode, Engine, GeneralPurpose, GeneralPurposeConfig};

/// The standard alphabet. Padding is written, and may be left out.
const BASE64: GeneralPurpose = GeneralPurpose::new(
    &alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

/// Appends `bytes` as Base64.
pub fn push_base64(out: &mut Vec<u8>, bytes: &[u8]) {
    let start = out.len();
    out.resize(start + bytes.len().div_ceil(3) * 4, 0);
    BASE64.encode_slice(bytes, &mut out[start..]).expect("four characters hold three bytes");
}

/// Decodes Base64.
pub fn from_base64(text: &str, out: &mut Vec<u8>) -> Option<()> {
    BASE64.decode_vec(text, out).ok()
}

/// Appends `bytes` as lower-case hex.
pub fn push_hex(out: &mut Vec<u8>, bytes: &[u8]) {
    let start = out.len();
    out.resize(start + bytes.len() * 2, 0);
    hex::encode_to_slice(bytes, &mut out[start..]).expect("two digits hold a byte");
}

/// Decodes hex digits of either case.
pub fn from_hex(digits: &[u8], out: &mut Vec<u8>) -> Option<()> {
    let start = out.len();
    out.resize(start + digits.len() / 2, 0);
    hex::decode_to_slice(digits, &mut out[start..]).ok()
}

/// Decodes `%XX` and `+`, as in a web form. The usual libraries pass a broken escape through.
pub fn from_url(text: &str, out: &mut Vec<u8>) -> Option<()> {
    let mut rest = text.as_bytes();
    while let Some(at) = memchr::memchr2(b'%', b'+', rest) {
        out.extend_from_slice(rest.split_off(..at)?);
        match rest.split_off_first()? {
            b'+' => out.push(b' '),
            _ => from_hex(rest.split_off(..2)?, out)?,
        }
    }
    out.extend_from_slice(rest);
    Some(())
}
