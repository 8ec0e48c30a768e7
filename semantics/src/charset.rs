//! Character sets: the labels that name them, and the writing of text in one.

use std::borrow::Cow;

use encoding_rs::{
    EUC_JP, EncoderResult, Encoding, ISO_2022_JP, SHIFT_JIS, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252,
};

/// A character set that a sink can write.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Charset {
    #[default]
    Utf8,
    Utf16 {
        big_endian: bool,
    },
    /// ISO 8859-1, in which each byte is its own code point.
    Latin1,
    Ascii,
    /// Any other set of the WHATWG standard that has no shift state.
    Other(&'static Encoding),
}

/// Why a label names no set that can be written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BadLabel {
    Unknown,
    /// The meaning of its bytes depends on earlier ones, so records cannot be encoded apart.
    Stateful,
}

/// The encoding that a WHATWG `label` names. Case, `-`, `_` and spaces do not count.
pub fn for_label(label: &str) -> Option<&'static Encoding> {
    let bare = bare(label);
    let known = |label: &str| Encoding::for_label_no_replacement(label.as_bytes());
    // The library's table has the marks: up to two, where they belong.
    let with_one_more = |label: String| {
        (0..label.len())
            .flat_map(|at| ['-', '_'].map(|mark| (at, mark)))
            .map(move |(at, mark)| format!("{}{mark}{}", &label[..at], &label[at..]))
    };
    known(label).or_else(|| known(&bare)).or_else(|| {
        let once = with_one_more(Some(bare).filter(|bare| bare.is_ascii() && bare.len() < 24)?);
        once.flat_map(|label| [label.clone()].into_iter().chain(with_one_more(label)))
            .find_map(|label| known(&label))
    })
}

fn bare(label: &str) -> String {
    label.to_ascii_lowercase().replace(['-', '_', ' '], "")
}

impl Charset {
    /// The standard name, in capitals, of the set that `label` means for a sink. Unlike a reader, a sink takes Latin-1
    /// and ASCII for themselves, and not for windows-1252.
    pub fn standard_name(label: &str) -> Result<String, BadLabel> {
        let (encoding, bare) = (for_label(label).ok_or(BadLabel::Unknown)?, bare(label));
        Ok(match () {
            _ if encoding == ISO_2022_JP => return Err(BadLabel::Stateful),
            _ if encoding == UTF_16LE && bare != "utf16le" => "UTF-16".to_owned(),
            _ if encoding != WINDOWS_1252 || bare.contains("1252") => encoding.name().to_ascii_uppercase(),
            _ if bare.contains("ascii") || bare.starts_with("ansi") => "US-ASCII".to_owned(),
            _ => "ISO-8859-1".to_owned(),
        })
    }

    /// The set that has this [standard name](Self::standard_name). No name is UTF-8.
    pub fn named(name: Option<&str>) -> Self {
        match (name, name.and_then(|name| Encoding::for_label(name.as_bytes()))) {
            (Some("ISO-8859-1"), _) => Self::Latin1,
            (Some("US-ASCII"), _) => Self::Ascii,
            (_, Some(encoding)) => encoding.into(),
            (_, None) => Self::Utf8,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Utf8 => "UTF-8",
            Self::Utf16 { .. } => "UTF-16",
            Self::Latin1 => "ISO-8859-1",
            Self::Ascii => "US-ASCII",
            Self::Other(encoding) => encoding.name(),
        }
    }

    /// The byte-order mark that every file in this set starts with.
    pub fn required_mark(self) -> &'static [u8] {
        match self {
            Self::Utf16 { big_endian: true } => b"\xfe\xff",
            Self::Utf16 { big_endian: false } => b"\xff\xfe",
            _ => b"",
        }
    }

    /// Whether the UTF-8 text `bytes` is the same in this set.
    pub fn keeps(self, bytes: &[u8]) -> bool {
        self == Self::Utf8 || (!matches!(self, Self::Utf16 { .. }) && bytes.is_ascii())
    }

    /// Appends `text`. The error is the first character that the set lacks.
    pub fn encode(self, text: &str, out: &mut Vec<u8>) -> Result<(), char> {
        match self {
            _ if self.keeps(text.as_bytes()) => out.extend_from_slice(text.as_bytes()),
            Self::Utf16 { big_endian: true } => out.extend(text.encode_utf16().flat_map(u16::to_be_bytes)),
            Self::Utf16 { big_endian: false } => out.extend(text.encode_utf16().flat_map(u16::to_le_bytes)),
            Self::Other(encoding) => return encode_with(encoding, text, out),
            Self::Utf8 | Self::Latin1 | Self::Ascii => {
                let last = if self == Self::Latin1 { 0xff } else { 0x7f };
                for character in text.chars() {
                    out.push(u8::try_from(character).ok().filter(|&byte| byte <= last).ok_or(character)?);
                }
            }
        }
        Ok(())
    }

    /// The first character of `text` that the set lacks.
    pub fn first_lacking(self, text: &str) -> Option<char> {
        self.encode(text, &mut Vec::new()).err()
    }

    /// The text that [`encode`](Self::encode) made `bytes` of.
    pub fn decode(self, bytes: &[u8]) -> Cow<'_, str> {
        let encoding = match self {
            Self::Utf8 | Self::Ascii => UTF_8,
            Self::Latin1 => return encoding_rs::mem::decode_latin1(bytes),
            Self::Utf16 { big_endian } => [UTF_16LE, UTF_16BE][usize::from(big_endian)],
            Self::Other(encoding) => encoding,
        };
        encoding.decode_without_bom_handling(bytes).0
    }
}

impl From<&'static Encoding> for Charset {
    fn from(encoding: &'static Encoding) -> Self {
        match () {
            _ if encoding == UTF_8 => Self::Utf8,
            _ if encoding == UTF_16LE || encoding == UTF_16BE => {
                Self::Utf16 { big_endian: encoding == UTF_16BE }
            }
            _ => Self::Other(encoding),
        }
    }
}

fn encode_with(encoding: &'static Encoding, text: &str, out: &mut Vec<u8>) -> Result<(), char> {
    // The Japanese encoders would write these as a backslash, a tilde and another minus, which read back differently.
    let is_replaced = |character: &char| matches!(character, '\u{a5}' | '\u{203e}' | '\u{2212}');
    if (encoding == SHIFT_JIS || encoding == EUC_JP)
        && let Some(character) = text.chars().find(is_replaced)
    {
        return Err(character);
    }
    let (mut encoder, start) = (encoding.new_encoder(), out.len());
    let most = encoder.max_buffer_length_from_utf8_without_replacement(text.len());
    out.resize(start + most.expect("a text in memory is far shorter than the address space"), 0);
    let (result, _, written) = encoder.encode_from_utf8_without_replacement(text, &mut out[start..], true);
    out.truncate(start + written);
    if let EncoderResult::Unmappable(character) = result { Err(character) } else { Ok(()) }
}
