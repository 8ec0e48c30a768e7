//! The rules that keep instants apart from wall clocks, and those that depend on which of them a method is given.

use clinker_grammar::{Span, cxl as syntax};
use clinker_plan::{Accepts, Builtin, Type};
use clinker_semantics::literal::{check_print_format, none_of};
use clinker_semantics::scalar::units_of;
use clinker_semantics::zone::Zone;

use super::checker::{Checker, a};
use super::operators::Operand;
use crate::diagnostic::{Code, Diagnostic, Loc};

/// Makes `diagnostic` an E610, with the call that turns `value`, of type `ty`, into the other kind of time.
pub(crate) fn advise_zone(
    diagnostic: Diagnostic<Loc>,
    value: &str,
    ty: Type,
    wanted: Type,
) -> Diagnostic<Loc> {
    let help = match (ty, wanted) {
        (Type::Timestamp, Type::Date) => {
            format!("say whose calendar is meant: `{value}.in_zone(\"UTC\").to_date()`")
        }
        (Type::Timestamp, _) => format!("say whose clock is meant: `{value}.in_zone(\"UTC\")`"),
        _ => format!("say whose clock showed it: `{value}.at_zone(\"UTC\")`"),
    };
    Diagnostic { code: Code::E610, ..diagnostic }
        .help(format!("{help}, or another zone such as `\"Europe/Berlin\"`"))
}

/// The E611 for the unknown zone `name`, which is written at `at`. `spell` gives the text that would replace it.
pub(crate) fn unknown_zone(name: &str, at: Loc, spell: impl Fn(&str) -> String) -> Diagnostic<Loc> {
    let diagnostic = Diagnostic::new(Code::E611, at.clone(), format!("there is no time zone `{name}`"));
    match Zone::nearest(name) {
        Some(near) => diagnostic.suggest(format!("did you mean `{near}`?"), at, spell(near)),
        None => diagnostic.help(Zone::FORMS),
    }
}

impl Checker<'_, '_> {
    /// Checks what the signature of `method` cannot say. The receiver and the arguments have been admitted.
    pub fn check_time_call(
        &mut self,
        method: Builtin,
        (span, ty): Operand,
        name: Span,
        arguments: &[syntax::ExprId],
        types: &[Type],
    ) {
        use Builtin as B;
        let tree = self.frame.tree;
        let argument = |index: usize| Some((tree.span(*arguments.get(index)?), types[index]));
        let literal = match arguments.first().map(|&first| (&tree[first], tree.span(first))) {
            Some((syntax::Expr::String(text), at)) => Some((&**text, at)),
            _ => None,
        };
        let refusal = |at: Span, needs: &str| {
            let message =
                format!("`{}` needs {needs}, but {} is {}", method.name(), self.describe(span), a(ty));
            self.error(Code::E200, at, message).label(self.at(span), a(ty))
        };
        let diagnostic = match (method, ty) {
            (
                B::ToDate | B::TryDate | B::ToDateTime | B::TryDateTime | B::ToTime | B::TryTime,
                Type::Timestamp,
            ) => self.advise_conversion(refusal(name, "a wall clock or text"), (span, ty), Type::DateTime),
            (B::ToTimestamp | B::TryTimestamp, Type::Date | Type::DateTime) => {
                self.advise_conversion(refusal(name, "text with an offset"), (span, ty), Type::Timestamp)
            }
            (B::DiffHours | B::DiffMinutes | B::DiffSeconds | B::DiffMillis, _)
                if let Some(other) = argument(0).filter(|other| ty.unify(other.1).is_none()) =>
            {
                self.different_types(method, (span, ty), other)
            }
            (B::TruncTime, _)
                if let Some((unit, at)) = literal.filter(|(unit, _)| !units_of(ty).contains(unit)) =>
            {
                let message =
                    format!("the `unit` `{unit}` is {}, the units of {}", none_of(units_of(ty)), a(ty));
                let diagnostic = self.error(Code::E612, at, message);
                match ty {
                    Type::Timestamp => diagnostic.help(format!(
                        "a day starts at another instant in each zone: `{}.in_zone(\"UTC\").trunc(\"{unit}\")`",
                        self.receiver(span)
                    )),
                    _ => diagnostic,
                }
            }
            (B::FormatDate, Type::Date | Type::DateTime | Type::Time)
                if let Some((zone, _)) = argument(1).filter(|zone| zone.1 != Type::Null) =>
            {
                self.advise_conversion(
                    refusal(zone, "a timestamp to print in a zone"),
                    (span, ty),
                    Type::Timestamp,
                )
            }
            (B::FormatDate, _)
                if let Some((format, at)) = literal
                    && let Err(cause) = check_print_format(format, ty) =>
            {
                self.error(
                    Code::E200,
                    at,
                    format!("the `format` of `format_date`, {}, is {cause}", self.describe(at)),
                )
            }
            _ => return,
        };
        self.report(diagnostic);
    }

    /// The type of a choice among `branches`, which must not be one between an instant and a wall clock.
    pub fn choice(&mut self, branches: &[Operand]) -> Type {
        let types: Vec<Type> = branches.iter().map(|branch| branch.1).collect();
        if let Some(index) = Type::wall_clock_among_instants(&types)
            && let Some(&(instant, _)) = branches.iter().find(|branch| branch.1 == Type::Timestamp)
        {
            let (span, ty) = branches[index];
            let message = format!("the result would be either a timestamp or {}", a(ty));
            let diagnostic =
                self.error(Code::E610, span, message).here(a(ty)).label(self.at(instant), a(Type::Timestamp));
            self.report(self.advise_conversion(diagnostic, (span, ty), Type::Timestamp));
        }
        Type::common(types)
    }

    /// The mistake of giving `method` two values that must have one type, and do not.
    pub fn different_types(&self, method: Builtin, left: Operand, right: Operand) -> Diagnostic<Loc> {
        let message = format!(
            "`{}` needs two values of one type, but has {} and {}",
            method.name(),
            a(left.1),
            a(right.1)
        );
        let diagnostic =
            self.error(Code::E200, right.0, message).here(a(right.1)).label(self.at(left.0), a(left.1));
        self.advise(diagnostic, left, right)
    }

    /// The mistake, if `argument` is a literal for a zone and names none.
    pub fn literal_zone(&self, accepts: Accepts, argument: syntax::ExprId) -> Option<Diagnostic<Loc>> {
        let syntax::Expr::String(name) = &self.frame.tree[argument] else { return None };
        (accepts == Accepts::Zone && Zone::named(name).is_none()).then(|| {
            unknown_zone(name, self.at(self.frame.tree.span(argument)), |near| format!("\"{near}\""))
        })
    }
}
