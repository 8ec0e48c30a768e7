//! Evaluates a CXL expression for one record, straight from the scalar definitions.

use clinker_plan::expr::{Arena, BinaryOp, Expr, ExprId, Key, Step};
use clinker_plan::{Builtin, Cell, Map, Value};

use super::Scratch;
use super::container::{self, Fold};
use super::operators::{self, ZeroDivisor};
use crate::fault::Outcome;

const TRUE: Value = Value::Bool(true);

/// The plain twin of the engine's evaluator. The compiler evaluates a group's selector with it.
pub struct Interpreter<'a> {
    pub arena: &'a Arena,
    /// Gives the value of a column, or of a `$` name.
    pub read: &'a dyn Fn(&Expr) -> Value,
    /// One value for each of the arena's locals.
    pub locals: &'a mut [Value],
    pub scratch: &'a mut Scratch,
    /// The lines that calls of `debug` have given.
    pub debugged: Vec<String>,
}

impl Interpreter<'_> {
    /// The value of the expression `id`.
    pub fn value(&mut self, id: ExprId) -> Outcome<Value> {
        let arena = self.arena;
        Ok(match &arena[id] {
            Expr::Literal(value) => value.clone(),
            read @ (Expr::Column(_) | Expr::Windowed(_) | Expr::Emitted(_) | Expr::System(_)) => {
                (self.read)(read)
            }
            Expr::Local(local) => self.locals[local.0 as usize].clone(),
            Expr::Negate(operand) => operators::negate((&self.value(*operand)?).into())?.into(),
            Expr::Not(operand) => operators::not((&self.value(*operand)?).into()).into(),
            Expr::Chain { first, steps } => {
                steps.iter().try_fold(self.value(*first)?, |value, step| self.step(value, step))?
            }
            Expr::Coalesce(choices) => {
                let mut values = choices.iter().map(|&choice| self.value(choice));
                values.find(|value| *value != Ok(Value::Null)).unwrap_or(Ok(Value::Null))?
            }
            Expr::Choose { subject, arms, otherwise } => {
                let subject = subject.map_or(Ok(TRUE), |subject| self.value(subject))?;
                for arm in arms {
                    if operators::equal((&subject).into(), (&self.value(arm.test)?).into())? {
                        return self.value(arm.value);
                    }
                }
                otherwise.map_or(Ok(Value::Null), |otherwise| self.value(otherwise))?
            }
            Expr::Array(items) => self.values(items)?.into(),
            Expr::Map(entries) => self.map(entries)?.into(),
            Expr::Comprehension { binding, source, condition, item } => {
                let (source, mut items) = (self.value(*source)?, Vec::new());
                for element in container::comprehension_source((&source).into())? {
                    self.locals[binding.0 as usize] = element.clone();
                    let test = condition.map_or(Ok(TRUE), |condition| self.value(condition))?;
                    if container::comprehension_test((&test).into())? {
                        items.push(self.value(*item)?);
                    }
                }
                items.into()
            }
            Expr::Call { function, arguments } => {
                let function = &arena.functions[function.0 as usize];
                for (parameter, value) in function.parameters.iter().zip(self.values(arguments)?) {
                    self.locals[parameter.0 as usize] = value;
                }
                self.value(function.body)?
            }
        })
    }

    fn values(&mut self, ids: &[ExprId]) -> Outcome<Vec<Value>> {
        ids.iter().map(|&id| self.value(id)).collect()
    }

    fn map(&mut self, entries: &[(Key, ExprId)]) -> Outcome<Map> {
        let mut pairs = Vec::new();
        for (key, value) in entries {
            let key = match key {
                Key::Written(name) => name.clone().into(),
                Key::Computed(key) => self.value(*key)?,
            };
            pairs.push((key, self.value(*value)?));
        }
        let mut map = Map::default();
        for (key, value) in pairs {
            container::add_entry(&mut map, container::computed_key((&key).into())?, value)?;
        }
        Ok(map)
    }

    fn step(&mut self, value: Value, step: &Step) -> Outcome<Value> {
        let receiver = Cell::from(&value);
        Ok(match (step, &value) {
            (Step::Binary(BinaryOp::And, _), Value::Bool(false))
            | (Step::Binary(BinaryOp::Or, _), Value::Bool(true))
            | (Step::Index(_), Value::Null) => value,
            (Step::Binary(op, right), _) => {
                let right = self.value(*right)?;
                operators::binary(*op, receiver, (&right).into(), ZeroDivisor::Fails, self.scratch)?.into()
            }
            (Step::Index(index), _) => operators::index(receiver, (&self.value(*index)?).into()).into(),
            (Step::Method(builtin, arguments), _) => {
                let arguments = self.values(arguments)?;
                let cells: Vec<Cell<'_>> = arguments.iter().map(Cell::from).collect();
                if *builtin == Builtin::Debug {
                    self.debugged.push(super::text::debug_line(receiver, cells.first().copied()));
                }
                super::method(*builtin, receiver, &cells, self.scratch)?.into()
            }
            (Step::Intrinsic(..), _) => unreachable!("no CXL has this step"),
            (Step::Closure { method, it, body }, Value::Array(elements)) => {
                let mut fold = Fold::new(*method);
                for element in elements.iter() {
                    self.locals[it.0 as usize] = element.clone();
                    if fold.step(element, self.value(*body)?)?.is_break() {
                        break;
                    }
                }
                fold.finish()
            }
            (Step::Closure { .. }, _) => Value::Null,
        })
    }
}
