//! The settings of a sink that name a section.

use clinker_plan::Name;

use crate::config::Setting;
use crate::diagnostic::Code;
use crate::model::{Need, Report, Stream, distinct};

/// The section that a sink's `setting` names. One that nothing upstream provides gets `code`.
pub fn named(setting: Setting<'_>, input: Option<&Stream>, code: Code, report: &mut Report) -> Option<Name> {
    let name = setting.text()?;
    report.needs.push((Need::Section(name.into()), setting.loc()));
    if let Some(input) = input.filter(|input| input.sources.iter().all(|source| source.provided.whole))
        && !input.sections().any(|section| &*section.name == name)
    {
        let diagnostic = setting
            .diagnostic(code, format!("nothing upstream has a section `{name}`"))
            .here("no such section")
            .choices(name, "the sections are", distinct(input.sections().map(|section| &*section.name)));
        report.add(
            diagnostic
                .help("declare it under the source's `envelope.sections`, or make it in an envelope node"),
        );
    }
    Some(name.into())
}
