//! What an XML sink writes around its records: the declaration, the root's attributes, and indentation.

use clinker_plan::sink::XmlLayout;
use clinker_semantics::charset::Charset;
use clinker_semantics::nesting::{is_xml_name, xml_prefix};

use super::format::XML;
use crate::config::{Setting, keys};
use crate::diagnostic::Code;
use crate::model::Report;

keys! { pub OPTIONS:
    declaration: Flag, "Whether each file starts with `<?xml ...?>`. By default, only if it is not in UTF-8.";
    root_attributes: Map(&Text), "The attributes of the root element, in order, such as `xmlns`.";
    indent: Int { min: 1, max: 8 }, "Puts elements on lines of their own, with this many spaces for each level.";
}

/// `encoding` is the standard name of the sink's, unless that is UTF-8.
pub fn lower(options: Setting<'_>, encoding: Option<&str>, report: &mut Report) -> XmlLayout {
    let attributes = options.get(OPTIONS::root_attributes).pairs();
    let declares = options.get(OPTIONS::declaration).given().map_or(encoding.is_some(), Setting::flag);
    let pair =
        |(name, value): (Setting<'_>, Setting<'_>)| Some((name.raw_text()?.into(), value.text()?.into()));
    let layout = XmlLayout {
        declaration: declares.then(|| encoding.unwrap_or("UTF-8").to_owned()),
        root_attributes: attributes.clone().filter_map(pair).collect(),
        indent: options.get(OPTIONS::indent).count().unwrap_or(0) as u8,
    };
    for (name, value) in attributes.clone() {
        check_attribute(name, value, &layout, report);
    }
    // No record holds these, so nothing would check them in a run.
    for text in attributes.flat_map(<[_; 2]>::from).chain([options.get(XML::root_element)]) {
        let charset = Charset::named(encoding);
        if let Some(character) = text.text().and_then(|text| charset.first_lacking(text)) {
            let message = format!("{} lacks `{character}` (U+{:04X})", charset.name(), u32::from(character));
            report.add(text.diagnostic(Code::E440, message).help("replace it, or choose another `encoding`"));
        }
    }
    layout
}

fn check_attribute(name: Setting<'_>, value: Setting<'_>, layout: &XmlLayout, report: &mut Report) {
    let Some(text) = name.raw_text() else { return };
    if !is_xml_name(text) {
        let diagnostic =
            name.diagnostic(Code::E440, format!("the root attribute `{text}` is not an XML name"));
        report.add(diagnostic.help("start with a letter or `_`, and use no spaces"));
    } else if let Some(prefix) = xml_prefix(text, true).filter(|prefix| !layout.binds(prefix)) {
        let message = format!("`{text}` is not a usable XML name: no `xmlns` attribute binds `{prefix}`");
        let help = format!("add `xmlns:{prefix}`, with the namespace's URI, to `root_attributes`");
        report.add(name.diagnostic(Code::E440, message).help(help));
    }
    let is_refused = |character: &char| {
        matches!(character, '\0'..' ' | '\u{fffe}' | '\u{ffff}') && !"\t\n\r".contains(*character)
    };
    if let Some(character) = value.text().unwrap_or_default().chars().find(is_refused) {
        let message = format!(
            "the root attribute `{text}` holds U+{:04X}, which XML does not allow",
            u32::from(character)
        );
        report.add(value.diagnostic(Code::E440, message).help("remove it"));
    }
}
