//! What the dates of a column show about the order of day and month.

use clinker_plan::convert::{DayOrder, Part};
use clinker_plan::source::SourceColumn;
use clinker_plan::{Type, Value};

use crate::formats::reader::Input;

/// Each is a row of the block, and its text.
#[derive(Clone, Debug, Default)]
pub struct DayClues {
    /// The first date that was read month first.
    pub month_first: Option<(usize, String)>,
    /// The first date that only reads day first.
    pub day_first: Option<(usize, String)>,
}

impl DayClues {
    /// Takes in a field's trimmed text.
    pub fn note_text(&mut self, row: usize, column: &SourceColumn, text: &str) {
        if !matches!(column.conversion.ty, Type::Date | Type::DateTime) {
            return;
        }
        match column.split.as_ref().filter(|_| column.multiple) {
            None => self.note_date(row, column, text),
            Some(split) => {
                for part in split.split(text).unwrap_or_default() {
                    if let Part::Text(text) = part {
                        self.note_date(row, column, &text);
                    }
                }
            }
        }
    }

    pub(super) fn note_input(&mut self, row: usize, column: &SourceColumn, input: &Input) {
        match input {
            Input::Text(text) => self.note_text(row, column, text),
            Input::Many(items) => items.iter().for_each(|item| self.note_input(row, column, item)),
            Input::Value(Value::Array(values)) if column.multiple => {
                for value in values.iter() {
                    if let Value::String(text) = value {
                        self.note_text(row, column, text);
                    }
                }
            }
            _ => {}
        }
    }

    fn note_date(&mut self, row: usize, column: &SourceColumn, text: &str) {
        let first = match column.conversion.day_order(text) {
            Some(DayOrder::MonthFirst) => &mut self.month_first,
            Some(DayOrder::DayFirstOnly) => &mut self.day_first,
            None => return,
        };
        if first.as_ref().is_none_or(|(earliest, _)| row < *earliest) {
            *first = Some((row, text.to_owned()));
        }
    }
}
