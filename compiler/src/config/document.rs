//! A YAML tree, or one node's part of it, ready to be read.

use std::collections::BTreeMap;

use clinker_grammar::yaml::Item;
use clinker_plan::Deferred;
use foldhash::HashMap;

use super::placeholders::PlaceholderState;
use super::{Setting, Shape, Substituted};
use crate::diagnostic::{Loc, Owner};

/// The items of a tree, with their placeholders filled in.
pub struct Document<'a> {
    pub items: &'a [Item],
    pub owner: Owner,
    /// The scalars that have placeholders, by item.
    pub(super) substituted: HashMap<usize, Substituted>,
    /// Whether it is a SeaTunnel job, where an unknown key is only a warning.
    pub(super) is_job: bool,
}

impl<'a> Document<'a> {
    /// Placeholders are filled in from `environment`. Only the pipeline's own file has one.
    pub fn new(items: &'a [Item], owner: Owner, environment: Option<&BTreeMap<String, String>>) -> Self {
        let substituted = items.iter().enumerate().filter_map(|(index, item)| match item {
            Item::Scalar(scalar) if scalar.text.contains('$') => {
                Some((index, Substituted::new(&scalar.text, environment?)?))
            }
            _ => None,
        });
        Self { items, owner, substituted: substituted.collect(), is_job: false }
    }

    /// A SeaTunnel job. `open` has the scalars whose value is not their text, with `None` for one that an error hides.
    pub fn of_job(items: &'a [Item], open: impl Iterator<Item = (usize, Option<Deferred>)>) -> Self {
        let substituted = open.map(|(item, text)| (item, Substituted::of_job(text))).collect();
        Self { items, owner: Owner::Pipeline, substituted, is_job: true }
    }

    /// The bytes of each scalar's CXL that a placeholder has filled.
    pub fn placeholders(&self) -> Vec<Loc> {
        let all = self.substituted.iter().flat_map(|(&item, scalar)| {
            let filled = scalar.placeholders.iter().filter(|each| each.state != PlaceholderState::Dollar);
            filled.map(move |each| Loc::Item {
                owner: self.owner.clone(),
                item: item as u32,
                inner: Some(each.filled),
            })
        });
        all.collect()
    }

    pub fn root(&self, shape: &'static Shape) -> Setting<'_> {
        self.at(0, shape)
    }

    /// The item at this index, read as `shape`.
    pub fn at(&self, item: usize, shape: &'static Shape) -> Setting<'_> {
        Setting::new(self, item, shape)
    }
}
