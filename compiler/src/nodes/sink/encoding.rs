//! The character set that a sink writes.

use clinker_semantics::charset::{BadLabel, Charset};

use super::format::CSV;
use crate::config::{Setting, keys};
use crate::diagnostic::{Code, listed};
use crate::model::Report;
use crate::nodes::source::format::FORMAT_OPTIONS;

keys! { pub OPTIONS:
    encoding: Text, code(Code::E440), "The character set to write, such as `iso-8859-1`. By default, UTF-8.";
}

/// The standard name of the sink's `encoding`, unless that is UTF-8. A message format has rules of its own.
pub fn lower(config: Setting<'_>, report: &mut Report) -> Option<String> {
    let options = config.get(FORMAT_OPTIONS);
    let format = config.variant().filter(|format| ["csv", "json", "xml", "fixed_width"].contains(format))?;
    let (label, bom) = (options.get(OPTIONS::encoding), options.get(CSV::write_bom));
    let name = standard_name(label, report)?;
    match Charset::named(Some(&name)) {
        Charset::Utf16 { .. } if format == "fixed_width" => {
            let diagnostic = label.diagnostic(Code::E440, "a fixed-width sink cannot write UTF-16");
            report.add(diagnostic.help("its widths count bytes; choose UTF-8 or a set such as `iso-8859-1`"));
        }
        Charset::Utf16 { .. } => {}
        _ if bom.flag() => {
            let diagnostic = bom.key_diagnostic(Code::E440, format!("{name} has no byte-order mark"));
            report.add(
                diagnostic.label(label.loc(), "the encoding").help("remove `write_bom`, or write UTF-8"),
            );
        }
        _ => {}
    }
    Some(name)
}

/// The standard name of the set that `label` means for writing. `None` for UTF-8, for no label and after a mistake.
pub fn standard_name(label: Setting<'_>, report: &mut Report) -> Option<String> {
    let (text, usual) =
        (label.text()?, ["utf-8", "utf-16", "iso-8859-1", "us-ascii", "windows-1252", "shift_jis"]);
    let message = match Charset::standard_name(text) {
        Ok(name) => return Some(name).filter(|name| name != "UTF-8"),
        Err(BadLabel::Unknown) => format!("unknown `encoding` `{text}`"),
        Err(BadLabel::Stateful) => format!("the `encoding` `{text}` can be read, but not written"),
    };
    let diagnostic = label.diagnostic(Code::E440, message).expecting(text, usual);
    report.fail(diagnostic.help(format!("use a WHATWG label, such as {}", listed(usual))))
}
