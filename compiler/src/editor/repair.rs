//! Makes half-typed YAML parse. The parser stops at its first error, so each repair is followed by another try.

use std::ops::Range;

use clinker_grammar::hocon;
use clinker_grammar::yaml::{self, Item, Tree};

use crate::diagnostic::CURSOR;

/// How many lines may be given up, and how far above an error its cause is looked for.
const MAX_BLANKED: usize = 6;
const LOOK_BACK: usize = 4;

/// `text` with the lines that do not parse blanked, so that every offset stays as it is. The line at `keep` stays.
pub fn blanked(mut text: String, keep: Option<usize>) -> Option<(String, Tree)> {
    let mut tree = yaml::parse(&text);
    for _ in 0..MAX_BLANKED {
        let Some(error) = error_at(&tree) else { break };
        let suspects = lines_back(&text, error).filter(|line| !keep.is_some_and(|keep| line.contains(&keep)));
        let mut best = None::<(usize, String, Tree)>;
        for line in suspects.take(LOOK_BACK) {
            let attempt = [&text[..line.start], &" ".repeat(line.len()), &text[line.end..]].concat();
            let tree = yaml::parse(&attempt);
            // The best suspect is the one without which the parser gets furthest.
            let reached = error_at(&tree).unwrap_or(usize::MAX);
            if best.as_ref().is_none_or(|(furthest, ..)| reached > *furthest) {
                best = Some((reached, attempt, tree));
            }
            if reached == usize::MAX {
                break;
            }
        }
        (_, text, tree) = best?;
    }
    error_at(&tree).is_none().then_some((text, tree))
}

fn error_at(tree: &Tree) -> Option<usize> {
    tree.errors.first().filter(|_| tree.items.is_empty()).map(|error| error.span.start as usize)
}

/// The lines that are not blank, from the one at `offset` upwards.
fn lines_back(text: &str, offset: usize) -> impl Iterator<Item = Range<usize>> {
    let lines = std::iter::successors(Some(line_at(text, offset)), |line| {
        line.start.checked_sub(1).map(|end| line_at(text, end))
    });
    lines.filter(|line| !text[line.clone()].trim().is_empty())
}

pub fn line_at(text: &str, offset: usize) -> Range<usize> {
    let start = text[..offset].rfind(['\n', '\r']).map_or(0, |end| end + 1);
    start..text[offset..].find(['\n', '\r']).map_or(text.len(), |length| offset + length)
}

/// `text` with [`CURSOR`] at `offset`, made to parse. What stands before the cursor keeps its offsets.
pub fn with_cursor(text: &str, offset: usize, is_cxl: bool) -> Option<String> {
    let line = line_at(text, offset);
    let (rest, closers) = (&text[offset..line.end], closers(&text[line.start..offset]));
    // A quoted name or a string that is still being typed has no closing mark yet.
    let is_open =
        |mark: &&str| text[line.start..offset].matches(mark).count() % 2 == 1 && !rest.contains(mark);
    let open_mark = ["`", "\""].into_iter().find(is_open).unwrap_or_default();
    let closers = if open_mark == "\"" { closers.replacen('"', "", 1) } else { closers };
    let start = [&text[..offset], CURSOR, open_mark].concat();
    if is_cxl {
        return Some(start + &text[offset..]);
    }
    // The line as it is; with what is open closed; as a key that lacks its colon.
    let mut endings = vec![
        rest.to_owned(),
        closers.clone(),
        format!(": {closers}"),
        format!("{rest} }}"),
        format!("{rest}]"),
    ];
    endings.dedup();
    let attempts = endings.iter().map(|ending| [&*start, ending, &text[line.end..]].concat());
    let holds_cursor = |tree: &Tree| {
        tree.items.iter().any(|item| matches!(item, Item::Scalar(scalar) if scalar.text.contains(CURSOR)))
    };
    let mut failures = Vec::new();
    for attempt in attempts {
        let tree = yaml::parse(&attempt);
        match error_at(&tree) {
            None => return holds_cursor(&tree).then_some(attempt),
            Some(_) => failures.push(attempt),
        }
    }
    // Other lines are broken too. Of the repairs, that which gives up the least is the likeliest.
    let repaired = failures.into_iter().filter_map(|attempt| blanked(attempt, Some(offset)));
    let repaired = repaired.filter(|(_, tree)| holds_cursor(tree));
    repaired.min_by_key(|(_, tree)| std::cmp::Reverse(tree.items.len())).map(|(text, _)| text)
}

/// HOCON `text` with [`CURSOR`] at `offset`, and the line completed in the way that leaves the fewest errors.
pub fn job_with_cursor(text: &str, offset: usize) -> String {
    let line = line_at(text, offset);
    let (rest, closers) = (&text[offset..line.end], closers(&text[line.start..offset]));
    // The brackets that the line opens may be closed further down, and a key may lack its value.
    let closed = (0..=closers.len().min(8)).map(|count| [&closers[..count], rest].concat());
    let attempts = closed
        .chain([format!(" {{}}{rest}")])
        .map(|ending| [&text[..offset], CURSOR, &ending, &text[line.end..]].concat());
    let faults =
        |attempt: &String| Some(hocon::parse(attempt)).map(|tree| (!tree.balanced, tree.errors.len()));
    attempts.min_by_key(faults).unwrap_or_default()
}

/// What closes the quotes and brackets that `line` leaves open.
fn closers(line: &str) -> String {
    let mut open = Vec::new();
    for character in line.chars() {
        match (open.last(), character) {
            (Some(&closer), _) if closer == character => drop(open.pop()),
            (Some('"' | '\''), _) => {}
            (_, '"' | '\'') => open.push(character),
            (_, '[') => open.push(']'),
            (_, '{') => open.push('}'),
            _ => {}
        }
    }
    open.into_iter().rev().collect()
}
