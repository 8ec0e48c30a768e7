//! Says why text is not JSON, and how to mend it.

use jiter::{JiterError, JiterErrorType, JsonErrorType};

use crate::reader::Reading;

pub const TRAILING_COMMA: &str = "a comma stands before the closing bracket; remove it";

/// How many bytes [`slip`] looks at.
pub const SLIP_BYTES: usize = 3;

/// The likely reason for text that stands where a token should.
pub fn slip(text: &[u8]) -> Option<&'static str> {
    match text {
        [b'`', b'`', b'`', ..] => Some("this is a Markdown fence; remove the lines of backticks"),
        [b'/', b'/' | b'*', ..] | [b'#', b' ', ..] => Some("JSON has no comments; remove this one"),
        [b'\'', ..] => Some("JSON has no single quotes; use double ones"),
        _ => None,
    }
}

/// `text` is what the parser was given.
pub fn malformed_line(reading: Reading<'_>, error: &JiterError, text: &[u8], column: usize) -> String {
    let fix = reading.advice("leave `format` out", "rewrite it with one on each line");
    match error.error_type {
        _ if ends_early(error) => {
            format!("the line ends inside a JSON object; if objects span lines in this file, {fix}")
        }
        JiterErrorType::JsonError(JsonErrorType::TrailingCharacters) => {
            format!(
                "text follows the JSON object, at column {column}; if objects share lines in this file, {fix}"
            )
        }
        _ => format!("malformed JSON at column {column}: {}", syntax_cause(error, text)),
    }
}

pub fn syntax_cause(error: &JiterError, text: &[u8]) -> String {
    use JsonErrorType::{
        ExpectedListCommaOrEnd, ExpectedObjectCommaOrEnd, ExpectedSomeValue, InvalidEscape, KeyMustBeAString,
        TrailingComma,
    };
    let JiterErrorType::JsonError(kind) = &error.error_type else { return error.error_type.to_string() };
    let (before, rest) = text.split_at(error.index.min(text.len()));
    match kind {
        TrailingComma => TRAILING_COMMA.to_owned(),
        InvalidEscape => {
            r"invalid escape; remove the backslash, or write `\\` if it is part of the text".to_owned()
        }
        ExpectedListCommaOrEnd | ExpectedObjectCommaOrEnd if before.ends_with(b"\"") => {
            format!(r#"{kind}; if the text goes on, write its quote as `\"`"#)
        }
        ExpectedListCommaOrEnd | ExpectedObjectCommaOrEnd | ExpectedSomeValue | KeyMustBeAString
            if let Some(cause) = slip(rest) =>
        {
            cause.to_owned()
        }
        ExpectedSomeValue => {
            "expected a value; JSON has no `NaN` or `Infinity`, and its text needs double quotes".to_owned()
        }
        _ => kind.to_string(),
    }
}

pub fn ends_early(error: &JiterError) -> bool {
    use JsonErrorType::{
        EofWhileParsingList, EofWhileParsingObject, EofWhileParsingString, EofWhileParsingValue,
    };
    matches!(
        error.error_type,
        JiterErrorType::JsonError(
            EofWhileParsingList | EofWhileParsingObject | EofWhileParsingString | EofWhileParsingValue
        )
    )
}
