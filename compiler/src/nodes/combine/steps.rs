//! Splits `where` into links and other conditions, and gives each to the step that first has its inputs.

use clinker_plan::Value;
use clinker_plan::combine::{JoinPredicate, JoinStep};
use clinker_plan::expr::{Arena, BinaryOp, Expr, ExprId, Expression, Step};

use crate::config::Setting;
use crate::cxl::Qualifier;
use crate::diagnostic::{Code, Diagnostic, Loc, listed};
use crate::model::Report;

/// A set of the combine's inputs, with a bit for each.
type Inputs = u16;

struct Conjunct {
    id: ExprId,
    reads: Inputs,
    /// If it is a join condition: the inputs that its left side reads, and the link with that side as the added one.
    link: Option<(Inputs, JoinPredicate)>,
}

/// Divides a combine's condition into the steps that join its inputs to the driver.
pub fn plan(
    condition: &Expression,
    inputs: &[Qualifier],
    driver: usize,
    written: Setting<'_>,
    report: &mut Report,
) -> Option<Vec<JoinStep>> {
    let arena = &condition.arena;
    let reads = |id| {
        let input = |expr: &Expr| match expr {
            Expr::Column(slot) => Some(inputs.partition_point(|input| input.first <= slot.index()) - 1),
            Expr::System(system) => system.follows_the_record().then_some(driver),
            _ => None,
        };
        arena.reachable([id]).filter_map(input).fold(0, |all: Inputs, input| all | 1 << input)
    };
    let mut pending: Vec<_> =
        conjuncts(condition).into_iter().map(|id| Conjunct::new(id, arena, &reads)).collect();
    let (mut joined, mut steps): (Inputs, _) = (1 << driver, Vec::new());
    while steps.len() + 1 < inputs.len() {
        let is_linked = |&input: &usize| {
            pending.iter().any(|conjunct| conjunct.link.is_some() && conjunct.reads & !joined == 1 << input)
        };
        let Some(input) = (0..inputs.len()).find(is_linked) else {
            return report.fail(unconnected(inputs, joined, written));
        };
        joined |= 1 << input;
        let mut step = JoinStep { input, links: Vec::new(), conditions: Vec::new(), order: Vec::new() };
        for conjunct in pending.extract_if(.., |conjunct| conjunct.reads & !joined == 0) {
            match conjunct.link {
                Some((left, link)) => step.links.push(if left == 1 << input { link } else { mirrored(link) }),
                None => step.conditions.push(conjunct.id),
            }
        }
        step.links.sort_by_key(|link| link.op != BinaryOp::Equal);
        steps.push(step);
    }
    Some(steps)
}

/// `X` for `X ?? false`, which matches the same rows, since null is no match either.
fn without_false_default(arena: &Arena, mut id: ExprId) -> ExprId {
    while let Expr::Coalesce(operands) = &arena[id]
        && let [test, default] = operands[..]
        && matches!(arena[default], Expr::Literal(Value::Bool(false)))
    {
        id = test;
    }
    id
}

/// The operands of the top-level `and`s, in the order written.
fn conjuncts(Expression { arena, root, .. }: &Expression) -> Vec<ExprId> {
    let (mut pending, mut found) = (vec![without_false_default(arena, *root)], Vec::new());
    while let Some(id) = pending.pop() {
        let conjoined =
            |step: &Step| if let Step::Binary(BinaryOp::And, right) = step { Some(*right) } else { None };
        match &arena[id] {
            Expr::Chain { first, steps }
                if let Some(rest) = steps.iter().rev().map(conjoined).collect::<Option<Vec<_>>>() =>
            {
                pending.extend(rest.into_iter().chain([*first]))
            }
            _ => found.push(id),
        }
    }
    found
}

impl Conjunct {
    fn new(id: ExprId, arena: &Arena, reads: &impl Fn(ExprId) -> Inputs) -> Self {
        use BinaryOp::{Equal, Greater, GreaterOrEqual, Less, LessOrEqual};
        if let Expr::Chain { first: added, ref steps } = arena[id]
            && let [Step::Binary(op @ (Equal | Less | LessOrEqual | Greater | GreaterOrEqual), joined)] =
                steps[..]
            && let (left, right) = (reads(added), reads(joined))
            && (left.is_power_of_two() && right.is_power_of_two() && left != right)
        {
            return Self { id, reads: left | right, link: Some((left, JoinPredicate { added, op, joined })) };
        }
        Self { id, reads: reads(id), link: None }
    }
}

fn mirrored(link: JoinPredicate) -> JoinPredicate {
    let op = match link.op {
        BinaryOp::Less => BinaryOp::Greater,
        BinaryOp::LessOrEqual => BinaryOp::GreaterOrEqual,
        BinaryOp::Greater => BinaryOp::Less,
        BinaryOp::GreaterOrEqual => BinaryOp::LessOrEqual,
        other => other,
    };
    JoinPredicate { added: link.joined, op, joined: link.added }
}

fn unconnected(inputs: &[Qualifier], joined: Inputs, written: Setting<'_>) -> Diagnostic<Loc> {
    let names = |wanted: Inputs| {
        let chosen = inputs.iter().enumerate().filter(move |(input, _)| joined >> input & 1 == wanted);
        chosen.map(|(_, input)| &*input.name)
    };
    let (apart, together) = (names(0).next().unwrap_or_default(), names(1).next().unwrap_or_default());
    let message = format!("`where` has no link from {} to {}", listed(names(0)), listed(names(1)));
    written.diagnostic(Code::E305, message)
        .help(format!(
            "a link is `==`, `<`, `<=`, `>` or `>=` with one input on each side: `{together}.KEY == {apart}.KEY`"
        ))
        .help("join it to the rest with `and`; `!=`, and whatever stands under an `or`, only narrows a link")
}
