//! The file that stores a plan.
//!
//! ```text
//! magic (8) | format version (u32) | BLAKE3 of the version and all that follows (32) | sources | plan
//! ```
//!
//! Everything before the plan keeps its layout for ever, and is written by hand for that reason. The plan is
//! bincode, and changes with the format version: an older one is not decoded, but compiled again from its sources.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};

use crate::Plan;

/// Raise it whenever the encoding of a [`Plan`] changes.
pub const FORMAT_VERSION: u32 = 2;

/// The first byte and the line ends show up damage by a transfer in text mode.
const MAGIC: [u8; 8] = *b"\x89CLK\r\n\x1a\n";
const MAX_PLAN_BYTES: usize = 1 << 30;

/// All that went into a plan.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sources {
    /// Names and contents. The first is the pipeline.
    pub files: Vec<(String, Vec<u8>)>,
    /// The variables that were filled in at compile time.
    pub variables: BTreeMap<String, String>,
}

impl Sources {
    const DEFAULT: &str = "default of ";
    /// An entry of `variables` in sources that were first compiled for format 1. That format put values into SQL and
    /// CXL as they were, so their author has done any escaping.
    pub const VERBATIM: &str = "verbatim values";

    /// The entry of `variables` for an environment variable that was not set, so that `text` stood in.
    pub fn default_entry(name: &str, text: &str) -> (String, String) {
        (format!("{}{name} {text}", Self::DEFAULT), String::new())
    }

    /// The environment variables whose values were stored. The name of every other entry has a space.
    pub fn environment(&self) -> impl Iterator<Item = (&str, &str)> {
        self.variables.iter().filter(|(name, _)| !name.contains(' ')).map(|(name, value)| (&**name, &**value))
    }

    /// Each placeholder that was fixed at compile time, by the environment or by a default, with its value.
    pub fn fixed_placeholders(&self) -> impl Iterator<Item = (&str, &str)> {
        let defaults =
            self.variables.keys().filter_map(|key| key.strip_prefix(Self::DEFAULT)?.split_once(' '));
        self.environment().chain(defaults)
    }
}

/// What a `plan.bin` holds.
#[derive(Debug)]
pub struct Stored {
    pub version: u32,
    pub sources: Sources,
    /// `None` if the version is an earlier one.
    pub plan: Option<Plan>,
}

/// Why some bytes cannot be opened as a plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    NotAPlan,
    Damaged,
    Newer(u32),
}

/// The bytes of a `plan.bin` that holds the plan and its sources.
pub fn encode(sources: &Sources, plan: &Plan) -> Vec<u8> {
    let mut body = Vec::new();
    put_pairs(sources.files.iter().map(|(name, bytes)| (name, bytes.as_slice())), &mut body);
    put_pairs(sources.variables.iter().map(|(name, value)| (name, value.as_bytes())), &mut body);
    bincode::serde::encode_into_std_write(plan, &mut body, bincode::config::standard())
        .expect("a plan can be encoded");
    seal(FORMAT_VERSION, &body)
}

/// Puts the header before the sources and the plan.
pub fn seal(version: u32, body: &[u8]) -> Vec<u8> {
    [&MAGIC[..], &version.to_le_bytes(), checksum(version, body).as_bytes(), body].concat()
}

/// Whether the bytes begin as a `plan.bin` does. They may still be damaged.
pub fn is_plan(bytes: &[u8]) -> bool {
    bytes.starts_with(&MAGIC[..4])
}

/// The version and the body, if the checksum holds.
pub fn unseal(bytes: &[u8]) -> Result<(u32, &[u8]), Refusal> {
    if !is_plan(bytes) && !MAGIC.starts_with(bytes) {
        return Err(Refusal::NotAPlan);
    }
    let header = || {
        let (version, rest) = bytes.strip_prefix(&MAGIC)?.split_first_chunk()?;
        let (version, (stored, body)) = (u32::from_le_bytes(*version), rest.split_first_chunk()?);
        (checksum(version, body) == *stored).then_some((version, body))
    };
    header().ok_or(Refusal::Damaged)
}

/// BLAKE3, in hex, of what [`encode`] gives.
pub fn digest(sources: &Sources, plan: &Plan) -> String {
    blake3::hash(&encode(sources, plan)).to_string()
}

/// Opens the bytes of a `plan.bin`, of this format or an older one.
pub fn decode(bytes: &[u8]) -> Result<Stored, Refusal> {
    let (version, mut body) = unseal(bytes)?;
    if version > FORMAT_VERSION {
        return Err(Refusal::Newer(version));
    }
    let mut sources = take_sources(&mut body).ok_or(Refusal::Damaged)?;
    if version == 1 {
        sources.variables.insert(Sources::VERBATIM.to_owned(), String::new());
    }
    let config = bincode::config::standard().with_limit::<MAX_PLAN_BYTES>();
    let plan = (version == FORMAT_VERSION).then(|| match bincode::serde::decode_from_slice(body, config) {
        Ok((plan, used)) if used == body.len() => Ok(plan),
        _ => Err(Refusal::Damaged),
    });
    Ok(Stored { version, sources, plan: plan.transpose()? })
}

fn checksum(version: u32, body: &[u8]) -> blake3::Hash {
    blake3::Hasher::new().update(&version.to_le_bytes()).update(body).finalize()
}

/// A count, then each name and content after its length. Numbers are 64 bits, little-endian.
fn put_pairs<'a>(pairs: impl ExactSizeIterator<Item = (&'a String, &'a [u8])>, out: &mut Vec<u8>) {
    out.extend((pairs.len() as u64).to_le_bytes());
    for bytes in pairs.flat_map(|(name, content)| [name.as_bytes(), content]) {
        out.extend((bytes.len() as u64).to_le_bytes());
        out.extend(bytes);
    }
}

fn take_sources(input: &mut &[u8]) -> Option<Sources> {
    let files = take_pairs(input).filter(|files| !files.is_empty())?;
    let variables =
        take_pairs(input)?.into_iter().map(|(name, value)| Some((name, String::from_utf8(value).ok()?)));
    Some(Sources { files, variables: variables.collect::<Option<_>>()? })
}

fn take_pairs(input: &mut &[u8]) -> Option<Vec<(String, Vec<u8>)>> {
    let number =
        |input: &mut &[u8]| usize::try_from(u64::from_le_bytes(input.split_off(..8)?.try_into().ok()?)).ok();
    let bytes =
        |input: &mut &[u8]| number(input).and_then(|length| input.split_off(..length)).map(<[u8]>::to_vec);
    (0..number(input)?).map(|_| Some((String::from_utf8(bytes(input)?).ok()?, bytes(input)?))).collect()
}

/// Follows the file's name.
impl Display for Refusal {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotAPlan => out.write_str(
                "is not a plan; make one with `clinker compile`, or run a pipeline with `clinker run`",
            ),
            Self::Damaged => {
                out.write_str("is damaged or truncated; copy it again, in binary mode, or compile it again")
            }
            Self::Newer(version) => write!(
                out,
                "is a plan of format {version}, from a newer clinker; this one reads formats up to {FORMAT_VERSION}, \
                 so upgrade it or compile the pipeline with it"
            ),
        }
    }
}
