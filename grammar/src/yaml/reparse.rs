//! Parses an edited file by parsing only the item of a top-level list that the edit falls in. In a long pipeline,
//! parsing it all would be half of what a keystroke costs.

use super::{Item, MAX_BYTES, MAX_ITEMS, Tree, children, entries, parse};
use crate::Span;

/// Stands for the key of the list, so that an item nests as deep as in its file.
const HEAD: &str = "list:\n";

/// Gives what `parse(text)` gives, reusing `old`, the tree of `old_text`, where it can.
pub fn reparse(old_text: &str, old: &Tree, text: &str) -> Tree {
    patched(old_text, old, text).unwrap_or_else(|| parse(text))
}

pub(super) fn patched(old_text: &str, old: &Tree, text: &str) -> Option<Tree> {
    let is_sound = old.errors.is_empty() && matches!(old.items.first(), Some(Item::Map(_)));
    if !is_sound || text.len() > MAX_BYTES || has_nonlocal_syntax(old_text) || has_nonlocal_syntax(text) {
        return None;
    }
    let first_change = old_text.bytes().zip(text.bytes()).take_while(|(old, new)| old == new).count();
    let starts_before = |&item: &usize| old.spans[item].start as usize <= first_change;
    let list = entries(&old.items, 0).map(|(_, value)| value).take_while(starts_before).last()?;
    let item = children(&old.items, list).take_while(starts_before).last()?;
    let next = children(&old.items, list).find(|&child| child > item)?;

    // The item's lines, and the next one's dash, which shows whether it still ends there.
    let (start, dash) = dash_before(old_text, old.spans[item])?;
    let (old_end, next_dash) = dash_before(old_text, old.spans[next])?;
    let end = text.strip_suffix(&old_text[old_end..])?.len();
    let lines = text.get(start..end).filter(|lines| lines.starts_with(dash) && lines.ends_with('\n'))?;
    let piece = parse(&[HEAD, lines, next_dash, "x"].concat());
    let (new, last) = (3..piece.items.len().checked_sub(1)?, piece.spans.last()?);
    let is_alone = piece.errors.is_empty()
        && matches!(old.items[list], Item::List(_))
        && entries(&piece.items, 0).count() == 1
        && children(&piece.items, 2).last() == Some(new.end)
        && last.start as usize == HEAD.len() + lines.len() + next_dash.len();
    if !is_alone || old.items.len() - (next - item) + new.len() > MAX_ITEMS {
        return None;
    }

    let moved = |from: usize, to: usize| {
        move |span: &Span| Span::new(span.start as usize + to - from, span.end as usize + to - from)
    };
    let items = [&old.items[..item], &piece.items[new.clone()], &old.items[next..]].concat();
    let mut tree = Tree { items, spans: old.spans[..item].to_vec(), errors: Vec::new() };
    tree.spans.extend(piece.spans[new.clone()].iter().map(moved(HEAD.len(), start)));
    tree.spans.extend(old.spans[next..].iter().map(moved(old_end, end)));
    for around in [0, list] {
        tree.spans[around].end = (tree.spans[around].end as usize + end - old_end) as u32;
        if let Item::List(descendants) | Item::Map(descendants) = &mut tree.items[around] {
            *descendants = (*descendants as usize + new.len() - (next - item)) as u32;
        }
    }
    Some(tree)
}

/// Whether there may be an anchor, a merge key or a tag directive.
fn has_nonlocal_syntax(text: &str) -> bool {
    let is_anchor = |after: &str| !after.starts_with(' ');
    text.split('&').skip(1).any(is_anchor) || text.contains("<<") || text.contains("%TAG")
}

/// The start of the line of a block list's item, and the indented `- ` with which it opens.
fn dash_before(text: &str, item: Span) -> Option<(usize, &str)> {
    let start = text[..item.start as usize].rfind('\n')? + 1;
    let dash = &text[start..item.start as usize];
    (dash.trim_start_matches(' ') == "- ").then_some((start, dash))
}
