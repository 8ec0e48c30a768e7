//! "Did you mean": the known name that a misspelt one most likely stands for.

/// The candidate nearest to `name`, if any is a near miss. Case is ignored, and the earliest wins a tie.
pub fn nearest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let length = name.chars().count();
    within(length.div_ceil(3).min(4).min(length.checked_sub(1)?), name, candidates)
}

/// The nearest of the candidates that are at most `edits` edits from `name`, ignoring case.
pub fn within<'a>(
    edits: usize,
    name: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let lowered = |text: &str, out: &mut Vec<char>| {
        out.clear();
        out.extend(text.chars().flat_map(char::to_lowercase));
    };
    let (mut own, mut other, mut most, mut nearest) = (Vec::new(), Vec::new(), edits, None);
    lowered(name, &mut own);
    for candidate in candidates {
        lowered(candidate, &mut other);
        // Only a nearer one can take the place of the nearest so far.
        while is_within(most, &own, &other) {
            nearest = Some(candidate);
            let Some(fewer) = most.checked_sub(1) else { return nearest };
            most = fewer;
        }
    }
    nearest
}

/// Whether at most `edits` edits turn one name into the other. For few edits this is far quicker than to count them.
fn is_within(edits: usize, one: &[char], other: &[char]) -> bool {
    let same = one.iter().zip(other).take_while(|(a, b)| a == b).count();
    match (&one[same..], &other[same..]) {
        ([], rest) | (rest, []) => rest.len() <= edits,
        (one, other) if edits == 0 || one.len().abs_diff(other.len()) > edits => false,
        ([a, b, one @ ..], [c, d, other @ ..]) if (a, b) == (d, c) && is_within(edits - 1, one, other) => {
            true
        }
        (one, other) => {
            [(1, 1), (1, 0), (0, 1)].iter().any(|&(a, b)| is_within(edits - 1, &one[a..], &other[b..]))
        }
    }
}

/// How many letters must be added, dropped, changed or swapped to turn one name into the other, ignoring case.
pub fn edits(one: &str, other: &str) -> usize {
    strsim::osa_distance(&one.to_lowercase(), &other.to_lowercase())
}
