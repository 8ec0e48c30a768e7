//! Lays a written element out on lines. It reads the writer's own output, in which `<` and `>` are always markup.

/// Appends `element` at `depth`, with `width` spaces for each level. One that holds only elements has its tags on lines
/// of their own, and any other is one line.
pub fn indent(element: &[u8], depth: usize, width: usize, out: &mut Vec<u8>) {
    let Extent { has_children, has_text, .. } = Extent::of(element);
    if has_text || !has_children {
        return line(element, depth, width, out);
    }
    let (start_tag, mut rest) = element.split_at(tag_len(element));
    line(start_tag, depth, width, out);
    while !rest.starts_with(b"</") {
        let (child, after) = rest.split_at(Extent::of(rest).len);
        indent(child, depth + 1, width, out);
        rest = after;
    }
    line(rest, depth, width, out);
}

/// Appends `text` as a line at `depth`. With a `width` of 0 there are no lines.
pub fn line(text: &[u8], depth: usize, width: usize, out: &mut Vec<u8>) {
    out.resize(out.len() + depth * width, b' ');
    out.extend_from_slice(text);
    out.extend((width > 0).then_some(b'\n'));
}

/// The length of an element, and what stands directly in it.
#[derive(Default)]
struct Extent {
    len: usize,
    has_children: bool,
    has_text: bool,
}

impl Extent {
    /// Measures the element that `bytes` start with.
    fn of(bytes: &[u8]) -> Self {
        let (mut extent, mut depth) = (Self::default(), 0);
        loop {
            let text = memchr::memchr(b'<', &bytes[extent.len..]).expect("an element ends in a tag");
            let rest = &bytes[extent.len + text..];
            let tag = &rest[..tag_len(rest)];
            extent.len += text + tag.len();
            extent.has_text |= depth == 1 && text > 0;
            if tag.starts_with(b"</") {
                depth -= 1;
            } else {
                extent.has_children |= depth == 1;
                depth += usize::from(!tag.ends_with(b"/>"));
            }
            if depth == 0 {
                return extent;
            }
        }
    }
}

fn tag_len(bytes: &[u8]) -> usize {
    memchr::memchr(b'>', bytes).expect("a tag is closed") + 1
}
