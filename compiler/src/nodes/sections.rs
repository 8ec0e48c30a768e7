//! The sections that the records of a stream are known to have.

use std::sync::Arc;

use clinker_plan::message::Standard;
use clinker_plan::{Name, Type};

use super::Stream;
use crate::config::Setting;
use crate::diagnostic::{Code, Diagnostic};
use crate::report::{Need, Report};

/// What one source provides.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Provided {
    pub sections: Vec<Arc<SectionFacts>>,
    /// The code for a `$doc` path that is not among them. Without one, such a path is null.
    pub unknown: Option<Code>,
    /// False if a mistake has hidden some.
    pub whole: bool,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct SectionFacts {
    pub name: Name,
    pub fields: SectionFields,
    /// Whether it is an envelope node's header, which a footer of the same name stands beside.
    pub is_header: bool,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub enum SectionFields {
    Listed(Vec<(Name, Type)>),
    /// Every position up to this one, as a string.
    Positions(Standard, usize),
}

impl Provided {
    pub const UNCHECKED: Self = Self { sections: Vec::new(), unknown: None, whole: false };
}

impl SectionFacts {
    pub fn field(&self, name: &str) -> Option<Type> {
        match &self.fields {
            SectionFields::Listed(fields) => fields.iter().find(|(own, _)| &**own == name).map(|(_, ty)| *ty),
            SectionFields::Positions(standard, width) => {
                standard.position(name).filter(|position| position <= width).map(|_| Type::String)
            }
        }
    }

    pub fn field_names(&self) -> Vec<Name> {
        match &self.fields {
            SectionFields::Listed(fields) => fields.iter().map(|(name, _)| name.clone()).collect(),
            SectionFields::Positions(standard, width) => {
                (1..=*width).map(|position| standard.position_name(position)).collect()
            }
        }
    }
}

impl Stream {
    /// Those that any source or envelope node upstream provides. Several may have one name.
    pub fn sections(&self) -> impl Iterator<Item = &SectionFacts> + Clone {
        let read = self.sources.iter().flat_map(|source| &source.provided.sections);
        self.made.iter().chain(read).map(|section| &**section)
    }
}

/// The section that a sink's `setting` names. One that nothing upstream provides gets `code`.
pub fn named(setting: Setting<'_>, input: Option<&Stream>, code: Code, report: &mut Report) -> Option<Name> {
    let name = setting.text()?;
    report.needs.push((Need::Section(name.into()), setting.loc()));
    if let Some(input) = input.filter(|input| input.sources.iter().all(|source| source.provided.whole))
        && !input.sections().any(|section| &*section.name == name)
    {
        let diagnostic =
            Diagnostic::new(code, setting.loc(), format!("nothing upstream has a section `{name}`"))
                .here("no such section")
                .choices(name, "the sections are", distinct(input.sections().map(|section| &*section.name)));
        report.add(
            diagnostic
                .help("declare it under the source's `envelope.sections`, or make it in an envelope node"),
        );
    }
    Some(name.into())
}

pub fn distinct<'a>(names: impl Iterator<Item = &'a str>) -> indexmap::IndexSet<&'a str> {
    names.collect()
}
