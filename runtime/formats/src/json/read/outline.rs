//! Outlines the head of a JSON file.

use clinker_semantics::convert::json::MAX_DEPTH;
use jiter::{Jiter, JiterResult, Peek};

use crate::evidence::Outline;

/// What the top-level values of `text` hold, as far as it is well formed.
pub fn outline(text: &[u8]) -> Outline {
    let (mut parser, mut document) = (Jiter::new(text), Outline::default());
    while parser.peek().and_then(|peek| add(&mut parser, peek, &mut document, 0)).is_ok() {
        document.count += 1;
    }
    document
}

fn add(parser: &mut Jiter<'_>, peek: Peek, outline: &mut Outline, depth: usize) -> JiterResult<()> {
    let start = parser.current_index();
    let mut add_contents = || {
        match peek {
            Peek::Object if depth < MAX_DEPTH => {
                let mut next = parser.known_object()?.map(str::to_owned);
                while let Some(key) = next {
                    let child = outline.child(&key, start);
                    parser.peek().and_then(|peek| add(parser, peek, child, depth + 1))?;
                    next = parser.next_key()?.map(str::to_owned);
                }
            }
            Peek::Array if depth < MAX_DEPTH => {
                outline.is_array = true;
                let mut next = parser.known_array()?;
                while let Some(item) = next {
                    let item = if item == Peek::Object {
                        add(parser, item, outline, depth + 1)
                    } else {
                        skip(parser, item, outline)
                    };
                    next = item.and_then(|()| parser.array_step())?;
                }
            }
            Peek::Null => parser.known_null()?,
            _ => skip(parser, peek, outline)?,
        }
        Ok(())
    };
    let added = add_contents();
    if peek != Peek::Array {
        outline.text_bytes += parser.current_index() - start;
    }
    added
}

fn skip(parser: &mut Jiter<'_>, peek: Peek, outline: &mut Outline) -> JiterResult<()> {
    outline.has_value = true;
    parser.known_skip(peek)
}
