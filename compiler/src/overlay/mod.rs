//! Channels and groups. Their files, the *overlays*, edit a pipeline's tree before the ordinary passes see it.
//!
//! `workspace`, `channel` and `group` find the overlays of a workspace, and `layers` chooses those that apply. Their
//! edits are then made on a `Draft`, in which each item remembers where it was written.

mod alone;
mod calls;
mod channel;
mod columns;
mod draft;
mod file;
mod fragment;
mod group;
pub mod keys;
mod layers;
mod operations;
mod parameters;
mod precedence;
mod records;
mod selector;
mod sources;
#[cfg(test)]
mod tests;
mod variables;
mod wiring;
mod workspace;

pub use self::alone::{Role, check_alone, is_named_as_overlay, role};
pub use self::channel::{channels, find_channel};
use self::draft::Draft;
pub use self::file::FileKind;
use self::file::Overlay;
pub use self::group::{find_group, groups};
use self::keys::{EDITS, PATCHES};
pub use self::selector::matches;
pub use self::workspace::catalog;
use crate::db::{self, Db, Unit};
use crate::diagnostic::{Code, Diagnostic, Loc};
use crate::model::{Analysis, Effective, Report};

/// The pipeline of `unit` with its overlays, or `None` if it is to have none. `base` is its analysis without them.
pub fn apply(db: &dyn Db, unit: Unit, base: Option<&Analysis>, report: &mut Report) -> Option<Effective> {
    if base.is_some() {
        let (catalog, groups) = (catalog(db, unit.base(db)), groups(db, unit.base(db)));
        report.diagnostics.extend(catalog.diagnostics.iter().chain(&groups.report.diagnostics).cloned());
    }
    let of_workspace = report.diagnostics.len();
    let chosen = match base {
        Some(base) => layers::choose(db, unit, &base.graph, report),
        None => layers::stored(db, unit)?,
    };
    chosen.store(db, unit, report);
    let overlays =
        Vec::from_iter(chosen.layers.iter().filter_map(|layer| Overlay::open(db, unit, layer, report)));
    if db::tree(db, unit.file(db)).items.is_empty() {
        return None;
    }
    let mut draft = Draft::new(db, unit, report);
    if draft.is_editable() {
        overlays.iter().for_each(|overlay| sources::patch(&mut draft, overlay.root().get(PATCHES::sources)));
        overlays
            .iter()
            .for_each(|overlay| operations::apply(&mut draft, overlay.root().get(EDITS::overrides)));
        parameters::apply(&mut draft, &overlays);
        variables::apply(&mut draft, &overlays);
    }
    let mut effective = draft.finish();
    effective.trail.is_partial |= chosen.is_partial || overlays.len() < chosen.layers.len();
    effective.trail.diagnostics = of_workspace..report.diagnostics.len();
    effective.overlays.groups = chosen.group_names();
    (effective.overlays.channel, effective.layers) = (chosen.channel, chosen.layers);
    Some(effective)
}

/// The error for a SeaTunnel job that is asked for a channel or a group.
pub fn refusal_for_job(db: &dyn Db, unit: Unit) -> Diagnostic<Loc> {
    let code = if unit.options(db).selection.channel.is_some() { Code::E121 } else { Code::E123 };
    Diagnostic::new(code, file::start_of(db, unit.file(db)), "a SeaTunnel job has no channels or groups")
        .help("leave out `--channel` and `--group`; `-i NAME=VALUE` sets a job's variables")
}
