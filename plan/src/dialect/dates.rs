//! Java's date patterns, as far as they are numeric.

use std::io::Write;

use chrono::{Datelike, NaiveDate, NaiveDateTime, NaiveTime, Timelike};
use serde::{Deserialize, Serialize};

/// How a file spells each of the three types.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DateFormats {
    pub date: DatePattern,
    pub timestamp: DatePattern,
    pub time: DatePattern,
}

/// A parsed pattern, such as `yyyy-MM-dd`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DatePattern(Vec<Part>);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Part {
    Text(char),
    /// A position in [`LETTERS`], and how often the letter is written.
    Field(u8, u8),
}

const LETTERS: &str = "yMdHmsS";
const YEAR: u8 = 0;
const FRACTION: u8 = 6;

impl DateFormats {
    pub const DATE: &str = "yyyy-MM-dd";
    pub const TIMESTAMP: &str = "yyyy-MM-dd HH:mm:ss";
    pub const TIME: &str = "HH:mm:ss";
}

impl Default for DateFormats {
    fn default() -> Self {
        let [date, timestamp, time] = [Self::DATE, Self::TIMESTAMP, Self::TIME]
            .map(|pattern| DatePattern::new(pattern).expect("the defaults are valid"));
        Self { date, timestamp, time }
    }
}

impl DatePattern {
    pub fn new(pattern: &str) -> Result<Self, String> {
        let (mut parts, mut quoted, mut characters) = (Vec::new(), false, pattern.chars().peekable());
        while let Some(character) = characters.next() {
            if character == '\'' && characters.next_if_eq(&'\'').is_none() {
                quoted = !quoted;
            } else if quoted || !character.is_ascii_alphabetic() {
                parts.push(Part::Text(character));
            } else {
                let count = 1 + std::iter::from_fn(|| characters.next_if_eq(&character)).count();
                let most = if matches!(character, 'y' | 'S') { 9 } else { 2 };
                let field = LETTERS.find(character).filter(|_| count <= most).ok_or_else(|| {
                    let letters = character.to_string().repeat(count);
                    format!("`{letters}` is unsupported; the letters are y M d H m s S, for numbers, and other text stands between `'`")
                })?;
                parts.push(Part::Field(field as u8, count as u8));
            }
        }
        if quoted { Err("a `'` is never closed".to_owned()) } else { Ok(Self(parts)) }
    }

    pub fn has(&self, letter: char) -> bool {
        self.0.iter().any(
            |part| matches!(part, Part::Field(field, _) if LETTERS.find(letter) == Some((*field).into())),
        )
    }

    pub fn print(&self, moment: NaiveDateTime, out: &mut Vec<u8>) {
        let (year, nanos) = (moment.year(), moment.nanosecond() % 1_000_000_000);
        let fields = [
            year.unsigned_abs(),
            moment.month(),
            moment.day(),
            moment.hour(),
            moment.minute(),
            moment.second(),
            nanos,
        ];
        for part in &self.0 {
            let (value, width) = match *part {
                Part::Text(character) => {
                    out.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
                    continue;
                }
                Part::Field(YEAR, 2) => (fields[0] % 100, 2),
                Part::Field(FRACTION, width) => (nanos / 10_u32.pow(9 - u32::from(width)), width),
                Part::Field(field, width) => {
                    out.extend((field == YEAR && year < 0).then_some(b'-'));
                    (fields[usize::from(field)], width)
                }
            };
            match (value, width) {
                (..100, 2) => out.extend_from_slice(&two_digits(value)),
                (..10_000, 4) => {
                    out.extend_from_slice([two_digits(value / 100), two_digits(value % 100)].as_flattened())
                }
                _ => write!(out, "{value:0width$}", width = width.into()).expect("memory takes any text"),
            }
        }
    }

    /// What the pattern leaves out is that of 1 January 1970, at midnight.
    pub fn read(&self, mut text: &str) -> Option<NaiveDateTime> {
        let mut fields = [1970, 1, 1, 0, 0, 0, 0];
        for part in &self.0 {
            let (field, width) = match *part {
                Part::Text(character) => {
                    text = text.strip_prefix(character)?;
                    continue;
                }
                Part::Field(field, width) => (field, usize::from(width)),
            };
            let most = match (field, width) {
                (YEAR, 1 | 3) => 4,
                (1..FRACTION, 1) => 2,
                _ => width,
            };
            let length = text.bytes().take(most).take_while(u8::is_ascii_digit).count();
            let value: u32 = text[..length].parse().ok().filter(|_| length >= width)?;
            fields[usize::from(field)] = match (field, width) {
                (YEAR, 2) => 2000 + value,
                (FRACTION, _) => value * 10_u32.pow(9 - width as u32),
                _ => value,
            };
            text = &text[length..];
        }
        let [year, month, day, hour, minute, second, nanos] = fields;
        let date = NaiveDate::from_ymd_opt(year as i32, month, day).filter(|_| text.is_empty())?;
        date.and_hms_nano_opt(hour, minute, second, nanos)
    }
}

fn two_digits(value: u32) -> [u8; 2] {
    [b'0' + (value / 10) as u8, b'0' + (value % 10) as u8]
}

/// `2031-05-06`.
pub fn iso_date(text: &str) -> Option<NaiveDate> {
    let [year, month, day] = numbers(text, '-', [4, 2, 2])?;
    NaiveDate::from_ymd_opt(year as i32, month, day)
}

/// `07:08`, `07:08:09` or `07:08:09.1`.
pub fn iso_time(text: &str) -> Option<NaiveTime> {
    if let Some([hour, minute]) = numbers(text, ':', [2, 2]) {
        return NaiveTime::from_hms_opt(hour, minute, 0);
    }
    let (clock, fraction) = text.split_once('.').unwrap_or((text, "0"));
    let ([hour, minute, second], [part]) =
        (numbers(clock, ':', [2, 2, 2])?, numbers(fraction, '.', [fraction.len().min(9)])?);
    NaiveTime::from_hms_nano_opt(hour, minute, second, part * 10_u32.pow(9 - fraction.len() as u32))
}

pub fn iso_timestamp(text: &str) -> Option<NaiveDateTime> {
    let (date, time) = text.split_once(['T', ' '])?;
    Some(iso_date(date)?.and_time(iso_time(time)?))
}

fn numbers<const N: usize>(text: &str, separator: char, widths: [usize; N]) -> Option<[u32; N]> {
    let (mut parts, mut numbers) = (text.split(separator), [0; N]);
    for (number, width) in numbers.iter_mut().zip(widths) {
        *number = parts.next().filter(|part| part.len() == width && !part.starts_with('+'))?.parse().ok()?;
    }
    parts.next().is_none().then_some(numbers)
}
