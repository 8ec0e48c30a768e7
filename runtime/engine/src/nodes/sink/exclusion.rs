//! Takes the fields that `exclude` names out of the maps in a column that is itself written.

use std::sync::Arc;

use clinker_columns::batch::{Column, Data};
use clinker_plan::exclusion::Exclusion;
use clinker_plan::sink::Incoming;
use clinker_plan::{Map, Name, Value};

/// `column`, which is the incoming `from`, with no excluded key in its values.
pub fn without_excluded(excluded: &[Exclusion], from: &Incoming, mut column: Arc<Column>) -> Arc<Column> {
    for exclusion in excluded {
        let path = match from {
            Incoming::Known(slot) => {
                exclusion.containers.iter().find(|(container, _)| container == slot).map(|(_, path)| &**path)
            }
            Incoming::Carried(name) => exclusion.within(&exclusion.name, name),
        };
        let prune = |path, value| pruned(exclusion, path, value);
        column = match (path, &column.data) {
            (Some(path), Data::Constant(value, len)) => Arc::new(Column::constant(prune(path, value), *len)),
            (Some(path), Data::Mixed(values)) => {
                Arc::new(Data::Mixed(values.iter().map(|value| prune(path, value)).collect()).into())
            }
            _ => continue,
        };
    }
    column
}

/// `value` without the field `path`. The path applies to each item of an array.
fn pruned(exclusion: &Exclusion, path: &str, value: &Value) -> Value {
    match value {
        Value::Array(items) => {
            items.iter().map(|item| pruned(exclusion, path, item)).collect::<Vec<_>>().into()
        }
        Value::Map(entries) => {
            let entry = |(key, value): (&Name, &Value)| {
                let inner = exclusion.within(path, key).map(|rest| pruned(exclusion, rest, value));
                (key.clone(), inner.unwrap_or_else(|| value.clone()))
            };
            entries
                .iter()
                .filter(|(key, _)| !exclusion.covers_as(path, key))
                .map(entry)
                .collect::<Map>()
                .into()
        }
        _ => value.clone(),
    }
}
