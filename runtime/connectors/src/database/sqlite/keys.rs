//! Keys that are equal to us but not to SQLite, which holds decimals and times as text: `1.0` and `1.00`, or a time
//! with a space or a `T`. A key that is not found as we spell it is looked up in each other spelling.

use std::collections::BTreeSet;

use chrono::NaiveDateTime;
use clinker_columns::batch::Data;
use clinker_engine::database::Rows;
use clinker_plan::database::Engine;
use clinker_plan::{Cell, Decimal, Type};

use super::{Prepared, cause};
use crate::database::dialect;
use crate::database::session::{DbResult, Insert};
use crate::database::storage::text_of;

/// After this many keys that were not found, it pays to read which spellings the table has.
const MISSES_BEFORE_SURVEY: usize = 16;
/// A larger table is not read, and may have any spelling.
const SURVEYED_ROWS: usize = 200_000;
/// `2031-05-06 07:08:09.123456789`, cut to a date, minutes, seconds and each count of places.
const TIME_LENGTHS: [usize; 12] = [10, 16, 19, 21, 22, 23, 24, 25, 26, 27, 28, 29];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Spelling {
    Number { places: usize },
    Time { length: usize, has_t: bool, has_z: bool },
}

/// Tracks the spellings in which a SQLite table may hold each part of a key.
pub struct Spellings<'a> {
    insert: &'a Insert<'a>,
    /// For each part of the key, the spellings that the table may hold.
    in_use: Vec<BTreeSet<Spelling>>,
    misses: usize,
}

impl<'a> Spellings<'a> {
    pub fn new(insert: &'a Insert<'a>) -> Self {
        let numbers = (0..=Decimal::MAX_SCALE as usize).map(|places| Spelling::Number { places });
        let times = TIME_LENGTHS.into_iter().flat_map(|length| {
            let marks = [(false, false), (true, false), (true, true)].into_iter().take(if length > 10 {
                3
            } else {
                1
            });
            marks.map(move |(has_t, has_z)| Spelling::Time { length, has_t, has_z })
        });
        Self { insert, in_use: vec![numbers.chain(times).collect(); insert.key.len()], misses: 0 }
    }

    /// Whether a key of `rows` may have other spellings.
    pub fn may_vary(&self, rows: &Rows) -> bool {
        self.insert.key.iter().any(|&column| match &rows.table.columns[column].1.data {
            Data::Constant(value, _) => {
                matches!(value.ty(), Type::Decimal(_) | Type::DateTime | Type::Timestamp)
            }
            data => matches!(
                data,
                Data::Decimal(_)
                    | Data::Printed(Type::Decimal(_), _)
                    | Data::DateTime(_)
                    | Data::Timestamp(_)
                    | Data::Mixed(_)
            ),
        })
    }

    /// Runs `update`, which is bound to `row` and has the key as its last parameters, with each other spelling of
    /// the key until it finds a row. Returns whether it did. If not, the row is about to be inserted.
    pub fn try_others(&mut self, update: &mut Prepared<'_>, rows: &Rows, row: usize) -> DbResult<bool> {
        self.misses += 1;
        if self.misses == MISSES_BEFORE_SURVEY {
            self.survey(update).map_err(cause)?;
        }
        let (first_mark, mut buffer) = (update.columns.len() - self.insert.key.len() + 1, Vec::new());
        let mut parts = Vec::new();
        for ((&column, in_use), mark) in self.insert.key.iter().zip(&mut self.in_use).zip(first_mark..) {
            let values = &rows.table.columns[column].1;
            let cell = match values.cell(row) {
                Cell::Int(value) if matches!(values.data, Data::Mixed(_)) => Cell::Decimal(value.into()),
                cell @ (Cell::Decimal(_) | Cell::DateTime(_) | Cell::Timestamp(_)) => cell,
                _ => continue,
            };
            let ours = text_of(cell, &mut buffer);
            let own = Spelling::of(ours);
            let others = in_use
                .iter()
                .filter(|&&spelling| spelling != own)
                .filter_map(|spelling| spelling.write(cell));
            parts.push((mark, Vec::from_iter([ours.to_owned()].into_iter().chain(others))));
            in_use.insert(own);
        }
        // The first combination is our own spelling of each part.
        for mut combination in 1..parts.iter().map(|(_, texts)| texts.len()).product() {
            for (mark, texts) in &parts {
                update
                    .statement
                    .raw_bind_parameter(*mark, &texts[combination % texts.len()])
                    .map_err(cause)?;
                combination /= texts.len();
            }
            if update.run(rows, row)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn survey(&mut self, update: &Prepared<'_>) -> rusqlite::Result<()> {
        let key = dialect::names(Engine::Sqlite, self.insert.key_parts.iter().map(|part| &part.name));
        let table = dialect::table(Engine::Sqlite, self.insert.table);
        let mut statement = update.connection.prepare(&format!("SELECT {key} FROM {table}"))?;
        let (mut rows, mut found) = (statement.query([])?, vec![BTreeSet::new(); self.in_use.len()]);
        for _ in 0..SURVEYED_ROWS {
            let Some(row) = rows.next()? else {
                self.in_use
                    .iter_mut()
                    .zip(found)
                    .for_each(|(in_use, found)| in_use.retain(|spelling| found.contains(spelling)));
                break;
            };
            for (part, found) in found.iter_mut().enumerate() {
                found.extend(row.get_ref(part)?.as_str().ok().map(Spelling::of));
            }
        }
        Ok(())
    }
}

impl Spelling {
    fn of(text: &str) -> Self {
        let (bytes, has_z) = (text.as_bytes(), text.ends_with('Z'));
        match bytes.get(4) {
            Some(b'-') => Self::Time {
                length: text.len() - usize::from(has_z),
                has_t: bytes.get(10) == Some(&b'T'),
                has_z,
            },
            _ => Self::Number { places: text.split_once('.').map_or(0, |(_, fraction)| fraction.len()) },
        }
    }

    /// `None` if it is for another type, or too short for the value.
    fn write(self, cell: Cell<'_>) -> Option<String> {
        match (self, cell) {
            (Self::Number { places }, Cell::Decimal(value)) => {
                let value = value.normalize();
                let zeros = places.checked_sub(value.scale() as usize)?;
                let point = if zeros > 0 && zeros == places { "." } else { "" };
                Some(format!("{value}{point}{}", "0".repeat(zeros)))
            }
            (_, Cell::Timestamp(instant)) => self.write(Cell::DateTime(instant.utc())),
            (Self::Time { length, has_t, has_z }, Cell::DateTime(value)) => {
                let full = in_full(value, has_t);
                let (kept, dropped) = full.split_at_checked(length)?;
                let loses_nothing = !dropped.contains(|digit| matches!(digit, '1'..='9'));
                loses_nothing.then(|| format!("{kept}{}", if has_z { "Z" } else { "" }))
            }
            _ => None,
        }
    }
}

fn in_full(value: NaiveDateTime, has_t: bool) -> String {
    let mut text = Vec::with_capacity(29);
    clinker_semantics::text::scalar(&mut text, Cell::DateTime(value), if has_t { b'T' } else { b' ' });
    text.extend((text.len() == 19).then_some(b'.'));
    text.resize(29, b'0');
    String::from_utf8_lossy(&text).into_owned()
}
