//! The delimiters of a segment, and what its text means under them.

use std::borrow::Cow;

use clinker_plan::message::{Standard, encoding_characters};

use super::Charset;

/// The delimiters and character set of an interchange.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Syntax {
    pub standard: Standard,
    pub charset: Charset,
    pub element: char,
    /// The separators of repetitions, components and subcomponents.
    pub separators: [Option<char>; 3],
    /// EDIFACT's release character, or HL7's escape character.
    pub escape: Option<char>,
    /// The decimal mark, which is only echoed in `UNA`.
    pub decimal_mark: char,
    pub terminator: char,
}

/// One element of a segment, as written.
#[derive(Clone, Copy, Debug)]
pub struct Element<'t> {
    pub raw: &'t str,
    /// Whether decoding may change it.
    pub escaped: bool,
}

/// What a part of an element's text stands for.
#[derive(Clone, Copy, Debug)]
pub enum Piece<'t> {
    Data(char),
    /// A separator, with its place in [`Syntax::separators`].
    Separator(usize, char),
    /// An HL7 escape sequence that is not decoded, with its escape characters.
    Sequence(&'t str),
    /// An HL7 escape character that nothing closes, and the text after it.
    Lone(char, &'t str),
}

impl Syntax {
    /// The standard's default delimiters.
    pub fn usual(standard: Standard, charset: Charset) -> Self {
        let (element, separators, escape, terminator) = match standard {
            Standard::Edifact => ('+', [None, Some(':'), None], Some('?'), '\''),
            Standard::X12 => ('*', [None; 3], None, '~'),
            Standard::Hl7 => ('|', [Some('~'), Some('^'), Some('&')], Some('\\'), '\r'),
            Standard::Swift => (':', [None; 3], None, '\n'),
        };
        Self { standard, charset, element, separators, escape, decimal_mark: '.', terminator }
    }

    /// EDIFACT, by the six characters of `UNA`.
    pub fn advised(six: [char; 6], charset: Charset) -> Self {
        let [component, element, decimal_mark, release, repetition, terminator] = six;
        let [escape, repetition] = [release, repetition].map(|mark| (mark != ' ').then_some(mark));
        let separators = [repetition, Some(component), None];
        Self { standard: Standard::Edifact, charset, element, separators, escape, decimal_mark, terminator }
    }

    /// The six characters of an EDIFACT `UNA` segment.
    pub fn advice(&self) -> [char; 6] {
        let [repetition, component, _] = self.separators.map(|mark| mark.unwrap_or(' '));
        [component, self.element, self.decimal_mark, self.escape.unwrap_or(' '), repetition, self.terminator]
    }

    /// HL7, by a header's field separator and its first field.
    pub fn declared(element: char, first_field: &str, charset: Charset) -> Option<Self> {
        let [component, repetition, escape, subcomponent] = encoding_characters(first_field, element)?;
        let separators = [repetition, component, subcomponent].map(Some);
        Some(Self { element, separators, escape: Some(escape), ..Self::usual(Standard::Hl7, charset) })
    }

    /// Whether an element's text means the same under both.
    pub fn reads_as(&self, other: &Self) -> bool {
        (self.element, self.separators, self.escape, self.terminator)
            == (other.element, other.separators, other.escape, other.terminator)
    }

    /// The tag of `segment`, and then each of its elements.
    #[inline]
    pub fn elements<'t>(&self, segment: &'t str) -> Elements<'t> {
        let is_tag = || segment[3..].starts_with(self.element);
        let (cuts, verbatim) = match (self.standard, segment.as_bytes()) {
            (Standard::X12, [b'B', b'I', b'N', ..]) if is_tag() => (2, None),
            (Standard::X12, [b'B', b'D', b'S', ..]) if is_tag() => (3, None),
            (Standard::Hl7, [b'M', b'S', b'H', ..] | [b'B' | b'F', b'H', b'S', ..]) if is_tag() => {
                (usize::MAX, Some(1))
            }
            (Standard::Swift, _) => (1, None),
            _ => (usize::MAX, None),
        };
        let (element, escape) = (self.element, self.escape);
        Elements {
            rest: Some(segment),
            index: 0,
            cuts,
            verbatim,
            element,
            escape,
            leads: [element, escape.unwrap_or(element)].map(lead_byte),
            releases: self.standard == Standard::Edifact,
        }
    }

    /// The leaves of an HL7 field, each with its repetition, component and subcomponent, from 1.
    pub fn leaves<'t>(&self, field: &'t str) -> impl Iterator<Item = ([usize; 3], &'t str)> {
        let (separators, mut next) = (self.separators, [1; 3]);
        field.split_inclusive(move |character| separators.contains(&Some(character))).map(move |part| {
            let (path, mut characters) = (next, part.chars());
            let last = characters.next_back();
            let Some(axis) = separators.iter().position(|&separator| separator == last) else {
                return (path, part);
            };
            next[axis] += 1;
            next[axis + 1..].fill(1);
            (path, characters.as_str())
        })
    }

    #[inline]
    pub fn decode<'t>(&self, element: Element<'t>) -> Cow<'t, str> {
        if !element.escaped {
            return element.raw.into();
        }
        let mut text = String::with_capacity(element.raw.len());
        self.decode_into(element.raw, &mut text);
        text.into()
    }

    pub fn decode_into(&self, raw: &str, out: &mut String) {
        self.pieces(raw, |piece| match piece {
            Piece::Data(character) | Piece::Separator(_, character) | Piece::Lone(character, _) => {
                out.push(character);
            }
            Piece::Sequence(text) => out.push_str(text),
        });
    }

    /// Reads an element's text from left to right.
    pub fn pieces<'t>(&self, raw: &'t str, mut each: impl FnMut(Piece<'t>)) {
        let mut characters = raw.chars();
        while let (from, Some(character)) = (characters.as_str(), characters.next()) {
            let rest = characters.as_str();
            if Some(character) != self.escape {
                let axis = self.separators.iter().position(|&separator| separator == Some(character));
                each(axis.map_or(Piece::Data(character), |axis| Piece::Separator(axis, character)));
            } else if self.standard == Standard::Edifact {
                characters.next().map(Piece::Data).into_iter().for_each(&mut each);
            } else if let Some((name, after)) = rest.split_once(character) {
                characters = after.chars();
                if let Some(delimiter) = self.delimiter_named(name) {
                    each(Piece::Data(delimiter));
                } else if let Some(text) = self.hexadecimal(name) {
                    text.chars().map(Piece::Data).for_each(&mut each);
                } else {
                    each(Piece::Sequence(&from[..from.len() - after.len()]));
                }
            } else {
                each(Piece::Lone(character, rest));
            }
        }
    }

    /// Each HL7 delimiter, and the letter of its escape sequence.
    fn escape_names(&self) -> [(Option<char>, &'static str); 5] {
        let [repetition, component, subcomponent] = self.separators;
        [
            (Some(self.element), "F"),
            (component, "S"),
            (repetition, "R"),
            (self.escape, "E"),
            (subcomponent, "T"),
        ]
    }

    pub fn escape_name(&self, delimiter: char) -> Option<&'static str> {
        Some(self.escape_names().into_iter().find(|&(own, _)| own == Some(delimiter))?.1)
    }

    fn delimiter_named(&self, name: &str) -> Option<char> {
        self.escape_names().into_iter().find(|&(_, letter)| letter == name)?.0
    }

    fn hexadecimal(&self, name: &str) -> Option<String> {
        let (pairs @ [_, ..], []) = name.strip_prefix('X')?.as_bytes().as_chunks() else { return None };
        let digit = |digit: u8| char::from(digit).to_digit(16);
        let bytes = pairs.iter().map(|&[high, low]| Some((digit(high)? * 16 + digit(low)?) as u8));
        self.charset.decode(&bytes.collect::<Option<Vec<u8>>>()?)
    }
}

/// The first byte of `character` in UTF-8. Wherever text holds it, a character starts.
pub fn lead_byte(character: char) -> u8 {
    character.encode_utf8(&mut [0; 4]).as_bytes()[0]
}

/// Iterates over the elements of a segment.
pub struct Elements<'t> {
    rest: Option<&'t str>,
    index: usize,
    /// The element at this index is all the rest: binary data, or a SWIFT value.
    cuts: usize,
    /// The index of HL7's encoding characters, which are not decoded.
    verbatim: Option<usize>,
    element: char,
    escape: Option<char>,
    leads: [u8; 2],
    /// Whether the escape character protects a separator.
    releases: bool,
}

impl<'t> Iterator for Elements<'t> {
    type Item = Element<'t>;

    #[inline]
    fn next(&mut self) -> Option<Element<'t>> {
        let (text, index) = (self.rest.take()?, self.index);
        self.index += 1;
        let (bytes, mut at, mut escaped) = (text.as_bytes(), 0, false);
        while index < self.cuts
            && let Some(skipped) =
                bytes[at..].iter().position(|&byte| byte == self.leads[0] || byte == self.leads[1])
        {
            let found = at + skipped;
            let mut characters = text[found..].chars();
            let character = characters.next();
            if character == Some(self.element) {
                self.rest = Some(characters.as_str());
                return Some(Element { raw: &text[..found], escaped });
            }
            if character == self.escape {
                escaped = self.verbatim != Some(index);
                if self.releases {
                    characters.next();
                }
            }
            at = text.len() - characters.as_str().len();
        }
        Some(Element { raw: text, escaped })
    }
}

/// The tag of a SWIFT field, if `line` starts one.
pub fn field_tag(line: &[u8]) -> Option<&[u8]> {
    let rest = line.strip_prefix(b":")?;
    let len = rest.iter().take(5).take_while(|byte| byte.is_ascii_alphanumeric()).count();
    (len > 0 && rest.get(len) == Some(&b':')).then(|| &rest[..len])
}

/// Whether the SWIFT message with this block 2 is a bank statement. One with no such block is.
pub fn is_statement(application_header: Option<&str>) -> bool {
    application_header.is_none_or(|header| matches!(header.get(1..4), Some("940" | "941" | "942" | "950")))
}

/// The tag of the SWIFT field that `line` starts, if it ends the one before. In `free_text`, which is a statement's
/// field 86, banks wrap lines anywhere, so only a tag that statements have does so.
pub fn next_field_tag(line: &[u8], free_text: bool) -> Option<&[u8]> {
    const STATEMENT_TAGS: [&[u8]; 13] =
        [b"13", b"20", b"21", b"25", b"28", b"34", b"60", b"61", b"62", b"64", b"65", b"86", b"90"];
    field_tag(line).filter(|&tag| {
        let number = if let [number @ .., b'A'..=b'Z'] = tag { number } else { tag };
        !free_text || tag == b"NS" || STATEMENT_TAGS.contains(&number)
    })
}
