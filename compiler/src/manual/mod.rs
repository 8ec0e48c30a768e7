//! Documentation that is generated from declarations: the JSON Schema, the explanations of codes, and the manual's
//! pages of keys and of built-in methods. Tests write the pages, and hold them current.

#[cfg(test)]
mod builtins;
pub mod explain;
mod json_schema;
#[cfg(test)]
mod keys;

pub use self::json_schema::json_schema;

/// Compares a generated page of the manual with its file, which `UPDATE=1` first writes.
#[cfg(test)]
fn assert_page_is_current(name: &str, page: &str) {
    let path = format!("{}/../docs/{name}", env!("CARGO_MANIFEST_DIR"));
    if std::env::var_os("UPDATE").is_some() {
        std::fs::write(&path, page).unwrap();
    }
    assert!(
        std::fs::read_to_string(path).is_ok_and(|text| text == page),
        "run `UPDATE=1 cargo test is_current`"
    );
}
