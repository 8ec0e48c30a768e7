//! Checks what follows a value: methods, keys and indexes.

use clinker_grammar::Span;
use clinker_grammar::cxl as syntax;
use clinker_plan::expr::{Expr, Step};
use clinker_plan::{Accepts, Builtin, Type};

use super::bindings::Role;
use super::checker::{Checker, Typed, a, fits};
use super::operators::Operand;
use crate::diagnostic::{Code, Diagnostic, Loc};
use crate::report::Meaning;

/// The names that other languages have for built-ins.
const ELSEWHERE: [(&str, &str); 16] = [
    ("to_upper", "upper"),
    ("toUpperCase", "upper"),
    ("to_uppercase", "upper"),
    ("uppercase", "upper"),
    ("to_lower", "lower"),
    ("toLowerCase", "lower"),
    ("to_lowercase", "lower"),
    ("lowercase", "lower"),
    ("len", "length"),
    ("size", "length"),
    ("strip", "trim"),
    ("substr", "substring"),
    ("includes", "contains"),
    ("strftime", "format_date"),
    ("coalesce", "catch"),
    ("to_str", "to_string"),
];

impl<'c> Checker<'c, '_> {
    pub fn postfix(&mut self, first: syntax::ExprId, steps: &'c [syntax::Step]) -> Typed {
        let tree = self.frame.tree;
        let (start, taken) = match &tree[first] {
            syntax::Expr::Name(name) => self.path(name, steps),
            syntax::Expr::Namespace(name) => self.system(name, steps),
            _ => (self.expression(first), 0),
        };
        // Up to its first call or index, a path reads only keys.
        let is_path = matches!(tree[first], syntax::Expr::Name(_));
        let path_end =
            steps.iter().take_while(|step| is_path && matches!(step, syntax::Step::Field(_))).count();
        let span = steps[..taken].iter().fold(tree.span(first), |span, step| span.to(step.span()));
        self.note_group_read(&tree[first], start, span);
        self.note_window_read(&tree[first], start, span);
        let (mut receiver, mut lowered) = ((span, start.ty), Vec::new());
        for (index, step) in steps.iter().enumerate().skip(taken) {
            let needs_nothing = |name: &syntax::Name| {
                index >= path_end
                    && !name.quoted
                    && Builtin::named(&name.text).any(|each| each.signature().arity().0 == 0)
            };
            let (next, ty) = match step {
                syntax::Step::Index(index, _) => Some((Step::Index(self.expression(*index).id), Type::Any)),
                syntax::Step::Field(name) if needs_nothing(name) => {
                    self.method(receiver, name, &[], name.span)
                }
                syntax::Step::Field(name) => self.key(receiver, name),
                syntax::Step::Method(name, arguments, span) => self.method(receiver, name, arguments, *span),
            }
            .unzip();
            lowered.extend(next);
            receiver = (receiver.0.to(step.span()), ty.unwrap_or(Type::Any));
        }
        if lowered.is_empty() {
            return Typed { ty: receiver.1, ..start };
        }
        self.add(Expr::Chain { first: start.id, steps: lowered }, receiver.1)
    }

    fn key(&mut self, (span, ty): Operand, name: &syntax::Name) -> Option<(Step, Type)> {
        self.mention(name.span, Meaning::Member { receiver: ty, method: None }, Type::Any);
        if fits(ty, Type::Map) {
            return Some((Step::Index(self.literal(&*name.text).id), Type::Any));
        }
        let message = format!("{} is {}, which has no key `{}`", self.describe(span), a(ty), name.text);
        let diagnostic = self.error(Code::E200, name.span, message).here("only a map has keys");
        self.report(match Builtin::named(&name.text).next() {
            Some(_) => diagnostic.suggest(
                "a method needs its parentheses",
                self.at(name.span),
                format!("{}()", name.text),
            ),
            None => diagnostic,
        });
        None
    }

    fn method(
        &mut self,
        receiver: Operand,
        name: &syntax::Name,
        arguments: &'c [syntax::ExprId],
        span: Span,
    ) -> Option<(Step, Type)> {
        let tree = self.frame.tree;
        let closure = match arguments {
            [only] if let syntax::Expr::Closure(parameter, body) = &tree[*only] => Some((parameter, *body)),
            _ => None,
        };
        let method = Builtin::named(&name.text).max_by_key(|each| {
            (
                each.signature().receiver.admits(receiver.1),
                each.signature().takes_closure() == closure.is_some(),
            )
        });
        let lowered = match (method, closure) {
            (Some(method), Some((parameter, body))) if method.signature().takes_closure() => {
                let scope = self.frame.bindings.mark();
                let it = self.bind(parameter, Type::Any, Role::ClosureParameter);
                let body = self.expression(body).id;
                self.frame.bindings.close(scope);
                let ty = self
                    .admits_receiver(method, receiver, name)
                    .then(|| method.signature().result(receiver.1, &[]));
                ty.flatten().map(|ty| (Step::Closure { method, it, body }, ty))
            }
            (Some(method), _) => {
                let (values, types) = self.all(arguments);
                let sound = self.admits_receiver(method, receiver, name)
                    && self.admits_arguments(method, arguments, &types, span);
                let ty = sound.then(|| self.result(method, receiver, arguments, &types));
                ty.flatten().map(|ty| (Step::Method(method, values), ty))
            }
            (None, _) => {
                if closure.is_none() {
                    self.all(arguments);
                }
                self.report(self.unknown_method(receiver.1, name));
                None
            }
        };
        let ty = lowered.as_ref().map_or(Type::Any, |(_, ty)| *ty);
        self.mention(name.span, Meaning::Member { receiver: receiver.1, method }, ty);
        lowered
    }

    fn unknown_method(&self, receiver: Type, name: &syntax::Name) -> Diagnostic<Loc> {
        let diagnostic = self
            .error(Code::E200, name.span, format!("there is no method `{}`", name.text))
            .here("unknown method");
        if let Some((_, ours)) = ELSEWHERE.iter().find(|(theirs, _)| **theirs == *name.text) {
            return diagnostic.suggest(format!("did you mean `{ours}`?"), self.at(name.span), *ours);
        }
        let fitting = Builtin::ALL.iter().filter(|each| each.signature().receiver.admits(receiver));
        diagnostic.did_you_mean(&name.text, fitting.map(|each| each.name()))
    }

    fn admits_receiver(&mut self, method: Builtin, (span, ty): Operand, name: &syntax::Name) -> bool {
        let accepts = method.signature().receiver;
        if !accepts.admits(ty) {
            let message = format!(
                "`{}` is a method of {}, but {} is {}",
                name.text,
                accepts.describe(),
                self.describe(span),
                a(ty)
            );
            let diagnostic =
                self.error(Code::E200, name.span, message).here(format!("needs {}", accepts.describe()));
            self.report(self.advise_conversion(
                diagnostic.label(self.at(span), a(ty)),
                (span, ty),
                typical(accepts),
            ));
        }
        accepts.admits(ty)
    }

    fn admits_arguments(
        &mut self,
        method: Builtin,
        arguments: &[syntax::ExprId],
        types: &[Type],
        span: Span,
    ) -> bool {
        let (signature, tree) = (method.signature(), self.frame.tree);
        let (name, (least, most), given) = (signature.name, signature.arity(), arguments.len());
        if given < least || most.is_some_and(|most| given > most) {
            let wanted = match (least, most) {
                (1, Some(1)) => "1 argument".to_owned(),
                (_, Some(most)) if most == least => format!("{least} arguments"),
                (_, Some(most)) => format!("{least} to {most} arguments"),
                (_, None) => format!("{least} or more arguments"),
            };
            let diagnostic =
                self.error(Code::E200, span, format!("`{name}` takes {wanted}, but is given {given}"));
            self.report(diagnostic.help(format!("its form is `{signature}`")));
            return false;
        }
        let mut sound = true;
        for (index, (&argument, &ty)) in arguments.iter().zip(types).enumerate() {
            let (Some(parameter), span) = (signature.parameter(index), tree.span(argument)) else { break };
            let (accepts, subject) = (parameter.accepts, format!("the `{}` of `{name}`", parameter.name));
            let diagnostic = match &tree[argument] {
                _ if !accepts.admits(ty) => {
                    let message = format!(
                        "{subject} must be {}, but {} is {}",
                        accepts.describe(),
                        self.describe(span),
                        a(ty)
                    );
                    let diagnostic = self.error(Code::E200, span, message).here(a(ty));
                    self.advise_conversion(diagnostic, (span, ty), typical(accepts))
                        .help(format!("its form is `{signature}`"))
                }
                syntax::Expr::String(text) if let Err(cause) = accepts.check_literal(text) => {
                    self.error(Code::E200, span, format!("{subject}, {}, is {cause}", self.describe(span)))
                }
                _ => continue,
            };
            self.report(diagnostic);
            sound = false;
        }
        sound
    }

    fn result(
        &mut self,
        method: Builtin,
        receiver: Operand,
        arguments: &[syntax::ExprId],
        types: &[Type],
    ) -> Option<Type> {
        method.signature().result(receiver.1, types).or_else(|| {
            let spans = arguments.iter().map(|argument| self.frame.tree.span(*argument));
            let operands: Vec<Operand> =
                [receiver].into_iter().chain(spans.zip(types.iter().copied())).collect();
            let of = |ty| operands.iter().copied().find(|operand| operand.1 == ty);
            let (float, decimal) = (of(Type::Float)?, of(Type::Decimal)?);
            let message = format!("`{}` cannot compare a decimal with a float", method.name());
            let diagnostic = self
                .error(Code::E200, float.0, message)
                .here("a float")
                .label(self.at(decimal.0), "a decimal");
            self.report(self.advise(diagnostic, float, decimal));
            None
        })
    }
}

/// The type to convert a value to, so that it is accepted.
fn typical(accepts: Accepts) -> Type {
    match accepts {
        Accepts::String | Accepts::Pattern | Accepts::Format | Accepts::StringOrArray => Type::String,
        Accepts::Int => Type::Int,
        Accepts::Number => Type::Decimal,
        Accepts::Date => Type::Date,
        Accepts::Any | Accepts::Array | Accepts::Map | Accepts::Closure => Type::Any,
    }
}
