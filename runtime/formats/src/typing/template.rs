//! A direct parser for a column's own `format`, which is taken apart once and not for every value.

use chrono::format::{Fixed, Item, Numeric, StrftimeItems};
use chrono::{NaiveDate, NaiveDateTime, NaiveTime};
use clinker_columns::batch::TextRange;

use super::direct::Parser;

/// A strftime pattern of the usual fields. It takes some of the texts that the pattern does, and reads them alike.
pub struct Template(Vec<Step>);

#[derive(Clone, Copy, PartialEq)]
enum Step {
    Byte(u8),
    Year,
    /// One or two digits, for this place in [`Fields`].
    Short(usize),
    MonthName,
    /// A point and up to nine digits, or nothing.
    Fraction,
}

/// The year, month, day, hour, minute, second and nanosecond.
type Fields = [u32; 7];

impl Template {
    /// `None` unless `pattern` has only fields that are known here, each at most once.
    pub fn new(pattern: &str) -> Option<Self> {
        let (mut steps, mut seen) = (Vec::new(), [false; 7]);
        for item in StrftimeItems::new(pattern) {
            let (step, field) = match item {
                Item::Literal(text) | Item::Space(text) => {
                    steps.extend(text.bytes().map(Step::Byte));
                    continue;
                }
                Item::Numeric(Numeric::Year, _) => (Step::Year, 0),
                Item::Numeric(numeric, _) => {
                    let known =
                        [Numeric::Month, Numeric::Day, Numeric::Hour, Numeric::Minute, Numeric::Second];
                    let field = 1 + known.iter().position(|known| *known == numeric)?;
                    (Step::Short(field), field)
                }
                Item::Fixed(Fixed::ShortMonthName) => (Step::MonthName, 1),
                Item::Fixed(Fixed::Nanosecond) if seen[5] => (Step::Fraction, 6),
                _ => return None,
            };
            steps.push(Some(step).filter(|_| !std::mem::replace(&mut seen[field], true))?);
        }
        // The plain rules trim a text first.
        let is_padded = [steps.first(), steps.last()]
            .into_iter()
            .any(|step| matches!(step, Some(Step::Byte(..=b' ' | 0x80..))));
        (seen[..3] == [true; 3] && !is_padded).then_some(Self(steps))
    }

    /// Whether it has the hour and the minute, without which a pattern reads no datetime.
    pub fn has_time(&self) -> bool {
        self.0.contains(&Step::Short(3)) && self.0.contains(&Step::Short(4))
    }

    #[inline(always)]
    fn moment(&self, mut text: &[u8]) -> Option<NaiveDateTime> {
        let digit = |byte: &u8| Some(u32::from(byte.wrapping_sub(b'0'))).filter(|&digit| digit < 10);
        let mut fields = Fields::default();
        for &step in &self.0 {
            let len = match step {
                Step::Byte(byte) => (*text.first()? == byte).then_some(1)?,
                Step::Year => {
                    fields[0] = text
                        .first_chunk::<4>()?
                        .iter()
                        .try_fold(0, |year, byte| Some(year * 10 + digit(byte)?))?;
                    4
                }
                Step::Short(field) => {
                    let (first, second) = (digit(text.first()?)?, text.get(1).and_then(digit));
                    fields[field] = second.map_or(first, |second| first * 10 + second);
                    1 + usize::from(second.is_some())
                }
                Step::MonthName => {
                    fields[1] = month(*text.first_chunk()?)?;
                    3
                }
                Step::Fraction => match text.strip_prefix(b".") {
                    None => 0,
                    Some(rest) => {
                        let digits = rest.iter().map_while(digit);
                        let count = Some(digits.clone().count()).filter(|count| (1..=9).contains(count))?;
                        fields[6] =
                            digits.fold(0, |sum, digit| sum * 10 + digit) * 10_u32.pow(9 - count as u32);
                        1 + count
                    }
                },
            };
            text = &text[len..];
        }
        let [year, month, day, hour, minute, second, nanosecond] = text.is_empty().then_some(fields)?;
        let time = NaiveTime::from_hms_nano_opt(hour, minute, second, nanosecond)?;
        Some(NaiveDate::from_ymd_opt(year as i32, month, day)?.and_time(time))
    }
}

/// The month of a three-letter name in any case. It has no branch, as months come in any order.
#[inline(always)]
fn month([first, second, third]: [u8; 3]) -> Option<u32> {
    const NAMES: &[u8; 48] = b"jan feb mar apr may jun jul aug sep oct nov dec ";
    let name = u32::from_le_bytes([first, second, third, b' ']) | 0x0020_2020;
    let names = NAMES.as_chunks::<4>().0.iter().zip(1..);
    let found =
        names.fold(0, |found, (own, month)| found | if u32::from_le_bytes(*own) == name { month } else { 0 });
    (found > 0).then_some(found)
}

impl Parser<NaiveDateTime> for &Template {
    #[inline(always)]
    fn parse(self, text: &[u8], range: TextRange) -> Option<(NaiveDateTime, bool)> {
        Some((self.moment(&text[range.bytes()])?, false))
    }
}

impl Parser<NaiveDate> for &Template {
    #[inline(always)]
    fn parse(self, text: &[u8], range: TextRange) -> Option<(NaiveDate, bool)> {
        Some((self.moment(&text[range.bytes()])?.date(), false))
    }
}

#[cfg(test)]
mod tests {
    use clinker_plan::{Type, Value};
    use clinker_semantics::convert::pattern;

    use super::*;

    #[test]
    fn a_template_reads_what_its_pattern_does_or_declines() {
        let (mut rng, mut taken) = (fastrand::Rng::with_seed(1), 0);
        for format in [
            "%d/%m/%Y %R",
            "%-d-%b-%YT%H%M",
            "%Y%m%d%H%M%S",
            "%m.%d.%Y %T%.f",
            "%F %T%.fZ",
            "%b %e, %Y %k:%M",
        ] {
            let template = Template::new(format).unwrap();
            for _ in 0..3000 {
                let nanosecond = rng.u32(..1_000_000_000) * rng.u32(..2);
                let moment = chrono::DateTime::from_timestamp(rng.i64(0..1 << 32), nanosecond).unwrap();
                let mut text = moment.format(format).to_string();
                let at = rng.usize(..text.len());
                let change = ["", "0", "6", "9", " ", ".", "A"].get(rng.usize(..14));
                change.inspect(|new| text.replace_range(at..at + rng.usize(..2), new));
                if let Some(moment) = template.moment(text.as_bytes()) {
                    taken += 1;
                    assert_eq!(
                        pattern::read(&text, format, Type::DateTime),
                        Some(Value::DateTime(moment)),
                        "{text}"
                    );
                    assert_eq!(
                        pattern::read(&text, format, Type::Date),
                        Some(moment.date().into()),
                        "{text}"
                    );
                }
            }
        }
        assert!(taken > 8000, "{taken}");
    }
}
