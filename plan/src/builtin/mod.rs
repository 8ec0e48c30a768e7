//! CXL's built-in methods: what each takes and gives. The runtime has what each does.

mod catalogue;

use std::fmt::{self, Display, Formatter};
use std::sync::LazyLock;

pub use catalogue::Builtin;
use foldhash::HashMap;

use crate::{EpochUnit, Rounding, Type, ZonePolicy};

/// The methods that may be called with no brackets. The list is closed, since `xs[0].title` must go on reading a key.
const BRACKETS_OPTIONAL: &str = "upper lower trim trim_start trim_end length reverse file_name file_stem extension \
    parent parent_name abs ceil floor round year month day hour minute second to_int try_int to_float try_float \
    to_decimal try_decimal to_bool try_bool to_date try_date to_datetime try_datetime to_string is_null is_empty \
    type_of debug keys values";

/// The directions in which an array can be sorted.
pub const SORT_ORDERS: [&str; 2] = ["asc", "desc"];

/// The units of `trunc`: first those of the calendar, then the three of the clock.
pub const TIME_UNITS: [&str; 8] = ["year", "quarter", "month", "week", "day", "hour", "minute", "second"];

impl Builtin {
    /// The methods called `name`. Where there are several, the receiver and the arguments choose one.
    pub fn named(name: &str) -> impl Iterator<Item = Self> {
        static BY_NAME: LazyLock<HashMap<&str, Vec<Builtin>>> = LazyLock::new(|| {
            let mut all = HashMap::<_, Vec<_>>::default();
            Builtin::ALL.iter().for_each(|&builtin| all.entry(builtin.name()).or_default().push(builtin));
            all
        });
        BY_NAME.get(name).into_iter().flatten().copied()
    }

    pub fn name(self) -> &'static str {
        self.signature().name
    }

    /// Whether `.name`, after a call or an index, is a call too.
    pub fn may_omit_brackets(name: &str) -> bool {
        BRACKETS_OPTIONAL.split(' ').any(|own| own == name)
    }
}

/// What a built-in takes and gives, with its documentation.
#[derive(Debug)]
pub struct Signature {
    pub name: &'static str,
    /// The heading under which the manual lists it.
    pub group: &'static str,
    pub receiver: Accepts,
    pub parameters: &'static [Parameter],
    pub returns: Returns,
    /// One paragraph of Markdown, with a space before it.
    doc: &'static str,
    pub examples: &'static [Example],
}

/// One parameter of a built-in.
#[derive(Debug)]
pub struct Parameter {
    pub name: &'static str,
    pub accepts: Accepts,
    pub presence: Presence,
}

/// How many arguments a parameter takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    Required,
    /// A null counts as left out.
    Optional,
    /// Once or more.
    Repeated,
}

/// What may stand as a receiver or an argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Accepts {
    Any,
    String,
    /// A string that is a regular expression.
    Pattern,
    /// A string that is a format for printing dates.
    Format,
    /// A string that is a format for reading dates.
    ParseFormat,
    /// A string that names a [`Rounding`] mode.
    Rounding,
    /// Any number with no fraction.
    Int,
    Number,
    /// A date or a datetime.
    Date,
    Time,
    Timestamp,
    /// A date, a datetime or a time.
    Local,
    /// A timestamp, a datetime or a time.
    Clock,
    /// A date, a datetime, a time or a timestamp.
    Temporal,
    /// A number, or one of the temporal types.
    Ordered,
    /// A string that names a time zone.
    Zone,
    /// A string that names a [`ZonePolicy`].
    ZonePolicy,
    /// A string that names an [`EpochUnit`].
    EpochUnit,
    /// One of [`TIME_UNITS`].
    TimeUnit,
    /// One of [`SORT_ORDERS`].
    SortOrder,
    Bytes,
    StringOrBytes,
    /// A secret, a string or bytes.
    Key,
    Array,
    Map,
    /// A string, an array or bytes.
    Sequence,
    /// `it => ...`, of any type.
    Closure,
}

/// How the type of a result follows from the call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Returns {
    Always(Type),
    Receiver,
    /// One of the receiver's elements.
    Element,
    /// The total of the receiver's elements, which must be numbers.
    Total,
    /// An array of the receiver's elements.
    Elements,
    /// An array of the closure's values.
    Mapped,
    /// An array of the closure's values, or else of the receiver's elements, in which each array gives its own.
    Flattened,
    /// A decimal for a decimal, and otherwise an int.
    Whole,
    /// The receiver's for an int power, and otherwise a float.
    Power,
    /// The receiver and the arguments must unify.
    Unified,
    /// The receiver or an argument, with the type that `??` would have.
    Either,
}

/// An expression, and its value as JSON.
#[derive(Debug)]
pub struct Example {
    pub cxl: &'static str,
    pub json: &'static str,
}

impl Signature {
    pub fn doc(&self) -> &'static str {
        self.doc.trim_start()
    }

    pub fn takes_closure(&self) -> bool {
        self.parameters.iter().any(|parameter| parameter.accepts == Accepts::Closure)
    }

    /// The fewest arguments, and the most if there is a most.
    pub fn arity(&self) -> (usize, Option<usize>) {
        let count = |presence| self.parameters.iter().filter(|each| each.presence == presence).count();
        let all = self.parameters.len();
        (all - count(Presence::Optional), (count(Presence::Repeated) == 0).then_some(all))
    }

    /// Whether a call may have `count` arguments.
    pub fn admits_count(&self, count: usize) -> bool {
        let (least, most) = self.arity();
        count >= least && most.is_none_or(|most| count <= most)
    }

    /// The parameter that argument number `index` fills.
    pub fn parameter(&self, index: usize) -> Option<&'static Parameter> {
        let repeated = || self.parameters.last().filter(|last| last.presence == Presence::Repeated);
        self.parameters.get(index).or_else(repeated)
    }

    /// The type of a call, or `None` if its operands must unify and do not.
    pub fn result(&self, receiver: Type, arguments: &[Type]) -> Option<Type> {
        match self.returns {
            // Only a declared element type is checked, so that an inferred one causes no error.
            Returns::Always(Type::Array(_)) | Returns::Elements | Returns::Mapped | Returns::Flattened => {
                Some(Type::ARRAY)
            }
            Returns::Always(ty) => Some(ty),
            Returns::Element | Returns::Total => Some(receiver.element()),
            Returns::Receiver => Some(receiver),
            Returns::Whole if matches!(receiver, Type::Decimal(_) | Type::Any) => Some(receiver),
            Returns::Whole => Some(Type::Int),
            Returns::Power => Some(match (receiver, arguments) {
                (Type::Float, _) | (_, [Type::Float | Type::Decimal(_)]) => Type::Float,
                (_, [Type::Any]) => Type::Any,
                _ => receiver,
            }),
            Returns::Unified => arguments.iter().try_fold(receiver, |ty, &other| ty.unify(other)),
            Returns::Either => Some(arguments.iter().fold(receiver, |ty, &other| ty.either(other))),
        }
    }
}

/// `string.substring(start: int, length?: int) -> string`
impl Display for Signature {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        write!(out, "{}.{}(", self.receiver.name(), self.name)?;
        for (index, Parameter { name, accepts, presence }) in self.parameters.iter().enumerate() {
            out.write_str(if index > 0 { ", " } else { "" })?;
            match (accepts, presence) {
                (Accepts::Closure, _) => write!(out, "it => {name}")?,
                (_, Presence::Required) => write!(out, "{name}: {}", accepts.name())?,
                (_, Presence::Optional) => write!(out, "{name}?: {}", accepts.name())?,
                (_, Presence::Repeated) => write!(out, "{name}: {}, ...", accepts.name())?,
            }
        }
        let result = match self.returns {
            Returns::Always(ty) => ty.name(),
            Returns::Receiver => "the receiver's type",
            Returns::Element | Returns::Total => "the element type",
            Returns::Elements | Returns::Mapped | Returns::Flattened => "array",
            Returns::Whole => "int, or decimal for a decimal",
            Returns::Power => "the receiver's type for an int power, or else float",
            Returns::Unified | Returns::Either => "the common type",
        };
        write!(out, ") -> {result}")
    }
}

impl Accepts {
    /// Whether an expression of static type `ty` may stand here.
    pub fn admits(self, ty: Type) -> bool {
        match (self, ty) {
            (Self::Closure, _) => false,
            (Self::Any, _) | (_, Type::Any | Type::Null) => true,
            (Self::String | Self::Pattern | Self::Format | Self::ParseFormat | Self::Rounding, _) => {
                ty == Type::String
            }
            (Self::Int | Self::Number, _) => ty.is_number(),
            (Self::Date, _) => matches!(ty, Type::Date | Type::DateTime),
            (Self::Time, _) => ty == Type::Time,
            (Self::Timestamp, _) => ty == Type::Timestamp,
            (Self::Local, _) => ty.is_temporal() && ty != Type::Timestamp,
            (Self::Clock, _) => ty.is_temporal() && ty != Type::Date,
            (Self::Temporal, _) => ty.is_temporal(),
            (Self::Ordered, _) => ty.is_temporal() || ty.is_number(),
            (Self::Zone | Self::ZonePolicy | Self::EpochUnit | Self::TimeUnit | Self::SortOrder, _) => {
                ty == Type::String
            }
            (Self::Bytes, _) => ty == Type::Bytes,
            (Self::StringOrBytes | Self::Key, _) => matches!(ty, Type::String | Type::Bytes),
            (Self::Array, _) => matches!(ty, Type::Array(_)),
            (Self::Map, _) => ty == Type::MAP,
            (Self::Sequence, _) => matches!(ty, Type::String | Type::Array(_) | Type::Bytes),
        }
    }

    /// The strings that may stand here, if they are a closed list. Any other is E612 in a literal.
    pub fn words(self) -> Option<&'static [&'static str]> {
        match self {
            Self::Rounding => Some(&Rounding::NAMES),
            Self::ZonePolicy => Some(&ZonePolicy::NAMES),
            Self::EpochUnit => Some(&EpochUnit::NAMES),
            Self::TimeUnit => Some(&TIME_UNITS),
            Self::SortOrder => Some(&SORT_ORDERS),
            _ => None,
        }
    }

    /// The word for it in a signature.
    pub fn name(self) -> &'static str {
        match self {
            Self::Any => "any",
            Self::String | Self::Pattern | Self::Format | Self::ParseFormat | Self::Rounding => "string",
            Self::Int => "int",
            Self::Number => "number",
            Self::Date => "date",
            Self::Time => "time",
            Self::Timestamp => "timestamp",
            Self::Local => "(date or time)",
            Self::Clock => "(timestamp, datetime or time)",
            Self::Temporal => "(date, time or timestamp)",
            Self::Ordered => "(number, date, time or timestamp)",
            Self::Zone | Self::ZonePolicy | Self::EpochUnit | Self::TimeUnit | Self::SortOrder => "string",
            Self::Bytes => "bytes",
            Self::StringOrBytes => "(string or bytes)",
            Self::Key => "(secret, string or bytes)",
            Self::Array => "array",
            Self::Map => "map",
            Self::Sequence => "(string, array or bytes)",
            Self::Closure => "closure",
        }
    }

    /// The phrase for it in a message, such as "a number".
    pub fn describe(self) -> &'static str {
        match self {
            Self::Any => "any value",
            Self::String | Self::Pattern | Self::Format | Self::ParseFormat | Self::Rounding => "a string",
            Self::Int => "an int",
            Self::Number => "a number",
            Self::Date => "a date or a datetime",
            Self::Time => "a time",
            Self::Timestamp => "a timestamp",
            Self::Local => "a date, a datetime or a time",
            Self::Clock => "a timestamp, a datetime or a time",
            Self::Temporal => "a date, a datetime, a time or a timestamp",
            Self::Ordered => "a number, a date or a time",
            Self::Zone | Self::ZonePolicy | Self::EpochUnit | Self::TimeUnit | Self::SortOrder => "a string",
            Self::Bytes => "bytes",
            Self::StringOrBytes => "a string or bytes",
            Self::Key => "a secret, a string or bytes",
            Self::Array => "an array",
            Self::Map => "a map",
            Self::Sequence => "a string, an array or bytes",
            Self::Closure => "a closure, `it => ...`",
        }
    }
}
