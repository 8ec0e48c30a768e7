//! Checks what follows a value: methods, keys and indexes.

use clinker_grammar::{Span, cxl as syntax};
use clinker_plan::expr::Step;
use clinker_plan::{Accepts, Builtin, Type};
use clinker_semantics::literal::{check_literal, check_print_format};
use clinker_semantics::text_format::TextFormat;

use super::advice::{intended_method, typical};
use super::bindings::Role;
use super::checker::{Checker, Typed, a, fits};
use super::operators::Operand;
use crate::diagnostic::{CURSOR, Code, Diagnostic, Loc, Severity};
use crate::model::Meaning;

impl<'c> Checker<'c, '_> {
    pub fn postfix(&mut self, first: syntax::ExprId, steps: &'c [syntax::Step]) -> Typed {
        let tree = self.frame.tree;
        let (mut start, taken) = match &tree[first] {
            syntax::Expr::Name(name) => self.path(name, steps),
            syntax::Expr::Namespace(name) => self.system(name, steps),
            _ => (self.expression(first), 0),
        };
        // Up to its first call or index, a path reads only keys.
        let is_path = matches!(tree[first], syntax::Expr::Name(_));
        let path_end =
            steps.iter().take_while(|step| is_path && matches!(step, syntax::Step::Field(_))).count();
        let span = steps[..taken].iter().fold(tree.span(first), |span, step| span.to(step.span()));
        if matches!(tree[first], syntax::Expr::Name(_) | syntax::Expr::Namespace(_)) {
            self.place(start.id, span, span);
        }
        self.note_group_read(&tree[first], start, span);
        self.note_window_read(&tree[first], start, span);
        let (mut receiver, mut lowered) = ((span, start.ty), Vec::new());
        for (index, step) in steps.iter().enumerate().skip(taken) {
            let needs_nothing = |name: &syntax::Name| {
                index >= path_end && !name.quoted && Builtin::may_omit_brackets(&name.text)
            };
            // Only the start of the chain can be a constant.
            let constant = lowered.is_empty().then_some(&mut start);
            let (next, ty) = match step {
                syntax::Step::Index(index, _) => {
                    Some((Step::Index(self.expression(*index).id), receiver.1.element()))
                }
                syntax::Step::Field(name) if needs_nothing(name) => {
                    self.method((receiver, constant), name, &[], name.span)
                }
                syntax::Step::Field(name) => self.key(receiver, name),
                syntax::Step::Method(name, arguments, span) => {
                    self.method((receiver, constant), name, arguments, *span)
                }
            }
            .unzip();
            lowered.extend(next.zip(ty).map(|(next, ty)| (next, step.span(), ty)));
            receiver = (receiver.0.to(step.span()), ty.unwrap_or(Type::Any));
        }
        let typed = self.chain(start, lowered);
        // After a mistake in its last step, nothing is known of the chain.
        if typed.ty == receiver.1 { typed } else { self.unknown() }
    }

    fn key(&mut self, (span, ty): Operand, name: &syntax::Name) -> Option<(Step, Type)> {
        self.mention(name.span, Meaning::Member { receiver: ty, method: None }, Type::Any);
        if fits(ty, Type::MAP) {
            return Some((Step::Index(self.literal(&*name.text).id), Type::Any));
        }
        let message = format!("{} is {}, which has no key `{}`", self.describe(span), a(ty), name.text);
        let diagnostic = self.error(Code::E200, name.span, message).here("only a map has keys");
        self.report(
            match Builtin::named(&name.text).map(Builtin::signature).find(|each| each.receiver.admits(ty)) {
                Some(method) if method.arity().0 == 0 => diagnostic.suggest(
                    "a method needs its parentheses",
                    self.at(name.span),
                    format!("{}()", name.text),
                ),
                Some(method) => diagnostic.help(format!("a method needs its arguments: `{method}`")),
                None => diagnostic,
            },
        );
        None
    }

    /// `start` is the receiver itself, if no step leads to it.
    fn method(
        &mut self,
        (mut receiver, start): (Operand, Option<&mut Typed>),
        name: &syntax::Name,
        arguments: &'c [syntax::ExprId],
        span: Span,
    ) -> Option<(Step, Type)> {
        let tree = self.frame.tree;
        let closure = match arguments {
            [only] if let syntax::Expr::Closure(parameter, body) = &tree[*only] => Some((parameter, *body)),
            _ => None,
        };
        // A method that takes a key has no namesake, so it is known before its arguments are.
        let takes_key = |index: usize| {
            let parameter =
                Builtin::named(&name.text).next().and_then(|each| each.signature().parameter(index));
            parameter.is_some_and(|parameter| parameter.accepts == Accepts::Key)
        };
        let takes_closure = Builtin::named(&name.text).any(|each| each.signature().takes_closure());
        let is_unknown = Builtin::named(&name.text).next().is_none();
        let plain = if closure.is_some() && (takes_closure || is_unknown) { &[] } else { arguments };
        let lower = |(index, &argument)| match takes_key(index) {
            true => self.key_argument(argument),
            false => self.expression(argument),
        };
        let mut typed: Vec<Typed> = plain.iter().enumerate().map(lower).collect();
        if matches!(&*name.text, "min" | "max" | "clamp" | "null_if") {
            if let Some(start) = start {
                *start = typed.iter().fold(*start, |start, argument| self.beside(start, argument.ty));
                receiver.1 = start.ty;
            }
            typed.iter_mut().for_each(|argument| *argument = self.beside(*argument, receiver.1));
            self.side_by_side(&mut typed);
        }
        let (values, types): (Vec<_>, Vec<_>) = typed.iter().map(|typed| (typed.id, typed.ty)).unzip();
        let method = Builtin::named(&name.text).max_by_key(|each| {
            let signature = each.signature();
            (
                takes_closure && closure.is_some() && signature.takes_closure(),
                signature.receiver.admits(receiver.1),
                signature.takes_closure() == closure.is_some(),
                signature.admits_count(arguments.len()),
                (0..)
                    .zip(&types)
                    .all(|(at, &ty)| signature.parameter(at).is_some_and(|own| own.accepts.admits(ty))),
            )
        });
        let lowered = match (method, closure) {
            (Some(method), Some((parameter, body))) if method.signature().takes_closure() => {
                let scope = self.frame.bindings.mark();
                let it = self.bind(parameter, receiver.1.element(), Role::ClosureParameter);
                let body = self.expression(body).id;
                self.frame.bindings.close(scope);
                let ty = self
                    .admits_receiver(method, receiver, name, arguments)
                    .then(|| method.signature().result(receiver.1, &[]));
                ty.flatten().map(|ty| (Step::Closure { method, it, body }, ty))
            }
            (Some(method), _) => {
                let sound = self.admits_receiver(method, receiver, name, arguments)
                    && self.admits_arguments(method, arguments, &types, span);
                if let (true, Builtin::Format, [pattern]) = (sound, method, arguments) {
                    self.check_text_format(receiver, *pattern);
                }
                if method == Builtin::Sum {
                    self.check_summed(receiver, name.span);
                }
                if sound {
                    self.check_time_call(method, receiver, name.span, arguments, &types);
                }
                if let (true, Builtin::NullIf, [other]) = (sound, method, arguments)
                    && receiver.1.unify(types[0]).is_none()
                {
                    let other = (tree.span(*other), types[0]);
                    let message = format!("`null_if` cannot compare {} with {}", a(receiver.1), a(other.1));
                    let diagnostic = self.error(Code::E200, other.0, message).here(a(other.1));
                    self.report(self.advise(
                        diagnostic.label(self.at(receiver.0), a(receiver.1)),
                        receiver,
                        other,
                    ));
                }
                if let (true, Builtin::ToDecimal | Builtin::TryDecimal) = (sound, method) {
                    self.check_decimal_digits(method, arguments, span);
                }
                let ty = sound.then(|| self.result(method, receiver, arguments, &types));
                ty.flatten().map(|ty| (Step::Method(method, values), ty))
            }
            (None, _) => {
                self.report(self.unknown_method(receiver, name, arguments));
                None
            }
        };
        let ty = lowered.as_ref().map_or(Type::Any, |(_, ty)| *ty);
        self.mention(name.span, Meaning::Member { receiver: receiver.1, method }, ty);
        lowered
    }

    fn unknown_method(
        &self,
        receiver: Operand,
        name: &syntax::Name,
        arguments: &[syntax::ExprId],
    ) -> Diagnostic<Loc> {
        let diagnostic = self
            .error(Code::E200, name.span, format!("there is no method `{}`", name.text))
            .here("unknown method");
        let fits = |method: &Builtin| method.signature().receiver.admits(receiver.1);
        if name.text.contains(CURSOR) {
            return diagnostic
                .did_you_mean(&name.text, Builtin::ALL.iter().copied().filter(fits).map(Builtin::name));
        }
        match intended_method(&name.text).and_then(|ours| Builtin::named(ours).max_by_key(fits)) {
            Some(ours) if fits(&ours) => diagnostic.suggest(
                format!("did you mean `{}`?", ours.name()),
                self.at(name.span),
                ours.name(),
            ),
            Some(ours) if matches!(receiver.1, Type::Array(_) | Type::Map(..)) => {
                self.advise_receiver(diagnostic, ours, receiver, arguments)
            }
            _ => diagnostic,
        }
    }

    fn admits_receiver(
        &mut self,
        method: Builtin,
        (span, ty): Operand,
        name: &syntax::Name,
        arguments: &[syntax::ExprId],
    ) -> bool {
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
            self.report(self.advise_receiver(
                diagnostic.label(self.at(span), a(ty)),
                method,
                (span, ty),
                arguments,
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
        if !signature.admits_count(given) {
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
                syntax::Expr::String(text) if let Err(cause) = check_literal(accepts, text) => {
                    let diagnostic = self.error(
                        if accepts.words().is_some() { Code::E612 } else { Code::E200 },
                        span,
                        format!("{subject}, {}, is {cause}", self.describe(span)),
                    );
                    if accepts == Accepts::ParseFormat { diagnostic.unless_stored() } else { diagnostic }
                }
                _ if let Some(unknown) = self.literal_zone(accepts, argument) => unknown,
                _ if accepts == Accepts::Int && has_fraction(tree, argument) => {
                    let message = format!("{subject} must be a whole number, but is {}", self.describe(span));
                    self.error(Code::E200, span, message).unless_stored()
                }
                _ => continue,
            };
            sound &= diagnostic.severity == Severity::ErrorUnlessStored;
            self.report(diagnostic);
        }
        sound
    }

    fn check_summed(&mut self, (span, ty): Operand, name: Span) {
        if !Accepts::Number.admits(ty.element()) {
            let message = format!("`sum` needs numbers, but {} is of type `{ty}`", self.describe(span));
            let help = "convert the elements first, as in `.map(it => it.to_decimal()).sum()`";
            self.report(self.error(Code::E200, name, message).help(help));
        }
    }

    /// What a pattern of `format` may hold depends on its receiver.
    fn check_text_format(&mut self, (receiver, ty): Operand, pattern: syntax::ExprId) {
        let (tree, span) = (self.frame.tree, self.frame.tree.span(pattern));
        let syntax::Expr::String(text) = &tree[pattern] else { return };
        let (code, cause) = match (ty, TextFormat::compile(text), check_print_format(text, ty)) {
            (_, _, Err(cause)) if ty.is_temporal() => (Code::E200, cause),
            (_, _, Ok(())) if ty.is_temporal() || matches!(ty, Type::Any | Type::Null) => return,
            (_, Err(cause), _) => (Code::E612, cause),
            (
                Type::String | Type::Bytes | Type::Bool | Type::Array(_) | Type::Map(..),
                Ok(TextFormat { number: Some(_), .. }),
                _,
            ) => (Code::E612, format!("for a number, but {} is {}", self.describe(receiver), a(ty))),
            _ => return,
        };
        let message = format!("the `pattern` of `format`, {}, is {cause}", self.describe(span));
        self.report(self.error(code, span, message).unless_stored());
    }

    fn result(
        &mut self,
        method: Builtin,
        receiver: Operand,
        arguments: &[syntax::ExprId],
        types: &[Type],
    ) -> Option<Type> {
        if let (Builtin::Catch, &[fallback], &[ty]) = (method, arguments, types) {
            return Some(self.choice(&[receiver, (self.frame.tree.span(fallback), ty)]));
        }
        method.signature().result(receiver.1, types).or_else(|| {
            let spans = arguments.iter().map(|argument| self.frame.tree.span(*argument));
            let operands: Vec<Operand> =
                [receiver].into_iter().chain(spans.zip(types.iter().copied())).collect();
            let of = |ty| operands.iter().copied().find(|operand| operand.1 == ty);
            let Some((float, decimal)) = of(Type::Float).zip(of(Type::DECIMAL)) else {
                self.report(self.different_types(method, receiver, *operands.last()?));
                return None;
            };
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

/// Whether the expression is a literal with a fraction.
fn has_fraction(tree: &syntax::Tree, id: syntax::ExprId) -> bool {
    match tree[id] {
        syntax::Expr::Float(value) => value.is_finite() && value.fract() != 0.0,
        syntax::Expr::Negate(inner) | syntax::Expr::Group(inner) => has_fraction(tree, inner),
        _ => false,
    }
}
