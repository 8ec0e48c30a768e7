use super::*;

/// The expression, with every grouping in parentheses.
fn shape(tree: &Tree, text: &str, id: ExprId) -> String {
    let of = |id: ExprId| shape(tree, text, id);
    match &tree[id] {
        Expr::Group(inner) => of(*inner),
        Expr::Negate(inner) => format!("(-{})", of(*inner)),
        Expr::Not(inner) => format!("(not {})", of(*inner)),
        Expr::Binary(first, rest) => rest.iter().fold(of(*first), |left, operation| {
            format!("({left} {} {})", &text[operation.operator.span.range()], of(operation.operand))
        }),
        Expr::In { item, array, negated } => format!("({} in:{} {})", of(*item), !negated, of(*array)),
        Expr::IsNull { operand, negated } => format!("({} null:{})", of(*operand), !negated),
        Expr::Coalesce(operands) => {
            format!("({})", operands.iter().map(|id| of(*id)).collect::<Vec<_>>().join(" ?? "))
        }
        Expr::If(arms, otherwise) => {
            let arms: String =
                arms.iter().map(|(test, value)| format!("{} ? {} : ", of(*test), of(*value))).collect();
            format!("({arms}{})", otherwise.map_or("null".to_owned(), of))
        }
        Expr::Match(_, arms) => {
            format!("<{}>", arms.iter().map(|arm| of(arm.value)).collect::<Vec<_>>().join(" | "))
        }
        _ => text[tree.span(id).range()].to_owned(),
    }
}

fn shapes(text: &str) -> String {
    let tree = parse(text);
    assert_eq!(tree.errors, [], "{text}");
    let shapes = tree.statements.iter().map(|statement| match statement.action {
        Action::Evaluate(id) | Action::Emit(_, id) | Action::Filter(id) => shape(&tree, text, id),
        _ => text[statement.span.range()].to_owned(),
    });
    shapes.collect::<Vec<_>>().join("; ")
}

#[test]
fn operators_group_by_level() {
    for (text, expected) in [
        ("1 + 2 * 3 - 4", "((1 + (2 * 3)) - 4)"),
        ("-5.abs()", "(-5.abs())"),
        ("not a == b and c", "((not (a == b)) and c)"),
        ("not a + 1 in xs and b not in [1]", "((not ((a + 1) in:true xs)) and (b in:false [1]))"),
        ("is is null or is + 1 is not null", "((is null:true) or ((is + 1) null:false))"),
        ("a == not b", "(a == (not b))"),
        ("a > 1 ?? b or c ?? 0 + 1", "((a > 1) ?? (b or c) ?? (0 + 1))"),
        ("2 * if c then 1 else 3 + 4", "(2 * (c ? 1 : (3 + 4)))"),
        ("if a then if b then 1 else 2", "(a ? (b ? 1 : 2) : null)"),
        ("if a then 1 else if b then 2 else 3", "(a ? 1 : b ? 2 : 3)"),
    ] {
        assert_eq!(shapes(text), expected);
    }
}

#[test]
fn a_line_break_ends_only_what_is_complete() {
    for (text, expected) in [
        ("emit a = x\n  # note\n  - 1", "(x - 1)"),
        ("emit a = x\r\n[0]", "x; [0]"),
        ("emit a = (x\n[0])", "x\n[0]"),
        ("filter x\n not in xs\n not y", "(x in:false xs); (not y)"),
        ("emit a = x\nis", "x; is"),
        ("match x {\n 1\n | 2 => a\n _ => b }", "<a | b>"),
        ("emit a = f\n(1)", "f; 1"),
        ("emit a = 1 emit each = 2 filter true", "1; 2; true"),
        ("match x {\n 1 => a\n -1 => b\n   + 1\n _ => {k: c\n - 1} }", "<a | (b + 1) | {k: c\n - 1}>"),
        ("trace info\nemit a = x.filter", "trace info; x.filter"),
    ] {
        assert_eq!(shapes(text), expected);
    }
}

#[test]
fn each_statement_reports_its_first_mistake_on_its_token() {
    for (text, expected) in [
        ("emit a = (1 +\nemit b = 2 2\nemit c = 3", &["+", "2"][..]),
        ("filter a = 1", &["="]),
        ("filter a && !b", &["&&", "!"]),
        ("emit a = 1 < 2 <= 3", &["<="]),
        ("emit a = x in xs == true\nemit b = 1__0 + 1_ + 2.5D", &["==", "1__0", "1_", "2.5D"]),
        ("emit a = match { b | c => 1, _ => 2 }", &["b | c"]),
        ("emit filter = filter", &["filter", "filter"]),
        ("emit a = xs.map(x => x)", &["x"]),
        ("emit a = 'open\nemit b = #2031-02-30#", &["'open", "#2031-02-30#"]),
        ("emit a = 1e3\nuse late", &["1e3", "use late"]),
        ("emit each x in xs {\n emit a = )\n}\nemit b = now()", &[")", "("]),
    ] {
        let found: Vec<_> = parse(text).errors.iter().map(|error| &text[error.span.range()]).collect();
        assert_eq!(found, expected, "{text}");
    }
}

#[test]
fn a_habit_of_another_language_is_translated() {
    for (text, expected, certain) in [
        ("filter a AND b", "filter a and b", true),
        ("filter a\n  OR b", "filter a\n  or b", true),
        ("filter NOT a", "filter not a", true),
        ("filter a not IN xs", "filter a not in xs", true),
        ("filter a IS NOT NULL", "filter a is not null", true),
        ("filter a is None", "filter a is null", true),
        ("emit x = if a = 1 then 2", "emit x = if a == 1 then 2", true),
        ("filter a == 'x' || a == 'y'", "filter a == 'x' or a == 'y'", true),
        ("emit x = a || ' ' + b || '!'", "emit x = a + ' ' + b || '!'", false),
        ("emit y = 1\nx = y + 1", "emit y = 1\nemit x = y + 1", false),
        ("filter a in ('x', f(1))", "filter a in ['x', f(1)]", false),
        ("filter b and a.x BETWEEN 1 AND f(2) or c", "filter b and a.x >= 1 and a.x <= f(2) or c", false),
        (
            "emit x = a > f(1) ? 'y' : 'n'\nemit z = 1",
            "emit x = if a > f(1) then 'y' else 'n'\nemit z = 1",
            false,
        ),
        ("emit x = f(1 if a is None else 2)", "emit x = f(if a is null then 1 else 2)", false),
        ("emit x = if a then 1 elif b then 2", "emit x = if a then 1 else if b then 2", false),
        (
            "emit x = CASE WHEN a = 1 THEN 2\n WHEN b THEN 3 ELSE 4 END",
            "emit x = if a == 1 then 2 else if b then 3 else 4",
            false,
        ),
        ("emit x = case a when 1 then 2 end", "emit x = if a == 1 then 2", false),
    ] {
        let replacement = parse(text).errors.remove(0).replacement.expect(text);
        let mut mended = text.to_owned();
        mended.replace_range(replacement.span.range(), &replacement.text);
        assert_eq!((&*mended, replacement.certain), (expected, certain));
    }
    let replacement = parse_as("a = 1", Goal::Expression).errors.remove(0).replacement.unwrap();
    assert_eq!((&*replacement.text, replacement.certain), ("==", true));
}

#[test]
fn nesting_is_limited_and_chains_are_not() {
    let errors = |open: &str, close: &str, depth| {
        parse(&format!("{}1{}", open.repeat(depth), close.repeat(depth))).errors.len()
    };
    for (open, close, limit) in
        [("(", ")", 256), ("[", "]", 256), ("-", "", 256), ("emit each x in y { ", "}", 32)]
    {
        assert_eq!([limit, limit + 1, 20_000].map(|depth| errors(open, close, depth)), [0, 1, 1], "{open}");
    }
    for (open, close) in [("", "+1"), ("", ".abs()"), ("1 ?? ", ""), ("if a then 1 else ", "")] {
        assert_eq!(errors(open, close, 5_000), 0, "{open}{close}");
    }
}

#[test]
fn any_run_of_tokens_gives_a_tree_with_errors_inside_the_text() {
    let words: Vec<&str> =
        "emit each let fn use trace if then else match for in it x `q` $source 1 'é' ( ) [ ] { } , . : \
        => = - ?? _ * | || ? is not null and between case when end 2d except outer distinct by \" ` # #1 é \\ \n"
            .split(' ')
            .collect();
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..3_000 {
        let gap = if random.bool() { " " } else { "" };
        let text =
            (0..random.usize(..14)).map(|_| words[random.usize(..words.len())]).collect::<Vec<_>>().join(gap);
        assert!(parse(&text).errors.iter().all(|error| text.get(error.span.range()).is_some()), "{text}");
    }
}
