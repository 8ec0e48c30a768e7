//! The manual's page on built-in methods, made from the catalogue.

use clinker_plan::Builtin;

const INTRODUCTION: &str = "\
# Built-in methods

<!-- Made from plan/src/builtin/catalogue.rs by `UPDATE=1 cargo test is_current`. -->

Every method of [CXL](cxl.md). Each example shows its value as JSON, as `clinker eval` prints it.

These rules hold unless an entry says otherwise:

- The result is null if the receiver or a needed argument is null, or turns out to have the wrong type.
- An argument marked `?` may be left out, and passing null is the same as leaving it out.
- Where a signature says `int`, a float or a decimal is cut to its whole part. `number` is any of the three, and
  `date` is a date or a datetime.
- Strings are measured in Unicode scalar values, and positions start at 0.
- A pattern has the syntax of Rust's `regex` crate, which has no look-around and no back-references.
- A date format has the `%` specifiers of Rust's `chrono` crate, with English names.
- A bad literal pattern, or a bad literal format for `format_date`, is a compile error. A bad computed one fails
  the record.
";

fn page() -> String {
    let mut page = INTRODUCTION.to_owned();
    for group in Builtin::ALL.chunk_by(|a, b| a.signature().group == b.signature().group) {
        page += &format!("\n## {}\n", group[0].signature().group);
        for signature in group.iter().map(|builtin| builtin.signature()) {
            page += &format!("\n### {}\n\n`{signature}`\n\n{}\n\n```cxl\n", signature.name, signature.doc());
            page.extend(signature.examples.iter().map(|each| format!("{}  # {}\n", each.cxl, each.json)));
            page += "```\n";
        }
    }
    page
}

#[test]
fn the_page_is_current() {
    super::assert_page_is_current("builtins.md", &page());
}
