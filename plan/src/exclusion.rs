//! What a name in a sink's `exclude` stands for: a column, all that lies beneath it, and the repeats of its header.

use serde::{Deserialize, Serialize};

use crate::names::normalized;
use crate::{Name, Slot};

/// One name in a sink's `exclude`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exclusion {
    pub name: Name,
    /// Whether `name` is compared as a header is, whatever its case and separators. False if it is exactly that of a
    /// known column.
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
        let (mut wanted, mut found) = (path.split('.').peekable(), key.split('.'));
        while let Some(name) = wanted.next() {
            let Some(segment) = found.next() else { return false };
            let original = repeated_name(segment).filter(|_| wanted.peek().is_none());
            if !self.names(name, segment) && !original.is_some_and(|original| self.names(name, original)) {
                return false;
            }
        }
        true
    }

    /// What the field `path` is called within the value of `container`, if it lies beneath that.
    pub fn within<'p>(&self, path: &'p str, container: &str) -> Option<&'p str> {
        container.split('.').try_fold(path, |path, segment| {
            let (name, rest) = path.split_once('.')?;
            self.names(name, segment).then_some(rest)
        })
    }

    /// Whether `name` stands for `segment`, as it would in a schema. Neither has a dot.
    fn names(&self, name: &str, segment: &str) -> bool {
        if name == segment || !self.ignores_case {
            return name == segment;
        }
        // An attribute may be named without its namespace prefix.
        let local = segment.strip_prefix('@').and_then(|qualified| qualified.split_once(':'));
        is_same(name, segment)
            || name
                .strip_prefix('@')
                .zip(local)
                .is_some_and(|(name, (prefix, local))| prefix != "xmlns" && is_same(name, local))
    }
}

/// Whether two names are equal once [`normalized`]. Most are told apart without the cost of that.
fn is_same(a: &str, b: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = u8> {
        name.bytes().filter(u8::is_ascii_alphanumeric).map(|byte| byte.to_ascii_lowercase())
    }
    (!a.is_ascii() || !b.is_ascii() || letters(a).eq(letters(b))) && normalized(a) == normalized(b)
}

/// The header that `name` repeats. Repeats are numbered from 2. Four digits are taken for a year, as in `sales_2031`.
fn repeated_name(name: &str) -> Option<&str> {
    let (original, digits) = name.rsplit_once('_').filter(|(_, digits)| !digits.starts_with(['0', '+']))?;
    (2..1000).contains(&digits.parse::<u16>().ok()?).then_some(original)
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
