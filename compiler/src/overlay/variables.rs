//! The `vars` of overlays: the first values of variables, and new variables.

use clinker_plan::overlays::StartingValue;
use clinker_plan::{Name, Type, Value, Variable};
use indexmap::IndexMap;

use super::draft::Draft;
use super::file::Overlay;
use super::fragment::Fragment;
use super::keys::{VALUES, VARIABLE, VARS};
use super::precedence::{Entry, choose};
use super::sources::source_names;
use super::wiring::node_of;
use crate::config::Setting;
use crate::cxl;
use crate::diagnostic::{Code, Diagnostic};
use crate::model::{Origin, Report, ScopedVariable, VariableScope, VertexKind};
use crate::nodes::variables::{NAMED, VARIABLE_TYPE, typed, variable_type, vars};
use crate::nodes::{self, NODE, transform};
use crate::pipeline::settings::PIPELINE;
use crate::pipeline::{FILE, ROOT};

/// A variable, by its scope and name. One of `$vars` has no scope.
type Id<'s> = (Option<VariableScope>, &'s str);

/// The entries for one variable, by the source that they are for.
type Entries<'s> = IndexMap<Option<&'s str>, Vec<Entry<'s>>>;

/// Where the pipeline declares a variable.
struct Declaration {
    ty: Type,
    name: Origin,
    /// The position of the transform that declares it, and its entry in the tree of that.
    in_node: Option<(usize, usize)>,
}

/// Applies the `vars` of `overlays`.
pub fn apply(draft: &mut Draft<'_, '_>, overlays: &[Overlay<'_>]) {
    let mut all = IndexMap::<Id<'_>, Entries<'_>>::new();
    for (layer, overlay) in overlays.iter().enumerate() {
        let block = overlay.root().get(VALUES::vars);
        let scopes = [
            (None, VARS::static_),
            (Some(VariableScope::Pipeline), VARS::pipeline),
            (Some(VariableScope::Record), VARS::record),
        ];
        let sources =
            Vec::from_iter(block.get(VARS::source).pairs().filter(|&(key, _)| is_source(draft, key)));
        let sources =
            sources.into_iter().map(|(key, map)| (Some(VariableScope::Source), key.raw_text(), map));
        for (scope, source, map) in
            scopes.into_iter().map(|(scope, key)| (scope, None, block.get(key))).chain(sources)
        {
            for (key, setting) in map.pairs() {
                let entry = Entry::new(layer, key, setting, setting.get(VARIABLE::default));
                key.raw_text().inspect(|name| {
                    all.entry((scope, name)).or_default().entry(source).or_default().push(entry)
                });
            }
        }
    }
    all.into_iter().for_each(|(id, entries)| _ = variable(draft, id, entries));
}

/// Whether `key` names a source. If not, that is reported.
fn is_source(draft: &mut Draft<'_, '_>, key: Setting<'_>) -> bool {
    let Some(name) = key.raw_text() else { return false };
    if draft
        .find(key, node_of(name))
        .is_some_and(|index| draft.nodes[index].kind == VertexKind::Source && !name.contains('.'))
    {
        return true;
    }
    let names = source_names(draft);
    let is_known = names.iter().any(|own| own == name);
    if !is_known && draft.lost_nodes.iter().all(|lost| lost != node_of(name)) {
        let diagnostic = key.diagnostic(Code::E118, format!("there is no source `{name}`"));
        draft.report.add(diagnostic.choices(name, "the sources are", names.iter().map(String::as_str)));
    }
    is_known
}

fn variable(draft: &mut Draft<'_, '_>, (scope, name): Id<'_>, mut entries: Entries<'_>) -> Option<()> {
    let (shown, declaration) =
        (format!("${}.{name}", scope.map_or("vars", VariableScope::name)), declaration(draft, (scope, name)));
    if declaration.is_none() && scope.is_some_and(|scope| cxl::is_built_in(scope, name)) {
        for entry in entries.values().flatten() {
            let diagnostic =
                entry.key.diagnostic(Code::E117, format!("`{shown}` is built in, and cannot be set"));
            draft.report.add(diagnostic.help("choose another name"));
        }
        return None;
    }
    let first = *entries.values().flatten().min_by_key(|entry| entry.layer)?;
    let (ty, declared_at) = match &declaration {
        Some(Declaration { ty, name, .. }) => (*ty, *name),
        None => (variable_type(first.setting), draft.origin(first.key)),
    };
    for entries in entries.values_mut() {
        entries.retain(|entry| fits(draft, entry, &shown, ty, declared_at));
    }
    let mut new = Variable { name: name.into(), ty, default: Value::Null, required: false };
    for (source, entries) in entries {
        let section = format!("vars.{}", scope.map_or("static", VariableScope::name));
        let outcome = choose(
            draft,
            &source.map_or_else(|| section.clone(), |source| format!("{section}.{source}")),
            name,
            &entries,
        );
        let value = outcome.winner.map(|entry| typed(name, entry.setting, &mut Report::default()).default);
        match (scope, source, outcome.winner.zip(declaration.as_ref().and_then(|found| found.in_node))) {
            (None, ..) => {
                draft.effective.overlays.fixed_vars.extend(outcome.is_fixed.then(|| name.into()));
                // A mistake leaves a new variable declared, so that its uses are not reported too.
                let entry = outcome
                    .winner
                    .or(declaration.is_none().then_some(Entry { value: first.value.absent(), ..first }));
                entry.inspect(|&entry| _ = set_static(draft, entry));
            }
            (_, Some(source), _) => {
                value.into_iter().for_each(|value| start(draft, scope, name, Some(source.into()), value))
            }
            (_, None, Some((entry, (node, item)))) => {
                let default = draft.copy(entry.value);
                draft.nodes[node].tree.set(item, VARIABLE::default.name, default);
            }
            (_, None, None) => new.default = value.unwrap_or_default(),
        }
    }
    let scope = scope.filter(|_| declaration.is_none())?;
    start(draft, Some(scope), name, None, new.default.clone());
    draft.effective.new_variables.push(ScopedVariable { scope, variable: new });
    Some(())
}

/// Tells a run the first value of a variable that outlives a record.
fn start(
    draft: &mut Draft<'_, '_>,
    scope: Option<VariableScope>,
    name: &str,
    source: Option<Name>,
    value: Value,
) {
    let start = scope.and_then(VariableScope::lasting).map(|scope| StartingValue {
        scope,
        name: name.into(),
        source,
        value,
    });
    draft.effective.overlays.starting_values.extend(start);
}

/// Whether `entry` is sound, and has the type `ty` that the variable `shown` is declared with.
fn fits(draft: &mut Draft<'_, '_>, entry: &Entry<'_>, shown: &str, ty: Type, declared_at: Origin) -> bool {
    draft.note_reference(entry.key.loc(), declared_at);
    let (own, mut found) = (variable_type(entry.setting), Report::default());
    if draft.require_sound(entry.setting).is_err() {
        return false;
    }
    if own != ty && ty != Type::Any {
        let written = entry.setting.get(VARIABLE_TYPE);
        let diagnostic = written.diagnostic(Code::E116, format!("`{shown}` is of type {ty}, not {own}"));
        found.add(
            diagnostic.label(declared_at.loc(draft.db), "declared here").help(format!("write `type: {ty}`")),
        );
    } else {
        typed(entry.key.raw_text().unwrap_or_default(), entry.setting, &mut found);
    }
    let is_sound = found.diagnostics.is_empty();
    draft
        .report
        .diagnostics
        .extend(found.diagnostics.into_iter().map(|each| Diagnostic { code: Code::E116, ..each }));
    is_sound
}

fn declaration(draft: &Draft<'_, '_>, (scope, name): Id<'_>) -> Option<Declaration> {
    let Some(scope) = scope else {
        let document = draft.head.document();
        let map = document.root(&FILE).get(ROOT::pipeline).get(PIPELINE::vars);
        let (key, _) = map.pairs().find(|(key, _)| key.raw_text() == Some(name))?;
        let ty = vars(map, &mut Report::default()).into_iter().find(|var| *var.name == *name)?.ty;
        return Some(Declaration { ty, name: draft.head.origins[key.index()], in_node: None });
    };
    let mut transforms =
        draft.nodes.iter().enumerate().filter(|(_, node)| node.kind == VertexKind::Transform);
    transforms.find_map(|(index, node)| {
        let document = node.tree.document();
        let is_it = |item: &Setting<'_>| {
            item.get(NAMED::name).text() == Some(name) && item.get(NAMED::scope).word() == Some(scope.name())
        };
        let item =
            nodes::config(document.root(&NODE)).get(transform::CONFIG::declares).items().find(is_it)?;
        let name = node.tree.origins[item.get(NAMED::name).index()];
        Some(Declaration { ty: variable_type(item), name, in_node: Some((index, item.index())) })
    })
}

/// Writes `entry` into `pipeline.vars`.
fn set_static(draft: &mut Draft<'_, '_>, entry: Entry<'_>) -> Option<()> {
    let mut declaration = draft.map(entry.setting);
    let ty = entry.setting.get(VARIABLE_TYPE);
    match ty.word() {
        Some(_) => _ = declaration.set(0, VARIABLE_TYPE.name, draft.copy(ty)),
        None => declaration = Fragment::text("", draft.origin(entry.key)),
    }
    if entry.value.is_written() {
        declaration.set(0, VARIABLE::default.name, draft.copy(entry.value));
    }
    let (key, empty) = (draft.copy(entry.key), draft.map(entry.key));
    let pipeline = draft.head.given(0, ROOT::pipeline.name)?;
    let map = draft.head.open(pipeline, PIPELINE::vars.name, empty)?;
    draft.head.put(map, key, declaration);
    Some(())
}
