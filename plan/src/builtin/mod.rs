//! CXL's built-in methods: what each takes and gives. The runtime has what each does.

mod catalogue;

use std::fmt::{self, Display, Formatter};

pub use catalogue::Builtin;

use crate::Type;

impl Builtin {
    /// The methods called `name`. There are two only for `find`, and one of those takes a closure.
    pub fn named(name: &str) -> impl Iterator<Item = Self> {
        Self::ALL.iter().copied().filter(move |builtin| builtin.name() == name)
    }

    pub fn name(self) -> &'static str {
        self.signature().name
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
    /// Any number with no fraction.
    Int,
    Number,
    /// A date or a datetime.
    Date,
    Array,
    Map,
    StringOrArray,
    /// `it => ...`, of any type.
    Closure,
}

/// How the type of a result follows from the call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Returns {
    Always(Type),
    Receiver,
    /// A decimal for a decimal, and otherwise an int.
    Whole,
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

    /// The parameter that argument number `index` fills.
    pub fn parameter(&self, index: usize) -> Option<&'static Parameter> {
        let repeated = || self.parameters.last().filter(|last| last.presence == Presence::Repeated);
        self.parameters.get(index).or_else(repeated)
    }

    /// The type of a call, or `None` if its operands must unify and do not.
    pub fn result(&self, receiver: Type, arguments: &[Type]) -> Option<Type> {
        match self.returns {
            Returns::Always(ty) => Some(ty),
            Returns::Receiver => Some(receiver),
            Returns::Whole if matches!(receiver, Type::Decimal(_) | Type::Any) => Some(receiver),
            Returns::Whole => Some(Type::Int),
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
            Returns::Whole => "int, or decimal for a decimal",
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
            (Self::String | Self::Pattern | Self::Format | Self::ParseFormat, _) => ty == Type::String,
            (Self::Int | Self::Number, _) => ty.is_number(),
            (Self::Date, _) => matches!(ty, Type::Date | Type::DateTime),
            (Self::Array, _) => ty == Type::ARRAY,
            (Self::Map, _) => ty == Type::MAP,
            (Self::StringOrArray, _) => matches!(ty, Type::String | Type::Array(_)),
        }
    }

    /// The word for it in a signature.
    pub fn name(self) -> &'static str {
        match self {
            Self::Any => "any",
            Self::String | Self::Pattern | Self::Format | Self::ParseFormat => "string",
            Self::Int => "int",
            Self::Number => "number",
            Self::Date => "date",
            Self::Array => "array",
            Self::Map => "map",
            Self::StringOrArray => "(string or array)",
            Self::Closure => "closure",
        }
    }

    /// The phrase for it in a message, such as "a number".
    pub fn describe(self) -> &'static str {
        match self {
            Self::Any => "any value",
            Self::String | Self::Pattern | Self::Format | Self::ParseFormat => "a string",
            Self::Int => "an int",
            Self::Number => "a number",
            Self::Date => "a date or a datetime",
            Self::Array => "an array",
            Self::Map => "a map",
            Self::StringOrArray => "a string or an array",
            Self::Closure => "a closure, `it => ...`",
        }
    }
}
