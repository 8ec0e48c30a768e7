//! Formats the CXL of a file, and leaves every other byte as it is. Only syntax is needed.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use clinker_grammar::yaml::{self, Item, Scalar, ScalarOffsets, Style};
use clinker_grammar::{Span, cxl};

use super::{edited, is_pipeline, is_yaml};
use crate::config::{Document, Setting, Shape, Substituted};
use crate::db::{self, Database, Db, is_composition, is_module};
use crate::diagnostic::{Code, Diagnostic, FileSpan, Owner, SourceText};
use crate::nodes::NODE;
use crate::overlay::keys::{SET, shapes_of_field};
use crate::overlay::{FileKind, is_named_as_overlay};
use crate::{composition, pipeline};

/// The formatted text of the file at `path`. `None` if that is its text already, or it is no file that holds CXL.
pub fn format_file(path: &Path) -> Result<Option<String>, Vec<Diagnostic>> {
    if !is_yaml(path) && !is_module(path) {
        return Ok(None);
    }
    let database = Database::default();
    let db::Decoded { source, fault } = db::text(&database, database.file(path));
    match fault {
        Some((offset, cause)) if is_module(path) || source.text.is_empty() || shape_of(source).is_some() => {
            let at = FileSpan { file: source.clone(), span: Span::new(*offset, *offset) };
            Err(vec![Diagnostic::new(Code::E500, at, format!("cannot read `{}`: {cause}", path.display()))])
        }
        _ => Ok(Some(format(source)?).filter(|text| *text != source.text)),
    }
}

/// The formatted text of `source`, or its syntax errors.
pub fn format(source: &Arc<SourceText>) -> Result<String, Vec<Diagnostic>> {
    if is_module(&source.path) {
        let tree = parsed(source, &source.text, |span| span)?;
        let lines = cxl::format(&source.text, &tree);
        return Ok(lines.trim_start_matches('\n').replace('\n', line_break(&source.text)));
    }
    match shape_of(source) {
        Some((shape, code)) => format_yaml(source, shape, code),
        None => Ok(source.text.clone()),
    }
}

/// The keys of a YAML file of ours, and the code for a syntax error in it.
fn shape_of(source: &SourceText) -> Option<(&'static Shape, Code)> {
    let has_header = || {
        source
            .text
            .lines()
            .any(|line| ["channel:", "group:", "{"].iter().any(|start| line.starts_with(start)))
    };
    if is_named_as_overlay(&source.path) && has_header() && !is_pipeline(&source.text) {
        return Some((FileKind::of_path(&source.path).shape(), Code::E501));
    }
    if is_composition(&source.path) || source.text.lines().any(|line| line.starts_with("_compose:")) {
        return Some((&composition::FILE, Code::E101));
    }
    (is_yaml(&source.path) && is_pipeline(&source.text)).then_some((&pipeline::FILE, Code::E501))
}

fn format_yaml(
    source: &Arc<SourceText>,
    shape: &'static Shape,
    code: Code,
) -> Result<String, Vec<Diagnostic>> {
    let tree = yaml::parse(&source.text);
    let mistake = |error: &yaml::Error| syntax_error(source, code, error.span, &error.message, &error.help);
    let mut errors: Vec<_> = tree.errors.iter().map(mistake).collect();
    if !errors.is_empty() {
        return Err(errors);
    }
    // An alias repeats the span of what it names.
    let mut scalars = BTreeMap::new();
    find_cxl(Document::new(&tree.items, Owner::Pipeline, None).root(shape), &mut |item| {
        scalars.entry(tree.spans[item]).or_insert(item);
    });
    let mut edits = Vec::new();
    for (span, item) in scalars {
        let Item::Scalar(scalar) = &tree.items[item] else { continue };
        if Substituted::new(&scalar.text, &BTreeMap::new()).is_some() {
            continue;
        }
        let place = |inner| ScalarOffsets::new(scalar, span, &source.text).in_file(inner);
        match parsed(source, &scalar.text, place) {
            Ok(syntax) => edits.extend(edit(&source.text, tree.spans[item - 1], span, scalar, &syntax)),
            Err(found) => errors.extend(found),
        }
    }
    if !errors.is_empty() {
        return Err(errors);
    }
    // YAML may read a plain scalar otherwise once it has, say, a colon and a space.
    if !reads_as_meant(&source.text, &tree, &edits) {
        edits.retain(|edit| reads_as_meant(&source.text, &tree, std::slice::from_ref(edit)));
    }
    Ok(applied(&source.text, &edits))
}

/// Gives `found` the item of each CXL scalar below `setting`.
fn find_cxl(setting: Setting<'_>, found: &mut impl FnMut(usize)) {
    match setting.shape() {
        _ if !setting.is_written() => {}
        Shape::Cxl => found(setting.index()),
        Shape::Node => find_cxl(setting.read_as(&NODE), found),
        Shape::List(_) => setting.items().for_each(|item| find_cxl(item, found)),
        Shape::Map(_) => setting.pairs().for_each(|(_, value)| find_cxl(value, found)),
        Shape::Tagged(_)
            if let Some(field) =
                setting.get(SET::field).text().filter(|_| setting.variant() == Some("set")) =>
        {
            for shape in shapes_of_field(field, None) {
                find_cxl(setting.get(SET::value).read_as(shape), found);
            }
        }
        Shape::Record(_) | Shape::Tagged(_) => {
            setting.keys().for_each(|key| find_cxl(setting.get(*key), found))
        }
        _ => {}
    }
}

/// `place` says where a span of `text` lies in the file.
fn parsed(
    source: &Arc<SourceText>,
    text: &str,
    place: impl Fn(Span) -> Span,
) -> Result<cxl::Tree, Vec<Diagnostic>> {
    let tree = cxl::parse(text);
    let mistake =
        |error: &cxl::Error| syntax_error(source, Code::E202, place(error.span), &error.message, &error.help);
    if tree.errors.is_empty() { Ok(tree) } else { Err(tree.errors.iter().map(mistake).collect()) }
}

fn syntax_error(
    file: &Arc<SourceText>,
    code: Code,
    span: Span,
    message: &str,
    help: &Option<String>,
) -> Diagnostic {
    help.iter().fold(Diagnostic::new(code, FileSpan { file: file.clone(), span }, message), Diagnostic::help)
}

/// New text for one scalar.
struct Edit {
    /// The span that the tree gives the scalar, and the value that it is to have, but for any final line breaks.
    scalar: Span,
    value: String,
    replaced: Span,
    text: String,
}

/// `None` if the scalar at `span`, whose key is at `key`, is to be left alone.
fn edit(source: &str, key: Span, span: Span, scalar: &Scalar, syntax: &cxl::Tree) -> Option<Edit> {
    let before = source.get(key.end as usize..span.start as usize)?;
    let mut marks = before.split(['\n', '\r']).flat_map(|line| {
        line.split([' ', '\t', ':']).filter(|word| !word.is_empty()).take_while(|word| !word.starts_with('#'))
    });
    match (scalar.style, marks.next(), marks.next()) {
        (Style::Block, Some(header), None) if header.starts_with('|') => {
            let header_end = key.end as usize + before.find('|')?;
            block_edit(source, header_end, span, scalar, syntax)
        }
        (Style::Plain | Style::SingleQuoted | Style::DoubleQuoted, None, _) => {
            let quote = u32::from(scalar.style != Style::Plain);
            let replaced = Span { start: span.start + quote, end: span.end - quote };
            // An escape or a folded line makes the two differ.
            let text =
                (source[replaced.range()] == *scalar.text).then(|| cxl::respace(&scalar.text, syntax))?;
            Some(Edit { scalar: span, value: text.clone(), replaced, text })
        }
        _ => None,
    }
}

/// The edit of a literal block, whose `|` is at `header`.
fn block_edit(source: &str, header: usize, span: Span, scalar: &Scalar, syntax: &cxl::Tree) -> Option<Edit> {
    let line_break = line_break(&source[header..]);
    let start = header + source[header..].find(line_break)? + line_break.len();
    let end = source.len() - source[span.end as usize..].trim_start_matches([' ', '\t']).len();
    let indentation = |text: &str| {
        let line = text.split(['\n', '\r']).find(|line| !line.trim().is_empty())?;
        Some(line.len() - line.trim_start_matches(' ').len())
    };
    let margin = " ".repeat(indentation(source.get(start..end)?)?.checked_sub(indentation(&scalar.text)?)?);
    let value = cxl::format(&scalar.text, syntax).trim_end_matches('\n').to_owned();
    let lines =
        value.split('\n').map(|line| if line.is_empty() { String::new() } else { format!("{margin}{line}") });
    let text = Vec::from_iter(lines).join(line_break);
    Some(Edit { scalar: span, value, replaced: Span::new(start, end), text })
}

/// The first line break of `text`.
fn line_break(text: &str) -> &'static str {
    match text.find(['\n', '\r']).map(|at| &text.as_bytes()[at..]) {
        Some([b'\r', b'\n', ..]) => "\r\n",
        Some([b'\r', ..]) => "\r",
        _ => "\n",
    }
}

fn applied(source: &str, edits: &[Edit]) -> String {
    edited(source, edits.iter().map(|edit| (edit.replaced, &*edit.text)).collect())
}

/// Whether `edits` give their scalars the values that they are meant to, and change no other item of `tree`.
fn reads_as_meant(source: &str, tree: &yaml::Tree, edits: &[Edit]) -> bool {
    let meant: BTreeMap<Span, &str> = edits.iter().map(|edit| (edit.scalar, &*edit.value)).collect();
    let after = yaml::parse(&applied(source, edits)).items;
    let is_right = |((before, span), after): ((&Item, &Span), &Item)| match (meant.get(span), after) {
        (Some(&value), Item::Scalar(scalar)) => scalar.text.trim_end() == value.trim_end(),
        _ => before == after,
    };
    after.len() == tree.items.len() && tree.items.iter().zip(&tree.spans).zip(&after).all(is_right)
}
