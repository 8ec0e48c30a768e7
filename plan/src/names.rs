//! When two names of a field count as the same, and when one looks like a slip for the other.

use unicode_normalization::UnicodeNormalization;

/// The form in which names are compared: NFC, trimmed and in lower case, with `_` for each run of white space,
/// `_` and `-`.
pub fn normalized(name: &str) -> String {
    let mut normal = String::with_capacity(name.len());
    for character in name.trim().nfc().collect::<String>().to_lowercase().chars() {
        if !(character.is_whitespace() || matches!(character, '_' | '-')) {
            normal.push(character);
        } else if !normal.ends_with('_') {
            normal.push('_');
        }
    }
    normal
}

/// Whether `found` is `wanted` with one letter or separator added, lost or changed. Both are [`normalized`].
///
/// Short names and numbered ones differ that little on purpose: `rate` and `date`, `line1` and `line2`.
pub fn is_near(wanted: &str, found: &str) -> bool {
    let start: usize =
        wanted.chars().zip(found.chars()).take_while(|(a, b)| a == b).map(|(a, _)| a.len_utf8()).sum();
    let rests = [&wanted[start..], &found[start..]];
    let ends = rests[0].chars().rev().zip(rests[1].chars().rev());
    let end: usize = ends.take_while(|(a, b)| a == b).map(|(a, _)| a.len_utf8()).sum();
    let is_slip = |rest: &str| {
        let mut differing = rest[..rest.len() - end].chars();
        differing.next().is_none_or(|one| one.is_alphabetic() || one == '_') && differing.next().is_none()
    };
    wanted != found && rests.into_iter().all(is_slip) && wanted.chars().count() >= 5
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_compared_by_their_words() {
        assert_eq!(normalized(" Order \u{a0}- ID\n"), "order_id");
        assert_eq!(normalized("GRO\u{308}SSE"), "grösse");
        assert_ne!(normalized("e-mail"), normalized("email"));
    }

    #[test]
    fn a_near_name_differs_by_one_letter_or_separator() {
        for (wanted, found) in
            [("currency", "curency"), ("email", "e_mail"), ("größe", "grüße"), ("total", "totals")]
        {
            assert!(is_near(wanted, found), "{found}");
        }
        for (wanted, found) in
            [("rate", "date"), ("line1", "line2"), ("phone", "phone2"), ("amount", "amuont")]
        {
            assert!(!is_near(wanted, found), "{found}");
        }
    }
}
