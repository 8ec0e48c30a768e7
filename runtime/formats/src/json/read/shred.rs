//! Reads the arrays and objects of one column straight into columns of their parts, with no value made for each.
//!
//! It answers or declines, and leaves every error to the general parser. What it had read of a declined value stays
//! behind harmlessly, as nothing refers to it.

use std::ops::Range;

use clinker_columns::batch::{Buffer, Column, Data, MixedValues, NO_ROW, Parts, TextRange, Texts};
use clinker_plan::{Cell, Name};
use clinker_semantics::convert::json::MAX_DEPTH;
use foldhash::HashMap;

use super::scan::{Strings, next_special, number_end, skip_blanks};
use crate::chunks::TextPool;
use crate::fields::number_cell;

/// The most steps that the key orders of one place may have. Objects whose keys are data soon pass it.
const MAX_STEPS: usize = 512;
/// The most cells that members may take for each that holds a value, beyond a few.
const MAX_SPARSENESS: usize = 8;

/// What a [`Shredded`] reads from.
pub struct Input<'a, 't> {
    /// The block, and its padding.
    pub bytes: &'t [u8],
    pub strings: &'a mut Strings,
    pub pool: &'a mut TextPool<'t>,
}

/// The values at one place of the structure: those of a column, the elements of its arrays, one key of those, and so on.
#[derive(Default)]
pub struct Shredded {
    tags: Vec<Tag>,
    /// The text of a string or number, the rows of an array's `elements`, or an object's number among the `objects`.
    ranges: Vec<TextRange>,
    elements: Option<Box<Self>>,
    objects: Option<Box<Objects>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Tag {
    Null,
    False,
    True,
    Number,
    Text,
    Array,
    Object,
}

struct Objects {
    /// A member is filled up with nulls only when it next gets a value.
    members: Vec<(TextRange, Shredded)>,
    /// A trie of the orders in which keys have come. The first step is its root, and has no key.
    steps: Vec<Step>,
    /// For each object, the step of its last key.
    last_steps: Vec<u32>,
    /// How many members the objects have in all.
    filled: usize,
}

#[derive(Clone, Copy, Default)]
struct Step {
    /// From the opening quote of the key to its value.
    text: TextRange,
    member: usize,
    parent: usize,
    /// The first step after this one, and the next with the same parent. Either is 0 if there is none.
    child: usize,
    sibling: usize,
}

impl Shredded {
    pub fn len(&self) -> usize {
        self.tags.len()
    }

    /// Adds the value at `start`, which lies inside `depth` arrays and objects, and returns its end.
    #[inline(always)]
    pub fn read(&mut self, input: &mut Input<'_, '_>, start: usize, depth: usize) -> Option<usize> {
        let bytes = input.bytes;
        let (tag, range, end) = match bytes[start] {
            b'"' => input.strings.read(bytes, start, input.pool).map(|(text, end)| (Tag::Text, text, end))?,
            b'-' | b'0'..=b'9' => {
                number_end(bytes, start).map(|end| (Tag::Number, TextRange::new(start, end), end))?
            }
            _ => self.other(input, start, depth)?,
        };
        self.tags.push(tag);
        self.ranges.push(range);
        Some(end)
    }

    fn other(
        &mut self,
        input: &mut Input<'_, '_>,
        start: usize,
        depth: usize,
    ) -> Option<(Tag, TextRange, usize)> {
        let none = TextRange::default();
        match input.bytes[start..] {
            [b'[' | b'{', ..] if depth >= MAX_DEPTH => None,
            [b'[', ..] => {
                let elements = self.elements.get_or_insert_default();
                let first = elements.len();
                let end = items(input, start, b']', |input, at| elements.read(input, at, depth + 1))?;
                Some((Tag::Array, TextRange::new(first, elements.len()), end))
            }
            [b'{', ..] => {
                let objects = self.objects.get_or_insert_with(|| Box::new(Objects::new()));
                let number = objects.last_steps.len();
                Some((Tag::Object, TextRange::new(number, number), objects.read(input, start, depth)?))
            }
            [b'n', b'u', b'l', b'l', ..] => Some((Tag::Null, none, start + 4)),
            [b't', b'r', b'u', b'e', ..] => Some((Tag::True, none, start + 4)),
            [b'f', b'a', b'l', b's', b'e', ..] => Some((Tag::False, none, start + 5)),
            _ => None,
        }
    }

    fn pad(&mut self, len: usize) {
        self.tags.resize(len, Tag::Null);
        self.ranges.resize(len, TextRange::default());
    }

    /// The values, whose text lies in `buffer`.
    pub fn finish(self, buffer: &Buffer) -> Column {
        let Self { tags, ranges, elements, objects } = self;
        let seen = tags.iter().fold(0_u8, |seen, &tag| seen | 1 << tag as u8);
        let are_all = |tag: Tag| seen & !(1 << Tag::Null as u8) == 1 << tag as u8;
        let nulls =
            || (seen & 1 << Tag::Null as u8 != 0).then(|| tags.iter().map(|&tag| tag == Tag::Null).collect());
        if are_all(Tag::Text) {
            return Column { nulls: nulls(), data: Data::String(Texts { buffer: buffer.clone(), ranges }) };
        }
        if are_all(Tag::Number) {
            let mut ints = vec![0; ranges.len()];
            let mut numbers = ints.iter_mut().zip(&ranges).filter(|(_, range)| range.len > 0);
            if numbers.all(|(int, &range)| buffer.get(range).parse().map(|parsed| *int = parsed).is_ok()) {
                return Column { data: Data::Int(ints), nulls: nulls() };
            }
        }
        let nested = |parts, tag: Tag, row: fn(u32, TextRange) -> u32| {
            let rows = (0..).zip(&tags).zip(&ranges);
            let rows = rows.map(|((at, &own), &range)| if own == tag { row(at, range) } else { NO_ROW });
            Column::from(Data::Mixed(MixedValues::nested(parts, rows.collect())))
        };
        let arrays = elements.map(|elements| {
            let rows = |(&tag, range): (&Tag, &TextRange)| -> Range<u32> {
                if tag == Tag::Array { range.start..range.start + range.len } else { 0..0 }
            };
            let ranges = tags.iter().zip(&ranges).map(rows).collect();
            nested(Parts::Arrays { ranges, elements: elements.finish(buffer) }, Tag::Array, |at, _| at)
        });
        let maps = objects.map(|objects| nested(objects.finish(buffer), Tag::Object, |_, range| range.start));
        match (arrays, maps) {
            (Some(arrays), _) if are_all(Tag::Array) => arrays,
            (_, Some(maps)) if are_all(Tag::Object) => maps,
            (arrays, maps) => {
                let cell = |(row, (tag, &range))| match tag {
                    Tag::Null => Cell::Null,
                    Tag::False | Tag::True => Cell::Bool(tag == Tag::True),
                    Tag::Number => number_cell(buffer.get(range)),
                    Tag::Text => Cell::String(buffer.get(range)),
                    Tag::Array => arrays.as_ref().map_or(Cell::Null, |arrays| arrays.cell(row)),
                    Tag::Object => maps.as_ref().map_or(Cell::Null, |maps| maps.cell(row)),
                };
                tags.iter().copied().zip(&ranges).enumerate().map(cell).collect()
            }
        }
    }
}

impl Objects {
    fn new() -> Self {
        Self { members: Vec::new(), steps: vec![Step::default()], last_steps: Vec::new(), filled: 0 }
    }

    /// Adds the object at `start`, and returns its end.
    #[inline(always)]
    fn read(&mut self, input: &mut Input<'_, '_>, start: usize, depth: usize) -> Option<usize> {
        let (number, mut step) = (self.last_steps.len(), 0);
        self.last_steps.push(0);
        let end = items(input, start, b'}', |input, at| {
            step = self.step_after(step, input.bytes, at)?;
            let Step { text, member, .. } = self.steps[step];
            let values = &mut self.members[member].1;
            if values.len() < number {
                values.pad(number);
            }
            self.filled += 1;
            values.read(input, skip_blanks(input.bytes, at + text.len as usize), depth + 1)
        })?;
        self.last_steps[number] = step as u32;
        (number * self.members.len() <= MAX_SPARSENESS * (self.filled + MAX_STEPS)).then_some(end)
    }

    /// The step for the key at `start`.
    #[inline(always)]
    fn step_after(&mut self, parent: usize, bytes: &[u8], start: usize) -> Option<usize> {
        let mut step = self.steps[parent].child;
        while step != 0 {
            if is_repeated_at(bytes, self.steps[step].text, start) {
                return Some(step);
            }
            step = self.steps[step].sibling;
        }
        self.add_step(parent, bytes, start)
    }

    /// Declines a key that has an escape, or that the object has had.
    #[cold]
    fn add_step(&mut self, parent: usize, bytes: &[u8], start: usize) -> Option<usize> {
        let quote =
            next_special(bytes, start + 1).filter(|&end| bytes[start] == b'"' && bytes[end] == b'"')?;
        let colon = skip_blanks(bytes, quote + 1);
        let key = TextRange::new(start + 1, quote);
        let known = self.members.iter().position(|(own, _)| bytes[own.bytes()] == bytes[key.bytes()]);
        let member = known.unwrap_or(self.members.len());
        if bytes[colon] != b':'
            || self.steps.len() == MAX_STEPS
            || self.members_up_to(parent).contains(&member)
        {
            return None;
        }
        self.members.extend(known.is_none().then(|| (key, Shredded::default())));
        let (text, sibling) = (TextRange::new(start, colon + 1), self.steps[parent].child);
        self.steps[parent].child = self.steps.len();
        self.steps.push(Step { text, member, parent, child: 0, sibling });
        Some(self.steps.len() - 1)
    }

    /// The members of an object whose last key is that of `step`, in order.
    fn members_up_to(&self, step: usize) -> Vec<usize> {
        let path = std::iter::successors(Some(step), |&step| Some(self.steps[step].parent));
        let mut members: Vec<_> =
            path.take_while(|&step| step != 0).map(|step| self.steps[step].member).collect();
        members.reverse();
        members
    }

    fn finish(self, buffer: &Buffer) -> Parts {
        let (mut orders, mut numbers, mut order_of) = (Vec::new(), HashMap::default(), Vec::new());
        for run in self.last_steps.chunk_by(|a, b| a == b) {
            let order = *numbers.entry(run[0]).or_insert_with(|| {
                orders.push(self.members_up_to(run[0] as usize));
                orders.len() as u32 - 1
            });
            order_of.resize(order_of.len() + run.len(), order);
        }
        let member = |(key, mut values): (TextRange, Shredded)| {
            values.pad(order_of.len());
            (Name::from(buffer.get(key)), values.finish(buffer))
        };
        Parts::Maps { members: self.members.into_iter().map(member).collect(), orders, order_of }
    }
}

/// Calls `item` at each element or key of the array or object at `start`, and returns its end.
#[inline(always)]
fn items<'a, 't>(
    input: &mut Input<'a, 't>,
    start: usize,
    closer: u8,
    mut item: impl FnMut(&mut Input<'a, 't>, usize) -> Option<usize>,
) -> Option<usize> {
    let bytes = input.bytes;
    let mut at = skip_blanks(bytes, start + 1);
    if bytes[at] == closer {
        return Some(at + 1);
    }
    loop {
        at = skip_blanks(bytes, item(input, at)?);
        match bytes[at] {
            b',' => at = skip_blanks(bytes, at + 1),
            other => return (other == closer).then_some(at + 1),
        }
    }
}

/// Whether the bytes at `start` begin with those of `earlier`. A short text takes one comparison.
#[inline(always)]
fn is_repeated_at(bytes: &[u8], earlier: TextRange, start: usize) -> bool {
    let head = |at: usize| bytes[at..].first_chunk().copied().map(u128::from_le_bytes);
    match (head(earlier.start as usize), head(start)) {
        (Some(a), Some(b)) if earlier.len <= 16 => (a ^ b).trailing_zeros() >= 8 * earlier.len,
        _ => bytes[start..].starts_with(&bytes[earlier.bytes()]),
    }
}
