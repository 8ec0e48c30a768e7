//! The columns that a source's file has and its `schema` lacks. Reading that file is left to the caller.

use std::path::{Path, PathBuf};

use clinker_grammar::Span;
use clinker_plan::Type;
use clinker_plan::names::normalized;
use clinker_semantics::paths::{self, confine};

use super::complete::Completion;
use super::entries::Entry;
use super::repair::line_at;
use super::view::View;
use super::{SymbolClass, Workspace};
use crate::config::{Setting, spell};
use crate::diagnostic::CURSOR;
use crate::nodes::columns::COLUMN;
use crate::nodes::source::{KEYS, files, format};
use crate::nodes::{self, NODE};

/// A column as `clinker init` would declare it.
#[derive(Clone)]
pub struct GuessedColumn {
    pub name: String,
    /// Its name in the file.
    pub input: String,
    pub ty: Type,
    /// The item of a `schema`, as a YAML map in braces.
    pub entry: String,
}

/// A source whose file may have more columns than it declares.
pub struct HeaderRequest {
    /// A local regular file, at a path that a run accepts.
    pub file: PathBuf,
    /// The source's `type`.
    pub format: &'static str,
    /// The name of each declared column, and that of the field which it reads.
    declared: Vec<(String, String)>,
    /// Whether a whole item of the list is being typed, and not just a name.
    wants_entry: bool,
}

/// Where further columns go in a `schema`.
pub struct SchemaGap {
    pub request: HeaderRequest,
    pub span: Span,
    before: String,
    between: String,
    after: &'static str,
}

impl HeaderRequest {
    /// Those of the file's columns that are not declared. None is, if the two have no column in common: the source
    /// then reads the file in another way than `init` would.
    fn missing<'c>(&self, all: &'c [GuessedColumn]) -> Vec<&'c GuessedColumn> {
        let is_read = |column: &GuessedColumn| {
            self.declared.iter().any(|(_, input)| normalized(input) == normalized(&column.input))
        };
        let is_free = |column: &&GuessedColumn| {
            !is_read(column) && self.declared.iter().all(|(name, _)| *name != column.name)
        };
        let is_same_table = self.declared.is_empty() || all.iter().any(is_read);
        all.iter().filter(is_free).filter(|_| is_same_table).collect()
    }

    /// An item for each of the file's columns that is missing.
    pub fn completions(&self, all: &[GuessedColumn]) -> Vec<Completion> {
        let item = |column: &GuessedColumn| Completion {
            text: if self.wants_entry {
                column.entry.clone()
            } else {
                spell(&column.input.replace("${", "$${"))
            },
            ..Completion::new(&column.input, SymbolClass::Column).detail(Some(column.ty))
        };
        self.missing(all).into_iter().map(item).collect()
    }
}

impl SchemaGap {
    /// The text for `span` that declares the missing ones of the file's columns, if there are any.
    pub fn filling(&self, all: &[GuessedColumn]) -> Option<String> {
        let entries = Vec::from_iter(self.request.missing(all).into_iter().map(|column| &*column.entry));
        (!entries.is_empty()).then(|| format!("{}{}{}", self.before, entries.join(&self.between), self.after))
    }
}

impl Workspace {
    /// The gap in the `schema` of the source at `offset`.
    pub fn schema_gap(&mut self, path: &Path, offset: u32) -> Option<SchemaGap> {
        let (pipeline, file) = self.readers(path).next()?;
        let text = pipeline.text(&file);
        // An edit of a text whose broken lines were left out could land anywhere.
        let view = pipeline.view(&file).filter(|view| view.source.text == text)?;
        view.find_entry(|entry| {
            let (config, span) = (view.source_config(entry)?, view.span_of_item(entry.value.index()));
            let start = line_at(&text, span.start as usize).start as u32;
            (start..=span.end).contains(&offset).then(|| view.gap(config))?
        })
    }
}

impl View<'_> {
    /// The request for the source at whose `schema` the [`CURSOR`] is, and how much of a name has been typed.
    pub(super) fn header_at_cursor(self) -> Option<(usize, HeaderRequest)> {
        self.find_entry(|entry| {
            let config = self.source_config(entry)?;
            let typed = |setting: Setting<'_>| Some(setting.scalar()?.text.split_once(CURSOR)?.0.len());
            let (typed, wants_entry) = config.get(KEYS::schema).items().find_map(|item| {
                let name =
                    [COLUMN::name, COLUMN::source_name].into_iter().find_map(|key| typed(item.get(key)));
                name.map(|typed| (typed, false)).or(typed(item).map(|typed| (typed, true)))
            })?;
            Some((typed, HeaderRequest { wants_entry, ..self.header_request(config)? }))
        })
    }

    /// The `config` of the source that `entry` is, if it is a whole source of a pipeline.
    fn source_config<'e>(self, entry: Entry<'e>) -> Option<Setting<'e>> {
        let is_source = std::ptr::eq(entry.value.declared, &NODE) && entry.value.variant() == Some("source");
        Some(nodes::config(entry.value)).filter(|config| is_source && config.is_map())
    }

    fn header_request(self, config: Setting<'_>) -> Option<HeaderRequest> {
        let options = config.get(format::FORMAT_OPTIONS);
        if options.find("has_header").is_some_and(|has_header| !has_header.flag()) {
            return None;
        }
        let declared = config.get(KEYS::schema).items().filter_map(|item| {
            let name = item.get(COLUMN::name).text()?;
            let input = item.get(COLUMN::source_name).text().unwrap_or(name);
            (!name.contains(CURSOR) && !input.contains(CURSOR)).then(|| (name.to_owned(), input.to_owned()))
        });
        Some(HeaderRequest {
            file: self.first_file(config)?,
            format: config.variant()?,
            declared: declared.collect(),
            wants_entry: false,
        })
    }

    /// The file of a source's `path`, the first of its `paths`, or the first that its `glob` matches.
    fn first_file(self, config: Setting<'_>) -> Option<PathBuf> {
        let options = self.unit.options(self.db);
        let base = Path::new(".").join(&options.input_base);
        let allowed = |setting: Setting<'_>| {
            let path = setting.deferred()?.resolve(|name| options.environment.get(name).cloned()).ok()?;
            (path != "-" && confine(&path, &base, options.allow_absolute_paths).is_ok()).then_some(path)
        };
        let matched = || {
            let pattern = allowed(config.get(files::KEYS::glob))?;
            let start = pattern[..pattern.find(['*', '?', '[']).unwrap_or(pattern.len())]
                .rsplit_once('/')
                .map_or("", |(start, _)| start);
            let (depth, glob) = (pattern.split('/').count(), paths::glob(&pattern).ok()?);
            let mut walk = ignore::WalkBuilder::new(base.join(start));
            walk.standard_filters(false).hidden(true).max_depth((!pattern.contains("**")).then_some(depth));
            // A request must not wait for a huge folder.
            let found = walk.build().flatten().take(MOST_NAMES).filter(|entry| entry.path().is_file());
            let names =
                found.filter_map(|entry| Some(entry.path().strip_prefix(&base).ok()?.to_str()?.to_owned()));
            names
                .filter(|name| {
                    glob.matches(name) && confine(name, &base, options.allow_absolute_paths).is_ok()
                })
                .min()
        };
        let named = config.get(files::KEYS::path).given().or(config.get(files::KEYS::paths).items().next());
        Some(base.join(named.map_or_else(matched, allowed)?)).filter(|path| path.is_file())
    }

    fn gap(self, config: Setting<'_>) -> Option<SchemaGap> {
        let (text, schema, request) =
            (&self.source.text, config.get(KEYS::schema), self.header_request(config)?);
        let span = |setting: Setting<'_>| self.span_of_item(setting.index());
        let is_in_brackets = |setting| text[span(setting).range()].starts_with(['[', '{']);
        let at = |offset: u32| Span { start: offset, end: offset };
        let line_end = |span: Span| at(line_at(text, text[..span.end as usize].trim_end().len()).end as u32);
        let line_break = if text.contains("\r\n") { "\r\n" } else { "\n" };
        let below = |offset: u32| {
            format!("{line_break}{}", " ".repeat(self.source.position(offset).column as usize - 1))
        };
        let item_under = |key: u32| format!("{}  - ", below(key));
        let (span, before, between, after) = match schema.items().last() {
            _ if schema.is_given() && !schema.is_list() => return None,
            Some(last) if is_in_brackets(schema) => {
                (at(span(last).end), ", ".to_owned(), ", ".to_owned(), "")
            }
            Some(last) => {
                let dash = below(text[..span(last).start as usize].rfind('-')? as u32) + "- ";
                (line_end(span(last)), dash.clone(), dash, "")
            }
            None if schema.is_written() => {
                let key = self.span_of_item(schema.index() - 1);
                let colon = key.end + text[key.end as usize..].find(':')? as u32;
                let whole = Span { start: colon + 1, end: span(schema).end.max(colon + 1) };
                let whole = if span(schema).range().is_empty() { at(colon + 1) } else { whole };
                match is_in_brackets(config) {
                    true => (whole, " [".to_owned(), ", ".to_owned(), "]"),
                    false => (whole, item_under(key.start), item_under(key.start), ""),
                }
            }
            None if is_in_brackets(config) => {
                (at(span(config.pairs().last()?.1).end), ", schema: [".to_owned(), ", ".to_owned(), "]")
            }
            None => {
                let key = span(config.pairs().next()?.0).start;
                (
                    line_end(span(config)),
                    format!("{}schema:{}", below(key), item_under(key)),
                    item_under(key),
                    "",
                )
            }
        };
        Some(SchemaGap { request, span, before, between, after })
    }
}

/// How many names of a folder are looked at for a `glob`.
const MOST_NAMES: usize = 2000;
