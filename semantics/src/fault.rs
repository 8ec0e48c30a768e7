//! Why an operation has no value for one record.

use clinker_plan::errors::Category;
use clinker_plan::{Cell, Name, Place, Value};

/// The result of an operation on one record.
/// The result of an operation.
pub type Outcome<T> = Result<T, Box<Fault>>;

/// Why one record failed. An operation knows only the cause; the evaluation adds the site.
#[derive(Clone, Debug, PartialEq)]
pub struct Fault {
    pub cause: String,
    /// The text form of a value that would not convert.
    pub value: String,
    pub category: Category,
    pub blame: FaultSite,
}

/// The statement and the field at which a record failed.
/// Where in the pipeline a fault arose.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FaultSite {
    pub place: Place,
    /// What was being emitted, or validated.
    pub field: Option<Name>,
}

impl Fault {
    #[cold]
    pub fn new(cause: impl Into<String>) -> Box<Self> {
        let category = Category::TypeCoercionFailure;
        Box::new(Self { cause: cause.into(), value: String::new(), category, blame: FaultSite::default() })
    }

    /// The cause and the value at fault as one value, so that they can travel in a column.
    pub fn to_value(&self) -> Value {
        vec![Value::from(&*self.cause), Value::from(&*self.value)].into()
    }

    /// The fault that [`to_value`](Self::to_value) encoded, or `None` for a null.
    #[inline]
    pub fn from_cell(cell: Cell<'_>) -> Option<Box<Self>> {
        let Cell::Array(parts) = cell else { return None };
        let mut fault = Self::new(parts[0].to_string());
        fault.value = parts[1].to_string();
        Some(fault)
    }

    /// The cause, after the field that it arose in.
    pub fn describe(&self) -> String {
        match &self.blame.field {
            Some(field) => format!("cannot emit `{field}`: {}", self.cause),
            None => self.cause.clone(),
        }
    }
}
