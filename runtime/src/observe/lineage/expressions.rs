//! The source fields that a CXL expression reads, through its columns, bindings and variables.

use clinker_plan::Name;
use clinker_plan::expr::{Arena, Expr, ExprId, Expression, Local, Scope, System};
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
        let mut derivation = Derivation::default();
        for (index, expr) in self.arena.reachable([root]).enumerate() {
            let variable = |scope, name: &Name| self.variables.get(&(scope, name.clone()));
            let named = match expr {
                Expr::Column(slot) | Expr::Windowed(slot) => self.input.get(slot.index()),
                Expr::Emitted(slot) => emitted.get(slot.index()),
                Expr::Local(local) => self.locals.get(local),
                Expr::System(System::Variable(scope, name)) => variable(*scope, name),
                Expr::System(System::InputVariable { name, .. }) => variable(Scope::Source, name),
                _ => None,
            };
            if let Some(named) = named {
                derivation.add(named, if index == 0 { Direct::Identity } else { Direct::Transformation });
            }
        }
        derivation
    }
}
