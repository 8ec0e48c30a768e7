//! What each operator and built-in does to single values. These are the definitions: the rest of the
//! evaluator applies them to columns.
//!
//! A result borrows from its operands or from a [`Scratch`], so only a new array or map allocates.

mod arguments;
mod array;
mod cleanup;
mod compiled;
pub mod container;
mod convert;
mod date;
mod encode;
mod format;
mod interpreter;
pub mod intrinsics;
mod number;
pub mod operators;
mod path;
mod powers;
pub mod text;
mod time;

use std::cmp::Ordering;
use std::path::Path;

use chrono::{Datelike, Timelike};
use clinker_plan::{Builtin, Cell, Decimal, Map, Rounding, Type, Value};

use self::arguments::{Arguments, NoValue, Partial};
use self::compiled::Compiled;
pub use self::interpreter::Interpreter;
pub use self::time::units_of;
use crate::fault::{Fault, Outcome};

/// No limit on strings is stated, but a few doublings would otherwise take all memory.
const MAX_TEXT_BYTES: usize = 1 << 30;

/// One thread's room for a result, and its compiled patterns and formats.
#[derive(Default)]
pub struct Scratch {
    result: Output,
    pub compiled: Compiled,
    intrinsics: intrinsics::IntrinsicScratch,
}

#[derive(Default)]
struct Output {
    text: String,
    bytes: Vec<u8>,
    container: Value,
}

impl Output {
    #[inline]
    fn text(&mut self, write: impl FnOnce(&mut String) -> Outcome<()>) -> Outcome<Cell<'_>> {
        self.text.clear();
        write(&mut self.text)?;
        if self.text.len() > MAX_TEXT_BYTES {
            return Err(Fault::new("the string would be longer than 1 GiB"));
        }
        Ok(Cell::String(&self.text))
    }

    #[inline]
    fn written(&mut self, write: impl FnOnce(&mut String)) -> Outcome<Cell<'_>> {
        self.text(|out| {
            write(out);
            Ok(())
        })
    }

    fn container(&mut self, value: impl Into<Value>) -> Cell<'_> {
        self.container = value.into();
        (&self.container).into()
    }
}

/// A call of a method that takes no closure. `debug` only gives its value here.
#[inline]
pub fn method<'a>(
    builtin: Builtin,
    receiver: Cell<'a>,
    arguments: &[Cell<'a>],
    scratch: &'a mut Scratch,
) -> Outcome<Cell<'a>> {
    match apply(builtin, Arguments { receiver, rest: arguments }, scratch) {
        Ok(cell) => Ok(cell),
        Err(NoValue::Null) => Ok(Cell::Null),
        Err(NoValue::Fault(fault)) => Err(fault),
    }
}

fn apply<'a>(builtin: Builtin, call: Arguments<'a, '_>, scratch: &'a mut Scratch) -> Partial<Cell<'a>> {
    use Builtin as B;
    // Where the receiver and the argument are both of any type, the checker cannot tell which `trunc` is meant.
    let builtin =
        if builtin == B::TruncTime && arguments::number(call.receiver).is_ok() { B::Trunc } else { builtin };
    let Scratch { result: out, compiled, .. } = scratch;
    let this = call.receiver;
    let string = || arguments::text(this);
    let day = || arguments::date(this);
    let time = || arguments::time(this);
    Ok(match builtin {
        B::Upper => string().map(|text| out.written(|out| text::upper(text, out)))??,
        B::Lower => string().map(|text| out.written(|out| text::lower(text, out)))??,
        B::Trim => Cell::String(string()?.trim()),
        B::TrimStart => Cell::String(string()?.trim_start()),
        B::TrimEnd => Cell::String(string()?.trim_end()),
        B::Length => match this {
            Cell::Array(items) => Cell::Int(items.len() as i64),
            Cell::Bytes(bytes) => Cell::Int(bytes.len() as i64),
            _ => Cell::Int(text::length(string()?) as i64),
        },
        B::Reverse => string().map(|text| out.written(|out| out.extend(text.chars().rev())))??,
        B::StartsWith => Cell::Bool(string()?.starts_with(call.text(0)?)),
        B::EndsWith => Cell::Bool(string()?.ends_with(call.text(0)?)),
        B::Contains => Cell::Bool(string()?.contains(call.text(0)?)),
        B::Replace => {
            let (text, from, to) = (string()?, call.text(0)?, call.text(1)?);
            out.written(|out| text::replace(text, from, to, out))?
        }
        B::Substring => {
            Cell::String(text::substring(string()?, call.optional_int(0)?, call.optional_int(1)?))
        }
        B::Left => Cell::String(text::left(string()?, call.count(0)?)),
        B::Right => Cell::String(text::right(string()?, call.count(0)?)),
        B::PadLeft | B::PadRight => {
            let (text, width, fill) = (string()?, call.count(0)?, call.optional_text(1)?);
            out.text(|out| text::pad(builtin, text, width, fill, out))?
        }
        B::Repeat => {
            let (text, count) = (string()?, call.count(0)?);
            out.text(|out| text::repeat(text, count, out))?
        }
        B::Split => out.container(string()?.split(call.text(0)?).map(Value::from).collect::<Vec<_>>()),
        B::Concat => string().map(|text| out.written(|out| text::concat(text, call.rest, out)))??,
        B::Matches | B::Find => {
            let text = string()?;
            Cell::Bool(compiled.pattern(call.text(0)?)?.regex.is_match(text))
        }
        B::Capture => {
            let (text, group) = (string()?, call.optional_int(1)?.unwrap_or(0).max(0));
            Cell::String(compiled.pattern(call.text(0)?)?.capture(text, group as usize).ok_or(NoValue::Null)?)
        }
        B::FindAll => {
            let (text, group) = (string()?, call.optional_int(1)?.unwrap_or(0).max(0));
            let found = compiled.pattern(call.text(0)?)?.capture_all(text, group as usize);
            out.container(found.map(Value::from).collect::<Vec<_>>())
        }
        B::ReplaceRegex => {
            let (text, to) = (string()?, call.text(1)?);
            let pattern = compiled.pattern(call.text(0)?)?;
            out.written(|out| pattern.replace_all(text, to, out))?
        }
        B::IndexOf => cleanup::index_of(string()?, call.text(0)?).map_or(Cell::Null, Cell::Int),
        B::SplitPart => {
            cleanup::split_part(string()?, call.text(0)?, call.int(1)?).map_or(Cell::Null, Cell::String)
        }
        B::Title => string().map(|text| out.written(|out| cleanup::title(text, out)))??,
        B::Unaccent => string().map(|text| out.written(|out| cleanup::unaccent(text, out)))??,
        B::Mask => {
            let (text, keep, fill) = (string()?, call.optional_int(0)?, call.optional_text(1)?);
            out.written(|out| cleanup::mask(text, keep, fill, out))?
        }

        B::FileName => text::of_path(string()?, Path::file_name),
        B::FileStem => text::of_path(string()?, Path::file_stem),
        B::Extension => text::of_path(string()?, Path::extension),
        B::Parent => text::of_path(string()?, |path| path.parent().map(Path::as_os_str)),
        B::ParentName => text::of_path(string()?, |path| path.parent()?.file_name()),

        B::Abs => number::abs(this.approximated())?,
        B::Ceil => number::whole(this.approximated(), f64::ceil, Decimal::ceil)?,
        B::Floor => number::whole(this.approximated(), f64::floor, Decimal::floor)?,
        B::Round | B::RoundTo | B::Trunc => {
            let value = arguments::number(this)?;
            let places =
                if builtin == B::RoundTo { call.int(0)? } else { call.optional_int(0)?.unwrap_or(0) };
            let mode = call.optional_text(1)?.map(number::mode).transpose()?;
            number::round(
                value,
                places,
                mode.or((builtin == B::Trunc).then_some(Rounding::Down)),
                &mut out.text,
            )?
        }
        B::Sign => number::sign(arguments::number(this)?),
        B::Pow => powers::pow(arguments::number(this)?, arguments::number(call.get(0))?)?,
        B::Sqrt => powers::sqrt(arguments::number(this)?)?,
        B::Ln => powers::ln(arguments::number(this)?)?,
        B::Exp => powers::exp(arguments::number(this)?),
        B::Min => arguments::ordered(call).map(|(this, other)| number::min(this, other))??,
        B::Max => arguments::ordered(call).map(|(this, other)| number::max(this, other))??,
        B::Clamp => {
            number::clamp(arguments::number(this)?, call.optional_number(0)?, call.optional_number(1)?)?
        }

        B::Year => Cell::Int(day()?.year().into()),
        B::Month => Cell::Int(day()?.month().into()),
        B::Day => Cell::Int(day()?.day().into()),
        B::Hour => Cell::Int(time()?.hour().into()),
        B::Minute => Cell::Int(time()?.minute().into()),
        B::Second => Cell::Int(time()?.second().into()),
        B::AddDays => date::on_day(this, date::add_days(day()?, call.int(0)?)),
        B::AddMonths => date::on_day(this, date::add_months(day()?, call.int(0)?)),
        B::AddYears => date::on_day(this, date::add_months(day()?, call.int(0)?.saturating_mul(12))),
        B::DiffDays => Cell::Int((day()? - call.date(0)?).num_days()),
        B::DiffMonths => Cell::Int(date::months_between(call.date(0)?, day()?)),
        B::DiffYears => Cell::Int(date::months_between(call.date(0)?, day()?) / 12),
        B::AddHours => time::add(call, 3600)?,
        B::AddMinutes => time::add(call, 60)?,
        B::AddSeconds => time::add(call, 1)?,
        B::DiffHours => Cell::Int(time::difference(call)?.num_hours()),
        B::DiffMinutes => Cell::Int(time::difference(call)?.num_minutes()),
        B::DiffSeconds => Cell::Int(time::difference(call)?.num_seconds()),
        B::DiffMillis => Cell::Int(time::difference(call)?.num_milliseconds()),
        B::TruncTime => time::trunc(call)?,
        B::Weekday => Cell::Int(day()?.weekday().number_from_monday().into()),
        B::Week => Cell::Int(day()?.iso_week().week().into()),
        B::WeekYear => Cell::Int(day()?.iso_week().year().into()),
        B::Quarter => Cell::Int((day()?.month0() / 3 + 1).into()),
        B::EndOfMonth => date::end_of_month(day()?).map_or(Cell::Null, Cell::Date),
        B::AtTime => match call.get(0) {
            Cell::Time(time) => Cell::DateTime(day()?.and_time(time)),
            _ => Cell::Null,
        },
        B::InZone => time::in_zone(call)?,
        B::AtZone => time::at_zone(call)?,
        B::FromEpoch => time::from_epoch(call)?,
        B::ToEpoch => time::to_epoch(call)?,
        B::Format if matches!(this, Cell::Null) => Cell::Null,
        B::Format if !time::is_temporal(this) || !call.text(0)?.contains('%') => {
            let format = compiled.text_format(call.text(0)?)?;
            out.text(|out| format::write(this, format, out))?
        }
        B::FormatDate | B::Format => time::print(call, compiled, out)?,

        B::ToInt => convert::or_fail(this, Type::Int, convert::int(this))?,
        B::TryInt => convert::or_null(convert::int(this)),
        B::ToFloat => convert::or_fail(this, Type::Float, convert::float(this))?,
        B::TryFloat => convert::or_null(convert::float(this)),
        B::ToDecimal | B::TryDecimal if !call.rest.is_empty() => {
            let (precision, scale) = (call.count(0)? as u32, call.count(1)? as u32);
            match convert::sized_decimal(this, precision, scale, &mut out.text) {
                None if builtin == B::ToDecimal && !matches!(this, Cell::Null) => {
                    return Err(convert::does_not_fit(this, precision, scale).into());
                }
                converted => convert::or_null(converted),
            }
        }
        B::ToDecimal => convert::or_fail(this, Type::DECIMAL, convert::decimal(this))?,
        B::TryDecimal => convert::or_null(convert::decimal(this)),
        B::ToBool => convert::or_fail(this, Type::Bool, convert::boolean(this))?,
        B::TryBool => convert::or_null(convert::boolean(this)),
        B::ToDate => {
            convert::or_fail(this, Type::Date, convert::date(this, call.optional_text(0)?, compiled)?)?
        }
        B::TryDate => convert::or_null(convert::date(this, call.optional_text(0)?, compiled)?),
        B::ToDateTime => convert::or_fail(
            this,
            Type::DateTime,
            convert::date_time(this, call.optional_text(0)?, compiled)?,
        )?,
        B::TryDateTime => convert::or_null(convert::date_time(this, call.optional_text(0)?, compiled)?),
        B::ToTimestamp => {
            convert::or_fail(this, Type::Timestamp, time::timestamp(this, call.optional_text(0)?, compiled)?)?
        }
        B::TryTimestamp => convert::or_null(time::timestamp(this, call.optional_text(0)?, compiled)?),
        B::ToTime => convert::or_fail(this, Type::Time, time::time(this, call.optional_text(0)?, compiled)?)?,
        B::TryTime => convert::or_null(time::time(this, call.optional_text(0)?, compiled)?),
        B::ToString => convert::string(this, out)?,

        B::Sha256 | B::Md5 | B::HmacSha256 | B::ToBase64 | B::ToHex => encode::encode(builtin, call, out)?,
        B::FromBase64 | B::TryFromBase64 | B::FromHex | B::TryFromHex | B::ToText | B::TryText => {
            encode::decode(builtin, this, out)?
        }
        B::UrlDecode | B::TryUrlDecode | B::ParseJson | B::TryParseJson => {
            encode::decode(builtin, this, out)?
        }
        B::ToBytes => Cell::Bytes(arguments::bytes(this)?),
        B::ToJson => encode::to_json(this, out)?,

        B::IsNull => Cell::Bool(matches!(this, Cell::Null)),
        B::IsEmpty => Cell::Bool(container::is_empty(this)),
        B::TypeOf => Cell::String(type_name(this)),
        B::Catch if matches!(this, Cell::Null) => call.get(0),
        B::NullIf if operators::equal(this, call.get(0))? => Cell::Null,
        B::Catch | B::NullIf | B::Debug => this,

        B::Map | B::Filter | B::FindItem | B::Any | B::All | B::FlatMap => {
            unreachable!("a plan calls these with a closure, and `container::Fold` defines them")
        }
        B::Flatten => out.container(array::flatten(arguments::array(this)?)),
        B::First => arguments::array(this)?.first().map_or(Cell::Null, Cell::from),
        B::Last => arguments::array(this)?.last().map_or(Cell::Null, Cell::from),
        B::Slice => {
            out.container(array::slice(arguments::array(this)?, call.int(0)?, call.optional_int(1)?).to_vec())
        }
        B::Sort => out.container(array::sort(arguments::array(this)?, call.optional_text(0)?)?),
        B::Unique => out.container(array::unique(arguments::array(this)?)),
        B::Sum => array::sum(arguments::array(this)?)?,
        B::Least => array::extreme(arguments::array(this)?, Ordering::Less),
        B::Greatest => array::extreme(arguments::array(this)?, Ordering::Greater),
        B::Remove => out.container(container::remove(arguments::array(this)?, call.int(0)?)),
        B::Join => {
            let (items, separator) = (arguments::array(this)?, call.text(0)?);
            out.written(|out| text::join(items, separator, out))?
        }

        B::Keys => {
            out.container(arguments::map(this)?.keys().cloned().map(Value::String).collect::<Vec<_>>())
        }
        B::Values => out.container(arguments::map(this)?.values().cloned().collect::<Vec<_>>()),
        B::Entries => out.container(array::entries(arguments::map(this)?)?),
        B::Get => arguments::map(this)?.get(call.text(0)?).map_or(call.get(1), Cell::from),
        B::HasKey => Cell::Bool(arguments::map(this)?.contains_key(call.text(0)?)),
        B::Merge => {
            let entries = arguments::map(this)?.iter().chain(arguments::map(call.get(0))?);
            out.container(entries.map(|(key, value)| (key.clone(), value.clone())).collect::<Map>())
        }
        B::RemoveField => {
            let mut map = arguments::map(this)?.clone();
            map.shift_remove(call.text(0)?);
            out.container(map)
        }
        B::Set => out.container(path::set(arguments::map(this)?, call.text(0)?, call.get(1).into())?),
        B::Unset => out.container(path::unset(arguments::map(this)?, call.text(0)?)),
    })
}

/// What `type_of()` gives.
pub fn type_name(cell: Cell<'_>) -> &'static str {
    match cell {
        Cell::Null => "null",
        Cell::Bool(_) => "bool",
        Cell::Int(_) => "int",
        Cell::Float(_) | Cell::Numeral(_) => "float",
        Cell::Decimal(_) => "decimal",
        Cell::String(_) => "string",
        Cell::Date(_) => "date",
        Cell::DateTime(_) => "datetime",
        Cell::Timestamp(_) => "timestamp",
        Cell::Time(_) => "time",
        Cell::Bytes(_) => "bytes",
        Cell::Array(_) => "array",
        Cell::Map(_) => "map",
    }
}
