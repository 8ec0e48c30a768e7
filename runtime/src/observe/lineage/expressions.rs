//! The source fields that a CXL expression reads, through its columns, bindings and variables.

use clinker_plan::Name;
use clinker_plan::expr::{Arena, Expr, ExprId, Expression, Key, Local, Scope, Step, System};
use foldhash::HashMap;

use super::columns::{Derivation, Direct};

pub type Variables = HashMap<(Scope, Name), Derivation>;

pub struct Reader<'a> {
    arena: &'a Arena,
    input: &'a [Derivation],
    variables: &'a mut Variables,
    /// Only those of statements. What an expression binds comes from another part of itself.
    locals: HashMap<Local, Derivation>,
}

impl<'a> Reader<'a> {
    pub fn new(arena: &'a Arena, input: &'a [Derivation], variables: &'a mut Variables) -> Self {
        Self { arena, input, variables, locals: HashMap::default() }
    }

    pub fn expression(
        expression: &'a Expression,
        input: &'a [Derivation],
        variables: &'a mut Variables,
    ) -> Derivation {
        Self::new(&expression.arena, input, variables).read(expression.root, input)
    }

    pub fn input(&self) -> &'a [Derivation] {
        self.input
    }

    pub fn bind(&mut self, local: Local, value: Derivation) {
        self.locals.insert(local, value);
    }

    pub fn assign(&mut self, scope: Scope, name: &Name, value: &Derivation) {
        self.variables.entry((scope, name.clone())).or_default().add(value, Direct::Transformation);
    }

    /// `emitted` is the output record so far.
    pub fn read(&self, root: ExprId, emitted: &[Derivation]) -> Derivation {
        let (mut derivation, mut pending) = (Derivation::default(), vec![root]);
        while let Some(id) = pending.pop() {
            let variable = |scope, name: &Name| self.variables.get(&(scope, name.clone()));
            let named = match &self.arena[id] {
                Expr::Column(slot) | Expr::Windowed(slot) => self.input.get(slot.index()),
                Expr::Emitted(slot) => emitted.get(slot.index()),
                Expr::Local(local) => self.locals.get(local),
                Expr::System(System::Variable(scope, name)) => variable(*scope, name),
                Expr::System(System::InputVariable { name, .. }) => variable(Scope::Source, name),
                other => {
                    push_operands(other, &mut pending);
                    None
                }
            };
            if let Some(named) = named {
                derivation.add(named, if id == root { Direct::Identity } else { Direct::Transformation });
            }
        }
        derivation
    }
}

fn push_operands(expr: &Expr, out: &mut Vec<ExprId>) {
    match expr {
        Expr::Literal(_)
        | Expr::Column(_)
        | Expr::Emitted(_)
        | Expr::Windowed(_)
        | Expr::Local(_)
        | Expr::System(_) => {}
        Expr::Negate(operand) | Expr::Not(operand) => out.push(*operand),
        Expr::Chain { first, steps } => {
            out.push(*first);
            for step in steps {
                match step {
                    Step::Binary(_, operand) | Step::Index(operand) | Step::Closure { body: operand, .. } => {
                        out.push(*operand);
                    }
                    Step::Method(_, arguments) => out.extend(arguments),
                }
            }
        }
        // A module's function sees nothing of the record but its arguments.
        Expr::Coalesce(operands) | Expr::Array(operands) | Expr::Call { arguments: operands, .. } => {
            out.extend(operands);
        }
        Expr::Choose { subject, arms, otherwise } => {
            out.extend(subject.iter().chain(otherwise));
            out.extend(arms.iter().flat_map(|arm| [arm.test, arm.value]));
        }
        Expr::Map(entries) => {
            for (key, value) in entries {
                out.push(*value);
                if let Key::Computed(key) = key {
                    out.push(*key);
                }
            }
        }
        Expr::Comprehension { source, condition, item, .. } => {
            out.extend([source, item].into_iter().chain(condition));
        }
    }
}
