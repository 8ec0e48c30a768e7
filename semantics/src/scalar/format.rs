//! `format`, on anything but a date. Numbers are rounded by the digits of their text forms.

use clinker_plan::Cell;

use super::{text, type_name};
use crate::fault::{Fault, Outcome};
use crate::text_format::{NumberFormat, TextFormat};

pub fn write(value: Cell<'_>, format: &TextFormat, out: &mut String) -> Outcome<()> {
    let value = if format.number.is_some() { value.approximated() } else { value };
    out.push_str(&format.before);
    let start = out.len();
    text::write(value, out);
    match (&format.number, value) {
        (None, _) => {}
        (Some(number), Cell::Float(float)) if !float.is_finite() => pad(out, start, number.width, " "),
        (Some(number), Cell::Int(_) | Cell::Float(_) | Cell::Decimal(_)) => reformat(out, start, number),
        (Some(_), _) => {
            let found = type_name(value);
            return Err(Fault::new(format!("`%f` and `%d` need a number, but the value is of type {found}")));
        }
    }
    out.push_str(&format.after);
    Ok(())
}

/// Rewrites the number that `out` holds from `start` on.
fn reformat(out: &mut String, start: usize, format: &NumberFormat) {
    let (is_negative, digits) = (out[start..].starts_with('-'), rounded(&out[start..], format.places));
    out.truncate(start);
    if is_negative && digits.iter().any(|&digit| digit != b'0') {
        out.push('-');
    } else if format.signed {
        out.push('+');
    }
    let (after_sign, whole) = (out.len(), digits.len() - format.places);
    for (index, &digit) in digits.iter().enumerate() {
        if index == whole {
            out.push('.');
        } else if format.grouped && (1..whole).contains(&index) && (whole - index) % 3 == 0 {
            out.push(',');
        }
        out.push(digit.into());
    }
    match format.zero_padded {
        true => pad(out, after_sign, format.width.saturating_sub(after_sign - start), "0"),
        false => pad(out, start, format.width, " "),
    }
}

/// The digits of `number`, without its sign or point, rounded half to even to exactly `places`.
fn rounded(number: &str, places: usize) -> Vec<u8> {
    let unsigned = number.trim_start_matches('-');
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let (kept, dropped) = fraction.split_at(places.min(fraction.len()));
    let mut digits = [whole.as_bytes(), kept.as_bytes()].concat();
    digits.resize(whole.len() + places, b'0');
    let dropped = dropped.trim_end_matches('0');
    if dropped > "5" || (dropped == "5" && digits.last().is_some_and(|digit| digit % 2 == 1)) {
        let nines = digits.iter().rposition(|&digit| digit != b'9').map_or(0, |last| last + 1);
        digits[nines..].fill(b'0');
        match nines.checked_sub(1) {
            Some(last) => digits[last] += 1,
            None => digits.insert(0, b'1'),
        }
    }
    digits
}

/// Brings what `out` holds from `start` on up to `width`, by putting `fill` before it.
fn pad(out: &mut String, start: usize, width: usize, fill: &str) {
    out.insert_str(start, &fill.repeat(width.saturating_sub(out.len() - start)));
}
