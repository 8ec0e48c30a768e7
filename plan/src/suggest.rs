//! "Did you mean": the known name that a misspelt one most likely stands for.

/// The candidate nearest to `name`, if any is a near miss. Case is ignored, and the earliest wins a tie.
pub fn nearest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let name = name.to_lowercase();
    let length = name.chars().count();
    let reach = length.div_ceil(3).min(4);
    let distances =
        candidates.into_iter().filter(|candidate| candidate.chars().count().abs_diff(length) <= reach);
    distances
        .map(|candidate| (strsim::osa_distance(&name, &candidate.to_lowercase()), candidate))
        .filter(|&(distance, _)| distance <= reach && distance < length)
        .min_by_key(|&(distance, _)| distance)
        .map(|(_, candidate)| candidate)
}

/// How many letters must be added, dropped, changed or swapped to turn one name into the other, ignoring case.
pub fn edits(one: &str, other: &str) -> usize {
    strsim::osa_distance(&one.to_lowercase(), &other.to_lowercase())
}
