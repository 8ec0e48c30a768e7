//! JSON as values, for whatever is kept whole.

use clinker_plan::{Map, Name, Value};
use jiter::{Jiter, JiterError, JiterErrorType, JsonErrorType, Peek};

use super::number::significand;

/// How deep arrays and objects, or XML elements, may nest in input.
pub const MAX_DEPTH: usize = 128;

/// Why a JSON text gives no value.
#[derive(Debug)]
pub enum Error {
    Syntax(JiterError),
    TooDeep,
    /// One object has this key twice.
    RepeatedKey(String),
}

impl From<JiterError> for Error {
    fn from(error: JiterError) -> Self {
        Self::Syntax(error)
    }
}

impl std::fmt::Display for Error {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Syntax(error) => error.error_type.fmt(out),
            Self::TooDeep => write!(out, "it nests deeper than the limit of {MAX_DEPTH} levels"),
            Self::RepeatedKey(key) => {
                write!(out, "one object has the key `{:.256}` twice", key.escape_debug().to_string())
            }
        }
    }
}

/// The one value that `text` holds.
pub fn parse(text: &str) -> Result<Value, Error> {
    whole::<false>(text)
}

/// The one value that `text` holds, with each number and boolean as its text.
pub fn parse_as_texts(text: &str) -> Result<Value, Error> {
    whole::<true>(text)
}

fn whole<const AS_TEXTS: bool>(text: &str) -> Result<Value, Error> {
    let mut parser = Jiter::new(text.as_bytes());
    let peek = parser.peek()?;
    let value = Shapes::default().read::<AS_TEXTS>(&mut parser, peek, 0)?;
    parser.finish()?;
    Ok(value)
}

/// An int if the number is written as one and fits, else a float if that is written back as the same number, else
/// its digits.
pub fn number(digits: &str) -> Value {
    let int = digits.parse().ok().map(Value::Int);
    int.or_else(|| lossless_float(digits).map(Value::Float)).unwrap_or_else(|| Value::Numeral(digits.into()))
}

/// The float whose shortest text is the same number as `digits`.
pub fn lossless_float(digits: &str) -> Option<f64> {
    let float: f64 = digits.parse().ok()?;
    // Any 15 digits survive. Writers may round a longer text otherwise than zmij only if it has few binary places.
    let is_surely_same = (digits.len() <= 15 && float.is_normal())
        || ((float * f64::from(1 << 26)).fract().abs() > 0.0
            && zmij::Buffer::new().format_finite(float) == digits);
    (is_surely_same || significand(&format!("{float:e}"))? == significand(digits)?).then_some(float)
}

/// The text of the number that `parser` is at, or the syntax error if it is at no value at all.
pub fn digits<'j>(parser: &mut Jiter<'j>, peek: Peek) -> Result<&'j str, JiterError> {
    let start = parser.current_index();
    if !peek.is_num() {
        let error_type = JiterErrorType::JsonError(JsonErrorType::ExpectedSomeValue);
        return Err(JiterError { error_type, index: start });
    }
    parser.known_skip(peek)?;
    Ok(std::str::from_utf8(parser.slice_to_current(start)).expect("a number is ASCII"))
}

/// The value that starts with `peek`, inside `depth` arrays and objects.
pub fn value(parser: &mut Jiter<'_>, peek: Peek, depth: usize) -> Result<Value, Error> {
    Shapes::default().value(parser, peek, depth)
}

/// The keys of the latest object in an array, at each depth. The next mostly has the same, and then shares them and a
/// copy of their hash table.
#[derive(Default)]
pub struct Shapes(Vec<Map>);

impl Shapes {
    /// The value that starts with `peek`, inside `depth` arrays and objects.
    pub fn value(&mut self, parser: &mut Jiter<'_>, peek: Peek, depth: usize) -> Result<Value, Error> {
        self.read::<false>(parser, peek, depth)
    }

    fn read<const AS_TEXTS: bool>(
        &mut self,
        parser: &mut Jiter<'_>,
        peek: Peek,
        depth: usize,
    ) -> Result<Value, Error> {
        Ok(match peek {
            Peek::Array | Peek::Object if depth >= MAX_DEPTH => return Err(Error::TooDeep),
            Peek::Null => parser.known_null().map(|()| Value::Null)?,
            Peek::True | Peek::False if AS_TEXTS => parser.known_bool(peek)?.to_string().into(),
            Peek::True | Peek::False => parser.known_bool(peek)?.into(),
            Peek::String => parser.known_str()?.into(),
            Peek::Array => {
                let mut items = Vec::new();
                let mut next = parser.known_array()?;
                while let Some(peek) = next {
                    items.push(match peek {
                        Peek::Object if depth + 1 < MAX_DEPTH => {
                            self.item::<AS_TEXTS>(parser, depth + 1)?.into()
                        }
                        _ => self.read::<AS_TEXTS>(parser, peek, depth + 1)?,
                    });
                    next = parser.array_step()?;
                }
                items.into()
            }
            Peek::Object => self.object::<AS_TEXTS>(parser, depth, Map::default())?.0.into(),
            _ if AS_TEXTS => digits(parser, peek)?.into(),
            _ => number(digits(parser, peek)?),
        })
    }

    /// An object in an array.
    fn item<const AS_TEXTS: bool>(&mut self, parser: &mut Jiter<'_>, depth: usize) -> Result<Map, Error> {
        if self.0.len() <= depth {
            self.0.resize_with(depth + 1, Map::default);
        }
        let (mut entries, is_expected) = self.object::<AS_TEXTS>(parser, depth, self.0[depth].clone())?;
        if !is_expected {
            entries.shrink_to_fit();
            self.0[depth] = entries.keys().map(|key| (key.clone(), Value::Null)).collect();
        }
        Ok(entries)
    }

    /// Reads an object into `entries`, which has the keys that are expected. Also says whether it had just those.
    fn object<const AS_TEXTS: bool>(
        &mut self,
        parser: &mut Jiter<'_>,
        depth: usize,
        mut entries: Map,
    ) -> Result<(Map, bool), Error> {
        let (mut count, mut is_expected) = (0, true);
        let mut next = parser.known_object()?;
        while let Some(key) = next {
            if entries.get_index(count).is_none_or(|(expected, _)| **expected != *key) {
                entries.truncate(count);
                is_expected = false;
                if entries.insert(Name::from(key), Value::Null).is_some() {
                    return Err(Error::RepeatedKey(key.to_owned()));
                }
            }
            let peek = parser.peek()?;
            entries[count] = self.read::<AS_TEXTS>(parser, peek, depth + 1)?;
            count += 1;
            next = parser.next_key()?;
        }
        is_expected &= count == entries.len();
        entries.truncate(count);
        Ok((entries, is_expected))
    }
}
