//! Kernels for arrays and maps that are held as columns of their parts.

use clinker_columns::batch::{Column, Data, NO_ROW, Parts};
use clinker_plan::Value;

/// The parts of `column`'s values, and the row of each among them.
pub fn parts(column: &Column) -> Option<(&Parts, &[u32])> {
    if let Data::Mixed(values) = &column.data { values.parts() } else { None }
}

/// `container[index]`, for a constant `index`.
pub fn index(container: &Column, index: &Column) -> Option<Column> {
    let (parts, rows) = parts(container)?;
    Some(match (parts, &index.data) {
        (Parts::Maps { members, .. }, Data::Constant(Value::String(key), _)) => {
            match members.iter().find(|(name, _)| name == key) {
                Some((_, values)) => values.take_or_null(rows),
                None => Column::constant(Value::Null, rows.len()),
            }
        }
        (Parts::Arrays { ranges, elements }, &Data::Constant(Value::Int(index), _)) => {
            let index = usize::try_from(index).ok()?;
            let element = |&row: &u32| ranges.get(row as usize)?.clone().nth(index);
            elements.take_or_null(&Vec::from_iter(rows.iter().map(|row| element(row).unwrap_or(NO_ROW))))
        }
        _ => return None,
    })
}

/// The length of each array.
pub fn length(receiver: &Column) -> Option<Column> {
    let (Parts::Arrays { ranges, .. }, rows) = parts(receiver)? else { return None };
    let lengths = rows.iter().map(|&row| ranges.get(row as usize).map_or(0, |range| range.len() as i64));
    let nulls = rows.contains(&NO_ROW).then(|| super::null_flags(receiver));
    Some(Column { data: Data::Int(lengths.collect()), nulls })
}
