//! Random programs. They are well typed, with values of any type coming in through `any`.

use clinker_plan::expr::{
    Action, Arena, Arm, BinaryOp, Expr, ExprId, Function, FunctionId, Key, Local, Program, Scope, Site,
    Statement, Step, System,
};
use clinker_plan::node::Transform;
use clinker_plan::{Accepts, Builtin, Field, Level, Place, Schema, Slot, Type, Value, Variable};
use fastrand::Rng;

use super::samples::{self, TYPES, pick};

pub const VARIABLE: &str = "seen";
const NEW_COLUMNS: usize = 4;
const NUMBERS: [Type; 3] = [Type::Int, Type::Float, Type::DECIMAL];

/// A transform of records of [`TYPES`], and its output.
pub fn transform(rng: &mut Rng) -> (Transform, Schema) {
    let reads_variable = rng.u8(..6) == 0;
    let mut generator =
        Generator { rng, arena: Arena::default(), scope: Vec::new(), lines: 0, reads_variable };
    let statements = generator.statements(0);
    let transform = Transform {
        window: None,
        program: Program { arena: generator.arena, statements },
        new_columns: vec![Value::Null; NEW_COLUMNS],
        max_expansion: 5,
        declares: vec![(
            Scope::Pipeline,
            Variable { name: VARIABLE.into(), ty: Type::Int, default: Value::Int(0), required: false },
        )],
        validations: Vec::new(),
        log: Vec::new(),
    };
    let field =
        |slot| Field { name: format!("c{slot}").into(), ty: Type::Any, nullable: true, hidden: false };
    (transform, Schema { fields: (0..TYPES.len() + NEW_COLUMNS).map(field).collect(), open: false })
}

struct Generator<'a> {
    rng: &'a mut Rng,
    arena: Arena,
    scope: Vec<(Local, Type)>,
    lines: u32,
    reads_variable: bool,
}

impl Generator<'_> {
    fn statements(&mut self, nesting: u32) -> Vec<Statement> {
        let (outer, count) = (self.scope.len(), self.rng.usize(1..[6, 4, 3][nesting as usize]));
        let statement = |_| {
            self.lines += 1;
            let site = Site { offset: 0, place: Place { file: 0, line: self.lines } };
            Statement { action: self.action(nesting), site }
        };
        let statements = (0..count).map(statement).collect();
        self.scope.truncate(outer);
        statements
    }

    fn action(&mut self, nesting: u32) -> Action {
        let (ty, depth) = (pick(self.rng, &TYPES), self.rng.u32(1..4));
        match self.rng.u8(..24) {
            0..=2 => {
                let value = self.expr(ty, depth);
                Action::Let(self.declare(ty), value)
            }
            3 if nesting == 0 => Action::Filter(self.expr(Type::Bool, depth)),
            4 if nesting == 0 => Action::Distinct((0..self.rng.u8(..3)).map(|_| self.leaf(ty)).collect()),
            5 => {
                let guard = self.rng.bool().then(|| self.expr(Type::Bool, 1));
                Action::Trace { level: Level::Info, guard, message: self.expr(ty, depth) }
            }
            6 => Action::Assign(Scope::Pipeline, VARIABLE.into(), self.expr(Type::Int, depth)),
            7 => Action::Evaluate(self.expr(ty, depth)),
            8 | 9 if nesting < 2 => {
                let (source, outer) = (self.expr(Type::ARRAY, 1), self.rng.bool());
                let (binding, body) = self.within(|this| this.statements(nesting + 1));
                Action::Each { binding, source, outer, body }
            }
            _ => Action::Emit(self.output_slot(), self.expr(ty, depth)),
        }
    }

    fn expr(&mut self, ty: Type, depth: u32) -> ExprId {
        let Some(depth) = depth.checked_sub(1) else { return self.leaf(ty) };
        let expr = match (self.rng.u8(..16), ty) {
            (0, _) => return self.leaf(ty),
            (1, _) => Expr::Coalesce((0..self.rng.usize(2..4)).map(|_| self.expr(ty, depth)).collect()),
            (2 | 3, _) => self.choice(ty, depth),
            (4, _) => self.call(ty, depth),
            (5..=9, _) | (_, Type::Date | Type::DateTime | Type::Timestamp | Type::Time | Type::Bytes) => {
                self.method(ty, depth)
            }
            (10, Type::Bool) => Expr::Not(self.expr(ty, depth)),
            (10, Type::Int | Type::Float | Type::Decimal(_)) => Expr::Negate(self.expr(ty, depth)),
            (10..=12, Type::Array(_)) => self.comprehension(depth),
            (_, Type::Array(_)) => {
                Expr::Array((0..self.rng.usize(..4)).map(|_| self.expr(Type::Any, depth)).collect())
            }
            (_, Type::Map(..)) => {
                let computed = Key::Computed(self.expr(Type::String, depth));
                let keys = [Key::Written("a".into()), computed].into_iter().take(self.rng.usize(..3));
                Expr::Map(keys.map(|key| (key, self.expr(Type::Any, depth))).collect())
            }
            (10..=12, Type::Any) => {
                let (container, index) =
                    pick(self.rng, &[(Type::ARRAY, Type::Int), (Type::MAP, Type::String)]);
                Expr::Chain {
                    first: self.expr(container, depth),
                    steps: vec![Step::Index(self.expr(index, depth))],
                }
            }
            (_, Type::Any) => {
                let ty = pick(self.rng, &TYPES);
                return self.expr(ty, depth + 1);
            }
            _ => self.operators(ty, depth),
        };
        self.arena.push(expr)
    }

    fn leaf(&mut self, ty: Type) -> ExprId {
        let locals = self.scope.iter().filter(|(_, own)| *own == ty || *own == Type::Any);
        let locals: Vec<Local> = locals.map(|&(local, _)| local).collect();
        let column = |ty| Expr::Column(Slot(TYPES.iter().position(|own| *own == ty).unwrap() as u32));
        let expr = match self.rng.u8(..32) {
            0 => Expr::Literal(Value::Null),
            1 => column(Type::Any),
            2 => Expr::Emitted(self.output_slot()),
            3 if ty == Type::Int => Expr::System(System::SourceRow),
            4..=9 if self.reads_variable && ty.is_number() => {
                Expr::System(System::Variable(Scope::Pipeline, VARIABLE.into()))
            }
            4..=13 if !locals.is_empty() => Expr::Local(pick(self.rng, &locals)),
            14..=21 => Expr::Literal(samples::value(self.rng, ty)),
            _ => column(ty),
        };
        self.arena.push(expr)
    }

    fn operators(&mut self, ty: Type, depth: u32) -> Expr {
        use BinaryOp::*;
        let (operators, operand): (&[BinaryOp], _) = match ty {
            Type::Bool if self.rng.u8(..3) == 0 => (&[And, Or], ty),
            Type::Bool => {
                (&[Equal, NotEqual, Less, LessOrEqual, Greater, GreaterOrEqual], pick(self.rng, &TYPES))
            }
            Type::String => (&[Add], ty),
            _ => (&[Add, Subtract, Multiply, Divide, Remainder], ty),
        };
        let count = if operand == ty { self.rng.usize(1..3) } else { 1 };
        let first = self.unifying(operand, depth);
        let steps =
            (0..count).map(|_| Step::Binary(pick(self.rng, operators), self.unifying(operand, depth)));
        Expr::Chain { first, steps: steps.collect() }
    }

    fn unifying(&mut self, ty: Type, depth: u32) -> ExprId {
        let ty = if ty.is_number() && self.rng.u8(..4) == 0 { Type::Int } else { ty };
        self.expr(ty, depth)
    }

    fn choice(&mut self, ty: Type, depth: u32) -> Expr {
        let tested = self.rng.bool().then(|| pick(self.rng, &TYPES));
        let subject = tested.map(|ty| self.expr(ty, depth));
        let arms = (0..self.rng.usize(1..4))
            .map(|_| Arm {
                test: self.expr(tested.unwrap_or(Type::Bool), depth),
                value: self.unifying(ty, depth),
            })
            .collect();
        Expr::Choose { subject, arms, otherwise: (self.rng.u8(..4) > 0).then(|| self.expr(ty, depth)) }
    }

    fn method(&mut self, ty: Type, depth: u32) -> Expr {
        let (builtin, receiver) = loop {
            let (builtin, receiver) = (pick(self.rng, Builtin::ALL), pick(self.rng, &TYPES));
            let signature = builtin.signature();
            if signature.receiver.admits(receiver) && signature.result(receiver, &[]) == Some(ty) {
                break (builtin, receiver);
            }
        };
        let (signature, first) = (builtin.signature(), self.expr(receiver, depth));
        if signature.takes_closure() {
            let result = pick(self.rng, &[Type::Bool, Type::Bool, Type::Any]);
            let (it, body) = self.within(|this| this.expr(result, depth + 1));
            return Expr::Chain { first, steps: vec![Step::Closure { method: builtin, it, body }] };
        }
        let (least, most) = signature.arity();
        let arguments = (0..self.rng.usize(least..=most.unwrap_or(3))).map(|index| {
            let ty = match signature.parameter(index).unwrap().accepts {
                Accepts::Int => Type::Int,
                Accepts::Clock => receiver,
                Accepts::Ordered if receiver.is_temporal() => receiver,
                Accepts::Time => Type::Time,
                Accepts::Number | Accepts::Ordered => {
                    pick(self.rng, &NUMBERS).unify(receiver).unwrap_or(Type::Int)
                }
                Accepts::Date => pick(self.rng, &[Type::Date, Type::DateTime]),
                Accepts::Map => Type::MAP,
                Accepts::Any => Type::Any,
                _ => Type::String,
            };
            // Large counts would only make the test slow.
            self.expr(ty, if ty == Type::Int { 0 } else { depth })
        });
        Expr::Chain { first, steps: vec![Step::Method(builtin, arguments.collect())] }
    }

    fn comprehension(&mut self, depth: u32) -> Expr {
        let source = self.expr(Type::ARRAY, depth);
        let (binding, (condition, item)) = self.within(|this| {
            (this.rng.bool().then(|| this.expr(Type::Bool, depth)), this.expr(Type::Any, depth))
        });
        Expr::Comprehension { binding, source, condition, item }
    }

    fn call(&mut self, ty: Type, depth: u32) -> Expr {
        let arguments = vec![self.expr(ty, depth)];
        let (parameter, body) = self.within(|this| this.expr(ty, depth));
        self.arena.functions.push(Function {
            parameters: vec![parameter],
            body,
            module: "m".into(),
            offset: 0,
        });
        Expr::Call { function: FunctionId(self.arena.functions.len() as u32 - 1), arguments }
    }

    /// Makes something with a new binding in scope.
    fn within<T>(&mut self, make: impl FnOnce(&mut Self) -> T) -> (Local, T) {
        let made = (self.declare(Type::Any), make(self));
        self.scope.pop();
        made
    }

    fn declare(&mut self, ty: Type) -> Local {
        self.arena.locals += 1;
        self.scope.push((Local(self.arena.locals - 1), ty));
        Local(self.arena.locals - 1)
    }

    /// The last input column, or a new one.
    fn output_slot(&mut self) -> Slot {
        Slot((TYPES.len() + self.rng.usize(..=NEW_COLUMNS) - 1) as u32)
    }
}
