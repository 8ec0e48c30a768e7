//! The operations of `overrides`.

use std::path::Path;

use super::calls::Calls;
use super::columns;
use super::draft::{Attempt, Draft, Node, known};
use super::fragment::Fragment;
use super::keys::{ADD, PATCH_SCHEMA, REMOVE, REPLACE, SET, SUBJECT};
use super::wiring::{Input, node_of, references};
use super::workspace::catalog;
use crate::composition::SIGNATURE;
use crate::config::{Setting, validate};
use crate::diagnostic::{CURSOR, Code, Diagnostic, Loc, listed};
use crate::model::VertexKind;
use crate::nodes::{COMMON, NODE, call};

/// Carries out the operations of `list`, in order.
pub fn apply(draft: &mut Draft<'_, '_>, list: Setting<'_>) {
    if list.is_given() && !list.is_list() {
        draft.settle(&[list], known::<()>(None));
    }
    for op in list.items() {
        let attempt = operation(draft, op);
        if draft.settle(&[op], attempt).is_none() {
            let names = [op.get(ADD::alias), op.get(ADD::node).read_as(&NODE).get(COMMON::name)];
            draft.lost_nodes.extend(names.into_iter().filter_map(Setting::text).map(str::to_owned));
        }
    }
}

fn operation(draft: &mut Draft<'_, '_>, op: Setting<'_>) -> Attempt {
    let (kind, subject) = (known(op.variant())?, op.get(SUBJECT));
    if matches!(kind, "add" | "remove" | "bypass") {
        draft.spell_implied_input();
    }
    if kind == "add" {
        return add(draft, op);
    }
    let name = known(subject.text())?;
    let target = draft.require(subject, name)?;
    match kind {
        "remove" => remove(draft, op, target)?,
        "bypass" => bypass(draft, op, target)?,
        "replace" => replace(draft, op, target)?,
        "set" => set(draft, op, target)?,
        _ => return patch_schema(draft, op, target),
    }
    draft.note_edit(op.loc(), [name]);
    Ok(())
}

fn refuse(at: Setting<'_>, message: impl Into<String>) -> Diagnostic<Loc> {
    at.diagnostic(Code::E114, message)
}

fn add(draft: &mut Draft<'_, '_>, op: Setting<'_>) -> Attempt {
    let mut places = [ADD::after, ADD::before, ADD::input].into_iter().filter(|&key| op.get(key).is_given());
    let (key, place) = places.next().map(|key| (key, op.get(key))).unzip();
    if let Some((first, second)) = key.zip(places.next()) {
        let diagnostic = op
            .get(second)
            .key_diagnostic(Code::E114, format!("`{first}` and `{second}` both say where the node goes"));
        return Err(diagnostic.label(op.get(first).key_loc(), "the other").help("keep one of them").into());
    }
    let anchor = place.map(|place| {
        let text = known(place.text())?;
        draft.require(place, if key == Some(ADD::before) { text } else { node_of(text) })
    });
    let anchor = anchor.transpose()?;
    draft.require_sound(op)?;
    let (mut node, name) = new_node(draft, op, place.is_some())?;
    if let Some(taken) = draft.nodes.iter().find(|other| other.name == node.name) {
        let diagnostic = refuse(name, format!("a node is called `{}` already", node.name));
        let diagnostic = diagnostic.label(taken.name_origin().loc(draft.db), "the other");
        return Err(diagnostic.help("choose another name, or use `op: replace`").into());
    }
    let position = match place.zip(anchor) {
        None => draft.nodes.len(),
        Some((place, reader)) if key == Some(ADD::before) => {
            let input = draft.nodes[reader].only_input(place)?;
            draft.wire(&mut node, draft.handed_over(reader, &input), place)?;
            draft.redirect([(reader, input)], &node.name, draft.origin(name));
            reader
        }
        Some((place, _)) => {
            let (from, spellings) = draft.output(place, &node.name)?;
            draft.wire(&mut node, draft.copy(place), place)?;
            let mut readers =
                if key == Some(ADD::after) { draft.readers_of(&draft.nodes[from].name) } else { Vec::new() };
            readers.retain(|(reader, input)| {
                spellings.contains(&draft.for_any_reader(&input.text, &draft.nodes[*reader].name))
            });
            draft.redirect(readers, &node.name, draft.origin(name));
            if key == Some(ADD::after) { from + 1 } else { draft.nodes.len() }
        }
    };
    draft.note_edit(op.loc(), [&node.name]);
    draft.nodes.insert(position, node);
    Ok(())
}

/// The node that the `add` operation `op` brings, and the setting that names it.
fn new_node<'a, 's>(
    draft: &mut Draft<'a, '_>,
    op: Setting<'s>,
    is_placed: bool,
) -> Attempt<(Node<'a>, Setting<'s>)> {
    let (node, composition, alias) = (op.get(ADD::node), op.get(ADD::composition), op.get(ADD::alias));
    if node.is_given() {
        if let Some(key) =
            [ADD::composition, ADD::alias, ADD::config].into_iter().find(|&key| op.get(key).is_given())
        {
            let diagnostic =
                op.get(key).key_diagnostic(Code::E114, format!("`{key}` does not go with `node`"));
            return Err(diagnostic.help("add either a `node`, or a `composition` with an `alias`").into());
        }
        return written_node(draft, node);
    }
    if !composition.is_given() || !alias.is_given() {
        return Err(op
            .key_diagnostic(Code::E114, "`add` needs a `node`, or a `composition` and an `alias`")
            .into());
    }
    if !is_placed {
        return Err(op
            .key_diagnostic(Code::E114, "an added composition needs `after`, `before` or `input`")
            .into());
    }
    let mut tree = draft.map(op);
    tree.set(0, "type", Fragment::text(call::KIND.name, draft.origin(composition)));
    tree.set(0, COMMON::name.name, draft.copy(alias));
    tree.set(0, call::NODE_KEYS::use_.name, composition_path(draft, composition)?);
    if let Some(config) = op.get(ADD::config).given() {
        tree.set(0, call::NODE_KEYS::config.name, draft.copy(config));
    }
    let calls = Calls::load(draft, vec![tree.clone()]);
    if let Some(ports) = calls.first().map(|found| found.signature().get(SIGNATURE::inputs))
        && ports.pairs().count() != 1
    {
        let message =
            format!("the composition has {} input ports, and `add` binds just one", ports.pairs().count());
        let diagnostic = refuse(composition, message).label(ports.key_loc(), "its ports");
        return Err(diagnostic.help("add a `node` of `type: composition`, with `inputs`").into());
    }
    Ok((draft.node(tree), alias))
}

/// The node that `setting` spells out, and the setting that names it.
fn written_node<'a, 's>(draft: &mut Draft<'a, '_>, setting: Setting<'s>) -> Attempt<(Node<'a>, Setting<'s>)> {
    let (node, name) = (setting.read_as(&NODE), setting.read_as(&NODE).get(COMMON::name));
    if name.text().is_none() {
        // The ordinary passes never see it, so its keys are checked here.
        validate(node, "the node", draft.report);
        return known(None);
    }
    for reference in references(node) {
        draft.find(reference, node_of(reference.text().unwrap_or_default()));
    }
    Ok((draft.node(draft.copy(node)), name))
}

/// The `use` for the composition that `name` means: by its id, as the base would find it, or from the overlay's folder.
fn composition_path<'a>(draft: &mut Draft<'a, '_>, name: Setting<'_>) -> Attempt<Fragment<'a>> {
    let (db, unit, text, origin) =
        (draft.db, draft.unit.base(draft.db), known(name.text())?, draft.origin(name));
    let (options, disk) = (unit.options(db), unit.disk(db));
    let [folder, own_folder] =
        [unit.file(db), origin.file].map(|file| file.path(db).parent().unwrap_or(Path::new("")));
    let layer = draft.report.files.iter().find(|(_, path)| ***path == *origin.file.path(db));
    // A plan notes the path among its variables, none of which has a space.
    let note = format!("composition {text} of {}", layer.map_or("", |(stored, _)| stored));
    let path = if options.stored {
        options.environment.get(&note).cloned()
    } else {
        let listed = &catalog(db, unit).compositions;
        if text.contains(CURSOR) && !listed.is_empty() {
            return Err(refuse(name, "").expecting(text, listed.iter().map(|each| &*each.id)).into());
        }
        let is_found = [folder, &options.workspace, options.root()]
            .iter()
            .any(|base| disk.has_file(db, &base.join(text)));
        let beside = Some(own_folder.join(text)).filter(|path| !is_found && disk.has_file(db, path));
        let by_id = listed.iter().find(|each| each.id == text).map(|each| each.path.clone());
        by_id.or(beside).map(|path| disk.relative(db, &path, folder))
    };
    draft.report.variables.extend(path.clone().map(|path| (note, path)));
    Ok(path.map_or_else(|| draft.copy(name), |path| Fragment::text(&path, origin)))
}

fn remove(draft: &mut Draft<'_, '_>, op: Setting<'_>, target: usize) -> Attempt {
    let (name, mut changes) = (draft.nodes[target].name.clone(), Vec::new());
    for (key, reference) in op.get(REMOVE::rewire).pairs() {
        let text = known(key.raw_text())?;
        let reader = draft.require(key, node_of(text))?;
        if text.split_once('.').is_none_or(|(_, rest)| rest != "input") {
            return Err(refuse(key, format!("`{text}` cannot be rewired"))
                .help(format!("write `{}.input`", node_of(text)))
                .into());
        }
        if draft.output(reference, node_of(text))?.0 == target {
            return Err(refuse(reference, format!("`{name}` is the node that is removed")).into());
        }
        let mut inputs = draft.nodes[reader].inputs();
        if inputs.len() > 1 {
            inputs.retain(|input| input.node() == name);
        }
        if inputs.is_empty() {
            return Err(
                refuse(key, format!("no input of {} names `{name}`", draft.nodes[reader].title())).into()
            );
        }
        changes.extend(inputs.into_iter().map(|input| (reader, input.item, reference)));
    }
    draft.require_sound(op)?;
    let mut left = draft.readers_of(&name);
    left.retain(|(reader, input)| changes.iter().all(|&(own, item, _)| (own, item) != (*reader, input.item)));
    if let Some((reader, input)) = left.first() {
        let message = format!("`{name}` is still read by {}", listed(names(draft, &left)));
        let reader = &draft.nodes[*reader];
        let diagnostic = refuse(op.get(SUBJECT), message)
            .label(reader.tree.origins[input.item].loc(draft.db), "read here");
        return Err(diagnostic
            .help(format!("say what it reads now: `rewire: {{ {}.input: NODE }}`", reader.name))
            .into());
    }
    for (reader, item, reference) in changes {
        let reference = draft.copy(reference);
        draft.nodes[reader].tree.replace(item, reference);
    }
    take_out(draft, target);
    Ok(())
}

fn bypass(draft: &mut Draft<'_, '_>, op: Setting<'_>, target: usize) -> Attempt {
    draft.require_sound(op)?;
    let (input, readers) =
        (draft.nodes[target].only_input(op.get(SUBJECT))?, draft.readers_of(&draft.nodes[target].name));
    let count = names(draft, &readers).len();
    if count != 1 {
        let message =
            format!("{} has {count} readers, and `bypass` needs just one", draft.nodes[target].title());
        return Err(refuse(op.get(SUBJECT), message)
            .help("use `op: remove`, with a `rewire` for each reader")
            .into());
    }
    let reference = draft.handed_over(target, &input);
    for (reader, input) in readers {
        draft.nodes[reader].tree.replace(input.item, reference.clone());
    }
    take_out(draft, target);
    Ok(())
}

/// The names of the nodes that have the references `readers`.
fn names<'d>(draft: &'d Draft<'_, '_>, readers: &[(usize, Input)]) -> Vec<&'d str> {
    let mut names = Vec::from_iter(readers.iter().map(|(reader, _)| &*draft.nodes[*reader].name));
    names.dedup();
    names
}

/// Deletes the node at `index`, with the edits to its body.
fn take_out(draft: &mut Draft<'_, '_>, index: usize) {
    let name = draft.nodes.remove(index).name;
    draft.body_nodes.retain(|path, _| node_of(path) != name);
}

fn replace(draft: &mut Draft<'_, '_>, op: Setting<'_>, target: usize) -> Attempt {
    draft.require_sound(op)?;
    let (node, name) = written_node(draft, op.get(REPLACE::node))?;
    if draft.find(name, &node.name) != Some(target) {
        let old = &draft.nodes[target].name;
        let diagnostic = refuse(name, format!("the node that replaces `{old}` is called `{}`", node.name));
        return Err(diagnostic
            .suggest(format!("call it `{old}`, by which its readers know it"), name.loc(), old)
            .into());
    }
    take_out(draft, target);
    draft.nodes.insert(target, node);
    Ok(())
}

fn set(draft: &mut Draft<'_, '_>, op: Setting<'_>, target: usize) -> Attempt {
    let (field, value) = (op.get(SET::field), op.get(SET::value));
    let path = Vec::from_iter(known(field.text())?.split('.'));
    let (parents, key) = match &path[..] {
        [parents @ .., key] if parents.first() == Some(&"config") && !path.contains(&"") => (parents, key),
        _ => {
            let diagnostic = refuse(field, format!("`{}` is no key below `config`", path.join(".")));
            return Err(diagnostic
                .help("write `config.` and a path of keys, as in `config.cxl`; `replace` changes more")
                .into());
        }
    };
    draft.require_sound(op)?;
    if !value.is_written() {
        return Err(value.diagnostic(Code::E503, "`set` needs `value`").into());
    }
    let (mut tree, mut map) = (draft.nodes[target].tree.clone(), 0);
    for (depth, parent) in parents.iter().enumerate() {
        map = tree.open(map, parent, draft.map(field)).ok_or_else(|| {
            refuse(
                field,
                format!("`{}` of {} is no map", path[..=depth].join("."), draft.nodes[target].title()),
            )
            .help("set that key whole")
        })?;
    }
    tree.put(map, Fragment::text(key, draft.origin(field)), draft.copy(value));
    draft.nodes[target] = draft.node(tree);
    Ok(())
}

fn patch_schema(draft: &mut Draft<'_, '_>, op: Setting<'_>, target: usize) -> Attempt {
    let (edits, node) = (op.get(PATCH_SCHEMA::schema), &draft.nodes[target]);
    if node.kind != VertexKind::Source {
        return Err(refuse(
            op.get(SUBJECT),
            format!("{} is no source, and has no columns to edit", node.title()),
        )
        .into());
    }
    known(edits.is_map().then_some(()))?;
    if edits.pairs().next().is_none() {
        return Err(refuse(edits, "`patch_schema` has no edit")
            .help("write one, as in `old: { rename: new }`")
            .into());
    }
    let mut tree = node.tree.clone();
    columns::edit_schema(draft, &mut tree, None, edits)?;
    draft.nodes[target].tree = tree;
    Ok(())
}
