//! Decimals against big integers, and against `rust_decimal` where they are narrow.

use clinker_plan::{Cell, Decimal, Rounding};
use clinker_semantics::order::write_key;
use fastrand::Rng;
use num_bigint::{BigInt, Sign};

use crate::files::PRINT_CSV;
use crate::job::{Job, Outcome};

fn power(exponent: u32) -> BigInt {
    BigInt::from(10).pow(exponent)
}

/// Of any size, with the edges of each representation and many trailing zeros among them.
fn any_decimal(rng: &mut Rng) -> Decimal {
    let size = match rng.u8(..8) {
        0 => rng.i128(0..12),
        1 => (1 << rng.choice([32, 63, 64, 96]).unwrap()) - rng.i128(0..2),
        2 => 10_i128.pow(rng.u32(..=38)) - 1,
        3 => rng.i128(1..100) * 10_i128.pow(rng.u32(..=36)),
        4 => rng.i128(0..10_i128.pow(38)),
        _ => {
            let digits = rng.u32(1..=38);
            rng.i128(0..10_i128.pow(digits))
        }
    };
    let scale = if rng.bool() { rng.u32(..4) } else { rng.u32(..=38) };
    Decimal::from_i128_with_scale(if rng.bool() { size } else { -size }, scale)
}

/// `top / bottom` as a whole number. `bottom` is positive.
fn rounded(top: &BigInt, bottom: &BigInt, mode: Rounding) -> BigInt {
    let (toward_zero, rest) = (top / bottom, top % bottom);
    let (twice, negative) = (rest.magnitude() * 2_u8, top.sign() == Sign::Minus);
    let away = match mode {
        _ if rest == BigInt::ZERO => false,
        Rounding::HalfEven if twice == *bottom.magnitude() => toward_zero.bit(0),
        Rounding::HalfEven | Rounding::HalfDown => twice > *bottom.magnitude(),
        Rounding::HalfUp => twice >= *bottom.magnitude(),
        Rounding::Up => true,
        Rounding::Down => false,
        Rounding::Ceiling => !negative,
        Rounding::Floor => negative,
    };
    toward_zero + i32::from(away) * if negative { -1 } else { 1 }
}

fn make(mantissa: BigInt, scale: u32) -> Option<Decimal> {
    Decimal::try_from_i128_with_scale(mantissa.try_into().ok()?, scale).ok()
}

/// The fraction at the largest scale that fits, up to `most`.
fn fitted(top: &BigInt, bottom: &BigInt, most: u32) -> Option<Decimal> {
    let at = |scale| make(rounded(&(top * power(scale)), bottom, Rounding::HalfEven), scale);
    (0..=most.min(38)).rev().find_map(at)
}

fn exactly(op: char, a: Decimal, b: Decimal) -> Option<Decimal> {
    let scale = a.scale().max(b.scale());
    let [x, y] = [a, b].map(|value| value.mantissa() * power(scale - value.scale()));
    match op {
        '+' => fitted(&(x + y), &power(scale), scale),
        '-' => fitted(&(x - y), &power(scale), scale),
        '*' => fitted(&(x * y), &power(2 * scale), a.scale() + b.scale()),
        _ if b.is_zero() => None,
        '%' => fitted(&(x % y), &power(scale), scale),
        _ => {
            let (x, y) = if b.is_sign_negative() { (-x, -y) } else { (x, y) };
            let is_exact = |&scale: &u32| &x * power(scale) % &y == BigInt::ZERO;
            fitted(&x, &y, (a.scale().saturating_sub(b.scale())..38).find(is_exact).unwrap_or(38))
        }
    }
}

fn expected(op: char, a: Decimal, b: Decimal) -> Option<Decimal> {
    let narrow = |value: Decimal| {
        rust_decimal::Decimal::try_from_i128_with_scale(value.mantissa(), value.scale()).ok()
    };
    let result = narrow(a).zip(narrow(b)).and_then(|(a, b)| match op {
        '+' => a.checked_add(b),
        '-' => a.checked_sub(b),
        '*' => a.checked_mul(b),
        '/' => a.checked_div(b),
        _ => a.checked_rem(b),
    });
    result.and_then(|value| make(value.mantissa().into(), value.scale())).or_else(|| exactly(op, a, b))
}

/// With its scale, which `==` ignores.
fn text(value: Option<Decimal>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

#[test]
fn arithmetic_agrees_with_big_integers() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..3000 {
        let (a, b) = (any_decimal(&mut rng), any_decimal(&mut rng));
        let results =
            [a.checked_add(b), a.checked_sub(b), a.checked_mul(b), a.checked_div(b), a.checked_rem(b)];
        for (op, result) in "+-*/%".chars().zip(results) {
            assert_eq!(text(result), text(expected(op, a, b)), "{a} {op} {b}");
        }
        assert_eq!(a.exact_add(b), exactly('+', a, b), "{a} + {b}");
    }
}

#[test]
fn rounding_and_reading_agree_with_big_integers() {
    let mut rng = Rng::with_seed(2);
    for _ in 0..3000 {
        let (value, places) = (any_decimal(&mut rng), rng.i32(-41..41));
        let (mantissa, unit) = (BigInt::from(value.mantissa()), power(value.scale()));
        for name in Rounding::NAMES {
            let mode = Rounding::named(name).unwrap();
            let (scale, zeros) = (value.scale().min(places.max(0) as u32), power((-places).max(0) as u32));
            let wanted = make(rounded(&(&mantissa * power(scale)), &(&unit * &zeros), mode) * zeros, scale);
            assert_eq!(text(value.round(places.into(), mode)), text(wanted), "{value} to {places}, {name}");
        }
        let scale = rng.u32(..=38);
        let wanted = text(make(rounded(&(&mantissa * power(scale)), &unit, Rounding::HalfEven), scale));
        let written = mantissa.magnitude().to_radix_be(10);
        let read =
            Decimal::from_digits(value.is_sign_negative(), written.into_iter(), value.scale().into(), scale);
        assert_eq!([text(value.with_scale(scale)), text(read)], [wanted.as_str(); 2], "{value} at {scale}");
        assert_eq!(text(value.to_string().parse().ok()), value.to_string());
    }
}

#[test]
fn order_and_keys_agree_with_big_integers() {
    let mut rng = Rng::with_seed(3);
    let exact = |value: Decimal| value.mantissa() * power(38 - value.scale());
    let key = |value| {
        let mut key = Vec::new();
        write_key(Cell::Decimal(value), &mut key);
        key
    };
    let mut values = Vec::new();
    for _ in 0..1000 {
        let value = any_decimal(&mut rng);
        let neighbour = Decimal::try_from_i128_with_scale(value.mantissa() + 1, value.scale()).ok();
        values.extend([Some(value), neighbour, value.with_scale(rng.u32(..=38))].into_iter().flatten());
    }
    values.sort_by_cached_key(|&value| exact(value));
    for &[a, b] in values.array_windows() {
        let order = exact(a).cmp(&exact(b));
        assert_eq!([a.cmp(&b), b.cmp(&a).reverse(), key(a).cmp(&key(b))], [order; 3], "{a} and {b}");
    }
}

/// What `nodes` print from the CSV `input`, which must not depend on threads, blocks or memory.
fn printed(input: &str, schema: &str, node: &str, sink: &str) -> String {
    let job = Job::new();
    job.write("in.csv", input).write(
        "pipeline.yaml",
        format!(
            "pipeline: {{ name: p }}\nnodes:\n\
             - {{ type: source, name: in, config: {{ type: csv, path: in.csv, schema: [{schema}] }} }}\n\
             - {{ name: step, input: in, {node} }}\n\
             - {{ type: sink, name: out, input: step, config: {{ {PRINT_CSV}, {sink} }} }}\n"
        ),
    );
    let [resident, spilled] = [("1", "1000000", "64M"), ("3", "700", "1")].map(|(threads, block, limit)| {
        let mut command =
            job.command(&["run", "pipeline.yaml", "--threads", threads, "--memory-limit", limit]);
        let outcome = Outcome::of(command.env("CLINKER_BLOCK_BYTES", block));
        assert_eq!(outcome.exit, Some(0), "{}", outcome.stderr);
        outcome.stdout
    });
    assert_eq!(resident, spilled);
    resident
}

#[test]
fn every_form_of_column_computes_as_single_values_do() {
    let mut rng = Rng::with_seed(4);
    let (mut input, mut wanted) = (String::from("a,b\n"), String::from("p,m,t,l,e\n"));
    // Each run of rows is of one kind, so that small blocks have one scale, with and without zeros or overflow.
    for _ in 0..40 {
        let (scales, least, bits) =
            ([rng.u32(..4), rng.u32(..4)], rng.i64(0..2), rng.choice([3, 20, 59, 0]).unwrap());
        for _ in 0..120 {
            let [a, b] = scales.map(|scale| match bits {
                0 => any_decimal(&mut rng),
                _ => Decimal::new(rng.i64(least..1 << bits) * rng.choice([1, -1]).unwrap(), scale),
            });
            if let [Some(p), Some(m), Some(t)] = ['+', '-', '*'].map(|op| expected(op, a, b)) {
                input += &format!("{a},{b}\n");
                wanted += &format!("{p},{m},{t},{},{}\n", a < b, a.max(b));
            }
        }
    }
    let cxl =
        r"emit p = a + b\nemit m = a - b\nemit t = a * b\nemit l = a < b\nemit e = if a > b then a else b";
    let schema = "{ name: a, type: decimal }, { name: b, type: decimal }";
    let node = format!("type: transform, config: {{ cxl: \"{cxl}\" }}");
    let found = printed(&input, schema, &node, "include_unmapped: false");
    found.lines().zip(wanted.lines()).zip(input.lines()).for_each(|((a, b), row)| assert_eq!(a, b, "{row}"));
    assert_eq!(found.len(), wanted.len());
}

#[test]
fn wide_keys_group_and_sort_and_wide_totals_are_exact() {
    let mut rng = Rng::with_seed(5);
    let mut groups: Vec<_> = (0..60).map(|_| (any_decimal(&mut rng).normalize(), 0_i128)).collect();
    groups.sort();
    groups.dedup();
    let mut input = String::from("key,amount\n");
    for _ in 0..12 {
        for (key, total) in &mut groups {
            let amount = rng.i128(-(10_i128.pow(35))..10_i128.pow(36));
            let spelling = key.with_scale(key.scale() + rng.u32(..3)).unwrap_or(*key);
            input += &format!("{spelling},{}\n", Decimal::from_i128_with_scale(amount, 18));
            *total += amount;
        }
    }
    let row =
        |&(key, total): &(Decimal, i128)| format!("{key},{}\n", Decimal::from_i128_with_scale(total, 18));
    let schema = "{ name: key, type: decimal }, { name: amount, type: decimal, precision: 38, scale: 18 }";
    let node = "type: aggregate, config: { group_by: [key], cxl: emit total = sum(amount) }";
    let wanted = "key,total\n".to_owned() + &groups.iter().map(row).collect::<String>();
    assert_eq!(printed(&input, schema, node, "sort_order: [key]"), wanted);
}

#[test]
fn only_a_known_scale_keeps_a_narrow_total_from_rounding() {
    let input = "known,free\n50000000000.000000000000000001,50000000000.000000000000000001\n";
    let schema = "{ name: known, type: decimal, scale: 18 }, { name: free, type: decimal }";
    let (exact, rounded) = ("100000000000.000000000000000002", "100000000000.00000000000000000");
    let input = input.to_owned() + input.split_once('\n').unwrap().1;
    for (node, total) in [
        ("type: transform, config: {", "X + X"),
        ("type: transform, config: {", "X - -X"),
        ("type: aggregate, config: { group_by: [],", "sum(X)"),
        ("type: transform, config: { analytic_window: { group_by: [known] },", "$window.sum(X)"),
    ] {
        let [known, free] = ["known", "free"].map(|name| total.replace('X', name));
        let node = format!(r#"{node} cxl: "emit a = {known}\nemit b = {free}" }}"#);
        let found = printed(&input, schema, &node, "include_unmapped: false");
        assert_eq!(found.lines().last(), Some(&*format!("{exact},{rounded}")), "{total}");
    }
}

#[test]
fn every_text_format_carries_wide_decimals() {
    let (job, values) = (
        Job::new(),
        "v\n-12345678901234567890.123456789012345678\n0.00000000000000000000000000000000000001\n",
    );
    job.write("in.csv", values);
    let schema = "schema: [{ name: v, type: decimal }]";
    let layout = "schema: [{ name: v, type: decimal, start: 0, width: 41 }]";
    for (format, schema) in [("json", schema), ("xml", schema), ("fixed_width", layout)] {
        let file = format!("type: {format}, path: out.{format}, {schema}");
        job.copy("type: csv, path: in.csv, schema: [{ name: v, type: decimal }]", &file);
        assert_eq!(job.copy(&file, PRINT_CSV), values, "{format}");
    }
}
