//! The `resource` of a source in a composition's body: a slot that stands for the file which the call has chosen.

use super::files::KEYS;
use crate::config::Setting;
use crate::diagnostic::Code;
use crate::model::Check;

/// What says which files a source reads.
#[derive(Clone, Copy)]
pub enum Chooser<'a> {
    /// Its own `path`, `paths`, `glob` or `regex`.
    OwnKeys,
    /// A resource, with its path from the workspace. After a mistake there is none.
    Resource(Option<&'a str>),
}

pub fn chooser<'a>(check: &mut Check<'a>, config: Setting<'_>) -> Chooser<'a> {
    let (slot, report) = (config.get(KEYS::resource), &mut check.report);
    let Some(body) = &check.globals.body else {
        if !slot.is_given() {
            return Chooser::OwnKeys;
        }
        let diagnostic =
            slot.key_diagnostic(Code::E103, "only a source in a composition's body has a `resource`");
        return Chooser::Resource(report.fail(diagnostic.help("name the file with `path`")));
    };
    let help = "declare a slot under `_compose.resources_schema`, and name it with `resource: SLOT`";
    let own = [KEYS::path, KEYS::paths, KEYS::glob, KEYS::regex];
    if let Some(key) = own.into_iter().find(|&key| config.get(key).is_given()) {
        let message = format!("a source in a composition's body cannot have `{key}`");
        return Chooser::Resource(
            report.fail(config.get(key).key_diagnostic(Code::E103, message).help(help)),
        );
    }
    let Some(name) = slot.text() else {
        let diagnostic =
            config.key_diagnostic(Code::E103, "a source in a composition's body needs a `resource`");
        return Chooser::Resource(report.fail(diagnostic.help(help)));
    };
    Chooser::Resource(match body.resources.iter().find(|(own, _)| own == name) {
        // The call reports a slot that it leaves unbound.
        Some((_, path)) => path.as_deref(),
        None => {
            let slots = body.resources.iter().map(|(own, _)| &**own);
            let diagnostic = slot.diagnostic(Code::E103, format!("there is no resource slot `{name}`"));
            report.fail(diagnostic.choices(name, "the slots are", slots).help(help))
        }
    })
}
