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
    let name = name.to_lowercase();
    let length = name.chars().count();
    candidates
        .into_iter()
        .filter(|candidate| candidate.chars().count().abs_diff(length) <= edits)
        .map(|candidate| (strsim::osa_distance(&name, &candidate.to_lowercase()), candidate))
        .filter(|&(distance, _)| distance <= edits)
        .min_by_key(|&(distance, _)| distance)
        .map(|(_, candidate)| candidate)
}

/// How many letters must be added, dropped, changed or swapped to turn one name into the other, ignoring case.
pub fn edits(one: &str, other: &str) -> usize {
    strsim::osa_distance(&one.to_lowercase(), &other.to_lowercase())
}
