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
    let value = read::<AS_TEXTS>(&mut parser, peek, 0)?;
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
    read::<false>(parser, peek, depth)
}

fn read<const AS_TEXTS: bool>(parser: &mut Jiter<'_>, peek: Peek, depth: usize) -> Result<Value, Error> {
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
                items.push(read::<AS_TEXTS>(parser, peek, depth + 1)?);
                next = parser.array_step()?;
            }
            items.into()
        }
        Peek::Object => {
            let mut entries = Map::new();
            let mut next = parser.known_object()?.map(Name::from);
            while let Some(key) = next {
                if entries.contains_key(&key) {
                    return Err(Error::RepeatedKey(key.to_string()));
                }
                let peek = parser.peek()?;
                entries.insert(key, read::<AS_TEXTS>(parser, peek, depth + 1)?);
                next = parser.next_key()?.map(Into::into);
            }
            entries.into()
        }
        _ if AS_TEXTS => digits(parser, peek)?.into(),
        _ => number(digits(parser, peek)?),
    })
}
