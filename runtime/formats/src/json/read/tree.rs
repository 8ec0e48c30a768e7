//! Parses any record into a tree whose scalars are still text.

use std::borrow::Cow;

use clinker_columns::error::RunError;
use clinker_plan::{Map, Value};
use clinker_semantics::convert::json::{self, Error, MAX_DEPTH};
use indexmap::IndexMap;
use jiter::{Jiter, JiterError, Peek};

use crate::chunks::TextPool;
use crate::fields::Raw;

/// A parsed JSON value.
pub enum Node<'t> {
    Scalar(Raw),
    Array(Vec<Node<'t>>),
    Object(Members<'t>),
}

/// The members of a JSON object, in order.
pub type Members<'t> = IndexMap<Cow<'t, str>, Node<'t>, foldhash::fast::RandomState>;

/// Why a record cannot be read.
pub enum RecordError {
    Json(Error),
    NotObject,
    /// Flattening repeats a key for each field beneath it, and this made too much text.
    NamesTooLong,
    Stop(RunError),
}

impl From<JiterError> for RecordError {
    fn from(error: JiterError) -> Self {
        Self::Json(error.into())
    }
}

/// `record` is a slice of the pool's block, and lies inside `depth` arrays and objects. With `verbatim`, an
/// array or object inside it is kept as its text.
pub fn parse<'t>(
    record: &'t str,
    depth: usize,
    verbatim: bool,
    pool: &mut TextPool<'t>,
) -> Result<Members<'t>, RecordError> {
    if !record.starts_with('{') {
        return Err(RecordError::NotObject);
    }
    let mut parser = Jiter::new(record.as_bytes());
    let members = object(&mut parser, depth, verbatim.then_some(record), pool)?;
    parser.finish()?;
    Ok(members)
}

/// What is wrong with the start of a record, apart from its being cut short. It builds nothing.
pub fn first_syntax_error(start: &str) -> Option<RecordError> {
    let error = Jiter::new(start.as_bytes()).next_skip().err()?;
    match error.error_type {
        _ if super::ends_early(&error) => None,
        jiter::JiterErrorType::JsonError(jiter::JsonErrorType::RecursionLimitExceeded) => {
            Some(RecordError::Json(Error::TooDeep))
        }
        _ => Some(error.into()),
    }
}

/// Given the text of `parser` as `verbatim`, it keeps each array or object as a range of that.
fn object<'t>(
    parser: &mut Jiter<'t>,
    depth: usize,
    verbatim: Option<&str>,
    pool: &mut TextPool<'t>,
) -> Result<Members<'t>, RecordError> {
    if depth >= MAX_DEPTH {
        return Err(RecordError::Json(Error::TooDeep));
    }
    let mut members = Members::default();
    let mut next = parser.next_object()?.map(|key| pool.outliving(key));
    while let Some(key) = next {
        if members.contains_key(&key) {
            return Err(RecordError::Json(Error::RepeatedKey(key.into_owned())));
        }
        let (peek, start) = (parser.peek()?, parser.current_index());
        let value = match (node(parser, peek, depth + 1, pool)?, verbatim) {
            (Node::Array(_) | Node::Object(_), Some(text)) => {
                Node::Scalar(Raw::Json(pool.place(&text[start..parser.current_index()])))
            }
            (value, _) => value,
        };
        members.insert(key, value);
        next = parser.next_key()?.map(|key| pool.outliving(key));
    }
    Ok(members)
}

fn node<'t>(
    parser: &mut Jiter<'t>,
    peek: Peek,
    depth: usize,
    pool: &mut TextPool<'t>,
) -> Result<Node<'t>, RecordError> {
    let scalar = match peek {
        Peek::Object => return object(parser, depth, None, pool).map(Node::Object),
        Peek::Array if depth >= MAX_DEPTH => return Err(RecordError::Json(Error::TooDeep)),
        Peek::Array => {
            let mut items = Vec::new();
            let mut next = parser.known_array()?;
            while let Some(peek) = next {
                items.push(node(parser, peek, depth + 1, pool)?);
                next = parser.array_step()?;
            }
            return Ok(Node::Array(items));
        }
        Peek::Null => parser.known_null().map(|()| Raw::Null)?,
        Peek::True | Peek::False => Raw::Value(parser.known_bool(peek)?.into()),
        Peek::String => Raw::Text(pool.place(parser.known_str()?)),
        _ => Raw::Number(pool.place(json::digits(parser, peek)?)),
    };
    Ok(Node::Scalar(scalar))
}

impl Node<'_> {
    /// The node as one field's value.
    pub fn whole(&self, pool: &TextPool<'_>) -> Raw {
        match self {
            Self::Scalar(raw) => raw.clone(),
            _ => Raw::Value(self.value(pool)),
        }
    }

    fn value(&self, pool: &TextPool<'_>) -> Value {
        match self {
            Self::Scalar(raw) => raw.value(pool),
            Self::Array(items) => items.iter().map(|item| item.value(pool)).collect::<Vec<_>>().into(),
            Self::Object(members) => members
                .iter()
                .map(|(key, node)| (key.as_ref().into(), node.value(pool)))
                .collect::<Map>()
                .into(),
        }
    }
}
