//! Constant folding: an expression that has one value for the whole run becomes a literal, which later passes and
//! readers can reason about. One that fails is left to fail for each record that reaches it.

use clinker_plan::expr::{Action, Arena, BinaryOp, Expr, ExprId, Local, Statement, Step, System, flatten};
use clinker_plan::{Builtin, Cell, NodeId, NodeKind, Plan, Value};
use clinker_semantics::scalar::operators::{self, ZeroDivisor};
use clinker_semantics::scalar::{self, Scratch, intrinsics};
use foldhash::HashMap;

use super::{Change, counted};
use crate::context::{Hints, Options, Variables};

/// Longer text is not folded, which keeps a run's start quick whatever a branch that is never taken holds.
const MAX_TEXT_BYTES: usize = 1 << 10;

pub fn fold(plan: &mut Plan, _: &mut Hints, options: &Options) -> Vec<Change> {
    // A run whose variables do not convert is about to be refused.
    let Ok(variables) = Variables::new(plan, options) else { return Vec::new() };
    let mut folder = Folder { variables, scratch: Scratch::default() };
    let mut changes = Vec::new();
    for (id, node) in (0..).map(NodeId).zip(&mut plan.nodes) {
        let program = match &mut node.kind {
            NodeKind::Transform(transform) => {
                Some((&mut transform.program.arena, lets(&transform.program.statements)))
            }
            NodeKind::Combine(combine) => Some((&mut combine.body.arena, lets(&combine.body.statements))),
            NodeKind::Aggregate(aggregate) => {
                Some((&mut aggregate.summary.arena, lets(&aggregate.summary.per_row)))
            }
            _ => None,
        };
        let mut count = program.map_or(0, |(arena, lets)| folder.arena(arena, &lets));
        for arena in node.kind.arenas_mut() {
            count += folder.arena(arena, &Lets::default());
        }
        if count > 0 {
            changes.push((id, format!("computes {} before the run", counted(count, "expression"))));
        }
    }
    changes
}

/// The expression that each `let` binds.
type Lets = HashMap<Local, ExprId>;

fn lets(statements: &[Statement]) -> Lets {
    let binding =
        |action: &Action| if let Action::Let(local, id) = *action { Some((local, id)) } else { None };
    flatten(statements).filter_map(binding).collect()
}

struct Folder {
    variables: Variables,
    scratch: Scratch,
}

impl Folder {
    /// Returns how many expressions it folded. Operands come first, so one walk is enough.
    fn arena(&mut self, arena: &mut Arena, lets: &Lets) -> usize {
        let mut count = 0;
        for index in 0..arena.exprs.len() {
            if let Some(value) = self.value(arena, &arena.exprs[index], lets).filter(is_small) {
                arena.exprs[index] = Expr::Literal(value);
                count += 1;
            }
        }
        count
    }

    fn value(&mut self, arena: &Arena, expr: &Expr, lets: &Lets) -> Option<Value> {
        match expr {
            Expr::System(System::Var(name)) => Some(self.variables.var(name).clone()),
            Expr::Local(local) => literal(arena, *lets.get(local)?).cloned(),
            Expr::Call { function, arguments } if arguments.is_empty() => {
                literal(arena, arena.functions[function.0 as usize].body).cloned()
            }
            Expr::Negate(operand) => {
                operators::negate(literal(arena, *operand)?.into()).ok().map(Value::from)
            }
            Expr::Not(operand) => Some(operators::not(literal(arena, *operand)?.into()).into()),
            Expr::Chain { first, steps } => {
                steps.iter().try_fold(literal(arena, *first)?.clone(), |value, step| {
                    self.step(arena, &value, step).filter(is_small)
                })
            }
            _ => None,
        }
    }

    fn step(&mut self, arena: &Arena, value: &Value, step: &Step) -> Option<Value> {
        let (scratch, value) = (&mut self.scratch, Cell::from(value));
        let cells = |ids: &[ExprId]| -> Option<Vec<Cell<'_>>> {
            ids.iter().map(|&id| literal(arena, id).map(Cell::from)).collect()
        };
        match step {
            Step::Binary(op, right) => {
                let right = Cell::from(literal(arena, *right)?);
                // Nodes differ in what a zero divisor does.
                let [strict, lenient] = [ZeroDivisor::Fails, ZeroDivisor::GivesNull]
                    .map(|zero| operators::binary(*op, value, right, zero, scratch).ok().map(Value::from));
                let result = strict.filter(|strict| Some(strict) == lenient.as_ref())?;
                // So do sums, by whether the plan knows their scale.
                if let (BinaryOp::Add | BinaryOp::Subtract, Value::Decimal(_)) = (op, &result) {
                    let exact = operators::exact_sum(*op, value, right, scratch).ok().map(Value::from);
                    return exact.filter(|exact| *exact == result);
                }
                Some(result)
            }
            // The first logs, and the others can make any amount of text.
            Step::Method(
                Builtin::Debug | Builtin::Repeat | Builtin::PadLeft | Builtin::PadRight | Builtin::Format,
                _,
            ) => None,
            Step::Method(method, arguments) => {
                scalar::method(*method, value, &cells(arguments)?, scratch).ok().map(Value::from)
            }
            Step::Intrinsic(operation, arguments) => {
                let operands = [vec![value], cells(arguments)?].concat();
                intrinsics::apply(operation, &operands, scratch).ok().map(Value::from)
            }
            Step::Index(_) | Step::Closure { .. } => None,
        }
    }
}

fn literal(arena: &Arena, id: ExprId) -> Option<&Value> {
    if let Expr::Literal(value) = &arena[id] { Some(value).filter(|value| is_small(value)) } else { None }
}

fn is_small(value: &Value) -> bool {
    match value {
        Value::String(text) => text.len() <= MAX_TEXT_BYTES,
        Value::Bytes(bytes) => bytes.len() <= MAX_TEXT_BYTES,
        Value::Array(_) | Value::Map(_) => false,
        _ => true,
    }
}
