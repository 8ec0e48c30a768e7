//! The quick way through a record: guess each key from the last record, and leave values where they lie.
//!
//! All the text between two values (`, "name": `) is one [`Step`], checked by one comparison. A step remembers
//! which step followed it last time. Whatever is unusual, or wrong, is left to the general parser.

use std::ops::Range;

use clinker_columns::batch::TextRange;
use clinker_plan::{Type, Value};
use clinker_semantics::convert::json::{MAX_DEPTH, Shapes};
use foldhash::HashMap;
use jiter::Jiter;

use super::scan::{Strings, next_special, number_end, skip_blanks};
use super::shred::{Input, Shredded};
use crate::fields::{NameId, Raw, RecordCollector};
use crate::reader::{Kind, MAX_FIELDS};

/// Stands for no guess yet: the step at this index matches nothing.
const UNKNOWN: usize = 0;
/// The names of deeper fields are left to the general parser, which bounds their total length.
const LONGEST_NAME: usize = 1024;

/// Parses the records of one block by expecting the keys of the record before.
pub struct Predictor<'t> {
    /// The block, and its padding.
    bytes: &'t [u8],
    steps: Vec<Step<'t>>,
    /// Finds a step by the object that its key is in, and the key's text.
    by_text: HashMap<(Option<NameId>, &'t [u8]), usize>,
    first: usize,
    /// The record being read, and how many fields it has had.
    record: Range<usize>,
    fields: usize,
    strings: Strings,
    shapes: Shapes,
    /// By column: the arrays and objects that it keeps as they are, and whether one has been declined.
    pub shredded: Vec<(Shredded, bool)>,
}

#[derive(Clone, Copy)]
struct Step<'t> {
    /// The first 16 bytes of `text`, and which of them there are.
    head: u128,
    mask: u128,
    text: &'t [u8],
    /// `None` if the step closes its object.
    member: Option<Member>,
    next: usize,
    /// The first step inside the member's value, if that is an object.
    inner: usize,
}

#[derive(Clone, Copy)]
struct Member {
    name: NameId,
    /// Set if just one column reads the field, and takes a single value.
    column: Option<usize>,
    /// Whether the key is another spelling of `name`. A record that has both repeats the name, and so is left alone.
    is_variant: bool,
}

impl<'t> Predictor<'t> {
    pub fn new(bytes: &'t [u8], columns: usize) -> Self {
        let unknown = Step { head: 1, mask: 0, text: &[], member: None, next: UNKNOWN, inner: UNKNOWN };
        let (steps, by_text) = (vec![unknown], HashMap::default());
        Self {
            bytes,
            steps,
            by_text,
            first: UNKNOWN,
            record: 0..0,
            fields: 0,
            strings: Strings::default(),
            shapes: Shapes::default(),
            shredded: (0..columns).map(|_| Default::default()).collect(),
        }
    }

    /// Adds the record to `table` and returns true, or else changes no row.
    #[inline]
    pub fn record(&mut self, table: &mut RecordCollector<'t>, record: Range<usize>, depth: usize) -> bool {
        table.names.clear_marks();
        (self.record, self.fields) = (record.clone(), 0);
        match self.object(table, record.start, None, self.first, depth) {
            Some((end, first)) if end == record.end => {
                self.first = first;
                table.end_row(record.start);
                true
            }
            _ => {
                table.abandon_row();
                false
            }
        }
    }

    /// Reads the object at `start`. Returns its end, and its first step.
    fn object(
        &mut self,
        table: &mut RecordCollector<'t>,
        start: usize,
        parent: Option<NameId>,
        guess: usize,
        depth: usize,
    ) -> Option<(usize, usize)> {
        if depth >= MAX_DEPTH {
            return None;
        }
        let first = if self.is_at(guess, start) { guess } else { self.look_up(table, start, parent, b'{')? };
        let (mut at, mut current) = (start, first);
        loop {
            let step = &self.steps[current];
            at += step.text.len();
            let Some(member) = step.member else { return Some((at, first)) };
            let guess = step.next;
            self.fields += 1;
            if at >= self.record.end || self.fields > MAX_FIELDS || !table.names.mark(member.name) {
                return None;
            }
            at = match self.plain_value(table, at, member) {
                Some(end) => end,
                None => self.other_value(table, at, current, depth)?,
            };
            current = if self.is_at(guess, at) {
                guess
            } else {
                let found = self.look_up(table, at, parent, b',')?;
                self.steps[current].next = found;
                found
            };
        }
    }

    #[inline(always)]
    fn is_at(&self, step: usize, at: usize) -> bool {
        let (step, rest) = (&self.steps[step], &self.bytes[at..]);
        rest.first_chunk().is_some_and(|head| u128::from_le_bytes(*head) & step.mask == step.head)
            && (step.text.len() <= 16 || rest.starts_with(step.text))
    }

    /// A string without escapes or a number, for a column of its own.
    #[inline(always)]
    fn plain_value(&self, table: &mut RecordCollector<'t>, at: usize, member: Member) -> Option<usize> {
        let column = &mut table.columns[member.column?];
        if self.bytes[at] == b'"' {
            let end = next_special(self.bytes, at + 1).filter(|&end| self.bytes[end] == b'"')?;
            column.push(Kind::Text, TextRange::new(at + 1, end));
            Some(end + 1)
        } else {
            let end = number_end(self.bytes, at)?;
            column.push(Kind::Number, TextRange::new(at, end));
            Some(end)
        }
    }

    #[inline(never)]
    fn other_value(
        &mut self,
        table: &mut RecordCollector<'t>,
        at: usize,
        step: usize,
        depth: usize,
    ) -> Option<usize> {
        let Member { name, column, is_variant } = self.steps[step].member?;
        let rest = &self.bytes[at..self.record.end];
        let (value, end) = match rest {
            [b'"', ..] => self
                .strings
                .read(self.bytes, at, &mut table.pool)
                .map(|(text, end)| (Raw::Text(text), end))?,
            [b'n', b'u', b'l', b'l', ..] => (Raw::Null, at + 4),
            [b't', b'r', b'u', b'e', ..] | [b'f', b'a', b'l', b's', b'e', ..] => {
                let is_true = rest[0] == b't';
                let end = at + if is_true { 4 } else { 5 };
                // As text, a bool column's kernel can take it.
                match column.map(|index| table.reading.source.columns[index].conversion.ty) {
                    Some(Type::Bool) => (Raw::Text(TextRange::new(at, end)), end),
                    _ => (Raw::Value(is_true.into()), end),
                }
            }
            [b'{' | b'[', ..] if table.reading.source.text.verbatim => {
                let end = at + container(&mut self.shapes, rest, depth)?.1;
                (Raw::Json(TextRange::new(at, end)), end)
            }
            // Its numbers are converted by their digits.
            [b'[', ..]
                if column
                    .is_some_and(|index| table.reading.source.columns[index].conversion.has_elements()) =>
            {
                let end = at + container(&mut self.shapes, rest, depth)?.1;
                (Raw::Json(TextRange::new(at, end)), end)
            }
            [b'{', ..] if is_variant && !table.names[name].kept_whole => return None,
            [b'{', ..] if !table.names[name].kept_whole => {
                let (end, first) = self.object(table, at, Some(name), self.steps[step].inner, depth + 1)?;
                self.steps[step].inner = first;
                return Some(end);
            }
            [b'[', ..] if column.is_none() && !table.names[name].columns.is_empty() => return None,
            [b'{' | b'[', ..] => {
                if let Some(end) = column.and_then(|column| self.shred(table, at, column, depth)) {
                    return Some(end);
                }
                container(&mut self.shapes, rest, depth).map(|(value, len)| (Raw::Value(value), at + len))?
            }
            _ => number_end(self.bytes, at).map(|end| (Raw::Number(TextRange::new(at, end)), end))?,
        };
        table.set(self.record.start, name, value).ok()?;
        Some(end)
    }

    /// Reads the array or object at `at` into columns, if the declared `column` takes it as it is.
    fn shred(
        &mut self,
        table: &mut RecordCollector<'t>,
        at: usize,
        column: usize,
        depth: usize,
    ) -> Option<usize> {
        let (shredded, has_declined) = &mut self.shredded[column];
        let (conversion, bytes) = (&table.reading.source.columns[column].conversion, self.bytes);
        let found = if bytes[at] == b'[' { Type::ARRAY } else { Type::MAP };
        if *has_declined || (conversion.ty != Type::Any && conversion.ty != found) {
            return None;
        }
        let (row, mut input) =
            (shredded.len(), Input { bytes, strings: &mut self.strings, pool: &mut table.pool });
        let end = shredded.read(&mut input, at, depth + 1).filter(|&end| end < self.record.end);
        *has_declined = end.is_none();
        end.inspect(|_| table.columns[column].push(Kind::Nested, TextRange::new(row, row)))
    }

    /// The step at `start`, which begins with `opener` unless it closes the object.
    #[inline(never)]
    fn look_up(
        &mut self,
        table: &mut RecordCollector<'t>,
        start: usize,
        parent: Option<NameId>,
        opener: u8,
    ) -> Option<usize> {
        let (key, end) = step_at(self.bytes, start, opener)?;
        let text = &self.bytes[start..end];
        if let Some(&known) = self.by_text.get(&(parent, text)) {
            return Some(known);
        }
        let member = match key {
            Some(key) => Some(Member::new(table, parent, table.pool.block.get(key)?)?),
            None => None,
        };
        let (mut head, mut mask, kept) = ([0; 16], [0; 16], text.len().min(16));
        head[..kept].copy_from_slice(&text[..kept]);
        mask[..kept].fill(0xff);
        let (head, mask) = (u128::from_le_bytes(head), u128::from_le_bytes(mask));
        self.steps.push(Step { head, mask, text, member, next: UNKNOWN, inner: UNKNOWN });
        self.by_text.insert((parent, text), self.steps.len() - 1);
        Some(self.steps.len() - 1)
    }
}

impl Member {
    fn new(table: &mut RecordCollector<'_>, parent: Option<NameId>, key: &str) -> Option<Self> {
        let path = parent.map_or_else(|| key.into(), |parent| format!("{}.{key}", table.names[parent].name));
        let name = (path.len() <= LONGEST_NAME).then(|| table.names.id(&path))?;
        let (name, is_variant) = match table.names[name].variant_of[..] {
            [] => (name, false),
            [declared] => (declared, true),
            _ => return None,
        };
        let column = match *table.names[name].columns {
            [only] if !table.reading.source.columns[only].multiple => Some(only),
            _ => None,
        };
        Some(Self { name, column, is_variant })
    }
}

/// The array or object that `bytes` start with, and its length.
fn container(shapes: &mut Shapes, bytes: &[u8], depth: usize) -> Option<(Value, usize)> {
    let mut parser = Jiter::new(bytes);
    let peek = parser.peek().ok()?;
    Some((shapes.value(&mut parser, peek, depth + 1).ok()?, parser.current_index()))
}

/// Where the step's key lies, if it has one, and where the step ends. A key with an escape is refused.
fn step_at(bytes: &[u8], start: usize, opener: u8) -> Option<(Option<Range<usize>>, usize)> {
    let after = |wanted: u8, at: usize| {
        let at = skip_blanks(bytes, at);
        (bytes[at] == wanted).then_some(at + 1)
    };
    if opener == b','
        && let Some(end) = after(b'}', start)
    {
        return Some((None, end));
    }
    let key = after(b'"', after(opener, start)?)?;
    let quote = next_special(bytes, key).filter(|&end| bytes[end] == b'"')?;
    Some((Some(key..quote), skip_blanks(bytes, after(b':', quote + 1)?)))
}
