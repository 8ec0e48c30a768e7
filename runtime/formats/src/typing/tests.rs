use clinker_plan::conversion::Conversion;
use clinker_plan::source::{Justify, Padding, SourceColumn};
use clinker_plan::{Type, Value};
use fastrand::Rng;

use super::*;

const SEEDS: &[&str] = &[
    "0",
    "7",
    "-7",
    "007",
    "-0",
    "12345678",
    "123456789",
    "999999999999999999",
    "9223372036854775807",
    "1.50",
    "-0.00",
    "0.05",
    "00.5",
    "12345678.12345678",
    "0.1234567890123456789",
    "1.5e3",
    "1.e400",
    "2031-03-04",
    "2031-02-29",
    "0000-01-01",
    "2031-03-04T05:06:07",
    "0001-01-01T00:00:00.25Z",
    "2031-03-04 23:59:60.5Z",
    "2031-03-04 05:06:07.123456789",
    "03/04/2031",
    "true",
    "false",
    "",
    " 5 ",
    "NA",
    "9007199254740993",
    "é",
];

fn text(rng: &mut Rng, clean: Option<&str>) -> String {
    let mut text: Vec<char> = clean.unwrap_or_else(|| SEEDS[rng.usize(..SEEDS.len())]).chars().collect();
    if clean.is_none() && rng.bool() {
        let (at, new) = (rng.usize(..=text.len()), rng.choice(*b"0159.-+:/ eTZ").map(char::from));
        text.splice(at..text.len().min(at + rng.usize(..2)), new);
    }
    text.into_iter().collect()
}

fn column(rng: &mut Rng) -> SourceColumn {
    use Type::*;
    let ty = [Int, Float, Type::DECIMAL, Bool, Date, DateTime, Timestamp, String, Any][rng.usize(..9)];
    let mut conversion = Conversion::to(ty);
    conversion.nullable = rng.bool();
    conversion.scale = (ty == Type::DECIMAL && rng.bool()).then(|| rng.u32(..4));
    conversion.precision = (ty == Type::DECIMAL && rng.bool()).then(|| rng.u32(4..20));
    conversion.null_values =
        rng.choice([&[][..], &[], &["NA"], &["7"]]).unwrap().iter().map(|&word| word.into()).collect();
    conversion.usual_nulls = conversion.null_values.is_empty();
    SourceColumn {
        required: rng.u8(..8) == 0,
        trim: (rng.u8(..4) == 0).then_some(Padding { pad: b'0', justify: Justify::Right }),
        computed: rng.bool(),
        ..SourceColumn::plain("x", conversion)
    }
}

#[test]
fn a_tile_of_short_numbers_is_parsed_as_each_alone_would_be() {
    fn check<T: Native + std::fmt::Debug>(parser: impl Parser<T>, texts: &Texts) -> usize {
        let (text, mut values) = (texts.buffer.padded(), vec![T::default(); texts.ranges.len()]);
        let done = parser.parse_first(text, &texts.ranges, &mut values);
        assert_eq!(parser.parse_first(text, &texts.ranges, &mut []), done);
        for (row, &value) in values.iter().enumerate().take(done) {
            let alone = parser.parse(text, texts.ranges[row]);
            assert_eq!(format!("{alone:?}"), format!("{:?}", Some((value, true))), "{}", texts.get(row));
        }
        done
    }
    let (mut rng, mut parsed) = (Rng::with_seed(2), [0; 2]);
    for _ in 0..4000 {
        let places = rng.u32(..8).saturating_sub(2);
        let number = |rng: &mut Rng| {
            clinker_plan::Decimal::new(rng.i64(-99_999..999_999) >> rng.u32(..20), places).to_string()
        };
        let mut texts: Vec<_> = (0..70).map(|_| number(&mut rng)).collect();
        let odd = &mut texts[rng.usize(..70)];
        match rng.u8(..3) {
            0 => *odd = text(&mut rng, None),
            _ => odd.replace_range(
                rng.usize(..odd.len()).min(rng.usize(..9))..,
                ["", "0", "-", ".", "00", "/5"][rng.usize(..6)],
            ),
        }
        let texts: Texts = texts.into_iter().collect();
        let amount = direct::Amount {
            precision: rng.bool().then(|| rng.u32(5..8)),
            scale: rng.bool().then_some(places),
        };
        parsed = [parsed[0] + check(direct::Int, &texts), parsed[1] + check(amount, &texts)];
    }
    assert!(parsed.iter().all(|&rows| rows > 10_000), "{parsed:?}");
}

#[test]
fn the_direct_parsers_agree_with_the_plain_rules() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..6000 {
        let column = column(&mut rng);
        let clean = rng.bool().then(|| SEEDS[rng.usize(..SEEDS.len())]);
        let texts: Texts = (0..4).map(|row| text(&mut rng, clean.filter(|_| row > 0))).collect();
        let kind = |row| match serde_json::from_str::<serde_json::Number>(texts.get(row)) {
            Ok(_) if texts.get(row).trim() == texts.get(row) => Kind::Number,
            _ => [Kind::Text, Kind::Text, Kind::Null, Kind::Absent][row],
        };
        let kinds = if rng.bool() { (0..4).map(kind).collect() } else { Vec::new() };
        let raw = || RawColumn { ranges: texts.ranges.clone(), kinds: kinds.clone(), ..RawColumn::default() };

        let (quick, found) = convert_column(&column, raw(), &texts.buffer);
        let mut plain = Typing {
            column: &column,
            raw: raw(),
            buffer: &texts.buffer,
            findings: ConversionReport::default(),
        };
        let values = |column: &Column| (0..4).map(|row| column.value(row)).collect::<Vec<Value>>();
        assert_eq!(values(&quick), values(&plain.plainly()), "{texts:?} as {column:?}");
        assert_eq!(format!("{found:?}"), format!("{:?}", plain.findings));
        if let Data::Printed(_, printed) = &quick.data {
            assert!((0..4).all(|row| printed.get(row) == quick.value(row).to_string()), "{texts:?}");
        }
    }
}
