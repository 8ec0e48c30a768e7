//! The paths in the head of a file, for when `record_path` is not among them.

use clinker_plan::source::{SourceColumn, XmlOptions};
use indexmap::IndexSet;

use super::markup;
use super::token::{self, Kind, name_len};
use crate::binding::{Wanted, names_fit};

/// How much of a file is its head.
pub const HEAD_BYTES: usize = 1 << 20;

/// The outline only feeds advice, so it may leave out paths beyond these limits.
const MOST_PATHS: usize = 2000;
const LONGEST_PATH: usize = 1024;

/// Each path is like `/fleet/boat` or `/fleet/boat/@id`.
pub struct Outline(IndexSet<String>);

impl Outline {
    /// `None` if `head` has an element at exactly the record path.
    pub fn unless_matched(head: &[u8], options: &XmlOptions) -> Option<Self> {
        let wanted = format!("/{}", options.record_path.join("/"));
        let (mut paths, mut path, mut parents, mut at) = (IndexSet::new(), String::new(), Vec::new(), 0);
        while let Some(token) = token::at(head, at, false) {
            if let Kind::Open | Kind::Empty = token.kind {
                let content = &head[token.content.clone()];
                parents.push(path.len());
                path.extend([
                    "/",
                    &String::from_utf8_lossy(element_name(&content[..name_len(content)], options)),
                ]);
                if path == wanted {
                    return None;
                }
                if paths.len() < MOST_PATHS && path.len() < LONGEST_PATH {
                    paths.insert(path.clone());
                    let keys =
                        markup::attribute_names(str::from_utf8(&content[name_len(content)..]).unwrap_or(""));
                    paths.extend(
                        keys.take(MOST_PATHS).map(|key| format!("{path}/{}{key}", options.attribute_prefix)),
                    );
                }
            }
            if let Kind::Close | Kind::Empty = token.kind {
                path.truncate(parents.pop().unwrap_or(0));
            }
            at = token.end;
        }
        Some(Self(paths))
    }

    /// What to do about a record path that matches nothing.
    pub fn advice(&self, columns: &[SourceColumn], options: &XmlOptions) -> String {
        let (wanted, last) = (Wanted::all(columns), options.record_path.last().map_or("", String::as_str));
        let fits = |path: &&String| {
            let beneath = self.0.iter().filter_map(|other| other.strip_prefix(*path)?.strip_prefix('/'));
            let fields: Vec<String> = beneath.map(|field| field.replace('/', ".")).collect();
            if wanted.is_empty() {
                path.rsplit('/').next() == Some(last)
            } else {
                names_fit(&wanted, &fields)
            }
        };
        let choices: Vec<_> =
            self.0.iter().filter(fits).take(5).map(|path| format!("`record_path: {}`", &path[1..])).collect();
        if choices.is_empty() {
            return "name the elements from the document element down to a record, joined by `/`".to_owned();
        }
        format!("the records are found with {}", choices.join(" or "))
    }
}

/// An element's name as the record path has it.
pub fn element_name<'n>(name: &'n [u8], options: &XmlOptions) -> &'n [u8] {
    match name.iter().position(|&byte| byte == b':') {
        Some(colon) if options.strip_namespaces => &name[colon + 1..],
        _ => name,
    }
}
