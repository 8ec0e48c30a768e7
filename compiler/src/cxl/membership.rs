//! Checks `in` and `is null`, and lowers them to operations that a plan already has.

use clinker_grammar::{Span, cxl as syntax};
use clinker_plan::expr::{Arm, BinaryOp, Expr, ExprId, Function, FunctionId, Local, Step};
use clinker_plan::{Builtin, Type};

use super::checker::{Checker, Typed, a};
use crate::diagnostic::Code;
use crate::model::{Facts, Form};

impl Checker<'_, '_> {
    /// `operand is null`, or its negation.
    pub fn null_test(&mut self, operand: syntax::ExprId, negated: bool, span: Span) -> Typed {
        let operand = self.expression(operand);
        let test = self.chain(operand, vec![(Step::Method(Builtin::IsNull, Vec::new()), span, Type::Bool)]);
        self.negated_if(negated, test, span)
    }

    /// `item in array`, or its negation.
    pub fn membership(
        &mut self,
        item: syntax::ExprId,
        array: syntax::ExprId,
        negated: bool,
        span: Span,
    ) -> Typed {
        let (tree, mut item) = (self.frame.tree, self.expression(item));
        let mut inner = array;
        while let syntax::Expr::Group(grouped) = tree[inner] {
            inner = grouped;
        }
        let syntax::Expr::Array(written) = &tree[inner] else {
            let array = self.expression(array);
            item = self.beside(item, array.ty.element());
            self.require_elements(item, array);
            let test = self.search(item, array, Vec::new());
            return self.negated_if(negated, test, span);
        };
        let elements: Vec<Typed> = written.iter().map(|&element| self.expression(element)).collect();
        item = elements.iter().fold(item, |item, element| self.beside(item, element.ty));
        let elements: Vec<ExprId> =
            elements.into_iter().map(|element| self.beside(element, item.ty).id).collect();
        for &element in &elements {
            self.require_comparable(self.operand(item.id), self.operand(element));
            self.offer_values(item.id, element);
        }
        // These cannot fail, so nothing is lost if the search stops before one.
        let is_constant =
            |&id: &ExprId| matches!(self.arena[id], Expr::Literal(_)) || self.term(id).literal().is_some();
        let test = if elements.is_empty() || !elements.iter().all(is_constant) {
            let array = self.add(Expr::Array(elements.clone()), Type::ARRAY);
            self.search(item, array, elements)
        } else if self.term(item.id).place().is_some() {
            return self.comparisons(item, &elements, negated, span);
        } else {
            let arms = elements.iter().map(|&test| Arm { test, value: self.literal(true).id }).collect();
            let choice =
                Expr::Choose { subject: Some(item.id), arms, otherwise: Some(self.literal(false).id) };
            self.add_with(
                choice,
                Type::Bool,
                Facts::NEVER_NULL,
                Form::Membership(Box::new((item.id, elements))),
            )
        };
        self.negated_if(negated, test, span)
    }

    fn negated_if(&mut self, negated: bool, test: Typed, span: Span) -> Typed {
        self.place(test.id, span, span);
        if negated { self.add(Expr::Not(test.id), Type::Bool) } else { test }
    }

    /// `name == a or name == b`, or `name != a and name != b`, which the kernels and the optimiser know.
    fn comparisons(&mut self, name: Typed, elements: &[ExprId], negated: bool, span: Span) -> Typed {
        let (compare, join) =
            if negated { (BinaryOp::NotEqual, BinaryOp::And) } else { (BinaryOp::Equal, BinaryOp::Or) };
        let tests = elements.iter().enumerate().map(|(index, &element)| {
            let mut read = name;
            if index > 0 {
                read.id = self.arena.push(self.arena[name.id].clone());
                self.infos.push(self.infos[name.id.0 as usize].clone());
            }
            let end = self.term(element).outer_span();
            self.chain(read, vec![(Step::Binary(compare, element), end, Type::Bool)])
        });
        let tests: Vec<Typed> = tests.collect();
        self.chain(
            tests[0],
            tests[1..].iter().map(|test| (Step::Binary(join, test.id), span, Type::Bool)).collect(),
        )
    }

    /// A call of `fn(item, array) = array.any(it => it == item) ?? false`, which evaluates each operand once.
    fn search(&mut self, item: Typed, array: Typed, elements: Vec<ExprId>) -> Typed {
        let [sought, among, it] = [0, 1, 2].map(|offset| Local(self.arena.locals + offset));
        self.arena.locals += 3;
        let [sought_read, among_read, it_read] =
            [sought, among, it].map(|local| self.add(Expr::Local(local), Type::Any).id);
        let equal = Expr::Chain { first: it_read, steps: vec![Step::Binary(BinaryOp::Equal, sought_read)] };
        let any = Step::Closure { method: Builtin::Any, it, body: self.add(equal, Type::Bool).id };
        let found = self.add(Expr::Chain { first: among_read, steps: vec![any] }, Type::Bool).id;
        let default = self.literal(false).id;
        let body = self.add(Expr::Coalesce(vec![found, default]), Type::Bool).id;
        self.arena.functions.push(Function {
            parameters: vec![sought, among],
            body,
            module: "".into(),
            offset: 0,
        });
        let function = FunctionId(self.arena.functions.len() as u32 - 1);
        let call = Expr::Call { function, arguments: vec![item.id, array.id] };
        self.add_with(call, Type::Bool, Facts::NEVER_NULL, Form::Membership(Box::new((item.id, elements))))
    }

    /// Requires an array that can hold `item`.
    fn require_elements(&mut self, item: Typed, array: Typed) {
        let ((span, ty), (item_span, _)) = (self.operand(array.id), self.operand(item.id));
        if !matches!(ty, Type::Array(_) | Type::Any | Type::Null) {
            let message = format!("`in` needs an array, but {} is {}", self.describe(span), a(ty));
            let (receiver, sought) = (self.receiver(span), self.quote(item_span).unwrap_or("VALUE"));
            let help = match ty {
                Type::Map(..) => format!("to look for a key, write `{receiver}.has_key({sought})`"),
                Type::String if !self.term(array.id).is_parenthesised() => {
                    format!("to look for a part of a text, write `{receiver}.contains({sought})`")
                }
                _ => "an array is written in square brackets: `[A, B]`".to_owned(),
            };
            self.report(self.error(Code::E200, span, message).here(a(ty)).help(help));
        } else if item.ty.unify(ty.element()).is_none() {
            let message = format!("cannot look for {} in {}", a(item.ty), a(ty));
            self.report(self.mismatch(message, (item_span, item.ty), (span, ty)));
        }
    }
}
