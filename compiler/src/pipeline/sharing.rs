//! Lets the channels of a pipeline share the checks of the nodes that their overlays do not bear on.
//!
//! A node's query is keyed by its [`Globals`], which one added node or variable changes for all. So a node is first
//! checked against those of the base. That result stands unless it has met a name in which the two differ.

use std::sync::Arc;

use clinker_grammar::yaml::Item;

use crate::db::{self, Db, Unit};
use crate::model::{CheckedNode, Globals, GlobalsId, Stream, own_name};
use crate::nodes::{NodeInput, check_node};

/// What the nodes of a pipeline, or of one body, are checked against.
pub struct Scope<'db> {
    own: GlobalsId<'db>,
    /// The same scope of the base, and the names in which it differs.
    base: Option<(GlobalsId<'db>, Vec<String>)>,
}

impl<'db> Scope<'db> {
    pub fn new(db: &'db dyn Db, own: &Globals, base: Option<&Globals>) -> Self {
        let base =
            base.and_then(|base| Some((GlobalsId::new(db, base.clone()), differing_names(own, base)?)));
        Self { own: GlobalsId::new(db, own.clone()), base }
    }

    /// The query for the node `items`, which reads `inputs`.
    pub fn query(
        &self,
        db: &'db dyn Db,
        unit: Unit,
        items: &[Item],
        inputs: Vec<Option<Arc<Stream>>>,
    ) -> NodeInput<'db> {
        if let Some((base, names)) = &self.base {
            let has_one = |text: &str| names.iter().any(|name| has_word(text, name));
            if !items.iter().any(|item| matches!(item, Item::Scalar(scalar) if has_one(&scalar.text))) {
                let shared = NodeInput::new(db, unit, *base, items, inputs.clone());
                if !may_have_met(db, check_node(db, shared), has_one) {
                    return shared;
                }
            }
        }
        NodeInput::new(db, unit, self.own, items, inputs)
    }
}

/// The names that mean something else in `one` than in `other`. `None` if they differ in more than names.
fn differing_names(one: &Globals, other: &Globals) -> Option<Vec<String>> {
    let Globals {
        vars: _,
        declared: _,
        node_names: _,
        source_paths,
        channel,
        date_formats,
        rules_root,
        body,
    } = one;
    ((date_formats, rules_root, body) == (&other.date_formats, &other.rules_root, &other.body))
        .then_some(())?;
    // These two are read only by tokens of a sink's path.
    let mut names = Vec::from_iter((*channel != other.channel).then(|| "channel".to_owned()));
    names.extend((*source_paths != other.source_paths).then(|| "source_name".to_owned()));
    for (one, other) in [(one, other), (other, one)] {
        let vars = one.vars.iter().filter(|var| !other.vars.contains(var)).map(|var| &*var.name);
        let declared = one.declared.iter().filter(|each| !other.declared.contains(each));
        let nodes = one.node_names.iter().filter(|&(name, node)| other.node_names.get(name) != Some(node));
        let all =
            vars.chain(declared.map(|each| own_name(&each.variable))).chain(nodes.map(|(name, _)| &**name));
        names.extend(all.map(str::to_owned));
    }
    // CXL spells a name with a backtick otherwise.
    names.iter().all(|name| !name.is_empty() && !name.contains('`')).then_some(names)
}

/// Whether a check could have met a name that its node does not spell: by a placeholder, a module or a hidden column.
/// The advice of an error lists names too.
fn may_have_met(db: &dyn Db, checked: &CheckedNode, has_one: impl Fn(&str) -> bool) -> bool {
    let (report, fields) =
        (&checked.report, checked.lowered.stream.iter().flat_map(|stream| &stream.schema.fields));
    report.has_errors()
        || report.texts.iter().any(|text| has_one(&text.text))
        || report.files.values().any(|path| has_one(&db::text(db, db.file(path)).source.text))
        || fields.filter(|field| field.hidden).any(|field| has_one(&field.name))
}

/// Whether `text` has `word` other than as a part of a longer name.
fn has_word(text: &str, word: &str) -> bool {
    let is_letter = |character: char| character.is_ascii_alphanumeric() || character == '_';
    let stands_alone = |(start, _): (usize, &str)| {
        !(text[..start].ends_with(is_letter) || text[start + word.len()..].starts_with(is_letter))
    };
    text.len() >= word.len() && text.contains(word) && text.match_indices(word).any(stands_alone)
}
