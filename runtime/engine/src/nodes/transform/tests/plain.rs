//! The plain twin: a program run on one record at a time, straight from the scalar definitions.

use clinker_plan::expr::{Action, Expr, ExprId, Local, Statement, System, has_block};
use clinker_plan::node::Transform;
use clinker_plan::{Level, Schema, Value};
use clinker_semantics::fault::{FaultSite, Outcome};
use clinker_semantics::order::compare;
use clinker_semantics::scalar::{Interpreter, Scratch};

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
        let (Record { row, input, output, locals, .. }, variable) = (&mut self.record, &self.variable);
        let read = |expr: &Expr| match expr {
            Expr::Column(slot) | Expr::Windowed(slot) => input[slot.index()].clone(),
            Expr::Emitted(slot) => output[slot.index()].clone(),
            Expr::System(System::SourceRow) => (*row).into(),
            _ => variable.clone(),
        };
        let (arena, scratch) = (&self.transform.program.arena, &mut self.scratch);
        let mut interpreter = Interpreter { arena, read: &read, locals, scratch, debugged: Vec::new() };
        let value = interpreter.value(id);
        for line in interpreter.debugged {
            self.log(Level::Trace, line);
        }
        value
    }
}
