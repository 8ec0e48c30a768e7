//! Guesses whether a column holds dates, and their `format`.

use chrono::Datelike;
use clinker_plan::conversion::{Conversion, DateForms, DayOrder};
use clinker_plan::{Type, Value};
use clinker_semantics::convert::{Convert, DayClue};

use super::{Guess, mentions};

/// The dates that need a `format`. Where day and month could swap, the usual order for that separator comes first.
const DAYS: &[&str] = &[
    "%m/%d/%Y", "%d/%m/%Y", "%d.%m.%Y", "%m.%d.%Y", "%d-%m-%Y", "%m-%d-%Y", "%m/%d/%y", "%d/%m/%y",
    "%d.%m.%y", "%m.%d.%y", "%d-%b-%y",
];

const TIMES: &[&str] = &["", " %H:%M", " %H:%M:%S", " %H:%M:%S%.f", " %I:%M %p", " %I:%M:%S %p"];

/// The order of day and month, if some column has only one and no other column has only the other.
pub fn proved_order(columns: &[Vec<&str>]) -> Option<DayOrder> {
    let proof = |values: &Vec<&str>| match &formats(values, false)[..] {
        [(_, only)] => order_of(only),
        _ => None,
    };
    let mut proofs = columns.iter().filter_map(proof);
    proofs.next().filter(|&first| proofs.all(|other| other == first))
}

/// `None` unless all are dates of one form. `words` are those of the column's name.
pub fn guess(values: &[&str], words: &[String], order: Option<DayOrder>) -> Option<Guess> {
    // Only its name tells `20310304` from a number, and `1.2.10` from a version.
    let is_named = mentions(words, &["date", "datum", "day", "dt"]);
    let mut formats = formats(values, is_named);
    formats.sort_by_key(|(_, format)| order.is_some() && order_of(format) != order);
    let other = formats.get(1).filter(|_| order.is_none());
    if let Some((ty, format)) = formats.first().cloned() {
        let remark = other.map(|(_, other)| format!("or \"{other}\": no value settles it"));
        return Some(Guess { ty, format: Some(format), remark: remark.unwrap_or_default() });
    }
    if !is_named && values.iter().any(|text| text.bytes().all(|byte| byte.is_ascii_digit())) {
        return None;
    }
    let built_in = |&ty: &Type| {
        let conversion = Conversion::to(ty);
        let proof = values.iter().find_map(|text| match conversion.day_clue(text)? {
            DayClue::Proves(order) => Some(order),
            DayClue::Ambiguous => None,
        });
        reads(values, &Conversion { day_order: proof, ..conversion })
    };
    [Type::Date, Type::DateTime].into_iter().find(built_in).map(Guess::of)
}

/// For each of [`DAYS`] that reads all the `values`, with a time or without, the type and the `format`.
fn formats(values: &[&str], is_named: bool) -> Vec<(Type, String)> {
    let with_time = |day: &&str| {
        let typed =
            |time: &&str| (if time.is_empty() { Type::Date } else { Type::DateTime }, format!("{day}{time}"));
        let fits = |(ty, format): &(Type, String)| {
            reads(values, &Conversion { dates: DateForms::Only(format.clone()), ..Conversion::to(*ty) })
        };
        TIMES.iter().map(typed).find(fits)
    };
    let is_likely =
        |day: &&&str| !day.ends_with(".%y") || is_named || values.iter().all(|text| text.len() >= 8);
    DAYS.iter().filter(is_likely).filter_map(with_time).collect()
}

fn order_of(format: &str) -> Option<DayOrder> {
    Some(if format.find("%d")? < format.find("%m")? { DayOrder::DayFirst } else { DayOrder::MonthFirst })
}

fn reads(values: &[&str], conversion: &Conversion) -> bool {
    let is_date = |text: &&str| match conversion.text(text) {
        Ok(Value::Date(date)) => date.year() >= 1000,
        Ok(Value::DateTime(moment)) => moment.year() >= 1000,
        _ => false,
    };
    !values.is_empty() && values.iter().all(is_date)
}
