//! Adds up neighbouring rows that have the same key, as the lines of an order do, before they are held.

use std::sync::Arc;

use clinker_columns::batch::{Column, Data, Decimals};
use clinker_plan::operators::{AggregateCall, AggregateFunction};

use super::partials::Rows;

/// One row for each run of `rows`, which gives the same totals. `None` unless every call is a sum that 64 bits hold,
/// the keys are ints, and that leaves at most half the rows.
pub fn collapsed<'b>(rows: &Rows<'b>, calls: &[AggregateCall]) -> Option<Rows<'b>> {
    if rows.rows.is_empty() || calls.iter().any(|call| call.function != AggregateFunction::Sum) {
        return None;
    }
    let mut is_start = vec![false; rows.rows.len()];
    is_start[0] = true;
    for column in &rows.identity {
        let Column { data: Data::Int(keys), nulls: None } = &**column else { return None };
        let neighbours = keys.iter().zip(&keys[1..]);
        is_start[1..].iter_mut().zip(neighbours).for_each(|(start, (before, key))| *start |= before != key);
    }
    let count = is_start.iter().filter(|&&start| start).count();
    if count * 2 > is_start.len() {
        return None;
    }
    // No branch, since where a run ends cannot be predicted.
    let (mut starts, mut next) = (vec![0; count + 1], 0);
    for (position, &start) in (0..).zip(&is_start) {
        starts[next] = position;
        next += usize::from(start);
    }
    starts.truncate(count);
    let arguments = rows.arguments.iter().map(|column| subtotals(column, &is_start, count).map(Arc::new));
    Some(Rows {
        batch: rows.batch,
        rows: starts.iter().map(|&at| rows.rows[at as usize]).collect(),
        ordinals: starts.iter().map(|&at| rows.ordinals[at as usize]).collect(),
        arguments: arguments.collect::<Option<_>>()?,
        identity: rows.identity.iter().map(|column| Arc::new(column.take(&starts))).collect(),
        lanes: None,
    })
}

fn subtotals(column: &Column, is_start: &[bool], count: usize) -> Option<Column> {
    let add = |values: &[i64]| {
        let (mut sums, mut run, mut sum, mut overflowed) = (vec![0; count], usize::MAX, 0_i64, false);
        for (&value, &start) in values.iter().zip(is_start) {
            let wrapped;
            (sum, wrapped) = (sum & (i64::from(start) - 1)).overflowing_add(value);
            overflowed |= wrapped;
            run = run.wrapping_add(usize::from(start));
            sums[run] = sum;
        }
        (!overflowed).then_some(sums)
    };
    let data = match &column.data {
        _ if column.nulls.is_some() => return None,
        Data::Int(values) => Data::Int(add(values)?),
        Data::Decimal(Decimals::Scaled { scale, mantissas }) => {
            Data::Decimal(Decimals::Scaled { scale: *scale, mantissas: add(mantissas)? })
        }
        _ => return None,
    };
    Some(data.into())
}
