use clinker_plan::conversion::{DateForms, DayOrder, Medium, Separators};
use clinker_plan::source::{Justify, Padding, SplitValues};

use super::*;
use crate::convert::{Convert, SplitText, Unpad};

/// Each case is an input and its value as displayed, or `!` and words that the mismatch must hold.
#[track_caller]
fn check(convert: impl Fn(&str) -> Result<Value, Mismatch>, cases: &[(&str, &str)]) {
    for &(input, expected) in cases {
        match (convert(input), expected.strip_prefix('!')) {
            (Ok(Value::Null), None) => assert_eq!("null", expected, "{input}"),
            (Ok(value), None) => assert_eq!(value.to_string(), expected, "{input}"),
            (Err(mismatch), Some(words)) => {
                assert!(mismatch.to_string().contains(words), "{input}: {mismatch}")
            }
            (result, _) => panic!("{input}: expected {expected}, got {result:?}"),
        }
    }
}

#[track_caller]
fn texts(conversion: Conversion, cases: &[(&str, &str)]) {
    check(|text| conversion.text(text), cases);
}

fn formatted(ty: Type, pattern: &str) -> Conversion {
    Conversion { dates: DateForms::Only(pattern.into()), ..Conversion::to(ty) }
}

#[test]
#[rustfmt::skip]
fn numbers_from_text() {
    texts(Conversion::to(Type::Int), &[("5-", "!")]);
    texts(Conversion { medium: Medium::Text, ..Conversion::to(Type::Int) }, &[
        ("007", "7"), ("+7", "7"), (" 7.00\u{a0}", "7"), ("-9223372036854775808", "-9223372036854775808"),
        ("7.000", "!thousands_separator"), ("1.5", "!type: decimal"), ("1e3", "!"), ("7.", "!"), (".0", "!"),
        ("9223372036854775808", "!64 bits"), ("", "!nullable"), ("N/A", "!null_values"), ("$5", "!CXL"),
        ("5-", "-5"), ("(5)", "-5"), ("\u{2212}5", "-5"), ("5+", "!CXL"), ("(-5)", "!"), ("-5-", "!"), ("5.-", "!"), ("5%", "!CXL"),
    ]);
    texts(Conversion::to(Type::Float), &[
        (".5", "0.5"), ("5.", "5"), ("-1E3", "-1000"), ("inf", "!"), ("-NaN", "!"), ("1e999", "!too large"),
        (".", "!"), ("2,50", "!decimal_separator"), ("1,234.00", "!thousands_separator"),
    ]);
    texts(Conversion::to(Type::DECIMAL), &[
        ("7.10", "7.10"), ("1.50E-1", "0.150"), ("1e3", "1000"), ("1_000", "1000"), ("_1", "!"), ("1e", "!"),
        ("0e99999999999", "0"), ("1e38", "!38 digits"), ("1e-39", "!38 digits"),
        ("79228162514264337593543950336", "79228162514264337593543950336"),
    ]);
    texts(Conversion { precision: Some(5), scale: Some(2), ..Conversion::to(Type::DECIMAL) }, &[
        ("999.99", "999.99"), ("1000", "!precision"), ("0.125", "0.12"), ("-0.135", "-0.14"), ("3", "3.00"),
    ]);
}

#[test]
#[rustfmt::skip]
fn declared_separators_and_null_words() {
    let european = Conversion {
        separators: Separators::ALL[4], medium: Medium::Text, nullable: true, null_values: vec!["-".into()],
        ..Conversion::to(Type::DECIMAL)
    };
    texts(european, &[
        ("-1.234,50", "-1234.50"), ("1234,5", "1234.5"), ("12.34.567", "1234567"), ("1.5", "!grouped"),
        ("1234.567", "!grouped"), ("0.250", "!grouped"), ("(1.250,5)", "-1250.5"), ("1,2.3", "!"), (" - ", "null"), (" ", "null"),
    ]);
    texts(Conversion { separators: Separators::ALL[2], ..Conversion::to(Type::Int) }, &[
        ("1\u{202f}234 567", "1234567"), ("1 23", "!grouped"),
    ]);
}

#[test]
#[rustfmt::skip]
fn usual_nulls_and_the_signs_of_fixed_width_files() {
    let usual = |ty, medium| Conversion { nullable: true, usual_nulls: true, medium, ..Conversion::to(ty) };
    texts(usual(Type::Int, Medium::Text), &[("n/a", "null"), (r"\N", "null"), ("-", "!null_values"), ("00000000", "0")]);
    texts(usual(Type::Int, Medium::Sheet), &[("-", "null")]);
    texts(usual(Type::Date, Medium::Text), &[("-", "null"), ("0000-00-00 00:00:00", "null"), ("00:00:00", "!")]);
    texts(usual(Type::String, Medium::Text), &[("NULL", "NULL")]);
    texts(Conversion { implied_decimals: Some(2), ..usual(Type::DECIMAL, Medium::FixedWidth) }, &[
        ("0125{", "12.50"), ("012R", "-1.29"), ("0125-", "-1.25"), ("0125+", "1.25"), ("-012A", "!"),
    ]);
}

#[test]
#[rustfmt::skip]
fn json_numbers() {
    let numbers = |ty, cases| check(|digits| Conversion::to(ty).number(digits), cases);
    numbers(Type::Int, &[("2.0", "2"), ("1e3", "1000"), ("1200e-2", "12"), ("2.5", "!fraction"), ("1e19", "!64")]);
    numbers(Type::Float, &[("9007199254740993", "!exactly"), ("9007199254740992", "9007199254740992")]);
    numbers(Type::DECIMAL, &[("19.90", "19.90")]);
    numbers(Type::Bool, &[("0", "false"), ("-3", "true"), ("1.0", "!")]);
    numbers(Type::String, &[("1.50", "1.50")]);
}

#[test]
#[rustfmt::skip]
fn dates() {
    texts(Conversion::to(Type::Date), &[
        ("2031-3-4", "2031-03-04"), ("2031/03/04 00:00:00", "2031-03-04"), ("03-04-2031", "!%d-%m-%Y"),
        ("2031-03-04T00:00:01", "!"), ("2031-02-30", "!no such"), ("2031-03/04", "!"), ("3/4/24", "!%d/%m/%y"),
        ("20310304", "2031-03-04"), ("2031.03.04", "2031-03-04"), ("Tue, 4 Mar 2031", "2031-03-04"),
        ("March 4th, 2031", "2031-03-04"), ("04-MAR-2031", "2031-03-04"), ("4 Mar 31", "!%d %b %y"),
        ("Wed 4 Mar 2031", "!no such"), ("2031-03-04T00:00:00.000+00", "2031-03-04"),
        ("2031-03-04T00:00+02:00", "!date_time"), ("04032031", "!%d%m%Y"),
        ("45123", "!format"), ("25/03/2031", "2031-03-25"), ("4.4.2031", "2031-04-04"),
    ]);
    texts(Conversion::to(Type::DateTime), &[
        ("2031-03-04t5:06z", "2031-03-04 05:06:00"), ("3/14/2031 5:06:07", "2031-03-14 05:06:07"),
        ("2031-03-04 00:06:07.1234567891+01:30", "2031-03-03 22:36:07.123456789"),
        ("2016-12-31T23:59:60Z", "2016-12-31 23:59:60"), ("2031-03-04", "2031-03-04 00:00:00"), ("2031-03-04T24:00", "!"),
        ("Mar 4, 2031 12:06 am", "2031-03-04 00:06:00"), ("3/14/2031 5:06PM -0700", "2031-03-15 00:06:00"),
        ("20310304T050607Z", "2031-03-04 05:06:07"), ("2031-03-04 5:06 GMT", "2031-03-04 05:06:00"),
        ("2031-03-04 13:06 PM", "!"), ("2031-03-04 05:06 CET", "!%H:%M CET"), ("20310304050607", "!%H%M%S"),
    ]);
    texts(formatted(Type::Date, "%d.%m.%Y"), &[("4.3.2031", "2031-03-04"), ("4.3.31", "!"), ("2031-03-04", "!")]);
    texts(formatted(Type::DateTime, "%F %T.%f%z"), &[("2031-03-04 05:06:07.312+0100", "2031-03-04 04:06:07.312")]);
}

#[test]
fn only_built_in_forms_show_the_order_of_day_and_month() {
    let date = Conversion::to(Type::Date);
    assert_eq!(date.day_clue(" 03/04/2025"), Some(DayClue::Ambiguous));
    assert_eq!(date.day_clue("25-04-2025"), Some(DayClue::Proves(DayOrder::DayFirst)));
    assert_eq!(date.day_clue("4.25.2025"), Some(DayClue::Proves(DayOrder::MonthFirst)));
    for text in ["25/25/2025", "04/04/2025", "2025-04-03"] {
        assert_eq!(date.day_clue(text), None);
    }
    let dates = DateForms::BuiltIn { first: vec!["%d/%m/%Y".into()], compact: false };
    assert_eq!(Conversion { dates, ..date }.day_clue("03/04/2025"), None);
}

#[test]
fn a_json_number_is_a_float_only_if_it_is_written_back_the_same() {
    for digits in ["1.10", "1e2", "0.0", "-0.0e5", "0.30000000000000004", "100000000000000000000", "5e-324"] {
        assert!(matches!(json::number(digits), Value::Float(_)), "{digits}");
    }
    for digits in ["18446744073709551615", "0.10000000000000001", "1e400", "-1e-400", "4e-324"] {
        assert_eq!(json::number(digits), Value::Numeral(digits.into()));
    }
}

#[test]
fn patterns_must_give_a_whole_value() {
    for sound in ["%F %R", "%s", "%d %b %y %I:%M %p", "%Y%j%H%M%S.%f %z", "%c"] {
        assert_eq!(Conversion::check_format(sound, Type::DateTime), Ok(()));
    }
    for unsound in ["%F", "%F %I:%M", "%m-%d %R", "%F %R %Q", "%F %R %Z", "%"] {
        assert!(Conversion::check_format(unsound, Type::DateTime).is_err(), "{unsound}");
    }
}

#[test]
fn padding() {
    let strip = |pad, justify, text, ty| Padding { pad, justify }.strip(text, ty);
    assert_eq!(strip(b'*', Justify::Left, "*a **", Type::String), "*a");
    assert_eq!(strip(b'0', Justify::Right, "0070", Type::String), "70");
    assert_eq!(strip(b'0', Justify::Left, "0120", Type::Int), "0120");
    assert_eq!(strip(b'0', Justify::Left, "2031031000", Type::Date), "20310310");
    assert_eq!(strip(b'0', Justify::Left, "2031-03-1000", Type::Date), "2031-03-10");
    assert_eq!(strip(b'0', Justify::Left, "00000000", Type::Date), "");
}

#[test]
fn splitting() {
    let parts = |texts: &[&'static str]| Ok(texts.iter().map(|&text| Part::Text(text.into())).collect());
    assert_eq!(SplitValues::Delimited(";".into()).split("a; b;"), parts(&["a", " b", ""]));
    assert_eq!(
        SplitValues::Escaped { delimiter: ';', escape: '\\' }.split(r"a\;b;c\"),
        parts(&["a;b", r"c\"])
    );
    assert_eq!(
        SplitValues::Json.split("[1.10, null]"),
        Ok(vec![Part::Number("1.10"), Part::Value(Value::Null)])
    );
    assert_eq!(SplitValues::Json.split(""), parts(&[]));
    for bad in ["1", "[1] 2", "[NaN]", "[1,]", &"[".repeat(10_000)] {
        assert!(SplitValues::Json.split(bad).is_err(), "{bad}");
    }
}
