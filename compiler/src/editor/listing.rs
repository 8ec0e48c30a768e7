//! The CXL of each node as it was written, for `--explain html`.

use std::collections::BTreeMap;

use clinker_plan::Name;
use clinker_plan::container::Sources;
use foldhash::HashMap;

use super::entries;
use crate::config::Shape;
use crate::driver::{analyse, stored_unit};

/// By the name of a node in the plan of `sources`: each key that holds CXL or SQL, and its text. Placeholders stay as
/// they were written, since a value may be a secret.
pub fn listing(sources: &Sources) -> BTreeMap<Name, Vec<(String, String)>> {
    let (database, unit) = stored_unit(sources);
    let graph = &analyse(&database, unit).graph;
    // The walk sees a composition only as its first call does.
    let mut by_place = HashMap::<_, Vec<_>>::default();
    entries::walk(&database, unit, &mut |entry| {
        if let (Shape::Cxl | Shape::Sql, Some(node), Some(scalar)) =
            (entry.value.shape(), entry.node, entry.value.scalar())
        {
            let key = entry.name.and_then(|name| name.raw_text()).unwrap_or_default().to_owned();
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
