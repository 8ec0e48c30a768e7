//! Finds the records of a JSON file: the largest array of objects in a document that is one object.

use jiter::{Jiter, JiterResult, Peek};

use crate::draft::{Draft, scalar};

const MOST_KEYS: usize = 16;

/// `text` may be cut short anywhere.
pub fn find_records(text: &str, draft: &mut Draft) {
    let mut search = Search { input: Jiter::new(text.as_bytes()), path: Vec::new(), best: None };
    if !search.input.peek().is_ok_and(|first| first == Peek::Object) {
        return;
    }
    let end = search.object(text.len()).map_or(text.len(), |()| search.input.current_index());
    let (first, rest) = text.split_at(end);
    if rest.trim().is_empty() {
        search
            .best
            .inspect(|(_, path)| draft.set("record_path", scalar(path), "fields outside it are not read"));
    } else if !first.trim().contains('\n') && rest.trim_start_matches([' ', '\r']).starts_with('\n') {
        draft.set("format", "ndjson", "");
    }
}

struct Search<'t> {
    input: Jiter<'t>,
    path: Vec<String>,
    /// The array's size in bytes, and its path.
    best: Option<(usize, String)>,
}

impl Search<'_> {
    /// `len` is that of the whole text.
    fn object(&mut self, len: usize) -> JiterResult<()> {
        let mut next = self.input.known_object()?.map(str::to_owned);
        while let Some(key) = next {
            let is_nameable = !key.is_empty() && !key.contains('.') && self.path.len() < MOST_KEYS;
            self.path.push(key);
            match self.input.peek()? {
                Peek::Object if is_nameable => self.object(len)?,
                Peek::Array if is_nameable => self.array(len)?,
                _ => self.input.next_skip()?,
            }
            self.path.pop();
            next = self.input.next_key()?.map(str::to_owned);
        }
        Ok(())
    }

    fn array(&mut self, len: usize) -> JiterResult<()> {
        let (start, mut next) = (self.input.current_index(), self.input.known_array()?);
        let mut has_records = next.is_some();
        let mut skip = || {
            while let Some(item) = next {
                has_records &= item == Peek::Object;
                self.input.known_skip(item)?;
                next = self.input.array_step()?;
            }
            Ok(())
        };
        let skipped = skip();
        let size = if skipped.is_ok() { self.input.current_index() } else { len } - start;
        if has_records && self.best.as_ref().is_none_or(|(most, _)| size > *most) {
            self.best = Some((size, self.path.join(".")));
        }
        skipped
    }
}
