//! What a name in a sink's `exclude` stands for: a column, all that lies beneath it, and the repeats of its header.

use serde::{Deserialize, Serialize};

use crate::{Name, Slot};

/// One name in a sink's `exclude`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exclusion {
    pub name: Name,
    /// False if `name` is exactly that of a known column.
    pub ignores_case: bool,
    /// The known columns whose maps may hold the field, each with the rest of `name`.
    pub containers: Vec<(Slot, Name)>,
}

impl Exclusion {
    /// Whether the column `column` is left out.
    pub fn covers(&self, column: &str) -> bool {
        self.covers_as(&self.name, column)
    }

    /// Whether `key` is left out of a map in which the excluded field is called `path`.
    pub fn covers_as(&self, path: &str, key: &str) -> bool {
        self.strip_prefix(key, path).is_some_and(|rest| {
            let suffix = rest.split('.').next().unwrap_or_default();
            suffix.is_empty() || is_repeat_suffix(suffix)
        })
    }

    /// What the field `path` is called within the value of `container`, if it lies beneath that.
    pub fn within<'p>(&self, path: &'p str, container: &str) -> Option<&'p str> {
        self.strip_prefix(path, container)?.strip_prefix('.')
    }

    fn strip_prefix<'t>(&self, text: &'t str, prefix: &str) -> Option<&'t str> {
        if !self.ignores_case {
            return text.strip_prefix(prefix);
        }
        let mut rest = text.chars();
        let is_next =
            |wanted: char| rest.next().is_some_and(|found| found.to_lowercase().eq(wanted.to_lowercase()));
        prefix.chars().all(is_next).then_some(rest.as_str())
    }
}

/// Repeats of a header are numbered from 2. Four digits are taken for a year, as in `sales_2031`.
fn is_repeat_suffix(suffix: &str) -> bool {
    let number = suffix.strip_prefix('_').filter(|digits| !digits.starts_with(['0', '+']));
    number.and_then(|digits| digits.parse::<u16>().ok()).is_some_and(|number| (2..1000).contains(&number))
}

#[test]
fn a_name_covers_its_fields_and_repeats() {
    let exclusion = |ignores_case| Exclusion { name: "cärd".into(), ignores_case, containers: Vec::new() };
    for column in ["cärd", "cärd.number", "cärd.@kind", "cärd_2", "cärd_12.a"] {
        assert!(
            exclusion(false).covers(column) && exclusion(true).covers(&column.to_uppercase()),
            "{column}"
        );
        assert!(!exclusion(false).covers(&column.to_uppercase()), "{column}");
    }
    for column in ["cär", "cärds", "cärd_1", "cärd_02", "cärd_2031", "cärd_2x", "cärd_", "a.cärd"] {
        assert!(!exclusion(true).covers(column), "{column}");
    }
}
