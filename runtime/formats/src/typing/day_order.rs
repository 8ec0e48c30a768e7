//! What the dates of a column show about the order of day and month, and the dates that wait for it.

use clinker_plan::conversion::DayOrder;
use clinker_plan::source::SourceColumn;
use clinker_plan::{Type, Value};
use clinker_semantics::convert::{Convert, DayClue, Part, SplitText};

use super::plain::{Converted, convert};
use crate::reader::{DayClues, DayOrderEvidence, Deferred, Input};

impl Deferred {
    /// `ordered` is the source's column, as [`in_order`] gives it.
    pub fn convert(self, ordered: &SourceColumn) -> Converted {
        let own = self.column.zip(ordered.conversion.day_order).map(|(own, order)| in_order(*own, order));
        convert(own.as_ref().unwrap_or(ordered), Some(&self.input))
    }
}

/// `column`, reading ambiguous dates in `order`.
pub fn in_order(mut column: SourceColumn, order: DayOrder) -> SourceColumn {
    column.conversion.day_order = Some(order);
    column
}

impl DayClues {
    /// Takes in a field's trimmed text, and returns whether it holds an ambiguous date.
    pub fn note_text(&mut self, row: usize, column: &SourceColumn, text: &str) -> bool {
        if !matches!(column.conversion.ty.innermost(), Type::Date | Type::DateTime) {
            return false;
        }
        let Some(split) = column.split.as_ref().filter(|_| column.multiple) else {
            return self.note_date(row, column, text);
        };
        split.split(text).unwrap_or_default().iter().fold(false, |any, part| {
            any | matches!(part, Part::Text(text) if self.note_date(row, column, text))
        })
    }

    pub(super) fn note_input(&mut self, row: usize, column: &SourceColumn, input: &Input) -> bool {
        match input {
            Input::Text(text) => self.note_text(row, column, super::plain::trim(column, text)),
            Input::Value(Value::String(text)) => self.note_text(row, column, text),
            Input::Many(items) => {
                items.iter().fold(false, |any, item| any | self.note_input(row, column, item))
            }
            Input::Value(Value::Array(values)) if column.multiple || column.conversion.has_elements() => {
                let may_hold_dates = matches!(column.conversion.ty.innermost(), Type::Date | Type::DateTime);
                may_hold_dates
                    && values.iter().fold(false, |any, value| {
                        any | self.note_input(row, column, &Input::Value(value.clone()))
                    })
            }
            _ => false,
        }
    }

    fn note_date(&mut self, row: usize, column: &SourceColumn, text: &str) -> bool {
        let Some(clue) = column.conversion.day_clue(text) else { return false };
        if !self.firsts.iter().any(|first| first.clue == clue && first.row <= row) {
            self.firsts.retain(|first| first.clue != clue);
            self.firsts.push(DayOrderEvidence { clue, row, text: text.trim().to_owned() });
        }
        clue == DayClue::Ambiguous
    }
}
