//! Chooses the type of each column of a Parquet sink, from its static type, its [scale](super::scales) and the sink's
//! `schema`. No value has a say, so every run of a plan writes one schema.

use std::collections::BTreeMap;

use super::dataflow::Stream;
use super::scales::Scale;
use crate::parquet::{DeclaredColumn, LeafType, ParquetType};
use crate::sink::{Destination, Incoming, WriteFormat};
use crate::{Decimal, Digits, Name, NodeKind, Plan, Type, TypeSet};

/// A column whose type is likely not to be what its author wants.
pub struct Doubt {
    pub sink: Name,
    pub column: Name,
    /// Its name before the sink's `mapping`.
    pub incoming: Option<Name>,
    pub cause: Cause,
}

/// Why a column's type is in [`Doubt`].
pub enum Cause {
    /// Its type is `any`, so it is written as JSON. All its values would convert to `fitting`.
    Untyped { fitting: Type },
    /// It comes from a quotient, which may have more places than the default.
    Unbounded { is_list: bool },
    /// The sink's `precision` is less than this scale, which has been cut to fit.
    ScaleAbovePrecision(u32),
}

/// Completes the format of each Parquet sink. `scales` has the scales of each node's records.
pub fn choose_types(plan: &mut Plan, scales: &[Stream<Scale>]) -> Vec<Doubt> {
    let mut doubts = Vec::new();
    for (node, stream) in plan.nodes.iter_mut().zip(scales) {
        let NodeKind::Sink(sink) = &mut node.kind else { continue };
        let sink = &mut **sink;
        let Destination::Bytes(output) = &mut sink.destination else { continue };
        let WriteFormat::Parquet(format) = &mut output.format else { continue };
        let mut columns: BTreeMap<&Name, _> = format.declared.keys().map(|name| (name, None)).collect();
        let mut reads_carried = sink.projection.carried;
        for column in &sink.projection.columns {
            match column.from {
                Incoming::Known(slot) => _ = columns.insert(&column.name, Some(slot)),
                Incoming::Carried(_) => reads_carried = true,
            }
        }
        for (name, slot) in columns {
            let incoming = slot.map_or(Column::CARRIED, |slot| Column {
                ty: node.schema.field(slot).ty,
                values: node.column_types[slot.index()],
                scale: stream.columns[slot.index()],
            });
            let (ty, cause) = incoming.written(format.declared.get(name));
            format.columns.insert(name.clone(), ty);
            doubts.extend(cause.map(|cause| Doubt {
                sink: node.name.clone(),
                column: name.clone(),
                incoming: slot.map(|slot| node.schema.field(slot).name.clone()),
                cause,
            }));
        }
        format.carried_from = stream.carried.iter().copied().filter(|_| reads_carried).collect();
    }
    doubts
}

/// What the plan knows of a column that reaches a sink.
struct Column {
    ty: Type,
    /// The types that its values are inferred to have.
    values: TypeSet,
    scale: Scale,
}

impl Column {
    const CARRIED: Self = Self { ty: Type::Any, values: TypeSet::ANY, scale: Scale::Unknown };

    fn written(&self, declared: Option<&DeclaredColumn>) -> (ParquetType, Option<Cause>) {
        let (digits, unit) = declared.map_or((Digits::ANY, None), |own| (own.digits, own.unit));
        let (ty, lists) = self.innermost(declared.map_or_else(|| self.inferred(), |own| own.ty));
        let mut cause =
            (declared.is_none() && ty == Type::Any).then(|| Cause::Untyped { fitting: self.fitting() });
        let leaf = match ty.erased() {
            Type::Bool => LeafType::Bool,
            Type::Int => LeafType::INT,
            Type::Float => LeafType::Float,
            Type::Decimal(_) => {
                let (known, inherited) = match self.scale {
                    Scale::Known { places, precision } => (Some(places), precision),
                    _ => (None, None),
                };
                let scale = digits.scale.or(known).unwrap_or(LeafType::DEFAULT_SCALE).min(Decimal::MAX_SCALE);
                let inherited = inherited.filter(|_| digits.scale.is_none()).map(|digits| digits.max(scale));
                let precision = digits.precision.or(inherited).unwrap_or(u32::MAX).min(Decimal::MAX_DIGITS);
                if scale > precision {
                    cause = Some(Cause::ScaleAbovePrecision(scale));
                } else if digits.scale.is_none() && self.scale == Scale::Unbounded {
                    cause = Some(Cause::Unbounded { is_list: lists > 0 });
                }
                let is_default = digits.scale.or(known).is_none();
                LeafType::Decimal { precision, scale: scale.min(precision), is_default }
            }
            Type::String => LeafType::Text,
            Type::Bytes => LeafType::Bytes,
            Type::Date => LeafType::Date,
            Type::DateTime => LeafType::DateTime(unit.unwrap_or_default()),
            Type::Timestamp => LeafType::Timestamp(unit.unwrap_or_default()),
            Type::Time => LeafType::Time(unit.unwrap_or_default()),
            _ => LeafType::Json,
        };
        let rounds =
            if matches!(leaf, LeafType::Decimal { .. }) { digits.scale.is_some() } else { unit.is_some() };
        (ParquetType { leaf, lists, is_declared: declared.is_some(), rounds }, cause)
    }

    /// Its type or, for `any`, the one that all its values are inferred to have, as an element of a `split` is a
    /// string. A quotient stays `any`, since the default scale could fail the run.
    fn inferred(&self) -> Type {
        match (self.ty, Type::common(self.values.iter())) {
            (Type::Any, Type::Decimal(_)) if self.scale == Scale::Unbounded => Type::Any,
            (Type::Any, common) if common != Type::Null => common,
            (own, _) => own,
        }
    }

    /// The type to suggest for a column that is left as `any`.
    fn fitting(&self) -> Type {
        let mut types = self.values.iter();
        match Type::common(types.clone()) {
            Type::Null => Type::String,
            Type::Any if types.clone().all(Type::is_number) => Type::Float,
            Type::Any if types.all(|ty| matches!(ty, Type::Date | Type::DateTime)) => Type::DateTime,
            Type::Any => Type::String,
            common => common,
        }
    }

    /// What lies inside the arrays of `ty` as far as their elements are declared or inferred, and how deep.
    fn innermost(&self, ty: Type) -> (Type, u8) {
        let (mut ty, mut lists) =
            (if ty == Type::ARRAY && self.ty.element() != Type::Any { self.ty } else { ty }, 0_u8);
        while ty.element() != Type::Any {
            (ty, lists) = (ty.element(), lists.saturating_add(1));
        }
        let mut elements = if lists == 0 { self.values.elements() } else { TypeSet::ANY };
        while ty == Type::ARRAY {
            match Type::common(elements.iter()) {
                Type::Any | Type::Null => break,
                element => (ty, lists, elements) = (element, lists + 1, elements.elements()),
            }
        }
        (ty, lists)
    }
}
