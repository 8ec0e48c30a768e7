//! Checks that each prefix in a written record is bound. That can differ from record to record, since an `xmlns`
//! attribute may be null, or the key of a map.

use clinker_plan::sink::XmlLayout;
use clinker_semantics::nesting::xml_prefix;

/// The first name in `record` whose prefix nothing binds, and that prefix. `record` is the writer's own output, in
/// which `<`, `>` and `"` are always markup. `root` has the attributes of the element around it.
pub fn first_unbound<'r>(record: &'r str, root: &XmlLayout) -> Option<(&'r str, &'r str)> {
    let (mut bound, mut scopes) = (Vec::new(), Vec::new());
    for (tag, _) in record.split('<').filter_map(|piece| piece.split_once('>')) {
        if !tag.starts_with('/') {
            scopes.push(bound.len());
            let (name, rest) = tag.split_at(tag.find([' ', '/']).unwrap_or(tag.len()));
            let attributes = || {
                let mut pieces = rest.split('"');
                std::iter::from_fn(move || Some((pieces.next()?.trim_matches([' ', '=']), pieces.next()?)))
            };
            bound.extend(
                attributes().filter_map(|(key, uri)| key.strip_prefix("xmlns:").filter(|_| !uri.is_empty())),
            );
            let names = [(name, false)].into_iter().chain(attributes().map(|(key, _)| (key, true)));
            let mut prefixed =
                names.filter_map(|(name, is_attribute)| Some((name, xml_prefix(name, is_attribute)?)));
            if let Some(unbound) = prefixed.find(|(_, prefix)| !bound.contains(prefix) && !root.binds(prefix))
            {
                return Some(unbound);
            }
        }
        if tag.starts_with('/') || tag.ends_with('/') {
            bound.truncate(scopes.pop().unwrap_or(0));
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prefix_is_bound_within_the_element_that_declares_it() {
        let first_unbound = |record| first_unbound(record, &XmlLayout::default());
        assert_eq!(first_unbound(r#"<m:r xmlns:m="u:/" xml:lang="fi"><m:a m:b="x:y">c:d</m:a></m:r>"#), None);
        assert_eq!(first_unbound(r#"<r><a xmlns:m="u"/><m:b/></r>"#), Some(("m:b", "m")));
        assert_eq!(first_unbound(r#"<r xmlns:m="" m:id="1"></r>"#), Some(("m:id", "m")));
    }
}
