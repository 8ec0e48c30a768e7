//! The message formats: EDIFACT, X12, HL7 v2 and SWIFT MT.

use serde::{Deserialize, Serialize};

use crate::{Name, Slot};

/// The highest position that a column can name, and the most columns that a source can have.
pub const MAX_POSITION: usize = 65_000;

/// How many levels of header a file can have. SWIFT has the most: blocks 1, 2, 3 and 5.
pub const LEVELS: usize = 4;

/// A standard for business or clinical messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Standard {
    Edifact,
    X12,
    Hl7,
    Swift,
}

impl Standard {
    pub const ALL: [Self; 4] = [Self::Edifact, Self::X12, Self::Hl7, Self::Swift];

    /// The `type` of its sources and sinks.
    pub fn name(self) -> &'static str {
        match self {
            Self::Edifact => "edifact",
            Self::X12 => "x12",
            Self::Hl7 => "hl7",
            Self::Swift => "swift",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|standard| standard.name() == name)
    }

    /// The columns before the positions.
    pub fn leading_columns(self) -> [&'static str; 3] {
        match self {
            Self::Edifact => ["seg_id", "msg_ref", "msg_type"],
            Self::X12 | Self::Hl7 => ["seg_id", "set_ref", "set_type"],
            Self::Swift => ["block", "tag", "value"],
        }
    }

    /// The headers that enclose a record, outermost first. A header's place here is its *level*.
    pub fn headers(self) -> &'static [&'static str] {
        match self {
            Self::Edifact => &["UNB", "UNG"],
            Self::X12 => &["ISA", "GS", "ST"],
            Self::Hl7 => &["FHS", "BHS", "MSH"],
            Self::Swift => &["1", "2", "3", "5"],
        }
    }

    /// The level at which a document begins. Its header gives the delimiters.
    pub fn document_level(self) -> usize {
        if self == Self::Hl7 { 2 } else { 0 }
    }

    /// The level at which an aggregate starts afresh.
    pub fn unit_level(self) -> usize {
        if matches!(self, Self::X12 | Self::Hl7) { 2 } else { 0 }
    }

    /// The level at which a `document` variable returns to its default. For EDIFACT that is `UNH`, which is a record,
    /// and so lies below all its [`headers`](Self::headers).
    pub fn message_level(self) -> usize {
        if self == Self::Swift { 0 } else { 2 }
    }

    /// The option that sets how many positions a record has.
    pub fn width_option(self) -> &'static str {
        if matches!(self, Self::Hl7 | Self::Swift) { "max_fields" } else { "max_elements" }
    }

    /// The hidden column that holds each record's segment as it was read, where decoding loses structure.
    pub fn segment_column(self) -> Option<&'static str> {
        match self {
            Self::Edifact => Some("$segment.edifact"),
            Self::Hl7 => Some("$segment.hl7"),
            Self::X12 | Self::Swift => None,
        }
    }

    /// `e01`, or `f01` in HL7. Positions count from 1.
    pub fn position_name(self, position: usize) -> Name {
        format!("{}{position:02}", self.position_letter()).into()
    }

    /// The position that `name` spells exactly as [`position_name`](Self::position_name) does.
    pub fn position(self, name: &str) -> Option<usize> {
        let digits = name.strip_prefix(self.position_letter()).filter(|_| self != Self::Swift)?;
        ordinal(digits.strip_prefix('0').filter(|_| digits.len() == 2).unwrap_or(digits))
            .filter(|_| digits.len() >= 2)
    }

    fn position_letter(self) -> char {
        if self == Self::Hl7 { 'f' } else { 'e' }
    }

    /// Whether a sink has a use for the column `name`.
    pub fn writes(self, name: &str) -> bool {
        self.leading_columns().contains(&name)
            || self.position(name).is_some()
            || (self == Self::X12 && name == "group_ref")
            || (self == Self::Hl7 && Leaf::named(name).is_some())
    }

    /// The columns of [`writes`](Self::writes), for a message.
    pub fn written_columns(self) -> &'static str {
        match self {
            Self::Edifact => "`seg_id`, `msg_ref`, `msg_type`, `e01`, `e02`…",
            Self::X12 => "`seg_id`, `group_ref`, `set_ref`, `set_type`, `e01`, `e02`…",
            Self::Hl7 => "`seg_id`, `set_ref`, `set_type`, `f01`, `f02`… and leaves such as `f03_c1`",
            Self::Swift => "`block`, `tag` and `value`",
        }
    }
}

fn ordinal(digits: &str) -> Option<usize> {
    digits.parse().ok().filter(|&number| number <= MAX_POSITION && !digits.starts_with(['0', '+']))
}

/// One part of an HL7 field. Each number counts from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Leaf {
    pub position: usize,
    /// The repetition, the component and the subcomponent.
    pub path: [usize; 3],
}

impl Leaf {
    /// Reads `fNN[_rR]_cC[_sS]`.
    pub fn named(name: &str) -> Option<Self> {
        let mut parts = name.split('_').peekable();
        let position = Standard::Hl7.position(parts.next()?)?;
        let mut axis =
            |letter| parts.next_if(|part| part.starts_with(letter)).map(|part| ordinal(&part[1..]));
        let path = [axis('r').unwrap_or(Some(1))?, axis('c')??, axis('s').unwrap_or(Some(1))?];
        parts.next().is_none().then_some(Self { position, path })
    }
}

/// An HL7 field that is read as a column for each of its leaves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FieldSplit {
    pub position: usize,
    /// How many repetitions, components and subcomponents.
    pub parts: [usize; 3],
}

impl FieldSplit {
    pub fn leaf_count(self) -> usize {
        self.parts.iter().product()
    }

    fn leaf_names(self) -> impl Iterator<Item = Name> {
        let ([repetitions, components, subcomponents], field) =
            (self.parts, Standard::Hl7.position_name(self.position));
        (0..self.leaf_count()).map(move |leaf| {
            let axis = |letter, index: usize, shown: bool| {
                if shown { format!("_{letter}{}", index + 1) } else { String::new() }
            };
            let repetition = axis('r', leaf / subcomponents / components, repetitions > 1);
            let component = axis('c', leaf / subcomponents % components, true);
            let subcomponent = axis('s', leaf % subcomponents, subcomponents > 1);
            format!("{field}{repetition}{component}{subcomponent}").into()
        })
    }
}

/// The character sets that `encoding` can name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Encoding {
    Utf8,
    Latin1,
}

/// How a source reads messages.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MessageReading {
    pub standard: Standard,
    pub encoding: Option<Encoding>,
    /// How many positions are columns. For SWIFT, the most fields in one message.
    pub width: usize,
    /// Whether a value beyond the width is an error, rather than a further column.
    pub width_is_set: bool,
    pub check_trailers: bool,
    pub unwrap_lines: bool,
    pub splits: Vec<FieldSplit>,
    /// Whether a sink of the same standard is downstream, which needs segments and groups as they were read.
    pub copied: bool,
}

impl MessageReading {
    /// Every column of the format, in order.
    pub fn columns(&self) -> Vec<Name> {
        let mut names: Vec<Name> = self.standard.leading_columns().map(Name::from).into();
        for position in (1..=self.width).filter(|_| self.standard != Standard::Swift) {
            match self.splits.iter().find(|split| split.position == position) {
                Some(split) => names.extend(split.leaf_names()),
                None => names.push(self.standard.position_name(position)),
            }
        }
        names
    }

    /// The position that `name` reads, if that is beyond the width and yet allowed.
    pub fn further_position(&self, name: &str) -> Option<usize> {
        self.standard.position(name).filter(|&position| position > self.width && !self.width_is_set)
    }
}

/// How a sink writes messages.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MessageWriting {
    pub wrapping: Wrapping,
    pub encoding: Option<Encoding>,
    pub segment_newline: bool,
    /// The incoming [`Standard::segment_column`].
    pub segments_as_read: Option<Slot>,
}

/// The envelope that a sink puts around its records.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Wrapping {
    Edifact {
        interchange: HeaderFrom,
        message_type: Option<String>,
        write_una: bool,
    },
    X12 {
        interchange: HeaderFrom,
        group: Option<HeaderFrom>,
        set_type: Option<String>,
    },
    Hl7 {
        file: Option<HeaderFrom>,
        batch: Option<Vec<String>>,
    },
    /// By level.
    Swift([Option<HeaderFrom>; LEVELS]),
}

/// Where a sink gets the content of a header.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum HeaderFrom {
    /// Its elements; for SWIFT, the block's text alone.
    Literal(Vec<String>),
    Section(Name),
}

impl Wrapping {
    pub fn standard(&self) -> Standard {
        match self {
            Self::Edifact { .. } => Standard::Edifact,
            Self::X12 { .. } => Standard::X12,
            Self::Hl7 { .. } => Standard::Hl7,
            Self::Swift(_) => Standard::Swift,
        }
    }

    /// The section that is echoed at each level.
    pub fn echoed(&self) -> [Option<&Name>; LEVELS] {
        let headers = match self {
            Self::Edifact { interchange, .. } => [Some(interchange), None, None, None],
            Self::X12 { interchange, group, .. } => [Some(interchange), group.as_ref(), None, None],
            Self::Hl7 { file, .. } => [file.as_ref(), None, None, None],
            Self::Swift(blocks) => blocks.each_ref().map(Option::as_ref),
        };
        headers.map(|header| if let HeaderFrom::Section(name) = header? { Some(name) } else { None })
    }
}

/// Whether `text` can stand in a SWIFT header block, which ends at its matching brace.
pub fn has_balanced_braces(text: &str) -> bool {
    let depth = text.bytes().try_fold(0_usize, |depth, byte| match byte {
        b'{' => Some(depth + 1),
        b'}' => depth.checked_sub(1),
        _ => Some(depth),
    });
    depth == Some(0)
}

/// The component, repetition, escape and subcomponent characters that the first field of an HL7 header declares.
pub fn encoding_characters(field: &str, separator: char) -> Option<[char; 4]> {
    let all: Vec<char> = field.chars().take(6).collect();
    let is_fit = |(index, &character): (usize, &char)| {
        character != separator
            && !character.is_ascii_alphanumeric()
            && !matches!(character, '\r' | '\n' | '\x1c')
            && !all[..index].contains(&character)
    };
    all.first_chunk().copied().filter(|_| all.len() <= 5 && all.iter().enumerate().all(is_fit))
}
