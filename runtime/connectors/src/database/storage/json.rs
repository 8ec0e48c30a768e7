//! Finds the repeated keys that a column of parsed JSON would drop.

use foldhash::HashSet;

/// Whether an object in `json` has a key twice. Malformed text is left for the server to refuse.
pub fn repeats_a_key(json: &str) -> bool {
    let (mut objects, mut rest) = (Vec::<HashSet<String>>::new(), json);
    while let Some(at) = rest.find(['{', '}', '"']) {
        let mut end = at + 1;
        match rest.as_bytes()[at] {
            b'{' => objects.push(HashSet::default()),
            b'}' => drop(objects.pop()),
            _ => {
                let mut strings = serde_json::Deserializer::from_str(&rest[at..]).into_iter::<String>();
                let Some(Ok(string)) = strings.next() else { return false };
                end = at + strings.byte_offset();
                let is_key = rest[end..].trim_start().starts_with(':');
                if is_key && objects.last_mut().is_some_and(|keys| !keys.insert(string)) {
                    return true;
                }
            }
        }
        rest = &rest[end..];
    }
    false
}
