//! Infers a sound type for every expression and every column: a run-time value is null, or has a type of its
//! [`TypeSet`].
//!
//! The checker cannot do this. The language lets `any` and an int stand for other types unconverted, and a node's
//! check does not see what later nodes write to a variable. The rules here are the checker's, applied to each
//! combination of types that the operands can have.

use std::ptr;

use foldhash::HashMap;

use super::dataflow::{self, Bindings, Domain, Fact, Operation};
use crate::expr::{Arena, BinaryOp, Expr, ExprId, ExprType, FunctionId, Intrinsic, Key, Local, Step, System};
use crate::operators::{AggregateFunction, WindowFunction};
use crate::source::{Source, SourceColumn};
use crate::{Accepts, Builtin, NodeId, Plan, Returns, Type, TypeSet, Variable};

/// Fills in [`Arena::types`] and [`Node::column_types`](crate::Node::column_types) throughout `plan`.
pub fn infer(plan: &mut Plan) {
    let mut types = Types { vars: &plan.vars, arenas: HashMap::default() };
    let (ports, mut arenas) = (dataflow::solve(plan, &mut types), types.arenas);
    for (node, mut ports) in plan.nodes.iter_mut().zip(ports) {
        node.column_types = ports.swap_remove(0).columns;
        for arena in node.kind.arenas_mut() {
            arena.types = arenas.remove(&ptr::from_ref(arena)).unwrap_or_else(|| unreached(arena));
        }
    }
}

fn unreached(arena: &Arena) -> Vec<ExprType> {
    vec![ExprType::default(); arena.exprs.len()]
}

impl Fact for TypeSet {
    fn join(&mut self, other: &Self) {
        *self = *self | *other;
    }
}

struct Types<'p> {
    vars: &'p [Variable],
    /// What has been found for each arena of the plan, by its address.
    arenas: HashMap<*const Arena, Vec<ExprType>>,
}

impl Domain for Types<'_> {
    type Fact = TypeSet;

    fn source_column(&mut self, _: NodeId, source: &Source, column: &SourceColumn) -> TypeSet {
        source
            .namesakes(column)
            .map(|own| (own.multiple, TypeSet::from(own.conversion.ty)))
            .map(|(is_multiple, types)| if is_multiple { types.in_array() } else { types })
            .collect()
    }

    fn expression(&mut self, arena: &Arena, root: ExprId, names: &Bindings<'_, TypeSet>) -> TypeSet {
        let found = self.arenas.entry(arena).or_insert_with(|| unreached(arena));
        let (parameters, calls) = Default::default();
        Inference { arena, names, vars: self.vars, found, parameters, calls }.expression(root)
    }

    fn operation(&mut self, operation: Operation<'_>, operands: &[TypeSet]) -> TypeSet {
        match (operation, operands) {
            (Operation::Constant(value), _) => value.ty().into(),
            (Operation::Hidden(field), _) => field.ty.into(),
            (Operation::Element, _) => operands[0].elements(),
            (Operation::Matches, _) => TypeSet::from(Type::MAP).in_array(),
            (Operation::Aggregate(AggregateFunction::Collect), &[values])
            | (Operation::Window(WindowFunction::Collect | WindowFunction::Distinct), &[values]) => {
                values.in_array()
            }
            (Operation::Aggregate(AggregateFunction::Groups), _) => {
                [Type::Int, Type::ARRAY].into_iter().collect()
            }
            (Operation::Aggregate(function @ AggregateFunction::WeightedAvg), &[values, weights]) => {
                pairs(numbers(values), numbers(weights)).map(|(v, w)| function.result(&[v, w])).collect()
            }
            (
                Operation::Aggregate(
                    function @ (AggregateFunction::Sum
                    | AggregateFunction::Avg
                    | AggregateFunction::Percentile),
                ),
                &[values],
            ) => numbers(values).iter().map(|ty| function.result(&[ty])).collect(),
            (Operation::Aggregate(function), &[values, ..]) if function.picks_a_value() => values,
            (Operation::Aggregate(function), _) => function.result(&[]).into(),
            (Operation::Window(function), _) => {
                let argument = operands.first().copied().unwrap_or_default();
                match function.result(Type::Any) {
                    Type::Any => argument.iter().map(|ty| function.result(ty)).collect(),
                    fixed => fixed.into(),
                }
            }
        }
    }
}

/// The walk over one expression.
struct Inference<'a> {
    arena: &'a Arena,
    names: &'a Bindings<'a, TypeSet>,
    vars: &'a [Variable],
    /// By expression. One that is reached more than once has the union.
    found: &'a mut [ExprType],
    /// The types of functions' parameters, and of the names that closures and comprehensions bind.
    parameters: HashMap<Local, TypeSet>,
    /// The result of each function, for each list of arguments that it has met.
    calls: HashMap<(FunctionId, Vec<TypeSet>), TypeSet>,
}

impl Inference<'_> {
    fn expression(&mut self, id: ExprId) -> TypeSet {
        // A module's functions can call each other far deeper than one text can nest.
        let result = stacker::maybe_grow(64 << 10, 1 << 20, || self.result(id));
        self.found[id.0 as usize].result.join(&result);
        result
    }

    fn result(&mut self, id: ExprId) -> TypeSet {
        let expr = &self.arena[id];
        match expr {
            _ if let Some(&named) = self.names.get(expr) => named,
            Expr::Literal(value) => value.ty().into(),
            Expr::Local(local) if let Some(&parameter) = self.parameters.get(local) => parameter,
            Expr::Local(_) | Expr::Column(_) | Expr::Emitted(_) | Expr::Windowed(_) => TypeSet::ANY,
            Expr::System(system) => self.system(system).into(),
            Expr::Negate(operand) => numbers(self.expression(*operand)),
            Expr::Not(operand) => self.given([*operand], Type::Bool),
            Expr::Chain { first, steps } => {
                let mut value = self.expression(*first);
                self.found[id.0 as usize].steps.resize(steps.len(), TypeSet::default());
                for (index, step) in steps.iter().enumerate() {
                    value = self.step(value, step);
                    self.found[id.0 as usize].steps[index].join(&value);
                }
                value
            }
            Expr::Coalesce(choices) => self.union(choices.iter().copied()),
            Expr::Choose { subject, arms, otherwise } => {
                self.union(arms.iter().map(|arm| arm.test).chain(*subject));
                self.union(arms.iter().map(|arm| arm.value).chain(*otherwise))
            }
            Expr::Array(items) => self.union(items.iter().copied()).in_array(),
            Expr::Map(entries) => {
                let computed = |key: &Key| if let Key::Computed(key) = key { Some(*key) } else { None };
                let operands =
                    entries.iter().flat_map(|(key, value)| computed(key).into_iter().chain([*value]));
                self.given(operands, Type::MAP)
            }
            Expr::Comprehension { binding, source, condition, item } => {
                let elements = self.expression(*source).elements();
                self.parameters.insert(*binding, elements);
                self.union(*condition);
                self.expression(*item).in_array()
            }
            Expr::Call { function, arguments } => self.call(*function, arguments),
        }
    }

    fn step(&mut self, value: TypeSet, step: &Step) -> TypeSet {
        use BinaryOp::{Add, Divide, Multiply, Remainder, Subtract};
        match step {
            Step::Binary(op @ (Add | Subtract | Multiply | Divide | Remainder), right) => {
                let unified =
                    pairs(value, self.expression(*right)).filter_map(|(left, right)| left.unify(right));
                unified.filter(|&ty| ty.is_number() || (ty == Type::String && *op == Add)).collect()
            }
            Step::Binary(_, right) => self.given([*right], Type::Bool),
            Step::Index(index) if value.admits(Type::MAP) => self.given([*index], Type::Any),
            Step::Index(index) => self.given([*index], Type::Null) | value.elements(),
            Step::Method(builtin, arguments) => {
                method(*builtin, value, self.union(arguments.iter().copied()))
            }
            Step::Closure { method: builtin, it, body } => {
                self.parameters.insert(*it, value.elements());
                method(*builtin, value, self.expression(*body))
            }
            Step::Intrinsic(intrinsic, arguments) => {
                self.union(arguments.iter().copied());
                match &**intrinsic {
                    Intrinsic::Cast(to) => to.held_as().into(),
                    Intrinsic::Finite => value,
                    Intrinsic::ComparableWith => value | Type::Float.into(),
                    Intrinsic::Text(_) | Intrinsic::Replace { .. } => Type::String.into(),
                    Intrinsic::Like { .. } | Intrinsic::Find => Type::Bool.into(),
                    Intrinsic::Split { .. } => Type::ARRAY.into(),
                }
            }
        }
    }

    fn call(&mut self, id: FunctionId, arguments: &[ExprId]) -> TypeSet {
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

    fn system(&self, system: &System) -> Type {
        use System::*;
        match system {
            Now | StartTime | SourceModified => Type::DateTime,
            PipelineName | ExecutionId | BatchId | SourceName | SourceFile | SourceBatch => Type::String,
            Secret(_) => Type::String,
            TotalCount | OkCount | DeadLetterCount | FilteredCount | DistinctCount | SourceRow => Type::Int,
            SourceSize => Type::Int,
            Var(name) => self.vars.iter().find(|var| var.name == *name).map_or(Type::Any, |var| var.ty),
            Doc { .. } => Type::Any,
            // The walk has not met its writer yet, and will come round again.
            Variable(..) | InputVariable { .. } => Type::Null,
        }
    }

    fn union(&mut self, ids: impl IntoIterator<Item = ExprId>) -> TypeSet {
        ids.into_iter().map(|id| self.expression(id)).collect()
    }

    /// Infers the types of `operands`, on which the `result` does not depend.
    fn given(&mut self, operands: impl IntoIterator<Item = ExprId>, result: Type) -> TypeSet {
        self.union(operands);
        result.into()
    }
}

/// The result of a method. It is null for a receiver that the method does not accept.
fn method(builtin: Builtin, receiver: TypeSet, arguments: TypeSet) -> TypeSet {
    let signature = builtin.signature();
    let operands = match signature.returns {
        Returns::Always(ty) => return ty.into(),
        Returns::Element => return receiver.elements(),
        Returns::Total => return numbers(receiver.elements()),
        Returns::Elements => return receiver.elements().in_array(),
        Returns::Mapped => return arguments.in_array(),
        Returns::Flattened => {
            let items = if signature.takes_closure() { arguments } else { receiver.elements() };
            return (items.without_arrays() | items.elements()).in_array();
        }
        Returns::Receiver if signature.receiver == Accepts::Any => return receiver,
        // It stands in for the `trunc` of a number, too.
        Returns::Receiver if builtin == Builtin::TruncTime => return receiver,
        Returns::Either => return receiver | arguments,
        Returns::Receiver | Returns::Whole => receiver,
        Returns::Power => {
            let powers = pairs(numbers(receiver), numbers(arguments));
            return powers.filter_map(|(base, exponent)| signature.result(base, &[exponent])).collect();
        }
        // These give one of their operands, unconverted.
        Returns::Unified => receiver | arguments,
    };
    operands
        .iter()
        .filter(|&ty| signature.receiver.admits(ty))
        .filter_map(|ty| signature.result(ty, &[]))
        .collect()
}

fn numbers(types: TypeSet) -> TypeSet {
    types.iter().filter(|ty| ty.is_number()).collect()
}

fn pairs(left: TypeSet, right: TypeSet) -> impl Iterator<Item = (Type, Type)> {
    left.iter().flat_map(move |left| right.iter().map(move |right| (left, right)))
}
