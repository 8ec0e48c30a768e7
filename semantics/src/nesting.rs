//! Dotted column names as the tree that JSON and XML writers nest them into.
//!
//! The compiler builds the tree for the known columns, to find mistakes early; a writer builds it again
//! with the carried ones.

use clinker_plan::Map;
use indexmap::IndexMap;

use crate::text::excerpt;

/// The most segments in a name, and the deepest nesting of a written value.
pub const MAX_DEPTH: usize = 64;

/// The column, or map key, that is the text of its element.
pub const XML_TEXT: &str = "#text";

/// A key of an object, or an element or attribute.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Member {
    /// The position of the column that gives its value.
    pub column: Option<usize>,
    /// Beside a `column`, these can only be XML attributes.
    pub members: Members,
}

/// By decoded segment, in order of first appearance.
pub type Members = IndexMap<String, Member>;

/// The format whose rules decide how names nest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NestingRules<'a> {
    Json,
    Xml { attribute_prefix: &'a str },
}

/// A name that cannot be written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BadName {
    /// The position of the column at fault.
    pub column: usize,
    /// The earlier column that it clashes with, if that is the fault.
    pub other: Option<usize>,
    pub message: String,
    pub help: String,
}

/// The tree of `names`, or every name that does not fit into it.
pub fn nest(names: &[&str], dialect: NestingRules<'_>) -> Result<Members, Vec<BadName>> {
    let mut root = Members::new();
    let place = |column| place(&mut root, names, column, dialect).err();
    let faults: Vec<BadName> = (0..names.len()).filter_map(place).collect();
    if faults.is_empty() { Ok(root) } else { Err(faults) }
}

/// The key that JSON and XML write for `key` of `map`. One that loses a backslash has no XML role. The error is a
/// cause and its fix.
pub fn written_key<'k>(key: &'k str, map: &Map) -> Result<&'k str, (String, &'static str)> {
    let Some(rest) = key.strip_prefix('\\') else { return Ok(key) };
    if rest.starts_with('\\') {
        Ok(rest)
    } else if !rest.starts_with('@') && rest != XML_TEXT {
        let cause = format!(
            r"the map key `{}` starts with a backslash, but not `\@`, `\#text` or `\\`",
            excerpt(key)
        );
        Err((cause, "double the backslash to write it as it is"))
    } else if map.contains_key(rest) {
        let cause = format!("the map keys `{}` and `{}` would be written alike", excerpt(key), excerpt(rest));
        Err((cause, "rename one of them"))
    } else {
        Ok(rest)
    }
}

/// The attribute that a segment or map key stands for, if it has the prefix.
pub fn xml_attribute<'a>(segment: &'a str, prefix: &str) -> Option<&'a str> {
    segment.strip_prefix(prefix).filter(|_| !prefix.is_empty() && segment != XML_TEXT)
}

/// Whether XML writes the column `name` as an attribute.
pub fn is_xml_attribute_column(name: &str, prefix: &str) -> bool {
    segments(name).is_some_and(|path| path.last().is_some_and(|last| xml_attribute(last, prefix).is_some()))
}

/// Whether `text` matches the `Name` production of XML 1.0.
pub fn is_xml_name(text: &str) -> bool {
    let starts = |character: char| {
        matches!(character, ':' | 'A'..='Z' | '_' | 'a'..='z' | '\u{C0}'..='\u{D6}' | '\u{D8}'..='\u{F6}'
            | '\u{F8}'..='\u{2FF}' | '\u{370}'..='\u{37D}' | '\u{37F}'..='\u{1FFF}' | '\u{200C}'..='\u{200D}'
            | '\u{2070}'..='\u{218F}' | '\u{2C00}'..='\u{2FEF}' | '\u{3001}'..='\u{D7FF}'
            | '\u{F900}'..='\u{FDCF}' | '\u{FDF0}'..='\u{FFFD}' | '\u{10000}'..='\u{EFFFF}')
    };
    let continues = |character: char| {
        starts(character)
            || matches!(character, '-' | '.' | '0'..='9' | '\u{B7}' | '\u{300}'..='\u{36F}' | '\u{203F}'..='\u{2040}')
    };
    let mut characters = text.chars();
    characters.next().is_some_and(starts) && characters.all(continues)
}

/// Whether XML 1.0 allows `character` in a document.
pub fn is_xml_character(character: char) -> bool {
    matches!(character, '\t' | '\n' | '\r' | ' '..='\u{FFFD}' | '\u{10000}'..)
}

/// The prefix of an XML name, if it has one that an `xmlns` attribute must bind.
pub fn xml_prefix(name: &str, is_attribute: bool) -> Option<&str> {
    let (prefix, _) = name.rsplit_once(':')?;
    (prefix != "xml" && !(is_attribute && prefix == "xmlns")).then_some(prefix)
}

/// The decoded segments of `name`, or none if it has a backslash that escapes nothing.
pub fn segments(name: &str) -> Option<Vec<String>> {
    let (mut path, mut segment) = (Vec::new(), String::new());
    let mut characters = name.chars();
    while let Some(character) = characters.next() {
        match character {
            '.' => path.push(std::mem::take(&mut segment)),
            '\\' => segment.push(characters.next().filter(|next| matches!(next, '.' | '\\' | '['))?),
            _ => segment.push(character),
        }
    }
    path.push(segment);
    Some(path)
}

/// The spelling under which `name` is one segment.
fn escaped(name: &str) -> String {
    name.replace('\\', r"\\").replace('.', r"\.")
}

fn place(
    root: &mut Members,
    names: &[&str],
    column: usize,
    dialect: NestingRules<'_>,
) -> Result<(), BadName> {
    let name = names[column];
    let path = checked_path(name, dialect).map_err(|(message, help)| BadName {
        column,
        other: None,
        message,
        help,
    })?;
    let is_attribute = |segment: &str| match dialect {
        NestingRules::Json => false,
        NestingRules::Xml { attribute_prefix } => xml_attribute(segment, attribute_prefix).is_some(),
    };
    let (last, containers) = path.split_last().expect("a name has at least one segment");
    let mut members = root;
    for (segment, next) in containers.iter().zip(&path[1..]) {
        let container = members.entry(segment.clone()).or_default();
        if let Some(other) = container.column.filter(|_| !is_attribute(next)) {
            return Err(clash(names, column, other, name));
        }
        members = &mut container.members;
    }
    let member = members.entry(last.clone()).or_default();
    let child = member.members.iter().find(|(key, _)| !is_attribute(key));
    if let Some(other) = member.column.or_else(|| child.and_then(|(_, child)| first_column(child))) {
        return Err(clash(names, column, other, names[other]));
    }
    member.column = Some(column);
    Ok(())
}

fn first_column(member: &Member) -> Option<usize> {
    member.column.or_else(|| member.members.values().find_map(first_column))
}

/// `longer` is the one of the two names that escaping would move out of the way.
fn clash(names: &[&str], column: usize, other: usize, longer: &str) -> BadName {
    BadName {
        column,
        other: Some(other),
        message: format!(
            "the columns `{}` and `{}` clash: once their dots are nested, both claim the same place",
            names[other], names[column]
        ),
        help: format!(
            "rename or exclude one of them; under the output name `{}`, `{longer}` stays one key",
            escaped(longer)
        ),
    }
}

/// The path of `name`, or a message and its help.
fn checked_path(name: &str, dialect: NestingRules<'_>) -> Result<Vec<String>, (String, String)> {
    let as_one_key = || format!("to write it as one key, map it to the output name `{}`", escaped(name));
    let Some(path) = segments(name) else {
        let message = format!(r"the column `{name}` has a backslash that is not one of `\.`, `\\` and `\[`");
        return Err((message, as_one_key()));
    };
    if path.len() > MAX_DEPTH {
        return Err((format!("the column `{name}` has more than {MAX_DEPTH} segments"), as_one_key()));
    }
    let NestingRules::Xml { attribute_prefix } = dialect else { return Ok(path) };
    for (index, segment) in path.iter().enumerate().filter(|_| name != XML_TEXT) {
        let attribute = xml_attribute(segment, attribute_prefix);
        let fault = match attribute.unwrap_or(segment) {
            _ if attribute.is_some() && index + 1 < path.len() => {
                format!("the attribute `{segment}` cannot hold anything beneath it")
            }
            written if !is_xml_name(written) => format!("`{written}` is not an XML name"),
            _ => continue,
        };
        let help = "rename it in `mapping`, or `exclude` it; an XML name starts with a letter or `_`, \
                    and goes on with letters, digits, `_` and `-`";
        return Err((format!("the column `{name}` cannot be written as XML: {fault}"), help.to_owned()));
    }
    Ok(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    const XML: NestingRules<'_> = NestingRules::Xml { attribute_prefix: "@" };

    fn show(members: &Members) -> String {
        let shown = members.iter().map(|(key, member)| {
            let column = member.column.map_or(String::new(), |column| format!("={column}"));
            let inner = if member.members.is_empty() { String::new() } else { show(&member.members) };
            format!("{key}{column}{inner}")
        });
        format!("({})", shown.collect::<Vec<_>>().join(" "))
    }

    fn faults(names: &[&str], dialect: NestingRules<'_>) -> Vec<(usize, Option<usize>)> {
        nest(names, dialect).unwrap_err().iter().map(|fault| (fault.column, fault.other)).collect()
    }

    #[test]
    fn a_container_stands_where_its_prefix_first_appears() {
        let tree = nest(&["p.x", "id", "p.y", r"a\.b\\\[", "e..f"], NestingRules::Json).unwrap();
        assert_eq!(show(&tree), r"(p(x=0 y=2) id=1 a.b\[=3 e((f=4)))");
    }

    #[test]
    fn every_clash_is_reported() {
        let names = ["a", "a.b", "c.d.e", "c", "f[", r"f\[", r"g\h"];
        assert_eq!(faults(&names, NestingRules::Json), [(1, Some(0)), (3, Some(2)), (5, Some(4)), (6, None)]);
        assert!(nest(&["a", "a.b"], NestingRules::Json).unwrap_err()[0].help.contains(r"a\.b"));
    }

    #[test]
    fn a_name_has_at_most_64_segments() {
        assert!(nest(&[&".".repeat(63)], NestingRules::Json).is_ok());
        assert_eq!(faults(&[&".".repeat(64)], NestingRules::Json), [(0, None)]);
    }

    #[test]
    fn an_element_may_have_a_value_beside_its_attributes() {
        let tree = nest(&["fee.@cur", "fee", "#text", "tax", "tax.@cur"], XML).unwrap();
        assert_eq!(show(&tree), "(fee=1(@cur=0) #text=2 tax=3(@cur=4))");
        assert_eq!(faults(&["fee", "fee.@cur"], NestingRules::Json), [(1, Some(0))]);
    }

    #[test]
    fn xml_names_are_checked() {
        assert_eq!(faults(&["ok", "2nd", "@a.b", "@", "a..b"], XML), [1, 2, 3, 4].map(|at| (at, None)));
        assert_eq!(faults(&["@id"], NestingRules::Xml { attribute_prefix: "" }), [(0, None)]);
    }
}
