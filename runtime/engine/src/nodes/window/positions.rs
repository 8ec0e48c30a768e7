//! The window functions that look at a row's place in its partition: `lag`, `lead` and `ntile`.

use std::collections::BTreeMap;
use std::sync::Arc;

use clinker_columns::batch::{Column, Data, NO_ROW};
use clinker_columns::error::Result;
use clinker_plan::Cell;
use clinker_semantics::fault::{Fault, Outcome};
use clinker_semantics::scalar::type_name;

use super::layout::{Layout, Operand, Pair};
use crate::eval::{self, blend};
use crate::grouping::{Piece, Stretch, is_all_null};

/// `lag`, or `lead` if it looks `ahead`. Each piece that some row looks into is read once.
pub fn neighbours(
    layout: &Layout,
    call: usize,
    ahead: bool,
    piece: &Piece<'_>,
    stretch: &Stretch,
) -> Result<Pair> {
    let [distances, distance_faults] = layout.pair(&piece.batch, call, Operand::Distance);
    let target = |position: usize, group: usize, distance: usize| {
        let target = if ahead { position.checked_add(distance) } else { position.checked_sub(distance) };
        target.filter(|target| stretch.rows(group).contains(target))
    };
    // With one distance and no default, the results are the arguments, shifted.
    if let Data::Constant(value, _) = &distances.data
        && let Ok(distance) = distance(value.into(), Cell::Null)
        && is_all_null(&distance_faults)
        && layout.pair(&piece.batch, call, Operand::Default).iter().all(|column| is_all_null(column))
        && stretch.is_one_piece()
    {
        let targets = piece.rows().map(|(_, position, group)| target(position, group, distance));
        let rows: Vec<u32> = targets.map(|target| target.map_or(NO_ROW, |row| row as u32)).collect();
        let arguments = layout.pair(&piece.batch, call, Operand::Argument);
        return Ok(arguments.map(|column| Arc::new(column.take_or_null(&rows))));
    }
    let mut wanted = BTreeMap::<usize, (Vec<u32>, Vec<usize>)>::new();
    let (mut lacking, mut failed, mut faults) = (Vec::new(), Vec::new(), Vec::new());
    for (row, position, group) in piece.rows() {
        match distance(distances.cell(row), distance_faults.cell(row)) {
            Ok(distance) => match target(position, group, distance) {
                Some(target) => {
                    let (rows, targets) = wanted.entry(stretch.piece_at(target)).or_default();
                    rows.push(row as u32);
                    targets.push(target);
                }
                None => lacking.push(row as u32),
            },
            Err(fault) => {
                failed.push(row as u32);
                faults.push(fault.to_value());
            }
        }
    }
    let faults = eval::Piece { positions: failed, column: Arc::new(faults.into_iter().collect()) };
    let mut parts = [Vec::new(), vec![faults]];
    let mut add = |from: Pair, positions: &[u32], rows: &[u32]| {
        let picks: Vec<_> = rows.iter().map(|&row| (0, row)).collect();
        for (parts, column) in parts.iter_mut().zip(from) {
            let column = Arc::new(Column::gather(&[&column], &picks));
            parts.push(eval::Piece { positions: positions.to_vec(), column });
        }
    };
    add(layout.pair(&piece.batch, call, Operand::Default), &lacking, &lacking);
    for (index, (positions, targets)) in wanted {
        let other = (index != stretch.piece_at(piece.start)).then(|| stretch.piece(index)).transpose()?;
        let holder = other.as_ref().unwrap_or(piece);
        let rows: Vec<u32> = targets.iter().map(|target| (target - holder.start) as u32).collect();
        add(layout.pair(&holder.batch, call, Operand::Argument), &positions, &rows);
    }
    Ok(parts.map(|parts| blend(piece.groups.len(), parts)))
}

fn distance(cell: Cell<'_>, fault: Cell<'_>) -> Outcome<usize> {
    match (cell, Fault::from_cell(fault)) {
        (_, Some(fault)) => Err(fault),
        (Cell::Null, _) => Ok(1),
        (Cell::Int(distance), _) => Ok(usize::try_from(distance.max(0)).unwrap_or(usize::MAX)),
        _ => Err(Fault::new(format!(
            "the distance of `lag` or `lead` must be an int, but is {}",
            type_name(cell)
        ))),
    }
}

/// The bucket, from 1, of the row that has `before` of a partition's `rows` before it. The larger buckets come first.
pub fn bucket(before: u64, rows: u64, buckets: u64) -> u64 {
    let (size, larger) = (rows / buckets, rows % buckets);
    match before.checked_sub(larger * (size + 1)) {
        Some(beyond) => larger + beyond / size + 1,
        None => before / (size + 1) + 1,
    }
}
