//! Patterns and date formats, each compiled when a thread first meets it.

use chrono::format::Item;
use indexmap::IndexMap;
use regex::{CaptureLocations, Regex};

use crate::convert::pattern;
use crate::fault::{Fault, Outcome};
use crate::literal::{compile_pattern, compile_print_format, compile_zoned_format};
use crate::text::excerpt;
use crate::text_format::TextFormat;

/// Computed patterns may differ on every row, so only so many are kept.
const CAPACITY: usize = 1024;

/// The patterns and formats that one thread has compiled. Threads that shared a `Regex` would take a lock for every
/// search.
#[derive(Default)]
pub struct Compiled {
    patterns: Cache<Pattern>,
    print_formats: Cache<Vec<Item<'static>>>,
    zoned_formats: Cache<Vec<Item<'static>>>,
    parse_formats: Cache<Vec<Item<'static>>>,
    text_formats: Cache<TextFormat>,
}

impl Compiled {
    pub fn pattern(&mut self, pattern: &str) -> Outcome<&mut Pattern> {
        let compile = |pattern: &str| {
            compile_pattern(pattern).map(|regex| Pattern { groups: regex.capture_locations(), regex })
        };
        self.patterns.get(pattern, compile).as_mut().map_err(|problem| refusal(pattern, problem))
    }

    pub fn print_format(&mut self, format: &str) -> Outcome<&[Item<'static>]> {
        let items = self.print_formats.get(format, compile_print_format);
        items.as_deref().map_err(|problem| refusal(format, problem))
    }

    pub fn zoned_format(&mut self, format: &str) -> Outcome<&[Item<'static>]> {
        let items = self.zoned_formats.get(format, compile_zoned_format);
        items.as_deref().map_err(|problem| refusal(format, problem))
    }

    pub fn parse_format(&mut self, format: &str) -> Outcome<&[Item<'static>]> {
        self.parse_formats
            .get(format, pattern::compile)
            .as_deref()
            .map_err(|problem| refusal(format, problem))
    }

    pub fn text_format(&mut self, format: &str) -> Outcome<&TextFormat> {
        self.text_formats
            .get(format, TextFormat::compile)
            .as_ref()
            .map_err(|problem| refusal(format, problem))
    }
}

pub fn refusal(text: &str, problem: &str) -> Box<Fault> {
    Fault::new(format!("`{}` is {problem}", excerpt(text)))
}

/// A regular expression, with room for its captures.
pub struct Pattern {
    pub regex: Regex,
    groups: CaptureLocations,
}

impl Pattern {
    /// What `group` holds in the first match. Group 0 is the whole match.
    pub fn capture<'t>(&mut self, text: &'t str, group: usize) -> Option<&'t str> {
        if group == 0 {
            return self.regex.find(text).map(|found| found.as_str());
        }
        self.regex.captures_read(&mut self.groups, text)?;
        self.groups.get(group).map(|(start, end)| &text[start..end])
    }

    /// What `group` took in each match.
    pub fn capture_all<'t>(&mut self, text: &'t str, group: usize) -> impl Iterator<Item = Option<&'t str>> {
        let Self { regex, groups } = self;
        let regex = &*regex;
        regex.find_iter(text).map(move |found| {
            if group == 0 {
                return Some(found.as_str());
            }
            regex.captures_read_at(groups, text, found.start())?;
            groups.get(group).map(|(start, end)| &text[start..end])
        })
    }

    /// Appends `text` with `template` in place of each match. It stops early once `out` is longer than any string may be.
    pub fn replace_all(&mut self, text: &str, template: &str, out: &mut String) {
        let (has_groups, mut copied) = (template.contains('$'), 0);
        for found in self.regex.find_iter(text) {
            out.push_str(&text[copied..found.start()]);
            copied = found.end();
            if has_groups {
                self.regex.captures_read_at(&mut self.groups, text, found.start());
                expand(template, |group| self.groups.get(group).map(|(start, end)| &text[start..end]), out);
            } else {
                out.push_str(template);
            }
            if out.len() > super::MAX_TEXT_BYTES {
                return;
            }
        }
        out.push_str(&text[copied..]);
    }
}

/// Appends `template`, in which `$` and one digit stand for a group, and `\$` for a dollar sign.
fn expand<'t>(mut template: &str, group: impl Fn(usize) -> Option<&'t str>, out: &mut String) {
    while let Some((before, after)) = template.split_once('$')
        && out.len() <= super::MAX_TEXT_BYTES
    {
        template = after;
        match (before.strip_suffix('\\'), after.bytes().next()) {
            (None, Some(digit @ b'0'..=b'9')) => {
                out.extend([before, group(usize::from(digit - b'0')).unwrap_or_default()]);
                template = &after[1..];
            }
            (unescaped, _) => out.extend([unescaped.unwrap_or(before), "$"]),
        }
    }
    out.push_str(template);
}

/// What has been compiled, by its text.
pub struct Cache<T> {
    entries: IndexMap<Box<str>, Result<T, String>, foldhash::fast::RandomState>,
    /// The rows of a column nearly always ask for the same entry, and then nothing is hashed.
    latest: usize,
}

impl<T> Default for Cache<T> {
    fn default() -> Self {
        Self { entries: IndexMap::default(), latest: 0 }
    }
}

impl<T> Cache<T> {
    pub fn get(
        &mut self,
        text: &str,
        compile: impl FnOnce(&str) -> Result<T, String>,
    ) -> &mut Result<T, String> {
        if self.entries.get_index(self.latest).is_none_or(|(latest, _)| **latest != *text) {
            self.latest = self.entries.get_index_of(text).unwrap_or_else(|| {
                if self.entries.len() == CAPACITY {
                    self.entries.clear();
                }
                self.entries.insert_full(text.into(), compile(text)).0
            });
        }
        &mut self.entries[self.latest]
    }
}
