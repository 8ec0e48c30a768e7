//! Puts the results of several branches together as one column.

use std::sync::Arc;

use clinker_columns::batch::{Buffer, Column, Data, Decimals, TextRange, Texts};
use clinker_formats::writer::simd_copy::Padded;
use clinker_plan::{Decimal, Value};

use super::kernels::{Amounts, Native, Operand, null_flags};

/// The values for some positions.
pub struct Piece {
    pub positions: Vec<u32>,
    pub column: Arc<Column>,
}

/// A column of `len` values. A later piece overwrites an earlier one, and what none covers is null.
pub fn blend(len: usize, mut pieces: Vec<Piece>) -> Arc<Column> {
    // Only nulls are ever overwritten, so a piece of nothing else changes nothing.
    pieces.retain(|piece| !matches!(piece.column.data, Data::Constant(Value::Null, _)));
    match pieces.as_slice() {
        [] => return Arc::new(Column::constant(Value::Null, len)),
        [only] if only.positions.len() == len => return only.column.clone(),
        _ => {}
    }
    let typed = natives(len, &pieces, Data::Bool)
        .or_else(|| natives(len, &pieces, Data::Int))
        .or_else(|| natives(len, &pieces, Data::Float))
        .or_else(|| decimals(len, &pieces).map(Data::Decimal))
        .or_else(|| natives(len, &pieces, Data::Date))
        .or_else(|| natives(len, &pieces, Data::DateTime))
        .or_else(|| natives(len, &pieces, Data::Timestamp))
        .or_else(|| natives(len, &pieces, Data::Time))
        .or_else(|| strings(len, &pieces));
    Arc::new(match typed {
        Some(data) => Column { data, nulls: nulls(len, &pieces) },
        None => mixed(len, &pieces),
    })
}

fn natives<T: Native>(len: usize, pieces: &[Piece], wrap: fn(Vec<T>) -> Data) -> Option<Data> {
    let operands = pieces.iter().map(|piece| T::operand(&piece.column)).collect::<Option<Vec<_>>>()?;
    Some(wrap(scattered(len, pieces, operands)))
}

fn decimals(len: usize, pieces: &[Piece]) -> Option<Decimals> {
    let amounts = pieces.iter().map(|piece| Amounts::of(&piece.column)).collect::<Option<Vec<_>>>()?;
    if let Some((_, scale)) = amounts[0].scaled()
        && let Some(operands) =
            amounts.iter().map(|each| Some(each.scaled().filter(|(_, own)| *own == scale)?.0)).collect()
    {
        return Some(Decimals::Scaled { scale, mantissas: scattered(len, pieces, operands) });
    }
    let mut values = vec![Decimal::ZERO; len];
    for (piece, amounts) in pieces.iter().zip(amounts) {
        scatter(&mut values, &piece.positions, (0..piece.positions.len()).map(|at| amounts.get(at)));
    }
    Some(Decimals::Each(values))
}

/// `operands` has the values of each piece.
fn scattered<T: Native>(len: usize, pieces: &[Piece], operands: Vec<Operand<'_, T>>) -> Vec<T> {
    let mut values = vec![T::default(); len];
    for (piece, operand) in pieces.iter().zip(operands) {
        match operand {
            Operand::Same(value) => scatter(&mut values, &piece.positions, std::iter::repeat(value)),
            Operand::Each(each) => scatter(&mut values, &piece.positions, each.iter().copied()),
        }
    }
    values
}

/// The text of a constant is stored once, for all its rows.
fn strings(len: usize, pieces: &[Piece]) -> Option<Data> {
    if let Some(texts) = in_one_buffer(len, pieces) {
        return Some(Data::String(texts));
    }
    let bytes = pieces.iter().map(|piece| match &piece.column.data {
        Data::Constant(Value::String(text), _) => Some(text.len()),
        Data::String(texts) => Some(texts.ranges.iter().map(|range| range.len as usize).sum()),
        _ => None,
    });
    let bytes = bytes.sum::<Option<usize>>().filter(|&bytes| u32::try_from(bytes).is_ok())?;
    let mut copied = Vec::with_capacity(bytes + Buffer::PADDING);
    let mut append = |text: Padded<'_>| {
        let start = copied.len();
        text.append_to(&mut copied);
        TextRange::new(start, copied.len())
    };
    let mut ranges = vec![TextRange::default(); len];
    for Piece { positions, column } in pieces {
        if let Data::String(texts) = &column.data {
            let padded = texts.buffer.padded();
            scatter(
                &mut ranges,
                positions,
                texts.ranges.iter().map(|&range| append(Padded::within(padded, range))),
            );
        } else {
            let range = append(column.value(0).as_str()?.as_bytes().into());
            scatter(&mut ranges, positions, std::iter::repeat(range));
        }
    }
    Some(Data::String(Texts { buffer: Buffer::new(Buffer::validate(copied).ok()?), ranges }))
}

/// Strings that all lie in one buffer, as those of one block of input do, need no copy.
fn in_one_buffer(len: usize, pieces: &[Piece]) -> Option<Texts> {
    let all = pieces
        .iter()
        .map(|piece| if let Data::String(texts) = &piece.column.data { Some(texts) } else { None });
    let all = all
        .collect::<Option<Vec<_>>>()
        .filter(|all| all.iter().all(|texts| texts.buffer.is(&all[0].buffer)))?;
    let mut ranges = vec![TextRange::default(); len];
    for (piece, texts) in pieces.iter().zip(&all) {
        scatter(&mut ranges, &piece.positions, texts.ranges.iter().copied());
    }
    Some(Texts { buffer: all[0].buffer.clone(), ranges })
}

fn nulls(len: usize, pieces: &[Piece]) -> Option<Vec<bool>> {
    let covered = pieces.iter().map(|piece| piece.positions.len()).sum::<usize>() == len;
    if covered && pieces.iter().all(|piece| piece.column.nulls.is_none()) {
        return None;
    }
    let mut nulls = vec![true; len];
    pieces.iter().for_each(|piece| scatter(&mut nulls, &piece.positions, null_flags(&piece.column)));
    nulls.contains(&true).then_some(nulls)
}

fn mixed(len: usize, pieces: &[Piece]) -> Column {
    let mut values = vec![Value::Null; len];
    for Piece { positions, column } in pieces {
        scatter(&mut values, positions, (0..positions.len()).map(|at| column.value(at)));
    }
    Data::Mixed(values.into()).into()
}

#[inline]
fn scatter<T>(into: &mut [T], positions: &[u32], values: impl IntoIterator<Item = T>) {
    positions.iter().zip(values).for_each(|(&position, value)| into[position as usize] = value);
}
