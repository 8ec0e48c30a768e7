//! The facts about the result of each operator and function, given those about its operands.

use clinker_grammar::Span;
use clinker_plan::expr::{BinaryOp, Expr, ExprId, Step};
use clinker_plan::operators::{AggregateFunction, WindowFunction};
use clinker_plan::{Accepts, Builtin, Cell, Presence, Type, Value};
use clinker_semantics::scalar::{self, Scratch};

use super::checker::Checker;
use crate::model::typed::{ValueInfo, is_equality};
use crate::model::{Facts, Nullness, Place, Term, ValueSet};

/// When a method gives null.
enum NullRule {
    Never,
    /// Only when its receiver or a required argument is null.
    WithOperand,
    /// Also in cases that are rare or cannot be told from the text.
    Unknown,
    /// Also when this holds, which is what it is called for.
    When(&'static str),
}

impl Checker<'_, '_> {
    /// The facts about an expression that needs no more than its operands' to have them.
    pub fn facts_of(&self, expr: &Expr) -> Facts {
        match expr {
            Expr::Column(slot) => self.flow.facts(Place::Column(*slot)),
            Expr::Emitted(slot) => self.flow.facts(Place::Emitted(*slot)),
            Expr::Local(local) => self.flow.facts(Place::Local(*local)),
            Expr::Negate(operand) if let Some(Value::Int(value)) = self.term(*operand).literal() => {
                Facts::new(
                    Nullness::Never,
                    value.checked_neg().and_then(|value| ValueSet::new([value.into()])),
                )
            }
            Expr::Negate(operand) | Expr::Not(operand) => {
                Facts::with(as_operand(self.term(*operand).value()))
            }
            Expr::Coalesce(operands) => coalesced(operands.iter().map(|&operand| self.term(operand).facts())),
            Expr::Array(_) | Expr::Map(_) | Expr::Comprehension { .. } => Facts::NEVER_NULL,
            _ => Facts::default(),
        }
    }

    /// The facts about what `step`, which ends at `span`, makes of `left`.
    pub fn facts_after(&mut self, left: &ValueInfo, step: &Step, span: Span) -> Facts {
        match step {
            Step::Binary(op, _) if is_equality(*op) => Facts::NEVER_NULL,
            Step::Binary(op, right) => {
                let right = self.term(*right);
                let nullness = as_operand(left).join(&as_operand(right.value()));
                let may_divide_by_zero = matches!(op, BinaryOp::Divide | BinaryOp::Remainder)
                    && right.literal().is_none_or(|divisor| divisor.to_string().parse() == Ok(0.0));
                // In a group's emit, that gives null.
                let is_lenient = may_divide_by_zero && self.may_run_for_a_group();
                Facts::with(if is_lenient { nullness.join(&Nullness::Unknown) } else { nullness })
            }
            Step::Method(method, arguments) => self.method_facts(left, *method, arguments, span),
            Step::Closure { method, .. } => self.method_facts(left, *method, &[], span),
            Step::Index(_) | Step::Intrinsic(..) => Facts::default(),
        }
    }

    fn method_facts(
        &mut self,
        receiver: &ValueInfo,
        method: Builtin,
        arguments: &[ExprId],
        span: Span,
    ) -> Facts {
        let arguments: Vec<Term<'_>> = arguments.iter().map(|&argument| self.term(argument)).collect();
        match (method, &arguments[..]) {
            (Builtin::Debug, _) => return receiver.facts.copied(),
            (Builtin::Catch, [fallback]) => {
                return coalesced([&receiver.facts, fallback.facts()].into_iter());
            }
            _ => {}
        }
        let of_receiver = match method.signature().receiver {
            Accepts::Any => receiver.facts.nullness.clone(),
            _ => as_operand(receiver),
        };
        let of_operands = arguments.iter().enumerate().fold(of_receiver, |nullness, (index, argument)| {
            let Some(parameter) = method.signature().parameter(index) else { return nullness };
            let may_not_fit = argument.ty() == Type::Any
                || (parameter.accepts == Accepts::Int && !matches!(argument.ty(), Type::Int | Type::Null));
            let nullness = if may_not_fit { nullness.join(&Nullness::Unknown) } else { nullness };
            if parameter.presence == Presence::Required {
                nullness.join(&argument.facts().nullness)
            } else {
                nullness
            }
        });
        let nullness = match null_rule(method, receiver.ty, &arguments) {
            NullRule::Never => Nullness::Never,
            NullRule::WithOperand => of_operands,
            NullRule::Unknown => of_operands.join(&Nullness::Unknown),
            NullRule::When(cause) => self.maybe_null(span, format!("`{}` {cause}", method.name())),
        };
        let mapped = |values: &Option<ValueSet>| match method {
            Builtin::Upper | Builtin::Lower | Builtin::Trim => map_members(values.as_ref()?, method),
            Builtin::NullIf => values.clone(),
            _ => None,
        };
        let Facts { values, unnarrowed, .. } = &receiver.facts;
        Facts { nullness, values: mapped(values), unnarrowed: mapped(unnarrowed), is_csv_text: false }
    }

    /// The facts about an aggregate call at `span`. `has_rows` says that no group is empty.
    pub fn aggregate_facts(
        &mut self,
        function: AggregateFunction,
        arguments: &[ExprId],
        has_rows: bool,
        span: Span,
    ) -> Facts {
        use AggregateFunction::*;
        let operands = || arguments.iter().map(|&argument| self.term(argument).value());
        let of_operands = operands().fold(Nullness::Never, |all, operand| all.join(&as_operand(operand)));
        let picked = operands().next().filter(|_| function.picks_a_value()).map(|first| first.facts.copied());
        let nullness = match function {
            Rows | Count | CountDistinct | CountIf | Collect | Groups => Nullness::Never,
            _ if !has_rows => Nullness::Unknown,
            Sum | Avg | Min | Max | First | Last | ArgMin | ArgMax | Percentile | StringAgg => of_operands,
            WeightedAvg => of_operands.join(&Nullness::Unknown),
            Variance | Stddev => self.maybe_null(span, "a group has fewer than two values"),
            Corr => self.maybe_null(span, "a value is the same on all the rows of a group"),
        };
        Facts { nullness, ..picked.unwrap_or_default() }
    }

    /// The facts about a `$window` call at `span`. `has_rows` says that the current row is in its partition.
    pub fn window_facts(
        &mut self,
        function: WindowFunction,
        [argument, default]: [Option<ExprId>; 2],
        has_rows: bool,
        span: Span,
    ) -> Facts {
        use WindowFunction::*;
        let argument = argument.map(|argument| self.term(argument).value());
        let (picked, computed) =
            argument.map(|value| (value.facts.copied(), as_operand(value))).unwrap_or_default();
        let facts = match (function, default) {
            (Rows | Count | RowNumber | Rank | DenseRank | Ntile | Collect | Distinct, _) => {
                return Facts::NEVER_NULL;
            }
            (Sum | CumulativeSum | Avg | Any | Every | NotExists, _) => Facts::with(computed),
            (Min | CumulativeMin | Max | CumulativeMax, _) => Facts { nullness: computed, ..picked },
            (FirstValue | LastValue | First | Last | FillDown, _) => picked,
            (Lag | Lead, Some(default)) => picked.join(self.term(default).facts()),
            (Lag, None) => Facts { nullness: self.maybe_null(span, "`lag` finds no earlier row"), ..picked },
            (Lead, None) => Facts { nullness: self.maybe_null(span, "`lead` finds no later row"), ..picked },
        };
        if has_rows { facts } else { Facts { nullness: facts.nullness.join(&Nullness::Unknown), ..facts } }
    }
}

/// The nullness that a value passes to an operation. One of type `Any` may not fit, which gives null too.
fn as_operand(value: &ValueInfo) -> Nullness {
    match value.ty {
        Type::Any => value.facts.nullness.join(&Nullness::Unknown),
        _ => value.facts.nullness.clone(),
    }
}

/// The facts about the first of `choices` that is not null.
fn coalesced<'f>(choices: impl Iterator<Item = &'f Facts> + Clone) -> Facts {
    let deciding = choices.clone().find(|facts| facts.is_never_null()).or(choices.clone().last());
    let nullness = deciding.map(|facts| facts.nullness.clone()).unwrap_or_default();
    Facts { nullness, ..Facts::join_all(choices.cloned()) }
}

/// What `method`, which takes no argument, makes of each of `values`.
fn map_members(values: &ValueSet, method: Builtin) -> Option<ValueSet> {
    let mut scratch = Scratch::default();
    let mapped = values
        .iter()
        .map(|value| scalar::method(method, Cell::from(value), &[], &mut scratch).ok().map(Value::from));
    ValueSet::new(mapped.collect::<Option<Vec<_>>>()?)
}

fn null_rule(method: Builtin, receiver: Type, arguments: &[Term<'_>]) -> NullRule {
    use Builtin::*;
    let sure_if = |is_sure| if is_sure { NullRule::WithOperand } else { NullRule::Unknown };
    match method {
        IsNull | IsEmpty | TypeOf => NullRule::Never,

        Upper | Lower | Trim | TrimStart | TrimEnd | Length | Reverse | StartsWith | EndsWith | Contains
        | Replace | Substring | Split | Concat | Matches | Find | FindAll | ReplaceRegex | Title
        | Unaccent | Mask => NullRule::WithOperand,
        Abs | Ceil | Floor | Round | RoundTo | Trunc | Pow | Sqrt | Ln | Exp | Min | Max | Clamp => {
            NullRule::WithOperand
        }
        Year | Month | Day | DiffDays | DiffMonths | DiffYears | DiffHours | DiffMinutes | DiffSeconds
        | DiffMillis | TruncTime | Weekday | Week | WeekYear | Quarter | AtTime | FormatDate | InZone
        | FromEpoch | ToEpoch => NullRule::WithOperand,
        ToInt | ToFloat | ToDecimal | ToBool | ToDate | ToDateTime | ToTimestamp | ToTime | ToString
        | Format | Sha256 | Md5 | HmacSha256 | ToBase64 | ToHex | FromBase64 | FromHex | ToBytes | ToText
        | UrlDecode | ToJson => NullRule::WithOperand,
        Map | Filter | Any | All | FlatMap | Flatten | Slice | Sort | Unique | Remove | Join | Keys
        | Values | Entries | HasKey | Merge | RemoveField | Unset => NullRule::WithOperand,

        Left | Right | PadLeft | PadRight | Repeat => {
            sure_if(matches!(arguments.first().and_then(|count| count.literal()), Some(Value::Int(0..))))
        }
        Hour | Minute | Second => sure_if(receiver != Type::Date),
        Sign => sure_if(receiver != Type::Float),
        AtZone => {
            sure_if(arguments.get(1).is_none_or(|policy| policy.string().is_some_and(|name| name != "null")))
        }

        TryInt | TryFloat | TryDecimal | TryBool | TryDate | TryDateTime | TryTimestamp | TryTime
        | TryText | TryFromBase64 | TryFromHex | TryUrlDecode | TryParseJson => {
            NullRule::When("cannot convert a value")
        }
        Capture | IndexOf => NullRule::When("finds no match"),
        SplitPart => NullRule::When("finds no such piece"),
        NullIf => NullRule::When("meets its argument"),

        _ => NullRule::Unknown,
    }
}
