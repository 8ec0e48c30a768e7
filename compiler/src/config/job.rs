//! How a SeaTunnel job is told that a name is not ours. SeaTunnel has far more plugins and options, so an unknown
//! value is unsupported rather than wrong, and an unknown option only draws a warning, unless it is a slip.

use clinker_plan::suggest;

use super::{Presence, Setting};
use crate::diagnostic::{Code, Diagnostic, Loc};

/// The option with an effect that lies within two edits of `name`, if `record` has no option called `name`.
pub fn slip_for(record: Setting<'_>, name: &str) -> Option<&'static str> {
    let tag = record.variant().map(|_| "type");
    let effective = record.keys().filter(|key| !key.is_hint() && Some(key.name) != tag);
    let near = suggest::within(2, name, effective.map(|key| key.name));
    near.filter(|_| !record.keys().any(|key| key.is_called(name)))
}

pub fn unknown_option(record: Setting<'_>, name: Setting<'_>, text: &str) -> Diagnostic<Loc> {
    if let Some(meant) = slip_for(record, text) {
        let message = format!("unknown option `{text}`, which is nearly `{meant}`");
        let diagnostic =
            name.diagnostic(Code::E502, message).expecting(text, options(record)).unless_stored();
        return match options(record).any(|option| option == meant) {
            true => diagnostic.suggest(format!("write `{meant}`"), name.loc(), meant),
            false => diagnostic.help(format!("remove it; `{meant}` is unsupported here")),
        };
    }
    name.diagnostic(Code::W800, format!("unknown option `{text}`, which is ignored"))
        .did_you_mean(text, options(record))
}

pub fn unsupported_option(record: Setting<'_>, name: Setting<'_>, text: &str) -> Diagnostic<Loc> {
    let diagnostic = name.diagnostic(Code::E801, format!("the option `{text}` is unsupported"));
    diagnostic
        .help(format!("remove it; the supported options are {}", crate::diagnostic::listed(options(record))))
}

/// `what` is as in "the sink plugin".
pub fn unsupported_word<'a>(
    setting: Setting<'_>,
    what: &str,
    text: &str,
    words: impl Iterator<Item = &'a str>,
) -> Diagnostic<Loc> {
    setting.diagnostic(Code::E801, format!("{what} `{text}` is unsupported")).choices(
        text,
        "the supported ones are",
        words,
    )
}

/// A plugin's name is its `type`, which nobody writes.
fn options(record: Setting<'_>) -> impl Iterator<Item = &'static str> {
    let tag = record.variant().map(|_| "type");
    let open = record.keys().filter(|key| !matches!(key.presence, Presence::Refused(_)));
    open.map(|key| key.name).filter(move |name| Some(*name) != tag)
}
