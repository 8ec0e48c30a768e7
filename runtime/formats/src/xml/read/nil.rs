//! `xsi:nil`, which says that an element is empty, and is no field.

const SCHEMA_INSTANCE: &str = "http://www.w3.org/2001/XMLSchema-instance";

/// What the attribute says, if it is `nil` under any prefix.
pub fn flag(key: &str, value: &str) -> Option<bool> {
    key.strip_suffix(":nil").filter(|&prefix| prefix != "xmlns")?;
    match value.trim() {
        "true" | "1" => Some(true),
        "false" | "0" => Some(false),
        _ => None,
    }
}

/// The prefix that the attribute declares, if `nil` may have that. `keys` are those of its element.
pub fn declared_prefix<'k>(
    key: &'k str,
    value: &str,
    mut keys: impl Iterator<Item = &'k str>,
) -> Option<&'k str> {
    let prefix = key.strip_prefix("xmlns:")?;
    (value == SCHEMA_INSTANCE || keys.any(|other| other.strip_suffix(":nil") == Some(prefix)))
        .then_some(prefix)
}

/// Whether the markup of an element uses `prefix` for nothing but `nil`.
pub fn is_only_use(prefix: &str, element: &str) -> bool {
    element.split(&format!("{prefix}:")).skip(1).all(|after| after.starts_with("nil"))
}
