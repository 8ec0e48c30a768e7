//! The exact character sets of the message formats.

use std::fmt::{self, Display, Formatter};
use std::sync::LazyLock;

use clinker_plan::message::Encoding;

/// A character set that a message may be in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Charset {
    Utf8,
    /// Written as ASCII, but read as UTF-8: senders that claim it often exceed it.
    Ascii,
    /// A part of ISO 8859, from 1 to 9.
    Iso(u8),
}

/// Bytes 0xA0 and up of each part. Below that, a byte is its own code point.
static UPPER: LazyLock<[[Option<char>; 96]; 9]> = LazyLock::new(|| {
    use encoding_rs::*;
    // The Windows sets differ from parts 1 and 9 only below 0xA0.
    let parts = [
        WINDOWS_1252,
        ISO_8859_2,
        ISO_8859_3,
        ISO_8859_4,
        ISO_8859_5,
        ISO_8859_6,
        ISO_8859_7,
        ISO_8859_8,
        WINDOWS_1254,
    ];
    parts.map(|part| {
        std::array::from_fn(|index| {
            part.decode_without_bom_handling_and_without_replacement(&[0xa0 + index as u8])?.chars().next()
        })
    })
});

impl Charset {
    pub fn declared(encoding: Option<Encoding>) -> Self {
        if encoding == Some(Encoding::Latin1) { Self::Iso(1) } else { Self::Utf8 }
    }

    /// The character set of an EDIFACT interchange whose `UNB` starts with `identifier`, unless one is `declared`.
    pub fn of_interchange(identifier: &[u8], declared: Option<Encoding>) -> Self {
        match identifier.to_ascii_uppercase()[..] {
            _ if declared.is_some() => Self::declared(declared),
            [b'U', b'N', b'O', b'A' | b'B'] => Self::Ascii,
            [b'U', b'N', b'O', level @ b'C'..=b'K'] => {
                Self::Iso([1, 2, 5, 7, 3, 4, 6, 8, 9][usize::from(level - b'C')])
            }
            _ => Self::Utf8,
        }
    }

    /// Appends `bytes` as UTF-8. What does not decode comes out as invalid UTF-8.
    #[inline]
    pub fn decode_into(self, bytes: &[u8], out: &mut Vec<u8>) {
        if !matches!(self, Self::Iso(_)) || bytes.is_ascii() {
            return out.extend_from_slice(bytes);
        }
        for &byte in bytes {
            match self.character(byte) {
                Some(character) => out.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes()),
                None => out.push(0xff),
            }
        }
    }

    pub fn decode(self, bytes: &[u8]) -> Option<String> {
        let mut text = Vec::with_capacity(bytes.len());
        self.decode_into(bytes, &mut text);
        String::from_utf8(text).ok()
    }

    /// The character that `byte` is by itself.
    pub fn character(self, byte: u8) -> Option<char> {
        match (self, byte.checked_sub(0xa0)) {
            (Self::Iso(part), Some(index)) => UPPER[usize::from(part) - 1][usize::from(index)],
            (Self::Iso(_), None) => Some(byte.into()),
            _ => byte.is_ascii().then_some(byte.into()),
        }
    }

    /// The one byte that is `character`.
    pub fn byte(self, character: char) -> Option<u8> {
        let own = u8::try_from(character).ok().filter(|&byte| self.character(byte) == Some(character));
        own.or_else(|| (0xa0..=0xff).find(|&byte| self.character(byte) == Some(character)))
    }

    /// How many bytes `text` takes.
    pub fn len_of(self, text: &str) -> usize {
        if self == Self::Utf8 { text.len() } else { text.chars().count() }
    }

    /// Encodes the text that `out` holds from `start` on. The error is a character that this set lacks.
    #[inline]
    pub fn encode_tail(self, out: &mut Vec<u8>, start: usize) -> Result<(), char> {
        if self == Self::Utf8 || out[start..].is_ascii() {
            return Ok(());
        }
        for character in String::from_utf8_lossy(&out.split_off(start)).chars() {
            out.push(self.byte(character).ok_or(character)?);
        }
        Ok(())
    }
}

impl Display for Charset {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Utf8 => out.write_str("UTF-8"),
            Self::Ascii => out.write_str("ASCII"),
            Self::Iso(part) => write!(out, "ISO-8859-{part}"),
        }
    }
}
