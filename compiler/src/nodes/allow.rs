//! `allow` and `warn`: the warnings that are turned off, and the lints that are turned on.

use crate::config::{Key, Setting, Shape};
use crate::diagnostic::{Code, listed};
use crate::model::Report;

/// A list of diagnostic codes.
pub const CODES: Shape = Shape::List(&Shape::Text);

pub const ALLOW: Key = Key::new("allow", CODES, "The codes of warnings to leave out here, as in `[W930]`.");

/// The codes that an `allow` lists.
pub fn allowed(list: Setting<'_>, report: &mut Report) -> Vec<Code> {
    codes(list, Code::can_be_allowed, "no warning that `check` finds without reading data", report)
}

/// The codes that `pipeline.warn` lists.
pub fn opted_in(list: Setting<'_>, report: &mut Report) -> Vec<Code> {
    let known = listed(Code::ALL.iter().filter(|code| code.is_opt_in()).map(|code| code.name()));
    codes(list, Code::is_opt_in, &format!("none of the opt-in lints, which are {known}"), report)
}

/// The codes of `list` that `accepts` takes. Any other is reported as being `refusal`.
fn codes(list: Setting<'_>, accepts: fn(Code) -> bool, refusal: &str, report: &mut Report) -> Vec<Code> {
    let code = |item: Setting<'_>| {
        let text = item.text()?;
        let mut known = Code::ALL.iter().copied().filter(|&code| accepts(code));
        known.clone().find(|code| code.name() == text).or_else(|| {
            let diagnostic = item.diagnostic(Code::E900, format!("`{text}` is {refusal}"));
            let diagnostic = diagnostic.expecting(text, known.clone().map(Code::name));
            report.fail(match known.find(|code| code.name().eq_ignore_ascii_case(text)) {
                Some(code) => diagnostic.fix(format!("write `{}`", code.name()), item.loc(), code.name()),
                None if text.starts_with('E') => {
                    diagnostic.help("an error cannot be turned off or on; remove it")
                }
                None => diagnostic.help("remove it; `clinker explain` lists the codes"),
            })
        })
    };
    list.items().filter_map(code).collect()
}
