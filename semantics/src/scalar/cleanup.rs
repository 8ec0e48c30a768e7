//! Methods that take text apart or tidy it: pieces, positions, case, accents and masks.

use std::iter;

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use super::text::{length, lower, right};

/// How many characters come before the first `part`.
pub fn index_of(text: &str, part: &str) -> Option<i64> {
    text.find(part).map(|start| length(&text[..start]) as i64)
}

/// A negative `index` counts from the end. The pieces are cut from the left even so, which shows where separators overlap.
pub fn split_part<'t>(text: &'t str, separator: &str, index: i64) -> Option<&'t str> {
    let index = if index < 0 { index + text.split(separator).count() as i64 } else { index };
    text.split(separator).nth(usize::try_from(index).ok()?)
}

pub fn title(mut text: &str, out: &mut String) {
    let is_in_word = |each: char| {
        each.is_alphanumeric() || matches!(each, '\'' | '’') || (!each.is_ascii() && is_combining_mark(each))
    };
    while let Some((start, first)) = text.char_indices().find(|&(_, each)| is_in_word(each)) {
        out.push_str(&text[..start]);
        let word = text[start..].split(|each| !is_in_word(each)).next().unwrap_or_default();
        out.extend(first.to_uppercase());
        if word.contains('Σ') {
            // Its small form depends on the letters before it, the first included.
            out.extend(word.to_lowercase().chars().skip(first.to_lowercase().len()));
        } else {
            lower(&word[first.len_utf8()..], out);
        }
        text = &text[start + word.len()..];
    }
    out.push_str(text);
}

pub fn unaccent(text: &str, out: &mut String) {
    match text.is_ascii() {
        true => out.push_str(text),
        false => out.extend(text.nfd().filter(|each| !('\u{300}'..='\u{36f}').contains(each)).nfc()),
    }
}

pub fn mask(text: &str, keep: Option<i64>, fill: Option<&str>, out: &mut String) {
    let (count, fill) = (length(text), fill.and_then(|fill| fill.chars().next()).unwrap_or('*'));
    // A short secret must not come out whole.
    let kept = keep.and_then(|keep| usize::try_from(keep).ok()).filter(|&keep| keep < count).unwrap_or(0);
    out.extend(iter::repeat_n(fill, count - kept));
    out.push_str(right(text, kept));
}
