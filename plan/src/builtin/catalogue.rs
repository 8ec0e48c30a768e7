//! Every built-in method, declared once for the type checker, the editor, the manual and the tests.

use serde::{Deserialize, Serialize};

use super::{Accepts, Example, Parameter, Presence, Returns, Signature};
use crate::Type;

macro_rules! builtins {
    ($($group:literal {$(
        $(#[doc = $doc:literal])+
        $variant:ident: $receiver:ident.$name:ident($($parameter:ident: $accepts:ident $($presence:ident)?),*)
            -> $returns:ident,
        [$($cxl:literal => $json:literal),+];
    )+})+) => {
        /// A plan stores these by position.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        pub enum Builtin {$($($variant,)+)+}

        impl Builtin {
            pub const ALL: &[Self] = &[$($(Self::$variant,)+)+];

            pub fn signature(self) -> &'static Signature {
                match self {$($(Self::$variant => &Signature {
                    name: stringify!($name),
                    group: $group,
                    receiver: Accepts::$receiver,
                    parameters: &[$(Parameter {
                        name: stringify!($parameter),
                        accepts: Accepts::$accepts,
                        presence: builtins!(@presence $($presence)?),
                    }),*],
                    returns: builtins!(@returns $returns),
                    doc: concat!($($doc),+),
                    examples: &[$(Example { cxl: $cxl, json: $json }),+],
                },)+)+}
            }
        }
    };
    (@presence) => { Presence::Required };
    (@presence optional) => { Presence::Optional };
    (@presence repeated) => { Presence::Repeated };
    (@returns Receiver) => { Returns::Receiver };
    (@returns Element) => { Returns::Element };
    (@returns Total) => { Returns::Total };
    (@returns Elements) => { Returns::Elements };
    (@returns Mapped) => { Returns::Mapped };
    (@returns Flattened) => { Returns::Flattened };
    (@returns Strings) => { Returns::Always(Type::STRINGS) };
    (@returns Whole) => { Returns::Whole };
    (@returns Power) => { Returns::Power };
    (@returns Unified) => { Returns::Unified };
    (@returns Either) => { Returns::Either };
    (@returns Decimal) => { Returns::Always(Type::DECIMAL) };
    (@returns Array) => { Returns::Always(Type::ARRAY) };
    (@returns Map) => { Returns::Always(Type::MAP) };
    (@returns $ty:ident) => { Returns::Always(Type::$ty) };
}

builtins! {
"Strings" {
    /// The text in capitals, by Unicode's rules and whatever the locale.
    Upper: String.upper() -> String, [r#""straße".upper()"# => r#""STRASSE""#];
    /// The text in small letters, by Unicode's rules and whatever the locale.
    Lower: String.lower() -> String, [r#""ΟΔΟΣ 7".lower()"# => r#""οδος 7""#];
    /// The text without Unicode white space at either end.
    Trim: String.trim() -> String, [r#""  a b \t".trim()"# => r#""a b""#];
    /// The text without white space at its start.
    TrimStart: String.trim_start() -> String, [r#"" a ".trim_start()"# => r#""a ""#];
    /// The text without white space at its end.
    TrimEnd: String.trim_end() -> String, [r#"" a ".trim_end()"# => r#"" a""#];
    /// How many characters a string has, how many elements an array has, or how many bytes there are.
    Length: Sequence.length() -> Int, [r#""café".length()"# => "4", "[1, null].length()" => "2"];
    /// The characters in the opposite order.
    Reverse: String.reverse() -> String, [r#""café".reverse()"# => r#""éfac""#];
    /// Whether the text begins with `prefix`. Case matters.
    StartsWith: String.starts_with(prefix: String) -> Bool,
        [r#""pallet".starts_with("pal")"# => "true", r#"null.starts_with("p")"# => "null"];
    /// Whether the text ends with `suffix`. Case matters.
    EndsWith: String.ends_with(suffix: String) -> Bool, [r#""a.csv".ends_with(".CSV")"# => "false"];
    /// Whether `part` occurs in the text. Case matters.
    Contains: String.contains(part: String) -> Bool,
        [r#""pallet".contains("ll")"# => "true", r#""pallet".contains("")"# => "true"];
    /// The text with `to` for each `from`, which is plain text and no pattern.
    Replace: String.replace(from: String, to: String) -> String,
        [r#""1.2.3".replace(".", "-")"# => r#""1-2-3""#, r#""ab".replace("", "|")"# => r#""|a|b|""#];
    /// Up to `length` characters from `start`, or all the rest. A null or negative `start` means 0, and a
    /// negative `length` sets no limit.
    Substring: String.substring(start: Int, length: Int optional) -> String,
        [r#""pallet".substring(1, 3)"# => r#""all""#, r#""pallet".substring(4)"# => r#""et""#];
    /// The first `count` characters, or as many as there are. Null if `count` is negative.
    Left: String.left(count: Int) -> String, [r#""pallet".left(3)"# => r#""pal""#];
    /// The last `count` characters, or as many as there are. Null if `count` is negative.
    Right: String.right(count: Int) -> String, [r#""pallet".right(3)"# => r#""let""#];
    /// The text brought up to `width` by putting the first character of `fill`, or a space, before it. Null
    /// if `width` is negative. A result above 10 MiB fails the record.
    PadLeft: String.pad_left(width: Int, fill: String optional) -> String,
        [r#""42".pad_left(5, "0")"# => r#""00042""#, r#""pallet".pad_left(2)"# => r#""pallet""#];
    /// As `pad_left`, with the padding after the text.
    PadRight: String.pad_right(width: Int, fill: String optional) -> String,
        [r#""42".pad_right(4)"# => r#""42  ""#];
    /// The text `count` times over. Null if `count` is negative. A result above 10 MiB fails the record.
    Repeat: String.repeat(count: Int) -> String, [r#""ab".repeat(3)"# => r#""ababab""#];
    /// The pieces between occurrences of `separator`, empty ones too.
    Split: String.split(separator: String) -> Strings, [r#""a,,b".split(",")"# => r#"["a","","b"]"#];
    /// The text followed by each argument. Unlike `+`, it skips a null argument.
    Concat: String.concat(text: String repeated) -> String, [r#""a".concat("-", null, "b")"# => r#""a-b""#];
    /// Whether `pattern` matches some part of the text. To test all of it, write `^...$`.
    Matches: String.matches(pattern: Pattern) -> Bool,
        [r#""AB-12".matches("\d+")"# => "true", r#""AB-12".matches("^\d+$")"# => "false"];
    /// Another name for `matches`.
    Find: String.find(pattern: Pattern) -> Bool, [r#""AB-12".find("(?i)ab")"# => "true"];
    /// What group number `group` of `pattern` took in the first match, or the whole match by default. Null
    /// if there is nothing to give.
    Capture: String.capture(pattern: Pattern, group: Int optional) -> String,
        [r#""AB-12".capture("-(\d+)", 1)"# => r#""12""#, r#""AB".capture("\d")"# => "null"];
    /// What group number `group` of `pattern` took in each match, or else each whole match. An element is null
    /// where the group took no part.
    FindAll: String.find_all(pattern: Pattern, group: Int optional) -> Strings,
        [r#""7 of 12".find_all("\d+")"# => r#"["7","12"]"#, r#""5kg 3".find_all("\d(kg)?", 1)"# => r#"["kg",null]"#,
         r#""none".find_all("\d")"# => "[]"];
    /// The text with `to` for each match of `pattern`. There `$0` is the match, `$1` to `$9` are its groups, and
    /// `\$` is a dollar sign.
    ReplaceRegex: String.replace_regex(pattern: Pattern, to: String) -> String,
        [r#""Lovelace, Ada".replace_regex("(\w+), (\w+)", "$2 $1")"# => r#""Ada Lovelace""#,
         r#""5 or 7".replace_regex("(\d)", "\$$10")"# => r#""$50 or $70""#];
    /// Where `part` first occurs in the text, counted from 0. Null if it does not.
    IndexOf: String.index_of(part: String) -> Int,
        [r#""café noir".index_of("no")"# => "5", r#""café".index_of("x")"# => "null"];
    /// One piece of what `split(separator)` gives: 0 is the first, and -1 the last. Null if there are too few.
    SplitPart: String.split_part(separator: String, index: Int) -> String,
        [r#""a/b/c".split_part("/", -1)"# => r#""c""#, r#""a/b".split_part("/", 2)"# => "null"];
    /// The text with each word in small letters but for its first. Digits and apostrophes do not end a word.
    Title: String.title() -> String, [r#""anne-marie D'ARCY, 3RD".title()"# => r#""Anne-Marie D'arcy, 3rd""#];
    /// The text without the accents that Unicode can take off a letter. Letters such as `ø` and `ß` have none.
    Unaccent: String.unaccent() -> String, [r#""Crème brûlée på Ærø".unaccent()"# => r#""Creme brulee pa Ærø""#];
    /// The text with all but its last `keep` characters hidden by the first of `fill`, or by `*`. A text of no more
    /// than `keep` characters is hidden whole.
    Mask: String.mask(keep: Int optional, fill: String optional) -> String,
        [r#""DE4412345".mask(3)"# => r#""******345""#, r#""123".mask(4, "x")"# => r#""xxx""#];
}
"File paths" {
    /// The last part of a path whose parts are separated by `/`. No path method looks at the disk.
    FileName: String.file_name() -> String,
        [r#""logs/may.csv.gz".file_name()"# => r#""may.csv.gz""#, r#""/".file_name()"# => "null"];
    /// The file name without its last extension.
    FileStem: String.file_stem() -> String, [r#""logs/may.csv.gz".file_stem()"# => r#""may.csv""#];
    /// What follows the last dot of the file name, unless that dot starts the name.
    Extension: String.extension() -> String,
        [r#""logs/may.csv.gz".extension()"# => r#""gz""#, r#"".profile".extension()"# => "null"];
    /// The path without its last part.
    Parent: String.parent() -> String, [r#""logs/2031/may.csv".parent()"# => r#""logs/2031""#];
    /// The name of the folder that holds the file.
    ParentName: String.parent_name() -> String, [r#""logs/2031/may.csv".parent_name()"# => r#""2031""#];
}
"Numbers" {
    /// The number without its sign. The least int has no such value, and fails the record.
    Abs: Number.abs() -> Receiver, ["(-7).abs()" => "7"];
    /// The nearest whole number at or above. A float that gives no int fails the record.
    Ceil: Number.ceil() -> Whole, ["2.1.ceil()" => "3"];
    /// The nearest whole number at or below. A float that gives no int fails the record.
    Floor: Number.floor() -> Whole, ["(-2.1).floor()" => "-3"];
    /// The number to `places` decimal places, 0 by default. Negative `places` round to tens, hundreds and so
    /// on. `mode` is `half_even`, `half_up`, `half_down`, `up`, `down`, `ceiling` or `floor`, where up means away
    /// from zero; a float is then rounded by the digits that it shows. With no mode, a float's tie goes away from
    /// zero, and a decimal's or an int's to the even digit.
    Round: Number.round(places: Int optional, mode: Rounding optional) -> Receiver, [
        "2.5.round()" => "3.0",
        r#""2.345".to_decimal().round(2).to_string()"# => r#""2.34""#,
        r#"1.005.round(2, "half_up")"# => "1.01"
    ];
    /// As `round`, but `places` must be given.
    RoundTo: Number.round_to(places: Int, mode: Rounding optional) -> Receiver,
        ["1250.0.round_to(-2)" => "1300.0", "1250.round_to(-2)" => "1200", r#"1201.round_to(-2, "ceiling")"# => "1300"];
    /// The number without the digits after `places`, 0 by default.
    Trunc: Number.trunc(places: Int optional) -> Receiver, ["(-2.79).trunc(1)" => "-2.7", "1299.trunc(-2)" => "1200"];
    /// -1, 0 or 1. Null for NaN.
    Sign: Number.sign() -> Int, ["(-0.5).sign()" => "-1"];
    /// The number to the power of `exponent`. An int or a decimal to an int power is multiplied out and keeps its
    /// type, and then a negative power fails the record. Any other result is a float.
    Pow: Number.pow(exponent: Number) -> Power,
        ["2.pow(10)" => "1024", r#""1.05".to_decimal().pow(2).to_string()"# => r#""1.1025""#, "4.pow(-0.5)" => "0.5"];
    /// The square root. A negative number fails the record.
    Sqrt: Number.sqrt() -> Float, ["2.25.sqrt()" => "1.5"];
    /// The natural logarithm. Zero or a negative number fails the record.
    Ln: Number.ln() -> Float, ["1.ln()" => "0.0"];
    /// Euler's number to this power.
    Exp: Number.exp() -> Float, ["0.exp()" => "1.0"];
    /// The smaller of the two, unconverted, and `other` in a tie. They may also be of one date or time type.
    Min: Ordered.min(other: Ordered) -> Unified,
        ["3.min(4.5)" => "3", "#2031-04-09#.min(#2031-01-31#)" => r#""2031-01-31""#];
    /// The larger of the two, unconverted, and `other` in a tie. They may also be of one date or time type.
    Max: Ordered.max(other: Ordered) -> Unified, ["3.max(4.5)" => "4.5"];
    /// The number, or the bound that it lies beyond. A null bound holds nothing back.
    Clamp: Number.clamp(low: Number, high: Number) -> Unified,
        ["12.clamp(0, 10)" => "10", "12.clamp(0, null)" => "12"];
}
"Dates and times" {
    /// The year.
    Year: Date.year() -> Int, ["#2031-04-09#.year()" => "2031"];
    /// The month, from 1.
    Month: Date.month() -> Int, ["#2031-04-09#.month()" => "4"];
    /// The day of the month, from 1.
    Day: Date.day() -> Int, ["#2031-04-09#.day()" => "9"];
    /// The hour of a datetime or a time, from 0 to 23. A date has none.
    Hour: Local.hour() -> Int,
        [r#""2031-04-09T18:05:30".to_datetime().hour()"# => "18", "#2031-04-09#.hour()" => "null"];
    /// The minute of a datetime or a time. A date has none.
    Minute: Local.minute() -> Int, [r#""2031-04-09T18:05:30".to_datetime().minute()"# => "5"];
    /// The second of a datetime or a time. A date has none.
    Second: Local.second() -> Int, [r#""2031-04-09T18:05:30".to_datetime().second()"# => "30"];
    /// The same time of day, `count` days later. Null beyond the calendar's range.
    AddDays: Date.add_days(count: Int) -> Receiver, ["#2031-03-01#.add_days(-1)" => r#""2031-02-28""#];
    /// The same day `count` months later, or the last day of a month that is too short.
    AddMonths: Date.add_months(count: Int) -> Receiver, ["#2031-01-31#.add_months(1)" => r#""2031-02-28""#];
    /// As `add_months`, twelve at a time.
    AddYears: Date.add_years(count: Int) -> Receiver, ["#2032-02-29#.add_years(1)" => r#""2033-02-28""#];
    /// The days from `since` to the receiver. Times of day play no part.
    DiffDays: Date.diff_days(since: Date) -> Int, ["#2031-04-09#.diff_days(#2031-04-12#)" => "-3"];
    /// The whole months from `since` to the receiver, counted as `add_months` counts them.
    DiffMonths: Date.diff_months(since: Date) -> Int, ["#2031-02-28#.diff_months(#2031-01-31#)" => "1"];
    /// The whole years from `since` to the receiver.
    DiffYears: Date.diff_years(since: Date) -> Int, ["#2031-04-09#.diff_years(#2000-04-10#)" => "30"];
    /// The value `count` hours later. A timestamp moves by elapsed time, a datetime knows no clock
    /// changes, and a time wraps at midnight. Null beyond the type's range.
    AddHours: Clock.add_hours(count: Int) -> Receiver,
        [r#""2031-04-09T23:30:00Z".to_timestamp().add_hours(2)"# => r#""2031-04-10T01:30:00Z""#];
    /// As `add_hours`, by minutes.
    AddMinutes: Clock.add_minutes(count: Int) -> Receiver, [r#""23:45".to_time().add_minutes(30)"# => r#""00:15:00""#];
    /// As `add_hours`, by seconds.
    AddSeconds: Clock.add_seconds(count: Int) -> Receiver, [r#""00:00".to_time().add_seconds(-1)"# => r#""23:59:59""#];
    /// The whole hours from `since` to the receiver, toward zero. Both must have one type.
    DiffHours: Clock.diff_hours(since: Clock) -> Int, [r#""08:00".to_time().diff_hours("10:59".to_time())"# => "-2"];
    /// As `diff_hours`, in minutes.
    DiffMinutes: Clock.diff_minutes(since: Clock) -> Int, [r#""09:10".to_time().diff_minutes("8:00".to_time())"# => "70"];
    /// As `diff_hours`, in seconds.
    DiffSeconds: Clock.diff_seconds(since: Clock) -> Int, [r#"90.from_epoch("s").diff_seconds(0.from_epoch("s"))"# => "90"];
    /// As `diff_hours`, in milliseconds.
    DiffMillis: Clock.diff_millis(since: Clock) -> Int, [r#"2500.from_epoch("us").diff_millis(0.from_epoch("s"))"# => "2"];
    /// The start of the `year`, `quarter`, `month`, `week` (a Monday), `day`, `hour`, `minute` or `second`. A
    /// date takes the first five, and a time or a timestamp (in UTC) the last three.
    TruncTime: Temporal.trunc(unit: TimeUnit) -> Receiver,
        [r#"#2031-05-09#.trunc("quarter")"# => r#""2031-04-01""#, r#""8:59".to_time().trunc("hour")"# => r#""08:00:00""#];
    /// The day of the week, from 1 for Monday to 7.
    Weekday: Date.weekday() -> Int, ["#2031-04-13#.weekday()" => "7"];
    /// The ISO 8601 week, from 1 to 53.
    Week: Date.week() -> Int, ["#2027-01-01#.week()" => "53"];
    /// The year that the ISO 8601 week belongs to.
    WeekYear: Date.week_year() -> Int, ["#2027-01-01#.week_year()" => "2026"];
    /// The quarter, from 1 to 4.
    Quarter: Date.quarter() -> Int, ["#2031-04-09#.quarter()" => "2"];
    /// The last day of the month.
    EndOfMonth: Date.end_of_month() -> Date, ["#2032-02-03#.end_of_month()" => r#""2032-02-29""#];
    /// The datetime of that day at `time`.
    AtTime: Date.at_time(time: Time) -> DateTime,
        [r#"#2031-04-09#.at_time("8:05".to_time())"# => r#""2031-04-09 08:05:00""#];
    /// The value as text. A date's time is midnight. Only a timestamp takes a `zone`, by default UTC, which
    /// `%z`, `%:z` and `%Z` print.
    FormatDate: Temporal.format_date(format: Format, zone: Zone optional) -> String, [
        r#"#2031-04-09#.format_date("%-d %B %Y")"# => r#""9 April 2031""#,
        r#"0.from_epoch("s").format_date("%R %Z", "Europe/Paris")"# => r#""01:00 CET""#
    ];
}
"Time zones" {
    /// The datetime that the clocks of `zone` show at that instant.
    InZone: Timestamp.in_zone(zone: Zone) -> DateTime,
        [r#""2031-07-01T12:00:00Z".to_timestamp().in_zone("Europe/Lisbon")"# => r#""2031-07-01 13:00:00""#];
    /// The instant at which the clocks of `zone` show that datetime, or that date's midnight. If they skip or
    /// repeat it, `policy` decides: `error` (the default), `earlier`, `later` or `null`.
    AtZone: Date.at_zone(zone: Zone, policy: ZonePolicy optional) -> Timestamp, [
        r#"#2031-04-09#.at_zone("+05:30")"# => r#""2031-04-08T18:30:00Z""#,
        r#""2023-10-29T02:30:00".to_datetime().at_zone("Europe/Rome", "later")"# => r#""2023-10-29T01:30:00Z""#
    ];
    /// The instant that is so many of `unit` (`s`, `ms` or `us`) after 1970 began. One outside the years 1 to
    /// 9999 fails the record.
    FromEpoch: Int.from_epoch(unit: EpochUnit) -> Timestamp, [r#"1500.from_epoch("ms")"# => r#""1970-01-01T00:00:01.500Z""#];
    /// How many of `unit` (`s`, `ms` or `us`) have passed since 1970 began, rounded down.
    ToEpoch: Timestamp.to_epoch(unit: EpochUnit) -> Int, [r#"(-1).from_epoch("ms").to_epoch("s")"# => "-1"];
}
"Conversions" {
    /// An int from digits with an optional sign, from a float or decimal without its fraction, or from a
    /// bool. As with every `to_` method, text is not trimmed, and what does not convert fails the record.
    ToInt: Any.to_int() -> Int, [r#""-007".to_int()"# => "-7", "2.9.to_int()" => "2"];
    /// As `to_int`, but null in place of a failure.
    TryInt: Any.try_int() -> Int, [r#""5.0".try_int()"# => "null"];
    /// A float from text (`inf` and `nan` too), or the nearest to an int or a decimal.
    ToFloat: Any.to_float() -> Float, [r#""25e-2".to_float()"# => "0.25"];
    /// As `to_float`, but null in place of a failure.
    TryFloat: Any.try_float() -> Float, [r#""1,5".try_float()"# => "null"];
    /// A decimal from text, with the places written; from an int; or from a float's exact binary value.
    /// Text is rounded to 28 or so digits unless its whole part has more. Given a literal `precision` and `scale`,
    /// it reads all the digits of text, or those that a float shows, and rounds half to even to exactly `scale`
    /// places; a result of more than `precision` digits then fails the record.
    ToDecimal: Any.to_decimal(precision: Int optional, scale: Int optional) -> Decimal, [
        r#""1_000.50".to_decimal().to_string()"# => r#""1000.50""#,
        "0.1.to_decimal().to_string()" => r#""0.1000000000000000055511151231""#,
        "0.1.to_decimal(5, 2).to_string()" => r#""0.10""#
    ];
    /// As `to_decimal`, but null in place of a failure.
    TryDecimal: Any.try_decimal(precision: Int optional, scale: Int optional) -> Decimal,
        [r#""n/a".try_decimal()"# => "null", "1000.try_decimal(5, 2)" => "null"];
    /// A bool from `true`, `yes`, `1`, `false`, `no` or `0` in any case, or whether an int is not 0.
    ToBool: Any.to_bool() -> Bool, [r#""YES".to_bool()"# => "true", "0.to_bool()" => "false"];
    /// As `to_bool`, but null in place of a failure.
    TryBool: Any.try_bool() -> Bool, [r#""on".try_bool()"# => "null"];
    /// A date from text in `format`, by default `%Y-%m-%d`, or the date of a datetime.
    ToDate: Any.to_date(format: ParseFormat optional) -> Date,
        [r#""9/4/2031".to_date("%d/%m/%Y")"# => r#""2031-04-09""#];
    /// As `to_date`, but null in place of a failure.
    TryDate: Any.try_date(format: ParseFormat optional) -> Date, [r#""2031-02-30".try_date()"# => "null"];
    /// A datetime from text in `format`, by default `%Y-%m-%dT%H:%M:%S%.f`, or the start of a date. An
    /// offset converts the time to UTC: `%z` reads one, and the default also takes one, or `Z`.
    ToDateTime: Any.to_datetime(format: ParseFormat optional) -> DateTime,
        [r#""2031-04-09 8:05".to_datetime("%F %R").to_string()"# => r#""2031-04-09 08:05:00""#, r#""2031-04-09T08:05:00+02:00".to_datetime().hour()"# => "6"];
    /// As `to_datetime`, but null in place of a failure.
    TryDateTime: Any.try_datetime(format: ParseFormat optional) -> DateTime,
        [r#""2031-04-09".try_datetime()"# => "null"];
    /// A timestamp from text, as a `timestamp` column with that `format` and no `zone` reads it. So the text
    /// needs `Z` or an offset.
    ToTimestamp: Any.to_timestamp(format: ParseFormat optional) -> Timestamp,
        [r#""2031-04-09 08:05+02:00".to_timestamp()"# => r#""2031-04-09T06:05:00Z""#];
    /// As `to_timestamp`, but null in place of a failure.
    TryTimestamp: Any.try_timestamp(format: ParseFormat optional) -> Timestamp,
        [r#""2031-04-09T08:05:00".try_timestamp()"# => "null"];
    /// A time from text, as a `time` column with that `format` reads it, or the time of a datetime.
    ToTime: Any.to_time(format: ParseFormat optional) -> Time, [r#""8.05 pm".to_time("%I.%M %p")"# => r#""20:05:00""#];
    /// As `to_time`, but null in place of a failure.
    TryTime: Any.try_time(format: ParseFormat optional) -> Time, [r#""24:00".try_time()"# => "null"];
    /// The text form of any value but null.
    ToString: Any.to_string() -> String,
        ["2.0.to_string()" => r#""2""#, r#"[1, {k: "v"}].to_string()"# => r#""[1, {k: v}]""#];
    /// `pattern` with the value in place of its one `%[flags][width][.places]f`, `%[flags][width]d` or `%s`,
    /// the text form. `%%` is a percent sign. The flags are `+`, `0` to pad with zeros, and `,` to group by three.
    /// `places` is 6 by default, and a tie in the number's text form goes to the even digit. On a date or a
    /// time it is `format_date`. A pattern with no `%` gives the text form.
    Format: Any.format(pattern: String) -> String, [
        r#"1234.5.format("$%,.2f")"# => r#""$1,234.50""#,
        r#"(-42).format("%06d")"# => r#""-00042""#,
        r#"#2031-04-09#.format("%d.%m.")"# => r#""09.04.""#
    ];
}
"Hashes and encodings" {
    /// The SHA-256 hash in lower-case hex. A string is hashed as its UTF-8.
    Sha256: StringOrBytes.sha256() -> String,
        [r#""abc".sha256().left(16)"# => r#""ba7816bf8f01cfea""#];
    /// The MD5 hash in lower-case hex. It suits a checksum, and hides nothing.
    Md5: StringOrBytes.md5() -> String, [r#""abc".md5()"# => r#""900150983cd24fb0d6963f7d28e17f72""#];
    /// The HMAC-SHA-256 under `key`, in lower-case hex. Write the key as `$secrets.NAME` to keep it out of the plan.
    HmacSha256: StringOrBytes.hmac_sha256(key: Key) -> String,
        [r#""what do ya want for nothing?".hmac_sha256("Jefe").left(16)"# => r#""5bdcc146bf60754e""#];
    /// Standard Base64, with padding.
    ToBase64: StringOrBytes.to_base64() -> String, [r#""hi".to_base64()"# => r#""aGk=""#];
    /// Two lower-case hex digits for each byte.
    ToHex: StringOrBytes.to_hex() -> String, [r#""é".to_hex()"# => r#""c3a9""#];
    /// The bytes of standard Base64, with or without padding. Other text fails the record.
    FromBase64: String.from_base64() -> Bytes, [r#""aGk".from_base64().to_text()"# => r#""hi""#];
    /// As `from_base64`, but null in place of a failure.
    TryFromBase64: String.try_from_base64() -> Bytes, [r#""a-b_".try_from_base64()"# => "null"];
    /// The bytes of hex digits in either case. Other text fails the record.
    FromHex: String.from_hex() -> Bytes, [r#""00Ff".from_hex()"# => r#""AP8=""#];
    /// As `from_hex`, but null in place of a failure.
    TryFromHex: String.try_from_hex() -> Bytes, [r#""abc".try_from_hex()"# => "null"];
    /// The UTF-8 of a string.
    ToBytes: StringOrBytes.to_bytes() -> Bytes, [r#""é".to_bytes().length()"# => "2"];
    /// The string that bytes spell in UTF-8. Other bytes fail the record.
    ToText: Bytes.to_text() -> String, [r#""c3a9".from_hex().to_text()"# => r#""é""#];
    /// As `to_text`, but null in place of a failure.
    TryText: Bytes.try_text() -> String, [r#""ff".from_hex().try_text()"# => "null"];
    /// The text with each `%XX` decoded, and a space for each `+`. A broken escape, or a result that is not
    /// UTF-8, fails the record.
    UrlDecode: String.url_decode() -> String, [r#""caf%C3%A9+noir".url_decode()"# => r#""café noir""#];
    /// As `url_decode`, but null in place of a failure.
    TryUrlDecode: String.try_url_decode() -> String, [r#""100%".try_url_decode()"# => "null"];
    /// The one JSON value that the text holds, as a JSON source gives it to an `any` column. Other text fails
    /// the record.
    ParseJson: String.parse_json() -> Any, [r#""[1, 2.5]".parse_json()[1]"# => "2.5"];
    /// As `parse_json`, but null in place of a failure.
    TryParseJson: String.try_parse_json() -> Any, [r#""[1,".try_parse_json()"# => "null"];
    /// The compact JSON that an NDJSON sink writes. What such a sink refuses, such as NaN, fails the record.
    ToJson: Any.to_json() -> String, ["[1, null, 2.0].to_json()" => r#""[1,null,2.0]""#];
}
"Any value, null included" {
    /// Whether the value is null.
    IsNull: Any.is_null() -> Bool, ["null.is_null()" => "true", r#""".is_null()"# => "false"];
    /// Whether the value is null, or a string, an array or bytes of length 0.
    IsEmpty: Any.is_empty() -> Bool, ["[].is_empty()" => "true", r#"" ".is_empty()"# => "false"];
    /// The name of the value's type at run time.
    TypeOf: Any.type_of() -> String, ["(null ?? 1).type_of()" => r#""int""#, "null.type_of()" => r#""null""#];
    /// `fallback` in place of null. Unlike `??`, it evaluates `fallback` in any case. It catches no error.
    Catch: Any.catch(fallback: Any) -> Either, [r#""x".try_int().catch(0)"# => "0"];
    /// Null if the value equals `other`, as `==` has it, and otherwise the value.
    NullIf: Any.null_if(other: Any) -> Receiver,
        [r#""n/a".null_if("n/a")"# => "null", "7.null_if(0)" => "7", "7.null_if(null)" => "7"];
    /// The value itself, which is also logged at level `trace`, after `label`.
    Debug: Any.debug(label: String optional) -> Receiver, [r#"3.debug("count") + 1"# => "4"];
}
"Arrays" {
    /// The closure's value for each element.
    Map: Array.map(value: Closure) -> Mapped, ["[1, 2].map(it => it * 10)" => "[10,20]"];
    /// The elements for which the closure is true.
    Filter: Array.filter(test: Closure) -> Elements, ["[1, null, 3].filter(it => it > 1)" => "[3]"];
    /// The first element for which the closure is true, or null. Later elements are not tested.
    FindItem: Array.find(test: Closure) -> Element, ["[1, 2, 3].find(it => it > 1)" => "2"];
    /// Whether the closure is true for some element. Later elements are not tested.
    Any: Array.any(test: Closure) -> Bool, ["[1, 2].any(it => it > 1)" => "true", "[].any(it => true)" => "false"];
    /// Whether the closure is true for every element. It stops at the first for which it is false or null.
    All: Array.all(test: Closure) -> Bool, ["[1, null].all(it => it > 0)" => "false", "[].all(it => false)" => "true"];
    /// As `map`, but an array gives its elements and a null gives nothing.
    FlatMap: Array.flat_map(value: Closure) -> Flattened, ["[[1, 2], null, 3].flat_map(it => it)" => "[1,2,3]"];
    /// The array with each inner array replaced by its elements, one level deep. Nulls stay.
    Flatten: Array.flatten() -> Flattened, ["[[1, [2]], null, 3].flatten()" => "[1,[2],null,3]"];
    /// The first element, or null if there is none.
    First: Array.first() -> Element, ["[7, 8].first()" => "7", "[null, 8].first()" => "null"];
    /// The last element, or null if there is none.
    Last: Array.last() -> Element, ["[7, 8].last()" => "8", "[].last()" => "null"];
    /// Up to `length` elements from `start` on, or all of them. A negative `start` counts from the end.
    Slice: Array.slice(start: Int, length: Int optional) -> Elements, [
        "[1, 2, 3].slice(1)" => "[2,3]",
        "[1, 2, 3].slice(-9, 2)" => "[1,2]",
        "[1, 2, 3].slice(0, -1)" => "[]"
    ];
    /// The elements in the order that a sink would sort them, `"asc"` (the default) or `"desc"`. Nulls go last, and
    /// equal elements keep their order.
    Sort: Array.sort(order: SortOrder optional) -> Elements,
        [r#"["b", null, 10, 9].sort()"# => r#"[9,10,"b",null]"#, r#"[1, null, 2, 1.0].sort("desc")"# => "[2,1,1.0,null]"];
    /// The first of each set of elements that `distinct` holds equal.
    Unique: Array.unique() -> Elements, [r#"[1, null, "1", 1.0, null].unique()"# => r#"[1,null,"1"]"#];
    /// The exact total of the numbers, as the aggregate `sum` gives it. Null if there are none.
    Sum: Array.sum() -> Total, ["[0.1, 0.2, null, 0.3].sum()" => "0.6", "[].sum()" => "null"];
    /// The least element that is not null, in the order of `sort`, and the first in a tie.
    Least: Array.min() -> Element, ["[2, null, 1, 1.0].min()" => "1"];
    /// The greatest element that is not null, in the order of `sort`, and the first in a tie.
    Greatest: Array.max() -> Element, [r#"["fig", "pear"].max()"# => r#""pear""#, "[null].max()" => "null"];
    /// The array without the element at `index`, if there is one.
    Remove: Array.remove(index: Int) -> Elements, ["[1, 2, 3].remove(1)" => "[1,3]", "[1].remove(-1)" => "[1]"];
    /// The text forms of the elements, with `separator` between them.
    Join: Array.join(separator: String) -> String, [r#"[1, null, "a"].join("|")"# => r#""1||a""#];
}
"Maps" {
    /// The keys, in order.
    Keys: Map.keys() -> Strings, ["{b: 1, a: 2}.keys()" => r#"["b","a"]"#];
    /// The values, in order.
    Values: Map.values() -> Array, ["{b: 1, a: 2}.values()" => "[1,2]"];
    /// A map `{key, value}` for each entry, in order.
    Entries: Map.entries() -> Array, ["{a: 1}.entries()" => r#"[{"key":"a","value":1}]"#];
    /// The value under `key`, which is one key even if it holds dots. `default` stands in only if there is no such entry.
    Get: Map.get(key: String, default: Any optional) -> Any,
        [r#"{a: 1}.get("b", 0)"# => "0", r#"{"a.b": null}.get("a.b", 0)"# => "null"];
    /// Whether there is an entry under `key`, even a null one.
    HasKey: Map.has_key(key: String) -> Bool, [r#"{a: null}.has_key("a")"# => "true"];
    /// A copy with each entry of `other` set in it. Nested maps are replaced whole.
    Merge: Map.merge(other: Map) -> Map, ["{a: 1, b: 2}.merge({c: 3, a: 0})" => r#"{"a":0,"b":2,"c":3}"#];
    /// A copy without `key`, which is one key even if it holds dots.
    RemoveField: Map.remove_field(key: String) -> Map, [r#"{a: 1, b: 2}.remove_field("a")"# => r#"{"b":2}"#];
    /// A copy with `value`, which may be null, at a `path` such as `lines[0].sku`. It makes the maps that
    /// are missing. Null if the path is malformed or blocked.
    Set: Map.set(path: String, value: Any) -> Map,
        [r#"{a: 1}.set("b.c", 2)"# => r#"{"a":1,"b":{"c":2}}"#, r#"{a: 1}.set("a.c", 2)"# => "null"];
    /// A copy without the entry or element at `path`, if there is one.
    Unset: Map.unset(path: String) -> Map, [r#"{a: [1, 2]}.unset("a[0]")"# => r#"{"a":[2]}"#];
}
}
