//! Turns CXL into terms, with every `let`, earlier emit, module member and default of `$vars` written out.

use std::collections::{BTreeMap, BTreeSet};

use clinker_plan::expr::{
    Action, Arena, BinaryOp, Expr, ExprId, Expression, Key, Local, Statement, Step, System, has_block,
};
use clinker_plan::operators::Summary;
use clinker_plan::{Builtin, Name, NodeId, NodeKind, Plan, Value};
use foldhash::HashMap;

use super::terms::{At, Site, TermId, Terms};

/// The records on one port.
#[derive(Clone)]
pub struct Records {
    /// By slot.
    pub columns: Vec<TermId>,
    /// Which rows there are, and in which order.
    pub rows: TermId,
    /// The values upstream on which ordinary data may fail, whether or not they are used.
    pub hazards: BTreeSet<TermId>,
}

impl Records {
    pub fn new(columns: Vec<TermId>, rows: TermId) -> Self {
        Self { columns, rows, hazards: BTreeSet::new() }
    }
}

/// What each variable is given, by its name.
pub type Writes = BTreeMap<Name, Vec<TermId>>;

/// Makes the terms of one node.
pub struct Translator<'a> {
    pub terms: &'a mut Terms,
    pub plan: &'a Plan,
    pub node: NodeId,
    /// Those of the whole plan, if an earlier walk has found them.
    pub known_writes: &'a Writes,
    pub writes: &'a mut Writes,
}

/// What the names of one arena stand for.
pub struct Scope<'a> {
    arena: &'a Arena,
    input: &'a [TermId],
    locals: HashMap<Local, TermId>,
    /// The arrays whose elements are bound, from the outermost.
    loops: Vec<TermId>,
    calls: HashMap<(u32, Vec<TermId>), TermId>,
    /// The columns of each block that yields records.
    yielded: Vec<Vec<TermId>>,
}

impl<'a> Scope<'a> {
    pub fn new(arena: &'a Arena, input: &'a [TermId]) -> Self {
        let (locals, loops, calls, yielded) = Default::default();
        Self { arena, input, locals, loops, calls, yielded }
    }
}

impl Translator<'_> {
    pub fn literal(&mut self, value: &Value) -> TermId {
        self.terms.operation(format!("{value:?}"), [])
    }

    /// The value of a key of the node's `config`.
    pub fn key(
        &mut self,
        key: &'static str,
        label: String,
        operands: impl IntoIterator<Item = TermId>,
    ) -> TermId {
        let value = self.terms.operation(label, operands);
        self.define(At::Key(key), value)
    }

    pub fn define(&mut self, at: At, value: TermId) -> TermId {
        self.terms.define(Site { node: self.node, at }, value)
    }

    /// Has `records` pass through one more choice of rows.
    pub fn step(&mut self, records: &mut Records, label: &str, operands: impl IntoIterator<Item = TermId>) {
        records.rows = self.terms.operation(label, [records.rows].into_iter().chain(operands));
    }

    /// A term that is any of `choices`, of which there is at least one.
    pub fn either(&mut self, choices: Vec<TermId>) -> TermId {
        match choices.iter().all(|&choice| self.terms.are_same_value(choice, choices[0])) {
            true => choices[0],
            false => self.terms.operation("either", choices),
        }
    }

    pub fn expression(&mut self, expression: &Expression, input: &[TermId]) -> TermId {
        let value = self.value(&mut Scope::new(&expression.arena, input), expression.root, input);
        self.define(At::Statement(expression.site.place), value)
    }

    /// Runs a program on `output`.
    pub fn program(&mut self, scope: &mut Scope<'_>, statements: &[Statement], output: &mut Records) {
        self.statements(scope, statements, output);
        let yielded = std::mem::take(&mut scope.yielded);
        for (slot, column) in output.columns.iter_mut().enumerate().filter(|_| !yielded.is_empty()) {
            *column = self.either(yielded.iter().map(|block| block[slot]).collect());
        }
    }

    /// Runs `summary` on the groups that `output` has the rows of.
    pub fn summary(&mut self, summary: &Summary, input: &[TermId], output: &mut Records) {
        let mut per_row = Scope::new(&summary.arena, input);
        self.statements(&mut per_row, &summary.per_row, output);
        let mut group = input.to_vec();
        for call in &summary.calls {
            let arguments = self.values(&mut per_row, &call.arguments, &[]);
            let label = format!("{:?} {:?}", call.function, call.literal);
            group.push(self.terms.over(Some(output.rows), label, arguments));
        }
        let mut per_group = Scope { locals: per_row.locals, ..Scope::new(&summary.arena, &group) };
        self.statements(&mut per_group, &summary.per_group, output);
    }

    /// The value of a summary that emits to slot 0 alone.
    pub fn lone_total(&mut self, summary: &Summary, input: &Records) -> TermId {
        let mut output = Records::new(vec![self.literal(&Value::Null)], input.rows);
        self.summary(summary, &input.columns, &mut output);
        output.columns[0]
    }

    fn statements(&mut self, scope: &mut Scope<'_>, statements: &[Statement], output: &mut Records) {
        for Statement { action, site } in statements {
            let at = At::Statement(site.place);
            let mut defined = |label: Option<&str>, ids: &[ExprId]| {
                let values = self.values(scope, ids, &output.columns);
                let value =
                    label.map_or_else(|| values[0], |label| self.terms.operation(label, values.clone()));
                self.define(at.clone(), value)
            };
            match action {
                Action::Let(local, id) => {
                    let value = defined(None, &[*id]);
                    scope.locals.insert(*local, value);
                    output.hazards.extend(is_hazard(scope.arena, *id).then_some(value));
                }
                Action::Emit(slot, id) => {
                    let value = defined(None, &[*id]);
                    output.columns[slot.index()] = value;
                    output.hazards.extend(is_hazard(scope.arena, *id).then_some(value));
                }
                Action::Assign(_, name, id) => {
                    let value = defined(None, &[*id]);
                    let write = self.terms.over(Some(output.rows), "write", [value]);
                    self.writes.entry(name.clone()).or_default().push(write);
                }
                Action::Filter(test) => {
                    let test = defined(Some("filter"), &[*test]);
                    self.step(output, "then", [test]);
                }
                Action::Distinct(keys) => {
                    let mut choice = vec![defined(Some("distinct"), keys)];
                    let node = self.plan.node(self.node);
                    let whole = self.plan.input_schema(node).visible().filter(|_| keys.is_empty());
                    choice.extend(whole.map(|(slot, _)| scope.input[slot.index()]));
                    self.step(output, "then", choice);
                }
                Action::Each { binding, source, outer, body } => {
                    let array = defined(Some(if *outer { "each outer" } else { "each" }), &[*source]);
                    self.step(output, "then", [array]);
                    let (array, before) =
                        (self.value(scope, *source, &output.columns), output.columns.clone());
                    self.bind_element(scope, *binding, array);
                    self.statements(scope, body, output);
                    scope.loops.pop();
                    self.step(output, "end of block", []);
                    let columns = std::mem::replace(&mut output.columns, before);
                    scope.yielded.extend((!has_block(body)).then_some(columns));
                }
                Action::Trace { .. } | Action::Evaluate(_) => {}
            }
        }
    }

    /// Two loops over one array are told apart by which is the inner.
    fn bind_element(&mut self, scope: &mut Scope<'_>, binding: Local, array: TermId) {
        let outer = scope.loops.iter().filter(|&&outer| self.terms.are_same_tree(outer, array)).count();
        scope.locals.insert(binding, self.terms.operation(format!("element {outer}"), [array]));
        scope.loops.push(array);
    }

    pub fn values(&mut self, scope: &mut Scope<'_>, ids: &[ExprId], output: &[TermId]) -> Vec<TermId> {
        ids.iter().map(|&id| self.value(scope, id, output)).collect()
    }

    /// Chains and lists of arms become nested pairs, which is what brackets would make of them.
    pub fn value(&mut self, scope: &mut Scope<'_>, id: ExprId, output: &[TermId]) -> TermId {
        let arena = scope.arena;
        let (label, operands) = match &arena[id] {
            Expr::Literal(value) => return self.literal(value),
            Expr::Column(slot) | Expr::Windowed(slot) => return scope.input[slot.index()],
            Expr::Emitted(slot) => return output[slot.index()],
            Expr::Local(local) => return scope.locals[local],
            Expr::System(system) => return self.system(system),
            Expr::Negate(operand) => ("negate", self.values(scope, &[*operand], output)),
            Expr::Not(operand) => ("not", self.values(scope, &[*operand], output)),
            Expr::Chain { first, steps } => {
                let first = self.value(scope, *first, output);
                return steps
                    .iter()
                    .fold(first, |receiver, step| self.chain_step(scope, receiver, step, output));
            }
            Expr::Coalesce(choices) => {
                let choices = self.values(scope, choices, output);
                return choices[1..]
                    .iter()
                    .fold(choices[0], |left, &right| self.terms.operation("??", [left, right]));
            }
            Expr::Choose { subject, arms, otherwise } => {
                let subject = self.values(scope, subject.as_slice(), output);
                let last = otherwise.map(|id| self.value(scope, id, output));
                let last = last.unwrap_or_else(|| self.literal(&Value::Null));
                return arms.iter().rev().fold(last, |rest, arm| {
                    let arm = self.values(scope, &[arm.test, arm.value], output);
                    self.terms.operation("if", [&subject[..], &arm, &[rest]].concat())
                });
            }
            Expr::Array(items) => ("array", self.values(scope, items, output)),
            Expr::Map(entries) => {
                let entry = |(key, value): &(Key, ExprId)| match key {
                    Key::Written(name) => {
                        vec![self.literal(&name.clone().into()), self.value(scope, *value, output)]
                    }
                    Key::Computed(key) => self.values(scope, &[*key, *value], output),
                };
                ("map", entries.iter().flat_map(entry).collect())
            }
            Expr::Comprehension { binding, source, condition, item } => {
                let inner = Vec::from_iter([*item].into_iter().chain(*condition));
                let array = self.value(scope, *source, output);
                ("comprehension", self.for_each(scope, *binding, array, &inner, output))
            }
            Expr::Call { function, arguments } => {
                let (member, arguments) =
                    (&arena.functions[function.0 as usize], self.values(scope, arguments, output));
                let call = (function.0, arguments);
                if let Some(&known) = scope.calls.get(&call) {
                    return known;
                }
                scope.locals.extend(member.parameters.iter().copied().zip(call.1.iter().copied()));
                let body = self.value(scope, member.body, &[]);
                let at = At::Member { module: member.module.clone(), offset: member.offset };
                let value = if member.module.is_empty() { body } else { self.define(at, body) };
                scope.calls.insert(call, value);
                return value;
            }
        };
        self.terms.operation(label, operands)
    }

    fn chain_step(
        &mut self,
        scope: &mut Scope<'_>,
        receiver: TermId,
        step: &Step,
        output: &[TermId],
    ) -> TermId {
        let (label, ids) = match step {
            Step::Binary(op, right) => (format!("{op:?}"), std::slice::from_ref(right)),
            Step::Index(index) => ("index".to_owned(), std::slice::from_ref(index)),
            Step::Method(method, arguments) => (format!(".{method:?}"), &arguments[..]),
            Step::Intrinsic(intrinsic, arguments) => (format!("{intrinsic:?}"), &arguments[..]),
            Step::Closure { method, it, body } => {
                let operands = self.for_each(scope, *it, receiver, &[*body], output);
                return self.terms.operation(format!(".{method:?}"), operands);
            }
        };
        let arguments = self.values(scope, ids, output);
        self.terms.operation(label, [receiver].into_iter().chain(arguments))
    }

    /// `array`, and then the values of `inner` with `binding` as its element.
    fn for_each(
        &mut self,
        scope: &mut Scope<'_>,
        binding: Local,
        array: TermId,
        inner: &[ExprId],
        output: &[TermId],
    ) -> Vec<TermId> {
        self.bind_element(scope, binding, array);
        let inner = self.values(scope, inner, output);
        scope.loops.pop().into_iter().chain(inner).collect()
    }

    pub fn system(&mut self, system: &System) -> TermId {
        match system {
            System::PipelineName => self.literal(&self.plan.name.as_str().into()),
            // The one way in which the name of a node reaches an output.
            System::SourceName => {
                let plan = self.plan;
                let upstream = plan.upstream(plan.node(self.node)).into_iter().map(|id| plan.node(id));
                let sources = upstream.filter(|node| matches!(node.kind, NodeKind::Source(_)));
                let mut names = Vec::from_iter(sources.map(|node| node.name.to_string()));
                names.sort();
                self.terms.operation(format!("name of {names:?}"), [])
            }
            System::Var(name)
                if let Some(var) = self.plan.vars.iter().find(|var| var.name == *name && !var.required) =>
            {
                let default = self.literal(&var.default);
                self.define(At::Var(name.clone()), default)
            }
            // A write may read another variable, so all the writes are its context.
            System::Variable(_, name) | System::InputVariable { name, .. } => {
                let all = self.terms.operation("writes", self.known_writes.values().flatten().copied());
                let own = self.known_writes.get(name).into_iter().flatten().copied();
                self.terms.over(Some(all), format!("{system:?}"), own)
            }
            _ => self.terms.operation(format!("{system:?}"), []),
        }
    }
}

/// Whether `id` divides by what may be zero, or parses text. An overflow is too rare to count.
fn is_hazard(arena: &Arena, id: ExprId) -> bool {
    use Builtin::*;
    let may_refuse = |step: &Step| match step {
        Step::Binary(BinaryOp::Divide | BinaryOp::Remainder, by) => !matches!(arena[*by], Expr::Literal(_)),
        Step::Method(method, _) => {
            matches!(
                method,
                ToBool | ToDate | ToDateTime | ToDecimal | ToFloat | ToInt | ToTime | ToTimestamp
            )
        }
        _ => false,
    };
    let (mut pending, mut entered) = (vec![id], BTreeSet::new());
    while let Some(id) = pending.pop() {
        match &arena[id] {
            Expr::Chain { steps, .. } if steps.iter().any(may_refuse) => return true,
            call @ Expr::Call { function, .. } if entered.insert(function.0) => {
                pending.push(arena.functions[function.0 as usize].body);
                call.push_operands(&mut pending);
            }
            other => other.push_operands(&mut pending),
        }
    }
    false
}
