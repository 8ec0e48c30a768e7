//! Reads a column of decimals into the most compact form that holds it.

use clinker_columns::batch::{Column, Data, Decimals};
use clinker_columns::cpu;
use clinker_plan::{Decimal, Value};

use super::direct::{Amount, Parser};
use super::{Typing, invalid_rows};

impl Typing<'_> {
    pub(super) fn amounts(&mut self, parser: Amount) -> Column {
        let compact = self.printed::<Decimal>(parser).or_else(|| self.of_one_scale(parser));
        compact.unwrap_or_else(|| self.typed(parser, |values| Data::Decimal(Decimals::Each(values))))
    }

    /// Gives up at the first value that has another scale, or more than 64 bits.
    fn of_one_scale(&mut self, parser: Amount) -> Option<Column> {
        let (text, ranges) = (self.buffer.padded(), self.readable());
        let scale = Some(parser.likely_scale(text, &ranges)).filter(|&scale| scale <= Decimal::MAX_SCALE)?;
        let mantissa_of = |value: Decimal| value.small_mantissa().filter(|_| value.scale() == scale);
        let (mut mantissas, mut valid) = (vec![0; ranges.len()], vec![true; ranges.len()]);
        cpu::with_best_simd(
            #[inline(always)]
            || {
                let done = parser.first_mantissas(scale, text, &ranges, &mut mantissas);
                for ((mantissa, valid), &range) in
                    mantissas[done..].iter_mut().zip(&mut valid[done..]).zip(&ranges[done..])
                {
                    match parser.parse(text, range) {
                        Some((value, _)) => *mantissa = mantissa_of(value)?,
                        None => *valid = false,
                    }
                }
                Some(())
            },
        )?;
        let mut nulls = self.blanks(&mut valid);
        for row in invalid_rows(&valid) {
            match self.field(row) {
                Value::Decimal(value) if let Some(mantissa) = mantissa_of(value) => mantissas[row] = mantissa,
                Value::Decimal(_) => {
                    self.start_over();
                    return None;
                }
                _ => self.set_null(&mut nulls, row),
            }
        }
        Some(Column { data: Data::Decimal(Decimals::Scaled { scale, mantissas }), nulls })
    }
}
