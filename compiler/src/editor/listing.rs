//! The CXL of each node as it was written, for `--explain html`.

use std::collections::BTreeMap;

use clinker_plan::Name;
use clinker_plan::container::Sources;
use foldhash::{HashMap, HashSet};

use super::entries;
use crate::config::Shape;
use crate::diagnostic::Owner;
use crate::driver::{analyse, stored_unit};
use crate::model::Origin;
use crate::overlay::keys::SET;

/// By the name of a node in the plan of `sources`: each key that holds CXL or SQL, and its text. Placeholders stay as
/// they were written, since a value may be a secret.
pub fn listing(sources: &Sources) -> BTreeMap<Name, Vec<(String, String)>> {
    let (database, unit) = stored_unit(sources);
    let graph = &analyse(&database, unit).graph;
    // The walk sees a composition only as its first call does.
    let mut by_place = HashMap::<_, Vec<_>>::default();
    let in_effect = HashSet::from_iter(graph.effective.iter().flat_map(|effective| &effective.origins));
    entries::walk(&database, unit, None, &mut |entry| {
        if let (Shape::Cxl | Shape::Sql, Some(node), Some(scalar)) =
            (entry.value.shape(), entry.node, entry.value.scalar())
        {
            let set_key =
                entry.parent.and_then(|op| op.get(SET::field).text().filter(|_| op.variant() == Some("set")));
            let key = set_key
                .and_then(|field| field.rsplit('.').next())
                .or(entry.name.and_then(|name| name.raw_text()));
            let key = key.unwrap_or_default().to_owned();
            // An overlay may have set another text in its place.
            let origin = Origin { file: entry.file, item: entry.value.index() as u32 };
            if graph.effective.is_some()
                && graph[node].owner == Owner::Pipeline
                && !in_effect.contains(&origin)
            {
                return;
            }
            let texts = by_place.entry((&graph[node].owner, graph[node].item)).or_default();
            texts.extend(
                Some(scalar.text.trim()).filter(|text| !text.is_empty()).map(|text| (key, text.to_owned())),
            );
        }
    });
    let nodes = graph.vertices().filter(|(_, vertex)| !vertex.kind.is_port());
    nodes
        .filter_map(|(_, vertex)| {
            Some((vertex.path.clone(), by_place.get(&(&vertex.owner, vertex.item))?.clone()))
        })
        .collect()
}
