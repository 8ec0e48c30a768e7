//! Finds the *known scale* of each decimal expression and column: the most places that its values can have.
//!
//! It chooses the type of a Parquet column, and makes sums exact that would otherwise be rounded to 96 bits. The scale
//! of an array is that of its elements.

use std::ptr;

use foldhash::{HashMap, HashSet};

use super::dataflow::{self, Bindings, Domain, Fact, Operation, Stream};
use crate::expr::{Arena, BinaryOp, Expr, ExprId, FunctionId, Intrinsic, Local, Step};
use crate::operators::{AggregateFunction, WindowFunction};
use crate::source::{Source, SourceColumn};
use crate::{Builtin, Decimal, Digits, NodeId, Plan, Returns, Type, TypeSet, Value};

/// A product with more places than this has no known scale, as it would leave too few digits before the point.
const MOST_PLACES_OF_A_PRODUCT: u32 = 18;

/// What the plan knows of the places of some values.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Scale {
    /// There is no value but null.
    #[default]
    Vacant,
    /// `precision` is what a source or `to_decimal` declares, as long as the values are unchanged.
    Known {
        places: u32,
        precision: Option<u32>,
    },
    Unknown,
    /// Unknown, and computed from a quotient, which may fill every place that a decimal has.
    Unbounded,
}

impl Scale {
    const WHOLE: Self = Self::of(0);

    const fn of(places: u32) -> Self {
        Self::Known { places, precision: None }
    }

    fn declared(Digits { precision, scale }: Digits) -> Self {
        scale.map_or(Self::Unknown, |places| Self::Known { places, precision })
    }

    /// This scale without its declared precision, as a computed or chosen value has it.
    fn changed(self) -> Self {
        if let Self::Known { places, .. } = self { Self::of(places) } else { self }
    }

    fn largest(self, other: Self) -> Self {
        match (self, other) {
            (Self::Vacant, scale) | (scale, Self::Vacant) => scale,
            _ if self == other => self,
            (Self::Known { places: a, .. }, Self::Known { places: b, .. }) => Self::of(a.max(b)),
            (Self::Unbounded, _) | (_, Self::Unbounded) => Self::Unbounded,
            _ => Self::Unknown,
        }
    }

    fn is_known(self) -> bool {
        matches!(self, Self::Vacant | Self::Known { .. })
    }
}

impl Fact for Scale {
    fn join(&mut self, other: &Self) {
        *self = self.largest(*other);
    }
}

/// Marks the expressions of `plan` whose scale is known, and returns the scales of the records of each node. The
/// plan's [types](super::types::infer) have been inferred.
pub fn infer(plan: &mut Plan) -> Vec<Stream<Scale>> {
    let mut scales = Scales::default();
    let ports = dataflow::solve(plan, &mut scales);
    for arena in plan.nodes.iter_mut().flat_map(|node| node.kind.arenas_mut()) {
        let Some(unknown) = scales.unknown.remove(&ptr::from_ref(arena)) else { continue };
        for (id, ty) in (0..).map(ExprId).zip(&mut arena.types) {
            ty.has_known_scale = !unknown.contains(&(id, None));
            ty.known_scale_after =
                (0..ty.steps.len()).map(|step| !unknown.contains(&(id, Some(step)))).collect();
        }
    }
    ports.into_iter().map(|mut ports| ports.swap_remove(0)).collect()
}

/// An expression, or a chain as far as one of its steps.
type Point = (ExprId, Option<usize>);

#[derive(Default)]
struct Scales {
    /// For each arena, by its address, the points whose scale was unknown on any visit.
    unknown: HashMap<*const Arena, HashSet<Point>>,
}

impl Domain for Scales {
    type Fact = Scale;

    fn source_column(&mut self, _: NodeId, source: &Source, column: &SourceColumn) -> Scale {
        let declared = |own: &SourceColumn| {
            let conversion = &own.conversion;
            let of_job = conversion.dialect.as_ref().map_or(Digits::ANY, |dialect| dialect.ty.digits());
            match conversion.ty.innermost().erased() {
                Type::Int => Scale::WHOLE,
                Type::Decimal(_) if of_job.scale.is_some() => Scale::declared(of_job),
                Type::Decimal(_) => {
                    Scale::declared(Digits { precision: conversion.precision, scale: conversion.scale })
                }
                _ => Scale::Unknown,
            }
        };
        source.namesakes(column).map(declared).fold(Scale::Vacant, Scale::largest)
    }

    fn expression(&mut self, arena: &Arena, root: ExprId, names: &Bindings<'_, Scale>) -> Scale {
        let (unknown, (parameters, calls)) = (self.unknown.entry(arena).or_default(), Default::default());
        Inference { arena, names, unknown, parameters, calls }.expression(root)
    }

    fn operation(&mut self, operation: Operation<'_>, operands: &[Scale]) -> Scale {
        use {AggregateFunction as A, WindowFunction as W};
        let argument = operands.first().copied().unwrap_or_default().changed();
        match operation {
            Operation::Constant(value) => of_value(value),
            Operation::Hidden(_) | Operation::Matches => Scale::Unknown,
            Operation::Element => argument,
            Operation::Aggregate(A::Avg | A::WeightedAvg) | Operation::Window(W::Avg) => Scale::Unbounded,
            Operation::Aggregate(A::Rows | A::Count | A::CountDistinct | A::CountIf | A::Groups) => {
                Scale::WHOLE
            }
            Operation::Aggregate(A::Sum | A::Collect) => argument,
            Operation::Aggregate(function) if function.picks_a_value() => argument,
            Operation::Aggregate(_) => argument.largest(Scale::Unknown),
            Operation::Window(function) if function.result(Type::DECIMAL) == Type::Int => Scale::WHOLE,
            // The others that can give a decimal add their argument's values, or pick from them.
            Operation::Window(_) => argument,
        }
    }
}

/// The walk over one expression.
struct Inference<'a> {
    arena: &'a Arena,
    names: &'a Bindings<'a, Scale>,
    unknown: &'a mut HashSet<Point>,
    parameters: HashMap<Local, Scale>,
    /// The result of each function, for each list of arguments that it has met.
    calls: HashMap<(FunctionId, Vec<Scale>), Scale>,
}

impl Inference<'_> {
    fn expression(&mut self, id: ExprId) -> Scale {
        // A module's functions can call each other far deeper than one text can nest.
        let scale = stacker::maybe_grow(64 << 10, 1 << 20, || self.result(id));
        self.note((id, None), self.arena.type_of(id), scale)
    }

    /// An int has no places, however it was computed.
    fn note(&mut self, point: Point, types: TypeSet, scale: Scale) -> Scale {
        let scale = if types == Type::Int.into() { Scale::WHOLE } else { scale };
        if !scale.is_known() {
            self.unknown.insert(point);
        }
        scale
    }

    fn result(&mut self, id: ExprId) -> Scale {
        let expr = &self.arena[id];
        match expr {
            _ if let Some(&named) = self.names.get(expr) => named,
            Expr::Literal(value) => of_value(value),
            Expr::Local(local) if let Some(&parameter) = self.parameters.get(local) => parameter,
            Expr::Negate(operand) => self.largest([*operand]),
            Expr::Chain { first, steps } => {
                let mut scale = self.expression(*first);
                for (index, step) in steps.iter().enumerate() {
                    let after = self.step(scale.changed(), step);
                    scale = self.note((id, Some(index)), self.arena.type_after(id, index), after);
                }
                scale
            }
            Expr::Coalesce(operands) | Expr::Array(operands) => self.largest(operands.iter().copied()),
            Expr::Choose { subject, arms, otherwise } => {
                self.largest(arms.iter().map(|arm| arm.test).chain(*subject));
                self.largest(arms.iter().map(|arm| arm.value).chain(*otherwise))
            }
            Expr::Comprehension { binding, source, condition, item } => {
                let element = self.largest([*source]);
                self.parameters.insert(*binding, element);
                self.largest(*condition);
                self.largest([*item])
            }
            Expr::Call { function, arguments } => self.call(*function, arguments),
            _ => {
                let mut operands = Vec::new();
                expr.push_operands(&mut operands);
                self.largest(operands).largest(Scale::Unknown)
            }
        }
    }

    fn step(&mut self, value: Scale, step: &Step) -> Scale {
        match step {
            Step::Binary(op, right) => match (op, value, self.largest([*right])) {
                (BinaryOp::Divide, ..) => Scale::Unbounded,
                (BinaryOp::Multiply, Scale::Known { places: a, .. }, Scale::Known { places: b, .. }) => {
                    if a + b <= MOST_PLACES_OF_A_PRODUCT { Scale::of(a + b) } else { Scale::Unknown }
                }
                (_, left, right) => left.largest(right),
            },
            Step::Index(index) => {
                self.expression(*index);
                value
            }
            Step::Method(builtin, arguments) => self.method(*builtin, value, arguments),
            Step::Closure { method, it, body } => {
                self.parameters.insert(*it, value);
                let body = self.largest([*body]);
                if matches!(method, Builtin::Map | Builtin::FlatMap) { body } else { value }
            }
            Step::Intrinsic(intrinsic, arguments) => {
                self.largest(arguments.iter().copied());
                match **intrinsic {
                    Intrinsic::Cast(to) => Scale::declared(to.digits()),
                    Intrinsic::Finite => value,
                    _ => Scale::Unknown,
                }
            }
        }
    }

    fn method(&mut self, builtin: Builtin, receiver: Scale, arguments: &[ExprId]) -> Scale {
        use Builtin as B;
        let operands = receiver.largest(self.largest(arguments.iter().copied()));
        let literal = |index: usize| arguments.get(index).map(|&id| int_literal(self.arena, id));
        let places =
            |count: i64| u32::try_from(count.max(0)).ok().filter(|&count| count <= Decimal::MAX_SCALE);
        match builtin {
            B::Ceil | B::Floor => Scale::WHOLE,
            B::Round | B::RoundTo | B::Trunc if let Some(count) = literal(0).unwrap_or(Some(0)) => {
                places(count).map_or(receiver, Scale::of)
            }
            B::ToDecimal | B::TryDecimal
                if let [Some(Some(precision)), Some(Some(scale))] = [0, 1].map(literal) =>
            {
                Scale::declared(Digits { precision: places(precision), scale: places(scale) })
            }
            B::Min | B::Max | B::Clamp | B::Catch => operands,
            B::Abs | B::Debug | B::NullIf => receiver,
            _ if matches!(
                builtin.signature().returns,
                Returns::Element | Returns::Total | Returns::Elements | Returns::Flattened
            ) =>
            {
                receiver
            }
            _ => operands.largest(Scale::Unknown),
        }
    }

    fn call(&mut self, id: FunctionId, arguments: &[ExprId]) -> Scale {
        let call = (id, arguments.iter().map(|&argument| self.expression(argument)).collect::<Vec<_>>());
        if let Some(&result) = self.calls.get(&call) {
            return result;
        }
        let function = &self.arena.functions[id.0 as usize];
        self.parameters.extend(function.parameters.iter().copied().zip(call.1.iter().copied()));
        let result = self.expression(function.body);
        self.calls.insert(call, result);
        result
    }

    fn largest(&mut self, ids: impl IntoIterator<Item = ExprId>) -> Scale {
        ids.into_iter().map(|id| self.expression(id)).fold(Scale::Vacant, Scale::largest).changed()
    }
}

fn of_value(value: &Value) -> Scale {
    match value {
        Value::Null => Scale::Vacant,
        Value::Int(_) => Scale::WHOLE,
        Value::Decimal(value) => Scale::of(value.scale()),
        Value::Array(items) => items.iter().map(of_value).fold(Scale::Vacant, Scale::largest),
        _ => Scale::Unknown,
    }
}

fn int_literal(arena: &Arena, id: ExprId) -> Option<i64> {
    match arena[id] {
        Expr::Literal(Value::Int(value)) => Some(value),
        Expr::Negate(operand) => int_literal(arena, operand)?.checked_neg(),
        _ => None,
    }
}
