//! Partitions: folders such as `day=2031-04-01/site=north`, whose names hold the values of some columns.

use serde::{Deserialize, Serialize};

use crate::expr::Expression;
use crate::{Name, Slot, Type};

/// What stands for null in a folder's name, as Hive and Spark have it.
pub const NULL_VALUE: &str = "__HIVE_DEFAULT_PARTITION__";

/// How a sink chooses the folder of each record.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Partitioning {
    /// Never empty.
    pub columns: Vec<PartitionColumn>,
    pub naming: PartitionNaming,
    /// The most partitions that one run may write.
    pub limit: u64,
}

/// A column whose value is in the name of a record's folder.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PartitionColumn {
    /// Its output name.
    pub name: Name,
    /// The incoming column.
    pub slot: Slot,
    pub ty: Type,
}

/// How the values of a partition become a path.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PartitionNaming {
    /// A `name=value` folder for each column, with both parts [escaped](escape).
    Hive,
    /// These parts, with values in the [text dialect](crate::dialect).
    Template(Vec<PartitionPart>),
}

/// A part of the path of a partition.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PartitionPart {
    Text(String),
    /// The value of the partition column at this position.
    Value(usize),
}

/// Which columns of a source are read from the `name=value` folders of each file's path.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum PathColumns {
    #[default]
    None,
    /// Every path has a folder for each of these, which ascend by slot. A file is read only if `filter` is true of them.
    Listed { columns: Vec<PathColumn>, filter: Option<Box<Expression>> },
    /// The folders of the first file choose them, and every file must have the same. They are all of `learned`, and
    /// any of `declared`.
    Found { declared: Vec<Name>, learned: Vec<Name> },
}

/// A source column that a folder supplies.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PathColumn {
    pub slot: Slot,
    pub name: Name,
    /// What stands before the `=` of its folder.
    pub folder: Name,
    /// Whether the layout of a record has a place for it too, which is read and then ignored.
    pub is_in_layout: bool,
}

impl PathColumns {
    /// The `partition_filter`, over the source's columns.
    pub fn filter(&self) -> Option<&Expression> {
        if let Self::Listed { filter, .. } = self { filter.as_deref() } else { None }
    }

    pub fn filter_mut(&mut self) -> Option<&mut Expression> {
        if let Self::Listed { filter, .. } = self { filter.as_deref_mut() } else { None }
    }
}

/// Appends `text`, with each byte but an ASCII letter, a digit, `-`, `_` and `.` as `%XX`.
pub fn escape(text: &str, out: &mut String) {
    for byte in text.bytes() {
        if byte.is_ascii_alphanumeric() || b"-_.".contains(&byte) {
            out.push(byte.into());
        } else {
            out.push_str(&format!("%{byte:02X}"));
        }
    }
}

/// `text` with each `%XX` decoded. Any other `%` stays, as in Spark. `None` if the result is not UTF-8.
pub fn unescape(text: &str) -> Option<String> {
    let (mut bytes, mut rest) = (Vec::with_capacity(text.len()), text.as_bytes());
    let digit = |byte: &u8| char::from(*byte).to_digit(16);
    while let [first, after @ ..] = rest {
        rest = match (first, after) {
            (b'%', [high, low, after @ ..]) if let Some((high, low)) = digit(high).zip(digit(low)) => {
                bytes.push((high * 16 + low) as u8);
                after
            }
            _ => {
                bytes.push(*first);
                after
            }
        };
    }
    String::from_utf8(bytes).ok()
}

/// The `name=value` folders of the file at `path`, outermost first: each decoded name, and its value as it stands.
pub fn folders(path: &str) -> impl Iterator<Item = (String, &str)> {
    let above = path.rsplit_once(std::path::is_separator).map_or("", |(above, _)| above);
    let pairs = above.split(std::path::is_separator).filter_map(|folder| folder.split_once('='));
    pairs
        .filter(|(name, _)| !name.is_empty())
        .map(|(name, value)| (unescape(name).unwrap_or_else(|| name.to_owned()), value))
}

/// The distinct names of those [`folders`], in order.
pub fn folder_names(path: &str) -> Vec<Name> {
    let names: indexmap::IndexSet<Name> = folders(path).map(|(name, _)| name.into()).collect();
    names.into_iter().collect()
}
