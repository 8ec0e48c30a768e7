//! Says why text is not JSON, and how to mend it.

use jiter::{JiterError, JiterErrorType, JsonErrorType};

pub const TRAILING_COMMA: &str = "a comma stands before the closing bracket; remove it";

/// The likely reason for a byte that starts no JSON token.
pub fn slip(byte: u8) -> Option<&'static str> {
    match byte {
        b'`' => Some("this is a Markdown fence; remove the lines of backticks"),
        b'/' | b'#' => Some("JSON has no comments; remove this one"),
        b'\'' => Some("JSON has no single quotes; use double ones"),
        _ => None,
    }
}

/// `text` is what the parser was given.
pub fn malformed_line(error: &JiterError, text: &[u8], column: usize) -> String {
    match error.error_type {
        _ if ends_early(error) => {
            "the line ends inside a JSON object; if objects span lines in this file, leave `format` out"
                .into()
        }
        JiterErrorType::JsonError(JsonErrorType::TrailingCharacters) => format!(
            "text follows the JSON object, at column {column}; if objects share lines in this file, leave `format` out"
        ),
        _ => format!("malformed JSON at column {column}: {}", syntax_cause(error, text)),
    }
}

pub fn syntax_cause(error: &JiterError, text: &[u8]) -> String {
    match error.error_type {
        JiterErrorType::JsonError(JsonErrorType::TrailingComma) => TRAILING_COMMA.to_owned(),
        JiterErrorType::JsonError(JsonErrorType::InvalidEscape) => {
            r"invalid escape; a backslash in text is written `\\`".to_owned()
        }
        _ if let Some(cause) = text.get(error.index).copied().and_then(slip) => cause.to_owned(),
        JiterErrorType::JsonError(JsonErrorType::ExpectedSomeValue) => {
            "expected a value; JSON has no `NaN` or `Infinity`, and its text needs double quotes".to_owned()
        }
        ref other => other.to_string(),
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
