//! The xlsx sink's options.

use clinker_plan::sink::XlsxFormat;

use super::{partition, target};
use crate::config::{Setting, Variant, keys};
use crate::diagnostic::Code;
use crate::model::Report;
use crate::nodes::source::format::{FORMAT_OPTIONS, options};

/// In UTF-16 units, as Excel counts.
const LONGEST_NAME: usize = 31;

pub const VARIANT: Variant = Variant {
    name: "xlsx",
    doc: "One sheet of an Excel workbook. Sinks with the same `path` share the workbook.",
    keys: &[target::KEYS, &[options(&[OPTIONS]), partition::REFUSED]],
};

keys! { OPTIONS:
    sheet: Text, "The sheet's name, if it is not the node's.";
}

/// Lowers the options of the sink called `node`.
pub fn lower(config: Setting<'_>, node: &str, report: &mut Report) -> XlsxFormat {
    let setting = config.get(FORMAT_OPTIONS).get(OPTIONS::sheet);
    let sheet = setting.text().unwrap_or(node);
    if let Some(cause) = name_fault(sheet).filter(|_| setting.is_given() || !node.is_empty()) {
        let (at, help) = match setting.given() {
            Some(setting) => (setting, "choose another name"),
            None => {
                (config.tag(), "the sheet is named after the node; name it with `options: { sheet: NAME }`")
            }
        };
        report.add(
            at.diagnostic(Code::E435, format!("the sheet name `{}` {cause}", sheet.escape_debug()))
                .help(help),
        );
    }
    XlsxFormat { sheet: sheet.to_owned(), header: config.get(super::KEYS::include_header).flag() }
}

/// Why no sheet can be called `name`, to follow the name in a message.
pub fn name_fault(name: &str) -> Option<String> {
    let forbidden = name.chars().find(|&character| "[]:*?/\\".contains(character) || character.is_control());
    Some(match forbidden {
        Some(character) => format!("holds {character:?}"),
        None if name.is_empty() => "is empty".to_owned(),
        None if name.encode_utf16().count() > LONGEST_NAME => {
            format!("has more than {LONGEST_NAME} characters")
        }
        None if name.starts_with('\'') || name.ends_with('\'') => "starts or ends with `'`".to_owned(),
        None => return None,
    })
}
