//! `config`, `fixed` and `resources`: what overlays give the calls of compositions.

use indexmap::IndexMap;

use super::calls::{Call, Calls};
use super::draft::Draft;
use super::file::Overlay;
use super::keys::{PARAMETER, VALUES};
use super::precedence::{Entry, Lock, choose};
use super::wiring::node_of;
use crate::composition::{SIGNATURE, parameters, resources};
use crate::config::{Key, Setting};
use crate::diagnostic::{Code, Diagnostic, listed};
use crate::model::{Origin, Report};
use crate::nodes::call;

/// A parameter or a resource slot of one call.
struct Socket<'c> {
    call: &'c Call<'c>,
    /// `CALL.NAME`, with the call's name in a plan.
    path: String,
    key: Setting<'c>,
    declaration: Setting<'c>,
}

/// Gives the calls the parameters and the resources of `overlays`.
pub fn apply(draft: &mut Draft<'_, '_>, overlays: &[Overlay<'_>]) {
    let (arguments, bindings) =
        (entries(overlays, &[VALUES::config, VALUES::fixed]), entries(overlays, &[VALUES::resources]));
    if arguments.is_empty() && bindings.is_empty() {
        return;
    }
    let library = Calls::of(draft, |_| true);
    let calls = library.all(true);
    let declared = sockets(calls.iter(), SIGNATURE::config_schema);
    for (socket, entries) in by_socket(draft, &calls, &declared, arguments, VALUES::config) {
        let winner = choose(draft, VALUES::config.name, &socket.path, &entries).winner;
        // The ordinary passes check the entry that wins.
        for entry in
            entries.iter().filter(|entry| winner.is_none_or(|winner| winner.key.loc() != entry.key.loc()))
        {
            let mut found = Report::default();
            parameters::argument(entry.value, (socket.key, socket.declaration), None, &mut found);
            found.prefix_messages(|| format!("composition `{}`", socket.call.path));
            draft.report.diagnostics.extend(found.diagnostics);
        }
        if let Some(winner) = winner {
            let old = give(draft, socket, call::NODE_KEYS::config, winner);
            let is_higher =
                |old: &Origin| overlays[winner.layer + 1..].iter().any(|overlay| overlay.file == old.file);
            if let Some(old) = old.filter(|old| winner.lock.is_some() && is_higher(old)) {
                let message =
                    format!("this value of `{}` is ignored, as a lower layer has fixed it", socket.path);
                let diagnostic = Diagnostic::new(Code::W120, old.loc(draft.db), message);
                draft.report.add(diagnostic.label(winner.key.loc(), "fixed here").help("remove it"));
            }
        }
    }
    let declared = sockets(calls.iter().filter(|call| call.in_body.is_none()), SIGNATURE::resources_schema);
    for (socket, entries) in by_socket(draft, &calls, &declared, bindings, VALUES::resources) {
        let winner = choose(draft, VALUES::resources.name, &socket.path, &entries).winner;
        for entry in
            entries.iter().filter(|entry| winner.is_none_or(|winner| winner.key.loc() != entry.key.loc()))
        {
            let mut found = Report::default();
            resources::path_of(draft.db, draft.unit, entry.value, &mut found);
            found.prefix_messages(|| format!("composition `{}`", socket.call.path));
            draft.report.diagnostics.extend(found.diagnostics);
            draft.report.variables.extend(found.variables);
        }
        winner.inspect(|&winner| _ = give(draft, socket, call::NODE_KEYS::resources, winner));
    }
}

/// The entries under `keys`, the lowest layer first.
fn entries<'s>(overlays: &'s [Overlay<'s>], keys: &[Key]) -> Vec<Entry<'s>> {
    let mut entries = Vec::new();
    for (layer, overlay) in overlays.iter().enumerate() {
        for &section in keys {
            entries.extend(overlay.root().get(section).pairs().map(|(key, setting)| {
                let entry = Entry::new(layer, key, setting, setting.or_key(PARAMETER::value));
                if section == VALUES::fixed { Entry { lock: Some(Lock::Ignores), ..entry } } else { entry }
            }));
        }
    }
    entries
}

/// What the compositions of `calls` declare under `section`.
fn sockets<'c>(calls: impl Iterator<Item = &'c Call<'c>>, section: Key) -> Vec<Socket<'c>> {
    let of_call = |call: &'c Call<'c>| {
        let declared = call
            .composition
            .into_iter()
            .flat_map(move |composition| composition.signature().get(section).pairs());
        declared.filter_map(move |(key, declaration)| {
            Some(Socket { call, path: format!("{}.{}", call.path, key.raw_text()?), key, declaration })
        })
    };
    calls.flat_map(of_call).collect()
}

/// Sorts the sound `entries` of `section` by the socket that each names, and reports those that name none or several.
fn by_socket<'c, 's>(
    draft: &mut Draft<'_, '_>,
    calls: &[Call<'_>],
    sockets: &'c [Socket<'c>],
    entries: Vec<Entry<'s>>,
    section: Key,
) -> Vec<(&'c Socket<'c>, Vec<Entry<'s>>)> {
    let mut sorted = IndexMap::<usize, Vec<_>>::new();
    for entry in entries {
        let Some(name) = entry.key.raw_text() else { continue };
        let is_named = |path: &str, name: &str| {
            path.strip_suffix(name).is_some_and(|outer| outer.is_empty() || outer.ends_with('.'))
        };
        let found = Vec::from_iter(
            (0..sockets.len()).filter(|&index| name.contains('.') && is_named(&sockets[index].path, name)),
        );
        let call_name = name.rsplit_once('.').map_or(name, |(call, _)| call);
        match found[..] {
            [index] => {
                if sockets[index].path == name {
                    draft.find(entry.key, node_of(name));
                }
                draft.note_reference(entry.key.loc(), draft.origin(sockets[index].key));
                if draft.require_sound(entry.setting).is_ok() {
                    sorted.entry(index).or_default().push(entry);
                }
            }
            // Another mistake hides that call's parameters.
            [] if draft.lost_nodes.iter().any(|lost| lost == node_of(name))
                || calls.iter().any(|call| {
                    call.composition.is_none()
                        && (is_named(&call.path, call_name) || call.path == node_of(name))
                }) => {}
            [] => {
                let (code, what) = if section == VALUES::config {
                    (Code::E113, "parameter")
                } else {
                    (Code::E103, "resource slot")
                };
                let diagnostic = entry.key.diagnostic(code, format!("`{name}` is no {what} of a call"));
                draft.report.add(diagnostic.choices(
                    name,
                    &format!("the {what}s are"),
                    sockets.iter().map(|each| &*each.path),
                ));
            }
            _ => {
                let message = format!(
                    "`{name}` fits several calls: {}",
                    listed(found.iter().map(|&index| &sockets[index].path))
                );
                let help =
                    "start it with the calls that enclose the one you mean; if none does, rename that call";
                draft.report.add(entry.key.diagnostic(Code::E118, message).help(help));
            }
        }
    }
    sorted.into_iter().map(|(index, entries)| (&sockets[index], entries)).collect()
}

/// Writes the value of `entry` into the map `section` of the socket's call. Returns where the value that it
/// replaces is written.
fn give(draft: &mut Draft<'_, '_>, socket: &Socket<'_>, section: Key, entry: Entry<'_>) -> Option<Origin> {
    let (name, path) = (socket.key.raw_text().unwrap_or_default(), &socket.call.path);
    let (empty, value) = (draft.map(entry.key), draft.copy(entry.value));
    let mut tree = match socket.call.in_body.map(|node| draft.copy_verbatim(node)) {
        Some(node) => Some(draft.body_nodes.entry(path.clone()).or_insert(node)),
        None => draft.nodes.iter_mut().find(|node| node.name == *path).map(|node| &mut node.tree),
    };
    let (map, tree) = (tree.as_mut()?.open(0, section.name, empty)?, tree?);
    let old = tree.get(map, name).map(|old| tree.origins[old]);
    tree.set(map, name, value);
    draft.note_edit(entry.key.loc(), [name, path]);
    old
}
