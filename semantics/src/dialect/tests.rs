use crate::convert::Convert;
use crate::dialect::FromDialect;
use clinker_plan::Type;
use clinker_plan::dialect::DatePattern;

fn decimal(text: &str, precision: u32, scale: u32) -> Result<String, String> {
    Type::Decimal(clinker_plan::Digits::new(precision, scale)?)
        .scalar(text, None)
        .map(|value| value.to_string())
}

#[test]
fn decimals_take_their_scale_or_drop_zeros_to_fit() {
    for (text, precision, scale, expected) in [
        ("3.5", 8, 2, "3.50"),
        ("-0.125", 8, 2, "-0.12"),
        ("0.1251", 8, 2, "0.13"),
        ("0.0009", 8, 2, "0.00"),
        ("0e99", 8, 2, "0.00"),
        ("15e2", 6, 2, "1500.00"),
        ("100000000000", 38, 18, "100000000000.000000000000000000"),
        ("0.5", 38, 38, "0.50000000000000000000000000000000000000"),
    ] {
        assert_eq!(decimal(text, precision, scale).as_deref(), Ok(expected), "{text}");
    }
    for (text, precision, scale, cause) in [
        ("999.995", 5, 2, "3 digits before"),
        ("1e2000000000", 38, 0, "38 digits before"),
        (".", 5, 2, "not a number"),
    ] {
        assert!(decimal(text, precision, scale).is_err_and(|found| found.contains(cause)), "{text}");
    }
}

#[test]
fn decimals_are_read_as_a_pipeline_reads_them() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..5000 {
        let (precision, mut digits) =
            (rng.u32(1..=38), |most| (0..rng.usize(1..most)).map(|_| rng.digit(10)).collect::<String>());
        let text = format!("{}.{}", digits(24), digits(24));
        let scale = rng.u32(..=precision);
        let ours = clinker_plan::conversion::Conversion {
            precision: Some(precision),
            scale: Some(scale),
            ..clinker_plan::conversion::Conversion::to(clinker_plan::Type::DECIMAL)
        };
        assert_eq!(
            decimal(&text, precision, scale).ok(),
            ours.text(&text).ok().map(|value| value.to_string()),
            "{text}"
        );
    }
}

#[test]
fn date_patterns_read_what_they_print() {
    let moment = "2031-05-06T07:08:09.120".parse().unwrap();
    for (pattern, text) in [
        ("yyyyMMddHHmmssSSS", "20310506070809120"),
        ("d/M/yy H:m:s.SS", "6/5/31 7:8:9.12"),
        ("yyyy年MM月dd'T''o'HH:mm:ss.SSSSSS", "2031年05月06T'o07:08:09.120000"),
    ] {
        let (pattern, mut printed) = (DatePattern::new(pattern).unwrap(), Vec::new());
        pattern.print(moment, &mut printed);
        assert_eq!((&*String::from_utf8_lossy(&printed), pattern.read(text)), (text, Some(moment)));
    }
    assert!(["MMM", "hh", "'T"].iter().all(|pattern| DatePattern::new(pattern).is_err()));
}
