//! The plain twin: a program run on one record at a time, straight from the scalar definitions.

use clinker_plan::expr::{Action, BinaryOp, Expr, ExprId, Key, Local, Statement, Step, System, has_block};
use clinker_plan::node::Transform;
use clinker_plan::{Builtin, Cell, Level, Map, Schema, Value};
use clinker_semantics::fault::{FaultSite, Outcome};
use clinker_semantics::order::compare;
use clinker_semantics::scalar::container::{self, Fold};
use clinker_semantics::scalar::{self, Scratch, operators};

use crate::eval::ZeroDivisor;
use crate::nodes::transform::execution::{elements_of, too_many_records};

const TRUE: Value = Value::Bool(true);

/// What became of one input record.
#[derive(Clone, Debug, PartialEq)]
pub struct Verdict {
    pub records: Outcome<Vec<Vec<Value>>>,
    pub lines: Vec<String>,
}

pub struct Plain<'a> {
    transform: &'a Transform,
    schema: &'a Schema,
    scratch: Scratch,
    pub variable: Value,
    /// The keys that `distinct` has seen, each with the line of its statement.
    seen: Vec<(u32, Value)>,
    record: Record,
}

#[derive(Default)]
struct Record {
    row: i64,
    input: Vec<Value>,
    output: Vec<Value>,
    locals: Vec<Value>,
    blame: FaultSite,
    yielded: Vec<Vec<Value>>,
    lines: Vec<String>,
}

impl<'a> Plain<'a> {
    pub fn new(transform: &'a Transform, schema: &'a Schema) -> Self {
        let (scratch, seen, record) = Default::default();
        Self { transform, schema, scratch, variable: transform.declares[0].1.default.clone(), seen, record }
    }

    pub fn run(&mut self, input: &[Value], row: i64) -> Verdict {
        let program = &self.transform.program;
        let (output, locals) =
            ([input, &self.transform.new_columns].concat(), vec![Value::Null; program.arena.locals as usize]);
        self.record = Record { row, input: input.to_vec(), output, locals, ..Record::default() };
        let kept = self.statements(&program.statements);
        let Record { output, blame, yielded, lines, .. } = std::mem::take(&mut self.record);
        let records = match kept {
            Ok(false) => Ok(Vec::new()),
            Ok(true) => Ok(if has_block(&program.statements) { yielded } else { vec![output] }),
            Err(mut fault) => {
                fault.blame = blame;
                Err(fault)
            }
        };
        Verdict { records, lines }
    }

    /// Whether the record is kept.
    fn statements(&mut self, statements: &[Statement]) -> Outcome<bool> {
        for Statement { action, site } in statements {
            self.record.blame = FaultSite { place: site.place, field: None };
            match action {
                Action::Let(local, value) => self.record.locals[local.0 as usize] = self.value(*value)?,
                Action::Emit(slot, value) => {
                    self.record.blame.field = Some(self.schema.field(*slot).name.clone());
                    self.record.output[slot.index()] = self.value(*value)?;
                }
                Action::Assign(_, name, value) => {
                    self.record.blame.field = Some(name.clone());
                    self.variable = self.value(*value)?;
                }
                Action::Each { binding, source, outer, body } => {
                    self.each(*binding, *source, *outer, body)?
                }
                Action::Filter(condition) if self.value(*condition)? == TRUE => {}
                Action::Distinct(keys) if self.is_first(site.place.line, keys)? => {}
                Action::Filter(_) | Action::Distinct(_) => return Ok(false),
                Action::Trace { level, guard, message } => {
                    if guard.map_or(Ok(TRUE), |guard| self.value(guard))? == TRUE {
                        let message = self.value(*message)?;
                        self.log(*level, message.to_string());
                    }
                }
                Action::Evaluate(value) => drop(self.value(*value)?),
            }
        }
        Ok(true)
    }

    fn each(&mut self, binding: Local, source: ExprId, outer: bool, body: &[Statement]) -> Outcome<()> {
        let (source, output, blame) =
            (self.value(source)?, self.record.output.clone(), self.record.blame.clone());
        for element in elements_of((&source).into(), outer)? {
            self.record.locals[binding.0 as usize] = element.clone();
            self.statements(body)?;
            let record = std::mem::replace(&mut self.record.output, output.clone());
            self.record.yielded.extend((!has_block(body)).then_some(record));
            if self.record.yielded.len() as u64 > self.transform.max_expansion {
                self.record.blame = blame;
                return Err(too_many_records(self.transform.max_expansion));
            }
        }
        Ok(())
    }

    fn is_first(&mut self, line: u32, keys: &[ExprId]) -> Outcome<bool> {
        let values = keys.iter().map(|&key| self.value(key)).collect::<Outcome<Vec<_>>>()?;
        let key = Value::from(if keys.is_empty() { self.record.input.clone() } else { values });
        let is_same =
            |(own, seen): &(u32, Value)| *own == line && compare(seen.into(), (&key).into()).is_eq();
        let is_first = !self.seen.iter().any(is_same);
        self.seen.push((line, key));
        Ok(is_first)
    }

    fn log(&mut self, level: Level, message: String) {
        self.record.lines.push(format!("{}: in, row {}: {message}", level.name(), self.record.row));
    }

    fn value(&mut self, id: ExprId) -> Outcome<Value> {
        let arena = &self.transform.program.arena;
        Ok(match &arena[id] {
            Expr::Literal(value) => value.clone(),
            Expr::Column(slot) | Expr::Windowed(slot) => self.record.input[slot.index()].clone(),
            Expr::Emitted(slot) => self.record.output[slot.index()].clone(),
            Expr::Local(local) => self.record.locals[local.0 as usize].clone(),
            Expr::System(System::SourceRow) => self.record.row.into(),
            Expr::System(_) => self.variable.clone(),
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
                    self.record.locals[binding.0 as usize] = element.clone();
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
                    self.record.locals[parameter.0 as usize] = value;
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
                operators::binary(*op, receiver, (&right).into(), ZeroDivisor::Fails, &mut self.scratch)?
                    .into()
            }
            (Step::Index(index), _) => operators::index(receiver, (&self.value(*index)?).into()).into(),
            (Step::Method(builtin, arguments), _) => {
                let arguments = self.values(arguments)?;
                let cells: Vec<Cell<'_>> = arguments.iter().map(Cell::from).collect();
                if *builtin == Builtin::Debug {
                    self.log(Level::Trace, scalar::text::debug_line(receiver, cells.first().copied()));
                }
                scalar::method(*builtin, receiver, &cells, &mut self.scratch)?.into()
            }
            (Step::Intrinsic(..), _) => unreachable!("no CXL has this step"),
            (Step::Closure { method, it, body }, Value::Array(elements)) => {
                let mut fold = Fold::new(*method);
                for element in elements.iter() {
                    self.record.locals[it.0 as usize] = element.clone();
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
